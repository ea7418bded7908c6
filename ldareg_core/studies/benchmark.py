"""The few-label benchmark: one cached trial per task, label count, method and seed → one tidy row."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

import pandas as pd

from ldareg_core.evaluation.draws import Draw, Task
from ldareg_core.nn.devices import resolve_device
from ldareg_core.progress import progress_bar
from ldareg_core.running.cache import cached
from ldareg_core.running.trials import run_trials
from ldareg_core.studies.corpus_models import trial_topics
from ldareg_core.studies.methods import LAZY_EM, Method, as_methods
from ldareg_core.studies.tasks import load_task
from ldareg_core.text.documents import read_documents
from ldareg_core.text.tokenizer import Tokenizer
from ldareg_core.topics.model import Topics

ALL = "all"  # every label outside the test set
_EMPTY = ("task", "labels", "method", "seed", "auc")  # the columns of a run with no trials
Methods = Sequence[Any] | Mapping[str, Any]


def run_benchmark(
    tasks: Sequence[str],
    label_counts: Sequence[int | str],
    methods: Methods,
    seeds: Sequence[int],
    *,
    corpus: str = "",
    corpus_size: int | None = None,
    device: str = "auto",
    n_jobs: int = -1,
) -> pd.DataFrame:
    """A row of test scores per trial. Each is cached as it ends, so an interrupted run resumes.

    Args:
        tasks, corpus, corpus_size: as for `load_task`.
        methods: names, priors, estimators, functions or `Method`s; or a dict of those, by name.
    """
    device = str(resolve_device(device))
    # Seeds vary fastest: neighbouring trials then need different topics, and do not wait on each other.
    sources = [(task, corpus_size, corpus) for task in tasks]
    trials = list(product(sources, as_methods(methods), label_counts, seeds, [device]))
    return pd.DataFrame(
        run_trials(_run_trial, trials, n_jobs, device=device) or {name: [] for name in _EMPTY}
    )


def compare_on_topics(
    task: Task, topics: Topics, label_counts: Sequence[int], methods: Methods, seeds: Sequence[int]
) -> pd.DataFrame:
    """The same trials in this process, on topics that are at hand, for a quick look."""
    rows = []
    for method, n_labels, seed in progress_bar(
        list(product(as_methods(methods), label_counts, seeds)), desc="Trials"
    ):
        draw = task.draw(n_labels, seed)
        scores = _trial(draw, method, "cpu") if method.prior is None else _score(draw, method, "auto", topics)
        rows.append(_row(draw, method, n_labels) | scores)
    return pd.DataFrame(rows)


def _run_trial(source: tuple, method: Method, labels: int | str, seed: int, device: str) -> dict[str, Any]:
    draw = load_task(*source).draw(None if labels == ALL else int(labels), seed)
    return _row(draw, method, labels) | _trial(draw, method, "cpu" if method.prior is None else device)


@cached
def _trial(draw: Draw, method: Method, device: str) -> dict[str, float]:
    return _score(draw, method, device)


def _score(draw: Draw, method: Method, device: str, topics: Topics | None = None) -> dict[str, float]:
    words = read_documents(draw.texts, topics.tokenizer if topics else Tokenizer()).words
    settings = LAZY_EM | {"vocabulary": words} if method.trains_as_published else {}
    return method.score(draw, lambda: topics or trial_topics(draw), device=device, **settings)


def _row(draw: Draw, method: Method, labels: int | str) -> dict[str, Any]:
    return {
        "task": draw.task.name,
        "labels": str(labels),
        "n_labels": len(draw.rows),
        "method": method.name,
        "seed": draw.seed,
    }
