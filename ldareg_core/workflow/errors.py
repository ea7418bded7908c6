"""A model's typical errors, each with the words that led to it."""

from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from scipy import sparse

from ldareg_core.explain.contributions import aim_at
from ldareg_core.explain.reasons import Reasons, reasons
from ldareg_core.labelling.sheets import spell
from ldareg_core.nn.devices import plain_torch
from ldareg_core.nn.stopping import Omission
from ldareg_core.trained import Trained
from ldareg_core.workflow.folds import Refitter
from ldareg_core.workflow.holding_out import OURS
from ldareg_core.workflow.numeric import NumericValidation
from ldareg_core.workflow.outcome import counted

_N_ERRORS = 5


def typical_errors(ours: Refitter, validation: Any, labelled: pd.DataFrame) -> pd.DataFrame:
    """`row`, `text` and a `sentence`: for the commonest confusions, or a number's largest errors."""
    if validation is None:
        return pd.DataFrame(columns=["row", "text", "sentence"])
    rows = labelled.reset_index(drop=True).iloc[validation.rows]
    is_numeric = isinstance(validation, NumericValidation)
    rows = (_largest if is_numeric else _commonest)(validation, rows)[:_N_ERRORS]
    trained, sentences = _without(ours, rows.index.to_numpy()), []
    for row in rows.itertuples():
        samples = ours.model.encode([row.text])
        [reason] = reasons(trained, samples, aim_at(trained, samples, row.wrong))
        sides = (
            [". Raised by ", ". Lowered by "]
            if is_numeric
            else [f". Words for “{row.wrong}”: ", ". Against: "]
        )
        clauses = tuple((side, words) for side, (_, words) in zip(sides, reason.clauses, strict=False))
        said = f"Row {row.row} is labelled “{row.label}”, and the model gave “{row.given}”"
        said += f", as it did for {counted(row.n_like - 1, 'other')}" * (row.n_like > 1)
        sentences.append(Reasons(said, clauses).spelled())
    return rows[["row", "text"]].assign(sentence=sentences)


def _largest(validation: Any, rows: pd.DataFrame) -> pd.DataFrame:
    predicted, rounded = validation.predicted[OURS].values[:, 0], validation.coding.rounded
    rows = rows.assign(
        label=rows["label"].map(rounded), given=list(map(rounded, predicted)), wrong=None, n_like=1
    )
    return rows.iloc[np.argsort(-np.abs(validation.truth - predicted))]


def _commonest(validation: Any, rows: pd.DataFrame) -> pd.DataFrame:
    """Of each kind, the one of which the model was surest."""
    coding, chosen = validation.coding, validation.chosen[OURS]
    wrongly = validation.predicted[OURS].values * (chosen & ~validation.truth)
    rows = rows.assign(
        label=rows["label"].map(spell),
        given=list(map(spell, coding.decode(chosen))),
        wrong=coding.classes[wrongly.argmax(axis=1)],
        sure=wrongly.max(axis=1),
    ).query("sure > 0")
    rows = rows.assign(n_like=rows.groupby(["label", "given"])["text"].transform("size"))
    return rows.sort_values(["n_like", "sure"], ascending=False).drop_duplicates(["label", "given"])


@plain_torch()
@torch.no_grad()
def _without(ours: Refitter, rows: NDArray) -> Trained:
    """For these texts alone, the model that lacks their labels. The saved one has learned them by heart.

    A trained network would take too long, so it stays as it is.
    """
    trained = ours.model.trained_
    if ours.quick is None or not len(rows):
        return trained
    matrix = ours.model.encode(ours.data.texts[rows].tolist()).matrix
    columns = np.unique(matrix.indices)
    probes = sparse.eye_array(matrix.shape[1] + 1, matrix.shape[1], dtype=np.float32, format="csr")
    [(_, logits)] = ours.quick([Omission(rows, rows, True)], probes[np.r_[columns, matrix.shape[1]]])
    first = (network := deepcopy(trained.fitted.network)).first
    first.bias.copy_(torch.from_numpy(logits[-1]))  # of the empty text
    first.weight[torch.from_numpy(columns).long()] = torch.from_numpy(logits[:-1] - logits[-1]).to(
        first.weight
    )
    return replace(trained, fitted=replace(trained.fitted, network=network))
