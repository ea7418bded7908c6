"""Which texts to label next, and which labels to look at again."""

import numpy as np
import pandas as pd

from ldareg_core.supervised import LDARegEstimator
from ldareg_core.text.measurements import Measurements
from ldareg_core.text.splits import duplicate_ids
from ldareg_core.workflow.folds import OURS
from ldareg_core.workflow.numeric import NumericValidation
from ldareg_core.workflow.predicting import spelled
from ldareg_core.workflow.validation import Validation

N_SHOWN = 100
_MAX_CANDIDATES = 50_000
_MIN_SURPRISE, _FAR = 0.75, 4.0


def worth_labelling(model: LDARegEstimator, rows: pd.DataFrame) -> pd.DataFrame:
    """The distinct texts on which the model is most torn, though it knows their words.

    A regressor is equally unsure of all texts, so it gets a random choice of them.
    """
    rows = rows.sample(_MAX_CANDIDATES, random_state=0).sort_index() if len(rows) > _MAX_CANDIDATES else rows
    samples, trained = model.encode(rows["text"].tolist()), model.trained_
    coding, outputs = trained.labels, trained.logits(samples)
    distinct = np.unique(duplicate_ids(samples.totals()), return_index=True)[1]
    usable = distinct[trained.features.knows(samples.matrix)[distinct]]
    if isinstance(coding, Measurements):
        guessed = rows.assign(label="", guess=coding.values(outputs)).iloc[usable]
        return guessed.sample(min(len(usable), N_SHOWN), random_state=0)
    probabilities = coding.probabilities(outputs)
    if coding.is_multilabel:
        doubt = 1 - 2 * np.abs(probabilities - 0.5).min(axis=1)
    else:
        doubt = 1 - np.diff(np.sort(probabilities, axis=1)[:, -2:])[:, 0]
    guesses = spelled(coding, coding.choose(probabilities, trained.thresholds))
    return rows.assign(label="", guess=guesses, doubt=doubt).iloc[usable].nlargest(N_SHOWN, "doubt")


def far_values(validation: NumericValidation, rows: pd.DataFrame) -> pd.DataFrame:
    """The rows whose number is far from what a model that never saw them expects, in typical errors."""
    errors = np.abs(validation.truth - validation.predicted[OURS])
    surprise = errors / (np.quantile(errors, 0.68) or 1)  # which is one standard deviation of normal errors
    table = rows.iloc[validation.rows].assign(suggested=validation.predicted[OURS], surprise=surprise)
    return table[surprise > _FAR].nlargest(N_SHOWN, "surprise")


def likely_mislabels(validation: Validation, rows: pd.DataFrame) -> pd.DataFrame:
    """The rows whose label a model that never saw them finds least likely."""
    coding, truth, probabilities = validation.coding, validation.truth, validation.probabilities[OURS]
    # A label with hardly any other example is bound to surprise.
    errors = np.abs(truth - probabilities) * (truth.sum(axis=0) >= 5)
    surprise = (
        (errors * (probabilities > 0.5)).max(axis=1) if coding.is_multilabel else (errors * truth).max(axis=1)
    )
    table = rows.iloc[validation.rows].assign(
        label=spelled(coding, truth), suggested=spelled(coding, validation.chosen[OURS]), surprise=surprise
    )
    return table[(surprise > _MIN_SURPRISE) & (probabilities.max(axis=1) > 0.5)].nlargest(N_SHOWN, "surprise")
