"""The labelled tables of the data folder, as the labelling benchmarks use them."""

import argparse
import warnings

import numpy as np
import pandas as pd

from ldareg_core import read_labelled
from ldareg_core.studies.corpus_models import cached_topics
from ldareg_core.studies.spreadsheets import table_path

# The first seven served to choose the methods' constants.
CLASSES = ["ag_news", "banking77", "cr", "goemotions", "screening_nudging", "sst5", "trec"]
CLASSES += ["congress_bills", "subj", "thucnews"]
_MOST_NEW = 8000


def split(name, n_rows, most=0.75):
    """A user's table of up to `n_rows` and `most` of the distinct texts; new texts; and its topics."""
    with warnings.catch_warnings(action="ignore"):
        rows = read_labelled(table_path(name)).dropna().drop_duplicates("text")
    rows = rows.sample(frac=1, random_state=0)[["text", "label"]].reset_index(drop=True)
    n_rows = min(n_rows, int(most * len(rows)))
    texts = rows["text"][:n_rows].tolist()
    topics = cached_topics(texts, random_state=0, n_jobs=1, progress=False).with_encoder(texts)
    return rows[:n_rows], rows[n_rows : n_rows + _MOST_NEW], topics


def indicator(labels, classes):
    return np.array(
        [[c in each if isinstance(each, tuple) else c == each for c in classes] for each in labels]
    )


def arguments(description, names, n_seeds):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("tables", nargs="*", default=names, help="names in the data folder, or files")
    parser.add_argument("--seeds", type=int, default=n_seeds)
    parser.add_argument("--output", help="a CSV file for every trial's figures")
    return parser.parse_args()


def gathered(parts, output):
    results = pd.DataFrame([row for rows in parts for row in rows])
    if output:
        results.to_csv(output, index=False)
    return results
