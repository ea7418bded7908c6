"""Gaussian LDA (Das, Zaheer and Dyer 2015), by variational EM: a topic is a density over word vectors."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, sparse, special
from sklearn.cluster import kmeans_plusplus

from ldareg_core.topics.backends.chain import Chain
from ldareg_core.topics.inference import in_lanes, infer, over_documents, word_factors
from ldareg_core.topics.knowledge import standardize_rows
from ldareg_core.topics.vectors import document_vectors

_DIMENSIONS = 50
_PRIOR_SHARE = 0.05  # of a mean topic's tokens; with less, a topic shrinks onto one frequent word
_ROWS_AT_A_TIME = 500


def fit_gaussian(
    counts: sparse.csr_array, n_topics: int, n_iter: int, seed: int, report: Callable[[float], None]
) -> Chain:
    counts = counts.astype(np.float32)
    totals = counts.sum(axis=0, dtype=np.float64)
    vectors = standardize_rows(document_vectors(counts, _DIMENSIONS, seed)).astype(np.float64)
    if n_topics > np.count_nonzero(totals):
        raise ValueError(
            f"Gaussian LDA needs at least as many words as topics; the corpus has {np.count_nonzero(totals)}."
        )
    centres, _ = kmeans_plusplus(vectors, n_topics, sample_weight=totals, random_state=seed)
    assigned = special.softmax(10 * centres @ vectors.T, axis=0) * totals  # (K, J) expected counts
    alpha = np.full(n_topics, 0.1)
    for done in range(1, n_iter + 1):
        factors = word_factors(predictive_phi(vectors, assigned), None)
        assigned = _expected_counts(counts, factors, alpha)
        report(done / n_iter)
    return Chain(predictive_phi(vectors, assigned), alpha, is_counts=False)


def predictive_phi(vectors: NDArray, assigned: NDArray) -> NDArray:
    """Each topic's Student-t predictive under a normal-inverse-Wishart prior, normalised over the vocabulary.

    A density may exceed 1, which would turn the penalty of Eq. 6 negative.
    """
    n_dimensions, totals = vectors.shape[1], assigned.sum(axis=0)
    centred = vectors - np.average(vectors, axis=0, weights=totals)  # the prior's mean is then zero
    strength = _PRIOR_SHARE * totals.sum() / len(assigned)
    prior_scatter = strength * ((centred.T * totals) @ centred / totals.sum() + 1e-6 * np.eye(n_dimensions))
    log_densities = []
    for weights in assigned:
        kappa, freedom = 1 + weights.sum(), strength + weights.sum() + 2  # κ₀ = 1, ν₀ = strength + D + 1
        mean = weights @ centred / kappa
        scatter = prior_scatter + (centred.T * weights) @ centred - kappa * np.outer(mean, mean)
        root = linalg.cholesky(scatter * (kappa + 1) / (kappa * freedom), lower=True)
        distances = np.square(linalg.solve_triangular(root, (centred - mean).T, lower=True)).sum(axis=0)
        log_densities.append(-(freedom + n_dimensions) / 2 * np.log1p(distances / freedom))
    # A word that the corpus lacks has no vector, and must not pass for one at the centre.
    return special.softmax(np.where(totals > 0, log_densities, np.min(log_densities)), axis=1)


def _expected_counts(counts: sparse.csr_array, factors: NDArray, alpha: NDArray) -> NDArray:
    theta = over_documents(
        infer,
        counts.astype(np.float32),
        len(alpha),
        20,
        np.ones(len(factors), np.float32),
        in_lanes(factors),
        alpha,
        20,
        1e-2,
    )
    gamma = theta * (alpha.sum() + counts.sum(axis=1))[:, None]
    weights = np.exp(special.digamma(gamma)).astype(np.float32)
    expected = np.zeros(factors.shape)
    for first in range(0, len(gamma), _ROWS_AT_A_TIME):
        rows = slice(first, first + _ROWS_AT_A_TIME)
        cells = counts[rows].tocoo()
        cells.data = cells.data / np.einsum("nk,nk->n", weights[rows][cells.row], factors[cells.col])
        expected += cells.T @ weights[rows]
    return (expected * factors).T
