"""The trials of the interpretation notebook."""

import time
from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ldareg_core.classifier import LDARegClassifier
from ldareg_core.evaluation.baselines import predict_test
from ldareg_core.evaluation.draws import Draw
from ldareg_core.evaluation.scores import score
from ldareg_core.explain.neurons import SIGNIFICANCES, distinctness
from ldareg_core.nn.devices import resolve_device
from ldareg_core.priors import AnchoredPrior
from ldareg_core.running.cache import cached
from ldareg_core.running.trials import run_trials
from ldareg_core.studies import faithfulness
from ldareg_core.studies.corpus_models import cached_topics
from ldareg_core.studies.methods import LAZY_EM
from ldareg_core.text.documents import read_documents, tokens_of
from ldareg_core.topics.model import Topics

# At the published α, Θ stays uniform. A small α lets it move, which gives §7.6 something to read.
MODELS: dict[str, dict[str, Any]] = {
    "correlated": {},
    "paper": {"prior": "paper"} | LAZY_EM,
    "paper, α = 0.0001": {"prior": "paper", "em_interval": 10, "warmup_epochs": 1, "alpha": 1e-4},
    # The same, with a topic for each neuron from the start.
    "paper, Θ held": {"prior": AnchoredPrior(origin="held"), "em_interval": 10, "alpha": 1e-4},
    "paper, from topic neurons": {"prior": AnchoredPrior(origin="neurons"), "em_interval": 10, "alpha": 1e-4},
}
MOVED = "paper, α = 0.0001"
_MIN_WORDS = 2 * faithfulness.N_TOPICS * faithfulness.WORDS_PER_TOPIC  # so that a control can always be found


class Shape(NamedTuple):
    network: str = "mlp"
    n_layers: int = 1
    device: str = "auto"


def models_for(shape: Shape) -> list[str]:
    """Topic neurons can start only an MLP of one layer."""
    return list(MODELS)[: None if shape[:2] == ("mlp", 1) else -1]


def fit_model(draw: Draw, topics: Topics, model: str, shape: Shape) -> LDARegClassifier:
    return _fit_model(draw, topics, model, shape._replace(device=str(resolve_device(shape.device))))


@cached
def _fit_model(draw: Draw, topics: Topics, model: str, shape: Shape) -> LDARegClassifier:
    classifier = LDARegClassifier(topics, random_state=draw.seed, **shape._asdict(), **MODELS[model])
    if MODELS[model]:
        classifier.vocabulary = read_documents(draw.texts, topics.tokenizer).words  # §7.3.1
    return classifier.fit(draw.texts, draw.labels)


def default_topics(draw: Draw) -> Topics:
    return cached_topics(draw.corpus, random_state=0)


def over_draws(
    trial: Any, draws: Sequence[Draw], shapes: Sequence[Shape], *options: Sequence[Any]
) -> pd.DataFrame:
    """A trial's rows for each draw and each combination of its other arguments."""
    shapes = [shape._replace(device=str(resolve_device(shape.device))) for shape in shapes]
    parts = run_trials(trial, list(product(draws, shapes, *options)), device=shapes[0].device)
    return pd.concat(parts, ignore_index=True)


@cached
def deletion_trial(draw: Draw, shape: Shape, n_texts: int, with_captum: bool) -> pd.DataFrame:
    """Each ranking gets as many words per text as ours chose."""
    topics = default_topics(draw)
    tokens = [tokens_of(text, topics.tokenizer) for text in draw.task.texts[draw.task.test]]
    least = min(
        _MIN_WORDS, np.quantile([len(set(text)) for text in tokens], 0.9)
    )  # short texts get a looser control
    texts = [text for text in tokens if len(set(text)) >= least][:n_texts]
    ours, paper = fit_model(draw, topics, "correlated", shape), fit_model(draw, topics, MOVED, shape)
    words, chosen = faithfulness.topic_words(ours, texts)
    sizes = [len(each) for each in words]
    rankings = {
        "clf.explain": (ours, words),
        "its topics' own words": (ours, faithfulness.likeliest_words(topics, texts, chosen, sizes)),
        "shuffled topics": (
            ours,
            faithfulness.likeliest_words(topics.shuffled(draw.seed), texts, chosen, sizes),
        ),
        "paper's ranking": (
            paper,
            faithfulness.likeliest_words(topics, texts, faithfulness.paper_topics(paper, texts), sizes),
        ),
    }
    if with_captum:
        rankings["Captum, by word"] = ours, faithfulness.captum_words(ours, texts, sizes)
    rows = [
        {"method": name} | faithfulness.deletion_effect(model, texts, picked, topics)
        for name, (model, picked) in rankings.items()
    ]
    return _table(draw, rows)


