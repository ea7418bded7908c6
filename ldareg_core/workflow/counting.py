"""How common each label is in the whole table, and for each value of one of its columns."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ldareg_core.evaluation import shares
from ldareg_core.io.formats import normalize, tidy
from ldareg_core.labelling.rounds import has_text
from ldareg_core.text.labels import Labels
from ldareg_core.text.measurements import Measurements
from ldareg_core.workflow.folds import Refitter
from ldareg_core.workflow.holding_out import HeldOut

MAX_VALUES = 1000  # of the column
_MOST_ROWS, _MOST_CELLS = 20_000, 500_000  # without a label, for each fold to predict


def rows_to_predict(table: pd.DataFrame, ours: Refitter, seed: int) -> tuple[pd.Index, float]:
    """Rows without a label: all, or a random part that is large enough. With the size of that part."""
    blank = table[table["label"].isna() & has_text(table)]
    # The model must know these texts just as well as it knows the labelled ones.
    usable = blank if ours.practised is None else blank[blank["text"].isin(ours.practised)]
    size = min(len(usable), _MOST_ROWS, _MOST_CELLS // len(ours.model.trained_.labels.classes))
    return usable.sample(size, random_state=seed).index, size / len(blank) if size else 1.0


def values_of(table: pd.DataFrame) -> pd.Series:
    """The column `by`. Values that differ only in case or spaces are one."""
    cells = table["by"].astype(object).fillna("").map(lambda cell: tidy(str(cell)))
    values = cells.groupby(cells.map(normalize)).transform("first")
    if (count := values.nunique()) > MAX_VALUES:
        raise ValueError(
            f"--by has {count:,} different values, and the limit is {MAX_VALUES:,}. Group them, as "
            "dates into years."
        )
    return values


@dataclass(frozen=True)
class Census:
    """Rows that stand for all of the table's texts, with predictions that have not seen their labels."""

    rows: pd.Index
    truth: NDArray  # zeros where there is no label
    predicted: NDArray
    units: NDArray
    is_counted: NDArray[np.bool_]  # labelled rows are thinned out as the others were
    coding: Labels

    @classmethod
    def of(
        cls, table: pd.DataFrame, coding: Labels, held: HeldOut | None, blank: pd.Index, part: float
    ) -> "Census":
        labelled = table[table["label"].notna()]
        labels = labelled["label"].to_numpy()
        truth = (
            labels[:, None].astype(float) if isinstance(coding, Measurements) else coding.indicator(labels)
        )
        predicted, units = np.zeros(truth.shape), -1 - np.arange(len(truth))
        others = np.zeros((len(blank), truth.shape[1])) if held is None else held.others
        if held is not None:
            predicted += held.like_others.mean(axis=0)
            predicted[held.rows], units[held.rows] = held.like_others, held.units
        is_counted = np.r_[np.random.default_rng(0).random(len(truth)) < part, np.ones(len(blank), bool)]
        rows = labelled.index.append(blank)
        kept = (table["row"].notna() & has_text(table))[rows].to_numpy()
        truth, predicted = np.vstack([truth, 0 * others]), np.vstack([predicted, others])
        units = np.r_[units, np.zeros(len(blank), int)]
        return cls(rows[kept], truth[kept], predicted[kept], units[kept], is_counted[kept], coding)

    def looks_random(self, is_sample: pd.Series) -> bool:
        """Whether the model sees the same labels in these rows as in the others, give or take chance."""
        sample = is_sample[self.rows].to_numpy()
        return shares.are_alike(
            self.predicted[sample], self.predicted[~sample & self.is_counted], self.units[sample]
        )

    def shares(self, is_sample: pd.Series, values: pd.Series | None = None) -> pd.DataFrame:
        """`label`, `share`, `low` and `high`. For measurements, the share is their mean.

        With each row's `values`, the same for each value, and how many `labelled` texts it rests on.
        """
        sample = is_sample[self.rows].to_numpy()
        others = ~sample & self.is_counted
        weight = shares.weight_of(self.truth[sample], self.predicted[sample], self.predicted[others])
        is_numeric = isinstance(self.coding, Measurements)

        def among(ours: NDArray, theirs: NDArray) -> pd.DataFrame:
            found = shares.estimate(
                self.truth[ours],
                self.predicted[ours],
                self.predicted[theirs],
                weight,
                self.units[ours],
                not is_numeric,
            )
            return found.set_axis(pd.Index(["mean"] if is_numeric else self.coding.classes, name="label"))

        if values is None:
            return among(sample, others).reset_index()
        cells, parts = values[self.rows].to_numpy(), {}
        for value in sorted(set(cells), key=lambda value: (len(value) * value.isdecimal(), value)):
            is_in = cells == value
            parts[value] = among(sample & is_in, others & is_in).assign(labelled=(sample & is_in).sum())
        return pd.concat(parts, names=["by"]).reset_index()
