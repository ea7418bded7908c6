"""Tables and sentences that read a run's results."""

from typing import Any

import numpy as np
import pandas as pd
from IPython.display import Markdown

from ldareg_core.classifier import LDARegClassifier
from ldareg_core.topics.model import Topics

_COMMON_WORDS = 3000  # `fit_topics` lists the most widespread words first


def summary(
    results: pd.DataFrame, columns: str | list[str], value: str = "auc", rows: str = "method"
) -> pd.DataFrame:
    """Mean ± standard deviation over seeds, in the order of the results."""
    keys = [rows, *([columns] if isinstance(columns, str) else columns)]
    cells = results.dropna(subset=value).groupby(keys, sort=False)[value]
    text = cells.mean().map("{:.3f}".format) + cells.std().map(
        lambda sd: "" if pd.isna(sd) else f" ± {sd:.3f}"
    )
    order = text.index.droplevel(0).unique()
    return (
        text.unstack(keys[1:])
        .reindex(index=results[rows].unique(), columns=order)
        .fillna("")
        .rename_axis(rows)
    )


def read_verdicts(verdicts: pd.DataFrame) -> Markdown:
    """Each verdict as a sentence, with its 95% interval."""
    line = "- {claim}: **{verdict}** ({mean:.2f} {unit}; interval {low:.2f} to {high:.2f})."
    return Markdown("\n".join(line.format(**row) for row in verdicts.reset_index().to_dict("records")))


def unseen_words(
    classifier: LDARegClassifier, topics: Topics, training_texts: Any, n_words: int = 10
) -> pd.DataFrame:
    """For each class, the common corpus words that point to it most although no training text has them."""
    is_unseen = topics.count_matrix(training_texts).sum(axis=0) == 0
    words = np.array(topics.vocabulary[:_COMMON_WORDS], dtype=object)[is_unseen[:_COMMON_WORDS]]
    ranks = np.argsort(-classifier.predict_proba([[word] for word in words]), axis=0)[:n_words]
    return pd.DataFrame(words[ranks].T, index=classifier.classes_, columns=range(1, len(ranks) + 1))
