"""Which texts to label next, and which labels to look at again."""

import numpy as np
import pandas as pd

from ldareg_core.classifier import LDARegClassifier
from ldareg_core.text.splits import duplicate_ids
from ldareg_core.workflow.predicting import spelled
from ldareg_core.workflow.validation import OURS, Validation

N_SHOWN = 100
_MAX_CANDIDATES = 50_000
_MIN_SURPRISE = 0.75


def worth_labelling(classifier: LDARegClassifier, rows: pd.DataFrame) -> pd.DataFrame:
    """The distinct texts on which the model is most torn, though it knows their words."""
    rows = rows.sample(_MAX_CANDIDATES, random_state=0).sort_index() if len(rows) > _MAX_CANDIDATES else rows
    samples = classifier.encode(rows["text"].tolist())
    coding, totals = classifier.trained_.labels, samples.totals()
    probabilities = coding.probabilities(classifier.trained_.logits(samples))
    if coding.is_multilabel:
        doubt = 1 - 2 * np.abs(probabilities - 0.5).min(axis=1)
    else:
        doubt = 1 - np.diff(np.sort(probabilities, axis=1)[:, -2:])[:, 0]
    distinct = np.unique(duplicate_ids(totals), return_index=True)[1]
    usable = distinct[classifier.trained_.knows(samples)[distinct]]
    guesses = spelled(coding, coding.choose(probabilities, classifier.thresholds_))
    return rows.assign(label="", guess=guesses, doubt=doubt).iloc[usable].nlargest(N_SHOWN, "doubt")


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
