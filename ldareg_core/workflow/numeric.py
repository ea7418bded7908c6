"""The scores of a regressor beside its baselines."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ldareg_core.evaluation.intervals import REACH, resampled, weighted_correlation
from ldareg_core.text.measurements import LEVEL
from ldareg_core.workflow.comparison import Comparison
from ldareg_core.workflow.holding_out import OURS


@dataclass(frozen=True)
class NumericValidation(Comparison):
    """`truth` has a number for each text, and so has the one column that is `predicted`."""

    measure: ClassVar[str] = "correlation"

    def scores(self) -> pd.DataFrame:
        rows = {}
        for name, predicted in self.predicted.items():
            errors = self.truth - predicted.values[:, 0]
            explained = 1 - np.square(errors).mean() / self.truth.var()
            rows[name] = *self._correlation(name), explained, np.abs(errors).mean()
        names = ["correlation", "low", "high", "R²", "mean error"]
        return pd.DataFrame(rows, index=names).T.rename_axis("model")

    def details(self) -> str:
        _, below, above = self.coding.with_bounds(np.zeros((1, 1)))[0] - self.coding.mean
        if not np.isfinite(below):
            return "There are too few values to give each prediction an interval."
        errors = self.truth - self.predicted[OURS].values[:, 0]
        share = ((below <= errors) & (errors <= above)).mean()
        return (
            f"The {LEVEL:.0%} intervals are {above - below:.3g} wide, and held {share:.0%} of the "
            "true values."
        )

    def plainly(self) -> list[str]:
        correlation, low, high, _, error = self.scores().loc[OURS]
        guess = np.abs(self.truth - np.median(self.truth)).mean()
        interval = f" (95% interval {low:.2f} to {high:.2f})" * self.has_intervals
        return [
            f"The mean error is {error:.3g} in the labels' own units, against {guess:.3g} from always "
            "guessing the median.",
            f"Predicted and true values have a correlation of {correlation:.2f}{interval}, where "
            "1 is perfect.",
            self._against_baseline(),
        ]

    def curve(self) -> pd.Series:
        ones = np.ones((len(self.truth), 1))
        scores = {
            n: weighted_correlation(self.truth, each.levelled[:, 0], ones)[0]
            for n, each in self.by_labels.items()
        }
        return pd.Series(scores, name=self.measure, dtype=float)

    def _correlation(self, name: str) -> tuple[float, float, float]:
        correlation, variance = self._estimate(self._resampled[name])
        low, high = np.clip(correlation + REACH * variance**0.5 * np.array([-1, 1]), -1, 1)
        return correlation, low, high

    def _resample(self) -> pd.DataFrame:
        outputs = {name: each.levelled[:, 0] for name, each in self.predicted.items()}
        return resampled(weighted_correlation, self.truth, outputs, self.units)

    @staticmethod
    def _truth(coding: Any, labels: NDArray) -> NDArray:
        return labels
