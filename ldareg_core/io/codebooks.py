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
    """From the columns `label` and `description`, or else the first two.

    `labels` is the table's column of them, whose spelling wins over the codebook's.
    """
    spelling = {
        label_key(label): label for label in pd.Series(list(labels), dtype=object).explode().dropna().map(str)
    }
    try:
        rows = [row[::-1] for row in read_table(source, ["description", "label"], Reading(encoding))]
    except ValueError:
        rows = [row[::-1] for row in read_table(source, [2, 1], Reading(encoding, header=False))]
        titles = [
            n for n, (label, _) in enumerate(rows[:10]) if normalize(label) in _LABEL_TITLES - {*spelling}
        ]
        rows = rows[titles[0] + 1 :] if titles and not any(said for _, said in rows[: titles[0]]) else rows
    codebook: dict[str, str] = {}
    for label, said in rows:
        if not (label := tidy(label)):
            raise ValueError(f"{source} has a description with no label: {said[:60]!r}.")
        label = spelling.setdefault(label_key(label), label)
        codebook[label] = f"{codebook.get(label, '')} {tidy(said)}".strip()  # one may take several rows
    if not 0 < len(codebook) <= MAX_CLASSES:
        raise ValueError(f"{source} has {len(codebook):,} labels. A codebook takes 1 to {MAX_CLASSES:,}.")
    return codebook
