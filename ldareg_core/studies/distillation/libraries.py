"""Other libraries' inference, loaded with a teacher's own parameters, each with its own tokenizer."""

from collections.abc import Callable, Iterable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import digamma

from ldareg_core.checks import check_gensim
from ldareg_core.topics.model import Topics


class Runner(NamedTuple):
    on_counts: Callable[
        [sparse.csr_array], Callable[[], NDArray]
    ]  # converts them, and gives the call to time
    on_texts: Callable[[Iterable[str]], NDArray]


def with_gensim(teacher: Topics) -> Runner:
    check_gensim("This comparison")
    from gensim.corpora import Dictionary
    from gensim.matutils import Sparse2Corpus
    from gensim.models import LdaModel
    from gensim.utils import simple_preprocess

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

    words = Dictionary.from_corpus([], dict(enumerate(teacher.vocabulary)))
    return Runner(
        prepare,
        lambda texts: _normalized(model.inference([words.doc2bow(simple_preprocess(t)) for t in texts])[0]),
    )


def with_sklearn(teacher: Topics) -> Runner:
    from sklearn.decomposition import LatentDirichletAllocation
    from sklearn.feature_extraction.text import CountVectorizer

    counts, alpha = np.asarray(teacher.pseudo_counts), float(np.mean(np.asarray(teacher.alpha)))
    model = LatentDirichletAllocation(teacher.n_topics, max_iter=0).fit(counts[:1])
    model.components_, model.doc_topic_prior_ = counts, alpha  # its argument refuses an α above 1
    model.exp_dirichlet_component_ = np.exp(digamma(counts) - digamma(counts.sum(axis=1, keepdims=True)))
    vectorizer = CountVectorizer(vocabulary=teacher.vocabulary)
    return Runner(
        lambda rows: lambda: model.transform(rows), lambda texts: model.transform(vectorizer.transform(texts))
    )


def with_tomotopy(teacher: Topics) -> Runner:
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
        return lambda: _normalized(
            np.array(model.infer([model.make_doc(each) for each in tokens], workers=1)[0])
        )

    return Runner(
        prepare, lambda texts: prepare(teacher.count_matrix(texts))()
    )  # it has no tokenizer of its own


def _normalized(weights: NDArray) -> NDArray:
    return weights / weights.sum(axis=1, keepdims=True)


LIBRARIES = {"gensim": with_gensim, "scikit-learn": with_sklearn, "tomotopy": with_tomotopy}
