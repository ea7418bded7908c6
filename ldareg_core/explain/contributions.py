"""`clf.explain`: each prediction split into topics, word vectors and the residual, and those into words."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from scipy import sparse

from ldareg_core.checks import check_integer
from ldareg_core.explain.gradients import mean_gradient
from ldareg_core.nn.devices import plain_torch
from ldareg_core.nn.inputs import Samples
from ldareg_core.trained import Trained

OTHER_WORDS = "(other words)"
COLUMNS = ["document", "label", "term", "topic", "name", "word", "contribution"]
_CELLS_AT_A_TIME = 20_000


@plain_torch()
def explain(
    trained: Trained, samples: Samples, label: Any, n_topics: int | None, n_words: int | None
) -> pd.DataFrame:
    for name, value in {"n_topics": n_topics, "n_words": n_words}.items():
        if value is not None:
            check_integer(name, value)
    if not len(samples):
        return pd.DataFrame(columns=COLUMNS)
    if label is not None:
        classes = np.full(len(samples), trained.labels.position(label))
    elif trained.labels.is_binary:
        classes = np.ones(len(samples), dtype=int)
    else:
        classes = trained.logits(samples).argmax(axis=1)
    work = samples.matrix.indptr[samples.n_steps :: samples.n_steps] + samples.n_steps * np.arange(
        len(samples)
    )
    parts = []
    for rows in np.split(np.arange(len(samples)), np.flatnonzero(np.diff(work // _CELLS_AT_A_TIME)) + 1):
        part = _explain_part(trained, samples.take(rows), classes[rows], n_topics, n_words)
        parts.append(part.assign(document=rows[part["document"]]))
    table = pd.concat(parts, ignore_index=True)

    topics, words = (
        table["topic"].to_numpy(),
        np.append(trained.features.names, OTHER_WORDS),
    )
    names = np.array([*(() if trained.topics is None else trained.topics.theme_titles), None], dtype=object)
    return table.assign(
        label=trained.labels.classes[classes[table["document"]]],
        topic=table["topic"].astype("Int64").where(topics >= 0),
        name=np.where(topics >= 0, names[topics], table["term"]),
        word=words[table["word"]],
    )[COLUMNS]


def _explain_part(
    trained: Trained, samples: Samples, classes: NDArray, n_topics: int | None, n_words: int | None
) -> pd.DataFrame:
    documents, words, by_theme, by_term = _word_shares(trained, samples, classes)
    leads = (
        np.unique(trained.topics.themes)
        if trained.topics is not None and by_theme.shape[1]
        else np.empty(0, int)
    )
    totals = _summing(documents, len(samples)) @ by_theme
    ranked = np.argsort(-np.abs(totals), axis=1, kind="stable")  # (documents, themes)
    by_rank = np.take_along_axis(by_theme, ranked[documents], axis=1)
    n_shown = by_rank[:, :n_topics].shape[1]
    others = {"other topics": by_rank[:, n_shown:].sum(axis=1)} if n_shown < len(leads) else {}
    shares = np.column_stack([by_rank[:, :n_shown], *others.values(), *by_term.values()])  # (pairs, terms)
    terms = np.array(["topic"] * n_shown + [*others, *by_term], dtype=object)

    # Within each document and term, keep the weightiest words and add up the rest.
    groups = (documents[:, None] * len(terms) + np.arange(len(terms))).ravel()
    order = np.lexsort((-np.abs(shares.ravel()), groups))
    groups, values, words = groups[order], shares.ravel()[order], words.repeat(len(terms))[order]
    # A word outside a topic is not listed under it.
    is_kept = (values != 0) | (np.diff(groups, prepend=-1) != 0)
    groups, values, words = groups[is_kept], values[is_kept], words[is_kept]
    rank = np.arange(len(groups)) - np.searchsorted(groups, groups)
    limit = len(groups) if n_words is None else n_words
    starts = np.flatnonzero(rank <= limit)
    document, term = np.divmod(groups[starts], len(terms))
    shown = np.pad(leads[ranked[:, :n_shown]], ((0, 0), (0, len(terms) - n_shown)), constant_values=-1)
    rows = {"document": document, "term": terms[term], "topic": shown[document, term]}
    rows["word"] = np.where((rank[starts] < limit) & (values[starts] != 0), words[starts], -1)
    rows["contribution"] = np.add.reduceat(values.astype(np.float64), starts) if len(starts) else np.empty(0)
    blank = np.setdiff1d(np.arange(len(samples)), documents)  # a text with no known word keeps a row
    blanks = pd.DataFrame(
        {"document": blank, "term": "residual", "topic": -1, "word": -1, "contribution": 0.0}
    )
    return pd.concat([pd.DataFrame(rows), blanks]).sort_values("document", kind="stable")


def _word_shares(
    trained: Trained, samples: Samples, classes: NDArray
) -> tuple[NDArray, NDArray, NDArray, dict[str, NDArray]]:
    """For each pair of a document and a word in it: its shares through each theme and each other term."""
    network = trained.fitted.network
    outputs = torch.tensor(trained.labels.directions()[classes], dtype=torch.float32).to(network.first.bias)
    slopes = mean_gradient(network, trained.pre_activations(samples), outputs).cpu().numpy()  # (rows, I)
    cells = samples.matrix.tocoo()
    n_features = cells.shape[1]
    pairs, pair_of = np.unique(
        cells.row.astype(np.int64) // samples.n_steps * n_features + cells.col, return_inverse=True
    )
    into_pairs = _summing(pair_of, len(pairs), cells.data)  # an LSTM may meet a word at several steps

    by_theme, by_term = np.zeros((len(pairs), 0)), {}
    for name, (basis, loadings) in trained.terms.items():
        rows, pulls = basis.take(cells.col, axis=0, mode="clip"), (slopes @ loadings)[cells.row]  # (cells, D)
        if name == "topics" and trained.topics is not None:
            # Ψ is centred, so each word also says which topics it is not from. Counted under those topics,
            # that would have "hockey" explain a text on religion.
            leads, theme_of = np.unique(trained.topics.themes, return_inverse=True)
            by_theme = into_pairs @ (
                (rows.clip(min=0) * pulls) @ np.eye(len(leads), dtype=np.float32)[theme_of]
            )
            name, rows = "absent topics", rows.clip(max=0)
        by_term[name] = into_pairs @ np.einsum("cd,cd->c", rows, pulls)
    own = into_pairs @ np.einsum("ci,ci->c", trained.residual[cells.col], slopes[cells.row])
    is_phrase = pairs % n_features >= len(trained.features.vocabulary)
    if len(trained.features.phrases):
        by_term["phrases"] = own * is_phrase
    by_term["residual"] = own * ~is_phrase
    return pairs // n_features, pairs % n_features, by_theme, by_term


def _summing(groups: NDArray, n_groups: int, weights: NDArray | None = None) -> sparse.csr_array:
    values = np.ones(len(groups), np.float32) if weights is None else weights
    return sparse.csr_array((values, (groups, np.arange(len(groups)))), shape=(n_groups, len(groups)))
