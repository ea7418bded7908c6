"""Variational inference of documents' topic mixtures (Blei et al. 2003), each document on its own."""

import math
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
from numba import njit
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import digamma

_BLOCK = 128  # documents per task


def word_factors(phi: NDArray, pseudo_counts: NDArray | None) -> NDArray[np.float32]:
    """exp(E log β), J×K, or Φᵀ where the counts are unknown. Each word's largest factor is scaled to 1."""
    if pseudo_counts is None:
        logs = np.log(np.maximum(phi, 1e-300))
    else:
        logs = digamma(np.maximum(pseudo_counts, 1e-30)) - digamma(pseudo_counts.sum(axis=1, keepdims=True))
    # The floor keeps products out of float32's slow denormal range.
    return np.ascontiguousarray(np.exp(np.maximum(logs - logs.max(axis=0), -40)).T, dtype=np.float32)


def infer(counts: sparse.csr_array, factors: NDArray, alpha: NDArray, max_iter: int, tol: float) -> NDArray:
    """Iterate each row's γ from all ones until its mean change is under `tol`, and normalise it."""
    gamma = np.empty((counts.shape[0], len(alpha)))

    def run(first: int) -> None:
        bounds = counts.indptr[first : first + _BLOCK + 1]
        _infer_block(bounds, counts.indices, counts.data, factors, alpha, max_iter, tol, gamma[first:])

    # Python threads, since Numba's own OpenMP layer can crash beside torch's.
    with ThreadPoolExecutor(joblib.cpu_count()) as pool:
        list(pool.map(run, range(0, len(gamma), _BLOCK)))
    return gamma / gamma.sum(axis=1, keepdims=True)


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _infer_block(
    bounds: NDArray,
    words: NDArray,
    counts: NDArray,
    factors: NDArray,
    alpha: NDArray,
    max_iter: int,
    tol: float,
    out: NDArray,
) -> None:
    n_topics = len(alpha)
    weights = np.empty(n_topics, np.float32)
    sums = np.empty(n_topics, np.float32)
    for document in range(len(bounds) - 1):
        gamma = out[document]
        gamma[:] = 1.0
        for _ in range(max_iter):
            for k in range(n_topics):
                weights[k] = _exp_digamma(gamma[k])
                sums[k] = 0
            for cell in range(bounds[document], bounds[document + 1]):
                factor = factors[words[cell]]
                total = np.float32(0)
                for k in range(n_topics):
                    total += weights[k] * factor[k]
                share = counts[cell] / total
                for k in range(n_topics):
                    sums[k] += share * factor[k]
            change = 0.0
            for k in range(n_topics):
                updated = alpha[k] + weights[k] * sums[k]
                change += abs(updated - gamma[k])
                gamma[k] = updated
            if change < tol * n_topics:
                break


@njit(cache=True, fastmath=True, error_model="numpy")
def _exp_digamma(x: float) -> float:
    # Four steps of ψ(x) = ψ(x + 1) − 1/x, then the asymptotic series of exp ψ about x − 1/2.
    steps = 1 / x + 1 / (x + 1) + 1 / (x + 2) + 1 / (x + 3)
    y = x + 3.5
    return (y + (1 / 24 - (37 / 5760 - 10313 / 2903040 / (y * y)) / (y * y)) / y) * math.exp(
        -min(steps, 40.0)
    )
