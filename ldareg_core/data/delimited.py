"""CSV and its kin: which character separates the cells, and whether quotation marks mean anything."""

import csv
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from ldareg_core.data.files import File

SEPARATORS = ("\t", ",", ";", "|")
ONE_COLUMN = "\x1f"  # a separator that no text holds
MAX_CELL = 10_000_000  # characters
SAMPLE = 1000  # the rows from which a layout is worked out
_STANDARD: dict[str, Any] = {"quoting": csv.QUOTE_MINIMAL}
_BACKSLASHED: dict[str, Any] = {"escapechar": "\\"}  # as R's write.table quotes
_LITERAL: dict[str, Any] = {"quoting": csv.QUOTE_NONE}

Row = list[str]


def choose_separator(file: File, encoding: str, merit: Callable[[list[Row]], float]) -> str:
    """The one under which the first rows have the most `merit`; with none above zero, there is one column."""
    with file.text(encoding) as stream:
        lines = list(islice(stream, SAMPLE))
    if any("\0" in line for line in lines[:5]):
        raise ValueError(f"{file.name} is not {encoding} text. If it is UTF-16, pass --encoding utf-16-le.")
    merits = dict.fromkeys(SEPARATORS, 0.0)
    for separator in SEPARATORS:
        for dialect in (_STANDARD, _BACKSLASHED, *[_LITERAL] * (separator == "\t")):
            with suppress(csv.Error):
                if rows := [row for row in _reader(lines, separator, dialect, strict=False) if any(row)]:
                    merits[separator] = max(merits[separator], merit(rows))
    best = max(merits, key=merits.__getitem__)  # of equals the first: prose has commas, but no tabs
    return best if merits[best] else ONE_COLUMN


def delimited_rows(file: File, encoding: str, separator: str) -> Iterator[tuple[int, Row]]:
    """Each row with the number of its first line."""
    dialect = _choose_dialect(file, encoding, separator)
    with file.text(encoding) as stream:
        reader, line = _reader(stream, separator, dialect), 1
        for row in reader:
            yield line, row
            line = reader.line_num + 1


def _choose_dialect(file: File, encoding: str, separator: str) -> dict[str, Any]:
    """Many files are written without quoting, and in them a text's own quotation mark would swallow rows."""
    widths, quoted_widths = Counter[int](), Counter[int]()
    has_backslashes = False
    with file.text(encoding) as stream:
        for line in filter(str.strip, stream):
            if len(line) > MAX_CELL:
                raise ValueError(f"{file.name} has a line of over {MAX_CELL:,} characters, the limit.")
            widths[width := line.count(separator)] += 1
            has_backslashes = has_backslashes or '\\"' in line
            if line.startswith('"') or f'{separator}"' in line:
                quoted_widths[width] += 1
    if not quoted_widths:
        return _LITERAL
    usual = widths.most_common(1)[0][0]
    for dialect in [_STANDARD, *[_BACKSLASHED] * has_backslashes]:
        if (line_number := _first_fault(file, encoding, separator, dialect, usual)) is None:
            return dialect
    # Taken literally, each line that opens a quotation must be a whole row, and such lines the exception.
    if set(quoted_widths) == {usual} and quoted_widths.total() <= max(widths.total() / 2, 1):
        return _LITERAL
    raise ValueError(
        f"{file.name}, line {line_number}: a quotation mark opens a cell and does not close it. "
        'Inside a quoted cell, write " as "".'
    )


def _first_fault(
    file: File, encoding: str, separator: str, dialect: dict[str, Any], usual: int
) -> int | None:
    """The line from which quoting fails, or swallows lines that are whole tab-separated rows."""
    lines: list[str] = []

    def remembered(line: str) -> str:
        lines.append(line)
        return line

    with file.text(encoding) as stream:
        reader, done = _reader(map(remembered, stream), separator, dialect), 0
        try:
            for _ in reader:
                if (
                    len(lines) > 1
                    and separator == "\t"
                    and usual
                    and all(line.count("\t") == usual for line in lines)
                ):
                    return done + 1
                done = reader.line_num
                lines.clear()
        except csv.Error:
            return done + 1
    return None


def _reader(lines: Any, separator: str, dialect: dict[str, Any], strict: bool = True) -> Any:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL))
    return csv.reader(lines, delimiter=separator, strict=strict, **dialect)
