"""Adam on a CPU, with the steps of the first layer's idle rows put off until those are next read."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ldareg_core.nn.fast import adam
from ldareg_core.nn.inputs import Bags
from ldareg_core.nn.sparse import SparseLinear
from ldareg_core.nn.updates import Group, Update

if TYPE_CHECKING:
    from ldareg_core.priors.base import Prior


class FastForm(NamedTuple):
    """What a prior's `fast_form()` returns, to say that its penalty is Σ l1 · |W| + l2/2 · Σ W².

    It counts only for the class that defines that method, so it never stands in for a subclass's own penalty.
    """

    l1: Tensor | float = 0.0  # for each weight, or for all
    l2: float = 0.0
    reads_weights: bool = False  # whether the prior's next step does, or changes the rates


def can_defer(first: SparseLinear, prior: "Prior") -> bool:
    return first.weight.is_cpu and not first.dense and "fast_form" in vars(type(prior))


class DeferredAdam(Update):
    """Exactly `TorchUpdate`, where the very first parameter is the sparse layer's J×I weight.

    A row outside the batch still gets its penalty and its moments' decay, but those steps need no data.
    So they wait until the row is next read, and then run in one go while it sits in the processor's cache.
    """

    def __init__(self, groups: Sequence[Group], prior: Any) -> None:
        self.groups, self._prior = groups, prior
        self._parameters = [parameter for group in groups for parameter in group.parameters]
        self._group_of = [group for group in groups for _ in group.parameters]
        self._n_steps = 0
        self._states: list[adam.State] = []
        self._product: NDArray = np.empty(0)  # the bags times the weights; each step reuses its memory

    def forward(self, network: Any, bags: Bags) -> Tensor:
        if not self._states:
            self._start(network)
        cells = bags.indices.numpy(), bags.offsets.numpy(), bags.values.numpy()
        self._form = self._prior.fast_form()
        self._arguments = self._row_arguments(self._form)
        self._rows, self._cells_by_row = adam.transpose(cells, len(self._reached))
        adam.catch_up(self._rows, *self._arguments)
        if len(self._product) != (n_bags := len(cells[1]) - 1):
            self._product_tensor = self._parameters[0].new_empty(n_bags, self._scratch.shape[1])
            self._product = self._product_tensor.numpy()
        adam.multiply(cells, self._states[0][0], self._product)
        return self._logits(network, bags, self._product_tensor)

    def step(self, logits: Tensor, gradient: Tensor) -> None:
        of_product, *others = self._gradients(logits, gradient)
        adam.step_rows(self._rows, self._cells_by_row, of_product, self._scratch, *self._arguments)
        for of_parameter, state, group in zip(others, self._states[1:], self._group_of[1:], strict=True):
            decay = float(self._form.l2 if group is self.groups[0] else group.weight_decay)
            adam.step_whole(of_parameter.reshape(1, -1), state, group.learning_rate, decay, self._n_steps)
        self._n_steps += 1
        if self._form.reads_weights:
            self.settle()

    def settle(self) -> None:
        if self._states:
            adam.catch_up(np.arange(len(self._reached)), *self._row_arguments(self._prior.fast_form()))

    def _logits(self, network: Any, bags: Bags, product: Tensor) -> Tensor:
        self._leaf = product.detach().requires_grad_()
        return network(bags._replace(product=self._leaf))

    def _gradients(self, logits: Tensor, gradient: Tensor) -> list[NDArray]:
        """That of the bags' product with the first parameter, and that of each other parameter."""
        gradients = torch.autograd.grad(logits, [self._leaf, *self._parameters[1:]], gradient)
        return [each.contiguous().numpy() for each in gradients]

    def _start(self, network: Any) -> None:
        first, *others = (parameter.detach() for parameter in self._parameters)
        views = [first, *(parameter.view(1, -1) for parameter in others)]
        self._states = [(view.numpy(), aligned_zeros(view), aligned_zeros(view)) for view in views]
        self._reached = np.zeros(len(first), np.int64)
        self._scratch, self._one_row = aligned_zeros(first[:1]), aligned_zeros(first[:1])

    def _row_arguments(self, form: FastForm) -> tuple[Any, ...]:
        if isinstance(form.l1, Tensor):
            rates = form.l1.numpy().T
        else:
            (rates := self._one_row).fill(form.l1)
        return (
            self._states[0],
            rates,
            self._reached,
            self.groups[0].learning_rate,
            float(form.l2),
            self._n_steps,
        )


def aligned_zeros(like: Tensor) -> NDArray:
    """torch aligns its memory to cache lines, which NumPy does not."""
    return torch.zeros_like(like).numpy()
