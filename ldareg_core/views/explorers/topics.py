"""The topic explorer: a map, top words by relevance, word search, example documents and renaming."""

import html
from pathlib import Path
from typing import Any

import ipywidgets as widgets
import numpy as np
from numpy.typing import NDArray
from sklearn.manifold import TSNE
from threadpoolctl import threadpool_limits

from ldareg_core.classifier import LDARegClassifier
from ldareg_core.storage import StrPath
from ldareg_core.threads import sharing_cores
from ldareg_core.topics.model import Topics
from ldareg_core.views.explorers import markup
from ldareg_core.views.explorers.base import Explorer, first_texts

_N_WORDS = 15


class TopicExplorer(Explorer):
    """Browse the topics of a classifier, or `Topics` alone, with examples from the first 2,000 `texts`.

    A new name goes into the classifier at once. `Topics` are immutable: take the renamed ones from `.topics`.
    With `save_to`, the path of the source's file, each name is saved there as it is typed.
    """

    @sharing_cores()
    def __init__(
        self, source: LDARegClassifier | Topics, texts: Any = (), *, save_to: StrPath | None = None
    ) -> None:
        topics = source if isinstance(source, Topics) else source.trained_.topics
        if topics is None:
            raise ValueError("This classifier has no topics.")
        self._fitted_topics: Topics = topics
        self._source, self._texts = source, first_texts(texts)
        self._file = None if save_to is None else Path(save_to).expanduser()
        self._version, self._notice = self._file_version(), ""
        self._names = dict(enumerate(topics.names))
        counts = topics.count_matrix(self._texts)
        # A text of a few words is easily all one topic, and shows little of it.
        self._mixtures = topics.infer(counts) * np.minimum(counts.sum(axis=1) / 40, 1)[:, None]
        self._chain_of = np.repeat(np.arange(len(topics.chains)), topics.chain_sizes)
        totals = np.ones(topics.n_topics) if topics.topic_totals is None else topics.topic_totals
        self._sizes = totals / np.bincount(self._chain_of, totals)[self._chain_of]
        self._word_rates = self._sizes @ topics.phi / len(topics.chains)
        self._places = _places(topics.phi)

        self.topic = widgets.Dropdown(options=self._options(), description="Topic")
        self.relevance = widgets.FloatSlider(0.6, min=0, max=1, step=0.05, description="Relevance λ")
        self.search = widgets.Text(placeholder="a word", description="Find")
        self.name = widgets.Text(
            topics.names[0],
            placeholder="type a name, then Enter",
            description="Name",
            continuous_update=False,
        )
        self.topic.observe(lambda _: setattr(self.name, "value", self._names[self.topic.value]), "value")
        self.search.observe(lambda _: self._jump_to_word(), "value")
        self.name.observe(lambda _: self._rename(), "value")
        self._assemble([self.topic, self.name], [self.search, self.relevance])

    @property
    def topics(self) -> Topics:
        return self._fitted_topics.rename(self._names)

    def ranked_words(self, topic: int, relevance: float) -> NDArray[np.intp]:
        """Sievert and Shirley (2014): 1 ranks by probability, and 0 by lift over the corpus."""
        phi = self._fitted_topics.phi[topic]
        scores = np.where(
            self._fitted_topics.in_corpus, phi / self._word_rates.clip(min=1e-300) ** (1 - relevance), -1
        )
        return np.argsort(-scores, kind="stable")[:_N_WORDS]

    def render(self) -> str:
        topics, topic, shares = self._fitted_topics, self.topic.value, self._word_shares()
        top = self.ranked_words(topic, self.relevance.value)
        left = markup.heading("Map: like topics lie close") + self._map(topic, shares)
        if shares is not None:
            best = np.argsort(-shares)[:3]
            left += markup.heading(f"Topics of “{self.search.value}”") + markup.bars(
                map(self._title, best), shares[best].tolist(), "{:.0%}"
            )
        elif self.search.value.strip():
            left += markup.note(f"“{self.search.value}” is not in the vocabulary.")
        right = markup.heading(self._title(topic)) + markup.note(
            f"{self._sizes[topic]:.1%} of its chain's tokens"
        )
        right += markup.bars((topics.vocabulary[j] for j in top), topics.phi[topic, top].tolist(), "{:.2%}")
        examples = [self._texts[row] for row in np.argsort(-self._mixtures[:, topic])[:3]]
        notice = markup.note(self._notice) if self._notice else ""
        return (
            notice
            + markup.columns(left, right)
            + (markup.heading("Typical texts") + markup.quotes(examples) if examples else "")
        )

    def _title(self, topic: int) -> str:
        return f"{topic}: {self._names[topic] or self._fitted_topics.keywords[topic]}"

    def _options(self) -> list[tuple[str, int]]:
        return [(self._title(topic), topic) for topic in self._names]

    def _word_shares(self) -> NDArray | None:
        """p(topic | word) within each chain, for the word sought."""
        topics, typed = self._fitted_topics, self.search.value.strip()
        known = [
            topics.word_index[word] for word in (typed, *topics.tokenizer(typed)) if word in topics.word_index
        ]
        if not known or not topics.in_corpus[known[0]]:
            return None
        joint = topics.phi[:, known[0]] * self._sizes
        return joint / np.bincount(self._chain_of, joint).clip(min=1e-300)[self._chain_of]

    def _jump_to_word(self) -> None:
        if (shares := self._word_shares()) is not None:
            self.topic.value = int(shares.argmax())

    def _rename(self) -> None:
        topic, name = self.topic.value, self.name.value.strip()
        if name == self._names[topic]:
            return
        self._names[topic] = name
        if isinstance(self._source, LDARegClassifier):
            self._source.rename_topics({topic: name})
        self._notice = "" if self._file is None else self._save(self._file)
        self.topic.options = self._options()
        self.topic.value = topic  # new options reset the choice

    def _save(self, file: Path) -> str:
        if self._file_version() != self._version:
            return f"The name was not saved: {file} now holds another model. Open a new explorer on that."
        try:
            (self.topics if isinstance(self._source, Topics) else self._source).save(file)
        except (OSError, ValueError) as error:
            return f"The name was not saved: {error}"
        self._version = self._file_version()
        return f"The names are saved in {file}."

    def _file_version(self) -> int | None:
        return self._file.stat().st_mtime_ns if self._file and self._file.exists() else None

    def _map(self, selected: int, shares: NDArray | None) -> str:
        circles = []
        for topic in sorted(self._names, key=lambda topic: (topic == selected, -self._sizes[topic])):
            (x, y), radius = self._places[topic], min(2 + 42 * self._sizes[topic] ** 0.5, 18)
            opacity = 0.35 if shares is None else 0.08 + 0.9 * shares[topic] / shares.max()
            paint = f'fill="{markup.POSITIVE}" fill-opacity="{opacity:.2f}"'
            if topic == selected:
                paint = f'fill="{markup.NEGATIVE}" stroke="currentColor"'
            place = f'cx="{20 + 360 * x:.0f}" cy="{20 + 260 * y:.0f}" r="{radius:.1f}"'
            circles.append(
                f"<circle {place} {paint}><title>{html.escape(self._title(topic))}</title></circle>"
            )
        return f'<svg viewBox="0 0 400 300" style="width:100%;max-width:440px">{"".join(circles)}</svg>'


@threadpool_limits.wrap(1)  # t-SNE is one long call, which cannot follow the load
def _places(phi: NDArray) -> NDArray:
    """Points in the unit square, by t-SNE of Hellinger distances."""
    roots = np.sqrt(phi, dtype=np.float32)
    if len(phi) < 4:
        return np.column_stack([np.linspace(0.2, 0.8, len(phi)), np.full(len(phi), 0.5)])
    model = TSNE(
        perplexity=min(12, len(phi) / 3), metric="precomputed", init="random", max_iter=500, random_state=0
    )
    points = model.fit_transform(np.sqrt((1 - roots @ roots.T).clip(min=0)))
    return (points - points.min(axis=0)) / np.ptp(points, axis=0).clip(min=1e-9)
