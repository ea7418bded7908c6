"""How a step changes the parameters. `fast.deferred` does the same sooner, where it can."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

import torch
from torch import Tensor

from ldareg_core.nn.inputs import Bags

if TYPE_CHECKING:
    from ldareg_core.priors.base import Prior


@dataclass(frozen=True)
class Group:
    parameters: Sequence[Tensor]
    learning_rate: float
    weight_decay: float = 0.0  # coupled: it is added to the gradient


class Update(Protocol):
    groups: Sequence[Group]

    def forward(self, network: Any, bags: Bags) -> Tensor:
        return network(bags)

    def step(self, logits: Tensor, gradient: Tensor) -> None:
        """`gradient` is that of the loss with respect to the `logits` of the last `forward`."""

    def settle(self) -> None:
        """Call before anything but the prior reads the weights."""
        return None


class TorchUpdate(Update):
    """Autograd and a torch optimiser, which work for any prior on any device."""

    def __init__(
        self, groups: Sequence[Group], prior: "Prior | None" = None, optimizer: Any = torch.optim.Adam
    ) -> None:
        self.groups, self._prior = groups, prior
        self._optimizer = optimizer(
            [{"params": g.parameters, "lr": g.learning_rate, "weight_decay": g.weight_decay} for g in groups],
            fused=True,
        )

    def step(self, logits: Tensor, gradient: Tensor) -> None:
        self._optimizer.zero_grad()
        logits.backward(gradient)
        if self._prior is not None:
            penalty = self._prior.penalty()
            if not (isinstance(penalty, Tensor) and penalty.numel() == 1 and penalty.requires_grad):
                raise TypeError("penalty() must return one number, computed by torch from self.weight.")
            penalty.backward()
        self._optimizer.step()

    def set_pace(self, pace: float) -> None:
        """Scale every learning rate."""
        for options, group in zip(self._optimizer.param_groups, self.groups, strict=True):
            options["lr"] = pace * group.learning_rate
