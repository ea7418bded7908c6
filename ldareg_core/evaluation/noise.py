"""Tells wrong labels from a model's own errors.

Each label is taken to be right, or with a small chance to be a slip that has nothing to do with its text. A
model's own errors thin out as it grows surer, and slips do not, so held-out predictions show how many there
are.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import special

_RATES = np.geomspace(0.01, 0.4, 40)  # nobody labels without any slip
_STRETCHES = np.geomspace(0.7, 3, 12)  # a model that has learned from slips is too unsure
_CAUTION = 2.0  # nats: the lowest rate of slips is taken that fits nearly as well as the best


def chance_of_slip(truth: NDArray[np.bool_], probabilities: NDArray, is_multilabel: bool) -> NDArray:
    """For each row, from held-out `probabilities`."""
    as_right, as_slip = np.stack(
        [_likelihoods(truth, probabilities, is_multilabel, s) for s in _STRETCHES], axis=1
    )
    fits = np.array([np.log((1 - rate) * as_right + rate * as_slip).sum(axis=1) for rate in _RATES])
    rate = np.flatnonzero(fits.max(axis=1) >= fits.max() - _CAUTION)[0]
    slips, rights = (
        _RATES[rate] * as_slip[fits[rate].argmax()],
        (1 - _RATES[rate]) * as_right[fits[rate].argmax()],
    )
    return slips / (slips + rights)


def _likelihoods(truth: NDArray, probabilities: NDArray, is_multilabel: bool, stretch: float) -> NDArray:
    """Of each row's labels, if they are right and if they are a slip."""
    probabilities, rates = probabilities.clip(1e-9, 1 - 1e-9), (truth.sum(axis=0) + 0.5) / (len(truth) + 1)
    if not is_multilabel:
        right = (special.softmax(stretch * np.log(probabilities), axis=1) * truth).sum(axis=1)
        return np.array([right, (1 - right) / (truth.shape[1] - 1)]) + 1e-12
    base = special.logit(rates)
    logits = base + stretch * (special.logit(probabilities) - base)
    signs = np.where(truth, 1, -1)
    ratio = (special.log_expit(signs * logits) - special.log_expit(signs * base)).sum(axis=1)
    return np.array([np.exp(ratio.clip(-30, 30)), np.ones(len(truth))])
