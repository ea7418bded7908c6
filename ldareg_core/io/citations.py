"""What literature databases export: RIS, Web of Science's tags, MEDLINE, and PubMed's abstracts as text.

Each record becomes a row: `text`, which is its title and abstract, `label`, `id`, and its other fields.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import groupby
from typing import Any

SUFFIXES = (".ris", ".nbib", ".medline", ".ciw")
HEAD = 200_000  # characters by which a format is told; a list of authors can be long

Record = dict[str, Any]
Parser = Callable[[Iterable[str]], Iterator[Record]]

_PMID = re.compile(r"^PMID: (\d+)", re.MULTILINE)
_NOT_ABSTRACT = re.compile(
    r"\[[^]]*\]$|(Author information|Collaborators|DOI|PMCID|PMID|In):|Copyright\b|©|\([cC]\) ?\d"
    r"|Published by |(Comment|Erratum|Retraction|Update|Expression of concern|(Corrected and r|R)epublished)"
    r" (in|on|for|of|from)\n"
)
_UNREAD = {
    "BibTeX": r"\s*(%.*\s+)*@[A-Za-z]+\{[^\s,]*,\s+\w+\s*=",
    "EndNote's tagged format": r"\s*%0 \w.*\s+%[A-Z] ",
    "PubMed's summary format": r"\s*1: (.+\n)*?.*\bPMID:\s+\d+",
}


def citation_parser(head: str, name: str) -> Parser | None:
    """By the start of a file's text, since exports often end in .txt. None for any other text."""
    top = head[:2000].replace("\r", "")
    if re.search(r"^TY  - ", top, re.MULTILINE):
        return partial(_tagged, name=name, is_ris=True)
    if re.match(r"FN .*\nVR ", top):
        return partial(_tagged, name=name, is_ris=False)
    if re.match(r"\s*PMID- ?\d", top):
        return _medline
    if _is_pubmed_text(head):
        return _pubmed_text
    for kind, pattern in _UNREAD.items():
        if re.match(pattern, top):
            raise ValueError(f"{name} is in {kind}, which cannot be read. Export it as RIS, or as PubMed.")
    if name.lower().endswith(SUFFIXES) and head.strip():
        raise ValueError(f"{name} holds no RIS or MEDLINE record. Export it again, as RIS or as PubMed.")
    return None


def _is_pubmed_text(head: str) -> bool:
    """A record has a year near its start, and its PMID at its end."""
    if not (found := _PMID.search(head)):
        return False
    paragraphs = re.split(r"\n\s*\n", head[: found.start()].strip())
    is_dated = any(re.search(r"[.;]\s(19|20)\d\d[\s;.]", each) for each in paragraphs[:3])
    ends_there = re.match(r"[^\n]*\s*(\Z|(?<=\n)(\d+\. |Conflict of interest))", head[found.end() :])
    return len(paragraphs) > 1 and is_dated and bool(ends_there)


def _tagged(lines: Iterable[str], name: str, is_ris: bool) -> Iterator[Record]:
    from rispy import RisParser, WokParser

    kind = RisParser if is_ris else WokParser
    # As lists, or rispy would keep one paragraph of several.
    parser = kind(list_tags=[*kind.DEFAULT_LIST_TAGS, "AB", "N2"], skip_unknown_tags=True)
    for record in _split(filter(str.strip, lines), "TY  -" if is_ris else "PT "):
        try:
            # One at a time, and each with an end: rispy silently loses a record that lacks its own.
            [fields] = parser.parse_lines(iter([*record, "ER  - "]))
        except KeyError:
            raise ValueError(
                f"{name} has a damaged record, which starts with {record[0].strip()!r}."
            ) from None
        title = fields.get("title") or fields.get("primary_title") or fields.get("document_title", "")
        abstract = " ".join(fields.get("abstract") or fields.get("notes_abstract", []))
        screened = re.search(r"ASReview_((ir)?relevant)", " ".join(fields.get("notes", [])))
        label = screened[1] if screened else fields.get("label")
        id = fields.get("id") or fields.get("accession_number") or fields.get("doi")
        yield fields | _record(title, abstract, id) | {"label": label}


def _medline(lines: Iterable[str]) -> Iterator[Record]:
    for record in _split(lines, "PMID-"):
        fields: dict[str, list[str]] = defaultdict(list)
        for line in filter(str.strip, record):
            if tagged := re.match(r"([A-Z]{2,4}) *- ?(.*)", line):
                (values := fields[tagged[1]]).append(tagged[2].strip())
            else:
                values[-1] += " " + line.strip()
        title = " ".join(fields.get("TI") or fields.get("BTI", []))
        yield fields | _record(title, " ".join(fields.get("AB", [])), fields["PMID"][0])


def _pubmed_text(lines: Iterable[str]) -> Iterator[Record]:
    """Paragraphs: the citation, title, authors, notes, abstract, and identifiers. More notes may follow."""
    paragraphs: list[str] = []
    is_inside = True
    for is_filled, group in groupby(map(str.strip, lines), bool):
        paragraph = "\n".join(group)
        is_inside = is_inside or bool(re.match(r"\d+\. ", paragraph))
        if not (is_filled and is_inside) or paragraph == "RETRACTED ARTICLE":
            continue
        paragraphs.append(paragraph)
        if found := _PMID.search(paragraph):
            is_chapter = any(each.startswith("In: ") for each in paragraphs[:3])  # it has no citation on top
            title, *rest = paragraphs[not is_chapter : -1] or [""]
            rest = [each for each in rest if not _NOT_ABSTRACT.match(each)]
            abstract = " ".join(rest[1:] if rest and _is_names(rest[0]) else rest)
            yield _record(re.sub(r"^\d+\. ", "", title) if is_chapter else title, abstract, found[1])
            paragraphs, is_inside = [], False


def _is_names(paragraph: str) -> bool:
    words = paragraph.split()
    return 2 * sum(word.islower() for word in words) < len(words)


def _record(title: str, abstract: str, id: str | None) -> Record:
    title, abstract = (" ".join(part.split()) for part in (title, abstract))
    text = f"{title}\n\n{abstract}".strip()
    return {"text": text, "label": None, "id": id, "title": title, "abstract": abstract}


def _split(lines: Iterable[str], start: str) -> Iterator[list[str]]:
    record: list[str] = []
    for line in lines:
        if (line := line.lstrip("\ufeff")).startswith(start):  # files that were joined keep their marks
            yield from [record] * bool(record)
            record = [line]
        elif record:
            record.append(line)
    yield from [record] * bool(record)
