"""The default student's forward pass, compiled for a CPU."""

import numpy as np
from numpy.typing import NDArray

from ldareg_core.compiling import compiled
from ldareg_core.topics.inference import share_out, sum_factors


@compiled(fast_math=True)
def infer_unrolled(
    bounds: NDArray,
    words: NDArray,
    counts: NDArray,
    out: NDArray,
    word_weights: NDArray,
    factors: NDArray,
    knobs: NDArray,
) -> None:
    """`students.Unrolled`'s forward pass, a document at a time so that nothing leaves the cache."""
    n_topics, width, one = out.shape[1], factors.shape[1], np.float32(1)
    weights, sums, now, before = np.zeros((4, width), np.float32)
    shares = np.empty(np.diff(bounds).max() if len(out) else 0, np.float32)
    for document in range(len(bounds) - 1):
        first, last, length = bounds[document], bounds[document + 1], np.float32(0)
        for cell in range(last - first):
            shares[cell] = (
                counts[np.uint64(first + cell)] * word_weights[np.uint64(words[np.uint64(first + cell)])]
            )
            length += shares[cell]
        even = length / np.float32(n_topics)
        for k in range(width):
            weights[k], now[k] = one, even
        for layer in range(len(knobs)):
            if layer:
                share_out(first, last, words, counts, word_weights, factors, weights, shares)
            sum_factors(first, last, words, factors, shares, sums)
            for k in range(width):
                before[k], now[k] = now[k], weights[k] * sums[k]
            for k in range(width):
                lifted, damping = now[k] + knobs[layer, 0, k], knobs[layer, 3, k]
                kept = lifted * (lifted / (lifted + knobs[layer, 1, k] + knobs[layer, 2, k] * even))
                trend = one + knobs[layer, 4, k] * (now[k] + damping) / (before[k] + damping)
                weights[k] = kept * trend + knobs[layer, 5, k]
        scale = 1 / weights[:n_topics].astype(np.float64).sum()
        for k in range(n_topics):
            out[document, k] = weights[k] * scale
