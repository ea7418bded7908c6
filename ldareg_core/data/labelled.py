"""`read_labelled`: a user's table of texts, some or all of which have labels."""

import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ldareg_core.data.formats import Several, normalize
from ldareg_core.data.tables import Reading, read_table
from ldareg_core.storage import StrPath

MAX_ROWS, MAX_CLASSES = 5_000_000, 2000
_YES, _NO = ("1", "1.0", "true", "yes", "y", "x"), ("0", "0.0", "false", "no", "n", "")


def read_labelled(
    source: StrPath,
    text: str | int = "text",
    label: str | int | Sequence[str | int] = "label",
    *,
    group: str | int | None = None,
    id: str | int | None = None,
    label_separator: str | None = None,
    **reading: Any,
) -> pd.DataFrame:
    """A row per row of the file: `text`, `label`, and `group` and `id` if asked for, all as typed.

    A blank label is None. Where rows have several labels, each label is a tuple.

    Args:
        text, label, group, id: columns, by name or by position from 1. Several label columns hold either
            a label each, or 0 and 1 under the label's name.
        label_separator: between the labels of one cell; "" for none. By default ";", "|" or "," where the
            parts also occur as labels by themselves.
        reading: `encoding`, `separator`, `header` and `sheet`, where the file leaves them open.
    """
    label_columns = [label] if isinstance(label, str | int) else list(label)
    extras = {name: column for name, column in {"group": group, "id": id}.items() if column is not None}
    if normalize(str(text)) in (normalize(str(column)) for column in label_columns):
        raise ValueError(f"The column {text!r} cannot be both the text and the label.")
    rows = []
    for row in read_table(source, [text, *extras.values(), *label_columns], Reading(**reading)):
        rows.append(row)
        if len(rows) > MAX_ROWS:
            raise ValueError(
                f"{source} has over {MAX_ROWS:,} rows, the limit. Give the unlabelled ones as --corpus."
            )
    if not rows:
        raise ValueError(f"{source} has a header and no rows.")
    texts, *columns = zip(*rows, strict=True)
    table = pd.DataFrame({"text": texts} | dict(zip(extras, columns, strict=False)), dtype=object)
    cells = list(zip(*columns[len(extras) :], strict=True))
    labels = _label_rows(cells, [str(column).strip() for column in label_columns], label_separator)
    table.insert(1, "label", pd.Series(np.fromiter(labels, dtype=object, count=len(rows)), dtype=object))
    return table


def _label_rows(cells: Sequence[Sequence[str]], names: list[str], separator: str | None) -> list[Any]:
    distinct = {cell for row in cells for cell in row}
    if len(names) > 1 and {normalize(cell) for cell in distinct} <= {*_YES, *_NO}:
        marked = (
            [name for name, cell in zip(names, row, strict=True) if normalize(cell) in _YES] for row in cells
        )
        return [
            tuple(labels) if any(map(str.strip, row)) else None
            for labels, row in zip(marked, cells, strict=True)
        ]
    if separator is None:
        separator = _label_separator(cell for cell in distinct if not isinstance(cell, Several))

    def split(cell: str) -> Iterable[str]:
        return cell.items if isinstance(cell, Several) else cell.split(separator) if separator else [cell]

    rows = [[" ".join(part.split()) for cell in row for part in split(cell) if part.strip()] for row in cells]
    # Of the spellings that differ only in case, the commonest stands for all.
    counts = Counter(label for row in rows for label in row)
    spelling = {normalize(label): label for label in sorted(counts, key=lambda label: (counts[label], label))}
    n_labelled = sum(map(bool, rows))
    if len(spelling) > min(MAX_CLASSES, max(0.8 * sum(counts.values()), 20)):
        raise ValueError(
            f"The column {names[0]!r} holds {len(spelling):,} different labels in {n_labelled:,} rows. "
            f"Is it the right one? The limit is {MAX_CLASSES:,}, and most should occur more than once."
        )
    tuples = [tuple(sorted({spelling[normalize(label)] for label in row})) for row in rows]
    if all(len(labels) < 2 for labels in tuples):
        return [labels[0] if labels else None for labels in tuples]
    # An empty list says that no label applies; an empty cell says nothing.
    return [
        labels if labels or isinstance(row[0], Several) else None
        for labels, row in zip(tuples, cells, strict=True)
    ]


def _label_separator(cells: Iterable[str]) -> str:
    labels = {normalize(cell) for cell in cells}
    for separator in ";|,":
        combined = {
            label: [part.strip() for part in label.split(separator)] for label in labels if separator in label
        }
        if example := min(
            (label for label, parts in combined.items() if set(parts) - {""} <= labels), default=""
        ):
            warnings.warn(
                f"Cells such as {example!r} were read as several labels. "
                "To stop that, pass --label-separator ''.",
                stacklevel=4,
            )
            return separator
        parts = Counter(part for each in combined.values() for part in set(each))
        if separator != "," and any(n + (part in labels) > 1 for part, n in parts.items()):
            raise ValueError(
                f"Is {min(combined)!r} one label or several? "
                f"Pass --label-separator '{separator}', or '' for one."
            )
    return ""
