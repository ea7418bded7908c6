"""Logistic regression, tuned as our classifier is: the same folds, criterion, calibration and thresholds."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from ldareg_core.evaluation.draws import Draw, Prediction
from ldareg_core.nn.calibration import calibrate, matched_thresholds
from ldareg_core.nn.devices import plain_torch
from ldareg_core.nn.likelihoods import Softmax, Targets, likelihood_for
from ldareg_core.text.splits import validation_folds

C_GRID = (0.3, 1, 3, 10, 30, 100, 1000)
# Takes the task's rows to learn a vocabulary from and the rows to score; returns the features of both.
Featurize = Callable[[NDArray, NDArray], tuple[Any, Any]]


@plain_torch()
def tuned_linear(draw: Draw, variants: Sequence[Featurize]) -> Prediction:
    """Choose among `variants` and `C_GRID` by held-out log loss, refit, and predict the test set."""
    coding = draw.task.coding
    indicator = coding.indicator(draw.labels)
    values = torch.from_numpy(coding.outputs(indicator)).double()
    targets = Targets(
        values, torch.ones(len(values), 1, dtype=torch.float64), likelihood_for(coding.is_softmax)
    )
    masks = validation_folds(
        np.arange(len(values)) if draw.groups is None else draw.groups,
        indicator,
        0.2,
        np.random.default_rng(draw.seed),
    )
    held_out = targets[np.concatenate([np.flatnonzero(mask) for mask in masks])]
    base = torch.cat([targets[~mask].base_logits().expand(mask.sum(), -1) for mask in masks])

    candidates = []
    for featurize in variants:
        paths = [
            _path(*featurize(draw.rows[~mask], draw.rows[mask]), targets[~mask], C_GRID) for mask in masks
        ]
        losses: list[float] = []
        for c, parts in zip(C_GRID, zip(*paths, strict=True), strict=True):
            calibration = calibrate(torch.cat(parts) - base, base, held_out)
            logits = calibration.apply(torch.cat(parts), base)
            losses.append(float(held_out.loss(logits)))
            candidates.append((losses[-1], featurize, c, calibration, logits))
            if np.argmin(losses) < len(losses) - 2:
                break  # two steps past the best
    _, featurize, c, calibration, held_out_logits = min(candidates, key=lambda candidate: candidate[0])

    [logits] = _path(*featurize(draw.rows, draw.task.test), targets, [c])
    probabilities = coding.probabilities(calibration.apply(logits, targets.base_logits()).numpy())
    return Prediction(
        probabilities, matched_thresholds(indicator, held_out_logits) if coding.is_multilabel else None
    )


def _path(train: Any, test: Any, targets: Targets, grid: Sequence[float]) -> Iterator[torch.Tensor]:
    """The test logits for each C in turn. A label with no example, or nothing else, keeps its base rate."""
    if sparse.issparse(train) and train.shape[0] <= 1000:
        train, test = _rotate_into_span(train, test)
    values, is_softmax = targets.values.numpy(), isinstance(targets.likelihood, Softmax)
    varying = np.flatnonzero(values.std(axis=0) > 0)
    problems = (
        [(values.argmax(axis=1), varying)] * (len(varying) > 1)
        if is_softmax
        else [(values[:, j], np.array([j])) for j in varying]
    )
    models = [LogisticRegression(solver="newton-cg", tol=1e-5, warm_start=True) for _ in problems]
    for c in grid:
        logits = targets.base_logits().repeat(test.shape[0], 1)
        for model, (y, columns) in zip(models, problems, strict=True):
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                scores = model.set_params(C=c).fit(train, y).decision_function(test)
            scores = torch.from_numpy(scores).double().reshape(len(logits), -1)
            if len(columns) == 2:  # scikit-learn gives one logit for two classes
                scores = torch.cat([-scores, scores], dim=1) / 2
            # A softmax's logits have an arbitrary level; give them that of the base rates.
            logits[:, columns] = scores + logits[:, columns].mean() if is_softmax else scores
        yield logits


def _rotate_into_span(train: Any, test: Any) -> tuple[NDArray, NDArray]:
    """The same L2 problem in as many dimensions as there are samples, which is far quicker to solve."""
    values, vectors = np.linalg.eigh((train @ train.T).toarray())
    kept = values > 1e-8
    return vectors[:, kept] * np.sqrt(values[kept]), (test @ train.T) @ (
        vectors[:, kept] / np.sqrt(values[kept])
    )
