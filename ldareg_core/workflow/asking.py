"""The sheet of texts to label next."""

from typing import Any

import numpy as np
import pandas as pd

from ldareg_core.labelling.choosing import doubts_of, most_telling, priorities, shortlist
from ldareg_core.labelling.learner import Learner
from ldareg_core.labelling.rounds import has_text, lots
from ldareg_core.labelling.sheets import CHOSEN, RANDOM, as_sheet, keys_of
from ldareg_core.supervised import LDARegEstimator
from ldareg_core.text.measurements import Measurements
from ldareg_core.text.splits import duplicate_ids
from ldareg_core.workflow.predicting import spelled

N_ROWS = 100
_FEWEST_RANDOM, _ENOUGH_TO_MEASURE = 20, 50
_MAX_CANDIDATES, _N_SHORTLISTED, _MAX_LABELLED = 50_000, 1000, 2000


def random_sheet(table: pd.DataFrame, seed: int) -> pd.DataFrame:
    """For a table that has no model yet."""
    return _numbered(_drawn(table, N_ROWS, seed), table)


def next_sheet(
    model: LDARegEstimator, table: pd.DataFrame, corpus: list[str], n_measuring: int, seed: int
) -> pd.DataFrame:
    """Chosen rows, with random ones spread among them. If no row is blank, texts of the `corpus`.

    A regressor is equally unsure of all texts, so all of its rows are random.
    """
    is_numeric, candidates = isinstance(model.trained_.labels, Measurements), _open(table)
    n_random = N_ROWS if is_numeric else max(_ENOUGH_TO_MEASURE - n_measuring, _FEWEST_RANDOM)
    drawn = _drawn(table, n_random, seed)
    if candidates.empty:
        candidates = pd.DataFrame({"text": corpus, "key": keys_of(corpus)}, dtype=object)
        candidates = candidates[~candidates["text"].isin(table["text"])]
    candidates = candidates[~candidates["text"].isin(drawn["text"])]
    # Another order in each round, since it settles ties.
    candidates = candidates.sample(min(len(candidates), _MAX_CANDIDATES), random_state=len(candidates))
    chosen = candidates[: N_ROWS - len(drawn)]
    if len(chosen) and not is_numeric:
        chosen = _telling(model, candidates, table.dropna(subset="label")["text"], len(chosen))
    rows = pd.concat([drawn, chosen.assign(pick=CHOSEN)])
    # So that a sheet that is only partly filled has both kinds.
    places = np.r_[np.linspace(0, 1, len(drawn) + 1)[1:], np.linspace(0, 1, len(chosen))]
    return _numbered(rows.iloc[np.argsort(places, kind="stable")], table)


def screening_sheet(table: pd.DataFrame, predictions: pd.DataFrame, label: Any) -> pd.DataFrame:
    """The unread texts that are likeliest to have the label. `predictions` are for the rows without one."""
    rows = table[table["label"].isna()].assign(
        guess=predictions["label"].to_numpy(), chance=predictions[f"p_{label}"].to_numpy(), pick=CHOSEN
    )
    return _numbered(rows[has_text(rows)].nlargest(N_ROWS, "chance"), table)


def _open(table: pd.DataFrame) -> pd.DataFrame:
    return table[table["label"].isna() & has_text(table)]


def _drawn(table: pd.DataFrame, n_rows: int, seed: int) -> pd.DataFrame:
    """They show no guess, which would sway the labels that the model is measured by."""
    rows = _open(table)
    return rows.iloc[np.argsort(lots(rows["key"], seed))[:n_rows]].assign(pick=RANDOM)


def _telling(model: LDARegEstimator, rows: pd.DataFrame, labelled: pd.Series, n_rows: int) -> pd.DataFrame:
    trained, rows = model.trained_, rows[~rows["text"].isin(labelled)]
    if rows.empty:
        return rows
    samples, coding = model.encode(rows["text"].tolist()), trained.labels
    probabilities = coding.probabilities(trained.logits(samples))
    doubts, usable = (
        priorities(coding, probabilities, len(labelled)),
        np.flatnonzero(trained.features.knows(samples.matrix)),
    )
    picks = shortlist(
        np.ones(len(rows)) if doubts is None else doubts,
        usable,
        duplicate_ids(samples.totals()),
        _N_SHORTLISTED,
    )
    if doubts is None or len(picks) <= n_rows:
        picks = picks[:n_rows]
    else:
        assert model.topics is not None
        texts = [
            *rows["text"].iloc[picks],
            *labelled.sample(min(len(labelled), _MAX_LABELLED), random_state=0),
        ]
        places = Learner(texts, model.topics).geometry(np.arange(len(texts)), model.prior_fit_)
        picks = picks[most_telling(places, doubts[picks], n_rows)]
    guesses = spelled(coding, coding.choose(probabilities[picks], trained.thresholds))
    return rows.iloc[picks].assign(guess=guesses, doubt=doubts_of(coding, probabilities[picks]))


def _numbered(rows: pd.DataFrame, table: pd.DataFrame) -> pd.DataFrame:
    last = int(max(table["order"].dropna(), default=0))
    rows = rows.assign(label="", order=last + 1 + np.arange(len(rows)))
    return as_sheet(rows.reindex(columns=rows.columns.union(["guess", "doubt"], sort=False)))
