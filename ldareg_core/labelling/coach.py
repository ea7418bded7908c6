"""Keeps a model up to date with each answer, and says which text to ask for next."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ldareg_core.examples import spelled_out
from ldareg_core.labelling.choosing import most_telling, priorities, shortlist
from ldareg_core.labelling.learner import Learner
from ldareg_core.text.labels import Labels

_N_AT_A_TIME, _N_SHORTLISTED, _MOST_LABELLED = 5, 500, 1000
_FIRST_DIVERSE = 10  # labels; until then the model's doubts mean little
_N_WATCHED, _FIRST_CHECK = 2000, 10  # texts and labels, for the learning curve


class Coach:
    """Texts are known by their positions. A label is a tuple where a text can have `several`.

    Attributes:
        classes: the labels, in the order in which they became known.
        probabilities: texts × `classes`, or None while there is no model.
    """

    def __init__(self, learner: Learner, several: bool, descriptions: Mapping[Any, str], seed: int) -> None:
        self._learner, self._several, self._descriptions = learner, several, descriptions
        self._shuffled = np.random.default_rng(seed).permutation(len(learner.duplicates))
        self.classes: list[Any] = list(descriptions)
        self.probabilities: NDArray | None = None
        self._rows = np.empty(0, int)
        self._earlier: dict[int, pd.DataFrame] = {}  # what the model of so many labels gave the watched texts

    def learn(self, labels: Mapping[int, Any]) -> None:
        """From all labels so far, in the order in which they were given."""
        used = pd.Series(list(labels.values()), dtype=object).explode().dropna().unique()
        self.classes = list(dict.fromkeys([*self._descriptions, *used]))
        self._rows = np.array(list(labels), dtype=int)
        checks = [n for power in range(20) if (n := _FIRST_CHECK * 2**power) <= len(labels)]
        self._earlier = {n: self._earlier[n] for n in checks if n in self._earlier}
        if len(self.classes) < 2:
            self.probabilities = None
            return
        indicator = np.array(
            [
                [label in each if self._several else label == each for label in self.classes]
                for each in labels.values()
            ],
            np.float32,
        )
        indicator = indicator.reshape(len(labels), len(self.classes))
        names = [self._descriptions.get(label) or spelled_out(label) for label in self.classes]
        for n in sorted({*checks, len(labels)} - set(self._earlier) | {len(labels)}):
            self.probabilities = self._learner.probabilities(
                self._coding, self._rows[:n], indicator[:n], names
            )
            if n in checks:
                self._earlier[n] = self._decisions()

    def choose(self, is_open: NDArray[np.bool_], n_texts: int = _N_AT_A_TIME) -> list[int]:
        """Texts that are doubtful and diverse. Before there is a model, only diverse ones."""
        duplicates = self._learner.duplicates
        candidates = self._shuffled[(is_open & ~np.isin(duplicates, duplicates[self._rows]))[self._shuffled]]
        doubts: NDArray | None = np.ones(len(is_open))
        if self.probabilities is not None and len(self._rows) >= _FIRST_DIVERSE:
            doubts = priorities(self._coding, self.probabilities, len(self._rows))
        if not len(candidates):
            return np.flatnonzero(is_open)[:n_texts].tolist()
        if doubts is None:
            return candidates[:n_texts].tolist()
        picks = shortlist(doubts, candidates, duplicates, _N_SHORTLISTED)
        places = self._learner.geometry(np.r_[picks, self._rows[-_MOST_LABELLED:]])
        return picks[most_telling(places, doubts[picks], n_texts)].tolist()

    def likeliest(self, label: Any, is_open: NDArray[np.bool_], n_texts: int = _N_AT_A_TIME) -> list[int]:
        if self.probabilities is None or label not in self.classes:
            return self.choose(is_open, n_texts)
        rows = np.flatnonzero(is_open)
        return rows[
            np.argsort(-self.probabilities[rows, self.classes.index(label)], kind="stable")[:n_texts]
        ].tolist()

    def curve(self) -> pd.Series:
        """How good the models of fewer labels were on the texts that have none, as the present one judges."""
        scores, watched = dict[int, float](), self._shuffled[:_N_WATCHED]
        if (
            self.probabilities is not None
            and self._earlier
            and (is_open := ~np.isin(watched, self._rows)).any()
        ):
            chances = self.probabilities[watched[is_open]]
            # A point too near the last would make the curve look flat.
            earlier = {n: each for n, each in self._earlier.items() if 1.4 * n < len(self._rows)}
            for n, decisions in (earlier | {len(self._rows): self._decisions()}).items():
                given = decisions.reindex(columns=self.classes, fill_value=False).to_numpy(bool)[is_open]
                scores[n] = 2 * chances[given].sum() / (chances.sum() + given.sum())
        return pd.Series(scores, name="F1" if self._several else "accuracy", dtype=float)

    @property
    def _coding(self) -> Labels:
        return Labels(np.array(self.classes, dtype=object), "collections" if self._several else "single")

    def _decisions(self) -> pd.DataFrame:
        assert self.probabilities is not None
        chances = self.probabilities[self._shuffled[:_N_WATCHED]]
        return pd.DataFrame(
            self._coding.choose(chances, np.array(1 / 3) if self._several else None), columns=self.classes
        )
