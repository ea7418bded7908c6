"""Which labels to look at again."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ldareg_core.evaluation.noise import chance_of_slip
from ldareg_core.io.label_cells import likely_typos
from ldareg_core.labelling.sheets import spell
from ldareg_core.text.labels import Labels
from ldareg_core.text.splits import duplicates_of
from ldareg_core.workflow.holding_out import OURS, HeldOut
from ldareg_core.workflow.predicting import spelled

N_SHOWN = 100
_LIKELY, _FAR = 0.75, 4.0
_ENOUGH = 5  # examples; a label with fewer is bound to surprise


def far_values(held: HeldOut, labelled: pd.DataFrame) -> pd.DataFrame:
    """The rows whose number is far from what a model that never saw them expects, in typical errors."""
    is_judged = ~_is_repeat(labelled)[held.rows]
    rows, predicted = labelled.iloc[held.rows[is_judged]], held.predicted[OURS].values[is_judged, 0]
    errors = np.abs(rows["label"].to_numpy(float) - predicted)
    surprise = errors / (np.quantile(errors, 0.68) or 1)  # which is one standard deviation of normal errors
    return rows.assign(suggested=predicted, surprise=surprise)[surprise > _FAR].nlargest(N_SHOWN, "surprise")


def likely_mislabels(held: HeldOut | None, labelled: pd.DataFrame, coding: Labels) -> pd.DataFrame:
    """Typos, and then the rows whose label is probably a slip. `surprise` is the chance of that."""
    typos = likely_typos(labelled["label"].explode().value_counts().to_dict())
    given = labelled["label"].map(spell)
    meant = labelled["label"].map(
        lambda label: spell(
            tuple(typos.get(each, each) for each in label)
            if isinstance(label, tuple)
            else typos.get(label, label)
        )
    )
    table = labelled.assign(label=given, suggested=meant, surprise=(meant != given).astype(float))
    if held is not None:
        truth, probabilities = (
            coding.indicator(labelled["label"].iloc[held.rows].to_numpy()) > 0,
            held.predicted[OURS].values,
        )
        is_common = truth.sum(axis=0) >= _ENOUGH
        is_judged = ~truth[:, ~is_common].any(axis=1) & (meant == given).to_numpy()[held.rows]
        is_judged &= ~_is_repeat(table)[held.rows]
        if is_judged.any():
            truth, probabilities, rows = (
                truth[is_judged],
                probabilities[is_judged],
                table.index[held.rows[is_judged]],
            )
            usual = held.thresholds[OURS] if coding.is_multilabel else None
            table.loc[rows, "suggested"] = spelled(coding, coding.choose(probabilities, usual))
            table.loc[rows, "surprise"] = chance_of_slip(truth, probabilities, coding.is_multilabel)
    return table[(table["surprise"] > _LIKELY) & (table["suggested"] != table["label"])].nlargest(
        N_SHOWN, "surprise"
    )


def _is_repeat(labelled: pd.DataFrame) -> NDArray[np.bool_]:
    """Whether an earlier row has the same words and label. Such rows are one decision, and not many slips."""
    return labelled[["label"]].assign(text=duplicates_of(labelled["text"].tolist())).duplicated().to_numpy()
