"""A sheet that grows by a row with each answer, so that a crash loses none."""

import os
from pathlib import Path
from typing import Any

import pandas as pd

from ldareg_core.io.export import as_csv
from ldareg_core.labelling.sheets import read_sheet, sheet_bytes
from ldareg_core.storage import StrPath, can_write_in

_COLUMNS = ["row", "text", "label", "pick", "order", "key"]


class Journal:
    """It only ever appends, or takes back a row that it would have written itself."""

    def __init__(self, path: StrPath) -> None:
        self.path = Path(path).expanduser().absolute()
        if self.path.suffix.lower() != ".csv":
            raise ValueError("The answers are saved as CSV. Give save_to a name that ends in .csv.")
        if not can_write_in(self.path.parent):
            raise PermissionError(f"Cannot write in {self.path.parent}. Choose another save_to.")
        self._size = self._size_now()
        if self._size:
            with self.path.open(encoding="utf-8-sig", errors="replace") as file:
                header = file.readline(1000).rstrip()
            if header != ",".join(_COLUMNS):
                raise FileExistsError(
                    f"{self.path} is not a file of answers as they are saved here, so it is left alone. "
                    "Choose another save_to. If it is a filled sheet, pass it as add."
                )

    def read(self) -> pd.DataFrame:
        return read_sheet(self.path if self._size else pd.DataFrame(columns=_COLUMNS))

    def append(self, answer: dict[str, Any]) -> None:
        with self._opened() as file:
            file.seek(max(self._size - 1, 0))
            start = (
                b"\n" * (file.read(1) != b"\n") if self._size else sheet_bytes(pd.DataFrame(columns=_COLUMNS))
            )
            file.write(start + _line(answer))
            self._settle(file)

    def take_back(self, answer: dict[str, Any]) -> None:
        with self._opened() as file:
            start = file.seek(max(self._size - len(line := _line(answer)), 0))
            if file.read() != line:
                raise OSError(f"The last row of {self.path.name} was edited, so change it there.")
            file.truncate(start)
            self._settle(file)

    def _opened(self) -> Any:
        if self._size_now() != self._size:
            raise OSError(
                f"{self.path.name} has been changed from elsewhere. Run this cell again to go on from it."
            )
        self.path.parent.mkdir(parents=True, exist_ok=True)
        return self.path.open("ab+")

    def _size_now(self) -> int:
        return self.path.stat().st_size if self.path.exists() else 0

    def _settle(self, file: Any) -> None:
        file.flush()
        os.fsync(file.fileno())
        self._size = file.seek(0, os.SEEK_END)


def _line(answer: dict[str, Any]) -> bytes:
    return as_csv(pd.DataFrame([answer], columns=_COLUMNS, dtype=object), header=False).encode(
        errors="replace"
    )
