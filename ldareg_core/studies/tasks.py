"""The benchmark's tasks: labelled texts with a fixed test set, and an unlabelled corpus."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd

from ldareg_core.checks import check_choice
from ldareg_core.evaluation.draws import Task
from ldareg_core.io.clinical.records import DEMOS, Records
from ldareg_core.io.datasets import load_dataset
from ldareg_core.running.cache import dataset_hash
from ldareg_core.studies.clinical_tasks import Clinical, clinical_literature, clinical_records
from ldareg_core.studies.sources import corpus_texts, files_of, holds_records, is_path, own_table
from ldareg_core.text.labels import Labels

# Data set and part of the labelled texts, then of the corpus. With no corpus, the unused rows serve.
TASKS: dict[str, tuple[tuple[str, str | None], tuple[str, str] | None]] = {
    "polarity": (("polarity", None), ("imdb", "train")),
    "20news": (("20news", "test"), ("20news", "train")),
    "ohsumed": (("ohsumed", "train"), ("ohsumed", "test")),
    "sms": (("sms", None), None),
    "sentences": (("sentences", None), None),
    "demo": (("movie-reviews", "rotten_tomatoes"), ("movie-reviews", "imdb")),
}
_NAMES = (*TASKS, *DEMOS, "or the path of a table or of patient records")
_TEST_SEED, _MIN_LABELS = 0, 25


def load_task(name: str, corpus_size: int | None = None, corpus: str = "") -> Task:
    """Labelled texts, of which a fifth are the test set, and an unlabelled corpus that holds none of those.

    Args:
        name: one of `TASKS`; the path of a table with the columns text and label; or patient records.
        corpus_size: keeps a random part of the corpus.
        corpus: a named corpus, or a path for `read_corpus`. By default the task's own, or else the table's
            texts.
    """
    own = [each for each in datasets_of(name, corpus=corpus) if is_path(each)]
    return _load_task(name, corpus_size, corpus, tuple(map(dataset_hash, own)))


def is_clinical(name: str) -> bool:
    if name in TASKS or name in DEMOS or not is_path(name):
        check_choice("task", name, _NAMES)
        return name in DEMOS
    return _holds_records(name, tuple(dataset_hash(each) for each in files_of(name) if is_path(each)))


def datasets_of(*tasks: str, corpus: str = "") -> list[str]:
    """The names or paths of all that the tasks are read from."""
    names: list[str] = []
    for task in tasks:
        if is_clinical(task):
            names += [*files_of(task), *([] if corpus else [Clinical.named(task).literature])]
        elif task in TASKS:
            names += [source[0] for source in TASKS[task][: 1 if corpus else 2] if source]
        else:
            names += files_of(task)
    return list(dict.fromkeys(names + files_of(corpus)))


@cache
def _holds_records(name: str, versions: tuple[str, ...]) -> bool:
    return holds_records(name)


@cache
def _load_task(name: str, corpus_size: int | None, corpus: str, versions: tuple[str, ...]) -> Task:
    if is_clinical(name):
        articles = [] if corpus_size == 0 else clinical_literature(name, corpus).corpus()[:corpus_size]
        return records_task(name, clinical_records(name), articles)
    labelled, unlabelled = TASKS.get(name, (None, None))
    table = own_table(name).dropna(subset="label") if labelled is None else _part(*labelled)
    if "group" in table:
        raise ValueError("The studies split a table by row, so they cannot keep its groups together.")
    if unlabelled is None:
        table = table.drop_duplicates("text")
    if len(table) < _MIN_LABELS:
        raise ValueError(f"{name} has {len(table)} labelled texts, and a study needs {_MIN_LABELS}.")
    texts = table["text"].to_numpy(dtype=object)
    test, pool = np.split(np.random.default_rng(_TEST_SEED).permutation(len(table)), [len(table) // 5])
    held_out = {text.strip() for text in texts[test]} - {""}
    pool = pool[[text.strip() not in held_out for text in texts[pool]]]
    task = Task(name, texts, table["label"].to_numpy(dtype=object), test, pool, None)
    if labelled and not (corpus or unlabelled):
        return task
    if corpus_size == 0:
        return replace(task, external_corpus=[])
    documents = _part(*unlabelled)["text"] if unlabelled and not corpus else corpus_texts(corpus, name)
    documents = task.without_test_texts(documents)
    if corpus_size is not None and corpus_size < len(documents):
        rows = np.random.default_rng(_TEST_SEED).permutation(len(documents))[:corpus_size]
        documents = [documents[row] for row in rows]
    return replace(task, external_corpus=documents)


def records_task(name: str, records: Records, corpus: list[list[str]]) -> Task:
    texts = np.concatenate([records.train.events, records.test.events])
    indicator = pd.concat([records.train.labels, records.test.labels]).to_numpy(dtype=bool)
    labels = Labels(records.labels["name"].to_numpy(dtype=object), "collections").decode(indicator)
    pool, test = np.split(np.arange(len(texts)), [len(records.train.events)])
    # Shuffled, so that a leading part of the pool is a sample of it.
    return Task(name, texts, labels, test, np.random.default_rng(_TEST_SEED).permutation(pool), corpus)


def _part(dataset: str, part: str | None) -> pd.DataFrame:
    table = load_dataset(dataset)
    return table if part is None else table[table["part"] == part]
