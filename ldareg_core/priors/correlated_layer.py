"""The layer that the default prior trains: W = R + AΨᵀ, with R and A as its parameters."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from ldareg_core.nn.inputs import Bags, Samples
from ldareg_core.nn.sparse import SparseLinear
from ldareg_core.priors.evidence import PriorFit


class CorrelatedLinear(SparseLinear):
    """A sparse layer in which words with like rows in Ψ (`basis`, J×D) have correlated weights.

    `terms` holds Ψ's blocks of columns, each with its own prior variance. The parameters are stored in
    units of their prior's standard deviation, so that one weight decay serves them all:
    R = word_scale · weightᵀ and A = basis_scale · loadings.
    """

    basis: Tensor
    basis_scale: Tensor
    word_scale: Tensor
    center: Tensor

    def __init__(
        self, terms: Mapping[str, NDArray], in_features: int, out_features: int, *, dense: bool = False
    ) -> None:
        super().__init__(in_features, out_features, dense=dense)
        self.term_sizes = {name: block.shape[1] for name, block in terms.items()}
        basis = np.hstack([np.empty((in_features, 0)), *terms.values()], dtype=np.float32)
        self.loadings = nn.Parameter(torch.zeros(out_features, basis.shape[1]))
        self.register_buffer("basis", torch.from_numpy(basis).to(self.weight))
        self.register_buffer("basis_scale", torch.ones(basis.shape[1]))
        self.register_buffer("word_scale", torch.tensor(1.0))
        self.register_buffer("center", torch.zeros(basis.shape[1]))

    def set_prior(self, prior: PriorFit, samples: Samples) -> None:
        """Take each term's learned scale, and centre the topic inputs on `samples`."""
        self.word_scale.fill_(prior.scales["words"])
        scales = np.repeat([prior.scales[name] for name in self.term_sizes], list(self.term_sizes.values()))
        self.basis_scale.copy_(torch.from_numpy(scales).to(self.basis_scale.dtype))
        self.center.copy_(
            torch.from_numpy(samples.matrix.mean(axis=0)).to(self.basis.dtype).to(self.basis) @ self.basis
        )

    def with_projection(self, samples: Samples) -> Samples:
        """Compute XΨ once rather than in every epoch. For sequences it would outgrow the data."""
        if samples.n_steps > 1:
            return samples
        return replace(samples, projected=self._project(Bags.from_matrix(samples.matrix, self.basis)))

    def forward(self, bags: Bags) -> Tensor:
        projected = self._project(bags) if bags.projected is None else bags.projected
        return self._combine(self._product(bags), projected @ self.loadings.T)

    def _project(self, bags: Bags) -> Tensor:
        if not self.basis.numel():
            return self.basis.new_zeros(len(bags.offsets) - 1, 0)
        return self._standardize(bags.times(self.basis))

    def _standardize(self, projected: Tensor) -> Tensor:
        return (projected - self.center).mul_(self.basis_scale)

    def _combine(self, words: Tensor, topics: Tensor) -> Tensor:
        return torch.addcmul(topics + self.bias, self.word_scale, words)  # (..., I)

    def folded_weight(self) -> Tensor:
        """Wᵀ, with a row per word."""
        return self.word_scale * self.weight + self.basis @ (self.basis_scale * self.loadings).T

    def squared_norm(self) -> Tensor:
        return self.weight.square().sum() + self.loadings.square().sum()

    @torch.no_grad()
    def unfolded(self) -> tuple[Tensor, Tensor, Tensor]:
        """Rᵀ, Aᵀ and b, such that the layer computes x(Rᵀ + ΨAᵀ) + b."""
        loadings = (self.basis_scale * self.loadings).T
        return self.word_scale * self.weight, loadings, self.bias - self.center @ loadings
