"""Ψ: what is known about each word, in named blocks. The default prior gives like words like weights."""

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from ldareg_core.checks import check_choice

if TYPE_CHECKING:
    from ldareg_core.topics.model import Topics

ENCODER = "encoder"  # the block of an encoder's word vectors


def basis_terms(topics: "Topics", terms: Collection[str] | None = None) -> dict[str, NDArray[np.float32]]:
    """Ψ's blocks, or those named by `terms`. Each has a row for each of the topics' words."""
    if terms is None:
        return dict(topics.basis)
    for term in (terms := [terms] if isinstance(terms, str) else terms):
        check_choice("term", term, ["phrases", "names", "topics", "vectors", *topics.knowledge, ENCODER])
    return {name: block for name, block in (topics.basis if len(terms) else {}).items() if name in terms}


def padded(terms: Mapping[str, NDArray], n_features: int) -> dict[str, NDArray]:
    """With a row of zeros for each further feature."""
    return {name: np.pad(block, ((0, n_features - len(block)), (0, 0))) for name, block in terms.items()}


def describe_words(topics: "Topics") -> dict[str, NDArray[np.float32]]:
    chains = [standardize_rows(_root_topic_shares(chain)) for chain in topics.chains]
    blocks = {"topics": np.ascontiguousarray(np.hstack(chains)) / np.float32(len(chains) ** 0.5)}
    if topics.vectors is not None and topics.vectors.shape[1]:
        blocks["vectors"] = standardize_rows(topics.vectors)
    return blocks | dict(topics.knowledge)


def _root_topic_shares(chain: "Topics") -> NDArray:
    """√p(topic | word), J×K, with all topics equally likely beforehand."""
    return (np.sqrt(chain.phi / np.maximum(chain.phi.sum(axis=0), 1e-300)) * chain.in_corpus).T


def standardize_rows(vectors: NDArray) -> NDArray[np.float32]:
    """Unit rows about the mean row. Rows of zeros, the words that the corpus lacks, stay zeros."""
    known = vectors.any(axis=1, keepdims=True)
    centred = (vectors - vectors.sum(axis=0) / max(known.sum(), 1)) * known
    return (centred / np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 1e-6)).astype(np.float32)
