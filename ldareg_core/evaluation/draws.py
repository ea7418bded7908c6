"""A task with a fixed test set, the labels that are drawn from the rest of it, and a method's answer."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, NamedTuple

import joblib
import numpy as np
from numpy.typing import NDArray

from ldareg_core.text.documents import EventSequence, groups_of, tokens_of
from ldareg_core.text.labels import Labels


class Prediction(NamedTuple):
    probabilities: NDArray  # test rows × the task's classes
    thresholds: NDArray | None = None  # for multi-label tasks


@dataclass(frozen=True, eq=False)
class Task:
    name: str
    texts: NDArray
    labels: NDArray
    test: NDArray[np.int64]  # the rows held out: 20%, the same for every seed and label count
    pool: NDArray[np.int64]  # the rows that may be labelled
    external_corpus: list[Any] | None
    groups: NDArray[np.int64] | None = None  # unless the samples carry their own
    classes: tuple[Any, ...] = ()  # a codebook's, which need not occur

    @cached_property
    def coding(self) -> Labels:
        return Labels.fit(self.labels, self.classes)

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
            [
                self.texts.tolist(),
                self.labels.tolist(),
                self.test,
                self.pool,
                self.external_corpus,
                self.groups,
            ]
        )

    def without_test_texts(self, texts: Iterable[str]) -> list[str]:
        held_out = {text.strip() for text in self.texts[self.test]} - {""}
        return [text for text in texts if text.strip() not in held_out]

    def draw(self, n_labels: int | None, seed: int) -> "Draw":
        """A random set of up to `n_labels` labelled rows, or all. A smaller draw is part of a larger one."""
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
    def test_texts(self) -> NDArray:
        return self.task.texts[self.task.test]

    @property
    def groups(self) -> NDArray[np.int64] | None:
        return groups_of(self.texts) if self.task.groups is None else self.task.groups[self.rows]

    @property
    def cache_key(self) -> Any:
        return self.task.cache_key, self.rows, self.seed


def as_prose(samples: Any) -> list[str]:
    """Texts as they are; events each as one word."""
    spell = cache(lambda event: re.sub(r"\W+", "_", event))
    return [
        each if isinstance(each, str) else " ".join(map(spell, tokens_of(each, str.split)))
        for each in samples
    ]
