"""Variational inference of documents' topic mixtures (Blei et al. 2003), each document on its own."""

import math
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import joblib
import numpy as np
from numba import njit
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import digamma

from ldareg_core.compiling import compiled
from ldareg_core.topics.draw import LANES

_CELLS_PER_THREAD = 60_000  # counting each pass; less work is not worth a thread
_all_cores = cache(joblib.cpu_count)


def _cpu_count() -> int:
    """Within `OMP_NUM_THREADS`, by which parallel trials are each given their share."""
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return min(_all_cores(), int(limit)) if limit.isdecimal() else _all_cores()


def word_factors(phi: NDArray, pseudo_counts: NDArray | None) -> NDArray[np.float32]:
    """exp(E log β), J×K, or Φᵀ where the counts are unknown. Each word's factors are scaled to sum to 1."""
    if pseudo_counts is None:
        logs = np.log(np.maximum(phi, 1e-300))
    else:
        logs = digamma(np.maximum(pseudo_counts, 1e-30)) - digamma(pseudo_counts.sum(axis=1, keepdims=True))
    # The floor keeps products out of float32's slow denormal range.
    factors = np.exp(np.maximum(logs - logs.max(axis=0), -40))
    return (factors / factors.sum(axis=0)).T.astype(np.float32)


def in_lanes(array: NDArray, fill: float = 0.0) -> NDArray[np.float32]:
    """A copy whose last axis is padded to whole vector registers, and starts on a cache line."""
    shape = (*array.shape[:-1], -(-array.shape[-1] // LANES) * LANES)
    memory = np.full(math.prod(shape) + LANES, fill, np.float32)
    padded = memory[-memory.ctypes.data % 64 // 4 :][: math.prod(shape)].reshape(shape)
    padded[..., : array.shape[-1]] = array
    return padded


def over_documents(
    kernel: Callable[..., None], counts: sparse.csr_array, n_topics: int, passes: int, *arguments: Any
) -> NDArray:
    """Let `kernel(bounds, words, counts, out, *arguments)` fill a row per document, on all cores."""
    out = np.empty((counts.shape[0], n_topics))

    def run(first: int, last: int) -> None:
        kernel(counts.indptr[first : last + 1], counts.indices, counts.data, out[first:last], *arguments)

    n_threads = min(_cpu_count(), counts.nnz * passes // _CELLS_PER_THREAD)
    if n_threads < 2:
        run(0, len(out))
        return out
    cuts = [0, *np.searchsorted(counts.indptr, np.arange(1, n_threads) * (counts.nnz // n_threads)), len(out)]
    # Python threads, since Numba's own OpenMP layer can crash beside torch's.
    with ThreadPoolExecutor(n_threads - 1) as pool:
        others = pool.map(run, cuts[1:-1], cuts[2:])
        run(*cuts[:2])
        list(others)
    return out


@compiled(fast_math=True)
def infer(
    bounds: NDArray,
    words: NDArray,
    counts: NDArray,
    out: NDArray,
    word_weights: NDArray,
    factors: NDArray,
    alpha: NDArray,
    max_iter: int,
    tol: float,
) -> None:
    """Iterate each document's γ from all ones until its mean change is under `tol`, and normalise it."""
    n_topics = len(alpha)
    weights, sums = np.zeros((2, factors.shape[1]), np.float32)
    shares = np.empty(np.diff(bounds).max() if len(out) else 0, np.float32)
    for document in range(len(bounds) - 1):
        gamma, first, last = out[document], bounds[document], bounds[document + 1]
        gamma[:] = 1.0
        for _ in range(max_iter):
            for k in range(n_topics):
                weights[k] = _exp_digamma(gamma[k])
            share_out(first, last, words, counts, word_weights, factors, weights, shares)
            sum_factors(first, last, words, factors, shares, sums)
            change = 0.0
            for k in range(n_topics):
                updated = alpha[k] + weights[k] * sums[k]
                change += abs(updated - gamma[k])
                gamma[k] = updated
            if change < tol * n_topics:
                break
        gamma /= gamma.sum()


@njit(inline="always")
def share_out(
    first: int,
    last: int,
    words: NDArray,
    counts: NDArray,
    word_weights: NDArray,
    factors: NDArray,
    weights: NDArray,
    shares: NDArray,
) -> None:
    """Each of a document's counts over its word's probability under `weights`."""
    for cell in range(np.uint64(first), np.uint64(last)):
        word, total = np.uint64(words[cell]), np.float32(0)
        for k in range(factors.shape[1]):
            total += weights[k] * factors[word, k]
        shares[cell - np.uint64(first)] = counts[cell] * word_weights[word] / total


@njit(inline="always")
def sum_factors(
    first: int, last: int, words: NDArray, factors: NDArray, shares: NDArray, sums: NDArray
) -> None:
    sums[:] = 0
    for cell in range(np.uint64(first), np.uint64(last)):
        word, share = np.uint64(words[cell]), shares[cell - np.uint64(first)]
        for k in range(factors.shape[1]):
            sums[k] += share * factors[word, k]


@compiled(fast_math=True)
def _exp_digamma(x: float) -> float:
    # Four steps of ψ(x) = ψ(x + 1) − 1/x, then the asymptotic series of exp ψ about x − 1/2.
    steps = 1 / x + 1 / (x + 1) + 1 / (x + 2) + 1 / (x + 3)
    y = x + 3.5
    return (y + (1 / 24 - (37 / 5760 - 10313 / 2903040 / (y * y)) / (y * y)) / y) * math.exp(
        -min(steps, 40.0)
    )
