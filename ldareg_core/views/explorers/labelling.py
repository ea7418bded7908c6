"""The labelling explorer: one text at a time, chosen by a model that learns from each answer."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import ipywidgets as widgets
import numpy as np
import pandas as pd

from ldareg_core.explain.reasons import percent
from ldareg_core.labelling.session import Session
from ldareg_core.labelling.sheets import RANDOM
from ldareg_core.storage import StrPath
from ldareg_core.views.explorers import charts, markup
from ldareg_core.views.explorers.base import Explorer

_KEYS = "1234567890"
_LONGEST = 20_000  # characters of a text


class LabellingExplorer(Explorer):
    """Label texts with a key or a click. Run the same cell again to go on where you stopped.

    Args:
        table: from `read_labelled`, with some labels or none; or a list of texts.
        save_to: a CSV file that gets each answer at once. `ldareg fit --add` reads it.
        labels: the labels' names, or a codebook. More can be typed in.
        several: whether a text can have several labels. It can if one in the table has.
        screen: a label to find all texts of. The likeliest come first, until it is safe to stop.
        add: sheets that were filled in before.
        topics: such as a model's. By default they are learned from the table, with the `encoder`.
        random_state: the same as `--seed` of the fits that read the answers.
    """

    def __init__(self, table: pd.DataFrame | Iterable[str], save_to: StrPath, **options: Any) -> None:
        self.session = Session(table, save_to, **options)
        self._ticked: list[Any] = []
        self._offered: list[Any] = []
        self.text, self.problem = widgets.HTML(), widgets.HTML()
        self.buttons = [widgets.Button(layout={"width": "auto", "max_width": "98%"}) for _ in _KEYS]
        self.done, self.skip, self.undo = (
            widgets.Button(description=name, layout={"width": "auto"})
            for name in ("Next (space)", "Skip (s)", "Undo (u)")
        )
        self._actions: dict[str, Callable[[], None]] = {
            key: partial(self._press, n) for n, key in enumerate(_KEYS)
        }
        self._actions |= {" ": self._finish, "s": partial(self._answer, None), "u": self._take_back}
        for button, key in zip([*self.buttons, self.done, self.skip, self.undo], self._actions, strict=True):
            button.on_click(lambda _, key=key: self._act(self._actions[key]))
        # It is never cleared, since that would race with the next key.
        self.keys = widgets.Text(
            description="For keys, click here", style={"text_color": "transparent"}, layout={"width": "190px"}
        )
        self.other = widgets.Combobox(
            placeholder="Another label, then Enter", continuous_update=False, layout={"width": "220px"}
        )
        self.keys.observe(self._typed, "value")
        self.other.observe(lambda _: self._act(self._name), "value")
        self.keys.style.description_width = "initial"
        self.page = widgets.HTML()
        rows = (
            self.buttons,
            [*[self.done] * self.session.several, self.skip, self.undo, self.other, self.keys],
        )
        lines = [widgets.HBox(row, layout={"flex_flow": "row wrap", "grid_gap": "2px"}) for row in rows]
        # The buttons stand above the text, so that they stay in place whatever its length.
        self.widget = widgets.VBox([*lines, self.problem, self.text, self.page])
        self._show_question()
        self._refresh()

    def render(self) -> str:
        session, curve = self.session, self.session.coach.curve()
        said = f"Labels so far: {len(session.labels):,}. Each answer is saved in {session.journal.path.name}."
        page = markup.note(said) + f"<div>{markup.escape(session.advice())}</div>"
        if len(curve) < 2 or session.screen is not None:
            return page
        caveat = "The model's own estimate, for the texts that are left. For a measured score, fit."
        return page + charts.learning_curve(curve) + markup.note(caveat)

    def _typed(self, change: Any) -> None:
        """The caret may be anywhere, so the new keys are what lies between the unchanged start and end."""
        start = _n_shared(change.old, change.new)
        end = _n_shared(change.old[start:][::-1], change.new[start:][::-1])
        for key in change.new[start : len(change.new) - end].lower():
            if key in self._actions:
                self._act(self._actions[key])

    def _act(self, action: Callable[[], None]) -> None:
        try:
            action()
            self.problem.value = ""
        except Exception as error:  # ipywidgets would only log it
            self.problem.value = markup.page(
                f'<b role="alert" style="color:{markup.NEGATIVE}">{markup.escape(error)}</b>'
            )
            if not isinstance(error, OSError | ValueError):
                raise

    def _press(self, place: int) -> None:
        if place < len(self._offered):
            self._give(self._offered[place])

    def _name(self) -> None:
        typed, self.other.value = self.other.value, ""
        if typed.strip():
            self._give(self.session.named(typed))

    def _give(self, label: Any) -> None:
        if not self.session.several:
            self._answer(label)
            return
        self._ticked = [each for each in self._ticked if each != label] + [label] * (
            label not in self._ticked
        )
        if label not in self._offered:
            self._offered = [*self._offered[: len(_KEYS) - 1], label]
        self._show_buttons()

    def _finish(self) -> None:
        if self.session.several:
            self._answer(tuple(sorted(self._ticked)))

    def _answer(self, label: Any) -> None:
        self.session.answer(label)
        self._move_on()

    def _take_back(self) -> None:
        self.session.undo()
        self._move_on()

    def _move_on(self) -> None:
        """The next text can be read while the model learns."""
        self._ticked, classes = [], self.session.coach.classes
        self._show_question()
        self.session.learn()
        if self.session.coach.classes != classes:
            self._show_question()
        self._show_buttons()
        self._refresh()

    def _show_question(self) -> None:
        question, coach = self.session.question, self.session.coach
        self.other.options = list(map(str, coach.classes))
        self._offered = [] if question is None else coach.classes[: len(_KEYS)]
        if question is None:
            self.text.value = markup.page(markup.lead("Every text has been labelled or skipped."))
        else:
            if len(coach.classes) > len(_KEYS) and question.pick == RANDOM:
                given = pd.Series([*self.session.labels.values(), *coach.classes]).explode()
                self._offered = given.value_counts().index[: len(_KEYS)].tolist()
            elif len(coach.classes) > len(_KEYS) and coach.probabilities is not None:
                self._offered = [
                    coach.classes[n] for n in np.argsort(-coach.probabilities[question.at])[: len(_KEYS)]
                ]
            row, text = self.session.table.loc[question.at, ["row", "text"]]
            why = ", drawn at random to measure the model. It shows no guess." * (question.pick == RANDOM)
            shown = markup.escape(text[:_LONGEST] + "…" * (len(text) > _LONGEST))
            self.text.value = markup.page(
                markup.note(f"Row {row}{why}")
                + markup.lead(markup.scrolling(f'<span style="white-space:pre-wrap">{shown}</span>'))
            )
        self._show_buttons()

    def _show_buttons(self) -> None:
        question, coach = self.session.question, self.session.coach
        chances = {}
        if question is not None and question.pick != RANDOM and coach.probabilities is not None:
            chances = dict(zip(coach.classes, coach.probabilities[question.at], strict=True))
        for button in self.buttons[len(self._offered) :]:
            button.layout.display = "none"
        for button, key, label in zip(self.buttons, _KEYS, self._offered, strict=False):
            is_ticked = label in self._ticked
            with button.hold_sync():
                button.description = f"{'✓' if is_ticked else key}: {label}" + (
                    f" ({percent(chances[label])})" if label in chances else ""
                )
                button.button_style = "primary" if is_ticked else ""
            button.layout.display = None
        self.skip.disabled, self.undo.disabled = question is None, not self.session.can_undo


def _n_shared(one: str, other: str) -> int:
    """The length of their common start."""
    return next(
        (n for n, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), min(len(one), len(other))
    )
