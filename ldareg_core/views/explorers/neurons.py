"""The neuron explorer: a neuron × topic heat map, clusters, exciting texts, and movement in training."""

from functools import cache
from typing import Any

import ipywidgets as widgets
import numpy as np

from ldareg_core.classifier import LDARegClassifier
from ldareg_core.views.explorers import markup
from ldareg_core.views.explorers.base import Explorer, first_texts

_N_COLUMNS = 24
_CLUSTER_COUNTS = (2, 5, 10, 20)
_MAP_BOX = (0.36, 0.08, 0.62, 0.9)  # the heat map's place in its figure: left, bottom, width, height


class NeuronExplorer(Explorer):
    """Browse a classifier's first layer, with examples from the first 2,000 `texts`."""

    def __init__(self, classifier: LDARegClassifier, texts: Any = ()) -> None:
        self._classifier, self._neurons = classifier, classifier.neurons()
        self._texts = first_texts(texts)
        self._excitation = self._neurons.excitation(self._texts)
        counts = () if self._neurons.caveat else _CLUSTER_COUNTS
        self._clusters = {count: self._neurons.clusters(count) for count in counts}
        self._heat_map = cache(self._draw_heat_map)
        self._movement = self._movement_plot()
        self.neuron = widgets.IntSlider(0, min=0, max=len(self._neurons.profiles) - 1, description="Neuron")
        self.n_clusters = widgets.Dropdown(
            options=_CLUSTER_COUNTS, value=5, description="Clusters", disabled=not counts
        )
        self._assemble([self.neuron, self.n_clusters])

    def render(self) -> str:
        neuron = self.neuron.value
        exciting = [self._texts[row] for row in np.argsort(-self._excitation[:, neuron])[:3]]
        texts = (
            markup.heading(f"The texts that excite neuron {neuron} most") + markup.quotes(exciting)
            if exciting
            else ""
        )
        if self._neurons.caveat:
            return (
                markup.heading("There is no ranking to show")
                + markup.note(self._neurons.caveat)
                + markup.columns(texts, self._movement)
            )
        titles = (self._classifier.trained_.topics or self._neurons.topics).theme_titles  # as last renamed
        clusters, profile = self._clusters[self.n_clusters.value], self._neurons.profiles.loc[neuron]
        top = profile[profile.abs().nlargest(10).index].sort_values(ascending=False)
        mates = clusters.index[(clusters == clusters[neuron]) & (clusters.index != neuron)]
        topics = markup.heading(f"Neuron {neuron}: " + ("topic loadings" if self._neurons.is_signed else "θ"))
        topics += markup.bars((f"{topic}: {titles[topic]}" for topic in top.index), top.tolist(), "{:.3f}")
        topics += markup.note(
            markup.excerpt(f"In cluster {clusters[neuron]}, with neurons {', '.join(map(str, mates))}", 120)
        )
        # The marker lies over a picture that is drawn only once.
        left, bottom, width, height = _MAP_BOX
        place = clusters.sort_values(kind="stable").index.get_loc(neuron) / len(clusters)
        marker = f"left:{left + width * place:.2%};bottom:{bottom:.0%};"
        marker += f"width:{width / len(clusters):.2%};height:{height:.0%}"
        picture = self._heat_map(self.n_clusters.value, titles)
        heat_map = (
            f'<div style="position:relative;width:fit-content">{picture}'
            f'<div style="position:absolute;{marker};outline:2px solid #111"></div></div>'
        )
        return (
            markup.heading("The most salient topics, by neuron")
            + heat_map
            + markup.columns(topics, self._movement)
            + texts
        )

    def _draw_heat_map(self, n_clusters: int, titles: tuple[str, ...]) -> str:
        profiles, ordered = self._neurons.profiles, self._clusters[n_clusters].sort_values(kind="stable")
        shown = profiles.loc[ordered.index, profiles.abs().sum().nlargest(_N_COLUMNS).index]
        limit = np.quantile(shown.abs(), 0.99)
        colours, floor = ("RdBu", -limit) if self._neurons.is_signed else ("Blues", 0)
        figure = markup.new_figure((9, 0.8 + 0.15 * shown.shape[1]))
        axes = figure.add_axes(_MAP_BOX)
        axes.imshow(shown.T, cmap=colours, vmin=floor, vmax=limit, aspect="auto", interpolation="nearest")
        names = [markup.excerpt(f"{topic}: {titles[topic]}", 45) for topic in shown.columns]
        axes.set_yticks(range(len(names)), names, fontsize=8, parse_math=False)
        axes.set_xticks(np.flatnonzero(np.diff(ordered)) + 0.5, [])
        axes.grid(axis="x", color="#111")
        axes.set_xlabel("neurons, by cluster", fontsize=9, labelpad=0)
        return markup.picture(figure, "Heat map of neurons by topics")

    def _movement_plot(self) -> str:
        if "movement" not in (history := self._classifier.history_):
            return ""
        title = "Size of the loadings" if self._neurons.is_signed else "Distance of Θ from uniform"
        figure = markup.new_figure((4.2, 2.3), layout="constrained")
        axes = figure.subplots()
        axes.plot([0, *history["epoch"]], [0, *history["movement"]], color=markup.POSITIVE)
        axes.axvline(self._classifier.best_epoch_, color=markup.QUIET, linestyle=":")
        axes.set(xlabel="epoch (dotted: the one chosen)")
        return markup.heading(f"{title} during training") + markup.picture(figure, title)
