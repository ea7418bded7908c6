"""Word vectors from the corpus's co-occurrences, which stand beside the topics in Ψ."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from ldareg_core.topics.basis import standardize_rows

_DIMENSIONS = 128  # for each kind of context
_WINDOW = 10
_COMMON = 1e-4  # tokens of words more frequent than this are sampled, as in word2vec


def fit_vectors(
    counts: sparse.csr_array,
    tokens: tuple[NDArray, NDArray] | None,
    seed: int,
    report: Callable[[float], None],
) -> NDArray[np.float32]:
    """J×D vectors from shared documents and, given each token's row and column, from nearby words."""
    parts = [document_vectors(counts, _DIMENSIONS, seed)]
    report(0.3)
    if tokens is not None:
        parts.append(normalize(_from_windows(*tokens, counts.shape[1], seed)))
    report(1.0)
    return np.hstack([standardize_rows(part) for part in parts], dtype=np.float32)


def document_vectors(counts: sparse.csr_array, size: int, seed: int) -> NDArray:
    """LSA of word presence, with columns scaled as in correspondence analysis so that rare words count."""
    present = (counts > 0).astype(np.float32)
    idf = np.log((1 + counts.shape[0]) / (1 + present.sum(axis=0))) + 1
    weighted = normalize(present @ sparse.diags_array(idf, dtype=np.float32))
    scaled = weighted @ sparse.diags_array(np.maximum(weighted.sum(axis=0), 1e-12) ** -0.5)
    # The first component holds only how frequent a word is.
    return _row_factors(scaled.T.tocsr(), size + 1, seed)[:, 1:]


def _from_windows(rows: NDArray, columns: NDArray, n_words: int, seed: int) -> NDArray:
    """The SVD of positive PMI between nearby words (Levy, Goldberg and Dagan 2015)."""
    totals = np.bincount(columns, minlength=n_words)
    # However small the corpus, thin only words that are common in absolute terms too.
    chance = np.sqrt(max(_COMMON * len(columns), 10) / np.maximum(totals, 1))
    kept = np.random.default_rng(seed).random(len(columns)) < chance[columns]
    pairs = cooccurrences(rows[kept], columns[kept], n_words, 1 - np.arange(_WINDOW) / _WINDOW)
    word_totals = pairs.sum(axis=1)
    contexts = word_totals**0.75
    expected = np.repeat(word_totals, np.diff(pairs.indptr)) * contexts[pairs.indices] / contexts.sum()
    pairs.data = np.maximum(np.log(pairs.data / expected), 0)
    pairs.eliminate_zeros()
    return _row_factors(pairs, _DIMENSIONS, seed)


def cooccurrences(rows: NDArray, columns: NDArray, n_words: int, closeness: NDArray) -> sparse.csr_array:
    """J×J and symmetric. Two tokens of one document, d places apart, count `closeness[d - 1]`."""
    pairs = sparse.csr_array((n_words, n_words), dtype=np.float32)
    for distance, weight in enumerate(closeness, start=1):
        together = rows[distance:] == rows[:-distance]
        cells = columns[distance:][together], columns[:-distance][together]
        pairs += sparse.csr_array((np.full(together.sum(), weight, np.float32), cells), shape=pairs.shape)
    return (pairs + pairs.T).tocsr()


def _row_factors(matrix: sparse.csr_array, rank: int, seed: int) -> NDArray:
    left, values, _ = randomized_svd(matrix, min(rank, *matrix.shape), n_iter=4, random_state=seed)
    return left * values * (np.diff(matrix.indptr) > 0)[:, None]
