"""CSV and its kin: which character separates the cells, and whether quotation marks mean anything."""

import csv
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from ldareg_core.data.files import File

SEPARATORS = ("\t", ",", ";", "|")
MAX_CELL = 10_000_000  # characters
SAMPLE = 1000  # the rows from which a layout is worked out

Row = list[str]


def choose_separator(file: File, encoding: str, header_width: Callable[[list[Row]], int]) -> str:
    """The one that gives the widest header with the wanted names, or else the most rows of one width."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL))
    with file.text(encoding) as stream:
        lines = list(islice(stream, SAMPLE))
    if any("\0" in line for line in lines[:5]):
        raise ValueError(f"{file.name} is not {encoding} text. If it is UTF-16, pass --encoding utf-16-le.")

    def merit(separator: str) -> tuple[int, float]:
        merits = [(0, 0.0)]
        for is_quoted in (True, False):
            with suppress(csv.Error):
                rows = [row for row in _parse(lines, separator, is_quoted, strict=False) if any(row)]
                widths = Counter(map(len, rows))
                share = max((n / len(rows) for width, n in widths.items() if width > 1), default=0)
                merits.append((header_width(rows), round(share, 1) if share >= 0.8 else 0))
        return max(merits)

    by_name = {".csv": ",", ".tsv": "\t", ".tab": "\t"}.get(file.suffix, "\t")
    # Prose has commas of its own, but no tabs.
    return max(
        SEPARATORS, key=lambda each: (found := merit(each), each == "\t" and found[1] > 0, each == by_name)
    )


def delimited_rows(file: File, encoding: str, separator: str) -> Iterator[tuple[int, Row]]:
    """Each row with the number of its first line."""
    is_quoted = _is_quoted(file, encoding, separator)
    with file.text(encoding) as stream:
        reader, line = _parse(stream, separator, is_quoted), 1
        for row in reader:
            yield line, row
            line = reader.line_num + 1


def _is_quoted(file: File, encoding: str, separator: str) -> bool:
    """Many files are written without quoting, and in them a text's own quotation mark would swallow rows."""
    widths: Counter[int] = Counter()
    with file.text(encoding) as stream:
        for line in stream:
            if len(line) > MAX_CELL:
                raise ValueError(f"{file.name} has a line of over {MAX_CELL:,} characters, the limit.")
            if separator in line or (widths and line.strip()):  # a title does not count
                widths[line.count(separator)] += 1
    is_a_row_per_line = len(widths) <= 1 and (separator == "\t" or bool(widths))
    with file.text(encoding) as stream:
        reader, done, swallows_rows = _parse(stream, separator, True), 0, False
        try:
            for row in reader:
                if separator == "\t" and reader.line_num > done + 1:
                    swallows_rows |= is_a_row_per_line and any("\t" in cell for cell in row)
                done = reader.line_num
        except csv.Error:
            if separator == "\t" or is_a_row_per_line:
                return False
            raise ValueError(
                f"{file.name}, line {done + 1}: a quotation mark opens a cell and does not close it. "
                'Inside a quoted cell, write " as "".'
            ) from None
    return not swallows_rows


def _parse(lines: Iterable[str], separator: str, is_quoted: bool, strict: bool = True) -> Any:
    quoting: Any = csv.QUOTE_MINIMAL if is_quoted else csv.QUOTE_NONE
    return csv.reader(lines, delimiter=separator, quoting=quoting, strict=strict)
