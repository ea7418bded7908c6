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
        self._states: list[tuple[NDArray, NDArray, NDArray]] = []

    def read(self, bags: Bags) -> Bags:
        if not self._states:
            self._start()
        self._cells = bags.indices.numpy(), bags.offsets.numpy(), bags.values.numpy()
        self._form = self._prior.fast_form()
        self._rows = self._row_arguments(self._form)
        self._product = torch.from_numpy(adam.read_rows(*self._cells, *self._rows)).requires_grad_()
        return bags._replace(product=self._product)

    def step(self, logits: Tensor, gradient: Tensor) -> None:
        of_product, *others = torch.autograd.grad(logits, [self._product, *self._parameters[1:]], gradient)
        adam.step_rows(*self._cells, of_product.contiguous().numpy(), self._scratch, *self._rows)
        for of_parameter, state, group in zip(others, self._states[1:], self._group_of[1:], strict=True):
            decay = self._form.l2 if group is self.groups[0] else group.weight_decay
            adam.step_whole(
                of_parameter.numpy().ravel(), state, group.learning_rate, float(decay), self._n_steps
            )
        self._n_steps += 1
        if self._form.reads_weights:
            self.settle()

    def settle(self) -> None:
        if self._states:
            adam.settle_rows(*self._row_arguments(self._prior.fast_form()))

    def _start(self) -> None:
        first, *others = (parameter.detach() for parameter in self._parameters)
        views = [first, *(parameter.view(1, -1) for parameter in others)]
        # torch aligns its memory to cache lines, which NumPy does not.
        self._states = [(v.numpy(), torch.zeros_like(v).numpy(), torch.zeros_like(v).numpy()) for v in views]
        self._reached = np.zeros(len(first), np.int64)  # the steps that each row has taken
        self._scratch = np.full(len(first), -1, np.int64)
        self._one_row = torch.zeros_like(first[:1]).numpy()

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
