"""`Run`: a notebook's view of its own parameters and output folder."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from ldareg_core.data.export import as_csv
from ldareg_core.running.parameters import typed_parameters
from ldareg_core.storage import write_atomically
from ldareg_core.studies.cache import dataset_hash, versions

OUTPUT_VARIABLE = "LDAREG_OUTPUT"


class Run:
    """Made in the cell after the parameters: `run = Run("name", globals()); p = run.parameters`."""

    def __init__(self, name: str, namespace: Mapping[str, Any]) -> None:
        self.parameters = typed_parameters(namespace)
        # Jupyter starts a kernel in the notebook's own folder.
        root = Path.cwd().parent if Path.cwd().name == "notebooks" else Path.cwd()
        self.folder = Path(os.environ.get(OUTPUT_VARIABLE) or root / "outputs" / "latest" / name)
        self._data: dict[str, str] = {}
        self.record_data()

    def record_data(self, *datasets: str) -> None:
        """Note these data sets' hashes in the run's record."""
        self._data |= {name: dataset_hash(name) for name in datasets if name not in self._data}
        record = {
            "parameters": self.parameters.model_dump(mode="json"),
            "versions": versions(),
            "data": self._data,
        }
        write_atomically(self.folder / "record.json", json.dumps(record, indent=2).encode())

    def table(self, name: str, table: pd.DataFrame) -> pd.DataFrame:
        """Save a table as CSV, and hand it back. A sweep gathers the one named "results"."""
        write_atomically(self.folder / f"{name}.csv", as_csv(table, index=any(table.index.names)).encode())
        return table

    def figure(self, name: str, figure: Any) -> None:
        figure.savefig(self.folder / f"{name}.png", dpi=100, bbox_inches="tight")
