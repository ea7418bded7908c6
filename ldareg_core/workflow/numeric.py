"""Cross-validation of a regressor beside its baselines."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ldareg_core.evaluation.baselines import tfidf_variants
from ldareg_core.evaluation.intervals import interval_of, resampled, weighted_correlation
from ldareg_core.evaluation.linear import tuned_ridge
from ldareg_core.nn.fitting import Split
from ldareg_core.regressor import LDARegRegressor
from ldareg_core.text.measurements import LEVEL
from ldareg_core.workflow.comparison import Comparison
from ldareg_core.workflow.folds import OURS, make_folds, predict_folds


@dataclass(frozen=True)
class NumericValidation(Comparison):
    predicted: dict[str, NDArray]
    bounds: NDArray  # of our model's intervals, rows × 2

    measure: ClassVar[str] = "correlation"

    def scores(self) -> pd.DataFrame:
        rows = {}
        for name, predicted in self.predicted.items():
            errors = self.truth - predicted
            explained = 1 - np.square(errors).mean() / self.truth.var()
            rows[name] = *interval_of(self._resampled[name]), explained, np.abs(errors).mean()
        names = ["correlation", "low", "high", "R²", "mean error"]
        return pd.DataFrame(rows, index=names).T.rename_axis("model")

    def details(self) -> str:
        guess = np.abs(self.truth - np.median(self.truth)).mean()
        error = np.abs(self.truth - self.predicted[OURS]).mean()
        said = f"The mean error is {error:.3g}, against {guess:.3g} from always guessing the median."
        if not np.isfinite(self.bounds).all():
            return said
        share = ((self.bounds[:, 0] <= self.truth) & (self.truth <= self.bounds[:, 1])).mean()
        width = np.diff(self.bounds).mean()
        return (
            f"{said} The {LEVEL:.0%} intervals are {width:.3g} wide, and held {share:.0%} of the true values."
        )

    def _resample(self) -> pd.DataFrame:
        return resampled(weighted_correlation, self.truth, self.predicted, self.units)


def cross_validate_numbers(
    regressor: LDARegRegressor,
    texts: NDArray,
    values: NDArray,
    groups: NDArray | None,
    n_folds: int,
    seed: int,
) -> NumericValidation | None:
    """None if there are too few values, or if they hardly differ."""
    coding = regressor.trained_.labels
    splits, units = make_folds(texts, coding.strata(coding.indicator(values)), groups, n_folds, seed)
    if not splits or not values[rows := np.concatenate([test for _, test in splits])].std():
        return None
    variants = tfidf_variants(texts)

    def by_model(fitted: Any, split: Split) -> NDArray:
        return fitted.trained_.labels.with_bounds(fitted.trained_.logits(fitted.encode(texts[split[1]])))

    def by_baseline(split: Split) -> NDArray:
        return tuned_ridge(variants, values, split[0], split[1], units)[:, None]

    parts = predict_folds(regressor, (texts, values, groups), splits, by_model, by_baseline)
    found = {name: np.vstack(each) for name, each in parts.items()}
    predicted = {name: each[:, 0] for name, each in found.items()}
    return NumericValidation(rows, values[rows], units[rows], len(splits), predicted, found[OURS][:, 1:])
