"""Cross-validation of a classifier beside its baselines, and the thresholds that it supports."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import precision_recall_curve

from ldareg_core.classifier import LDARegClassifier
from ldareg_core.evaluation.baselines import predict_test, tfidf
from ldareg_core.evaluation.draws import Draw, Prediction, Task
from ldareg_core.evaluation.intervals import interval_of, resampled_auc
from ldareg_core.evaluation.linear import tuned_linear
from ldareg_core.evaluation.scores import accuracy, macro_f1, per_class
from ldareg_core.text.documents import read_documents
from ldareg_core.text.labels import Labels
from ldareg_core.text.splits import duplicate_ids, validation_folds, validation_splits
from ldareg_core.text.tokenizer import Tokenizer
from ldareg_core.topics.parallel import run_jobs

OURS, NO_CORPUS, BASELINE = "with the corpus", "without the corpus", "TF-IDF + linear"
MIN_LABELS = 20
_MAX_THREADS = 3  # about a third of a fit holds the GIL, and each thread takes its own memory
_MIN_UNITS = 10  # groups, for an interval to mean anything


@dataclass(frozen=True)
class Validation:
    """Each scored text's predictions, by models that saw neither it, nor its duplicates, nor its group."""

    coding: Labels
    rows: NDArray[np.int64]
    truth: NDArray  # rows × classes, as are the next two
    probabilities: dict[str, NDArray]
    chosen: dict[str, NDArray]
    units: NDArray  # what is resampled as a whole
    n_folds: int

    @cached_property
    def _resampled(self) -> pd.DataFrame:
        outputs = {name: self.coding.outputs(each) for name, each in self.probabilities.items()}
        table = resampled_auc(self.coding.outputs(self.truth), outputs, self.units)
        return table if self.has_intervals else table[:1]

    @property
    def has_intervals(self) -> bool:
        return len(set(self.units)) >= _MIN_UNITS

    def scores(self) -> pd.DataFrame:
        rows = {
            name: (
                *interval_of(self._resampled[name]),
                accuracy(self.truth, chosen),
                macro_f1(self.truth, chosen),
            )
            for name, chosen in self.chosen.items()
        }
        right = "all labels right" if self.coding.is_multilabel else "accuracy"
        return pd.DataFrame(rows, index=["AUC", "low", "high", right, "macro F1"]).T.rename_axis("model")

    def per_class(self, name: str = OURS) -> pd.DataFrame:
        return per_class(self.truth, self.chosen[name]).set_axis(pd.Index(self.coding.classes, name="label"))

    def lead_over(self, other: str) -> tuple[float, float, float]:
        """In AUC points, with the paired 95% interval."""
        return interval_of(100 * (self._resampled[OURS] - self._resampled[other]))

    def verdict(self) -> str:
        if not self.has_intervals:
            return f"Cannot tell whether the corpus helped: {len(set(self.units))} groups are too few."
        mean, low, high = self.lead_over(NO_CORPUS)
        # Under a twentieth of a point, a difference is no reason for anything.
        is_clear = abs(mean) >= 0.05 and (low > 0 or high < 0)
        said = (
            f"The corpus {'helped' if mean > 0 else 'hurt'}"
            if is_clear
            else "Cannot tell whether the corpus helped"
        )
        return f"{said}: {mean:+.2f} AUC points (95% interval {low:+.2f} to {high:+.2f})."

    def threshold(self, label: Any, measure: str, target: float) -> tuple[float, float, float] | None:
        """The one that meets `target` and does best in the other measure; with its precision and recall."""
        column = self.coding.position(label)
        truth, scores = self.truth[:, column], self.probabilities[OURS][:, column]
        if not truth.any():
            return None
        precision, recall, levels = precision_recall_curve(truth, scores)
        wanted, other = (
            (precision[:-1], recall[:-1]) if measure == "precision" else (recall[:-1], precision[:-1])
        )
        if not (wanted >= target).any():
            return None
        best = np.lexsort((wanted, np.where(wanted >= target, other, -1)))[-1]
        return float(levels[best] + (levels[best - 1] if best else 0)) / 2, precision[best], recall[best]


def cross_validate(
    classifier: LDARegClassifier,
    texts: NDArray,
    labels: NDArray,
    groups: NDArray | None,
    n_folds: int,
    seed: int,
) -> Validation | None:
    """None if there are too few labels, or if no fold leaves two classes to learn from."""
    if len(texts) < MIN_LABELS or not n_folds:
        return None
    duplicates = duplicate_ids(read_documents(texts, Tokenizer()).matrix())
    units = duplicates if groups is None else groups
    task = Task("table", texts, labels, np.empty(0, int), np.arange(len(texts)), [], units)
    coding, truth = task.coding, task.coding.indicator(labels)
    splits = validation_splits(
        duplicates, groups, truth, 1 / n_folds, np.random.default_rng(seed), every_fold=True
    )
    splits = [split for split in splits if _can_teach(truth[split[0]], units[split[0]])]
    if not splits or not truth[np.concatenate([test for _, test in splits])].std(axis=0).any():
        return None
    without_corpus = clone(classifier).set_params(topics=None, **classifier.chosen_prior().without_corpus)
    models = {OURS: classifier, NO_CORPUS: without_corpus}
    names = (*models, BASELINE)

    def predict(name: str, train: NDArray, test: NDArray, report: Callable[[float], None]) -> Prediction:
        torch.set_num_threads(1)  # the folds have the cores
        draw = Draw(replace(task, test=test), train, [], seed)
        if name == BASELINE:
            prediction = tuned_linear(draw, tfidf(draw))
        else:
            fitted = clone(models[name]).fit(
                draw.texts, draw.labels, groups=None if groups is None else groups[train]
            )
            prediction = predict_test(fitted, draw)
        report(1.0)
        return prediction

    jobs, n_threads = (
        [partial(predict, name, *split) for split in splits for name in names],
        torch.get_num_threads(),
    )
    try:
        # Outside the threads, since they share the filters and would restore each other's.
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            done = run_jobs(
                jobs, [1.0] * len(jobs), min(n_threads, _MAX_THREADS), True, True, "Cross-validating"
            )
    finally:
        torch.set_num_threads(n_threads)
    parts = {name: done[first :: len(names)] for first, name in enumerate(names)}
    rows = np.concatenate([test for _, test in splits])
    return Validation(
        coding,
        rows,
        truth[rows].astype(bool),
        {name: np.vstack([part.probabilities for part in each]) for name, each in parts.items()},
        {name: np.vstack([coding.choose(*part) for part in each]) for name, each in parts.items()},
        units[rows],
        len(splits),
    )


def _can_teach(truth: NDArray, units: NDArray) -> bool:
    """It takes two classes, and something for each model to hold out in turn."""
    return truth.any(axis=0).sum() > 1 and bool(validation_folds(units, truth, 0.2, np.random.default_rng(0)))
