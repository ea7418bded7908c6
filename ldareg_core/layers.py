"""`TopicLinear` and `TopicEmbedding`: the default prior as layers for your own PyTorch model."""

from collections.abc import Collection
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn
from torch.nn import functional as F

from ldareg_core.checks import check_integer, check_number, make_rng
from ldareg_core.nn.devices import plain_torch
from ldareg_core.nn.inputs import Bags, Samples
from ldareg_core.priors.correlated_layer import CorrelatedLinear
from ldareg_core.priors.evidence import PriorFit, fit_prior, input_blocks
from ldareg_core.text.documents import count_matrix
from ldareg_core.text.features import inverse_frequency, weigh
from ldareg_core.text.labels import Labels
from ldareg_core.topics.knowledge import basis_terms, padded
from ldareg_core.topics.model import Topics


class _TopicLayer(CorrelatedLinear):
    strength: Tensor

    def __init__(self, topics: Topics, n_rows: int, size: int, strength: float, terms: Any) -> None:
        check_number("strength", strength)
        super().__init__(padded(basis_terms(topics, terms), n_rows), n_rows, size)
        self.topics = topics
        self.register_buffer("strength", torch.tensor(float(strength)))

    @plain_torch()
    def fit_prior(self, inputs: Any, labels: Any, random_state: int = 0) -> PriorFit:
        """Before training, learn from all the training data how far to trust each kind of knowledge.

        Without this the corpus is trusted blindly, and a useless one does harm.
        """
        matrix = self._as_bags(inputs)
        labels = labels.cpu().numpy() if isinstance(labels, Tensor) else labels
        coding = Labels.fit(labels)
        targets = coding.outputs(coding.indicator(labels))
        if len(targets) != matrix.shape[0]:
            raise ValueError(f"There are {matrix.shape[0]} inputs, but {len(targets)} labels.")
        ends = np.cumsum(list(self.term_sizes.values()), dtype=int)
        blocks = dict(
            zip(self.term_sizes, np.split(self.basis.cpu().float().numpy(), ends, axis=1), strict=False)
        )
        prior = fit_prior(input_blocks(matrix, blocks), targets, make_rng(random_state))
        self.set_prior(prior, Samples(matrix))
        self.strength.fill_(prior.precision / (len(targets) if coding.is_softmax else targets.size))
        return prior

    def penalty(self) -> Tensor:
        """The Gaussian prior on the weights, to add to the mean loss."""
        return self.strength / 2 * self.squared_norm()

    def _as_bags(self, inputs: Any) -> sparse.csr_array:
        raise NotImplementedError

    def _tfidf(self, counts: sparse.csr_array) -> sparse.csr_array:
        rates = np.zeros(self.in_features)
        if (known := self.topics.document_rates) is not None:
            rates[: len(known)] = known
        return weigh(counts, "tfidf", inverse_frequency(rates.clip(min=rates[rates > 0].min(initial=1))))


class TopicLinear(_TopicLayer):
    """Stands in for `nn.Linear(len(topics.vocabulary), out_features)`, and gives like words like weights.

        layer = TopicLinear(topics, 128)
        x = layer.encode(texts)
        layer.fit_prior(x, labels)           # learn how far to trust the corpus
        loss = criterion(head(layer(x).sigmoid()), y) + layer.penalty()

    Inputs are dense or sparse tensors, or SciPy matrices. Leave the layer out of weight decay.
    """

    def __init__(
        self,
        topics: Topics,
        out_features: int,
        *,
        strength: float = 1e-4,
        terms: Collection[str] | None = None,
    ) -> None:
        check_integer("out_features", out_features)
        super().__init__(topics, len(topics.vocabulary), out_features, strength, terms)
        # The weights start at their prior's mean; the bias keeps a ReLU behind the layer from starting dead.
        nn.init.uniform_(self.bias, -0.1, 0.1)

    @plain_torch()
    def encode(self, texts: Any) -> Tensor:
        """Texts as a sparse tensor of TF-IDF rows over the topics' words. Batch it with `index_select`."""
        cells = self._tfidf(self.topics.count_matrix(texts)).tocoo()
        indices = torch.tensor(np.array(cells.coords), dtype=torch.long)
        rows = torch.sparse_coo_tensor(indices, cells.data, cells.shape, check_invariants=False)
        return rows.coalesce().to(self.weight)

    def forward(self, inputs: Any) -> Tensor:
        self._check_width(inputs)
        if isinstance(inputs, Tensor) and inputs.layout == torch.strided:
            return self._combine(
                inputs @ self.weight, self._standardize(inputs @ self.basis) @ self.loadings.T
            )
        return super().forward(Bags.from_matrix(inputs, self.weight))

    def fold(self) -> nn.Linear:
        """An ordinary layer that computes the same, and needs neither the topics nor this package."""
        linear = nn.Linear(self.in_features, self.out_features, device="meta")
        linear.weight = nn.Parameter(self.folded_weight().detach().T.contiguous())
        linear.bias = nn.Parameter(self.unfolded()[2])
        return linear

    def _as_bags(self, inputs: Any) -> sparse.csr_array:
        self._check_width(inputs)
        inputs = inputs.cpu() if isinstance(inputs, Tensor) else inputs
        bags = Bags.from_matrix(inputs, torch.empty(0, dtype=torch.float32))
        parts = (part.detach().numpy() for part in (bags.values, bags.indices, bags.offsets))
        return sparse.csr_array(tuple(parts), shape=tuple(inputs.shape))

    def _check_width(self, inputs: Any) -> None:
        if not (isinstance(inputs, Tensor) or sparse.issparse(inputs)):
            raise TypeError(
                f"Expected a tensor or a sparse matrix, got {type(inputs).__name__}. For texts, use encode()."
            )
        if inputs.shape[-1] != self.in_features:
            raise ValueError(
                f"Inputs need a column for each of {self.in_features} words, got {inputs.shape[-1]}."
            )


