"""`read_corpus`: unlabelled documents, streamed from whatever holds them."""

import re
import warnings
from collections.abc import Iterator
from itertools import chain

from ldareg_core.data.articles import ohsumed_records, xml_articles
from ldareg_core.data.files import File, open_files
from ldareg_core.data.tables import TABLES, Column, Reading, file_rows
from ldareg_core.storage import StrPath

_XML = (".xml", ".nxml")
_TEXT = re.compile(r"|\.(txt|text|md|rst|\d[\d-]*)")
_NOT_TEXT = (".pdf", ".doc", ".docx", ".rtf")


def read_corpus(
    source: StrPath, *, text: Column = None, encoding: str = "utf-8", lines: bool | None = None
) -> Iterator[str]:
    """Yield the documents of a file, folder, or zip or tar archive. Files may be .gz, .bz2 or .xz.

    Args:
        source: holds tables, PubMed or JATS XML, OHSUMED records or plain text.
        text: a table's column, by name or by position from 1. By default the one with the most text.
        lines: whether each line of a text file is a document. By default only if it is the only file.
    """
    with open_files(source) as files:
        is_alone = len(files) == 1 and files[0].suffix not in _NOT_TEXT
        known = [f for f in files if is_alone or f.suffix in (*TABLES, *_XML) or _TEXT.fullmatch(f.suffix)]
        if others := sorted({file.suffix for file in files} - {file.suffix for file in known}):
            skipped = f"{len(files) - len(known)} files ({', '.join(others[:5])}) in {source} are not text"
            if not known:
                raise ValueError(f"The corpus is empty: {skipped}. Save them as .txt.")
            warnings.warn(f"{skipped}, and were left out.", stacklevel=2)
        texts = [file for file in known if file.suffix not in TABLES]
        if len(known) > len(texts) > 10 * (len(known) - len(texts)):
            warnings.warn(
                f"The tables in {source} were taken for lists of its documents, and left out.", stacklevel=2
            )
            known = texts
        by_line = len(known) == 1 if lines is None else lines
        for file in known:
            yield from filter(str.strip, _documents(file, text, encoding, by_line))


def _documents(file: File, text: Column, encoding: str, by_line: bool) -> Iterator[str]:
    if file.suffix in _XML:
        yield from xml_articles(file)
    elif file.suffix in TABLES or text is not None:
        yield from (cell for [cell] in file_rows(file, [text], Reading(encoding, is_corpus=True)))
    else:
        with file.text(encoding) as stream:
            top = stream.readline()
            if "\0" in top:
                raise UnicodeError
            if re.fullmatch(r"\.I \d+\s*", top):
                yield from ohsumed_records(stream)
            elif by_line:
                yield from (line.rstrip("\r\n") for line in chain([top], stream))
            else:
                yield top + stream.read()
