"""The prediction explorer: a text's probabilities, topics and highlighted words; the worst errors."""

from typing import Any

import ipywidgets as widgets
import numpy as np
import pandas as pd

from ldareg_core.text.documents import EventSequence
from ldareg_core.text.measurements import LEVEL, Measurements
from ldareg_core.text.phrases import START
from ldareg_core.views.explorers import markup
from ldareg_core.views.explorers.base import Explorer, first_texts

_N_CHOICES, _N_TOKENS, _MAX_TEXTS = 100, 600, 20_000
_TERMS = {
    "absent topics": "the topics that it is not about",
    "vectors": "word vectors",
    "residual": "the words' own weights",
}


class PredictionExplorer(Explorer):
    """For a classifier or a regressor. Type a text, or pick one of `texts`. With their `labels`, the worst of
    the first 20,000 come first.

    A page can end up in a report, so it shows the events and labels of an `EventSequence` only on
    `show_records=True`.
    """

    def __init__(
        self, classifier: Any, texts: Any = (), labels: Any = None, *, show_records: bool = False
    ) -> None:
        self._classifier, self._texts = classifier, first_texts(texts, _MAX_TEXTS)
        self._is_private = not show_records and any(isinstance(each, EventSequence) for each in self._texts)
        self._coding = classifier.trained_.labels
        self._is_number = isinstance(self._coding, Measurements)
        self._truths = None if labels is None else self._coding.indicator(labels)[:_MAX_TEXTS]
        if self._truths is not None and len(self._truths) != len(self._texts):
            raise ValueError(f"There are {len(self._texts)} texts, but {len(self._truths)} labels.")
        options = [(markup.excerpt(self._spell(row), 90), int(row)) for row in self._order()[:_N_CHOICES]]
        wide = {"width": "640px", "max_width": "98%"}
        self.choice = widgets.Dropdown(
            options=options, description="Pick" if labels is None else "Worst errors", layout=wide
        )
        self.text = widgets.Textarea(
            self._picked(), placeholder="Type a text", rows=3, layout={"width": "98%"}
        )
        classes = [(str(label), n) for n, label in enumerate(self._coding.classes)]
        self.label = widgets.Dropdown(options=[("the likeliest label", -1), *classes], description="Explain")
        self.choice.observe(lambda _: setattr(self.text, "value", self._picked()), "value")
        self._assemble([self.choice] * bool(options) + [self.label] * (not self._is_number), [self.text])

    def render(self) -> str:
        classifier, row = self._classifier, self.choice.value
        is_picked = row is not None and self.text.value == self._picked()
        sample = self._texts[row] if is_picked else self.text.value
        if self._is_number:
            label, left, aim, sides = None, self._number(sample), "the prediction", ("raise", "lower", "it")
        else:
            [probabilities] = classifier.predict_proba([sample])
            label = classifier.classes_[probabilities.argmax() if self.label.value < 0 else self.label.value]
            likeliest = np.argsort(-probabilities)[:6]
            left = markup.heading("Probabilities") + markup.bars(
                classifier.classes_[likeliest], probabilities[likeliest].tolist(), "{:.0%}"
            )
            aim, sides = f"the logit of “{label}”", ("for", "against", f"“{label}”")
        table = classifier.explain([sample], label=label, n_words=None)
        right = markup.heading(f"Contributions to {aim}") + _terms(
            table, not self._is_private, self._is_number
        )
        if self._is_private:
            return markup.columns(left + markup.note("The record is hidden: pass show_records=True."), right)
        if is_picked and self._truths is not None:
            left += markup.note(f"Labelled: {self._spell_label(self._truths[row])}")
        left += markup.heading(
            "Words " + "that " * self._is_number + "{} (blue) and {} (orange) {}".format(*sides)
        )
        return markup.columns(left + self._highlights(sample, table), right)

    def _number(self, sample: Any) -> str:
        outputs = self._classifier.trained_.logits(self._classifier.encode([sample]))
        [(value, low, high)] = self._coding.with_bounds(outputs)
        interval = f"{LEVEL:.0%} interval: {self._rounded(low)} to {self._rounded(high)}"
        return markup.heading(f"Predicted: {self._rounded(value)}") + markup.note(interval) * bool(
            np.isfinite(low)
        )

    def _rounded(self, value: float) -> str:
        """To about a hundredth of the values' spread."""
        return f"{value:,.{max(1 - int(np.floor(np.log10(self._coding.scale))), 0)}f}"

    def _spell_label(self, truth: Any) -> str:
        if self._is_number:
            return self._rounded(self._coding.values(truth[None])[0])
        return ", ".join(map(str, self._coding.classes[truth > 0])) or "none"

    def _order(self) -> Any:
        if self._truths is None:
            return range(len(self._texts))
        outputs = self._classifier.trained_.logits(self._classifier.encode(self._texts))
        expected = outputs if self._is_number else self._coding.probabilities(outputs)
        return np.argsort(-np.abs(expected - self._truths).sum(axis=1), kind="stable")

    def _picked(self) -> str:
        return "" if self.choice.value is None else self._spell(self.choice.value)

    def _spell(self, row: int) -> str:
        return f"Sample {row}" if self._is_private else _as_text(self._texts[row])

    def _highlights(self, sample: Any, table: pd.DataFrame) -> str:
        # A phrase's share goes to its words in equal parts.
        words = [
            [*filter(START.__ne__, word.split())] if term == "phrases" else [word]
            for term, word in zip(table["term"], table["word"], strict=True)
        ]
        shares = table.assign(word=words, contribution=table["contribution"] / [len(each) for each in words])
        weights = shares.explode("word").groupby("word")["contribution"].sum().to_dict()
        scale = max(map(abs, weights.values())) or 1

        def paint(piece: str, tokens: Any) -> str:
            return markup.tint(
                piece, float(np.clip(sum(weights.get(token, 0) for token in tokens) / scale, -1, 1))
            )

        if isinstance(sample, EventSequence):
            return "<br>".join(
                " · ".join(paint(event, [event]) for event in bag) for bag in sample.bags if bag
            )
        if not isinstance(sample, str):
            return " ".join(paint(token, [token]) for token in sample[:_N_TOKENS])
        tokenizer, pieces = self._classifier.trained_.tokenizer, sample.split()
        painted = [_paint_piece(piece, list(tokenizer(piece)), paint) for piece in pieces[:_N_TOKENS]]
        return " ".join(painted) + " …" * (len(pieces) > _N_TOKENS)


