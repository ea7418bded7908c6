"""Word vectors from the corpus's co-occurrences, which stand beside the topics in Ψ."""

from collections.abc import Callable, Mapping

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from ldareg_core.compiling import compiled
from ldareg_core.text.documents import Documents
from ldareg_core.topics.knowledge import standardize_rows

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
    # Half precision is more than their accuracy, and halves a saved model.
    return np.hstack([standardize_rows(part) for part in parts]).astype(np.float16).astype(np.float32)


def document_vectors(counts: sparse.csr_array, size: int, seed: int) -> NDArray:
    """LSA of word presence, with columns scaled as in correspondence analysis so that rare words count."""
    present = (counts > 0).astype(np.float32)
    idf = np.log((1 + counts.shape[0]) / (1 + present.sum(axis=0))) + 1
    weighted = normalize(present @ sparse.diags_array(idf, dtype=np.float32))
    scaled = weighted @ sparse.diags_array(np.maximum(weighted.sum(axis=0), 1e-12) ** -0.5)
    # The first component holds only how frequent a word is.
    return _row_factors(scaled.T.tocsr(), size + 1, seed)[:, 1:]


def sample_for_windows(
    documents: Documents, index: Mapping[str, int], word_counts: NDArray, seed: int
) -> tuple[NDArray, NDArray]:
    """The row and column of each token that is kept once the common words are thinned."""
    # However small the corpus, thin only words that are common in absolute terms too.
    chance = np.sqrt(max(_COMMON * word_counts.sum(), 10) / np.maximum(word_counts, 1))
    columns = documents.columns(index)
    draws = np.random.default_rng(seed).random(len(columns), dtype=np.float32)
    kept = draws < np.append(chance, 0).astype(np.float32)[columns]  # unknown words are in column -1
    return documents.rows[kept], columns[kept]


def _from_windows(rows: NDArray, columns: NDArray, n_words: int, seed: int) -> NDArray:
    """The SVD of positive PMI between nearby words (Levy, Goldberg and Dagan 2015)."""
    pairs = cooccurrences(rows, columns, n_words, 1 - np.arange(_WINDOW) / _WINDOW)
    word_totals = pairs @ np.ones(n_words, np.float32)
    contexts = word_totals**0.75 / np.sum(word_totals**0.75).clip(min=1e-30)
    for word in np.flatnonzero(word_totals):  # in place, since this matrix is the fit's largest object
        cells = slice(*pairs.indptr[word : word + 2])
        ratios = pairs.data[cells] / (word_totals[word] * contexts[pairs.indices[cells]])
        pairs.data[cells] = np.log(np.maximum(ratios, 1))
    pairs.eliminate_zeros()
    return _row_factors(pairs, _DIMENSIONS, seed)


def cooccurrences(rows: NDArray, columns: NDArray, n_words: int, closeness: NDArray) -> sparse.csr_array:
    """J×J, symmetric, unsorted. Two tokens of one document, d places apart, count `closeness[d - 1]`."""
    by_word = sparse.csr_array(
        (np.ones(len(rows), bool), columns, np.arange(len(rows) + 1)), (len(rows), n_words)
    ).tocsc()
    data, indices, bounds = _sum_windows(rows, columns, by_word.indices, by_word.indptr, closeness)
    return sparse.csr_array(
        (data, indices, bounds.astype(sparse.get_index_dtype(maxval=len(data)))), (n_words, n_words)
    )


@compiled()
def _sum_windows(
    rows: NDArray, columns: NDArray, places: NDArray, starts: NDArray, closeness: NDArray
) -> tuple[NDArray, NDArray, NDArray]:
    """Word w stands at `places[starts[w]:starts[w + 1]]`."""
    n_words, reach = len(starts) - 1, len(closeness)
    room = np.minimum(np.diff(starts).astype(np.int64) * 2 * reach, n_words).sum()
    data, indices = np.empty(room, np.float32), np.empty(room, np.int32)  # pages left unused cost nothing
    bounds, sums, n_cells = np.zeros(n_words + 1, np.int64), np.zeros(n_words, np.float32), 0
    for word in range(n_words):
        for place in places[starts[word] : starts[word + 1]]:
            for other in range(max(place - reach, 0), min(place + reach + 1, len(rows))):
                if other != place and rows[other] == rows[place]:
                    if sums[columns[other]] == 0:
                        indices[n_cells] = columns[other]
                        n_cells += 1
                    sums[columns[other]] += closeness[abs(other - place) - 1]
        for cell in range(bounds[word], n_cells):
            data[cell], sums[indices[cell]] = sums[indices[cell]], 0
        bounds[word + 1] = n_cells
    return data[:n_cells], indices[:n_cells], bounds


def _row_factors(matrix: sparse.csr_array, rank: int, seed: int) -> NDArray:
    left, values, _ = randomized_svd(matrix, min(rank, *matrix.shape), n_iter=4, random_state=seed)
    return left * values * (np.diff(matrix.indptr) > 0)[:, None]
