"""The scores of a classifier beside its baselines, and the thresholds that they support."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ldareg_core.evaluation.intervals import (
    REACH,
    bounded_interval,
    macro_auc,
    resampled_auc,
    variance_of_mean,
)
from ldareg_core.evaluation.scores import accuracy, per_class
from ldareg_core.evaluation.thresholds import Threshold, for_precision, for_recall
from ldareg_core.workflow.comparison import SHARED_LABELS, Comparison
from ldareg_core.workflow.holding_out import OURS

ENOUGH_EXAMPLES = (5, 2, 1)  # for a label to count in a mean: the first that leaves something to score


@dataclass(frozen=True)
class Validation(Comparison):
    """`truth` and the `predicted` probabilities have a column per class."""

    measure: ClassVar[str] = "AUC"

    @cached_property
    def chosen(self) -> dict[str, NDArray]:
        return {
            name: self.coding.choose(each.values, self.thresholds[name])
            for name, each in self.predicted.items()
        }

    @cached_property
    def is_scored(self) -> NDArray[np.bool_]:
        """The labels that count in the means."""
        counts, n_needed = self.truth.sum(axis=0), 1 + self.coding.is_binary
        candidates = [(counts >= enough) & (counts < len(self.truth)) for enough in ENOUGH_EXAMPLES]
        return next(each for each in candidates if each.sum() >= n_needed)

    def scores(self) -> pd.DataFrame:
        rows = {
            name: (*self._auc(name), accuracy(self.truth, chosen), self._macro_f1(chosen))
            for name, chosen in self.chosen.items()
        }
        right = "all labels right" if self.coding.is_multilabel else "accuracy"
        return pd.DataFrame(rows, index=["AUC", "low", "high", right, "macro F1"]).T.rename_axis("model")

    def accuracy(self) -> tuple[float, float, float]:
        """The share of texts to which our model gives exactly the right labels, with its 95% interval."""
        is_right = (self.chosen[OURS] == self.truth).all(axis=1).astype(float)
        right, n_texts = float(is_right.mean()), len(is_right)
        # Texts of one group may be right or wrong together.
        grouping = variance_of_mean(is_right[:, None], self.units)[0] * n_texts / (right * (1 - right) or 1)
        return right, *bounded_interval(right, REACH**2 * SHARED_LABELS * max(grouping, 1) / n_texts)

    def per_class(self, name: str = OURS) -> pd.DataFrame:
        return per_class(self.truth, self.chosen[name]).set_axis(pd.Index(self.coding.classes, name="label"))

    def details(self) -> pd.DataFrame:
        return self.per_class()

    def confusion(self) -> pd.DataFrame:
        """How many texts with the row's label got the column's. With several labels a text, the errors."""
        truth, chosen, classes = self.truth, self.chosen[OURS], self.coding.classes
        if not self.coding.is_multilabel:
            return pd.DataFrame(truth.T.astype(int) @ chosen, pd.Index(classes, name="label"), classes)
        cells = {"found": truth & chosen, "missed": truth & ~chosen, "wrongly given": ~truth & chosen}
        return pd.DataFrame(
            {name: each.sum(axis=0) for name, each in cells.items()}, pd.Index(classes, name="label")
        )

    def plainly(self) -> list[str]:
        right, low, high = self.accuracy()
        what = "exactly the right labels" if self.coding.is_multilabel else "the right label"
        interval = f" (95% interval {low:.0%} to {high:.0%})" * self.has_intervals
        commonest = np.unique(self.truth, axis=0, return_counts=True)[1].max() / len(self.truth)
        first = (
            f"The model gives {what} to {right:.0%} of texts like these{interval}; always giving the "
            f"commonest gets {commonest:.0%}."
        )
        table = self.per_class()[self.is_scored]
        if len(table) <= 2:
            label, row = (
                table.sort_values("texts", kind="stable")
                .reset_index()
                .iloc[0]
                .pipe(lambda row: (row["label"], row))
            )
            is_given = self.chosen[OURS][:, self.coding.position(label)].any()
            second = f"It finds {row['recall']:.0%} of the texts that are “{label}”"
            second += (
                f", and is right {row['precision']:.0%} of the time that it says so." if is_given else "."
            )
        else:
            best, worst = table["recall"].idxmax(), table["recall"][::-1].idxmin()
            second = (
                f"It finds from {table['recall'][worst]:.0%} of the texts that are “{worst}” to "
                f"{table['recall'][best]:.0%} of those that are “{best}”."
            )
        return [first, second, self._against_baseline()]

    def curve(self) -> pd.Series:
        """Without any threshold for a target, which suits only the model of all labels."""
        if self.coding.is_multilabel or self._is_lopsided:
            scores = {
                n: macro_auc(
                    self._columns(self.truth), self._columns(each.levelled), np.ones((len(self.truth), 1))
                )[0]
                for n, each in self.by_labels.items()
            }
            return pd.Series(scores, name="AUC", dtype=float)
        scores = {
            n: accuracy(self.truth, self.coding.choose(each.values, None))
            for n, each in self.by_labels.items()
        }
        return pd.Series(scores, name="accuracy", dtype=float)

    def threshold(self, label: Any, measure: str, target: float, name: str = OURS) -> Threshold:
        column, find = self.coding.position(label), for_precision if measure == "precision" else for_recall
        return find(self.truth[:, column], self.predicted[name].values[:, column], target)

    def aimed_at(self, labels: list[Any], measure: str, target: float) -> "Validation":
        """Every model decides on these labels by its own threshold for the target."""
        thresholds: dict[str, Any] = {}
        for name, usual in self.thresholds.items():
            thresholds[name] = np.full(len(self.coding.classes), np.nan) if usual is None else usual.copy()
            for label in labels:
                thresholds[name][self.coding.position(label)] = self.threshold(
                    label, measure, target, name
                ).level
        return replace(self, thresholds=thresholds)

    @property
    def _is_lopsided(self) -> bool:
        """Then accuracy says little."""
        return self.truth.mean(axis=0).max() > 0.8

    def _macro_f1(self, chosen: NDArray) -> float:
        return float(per_class(self.truth, chosen)["F1"][self.is_scored].mean())

    def _auc(self, name: str) -> tuple[float, float, float]:
        auc, variance = self._estimate(self._resampled[name])
        auc = min(auc, 1.0)  # rounding
        steadied = np.clip(auc, min(variance**0.5, 0.5), 1 - min(variance**0.5, 0.5))
        return auc, *bounded_interval(auc, REACH**2 * variance / (steadied * (1 - steadied)))

    @property
    def _n_examples(self) -> float:
        return float(1 / np.mean(1 / self.truth.sum(axis=0)[self.is_scored]))

    def _unseen_variance(self) -> float:
        """For each label, one more text with it and one without, both ranked at random."""
        counts = self._columns(self.truth).sum(axis=0)
        return float(
            (1 / (counts + 1) ** 2 + 1 / (len(self.truth) - counts + 1) ** 2).mean() / 12 / len(counts)
        )

    def _columns(self, table: NDArray) -> NDArray:
        return table[:, [1] if self.coding.is_binary else self.is_scored]

    def _resample(self) -> pd.DataFrame:
        outputs = {name: self._columns(each.levelled) for name, each in self.predicted.items()}
        return resampled_auc(self._columns(self.truth), outputs, self.units)

    @staticmethod
    def _truth(coding: Any, labels: NDArray) -> NDArray:
        return coding.indicator(labels).astype(bool)
