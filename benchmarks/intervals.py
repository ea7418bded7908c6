"""Whether what `ldareg fit` prints is true, against labels that it was not given.

python benchmarks/intervals.py [TABLE ...] [--seeds N]

Each trial labels random rows of a table, fits, and then fills in the sheets that the fits hand out. Scores
and thresholds are checked on new texts, and shares on the table's own labels. The lead is that over the model
without the corpus, and the groups are thirds by length.
"""

import warnings
from itertools import product

import numpy as np
import pandas as pd
from sklearn.base import clone
from tables import CLASSES, arguments, gathered, indicator, split
from timing import report

from ldareg_core.evaluation.intervals import macro_auc
from ldareg_core.labelling.sheets import as_cell
from ldareg_core.running.cache import cached
from ldareg_core.running.trials import run_trials
from ldareg_core.workflow.fitting import NeedsLabels, fit_table
from ldareg_core.workflow.holding_out import NO_CORPUS

# How many random labels to start from, and how many sheets of 100 follow.
PLANS = {50: 2, 250: 1, 900: 1}
TARGETS = [("precision", 0.8), ("recall", 0.8), ("recall", 0.95)]
N_FLIPPED_FROM = 250


def of_scores(outcome, new):
    """Each check is a measure, the printed estimate and interval, and the truth."""
    model, validation = outcome.classifier, outcome.validation
    printed = validation.scores().iloc[0, :3]
    if outcome.is_numeric:
        yield "correlation", *printed, np.corrcoef(model.predict(new["text"]), new["label"])[0, 1]
        return
    truth, probabilities = indicator(new["label"], model.classes_), model.predict_proba(new["text"])
    scored = validation.is_scored
    labelled = outcome.table.dropna(subset="label")
    rival = clone(model).set_params(topics=None, **model.chosen_prior().without_corpus)
    its = rival.fit(labelled["text"], labelled["label"].to_numpy()).predict_proba(new["text"])
    ours, theirs = (
        macro_auc(truth[:, scored], each[:, scored], np.ones((len(new), 1)))[0]
        for each in (probabilities, its)
    )
    yield "AUC", *printed, ours
    yield "lead", *validation.lead_over(NO_CORPUS), 100 * (ours - theirs)
    is_known = truth.sum(axis=1) == new["label"].map(lambda each: len(each) if isinstance(each, tuple) else 1)
    is_right = (validation.coding.choose(probabilities, model.thresholds_) == truth).all(axis=1) & is_known
    yield "accuracy", *validation.accuracy(), is_right.mean()
    for (column, label), (measure, target) in product(enumerate(model.classes_), TARGETS):
        level, n_more_labels = validation.threshold(label, measure, target)
        given, wanted = probabilities[:, column] > level, truth[:, column]
        if not n_more_labels and (total := (given if measure == "precision" else wanted).sum()):
            yield f"promised {measure}", np.nan, target, 1, (given & wanted).sum() / total


def of_shares(outcome, table, is_own):
    shares = outcome.shares.set_index("label")
    values = table[["label"]].to_numpy() if outcome.is_numeric else indicator(table["label"], shares.index)
    alone = values[is_own | (outcome.table["pick"] == "random")].mean(axis=0)
    for (_, row), truth, plain in zip(shares.iterrows(), values.mean(axis=0), alone, strict=True):
        yield "share", *row, truth
        yield "share from labels alone", plain, np.nan, np.nan, truth
    for value, rows in outcome.shares_by.groupby("by"):
        truths = values[table["by"] == value].mean(axis=0)
        yield from (("group's share", *each) for each in np.c_[rows[["share", "low", "high"]], truths])


