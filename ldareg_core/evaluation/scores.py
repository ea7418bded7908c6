"""How good predictions are. The studies and a user's cross-validation score them alike."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.metrics import log_loss, precision_recall_fscore_support

from ldareg_core.evaluation.draws import Prediction, Task
from ldareg_core.evaluation.intervals import macro_auc


def per_class(truth: NDArray, chosen: NDArray) -> pd.DataFrame:
    """Both arguments have a row per text and a column per class. The result has a row per class."""
    columns = precision_recall_fscore_support(truth.astype(bool), chosen, average=None, zero_division=0)
    table = pd.DataFrame(dict(zip(["precision", "recall", "F1", "texts"], columns, strict=True)))
    return table.astype({"texts": int})


def accuracy(truth: NDArray, chosen: NDArray) -> float:
    """The share of texts that get exactly the right labels."""
    return float((chosen == truth).all(axis=1).mean())


def macro_f1(truth: NDArray, chosen: NDArray) -> float:
    """Over the classes that occur."""
    return float(per_class(truth, chosen).query("texts > 0")["F1"].mean())


def score(task: Task, prediction: Prediction) -> dict[str, float]:
    """On the task's test set: macro AUC, log loss, and accuracy or, with several labels a text, macro F1."""
    truth, probabilities = task.coding.indicator(task.labels[task.test]), prediction.probabilities
    chosen, scores = task.coding.choose(*prediction), {}
    [scores["auc"]] = macro_auc(truth, probabilities, np.ones((len(truth), 1))).tolist()
    if task.coding.is_multilabel:
        return scores | {
            "macro_f1": macro_f1(truth, chosen),
            "log_loss": log_loss(truth.ravel(), probabilities.ravel()),
        }
    return scores | {"accuracy": accuracy(truth, chosen), "log_loss": log_loss(truth, probabilities)}
