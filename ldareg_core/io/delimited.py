"""CSV and its kin: which character separates the cells, and whether quotation marks mean anything."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice, pairwise
from typing import Any

from ldareg_core.io.files import File

SEPARATORS = ("\t", ",", ";", "|")
ONE_COLUMN = "\x1f"  # a separator that no text holds
MAX_CELL = 10_000_000  # characters
SAMPLE = 1000  # the rows from which a layout is worked out
_MANY_LINES = 8
_INCHES = re.compile(r'\d"')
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


def delimited_rows(
    file: File, encoding: str, separator: str, quoting: bool | None = None
) -> Iterator[tuple[int, Row]]:
    """Each row with its number in a spreadsheet. `quoting` says whether quotation marks enclose cells."""
    dialect = _choose_dialect(file, encoding, separator, quoting)
    with file.text(encoding) as stream:
        yield from enumerate(_reader(stream, separator, dialect), start=1)


def split_lines(lines: list[str], separator: str) -> list[Row]:
    """For a first look: blank rows are left out, and faults in the quoting are let pass."""
    with suppress(csv.Error):
        return [row for row in _reader(lines, separator, _STANDARD, strict=False) if any(row)]
    return []


@dataclass
class _Survey:
    """What a file's lines look like, before any quotation mark is given a meaning."""

    separator: str
    widths: Counter[int] = field(default_factory=Counter)  # lines, by their number of separators
    quoted_widths: Counter[int] = field(default_factory=Counter)  # those in which a cell starts with "
    unquoted: list[Row] = field(default_factory=list)  # a sample of the others
    n_well_quoted: int = (
        0  # lines that close what they open, as a program that knows how to quote writes them
    )
    has_backslashes: bool = False

    @cached_property
    def usual(self) -> int:
        return self.widths.most_common(1)[0][0]

    def are_rows(self, lines: list[str]) -> bool:
        """Whether the lines of one quoted cell would each be a row, with a label or the next id."""
        if self.separator == "\t" and self.usual and all(line.count("\t") == self.usual for line in lines):
            return True  # texts hold commas, but hardly tabs
        rows = [cells for line in lines if len(cells := self.cells(line)) > self.usual]
        if not self.usual or self.n_well_quoted > 1 or len(rows) < max(2, 0.7 * len(lines)):
            return False
        ids = [int(row[0]) for row in rows if row[0].isdecimal() and len(row[0]) < 20]
        if not self._labels[0] and len(ids) == len(rows) and all(b == a + 1 for a, b in pairwise(ids)):
            return True
        # Even in a true text of several lines, the first starts a row and the last ends one.
        found = [({row[end] for row in inner} - {""}, end) for end, inner in [(0, rows[1:]), (-1, rows[:-1])]]
        if len(rows) == 2 and not _INCHES.search(lines[-1]):  # one number, as in 2,500, proves nothing
            found = [(cells, end) for cells, end in found if not any(map(str.isdecimal, cells))]
        return any(cells and cells <= self._labels[end] for cells, end in found)

    def may_be_rows(self, lines: list[str]) -> bool:
        """With no label to go by: even lines, many or closed by an inch mark, where little is quoted."""
        is_even = all(line.strip() and line.count(self.separator) == self.usual for line in lines)
        is_odd = len(lines) >= _MANY_LINES or bool(_INCHES.search(lines[-1]))
        return is_even and is_odd and self.quoted_widths.total() <= 2 and len(self.unquoted) >= _MANY_LINES

    def cells(self, line: str) -> Row:
        return line.rstrip("\r\n").casefold().split(self.separator)

    @cached_property
    def _labels(self) -> list[set[str]]:
        """What repeats in the first column, and in the last."""
        rows = [row for row in self.unquoted if len(row) == self.usual + 1]
        counts = (Counter(row[end] for row in rows) for end in (0, -1))
        return [{cell for cell, n in column.items() if n > 1} for column in counts]


def _choose_dialect(file: File, encoding: str, separator: str, quoting: bool | None) -> dict[str, Any]:
    """Many files are written without quoting, and in them a text's own quotation mark would swallow rows."""
    survey = _survey(file, encoding, separator)
    if quoting is False or not survey.quoted_widths:
        return _LITERAL
    for dialect in [_STANDARD, *[_BACKSLASHED] * survey.has_backslashes]:
        if (line_number := _first_fault(file, encoding, dialect, survey, bool(quoting))) is None:
            return dialect
    # Taken literally, each line that opens a quotation must be a whole row, and such lines the exception.
    quoted = survey.quoted_widths
    if not quoting and set(quoted) == {survey.usual} and quoted.total() <= max(survey.widths.total() / 2, 1):
        return _LITERAL
    raise ValueError(
        f"{file.name}, line {line_number}: a quotation mark opens a cell and does not close it. "
        'Inside a quoted cell, write " as "". If the file is right, pass --quoting or --no-quoting.'
    )


def _survey(file: File, encoding: str, separator: str) -> _Survey:
    survey, is_quoted = _Survey(separator), False
    with file.text(encoding) as stream:
        for line in filter(str.strip, stream):
            if len(line) > MAX_CELL:
                raise ValueError(f"{file.name} has a line of over {MAX_CELL:,} characters, the limit.")
            survey.widths[width := line.count(separator)] += 1
            survey.has_backslashes = survey.has_backslashes or '\\"' in line
            if line.startswith('"') or f'{separator}"' in line:
                survey.quoted_widths[width] += 1
                survey.n_well_quoted += line.count('"') % 2 == 0
            elif len(survey.unquoted) < SAMPLE and not is_quoted and '"' not in line:
                survey.unquoted.append(survey.cells(line))
            is_quoted ^= len(survey.unquoted) < SAMPLE and line.count('"') % 2 == 1
    return survey


def _first_fault(
    file: File, encoding: str, dialect: dict[str, Any], survey: _Survey, is_trusted: bool
) -> int | None:
    """The line from which quoting fails, or swallows lines that are whole rows."""
    lines: list[str] = []

    def remembered(line: str) -> str:
        lines.append(line)
        return line

    with file.text(encoding) as stream:
        reader, done = _reader(map(remembered, stream), survey.separator, dialect), 0
        try:
            for _ in reader:
                if len(lines) > 1 and not is_trusted and survey.are_rows(lines):
                    return done + 1
                if len(lines) > 1 and not is_trusted and survey.may_be_rows(lines):
                    raise ValueError(
                        f"{file.name}, line {done + 1}: a quotation mark joins {len(lines)} lines that "
                        "look like rows. Pass --no-quoting if they are, or --quoting if they are one text."
                    )
                done = reader.line_num
                lines.clear()
        except csv.Error:
            return done + 1
    return None


def _reader(lines: Any, separator: str, dialect: dict[str, Any], strict: bool = True) -> Any:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL))
    return csv.reader(lines, delimiter=separator, strict=strict, **dialect)
