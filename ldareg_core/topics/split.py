"""Topic neurons: a linear model's weights, split exactly into a part for each topic."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

REMAINDER = -1  # in place of a topic
_NEGLIGIBLE = 1e-4  # of the strongest neuron's strength
_COHERENCE = 0.1  # how far the words of one topic come together in a text


class Layer(NamedTuple):
    """Linear neurons, each with a topic. `weight @ head` gives back the weights that were split."""

    topics: NDArray[np.int64]
    weight: NDArray[np.float32]  # inputs × neurons
    head: NDArray[np.float32]  # neurons × outputs, in rows of unit length


def split_by_topic(
    weight: NDArray, shares: NDArray, topics: NDArray, rates: NDArray, values: NDArray, max_neurons: int
) -> Layer:
    """The strongest neurons of all topics, then a neuron per output for the remainder.

    Topic k's part of the inputs × outputs `weight` is `shares[:, k]` times it. Each of that part's principal
    directions among the outputs is one neuron. An input occurs in `rates` of the texts, with these `values`.
    """
    squares, means = rates * values**2, rates * values
    strengths, directions = [], []
    for share in shares.T:
        rows = np.flatnonzero(share > 0.01 * share.max())  # the others hardly turn a direction
        part = weight[rows] * share[rows, None]
        usual, size = means[rows] @ part, share[rows] @ rates[rows] / rates.sum()
        moments = (part.T * squares[rows]) @ part + _COHERENCE * np.outer(usual, usual) / max(size, 1e-12)
        variances, axes = np.linalg.eigh(moments)
        # The topic's own words should excite its neuron, and not inhibit it.
        directions.append((axes * np.where(usual @ axes < 0, -1, 1)).T)
        strengths.append(np.sqrt(variances.clip(min=0)))
    flat, n_outputs = np.ravel(strengths), weight.shape[1]
    kept = np.argsort(-flat, kind="stable")[:max_neurons]
    kept = kept[flat[kept] > _NEGLIGIBLE * flat.max()]
    head, columns = np.vstack(directions, dtype=np.float32)[kept], kept // n_outputs
    neurons = shares[:, columns] * (weight @ head.T)
    return Layer(
        np.append(topics[columns], np.full(n_outputs, REMAINDER)),
        np.hstack([neurons, weight - neurons @ head], dtype=np.float32),
        np.vstack([head, np.eye(n_outputs)], dtype=np.float32),
    )


def gather_by_parent(below: Layer, parents: NDArray) -> Layer:
    """The layer above, whose neurons each read those of one topic's children. A theme is its own parent."""
    owners = np.append(np.where(parents < 0, np.arange(len(parents)), parents), REMAINDER)[below.topics]
    topics, weights, heads = [], [], []
    for owner in dict.fromkeys(owners.tolist()):
        head = below.head * (owners == owner)[:, None]
        _, sizes, axes = np.linalg.svd(head, full_matrices=False)
        axes = np.eye(head.shape[1]) if owner == REMAINDER else axes[sizes > 1e-6]
        axes = axes * np.where(head.sum(axis=0) @ axes.T < 0, -1, 1)[:, None]
        topics += [owner] * len(axes)
        weights.append(head @ axes.T)
        heads.append(axes)
    return Layer(np.array(topics), np.hstack(weights, dtype=np.float32), np.vstack(heads, dtype=np.float32))
