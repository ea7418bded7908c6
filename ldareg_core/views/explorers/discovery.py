"""The discovery explorer: how a student's neurons gather words into topics, layer by layer (Fig. 4)."""

import textwrap

import ipywidgets as widgets

from ldareg_core.distill.estimator import DistilledLDA
from ldareg_core.explain.discovery import Discovery
from ldareg_core.views.explorers import markup
from ldareg_core.views.explorers.base import Explorer


class DiscoveryExplorer(Explorer):
    """Walk through the neurons of a "dnn-2l" or "dnn-3l" student, or jump to the one for some words."""

    def __init__(self, student: DistilledLDA, word: str = "") -> None:
        self._discovery = Discovery(student)
        self._lda_words = student.teacher_.top_words().drop(columns="name", errors="ignore")
        self._output = max(self._discovery.activations)
        options = [(self._layer_name(layer), layer) for layer in self._discovery.activations]
        self.layer = widgets.Dropdown(options=options, value=self._output, description="Layer")
        self.neuron = widgets.IntSlider(0, min=0, description="Neuron")
        self.word = widgets.Text(word, description="Find", continuous_update=False)
        self._follow()
        for control in (self.layer, self.word):
            control.observe(lambda _: self._follow(), "value")
        self._assemble([self.layer, self.neuron, self.word])

    def render(self) -> str:
        layer, neuron, teacher = self.layer.value, self.neuron.value, self._discovery.teacher
        unknown = teacher.look_up(self.word.value)[1]
        page = markup.note(f"“{' '.join(unknown)}” is not in the vocabulary.") * bool(unknown)
        page += markup.note("Each box has the words that excite a neuron most, and the neurons that feed it.")
        page += self._box(layer, neuron, 3)
        if layer == self._output:
            words = self._lda_words.loc[neuron]
            page += markup.note(f"LDA's own top words for topic {neuron}: {', '.join(words)}")
        return page

    def _box(self, layer: int, neuron: int, n_sources: int, weight: float | None = None) -> str:
        title = f"{self._layer_name(layer)}, neuron {neuron}" + (f", weight {weight:.2f}" if weight else "")
        sources = self._discovery.sources(layer, neuron, n_sources)
        return (
            f'<div style="border:1px solid {markup.QUIET};border-radius:6px;padding:0 8px 6px;margin:6px 0">'
            + markup.heading(title.capitalize())
            + markup.escape(", ".join(self._discovery.words(layer, neuron)))
            + markup.columns(*(self._box(layer - 1, source, 2, weight) for source, weight in sources))
            + "</div>"
        )

    def figure(self) -> "markup.Figure":
        """The chosen neuron on top of its strongest sources. Thicker lines are larger weights."""
        top = self.layer.value
        figure = markup.new_figure((11, 1.45 * top))
        axes = figure.add_axes((0, 0, 1, 1), xlim=(0, 1), ylim=(0.5, top + 0.5))
        axes.set_axis_off()

        def draw(layer: int, neuron: int, left: float, width: float) -> None:
            words = textwrap.fill(", ".join(self._discovery.words(layer, neuron)), 24 if width < 0.2 else 44)
            box = {
                "boxstyle": "round,pad=0.5",
                "facecolor": "#e3eef7" if layer == top else "white",
                "edgecolor": markup.QUIET,
            }
            title = f"{self._layer_name(layer)}, neuron {neuron}"
            axes.text(
                left + width / 2,
                layer,
                f"{title}\n{words}",
                ha="center",
                va="center",
                size=8.5,
                bbox=box,
                parse_math=False,
            )
            sources = self._discovery.sources(layer, neuron, 3 if layer == top else 2)
            for place, (source, weight) in enumerate(sources):
                part = width / len(sources)
                ends = [left + width / 2, left + (place + 0.5) * part], [layer, layer - 1]
                axes.plot(
                    *ends, color=markup.POSITIVE, linewidth=3 * weight / max(w for _, w in sources), zorder=0
                )
                draw(layer - 1, source, left + place * part, part)

        draw(top, self.neuron.value, 0.0, 1.0)
        return figure

    def _layer_name(self, layer: int) -> str:
        return "output" if layer == self._output else f"hidden {layer}"

    def _follow(self) -> None:
        self.neuron.max = len(self._discovery.activations[self.layer.value]) - 1
        if (found := self._discovery.neuron_for(self.layer.value, self.word.value)) is not None:
            self.neuron.value = found
