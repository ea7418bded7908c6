"""How a network's outputs are scored against the labels. A new kind of target is a new `Likelihood`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol, Self

import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F


class Likelihood(Protocol):
    """The gradient of its loss must be `mean(logits) − values`, as for every generalised linear model."""

    pseudo_count: float = 0.5  # which smooths the base rates

    def mean(self, logits: Tensor) -> Tensor:
        """The targets that these logits expect."""

    def link(self, means: Tensor) -> Tensor:
        """The inverse of `mean`."""

    def losses(self, logits: Tensor, values: Tensor) -> Tensor:
        """A row per sample, and a column for each term that is averaged."""

    def n_terms(self, n_outputs: int) -> int:
        return n_outputs

    def variance(self, means: Tensor) -> Tensor:
        """Of each target, which is also the loss's second derivative by its logit."""
        return means * (1 - means)

    def curvature(self, means: Tensor, directions: Tensor) -> Tensor:
        """The loss's second derivatives by the logits, times `directions`. The last axis is the outputs'."""
        return self.variance(means) * directions


class Sigmoids(Likelihood):
    """Each output says yes or no by itself: two classes, or several labels per sample."""

    def mean(self, logits: Tensor) -> Tensor:
        return logits.sigmoid()

    def link(self, means: Tensor) -> Tensor:
        return means.logit()

    def losses(self, logits: Tensor, values: Tensor) -> Tensor:
        return F.binary_cross_entropy_with_logits(logits, values, reduction="none")


class Softmax(Likelihood):
    """The outputs share one probability: one of many classes, or a mixture of topics."""

    def mean(self, logits: Tensor) -> Tensor:
        return logits.softmax(-1)

    def link(self, means: Tensor) -> Tensor:
        return means.log()

    def losses(self, logits: Tensor, values: Tensor) -> Tensor:
        return -(logits.log_softmax(-1) * values).sum(-1, keepdim=True)

    def n_terms(self, n_outputs: int) -> int:
        return 1

    def curvature(self, means: Tensor, directions: Tensor) -> Tensor:
        weighted = means * directions
        return weighted.addcmul_(means, weighted.sum(-1, keepdim=True), value=-1)


class Gaussian(Likelihood):
    """Each output is a number, which is observed with noise of variance 1."""

    pseudo_count = 0.0

    def mean(self, logits: Tensor) -> Tensor:
        return logits.clone()

    def link(self, means: Tensor) -> Tensor:
        return means

    def losses(self, logits: Tensor, values: Tensor) -> Tensor:
        return (logits - values).square() / 2

    def variance(self, means: Tensor) -> Tensor:
        return torch.ones_like(means)


def likelihood_for(is_softmax: bool) -> Likelihood:
    return Softmax() if is_softmax else Sigmoids()


@dataclass(frozen=True)
class Targets:
    values: Tensor  # (N, C): in [0, 1], or standardised numbers
    weights: Tensor  # (N, 1) or (N, C), with mean 1
    likelihood: Likelihood

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        values, weights = (
            torch.cat([part.values for part in parts]),
            torch.cat([part.weights for part in parts]),
        )
        return cls(values, weights, parts[0].likelihood)

    def __len__(self) -> int:
        return self.values.shape[0]

    def __getitem__(self, rows: slice | NDArray) -> "Targets":
        return Targets(self.values[rows], self.weights[rows], self.likelihood)

    def to(self, like: Tensor) -> "Targets":
        return replace(self, values=self.values.to(like), weights=self.weights.to(like))

    @property
    def n_terms(self) -> int:
        """C: how many terms the loss averages per sample."""
        return self.likelihood.n_terms(self.values.shape[1])

    def loss(self, logits: Tensor) -> Tensor:
        return (self.likelihood.losses(logits, self.values) * self.weights).mean()

    def gradient(self, logits: Tensor) -> Tensor:
        """Of `loss`, for detached logits. In closed form it costs a fraction of autograd's overhead."""
        return (
            self.likelihood.mean(logits).sub_(self.values).mul_(self.weights).div_(len(self) * self.n_terms)
        )

    def base_logits(self) -> Tensor:
        """The logits of the labels' smoothed frequencies."""
        counts = (self.values * self.weights).sum(0) + self.likelihood.pseudo_count
        return self.likelihood.link(counts / (self.weights.sum(0) + 1))
