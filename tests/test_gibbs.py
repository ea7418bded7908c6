import itertools
from collections import Counter

import numpy as np
import pytest
from numba import njit
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse
from scipy.special import gammaln

from ldareg_core.topics.backends import gibbs
from ldareg_core.topics.draw import LANES, draw
from ldareg_core.topics.vectors import cooccurrences


@njit
def drawn(counts, factors, uniforms):
    return np.array([draw(counts, 0.5, factors, np.empty_like(factors), u) for u in uniforms])


@pytest.mark.parametrize("dtype", [np.uint16, np.uint32])
@pytest.mark.parametrize("n_rows", [1, 3])
def test_each_index_gets_its_share_of_the_unit_interval(dtype, n_rows):
    rng, size = np.random.default_rng(0), n_rows * LANES
    counts = rng.integers(np.iinfo(dtype).max, size=size, dtype=dtype)
    factors = (rng.random(size) * (rng.random(size) < 0.7)).astype(np.float32)
    shares = np.bincount(drawn(counts, factors, (np.arange(1e5) + 0.5) / 1e5), minlength=size) / 1e5
    weights = (counts + 0.5) * factors
    assert_allclose(shares, weights / weights.sum(), atol=2e-5)


def start(words, n_topics):
    topics = np.zeros(len(words), np.uint16)
    word_topics = np.zeros((words.max() + 1, LANES), np.uint16)
    np.add.at(word_topics, (words, topics), 1)
    return topics, word_topics, np.bincount(topics, minlength=n_topics).astype(np.int32)


def test_one_stream_visits_each_state_as_often_as_the_enumerated_posterior_says():
    bounds, words, alpha = np.array([0, 3, 5]), np.array([0, 1, 1, 0, 2], np.uint32), np.float32([0.3, 1.2])
    topics, word_topics, totals = start(words, 2)
    visits, rng = Counter(), np.random.default_rng(0)
    for seed in rng.integers(2**63, size=200_000).tolist():
        gibbs.sweep(bounds, words, topics, word_topics, totals, alpha, seed, 1)
        visits[tuple(topics.tolist())] += 1

    def log_joint(state):
        by_word, by_document = np.zeros((3, 2)), np.zeros((2, 2))
        np.add.at(by_word, (words, state), 1)
        np.add.at(by_document, ([0, 0, 0, 1, 1], state), 1)
        of_words = gammaln(by_word + gibbs.ETA).sum() - gammaln(by_word.sum(0) + 3 * gibbs.ETA).sum()
        return of_words + gammaln(by_document + alpha).sum()

    states = list(itertools.product([0, 1], repeat=5))
    posterior = np.exp([log_joint(state) for state in states])
    assert_allclose([visits[state] / 200_000 for state in states], posterior / posterior.sum(), atol=0.02)


def test_several_streams_keep_the_counts_whole():
    rng = np.random.default_rng(0)
    bounds = np.cumsum([0, *rng.integers(0, 30, 21)])
    words = rng.integers(40, size=bounds[-1], dtype=np.uint32)
    topics, word_topics, totals = start(words, 5)
    for seed in range(5):
        gibbs.sweep(bounds, words, topics, word_topics, totals, np.ones(5, np.float32), seed, 8)
    expected = np.zeros_like(word_topics)
    np.add.at(expected, (words, topics), 1)
    assert_array_equal(word_topics, expected)
    assert_array_equal(totals, expected.sum(axis=0)[:5])
    assert totals.min() > 0


def test_alpha_converges_to_the_maximum_likelihood_that_scipy_finds():
    rng = np.random.default_rng(0)
    counts = rng.multinomial(rng.integers(1, 40, 300), rng.dirichlet([0.2, 0.5, 1.5], 300))
    topics = np.concatenate([np.repeat(np.arange(3, dtype=np.uint16), row) for row in counts])
    alpha = np.ones(3)
    for _ in range(30):
        alpha = gibbs.learn_alpha(np.cumsum([0, *counts.sum(1)]), topics, counts.sum(0), alpha)

    def cost(a):
        by_document = gammaln(counts.sum(1) + a.sum()) - gammaln(a.sum())
        return by_document.sum() - (gammaln(counts + a) - gammaln(a)).sum()

    assert_allclose(alpha, optimize.minimize(cost, np.ones(3), bounds=[(1e-3, None)] * 3).x, rtol=1e-3)


def test_a_word_may_occur_more_often_than_sixteen_bits_can_count():
    counts = sparse.csr_array(np.array([[70_000, 1], [3, 2]], np.int32))
    chain = gibbs.fit_gibbs(counts, 1, 2, 0, lambda share: None)
    assert_allclose(chain.words, [[70_003 + gibbs.ETA, 3 + gibbs.ETA]])


def test_cooccurrences_equal_a_literal_count():
    rng = np.random.default_rng(0)
    rows, columns, closeness = np.sort(rng.integers(6, size=80)), rng.integers(7, size=80), np.array([3.0, 1])
    expected = np.zeros((9, 9))
    for a, b in itertools.permutations(range(80), 2):
        if rows[a] == rows[b] and abs(a - b) <= 2:
            expected[columns[a], columns[b]] += closeness[abs(a - b) - 1]
    assert_array_equal(cooccurrences(rows, columns, 9, closeness).toarray(), expected)
