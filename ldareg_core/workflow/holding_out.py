"""Held-out predictions of a fitted model, of its rivals, and of the same model with fewer labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special
from sklearn.base import clone

from ldareg_core.evaluation.baselines import tfidf_variants
from ldareg_core.evaluation.draws import Draw, Task
from ldareg_core.evaluation.linear import choose_linear, choose_ridge
from ldareg_core.nn.fitting import Split
from ldareg_core.supervised import LDARegEstimator
from ldareg_core.text.measurements import Measurements
from ldareg_core.workflow.folds import MIN_LABELS, Fold, Refitter, in_threads, make_folds

OURS, NO_CORPUS, BASELINE = "LDA-Reg", "without the corpus", "TF-IDF"
ALL_TOPICS = "with all topics"
_CURVE_FOLDS, _N_HALVINGS, _FEWEST = 4, 3, 10
_N_ANCHORS = 500  # labelled texts that every fold predicts


class Predictions(NamedTuple):
    """A row for each held-out text: its probabilities, or its one number."""

    values: NDArray
    # For ranking across folds. Leaving a text out moves a model away from its label, which a weak model's
    # AUC would take for skill in reverse. So each fold's mean over the same texts is made the same.
    levelled: NDArray

    @classmethod
    def of(cls, folds: Sequence[Fold], is_numeric: bool) -> "Predictions":
        def scores(values: NDArray) -> NDArray:
            return values if is_numeric else special.logit(values.clip(1e-12, 1 - 1e-12))

        levels = np.array([scores(fold.others).mean(axis=0) for fold in folds])
        shifts = np.repeat(np.median(levels, axis=0) - levels, [len(fold.scored) for fold in folds], axis=0)
        values = np.vstack([fold.scored for fold in folds])
        return cls(values, scores(values) + shifts)

    def take(self, rows: NDArray) -> "Predictions":
        return Predictions(self.values[rows], self.levelled[rows])


@dataclass(frozen=True)
class HeldOut:
    """No prediction's model has seen its text's label, nor that of a duplicate or of the same group."""

    rows: NDArray[np.int64]  # among the labelled texts; a few may be impossible to hold out
    units: NDArray  # each row's group, or else its set of duplicates
    n_folds: int
    predicted: dict[str, Predictions]  # for each model
    thresholds: dict[str, NDArray | None]
    with_fewer: dict[int, Predictions]  # our model's, by its number of labels
    others: NDArray  # the folds' mean prediction for texts without a label
    like_others: NDArray  # for the held-out texts, as if they were among those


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
    rng, rows = np.random.default_rng(seed), np.concatenate([scored for _, scored in splits])
    anchors = rng.permutation(len(data.texts))[:_N_ANCHORS]
    common, pooled = (
        data.texts[anchors].tolist(),
        partial(Predictions.of, is_numeric=isinstance(coding, Measurements)),
    )
    folds = ours.predict(splits, [*common, *others] if ours.practised is None else common)
    predicted = {OURS: pooled([fold._replace(others=fold.others[: len(common)]) for fold in folds])}
    thresholds = {OURS: ours.model.trained_.thresholds}
    for name, model in _rivals(ours.model).items():
        predicted[name] = pooled(Refitter.fit(model, data).predict(splits, common))
        thresholds[name] = model.trained_.thresholds
    of_baseline, thresholds[BASELINE] = _baseline(ours, splits, anchors, units, seed)
    predicted[BASELINE] = pooled(of_baseline)
    ranks = np.lexsort((rng.random(len(order)), order))
    with_fewer = {n: pooled(each) for n, each in _with_fewer(ours, splits, common, ranks).items()}
    if ours.practised is not None and len(others):
        folds = ours.predict(splits, [*common, *others], as_new=False)
    mean = np.mean([fold.others[len(common) :] for fold in folds], axis=0)
    like_others = np.vstack([fold.scored for fold in folds])
    return HeldOut(rows, units[rows], len(splits), predicted, thresholds, with_fewer, mean, like_others)


def _rivals(model: LDARegEstimator) -> dict[str, Any]:
    without_corpus = clone(model).set_params(keep_encoder=False, **model.chosen_prior().without_corpus)
    if model.trained_.switched_off:  # then the topics still say which words to ignore
        return {ALL_TOPICS: clone(model).set_params(without_topics=()), NO_CORPUS: without_corpus}
    return {NO_CORPUS: without_corpus.set_params(topics=None)}


def _baseline(
    ours: Refitter, splits: Sequence[Split], anchors: NDArray, units: NDArray, seed: int
) -> tuple[list[Fold], NDArray | None]:
    """Like our default, it chooses its settings once, from all labels."""
    (texts, labels, _), coding = ours.data, ours.model.trained_.labels
    variants, rows = tfidf_variants(texts), np.arange(len(texts))
    predict: Any
    if is_numeric := isinstance(coding, Measurements):
        predict = choose_ridge(variants, labels, rows, units)
    else:
        task = Task("table", texts, labels, rows, rows, [], units, tuple(coding.classes.tolist()))
        predict = choose_linear(Draw(task, rows, [], seed), variants)
    parts = in_threads([partial(predict, trained, np.r_[scored, anchors]) for trained, scored in splits])
    values = [part[:, None] if is_numeric else part.probabilities for part in parts]
    return [Fold(*np.split(each, [-len(anchors)])) for each in values], None if is_numeric else parts[
        0
    ].thresholds


def _with_fewer(
    ours: Refitter, splits: Sequence[Split], common: list[str], ranks: NDArray
) -> dict[int, list[Fold]]:
    """Folds are joined, as a part of the labels can spare more. Not neighbours: they share classes."""
    sizes = [size for n in range(_N_HALVINGS, 0, -1) if (size := len(ranks) // 2**n) >= _FEWEST]
    if ours.quick is None or not sizes:
        return {}
    parts = [splits[first::_CURVE_FOLDS] for first in range(min(_CURVE_FOLDS, len(splits)))]
    scored = [np.concatenate([rows for _, rows in part]) for part in parts]
    trained = [ranks[np.isin(ranks, reduce(np.intersect1d, (rows for rows, _ in part)))] for part in parts]
    smaller = [(some[:size], rows) for size in sizes for some, rows in zip(trained, scored, strict=True)]
    joined, found = iter(ours.predict(smaller, common)), {}
    for size in sizes:
        folds = [next(joined) for _ in parts]
        found[size] = [
            folds[k]._replace(scored=folds[k].scored[np.isin(scored[k], rows)])
            for k, (_, rows) in zip(cycle(range(len(parts))), splits, strict=False)
        ]
    return found
