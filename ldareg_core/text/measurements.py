"""A numeric target ↔ one standardised output."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ldareg_core.text.labels import Labels

LEVEL = 0.9  # of an interval, by default
_N_ERRORS = 999  # kept with the model, evenly spaced by rank


@dataclass(frozen=True)
class Measurements(Labels):
    """It stands in for `Labels`, as one class named "value"."""

    mean: float = 0.0
    scale: float = 1.0
    errors: tuple[float, ...] = ()  # true less predicted values of held-out texts, in order

    @classmethod
    def fit(cls, y: Any, weights: Any = None) -> "Measurements":
        values = _numbers(y)
        if (is_counted := np.asarray(weights, dtype=bool)).shape == values.shape and is_counted.any():
            values = values[is_counted]
        if not len(values):
            raise ValueError("There are no values to learn from.")
        _warn_of_outlier(values)
        return cls(
            np.array(["value"], dtype=object), "numeric", float(values.mean()), float(values.std()) or 1.0
        )

    def indicator(self, y: Any) -> NDArray[np.float32]:
        return ((_numbers(y)[:, None] - self.mean) / self.scale).astype(np.float32)

    def strata(self, indicator: NDArray) -> NDArray:
        """Which quarter of the values each sample is in."""
        return np.eye(4)[np.searchsorted(np.quantile(indicator, [0.25, 0.5, 0.75]), indicator[:, 0])]

    def directions(self) -> NDArray:
        return np.array([[self.scale]])

    def values(self, outputs: NDArray) -> NDArray:
        return self.mean + self.scale * outputs[:, 0]

    def with_errors(self, errors: NDArray) -> "Measurements":
        """`errors` are in standardised units."""
        if len(errors) > _N_ERRORS:
            errors = np.quantile(errors, np.arange(1, _N_ERRORS + 1) / (_N_ERRORS + 1))
        return replace(self, errors=tuple((self.scale * np.sort(errors)).tolist()))

    def rounded(self, value: float) -> str:
        """To about a hundredth of the values' spread."""
        return f"{value:,.{max(1 - int(np.floor(np.log10(self.scale))), 0)}f}"

    def with_bounds(self, outputs: NDArray, level: float = LEVEL) -> NDArray:
        """A row per sample: the prediction and its interval's ends, infinite if too few were held out.

        A new error is equally likely to fall in each of the gaps around the n held-out ones.
        """
        if not 0 < level < 1:
            raise ValueError(f"level lies between 0 and 1, such as 0.9. Got {level!r}.")
        n_errors, tail = len(self.errors), (1 - level) / 2
        margins = np.array([-np.inf, np.inf])
        if (n_errors + 1) * tail > 1 - 1e-9:
            margins = np.quantile(self.errors, [tail, 1 - tail], method="weibull")
        return self.values(outputs)[:, None] + np.r_[0, margins]


def _warn_of_outlier(values: NDArray) -> None:
    squares = np.square(values - np.median(values))
    if len(values) >= 20 and squares.max() > 2 * (squares.sum() - squares.max()):
        warnings.warn(
            f"The value {values[squares.argmax()]:g} is so far from the rest that it sways all predictions. "
            "Is it a typo, or a code for a blank (--missing-label)?",
            stacklevel=1,  # so that it is said once, however many folds have it
        )


def _numbers(y: Any) -> NDArray[np.float64]:
    from sklearn.utils.validation import check_array, column_or_1d

    if y is None:
        raise ValueError("The regressor requires y to be passed, but the target y is None.")
    values = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y", ensure_min_samples=0)
    return column_or_1d(values, warn=True)
