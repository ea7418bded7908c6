"""Counts a vocabulary's words in raw texts. It only adds speed: `Documents.matrix` gives the same."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from ldareg_core.compiling import compiled
from ldareg_core.memory import check_memory
from ldareg_core.text.scanning import scan
from ldareg_core.text.tokenizer import Tokenizer, TokenizerLike

_CHARACTERS_AT_A_TIME = 50_000  # so that the scan's arrays stay in the cache
_BYTES_PER_CHARACTER = 4


def can_count(texts: Any, tokenizer: TokenizerLike) -> bool:
    return (
        type(tokenizer) is Tokenizer
        and tokenizer.rules != "scikit-learn"
        and isinstance(texts, list | tuple | np.ndarray | pd.Series)
        and getattr(texts, "ndim", 1) == 1
        and len(texts) > 0
        and all(isinstance(text, str) for text in texts)
    )


class WordCounter:
    def __init__(self, vocabulary: Sequence[str], tokenizer: Tokenizer) -> None:
        self._normalize, self._n_words = tokenizer.normalize, len(vocabulary)
        tokens = scan(vocabulary)
        columns = np.repeat(np.arange(len(vocabulary)), np.diff(tokens.offsets))
        # No text has a token like "New York".
        lengths = np.array([0 if word in tokenizer.stop_words else len(word) for word in vocabulary])
        is_token = tokens.ends - tokens.starts == lengths[columns]
        self._table = _hash_table(tokens.fingerprints[is_token], columns[is_token], len(vocabulary))

    def __call__(self, texts: Sequence[str]) -> sparse.csr_array:
        """Texts × words."""
        texts, parts = list(texts), []
        sizes = np.cumsum([len(text) for text in texts])
        check_memory(sizes[-1] * _BYTES_PER_CHARACTER, "Counting these texts' words", "Pass fewer at a time.")
        cuts = np.flatnonzero(np.diff(sizes // _CHARACTERS_AT_A_TIME)) + 1
        for first, last in pairwise([0, *cuts.tolist(), len(texts)]):
            tokens = scan([self._normalize(text) for text in texts[first:last]])
            parts.append(_count(tokens.fingerprints, tokens.offsets, *self._table, self._n_words))
        counts, columns, lengths = map(np.concatenate, zip(*parts, strict=True))
        bounds = np.concatenate([[0], np.cumsum(lengths)]).astype(sparse.get_index_dtype(maxval=len(counts)))
        return sparse.csr_array((counts, columns, bounds), shape=(len(texts), self._n_words))


@compiled()
def _hash_table(fingerprints: NDArray, columns: NDArray, n_words: int) -> tuple[NDArray, NDArray]:
    """An empty slot has the column `n_words`. Most are empty, so that a search seldom takes a second step."""
    size = 2
    while size < 8 * n_words:
        size *= 2
    keys, values = np.zeros(size, np.uint64), np.full(size, n_words, np.uint32)
    for word in range(len(columns)):
        slot = _slot(keys, fingerprints[word])
        keys[slot], values[slot] = fingerprints[word], columns[word]
    return keys, values


@compiled()
def _slot(keys: NDArray, fingerprint: np.uint64) -> np.uint64:
    mask = np.uint64(len(keys) - 1)
    slot = fingerprint & mask
    while min(keys[slot], keys[slot] ^ fingerprint):  # neither empty nor a match, in one test
        slot = slot + np.uint64(1) & mask
    return slot


@compiled()
def _count(
    fingerprints: NDArray, offsets: NDArray, keys: NDArray, values: NDArray, n_words: int
) -> tuple[NDArray, NDArray, NDArray]:
    """Each text's counts and their columns in rising order, and how many it has."""
    counts, columns = np.empty(len(fingerprints), np.float32), np.empty(len(fingerprints), np.int32)
    lengths, n_cells, one = np.zeros(len(offsets) - 1, np.int64), 0, np.uint64(1)
    # A bit for each word that the text has puts them in order, sooner than sorting would.
    tally, bits = np.zeros(n_words + 1, np.int32), np.zeros(n_words // 64 + 1, np.uint64)
    for text in range(len(lengths)):
        for fingerprint in fingerprints[offsets[text] : offsets[text + 1]]:
            column = values[_slot(keys, fingerprint)]
            tally[column] += 1
            bits[column // np.uint64(64)] |= one << column % np.uint64(64)
        for group in range(len(bits)):
            left, bits[group] = bits[group], 0
            while left:
                word = 64 * group + math.frexp(np.float64(left & ~(left - one)))[1] - 1  # the lowest bit
                if word < n_words:
                    counts[n_cells], columns[n_cells] = tally[word], word
                    n_cells, lengths[text] = n_cells + 1, lengths[text] + 1
                tally[word], left = 0, left & left - one
    return counts[:n_cells].copy(), columns[:n_cells].copy(), lengths
