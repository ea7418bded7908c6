"""Which labels may measure a model, and what they say: its scores, its thresholds and the labels' shares."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ldareg_core.evaluation.thresholds import CONFIDENCE
from ldareg_core.io.formats import normalize
from ldareg_core.labelling.rounds import Rounds
from ldareg_core.labelling.sheets import OWN
from ldareg_core.text.labels import Labels
from ldareg_core.text.splits import duplicates_of, one_copy
from ldareg_core.workflow.comparison import MIN_UNITS
from ldareg_core.workflow.counting import Census, rows_to_predict, values_of
from ldareg_core.workflow.folds import MIN_LABELS, Refitter
from ldareg_core.workflow.holding_out import hold_out
from ldareg_core.workflow.numeric import NumericValidation
from ldareg_core.workflow.outcome import counted, listed
from ldareg_core.workflow.validation import Validation

_THRESHOLDS = ["threshold", "precision", "recall", "more labels"]
_SHARES = ["label", "share", "low", "high"]


@dataclass(frozen=True)
class Target:
    measure: str  # "precision" or "recall"
    value: float
    label: str | None = None  # by default the rarer of two classes, or every label where rows have several

    def __post_init__(self) -> None:
        if not 0 < self.value <= 1:
            raise ValueError(f"--{self.measure} lies above 0 and at most at 1, got {self.value:g}.")


def label_named(name: Any, option: str, coding: Labels) -> Any:
    classes = coding.classes.tolist()
    spelling = {normalize(str(label)): label for label in classes}
    if name is not None and normalize(str(name)) in spelling:
        return spelling[normalize(str(name))]
    raise ValueError(f"Name one of the labels with {option}: {', '.join(map(str, classes[:20]))}.")


class Measuring:
    """Labels that the workbench chose are the hardest ones, so they train the model and measure nothing.

    Args:
        is_random: whether the table's own labels are a random sample of it. None has that tested.
    """

    def __init__(
        self, ours: Refitter, rounds: Rounds, n_folds: int, is_random: bool | None, seed: int
    ) -> None:
        self._table = table = rounds.table
        self._model, coding, is_labelled = ours.model, ours.model.trained_.labels, table["label"].notna()
        self.notes: dict[str, list[str]] = {"scores": [], "caution": [], "thresholds": [], "shares": []}
        blank, part = rows_to_predict(table, ours, seed)
        order = table["order"][is_labelled].to_numpy(float)
        self.held = hold_out(ours, n_folds, table["text"][blank].tolist(), order, seed)
        self._census = Census.of(table, coding, self.held, blank, part) if is_labelled.any() else None

        is_own, is_drawn = table["pick"] == OWN, pd.Series(rounds.random_sample(seed))
        is_doubted = is_random is None and self._census is not None and not self._census.looks_random(is_own)
        self.is_sample = is_drawn if is_doubted or is_random is False else is_drawn | is_own
        # With nothing better, the table's labels still say how the model does on texts like them.
        is_scored = is_drawn | is_own if is_doubted and is_drawn.sum() < MIN_LABELS else self.is_sample
        kind = NumericValidation if rounds.is_numeric else Validation
        # A stock answer is held out with all its copies, which would count as so many hits or misses.
        counts = is_scored[is_labelled].to_numpy(copy=True)
        counts[counts] = one_copy(duplicates_of(ours.data.texts[counts])) if counts.any() else False
        self.validation: Any = self.held and kind.of(ours, self.held, counts)
        self.notes["scores"] += self._on_scores(
            n_folds, int(is_labelled.sum()), int(is_scored.sum()), int(counts.sum())
        )
        if is_doubted:
            effect = (
                "The scores and thresholds hold only for texts like them"
                if is_scored[is_own].any()
                else "They measure nothing"
            )
            self.notes["caution"].append(
                "The table's labelled texts are unlike its other texts, so they do not seem to be a "
                f"random sample. {effect}, and they give no shares. If they are one, pass --random-sample."
            )

    def set_thresholds(self, target: Target | None, labels: list[Any]) -> pd.DataFrame:
        """Saves them in the model. From then on, the scores are those of these decisions."""
        if target is None:
            return pd.DataFrame(columns=_THRESHOLDS, index=pd.Index([], name="label"))
        if self.validation is None:
            raise ValueError(f"--{target.measure} needs scores. {self.notes['scores'][0]}")
        found = [self.validation.threshold(label, target.measure, target.value) for label in labels]
        for label, threshold in zip(labels, found, strict=True):
            self._model.set_threshold(label, threshold.level)
        self.validation = self.validation.aimed_at(labels, target.measure, target.value)
        table = self.validation.per_class().iloc[list(map(self.validation.coding.position, labels)), :2]
        table.insert(0, "threshold", [threshold.level for threshold in found])
        n_more = pd.Series([threshold.n_more_labels for threshold in found], table.index, float)
        self.notes["thresholds"] = _on_thresholds(target, n_more)
        return table.assign(**{"more labels": n_more.replace(np.inf, np.nan).astype("Int64")})

    def shares(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Of all texts, and by the table's column `by`."""
        overall, by = pd.DataFrame(columns=_SHARES), pd.DataFrame(columns=["by", *_SHARES, "labelled"])
        if (
            self._census is None
            or len(set(self._census.units[self.is_sample[self._census.rows]])) < MIN_UNITS
        ):
            self.notes["shares"] = [f"No shares yet: they take {MIN_UNITS} labels of random rows, or groups."]
            return overall, by
        what = "The mean" if self._census.truth.shape[1] == 1 else "Each label's share"
        aid = " and the model's view of the other texts" * bool(
            self.held and (~self.is_sample[self._census.rows]).any()
        )
        self.notes["shares"] = [
            f"{what} of all texts, with its 95% interval, from {counted(self.is_sample.sum(), 'label')}{aid}."
            + " It takes the table's labelled rows for a random sample."
            * bool((self._table["pick"][self.is_sample] == OWN).any())
        ]
        if "by" in self._table:
            by = self._census.shares(self.is_sample, values_of(self._table))
            title = self._table.attrs.get("titles", {}).get("by", "by")
            by = by.rename(columns={"by": f"by {title}" if title in by and title != "by" else title})
        return self._census.shares(self.is_sample), by

    def _on_scores(self, n_folds: int, n_labelled: int, n_measuring: int, n_distinct: int) -> list[str]:
        if self.validation is not None:
            unscored = {
                "Labels that only train the model, since they are no random sample": n_labelled - n_measuring,
                "Repeats of a text, which the scores count once": n_measuring - n_distinct,
                "Labels that could not be held out from their groups": n_distinct - len(self.validation.rows),
            }
            return [f"{which}: {count:,}." for which, count in unscored.items() if count]
        if not n_folds:
            why = "--folds 0 switches that off"
        elif n_labelled < MIN_LABELS:
            why = f"that takes {MIN_LABELS} labels, and there are {n_labelled}"
        elif n_measuring < MIN_LABELS:
            why = (
                f"that takes {MIN_LABELS} labels of random rows, and there are {n_measuring}. Those of "
                "chosen rows would mislead"
            )
        elif n_distinct < MIN_LABELS:
            why = f"that takes {MIN_LABELS} different texts, and there are {n_distinct}"
        elif self.held is None:
            why = "holding texts out would leave too few groups or classes to learn from"
        else:
            why = "the rows that could be scored all have the same label"
        return [f"Not cross-validated: {why}."]


def _on_thresholds(target: Target, n_more: pd.Series) -> list[str]:
    goal = f"a {target.measure} of {target.value:g}"
    safe, hopeless, short = (
        n_more.index[n_more == 0],
        n_more.index[np.isinf(n_more.astype(float))],
        n_more[(n_more > 0) & (n_more < np.inf)],
    )
    notes = [
        f"With {CONFIDENCE:.0%} confidence, the saved threshold reaches {goal} on new texts for "
        f"{listed(safe)}."
    ] * bool(len(safe))
    if len(short):
        counts = f"{short.min():,.0f}" + f" to {short.max():,.0f}" * int(short.min() != short.max())
        effect = (
            "Until then it is not predicted"
            if target.measure == "precision"
            else "Until then the threshold is a cautious guess"
        )
        notes.append(
            f"To promise {goal} for {listed(short.index)} takes about {counts} more labels of random "
            f"rows. {effect}."
        )
    if len(hopeless):
        notes.append(
            f"The model does not reach {goal} for {listed(hopeless)}, and so never predicts "
            f"{'it' if len(hopeless) == 1 else 'them'}."
        )
    return notes
