"""Medical literature: PubMed XML, PMC's JATS XML and OHSUMED's records, one article at a time."""

import re
from collections.abc import Iterable, Iterator
from html.entities import name2codepoint
from xml.etree import ElementTree

from ldareg_core.data.files import File

_ARTICLES = ("PubmedArticle", "PubmedBookArticle", "article")
_PARAGRAPHS = ("ArticleTitle", "AbstractText", "article-title", "title", "p")
# What stands in an article but is not its prose.
_LEFT_OUT = (
    "back",
    "ReferenceList",
    "table-wrap",
    "permissions",
    "author-notes",
    "xref",
    "journal-meta",
    "tex-math",
)


def xml_articles(file: File) -> Iterator[str]:
    """Title, abstract and body. Blank lines separate the paragraphs."""
    parser = ElementTree.XMLParser()
    parser.entity.update(
        {name: chr(code) for name, code in name2codepoint.items()}
    )  # the DTD is never fetched
    parents: list[ElementTree.Element] = []
    n_articles = 0
    try:
        with file.binary() as stream:
            for event, element in ElementTree.iterparse(stream, ("start", "end"), parser):
                if event == "start":
                    element.tag = element.tag.rpartition("}")[2]
                    parents.append(element)
                    continue
                parents.pop()
                if element.tag in _ARTICLES:
                    n_articles += 1
                    yield "\n\n".join(_paragraphs(element))
                    if parents:
                        parents[-1].remove(element)
    except ElementTree.ParseError as error:
        raise ValueError(f"{file.name} is not well-formed XML: {error}.") from None
    if not n_articles:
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
    if element.tag in _PARAGRAPHS:
        yield " ".join(_prose(element).split())
    elif element.tag not in _LEFT_OUT:
        for child in element:
            yield from _paragraphs(child)


def _prose(element: ElementTree.Element) -> str:
    inner = (("" if child.tag in _LEFT_OUT else _prose(child)) + (child.tail or "") for child in element)
    return (element.text or "") + "".join(inner) + " " * (element.tag in _PARAGRAPHS)
