"""Which texts to label next: those whose labels would say most about the texts that the model is torn on."""

import numpy as np
import torch
from numpy.typing import NDArray

from ldareg_core.nn.devices import plain_torch
from ldareg_core.text.labels import Labels

_NOISE = 2.0  # of a label, against a prior variance of 1 for a text's score
_SKILL = 0.2  # the share of the labels' variance that a model expects to explain
_A_FEW, _AT_LEAST = 3, 30  # labels for each class, and in all


def doubts_of(coding: Labels, probabilities: NDArray) -> NDArray:
    """From 0 to 1, a tie of the two likeliest labels. With several labels a text, each adds its own."""
    if coding.is_multilabel:
        return 1 - np.exp(-4 * (probabilities * (1 - probabilities)).sum(axis=1))
    return 1 - np.diff(np.partition(probabilities, -2, axis=1)[:, -2:])[:, 0]


def priorities(coding: Labels, probabilities: NDArray, n_labels: int) -> NDArray | None:
    """The doubts, unless the model explains little. Then they mark only bland texts, so all count alike.

    None if it still explains little after a few labels for each class. Then no choice beats a random one.
    """
    rates = probabilities.mean(axis=0)
    if probabilities.var(axis=0).sum() > _SKILL * (rates * (1 - rates)).sum():
        return doubts_of(coding, probabilities)
    return np.ones(len(probabilities)) if n_labels < max(_A_FEW * len(rates), _AT_LEAST) else None


def shortlist(doubts: NDArray, candidates: NDArray, duplicates: NDArray, size: int) -> NDArray:
    """The distinct candidates with the most doubt. Among equals, the earlier ones."""
    ranked = candidates[np.argsort(-doubts[candidates], kind="stable")]
    return ranked[np.sort(np.unique(duplicates[ranked], return_index=True)[1])][:size]


@plain_torch()
def most_telling(places: NDArray, doubts: NDArray, n_texts: int) -> NDArray:
    """Positions among the candidates, the best first.

    The first rows of `places` are the candidates, one for each of the `doubts`; the others have labels. Each
    pick lowers the doubt-weighted variance of a linear model's scores the most. So it is like many doubtful
    texts, and unlike those that have labels or have been picked.
    """
    points, n_candidates = torch.from_numpy(places).float(), len(doubts)
    points = points - points.mean(0)
    kernel = points @ points.T / points.square().sum(1).mean().clamp(min=1e-12)
    covariance, across = kernel[:n_candidates, :n_candidates], kernel[n_candidates:, :n_candidates]
    if len(across):
        root = torch.linalg.cholesky(kernel[n_candidates:, n_candidates:] + _NOISE * torch.eye(len(across)))
        across = torch.linalg.solve_triangular(root, across, upper=False)
        covariance = covariance - across.T @ across
    weights, picks = torch.from_numpy(doubts).float().square(), list[int]()
    for _ in range(min(n_texts, n_candidates)):
        gains = weights * (weights @ covariance.square()) / (covariance.diagonal() + _NOISE)
        gains[picks] = -1
        picks.append(best := int(gains.argmax()))
        covariance = covariance.addr(
            covariance[best], covariance[best] / (covariance[best, best] + _NOISE), alpha=-1
        )
    return np.array(picks, dtype=np.int64)
