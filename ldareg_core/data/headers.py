"""Finds a table's header among its first rows, or that it has none."""

import re
from collections.abc import Sequence

from ldareg_core.data.delimited import Row
from ldareg_core.data.formats import normalize

_MAX_TITLE_ROWS = 50
_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?")
_USUAL_NAMES = re.compile(
    r"(\w+[ _])?(id|text|label|class|category|target|review|sentence|comment"
    r"|message|document|abstract|body|title)s?"
)


def named_header(rows: Sequence[Row], names: Sequence[str]) -> int | None:
    """The row that holds all of `names`; not a title that happens to be one of them."""
    wanted = set(map(normalize, names))
    found = [n for n, row in enumerate(rows[:_MAX_TITLE_ROWS]) if wanted <= set(map(normalize, row))]
    if (
        len(found) > 1
        and _n_filled(rows[found[0]]) == 1 < _n_filled(rows[found[1]])
        and found[1] <= found[0] + 2
    ):
        return found[1]
    return found[0] if found else None


def first_full_row(rows: Sequence[Row]) -> int:
    """Passes over titles: leading rows of one cell, in a table whose rows have more."""
    return (
        next((n for n, row in enumerate(rows[:_MAX_TITLE_ROWS]) if _n_filled(row) > 1), 0)
        if max(map(len, rows)) > 1
        else 0
    )


def is_header(row: Row, below: Sequence[Row]) -> bool | None:
    """Whether `row` names the columns of the rows `below`, or None if that cannot be told."""
    cells = [normalize(cell) for cell in row]
    stands_out = False
    for position, cell in enumerate(cells):
        column = [
            normalize(other[position]) for other in below if position < len(other) and other[position].strip()
        ]
        if not cell or not column:
            continue
        if _USUAL_NAMES.fullmatch(cell) and cell not in column[:20]:
            return True
        is_numeric = all(map(_NUMBER.fullmatch, column))
        if cell in column or (is_numeric and _NUMBER.fullmatch(cell)):
            return False
        stands_out |= is_numeric or (3 * len(set(column)) <= len(column) and max(map(len, cells)) < 20)
    if stands_out:
        return True
    return False if sum(map(bool, cells)) == 1 and len(max(cells).split()) > 3 else None


def _n_filled(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row)
