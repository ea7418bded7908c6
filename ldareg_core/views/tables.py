"""Tables and sentences that read a run's results."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from IPython.display import Markdown

from ldareg_core.classifier import LDARegClassifier
from ldareg_core.explain.neurons import Neurons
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
    lines = []
    for row in verdicts.reset_index().to_dict("records"):
        line = "- {claim}: **{verdict}** ({mean:.2f} {unit}; interval {low:.2f} to {high:.2f}).".format(**row)
        needed = row.get("seeds needed", np.nan)
        lines.append(line + (f" About {needed:,.0f} seeds would settle it." if np.isfinite(needed) else ""))
    if (verdicts["verdict"] == "equal").any():
        lines.append(
            "\n*Equal*: the whole interval is too near zero to matter, which for AUC is half a point."
        )
    return Markdown("\n".join(lines).replace("; interval -inf to inf", ""))


def unseen_words(
    classifier: LDARegClassifier, topics: Topics, training_texts: Any, n_words: int = 10
) -> pd.DataFrame:
    """For each class, the common corpus words that point to it most although no training text has them."""
    is_unseen = topics.count_matrix(training_texts).sum(axis=0) == 0
    words = np.array(topics.vocabulary[:_COMMON_WORDS], dtype=object)[is_unseen[:_COMMON_WORDS]]
    ranks = np.argsort(-classifier.predict_proba([[word] for word in words]), axis=0)[:n_words]
    return pd.DataFrame(words[ranks].T, index=classifier.classes_, columns=range(1, len(ranks) + 1))


def spread(results: pd.DataFrame, rows: str, values: list[str]) -> pd.DataFrame:
    """Mean ± standard deviation over seeds, with a column per measure."""
    return summary(results.melt(rows, values, var_name="measure"), "measure", "value", rows)


def chosen(results: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    """The strength, and the α where there is one, that tuning chose."""
    rows = results.dropna(subset="strength").drop_duplicates(["method", *columns])
    text = rows["strength"].map("{:g}".format) + rows["alpha"].map(
        lambda a: "" if pd.isna(a) else f", α = {a:g}"
    )
    return rows.assign(choice=text).pivot_table("choice", "method", columns, aggfunc="first", sort=False)


def best_topics(sources: Mapping[str, tuple[Topics, Any]], n_topics: int = 5) -> pd.DataFrame:
    """The most coherent topics of each named pair of topics and corpus."""
    tables = {
        name: topics.top_words(8).loc[topics.coherence(corpus).nlargest(n_topics).index]
        for name, (topics, corpus) in sources.items()
    }
    return pd.concat(tables)


def neuron_topics(models: Mapping[str, Neurons], n_neurons: int = 2) -> pd.DataFrame:
    """Tables 1 and 2: for each model, the top topics of its most pronounced neurons, and the salient ones."""
    rows = {}
    for model, neurons in models.items():
        top = neurons.top_topics()
        pronounced = neurons.profiles.max(axis=1).nlargest(n_neurons).index
        for neuron in pronounced if neurons.own_topics is None else range(n_neurons):  # those are by strength
            rows[model, f"neuron {neuron}"] = _titled(top[top["neuron"] == neuron])
        rows[model, "overall"] = _titled(neurons.salient_topics())
    index = pd.MultiIndex.from_tuples(list(rows), names=["model", "of"])
    return pd.DataFrame(list(rows.values()), index=index).rename(columns=lambda rank: rank + 1)


def representative_neurons(models: Mapping[str, Neurons], text: Any, reference: Any) -> pd.DataFrame:
    """Table 3, for each model."""
    parts = [
        neurons.representative([text], reference=reference).assign(model=model)
        for model, neurons in models.items()
    ]
    return (
        pd.concat(parts).set_index(["model", "neuron"]).drop(columns="document") if parts else pd.DataFrame()
    )


def _titled(table: pd.DataFrame) -> list[str]:
    return [f"{topic}: {name}" for topic, name in zip(table["topic"], table["name"], strict=True)]
