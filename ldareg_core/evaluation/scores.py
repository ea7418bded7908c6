"""A prediction's scores on a task's test set."""

import numpy as np
from sklearn.metrics import f1_score, log_loss, roc_auc_score

from ldareg_core.evaluation.linear import Prediction
from ldareg_core.studies.tasks import Task


def score(task: Task, prediction: Prediction) -> dict[str, float]:
    """Macro AUC over the labels defined in the test set, log loss, and accuracy or (multi-label) macro F1."""
    truth, probabilities = task.coding.indicator(task.labels[task.test]), prediction.probabilities
    defined = truth.std(axis=0) > 0
    scores = {"auc": roc_auc_score(truth[:, defined], probabilities[:, defined])}
    if task.coding.is_multilabel:
        chosen = probabilities > prediction.thresholds
        scores["macro_f1"] = f1_score(truth[:, defined], chosen[:, defined], average="macro")
        scores["log_loss"] = log_loss(truth.ravel(), probabilities.ravel())
    else:
        scores["accuracy"] = np.mean(probabilities.argmax(axis=1) == truth.argmax(axis=1))
        scores["log_loss"] = log_loss(truth, probabilities)
    return {name: float(value) for name, value in scores.items()}
