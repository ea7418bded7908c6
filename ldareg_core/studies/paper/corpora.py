"""§7.1–7.3: what the data set and the corpora hold, and how good their topics are."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from ldareg_core.running.cache import cached
from ldareg_core.running.trials import run_trials
from ldareg_core.studies.paper.setup import Setup
from ldareg_core.text.documents import read_documents
from ldareg_core.text.tokenizer import Tokenizer


def profiles(setups: Sequence[Setup]) -> pd.DataFrame:
    """The sizes of the labelled texts outside the test set, and of each corpus."""
    task, index = setups[0].task(), {word: j for j, word in enumerate(setups[0].vocabulary())}
    sources = {f"{task.name} (labelled)": task.texts[task.pool]} | {s.corpus: s.documents() for s in setups}
    rows = {}
    for name, texts in sources.items():
        documents = read_documents(texts, Tokenizer())
        counts = documents.matrix(index).sum(axis=0)
        rows[name] = {
            "documents": len(documents),
            "tokens": len(documents.ids),
            "median length": int(np.median(np.diff(documents.offsets))),
            "distinct words": len(documents.words),
            "features present": int((counts > 0).sum()),
            "tokens that are features, %": round(100 * float(counts.sum()) / len(documents.ids), 1),
        }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("texts")


def coverage_by_frequency(setups: Sequence[Setup], n_bands: int = 5, min_count: int = 5) -> pd.DataFrame:
    """The share of features that a corpus holds `min_count` times or more, commonest band first."""
    rows = []
    for setup in setups:
        is_covered = np.asarray(setup.topics().word_counts) >= min_count
        for band, part in enumerate(np.array_split(is_covered, n_bands), start=1):
            rows.append({"corpus": setup.corpus, "frequency band": band, "share covered": part.mean()})
    return pd.DataFrame(rows)


def topic_quality(setups: Sequence[Setup], seeds: Sequence[int]) -> pd.DataFrame:
    """A row per setup and seed, with the topics fitted afresh for each seed."""
    names = ("corpus", "corpus_tokens", "backend", "n_topics", "thin", "topic_seed")
    trials = [(setup.but(topic_seed=seed).only(*names),) for setup, seed in product(setups, seeds)]
    return pd.DataFrame(run_trials(_quality, trials, name="Topics"))


@cached
def _quality(setup: Setup) -> dict[str, Any]:
    topics, task = setup.topics(), setup.task()
    corpus, texts = topics.count_matrix(setup.documents()), topics.count_matrix(task.texts[task.pool[:2000]])
    cells = texts.tocoo()
    probabilities = np.einsum("nk,kn->n", topics.infer(texts)[cells.row], topics.phi[:, cells.col])
    return {
        "corpus": setup.corpus,
        "backend": setup.backend,
        "seed": setup.topic_seed,
        "npmi": float(topics.coherence(corpus).mean()),
        "shuffled_npmi": float(topics.shuffled(setup.topic_seed).coherence(corpus).mean()),
        "diversity": topics.diversity(),
        "task_fit": float(np.average(np.log(probabilities.clip(min=1e-12)), weights=cells.data)),
    }
