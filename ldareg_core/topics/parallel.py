"""Runs independent fits, one core each, behind one progress bar."""

import tempfile
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import joblib
import numpy as np
from threadpoolctl import threadpool_limits

from ldareg_core.progress import progress_bar

# A job takes a function to which it reports the share of its work that is done.
Job = Callable[[Callable[[float], None]], Any]


def in_processes(function: Callable[..., Any], arguments: Iterable[tuple], n_jobs: int) -> Iterator[Any]:
    """`function(*each)` for each tuple, in order. Each process gets one thread."""
    with warnings.catch_warnings(), joblib.parallel_config("loky", inner_max_num_threads=1):
        # joblib replaces a worker that has grown, which loses nothing.
        warnings.filterwarnings("ignore", "A worker stopped while some jobs")
        parallel = joblib.Parallel(n_jobs, return_as="generator", batch_size=1, max_nbytes=None)
        yield from parallel(joblib.delayed(function)(*each) for each in arguments)


def run_jobs(
    jobs: Sequence[Job],
    costs: Sequence[float],
    n_jobs: int,
    progress: bool,
    in_threads: bool,
    title: str = "Fitting topics",
) -> list[Any]:
    """The jobs' results in order. `costs` are relative: they pace the bar and start the longest job first."""
    order = np.argsort(costs, kind="stable")[::-1]
    finished = threading.Event()
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
        progress_bar(
            total=100,
            desc=title,
            bar_format="{l_bar}{bar}| {elapsed}<{remaining}",
            disable=not progress,
        ) as bar,
    ):
        # Processes report through a shared file.
        done = np.memmap(Path(folder) / "progress", dtype=np.float64, mode="w+", shape=len(jobs))

        def show() -> None:
            bar.update(round(100 * np.average(done, weights=costs)) - bar.n)

        def watch() -> None:
            while not finished.wait(0.5):
                show()

        watcher = threading.Thread(target=watch, daemon=True)
        watcher.start()
        try:
            n_workers = min(joblib.effective_n_jobs(n_jobs), len(jobs))
            if in_threads:
                results = _in_threads(jobs, order, done, n_workers)
            else:
                results = list(in_processes(_run, [(jobs[n], done.filename, n) for n in order], n_workers))
        finally:
            finished.set()
            watcher.join()
        show()
    return [results[position] for position in np.argsort(order)]


def _in_threads(jobs: Sequence[Job], order: Iterable[int], done: Any, n_workers: int) -> list[Any]:
    abandoned = threading.Event()

    def run(slot: int) -> Any:
        def report(share: float) -> None:
            if abandoned.is_set():  # a thread cannot be killed, so after Ctrl-C it has to end itself
                raise InterruptedError
            done[slot] = share

        report(0.0)
        return jobs[slot](report)

    with threadpool_limits(1), ThreadPoolExecutor(n_workers) as pool:
        try:
            return list(pool.map(run, order))
        finally:
            abandoned.set()


def _run(job: Job, progress_file: str, slot: int) -> Any:
    done = np.memmap(progress_file, dtype=np.float64, mode="r+")
    # Threaded BLAS sums in an order that depends on the number of cores.
    with threadpool_limits(1):
        return job(lambda share: done.put(slot, share))
