"""When a search for the rare wanted texts may stop (Callaghan and Müller-Hansen 2020)."""

from bisect import bisect_left
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import stats

from ldareg_core.labelling.rounds import has_text

RECALL, _RISK = 0.95, 0.05


class Screening(NamedTuple):
    """The likeliest are read first, so finds are no commoner in those left than in the last ones read."""

    finds: NDArray[np.bool_]  # for each text that was read at our bidding, in order
    n_found_before: int
    n_left: int
    recall: float = RECALL

    @classmethod
    def of(cls, table: pd.DataFrame, label: Any, recall: float = RECALL) -> "Screening":
        """For the table of some `Rounds`. A row without text cannot be ranked, so it is not counted."""
        table = table[table["row"].notna() & (has_text(table) | table["label"].notna())]
        read = table[table["label"].notna()].sort_values("order", kind="stable")
        finds = np.array(
            [label in each if isinstance(each, tuple) else label == each for each in read["label"]], bool
        )
        is_ordered = read["order"].to_numpy(float) > 0
        return cls(finds[is_ordered], int(finds[~is_ordered].sum()), len(table) - len(read), recall)

    @property
    def n_found(self) -> int:
        return self.n_found_before + int(self.finds.sum())

    def risk(self, n_more: int = 0) -> float:
        """The p-value for "the recall is under its target", if `n_more` texts bring no further find.

        Each run of the last texts is taken for a random draw from all that were unread before it.
        """
        n_missed, n_left = int(self.n_found / self.recall + 1e-9) - self.n_found + 1, self.n_left - n_more
        if n_missed > n_left:
            return 0.0
        # The best run with a given number of finds reaches back to just after the one before them.
        backwards = np.r_[np.flatnonzero(self.finds[::-1]), len(self.finds)] + n_more
        found = np.arange(len(backwards))
        return float(stats.hypergeom.cdf(found, n_left + backwards, n_missed + found, backwards).min())

    @property
    def may_stop(self) -> bool:
        return self.risk() < _RISK

    def advice(self, label: object) -> str:
        said = (
            f"Screening: {self.n_found:,} texts with the label {label!r} are found, and {self.n_left:,} "
            "are unread. "
        )
        goal = f"{100 * self.recall:g}% of them with {1 - _RISK:.0%} confidence"
        if self.may_stop:
            return f"{said}You may stop: you have found {goal}."
        n_more = bisect_left(range(self.n_left), True, key=lambda n: self.risk(n) < _RISK)
        return f"{said}Go on: if the next {n_more:,} hold none, you will have found {goal}."
