"""Table 1: long documents over frequent words, and the teacher that is fitted to them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from ldareg_core.checks import check_choice
from ldareg_core.evaluation.draws import as_prose
from ldareg_core.io.datasets import load_dataset
from ldareg_core.running.cache import cached, dataset_hash
from ldareg_core.studies.sources import corpus_texts, files_of, is_path
from ldareg_core.studies.tasks import load_task
from ldareg_core.text.documents import read_documents
from ldareg_core.text.tokenizer import Tokenizer
from ldareg_core.topics.fit import fit_topics
from ldareg_core.topics.model import Topics


class Thresholds(NamedTuple):
    dataset: str
    length: int  # the words and runs of punctuation that a document needs
    frequency: int  # the occurrences that a word needs, in the whole training part
    published: tuple[int, ...] = ()  # the paper's training and test documents, words and classes
    test_share: float = 0.0  # drawn at random, in place of the data set's own split


SELECTIONS = {
    "reuters": Thresholds("reuters", 100, 30, (3622, 1705, 2388, 55)),
    "20news": Thresholds("20news-whole", 300, 200, (6312, 1542, 1910, 20), test_share=0.2),
    "demo": Thresholds("movie-reviews", 100, 30),
}
_OWN = Thresholds("", 1, 3)  # for a user's table, whose texts may be few and short
_VARIATIONAL_PASSES = 20  # the usual five are only a dozen updates on so few documents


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
    corpus: sparse.csr_array  # what the teacher and its students learn from
    cache_key: Any


def select(name: str, corpus: str = "") -> Selection:
    """One of `SELECTIONS`, or a user's table. The texts of `corpus` join its training texts."""
    return _select(name, corpus, tuple(map(dataset_hash, sources_of([name], corpus))))


def sources_of(names: Sequence[str], corpus: str = "") -> list[str]:
    """The data sets and files that these selections are read from."""
    for name in names:
        if not is_path(name):
            check_choice("data set", name, [*SELECTIONS, "or the path of a table"])
    own = [[SELECTIONS[name].dataset] if name in SELECTIONS else files_of(name) for name in names]
    return [*chain.from_iterable(own), *files_of(corpus)]


def _texts(name: str, corpus: str) -> pd.DataFrame:
    """With the columns text, label and part: "train", "test" or "corpus". A text has at most one label."""
    if name in SELECTIONS:
        table, more = load_dataset(SELECTIONS[name].dataset), corpus_texts(corpus) if corpus else []
        if share := SELECTIONS[name].test_share:
            table["part"] = np.where(np.random.default_rng(0).random(len(table)) < share, "test", "train")
        if name == "demo":
            table = (
                table[table["part"] == "imdb"]
                .sample(400, random_state=0)
                .assign(part=["train", "test"] * 200)
            )
    else:
        task = load_task(name, corpus=corpus)
        parts = np.where(np.isin(np.arange(len(task.texts)), task.test), "test", "train")
        table = pd.DataFrame({"text": task.prose, "label": task.labels, "part": parts})
        more = as_prose(task.external_corpus)
    labelled = set(table["text"])
    if isinstance(table["label"].iloc[0], tuple):
        table = table[table["label"].map(len) == 1].assign(label=lambda rows: rows["label"].str[0])
    unlabelled = pd.DataFrame({"text": [text for text in more if text not in labelled], "part": "corpus"})
    return pd.concat([table, unlabelled], ignore_index=True) if len(unlabelled) else table


def length_of(text: str) -> int:
    """The paper does not say what it counts. With this rule, the selections are nearest to its sizes."""
    return len(re.findall(r"\w+|[^\w\s]+", text))


@cache
def _select(name: str, corpus: str, versions: tuple[str, ...]) -> Selection:
    rule, table = SELECTIONS.get(name, _OWN), _texts(name, corpus)
    is_seen = table["part"].isin(["train", "corpus"]).to_numpy()
    documents, is_long = (
        read_documents(table["text"], Tokenizer()),
        table["text"].map(length_of) >= rule.length,
    )
    totals = documents.matrix()[is_seen].sum(axis=0)
    frequent = (word for word, total in zip(documents.words, totals, strict=True) if total >= rule.frequency)
    vocabulary = tuple(
        sorted(
            w
            for w in frequent
            if w.isalpha() and not (len(w) == 1 and w.isascii()) and w not in ENGLISH_STOP_WORDS
        )
    )
    counts = documents.matrix({word: column for column, word in enumerate(vocabulary)})

    def part(which: str) -> Part:
        rows = (is_long & (table["part"] == which)).to_numpy()
        return Part(
            table["text"].to_numpy(dtype=object)[rows],
            counts[rows],
            table["label"].to_numpy(dtype=object)[rows],
        )

    seen = counts[is_seen & is_long.to_numpy()]
    return Selection(name, vocabulary, part("train"), part("test"), seen, (name, corpus, versions))


def table_one(names: list[str], corpus: str = "") -> pd.DataFrame:
    columns = {}
    for name in names:
        chosen, rule = select(name, corpus), SELECTIONS.get(name, _OWN)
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
    options["n_iter"] = _VARIATIONAL_PASSES if backend == "gensim" else None
    topics = fit_topics(
        selection.corpus, n_topics, backend=backend, vocabulary=selection.vocabulary, **options
    )
    return replace(topics, alpha=np.full(n_topics, np.mean(np.asarray(topics.alpha))))
