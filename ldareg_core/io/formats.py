"""The rows of Excel, JSON, Parquet and fastText files, with every value as the text that was typed."""

import json
import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, count, islice
from typing import Any

from ldareg_core.io.delimited import SAMPLE
from ldareg_core.io.files import File
from ldareg_core.text.characters import without_invisibles

SPREADSHEETS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
JSON = (".jsonl", ".ndjson", ".json")
FASTTEXT = re.compile(r"((?:__label__[^\s,;|]+ +)+)(.*)")
Rows = Iterator[tuple[int, list[str]]]


class Several(str):
    """A cell that held a list. It reads as the items joined, and keeps them in `items`."""

    items: tuple[str, ...]


def as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, list | tuple):
        items = tuple(map(as_text, value))
        cell = Several("; ".join(items))
        cell.items = items
        return cell
    if isinstance(value, dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    # A spreadsheet holds the label 1 as 1.0.
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def sheets(file: File) -> dict[str, list[list[str]]]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with file.binary() as stream, CalamineWorkbook.from_filelike(stream) as book:
            cells = {
                name: _sheet_rows(book, name, has_merges=file.suffix != ".ods") for name in book.sheet_names
            }
    except CalamineError as error:
        raise ValueError(f"{file.name} is damaged, encrypted or not a spreadsheet.") from error
    return {name: rows for name, rows in cells.items() if rows}


def _sheet_rows(book: Any, name: str, has_merges: bool) -> list[list[str]]:
    sheet = book.get_sheet_by_name(name, load_merged_cells=has_merges)
    rows = [list(map(as_text, row)) for row in sheet.to_python(skip_empty_area=False)]
    # A label that is merged down a column is stored in its top cell alone.
    for (top, left), (bottom, right) in sheet.merged_cell_ranges if has_merges else ():
        for row in rows[top + 1 : bottom + 1]:
            if left == right < len(row):
                row[left] = rows[top][left]
    return rows


def record_rows(records: Callable[[], Iterable[tuple[int, dict[str, Any]]]], wanted: Sequence[str]) -> Rows:
    """The keys of the first records make the header; as many as it takes to meet the `wanted` ones."""
    names: dict[str, str] = {}
    for n, (_, record) in enumerate(records()):
        names |= {normalize(key): key for key in record}
        if n >= SAMPLE and all(normalize(name) in names for name in wanted):
            break
    if names:
        yield 0, list(names.values())
    for line, record in records():
        values = {normalize(key): value for key, value in record.items()}
        yield line, [as_text(values.get(name)) for name in names]


def fasttext_rows(file: File, encoding: str) -> Rows:
    """Each line is one or more words that start with __label__, and then the text."""
    yield 0, ["label", "text"]
    with file.text(encoding) as stream:
        for number, line in enumerate(map(str.strip, stream), start=1):
            if match := FASTTEXT.match(line + " "):
                yield number, [as_text(match[1].split()), match[2].strip()]
            elif line:
                yield number, ["", line]


def parquet_rows(file: File) -> Rows:
    import pyarrow.parquet

    try:
        with file.binary() as stream:
            table, numbers = pyarrow.parquet.ParquetFile(stream), count(1)
            yield 0, table.schema_arrow.names
            for batch in table.iter_batches(SAMPLE):
                for row in zip(*(column.to_pylist() for column in batch.columns), strict=True):
                    yield next(numbers), list(map(as_text, row))
    except pyarrow.ArrowException as error:
        raise ValueError(f"{file.name} is damaged or not a Parquet file.") from error


def normalize(name: str) -> str:
    """What is left of a name or label when case and stray spaces do not count."""
    return tidy(unicodedata.normalize("NFKC", without_invisibles(name))).casefold().replace("i\u0307", "i")


def tidy(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).replace("\ufeff", "").replace("\u200b", "").split())


def json_records(file: File, encoding: str, wanted: Sequence[str]) -> Iterator[tuple[int, dict[str, Any]]]:
    """From JSON Lines, an array, or an object that wraps one, as in {"data": [...]}."""
    values = _json_values(file, encoding)
    first = list(islice(values, 2))
    if len(first) == 1 and isinstance(whole := first[0][1], dict):
        first = [(first[0][0], _unwrapped(whole, file, wanted))]
    for line, value in chain(first, values):
        for record in value if isinstance(value, list) else [value]:
            if not isinstance(record, dict):
                raise ValueError(f'{file.name}, line {line}: expected an object, such as {{"text": "…"}}.')
            yield line, record


def _unwrapped(whole: dict[str, Any], file: File, wanted: Sequence[str]) -> Any:
    lists = dict(_lists_of_records(whole))
    # One record by itself may hold a list too, such as its authors.
    own = {normalize(key): len(value) for key, value in whole.items() if isinstance(value, str)}
    inner = (len(str(value)) for records in lists.values() for value in records[0].values())
    if own.keys() & map(normalize, wanted or ["text"]) or (
        not wanted and max(own.values(), default=0) > 5 * max(inner, default=0)
    ):
        return whole
    if len(lists) > 1:
        raise ValueError(
            f"{file.name} holds several lists of records: {', '.join(lists)}. Save each as a file."
        )
    if not lists and whole and all(isinstance(value, dict | list) for value in whole.values()):
        raise ValueError(f"{file.name} holds columns, not records. In pandas, use orient='records'.")
    return next(iter(lists.values()), whole)


def _lists_of_records(whole: dict[str, Any], path: str = "") -> Iterator[tuple[str, list[Any]]]:
    for key, value in whole.items():
        if isinstance(value, list) and value and isinstance(value[0], dict):
            yield path + key, value
        elif isinstance(value, dict) and key != "schema":
            yield from _lists_of_records(value, f"{path}{key}.")


def _json_values(file: File, encoding: str) -> Iterator[tuple[int, Any]]:
    """A value per line or, if the first line is no whole value, the values of the whole text."""
    with file.text(encoding) as stream:
        is_first = True
        for number, line in enumerate(stream, start=1):
            try:
                if line.strip():
                    yield number, json.loads(line)
                    is_first = False
            except json.JSONDecodeError as error:
                if not is_first:
                    raise ValueError(f"{file.name}, line {number}: not JSON ({error.msg}).") from None
                yield from ((number, value) for value in _indented(line + stream.read(), file, number))


def _indented(text: str, file: File, first_line: int) -> Iterator[Any]:
    decoder, filled, at = json.JSONDecoder(), re.compile(r"\S"), 0
    while start := filled.search(text, at):
        try:
            value, at = decoder.raw_decode(text, start.start())
        except json.JSONDecodeError as error:
            line = first_line + error.lineno - 1
            raise ValueError(f"{file.name}, line {line}: not JSON ({error.msg}).") from None
        yield value
