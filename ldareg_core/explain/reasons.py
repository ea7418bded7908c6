"""A prediction in one sentence: positive (77%), mostly because of “loved”. Against: “gore”, “horror”."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ldareg_core.explain.contributions import Aim, Shares, shares_in_batches
from ldareg_core.membership import words_in
from ldareg_core.nn.inputs import Samples
from ldareg_core.text.measurements import Measurements
from ldareg_core.text.phrases import START
from ldareg_core.trained import Trained

UNKNOWN = "The model knows no word of this text, so it makes no prediction."
_N_FOR, _N_AGAINST, _N_CANDIDATES = 3, 2, 12
_FAINT = 0.2  # of the text's strongest reason


class Reasons(NamedTuple):
    """A sentence in parts, so that a page can mark up its words."""

    verdict: str
    clauses: tuple[tuple[str, list[str]], ...] = ()  # each is an opening, and the words that follow it

    def spelled(self, plain: Callable[[str], str] = str, quoted: Callable[[str], str] = "“{}”".format) -> str:
        listed = (plain(opening) + ", ".join(map(quoted, words)) for opening, words in self.clauses if words)
        return plain(self.verdict.removesuffix(".")) + "".join(listed) + "."


def reasons(trained: Trained, samples: Samples, aim: Aim) -> Iterator[Reasons]:
    verdicts, is_known = (
        list(_verdicts(trained, samples, aim.classes)),
        trained.features.knows(samples.matrix),
    )
    for rows, shares in shares_in_batches(trained, samples, aim.directions):
        for row, weights in zip(rows, _weightiest(trained, shares, len(rows)), strict=True):
            verdict, kind = verdicts[int(row)]
            yield _sentence(verdict, kind, weights) if is_known[row] else Reasons(UNKNOWN)


def _verdicts(trained: Trained, samples: Samples, classes: NDArray) -> Iterator[tuple[str, str]]:
    """Each text's verdict, and its kind: a "number", a label that is "predicted", or an "other" one."""
    labels, outputs = trained.labels, trained.logits(samples)
    if isinstance(labels, Measurements):
        yield from ((f"About {labels.rounded(value)}", "number") for value in labels.values(outputs))
        return
    probabilities = labels.probabilities(outputs)
    chosen = labels.choose(probabilities, trained.thresholds)
    for row, column in enumerate(classes):
        verdict = f"{labels.classes[column]} ({percent(probabilities[row, column])})"
        yield (verdict, "predicted") if chosen[row, column] else (f"{verdict} is not predicted", "other")


def percent(probability: float) -> str:
    """Never 0% or 100%, which would claim certainty."""
    return "under 1%" if probability < 0.005 else "over 99%" if probability >= 0.995 else f"{probability:.0%}"


def _weightiest(trained: Trained, shares: Shares, n_documents: int) -> Iterator[dict[str, float]]:
    """Each text's telling words. A phrase that weighs about as much as its words stands for them too."""
    order = np.lexsort((-np.abs(shares.values), shares.documents))
    pairs, names = words_in(trained.features, shares.columns), trained.features.names
    for rows in np.split(order, np.searchsorted(shares.documents, np.arange(1, n_documents))):
        weights = dict(zip(shares.columns[rows].tolist(), shares.values[rows].tolist(), strict=True))
        telling = rows[shares.is_telling[rows]]
        found, spent = {}, set[int]()
        for row in telling[shares.columns[telling] != pairs[telling, 1]][:_N_CANDIDATES]:
            words = set(pairs[row].tolist()) - {-1}
            parts = [weights.get(word, 0.0) for word in words]
            bar = max(map(abs, parts)) / (1 if trained.is_filler[pairs[row]].sum() == 1 else 2)
            if spent.isdisjoint(words) and abs(shares.values[row]) >= bar:
                found[names[shares.columns[row]].removeprefix(f"{START} ")] = shares.values[row] + sum(parts)
                spent |= words
        words = set(shares.columns[telling][shares.columns[telling] == pairs[telling, 1]].tolist()) - spent
        yield found | {names[word]: weights[word] for word in sorted(words)}


def _sentence(verdict: str, kind: str, weights: dict[str, float]) -> Reasons:
    floor = _FAINT * max(map(abs, weights.values()), default=0)
    ranked = sorted(weights, key=lambda word: -abs(weights[word]))
    pro = [word for word in ranked if weights[word] > floor][:_N_FOR]
    contra = [word for word in ranked if weights[word] < -floor][:_N_AGAINST]
    if kind == "number":
        return Reasons(verdict, ((". Raised by ", pro), (". Lowered by ", contra)))
    if kind == "other":
        return Reasons(verdict, ((". For it: ", pro), (". Against: ", contra)))
    is_most = 2 * sum(weights[word] for word in pro) > sum(max(each, 0) for each in weights.values())
    opening = ", mostly because of " if is_most else ", above all because of "
    verdict += ", though no one word speaks clearly for it" * (not pro)
    return Reasons(verdict, ((opening, pro), (". Against: ", contra)))