class TopicEmbedding(_TopicLayer):
    """Stands in for `nn.Embedding` before your own LSTM, CNN or Transformer. Like words get like vectors.

        embedding = TopicEmbedding(topics, 64)
        ids = embedding.encode(texts)
        embedding.fit_prior(ids, labels)     # learn how far to trust the corpus
        loss = criterion(model(embedding(ids)), y) + embedding.penalty()

    A word's id is its position in `topics.vocabulary`. For ids of your own, pass `topics.align(your_words)`
    and your `padding_idx`; by default, padding is one more id after the words. Leave the layer out of weight
    decay.
    """

    def __init__(
        self,
        topics: Topics,
        embedding_dim: int,
        *,
        padding_idx: int | None = None,
        strength: float = 1e-4,
        terms: Collection[str] | None = None,
    ) -> None:
        check_integer("embedding_dim", embedding_dim)
        n_words = len(topics.vocabulary)
        if padding_idx is not None and padding_idx not in range(n_words):
            raise ValueError(f"padding_idx must be one of the {n_words:,} ids, got {padding_idx!r}.")
        super().__init__(topics, n_words + (padding_idx is None), embedding_dim, strength, terms)
        self.num_embeddings, self.embedding_dim = self.in_features, embedding_dim
        self.padding_idx = n_words if padding_idx is None else padding_idx
        with torch.no_grad():
            self.weight.normal_(std=0.01)  # from exactly zero, a ReLU behind the layer would never learn
            self.basis[self.padding_idx] = self.weight[self.padding_idx] = 0
        self.bias.requires_grad_(False)  # an embedding has none

    def encode(self, texts: Any, max_length: int | None = None) -> Tensor:
        """A row of ids per text, padded at the end. Unknown words and those past `max_length` go."""
        documents = self.topics.read(texts)
        if not documents.is_text:
            raise ValueError("An embedding reads words in order, so give it texts or token lists.")
        columns = documents.columns(self.topics.word_index)
        rows, columns = documents.rows[columns >= 0], columns[columns >= 0]
        places = np.arange(len(rows)) - np.searchsorted(rows, rows)
        if max_length is None:
            max_length = int(places.max(initial=0)) + 1
        check_integer("max_length", max_length)
        ids, fits = np.full((len(documents), max_length), self.padding_idx), places < max_length
        ids[rows[fits], places[fits]] = columns[fits]
        return torch.from_numpy(ids).to(self.weight.device)

    def forward(self, ids: Any) -> Tensor:
        loadings = (self.basis_scale * self.loadings).T
        # Whichever is smaller is multiplied: the whole table, or the rows that these ids pick.
        is_many = ids.numel() > len(self.basis)
        shared = (
            F.embedding(ids, self.basis @ loadings) if is_many else F.embedding(ids, self.basis) @ loadings
        )
        return self.word_scale * F.embedding(ids, self.weight, self.padding_idx) + shared

    def fold(self) -> nn.Embedding:
        """An ordinary embedding that computes the same, and needs neither the topics nor this package."""
        return nn.Embedding.from_pretrained(
            self.folded_weight().detach(), freeze=False, padding_idx=self.padding_idx
        )

    def _as_bags(self, inputs: Any) -> sparse.csr_array:
        ids = inputs.cpu().numpy() if isinstance(inputs, Tensor) else np.asarray(inputs)
        if ids.ndim != 2 or ids.dtype.kind not in "iu" or not ((ids >= 0) & (ids < self.in_features)).all():
            raise ValueError(
                f"Expected a row of ids under {self.in_features:,} per text. For texts, use encode()."
            )
        rows, places = np.nonzero(ids != self.padding_idx)
        ones = np.ones(len(rows), np.float32)
        return self._tfidf(count_matrix(rows, ids[rows, places], ones, (len(ids), self.in_features)))
