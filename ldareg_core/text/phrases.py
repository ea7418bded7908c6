"""Phrases: a word with the one before it, or with the start of its text."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from ldareg_core.text.documents import Documents, count_matrix

START = "(start)"  # as in the phrase "(start) how"
MAX_PHRASES, _MAX_WEIGHTS = 100_000, 1_000_000  # a model has a weight for each phrase and output
_SHIFT = 32  # a phrase's key is (first word's column + 1) << _SHIFT | second word's column


def phrase_limit(n_outputs: int) -> int:
    return min(MAX_PHRASES, _MAX_WEIGHTS // n_outputs)


def choose_phrases(documents: Documents, columns: NDArray, min_count: int) -> NDArray[np.int64]:
    """Their keys, commonest first. `columns` gives each token's word, or -1 for an unknown one."""
    ids, keys = pd.factorize(_keys(documents, columns)[1])
    counts = np.bincount(ids)
    return keys[np.argsort(-counts, kind="stable")[: (counts >= min_count).sum()]]


def phrase_rows(documents: Documents, columns: NDArray, phrases: pd.Index) -> sparse.csr_array:
    """Which of the `phrases` each text has, over the root of its length. Counts and events have none."""
    rows, keys = _keys(documents, columns)
    shape = len(documents), len(phrases)
    matrix = count_matrix(rows, phrases.get_indexer(keys), np.ones(len(rows), np.float32), shape)
    lengths = np.diff(documents.offsets).repeat(np.diff(matrix.indptr))
    matrix.data[:] = lengths**-0.5
    return matrix


def spell_phrases(keys: NDArray, vocabulary: Sequence[str]) -> NDArray:
    firsts, seconds = np.array([*vocabulary, START], dtype=object)[phrase_words(keys)].T
    return firsts + " " + seconds


def phrase_words(keys: NDArray) -> NDArray[np.int64]:
    """Phrases × 2: the columns of their words, with -1 for the start of a text."""
    return np.column_stack(np.divmod(keys, 1 << _SHIFT)) - [1, 0]


def _keys(documents: Documents, columns: NDArray) -> tuple[NDArray, NDArray]:
    """The document and the key of each phrase whose words are both known."""
    before = np.roll(columns, 1).astype(np.int64)
    is_known = (columns >= 0) & documents.is_text
    starts = documents.offsets[:-1][np.diff(documents.offsets) > 0]
    is_phrase = is_known & (before >= 0)
    before[starts], is_phrase[starts] = -1, is_known[starts]
    return documents.rows[is_phrase], ((before + 1) << _SHIFT | columns)[is_phrase]
