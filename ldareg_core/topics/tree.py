"""One tree of all topics, from broad themes to fine topics. Each of its levels is one chain."""

from collections.abc import Collection
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

if TYPE_CHECKING:
    from ldareg_core.topics.model import Topics


class Tree:
    """Attributes:
    levels: the topics' ids, level by level, broadest first.
    depths: each topic's level.
    sizes: each topic's share of the corpus's words. Those of one level add up to 1.
    """

    def __init__(self, topics: "Topics") -> None:
        self._phi, self._in_corpus = topics.phi, topics.in_corpus
        self.levels = sorted(
            np.split(np.arange(topics.n_topics), np.cumsum(topics.chain_sizes)[:-1]), key=len
        )
        totals = np.ones(topics.n_topics) if topics.topic_totals is None else topics.topic_totals
        self.depths, self.sizes = np.zeros(topics.n_topics, int), np.zeros(topics.n_topics)
        for depth, ids in enumerate(self.levels):
            self.depths[ids], self.sizes[ids] = depth, totals[ids] / totals[ids].sum()

    @cached_property
    def parents(self) -> NDArray[np.int64]:
        """Each topic's likest one on the level above, but such that none there is left childless; or -1."""
        parents, roots = np.full(len(self._phi), -1), np.sqrt(self._phi, dtype=np.float32)
        for above, below in pairwise(self.levels):
            likeness = roots[above] @ roots[below].T
            parents[below] = above[likeness.argmax(axis=0)]
            adopters, adopted = linear_sum_assignment(likeness.max(axis=0) - likeness)
            parents[below[adopted]] = above[adopters]
        return parents

    @cached_property
    def order(self) -> list[int]:
        """Every topic before its children, and the larger of two siblings first."""
        return sorted(
            range(len(self._phi)), key=lambda topic: [(-self.sizes[each], each) for each in self.path(topic)]
        )

    @cached_property
    def word_rates(self) -> NDArray[np.float64]:
        """Each word's probability in the corpus, as the topics have it."""
        return (self.sizes @ self._phi / len(self.levels)).clip(min=1e-300)

    def path(self, topic: int) -> list[int]:
        """From the topic's theme down to itself."""
        return [*self.path(self.parents[topic]), int(topic)] if topic >= 0 else []

    def children(self, topic: int) -> list[int]:
        return [each for each in self.order if self.parents[each] == topic]

    def branches(self, topics: Collection[int]) -> list[int]:
        """These topics, and all below them."""
        return [each for each in range(len(self._phi)) if not set(topics).isdisjoint(self.path(each))]

    def level_for(self, n_topics: int) -> NDArray[np.int64]:
        """The finest level with at most so many topics, or else the broadest."""
        return [self.levels[0], *(ids for ids in self.levels if len(ids) <= n_topics)][-1]

    def shares(self, topics: Any = slice(None), words: Any = slice(None)) -> NDArray[np.float32]:
        """p(topic | word), `words` × `topics`, each among the topics of its own level."""
        joint = self._phi[:, words][topics] * self.sizes[topics, None] * self._in_corpus[words]
        return np.ascontiguousarray((joint / self._level_rates[:, words][self.depths[topics]]).T, np.float32)

    def words_of(self, topics: Collection[int]) -> NDArray[np.bool_]:
        """The words that belong to these topics' branches.

        Such a word's share in them has risen from the usual one, a third of the way to the whole.
        """
        belongs, branches = np.zeros(self._phi.shape[1], bool), self.branches(topics)
        for level in self.levels:
            ids = np.intersect1d(level, branches).astype(int)
            belongs |= self.shares(ids).sum(axis=1) > (1 + 2 * self.sizes[ids].sum()) / 3
        return belongs

    @cached_property
    def _level_rates(self) -> NDArray[np.float64]:
        return np.array([self.sizes[ids] @ self._phi[ids] for ids in self.levels]).clip(min=1e-300)
