"""What a study's `dataset` and `corpus` can name: one of ours, a user's table, or patient records."""

import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from ldareg_core.io.clinical.mimic import mimic_tables
from ldareg_core.io.clinical.records import DEMOS
from ldareg_core.io.corpora import read_corpus
from ldareg_core.io.datasets import load_dataset
from ldareg_core.io.files import open_files
from ldareg_core.io.labelled import read_labelled
from ldareg_core.io.tables import Reading, read_table

# Each corpus's data set and parts. None holds a task's labelled texts.
CORPORA = {
    "imdb": ("imdb", ("train", "test")),
    "wikipedia": ("wikipedia", ("unlabelled",)),
    "20news": ("20news", ("train",)),
    "ohsumed": ("ohsumed", ("test",)),
    "demo": ("movie-reviews", ("imdb",)),
}


def is_path(name: str) -> bool:
    return bool(name) and Path(name).expanduser().exists()


def source_options(name: str) -> dict[str, Any]:
    """`source`, and the options to read it with, which a YAML file can give."""
    if not name.lower().endswith((".yaml", ".yml")):
        return {"source": name}
    values = yaml.safe_load(Path(name).expanduser().read_text(encoding="utf-8-sig"))
    if not isinstance(values, dict) or "source" not in values:
        raise ValueError(f"{name} needs a line `source:` that names the table or the records.")
    return values


def holds_records(name: str) -> bool:
    """Whether a path is MIMIC's tables, or a table with the columns of patient records."""
    options = source_options(name)
    if options["source"] in DEMOS or "text" in options or "label" in options:
        return options["source"] in DEMOS
    with open_files(options["source"]) as files:
        if mimic_tables(files):
            return True

    def has(*columns: str) -> bool:
        with suppress(ValueError), warnings.catch_warnings(action="ignore"):
            reading = Reading(options.get("encoding", "utf-8"), is_private=True)
            return bool(next(read_table(options["source"], columns, reading), None))
        return False

    return has("patient", "time", "code") or (has("patient") and not has("text", "label"))


def own_table(name: str) -> pd.DataFrame:
    try:
        options: dict[str, Any] = {"numeric": False} | source_options(name)  # the studies compare classifiers
        return read_labelled(**options, is_private=True)  # it might be records after all
    except ValueError as error:
        raise ValueError(
            f"{error} A study reads the columns text and label. For other names or options, give it a YAML "
            "file with `source`, and the arguments of read_labelled, such as `text: Q1`."
        ) from None


def corpus_texts(corpus: str, dataset: str = "") -> list[str]:
    """A named corpus, or the documents at a path. With none, or with the data set's own path, its texts."""
    if corpus in CORPORA:
        table = load_dataset(CORPORA[corpus][0])
        return table["text"][table["part"].isin(CORPORA[corpus][1])].tolist()
    if corpus in ("", dataset) or (is_path(dataset) and corpus == source_options(dataset)["source"]):
        return own_table(dataset)["text"].tolist()
    return list(read_corpus(**source_options(corpus)))


def files_of(name: str) -> list[str]:
    """All that must be hashed to know whether a path's content, or a named corpus, has changed."""
    if name in CORPORA:
        return [CORPORA[name][0]]
    return list(dict.fromkeys([name, source_options(name)["source"]])) if name else []
