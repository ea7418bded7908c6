"""The few-label benchmark: one cached trial per task, label count, method and seed → one tidy row."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import pandas as pd
from tqdm import tqdm

from ldareg_core.checks import check_choice
from ldareg_core.running.trials import run_trials
from ldareg_core.studies.methods import VARIANTS, network_trial, score_variant
from ldareg_core.studies.peers import PEERS, peer_trial
from ldareg_core.studies.tasks import Draw, Task, load_task
from ldareg_core.topics.model import Topics

ALL = "all"  # every label outside the test set
_EMPTY = ("task", "labels", "method", "seed", "auc")  # the columns of a run with no trials


def run_benchmark(
    tasks: Sequence[str],
    label_counts: Sequence[int | str],
    methods: Sequence[str],
    seeds: Sequence[int],
    *,
    corpus_size: int | None = None,
    n_jobs: int = -1,
) -> pd.DataFrame:
    """Each trial is cached as it ends, so an interrupted run resumes where it stopped."""
    for method in methods:
        check_choice("method", method, [*VARIANTS, *PEERS])
    # Seeds vary fastest: neighbouring trials then need different topics, and do not wait on each other.
    trials = list(product(tasks, methods, label_counts, seeds, [corpus_size]))
    return pd.DataFrame(run_trials(_run_trial, trials, n_jobs) or {name: [] for name in _EMPTY})


def compare_on_topics(
    task: Task, topics: Topics, label_counts: Sequence[int], methods: Sequence[str], seeds: Sequence[int]
) -> pd.DataFrame:
    """The same trials on topics that are at hand, for a quick look."""
    rows = []
    for method, n_labels, seed in tqdm(list(product(methods, label_counts, seeds)), desc="Trials"):
        draw = task.draw(n_labels, seed)
        scores = (
            peer_trial(draw, method) if method in PEERS else score_variant(draw, topics, VARIANTS[method])
        )
        rows.append(_row(draw, method, n_labels) | scores)
    return pd.DataFrame(rows)


def _run_trial(
    task: str, method: str, labels: int | str, seed: int, corpus_size: int | None
) -> dict[str, Any]:
    draw = load_task(task, corpus_size).draw(None if labels == ALL else int(labels), seed)
    scores = peer_trial(draw, method) if method in PEERS else network_trial(draw, VARIANTS[method])
    return _row(draw, method, labels) | scores


def _row(draw: Draw, method: str, labels: int | str) -> dict[str, Any]:
    return {
        "task": draw.task.name,
        "labels": str(labels),
        "n_labels": len(draw.rows),
        "method": method,
        "seed": draw.seed,
    }
