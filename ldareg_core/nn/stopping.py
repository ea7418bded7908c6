"""Chooses the epoch on held-out samples, pooled over one or more folds that train in step."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ldareg_core.nn.inputs import Samples
from ldareg_core.nn.objective import Calibration, Targets, calibrate
from ldareg_core.nn.priors import LDARegularizer
from ldareg_core.nn.training import Trainer, predict_logits

_MIN_GAIN = 1e-3  # the relative fall in validation loss that renews the patience


class Fold(NamedTuple):
    trainer: Trainer
    samples: Samples
    targets: Targets


@dataclass(frozen=True)
class Choice:
    epoch: int
    calibration: Calibration
    logits: Tensor  # the held-out samples', calibrated
    history: list[dict[str, float]]


def stop_early(
    folds: Sequence[Fold], *, max_epochs: int, patience: int, min_epochs: int = 1, calibrated: bool = False
) -> Choice:
    """Train until the validation loss stalls. The first fold's trainer is left at the best epoch."""
    first = folds[0].trainer
    held_out = Targets(
        torch.cat([fold.targets.values for fold in folds]),
        torch.cat([fold.targets.weights for fold in folds]),
        first.targets.softmax,
    ).to(torch.empty(0, dtype=torch.float64))
    base = torch.cat([fold.trainer.targets.base_logits().expand(len(fold.targets), -1) for fold in folds])
    stateful: list[Any] = [first.network, *([first.prior] if isinstance(first.prior, LDARegularizer) else [])]
    history: list[dict[str, float]] = []
    lowest = bar = np.inf
    for epoch in range(1, max_epochs + 1):
        train_loss = float(np.mean([fold.trainer.run_epoch() for fold in folds]))
        logits = torch.cat([predict_logits(fold.trainer.network, fold.samples) for fold in folds])
        calibration = calibrate(logits - base, base, held_out) if calibrated else Calibration()
        logits = calibration.apply(logits, base)
        loss = float(held_out.loss(logits))
        if not np.isfinite(loss):
            raise FloatingPointError(
                "The validation loss is not finite. Lower learning_rate or scale the inputs."
            )
        history.append({"epoch": epoch, "train_loss": train_loss, "validation_loss": loss} | first.movement())
        if epoch < min(min_epochs, max_epochs):
            continue
        if loss < lowest:
            lowest, choice = loss, Choice(epoch, calibration, logits, history)
            states = [deepcopy(part.state_dict()) for part in stateful]
        if loss < bar:
            bar, last_gain = loss * (1 - _MIN_GAIN), epoch
        if epoch - last_gain >= patience:
            break
    for part, state in zip(stateful, states, strict=True):
        part.load_state_dict(state)
    return choice
