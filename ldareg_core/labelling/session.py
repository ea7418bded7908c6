"""Labelling one text at a time: what to show, and what becomes of each answer."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ldareg_core.io.formats import tidy
from ldareg_core.io.label_cells import SEPARATORS, label_key
from ldareg_core.labelling.coach import Coach
from ldareg_core.labelling.curves import advice
from ldareg_core.labelling.journal import Journal
from ldareg_core.labelling.learner import Learner
from ldareg_core.labelling.rounds import Rounds, Sheet, has_text, lots
from ldareg_core.labelling.screening import Screening
from ldareg_core.labelling.sheets import CHOSEN, NONE, RANDOM, as_cell, recognised
from ldareg_core.storage import StrPath
from ldareg_core.text.documents import text_column
from ldareg_core.topics.fit import fit_topics
from ldareg_core.topics.model import Topics

MAX_ROWS = 200_000
_RANDOM_EVERY = 5


class Question(NamedTuple):
    at: int  # the text's position in the table
    pick: str


class Session:
    """`LabellingExplorer` describes the arguments."""

    def __init__(
        self,
        table: pd.DataFrame | Iterable[str],
        save_to: StrPath,
        *,
        labels: Sequence[Any] | Mapping[Any, str] = (),
        several: bool = False,
        screen: Any = None,
        add: Sheet | Sequence[Sheet] = (),
        topics: Topics | None = None,
        encoder: str | None = "auto",
        random_state: int = 0,
    ) -> None:
        if isinstance(labels, str):
            raise TypeError("labels takes a list of names, such as ['yes', 'no'].")
        rounds = Rounds(_as_table(table), False, [*labels])
        rounds.add_all(add)
        self.journal = Journal(save_to)
        saved = self.journal.read()
        if 2 * (rounds.locate(saved) < 0).sum() > len(saved):
            raise ValueError(
                f"{self.journal.path} has the answers for another table. Choose another save_to."
            )
        rounds.add(saved, separator="", missing=None)
        self.table = rounds.table
        given = self.table.dropna(subset="label").sort_values("order", kind="stable")
        self.several = several or any(isinstance(label, tuple) for label in given["label"])
        self.labels = {
            at: (label,) if self.several and not isinstance(label, tuple) else label
            for at, label in given["label"].items()
        }
        # What can be taken back, each with the row that was written for it.
        self._done = [
            (
                Question(at, answer["pick"]),
                answer | {"row": self.table["row"][at], "text": self.table["text"][at]},
            )
            for at, answer in zip(rounds.locate(saved).tolist(), saved.to_dict("records"), strict=True)
            if at >= 0
        ]
        self._is_open = (self.table["label"].isna() & has_text(self.table)).to_numpy(copy=True)
        self._is_open[[question.at for question, _ in self._done]] = False
        self._draw = np.argsort(lots(self.table["key"], random_state))
        self._order = int(max([0, *given["order"]]))

        texts = self.table["text"].tolist()
        topics = topics or fit_topics(texts, encoder=encoder, random_state=random_state)
        spelling = {label_key(str(label)): label for label in given["label"].explode().dropna().unique()}
        described = labels if isinstance(labels, Mapping) else dict.fromkeys(labels, "")
        described = {spelling.get(label_key(str(label)), label): text for label, text in described.items()}
        self.screen = None if screen is None else _wanted(screen, [*described, *spelling.values()])
        described |= {} if self.screen in [None, *described] else {self.screen: ""}
        self.coach = Coach(Learner(texts, topics), self.several, described, random_state)
        self._queue: list[int] = []
        self.question: Question | None = None
        self.learn()
        self._ask()

    def answer(self, label: Any) -> None:
        """A label, a tuple of several, or None to skip the text. Then call `learn`."""
        if (question := self.question) is None:
            return
        row = self.table.loc[question.at, ["row", "text", "key"]].to_dict()
        row |= {
            "label": "" if label is None else as_cell(label),
            "pick": question.pick,
            "order": self._order + 1,
        }
        self.journal.append(row)
        self._done.append((question, row))
        self._order, self._is_open[question.at] = self._order + 1, False
        self._note(question.at, label)
        self._ask()

    def undo(self) -> None:
        """Asks the last question again. Then call `learn`."""
        if self._done:
            question, row = self._done[-1]
            self.journal.take_back(row)
            self._done.pop()
            self._note(question.at, None)
            self.question, self._is_open[question.at] = question, True

    @property
    def can_undo(self) -> bool:
        return bool(self._done)

    def named(self, typed: str) -> Any:
        """The label that is typed: a known one, whatever its case, or else a new one."""
        known = {label_key(str(label)): label for label in self.coach.classes}
        if (key := label_key(typed)) in known:
            return known[key]
        if set(typed) & set(SEPARATORS):  # in the saved answers, it could read as several labels
            raise ValueError("A new label cannot hold a comma, a semicolon or a |. Type one label at a time.")
        if self.several and key == NONE:
            raise ValueError("If no label applies, tick none and go on.")
        return recognised(tidy(typed), self.coach.classes, "the box")

    def learn(self) -> None:
        """Refit, and choose more texts if few are left. This is what takes time, so it follows an answer."""
        self.coach.learn(self.labels)
        self._queue = [at for at in self._queue if self._is_available(at)]
        if not self._queue or self.screen is not None:
            self._refill()

    def advice(self) -> str:
        """Whether to go on."""
        if self.screen is not None:
            return Screening.of(self.table, self.screen).advice(self.screen)
        return advice(curve := self.coach.curve(), str(curve.name))

    def _note(self, at: int, label: Any) -> None:
        self.labels.pop(at, None)
        self.labels |= {} if label is None else {at: label}
        self.table.at[at, "label"], self.table.at[at, "order"] = label, self._order

    def _is_available(self, at: int) -> bool:
        return self._is_open[at] and (self.question is None or at != self.question.at)

    def _refill(self) -> None:
        is_open = self._is_open.copy()
        if self.question is not None:
            is_open[self.question.at] = False
        self._queue = (
            self.coach.choose(is_open) if self.screen is None else self.coach.likeliest(self.screen, is_open)
        )

    def _ask(self) -> None:
        self.question = None
        if not self._is_open.any():
            return
        if self.screen is None and len(self._done) % _RANDOM_EVERY == _RANDOM_EVERY - 1:
            self.question = Question(int(self._draw[self._is_open[self._draw]][0]), RANDOM)
            return
        if not any(map(self._is_available, self._queue)):
            self._refill()
        self.question = Question(next(filter(self._is_available, self._queue)), CHOSEN)


def _wanted(screen: Any, known: list[Any]) -> Any:
    spelling = {label_key(str(label)): label for label in known}
    if label_key(str(screen)) not in spelling and len(spelling) > 1:
        raise ValueError(
            f"screen={screen!r} is none of the labels. Check its spelling, or list it in labels."
        )
    return spelling.get(label_key(str(screen)), screen)


def _as_table(source: pd.DataFrame | Iterable[str]) -> pd.DataFrame:
    if isinstance(source, str | Path):
        raise TypeError("Give a table from read_labelled, or a list of texts, and not a file's name.")
    is_table = isinstance(source, pd.DataFrame) and "text" in source
    table: Any = source if is_table else pd.DataFrame({"text": list(text_column(source))}, dtype=object)
    table = table if "label" in table else table.assign(label=None)
    if table.attrs.get("numeric") or (table["label"].dtype.kind == "f" and (table["label"] % 1).any()):
        raise ValueError(
            "These labels are measurements. Label those in to_label.csv, or read them with numeric=False."
        )
    if len(table) > MAX_ROWS:
        raise ValueError(
            f"The table has {len(table):,} rows, and the limit here is {MAX_ROWS:,}. Take a sample, "
            "or use to_label.csv."
        )
    return table
