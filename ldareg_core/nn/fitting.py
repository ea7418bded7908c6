"""From samples to a trained network: what is to be trained, and for how many epochs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import torch
from numpy.typing import NDArray

from ldareg_core.nn.fast.deferred import DeferredAdam, can_defer
from ldareg_core.nn.fast.shallow import ShallowAdam, is_shallow
from ldareg_core.nn.inputs import Samples
from ldareg_core.nn.likelihoods import Targets
from ldareg_core.nn.networks import Architecture, Network
from ldareg_core.nn.stopping import Fitted, Fold, Limits, stop_early
from ldareg_core.nn.training import Trainer
from ldareg_core.nn.updates import Group, TorchUpdate

if TYPE_CHECKING:
    from ldareg_core.encoders.lesson import Lesson
    from ldareg_core.priors.base import Prior
    from ldareg_core.topics.model import Topics

Data = tuple[Samples, Targets]
Split = tuple[NDArray, NDArray]  # the rows to train on, and the rows to score
Start = Callable[[Data], Trainer]


@dataclass(frozen=True)
class Job:
    """All that a prior needs to train a network. The epoch is chosen on `validation`, or else on `splits`."""

    architecture: Architecture
    data: Data
    learning_rate: float
    weight_decay: float  # on every parameter but the first layer's weights
    vocabulary: Sequence[str] = ()
    topics: "Topics | None" = None
    splits: Sequence[Split] = ()
    validation: Data | None = None
    max_epochs: int | None = None  # None leaves this and the next to the prior
    patience: int | None = None
    batch_size: int = 128
    dense: bool = False
    device: torch.device | str = "cpu"
    seed: int = 0
    lesson: "Lesson | None" = None  # from an encoder

    def steps_per_epoch(self, data: Data) -> int:
        return -(-len(data[0]) // self.batch_size)

    def trainer(
        self, network: Network, prior: "Prior", data: Data, first_rate: float, later_rate: float
    ) -> Trainer:
        later = dict(network.named_parameters())
        first = [later.pop(name) for name in ("first.weight", "first.loadings") if name in later]
        first += prior.trainable()
        groups = [Group(first, first_rate), Group(list(later.values()), later_rate, self.weight_decay)]
        fast = ShallowAdam if is_shallow(network, prior) else DeferredAdam
        update = (fast if can_defer(network.first, prior) else TorchUpdate)(groups, prior)
        return Trainer(network, update, prior, *data, self.batch_size, np.random.default_rng(self.seed))

    def folds(self, start: Start, n_folds: int) -> list[Fold]:
        """Untrained networks, each with the data to score it on. None if nothing is held out."""
        if self.validation is not None:
            return [Fold(start(self.data), *self.validation)]
        samples, targets = self.data
        return [
            Fold(start((samples.take(trained), targets[trained])), samples.take(scored), targets[scored])
            for trained, scored in self.splits[:n_folds]
        ]

    def held_out(self) -> Targets:
        """The targets that the folds are scored on, in turn."""
        if self.validation is not None:
            return self.validation[1]
        return self.data[1][np.concatenate([np.empty(0, int), *(scored for _, scored in self.splits)])]

    def limits(self, defaults: Limits) -> Limits:
        given = {"max_epochs": self.max_epochs, "patience": self.patience}
        return replace(defaults, **{name: value for name, value in given.items() if value})


def keep_best_epoch(job: Job, start: Start, limits: Callable[[int], Limits]) -> Fitted:
    """Train one network until its validation loss stalls. `limits` takes the number of steps in an epoch."""
    if folds := job.folds(start, 1):
        return stop_early(folds, job.limits(limits(folds[0].trainer.steps_per_epoch)))
    return _run(start(job.data), job.limits(limits(job.steps_per_epoch(job.data))).max_epochs)


def refit_calibrated(job: Job, start: Start, limits: Limits, n_folds: int) -> Fitted:
    """Choose the epoch and a calibration on several folds, then train for that long on all the data."""
    limits = job.limits(limits)
    if not (folds := job.folds(start, n_folds)):
        return _run(start(job.data), limits.max_epochs)
    fitted = stop_early(folds, limits, calibrated=True)
    if job.validation is None:
        final = _run(start(job.data), fitted.best_epoch)
        fitted.network, fitted.learned = final.network, final.learned
    with torch.no_grad():
        head, calibration = fitted.network.head, fitted.calibration
        head.weight *= calibration.stretch
        head.bias.copy_(calibration.apply(head.bias, job.data[1].base_logits().to(head.bias)))
    return fitted


def _run(trainer: Trainer, n_epochs: int) -> Fitted:
    history = [
        {"epoch": epoch, "train_loss": trainer.run_epoch()} | trainer.progress()
        for epoch in range(1, n_epochs + 1)
    ]
    return Fitted(trainer.network, history, n_epochs, trainer.learned(), epoch_seconds=trainer.epoch_seconds)
