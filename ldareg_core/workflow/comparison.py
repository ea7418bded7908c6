"""What a cross-validation says of the corpus, whether the labels are classes or numbers."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ldareg_core.evaluation.intervals import interval_of
from ldareg_core.workflow.folds import ALL_TOPICS, MIN_UNITS, NO_CORPUS, OURS


@dataclass(frozen=True)
class Comparison:
    """Each scored text's predictions, by models that saw neither it, nor its duplicates, nor its group."""

    rows: NDArray[np.int64]
    truth: NDArray
    units: NDArray  # what is resampled as a whole
    n_folds: int

    measure: ClassVar[str]

    def scores(self) -> pd.DataFrame:
        """A row per model."""
        raise NotImplementedError

    def details(self) -> pd.DataFrame | str:
        """More on our model."""
        raise NotImplementedError

    @property
    def has_intervals(self) -> bool:
        return len(set(self.units)) >= MIN_UNITS

    def lead_over(self, other: str) -> tuple[float, float, float]:
        """In points, which are hundredths of the `measure`, with the paired 95% interval."""
        return interval_of(100 * (self._resampled[OURS] - self._resampled[other]))

    def verdict(self, source: str = "corpus") -> str:
        if not self.has_intervals:
            return f"Cannot tell whether the {source} helped: {len(set(self.units))} groups are too few."
        mean, low, high = self.lead_over(NO_CORPUS)
        # Under a twentieth of a point, a difference is no reason for anything.
        if abs(mean) >= 0.05 and (low > 0 or high < 0):
            said = f"The {source} {'helped' if mean > 0 else 'hurt'}"
        else:
            said = f"Cannot tell whether the {source} helped"
        return f"{said}: {mean:+.2f} {self.measure} points (95% interval {low:+.2f} to {high:+.2f})."

    def cost(self) -> str:
        """Of switching topics off."""
        mean, low, high = self.lead_over(ALL_TOPICS)
        interval = f" (95% interval {low:+.2f} to {high:+.2f})" * self.has_intervals
        return f"Switching them off changes the score by {mean:+.2f} {self.measure} points{interval}."

    @cached_property
    def _resampled(self) -> pd.DataFrame:
        return self._resample()[: None if self.has_intervals else 1]

    def _resample(self) -> pd.DataFrame:
        raise NotImplementedError
