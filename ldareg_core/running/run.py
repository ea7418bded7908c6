"""`Run`: a notebook's view of its own parameters and output folder."""

import io
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from ldareg_core.io.archives import data_folder
from ldareg_core.io.export import as_csv
from ldareg_core.io.outputs import Content, OutputFolder
from ldareg_core.progress import OUTPUT_VARIABLE, is_live
from ldareg_core.running.cache import dataset_hash, versions
from ldareg_core.running.parameters import typed_parameters


class Run:
    """Made in the cell after the parameters: `run = Run("name", globals()); p = run.parameters`."""

    def __init__(self, name: str, namespace: Mapping[str, Any]) -> None:
        self.parameters = typed_parameters(namespace)
        # Jupyter starts a kernel in the notebook's own folder.
        self._root = root = Path.cwd().parent if Path.cwd().name == "notebooks" else Path.cwd()
        self._output = OutputFolder(
            Path(os.environ.get(OUTPUT_VARIABLE) or root / "outputs" / "latest" / name)
        )
        self._data: dict[str, str] = {}
        self._versions = versions()
        self.record_data()

    @property
    def folder(self) -> Path:
        return self._output.path

    @property
    def is_live(self) -> bool:
        """False under `ldareg run`, where nobody can click."""
        return is_live()

    def find(self, name: str) -> Path:
        """A file beside the notebook, or in the top folder, where JupyterLab puts an upload."""
        places = dict.fromkeys(folder / Path(name).expanduser() for folder in (Path.cwd(), self._root))
        if found := [path for path in places if path.exists()]:
            return found[0]
        raise FileNotFoundError(f"There is no {' and no '.join(map(str, places))}.")

    def record_data(self, *datasets: str) -> None:
        """Note these data sets' hashes in the run's record. The data folder's own path is left out."""
        names = {name.removeprefix(f"{data_folder()}{os.sep}"): name for name in datasets}
        self._data |= {short: dataset_hash(name) for short, name in names.items() if short not in self._data}
        self._output.write(self._record())

    def table(self, name: str, table: pd.DataFrame) -> pd.DataFrame:
        """Save a table as CSV, and hand it back. A sweep gathers the one named "results"."""
        self._write(f"{name}.csv", as_csv(table, index=any(table.index.names)).encode())
        return table

    def figure(self, name: str, figure: Any) -> None:
        figure.savefig(picture := io.BytesIO(), format="png", dpi=100, bbox_inches="tight")
        self._write(f"{name}.png", picture.getvalue())

    def page(self, name: str, html: str) -> Path:
        self._write(f"{name}.html", html.encode(errors="replace"))
        return self.folder / f"{name}.html"

    def model(self, name: str, model: Any) -> Path:
        """Save topics, a classifier or a student, and return the file's path."""
        self._write(f"{name}.ldareg", model.save)
        return self.folder / f"{name}.ldareg"

    def _write(self, name: str, content: Content) -> None:
        self._output.write({name: content} | self._record())
        self._output.remove_earlier()  # not at the start, or a run that fails would cost the last one's files

    def _record(self) -> dict[str, Content]:
        record = {
            "parameters": self.parameters.model_dump(mode="json"),
            "versions": self._versions,
            "data": self._data,
        }
        return {"record.json": json.dumps(record, indent=2).encode()}
