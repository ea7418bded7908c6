"""Streams chosen columns out of a table, as its author saved it. Every cell stays the text that was typed."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice

from ldareg_core.data import formats, headers
from ldareg_core.data.delimited import SAMPLE, Row, choose_separator, delimited_rows
from ldareg_core.data.files import File, open_files
from ldareg_core.data.formats import Rows, normalize
from ldareg_core.storage import StrPath

TABLES = (".csv", ".tsv", ".tab", ".parquet", *formats.JSON, *formats.SPREADSHEETS)
Column = str | int | None  # a name; a position, from 1; or None for the column with the most text


@dataclass(frozen=True)
class Reading:
    """What a user may have to say about a file. Whatever is None is worked out from the file."""

    encoding: str = "utf-8"
    separator: str | None = None
    header: bool | None = None
    sheet: str | None = None
    is_corpus: bool = False  # then a first row that may be a header is not worth a question


def read_table(
    source: StrPath, columns: Sequence[Column], reading: Reading | None = None, optional: Sequence[str] = ()
) -> Iterator[Row]:
    """The cells of `columns`, then of `optional` (empty if absent), for each row that is not blank.

    A folder or archive of tables reads as one. The first column is the free text: only it may have spilled.
    """
    with open_files(source) as files:
        files = [file for file in files if file.suffix in TABLES] or files
        if not files:
            raise ValueError(f"{source} holds no table.")
        for file in files:
            yield from file_rows(file, columns, reading or Reading(), optional)


def file_rows(
    file: File, columns: Sequence[Column], reading: Reading, optional: Sequence[str] = ()
) -> Iterator[Row]:
    columns = [int(str(column)) if str(column).isdecimal() else column for column in columns]
    names = [column for column in columns if isinstance(column, str)]
    numbered, separator = _open(file, names, reading)
    is_keyed = file.suffix in (".parquet", *formats.JSON)
    # In a table of one column, `""` is an empty text and not a blank row.
    numbered = (pair for pair in numbered if is_keyed or pair[1] == [""] or any(map(str.strip, pair[1])))
    sample = list(islice(numbered, SAMPLE))
    if not sample:
        raise ValueError(f"{file.name} is empty.")
    first_rows = [row for _, row in sample]
    header, start = _find_header(file, first_rows, names, reading, is_keyed)
    body = first_rows[start:]
    if header:
        width = max((n for n, name in enumerate(header, start=1) if name.strip()), default=0)
    else:
        lengths = sorted(
            max((n for n, cell in enumerate(row, start=1) if cell.strip()), default=1) for row in body
        )
        width = max(
            lengths[len(lengths) * 9 // 10],
            *(c for c in columns if isinstance(c, int) and c <= lengths[-1]),
            1,
        )
    places: list[int | None] = [_place(file, column, header, body, width) for column in columns]
    keys = [normalize(name) for name in header]
    places += [keys.index(name) if name in keys else None for name in optional]

    n_spilled = 0
    for line, row in chain(sample[start:], numbered):
        if row == header and len(row) > 1:
            continue  # files that were joined end to end
        if separator and len(row) > width and any(map(str.strip, row[width:])):
            if places[0] != width - 1:
                raise ValueError(
                    f"{file.name}, line {line}: more cells than the table's {width} columns. "
                    f"Put quotation marks round a text that holds {separator!r}, or give each column a name."
                )
            end = max(n for n, cell in enumerate(row, start=1) if cell)
            row, n_spilled = [*row[: width - 1], separator.join(row[width - 1 : end])], n_spilled + 1
        yield [row[place] if place is not None and place < len(row) else "" for place in places]
    if n_spilled:
        warnings.warn(
            f"{n_spilled} texts had spilled into unnamed columns, and were joined again.", stacklevel=2
        )


def _open(file: File, names: Sequence[str], reading: Reading) -> tuple[Rows, str]:
    if file.suffix == ".parquet":
        return formats.parquet_rows(file), ""
    if file.suffix in formats.JSON:
        return formats.json_rows(file, reading.encoding), ""
    if file.suffix in formats.SPREADSHEETS:
        return enumerate(_choose_sheet(file, names, reading.sheet), start=1), ""

    def header_width(rows: list[Row]) -> int:
        found = headers.named_header(rows, names) if names else None
        return 0 if found is None else len(rows[found])

    separator = reading.separator or choose_separator(file, reading.encoding, header_width)
    if len(separator := separator.replace("\\t", "\t")) != 1:
        raise ValueError(f"--separator takes one character, got {separator!r}.")
    return delimited_rows(file, reading.encoding, separator), separator


def _choose_sheet(file: File, names: Sequence[str], wanted: str | None) -> list[Row]:
    sheets = formats.sheets(file)
    if wanted is not None:
        fitting = [name for name in sheets if normalize(name) == normalize(wanted)]
    else:
        fitting = [name for name, rows in sheets.items() if headers.named_header(rows, names) is not None]
        fitting = fitting or list(sheets)[:1]
    if sheets and len(fitting) != 1:
        raise ValueError(f"Choose a sheet of {file.name} with --sheet: {', '.join(fitting or sheets)}.")
    return sheets[fitting[0]] if sheets else []


def _find_header(
    file: File, rows: list[Row], names: Sequence[str], reading: Reading, is_keyed: bool
) -> tuple[Row, int]:
    """The header, or an empty row, and where the data starts."""
    first, told = (0, True) if is_keyed else (headers.first_full_row(rows), reading.header)
    if names:
        found = headers.named_header(rows[:1] if is_keyed else rows, names)
        if found is None or told is False:
            missing = next((name for name in names if headers.named_header(rows, [name]) is None), names[0])
            raise ValueError(
                f"{file.name} has no column {missing!r}. {_describe(rows[first])} "
                "Give columns by name or by position, from 1."
            )
        return rows[found], found + 1
    is_header = headers.is_header(rows[first], rows[first + 1 :]) if told is None else told
    if is_header is None and not reading.is_corpus:
        raise ValueError(
            f"Cannot tell whether {file.name} has a header. {_describe(rows[first])} "
            "Pass --header or --no-header."
        )
    if is_header:
        return rows[first], first + 1
    # Without a header, a row of one cell is a title only if it has no separator at all.
    return [], next(n for n, row in enumerate(rows) if n == first or len(row) > 1)


def _place(file: File, column: Column, header: Row, body: list[Row], width: int) -> int:
    if column is None:
        return max(range(width), key=lambda n: sum(len(row[n]) for row in body if n < len(row)))
    if isinstance(column, int):
        if not 1 <= column <= max(width, len(header)):
            raise ValueError(f"{file.name} has no column {column}: positions run from 1 to {width}.")
        return column - 1
    places = [n for n, name in enumerate(header) if normalize(name) == normalize(column)]
    if len(places) > 1:
        raise ValueError(f"{file.name} has {len(places)} columns named {column!r}. Give one by its position.")
    return places[0]


def _describe(row: Row) -> str:
    return f"Its first row is: {', '.join(repr(cell[:25]) for cell in row[:12])}."
