"""The share of each label among many texts, from a random few with labels and a model's view of all.

It is prediction-powered inference with a tuned weight (PPI++; Angelopoulos, Duchi and Zrnic 2023). The model
says how the labelled texts differ from the rest, and their mean is corrected by that much. A poor model gets
a low weight, and its bias cancels.
"""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from ldareg_core.evaluation.intervals import bounded_interval, variance_of_mean

_UNSEEN = 1.0  # errors of the model that the labelled texts may by luck not have shown
_FAR = 4.5  # standard errors


def weight_of(truth: NDArray, predicted: NDArray, others: NDArray) -> float:
    """That which gives the least variance over all labels. `predicted` must not have seen `truth`."""
    if len(truth) < 2 or not len(others):
        return 0.0
    covariance = ((truth - truth.mean(axis=0)) * (predicted - predicted.mean(axis=0))).mean(axis=0).sum()
    spread = np.vstack([predicted, others]).var(axis=0, ddof=1).sum() * (1 + len(truth) / len(others))
    return float(np.clip(covariance / spread, 0, 1)) if spread else 0.0


def estimate(
    truth: NDArray,
    predicted: NDArray,
    others: NDArray,
    weight: float,
    units: NDArray,
    are_shares: bool = True,
) -> pd.DataFrame:
    """`share`, `low` and `high`, with a row for each column of the arguments. With no `truth`, all are NaN.

    Labelled texts of one of the `units` may be alike in their errors.
    """
    if (n_units := len(set(units))) < 2:
        return pd.DataFrame(np.nan, range(truth.shape[1]), ["share", "low", "high"])
    weight *= len(others) > 0
    residuals = truth - weight * predicted
    share, variance = residuals.mean(axis=0), variance_of_mean(residuals, units)
    if weight:
        share, variance = (
            share + weight * others.mean(axis=0),
            variance + weight**2 * others.var(axis=0) / len(others),
        )
    reach = special.stdtrit(n_units - 1, 0.975)
    if not are_shares:
        margin = reach * np.sqrt(variance)
        return pd.DataFrame({"share": share, "low": share - margin, "high": share + margin})
    # As many plain labels as would be this precise, in a way that holds for rare labels too.
    share = share.clip(0, 1)
    steadied = (share * n_units + _UNSEEN) / (n_units + 2 * _UNSEEN)
    pull = reach**2 * (variance + _UNSEEN / n_units**2) / (steadied * (1 - steadied))
    low, high = bounded_interval(share, pull)
    return pd.DataFrame({"share": share, "low": low, "high": high})


def are_alike(predicted: NDArray, others: NDArray, units: NDArray) -> bool:
    """False if the model sees more of a label in the labelled texts, or less, than a random sample allows."""
    if len(set(units)) < 2 or not len(others):
        return True
    variance = np.maximum(variance_of_mean(predicted, units), others.var(axis=0) / len(predicted))
    gap, variance = predicted.mean(axis=0) - others.mean(axis=0), variance + others.var(axis=0) / len(others)
    return not (gap**2 > _FAR**2 * variance + 0.01 * others.var(axis=0)).any()
