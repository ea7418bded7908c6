"""Fig. 3, and speed against KL. Everything runs on the CPU, one at a time, and nothing here is cached."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from ldareg_core.distill.estimator import mean_kl
from ldareg_core.running.trials import run_trials
from ldareg_core.studies.distillation.fidelity import STUDENTS, Case
from ldareg_core.studies.distillation.libraries import LIBRARIES

TEACHER = "Topics.transform"
METHODS = (*LIBRARIES, TEACHER, *STUDENTS)


def measure(chosen: Sequence[Case], methods: Sequence[str] = METHODS, in_full: bool = False) -> pd.DataFrame:
    """Documents a second on the test set's counts. `in_full` adds one document's latency, and raw text."""
    chosen = [case._replace(device="cpu") for case in chosen]
    run_trials(
        _fit, [(case, name) for name in methods if name in STUDENTS for case in chosen], name="Students"
    )
    rows = []
    for case, method in tqdm(list(product(chosen, methods)), desc="Timing"):
        topics, test = case.teacher(), case.selection().test
        prepare = LIBRARIES[method](topics) if method in LIBRARIES else _ours(case, method)
        prepare(test.counts[:2])()  # loads whatever is compiled
        mixtures, seconds, n_cores = _timed(prepare(test.counts))
        row = {
            "seconds": seconds,
            "cores": n_cores,
            "rate": len(mixtures) / seconds,
            "kl": mean_kl(topics.transform(test.counts), mixtures),
        }
        if in_full:
            row["one document, ms"] = 1000 * np.mean(
                [_timed(prepare(test.counts[[n]]), 0.002)[1] for n in range(min(len(mixtures), 20))]
            )
            # Every method gets our tokenizer, so that only the inference differs.
            from_text = partial(
                lambda ready, model, texts: ready(model.count_matrix(texts))(), prepare, topics, test.texts
            )
            row["rate from text"] = len(mixtures) / _timed(from_text)[1]
        rows.append(case.row(method) | row)
    table = pd.DataFrame(rows)
    baseline = (
        table["rate"]
        .where(table["method"] == "gensim")
        .groupby([table[key] for key in ("dataset", "n_topics", "seed")])
    )
    return table.assign(times_gensim=table["rate"] / baseline.transform("max"))


def _fit(case: Case, name: str) -> None:
    case.student(name)


def _ours(case: Case, method: str) -> Callable[[Any], Callable[[], Any]]:
    model = case.teacher() if method == TEACHER else case.student(method)
    return lambda counts: partial(model.transform, counts)


def _timed(call: Callable[[], Any], budget: float = 0.3) -> tuple[Any, float, float]:
    """The result, the median time of as many calls as fit in `budget` seconds, and the cores kept busy."""
    worked = time.process_time()
    times: list[float] = []
    while sum(times) < budget:
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return result, float(np.median(times)), (time.process_time() - worked) / sum(times)
