"""The prediction explorer: any text's prediction, explained, and a list of the worst errors."""

from typing import Any

import ipywidgets as widgets
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ldareg_core.supervised import LDARegEstimator
from ldareg_core.text.documents import EventSequence
from ldareg_core.text.measurements import Measurements
from ldareg_core.views.explorers import markup
from ldareg_core.views.explorers.base import Explorer, first_texts
from ldareg_core.views.explorers.explanation import explanation

_N_CHOICES, _MAX_TEXTS = 100, 20_000


class PredictionExplorer(Explorer):
    """For a classifier or a regressor. Type a text, or pick one of `texts`.

    With their `labels`, the list holds the errors among the first 20,000, worst first. Blank labels are
    skipped. A page can end up in a report, so it shows the events and labels of an `EventSequence` only on
    `show_records=True`.
    """

    def __init__(
        self, classifier: LDARegEstimator, texts: Any = (), labels: Any = None, *, show_records: bool = False
    ) -> None:
        self._classifier, self._texts = classifier, first_texts(texts, _MAX_TEXTS)
        self._is_private = not show_records and any(isinstance(each, EventSequence) for each in self._texts)
        self._coding = classifier.trained_.labels
        self._truths: dict[int, NDArray] = {} if labels is None else self._read(labels)
        errors = self._errors() if self._truths else []
        self._count = ""
        if self._truths and not isinstance(self._coding, Measurements):
            self._count = f"The model is wrong on {len(errors):,} of {len(self._truths):,} labelled texts."
        rows = (errors or range(len(self._texts)))[:_N_CHOICES]
        self.choice = widgets.Dropdown(
            options=[(markup.excerpt(self._spell(row), 90), row) for row in rows],
            description="Worst errors" if errors else "Pick",
            layout=markup.WIDE,
        )
        self.text = widgets.Textarea(
            self._picked(), placeholder="Type a text", rows=3, layout={"width": "98%"}
        )
        classes = [(str(label), n) for n, label in enumerate(self._coding.classes)]
        self.label = widgets.Dropdown(options=[("the predicted label", -1), *classes], description="Explain")
        self.choice.observe(lambda _: setattr(self.text, "value", self._picked()), "value")
        controls = [self.choice] * bool(rows) + [self.label] * (len(classes) > 1)
        self._assemble(controls, [self.text], model=classifier)

    def render(self) -> str:
        row, column = self.choice.value, self.label.value
        is_picked = row is not None and self.text.value == self._picked()
        is_labelled = is_picked and row in self._truths and not self._is_private
        return explanation(
            self._classifier,
            self._texts[row] if is_picked else self.text.value,
            None if column < 0 else self._coding.classes[column],
            f"Labelled: {self._spell_label(self._truths[row])}. {self._count}" if is_labelled else "",
            self._is_private,
        )

    def _read(self, labels: Any) -> dict[int, NDArray]:
        """The indicator of each row that has a label."""
        if not isinstance(labels, pd.DataFrame):
            labels = labels.toarray() if hasattr(labels, "toarray") else labels
            labels = pd.DataFrame(labels) if self._coding.form == "indicator" else pd.Series(list(labels))
        labels = labels.iloc[:_MAX_TEXTS]
        if len(labels) != len(self._texts):
            raise ValueError(f"There are {len(self._texts)} texts, but {len(labels)} labels.")
        is_blank = labels.isna() | labels.map(lambda label: isinstance(label, str) and not label.strip())
        rows = np.flatnonzero(~pd.DataFrame(is_blank).any(axis=1))
        given = labels.iloc[rows].infer_objects()
        return dict(zip(map(int, rows), self._coding.indicator(given), strict=True)) if len(rows) else {}

    def _errors(self) -> list[int]:
        """A number is seldom exactly right, so all count. A text with no known word has no prediction."""
        trained, rows, truths = self._classifier.trained_, [*self._truths], np.array([*self._truths.values()])
        samples = self._classifier.encode([self._texts[row] for row in rows])
        expected, is_wrong = trained.logits(samples), trained.features.knows(samples.matrix)
        if not isinstance(self._coding, Measurements):
            expected = self._coding.probabilities(expected)
            is_wrong &= (self._coding.choose(expected, trained.thresholds) != truths).any(axis=1)
        return [
            rows[n] for n in np.argsort(-np.abs(expected - truths).sum(axis=1), kind="stable") if is_wrong[n]
        ]

    def _spell_label(self, truth: NDArray) -> str:
        if isinstance(self._coding, Measurements):
            return self._coding.rounded(self._coding.values(truth[None])[0])
        return ", ".join(map(str, self._coding.classes[truth > 0])) or "none"

    def _picked(self) -> str:
        return "" if self.choice.value is None else self._spell(self.choice.value)

    def _spell(self, row: int) -> str:
        if self._is_private:
            return f"Sample {row}"
        if isinstance(sample := self._texts[row], EventSequence):
            return " | ".join(" ".join(bag) for bag in sample.bags)
        return sample if isinstance(sample, str) else " ".join(sample) if np.iterable(sample) else ""
