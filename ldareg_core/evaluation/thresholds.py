"""Thresholds that reach a precision or a recall on new texts, with 90% confidence."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

CONFIDENCE = 0.9
_RISK = 0.05  # the rest is for the folds' models not being quite the saved one
_RISK_OF_ONE = 0.025  # the lowest of many thresholds that pass is taken, so each must pass a harder test
_MULTIPLES = 1.1 ** np.arange(1, 49)  # of the labels at hand, up to a hundredfold


class Threshold(NamedTuple):
    level: float
    n_more_labels: float = 0  # random ones that it would take to be confident; infinite if none would do


def for_recall(truth: NDArray[np.bool_], scores: NDArray, target: float) -> Threshold:
    """The k-th lowest of n positives' scores leaves a share below it that follows Beta(k, n + 1 − k)."""
    found = np.sort(scores[truth])
    n_safe = int((special.bdtr(np.arange(len(found)), len(found), 1 - target) <= _RISK).sum())
    if n_safe:
        return Threshold(float(found[n_safe - 1]))
    if target == 1:
        return Threshold(0.0)
    # Below every positive, and so low that the model itself expects to miss only half of what it may.
    ranked = np.sort(scores)
    cautious = ranked[np.searchsorted(ranked.cumsum(), ranked.sum() * (1 - target) / 2)]
    n_lacking = np.ceil(np.log(_RISK) / np.log(target)) - len(found)
    n_more = np.ceil(n_lacking * len(truth) / max(len(found), 0.5))
    return Threshold(float(np.nextafter(min([cautious, *found[:1]]), 0)), n_more)


def for_precision(truth: NDArray[np.bool_], scores: NDArray, target: float) -> Threshold:
    """If none is safe, the level is 1, which no probability exceeds."""
    levels, places, counts = np.unique(-scores, return_inverse=True, return_counts=True)
    n_given, n_right = counts.cumsum(), np.bincount(places, truth).cumsum()
    if len(safe := np.flatnonzero(_passes(n_right, n_given, target))):
        return Threshold(float(np.nextafter(-levels[safe[-1]], 0)))
    hoped = n_given * (n_right + 0.5) / (n_given + 2)  # a few lucky texts promise little
    enough = (m for m in _MULTIPLES if _passes(m * hoped, m * n_given, target).any())
    return Threshold(1.0, np.ceil((next(enough, np.inf) - 1) * len(truth)))


def _passes(n_right: NDArray, n_given: NDArray, target: float) -> NDArray[np.bool_]:
    """Clopper and Pearson's one-sided test."""
    return special.betainc(n_right, n_given - n_right + 1, target) <= _RISK_OF_ONE
