"""How much must be read to find 95% of the wanted papers, beside ASReview's default.

python benchmarks/screening.py [--seeds N] [--asreview PROGRAM]

`screening_nudging` is a real review. Each of four more searches is for one disease, among as many of
Ohsumed's abstracts, with one seed.

Both start from the same included and excluded paper. ASReview needs an environment of its own, since it
asks for other versions of pandas and rispy: PROGRAM is the `asreview` command there.
"""

import argparse
import sqlite3
import subprocess
import tempfile
import warnings
import zipfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
from timing import report, timed

from ldareg_core import fit_topics, load_dataset, read_labelled
from ldareg_core.labelling.screening import RECALL, Screening
from ldareg_core.labelling.session import Session
from ldareg_core.studies.spreadsheets import table_path
from ldareg_core.workflow.fitting import fit_table


def by_explorer(table, start, topics, wanted, folder):
    """What each text that it showed turned out to be, until it said to stop."""
    session = Session(start, folder / "answers.csv", screen=wanted, topics=topics)
    while session.question and not Screening.of(session.table, wanted).may_stop:
        session.answer(table["label"][session.question.at])
        session.learn()
    return Screening.of(session.table, wanted).finds


def by_sheets(table, start, topics, wanted, folder):
    sheets = []
    while True:
        outcome = fit_table(start, topics, add=sheets, screen=wanted, n_folds=0)
        if (state := Screening.of(outcome.table, wanted)).may_stop:
            return state.finds
        sheets.append(outcome.to_label.assign(label=table["label"][outcome.to_label["row"] - 1].to_numpy()))


def by_asreview(program, table, known, wanted, seed, folder):
    papers = pd.DataFrame(
        {"title": "", "abstract": table["text"], "label_included": (table["label"] == wanted).astype(int)}
    )
    papers.to_csv(folder / "papers.csv", index=False)
    command = [program, "simulate", "papers.csv", "--seed", seed, "--prior-idx", *known, "-o", "run.asreview"]
    subprocess.run(list(map(str, command)), cwd=folder, check=True, capture_output=True)
    with zipfile.ZipFile(folder / "run.asreview") as archive:
        results = archive.extract(
            next(name for name in archive.namelist() if name.endswith("results.db")), folder
        )
    with closing(sqlite3.connect(results)) as database:
        return pd.read_sql("select label from results order by rowid", database)["label"].to_numpy(bool)[
            len(known) :
        ]


def searches(n_seeds):
    """Each has a name, a table, its topics and a seed. The wanted label is the table's rarer one."""
    table = read_labelled(table_path("screening_nudging"))[["text", "label"]]
    topics = fit_topics(table["text"], encoder="auto", random_state=0)
    yield from (("screening_nudging", table, topics, seed) for seed in range(n_seeds))
    table = (
        load_dataset("ohsumed").drop_duplicates("text").sample(len(table), random_state=0, ignore_index=True)
    )
    topics, rates = (
        fit_topics(table["text"], encoder="auto", random_state=0),
        table["label"].explode().value_counts(),
    )
    for disease in rates[rates < 0.075 * len(table)].index[:4]:
        labels = ["include" if disease in each else "exclude" for each in table["label"]]
        yield f"Ohsumed {disease}", table[["text"]].assign(label=labels), topics, 0


def search(name, table, topics, seed, asreview):
    wanted = table["label"].value_counts().idxmin()
    is_wanted, rng = (table["label"] == wanted).to_numpy(), np.random.default_rng(seed)
    known = [rng.choice(np.flatnonzero(side)) for side in (is_wanted, ~is_wanted)]
    start = table.assign(label=table["label"].where(table.index.isin(known)))
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        runs = {
            way.__name__[3:]: timed(way, table, start, topics, wanted, Path(folder))
            for way in (by_explorer, by_sheets)
        }
        if asreview:
            runs["ASReview"] = timed(by_asreview, asreview, table, known, wanted, seed, Path(folder))
    for way, (finds, seconds) in runs.items():
        found = 1 + finds.cumsum()
        reached = np.flatnonzero(found >= RECALL * is_wanted.sum())
        row = {"search": name, "wanted": is_wanted.sum(), "seed": seed, "way": way, "seconds": seconds}
        row["read for 95%"] = 3 + reached[0] if len(reached) else np.nan
        stop = {"read at the stop": 2 + len(finds), "recall there": found[-1] / is_wanted.sum()}
        yield row | (stop if way != "ASReview" else {})


def main(options):
    for each in searches(options.seeds):
        report(pd.DataFrame(search(*each, options.asreview)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--asreview", metavar="PROGRAM")
    main(parser.parse_args())
