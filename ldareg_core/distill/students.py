"""Networks that learn a topic model's θ(d) from term frequencies (Zhang, Luo and Wang 2015)."""

from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from ldareg_core.nn.inputs import Bags
from ldareg_core.nn.networks import SparseNetwork
from ldareg_core.nn.sparse import SparseLinear

PUBLISHED = {"dnn-2l": (2,), "dnn-3l": (3, 2)}  # the hidden layers' sizes, in multiples of K
# Where `Unrolled` starts: lift, threshold, threshold by length, damping, momentum, floor.
_KNOBS = (0.02, 0.8, 0.1, 0.3, 0.5, 0.02)


class DNN(SparseNetwork):
    """The paper's: tanh layers under a softmax."""

    def __init__(self, kind: str, n_words: int, n_topics: int, generator: torch.Generator) -> None:
        super().__init__(n_topics)
        sizes = [multiple * n_topics for multiple in (*PUBLISHED[kind], 1)]
        self.first = SparseLinear(n_words, sizes[0])
        self.later = nn.ModuleList(nn.utils.skip_init(nn.Linear, *pair) for pair in pairwise(sizes))
        for layer in (self.first, *self.later):
            # The paper names no start. A small first layer gave the lowest KL on development data.
            gain = 0.1 if layer is self.first else 1.0
            nn.init.xavier_uniform_(layer.get_parameter("weight"), gain, generator)
            nn.init.zeros_(layer.get_parameter("bias"))

    def layers(self, bags: Bags) -> list[Tensor]:
        """Each hidden layer's activations, then the logits."""
        outputs = [self.first(bags)]
        for layer in self.later:
            outputs[-1] = outputs[-1].tanh()
            outputs.append(layer(outputs[-1]))
        return outputs

    def forward(self, bags: Bags) -> Tensor:
        return self.layers(bags)[-1]


class Unrolled(SparseNetwork):
    """Ours: the first passes of variational inference as layers, each with a learned activation.

    Every layer shares a document's words out among the topics, through one sparse layer that holds the
    teacher's word factors. In place of exp ψ(γ), a rational function of each topic's share and of its growth
    since the last layer learns to anticipate where the teacher would end up.
    """

    word_weights: Tensor

    def __init__(self, factors: Tensor, word_weights: Tensor, n_layers: int) -> None:
        super().__init__(factors.shape[1])
        self.first = SparseLinear(*factors.shape).requires_grad_(False)
        self.first.weight.copy_(factors)
        self.register_buffer("word_weights", word_weights)
        self.log_knobs = nn.Parameter(torch.tensor(_KNOBS).log()[:, None].repeat(n_layers, 1, self.n_outputs))

    def forward(self, bags: Bags) -> Tensor:
        bags = bags._replace(values=bags.values * self.word_weights[bags.indices])
        now = self.first(bags)  # (batch, K), each topic's expected count
        before = even = now.mean(1, keepdim=True)
        for layer, (lift, threshold, by_length, damping, momentum, floor) in enumerate(self.log_knobs.exp()):
            kept = (now + lift).square() / (now + lift + threshold + by_length * even)
            weights = kept * (1 + momentum * (now + damping) / (before + damping)) + floor
            if layer + 1 < len(self.log_knobs):
                shares = bags.values / _WordProbabilities.apply(weights, self.first.weight, bags)
                before, now = now, weights * self.first(bags._replace(values=shares))
        return weights.log()


class _WordProbabilities(torch.autograd.Function):
    """For each cell, its bag's `weights` · its word's `factors`: the transpose of `Bags.times`."""

    @staticmethod
    def forward(context: Any, weights: Tensor, factors: Tensor, bags: Bags) -> Tensor:
        context.factors, context.bags = factors, bags
        # Autograd has this product as a kernel, which never builds the cells × K matrix.
        with torch.enable_grad():
            values = bags.values.detach().requires_grad_()
            return torch.autograd.grad(bags._replace(values=values).times(factors), values, weights)[0]

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return context.bags._replace(values=gradient).times(context.factors), None, None
