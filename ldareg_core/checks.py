"""Argument checks whose messages say what to change."""

import math
from collections.abc import Collection
from difflib import get_close_matches
from importlib.util import find_spec
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray


def check_choice(name: str, value: Any, choices: Collection[str]) -> None:
    if isinstance(value, str) and value in choices:
        return
    close = get_close_matches(str(value).lower(), list(choices), n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    raise ValueError(f"Unknown {name} {value!r}.{hint} Choose from: {', '.join(choices)}.")


def check_integer(name: str, value: Any, minimum: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise ValueError(f"{name} must be an integer of at least {minimum}, got {value!r}.")


def check_number(name: str, value: Any, *, positive: bool = False) -> None:
    if not isinstance(value, Real) or not 0 <= float(value) < math.inf or (positive and value == 0):
        raise ValueError(
            f"{name} must be a {'positive' if positive else 'non-negative'} number, got {value!r}."
        )


def check_phi(phi: ArrayLike) -> NDArray[np.float64]:
    """A copy of Φ whose rows sum to 1."""
    matrix = np.asarray(phi, dtype=np.float64).copy()
    if matrix.ndim != 2 or not matrix.size:
        raise ValueError(f"phi must be a topics × words matrix, got shape {matrix.shape}.")
    if not np.isfinite(matrix).all():
        raise ValueError("phi holds NaN or infinity.")
    if (matrix < 0).any():
        raise ValueError("phi holds negative values. It takes probabilities or counts, not their logarithms.")
    totals = matrix.sum(axis=1, keepdims=True)
    if not totals.all():
        raise ValueError(f"Topic {totals.argmin()} of phi is all zeros.")
    # Rows that already sum to 1 keep their bits, so a saved Φ loads as it was.
    return matrix / np.where(np.abs(totals - 1) < 1e-12, 1, totals)


def check_gensim(job: str) -> None:
    if find_spec("gensim") is None:
        raise ModuleNotFoundError(
            f"{job} needs gensim, which pip cannot install on this Python. To build it, run: "
            "python -m ldareg_core.install_gensim"
        )


def make_rng(random_state: int | np.random.RandomState | np.random.Generator | None) -> np.random.Generator:
    """Unlike scikit-learn's `check_random_state`, None does not draw from NumPy's global state."""
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31)
    return np.random.default_rng(random_state)
