"""Executes one notebook in a scratch folder and hands back its files, so that it can run on any machine."""

import json
import os
import signal
import sys
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from weakref import WeakSet

import joblib
import nbformat
import papermill
from jupyter_client.kernelspec import KernelSpec, KernelSpecManager
from jupyter_client.manager import AsyncKernelManager

from ldareg_core.io.outputs import CHECKSUMS
from ldareg_core.progress import OUTPUT_VARIABLE
from ldareg_core.running.cache import dataset_hash, file_hash, versions
from ldareg_core.running.report import render_report

RECORD, REPORT, FAILED = "record.json", "report.html", "failed.ipynb"
_MANAGERS: WeakSet[AsyncKernelManager] = WeakSet()


@dataclass(frozen=True)
class Job:
    name: str
    notebook: bytes
    parameters: dict[str, Any]
    earlier_record: dict[str, Any] | None = None  # if it still holds, the job is not run again

    def key(self) -> Any:
        """Covers all that the run depends on but the named data sets, which the record lists."""
        values = [
            v for value in self.parameters.values() for v in (value if isinstance(value, list) else [value])
        ]
        paths = [value for value in values if isinstance(value, str) and os.path.isfile(value)]  # noqa: PTH113
        files = [file_hash(Path(path)) for path in paths]
        return joblib.hash([self.notebook, self.parameters, files, versions()])


@dataclass(frozen=True)
class Outcome:
    files: dict[str, bytes]  # empty if the earlier run still holds
    error: str | None = None


def execute(job: Job, environment: Mapping[str, str], show_progress: bool = False) -> Outcome:
    key, earlier = job.key(), job.earlier_record
    if (
        earlier
        and earlier.get("key") == key
        and all(dataset_hash(n) == h for n, h in earlier["data"].items())
    ):
        return Outcome({})
    with tempfile.TemporaryDirectory(prefix="ldareg", ignore_cleanup_errors=True) as name:
        scratch = Path(name)
        source, output = scratch / "source.ipynb", scratch / "output"
        source.write_bytes(job.notebook)
        output.mkdir()
        try:
            executed = papermill.execute_notebook(
                source,
                output / "executed.ipynb",
                job.parameters,
                kernel_name="python3",
                language="python",
                progress_bar=False,
                stderr_file=sys.stderr if show_progress else None,
                kernel_manager_class=_kernel_manager(scratch, {**environment, OUTPUT_VARIABLE: str(output)}),
            )
        except Exception as error:  # a cell's error, or a kernel that died
            cause = f"{getattr(error, 'ename', type(error).__name__)}: {getattr(error, 'evalue', error)}"
            partial = output / "executed.ipynb"
            return Outcome(
                {FAILED: partial.read_bytes() if partial.exists() else job.notebook}, " ".join(cause.split())
            )
        files = {
            path.relative_to(output).as_posix(): path.read_bytes()
            for path in output.rglob("*")
            if path.is_file() and path.name != CHECKSUMS
        }
    files[REPORT] = render_report(nbformat.from_dict(executed), job.name).encode()
    record = {"notebook": job.name, "parameters": job.parameters, "versions": versions(), "data": {}}
    record |= json.loads(files.pop(RECORD, b"{}")) | {"key": key, "files": sorted(files)}
    return Outcome(files | {RECORD: json.dumps(record, indent=2, default=str).encode()})


def kill_kernels() -> None:
    """End every running notebook, with the workers that it started. Its `execute` then returns an error."""
    for manager in list(_MANAGERS):
        if process := getattr(manager.provisioner, "process", None):
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL) if hasattr(os, "killpg") else process.kill()


def _kernel_manager(scratch: Path, environment: Mapping[str, str]) -> type[AsyncKernelManager]:
    """A kernel of this very interpreter, whatever kernels the user has registered."""
    argv = [
        sys.executable,
        "-m",
        "ipykernel_launcher",
        "-f",
        "{connection_file}",
        "--HistoryManager.enabled=False",
    ]
    env = {name: value.replace("$", "$$") for name, value in environment.items()}  # Jupyter expands $NAME

    class OwnSpecs(KernelSpecManager):
        def get_kernel_spec(self, kernel_name: str) -> KernelSpec:
            return KernelSpec(argv=argv, env=env, language="python")

    class OwnKernel(AsyncKernelManager):
        def __init__(self, **options: Any) -> None:
            # Sockets in the scratch folder: parallel kernels can clash on TCP ports.
            address = {} if os.name == "nt" else {"transport": "ipc", "ip": str(scratch / "k")}
            super().__init__(
                kernel_spec_manager=OwnSpecs(), connection_file=str(scratch / "k.json"), **address, **options
            )
            _MANAGERS.add(self)

    return OwnKernel
