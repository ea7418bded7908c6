"""GloVe (Pennington, Socher and Manning 2014), trained with AdaGrad as its authors do."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ldareg_core.compiling import compiled

_CAP = 10.0  # x_max: the paper's 100 is for billions of tokens, and would mute most pairs here
_POWER, _RATE = 0.75, 0.05


def fit_glove(cooccurrences: sparse.csr_array, size: int, epochs: int, seed: int) -> NDArray[np.float32]:
    """Word plus context vectors, J×`size`."""
    tables = fit_tables(cooccurrences, size, epochs, seed)
    return tables[:, :, :size].sum(axis=0)


def fit_tables(cooccurrences: sparse.csr_array, size: int, epochs: int, seed: int) -> NDArray[np.float32]:
    """2×J×(size + 1): the word and the context vectors, each followed by its bias."""
    rng, cells = np.random.default_rng(seed), cooccurrences.tocoo()
    tables = (rng.random((2, cells.shape[0], size + 1), dtype=np.float32) - 0.5) / size
    squares = np.ones_like(tables)
    for _ in range(epochs):
        order = rng.permutation(cells.nnz)
        _epoch(cells.row[order], cells.col[order], cells.data[order], tables, squares)
    return tables


@compiled(fast_math=True)
def _epoch(rows: NDArray, columns: NDArray, counts: NDArray, tables: NDArray, squares: NDArray) -> None:
    size = tables.shape[2] - 1
    for cell in range(len(counts)):
        word, context = tables[0, rows[cell]], tables[1, columns[cell]]
        word_squares, context_squares = squares[0, rows[cell]], squares[1, columns[cell]]
        error = np.float32(word[size] + context[size] - np.log(counts[cell]))
        for d in range(size):
            error += word[d] * context[d]
        error *= np.float32(_RATE * min(counts[cell] / _CAP, 1.0) ** _POWER)
        for d in range(size):
            word_step, context_step = error * context[d], error * word[d]
            word[d] -= word_step / np.sqrt(word_squares[d])
            context[d] -= context_step / np.sqrt(context_squares[d])
            word_squares[d] += word_step * word_step
            context_squares[d] += context_step * context_step
        for vector, sums in ((word, word_squares), (context, context_squares)):
            vector[size] -= error / np.sqrt(sums[size])
            sums[size] += error * error
