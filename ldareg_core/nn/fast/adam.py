"""Compiled passes that apply the gradient, the penalties and Adam together. `DeferredAdam` calls them.

A `state` is the weights and their two moments. `rates` are the L1 rates: a row per feature, or one for all.
"""

from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from ldareg_core.compiling import compiled

State = tuple[NDArray, NDArray, NDArray]

_BETA1, _BETA2, _EPSILON = 0.9, 0.999, 1e-8  # torch's defaults
_STEPS = np.arange(1, 40_001)  # by then the bias corrections are 1 in double precision
_ROOTS = np.sqrt(1 - _BETA2**_STEPS)
_CORRECTIONS = _ROOTS / (1 - _BETA1**_STEPS)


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
            slope += gradient[i]
        if rates is not None:
            pull = rates[min(row, len(rates) - 1), i]
            slope += (pull if weight > 0 else real(0)) - (pull if weight < 0 else real(0))
        mean = real(_BETA1) * means[row, i] + real(1 - _BETA1) * slope
        square = real(_BETA2) * squares[row, i] + real(1 - _BETA2) * slope * slope
        means[row, i], squares[row, i] = mean, square
        weights[row, i] = weight - size * mean / (np.sqrt(square) + epsilon)


@compiled(fast_math=True)
def step_whole(gradient: NDArray, state: State, rate: float, decay: float, step: int) -> None:
    _advance(state, 0, gradient, None, rate, decay, step)


@compiled(fast_math=True)
def settle_rows(state: State, rates: NDArray, reached: NDArray, rate: float, decay: float, now: int) -> None:
    for row in range(len(reached)):
        for step in range(reached[row], now):
            _advance(state, row, None, rates, rate, decay, step)
        reached[row] = now


@compiled(fast_math=True)
def read_rows(
    indices: NDArray,
    offsets: NDArray,
    values: NDArray,
    state: State,
    rates: NDArray,
    reached: NDArray,
    rate: float,
    decay: float,
    now: int,
) -> NDArray:
    """Bring the batch's rows up to date, and return the bags times the weights."""
    weights, is_read = state[0], np.zeros(len(reached), np.bool_)
    for row in indices:
        is_read[row] = True
    for row in np.flatnonzero(is_read):  # in order, so that the processor fetches ahead
        for step in range(reached[row], now):
            _advance(state, row, None, rates, rate, decay, step)
        reached[row] = now
    product = np.zeros((len(offsets) - 1, weights.shape[1]), weights.dtype)
    for bag in range(len(product)):
        for cell in range(offsets[bag], offsets[bag + 1]):
            row, value = indices[cell], values[cell]
            for i in range(weights.shape[1]):
                product[bag, i] += value * weights[row, i]
    return product


@compiled(fast_math=True)
def step_rows(
    indices: NDArray,
    offsets: NDArray,
    values: NDArray,
    of_product: NDArray,
    last_cells: NDArray,
    state: State,
    rates: NDArray,
    reached: NDArray,
    rate: float,
    decay: float,
    now: int,
) -> None:
    """One step for the batch's rows, given the gradient of their product. `last_cells` is scratch, all −1."""
    earlier_cells, bags = np.empty(len(indices), np.int64), np.empty(len(indices), np.int64)
    for bag in range(len(of_product)):
        for cell in range(offsets[bag], offsets[bag + 1]):
            earlier_cells[cell], bags[cell], last_cells[indices[cell]] = last_cells[indices[cell]], bag, cell
    gradient = np.zeros(of_product.shape[1], of_product.dtype)
    for row in np.flatnonzero(last_cells >= 0):
        gradient[:] = 0
        link = last_cells[row]
        while link >= 0:
            value, source = values[link], bags[link]
            for i in range(len(gradient)):
                gradient[i] += value * of_product[source, i]
            link = earlier_cells[link]
        _advance(state, row, gradient, rates, rate, decay, now)
        last_cells[row], reached[row] = -1, now + 1
