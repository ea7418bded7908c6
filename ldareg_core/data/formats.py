"""The rows of Excel, JSON Lines and Parquet files, with every value as the text that was typed."""

import json
import math
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any

from ldareg_core.data.delimited import SAMPLE
from ldareg_core.data.files import File

SPREADSHEETS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
JSON = (".jsonl", ".ndjson", ".json")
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


def json_rows(file: File, encoding: str, wanted: Sequence[str]) -> Rows:
    """The keys of the first records make the header; as many as it takes to meet the `wanted` ones."""
    names: dict[str, str] = {}
    for n, (_, record) in enumerate(_json_records(file, encoding)):
        if record and all(isinstance(value, dict) for value in record.values()):
            raise ValueError(f"{file.name} holds columns, not records. In pandas, use orient='records'.")
        names |= {normalize(key): key for key in record}
        if n >= SAMPLE and all(normalize(name) in names for name in wanted):
            break
    yield 0, list(names.values())
    for line, record in _json_records(file, encoding):
        values = {normalize(key): value for key, value in record.items()}
        yield line, [as_text(values.get(name)) for name in names]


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
    return tidy(name).casefold()


def tidy(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).replace("\ufeff", "").replace("\u200b", "").split())


def _json_records(file: File, encoding: str) -> Iterator[tuple[int, dict[str, Any]]]:
    with file.text(encoding) as stream:
        for number, line in enumerate(stream, start=1):
            if not line.strip():
                continue
            is_array = number == 1 and line.lstrip().startswith("[")
            try:
                value = json.loads(line + stream.read() if is_array else line)
            except json.JSONDecodeError as error:
                raise ValueError(
                    f"{file.name}, line {error.lineno if is_array else number}: not JSON ({error.msg})."
                ) from None
            for record in value if is_array else [value]:
                if not isinstance(record, dict):
                    raise ValueError(
                        f'{file.name}, line {number}: expected an object, such as {{"text": "…"}}.'
                    )
                yield number, record
