"""Streams chosen columns out of a table, as its author saved it. Every cell stays the text that was typed."""

import re
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice

from ldareg_core.io import citations, formats, headers, margins, plain
from ldareg_core.io.delimited import SAMPLE, Row, choose_separator, delimited_rows
from ldareg_core.io.files import File, open_files
from ldareg_core.io.formats import Rows, normalize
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
    quoting: bool | None = None  # whether quotation marks enclose cells
    all_rows: bool = False  # also those that look like more of the header, or totals
    is_private: bool = False  # then no message quotes a cell
    is_corpus: bool = False  # then a first row that may be a header is not worth a question


def read_table(
    source: StrPath,
    columns: Sequence[Column],
    reading: Reading | None = None,
    optional: Sequence[Sequence[str]] = (),
    layouts: list["Layout"] | None = None,
) -> Iterator[Row]:
    """The cells of `columns`, then of the `optional` ones, for each row of data.

    An optional column has several possible names. The first column is the text: only it may have spilled.
    A folder or archive of tables reads as one, and `layouts` collects what was found in each.
    """
    with open_files(source) as files:
        reading = reading or Reading()
        may_be_folders = set(columns) <= {"text", "label", "id"} and not any(
            f.suffix in TABLES for f in files
        )
        if may_be_folders and (rows := plain.class_folder_rows(files, reading.encoding, "label" in columns)):
            if layouts is not None:
                layouts.append(Layout(list(map(str, columns))))
            yield from ([row[str(column)] for column in columns] for row in rows)
            return
        tables = [file for file in files if file.suffix in (*TABLES, *citations.SUFFIXES)] or files
        if not tables:
            raise ValueError(f"{source} holds no table.")
        if len(tables) < len(files):
            warnings.warn(
                f"Of the {len(files)} files in {source}, only the {len(tables)} tables are read.",
                stacklevel=2,
            )
        for file in tables:
            yield from file_rows(file, columns, reading, optional, layouts)


@dataclass
class Layout:
    titles: list[str]  # of the chosen columns; their positions where there is no header
    n_blank: int = 0  # rows that were skipped between rows of data
    file: str = ""
    row: int = 0  # the latest one's number in a spreadsheet; in other files, its line or else its position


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
    layout, separator = Layout([], file=file.name), ""
    if not (is_keyed := (numbered := _keyed_rows(file, names, reading)) is not None):
        numbered, separator = _open(file, columns, names, reading)
        numbered = _without_blanks(numbered, layout)
    assert numbered is not None
    sample = list(islice(numbered, SAMPLE))
    if not sample:
        if reading.is_corpus:
            return
        raise ValueError(f"{file.name} is empty.")
    first_rows = [row for _, row in sample]
    header, start = _find_header(file, first_rows, names, reading, is_keyed)
    has_margins = not (is_keyed or reading.all_rows)
    if header and has_margins:
        wanted = {normalize(name) for name in names}
        asked = {
            n
            for n, name in enumerate(header)
            if normalize(name) in wanted or n + 1 in columns or None in columns
        }
        for line, _ in sample[
            start : (start := start + margins.n_extra_headers(header, first_rows[start:], asked))
        ]:
            _note_left_out(file, "part of the header", line)
    body, repeated = first_rows[start:], list(map(normalize, header))
    if (
        header
        and len(body) > 1
        and all(len(row) == len(header) + 1 and row[0] == str(n) for n, row in enumerate(body[:3], 1))
    ):
        header = ["", *header]  # R writes row names, and no heading for them
    width = _width(header, body, columns, separator)
    places: list[int | None] = [_place(file, column, header, body, width) for column in columns]
    if columns == [None]:
        places = list(headers.article_columns(header, places[0] or 0)) or places
    layout.titles = [header[n].strip() if header else str(n + 1) for n in places if n is not None]
    keys = [normalize(name).replace(" ", "_") for name in header]
    places += [next((keys.index(name) for name in aliases if name in keys), None) for aliases in optional]
    if layouts is not None:
        layouts.append(layout)

    n_spilled, data = 0, _without_repeats(chain(sample[start:], numbered), repeated)
    if has_margins and width > 1:
        data = margins.without_totals(
            data, body, places, partial(_note_left_out, file, "totals, or a note on them")
        )
    for line, row in data:
        if separator and len(row) > width and any(map(str.strip, row[width:])):
            if places[0] != width - 1:
                raise ValueError(
                    f"{file.name}, row {line}: more cells than the table's {width} columns. "
                    f"Put quotation marks round a text that holds {separator!r}, or give each column a name."
                )
            end = max(n for n, cell in enumerate(row, start=1) if cell)
            row, n_spilled = [*row[: width - 1], separator.join(row[width - 1 : end])], n_spilled + 1
        layout.row = max(line, layout.row + 1)
        yield [row[place] if place is not None and place < len(row) else "" for place in places]
    if n_spilled and separator != " ":
        warnings.warn(
            f"{n_spilled} texts had spilled into unnamed columns, and were joined again.", stacklevel=2
        )


