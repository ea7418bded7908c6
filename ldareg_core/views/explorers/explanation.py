"""One prediction as a page: a sentence, the highlighted text, a few topics, and the arithmetic."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ldareg_core.examples import token_lists
from ldareg_core.explain.contributions import Shares, aim_at, explain, word_shares
from ldareg_core.explain.reasons import UNKNOWN, percent, reasons
from ldareg_core.membership import words_in
from ldareg_core.supervised import LDARegEstimator
from ldareg_core.text.documents import EventSequence, read_documents
from ldareg_core.text.measurements import LEVEL, Measurements
from ldareg_core.trained import Trained
from ldareg_core.views.explorers import markup

_N_TOPICS, _N_LABELS = 5, 5
_FAINT = 0.05  # of the weightiest word or topic
Paint = Callable[[str, Sequence[str]], str]


def explanation(
    model: LDARegEstimator, sample: Any, label: Any = None, remark: str = "", is_private: bool = False
) -> str:
    """`remark` follows the sentence. A page that `is_private` shows none of the sample's words."""
    trained, samples = model.trained_, model.encode([sample])
    if not trained.features.knows(samples.matrix)[0]:
        return markup.lead(UNKNOWN if not isinstance(sample, str) or sample.strip() else "There is no text.")
    labels, outputs = trained.labels, trained.logits(samples)
    aim = aim_at(trained, samples, label)
    [sentence], table = reasons(trained, samples, aim), explain(trained, samples, aim, _N_TOPICS, 8)
    sentence = sentence._replace(clauses=()) if is_private else sentence
    page = markup.lead(sentence.spelled(markup.escape, lambda word: f"<i>{markup.escape(word)}</i>"))
    if isinstance(labels, Measurements):
        [(value, low, high)] = labels.with_bounds(outputs)
        interval = f"{LEVEL:.0%} interval: {labels.rounded(low)} to {labels.rounded(high)}."
        page += markup.note(interval) * bool(np.isfinite(low))
        sides, chances = "that raise it (blue) and lower it (orange)", ""
        start, result = "The prediction", "."
    else:
        [probabilities], name = labels.probabilities(outputs), f"“{labels.classes[aim.classes[0]]}”"
        likeliest = np.argsort(-probabilities)[: min(_N_LABELS, max(2, (probabilities >= 0.005).sum()))]
        chances = markup.heading("The chance of each label") + markup.bars(
            labels.classes[likeliest], probabilities[likeliest].tolist(), percent
        )
        sides, value = (
            f"for {name} (blue) and against it (orange)",
            aim.directions[0] @ outputs[0],
        )
        start = f"The score for {name}" + ", less that of its likely rivals," * labels.is_softmax
        result = "." if labels.is_softmax else ". A score of 0 is a 50% chance."
    page += markup.note(remark) * bool(remark)
    if is_private:
        page += markup.note("The record is hidden: pass show_records=True.")
    else:
        text = _highlighted(trained, sample, word_shares(trained, samples, aim.directions))
        page += markup.heading(f"Words {sides}") + markup.scrolling(text)
    if samples.extra is not None:
        page += markup.note(
            "This model also reads the whole text with an encoder. Words explain only a part."
        )
    topics = _topics(trained, table, not is_private)
    page += markup.columns((markup.heading(f"Topics {sides}") + topics) * bool(topics), chances)
    return page + markup.folded("The arithmetic", _arithmetic(table, start, value, result))


def _topics(trained: Trained, table: pd.DataFrame, with_words: bool) -> str:
    groups = table[table["term"] == "topic"].groupby("topic", sort=False)
    totals = groups["contribution"].sum()
    totals = totals[totals.abs() > _FAINT * totals.abs().max()].sort_values(ascending=False)
    if trained.topics is None or totals.empty:
        return ""
    details, titles = [], trained.topics.titles
    for topic, total in totals.items():
        rows, [theme, *below] = groups.get_group(topic), trained.topics.tree.path(topic)
        words = rows["word"][
            (rows["contribution"] / total > 2 * _FAINT)
            & rows["word"].map(trained.features.index.__contains__)
        ][:4]
        parts = [f"Here: {', '.join(words)}."] * (with_words and len(words) > 0)
        if below and trained.topics.names[theme] and trained.topics.names[topic]:
            parts.append(f"Part of {titles[theme]}.")
        details.append(" ".join(parts))
    return markup.bars((markup.topic(titles, topic) for topic in totals.index), totals.tolist(), "", details)


def _arithmetic(table: pd.DataFrame, subject: str, value: float, result: str) -> str:
    totals = table.groupby([table["topic"].fillna(-1), "name"], sort=False)["contribution"].sum()
    names = [f"Topic {topic}: {name}" if topic >= 0 else name.capitalize() for topic, name in totals.index]
    return (
        markup.note(
            f"{subject} starts at {value - totals.sum():+.2f}, as for an empty text. To that are added:"
        )
        + markup.bars(names, totals.tolist())
        + markup.note(f"That makes {value:+.2f}{result}")
        + markup.note("Words in no topic are filler, such as “of”, and words that the corpus lacks.")
    )


def _highlighted(trained: Trained, sample: Any, shares: Shares) -> str:
    weights: dict[str, float] = defaultdict(float)
    pairs = words_in(trained.features, shares.columns[shares.is_telling]).tolist()
    for pair, value in zip(pairs, shares.values[shares.is_telling].tolist(), strict=True):
        # A phrase's share goes to its words in equal parts, but to filler only if there is no other.
        words = [word for word in pair if not trained.is_filler[word]] or [word for word in pair if word >= 0]
        for word in words:
            weights[trained.features.vocabulary[word]] += value / len(words)
    scale = max(map(abs, weights.values()), default=0) or 1

    def paint(piece: str, tokens: Sequence[str]) -> str:
        strength = max(-1, min(1, sum(weights.get(token, 0) for token in tokens) / scale))
        return markup.tint(piece, strength) if abs(strength) > _FAINT else markup.escape(piece)

    if isinstance(sample, EventSequence):
        return "<br>".join(" · ".join(paint(event, [event]) for event in bag) for bag in sample.bags if bag)
    if not isinstance(sample, str):
        return " ".join(paint(token, [token]) for token in sample)
    pieces = list(dict.fromkeys(sample.split()))
    tokens = token_lists(read_documents(pieces, trained.tokenizer))
    painted = {piece: _paint_piece(piece, its, paint) for piece, its in zip(pieces, tokens, strict=True)}
    return " ".join(map(painted.__getitem__, sample.split()))


def _paint_piece(piece: str, tokens: list[str], paint: Paint) -> str:
    """Each token where it stands in the text as typed. One that the tokenizer rewrote keeps its place too."""
    lowered = "".join(letter.lower()[0] for letter in piece).replace("’", "'")
    parts, at, rewritten = [], 0, list[str]()
    for token in tokens:
        if (start := lowered.find(token.lower(), at)) < 0:
            rewritten.append(token)
            continue
        parts += [
            paint(piece[at:start], rewritten),
            paint(piece[start : (at := start + len(token))], [token]),
        ]
        rewritten = []
    return "".join(parts) + paint(piece[at:], rewritten)
