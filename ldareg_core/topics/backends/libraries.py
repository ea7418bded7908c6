"""LDA by tomotopy and by gensim."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ldareg_core.checks import check_gensim
from ldareg_core.topics.backends.chain import Chain
from ldareg_core.topics.backends.gibbs import ETA, SWEEPS_PER_SAMPLE
from ldareg_core.topics.importing import tomotopy_counts


def fit_tomotopy(
    counts: sparse.csr_array, n_topics: int, n_iter: int, seed: int, report: Callable[[float], None]
) -> Chain:
    """The same model and schedule as `fit_gibbs`, by an independent library."""
    import tomotopy

    model = tomotopy.LDAModel(k=n_topics, eta=ETA, seed=seed)
    names = np.array([str(column) for column in range(counts.shape[1])], dtype=object)
    for start, stop in pairwise(counts.indptr):
        model.add_doc(names[np.repeat(counts.indices[start:stop], counts.data[start:stop])].tolist())
    total, n_samples = 0.0, 0
    for done in range(0, n_iter, SWEEPS_PER_SAMPLE):
        model.train(min(SWEEPS_PER_SAMPLE, n_iter - done), workers=1)
        if model.global_step > n_iter / 2:
            total, n_samples = total + tomotopy_counts(model), n_samples + 1
        report(model.global_step / n_iter)
    pseudo_counts = np.full((n_topics, counts.shape[1]), ETA)
    pseudo_counts[:, [int(name) for name in model.used_vocabs]] = total / n_samples
    return Chain(pseudo_counts, np.array(model.alpha))


def fit_gensim(
    counts: sparse.csr_array, n_topics: int, n_iter: int, seed: int, report: Callable[[float], None]
) -> Chain:
    """Online variational Bayes with a learned α, as the paper's authors ran it."""
    check_gensim("The paper's topic model")
    from gensim.matutils import Sparse2Corpus
    from gensim.models import LdaModel

    class ReportingModel(LdaModel):
        n_seen = 0

        def do_estep(self, chunk: list, state: object = None) -> NDArray:
            self.n_seen += len(chunk)
            report(self.n_seen / (n_iter * counts.shape[0]))
            return super().do_estep(chunk, state)

    model = ReportingModel(
        Sparse2Corpus(sparse.csr_matrix(counts), documents_columns=False),
        num_topics=n_topics,
        id2word={column: str(column) for column in range(counts.shape[1])},
        passes=n_iter,
        alpha="auto",
        eval_every=None,
        random_state=seed,
    )
    return Chain(model.state.get_lambda(), model.alpha)
