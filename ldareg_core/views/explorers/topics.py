"""The topic explorer: the tree of topics, their words, a search, example texts and renaming."""

from pathlib import Path
from typing import Any

import ipywidgets as widgets
import numpy as np
from numpy.typing import NDArray

from ldareg_core.storage import StrPath
from ldareg_core.supervised import LDARegEstimator
from ldareg_core.threads import sharing_cores
from ldareg_core.topics.model import Topics
from ldareg_core.views.explorers import markup
from ldareg_core.views.explorers.base import Explorer, first_texts

_N_WORDS, _N_FOUND = 12, 4
_INDENT = "\N{NO-BREAK SPACE}" * 5


class TopicExplorer(Explorer):
    """Browse the topics of a model, or `Topics` alone, with examples from the first 2,000 `texts`.

    A new name goes into the model at once. `Topics` are immutable: take the renamed ones from `.topics`.
    With `save_to`, the path of the source's file, each name is saved there as it is typed.
    """

    @sharing_cores()
    def __init__(
        self, source: LDARegEstimator | Topics, texts: Any = (), *, save_to: StrPath | None = None
    ) -> None:
        topics = source if isinstance(source, Topics) else source.trained_.topics
        if topics is None:
            raise ValueError("This classifier has no topics.")
        self.topics: Topics = topics
        self._model, self._texts = None if isinstance(source, Topics) else source, first_texts(texts)
        self._file = None if save_to is None else Path(save_to).expanduser()
        self._version, self._notice = self._file_version(), ""
        counts = topics.count_matrix(self._texts)
        # A text of a few words is easily all one topic, and shows little of it.
        self._mixtures = topics.infer(counts) * np.minimum(counts.sum(axis=1) / 40, 1)[:, None]

        self.topic = widgets.Select(
            options=self._options(), value=0, rows=10, description="Topic", layout=markup.WIDE
        )
        self.relevance = widgets.FloatSlider(
            0.6, min=0, max=1, step=0.05, description="Particular ↔ common words", readout=False
        )
        self.search = widgets.Text(placeholder="one or more words", description="Find")
        self.name = widgets.Text(
            topics.names[self.topic.value],
            placeholder="type a name, then Enter",
            description="Name",
            continuous_update=False,
        )
        self.topic.observe(lambda _: self._show_name(), "value")
        self.search.observe(lambda _: self._jump_to_words(), "value")
        self.name.observe(lambda _: self._rename(), "value")
        self._assemble([self.search, self.name], [self.topic], [self.relevance], model=self._model)

    def ranked_words(self, topic: int, relevance: float) -> NDArray[np.intp]:
        """At a relevance of 1 the likeliest words come first, and at 0 those most particular to the topic."""
        return np.argsort(-self.topics.relevance(topic, relevance), kind="stable")[:_N_WORDS]

    def render(self) -> str:
        topics, topic, titles = self.topics, self.topic.value, self.topics.titles
        top, tree = self.ranked_words(topic, self.relevance.value), topics.tree
        words = markup.heading("Its words") + markup.note("Each as a share of all words in this topic.")
        words += markup.bars((topics.vocabulary[j] for j in top), topics.phi[topic, top].tolist(), "{:.2%}")
        family = [*tree.path(topic), *tree.children(topic)]
        place = markup.heading("Its place in the tree") + markup.note(
            "Each as a share of the corpus's words."
        )
        names = [_INDENT * tree.depths[each] + markup.topic(titles, each) for each in family]
        place += markup.bars(names, tree.sizes[family].tolist(), "{:.1%}")
        examples = [self._texts[row] for row in np.argsort(-self._mixtures[:, topic])[:3]]
        return (
            markup.note(self._notice) * bool(self._notice)
            + markup.lead(markup.escape(markup.topic(titles, topic)))
            + markup.columns(words, self._findings(titles) + place * (len(family) > 1))
            + (markup.heading("Typical texts") + markup.quotes(examples)) * bool(examples)
        )

    def names_changed(self) -> None:
        if self._model is not None and (topics := self._model.trained_.topics) is not None:
            if topics.phi is not self.topics.phi:  # refitted on other topics
                return
            self.topics = topics
        topic = self.topic.value
        with self.topic.hold_trait_notifications():  # new options reset the choice
            self.topic.options = self._options()
        self.topic.value = topic
        self._show_name()
        super().names_changed()

    def _options(self) -> list[tuple[str, int]]:
        topics, tree = self.topics, self.topics.tree
        return [
            (f"{_INDENT * tree.depths[topic]}{topic}: {topics.names[topic] or topics.keywords[topic]}", topic)
            for topic in tree.order
        ]

    def _show_name(self) -> None:
        self.name.value = self.topics.names[self.topic.value]

    def _found(self) -> tuple[list[str], list[str], NDArray, NDArray]:
        """The known and unknown words sought, the topics that best hold them all, and their shares."""
        known, unknown = self.topics.look_up(self.search.value)
        if not known:
            return known, unknown, np.empty(0, int), np.empty(0)
        shares = self.topics.tree.shares(words=[self.topics.word_index[word] for word in known])
        best = np.argsort(-np.log(shares + 1e-3).sum(axis=0), kind="stable")[:_N_FOUND]
        return known, unknown, best, shares.mean(axis=0)[best]

    def _findings(self, titles: tuple[str, ...]) -> str:
        known, unknown, best, shares = self._found()
        page = markup.note(f"“{' '.join(unknown)}” is not in the vocabulary.") * bool(unknown)
        if known:
            page += markup.heading(f"Topics of “{' '.join(known)}”")
            page += markup.note(f"The share of {'these words’' if known[1:] else 'its'} uses in each topic.")
            page += markup.note("A broad topic overlaps those below it, so these can exceed 100% in all.")
            page += markup.bars((markup.topic(titles, topic) for topic in best), shares.tolist(), "{:.0%}")
        return page

    def _jump_to_words(self) -> None:
        if len(best := self._found()[2]):
            self.topic.value = int(best[0])

    def _rename(self) -> None:
        topic, name = self.topic.value, self.name.value.strip()
        if name == self.topics.names[topic]:
            return
        if self._model is None:
            self.topics = self.topics.rename({topic: name})
            self.names_changed()
        else:
            self._model.rename_topics({topic: name})
        self._notice = "" if self._file is None else self._save(self._file)

    def _save(self, file: Path) -> str:
        if self._file_version() != self._version:
            return f"The name was not saved: {file} now holds another model. Open a new explorer on that."
        try:
            (self._model or self.topics).save(file)
        except (OSError, ValueError) as error:
            return f"The name was not saved: {error}"
        self._version = self._file_version()
        return f"The names are saved in {file}."

    def _file_version(self) -> int | None:
        return self._file.stat().st_mtime_ns if self._file and self._file.exists() else None
