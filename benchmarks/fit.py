"""The default's fit on 1,000 labels, with topics at hand, against TF-IDF + LogisticRegressionCV in turn.

python benchmarks/fit.py [TASK or TABLE ...]

Both get one thread.
"""

import argparse
import warnings
from functools import partial
from pathlib import Path

import torch
from sklearn.linear_model import LogisticRegressionCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from tables import read_task
from threadpoolctl import threadpool_limits
from timing import median_seconds, report, timed

from ldareg_core import LDARegClassifier
from ldareg_core.evaluation.baselines import tfidf_vectorizer
from ldareg_core.studies.corpus_models import cached_topics
from ldareg_core.studies.tasks import TASKS, load_task


def measure(name):
    task = load_task(name) if name in TASKS else read_task(Path(name))
    draw, linear = task.draw(1000, seed=0), LogisticRegressionCV(alphas=5, cv=5, scoring="accuracy")
    ours = LDARegClassifier(cached_topics(draw.corpus, random_state=0), device="cpu", random_state=0)
    seconds, labels = median_seconds(partial(ours.fit, draw.texts, draw.labels), 5), draw.labels
    if task.coding.is_multilabel:
        indicator = task.coding.indicator(labels)
        linear, labels = OneVsRestClassifier(linear), indicator[:, indicator.sum(axis=0) >= 5]
    with warnings.catch_warnings(action="ignore"):
        theirs = timed(make_pipeline(tfidf_vectorizer(), linear).fit, draw.texts, labels)[1]
    return {
        "task": task.name,
        "labels": len(ours.classes_),
        "s": seconds,
        "its s": theirs,
        "ratio": theirs / seconds,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=["polarity", "20news", "ohsumed"])
    torch.set_num_threads(1)
    with threadpool_limits(1):
        report([measure(name) for name in parser.parse_args().tasks])
