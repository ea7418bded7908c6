"""Linear baselines. The logistic one has our classifier's folds, criterion, calibration and thresholds."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.linear_model import Ridge

from ldareg_core.evaluation.draws import Draw, Prediction
from ldareg_core.nn.calibration import calibrate, matched_thresholds, unseen_labels
from ldareg_core.nn.design import design_for
from ldareg_core.nn.devices import plain_torch
from ldareg_core.nn.likelihoods import Targets, likelihood_for
from ldareg_core.nn.newton import find_mode
from ldareg_core.text.measurements import Measurements
from ldareg_core.text.splits import duplicates_of, one_copy, validation_folds, validation_splits

C_GRID = (0.3, 1, 3, 10, 30, 100, 1000)
_FEW_TARGETS = 10_000  # up to here the time goes to overhead, so all values of C are solved at once
# Takes the task's rows to learn a vocabulary from and the rows to score; returns the features of both.
Featurize = Callable[[NDArray, NDArray], tuple[Any, Any]]


def tuned_linear(draw: Draw, variants: Sequence[Featurize]) -> Prediction:
    """Choose among `variants` and `C_GRID` by held-out log loss, refit, and predict the test set."""
    return choose_linear(draw, variants)(np.arange(len(draw.rows)), draw.task.test)


@plain_torch()
def choose_linear(draw: Draw, variants: Sequence[Featurize]) -> Callable[[NDArray, NDArray], Prediction]:
    """The best model, as a function that fits it to some of the draw's labels, and predicts given rows."""
    coding = draw.task.coding
    indicator = coding.indicator(draw.labels)
    values = torch.from_numpy(coding.outputs(indicator)).double()
    targets = Targets(
        values, torch.ones(len(values), 1, dtype=torch.float64), likelihood_for(coding.is_softmax)
    )
    duplicates = duplicates_of(draw.texts)
    splits = validation_splits(duplicates, draw.groups, indicator, 0.2, np.random.default_rng(draw.seed))
    held_out = targets[np.concatenate([scored for _, scored in splits])]
    base = torch.cat([targets[trained].base_logits().expand(len(scored), -1) for trained, scored in splits])
    is_unseen = unseen_labels(targets, splits)

    candidates = []
    for featurize in variants:
        paths = [
            _path(*featurize(draw.rows[trained], draw.rows[scored]), targets[trained], C_GRID)
            for trained, scored in splits
        ]
        losses: list[float] = []
        for c, parts in zip(C_GRID, zip(*paths, strict=True), strict=True):
            lifts = (torch.cat(parts) - base).masked_fill(is_unseen, 0)
            calibration = calibrate(lifts, base, held_out)
            logits = calibration.apply(base + lifts, base)
            losses.append(float(held_out.loss(logits)))
            candidates.append((losses[-1], featurize, c, calibration, logits))
            if np.argmin(losses) < len(losses) - 2:
                break  # two steps past the best
    _, featurize, c, calibration, held_out_logits = min(candidates, key=lambda candidate: candidate[0])

    thresholds = (
        matched_thresholds(indicator[one_copy(duplicates)], held_out_logits) if coding.is_multilabel else None
    )

    @plain_torch()
    def predict(some: NDArray, test: NDArray) -> Prediction:
        [logits] = _path(*featurize(draw.rows[some], test), targets[some], [c])
        logits = calibration.apply(logits, targets[some].base_logits())
        return Prediction(coding.probabilities(logits.numpy()), thresholds)

    return predict


def _path(train: Any, test: Any, targets: Targets, grid: Sequence[float]) -> Iterator[torch.Tensor]:
    """The test logits of scikit-learn's `LogisticRegression(alpha=1 / c)`, for each c in turn.

    The intercepts have a wide prior about the base rates, which keeps that of a label with no example finite.
    """
    like = torch.empty(0, dtype=torch.float32)
    targets, base = targets.to(like), targets.base_logits().float()
    curvature = targets.likelihood.variance(targets.likelihood.mean(base)).mean()
    design = design_for(
        {"all": train.astype(np.float32)}, {"all": 1}, float(curvature * np.median(grid)), like
    )
    for trusts in [grid] if targets.values.numel() <= _FEW_TARGETS else ([c] for c in grid):
        weights, intercepts = design.unscaled(find_mode(design, targets, base, trusts).weights)
        lifts = torch.from_numpy(test @ weights["all"] + intercepts).double()
        yield from (base + each for each in lifts.split(len(base), dim=1))


def choose_ridge(
    variants: Sequence[Featurize], values: NDArray, train: NDArray, units: NDArray | None = None
) -> Callable[[NDArray, NDArray], NDArray]:
    """As `choose_linear`, by held-out squared error. Rows of one of the `units` are held out together."""
    coding, penalties = Measurements.fit(values[train]), 1 / (4 * np.array(C_GRID))
    strata = coding.strata(coding.indicator(values[train]))
    masks = validation_folds(train if units is None else units[train], strata, 0.2, np.random.default_rng(0))
    candidates = []
    for featurize in variants:
        errors = np.zeros(len(penalties))
        for is_scored in masks:
            seen, unseen = train[~is_scored], train[is_scored]
            features, held_out = featurize(seen, unseen)
            copies = values[seen, None].repeat(len(penalties), axis=1)
            predicted = Ridge(penalties).fit(features, copies).predict(held_out)
            errors += np.square(predicted - values[unseen, None]).sum(axis=0)
        candidates.append((errors.min(), penalties[errors.argmin()], featurize))
    _, penalty, featurize = min(candidates, key=lambda candidate: candidate[0])

    def predict(some: NDArray, test: NDArray) -> NDArray:
        features, held_out = featurize(train[some], test)
        return Ridge(penalty).fit(features, values[train[some]]).predict(held_out)

    return predict
