"""How a step changes the parameters: by a torch optimiser, or by Adam in compiled passes on the CPU."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ldareg_core.nn.fast import adam
from ldareg_core.nn.inputs import Bags
from ldareg_core.nn.sparse import SparseLinear
from ldareg_core.priors.paper import L1Penalty


@dataclass(frozen=True)
class Group:
    parameters: Sequence[Tensor]
    learning_rate: float
    weight_decay: float = 0.0  # coupled: it is added to the gradient


class Update(Protocol):
    groups: Sequence[Group]

    def read(self, bags: Bags, prior: L1Penalty | None) -> Bags:
        """Call before the forward pass, and give the network what it returns."""

    def step(self, bags: Bags, logits: Tensor, gradient: Tensor, prior: L1Penalty | None) -> None:
        """`gradient` is that of the loss with respect to `logits`."""

    def settle(self, prior: L1Penalty | None) -> None:
        """Call before anything else reads the weights, or changes the prior."""


def choose_update(first: SparseLinear, groups: Sequence[Group]) -> Update:
    """Adam, deferred where the first layer's rows are the input's features and lie on the CPU."""
    is_deferrable = first.weight.is_cpu and first.reads_rows
    return DeferredAdam(groups) if is_deferrable else TorchUpdate(groups)


class TorchUpdate:
    """The portable form: autograd's gradients and the prior's, then a torch optimiser."""

    def __init__(self, groups: Sequence[Group], optimizer: Any = torch.optim.Adam) -> None:
        self.groups = groups
        self._optimizer = optimizer(
            [{"params": g.parameters, "lr": g.learning_rate, "weight_decay": g.weight_decay} for g in groups],
            fused=True,
        )

    def read(self, bags: Bags, prior: L1Penalty | None) -> Bags:
        return bags

    def step(self, bags: Bags, logits: Tensor, gradient: Tensor, prior: L1Penalty | None) -> None:
        self._optimizer.zero_grad()
        logits.backward(gradient)
        if prior is not None:
            prior.add_gradient()
        self._optimizer.step()

    def settle(self, prior: L1Penalty | None) -> None:
        pass

    def set_pace(self, pace: float) -> None:
        """Scale every learning rate."""
        for options, group in zip(self._optimizer.param_groups, self.groups, strict=True):
            options["lr"] = pace * group.learning_rate


class DeferredAdam:
    """Exactly `TorchUpdate` with Adam, where the very first parameter is the sparse layer's J×I weight.

    A row outside the batch still gets its penalty and its moments' decay, but those steps need no data.
    So they wait until the row is next read, and then run in one go while it sits in the processor's cache.
    """

    def __init__(self, groups: Sequence[Group]) -> None:
        self.groups = groups
        self._parameters = [parameter for group in groups for parameter in group.parameters]
        self._group_of = [group for group in groups for _ in group.parameters]
        self._n_steps = 0
        self._states: list[tuple[NDArray, NDArray, NDArray]] = []

    def read(self, bags: Bags, prior: L1Penalty | None) -> Bags:
        if not self._states:
            self._start()
        self._cells = bags.indices.numpy(), bags.offsets.numpy(), bags.values.numpy()
        self._rows = self._row_arguments(prior)
        product = adam.read_rows(*self._cells, *self._rows)
        return bags._replace(product=torch.from_numpy(product).requires_grad_())

    def step(self, bags: Bags, logits: Tensor, gradient: Tensor, prior: L1Penalty | None) -> None:
        assert bags.product is not None
        of_product, *others = torch.autograd.grad(logits, [bags.product, *self._parameters[1:]], gradient)
        adam.step_rows(*self._cells, of_product.contiguous().numpy(), self._scratch, *self._rows)
        for of_parameter, state, group in zip(others, self._states[1:], self._group_of[1:], strict=True):
            adam.step_whole(
                of_parameter.numpy().ravel(), state, group.learning_rate, group.weight_decay, self._n_steps
            )
        self._n_steps += 1

    def settle(self, prior: L1Penalty | None) -> None:
        if self._states:
            adam.settle_rows(*self._row_arguments(prior))

    def _start(self) -> None:
        first, *others = (parameter.detach() for parameter in self._parameters)
        views = [first, *(parameter.view(1, -1) for parameter in others)]
        # torch aligns its memory to cache lines, which NumPy does not.
        self._states = [(v.numpy(), torch.zeros_like(v).numpy(), torch.zeros_like(v).numpy()) for v in views]
        self._reached = np.zeros(len(first), np.int64)  # the steps that each row has taken
        self._scratch = np.full(len(first), -1, np.int64)
        self._no_rates = torch.zeros_like(first[:1]).numpy()

    def _row_arguments(self, prior: L1Penalty | None) -> tuple[Any, ...]:
        rates, group = self._no_rates if prior is None else prior.rates().numpy(), self._group_of[0]
        return (
            self._states[0],
            rates,
            self._reached,
            group.learning_rate,
            group.weight_decay,
            self._n_steps,
        )
