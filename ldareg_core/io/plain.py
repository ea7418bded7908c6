"""Text files: which of them are really tables, whether a line or a file is a document, and class folders."""

import re
from collections.abc import Sequence
from itertools import islice
from os.path import commonpath
from pathlib import PurePath

from ldareg_core.io import citations, headers
from ldareg_core.io.delimited import SAMPLE, choose_separator, split_lines
from ldareg_core.io.files import File
from ldareg_core.io.formats import FASTTEXT, as_text, normalize

TEXT = re.compile(r"|\.(txt|text|md|rst|\d[\d-]*)")  # the suffixes of text files
_MIN_LINES = 5


def is_table(file: File, encoding: str, is_alone: bool = True) -> bool:
    """Whether a text file has a header, tabs between columns, or records; and not just a text per line.

    Among other files, a first line such as "Abstract" is a document's heading, and not a header.
    """
    with file.text(encoding) as stream:
        head = stream.read(citations.HEAD)
    if citations.citation_parser(head, file.name) or FASTTEXT.match(head):
        return True
    separator = choose_separator(
        file, encoding, lambda rows: headers.tabularity(rows, may_be_one_column=True)
    )
    first, *rows = split_lines(head.split("\n")[:SAMPLE], separator) or [[]]
    is_tabbed = separator == "\t" and len(rows) > 0 and all(map(str.strip, first))
    return (
        is_tabbed
        or (headers.names_a_column(first) and (is_alone or len(first) > 1))
        or _has_titled_header(head)
    )


def _has_titled_header(head: str) -> bool:
    cells = (re.split(r"[\t,;|]", line) for line in head.split("\n", 5)[:5])
    return any({"text", "label"} <= set(map(normalize, row)) for row in cells)


def check_whole_documents(files: Sequence[File], encoding: str, source: object) -> None:
    """A few long files with no paragraphs are more likely parts of a list of documents, so ask."""
    enough = max(_MIN_LINES, min(len(files) // 2, SAMPLE))
    for file in files[:3]:
        with file.text(encoding) as stream:
            lines = "".join(islice(stream, SAMPLE)).strip().split("\n")
        if len(lines) < enough or not all(map(str.strip, lines)):
            return
    raise ValueError(
        f"Is each of the {len(files):,} text files in {source} one document, or each line? "
        "Pass --corpus-lines or --no-corpus-lines (lines= in Python)."
    )


def class_folder_rows(files: Sequence[File], encoding: str, with_labels: bool) -> list[dict[str, str]]:
    """The `text`, `label` and `id` of each text file, if they lie in a folder per label; or else nothing.

    A file beside the folders has no label, and one that is repeated in several has several.
    """
    texts = [file for file in files if TEXT.fullmatch(file.suffix)]
    parents = {PurePath(file.name).parent for file in texts}
    if len(parents) < 2 or 2 * len(texts) < len(files) or is_table(texts[0], encoding, False):
        return []
    root = PurePath(commonpath(parents))
    if deep := min((parent for parent in parents if root not in (parent, parent.parent)), default=None):
        raise ValueError(
            f"{root} has folders within folders. Name the one with a folder per label, such as {deep.parent}."
        )
    found: dict[object, tuple[str, list[PurePath]]] = {}
    for file in texts:
        path = PurePath(file.name).relative_to(root)
        with file.text(encoding) as stream:
            text = stream.read()
        if (
            len(texts) == len(parents)
            and len(lines := text.strip().split("\n")) >= _MIN_LINES
            and all(map(str.strip, lines))
        ):
            # One file for each label, with a text on each line.
            found |= {(path, n): (line.strip(), [path / str(n)]) for n, line in enumerate(lines, start=1)}
        else:
            found.setdefault((path.name, text) if with_labels else path, (text, []))[1].append(path)
    rows = []
    for text, paths in found.values():
        labels = [path.parts[0] for path in paths if len(path.parts) > 1]
        rows.append({"text": text, "label": as_text(labels or None), "id": paths[0].as_posix()})
    return rows
