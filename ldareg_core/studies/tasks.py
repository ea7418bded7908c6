"""The benchmark's tasks: labelled texts with a fixed test set, and an unlabelled corpus."""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import joblib
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ldareg_core.checks import check_choice
from ldareg_core.data.datasets import load_dataset
from ldareg_core.data.labels import Labels

# Data set and part of the labelled texts, then of the corpus. With no corpus, the unused rows serve.
TASKS: dict[str, tuple[tuple[str, str | None], tuple[str, str] | None]] = {
    "polarity": (("polarity", None), ("imdb", "train")),
    "20news": (("20news", "test"), ("20news", "train")),
    "ohsumed": (("ohsumed", "train"), ("ohsumed", "test")),
    "sms": (("sms", None), None),
    "sentences": (("sentences", None), None),
    "demo": (("movie-reviews", "rotten_tomatoes"), ("movie-reviews", "imdb")),
}
_TEST_SEED = 0


@dataclass(frozen=True, eq=False)
class Task:
    name: str
    texts: NDArray
    labels: NDArray
    test: NDArray[np.int64]  # the rows held out: 20%, the same for every seed and label count
    pool: NDArray[np.int64]  # the rows that may be labelled
    external_corpus: list[str] | None

    @cached_property
    def coding(self) -> Labels:
        return Labels.fit(self.labels)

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
    corpus: list[str]
    seed: int

    @property
    def texts(self) -> NDArray:
        return self.task.texts[self.rows]

    @property
    def labels(self) -> NDArray:
        return self.task.labels[self.rows]

    @property
    def cache_key(self) -> Any:
        return self.task.cache_key, self.rows, self.seed


@cache
def load_task(name: str, corpus_size: int | None = None) -> Task:
    """`corpus_size` keeps a random part of an external corpus."""
    check_choice("task", name, TASKS)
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
    for task in tasks:
        check_choice("task", task, TASKS)
    return list({source[0]: None for task in tasks for source in TASKS[task] if source})


def _part(dataset: str, part: str | None) -> pd.DataFrame:
    table = load_dataset(dataset)
    return table if part is None else table[table["part"] == part]
