"""Runs independent trials side by side, one core each."""

from collections.abc import Callable, Sequence
from contextlib import chdir
from pathlib import Path
from typing import Any

from ldareg_core.cache_folder import cache_folder
from ldareg_core.nn.devices import resolve_device
from ldareg_core.progress import progress_bar
from ldareg_core.topics.parallel import in_processes


def run_trials(
    trial: Callable[..., Any],
    arguments: Sequence[tuple],
    n_jobs: int = -1,
    name: str = "Trials",
    device: str = "cpu",
) -> list[Any]:
    """`trial(*each)` for each tuple, in order. A failure is raised only once all the others have run.

    Trials that train on a GPU `device` take turns in this process, since each process would claim its own
    memory there.
    """
    n_jobs = n_jobs if resolve_device(device).type == "cpu" else 1
    cache_folder()  # settled before the workers start
    attempts = in_processes(_attempt, [(trial, each, Path.cwd()) for each in arguments], n_jobs)
    results = list(progress_bar(attempts, total=len(arguments), desc=name))
    if errors := [result for result in results if isinstance(result, Exception)]:
        raise RuntimeError(
            f"{len(errors)} of {len(results)} trials failed. The first: {errors[0]}"
        ) from errors[0]
    return results


def _attempt(trial: Callable[..., Any], arguments: tuple, folder: Path) -> Any:
    try:
        with chdir(folder):  # workers are reused, and may have started in another folder
            return trial(*arguments)
    except Exception as error:
        return error
