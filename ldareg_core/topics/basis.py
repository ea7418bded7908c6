"""Ψ: the description of each word under which the correlated prior ties weights together."""

from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

from ldareg_core.checks import check_choice
from ldareg_core.topics.model import Topics

TERMS = ("topics", "vectors")


def basis_terms(topics: Topics, terms: Collection[str] = TERMS) -> dict[str, NDArray[np.float32]]:
    """Ψ's blocks of columns, each with a row per word of the vocabulary."""
    if isinstance(terms, str):
        terms = [terms]
    for term in terms:
        check_choice("term", term, TERMS)
    blocks = {}
    if "topics" in terms:
        chains = [standardize_rows(_root_topic_shares(chain)) for chain in topics.chains]
        blocks["topics"] = np.hstack(chains) / np.float32(len(chains) ** 0.5)
    if "vectors" in terms and topics.vectors is not None and topics.vectors.shape[1]:
        blocks["vectors"] = standardize_rows(topics.vectors)
    return blocks


def _root_topic_shares(chain: Topics) -> NDArray:
    """√p(topic | word), J×K, with all topics equally likely beforehand."""
    return (np.sqrt(chain.phi / np.maximum(chain.phi.sum(axis=0), 1e-300)) * chain.in_corpus).T


def standardize_rows(vectors: NDArray) -> NDArray[np.float32]:
    """Unit rows about the mean row. Rows of zeros, the words that the corpus lacks, stay zeros."""
    known = vectors.any(axis=1, keepdims=True)
    centred = (vectors - vectors.sum(axis=0) / max(known.sum(), 1)) * known
    return (centred / np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 1e-6)).astype(np.float32)
