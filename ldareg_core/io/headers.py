"""Finds a table's header among its first rows, or that it has none."""

import re
from collections import Counter
from collections.abc import Sequence

from ldareg_core.io.delimited import Row
from ldareg_core.io.formats import normalize

_MAX_TITLE_ROWS = 50
_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?")
_USUAL_NAME = re.compile(
    r"(\w+_)?(id|text|label|class|category|target|review|sentence|comment|message|document|abstract|body|title"
    r"|feedback|response|answer)s?"
)
# With Web of Science's two-letter names.
_AUTHORS, _TITLE = re.compile(r"authors?( (full )?names)?|au"), re.compile(r"(article |document )?title|ti")
_ABSTRACT = re.compile(r"abstract( note)?|ab")
_ABOUT_AN_ARTICLE = re.compile(
    r"author|referenc|citation|affiliat|address|source|journal|url|link|^(a[uf]|c[r1])$"
)


def named_header(rows: Sequence[Row], names: Sequence[str]) -> int | None:
    """The row that holds all of `names`; not a title that happens to be one of them."""
    wanted = set(map(normalize, names))
    found = [n for n, row in enumerate(rows[:_MAX_TITLE_ROWS]) if wanted <= set(map(normalize, row))]
    if (
        len(found) > 1
        and found[1] <= found[0] + 2
        and _n_filled(rows[found[0]]) == 1 < _n_filled(rows[found[1]])
    ):
        return found[1]
    return found[0] if found else None


def likely_header(rows: Sequence[Row]) -> int:
    """Where the header would be: under any titles, which fill one cell where other rows have more."""
    for n, row in enumerate(rows[:5]):
        if sum(bool(_USUAL_NAME.fullmatch(normalize(cell))) for cell in row) > 1:
            return n
    if 2 * sum(len(row) > 1 for row in rows) <= len(rows):
        return 0
    return next((n for n, row in enumerate(rows[:10]) if any(map(str.strip, row[1:]))), 0)


def is_header(row: Row, below: Sequence[Row]) -> bool | None:
    """Whether `row` names the columns of the rows `below`, or None if that cannot be told."""
    cells, stands_out = [normalize(cell) for cell in row], False
    if sum(bool(_USUAL_NAME.fullmatch(cell)) for cell in cells) >= min(2, _n_filled(row)):
        return True
    if any(map(_AUTHORS.fullmatch, cells)) and any(map(_TITLE.fullmatch, cells)):
        return True
    for position, cell in enumerate(cells):
        column = [
            normalize(other[position]) for other in below if position < len(other) and other[position].strip()
        ]
        if not cell or not column:
            continue
        is_numeric = all(map(_NUMBER.fullmatch, column))
        if cell in column or (is_numeric and _NUMBER.fullmatch(cell)):
            return False
        is_new_category = 3 * len(set(column)) <= len(column) and all(len(c.split()) < 3 for c in cells)
        stands_out |= is_numeric or is_new_category or bool(_USUAL_NAME.fullmatch(cell))
    if stands_out:
        return True
    return False if _n_filled(row) == 1 and len(max(cells).split()) > 3 else None


def names_a_column(row: Row) -> bool:
    """Whether a row reads as a header by itself: short cells, and one of them a usual name."""
    cells = [normalize(cell) for cell in row]
    return any(map(_USUAL_NAME.fullmatch, cells)) and all(len(cell.split()) <= 3 for cell in cells)


def article_columns(header: Row, longest: int) -> list[int]:
    """In a list of articles, the title and abstract. Its `longest` column may be the authors."""
    names = [normalize(name) for name in header]
    if not any(map(_AUTHORS.fullmatch, names)) or longest >= len(names):
        return []
    found = [n for pattern in (_TITLE, _ABSTRACT) for n, name in enumerate(names) if pattern.fullmatch(name)]
    return found if longest in found or _ABOUT_AN_ARTICLE.search(names[longest]) else []


def tabularity(rows: Sequence[Row], may_be_one_column: bool) -> float:
    """How much rows split by some separator look like a table, from 0 to 1."""
    width, n_rows = max(
        Counter(len(row) for row in rows if len(row) > 1).items(), key=lambda pair: pair[1], default=(0, 0)
    )
    share = n_rows / len(rows)
    if not may_be_one_column or not share:
        return share and max(round(share, 1), 0.01)
    first = likely_header(rows)
    has_header = len(rows[first]) == width and is_header(rows[first], rows[first + 1 :])
    is_prose = 2 * sum(row[1].startswith(" ") for row in rows if len(row) > 1) > n_rows
    return round(share, 1) if has_header or (share >= 0.8 and len(rows[0]) == width and not is_prose) else 0


def _n_filled(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row)
