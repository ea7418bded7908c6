"""The one decorator of all compiled functions."""

from collections.abc import Callable
from typing import Any

from numba import njit


def compiled(*, fast_math: bool = False) -> Callable[[Callable[..., Any]], Any]:
    """The function releases the GIL. `fast_math` lets it reorder sums, and divide by zero without a check."""
    options: dict[str, Any] = {"nogil": True} | (
        {"fastmath": True, "error_model": "numpy"} if fast_math else {}
    )

    def decorate(function: Callable[..., Any]) -> Any:
        try:
            return njit(cache=True, **options)(function)
        except RuntimeError:  # Numba found no folder that it may write to, so each process compiles anew
            return njit(**options)(function)

    return decorate
