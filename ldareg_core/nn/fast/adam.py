"""Compiled passes that apply the gradient, the penalties and Adam together. `DeferredAdam` calls them.

A `state` is the weights and their two moments, which lack Adam's factors of 1 − β until they are used.
`rates` are the L1 rates: a row per feature, or one for all. `reached` counts each row's steps.
"""

import math
from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from ldareg_core.compiling import compiled
from ldareg_core.nn.fast.prefetch import ROWS_AHEAD, prefetch_row

State = tuple[NDArray, NDArray, NDArray]
Cells = tuple[NDArray, NDArray, NDArray]  # a sparse matrix, as the indices, offsets and values of `Bags`

_BETA1, _BETA2, _EPSILON = 0.9, 0.999, 1e-8  # torch's defaults
_STEPS = np.arange(1, 40_001)  # by then the bias corrections are 1 in double precision
_ROOTS = np.sqrt((1 - _BETA2**_STEPS) / (1 - _BETA2))
_CORRECTIONS = _ROOTS * (1 - _BETA1) / (1 - _BETA1**_STEPS)


@njit(inline="always")
def _advance(
    state: State,
    row: Any,
    gradient: NDArray | None,
    rates: NDArray | None,
    rate: float,
    decay: float,
    step: int,
) -> None:
    weights, means, squares = state
    real, at = weights.dtype.type, min(step, len(_STEPS) - 1)
    size, epsilon = real(rate * _CORRECTIONS[at]), real(_EPSILON * _ROOTS[at])
    for i in range(weights.shape[1]):
        weight = weights[row, i]
        slope = real(decay) * weight
        if gradient is not None:
            slope += gradient[0, i]
        if rates is not None:
            sign = math.copysign(real(1), weight) if weight != 0 else real(0)
            slope += sign * rates[min(row, len(rates) - 1), i]
        mean = real(_BETA1) * means[row, i] + slope
        square = real(_BETA2) * squares[row, i] + slope * slope
        means[row, i], squares[row, i] = mean, square
        weights[row, i] = weight - size * mean / (np.sqrt(square) + epsilon)


@njit(inline="always")
def _prefetch(state: State, rates: NDArray, row: int) -> None:
    for part in state:
        prefetch_row(part, row)
    prefetch_row(rates, min(row, len(rates) - 1))


@njit(inline="always")
def _multiply_row(cells: Cells, row: int, matrix: NDArray, product: NDArray, into: int) -> None:
    """One sparse row times `matrix`. It adds four cells a pass, and pads with the last one times zero."""
    indices, offsets, values = cells
    last = offsets[row + 1] - 1
    for i in range(product.shape[1]):
        product[into, i] = 0
    for a in range(offsets[row], last + 1, 4):
        b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
        rows = indices[a], indices[b], indices[c], indices[d]
        times = values[a], values[b] * (b > a), values[c] * (c > b), values[d] * (d > c)
        for i in range(product.shape[1]):
            product[into, i] += (
                times[0] * matrix[rows[0], i]
                + times[1] * matrix[rows[1], i]
                + times[2] * matrix[rows[2], i]
                + times[3] * matrix[rows[3], i]
            )


@compiled(fast_math=True)
def multiply(cells: Cells, matrix: NDArray, product: NDArray) -> None:
    for row in range(len(product)):
        _multiply_row(cells, row, matrix, product, row)


@compiled()
def transpose(cells: Cells, n_features: int) -> tuple[NDArray, Cells]:
    """The features that occur, in order, and the cells with a row for each of those."""
    indices, offsets, values = cells
    places = np.empty(n_features, np.int64)
    features, starts = np.empty(len(indices) + 1, np.int64), np.empty(len(indices) + 1, np.int64)
    places.fill(0)
    for feature in indices:
        places[feature] += 1
    n_found = n_cells = 0
    for feature in range(n_features):  # with no branch to mispredict: the next overwrites an absent one
        count = places[feature]
        features[n_found], starts[n_found], places[feature] = feature, n_cells, n_cells
        n_found, n_cells = n_found + (count > 0), n_cells + count
    starts[n_found] = n_cells
    bags, moved = np.empty(n_cells, np.int64), np.empty(n_cells, values.dtype)
    for bag in range(len(offsets) - 1):
        for cell in range(offsets[bag], offsets[bag + 1]):
            place = places[indices[cell]]
            bags[place], moved[place], places[indices[cell]] = bag, values[cell], place + 1
    return features[:n_found], (bags, starts, moved)


@compiled(fast_math=True)
def step_whole(gradient: NDArray, state: State, rate: float, decay: float, step: int) -> None:
    _advance(state, 0, gradient, None, rate, decay, step)


@compiled(fast_math=True)
def catch_up(
    rows: NDArray, state: State, rates: NDArray, reached: NDArray, rate: float, decay: float, now: int
) -> None:
    """Take the steps that these rows have missed."""
    for n, row in enumerate(rows):
        later = rows[min(n + ROWS_AHEAD, len(rows) - 1)]
        if reached[later] < now:
            _prefetch(state, rates, later)
        for step in range(reached[row], now):
            _advance(state, row, None, rates, rate, decay, step)
        reached[row] = now


@compiled(fast_math=True)
def step_rows(
    rows: NDArray,
    cells: Cells,
    of_product: NDArray,
    gradient: NDArray,
    state: State,
    rates: NDArray,
    reached: NDArray,
    rate: float,
    decay: float,
    now: int,
) -> None:
    """One step for the rows that `transpose` found. `gradient` is scratch for one row."""
    for n in range(len(rows) - 1, -1, -1):  # those that were read last are still in the cache
        row = rows[n]
        _prefetch(state, rates, rows[max(n - ROWS_AHEAD, 0)])
        _multiply_row(cells, n, of_product, gradient, 0)
        _advance(state, row, gradient, rates, rate, decay, now)
        reached[row] = now + 1
