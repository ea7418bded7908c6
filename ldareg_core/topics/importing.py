"""Reads other libraries' fitted models into the arguments of `Topics`. Each keeps its own word order."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ldareg_core.text.tokenizer import Tokenizer

_READING_OPTIONS = ("analyzer", "ngram_range", "preprocessor", "strip_accents", "token_pattern", "tokenizer")


def from_gensim(model: Any) -> dict[str, Any]:
    if not hasattr(model, "state"):
        raise TypeError(f"Expected an LdaModel, got {type(model).__name__}. Use Topics(phi, vocabulary).")
    counts = model.state.get_lambda()
    words = [model.id2word[column] for column in range(counts.shape[1])]
    arguments = _from_counts(counts, words, model.alpha)
    dictionary = model.id2word
    if getattr(dictionary, "num_docs", 0):
        frequencies = [dictionary.dfs.get(column, 0) for column in range(len(words))]
        arguments |= {"document_counts": frequencies, "n_documents": dictionary.num_docs}
    return arguments


def from_sklearn(model: Any, vocabulary: Any) -> dict[str, Any]:
    if not hasattr(model, "components_"):
        raise ValueError("Fit the model before importing it.")
    if not hasattr(vocabulary, "build_analyzer"):
        return _from_counts(model.components_, vocabulary, model.doc_topic_prior_)
    # Unlike the vectorizer's own analyzer, a Tokenizer can be saved.
    plain = type(vocabulary)()
    is_plain = all(getattr(vocabulary, name) == getattr(plain, name) for name in _READING_OPTIONS)
    tokenizer = (
        Tokenizer(vocabulary.lowercase, vocabulary.get_stop_words() or (), "scikit-learn")
        if is_plain
        else vocabulary.build_analyzer()
    )
    words = list(vocabulary.get_feature_names_out())
    return _from_counts(model.components_, words, model.doc_topic_prior_) | {"tokenizer": tokenizer}


def from_tomotopy(model: Any) -> dict[str, Any]:
    if not model.global_step:
        raise ValueError("Train the model before importing it.")
    counts, alpha = tomotopy_counts(model), model.alpha
    if hasattr(model, "is_live_topic"):
        # Such a model learns its number of topics, and its α is for all of them together.
        sizes = np.array(model.get_count_by_topics())[_live_topics(model)]
        alpha = np.sum(alpha) * (sizes + 1) / (sizes + 1).sum()
    return _from_counts(counts, list(model.used_vocabs), alpha) | {
        "word_counts": model.used_vocab_freq,
        "document_counts": model.used_vocab_df,
        "n_documents": len(model.docs),
    }


def warn_of_unreadable_words(vocabulary: Sequence[str]) -> None:
    """Words that were split in another way, such as "new_york", would never match a text."""
    words, ids, offsets = Tokenizer().encode(vocabulary)
    lost = [
        word
        for word, a, b in zip(vocabulary, offsets, offsets[1:], strict=False)
        if b != a + 1 or words[ids[a]] != word
    ]
    if lost:
        warnings.warn(
            f"The default tokenizer never gives {len(lost):,} of the model's {len(vocabulary):,} words, "
            f"such as {lost[0]!r}. To read texts as the model's were read, pass tokenizer=.",
            stacklevel=4,
        )


def _live_topics(model: Any) -> list[int]:
    return [
        topic for topic in range(model.k) if not hasattr(model, "is_live_topic") or model.is_live_topic(topic)
    ]


def tomotopy_counts(model: Any) -> NDArray:
    """Topic-word counts plus η, in the order of `model.used_vocabs`."""
    return np.array([model.get_topic_word_dist(topic, normalize=False) for topic in _live_topics(model)])


def _from_counts(counts: NDArray, words: Any, alpha: Any) -> dict[str, Any]:
    return {
        "phi": counts,
        "vocabulary": words,
        "alpha": alpha,
        "word_counts": counts.sum(0, dtype=np.float64),
        "topic_totals": counts.sum(1, dtype=np.float64),
    }
