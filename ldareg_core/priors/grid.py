"""A grid's seeds, λ and α as one batched model, so that a GPU gets few large kernels and not many small."""

from collections import defaultdict
from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor, nn
from torch.func import functional_call

from ldareg_core.nn.devices import plain_torch
from ldareg_core.nn.fitting import Job
from ldareg_core.nn.inputs import Bags, Samples
from ldareg_core.nn.likelihoods import Targets
from ldareg_core.nn.networks import MLP, SparseNetwork
from ldareg_core.nn.sparse import SparseLinear
from ldareg_core.nn.stopping import Fitted, Stopper
from ldareg_core.nn.training import Trainer
from ldareg_core.nn.updates import Group, TorchUpdate
from ldareg_core.priors.base import Prior
from ldareg_core.priors.paper import PaperPrior


class Stacked(SparseNetwork):
    """R networks side by side. Their own parameters become views of these, and so train along."""

    def __init__(self, networks: Sequence[MLP]) -> None:
        super().__init__(networks[0].n_outputs)
        self._n_runs, self._template = len(networks), [_without_weights(networks[0])]  # a list hides it
        self._names = [name for name, _ in networks[0].named_parameters() if name != "first.weight"]
        self.others = nn.ParameterList(
            torch.stack([each.get_parameter(name).detach() for each in networks]) for name in self._names
        )
        wide = torch.stack([each.first.weight.detach() for each in networks], dim=1)  # (J, R, I)
        self.first = SparseLinear(0, 0)
        self.first.weight = nn.Parameter(wide.flatten(1))  # to the prior, one layer of R·I neurons
        for run, network in enumerate(networks):
            network.first.weight = nn.Parameter(wide[:, run])
            for name, stacked in zip(self._names, self.others, strict=True):
                layer, _, part = name.rpartition(".")
                setattr(network.get_submodule(layer), part, nn.Parameter(stacked.detach()[run]))

    def forward(self, bags: Bags) -> Tensor:
        """Run r has the r-th part of the bags, with feature j in column j·R + r."""
        rows = self.first.weight.view(len(self.first.weight) * self._n_runs, -1)

        def one(parameters: dict[str, Tensor], product: Tensor) -> Tensor:
            return functional_call(self._template[0], parameters, (bags._replace(product=product),))

        parameters = dict(zip(self._names, self.others, strict=True))
        return torch.vmap(one)(parameters, bags.times(rows).unflatten(0, (self._n_runs, -1))).flatten(0, 1)


class GridTrainer(Trainer):
    """Trains untrained MLPs under the paper's prior exactly as their own trainers would, all in each step.

    They must share their architecture, Φ, optimiser settings and number of steps per epoch.
    """

    def __init__(self, members: Sequence[Trainer]) -> None:
        self._members, n_runs, lead = members, len(members), members[0]
        self._priors: list[Any] = [member.prior for member in members]
        if not all(can_join(lead, member) for member in members):
            raise ValueError("A grid takes MLPs under the paper's prior, alike in all but λ, α, N and seed.")
        network = Stacked([member.network for member in members])
        first, later = lead.update.groups
        groups = [
            Group([network.first.weight], first.learning_rate, first.weight_decay),
            Group(list(network.others), later.learning_rate, later.weight_decay),
        ]
        width = lead.samples.matrix.shape[1] * n_runs
        matrices = [
            sparse.csr_array((m.data, m.indices * n_runs + run, m.indptr), (m.shape[0], width))
            for run, m in enumerate(member.samples.matrix for member in members)
        ]
        # One empty sample, of weight zero, pads the shorter batches.
        samples = Samples(
            sparse.vstack([*matrices, sparse.csr_array((1, width), dtype=np.float32)], format="csr")
        )
        targets = Targets.join([*(member.targets for member in members), lead.targets[:1]])
        targets.weights[-1] = 0
        prior = _side_by_side(self._priors, network.first)
        super().__init__(
            network, TorchUpdate(groups, prior), prior, samples, targets, lead.batch_size, lead.rng
        )

    def plan_epoch(self) -> tuple[NDArray, Targets, int]:
        plans, n_steps = [member.plan_epoch() for member in self._members], self._members[0].steps_per_epoch
        padding, start = len(self.samples) - 1, 0
        order = np.full((n_steps, len(plans), max(size for *_, size in plans)), padding)
        for run, (rows, _, size) in enumerate(plans):
            step, place = np.divmod(np.arange(len(rows)), size)
            order[step, run, place], start = start + rows, start + len(rows)
        # So that the mean over all rows has the gradient of the sum of each run's own mean.
        scale = np.broadcast_to(order[0].size / (order != padding).sum(axis=2, keepdims=True), order.shape)
        targets = self.targets[order.ravel()]
        weights = targets.weights * torch.tensor(scale.reshape(-1, 1), dtype=targets.weights.dtype)
        return order.ravel(), replace(targets, weights=weights), order[0].size

    def run_epoch(self) -> float:
        """Returns the mean of the runs' losses."""
        loss = super().run_epoch() / len(self._members)
        assert isinstance(self.prior, PaperPrior)
        for prior, theta in zip(self._priors, self.prior.theta.chunk(len(self._priors)), strict=True):
            prior.theta = theta
        return loss


def _without_weights(network: MLP) -> nn.Module:
    with torch.device("meta"):
        return network.architecture.build(SparseLinear(*network.first.weight.shape))


def can_join(lead: Trainer, other: Trainer) -> bool:
    def traits(trainer: Any) -> Any:
        rates = [(group.learning_rate, group.weight_decay) for group in trainer.update.groups]
        schedule = trainer.steps_per_epoch, trainer.prior.em_interval, trainer.prior.warmup_epochs
        return trainer.network.architecture, rates, schedule, trainer.prior.topics

    is_plain = all(isinstance(each.network, MLP) and type(each.prior) is PaperPrior for each in (lead, other))
    return is_plain and traits(lead) == traits(other)


def _side_by_side(priors: Sequence[PaperPrior], layer: SparseLinear) -> PaperPrior:
    """One prior for a layer that joins their neurons. Each neuron keeps its own λ, α and N."""
    joined = copy(priors[0])
    for name in ("strength", "alpha", "n_samples"):
        values = np.repeat([getattr(each, name) for each in priors], len(joined.theta))
        setattr(joined, name, torch.tensor(values[:, None], dtype=layer.weight.dtype).to(layer.weight))
    joined.layer = layer
    joined.start()
    return joined


@plain_torch()
def train_together(runs: Sequence[tuple[Prior, Job]]) -> list[Fitted]:
    """`prior.train(job)` for each. The histories' training loss is that of a whole batch of runs."""
    folds = [job.folds(partial(prior.trainer, job), 1)[0] for prior, job in runs]
    stoppers = [
        Stopper([fold], job.limits(prior.limits(fold.trainer.steps_per_epoch)))
        for fold, (prior, job) in zip(folds, runs, strict=True)
    ]
    batches = defaultdict(list)  # a seed's split may add a step, or drop a rare label
    for fold, stopper in zip(folds, stoppers, strict=True):
        batches[fold.trainer.steps_per_epoch, fold.trainer.network.architecture].append(
            (fold.trainer, stopper)
        )
    for batch in batches.values():
        grid, running = GridTrainer([trainer for trainer, _ in batch]), [stopper for _, stopper in batch]
        while running:
            loss = grid.run_epoch()
            running = [stopper for stopper in running if stopper.goes_on(loss)]
    return [stopper.restore_best() for stopper in stoppers]
