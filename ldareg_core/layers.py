"""`TopicLinear`: the correlated prior as a layer for your own PyTorch model."""

from collections.abc import Collection
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from ldareg_core.checks import check_integer, check_number, make_rng
from ldareg_core.nn.inputs import Bags, Samples
from ldareg_core.priors.correlated import CorrelatedLinear
from ldareg_core.priors.evidence import PriorFit, fit_prior
from ldareg_core.text.features import inverse_frequency, weigh
from ldareg_core.text.labels import Labels
from ldareg_core.threads import sharing_cores
from ldareg_core.topics.knowledge import TERMS, basis_terms
from ldareg_core.topics.model import Topics


class TopicLinear(CorrelatedLinear):
    """Stands in for `nn.Linear(len(topics.vocabulary), out_features)`, with weights W = R + AΨᵀ.

        layer = TopicLinear(topics, 128)
        x = layer.encode(texts)
        layer.fit_prior(x, labels)           # learn how far to trust the corpus
        loss = criterion(head(layer(x).sigmoid()), y) + layer.penalty()

    Inputs are dense or sparse tensors, or SciPy matrices. Leave the layer out of weight decay.
    """

    strength: Tensor

    def __init__(
        self, topics: Topics, out_features: int, *, strength: float = 1e-4, terms: Collection[str] = TERMS
    ) -> None:
        check_integer("out_features", out_features)
        check_number("strength", strength)
        super().__init__(basis_terms(topics, terms), len(topics.vocabulary), out_features)
        self.topics = topics
        self.register_buffer("strength", torch.tensor(float(strength)))
        # R and A start at their prior's mean; the bias keeps a ReLU behind the layer from starting dead.
        nn.init.uniform_(self.bias, -0.1, 0.1)

    def encode(self, texts: Any) -> Tensor:
        """Texts as a sparse tensor of TF-IDF rows over the topics' words. Batch it with `index_select`."""
        rates = self.topics.document_rates
        rates = (
            np.ones(self.in_features) if rates is None else np.where(rates > 0, rates, rates[rates > 0].min())
        )
        cells = weigh(self.topics.count_matrix(texts), "tfidf", inverse_frequency(rates)).tocoo()
        indices = torch.tensor(np.array(cells.coords), dtype=torch.long)
        rows = torch.sparse_coo_tensor(indices, cells.data, cells.shape, check_invariants=False)
        return rows.coalesce().to(self.weight)

    @sharing_cores()
    def fit_prior(self, inputs: Any, labels: Any, random_state: int = 0) -> PriorFit:
        """Before training, learn each term's variance and the strength from all the training data.

        Without this the corpus is trusted blindly, and a useless one does harm.
        """
        self._check_width(inputs)
        bags = Bags.from_matrix(inputs, torch.empty(0, dtype=torch.float32))
        parts = (part.detach().numpy() for part in (bags.values, bags.indices, bags.offsets))
        matrix = sparse.csr_array(tuple(parts), shape=tuple(inputs.shape))
        labels = labels.cpu().numpy() if isinstance(labels, Tensor) else labels
        coding = Labels.fit(labels)
        targets = coding.outputs(coding.indicator(labels))
        if len(targets) != matrix.shape[0]:
            raise ValueError(f"There are {matrix.shape[0]} inputs, but {len(targets)} labels.")
        blocks = np.split(
            self.basis.float().cpu().numpy(), np.cumsum(list(self.term_sizes.values()), dtype=int), axis=1
        )
        prior = fit_prior(
            matrix, dict(zip(self.term_sizes, blocks, strict=False)), targets, make_rng(random_state)
        )
        self.set_prior(prior, Samples(matrix))
        self.strength.fill_(prior.precision / (len(targets) if coding.is_softmax else targets.size))
        return prior

    def forward(self, inputs: Any) -> Tensor:
        self._check_width(inputs)
        if isinstance(inputs, Tensor) and inputs.layout == torch.strided:
            return self._combine(
                inputs @ self.weight, self._standardize(inputs @ self.basis) @ self.loadings.T
            )
        return super().forward(Bags.from_matrix(inputs, self.weight))

    def penalty(self) -> Tensor:
        """The Gaussian prior on R and A, to add to the mean loss."""
        return self.strength / 2 * (self.weight.square().sum() + self.loadings.square().sum())

    @torch.no_grad()
    def fold(self) -> nn.Linear:
        """An ordinary layer that computes the same, and needs neither Ψ nor this package."""
        residual, loadings, bias = self.unfolded()
        linear = nn.Linear(self.in_features, self.out_features, device="meta")
        linear.weight = nn.Parameter((residual + self.basis @ loadings).T.contiguous())
        linear.bias = nn.Parameter(bias)
        return linear

    def _check_width(self, inputs: Any) -> None:
        if not (isinstance(inputs, Tensor) or sparse.issparse(inputs)):
            raise TypeError(
                f"Expected a tensor or a sparse matrix, got {type(inputs).__name__}. For texts, use encode()."
            )
        if inputs.shape[-1] != self.in_features:
            raise ValueError(
                f"Inputs need a column for each of {self.in_features} words, got {inputs.shape[-1]}."
            )
