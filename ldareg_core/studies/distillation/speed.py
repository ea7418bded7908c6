"""Fig. 3, and speed against KL. Every method gets one core of the CPU, and no timing is cached."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import product
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch
from threadpoolctl import threadpool_limits

from ldareg_core.distill.estimator import mean_kl
from ldareg_core.progress import progress_bar
from ldareg_core.running.trials import run_trials
from ldareg_core.studies.distillation.fidelity import STUDENTS, Case
from ldareg_core.studies.distillation.libraries import LIBRARIES, Runner

TEACHER = "Topics.transform"
METHODS = (*LIBRARIES, TEACHER, *STUDENTS)


def measure(chosen: Sequence[Case], methods: Sequence[str] = METHODS, in_full: bool = False) -> pd.DataFrame:
    """Documents a second on the test set's counts. `in_full` adds one document's latency, and raw text."""
    chosen = [case._replace(device="cpu") for case in chosen]
    run_trials(
        _fit, [(case, name) for name in methods if name in STUDENTS for case in chosen], name="Students"
    )
    with _one_core():
        pairs = progress_bar([*product(chosen, methods)], desc="Timing")
        table = pd.DataFrame([_row(case, method, in_full) for case, method in pairs])
    runs = [table[key] for key in ("dataset", "n_topics", "seed")]
    ratios = {"rate": "times_gensim"} | ({"rate from text": "times gensim from text"} if in_full else {})
    for rate, ratio in ratios.items():
        table[ratio] = table[rate] / table[rate].where(table["method"] == "gensim").groupby(runs).transform(
            "max"
        )
    return table


def _row(case: Case, method: str, in_full: bool) -> dict[str, Any]:
    topics, test = case.teacher(), case.selection().test
    runner = LIBRARIES[method](topics) if method in LIBRARIES else _ours(case, method)
    runner.on_counts(test.counts[:2])()  # loads whatever is compiled
    mixtures, seconds, n_cores = _timed(runner.on_counts(test.counts))
    row = case.row(method) | {"seconds": seconds, "cores": n_cores, "rate": len(mixtures) / seconds}
    row["kl"] = mean_kl(topics.transform(test.counts), mixtures)
    if in_full:
        singles = (runner.on_counts(test.counts[[n]]) for n in range(min(len(mixtures), 20)))
        row["one document, ms"] = 1000 * np.mean([_timed(call, 0.002)[1] for call in singles])
        runner.on_texts(test.texts[:2])
        row["rate from text"] = len(mixtures) / _timed(partial(runner.on_texts, test.texts))[1]
    return row


@contextmanager
def _one_core() -> Iterator[None]:
    n_threads = torch.get_num_threads()
    try:
        torch.set_num_threads(1)
        with threadpool_limits(1), patch.dict(os.environ, OMP_NUM_THREADS="1"):
            yield
    finally:
        torch.set_num_threads(n_threads)


def _fit(case: Case, name: str) -> None:
    case.student(name)


def _ours(case: Case, method: str) -> Runner:
    model = case.teacher() if method == TEACHER else case.student(method)
    return Runner(lambda counts: partial(model.transform, counts), model.transform)


def _timed(call: Callable[[], Any], budget: float = 0.3) -> tuple[Any, float, float]:
    """The result, the median time of as many calls as fit in `budget` seconds, and the cores kept busy."""
    worked = time.process_time()
    times: list[float] = []
    while sum(times) < budget:
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return result, float(np.median(times)), (time.process_time() - worked) / sum(times)
