"""Gradients of a network's outputs with respect to its first layer."""

import numpy as np
import torch
from torch import Tensor

from ldareg_core.nn.devices import plain_torch
from ldareg_core.nn.inputs import Bags, Samples
from ldareg_core.nn.networks import Linear, Network
from ldareg_core.threads import follow_load

_NODES = (8, 32, 128, 512)
_TOLERANCE = 1e-4  # in logits


@torch.no_grad()
def pre_activations(network: Network, samples: Samples) -> Tensor:
    return network.first(Bags.from_matrix(samples.matrix, network.first.weight))


@plain_torch()
def mean_gradient(network: Network, samples: Samples, directions: Tensor) -> Tensor:
    """The mean of ∂(directions · logits)/∂z on the straight path from the empty input to each sample.

    z is the first layer's output, (samples · steps, I), and `directions` is (samples, C). Multiplied by any
    additive part of z − b, the result is that part's integrated gradient (Sundararajan et al. 2017).
    """
    if isinstance(network, Linear):
        return directions
    bias = network.first.bias.detach()
    path = (pre_activations(network, samples) - bias).unflatten(
        0, (len(directions), -1)
    )  # (samples, steps, I)

    def output(rows: Tensor, share: float) -> tuple[Tensor, Tensor]:
        follow_load()
        point = (bias + share * path[rows]).requires_grad_()
        with torch.enable_grad():
            logits = (network.head(network.encode(point.flatten(0, 1))) * directions[rows]).sum(1)
            return logits.detach(), torch.autograd.grad(logits.sum(), point)[0]

    pending = torch.arange(len(path), device=path.device)
    change, mean = output(pending, 1.0)[0] - output(pending, 0.0)[0], torch.zeros_like(path)
    # Gauss-Legendre quadrature, refined for the samples whose parts do not yet add up.
    for n_nodes in _NODES:
        mean[pending] = 0
        for node, weight in zip(*np.polynomial.legendre.leggauss(n_nodes), strict=True):
            mean[pending] += weight / 2 * output(pending, (node + 1) / 2)[1]
        gaps = (mean[pending] * path[pending]).sum((1, 2)) - change[pending]
        if not len(pending := pending[gaps.abs() > _TOLERANCE]):
            break
    return mean.flatten(0, 1)
