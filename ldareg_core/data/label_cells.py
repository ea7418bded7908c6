"""The cells of a table's label columns → a label per row, a tuple of them, or None."""

import ast
import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from ldareg_core.data.formats import Several, as_text, normalize, tidy

MAX_CLASSES = 2000
_YES, _NO = ("1", "1.0", "true", "yes", "y", "x"), ("0", "0.0", "false", "no", "n", "")
_MISSING = ("na", "n/a", "nan", "null", "#n/a", "\\n")

Cells = Sequence[Sequence[str]]


def read_label_cells(rows: Cells, names: list[str], separator: str | None, missing: str | None) -> list[Any]:
    if missing is not None:
        rows = [["" if normalize(cell) == normalize(missing) else cell for cell in row] for row in rows]
    rows = [
        [_as_list(cell) if cell.startswith("[") and type(cell) is str else cell for cell in row]
        for row in rows
    ]
    lists = [row[0].items for row in rows if isinstance(row[0], Several)]
    if (
        len(set(map(len, lists))) == 1
        and len(lists[0]) > 1
        and all(set(items) <= {"0", "1"} for items in lists)
    ):
        names = [f"{names[0]} {n + 1}" for n in range(len(lists[0]))]
        rows = [getattr(row[0], "items", [""] * len(names)) for row in rows]
    if len(names) > 1 and _are_marks(rows):
        marked = (
            [name for name, cell in zip(names, row, strict=True) if normalize(cell) in _YES] for row in rows
        )
        return [
            tuple(labels) if any(map(str.strip, row)) else None
            for labels, row in zip(marked, rows, strict=True)
        ]

    if separator is None:
        separator = _label_separator({cell for row in rows for cell in row if not isinstance(cell, Several)})

    def split(cell: str) -> Iterable[str]:
        return cell.items if isinstance(cell, Several) else cell.split(separator) if separator else [cell]

    parts = [
        [label for cell in row for part in split(cell) if (label := tidy(part).strip('"'))] for row in rows
    ]
    spelling = _spellings(Counter(label for row in parts for label in row), names[0])
    tuples = [tuple(sorted({spelling[label] for label in row})) for row in parts]
    if all(len(labels) < 2 for labels in tuples):
        return [labels[0] if labels else None for labels in tuples]
    # An empty list says that no label applies; an empty cell says nothing.
    return [
        labels if labels or isinstance(row[0], Several) else None
        for labels, row in zip(tuples, rows, strict=True)
    ]


def _as_list(cell: str) -> str:
    """pandas writes a list into a CSV cell as Python would print it."""
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        if isinstance(items := ast.literal_eval(cell), list):
            return as_text(items)
    return cell


def _are_marks(rows: Cells) -> bool:
    counts = Counter(normalize(cell) for row in rows for cell in row if cell.strip())
    stray = sorted(set(counts) - {*_YES, *_NO})
    if stray and counts.total() > 2 * sum(counts[cell] for cell in stray) and len(stray) < 3:
        raise ValueError(
            f"The label columns hold 0 and 1, but also {stray[0]!r}. If it means blank, pass --missing-label."
        )
    return not stray


def _spellings(counts: Counter[str], column: str) -> dict[str, str]:
    """Of the labels that differ only in case, or as 1 and 1.0, the commonest stands for all."""

    def key(label: str) -> str:
        return (
            label.removesuffix(".0") if label.removesuffix(".0").lstrip("-").isdecimal() else label.casefold()
        )

    chosen = {
        key(label): label for label in sorted(counts, key=lambda label: (counts[label], -len(label), label))
    }
    if len(chosen) > min(MAX_CLASSES, max(0.8 * counts.total(), 20)):
        raise ValueError(
            f"The column {column!r} holds {len(chosen):,} different labels among {counts.total():,}. "
            f"Is it the right one? The limit is {MAX_CLASSES:,}, and most should occur more than once."
        )
    if suspects := [chosen[name] for name in _MISSING if name in chosen]:
        warnings.warn(
            f"{suspects[0]!r} is read as a label. If it means blank, pass --missing-label.", stacklevel=4
        )
    return {label: chosen[key(label)] for label in counts}


def _label_separator(cells: Iterable[str]) -> str:
    labels = {normalize(cell) for cell in cells} - {""}
    for separator in ";|,":
        combined = {
            label: {part.strip() for part in label.split(separator)} - {""}
            for label in labels
            if separator in label
        }
        if example := min((label for label, parts in combined.items() if parts <= labels), default=""):
            advice = "To stop that, pass --label-separator ''."
            warnings.warn(f"Cells such as {example!r} were read as several labels. {advice}", stacklevel=4)
            return separator
        parts = Counter(part for each in combined.values() for part in each)
        if any(part in labels or (n > 1 and separator != ",") for part, n in parts.items()):
            advice = f"Pass --label-separator '{separator}', or '' for one."
            raise ValueError(f"Is {min(combined)!r} one label or several? {advice}")
    return ""
