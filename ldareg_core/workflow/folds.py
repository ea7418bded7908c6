"""The folds of a user's cross-validation, and the models that are compared on them."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.base import clone

from ldareg_core.nn.fitting import Split
from ldareg_core.supervised import LDARegEstimator
from ldareg_core.text.documents import read_documents
from ldareg_core.text.splits import duplicate_ids, validation_folds, validation_splits
from ldareg_core.text.tokenizer import Tokenizer
from ldareg_core.topics.parallel import run_jobs

OURS, NO_CORPUS, BASELINE = "with the corpus", "without the corpus", "TF-IDF + linear"
ALL_TOPICS = "with all topics"
MIN_LABELS = 20
MIN_UNITS = 10  # groups, for an interval to mean anything
_MAX_THREADS = 3  # much of a fit holds the GIL, and each thread takes its own memory


def make_folds(
    texts: NDArray, strata: NDArray, groups: NDArray | None, n_folds: int, seed: int
) -> tuple[list[Split], NDArray]:
    """The usable folds, and each text's unit: its group, or else its set of duplicates."""
    duplicates = duplicate_ids(read_documents(texts, Tokenizer()).matrix())
    units = duplicates if groups is None else groups
    if len(texts) < MIN_LABELS or not n_folds:
        return [], units
    rng = np.random.default_rng(seed)
    splits = validation_splits(duplicates, groups, strata, 1 / n_folds, rng, every_fold=True)
    return [split for split in splits if _can_teach(strata[split[0]], units[split[0]])], units


def predict_folds(
    model: LDARegEstimator,
    data: tuple[NDArray, NDArray, NDArray | None],
    splits: Sequence[Split],
    by_model: Callable[[Any, Split], Any],
    by_baseline: Callable[[Split], Any],
) -> dict[str, list[Any]]:
    """For each model, what it predicts in each fold. `data` is the texts, labels and groups."""
    texts, labels, groups = data
    models: dict[str, Any] = {OURS: model}
    without_corpus = clone(model).set_params(keep_encoder=False, **model.chosen_prior().without_corpus)
    if model.trained_.switched_off:  # then the topics still say which words to ignore
        models[ALL_TOPICS] = clone(model).set_params(without_topics=())
    else:
        without_corpus.set_params(topics=None)
    models |= {NO_CORPUS: without_corpus, BASELINE: None}

    def predict(model: Any, split: Split, report: Callable[[float], None]) -> Any:
        torch.set_num_threads(1)  # the folds have the cores
        if model is None:
            prediction = by_baseline(split)
        else:
            rows = split[0]
            fitted = clone(model).fit(
                texts[rows], labels[rows], groups=None if groups is None else groups[rows]
            )
            prediction = by_model(fitted, split)
        report(1.0)
        return prediction

    jobs = [partial(predict, each, split) for split in splits for each in models.values()]
    n_threads = torch.get_num_threads()
    try:
        done = run_jobs(jobs, [1.0] * len(jobs), min(n_threads, _MAX_THREADS), True, True, "Cross-validating")
    finally:
        torch.set_num_threads(n_threads)
    return {name: done[first :: len(models)] for first, name in enumerate(models)}


def _can_teach(strata: NDArray, units: NDArray) -> bool:
    """True if these rows have two classes, and enough groups for a model to hold some out in turn."""
    return strata.any(axis=0).sum() > 1 and bool(
        validation_folds(units, strata, 0.2, np.random.default_rng(0))
    )
