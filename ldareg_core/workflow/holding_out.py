"""Held-out predictions of a fitted model, of its rivals, and of the same model with fewer labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone

from ldareg_core.evaluation.baselines import tfidf_variants
from ldareg_core.evaluation.draws import Draw, Task
from ldareg_core.evaluation.linear import choose_linear, choose_ridge
from ldareg_core.nn.fitting import Split
from ldareg_core.supervised import LDARegEstimator
from ldareg_core.text.measurements import Measurements
from ldareg_core.workflow.folds import MIN_LABELS, Refitter, in_threads, make_folds

OURS, NO_CORPUS, BASELINE = "LDA-Reg", "without the corpus", "TF-IDF"
ALL_TOPICS = "with all topics"
_CURVE_FOLDS, _N_HALVINGS, _FEWEST = 4, 3, 10


@dataclass(frozen=True)
class HeldOut:
    """No prediction's model has seen its text's label, nor that of a duplicate or of the same group.

    A prediction is a row of probabilities, or of one number.
    """

    rows: NDArray[np.int64]  # among the labelled texts; a few may be impossible to hold out
    units: NDArray  # each row's group, or else its set of duplicates
    n_folds: int
    predicted: dict[str, NDArray]  # for each model
    thresholds: dict[str, NDArray | None]
    with_fewer: dict[int, NDArray]  # our model's, by its number of labels
    others: NDArray  # the folds' mean prediction for texts without a label


def hold_out(
    ours: Refitter, n_folds: int, others: Sequence[str], order: NDArray, seed: int
) -> HeldOut | None:
    """None if there are too few labels, or if no fold leaves two classes to learn from.

    The learning curve takes the labels that are lowest in `order` first.
    """
    data, coding = ours.data, ours.model.trained_.labels
    if len(data.texts) < MIN_LABELS or not n_folds:
        return None
    splits, units = make_folds(data, coding.strata(coding.indicator(data.labels)), n_folds, seed)
    if not splits:
        return None
    rows, folds = np.concatenate([scored for _, scored in splits]), ours.predict(splits, others)
    predicted, thresholds = (
        {OURS: np.vstack([fold.scored for fold in folds])},
        {OURS: ours.model.trained_.thresholds},
    )
    for name, model in _rivals(ours.model).items():
        predicted[name] = np.vstack([fold.scored for fold in Refitter.fit(model, data).predict(splits)])
        thresholds[name] = model.trained_.thresholds
    predicted[BASELINE], thresholds[BASELINE] = _baseline(ours, splits, units, seed)
    ranks = np.lexsort((np.random.default_rng(seed).random(len(order)), order))
    with_fewer = _with_fewer(ours, splits, ranks) if ours.quick else {}
    mean = np.mean([fold.others for fold in folds], axis=0)
    return HeldOut(rows, units[rows], len(splits), predicted, thresholds, with_fewer, mean)


def _rivals(model: LDARegEstimator) -> dict[str, Any]:
    without_corpus = clone(model).set_params(keep_encoder=False, **model.chosen_prior().without_corpus)
    if model.trained_.switched_off:  # then the topics still say which words to ignore
        return {ALL_TOPICS: clone(model).set_params(without_topics=()), NO_CORPUS: without_corpus}
    return {NO_CORPUS: without_corpus.set_params(topics=None)}


def _baseline(ours: Refitter, splits: Sequence[Split], units: NDArray, seed: int) -> tuple[NDArray, Any]:
    """Like our default, it chooses its settings once, from all labels."""
    (texts, labels, _), coding = ours.data, ours.model.trained_.labels
    variants, rows = tfidf_variants(texts), np.arange(len(texts))
    if isinstance(coding, Measurements):
        ridge = choose_ridge(variants, labels, rows, units)
        return np.concatenate(in_threads([partial(ridge, *split) for split in splits]))[:, None], None
    task = Task("table", texts, labels, rows, rows, [], units, tuple(coding.classes.tolist()))
    linear = choose_linear(Draw(task, rows, [], seed), variants)
    parts = in_threads([partial(linear, *split) for split in splits])
    return np.vstack([part.probabilities for part in parts]), parts[0].thresholds


def _with_fewer(ours: Refitter, splits: Sequence[Split], ranks: NDArray) -> dict[int, NDArray]:
    """Neighbouring folds are joined, since a part of the labels can spare more of them."""
    parts = np.array_split(np.arange(len(splits)), min(_CURVE_FOLDS, len(splits)))
    joined = [
        (reduce(np.intersect1d, (splits[n][0] for n in part)), np.concatenate([splits[n][1] for n in part]))
        for part in parts
    ]
    sizes = [size for n in range(_N_HALVINGS, 0, -1) if (size := len(ranks) // 2**n) >= _FEWEST]
    folds = ours.predict(
        [(ranks[np.isin(ranks, trained)][:size], scored) for size in sizes for trained, scored in joined]
    )
    return {
        size: np.vstack([fold.scored for fold in folds[n * len(joined) : (n + 1) * len(joined)]])
        for n, size in enumerate(sizes)
    }
