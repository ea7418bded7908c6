"""The sheet of texts to label, and how it is read after a spreadsheet program has had it."""

import hashlib
import io
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ldareg_core.io.export import as_csv
from ldareg_core.io.files import File
from ldareg_core.io.formats import SPREADSHEETS, as_text, normalize
from ldareg_core.io.label_cells import label_key, read_label_cells
from ldareg_core.io.numbers import read_measurements
from ldareg_core.io.tables import Reading, file_rows
from ldareg_core.storage import StrPath

# How a labelled row came to be labelled.
OWN, RANDOM, CHOSEN = "own", "random", "chosen"
NONE = "none"  # in a sheet for several labels a text: that none applies
LOST = "\ufffd"  # a character that the sheet's encoding has lost
_COLUMNS = ["text", "label", "key", "pick", "order"]
_SHOWN = ["row", "file", "id", "text", "label", "guess", "doubt", "chance", "pick", "order", "key"]
_SAVE_AS = "Save it as CSV UTF-8, or as an Excel workbook."


def keys_of(texts: Iterable[str]) -> list[str]:
    """A name for each row that survives sorting the table, and that no spreadsheet takes for a number."""
    digests = pd.Series(
        [hashlib.blake2b(text.encode(errors="replace"), digest_size=6).hexdigest() for text in texts],
        dtype=object,
    )
    repeats = digests.groupby(digests).cumcount()
    return [f"k{digest}" + f"_{n}" * (n > 0) for digest, n in zip(digests, repeats, strict=True)]


def as_sheet(rows: pd.DataFrame) -> pd.DataFrame:
    """What a person reads comes first."""
    return rows[[name for name in _SHOWN if name in rows]].reset_index(drop=True)


def spell(label: Any) -> str:
    return ("; ".join(map(str, label)) or NONE) if isinstance(label, tuple) else str(label)


def as_cell(label: Any) -> str:
    """A closing semicolon says that a text can have several labels, even if none has yet."""
    return spell(label) + ";" * isinstance(label, tuple)


def sheet_bytes(table: pd.DataFrame) -> bytes:
    """Excel reads UTF-8 only behind a byte order mark."""
    return as_csv(table).encode("utf-8-sig", errors="replace")


def read_sheet(source: StrPath | pd.DataFrame) -> pd.DataFrame:
    """`text`, `label`, `key`, `pick` and `order`, as typed. Only the first two have to be there."""
    if isinstance(source, pd.DataFrame):
        if not {"text", "label"} <= set(source):
            raise ValueError("A sheet to add needs the columns text and label.")
        cells = source.reindex(columns=_COLUMNS).astype(object)
        return cells.where(cells.notna(), None).map(as_text).reset_index(drop=True)
    if not (path := Path(source).expanduser()).is_file():
        raise FileNotFoundError(f"There is no sheet {path}.")
    content = path.read_bytes()
    if path.suffix.lower() not in (*SPREADSHEETS, ".parquet", ".gz"):
        if b"\0" in content[:1000]:
            raise ValueError(f"{path} is not UTF-8 text. {_SAVE_AS}")
        # Rows are known by their keys, so a text that was saved in another encoding does no harm.
        content = content.decode(errors="replace").encode()
    file = File(str(path), lambda: io.BytesIO(content))
    rows = file_rows(file, _COLUMNS[:2], Reading(all_rows=True), [[name] for name in _COLUMNS[2:]])
    return pd.DataFrame(list(rows), columns=_COLUMNS, dtype=object)


def read_answers(cells: Sequence[str], known: Sequence[Any], options: dict[str, Any], name: str) -> list[Any]:
    """A sheet's label cells, spelled as the `known` labels are. A blank is None, and several are a tuple.

    `options` are those with which the table's own cells were read.
    """
    is_marked = 2 * sum(cell.rstrip().endswith(";") for cell in cells) > sum(
        bool(cell.strip()) for cell in cells
    )
    if is_multilabel := is_marked or any(isinstance(label, tuple) for label in known):
        cells = [cell.rstrip("; ") for cell in cells]
    labels = pd.Series(known, dtype=object).explode().dropna().unique().tolist()
    spelling = {label_key(str(label)): label for label in labels}
    options = {"separator": None, "missing": None, "none": None} | options
    if is_multilabel and any(";" in cell for cell in cells):
        options["separator"] = ";"
    elif labels and not is_multilabel and all(label_key(cell) in spelling for cell in cells if cell.strip()):
        options["separator"] = ""
    # The known labels stand by, to tell "a; b" from one label with a semicolon.
    rows = [[cell] for cell in [*cells, *[str(label) for label in labels] * 5]]
    read = read_label_cells(rows, [f"label of {name}"], tick=None, **options)[: len(cells)]
    if is_multilabel or any(isinstance(each, tuple) for each in read):
        read = [(each,) if isinstance(each, str) else each for each in read]
        read = [
            () if each and label_key(each[0]) == NONE and not each[1:] and NONE not in spelling else each
            for each in read
        ]

    def spelled(label: str) -> Any:
        if label_key(label) not in spelling:
            spelling[label_key(label)] = recognised(label, labels, name)
        return spelling[label_key(label)]

    return [
        tuple(sorted({*map(spelled, each)})) if isinstance(each, tuple) else each and spelled(each)
        for each in read
    ]


def read_numbers(cells: Sequence[str], options: dict[str, Any], name: str) -> list[Any]:
    if not any(map(str.strip, cells)):
        return [None] * len(cells)
    values = read_measurements(cells, (), f"label of {name}", options.get("missing"), insist=True)
    assert values is not None
    return [None if np.isnan(value) else value for value in values.tolist()]


def recognised(label: str, known: list[Any], name: str) -> Any:
    """A spreadsheet makes 7 of 007, shows our apostrophe before a formula, and may lose accents."""
    fitting = [each for each in known if label == f"'{each}" or _number(label) == _number(str(each))]
    if LOST in label or "?" in label:
        pattern = re.sub(rf"(\\\?|{LOST})+", lambda _: r"[^ -~]+", re.escape(normalize(label)))
        fitting = [each for each in known if re.fullmatch(pattern, normalize(str(each)))]
    if len(fitting) == 1:
        return fitting[0]
    if fitting:
        raise ValueError(
            f"The label {label!r} in {name} could be {' or '.join(map(repr, fitting[:4]))}. {_SAVE_AS}"
        )
    if LOST in label:
        raise ValueError(f"The label {label!r} in {name} has lost a character. {_SAVE_AS}")
    if known and not isinstance(known[0], str):
        if isinstance(known[0], bool | np.bool_) or not _number(label).is_integer():
            raise ValueError(
                f"The table has labels such as {known[0]}, and {label!r} in {name} is not like them."
            )
        return type(known[0])(_number(label))
    return re.sub(r"^'(?=[=+\-@])", "", label)


def _number(label: str) -> float:
    with suppress(ValueError):
        return float(label.replace(",", "."))
    return np.nan
