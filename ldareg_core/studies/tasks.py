"""The benchmark's tasks: labelled texts with a fixed test set, and an unlabelled corpus."""

import re
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import joblib
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ldareg_core.checks import check_choice
from ldareg_core.io.clinical.records import DEMOS, Records
from ldareg_core.io.datasets import load_dataset
from ldareg_core.studies.clinical_tasks import Clinical, clinical_literature, clinical_records, is_clinical
from ldareg_core.text.documents import EventSequence, groups_of, tokens_of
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
_NAMES = (*TASKS, *DEMOS, "or the path of patient records")
_TEST_SEED = 0


@dataclass(frozen=True, eq=False)
class Task:
    name: str
    texts: NDArray
    labels: NDArray
    test: NDArray[np.int64]  # the rows held out: 20%, the same for every seed and label count
    pool: NDArray[np.int64]  # the rows that may be labelled
    external_corpus: list[Any] | None
    groups: NDArray[np.int64] | None = None  # unless the samples carry their own

    @cached_property
    def coding(self) -> Labels:
        return Labels.fit(self.labels)

    @property
    def is_events(self) -> bool:
        return isinstance(self.texts[0], EventSequence)

    @cached_property
    def prose(self) -> NDArray:
        """The samples as strings, for peers that read nothing else."""
        return np.array(as_prose(self.texts), dtype=object)

    @cached_property
    def cache_key(self) -> Any:
        return joblib.hash(
            [self.texts.tolist(), self.labels.tolist(), self.test, self.pool, self.external_corpus]
        )

    def draw(self, n_labels: int | None, seed: int) -> "Draw":
        """A random set of labelled rows, or all for None. A smaller draw is part of a larger one."""
        if n_labels is not None and n_labels > len(self.pool):
            raise ValueError(
                f"{self.name} has only {len(self.pool)} labels outside its test set, not {n_labels}."
            )
        if n_labels is None and self.external_corpus is None:
            raise ValueError(
                f"{self.name} takes its corpus from its unlabelled rows, so it cannot use all labels."
            )
        order = np.random.default_rng(seed).permutation(self.pool)
        train = order[:n_labels]
        corpus = (
            self.texts[order[len(train) :]].tolist() if self.external_corpus is None else self.external_corpus
        )
        return Draw(self, train, corpus, seed)


@dataclass(frozen=True, eq=False)
class Draw:
    """All that a method may learn from. Its validation data comes out of these labels."""

    task: Task
    rows: NDArray[np.int64]
    corpus: list[Any]
    seed: int

    @property
    def texts(self) -> NDArray:
        return self.task.texts[self.rows]

    @property
    def labels(self) -> NDArray:
        return self.task.labels[self.rows]

    @property
    def groups(self) -> NDArray[np.int64] | None:
        return groups_of(self.texts) if self.task.groups is None else self.task.groups[self.rows]

    @property
    def cache_key(self) -> Any:
        return self.task.cache_key, self.rows, self.seed


@cache
def load_task(name: str, corpus_size: int | None = None) -> Task:
    """`corpus_size` keeps a random part of an external corpus."""
    if name not in TASKS and is_clinical(name):
        articles = [] if corpus_size == 0 else clinical_literature(name).corpus()[:corpus_size]
        return records_task(name, clinical_records(name), articles)
    check_choice("task", name, _NAMES)
    labelled, unlabelled = TASKS[name]
    table = _part(*labelled)
    if unlabelled is None:
        table = table.drop_duplicates("text")
    texts = table["text"].to_numpy(dtype=object)
    order = np.random.default_rng(_TEST_SEED).permutation(len(table))
    test, pool = np.split(order, [len(table) // 5])
    held_out = {text.strip() for text in texts[test]} - {""}
    pool = pool[[text.strip() not in held_out for text in texts[pool]]]
    corpus: list[str] | None = None
    if unlabelled is not None and corpus_size == 0:
        corpus = []
    elif unlabelled is not None:
        corpus = [text for text in _part(*unlabelled)["text"] if text.strip() not in held_out]
        if corpus_size is not None and corpus_size < len(corpus):
            corpus = [
                corpus[row]
                for row in np.random.default_rng(_TEST_SEED).permutation(len(corpus))[:corpus_size]
            ]
    return Task(name, texts, table["label"].to_numpy(dtype=object), test, pool, corpus)


def datasets_of(*tasks: str) -> list[str]:
    """The names or paths of all that the tasks are read from."""
    names: list[str] = []
    for task in tasks:
        if task not in TASKS and is_clinical(task):
            names += [task, (settings := Clinical.named(task)).source, settings.literature]
        else:
            check_choice("task", task, _NAMES)
            names += [source[0] for source in TASKS[task] if source]
    return list(dict.fromkeys(names))


def as_prose(samples: Any) -> list[str]:
    """Texts as they are; events each as one word."""
    spell = cache(lambda event: re.sub(r"\W+", "_", event))
    return [
        each if isinstance(each, str) else " ".join(map(spell, tokens_of(each, str.split)))
        for each in samples
    ]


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
