"""A bare count matrix does not say which word is where. Its frequencies can show that the order is wrong."""

import warnings
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

_N_COMMONEST, _MIN_WORDS = 20, 100
_SKEW = 3  # times as common as the median word, for a word to stand out
_MIN_CELLS, _MAX_CELLS = 100, 5000  # of a matrix, to judge it by
_LEAST_RANK = 0.72  # near 1 in the right order, and near 0.5 in a random one
_MESSAGE = (
    "This matrix's columns do not seem to follow topics.vocabulary: its commonest words would be rare ones. "
    "Pass the texts themselves, or a DataFrame with a column named for each word, or count with "
    "CountVectorizer(vocabulary=topics.vocabulary)."
)


class WordOrder:
    """Expects a matrix's commonest words to be common by `frequencies` too.

    That is safe if the frequencies come from the same kind of text, or if they have words such as "the",
    which are common on any subject. Otherwise a mismatch may be only a change of subject, and is a warning.
    """

    def __init__(self, words: Sequence[str], frequencies: NDArray, is_same_kind: bool) -> None:
        order = np.argsort(frequencies, kind="stable")
        ranked = frequencies[order]
        self._can_tell = len(words) >= _MIN_WORDS and ranked[-_N_COMMONEST] > _SKEW * np.median(ranked)
        self._ranks = np.searchsorted(ranked, frequencies) / len(ranked)
        # In any language, such words are short.
        self._is_safe = is_same_kind or np.median([len(words[n]) for n in order[-_N_COMMONEST:]]) <= 3

    def check(self, counts: sparse.csr_array) -> None:
        if not self._can_tell or counts.nnz < _MIN_CELLS:
            return
        columns, spread = np.unique(counts.indices[:_MAX_CELLS], return_counts=True)
        top = np.argsort(-spread, kind="stable")[:_N_COMMONEST]
        top = top[spread[top] >= _SKEW * np.median(spread)]
        if 2 * len(top) >= _N_COMMONEST and np.median(self._ranks[columns[top]]) < _LEAST_RANK:
            if self._is_safe:
                raise ValueError(_MESSAGE)
            warnings.warn(_MESSAGE, stacklevel=4)
