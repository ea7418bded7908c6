"""Predicts each labelled text by the model as it would be without that text's label."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from sklearn.base import clone

from ldareg_core.encoders.lesson import MAX_PRACTICE
from ldareg_core.nn.devices import plain_torch
from ldareg_core.nn.fitting import Split
from ldareg_core.nn.stopping import Omission, Refit
from ldareg_core.supervised import LDARegEstimator
from ldareg_core.text.labels import Labels
from ldareg_core.text.measurements import Measurements
from ldareg_core.text.splits import duplicates_of, validation_folds, validation_splits
from ldareg_core.topics.parallel import run_jobs

MIN_LABELS = 20
_MAX_THREADS = 3  # much of a fit holds the GIL, and each thread takes its own memory
# The folds for up to so many labels. A fold lacks a part of the labels, so few folds undersell a model.
_QUICK_FOLDS, _SLOW_FOLDS = {2000: 20, 5000: 10, 20_000: 5, np.inf: 3}, {5000: 5, np.inf: 3}
_MANY_CLASSES = 25  # beyond which they add to the time as labels do


class Labelled(NamedTuple):
    texts: NDArray
    labels: NDArray
    groups: NDArray | None


class Fold(NamedTuple):
    """A fold's probabilities, or its numbers in one column."""

    scored: NDArray
    others: NDArray  # of the texts that every fold predicts


@dataclass(frozen=True)
class Refitter:
    """A model that has been fitted to all labels, and can be fitted again to some of them.

    The default keeps its variances and its calibration, and solves for its weights again, which is
    quick. Any other model is fitted anew.
    """

    model: LDARegEstimator
    data: Labelled
    quick: Refit | None

    @classmethod
    @plain_torch()
    def fit(cls, model: LDARegEstimator, data: Labelled) -> "Refitter":
        prior, job, finish = model.plan(data.texts, data.labels, groups=data.groups)
        quick = (fitted := prior.train(job)).refit
        return cls(finish(fitted), data, None if model.keep_encoder else quick)

    @property
    def default_folds(self) -> int:
        counts = _QUICK_FOLDS if self.quick else _SLOW_FOLDS
        size = len(self.data.texts) * max(len(self.model.trained_.labels.classes) / _MANY_CLASSES, 1)
        return next(count for limit, count in counts.items() if size < limit)

    @property
    def practised(self) -> Sequence[str] | None:
        """The unlabelled texts on which it has imitated its encoder, if it has on all labelled ones too."""
        n_labels, topics = len(self.data.texts), self.model.topics
        if (
            not (self.quick and self.model.encoder_ and topics and topics.sample)
            or 2 * n_labels > MAX_PRACTICE
        ):
            return None
        return topics.sample[: MAX_PRACTICE - n_labels - len(self.model.trained_.labels.classes)]

    def predict(self, splits: Sequence[Split], others: Sequence[str] = (), as_new: bool = True) -> list[Fold]:
        """Unless `as_new`, a scored text is hidden only by its label, as a blank row of the table is."""
        if self.quick is None:
            return in_threads([partial(self._anew, split, others) for split in splits])
        coding, everything = self.model.trained_.labels, np.arange(len(self.data.texts))
        omissions = [
            Omission(np.setdiff1d(everything, trained), scored, as_new) for trained, scored in splits
        ]
        with plain_torch():
            found = self.quick(omissions, self.model.encode(others).matrix)
        # The model also learns from the labels' names, but would not know one that no row had.
        is_described = pd.Index(coding.classes).isin(list(getattr(self.model, "codebook", None) or ()))
        indicator, folds = coding.indicator(self.data.labels), []
        for (trained, _), parts in zip(splits, found, strict=True):
            is_known = coding.outputs((indicator[trained].any(axis=0) | is_described)[None])
            folds.append(Fold(*(expected(coding, np.where(is_known, each, -np.inf)) for each in parts)))
        return folds

    def _anew(self, split: Split, others: Sequence[str]) -> Fold:
        (texts, labels, groups), (rows, scored) = self.data, split
        model = clone(self.model).fit(
            texts[rows], labels[rows], groups=None if groups is None else groups[rows]
        )
        coding, classes = model.trained_.labels, pd.Index(self.model.trained_.labels.classes)
        found = np.zeros((len(scored) + len(others), len(classes)))
        found[:, classes.get_indexer(coding.classes)] = expected(
            coding, model.trained_.logits(model.encode([*texts[scored], *others]))
        )
        return Fold(*np.split(found, [len(scored)]))


def expected(coding: Labels, outputs: NDArray) -> NDArray:
    """The probabilities, or the numbers in one column."""
    outputs = outputs.astype(np.float64)
    return (
        coding.values(outputs)[:, None] if isinstance(coding, Measurements) else coding.probabilities(outputs)
    )


def make_folds(data: Labelled, strata: NDArray, n_folds: int, seed: int) -> tuple[list[Split], NDArray]:
    """The usable folds, and each text's unit: its group, or else its set of duplicates."""
    duplicates = duplicates_of(data.texts)
    units = duplicates if data.groups is None else data.groups
    rng = np.random.default_rng(seed)
    splits = validation_splits(duplicates, data.groups, strata, 1 / n_folds, rng, every_fold=True)
    return [split for split in splits if _can_teach(strata[split[0]], units[split[0]])], units


def in_threads(tasks: Sequence[Callable[[], Any]]) -> list[Any]:
    def run(task: Callable[[], Any], report: Callable[[float], None]) -> Any:
        torch.set_num_threads(1)  # the folds have the cores
        result = task()
        report(1.0)
        return result

    jobs, n_threads = [partial(run, task) for task in tasks], torch.get_num_threads()
    try:
        return run_jobs(jobs, [1.0] * len(jobs), min(n_threads, _MAX_THREADS), True, True, "Cross-validating")
    finally:
        torch.set_num_threads(n_threads)


def _can_teach(strata: NDArray, units: NDArray) -> bool:
    """True if these rows have two classes, and enough groups for a model to hold some out in turn."""
    return int(strata.any(axis=0).sum()) > 1 and bool(
        validation_folds(units, strata, 0.2, np.random.default_rng(0))
    )