def _note_left_out(file: File, what: str, line: int) -> None:
    warnings.warn(f"{file.name}: left out row {line} as {what}. To keep it, pass --all-rows.", stacklevel=3)


def _without_repeats(numbered: Rows, header: Row) -> Rows:
    """Files that were joined end to end repeat their header."""
    for line, row in numbered:
        is_as_wide = len(row) == len(header) > 1
        if not (
            is_as_wide and all(len(a) < 99 and normalize(a) == b for a, b in zip(row, header, strict=True))
        ):
            yield line, row


def _without_blanks(numbered: Rows, layout: Layout) -> Rows:
    n_rows = n_pending = 0
    for line, row in numbered:
        if row == [""] or any(map(str.strip, row)):  # in a table of one column, `""` is an empty text
            layout.n_blank, n_rows, n_pending = layout.n_blank + n_pending * (n_rows > 1), n_rows + 1, 0
            yield line, row
        else:
            n_pending += 1


def _width(header: Row, body: list[Row], columns: Sequence[Column], separator: str) -> int:
    """The columns that have a name or, with no header, that are filled in all but odd rows."""
    lengths = sorted(
        max((n for n, cell in enumerate(row, 1) if cell.strip()), default=1)
        for row in ([header] if header else body)
    )
    asked = [column for column in columns if isinstance(column, int) and column <= lengths[-1]]
    if separator and not header and asked and columns[0] == max(asked):
        # Rows of uneven length end in a text that was not quoted.
        n_even = Counter(map(len, body)).most_common(1)[0][1]
        if separator == " " or n_even < 0.9 * len(body):
            return max(asked)
    width = max([lengths[len(lengths) * 9 // 10], *asked])
    # Pieces of spilled texts do not repeat, so values that do are a column, such as a few labels.
    beyond = [cell for row in body for cell in row[width:] if cell.strip()]
    return max(map(len, body)) if beyond and 2 * len(set(beyond)) <= len(beyond) else width


def _keyed_rows(file: File, names: Sequence[str], reading: Reading) -> Rows | None:
    """For the formats that name their own fields, so that the first row is surely the header."""
    if file.suffix == ".parquet":
        return formats.parquet_rows(file)
    if file.suffix in formats.JSON:
        return formats.record_rows(partial(formats.json_records, file, reading.encoding, names), names)
    if file.suffix in TABLES:
        return None
    with file.text(reading.encoding) as stream:
        head = stream.read(citations.HEAD)
    if formats.FASTTEXT.match(head) and reading.separator in (None, " "):
        return formats.fasttext_rows(file, reading.encoding)
    if (parse := citations.citation_parser(head, file.name)) is None:
        return None

    def records() -> Iterator[tuple[int, citations.Record]]:
        with file.text(reading.encoding) as stream:
            yield from enumerate(parse(stream), start=1)

    return formats.record_rows(records, names)


def _open(file: File, columns: Sequence[Column], names: Sequence[str], reading: Reading) -> tuple[Rows, str]:
    if file.suffix in formats.SPREADSHEETS:
        return enumerate(_choose_sheet(file, names, reading), start=1), ""

    def merit(rows: list[Row]) -> float:
        if names and (found := headers.named_header(rows, names)) is not None:
            return 10 * (len(rows[found]) - 1)
        return headers.tabularity(rows, set(columns) <= {None, 1, *names[:1]})

    separator = reading.separator or choose_separator(file, reading.encoding, merit)
    if len(separator := separator.replace("\\t", "\t")) != 1:
        raise ValueError(f"--separator takes one character, got {separator!r}.")
    return delimited_rows(file, reading.encoding, separator, reading.quoting), separator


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
    if is_keyed and not names:
        return rows[0], 1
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
        longest = max(range(width), key=lambda n: sum(len(row[n]) for row in body if n < len(row)))
        if header and body and all(row[longest].startswith('{"') for row in body if longest < len(row)):
            if "text" in header:
                return header.index("text")
            raise ValueError(
                f"Most of {file.name} is nested under {header[longest]!r}. "
                "Save those records as a list of their own, or name the column with --corpus-text."
            )
        return longest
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
