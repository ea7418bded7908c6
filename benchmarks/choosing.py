"""What chosen labels are worth: the default model's score on new texts, by how its labels were picked.

python benchmarks/choosing.py [TABLE ...] [--seeds N]

The score is accuracy; with several labels a text, micro F1; and for the screening table, AUC.
"""

import warnings
from itertools import product

import numpy as np
from sklearn.metrics import roc_auc_score
from tables import CLASSES, arguments, gathered, indicator, split
from timing import report

from ldareg_core import LDARegClassifier
from ldareg_core.labelling.coach import Coach
from ldareg_core.labelling.learner import Learner
from ldareg_core.running.cache import cached
from ldareg_core.running.trials import run_trials

N_LABELS = 250


def chosen(learner, labels, order, n_random):
    """From no labels and no names, as in the explorer. `n_random` of each five texts are random."""
    coach = Coach(learner, isinstance(labels[0], tuple), {}, int(order[0]))
    given, is_open = {}, np.ones(len(labels), bool)
    while len(given) < N_LABELS:
        coach.learn(given)
        is_open[picks := coach.choose(is_open, 5 - n_random)] = False
        is_open[drawn := order[is_open[order]][:n_random]] = False
        given |= {row: labels[row] for row in [*picks, *drawn]}
    return list(given)


def score(model, new):
    truth, coding = indicator(new["label"], model.classes_), model.trained_.labels
    probabilities = model.predict_proba(new["text"])
    given = coding.choose(probabilities, model.thresholds_)
    if coding.is_multilabel:
        return 2 * (given & truth).sum() / (given.sum() + new["label"].map(len).sum())
    if truth.mean(axis=0).max() > 0.9:
        return roc_auc_score(truth[:, 0], probabilities[:, 0])
    return (given & truth).sum() / len(new)


@cached
def trial(name, seed):
    table, new, topics = split(name, 3000)
    texts, labels = table["text"].to_numpy(dtype=object), table["label"].to_numpy(dtype=object)
    order, learner = np.random.default_rng(seed).permutation(len(table)), Learner(texts.tolist(), topics)
    picks = {
        "250 random": order[:N_LABELS],
        "500 random": order[: 2 * N_LABELS],
        "250 chosen": chosen(learner, labels, order, 0),
        "200 chosen, 50 random": chosen(learner, labels, order, 1),
    }
    with warnings.catch_warnings(action="ignore"):
        models = {
            way: LDARegClassifier(topics, random_state=seed).fit(texts[rows], labels[rows])
            for way, rows in picks.items()
        }
    return [
        {"table": name, "seed": seed, "labels": way, "score": 100 * score(model, new)}
        for way, model in models.items()
    ]


if __name__ == "__main__":
    options = arguments(__doc__, CLASSES, 5)
    jobs = [(name, seed) for seed, name in product(range(options.seeds), options.tables)]
    results = gathered(run_trials(trial, jobs), options.output)
    scores = results.pivot_table("score", ["table", "seed"], "labels", sort=False)
    scores["chosen − 250 random"] = scores["250 chosen"] - scores["250 random"]
    scores["chosen − 500 random"] = scores["250 chosen"] - scores["500 random"]
    for seed, means in scores.groupby("seed").mean().iterrows():
        scores.loc[("mean", seed), :] = means
    for title, statistic in {"Means over the seeds": "mean", "Their standard errors": "sem"}.items():
        print(title)
        report(scores.groupby("table", sort=False).agg(statistic).reset_index())