def rounds(table, new, topics, n_labels, seed):
    is_own = np.random.default_rng([seed, n_labels]).permutation(len(table)) < n_labels
    start, sheets = table.assign(label=table["label"].where(is_own)), []
    for n_sheets in range(PLANS[n_labels] + 1):
        try:
            outcome = fit_table(start, topics, add=sheets, random_state=seed)
            sheet, checks = outcome.to_label, [*(of_scores(outcome, new) if outcome.validation else ())]
            checks += of_shares(outcome, table, is_own)
            checks.append(("flagged of unflipped", len(outcome.mislabels), np.nan, np.nan, np.nan))
        except NeedsLabels as error:
            sheet, checks = error.sheet, []
        stage = {"random labels": n_labels, "sheets": n_sheets}
        yield from (
            stage | dict(zip(["measure", "estimate", "low", "high", "truth"], each, strict=True))
            for each in checks
        )
        sheets.append(sheet.assign(label=table["label"][sheet["row"] - 1].map(as_cell).to_numpy()))


def with_flips(table, topics, seed):
    """A tenth of the labels is replaced, each by another of the table's labels or sets of labels."""
    rng = np.random.default_rng(seed)
    table = table.sample(frac=1, random_state=seed).reset_index(drop=True)
    labels, kinds = table["label"].tolist(), table["label"].unique()
    for row in range(N_FLIPPED_FROM // 10):
        others = [each for each in kinds if each != labels[row]]
        labels[row] = others[rng.integers(len(others))]
    labels[N_FLIPPED_FROM:] = [None] * (len(table) - N_FLIPPED_FROM)
    flagged = fit_table(table.assign(label=labels), topics, random_state=seed).mislabels["row"]
    return {
        "measure": "flagged of flipped",
        "estimate": len(flagged),
        "truth": (flagged <= N_FLIPPED_FROM // 10).sum(),
    }


@cached
def trial(name, seed):
    table, new, topics = split(name, 2000, most=0.6)
    table = table.assign(
        by=pd.qcut(table["text"].str.len().rank(method="first"), 3, labels=list("abc")).astype(str)
    )
    with warnings.catch_warnings(action="ignore"):
        rows = [row for n_labels in PLANS for row in rounds(table, new, topics, n_labels, seed)]
        rows += [with_flips(table, topics, seed)] if table["label"].dtype == object else []
    return [{"table": name, "seed": seed} | row for row in rows]


def summarize(results):
    stage, checks = ["random labels", "sheets"], results.dropna(subset="low")
    checks = checks.assign(held=100 * checks["truth"].between(checks["low"], checks["high"]))
    # A fit counts once, however many labels it has.
    fits = checks.groupby(["measure", "table", "seed", *stage])["held"].mean().reset_index()
    print("How often an interval held the truth, or a threshold its promise, in %")
    for keys in (stage, ["table"]):
        report(fits.pivot_table("held", keys, "measure").reset_index())
    report(fits.groupby("measure")["held"].agg(["mean", "size"]).reset_index())

    shares = results[results["measure"].str.startswith("share")]
    errors = shares.assign(square=(shares["estimate"] - shares["truth"]) ** 2).pivot_table(
        "square", ["table", *stage], "measure"
    )
    print("The shares' root mean square error, over that of the random labels alone: geometric means")
    logs = np.log(errors["share"] / errors["share from labels alone"]).rename("ratio") / 2
    for keys in (stage, ["table"]):
        report(np.exp(logs.groupby(keys).mean()).reset_index())
    print(f"Of all: {np.exp(logs.mean()):.3f}\n")

    flipped, clean = (
        results[results["measure"] == f"flagged of {kind}"] for kind in ("flipped", "unflipped")
    )
    table = (
        flipped.groupby("table")[["estimate", "truth"]].sum().set_axis(["flagged", "of them flipped"], axis=1)
    )
    table["flipped"] = flipped.groupby("table").size() * (N_FLIPPED_FROM // 10)
    n_labels = (clean["random labels"] + 100 * clean["sheets"]).groupby(clean["table"]).sum()
    table["flagged with none flipped, %"] = 100 * clean.groupby("table")["estimate"].sum() / n_labels
    report(table.reset_index())


if __name__ == "__main__":
    options = arguments(__doc__, [*CLASSES, "emobank"], 6)
    jobs = [(name, seed) for seed, name in product(range(options.seeds), options.tables)]
    summarize(gathered(run_trials(trial, jobs), options.output))
