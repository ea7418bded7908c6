"""The default against tuned TF-IDF, on tables with the columns text and label.

python benchmarks/tables.py FOLDER_OR_TABLE ... [--seeds 5] [--output results.csv]

Each table is deduplicated, shuffled and cut to 4,000 rows. The last quarter is the test set. The rest is the
corpus, and each seed draws its labels from it. Trials are cached, so an interrupted run resumes.
"""

import argparse
import warnings
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from ldareg_core import LDARegClassifier, LDARegRegressor, read_labelled
from ldareg_core.evaluation.baselines import predict_test, tfidf_variants
from ldareg_core.evaluation.draws import Task
from ldareg_core.evaluation.linear import tuned_linear, tuned_ridge
from ldareg_core.evaluation.scores import score
from ldareg_core.running.cache import cached
from ldareg_core.running.trials import run_trials
from ldareg_core.studies.corpus_models import cached_topics

MAX_ROWS, LABEL_COUNTS = 4000, (50, 250, 1000, None)


def read_task(path):
    with warnings.catch_warnings(action="ignore"):
        table = read_labelled(path).dropna().drop_duplicates("text").sample(frac=1, random_state=0)[:MAX_ROWS]
    texts, (pool, test) = (
        table["text"].to_numpy(dtype=object),
        np.split(np.arange(len(table)), [len(table) * 3 // 4]),
    )
    return Task(path.name.split(".")[0], texts, table["label"].to_numpy(), test, pool, texts[pool].tolist())


def of_numbers(draw, topics, variants):
    truth = draw.task.labels[draw.task.test]
    model = LDARegRegressor(topics, random_state=draw.seed).fit(draw.texts, draw.labels)
    with warnings.catch_warnings(action="ignore"):
        predicted, (low, high) = model.predict(draw.test_texts), model.predict_interval(draw.test_texts).T
    ridge = tuned_ridge(variants, draw.task.labels, draw.rows, draw.task.test)
    covered = np.mean((low <= truth) & (truth <= high))
    return {"r": np.corrcoef(truth, predicted)[0, 1], "covered": covered}, {
        "r": np.corrcoef(truth, ridge)[0, 1]
    }


def of_classes(draw, topics, variants):
    model = LDARegClassifier(topics, random_state=draw.seed).fit(draw.texts, draw.labels)
    return score(draw.task, predict_test(model, draw)), score(draw.task, tuned_linear(draw, variants))


@cached
def trial(task, seed):
    topics, variants, rows = (
        cached_topics(task.external_corpus, random_state=seed),
        tfidf_variants(task.texts),
        [],
    )
    is_numeric = task.labels.dtype == float
    for n_labels in (*LABEL_COUNTS, *[300] * is_numeric):
        if len(set((draw := task.draw(n_labels, seed)).labels)) < 2:
            continue
        found = (of_numbers if is_numeric else of_classes)(draw, topics, variants)
        place = {"table": task.name, "labels": str(n_labels or "all"), "seed": seed}
        rows += [
            place | {"method": name} | each for name, each in zip(["default", "TF-IDF"], found, strict=True)
        ]
    return rows


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+", type=Path)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--output", type=Path)
    arguments = parser.parse_args()
    paths = [
        each for path in arguments.paths for each in (sorted(path.iterdir()) if path.is_dir() else [path])
    ]
    trials = list(product(map(read_task, paths), range(arguments.seeds)))
    results = pd.DataFrame([row for rows in run_trials(trial, trials, -1) for row in rows])
    if arguments.output:
        results.round(4).to_csv(arguments.output, index=False)
    for measure in results.columns.intersection(["auc", "accuracy", "macro_f1", "r", "covered"]):
        scores = 100 * results.pivot(index=["table", "labels", "seed"], columns="method", values=measure)
        scores = scores.assign(lead=scores["default"] - scores["TF-IDF"]).dropna(how="all")
        summary = scores.groupby(["table", "labels"]).agg({"default": "mean", "lead": ["mean", "sem"]})
        print(f"{measure}, in points\n{summary.round(1).unstack().to_string()}\n")
