"""The word embeddings of §7.5.2, trained on the corpus with every word deleted that is not a feature."""

from collections.abc import Sequence
from itertools import batched
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.preprocessing import normalize
from torch import Tensor

from ldareg_core.checks import check_gensim
from ldareg_core.nn.fitting import Job
from ldareg_core.nn.inputs import Bags
from ldareg_core.nn.sparse import SparseLinear
from ldareg_core.priors import L2Prior
from ldareg_core.running.cache import cached
from ldareg_core.studies.paper.glove import fit_glove
from ldareg_core.studies.paper.setup import Setup
from ldareg_core.text.documents import read_documents
from ldareg_core.text.tokenizer import Tokenizer
from ldareg_core.topics.model import Topics
from ldareg_core.topics.vectors import cooccurrences

_GENSIM = {
    "CBOW": ("Word2Vec", 0),
    "skip-gram": ("Word2Vec", 1),
    "fastText CBOW": ("FastText", 0),
    "fastText skip-gram": ("FastText", 1),
}
EMBEDDINGS = (*_GENSIM, "GloVe", "SKG-Topic-Add", "SKG-Topic-Concat")
_TOPIC_EPOCHS, _GLOVE_EPOCHS, _TOPIC_NEIGHBOURS = 10, 25, 20
_LONGEST_SENTENCE = 10_000  # gensim ignores the words after these


class FrozenVectors(L2Prior):
    """The first layer reads the mean of a text's word vectors, which are not trained."""

    table: Any = None  # a row per word

    def first_layer(self, job: Job) -> SparseLinear:
        # Centred and scaled so that the inputs have unit variance: no embedding loses for its scale.
        matrix = job.data[0].matrix
        inputs = normalize(matrix[np.flatnonzero(np.diff(matrix.indptr))[:5000]], "l1") @ self.table
        table = (self.table - inputs.mean(axis=0)) / np.sqrt(inputs.var(axis=0).mean())
        return _EmbeddedLinear(table, job.architecture.n_neurons)


class _EmbeddedLinear(SparseLinear):
    table: Tensor

    def __init__(self, table: NDArray, out_features: int) -> None:
        super().__init__(table.shape[1], out_features)
        self.register_buffer("table", torch.tensor(table, dtype=torch.float32))

    def _product(self, bags: Bags) -> Tensor:
        lengths = bags.times(self.table.new_ones(len(self.table), 1)).clamp(min=1e-12)
        words, places = bags.indices.unique(return_inverse=True)
        if len(words) < len(lengths):  # as in an LSTM's steps, where it is cheaper to project each word once
            return bags._replace(indices=places).times(self.table[words] @ self.weight) / lengths
        return bags.times(self.table) / lengths @ self.weight


def embedding(setup: Setup, name: str) -> NDArray[np.float32]:
    """A row per feature; zeros for a word that the corpus lacks."""
    trained = setup.only("corpus", "corpus_tokens", "embedding_size", "window", "embedding_epochs")
    if not name.startswith("SKG-Topic"):
        return _train(trained, name)
    ordinary, topical = _train(trained, "skip-gram"), _topic_skip_gram(setup.topics(), setup.embedding_size)
    return ordinary + topical if name.endswith("Add") else np.hstack([ordinary, topical])


@cached
def _train(setup: Setup, name: str) -> NDArray[np.float32]:
    vocabulary = setup.vocabulary()
    index = {word: column for column, word in enumerate(vocabulary)}
    sentences = [[word for word in document if word in index] for document in setup.documents()]
    if name != "GloVe":
        model, is_skip_gram = _GENSIM[name]
        # The default of two million hashed n-grams is meant for far larger vocabularies.
        options = {"bucket": 20 * len(vocabulary)} if model == "FastText" else {}
        return _gensim(
            model,
            [piece for sentence in sentences for piece in batched(sentence, _LONGEST_SENTENCE)],
            vocabulary,
            setup.embedding_size,
            epochs=setup.embedding_epochs,
            sg=is_skip_gram,
            window=setup.window,
            **options,
        )
    documents = read_documents(sentences, Tokenizer())
    closeness = 1 / np.arange(1, setup.window + 1)
    pairs = cooccurrences(
        documents.rows, documents.columns(index), len(vocabulary), closeness
    ).sorted_indices()
    return (
        fit_glove(pairs, setup.embedding_size, _GLOVE_EPOCHS, seed=0) * (np.diff(pairs.indptr) > 0)[:, None]
    )


@cached
def _topic_skip_gram(topics: Topics, size: int) -> NDArray[np.float32]:
    """Xu et al. (2016): skip-gram whose contexts are each word's nearest words by p(topic | word)."""
    sizes = np.ones(topics.n_topics) if topics.topic_totals is None else topics.topic_totals
    words = np.array(topics.vocabulary, dtype=object)[topics.in_corpus]
    profiles = normalize((topics.phi * sizes[:, None]).T[topics.in_corpus])
    pairs = []
    for row, profile in enumerate(profiles):
        nearest = np.argsort(-(profiles @ profile), kind="stable")[: _TOPIC_NEIGHBOURS + 1]
        pairs += [[words[row], words[other]] for other in nearest if other != row]
    shuffled = [pairs[n] for n in np.random.default_rng(0).permutation(len(pairs))]
    return _gensim(
        "Word2Vec", shuffled, topics.vocabulary, size, epochs=_TOPIC_EPOCHS, sg=1, window=1, sample=0
    )


def _gensim(
    model: str, sentences: Sequence[Sequence[str]], vocabulary: Sequence[str], size: int, **options: Any
) -> NDArray:
    check_gensim("Training word embeddings")
    from gensim import models

    # One worker, since gensim repeats itself only then.
    vectors = getattr(models, model)(
        sentences, vector_size=size, min_count=1, workers=1, seed=0, **options
    ).wv
    return np.array([vectors[word] if word in vectors else np.zeros(size) for word in vocabulary], np.float32)
