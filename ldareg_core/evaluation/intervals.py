"""Scores with intervals that resample whole groups, such as patients.

It is the Bayesian bootstrap (Rubin 1981): no weight is zero, so every resample scores the same labels.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

N_RESAMPLES = 1000
REACH = 1.96  # of a 95% interval, in standard errors
_CELLS_AT_A_TIME = 5_000_000


def resampled(
    measure: Callable[[NDArray, NDArray, NDArray], NDArray],
    truth: NDArray,
    scores: Mapping[str, NDArray],
    groups: NDArray,
    seed: int = 0,
) -> pd.DataFrame:
    """A column per method. Row 0 is the sample itself; the rest are resamples that all methods share."""
    units = np.unique(groups, return_inverse=True)[1]
    n_units, rng, parts = units.max() + 1, np.random.default_rng(seed), []
    size = max(_CELLS_AT_A_TIME // len(units), 1)
    for first in range(0, N_RESAMPLES + 1, size):
        draws = rng.exponential(size=(min(size, N_RESAMPLES + 1 - first), n_units))
        if not first:
            draws[0] = 1
        weights = np.ascontiguousarray(draws.T[units], dtype=np.float32)
        parts.append(pd.DataFrame({name: measure(truth, each, weights) for name, each in scores.items()}))
    return pd.concat(parts, ignore_index=True)


def macro_auc(truth: NDArray, scores: NDArray, weights: NDArray) -> NDArray:
    """For each column of sample `weights`, the mean AUC of the labels that have both outcomes; else NaN."""
    total, n_defined = np.zeros((2, weights.shape[1]))
    for is_positive, column in zip(truth.T.astype(bool), scores.T, strict=True):
        # Samples between the same two positives' scores are alike, so they share a level.
        marks = np.unique(column[is_positive])
        levels = np.searchsorted(marks, column, "left") + np.searchsorted(marks, column, "right")
        cells, shape = (levels, np.arange(len(column))), (2 * len(marks) + 1, len(column))
        positives, negatives = (
            sparse.csr_array((side, cells), shape, dtype=np.float32) @ weights
            for side in (is_positive, ~is_positive)
        )
        wins = (positives * (negatives.cumsum(axis=0) - negatives / 2)).sum(axis=0, dtype=np.float64)
        pairs = positives.sum(axis=0, dtype=np.float64) * negatives.sum(axis=0, dtype=np.float64)
        total += wins / np.maximum(pairs, 1e-30)
        n_defined += pairs > 0
    return np.where(n_defined > 0, total / np.maximum(n_defined, 1), np.nan)


resampled_auc = partial(resampled, macro_auc)


def weighted_correlation(truth: NDArray, predicted: NDArray, weights: NDArray) -> NDArray:
    """Pearson's r for each column of sample `weights`; 0 for a constant prediction."""
    x, y = truth - truth.mean(), predicted - predicted.mean()
    mean_x, mean_y, xx, yy, xy = np.array([x, y, x * x, y * y, x * y]) @ weights / weights.sum(0, dtype=float)
    spread = np.sqrt(((xx - mean_x**2) * (yy - mean_y**2)).clip(min=0))
    return np.divide(xy - mean_x * mean_y, spread, out=np.zeros_like(spread), where=spread > 0)


def interval_of(resampled: pd.Series) -> tuple[float, float, float]:
    """The estimate, and its 95% percentile interval."""
    low, high = resampled[1:].quantile([0.025, 0.975])
    return float(resampled[0]), low, high


def bounded_interval(share: Any, pull: Any) -> tuple[Any, Any]:
    """Wilson's interval for a number between 0 and 1. For a share of n texts, `pull` is `REACH`² / n."""
    centre = (share + pull / 2) / (1 + pull)
    margin = np.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    return np.clip(centre - margin, 0, share), np.clip(centre + margin, share, 1)


def variance_of_mean(values: NDArray, units: NDArray) -> NDArray:
    """Of each column's mean, where the rows of one of the `units` may be alike."""
    sums = pd.DataFrame(values - values.mean(axis=0)).groupby(np.asarray(units)).sum().to_numpy()
    return np.square(sums).sum(axis=0) / len(values) ** 2 * len(sums) / max(len(sums) - 1, 1)
