"""What an encoder adds to a fit: more words, the labels' names, and the teacher's lesson."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from ldareg_core.encoders.encoder import open_encoder
from ldareg_core.encoders.lesson import Lesson, likeness, practice_rows
from ldareg_core.examples import Examples, prose, spelled_out
from ldareg_core.memory import check_memory
from ldareg_core.text.features import Features
from ldareg_core.text.labels import Labels
from ldareg_core.topics.knowledge import standardize_rows
from ldareg_core.topics.model import Topics

_TELLING = 2.0  # standard errors by which texts must be more like their own label's name than by chance
_ENOUGH = 2000  # texts to tell that by


class Tutor:
    """The encoder of some topics, with their sample of the corpus.

    Attributes:
        words: the topics' words, and then the others that the encoder knows whole.
    """

    def __init__(self, topics: Topics, device: str, adds_words: bool) -> None:
        assert topics.encoder is not None and topics.sample is not None
        self.encoder, self._sample = open_encoder(topics.encoder, device), topics.sample
        self.unlabelled = topics.read(self._sample)
        known = topics.read(self.encoder.whole_words).words if adds_words else []
        self.words = list(dict.fromkeys([*topics.vocabulary, *known]))
        self._n_shared = len(self.words) if adds_words else None  # the words that every fold has

    @classmethod
    def of(cls, topics: Topics | None, device: str, adds_words: bool) -> "Tutor | None":
        if topics is None or topics.encoder is None:
            return None
        if topics.sample is None:
            warnings.warn(
                "Saved topics keep no texts, so this fit has only the encoder's word vectors. "
                f"For its full help, pass topics.with_encoder(corpus, {topics.encoder!r}).",
                stacklevel=5,
            )
            return None
        return cls(topics, device, adds_words)

    def with_names(
        self, described: dict[Any, str], labels: Labels, examples: Examples, ignored: Sequence[str]
    ) -> dict[Any, str]:
        """The codebook, with names for the labels that it lacks. Meaningless names are left out."""
        names = {label: described.get(label) or spelled_out(label) for label in labels.classes.tolist()}
        if len(set(names.values())) < 2 or not all(names.values()):
            return described
        if described:
            return names
        some = slice(None, None, len(examples.originals) // _ENOUGH + 1)
        vectors = self.encoder.encode(
            [*names.values(), *prose(examples.originals, examples.documents, ignored)[some]]
        )
        of_names, of_texts = np.split(vectors[:, : self.encoder.width], [len(names)])
        scores, _ = likeness(of_names, of_texts, slice(None))
        agreement = (examples.indicator[some] * scores).sum(axis=1)
        return names if agreement.sum() > _TELLING * np.linalg.norm(agreement - agreement.mean()) else {}

    def lesson(self, parts: Sequence[Examples], features: Features, has_names: bool) -> Lesson:
        """`parts` are the examples to train on, and perhaps those to validate on."""
        texts = [text for part in parts for text in prose(part.originals, part.documents, features.ignored)]
        everything = texts + prose(self._sample, self.unlabelled, features.ignored)
        check_memory(
            len(everything) * self.encoder.width * 100,
            f"Learning from an encoder on {len(everything):,} texts",
            "Use fewer labels, or no encoder (--encoder none).",
        )
        documents = [*(part.documents for part in parts), self.unlabelled]
        return Lesson(
            everything,
            sparse.vstack(list(map(features.transform, documents)), format="csr"),
            self.encoder.encode(everything),
            practice_rows(everything, len(parts[0].documents), len(texts)),
            standardize_rows(self.encoder.word_vectors(features.vocabulary[: self._n_shared])),
            parts[0].described if has_names else None,
            self.encoder,
        )
