"""LDA by collapsed Gibbs sampling (Griffiths and Steyvers 2004), with α learned by Minka's fixed point."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import digamma

from ldareg_core.compiling import compiled
from ldareg_core.topics.backends.chain import Chain
from ldareg_core.topics.draw import LANES, draw

ETA = 0.01
SWEEPS_PER_SAMPLE = 5
_STREAMS = 8
_START_ALPHA, _MIN_ALPHA, _SWEEPS_PER_ALPHA = 0.1, 1e-5, 10


def fit_gibbs(
    counts: sparse.csr_array, n_topics: int, n_iter: int, seed: int, report: Callable[[float], None]
) -> Chain:
    """Counts are averaged over the second half of the sweeps."""
    rng = np.random.default_rng(seed)
    words = np.repeat(counts.indices.astype(np.uint32), counts.data)
    bounds = np.concatenate([[0], np.cumsum(counts.sum(axis=1))])
    topics = rng.integers(n_topics, size=len(words), dtype=np.uint16)
    # The sampler is bound by memory, so the counts take no more bytes than they need.
    shape, largest = (counts.shape[1], -(-n_topics // LANES) * LANES), counts.sum(axis=0).max()
    word_topics: NDArray = np.zeros(shape, np.uint16 if largest < 2**16 else np.uint32)
    np.add.at(word_topics, (words, topics), 1)
    totals, alpha = np.bincount(topics, minlength=n_topics).astype(np.int32), np.full(n_topics, _START_ALPHA)
    summed, n_samples = np.zeros(word_topics.shape), 0
    for done in range(1, n_iter + 1):
        sweep(
            bounds,
            words,
            topics,
            word_topics,
            totals,
            alpha.astype(np.float32),
            int(rng.integers(2**63)),
            _STREAMS,
        )
        if done % _SWEEPS_PER_ALPHA == 0:
            alpha = learn_alpha(bounds, topics, totals, alpha)
        if done > n_iter / 2 and (n_iter - done) % SWEEPS_PER_SAMPLE == 0:
            summed += word_topics
            n_samples += 1
        report(done / n_iter)
    return Chain(summed.T[:n_topics] / n_samples + ETA, alpha)


@compiled(fast_math=True)
def sweep(
    bounds: NDArray,
    words: NDArray,
    topics: NDArray,
    word_topics: NDArray,
    totals: NDArray,
    alpha: NDArray,
    seed: int,
    n_streams: int,
) -> None:
    """Draw each token's topic in proportion to (n_wk + η)(n_dk + α_k) / (n_k + Jη).

    One draw is a chain of dependent steps that leaves the processor idle, so `n_streams` documents take
    turns. Each learns of the others' changes to n_k a little late; one stream is the exact sampler.
    """
    n_topics, state = len(alpha), np.uint64(seed)
    smoothing = np.float32(ETA * len(word_topics))
    in_document = np.zeros((n_streams, word_topics.shape[1]), np.float32)
    factors, sums = np.zeros_like(in_document), np.zeros_like(in_document)
    tokens, ends = np.zeros(n_streams, np.uint64), np.zeros(n_streams, np.uint64)

    def renew(stream: int, topic: int) -> None:
        total = np.float32(totals[topic]) + smoothing
        factors[stream, topic] = (in_document[stream, topic] + alpha[topic]) / total

    def count(stream: int, change: int) -> None:
        topic = topics[tokens[stream]]
        word_topics[words[tokens[stream]], topic] += change
        totals[topic] += change
        in_document[stream, topic] += np.float32(change)
        renew(stream, topic)

    document, n_open = 0, n_streams
    while n_open:
        stream = 0
        while stream < n_open:
            if tokens[stream] < ends[stream]:
                count(stream, -1)
                stream += 1
            elif document < len(bounds) - 1:
                tokens[stream], ends[stream] = bounds[document], bounds[document + 1]
                document += 1
                in_document[stream] = 0
                for token in range(tokens[stream], ends[stream]):
                    in_document[stream, topics[token]] += 1
                for k in range(n_topics):
                    renew(stream, k)
            else:
                n_open -= 1
                tokens[stream], ends[stream] = tokens[n_open], ends[n_open]
                for k in range(n_topics):
                    in_document[stream, k], factors[stream, k] = in_document[n_open, k], factors[n_open, k]
        for stream in range(n_open):
            state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)  # Knuth's MMIX
            uniform = np.float32(np.int64(state >> np.uint64(40))) * np.float32(2.0**-24)
            topic = draw(word_topics[words[tokens[stream]]], ETA, factors[stream], sums[stream], uniform)
            topics[tokens[stream]] = min(topic, n_topics - 1)  # rounding may reach the padding
        for stream in range(n_open):
            count(stream, 1)
            tokens[stream] += np.uint64(1)


def learn_alpha(bounds: NDArray, topics: NDArray, totals: NDArray, alpha: NDArray) -> NDArray:
    """Ten steps of Minka's fixed point, with ψ(n + α) − ψ(α) written as Σ 1/(α + i) over i < n."""
    starts = np.cumsum(totals) - totals
    reached = _documents_reaching(bounds, topics, starts)
    cells = np.flatnonzero(reached)
    topic = np.searchsorted(starts, cells, side="right") - 1
    lengths, n_documents = np.unique(np.diff(bounds), return_counts=True)
    for _ in range(10):
        gains = np.bincount(topic, reached[cells] / (alpha[topic] + cells - starts[topic]), len(alpha))
        scale = n_documents @ (digamma(lengths + alpha.sum()) - digamma(alpha.sum()))
        alpha = np.maximum(alpha * gains / scale, _MIN_ALPHA)
    return alpha


@compiled()
def _documents_reaching(bounds: NDArray, topics: NDArray, starts: NDArray) -> NDArray:
    """At `starts[k] + i`, the number of documents with more than i tokens of topic k."""
    reached = np.zeros(len(topics), np.int32)
    for document in range(len(bounds) - 1):
        cursors = starts.copy()
        for topic in topics[bounds[document] : bounds[document + 1]]:
            reached[cursors[topic]] += 1
            cursors[topic] += 1
    return reached
