"""`clf.explain`: each prediction split into its words and phrases, and those gathered by topic."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from scipy import sparse, special

from ldareg_core.checks import check_integer
from ldareg_core.explain.gradients import mean_gradient
from ldareg_core.membership import words_in
from ldareg_core.nn.devices import plain_torch
from ldareg_core.nn.inputs import Samples
from ldareg_core.trained import Trained

OTHER_WORDS = "(other words)"
TERM_NAMES = {"other topics": "other topics", "residual": "words in no topic", "encoder": "the encoder"}
COLUMNS = ["document", "label", "term", "topic", "name", "word", "contribution"]
_CELLS_AT_A_TIME = 20_000
# Filler is a reason if it adds this much to an output, and outweighs all other words, as "who" can.
_DECISIVE = 1.0


class Shares(NamedTuple):
    """What each word or phrase of each document adds to one of its outputs, document by document."""

    documents: NDArray
    columns: NDArray
    values: NDArray
    is_telling: NDArray[np.bool_]  # fit to be given as a reason


class Aim(NamedTuple):
    """What is explained of each sample."""

    classes: NDArray
    directions: NDArray  # samples × outputs: the score is the outputs' sum with these weights


def aim_at(trained: Trained, samples: Samples, label: Any = None, against_rivals: bool = True) -> Aim:
    """`label` for every sample, or else each one's prediction; of several labels, the likeliest.

    Of exclusive classes, a word for a rival speaks against this one. `against_rivals` therefore takes
    the other classes' logits from the score, each weighted by its chance.
    """
    labels, outputs = trained.labels, trained.logits(samples)
    if label is not None or labels.form == "numeric":
        classes = np.full(len(samples), 0 if label is None else labels.position(label))
    else:
        scores = labels.probabilities(outputs)
        classes = (scores if labels.is_multilabel else labels.choose(scores, trained.thresholds)).argmax(
            axis=1
        )
    directions = labels.directions()[classes]
    if labels.is_softmax and against_rivals:
        directions = directions - special.softmax(np.where(directions, -np.inf, outputs), axis=1)
    return Aim(classes, directions)


def explain(
    trained: Trained, samples: Samples, aim: Aim, n_topics: int | None, n_words: int | None
) -> pd.DataFrame:
    for name, value in {"n_topics": n_topics, "n_words": n_words}.items():
        if value is not None:
            check_integer(name, value)
    if not len(samples):
        return pd.DataFrame(columns=COLUMNS)
    parts = []
    for rows, shares in shares_in_batches(trained, samples, aim.directions):
        part = _by_term(trained, shares, len(rows), n_topics, n_words)
        parts.append(part.assign(document=rows[part["document"]]))
    if samples.extra is not None:
        added = (samples.extra * aim.directions).sum(axis=1)
        rest = {"term": "encoder", "topic": -1, "word": -1, "contribution": added}
        parts.append(pd.DataFrame({"document": range(len(samples))} | rest))
    table = pd.concat(parts).sort_values("document", kind="stable", ignore_index=True)
    topics, words = table["topic"].to_numpy(), np.append(trained.features.names, OTHER_WORDS)
    names = np.array([*(() if trained.topics is None else trained.topics.titles), None], dtype=object)
    return table.assign(
        label=trained.labels.classes[aim.classes[table["document"]]],
        topic=table["topic"].astype("Int64").where(topics >= 0),
        name=np.where(topics >= 0, names[topics], table["term"].map(TERM_NAMES)),
        word=words[table["word"]],
    )[COLUMNS]


def topic_support(trained: Trained, samples: Samples, directions: NDArray) -> pd.DataFrame:
    """Samples × topics: what each adds to the sample's class, or to a number's distance from the mean."""
    membership = trained.membership
    assert membership is not None
    support = np.zeros((len(samples), len(membership.topics)))
    for rows, shares in shares_in_batches(trained, samples, directions):
        support[rows] = _summed(shares, membership.of(shares.columns), len(rows))
    if trained.labels.form == "numeric":
        support *= np.sign(trained.logits(samples))
    return pd.DataFrame(support, columns=membership.topics)


def _summed(shares: Shares, belonging: NDArray, n_documents: int) -> NDArray:
    cells = shares.documents, np.arange(len(belonging))
    return sparse.csr_array((shares.values, cells), (n_documents, len(belonging))) @ belonging


def shares_in_batches(
    trained: Trained, samples: Samples, directions: NDArray
) -> Iterator[tuple[NDArray, Shares]]:
    """Some rows at a time, with their shares, whose documents count from 0."""
    steps, rows = samples.n_steps, np.arange(len(samples))
    work = samples.matrix.indptr[steps::steps] + steps * rows
    for batch in filter(len, np.split(rows, np.flatnonzero(np.diff(work // _CELLS_AT_A_TIME)) + 1)):
        yield batch, word_shares(trained, samples.take(batch), directions[batch])


@plain_torch()
def word_shares(trained: Trained, samples: Samples, directions: NDArray) -> Shares:
    network = trained.fitted.network
    outputs = torch.tensor(directions, dtype=torch.float32).to(network.first.bias)
    slopes = mean_gradient(network, samples, outputs).cpu().numpy()  # (rows, I)
    cells = samples.matrix.tocoo()
    weights = network.first.weight.detach()[torch.tensor(cells.col).long().to(outputs.device)].cpu().numpy()
    # An LSTM may meet a word at several steps.
    keys = cells.row.astype(np.int64) // samples.n_steps * cells.shape[1] + cells.col
    pairs, pair_of = np.unique(keys, return_inverse=True)
    values = np.bincount(pair_of, cells.data * np.einsum("ci,ci->c", weights, slopes[cells.row]))
    documents, columns = np.divmod(pairs, cells.shape[1])
    is_filler = trained.is_filler[words_in(trained.features, columns)].all(axis=1)
    bars = np.full(len(samples), _DECISIVE * np.abs(directions).max())
    np.maximum.at(bars, documents[~is_filler], np.abs(values[~is_filler]))
    return Shares(documents, columns, values, ~is_filler | (np.abs(values) > bars[documents]))


def _by_term(
    trained: Trained, shares: Shares, n_documents: int, n_topics: int | None, n_words: int | None
) -> pd.DataFrame:
    documents, membership = shares.documents, trained.membership
    ids = np.empty(0, int) if membership is None else membership.topics
    belonging = np.empty((len(documents), 0)) if membership is None else membership.of(shares.columns)
    by_topic = belonging * shares.values[:, None]
    ranked = np.argsort(-np.abs(_summed(shares, belonging, n_documents)), axis=1, kind="stable")[:, :n_topics]
    shown, n_shown = np.take_along_axis(by_topic, ranked[documents], axis=1), ranked.shape[1]
    in_topics = shares.values * belonging.any(axis=1)
    rest = {"other topics": in_topics - shown.sum(axis=1)} if n_shown < len(ids) else {}
    rest["residual"] = shares.values - in_topics
    terms = np.array(["topic"] * n_shown + [*rest], dtype=object)

    # Within each document and term, keep the weightiest telling words and add up the rest.
    values = np.column_stack([shown, *rest.values()]).ravel()
    groups = (documents[:, None] * len(terms) + np.arange(len(terms))).ravel()
    is_listed = (shares.is_telling | (n_words is None)).repeat(len(terms)) & (values != 0)
    order = np.lexsort((-np.abs(values), ~is_listed, groups))
    order = order[(values[order] != 0) | (np.diff(groups[order], prepend=-1) != 0)]  # a term keeps a row
    groups, values, words = groups[order], values[order], shares.columns[order // len(terms)]
    rank = np.arange(len(groups)) - np.searchsorted(groups, groups)
    is_listed = is_listed[order] & (rank < (n_words or np.inf))
    starts = np.flatnonzero((rank == 0) | np.roll(is_listed, 1))
    document, term = np.divmod(groups[starts], len(terms))
    topics = np.pad(ids[ranked], ((0, 0), (0, len(rest))), constant_values=-1)
    rows = {"document": document, "term": terms[term], "topic": topics[document, term]}
    rows["word"] = np.where(is_listed[starts], words[starts], -1)
    rows["contribution"] = np.add.reduceat(values, starts) if len(starts) else np.empty(0)
    blank = np.setdiff1d(np.arange(n_documents), documents)  # a text with no known word keeps a row
    blanks = pd.DataFrame(
        {"document": blank, "term": "residual", "topic": -1, "word": -1, "contribution": 0.0}
    )
    return pd.concat([pd.DataFrame(rows), blanks])
