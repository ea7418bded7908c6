"""Tables as CSV that a spreadsheet cannot mistake for formulas."""

import re
from typing import Any

import pandas as pd

_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r]")
_HARMLESS = re.compile(r"[-+]+|[-+](\d+\.?\d*|\.\d+|inf)([eE][-+]?\d+)?%?( ± [\d.]+)?")
# Also round a semicolon or tab, at which a spreadsheet in another locale would start a new cell.
_NEEDS_QUOTES = re.compile(r'[,;"\t\r\n]')


def as_csv(table: pd.DataFrame, *, header: bool = True, index: bool = False) -> str:
    """A text that would be a formula gets a leading apostrophe. Numbers, such as the label -1, do not."""
    columns = [table.iloc[:, n] for n in range(table.shape[1])]
    depth = table.columns.nlevels
    titles = [[str(name)] if depth == 1 else list(map(str, name)) for name in table.columns]
    if index:
        columns = [*map(table.index.get_level_values, range(table.index.nlevels)), *columns]
        titles = [*([""] * (depth - 1) + [str(name or "")] for name in table.index.names), *titles]
    cells = [_cells(column) for column in columns]
    rows = [*zip(*(map(_cell, title) for title in titles), strict=True)] * header + [
        *zip(*cells, strict=True)
    ]
    return "".join((",".join(row) or '""') + "\n" for row in rows)


def _cells(column: Any) -> list[str]:
    if column.dtype.kind == "f":
        return [_number(value) if value == value else "" for value in column.astype(float).tolist()]
    return [
        "" if is_missing else _cell(value)
        for value, is_missing in zip(column.tolist(), column.isna(), strict=True)
    ]


def _number(value: float) -> str:
    return f"{value:.6g}" if abs(value) < 1000 else f"{value:.2f}".rstrip("0").rstrip(".")


def _cell(value: Any) -> str:
    text = _number(value) if isinstance(value, float) else str(value)
    if _FORMULA.match(text) and not _HARMLESS.fullmatch(text):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
