"""Chooses the epoch on held-out samples, pooled over one or more folds that train in step."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ldareg_core.nn.inputs import Samples
from ldareg_core.nn.likelihoods import Calibration, Targets, calibrate
from ldareg_core.nn.training import Trainer, predict_logits
from ldareg_core.priors.paper import LDARegularizer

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


class Stopper:
    """Scores each epoch, and remembers the first fold's trainer as it was at the best."""

    def __init__(
        self,
        folds: Sequence[Fold],
        *,
        max_epochs: int,
        patience: int,
        min_epochs: int = 1,
        calibrated: bool = False,
    ) -> None:
        self._folds, self._max_epochs, self._patience = folds, max_epochs, patience
        self._min_epochs, self._calibrated = min(min_epochs, max_epochs), calibrated
        first = folds[0].trainer
        self._held_out = Targets(
            torch.cat([fold.targets.values for fold in folds]),
            torch.cat([fold.targets.weights for fold in folds]),
            first.targets.softmax,
        ).to(torch.empty(0, dtype=torch.float64))
        self._base = torch.cat(
            [fold.trainer.targets.base_logits().expand(len(fold.targets), -1) for fold in folds]
        )
        self._stateful: list[Any] = [first.network, *[first.prior] * isinstance(first.prior, LDARegularizer)]
        self._history: list[dict[str, float]] = []
        self._lowest = self._bar = np.inf

    def goes_on(self, train_loss: float) -> bool:
        """Call after each epoch."""
        epoch, base = len(self._history) + 1, self._base
        logits = torch.cat([predict_logits(fold.trainer.network, fold.samples) for fold in self._folds])
        calibration = calibrate(logits - base, base, self._held_out) if self._calibrated else Calibration()
        logits = calibration.apply(logits, base)
        loss = float(self._held_out.loss(logits))
        if not np.isfinite(loss):
            raise FloatingPointError(
                "The validation loss is not finite. Lower learning_rate or scale the inputs."
            )
        losses = {"epoch": epoch, "train_loss": train_loss, "validation_loss": loss}
        self._history.append(losses | self._folds[0].trainer.movement())
        if epoch < self._min_epochs:
            return True
        if loss < self._lowest:
            self._lowest, self._choice = loss, Choice(epoch, calibration, logits, self._history)
            self._states = [_copied(part.state_dict()) for part in self._stateful]
        if loss < self._bar:
            self._bar, self._last_gain = loss * (1 - _MIN_GAIN), epoch
        return epoch < self._max_epochs and epoch - self._last_gain < self._patience

    def restore_best(self) -> Choice:
        for part, state in zip(self._stateful, self._states, strict=True):
            part.load_state_dict(state)
        return self._choice


def stop_early(folds: Sequence[Fold], **options: Any) -> Choice:
    """Train until the validation loss stalls. The first fold's trainer is left at the best epoch."""
    stopper = Stopper(folds, **options)
    while stopper.goes_on(float(np.mean([fold.trainer.run_epoch() for fold in folds]))):
        pass
    return stopper.restore_best()


def _copied(state: dict[str, Any]) -> dict[str, Any]:
    # Not deepcopy, which would copy all the memory behind a view.
    return {name: value.clone() if isinstance(value, Tensor) else value for name, value in state.items()}