def _paint_piece(piece: str, tokens: list[str], paint: Any) -> str:
    """Each token where it stands in the text as typed, or the whole piece where the tokenizer rewrote it."""
    parts, at, lowered = [], 0, piece.lower().replace("’", "'")
    for token in tokens:
        start = lowered.find(token.lower(), at)
        if start < 0 or len(lowered) != len(piece):
            return paint(piece, tokens)
        parts += [markup.escape(piece[at:start]), paint(piece[start : (at := start + len(token))], [token])]
    return "".join(parts) + markup.escape(piece[at:])


def _terms(table: pd.DataFrame, with_words: bool, is_number: bool) -> str:
    names, values, details = [], [], []
    for (_, name), rows in table.groupby([table["topic"].fillna(-1), "name"], sort=False):
        topic, total = rows["topic"].iloc[0], rows["contribution"].sum()
        names.append(_TERMS.get(name, name) if pd.isna(topic) else f"{topic}: {name}")
        values.append(total)
        details.append(
            "← " + ", ".join(rows["word"][rows["contribution"] * total > 0][:4])
            if total and with_words
            else ""
        )
    return markup.bars(names, values, details=details) + markup.note(
        f"They add up to {sum(values):+.2f}, from the empty text's {'prediction' if is_number else 'logit'}."
    )


def _as_text(sample: Any) -> str:
    if isinstance(sample, EventSequence):
        return " | ".join(" ".join(bag) for bag in sample.bags)
    return sample if isinstance(sample, str) else " ".join(sample) if np.iterable(sample) else ""
