"""Which topics each of a model's words and phrases belongs to. Neurons and explanations both go by this."""

from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

from ldareg_core.text.features import Features
from ldareg_core.text.filler import find_filler
from ldareg_core.text.phrases import phrase_words
from ldareg_core.topics.model import Topics


def filler_words(features: Features, topics: Topics | None) -> NDArray[np.bool_]:
    """For each of the model's words, and last for the start of a text."""
    of_corpus = np.empty(0, bool) if topics is None else topics.is_filler
    return np.concatenate([of_corpus, find_filler(features.vocabulary[len(of_corpus) :]), [True]])


def words_in(features: Features, columns: NDArray) -> NDArray[np.int64]:
    """Columns × 2: a phrase's two words, or a word twice. The start of a text is -1."""
    n_words = len(features.vocabulary)
    words = np.column_stack([columns, columns]).astype(np.int64)
    words[columns >= n_words] = phrase_words(features.phrases[columns[columns >= n_words] - n_words])
    return words


class Membership:
    """Each word is shared out among the topics of one `level`, by p(topic | word).

    Filler, and the words that the corpus lacks, are in no topic. A phrase goes with those of its words that
    are in one. `finer` topics take their own shares first, and those `switched_off` get none.
    """

    def __init__(
        self,
        features: Features,
        topics: Topics,
        level: NDArray,
        switched_off: Collection[int] = (),
        finer: Collection[int] = (),
    ) -> None:
        tree, self._features = topics.tree, features
        off = tree.branches(switched_off)
        level, named = (np.array([k for k in ids if k not in off], int) for ids in (level, finer))
        claims, shares = tree.shares(named), tree.shares(level)
        claims /= claims.sum(axis=1, keepdims=True).clip(min=1)
        shares *= (1 - claims.sum(axis=1, keepdims=True)) / shares.sum(axis=1, keepdims=True).clip(min=1e-30)
        self.topics = np.concatenate([level, named])
        self._of_words = np.zeros((len(features.vocabulary) + 1, len(self.topics)), np.float32)
        self._of_words[: len(shares)] = np.hstack([shares, claims]) * ~topics.is_filler[:, None]

    def of(self, columns: NDArray) -> NDArray[np.float32]:
        """Columns × `topics`. A row adds up to 1, or to 0."""
        first, second = words_in(self._features, columns).T
        shares = self._of_words[first] + self._of_words[second]
        return shares / shares.sum(axis=1, keepdims=True).clip(min=0.5)
