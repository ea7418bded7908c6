"""Figs. 1, 2 and 4: how close each student comes to its teacher, and what its neurons stand for."""

from collections.abc import Callable, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV, ShuffleSplit
from sklearn.svm import LinearSVC

from ldareg_core.distill.estimator import DistilledLDA, mean_kl
from ldareg_core.explain.discovery import Discovery
from ldareg_core.nn.devices import resolve_device
from ldareg_core.running.cache import cached
from ldareg_core.running.trials import run_trials
from ldareg_core.studies.distillation.selection import Part, Selection, select, teacher
from ldareg_core.topics.model import Topics

STUDENTS = {"DNN-2L": "dnn-2l", "DNN-3L": "dnn-3l", "unrolled": "unrolled"}
_SVM_COSTS = (0.1, 1, 10)


class Case(NamedTuple):
    dataset: str
    n_topics: int
    seed: int  # of the teacher and its students
    backend: str = "gibbs"
    device: str = "cpu"
    corpus: str = ""

    def selection(self) -> Selection:
        return select(self.dataset, self.corpus)

    def teacher(self) -> Topics:
        return teacher(self.selection(), self.n_topics, self.backend, self.seed)

    def student(self, name: str) -> DistilledLDA:
        return _student(self.selection(), self, name)

    def row(self, method: str) -> dict[str, Any]:
        return {"dataset": self.dataset, "n_topics": self.n_topics, "seed": self.seed, "method": method}


def cases(parameters: Any, topic_counts: Sequence[int]) -> list[Case]:
    """From a notebook's `dataset` or else `datasets`, and its `corpus`, `seeds`, `backend` and `device`."""
    p = vars(parameters)
    names = [p["dataset"]] if p.get("dataset") else p["datasets"]
    return [
        Case(name, k, seed, p["backend"], str(resolve_device(p["device"])), p.get("corpus", ""))
        for name, k, seed in product(names, topic_counts, p["seeds"])
    ]


def compare(chosen: Sequence[Case], methods: Sequence[str], short: bool = False) -> pd.DataFrame:
    """SVM accuracy and KL on the test documents or, with `short`, on their first 10 to 30 known words."""
    trials = [(case, method, short) for method in methods for case in chosen]
    return pd.DataFrame(run_trials(_row, trials, device=chosen[0].device))


def coherence(chosen: Sequence[Case]) -> pd.DataFrame:
    return pd.concat(
        run_trials(_coherence, [(case,) for case in chosen], device=chosen[0].device), ignore_index=True
    )


@cached
def _student(selection: Selection, case: Case, name: str) -> DistilledLDA:
    student = DistilledLDA(case.teacher(), network=STUDENTS[name], device=case.device, random_state=case.seed)
    return student.fit(selection.corpus)


def _row(case: Case, method: str, short: bool) -> dict[str, Any]:
    return case.row(method) | _scores(case.selection(), case, method, short)


@cached
def _scores(selection: Selection, case: Case, method: str, short: bool) -> dict[str, float]:
    topics = case.teacher()
    train, test = (
        topics.count_matrix(_openings(part, topics)) if short else part.counts
        for part in (selection.train, selection.test)
    )
    scores = {}
    represent: Callable[[Any], NDArray] = topics.transform
    if method == "PCA":
        represent = PCA(case.n_topics, random_state=case.seed).fit(train).transform
    elif method != "LDA":
        student = case.student(method)
        represent = student.transform
        scores = {
            "kl": mean_kl(topics.transform(test), represent(test)),
            "learning_rate": student.learning_rate_,
        }
    features = represent(train)
    centre, scale = features.mean(axis=0), np.sqrt(features.var(axis=0).sum())  # one grid of C suits all
    search = GridSearchCV(
        LinearSVC(dual=False, tol=1e-3), {"C": _SVM_COSTS}, cv=ShuffleSplit(1, test_size=0.2, random_state=0)
    )
    search.fit((features - centre) / scale, selection.train.labels)
    return scores | {"accuracy": search.score((represent(test) - centre) / scale, selection.test.labels)}


def _openings(part: Part, topics: Topics) -> list[list[str]]:
    lengths = np.random.default_rng(0).integers(10, 31, len(part.texts))
    known = ([word for word in topics.tokenizer(text) if word in topics.word_index] for text in part.texts)
    return [words[:length] for words, length in zip(known, lengths, strict=True)]


def _coherence(case: Case) -> pd.DataFrame:
    counts, topics = case.selection().corpus, case.teacher()
    by_layer = Discovery(case.student("DNN-3L")).coherence(counts)
    scores = {"LDA": topics.coherence(counts), "random words": topics.shuffled(case.seed).coherence(counts)}
    scores |= dict(zip(["hidden 1", "hidden 2", "output"], by_layer.values(), strict=True))
    return pd.DataFrame(
        case.row(method) | {"npmi": float(np.mean(values))} for method, values in scores.items()
    )
