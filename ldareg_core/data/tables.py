"""Streams chosen columns out of a table, as its author saved it. Every cell stays the text that was typed."""

import re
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
    is_private: bool = False  # then no message quotes a cell
    is_corpus: bool = False  # then a first row that may be a header is not worth a question


def read_table(
    source: StrPath,
    columns: Sequence[Column],
    reading: Reading | None = None,
    optional: Sequence[Sequence[str]] = (),
    layouts: list["Layout"] | None = None,
) -> Iterator[Row]:
    """The cells of `columns`, then of the `optional` ones, for each row that is not blank.

    An optional column has several possible names. The first column is the text: only it may have spilled.
    A folder or archive of tables reads as one, and `layouts` collects what was found in each.
    """
    with open_files(source) as files:
        tables = [file for file in files if file.suffix in TABLES] or files
        if not tables:
            raise ValueError(f"{source} holds no table.")
        if len(tables) < len(files):
            warnings.warn(
                f"Of the {len(files)} files in {source}, only the {len(tables)} tables are read.",
                stacklevel=2,
            )
        for file in tables:
            yield from file_rows(file, columns, reading or Reading(), optional, layouts)


@dataclass
class Layout:
    titles: list[str]  # of the chosen columns; their positions where there is no header
    n_blank: int = 0  # rows that were skipped between rows of data


def file_rows(
    file: File,
    columns: Sequence[Column],
    reading: Reading,
    optional: Sequence[Sequence[str]] = (),
    layouts: list[Layout] | None = None,
) -> Iterator[Row]:
    # A number such as 2023 is a name.
    columns = [int(str(column)) if re.fullmatch(r"\d{1,3}", str(column)) else column for column in columns]
    names = [column for column in columns if isinstance(column, str)]
    numbered, separator = _open(file, columns, names, reading)
    is_keyed = file.suffix in (".parquet", *formats.JSON)
    layout = Layout([])
    numbered = numbered if is_keyed else _without_blanks(numbered, layout)
    sample = list(islice(numbered, SAMPLE))
    if not sample:
        if reading.is_corpus:
            return
        raise ValueError(f"{file.name} is empty.")
    first_rows = [row for _, row in sample]
    header, start = _find_header(file, first_rows, names, reading, is_keyed)
    body, repeated = first_rows[start:], list(map(normalize, header))
    if (
        header
        and len(body) > 1
        and all(len(row) == len(header) + 1 and row[0] == str(n) for n, row in enumerate(body[:3], 1))
    ):
        header = ["", *header]  # R writes row names, and no heading for them
    width = _width(header, body, columns)
    places: list[int | None] = [_place(file, column, header, body, width) for column in columns]
    layout.titles = [header[n].strip() if header else str(n + 1) for n in places if n is not None]
    keys = [normalize(name).replace(" ", "_") for name in header]
    places += [next((keys.index(name) for name in aliases if name in keys), None) for aliases in optional]
    if layouts is not None:
        layouts.append(layout)

    n_spilled = 0
    for line, row in chain(sample[start:], numbered):
        if len(row) == len(repeated) > 1 and all(
            len(a) < 99 and normalize(a) == b for a, b in zip(row, repeated, strict=True)
        ):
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


def _without_blanks(numbered: Rows, layout: Layout) -> Rows:
    n_rows = n_pending = 0
    for line, row in numbered:
        if row == [""] or any(map(str.strip, row)):  # in a table of one column, `""` is an empty text
            layout.n_blank, n_rows, n_pending = layout.n_blank + n_pending * (n_rows > 1), n_rows + 1, 0
            yield line, row
        else:
            n_pending += 1


def _width(header: Row, body: list[Row], columns: Sequence[Column]) -> int:
    """The columns that have a name or, with no header, that are filled in all but odd rows."""
    lengths = sorted(
        max((n for n, cell in enumerate(row, 1) if cell.strip()), default=1)
        for row in ([header] if header else body)
    )
    asked = [column for column in columns if isinstance(column, int) and column <= lengths[-1]]
    width = max([lengths[len(lengths) * 9 // 10], *asked])
    # Pieces of spilled texts do not repeat, so values that do are a column, such as a few labels.
    beyond = [cell for row in body for cell in row[width:] if cell.strip()]
    return max(map(len, body)) if beyond and 2 * len(set(beyond)) <= len(beyond) else width


def _open(file: File, columns: Sequence[Column], names: Sequence[str], reading: Reading) -> tuple[Rows, str]:
    if file.suffix == ".parquet":
        return formats.parquet_rows(file), ""
    if file.suffix in formats.JSON:
        return formats.json_rows(file, reading.encoding, names), ""
    if file.suffix in formats.SPREADSHEETS:
        return enumerate(_choose_sheet(file, names, reading), start=1), ""

    def merit(rows: list[Row]) -> float:
        if names and (found := headers.named_header(rows, names)) is not None:
            return 10 * (len(rows[found]) - 1)
        return headers.tabularity(rows, set(columns) <= {None, 1, *names[:1]})

    separator = reading.separator or choose_separator(file, reading.encoding, merit)
    if len(separator := separator.replace("\\t", "\t")) != 1:
        raise ValueError(f"--separator takes one character, got {separator!r}.")
    return delimited_rows(file, reading.encoding, separator), separator


def _choose_sheet(file: File, names: Sequence[str], reading: Reading) -> list[Row]:
    sheets, wanted = formats.sheets(file), reading.sheet
    if wanted is not None:
        fitting = [name for name in sheets if normalize(name) == normalize(wanted)]
    else:
        fitting = [name for name, rows in sheets.items() if headers.named_header(rows, names) is not None]
        fitting = fitting or list(sheets)[:1]
    if reading.is_corpus:
        fitting = sorted(fitting, key=lambda name: len(sheets[name]))[-1:]
    if sheets and len(fitting) != 1:
        raise ValueError(f"Choose a sheet of {file.name} with --sheet: {', '.join(fitting or sheets)}.")
    return sheets[fitting[0]] if sheets else []


def _find_header(
    file: File, rows: list[Row], names: Sequence[str], reading: Reading, is_keyed: bool
) -> tuple[Row, int]:
    """The header, or an empty row, and where the data starts."""
    first, told = (0, True) if is_keyed else (headers.likely_header(rows), reading.header)
    if names:
        found = headers.named_header(rows[:1] if is_keyed else rows, names)
        if found is None or told is False:
            missing = next((name for name in names if headers.named_header(rows, [name]) is None), names[0])
            advice = f"{_describe(rows[first])} Give columns by name or by position, from 1."
            raise ValueError(
                f"{file.name} has no column {missing!r}. {advice * (not reading.is_private)}".strip()
            )
        return rows[found], found + 1
    is_header = headers.is_header(rows[first], rows[first + 1 :]) if told is None else told
    if is_header is None and not reading.is_corpus:
        raise ValueError(
            f"Cannot tell whether {file.name} has a header. {_describe(rows[first])} "
            "Pass --header or --no-header."
        )
    if is_header and told is None and not reading.is_corpus:
        warnings.warn(
            f"Took this row for the header: {_listed(rows[first])}. If it is not, pass --no-header.",
            stacklevel=2,
        )
    return (rows[first], first + 1) if is_header else ([], 0)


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
    return f"Its first row is: {_listed(row)}."


def _listed(row: Row) -> str:
    return ", ".join(repr(cell[:25]) for cell in row[:12])
