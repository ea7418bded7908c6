"""`ldareg run`: one notebook, or a grid of its parameters, into an output folder."""

import json
import sys
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

import joblib
import nbformat
import pandas as pd
from tqdm import tqdm

from ldareg_core.checks import check_integer
from ldareg_core.io.outputs import OutputFolder
from ldareg_core.progress import progress_bar
from ldareg_core.running.execution import FAILED, RECORD, REPORT, Job, Outcome
from ldareg_core.running.parameters import assigned_names, check_names, expand_grid
from ldareg_core.running.scheduling import run_alone, run_locally, run_on_dask

RESULTS = "results.csv"


class RunFailed(ChildProcessError):
    """A notebook raised an error. Whatever else finished has been saved."""


def run_notebook(notebook: Path, parameters: dict[str, Any], output: Path) -> Path:
    """Execute the notebook and return the path of its report."""
    outcome = run_alone(Job(notebook.stem, _checked_source(notebook, parameters), parameters))
    _store(outcome, folder := OutputFolder(output))
    if outcome.error:
        raise RunFailed(f"{outcome.error} (see {folder.path / FAILED})")
    return folder.path / REPORT


def run_sweep(
    notebook: Path,
    parameters: dict[str, Any],
    grid: Mapping[str, Any],
    output: Path,
    n_jobs: int = 1,
    scheduler: str | None = None,
) -> Path:
    """Execute each point of the grid that is not done yet, and return the path of the gathered table."""
    check_integer("--jobs", n_jobs)
    source, points = _checked_source(notebook, {**parameters, **grid}), expand_grid(grid)
    runs = output / "runs"
    folders = [OutputFolder(runs / joblib.hash([notebook.stem, parameters | point])[:12]) for point in points]
    jobs = [
        Job(notebook.stem, source, parameters | point, _complete_record(folder))
        for point, folder in zip(points, folders, strict=True)
    ]
    errors = {}
    outcomes = run_on_dask(jobs, scheduler) if scheduler else run_locally(jobs, n_jobs)
    with closing(outcomes):  # stops the kernels, wherever a Ctrl-C lands
        for position, outcome in progress_bar(outcomes, total=len(jobs), desc="Runs"):
            _store(outcome, folders[position])
            if outcome.error:
                errors[position] = outcome.error
                tqdm.write(f"{points[position]} failed: {outcome.error}", file=sys.stderr)
    tables = [
        _rows(point, folder.path, runs)
        for n, (point, folder) in enumerate(zip(points, folders, strict=True))
        if n not in errors
    ]
    # With no table, an earlier grid's must not pass for this one's.
    gathered = pd.concat(tables).to_csv(index=False, lineterminator="\n").encode() if tables else None
    (top := OutputFolder(output)).write({RESULTS: gathered})
    if errors:
        raise RunFailed(f"{len(errors)} of {len(jobs)} runs failed; see {folders[min(errors)].path / FAILED}")
    return top.path / RESULTS


def _checked_source(notebook: Path, parameters: Mapping[str, Any]) -> bytes:
    source = notebook.read_bytes()
    try:
        cells = nbformat.reads(source.decode(), as_version=4).cells
    except (ValueError, AttributeError, nbformat.ValidationError):
        raise ValueError(f"{notebook} is not a Jupyter notebook.") from None
    tagged = [cell for cell in cells if "parameters" in cell.metadata.get("tags", [])]
    if parameters and not tagged:
        raise ValueError(f"{notebook} has no cell tagged 'parameters'.")
    check_names(parameters, [name for cell in tagged for name in assigned_names(cell.source)])
    return source


def _complete_record(folder: OutputFolder) -> dict[str, Any] | None:
    folder.make_room([RECORD])
    try:
        record = json.loads((folder.path / RECORD).read_bytes())
    except (FileNotFoundError, ValueError):
        return None
    return record if all((folder.path / name).is_file() for name in record.get("files", [])) else None


def _store(outcome: Outcome, folder: OutputFolder) -> None:
    """The record is removed first and written last, so a folder that has one is whole."""
    if RECORD not in outcome.files:
        folder.write(outcome.files)
        return
    folder.write(
        {RECORD: None} | {name: content for name, content in outcome.files.items() if name != RECORD}
    )
    folder.remove_earlier()
    folder.write({RECORD: outcome.files[RECORD]})


def _rows(point: Mapping[str, Any], folder: Path, runs: Path) -> pd.DataFrame:
    """A run's results as they were written, behind its grid values and its folder's name."""
    has_results = (folder / RESULTS).is_file()
    table = (
        pd.read_csv(folder / RESULTS, dtype=str, keep_default_na=False)
        if has_results
        else pd.DataFrame(index=[0])
    )
    front = {"run": folder.relative_to(runs).as_posix()} | {name: str(value) for name, value in point.items()}
    for name, value in reversed(front.items()):
        # A notebook's own column of that name may hold more values than the grid gave it.
        if name not in table or not (table[name] == value).all():
            table.insert(0, f"grid_{name}" if name in table else name, value)
    return table
