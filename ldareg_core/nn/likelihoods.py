"""Targets with their loss, and the calibration of logits against held-out targets."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F


@dataclass(frozen=True)
class Targets:
    values: Tensor  # (N, C) in [0, 1]
    weights: Tensor  # (N, 1) or (N, C), with mean 1
    softmax: bool  # one class per sample, or else a sigmoid per output

    def __len__(self) -> int:
        return self.values.shape[0]

    def __getitem__(self, rows: slice | NDArray) -> "Targets":
        return Targets(self.values[rows], self.weights[rows], self.softmax)

    def to(self, like: Tensor) -> "Targets":
        return Targets(self.values.to(like), self.weights.to(like), self.softmax)

    @property
    def n_terms(self) -> int:
        """C: how many terms the loss averages per sample."""
        return 1 if self.softmax else self.values.shape[1]

    def loss(self, logits: Tensor) -> Tensor:
        if self.softmax:
            return (F.cross_entropy(logits, self.values, reduction="none") * self.weights[:, 0]).mean()
        return F.binary_cross_entropy_with_logits(logits, self.values, self.weights)

    def gradient(self, logits: Tensor) -> Tensor:
        """Of `loss`, for detached logits. In closed form it costs a fraction of autograd's overhead."""
        errors = (logits.softmax(-1) if self.softmax else logits.sigmoid()).sub_(self.values)
        return errors.mul_(self.weights).div_(len(self) * self.n_terms)

    def base_logits(self) -> Tensor:
        """The logits of the labels' smoothed frequencies."""
        rates = ((self.values * self.weights).sum(0) + 0.5) / (self.weights.sum(0) + 1)
        return rates.log() if self.softmax else rates.logit()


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
    centre, precision = lifts.new_tensor([1.0, 0.0]), lifts.new_tensor([0.5, 10.0])
    inputs = torch.stack([lifts, torch.ones_like(lifts)], dim=-1)  # (N, C, 2)

    def cost(point: Tensor) -> Tensor:
        total = targets.loss(base_logits + inputs @ point) * len(targets) * targets.n_terms
        return total + precision @ (point - centre).square() / 2

    point, best = centre, cost(centre)
    for _ in range(25):
        logits = base_logits + inputs @ point
        if targets.softmax:
            probabilities = curvature = logits.softmax(1)
            centred = inputs - (probabilities[..., None] * inputs).sum(1, keepdim=True)
        else:
            probabilities = logits.sigmoid()
            curvature, centred = probabilities * (1 - probabilities), inputs
        flat = centred.flatten(0, 1)
        gradient = ((probabilities - targets.values) * targets.weights).flatten() @ flat
        hessian = (flat.T * (curvature * targets.weights).flatten()) @ flat + precision.diag()
        step = torch.linalg.solve(hessian, gradient + precision * (point - centre))
        while step.abs().max() > 1e-4 and not (reached := cost(point - step)) <= best:
            step = step / 2
        if not step.abs().max() > 1e-4:
            break
        point, best = point - step, reached
    # A negative stretch would turn the ranking round on the word of a few noisy labels.
    return Calibration(max(float(point[0]), 0.1), float(point[1]))


def matched_thresholds(indicator: NDArray, held_out_logits: Tensor | None) -> NDArray[np.float64]:
    """At 0.5 a rare label is never predicted, so lower each until it is predicted as often as it occurs."""
    if held_out_logits is None:
        return np.full(indicator.shape[1], 0.5)
    rates, probabilities = indicator.mean(axis=0, dtype=float), held_out_logits.double().sigmoid().numpy()
    matched = [np.quantile(column, 1 - rate) for column, rate in zip(probabilities.T, rates, strict=True)]
    return np.where(rates > 0, np.minimum(matched, 0.5), 0.5)
