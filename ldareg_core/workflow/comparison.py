"""What a cross-validation says, whether the labels are classes or numbers."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ldareg_core.evaluation.intervals import REACH
from ldareg_core.workflow.folds import MIN_LABELS, Refitter
from ldareg_core.workflow.holding_out import ALL_TOPICS, BASELINE, NO_CORPUS, OURS, HeldOut, Predictions

MIN_UNITS = 10  # groups, for an interval to mean anything
# Each of two texts helps to predict the other, so their errors go together, which can double a variance.
SHARED_LABELS = 2.0


@dataclass(frozen=True)
class Comparison:
    """The held-out predictions of those labelled texts that are a random sample."""

    rows: NDArray[np.int64]  # among the labelled texts
    truth: NDArray
    units: NDArray  # what is resampled as a whole
    n_folds: int
    coding: Any
    predicted: dict[str, Predictions]  # for each model
    thresholds: dict[str, NDArray | None]
    by_labels: dict[int, Predictions]  # our model's, by its number of labels

    measure: ClassVar[str]

    @classmethod
    def of(cls, ours: Refitter, held: HeldOut, is_measuring: NDArray[np.bool_]) -> Self | None:
        """None if too few texts can be scored, or if their labels are all the same."""
        coding, kept = ours.model.trained_.labels, is_measuring[held.rows]
        truth = cls._truth(coding, ours.data.labels)[rows := held.rows[kept]]
        if is_measuring.sum() < MIN_LABELS or (truth == truth[:1]).all():
            return None
        by_labels = held.with_fewer | {len(ours.data.labels): held.predicted[OURS]} if held.with_fewer else {}
        predicted = {name: each.take(kept) for name, each in held.predicted.items()}
        by_labels = {count: each.take(kept) for count, each in by_labels.items()}
        return cls(rows, truth, held.units[kept], held.n_folds, coding, predicted, held.thresholds, by_labels)

    def scores(self) -> pd.DataFrame:
        """A row per model."""
        raise NotImplementedError

    def details(self) -> pd.DataFrame | str:
        """More on our model."""
        raise NotImplementedError

    def plainly(self) -> list[str]:
        """Three sentences on how good our model is."""
        raise NotImplementedError

    def curve(self) -> pd.Series:
        """Our model's score by its number of labels. Its name is that of the score."""
        raise NotImplementedError

    @property
    def has_intervals(self) -> bool:
        return len(set(self.units)) >= MIN_UNITS

    def lead_over(self, other: str) -> tuple[float, float, float]:
        """In points, which are hundredths of the `measure`, with the paired 95% interval."""
        lead, variance = self._estimate(self._resampled[OURS] - self._resampled[other])
        # A held-out model lacks one of a label's examples, which a weaker model misses more.
        variance += (lead / self._n_examples) ** 2
        return 100 * lead, 100 * (lead - REACH * variance**0.5), 100 * (lead + REACH * variance**0.5)

    def verdict(self, source: str = "corpus") -> str:
        if not self.has_intervals:
            return f"Cannot tell whether the {source} helped: {len(set(self.units))} groups are too few."
        said = {
            1: f"The {source} helped",
            -1: f"The {source} hurt",
            0: f"Cannot tell whether the {source} helped",
        }
        return f"{said[self._sign(NO_CORPUS)]}: {self._lead(NO_CORPUS)}."

    def cost(self) -> str:
        """Of switching topics off."""
        return f"Switching them off changes the score by {self._lead(ALL_TOPICS)}."

    def _against_baseline(self) -> str:
        said = {1: "It is better than", -1: "It is worse than", 0: "These labels cannot tell it from"}
        return (
            f"{said[self._sign(BASELINE)]} a standard word-count model, {BASELINE}: {self._lead(BASELINE)}."
        )

    def _sign(self, other: str) -> int:
        mean, low, high = self.lead_over(other)
        # Under a twentieth of a point, a difference is no reason for anything.
        return int(np.sign(mean)) * (abs(mean) >= 0.05 and bool(low > 0 or high < 0))

    def _lead(self, other: str) -> str:
        mean, low, high = self.lead_over(other)
        return (
            f"{mean:+.2f} {self.measure} points"
            + f" (95% interval {low:+.2f} to {high:+.2f})" * self.has_intervals
        )

    def _estimate(self, resampled: pd.Series) -> tuple[float, float]:
        """A score, and its variance."""
        return resampled[0], SHARED_LABELS * resampled[1:].var() + self._unseen_variance()

    @property
    def _n_examples(self) -> float:
        """Of a typical label."""
        return len(self.truth)

    def _unseen_variance(self) -> float:
        """From errors that the texts at hand may by luck not have shown."""
        return 1 / len(self.truth) ** 2

    @cached_property
    def _resampled(self) -> pd.DataFrame:
        return self._resample()[: None if self.has_intervals else 1]

    def _resample(self) -> pd.DataFrame:
        raise NotImplementedError

    @staticmethod
    def _truth(coding: Any, labels: NDArray) -> NDArray:
        raise NotImplementedError
