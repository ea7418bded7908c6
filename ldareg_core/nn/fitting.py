"""From samples to a finished network: the epoch, the calibration and the fold into an ordinary layer."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ldareg_core.nn.inputs import Samples
from ldareg_core.nn.likelihoods import Targets
from ldareg_core.nn.networks import Network
from ldareg_core.nn.recipes import Recipe
from ldareg_core.nn.sparse import SparseLinear
from ldareg_core.nn.stopping import Choice, Fold, stop_early
from ldareg_core.nn.training import Trainer
from ldareg_core.priors.correlated import CorrelatedLinear
from ldareg_core.priors.evidence import PriorFit, fit_prior
from ldareg_core.priors.paper import LDARegularizer

PAPER_EPOCHS = 600

Data = tuple[Samples, Targets]
Split = tuple[NDArray[np.integer], NDArray[np.integer]]  # the rows to train on, and the rows to score


@dataclass(frozen=True)
class Schedule:
    """When to stop: on the user's `validation` data, or on `splits` of the training data, or else never."""

    max_epochs: int | None = None
    patience: int | None = None
    splits: Sequence[Split] = ()
    validation: Data | None = None


@dataclass
class Fitted:
    network: Network
    history: list[dict[str, float]]
    best_epoch: int
    held_out_logits: Tensor | None = None
    prior: PriorFit | None = None
    arrays: dict[str, NDArray] = field(default_factory=dict)  # Θ or A, where the prior has them


def fit_published(recipe: Recipe, data: Data, schedule: Schedule, phi: NDArray | None) -> Fitted:
    """The paper's protocol: one validation split, and the weights of its best epoch."""

    def start(samples: Samples, targets: Targets) -> Trainer:
        return recipe.published(samples, targets, phi)

    max_epochs = schedule.max_epochs or PAPER_EPOCHS
    if folds := _folds(start, data, replace(schedule, splits=schedule.splits[:1])):
        trainer = folds[0].trainer
        patience = schedule.patience or _epochs(trainer, steps=200, at_least=10)
        fitted = _chosen(trainer, stop_early(folds, max_epochs=max_epochs, patience=patience))
    else:
        trainer = start(*data)
        fitted = _run(trainer, max_epochs)
    if isinstance(trainer.prior, LDARegularizer):
        fitted.arrays["theta"] = trainer.prior.theta.cpu().numpy()
    return fitted


def fit_correlated(recipe: Recipe, data: Data, schedule: Schedule, terms: Mapping[str, NDArray]) -> Fitted:
    """Learn the prior's variances, choose the epoch and calibration on folds, then refit on every label."""
    # R stays zero for a word that no labelled text has, so training can leave that word out.
    parts = [data] if schedule.validation is None else [data, schedule.validation]
    columns = np.unique(np.concatenate([[0], *(samples.matrix.indices for samples, _ in parts)]))
    data, *validation = [
        (replace(samples, matrix=samples.matrix[:, columns]), targets) for samples, targets in parts
    ]
    used_terms = {name: block[columns] for name, block in terms.items()}
    rng, weights = np.random.default_rng(recipe.seed), data[1].weights.mean(1).numpy()
    prior = fit_prior(data[0].totals(), used_terms, data[1].values.numpy(), rng, weights)

    def start(samples: Samples, targets: Targets) -> Trainer:
        return recipe.correlated(samples, targets, used_terms, prior)

    # An LSTM's step costs ten times an MLP's.
    n_splits = 2 if recipe.architecture.kind == "lstm" else len(schedule.splits)
    folds = _folds(
        start,
        data,
        replace(schedule, splits=schedule.splits[:n_splits], validation=next(iter(validation), None)),
    )
    trainer = folds[0].trainer if validation else start(*data)
    max_epochs = schedule.max_epochs or _epochs(trainer, steps=500, at_least=10)
    if folds:
        choice = stop_early(
            folds,
            max_epochs=max_epochs,
            patience=schedule.patience or _epochs(trainer, steps=60, at_least=3),
            min_epochs=_epochs(trainer, steps=60, at_least=1),  # before this, a dip in the loss is noise
            calibrated=True,
        )
        if not validation:
            _run(trainer, choice.epoch)
        _fold_calibration(trainer, choice)
        fitted = _chosen(trainer, choice)
    else:
        fitted = _run(trainer, max_epochs)
    fitted.prior = prior
    fitted.arrays["loadings"] = _fold_first_layer(trainer.network, terms, columns)
    return fitted


def _folds(start: Callable[[Samples, Targets], Trainer], data: Data, schedule: Schedule) -> list[Fold]:
    if schedule.validation is not None:
        return [Fold(start(*data), *schedule.validation)]

    def select(rows: NDArray[np.integer]) -> Data:
        return data[0].take(rows), data[1][rows]

    return [Fold(start(*select(train)), *select(held_out)) for train, held_out in schedule.splits]


def _epochs(trainer: Trainer, steps: int, at_least: int) -> int:
    """Progress goes by steps, and an epoch of few labels has only one or two."""
    return max(math.ceil(steps / trainer.steps_per_epoch), at_least)


def _run(trainer: Trainer, n_epochs: int) -> Fitted:
    history = [
        {"epoch": epoch, "train_loss": trainer.run_epoch()} | trainer.movement()
        for epoch in range(1, n_epochs + 1)
    ]
    return Fitted(trainer.network, history, n_epochs)


def _chosen(trainer: Trainer, choice: Choice) -> Fitted:
    return Fitted(trainer.network, choice.history, choice.epoch, choice.logits)


@torch.no_grad()
def _fold_calibration(trainer: Trainer, choice: Choice) -> None:
    head = trainer.network.head
    head.weight *= choice.calibration.stretch
    head.bias.copy_(choice.calibration.apply(head.bias, trainer.targets.base_logits().to(head.bias)))


@torch.no_grad()
def _fold_first_layer(network: Network, terms: Mapping[str, NDArray], columns: NDArray) -> NDArray:
    """Replace the first layer by W = R + AΨᵀ over all words, and return A."""
    assert isinstance(network.first, CorrelatedLinear)
    residual, loadings, bias = (part.cpu() for part in network.first.unfolded())
    folded = SparseLinear(network.architecture.n_features, len(bias))
    for block, rows in zip(
        terms.values(), loadings.split(list(network.first.term_sizes.values()) or 1), strict=False
    ):
        folded.weight.addmm_(torch.from_numpy(block).to(rows), rows)
    folded.weight[columns] += residual
    folded.bias.copy_(bias)
    network.first = folded.to(network.head.weight.device)
    return loadings.T.numpy()
