"""All that an encoder says about one fit's words, texts and labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse

from ldareg_core.encoders.encoder import Encoder

MAX_PRACTICE = 6000  # texts; the student's fit grows with their cube
TEXT_BLOCKS = ("encoder's texts", "encoder's layers", "neighbours")
_N_NEIGHBOURS, _CORPUS_SAY = 15, 0.7
_MOST_ALIKE = 3.0  # standard deviations. A name is far more like itself than any text is.
_CELLS_AT_A_TIME = 10_000_000


@dataclass(frozen=True)
class Lesson:
    """Its rows are the labelled texts, in the job's order, and then the unlabelled ones."""

    texts: Sequence[str]
    matrix: sparse.csr_array  # what the student reads
    vectors: NDArray  # what the teacher reads too
    practice: NDArray  # the distinct rows on which the student imitates the teacher
    word_vectors: NDArray
    names: NDArray | None  # the rows that name or describe the classes, in their order
    encoder: Encoder

    def text_blocks(self, of_corpus: NDArray | None) -> dict[str, NDArray]:
        """`of_corpus` is each row's vector from the corpus, which has a say in who its neighbours are."""
        own, layers = np.split(self.vectors, [self.encoder.width], axis=1)
        views = [self._unit(own)] + ([] if of_corpus is None else [_CORPUS_SAY * self._unit(of_corpus)])
        inner = np.hstack([self._unit(each) for each in np.split(layers, 2, axis=1)])
        blocks = own, inner, self._mean_of_neighbours(np.hstack(views), own)
        return {name: block for name, block in zip(TEXT_BLOCKS, blocks, strict=True) if block.size}

    def likeness(self) -> tuple[NDArray, NDArray]:
        own = self.vectors[:, : self.encoder.width]
        scores, of_names = likeness(own[self.names], own, self.practice)
        scores[self.names] = scores[self.names].clip(max=_MOST_ALIKE)
        return scores, of_names

    def _unit(self, block: NDArray) -> NDArray:
        return _unit_rows(block - block[self.practice].mean(axis=0))

    def _mean_of_neighbours(self, places: NDArray, values: NDArray) -> NDArray:
        """Among the other practice texts. It follows their clusters, which labels seldom cut across."""
        count = min(_N_NEIGHBOURS, len(self.practice) // 10)
        if not count:
            return values[:, :0]
        points, means = torch.from_numpy(_unit_rows(places)), []
        known, theirs = points[self.practice], torch.from_numpy(values[self.practice])
        for part in points.split(_CELLS_AT_A_TIME // len(known)):
            cosines = part @ known.T
            nearest = cosines.masked_fill_(cosines > 0.9999, -1).topk(count).indices
            means.append(torch.nn.functional.embedding_bag(nearest, theirs, mode="mean"))
        return torch.cat(means).numpy()


def practice_rows(texts: Sequence[str], n_trained: int, n_labelled: int) -> NDArray:
    """Distinct texts. If there are too many, the labelled ones get half the places, and any that are left."""
    firsts = np.array(sorted({text: row for row, text in reversed(list(enumerate(texts)))}.values()))
    labelled, others = firsts[firsts < n_trained], firsts[firsts >= n_labelled]
    n_taken = min(len(labelled), max(MAX_PRACTICE // 2, MAX_PRACTICE - len(others)))
    taken = np.linspace(0, len(labelled) - 1, n_taken).astype(int)
    return np.concatenate([labelled[taken], others[: MAX_PRACTICE - n_taken]])


def likeness(names: NDArray, texts: NDArray, usual: Any) -> tuple[NDArray, NDArray]:
    """Of each text to each name, in the `usual` texts' standard deviations; and among the names."""
    names = _unit_rows(names - names.mean(axis=0))
    cosines = texts @ names.T
    scores = (cosines - cosines[usual].mean(axis=0)) / cosines[usual].std(axis=0).clip(min=1e-6)
    return scores, names @ names.T


def _unit_rows(block: NDArray) -> NDArray:
    return block / np.linalg.norm(block, axis=1, keepdims=True).clip(min=1e-9)
