"""Fits a network's confidence, and its thresholds, to held-out labels."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ldareg_core.nn.likelihoods import Softmax, Targets


class Calibration(NamedTuple):
    """Stretches the logits about the base rates, and shifts them all alike."""

    stretch: float = 1.0
    shift: float = 0.0

    def apply(self, logits: Tensor, base_logits: Tensor) -> Tensor:
        return base_logits + self.stretch * (logits - base_logits) + self.shift


def calibrate(lifts: Tensor, base_logits: Tensor, targets: Targets) -> Calibration:
    """Fit `base + stretch · lifts + shift` to held-out targets by Newton's method.

    A weak prior, centred on no change, keeps a small or separable sample from claiming certainty.
    """
    lifts, base_logits = lifts.double().cpu(), base_logits.double().cpu()
    targets = targets.to(lifts)
    centre, precision = lifts.new_tensor([1.0, 0.0]), lifts.new_tensor([2.0, 1.0])
    inputs = torch.stack([lifts, torch.ones_like(lifts)], dim=0)  # (2, N, C)

    def cost(point: Tensor) -> Tensor:
        total = targets.loss(base_logits + point[0] * lifts + point[1]) * len(targets) * targets.n_terms
        return total + precision @ (point - centre).square() / 2

    point, best = centre, cost(centre)
    for _ in range(25):
        means = targets.likelihood.mean(base_logits + point[0] * lifts + point[1])
        gradient = inputs.flatten(1) @ ((means - targets.values) * targets.weights).flatten()
        curved = targets.likelihood.curvature(means, inputs) * targets.weights
        hessian = inputs.flatten(1) @ curved.flatten(1).T + precision.diag()
        step = torch.linalg.solve(hessian, gradient + precision * (point - centre))
        while step.abs().max() > 1e-4 and not (reached := cost(point - step)) <= best:
            step = step / 2
        if not step.abs().max() > 1e-4:
            break
        point, best = point - step, reached
    # A negative stretch would turn the ranking round on the word of a few noisy labels.
    return Calibration(max(float(point[0]), 0.1), float(point[1]))


def unseen_labels(targets: Targets, splits: Sequence[tuple[NDArray, NDArray]]) -> Tensor:
    """For the splits' scored rows × classes: where a row's class is one that its fold never saw.

    Calibrate with a lift of zero there. The fold has learned to rule that class out, and the model has not.
    """
    values = targets.values.numpy()
    unseen = [values[scored] * ~values[trained].any(axis=0) > 0 for trained, scored in splits]
    return torch.from_numpy(np.concatenate(unseen) & isinstance(targets.likelihood, Softmax))


def matched_thresholds(indicator: NDArray, held_out_logits: Tensor | None) -> NDArray[np.float64]:
    """At 0.5 a rare label is never predicted, so lower each until it is predicted as often as it occurs."""
    if held_out_logits is None:
        return np.full(indicator.shape[1], 0.5)
    rates, probabilities = indicator.mean(axis=0, dtype=float), held_out_logits.double().sigmoid().numpy()
    matched = [np.quantile(column, 1 - rate) for column, rate in zip(probabilities.T, rates, strict=True)]
    return np.where(rates > 0, np.minimum(matched, 0.5), 0.5)