@cached
def neuron_trial(draw: Draw, shape: Shape) -> pd.DataFrame:
    topics, texts, rows = default_topics(draw), draw.task.texts[draw.task.test][:1000], []
    for name in models_for(shape):
        neurons = (model := fit_model(draw, topics, name, shape)).neurons()
        row: dict[str, Any] = {"method": name} | distinctness(model.coef_)
        row["auc"] = score(draw.task, predict_test(model, draw))["auc"]
        if not neurons.caveat:
            match = neurons.topic_match(texts, n_topics=1).median()
            row["distinct topics"] = neurons.profiles[: neurons.n_ranked].idxmax(axis=1).nunique()
            row |= {"purity": neurons.purity().median(), "lift": match.iloc[0], "control": match.iloc[1]}
        for method in SIGNIFICANCES:
            top = np.argsort(-neurons.significance(texts, reference=draw.texts, method=method), axis=1)[:, :3]
            row[method] = float(neurons.silencing_drop(texts, top, draw.texts).mean())
        rows.append(row)
    return _table(draw, rows)


@cached
def explanation_trial(draw: Draw, shape: Shape) -> pd.DataFrame:
    """The mean share of a text's absolute contributions that all topics, and its first five, carry."""
    model = fit_model(draw, default_topics(draw), "correlated", shape)
    table = model.explain(draw.task.texts[draw.task.test][:1000], n_topics=None, n_words=1)
    sizes = table.groupby(["document", "term", table["topic"].fillna(-1)])["contribution"].sum().abs()
    shares = (sizes / sizes.groupby("document").transform("sum")).dropna().xs("topic", level="term")
    by_text = shares.sort_values(ascending=False).groupby("document")
    return _table(
        draw, [{"all topics": by_text.sum().mean(), "five": by_text.head(5).sum() / by_text.ngroups}]
    )


@cached
def entropy_trial(draw: Draw, shape: Shape, n_topics: int, corpus_size: int) -> pd.DataFrame:
    """Fig. 8, with the paper's significance for the paper's prior."""
    corpus = draw.corpus[:: -(-len(draw.corpus) // corpus_size)]
    if 2 * n_topics > len(corpus):  # a user's own corpus may be too small for the largest
        return pd.DataFrame()
    topics, rows = cached_topics(corpus, n_topics, vectors=False, progress=False, random_state=0), []
    for model, method in {"correlated": SIGNIFICANCES[0], MOVED: "gradient"}.items():
        neurons = fit_model(draw, topics, model, shape).neurons()
        entropies = neurons.class_entropy(draw.texts, draw.labels, method=method)[
            ["entropy", "chance"]
        ].mean()
        rows.append(
            {"method": model, "n_topics": n_topics, "too faint": bool(neurons.caveat)} | entropies.to_dict()
        )
    return _table(draw, rows)


def explanation_seconds(draws: Sequence[Draw], shape: Shape, n_texts: int = 1000) -> pd.DataFrame:
    """From raw text, on a model that has explained nothing yet."""
    tables = []
    for draw in draws:
        classifier = fit_model(draw, default_topics(draw), "correlated", shape)
        texts = np.resize(draw.task.texts[draw.task.test], n_texts)
        start = time.perf_counter()
        classifier.explain(texts)
        tables.append(_table(draw, [{"seconds": time.perf_counter() - start}]))
    return pd.concat(tables, ignore_index=True)


def _table(draw: Draw, rows: list[dict[str, Any]]) -> pd.DataFrame:
    return pd.DataFrame([{"task": draw.task.name, "seed": draw.seed} | row for row in rows])
