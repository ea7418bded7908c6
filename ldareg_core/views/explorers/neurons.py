"""The neuron explorer: what a neuron stands for, the texts that excite it, and its place among the others."""

from functools import cache
from typing import Any

import ipywidgets as widgets
import numpy as np
import pandas as pd

from ldareg_core.supervised import LDARegEstimator
from ldareg_core.views.explorers import charts, markup
from ldareg_core.views.explorers.base import Explorer, first_texts

_N_TOPICS = 24
_CLUSTER_COUNTS = (2, 5, 10, 20)


class NeuronExplorer(Explorer):
    """Browse a model's first layer, with examples from the first 2,000 `texts`."""

    def __init__(self, classifier: LDARegEstimator, texts: Any = ()) -> None:
        self._classifier, self._neurons = classifier, classifier.neurons()
        neurons, self._texts = self._neurons, first_texts(texts)
        self._excitation, self._clusters = neurons.excitation(self._texts), cache(neurons.clusters)
        self._summary = None if neurons.own_topics is None else neurons.summary()
        if neurons.is_signed:
            self._measure = "the neuron's mean weight on the topic's words"
        elif self._summary is None:
            self._measure = "the topic's share of the neuron's mixture of topics (θ)"
        else:
            self._measure = "the share of the neuron's weight that lies on the topic's words"
        self.neuron = widgets.IntSlider(0, min=0, max=len(neurons.profiles) - 1, description="Neuron")
        self.n_clusters = widgets.Dropdown(
            options=_CLUSTER_COUNTS, value=5, description="Clusters", disabled=bool(neurons.caveat)
        )
        self._assemble([self.neuron, self.n_clusters], model=classifier)

    def render(self) -> str:
        neuron, neurons = self.neuron.value, self._neurons
        exciting = [self._texts[row] for row in np.argsort(-self._excitation[:, neuron])[:3]]
        texts = markup.heading(f"The texts that excite neuron {neuron} most") + markup.quotes(exciting)
        texts *= bool(exciting)
        if neurons.caveat:
            return markup.heading("There is no ranking to show") + markup.note(neurons.caveat) + texts
        titles = (self._classifier.trained_.topics or neurons.topics).titles  # as last renamed
        profile, words = neurons.profiles.loc[neuron], neurons.top_words(neuron)
        top = profile[profile.abs().nlargest(5).index].sort_values(ascending=False)
        topics = markup.heading("Its topics") + markup.note(f"Each number is {self._measure}.")
        form = "{:+.3f}" if neurons.is_signed else "{:.0%}"
        topics += markup.bars((markup.topic(titles, topic) for topic in top.index), top.tolist(), form)
        weights = markup.heading("Words that excite it (blue) and inhibit it (orange)")
        weights += markup.bars(words.index, words.tolist())
        return (
            markup.lead(markup.escape(self._role(neuron, titles)))
            + markup.columns(weights, topics + self._movement())
            + texts
            + self._heat_map(neuron, titles)
        )

    def _role(self, neuron: int, titles: tuple[str, ...]) -> str:
        if self._summary is None:
            return f"Neuron {neuron}"
        topic, _, label = self._summary.loc[neuron]
        if pd.isna(topic):
            return f"Neuron {neuron} is the remainder: what no topic's neuron says for or against “{label}”."
        return f"Neuron {neuron} stands for topic {topic}: {titles[topic]}. Excited, it speaks for “{label}”."

    def _heat_map(self, neuron: int, titles: tuple[str, ...]) -> str:
        neurons, clusters = self._neurons, self._clusters(self.n_clusters.value)
        leading = neurons.profiles.abs().idxmax(axis=1)
        ordered = pd.DataFrame({"cluster": clusters, "topic": leading}).sort_values(["cluster", "topic"])
        shown = neurons.profiles.loc[ordered.index, neurons.salience.nlargest(_N_TOPICS).index]
        shown = shown.iloc[:, shown.abs().to_numpy().argmax(axis=0).argsort(kind="stable")]
        mates = clusters.index[(clusters == clusters[neuron]) & (clusters.index != neuron)]
        picture = charts.heat_map(
            shown.to_numpy().T,
            [markup.topic(titles, topic) for topic in shown.columns],
            np.flatnonzero(np.diff(ordered["cluster"])) + 1,
            ordered.index.get_loc(neuron),
            f"The colour is {self._measure}.",
        )
        return (
            markup.heading("The weightiest topics, with a column for each neuron")
            + picture
            + markup.note(f"Grey lines part the clusters of like neurons, and the box marks neuron {neuron}.")
            + markup.folded("The others in its cluster", markup.note(", ".join(map(str, mates)) or "None."))
        )

    def _movement(self) -> str:
        if "movement" not in (history := self._classifier.history_):
            return ""
        title = "Size of the weights on the corpus's knowledge" if self._neurons.is_signed else "Θ's change"
        series = {"": pd.DataFrame({"mean": history["movement"], "spread": 0.0})}
        epochs = f"epoch; {self._classifier.best_epoch_} was kept"
        return charts.lines(series, [*map(str, history["epoch"])], epochs, f"{title} during training")
