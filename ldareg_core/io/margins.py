"""The rows round a table's data that are not data: further header rows above it, and totals below."""

import re
from collections import Counter, deque
from collections.abc import Callable, Sequence
from itertools import zip_longest

from ldareg_core.io.delimited import Row
from ldareg_core.io.formats import Rows, normalize

_NUMBER = re.compile(r"\s*-?\d+([.,]\d+)?\s*%?\s*")
_NUMBER_OR_TIME = re.compile(r"[-+]?\d[\d\s.,:/%+tz-]*([ap]m)?")
_TOTAL = re.compile(
    r"((grand |sub)?total(s|e|es|t)?|totaal|sum(me|ma)?|somme|gesamt(summe|ergebnis)?|razem|toplam"
    r"|итого|всего|合计|总计|合計|總計|합계)([\W\d]|\bn\b|rows|responses)*"
)
_MISSING = re.compile(r"#?n/?a|nan|null|none|unknown|\W*")
_MIN_ROWS = 5  # to tell what a column usually holds
_MAX_FOOTER, _MAX_VALUES = 5, 2000


def n_extra_headers(header: Row, body: Sequence[Row]) -> int:
    """Survey tools put each column's question under its name, and Qualtrics a row of ids under that."""
    for number, row in enumerate(body[:2], start=1):
        if any(cell.startswith('{"ImportId"') for cell in row):
            return number
    if not body or sum(bool(cell.strip()) for cell in body[0]) < 2:
        return 0
    evidence = 0
    for name, (first, *others) in zip_longest(header, zip_longest(*body, fillvalue=""), fillvalue=("",)):
        cell, column = normalize(first), [normalize(other) for other in others if other.strip()]
        is_typed = len(column) >= _MIN_ROWS and all(map(_NUMBER_OR_TIME.fullmatch, column))
        if cell in column or (is_typed and _NUMBER_OR_TIME.fullmatch(cell)):
            return 0
        if cell and (cell == "open-ended response" or _letters(cell) == _letters("".join(name)) != ""):
            evidence += 2
        elif cell and (is_typed or _has_few_values(column)):
            evidence += 2 if _is_question(cell, column) else is_typed and not _MISSING.fullmatch(cell)
    return int(evidence >= 2)


def without_totals(rows: Rows, sample: Sequence[Row], on_drop: Callable[[int], None]) -> Rows:
    """Holds the last few rows back, until it is known whether they sum up the others."""
    columns = enumerate(zip_longest(*sample, fillvalue=""))
    counts = {n: Counter[str]() for n, column in columns if _has_few_values(column)}
    held: deque[tuple[int, Row]] = deque()

    def release() -> tuple[int, Row]:
        line, row = held.popleft()
        for n, seen in counts.items():
            if n < len(row) and len(seen) < _MAX_VALUES:
                seen[row[n]] += 1
        return line, row

    for numbered in rows:
        held.append(numbered)
        if len(held) > _MAX_FOOTER:
            yield release()
    while held:
        (line, first), *rest = held
        if _is_total(first, counts) and all(_is_summary(row) or not any(row[1:]) for _, row in rest):
            on_drop(line)
            return
        yield release()


def _is_total(row: Row, counts: dict[int, Counter[str]]) -> bool:
    """It says so and has no ordinary value or, in any language, it holds what a column adds up to."""
    if len(row) < 2 or not _is_summary(row):
        return False
    cells = [(row[n], seen) for n, seen in counts.items() if n < len(row) and row[n].strip()]
    if any(_TOTAL.fullmatch(normalize(cell)) for cell in row) and not any(c in seen for c, seen in cells):
        return True
    return any(_NUMBER.fullmatch(c) and c not in seen and _sums_up(_value(c), seen) for c, seen in cells)


def _is_summary(row: Row) -> bool:
    """Numbers, with a caption and perhaps a remark."""
    words = [cell for cell in row if cell.strip() and not _NUMBER.fullmatch(cell)]
    return len(words) <= 2 and all(len(cell.split()) <= 4 for cell in words)


def _sums_up(value: float, seen: Counter[str]) -> bool:
    filled = {cell: n for cell, n in seen.items() if cell.strip()}
    if seen.total() < _MIN_ROWS or not filled:
        return False
    if not all(map(_NUMBER.fullmatch, filled)):
        return not any(map(_NUMBER.fullmatch, filled)) and value in (sum(filled.values()), *filled.values())
    total = sum(_value(cell) * n for cell, n in filled.items())
    return value > 2 * max(map(_value, filled)) and value in (total, sum(filled.values()))


def _is_question(cell: str, column: Sequence[str]) -> bool:
    n_words, longest = len(cell.split()), max(len(other.split()) for other in column)
    return cell.endswith("？") or n_words >= (3 if cell.endswith(("?", ":")) else max(5, 2 * longest + 1))


def _has_few_values(column: Sequence[str]) -> bool:
    return len(column) >= _MIN_ROWS and len(set(column)) <= max(len(column) / 3, 4)


def _value(cell: str) -> float:
    return float(cell.replace(",", ".").replace("%", ""))


def _letters(cell: str) -> str:
    return re.sub(r"[\W_]", "", cell.casefold())
