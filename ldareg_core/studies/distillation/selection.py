"""Table 1: long documents over frequent words, and the teacher that is fitted to them."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from ldareg_core.checks import check_choice
from ldareg_core.io.datasets import load_dataset
from ldareg_core.running.cache import cached, dataset_hash
from ldareg_core.text.documents import read_documents
from ldareg_core.text.tokenizer import Tokenizer
from ldareg_core.topics.fit import fit_topics
from ldareg_core.topics.model import Topics


class Thresholds(NamedTuple):
    dataset: str
    length: int  # the words that a document needs
    frequency: int  # the occurrences that a word needs, in the whole training part
    published: tuple[int, ...] = ()  # the paper's training and test documents, words and classes


SELECTIONS = {
    "reuters": Thresholds("reuters", 100, 30, (3622, 1705, 2388, 55)),
    "20news": Thresholds("20news-quoted", 300, 200, (6312, 1542, 1910, 20)),
    "demo": Thresholds("movie-reviews", 100, 30),
}


class Part(NamedTuple):
    texts: NDArray
    counts: sparse.csr_array
    labels: NDArray


@dataclass(frozen=True, eq=False)
class Selection:
    name: str
    vocabulary: tuple[str, ...]
    train: Part
    test: Part

    @property
    def cache_key(self) -> Any:
        return self.name, dataset_hash(SELECTIONS[self.name].dataset)


@cache
def select(name: str) -> Selection:
    check_choice("data set", name, SELECTIONS)
    rule = SELECTIONS[name]
    table = load_dataset(rule.dataset)
    if name == "reuters":
        table = table[table["label"].map(len) == 1].assign(label=lambda rows: rows["label"].str[0])
    elif name == "demo":
        table = (
            table[table["part"] == "imdb"].sample(400, random_state=0).assign(part=["train", "test"] * 200)
        )
    documents, is_long = (
        read_documents(table["text"], Tokenizer()),
        table["text"].str.split().map(len) >= rule.length,
    )
    totals = documents.matrix()[(table["part"] == "train").to_numpy()].sum(axis=0)
    frequent = (word for word, total in zip(documents.words, totals, strict=True) if total >= rule.frequency)
    vocabulary = tuple(
        sorted(w for w in frequent if w.isalpha() and len(w) > 1 and w not in ENGLISH_STOP_WORDS)
    )
    counts = documents.matrix({word: column for column, word in enumerate(vocabulary)})

    def part(which: str) -> Part:
        rows = (is_long & (table["part"] == which)).to_numpy()
        return Part(
            table["text"].to_numpy(dtype=object)[rows],
            counts[rows],
            table["label"].to_numpy(dtype=object)[rows],
        )

    return Selection(name, vocabulary, part("train"), part("test"))


def table_one(names: list[str]) -> pd.DataFrame:
    columns = {}
    for name in names:
        chosen, rule = select(name), SELECTIONS[name]
        sizes = (
            len(chosen.train.labels),
            len(chosen.test.labels),
            len(chosen.vocabulary),
            len(set(chosen.train.labels)),
        )
        columns[name, "ours"] = [rule.length, rule.frequency, *sizes]
        if rule.published:
            columns[name, "the paper's"] = [rule.length, rule.frequency, *rule.published]
    rows = [
        "length threshold",
        "frequency threshold",
        "training documents",
        "test documents",
        "words",
        "classes",
    ]
    return pd.DataFrame(columns, index=pd.Index(rows, name="Table 1"))


@cached
def teacher(selection: Selection, n_topics: int, backend: str, seed: int) -> Topics:
    """With one α for all topics, as Blei et al. have it. Then every library can run the same model."""
    options: dict[str, Any] = {"thin": False, "vectors": False, "progress": False, "random_state": seed}
    topics = fit_topics(
        selection.train.counts, n_topics, backend=backend, vocabulary=selection.vocabulary, **options
    )
    return replace(topics, alpha=np.full(n_topics, np.mean(np.asarray(topics.alpha))))
