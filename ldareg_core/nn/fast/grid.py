"""A grid's seeds, λ and α as one batched model, so that a GPU gets few large kernels and not many small."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor, nn
from torch.func import functional_call

from ldareg_core.nn.inputs import Bags, Samples
from ldareg_core.nn.likelihoods import Targets
from ldareg_core.nn.networks import MLP, SparseNetwork
from ldareg_core.nn.sparse import SparseLinear
from ldareg_core.nn.stopping import Choice, Fold, Stopper
from ldareg_core.nn.training import Trainer
from ldareg_core.nn.updates import Group, TorchUpdate
from ldareg_core.priors.paper import LDARegularizer


class Stacked(SparseNetwork):
    """R networks side by side. Their own parameters become views of these, and so train along."""

    def __init__(self, networks: Sequence[MLP]) -> None:
        super().__init__(networks[0].n_outputs)
        self._n_runs, self._template = len(networks), [deepcopy(networks[0]).to("meta")]  # a list hides it
        self._names = [name for name, _ in networks[0].named_parameters() if name != "first.weight"]
        self.others = nn.ParameterList(
            torch.stack([each.get_parameter(name).data for each in networks]) for name in self._names
        )
        wide = torch.stack([each.first.weight.data for each in networks], dim=1)  # (J, R, I)
        self.first = SparseLinear(0, 0)
        self.first.weight = nn.Parameter(wide.flatten(1))  # to the prior, one layer of R·I neurons
        for run, network in enumerate(networks):
            network.first.weight.data = wide[:, run]
            for name, stacked in zip(self._names, self.others, strict=True):
                network.get_parameter(name).data = stacked.data[run]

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
        shapes = {
            (
                m.network.architecture,
                m.steps_per_epoch,
                *((g.learning_rate, g.weight_decay) for g in m.update.groups),
            )
            for m in members
        }
        if (
            len(shapes) > 1
            or not isinstance(lead.network, MLP)
            or not all(isinstance(p, LDARegularizer) for p in self._priors)
        ):
            raise ValueError(
                "A grid takes MLPs under the paper's prior, alike in shape, rates and length of epoch."
            )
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
        values, weights = (
            torch.cat([*parts, torch.zeros_like(parts[0][:1])])
            for parts in ([m.targets.values for m in members], [m.targets.weights for m in members])
        )
        prior = LDARegularizer.side_by_side(self._priors, network.first.weight)
        targets = Targets(values, weights, lead.targets.softmax)
        super().__init__(network, TorchUpdate(groups), prior, samples, targets, lead.batch_size, lead.rng)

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
        weights = targets.weights * torch.tensor(scale.reshape(-1, 1))
        return order.ravel(), Targets(targets.values, weights, targets.softmax), order[0].size

    def run_epoch(self) -> float:
        """Returns the mean of the runs' losses."""
        loss = super().run_epoch() / len(self._members)
        assert isinstance(self.prior, LDARegularizer)
        for prior, theta in zip(self._priors, self.prior.theta.chunk(len(self._priors)), strict=True):
            prior.load_state_dict({"theta": theta, "n_steps": self.prior.n_steps})
        return loss


def stop_together(folds: Sequence[Fold], *, max_epochs: int, patience: int) -> list[Choice]:
    """`stop_early` for each fold on its own. The histories' training loss is the whole grid's."""
    grid = GridTrainer([fold.trainer for fold in folds])
    running = stoppers = [Stopper([fold], max_epochs=max_epochs, patience=patience) for fold in folds]
    while running:
        loss = grid.run_epoch()
        running = [stopper for stopper in running if stopper.goes_on(loss)]
    return [stopper.restore_best() for stopper in stoppers]
