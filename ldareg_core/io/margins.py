"""The rows round a table's data that are not data: further header rows above it, and totals below."""

import re
from collections import Counter, deque
from collections.abc import Callable, Collection, Sequence
from itertools import zip_longest

from ldareg_core.io.delimited import Row
from ldareg_core.io.formats import Rows, normalize

_NUMBER = re.compile(r"\s*-?\d+([.,]\d+)?\s*%?\s*")
_NUMBER_OR_TIME = re.compile(r"[-+]?\d[\d\s.,:/%+tz-]*([ap]m)?")
_TOTAL = re.compile(
    r"((grand |sub-?)?total(s|e|es|t)?|totaal|sum(me|ma)?|somme|gesamt(summe|ergebnis)?|razem|toplam"
    r"|итого|всего|合计|总计|合計|總計|합계):?"
)
_CAPTION = re.compile(
    r"(total|number of|count|mean|average|median)\b.{0,40}"
)  # these need a telling number too
_MISSING = re.compile(r"#?n/?a|nan|null|none|unknown|\W*")
_MIN_ROWS = 5  # to tell what a column usually holds
_MAX_FOOTER, _MAX_VALUES = 5, 2000


def n_extra_headers(header: Row, body: Sequence[Row], asked: Collection[int | None]) -> int:
    """Survey tools put each column's question under its name, and Qualtrics a row of ids under that.

    `asked` holds the positions of the columns that are read. Any other may well hold a coder's question.
    """
    for number, row in enumerate(body[:2], start=1):
        if any(cell.startswith('{"ImportId"') for cell in row):
            return number
    if not body or sum(bool(cell.strip()) for cell in body[0]) < 2:
        return 0
    evidence = 0
    for n, (name, (first, *others)) in enumerate(zip(header, zip_longest(*body, fillvalue=""), strict=False)):
        cell, column = normalize(first), [normalize(other) for other in others if other.strip()]
        is_typed = len(column) >= _MIN_ROWS and all(map(_NUMBER_OR_TIME.fullmatch, column))
        if cell in column or (is_typed and _NUMBER_OR_TIME.fullmatch(cell)):
            return 0
        if _MISSING.fullmatch(cell):
            continue
        if cell == "open-ended response" or _letters(cell) == _letters(name):
            evidence += 2
        elif is_typed:
            evidence += 1 + (len(cell.split()) > 2 or _is_question(cell, name, column))
        elif n in asked and _has_few_values(column):
            evidence += 2 * _is_question(cell, name, column)
    return int(evidence >= 2)


def without_totals(
    rows: Rows, sample: Sequence[Row], asked: Collection[int | None], on_drop: Callable[[int], None]
) -> Rows:
    """Holds the last few rows back, until it is known whether they sum up the `asked` columns."""
    columns = enumerate(zip_longest(*sample, fillvalue=""))
    counts = {n: Counter[str]() for n, column in columns if n in asked and _has_few_values(column)}
    held: deque[tuple[int, Row]] = deque()

    def release() -> Rows:
        line, row = held.popleft()
        if any(
            len(cell) < 11 and cell.lower() in ("subtotal", "sub-total") for cell in row[:2]
        ) and _is_total(row, counts):
            return on_drop(line)
        for n, seen in counts.items():
            if n < len(row) and len(seen) < _MAX_VALUES:
                seen[row[n]] += 1
        yield line, row

    for numbered in rows:
        held.append(numbered)
        if len(held) > _MAX_FOOTER:
            yield from release()
    while held:
        (_, first), *rest = held
        if _is_total(first, counts) and all(_is_footer(row, counts) for _, row in rest):
            for line, _ in held:
                on_drop(line)
            return
        yield from release()


def _is_total(row: Row, counts: dict[int, Counter[str]]) -> bool:
    """It says so, or in any language it holds what a column adds up to."""
    words = [normalize(cell) for cell in row if cell.strip() and not _NUMBER.fullmatch(cell)]
    cells = [(row[n], seen) for n, seen in counts.items() if n < len(row) and row[n].strip()]
    odd = [(_value(cell), seen) for cell, seen in cells if cell not in seen and _NUMBER.fullmatch(cell)]
    if len(words) > 2 or any(cell in seen and not _NUMBER.fullmatch(cell) for cell, seen in cells):
        return False
    if any(map(_TOTAL.fullmatch, words)):
        return bool(odd) or (
            not any(cell in seen for cell, seen in cells) and any(map(_NUMBER.fullmatch, row[1:]))
        )
    if odd and any(map(_CAPTION.fullmatch, words)):
        return True
    return all(len(word.split()) <= 4 for word in words) and any(_sums_up(*each) for each in odd)


def _is_footer(row: Row, counts: dict[int, Counter[str]]) -> bool:
    """Under the totals: a note, or more figures."""
    if not any(row[1:]):
        return True
    has_number = any(map(_NUMBER.fullmatch, row[1:]))
    return has_number and not all(row[n] in seen for n, seen in counts.items() if n < len(row))


def _sums_up(value: float, seen: Counter[str]) -> bool:
    filled = {cell: n for cell, n in seen.items() if cell.strip()}
    if seen.total() < _MIN_ROWS or not filled:
        return False
    if not all(map(_NUMBER.fullmatch, filled)):
        return not any(map(_NUMBER.fullmatch, filled)) and value in (sum(filled.values()), *filled.values())
    total = sum(_value(cell) * n for cell, n in filled.items())
    return value > 2 * max(map(_value, filled)) and value in (total, sum(filled.values()))


def _is_question(cell: str, name: str, column: Sequence[str]) -> bool:
    n_words, longest = len(cell.split()), max(len(other.split()) for other in column)
    if cell.endswith("？") or (n_words > longest and re.fullmatch(r"q\d+(_\w+)?", normalize(name))):
        return True
    return n_words >= (3 if cell.endswith(("?", ":", ".")) else max(5, 2 * longest + 1))


def _has_few_values(column: Sequence[str]) -> bool:
    return len(column) >= _MIN_ROWS and len(set(column)) <= max(len(column) / 3, 4)


def _value(cell: str) -> float:
    return float(cell.replace(",", ".").replace("%", ""))


def _letters(cell: str) -> str:
    return re.sub(r"[\W_]", "", cell.casefold())
