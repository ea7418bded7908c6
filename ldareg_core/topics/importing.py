"""Reads other libraries' fitted models into the arguments of `Topics`. Each keeps its own word order."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ldareg_core.data.tokenizer import Tokenizer

_READING_OPTIONS = ("analyzer", "ngram_range", "preprocessor", "strip_accents", "token_pattern", "tokenizer")


def from_gensim(model: Any) -> dict[str, Any]:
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
    # Ours reads plain words much as scikit-learn does and, unlike its analyzer, can be saved.
    plain = type(vocabulary)()
    is_plain = all(getattr(vocabulary, name) == getattr(plain, name) for name in _READING_OPTIONS)
    tokenizer = Tokenizer(vocabulary.lowercase) if is_plain else vocabulary.build_analyzer()
    return _from_counts(model.components_, vocabulary.vocabulary_, model.doc_topic_prior_) | {
        "tokenizer": tokenizer
    }


def from_tomotopy(model: Any) -> dict[str, Any]:
    if not model.global_step:
        raise ValueError("Train the model before importing it.")
    return _from_counts(tomotopy_counts(model), list(model.used_vocabs), model.alpha) | {
        "word_counts": model.used_vocab_freq,
        "document_counts": model.used_vocab_df,
        "n_documents": len(model.docs),
    }


def tomotopy_counts(model: Any) -> NDArray:
    """Topic-word counts plus η, in the order of `model.used_vocabs`."""
    return np.array([model.get_topic_word_dist(topic, normalize=False) for topic in range(model.k)])


def _from_counts(counts: NDArray, words: Any, alpha: Any) -> dict[str, Any]:
    return {
        "phi": counts,
        "vocabulary": words,
        "alpha": alpha,
        "topic_totals": counts.sum(1, dtype=np.float64),
    }
