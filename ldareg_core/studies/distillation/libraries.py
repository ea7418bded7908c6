"""Other libraries' inference, loaded with a teacher's own parameters. Each gets its input ready-made."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import digamma

from ldareg_core.topics.model import Topics

# From a teacher to a function which takes counts, and returns the call to be timed.
Prepare = Callable[[sparse.csr_array], Callable[[], NDArray]]


def with_gensim(teacher: Topics) -> Prepare:
    from gensim.matutils import Sparse2Corpus
    from gensim.models import LdaModel

    model = LdaModel(
        num_topics=teacher.n_topics,
        id2word=dict(enumerate(teacher.vocabulary)),
        alpha=teacher.alpha,
        random_state=0,
    )
    model.state.sstats[:] = np.asarray(teacher.pseudo_counts) - model.eta
    model.sync_state()

    def prepare(counts: sparse.csr_array) -> Callable[[], NDArray]:
        corpus = list(Sparse2Corpus(sparse.csr_matrix(counts), documents_columns=False))
        return lambda: _normalized(model.inference(corpus)[0])

    return prepare


def with_sklearn(teacher: Topics) -> Prepare:
    from sklearn.decomposition import LatentDirichletAllocation

    counts, alpha = np.asarray(teacher.pseudo_counts), float(np.mean(np.asarray(teacher.alpha)))
    model = LatentDirichletAllocation(teacher.n_topics, max_iter=0).fit(counts[:1])
    model.components_, model.doc_topic_prior_ = counts, alpha  # its argument refuses an α above 1
    model.exp_dirichlet_component_ = np.exp(digamma(counts) - digamma(counts.sum(axis=1, keepdims=True)))
    return lambda documents: lambda: model.transform(documents)


def with_tomotopy(teacher: Topics) -> Prepare:
    import tomotopy

    words = np.array(teacher.vocabulary, dtype=object)
    model: Any = tomotopy.LDAModel(k=teacher.n_topics, alpha=np.asarray(teacher.alpha).tolist(), seed=0)
    model.add_doc(teacher.vocabulary)
    for word, counts in zip(words, np.asarray(teacher.pseudo_counts).T, strict=True):
        model.set_word_prior(word, counts.tolist())  # its only way to take topics from elsewhere
    model.train(0, workers=1)

    def prepare(counts: sparse.csr_array) -> Callable[[], NDArray]:
        cells = (slice(*bounds) for bounds in pairwise(counts.indptr))
        tokens = [
            np.repeat(words[counts.indices[row]], counts.data[row].astype(int)).tolist() for row in cells
        ]
        tokens = [each or [""] for each in tokens]  # an empty list aborts the process
        return lambda: _normalized(np.array(model.infer([model.make_doc(each) for each in tokens])[0]))

    return prepare


def _normalized(weights: NDArray) -> NDArray:
    return weights / weights.sum(axis=1, keepdims=True)


LIBRARIES = {"gensim": with_gensim, "scikit-learn": with_sklearn, "tomotopy": with_tomotopy}
