"""The most probable weights of a linear model under a standard normal prior, and what they would be without
some of the labels. Newton's method finds them, with each step solved by conjugate gradients.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ldareg_core.nn.design import Design
from ldareg_core.nn.likelihoods import Targets
from ldareg_core.threads import follow_load

TOLERANCE = 1e-3  # the share of the cost that a step must promise for another to follow
# The share of the gradient that a step may leave. What a held-out step leaves of a label would flatter it.
_ROUGH, _FINE = 0.15, 0.03
_KEPT = 0.1  # of the fall that its slope promises, for a step not to be halved
_MAX_STEPS, _MAX_PRODUCTS, _MAX_HALVINGS = 50, 200, 20


class Mode(NamedTuple):
    weights: Tensor  # (design.size, problems, C)
    lifts: Tensor  # (N, problems, C)
    losses: list[float]  # the first problem's mean loss after each step


@torch.no_grad()
def find_mode(
    design: Design,
    targets: Targets,
    base: Tensor,
    trusts: Sequence[float] | NDArray = (1,),
    tolerance: float = TOLERANCE,
    start: Mode | None = None,
) -> Mode:
    """The weights w that minimise trust × the summed loss of the logits `base` + Zw, plus ‖w‖²/2.

    Each of the `trusts` is a problem of its own, and all are solved at once. They may have a row per sample.
    """
    counted = targets.weights[:, None] * torch.tensor(trusts).to(base)[..., None]
    shape = counted.shape[1], base.shape[-1]
    weights, lifts = (base.new_zeros(size, *shape) for size in (design.size, len(targets)))
    if start is not None:
        weights, lifts = weights + start.weights, lifts + start.lifts

    def costs(weights: Tensor, lifts: Tensor) -> Tensor:
        losses = targets.likelihood.losses(base + lifts, targets.values[:, None].expand_as(lifts))
        return (losses * counted).sum((0, 2)) + design.products(weights, weights, lifts).sum((0, 2)) / 2

    mode, lowest = Mode(weights, lifts, []), costs(weights, lifts)
    for _ in range(_MAX_STEPS):
        step, change = _newton_steps(design, targets, counted, base, mode, _ROUGH)
        errors = counted * (targets.values[:, None] - targets.likelihood.mean(base + mode.lifts))
        slopes = (errors * change).sum((0, 2)) - design.products(mode.weights, step, change).sum((0, 2))
        lengths = torch.ones_like(lowest)[:, None]
        for _ in range(_MAX_HALVINGS):
            weights, lifts = mode.weights + lengths * step, mode.lifts + lengths * change
            # The margin is for rounding, once a problem is solved.
            bar = lowest * (1 + tolerance / 10) - _KEPT * lengths[:, 0] * slopes.abs()
            if (is_fine := (reached := costs(weights, lifts)) <= bar).all():
                break
            lengths = torch.where(is_fine[:, None], lengths, lengths / 2)
        mode = Mode(weights, lifts, [*mode.losses, float(targets.loss((base + lifts)[:, 0]))])
        # By what the step promised. One that overshoots may save little although the mode is far off.
        if (slopes.abs() / 2 <= tolerance * reached).all():
            break
        lowest = reached
    return mode


@torch.no_grad()
def held_out_modes(
    design: Design, targets: Targets, base: Tensor, mode: Mode, splits: Sequence[tuple[NDArray, NDArray]]
) -> tuple[Tensor, Tensor]:
    """w as it would be from each split's training rows alone, and then Zw for its scored rows in turn.

    Near its mode the posterior is almost Gaussian (Laplace's approximation). So one Newton step from there
    takes the other rows' labels out again, and nothing is refitted.
    """
    is_trained = np.zeros((len(targets), len(splits), 1), bool)
    for fold, (trained, _) in enumerate(splits):
        is_trained[trained, fold] = True
    counted = targets.weights[:, None] * torch.tensor(is_trained).to(base)
    step, change = _newton_steps(design, targets, counted, base, mode, _FINE)
    lifts = (mode.lifts + change).cpu()
    scored = [lifts[torch.tensor(scored), fold] for fold, (_, scored) in enumerate(splits)]
    return mode.weights + step, torch.cat(scored)


def _newton_steps(
    design: Design, targets: Targets, counted: Tensor, base: Tensor, start: Mode, slack: float
) -> tuple[Tensor, Tensor]:
    """A step for each problem, and its lifts. `counted` weighs the samples in each: (N, problems, 1 or C)."""
    means = targets.likelihood.mean(base + start.lifts)
    # A softmax ties its outputs together. Other outputs are problems of their own.
    axes = (0, 2) if targets.n_terms == 1 or design.ties_outputs else (0,)
    typical = (counted * targets.likelihood.variance(means)).mean(axes, keepdim=True)
    residual = design.gradient(counted * (targets.values[:, None] - means)) - start.weights
    direction, lifts = design.guess_step(residual, typical)
    step, change = torch.zeros_like(direction), torch.zeros_like(lifts)
    size = design.products(residual, direction, lifts).sum(axes, keepdim=True)
    enough = slack**2 * size.sum(2)
    for _ in range(_MAX_PRODUCTS):
        follow_load()
        curved = design.gradient(targets.likelihood.curvature(means, lifts).mul_(counted)).add_(direction)
        length = _ratio(size, design.products(curved, direction, lifts).sum(axes, keepdim=True))
        step.addcmul_(length, direction)
        change.addcmul_(length, lifts)
        guess, its_lifts = design.guess_step(residual.addcmul_(length, curved, value=-1), typical)
        previous, size = size, design.products(residual, guess, its_lifts).sum(axes, keepdim=True)
        if not (size.sum(2) > enough).any():
            break
        kept = _ratio(size, previous)
        direction, lifts = guess.addcmul_(kept, direction), its_lifts.addcmul_(kept, lifts)
    return step, change


def _ratio(above: Tensor, below: Tensor) -> Tensor:
    """Zero for a problem that is solved already, where both are rounding errors."""
    return torch.where((above > 0) & (below > 0), above / below, 0)
