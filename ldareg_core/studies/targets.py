"""What the few-label benchmark set out to show, checked against its results."""

from typing import Any

import pandas as pd

from ldareg_core.studies.methods import DEFAULT

BASELINE = "TF-IDF"
SAME_CORPUS = ("LDA features", "TF-IDF + LSA", "skip-gram", "no corpus")
_ERROR_CUTS = {"250": 35, "1000": 20}


def means(results: pd.DataFrame, column: str = "auc") -> pd.DataFrame:
    """Task and label count × method, averaged over seeds."""
    return results.pivot_table(column, ["task", "labels"], "method", sort=False)


def error_cut(results: pd.DataFrame, method: str = DEFAULT) -> pd.Series:
    """The percentage of TF-IDF's error, 1 − AUC, that a method removes, by task and label count."""
    errors = 1 - means(results)
    return 100 * (1 - errors[method] / errors[BASELINE])


def check_targets(results: pd.DataFrame, small: pd.DataFrame) -> pd.DataFrame:
    """One row per target that the run has the methods to measure. `small` is the small-corpus run."""
    both = pd.concat([results, small])
    auc, loss = 100 * means(results), means(both, "log_loss")
    rows: list[tuple[str, Any, float]] = []
    for labels, cuts in error_cut(results).groupby("labels", sort=False):
        if labels in _ERROR_CUTS:
            rows.append((f"Cut in TF-IDF's error at {labels} labels, %", cuts.mean(), _ERROR_CUTS[labels]))
            if "MiniLM" in auc:
                ahead = (auc[DEFAULT] > auc["MiniLM"]).xs(labels, level="labels").sum()
                rows.append((f"Tasks ahead of MiniLM at {labels} labels", ahead, 2))
    rows.append(("Smallest lead over TF-IDF, AUC points", (auc[DEFAULT] - auc[BASELINE]).min(), -0.5))
    rows += [
        (f"Mean lead over {peer}", (auc[DEFAULT] - auc[peer]).mean(), 0)
        for peer in SAME_CORPUS
        if peer in auc
    ]
    if {"correlated, shuffled", "no corpus"} <= set(auc):
        rows.append(
            (
                "Shuffled topics against no corpus, worst case",
                (auc["correlated, shuffled"] - auc["no corpus"]).min(),
                -1,
            )
        )
    if len(small):
        lead = 100 * (means(small)[DEFAULT] - means(small)[BASELINE])
        rows.append(("Smallest lead over TF-IDF with a small corpus", lead.min(), -0.5))
    rows.append(("Smallest cut in TF-IDF's log loss, %", 100 * (1 - loss[DEFAULT] / loss[BASELINE]).min(), 0))
    table = pd.DataFrame(rows, columns=["target", "measured", "at least"]).set_index("target")
    return table.round(2).assign(met=table["measured"] >= table["at least"])
