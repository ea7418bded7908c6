"""Chooses the epoch on held-out samples, pooled over one or more folds that train in step."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ldareg_core.nn.calibration import Calibration, calibrate
from ldareg_core.nn.inputs import Samples
from ldareg_core.nn.likelihoods import Targets
from ldareg_core.nn.training import Trainer, predict_logits

if TYPE_CHECKING:
    from ldareg_core.priors.evidence import PriorFit

_MIN_GAIN = 1e-3  # the relative fall in validation loss that renews the patience
# A deep network can lie at the labels' base rates for hundreds of steps before it starts to learn. The
# patience waits until the validation loss is this far from theirs, or for so many steps.
_LEARNING, _LONGEST_WAIT = 0.01, 1000


class Omission(NamedTuple):
    omitted: NDArray  # the rows whose labels are left out
    scored: NDArray  # those of them that are predicted
    as_new: bool  # whether their texts are left out too


# For each omission, the logits of its scored rows and of a matrix of other texts, had the model lacked them.
Refit = Callable[[Sequence[Omission], Any], list[tuple[NDArray, NDArray]]]


class Fold(NamedTuple):
    trainer: Trainer
    samples: Samples
    targets: Targets


@dataclass(frozen=True)
class Limits:
    max_epochs: int
    patience: int  # epochs without gain, after which training stops
    min_epochs: int = 1


@dataclass
class Fitted:
    network: Any
    history: list[dict[str, float]]
    best_epoch: int
    learned: dict[str, NDArray]  # by the prior, such as Θ or A
    variances: "PriorFit | None" = None  # where the prior learns them
    # The rest is not saved.
    held_out_logits: Tensor | None = None  # calibrated
    refit: Refit | None = None  # where that is quick
    calibration: Calibration = Calibration()  # noqa: RUF009 (immutable)
    teacher_logits: NDArray | None = None  # for the rows of the job's lesson
    epoch_seconds: list[float] = field(default_factory=list)


class Stopper:
    """Scores each epoch, and remembers the first fold's network as it was at the best."""

    def __init__(self, folds: Sequence[Fold], limits: Limits, calibrated: bool = False) -> None:
        self._folds, self._limits, self._calibrated = folds, limits, calibrated
        self._held_out = Targets.join([fold.targets for fold in folds]).to(
            torch.empty(0, dtype=torch.float64)
        )
        self._base = torch.cat(
            [fold.trainer.targets.base_logits().expand(len(fold.targets), -1) for fold in folds]
        )
        self._idle_loss = float(self._held_out.loss(self._base))
        self._history: list[dict[str, float]] = []
        self._lowest = self._bar = np.inf

    def goes_on(self, train_loss: float) -> bool:
        """Call after each epoch."""
        epoch, base, limits, trainer = (
            len(self._history) + 1,
            self._base,
            self._limits,
            self._folds[0].trainer,
        )
        logits = torch.cat([predict_logits(fold.trainer.network, fold.samples) for fold in self._folds])
        is_idle = abs(float(self._held_out.loss(logits)) - self._idle_loss) < _LEARNING * self._idle_loss
        calibration = calibrate(logits - base, base, self._held_out) if self._calibrated else Calibration()
        logits = calibration.apply(logits, base)
        loss = float(self._held_out.loss(logits))
        if not np.isfinite(loss):
            raise FloatingPointError(
                "The validation loss is not finite. Lower learning_rate or scale the inputs."
            )
        self._history.append(
            {"epoch": epoch, "train_loss": train_loss, "validation_loss": loss} | trainer.progress()
        )
        if epoch < min(limits.min_epochs, limits.max_epochs):
            return True
        if loss < self._lowest:
            self._lowest = loss
            self._weights = {name: value.clone() for name, value in trainer.network.state_dict().items()}
            self._best = Fitted(trainer.network, self._history, epoch, trainer.learned())
            self._best.held_out_logits, self._best.calibration = logits, calibration
        if loss < self._bar:
            self._bar, self._last_gain = loss * (1 - _MIN_GAIN), epoch
        if is_idle and epoch * trainer.steps_per_epoch < _LONGEST_WAIT:
            self._last_gain = epoch
        return epoch < limits.max_epochs and epoch - self._last_gain < limits.patience

    def restore_best(self) -> Fitted:
        self._best.network.load_state_dict(self._weights)
        self._best.epoch_seconds = self._folds[0].trainer.epoch_seconds
        return self._best


def stop_early(folds: Sequence[Fold], limits: Limits, calibrated: bool = False) -> Fitted:
    """Train until the validation loss stalls. Returns the first fold's network, as at its best epoch."""
    stopper = Stopper(folds, limits, calibrated)
    while stopper.goes_on(float(np.mean([fold.trainer.run_epoch() for fold in folds]))):
        pass
    return stopper.restore_best()
