"""Documents → the sparse rows that a network reads."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from ldareg_core.text.documents import Documents, count_matrix
from ldareg_core.text.phrases import choose_phrases, phrase_limit, phrase_rows, spell_phrases
from ldareg_core.text.word_order import WordOrder

WEIGHTINGS = ("tfidf", "counts", "binary")


@dataclass(frozen=True)
class Features:
    vocabulary: Sequence[str]
    weighting: str
    idf: NDArray[np.float32]
    n_steps: int | None = None  # rows per document for a sequence model; None for one bag
    phrases: NDArray[np.int64] = field(default_factory=lambda: np.empty(0, np.int64))  # their keys
    ignored: Sequence[str] = ()  # the words of topics that are switched off

    @cached_property
    def index(self) -> dict[str, int]:
        return {word: column for column, word in enumerate(self.vocabulary)}

    @cached_property
    def word_order(self) -> WordOrder:
        return WordOrder(self.vocabulary, np.exp(-self.idf), is_same_kind=True)

    @property
    def usage(self) -> tuple[NDArray, NDArray]:
        """The share of texts that hold each word, and its relative value in a row."""
        return np.exp(1 - self.idf), self.idf if self.weighting == "tfidf" else np.ones_like(self.idf)

    @cached_property
    def names(self) -> NDArray:
        """Of the columns: the words, then the phrases."""
        return np.concatenate(
            [np.array(self.vocabulary, object), spell_phrases(self.phrases, self.vocabulary)]
        )

    @cached_property
    def _phrase_index(self) -> pd.Index:
        return pd.Index(self.phrases)

    def with_phrases(self, documents: Documents, n_outputs: int, min_count: int = 1) -> "Features":
        """With those of `documents` after its own."""
        documents = documents.without(set(self.ignored))
        found = choose_phrases(documents, documents.columns(self.index), min_count)
        extended = replace(self, phrases=pd.unique(np.r_[self.phrases, found])[: phrase_limit(n_outputs)])
        vars(extended)["index"] = self.index
        return extended

    def knows(self, matrix: sparse.csr_array) -> NDArray[np.bool_]:
        """Which of `transform`'s documents hold a known word. "!" and "?" are not enough."""
        marks = [self.index.get(mark, -1) for mark in "!?"]
        is_word = (matrix.indices < len(self.vocabulary)) & ~np.isin(matrix.indices, marks)
        return np.diff(np.concatenate([[0], np.cumsum(is_word)])[matrix.indptr[:: self.n_steps]]) > 0

    def transform(self, documents: Documents) -> sparse.csr_array:
        """One row per document, or `n_steps` rows that add up to that one."""
        documents = documents.without(set(self.ignored))
        columns, rows, counts = documents.columns(self.index), documents.rows, documents.token_counts
        totals = count_matrix(rows, columns, counts, (len(documents), len(self.vocabulary)))
        weighted = weigh(totals, self.weighting, self.idf)
        if len(self.phrases):
            return sparse.hstack(
                [weighted, phrase_rows(documents, columns, self._phrase_index)], format="csr"
            )
        if self.n_steps is None:
            return weighted
        steps = rows.astype(np.int64) * self.n_steps + self.n_steps - 1 - _fit_ages(documents, self.n_steps)
        known = columns >= 0
        steps, columns, rows, counts = steps[known], columns[known], rows[known], counts[known]
        if self.weighting != "counts" and len(rows):
            counts = counts * weighted[rows, columns] / totals[rows, columns]
        return count_matrix(steps, columns, counts, (len(documents) * self.n_steps, len(self.vocabulary)))


def fit_features(
    documents: Documents,
    weighting: str,
    max_steps: int | None,
    corpus_words: Sequence[str] = (),
    corpus_rates: NDArray | None = None,
    adds_words: bool = True,
) -> Features:
    """The corpus's words, in their order, followed by the other words of `documents` if it `adds_words`."""
    vocabulary = list(dict.fromkeys([*corpus_words, *(documents.words if adds_words else ())]))
    if not vocabulary:
        raise ValueError("No training text holds a word.")
    matrix = documents.matrix({word: column for column, word in enumerate(vocabulary)})
    spread = np.bincount(matrix.indices, minlength=len(vocabulary))
    rates = (spread + 1) / (len(documents) + 1)
    if corpus_rates is not None:
        # The corpus knows rare words better, but must not make the task's own boilerplate look rare.
        columns = np.flatnonzero(corpus_rates)
        rates[columns] = np.maximum(corpus_rates[columns], (spread[columns] - 1) / len(documents))
    n_steps = None if max_steps is None else min(max_steps, int(documents.token_ages.max(initial=0)) + 1)
    return Features(vocabulary, weighting, inverse_frequency(rates), n_steps)


def inverse_frequency(document_rates: NDArray) -> NDArray[np.float32]:
    return (1 - np.log(document_rates)).astype(np.float32)


def weigh(counts: sparse.csr_array, weighting: str, idf: NDArray) -> sparse.csr_array:
    """Counts as they are, as presence, or as sublinear TF-IDF in rows of unit length."""
    values = counts.data
    if weighting == "binary":
        values = np.sign(values)
    elif weighting == "tfidf":
        values = np.minimum(values, 1 + np.log(np.maximum(values, 1))) * idf[counts.indices]
        rows = np.repeat(np.arange(counts.shape[0]), np.diff(counts.indptr))
        values /= np.sqrt(np.bincount(rows, values * values)).clip(min=1e-12)[rows]
    return sparse.csr_array((values, counts.indices, counts.indptr), shape=counts.shape)


def round_randomly(expected: sparse.csr_array, rng: np.random.Generator) -> sparse.csr_array:
    """Whole counts with `expected` as their means."""
    rounded = np.floor(expected.data + rng.random(expected.nnz)).astype(np.float32)
    sampled = sparse.csr_array((rounded, expected.indices, expected.indptr), expected.shape, copy=True)
    sampled.eliminate_zeros()
    return sampled


def _fit_ages(documents: Documents, n_steps: int) -> NDArray:
    """A document with too many steps has its neighbouring steps merged, so that no word is dropped."""
    ages, rows = documents.token_ages.astype(np.int64), documents.rows
    lengths = np.full(len(documents), n_steps)
    np.maximum.at(lengths, rows, ages + 1)
    return ages * n_steps // lengths[rows]
