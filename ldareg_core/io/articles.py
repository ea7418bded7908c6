"""Medical literature: PubMed XML, PMC's JATS XML and OHSUMED's records, one article at a time."""

import re
import warnings
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from functools import lru_cache
from html.entities import name2codepoint
from pathlib import Path
from xml.etree import ElementTree

from ldareg_core.io.files import File

_ARTICLES = ("PubmedArticle", "PubmedBookArticle", "article")
_PARAGRAPHS = ("ArticleTitle", "AbstractText", "article-title", "title", "p")
# What parts words, unlike <italic> or <sub>.
_BLOCKS = re.compile(
    r"break|br|hr|label|t[dh]|term|attrib|fig|preformat|verse-line|table-wrap|disp-.*|(def-|list-).*|list|def"
)
# What stands in an article but is not its prose.
_LEFT_OUT = re.compile(
    r"back|ReferenceList|ref-list|ref|(.*-)?citation|table-wrap|permissions|author-notes|xref|journal-meta"
    r"|tex-math|related-article|product"
)
_REFERENCES = re.compile(r"\W*(references?( list)?|bibliography|(literature|works) cited)\W*", re.IGNORECASE)


class XmlArticles:
    """Reads the XML files of one corpus: each article's title, abstract and body, as paragraphs.

    A file that cannot be read costs only its own articles. Call `report` at the end, to tell of those.
    """

    def __init__(self) -> None:
        self._pubmed: dict[str, Iterable[tuple[str | None, str]]] = {}
        self._pmids: set[str] = set()
        self._errors: list[ValueError] = []
        self._n_read = 0

    def read(self, file: File) -> Iterator[str]:
        """A file from PubMed is put off until `read_pubmed`."""
        with self._surviving(), closing(_records(file)) as records:
            for pmid, text in records:
                if pmid:
                    # An archive is slow to go back in, so its files are read now.
                    is_loose = Path(file.name).is_file()
                    self._pubmed[file.name] = _records(file) if is_loose else [(pmid, text), *records]
                    return
                self._n_read += 1
                yield text

    def read_pubmed(self) -> Iterator[str]:
        """The last file first, since PubMed's update files revise and delete the records of earlier ones."""
        for name in sorted(self._pubmed, reverse=True):
            with self._surviving():
                latest = {
                    pmid or f"{name} {n}": text for n, (pmid, text) in enumerate(self._pubmed.pop(name))
                }
                self._n_read += len(latest)
                yield from (text for pmid, text in latest.items() if pmid not in self._pmids)
                self._pmids.update(latest)

    def report(self) -> None:
        if self._errors and not self._n_read:
            raise self._errors[0]
        if self._errors:
            warnings.warn(f"{len(self._errors):,} files were left out. {self._errors[0]}", stacklevel=3)

    @contextmanager
    def _surviving(self) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            self._errors.append(error.with_traceback(None))


def _records(file: File) -> Generator[tuple[str | None, str], None, None]:
    """Each article's PMID, if it is from PubMed, and its text. A deleted record has an empty text."""
    parser = ElementTree.XMLParser()
    # The DTD, which defines these, is never fetched.
    parser.entity.update({name: chr(code) for name, code in name2codepoint.items()})
    parents: list[ElementTree.Element] = []
    n_records = 0
    try:
        with file.binary() as stream:
            for event, element in ElementTree.iterparse(stream, ("start", "end"), parser):
                if event == "start":
                    element.tag = element.tag.rpartition("}")[2]
                    parents.append(element)
                    continue
                parents.pop()
                if element.tag in _ARTICLES:
                    yield element.findtext(".//PMID"), "\n\n".join(_paragraphs(element))
                elif element.tag in ("DeleteCitation", "DeleteDocument"):
                    yield from ((pmid.text, "") for pmid in element)
                else:
                    continue
                n_records += 1
                if parents:
                    parents[-1].remove(element)
    except (ElementTree.ParseError, LookupError) as error:  # the second for an unknown encoding
        raise ValueError(f"{file.name} is not well-formed XML: {error}.") from None
    if not n_records:
        raise ValueError(f"{file.name} holds no article in PubMed or JATS XML.")


def ohsumed_records(lines: Iterable[str]) -> Iterator[str]:
    """The original files, where .I opens a record, .T its title and .W its abstract."""
    parts: list[str] = []
    field = ""
    for line in lines:
        if re.fullmatch(r"\.([A-Z]|I \d+)", line := line.strip()):
            field = line[1]
            if field == "I" and parts:
                yield "\n\n".join(parts)
                parts = []
        elif field in ("T", "W"):
            parts.append(line)
    if parts:
        yield "\n\n".join(parts)


def _paragraphs(element: ElementTree.Element) -> Iterator[str]:
    is_references = element.tag == "sec" and (
        element.get("sec-type") == "ref-list" or _REFERENCES.fullmatch(element.findtext("title", ""))
    )
    if element.tag in _PARAGRAPHS:
        yield " ".join(_prose(element).split())
    elif not (is_references or _role(element.tag)[0]):
        for child in element:
            yield from _paragraphs(child)


def _prose(element: ElementTree.Element) -> str:
    is_left_out, gap = _role(element.tag)
    if is_left_out:
        return " " if (element.tail or "")[:1].isalpha() else gap
    return gap + (element.text or "") + "".join(_prose(child) + (child.tail or "") for child in element) + gap


@lru_cache(maxsize=1000)
def _role(tag: str) -> tuple[bool, str]:
    """Whether an element is left out, and what stands between it and its neighbours."""
    return bool(_LEFT_OUT.fullmatch(tag)), " " if tag in _PARAGRAPHS or _BLOCKS.fullmatch(tag) else ""
