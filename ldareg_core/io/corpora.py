"""`read_corpus`: unlabelled documents, streamed from whatever holds them."""

import io
import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain

from ldareg_core.io import citations, plain
from ldareg_core.io.articles import XmlArticles, ohsumed_records
from ldareg_core.io.files import File, open_archive, open_files
from ldareg_core.io.tables import TABLES, Column, Reading, file_rows
from ldareg_core.storage import StrPath

_XML = (".xml", ".nxml")
_NOT_TEXT = (".pdf", ".doc", ".docx", ".rtf")


def read_corpus(
    source: StrPath, *, text: Column = None, encoding: str = "utf-8", lines: bool | None = None
) -> Iterator[str]:
    """Yield the documents of a file, folder, or zip or tar archive. Files may be .gz, .bz2 or .xz.

    Args:
        source: holds tables, plain text, or literature: PubMed's exports, PMC's bulk files, RIS or OHSUMED.
        text: a table's column, by name or by position from 1. By default the one with the most text or, in a
            list of articles, the title and abstract.
        lines: whether each line of a text file is a document. By default only if it is the only file.
    """
    corpus = _Corpus(text, encoding, lines)
    with open_files(source) as files:
        yield from filter(str.strip, corpus.documents(files, source))
    corpus.articles.report()


@dataclass
class _Corpus:
    text: Column
    encoding: str
    lines: bool | None
    articles: XmlArticles = field(default_factory=XmlArticles)
    seen_in_pmc: set[str] = field(default_factory=set)

    def documents(self, files: Sequence[File], source: object) -> Iterator[str]:
        known = _readable(files, source)
        by_line = len(known) == 1 if self.lines is None else self.lines
        texts = [file for file in known if plain.TEXT.fullmatch(file.suffix)]
        if len(texts) > 1 and self.lines is None and self.text is None and not self._are_records(texts[0]):
            plain.check_whole_documents(texts, self.encoding, source)
        for file in _newest_first(known):
            if re.fullmatch(r"pmc\d+", name := file.plain_name.stem):
                if name in self.seen_in_pmc:
                    continue
                self.seen_in_pmc.add(name)
            yield from self._of_file(file, by_line)
        yield from self.articles.read_pubmed()

    def _of_file(self, file: File, by_line: bool) -> Iterator[str]:
        if file.is_archive:
            with open_archive(file) as members:
                yield from self.documents(members, file.name)
        elif file.suffix in _XML:
            yield from self.articles.read(file)
        elif (
            file.suffix in TABLES
            or self.text is not None
            or (by_line and self.lines is None and plain.is_table(file, self.encoding))
        ):
            rows = file_rows(file, [self.text], Reading(self.encoding, is_corpus=True))
            yield from ("\n\n".join(filter(None, cells)) for cells in rows)
        else:
            yield from self._of_text(file, by_line)

    def _of_text(self, file: File, by_line: bool) -> Iterator[str]:
        """Opens the file once, since going back in a compressed archive means reading it from the start."""
        with file.text(self.encoding) as stream:
            head = stream.read(citations.HEAD) + stream.readline()
            lines = chain(io.StringIO(head, newline=""), stream)
            if "\0" in head.partition("\n")[0]:
                raise UnicodeError
            if _is_ohsumed(head):
                yield from ohsumed_records(lines)
            elif parse := citations.citation_parser(head, file.name):
                yield from (record["text"] for record in parse(lines))
            elif "==== Front" in head[:100]:  # an article from PMC, with its references at the end
                yield re.sub(
                    r"==== (Front|Body)", "", (head + stream.read()).partition("==== Refs")[0]
                ).strip()
            elif by_line:
                yield from (line.rstrip("\r\n") for line in lines)
            else:
                yield head + stream.read()

    def _are_records(self, file: File) -> bool:
        with file.text(self.encoding) as stream:
            head = stream.read(citations.HEAD)
        return _is_ohsumed(head) or bool(citations.citation_parser(head, file.name))


def _readable(files: Sequence[File], source: object) -> list[File]:
    """The files that hold documents, with a warning about the others."""
    if len(files) == 1 and files[0].suffix not in _NOT_TEXT:
        return list(files)
    suffixes = (*TABLES, *_XML, *citations.SUFFIXES)
    known = [file for file in files if file.suffix in suffixes or plain.TEXT.fullmatch(file.suffix)]
    # Beside more documents than that, archives are what those were unpacked from.
    if len(archives := [file for file in files if file.is_archive]) >= len(known):
        known += archives
    if others := sorted({file.suffix for file in set(files) - set(known)}):
        skipped = f"{len(files) - len(known)} files ({', '.join(others[:5])}) in {source} are not text"
        if not known:
            raise ValueError(f"The corpus is empty: {skipped}. Save them as .txt.")
        warnings.warn(f"{skipped}, and were left out.", stacklevel=4)
    texts = [file for file in known if file.suffix not in TABLES]
    if len(known) > len(texts) > 10 * (len(known) - len(texts)):
        warnings.warn(
            f"The tables in {source} were taken for lists of its documents, and left out.", stacklevel=4
        )
        return texts
    return known


def _newest_first(files: Sequence[File]) -> list[File]:
    """PMC's daily archives hold the articles that have changed, so they go before its baseline."""
    daily = [file for file in files if file.is_archive and ".incr." in file.plain_name.name]
    return list(dict.fromkeys([*sorted(daily, key=lambda file: file.plain_name.name, reverse=True), *files]))


def _is_ohsumed(head: str) -> bool:
    return bool(re.match(r"\.I \d+\s*\n", head))
