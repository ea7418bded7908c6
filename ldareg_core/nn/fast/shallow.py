"""The one-layer MLP without autograd, whose bookkeeping takes longer than a small head's arithmetic."""

from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ldareg_core.compiling import compiled
from ldareg_core.nn.fast.deferred import DeferredAdam, aligned_zeros
from ldareg_core.nn.inputs import Bags
from ldareg_core.nn.networks import MLP, Network
from ldareg_core.nn.sparse import SparseLinear

if TYPE_CHECKING:
    from ldareg_core.priors.base import Prior

_MOST_HEAD_WEIGHTS = 2**14  # beyond that, torch's matrix products make up for its overhead


def is_shallow(network: Network, prior: "Prior") -> bool:
    is_plain = type(network) is MLP and network.second is None and type(network.first) is SparseLinear
    return is_plain and network.head.weight.numel() <= _MOST_HEAD_WEIGHTS and not prior.trainable()


class ShallowAdam(DeferredAdam):
    """Exactly `DeferredAdam`, for a network that `is_shallow`. The loss's gradient is still the caller's."""

    def _start(self, network: Any) -> None:
        super()._start(network)
        self._bias = network.first.bias.detach()
        self._head = network.head.weight.detach().numpy(), network.head.bias.detach().numpy()
        of = {parameter: aligned_zeros(parameter) for parameter in self._parameters[1:]}
        self._of_others = list(of.values())
        self._of_layers = of[network.first.bias], of[network.head.weight], of[network.head.bias]

    def _logits(self, network: Any, bags: Bags, product: Tensor) -> Tensor:
        product.add_(self._bias).sigmoid_()
        return torch.from_numpy(_apply_head(self._product, *self._head))

    def _gradients(self, logits: Tensor, gradient: Tensor) -> list[NDArray]:
        _go_back(gradient.numpy(), self._product, self._head[0], self._scratch, *self._of_layers)
        return [self._product, *self._of_others]


@compiled(fast_math=True)
def _apply_head(hidden: NDArray, weight: NDArray, bias: NDArray) -> NDArray:
    logits = np.empty((len(hidden), len(weight)), hidden.dtype)
    for sample in range(len(hidden)):
        for output in range(len(weight)):
            total = bias[output]
            for i in range(hidden.shape[1]):
                total += hidden[sample, i] * weight[output, i]
            logits[sample, output] = total
    return logits


@compiled(fast_math=True)
def _go_back(
    of_logits: NDArray,
    hidden: NDArray,
    weight: NDArray,
    of_hidden: NDArray,
    of_first_bias: NDArray,
    of_weight: NDArray,
    of_bias: NDArray,
) -> None:
    """Fills in the gradients. That of the first layer's outputs takes the place of `hidden`."""
    of_first_bias.fill(0)
    of_weight.fill(0)
    of_bias.fill(0)
    for sample in range(len(hidden)):
        of_hidden.fill(0)
        for output in range(len(weight)):
            slope = of_logits[sample, output]
            of_bias[output] += slope
            for i in range(hidden.shape[1]):
                of_hidden[0, i] += slope * weight[output, i]
                of_weight[output, i] += slope * hidden[sample, i]
        for i in range(hidden.shape[1]):
            active = hidden[sample, i]
            hidden[sample, i] = of_hidden[0, i] * (active - active * active)  # the slope of a sigmoid
            of_first_bias[i] += hidden[sample, i]
