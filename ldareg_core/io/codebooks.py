"""`read_codebook`: a table with a label and its description in each row."""

from collections.abc import Iterable
from typing import Any

import pandas as pd

from ldareg_core.io.formats import normalize, tidy
from ldareg_core.io.label_cells import MAX_CLASSES, label_key
from ldareg_core.io.tables import Reading, read_table
from ldareg_core.storage import StrPath

_LABEL_TITLES = {"label", "labels", "code", "class", "category", "name", "theme", "topic", "tag", "intent"}


def read_codebook(source: StrPath, labels: Iterable[Any] = (), encoding: str = "utf-8") -> dict[str, str]:
    """From the columns `label` and `description`, or else the first two. A list of labels alone will do.

    `labels` is the table's column of them, whose spelling wins over the codebook's.
    """
    spelling = {
        label_key(label): label for label in pd.Series(list(labels), dtype=object).explode().dropna().map(str)
    }
    try:
        rows = [row[::-1] for row in read_table(source, ["description", "label"], Reading(encoding))]
    except ValueError:
        rows = _by_position(source, encoding, _LABEL_TITLES - set(spelling))
    codebook: dict[str, str] = {}
    for label, said in rows:
        if not any(map(str.isalnum, label + said)):  # such as a rule under the header
            continue
        if not (label := tidy(label)):
            raise ValueError(f"{source} has a description with no label: {said[:60]!r}.")
        label = spelling.setdefault(label_key(label), label)
        codebook[label] = f"{codebook.get(label, '')} {tidy(said)}".strip()  # one may take several rows
    if not 0 < len(codebook) <= MAX_CLASSES:
        raise ValueError(f"{source} has {len(codebook):,} labels. A codebook takes 1 to {MAX_CLASSES:,}.")
    return codebook


def _by_position(source: StrPath, encoding: str, titles: set[str]) -> list[Any]:
    """The rows after the header, if one of `titles` shows where that is."""
    try:
        rows: list[Any] = [row[::-1] for row in read_table(source, [2, 1], Reading(encoding, header=False))]
    except ValueError:
        rows = [(label, "") for [label] in read_table(source, [1], Reading(encoding, header=False))]
    header = next((n for n, (label, _) in enumerate(rows[:10]) if normalize(label) in titles), -1)
    return (
        rows[header + 1 :] if header >= 0 and (not header or _is_title(rows[:header], rows[header])) else rows
    )


def _is_title(above: list[Any], header: Any) -> bool:
    """Rows of one cell, above a header of two."""
    return bool(header[1]) and not any(said for _, said in above)
