"""Filler: words that hold a sentence together, and say nothing of its subject."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

_ENGLISH = frozenset(
    """
    a an the this that these those some any each every either both all another other others such own same
    i me my mine myself we us our ours ourselves you your yours yourself he him his himself she her hers
    herself it its itself they them their theirs themselves one ones someone something anyone anything
    everyone everything who whom whose which what when where why how whether
    am is are was were be been being do does did done doing have has had having get gets got
    will would shall should can could may might must
    about above across after against along among around as at before behind below between by down during
    for from in into of off on onto out over per since than through to toward towards under until up upon
    via with within and or but so if because although though while whereas then thus however yet
    also just very quite rather really still even ever again already here there now much many more most
    s t d m n ll re ve 's 'd 'm 'll 're 've
    """.split()  # noqa: SIM905
)
_ENDINGS = ("'s", "'d", "'m", "'ll", "'re", "'ve")
_NEGATIONS = frozenset(["no", "not", "nor", "never", "none", "nothing", "cannot", "without", "too", "only"])
_NEGATIONS |= {
    "don",
    "doesn",
    "didn",
    "isn",
    "aren",
    "wasn",
    "weren",
    "couldn",
    "wouldn",
}  # before a loose 't
_ENGLISH_SHARE = 0.1  # of a corpus's tokens; in English prose the words above are about 0.4
_SHORT, _TOP_SHARE = 4, 0.25


def find_filler(words: Sequence[str], counts: NDArray | None = None) -> NDArray[np.bool_]:
    """English filler, and marks. For other languages, the short words in the top quarter of `counts`."""
    is_english = np.array([_stem(word) in _ENGLISH for word in words], bool)
    is_filler = is_english | np.array(
        [not any(map(str.isalnum, word)) and word.isascii() for word in words], bool
    )
    if counts is not None and counts[is_english].sum() < _ENGLISH_SHARE * counts.sum():
        ranked = np.argsort(-counts, kind="stable")[: int(len(words) ** 0.5)]
        for column in ranked[counts[ranked].cumsum() <= _TOP_SHARE * counts.sum()]:
            is_filler[column] |= words[column].isalpha() and len(words[column]) <= _SHORT
    return is_filler


def is_poor_name(word: str) -> bool:
    """These can decide a label, yet tell nothing of what a topic is about."""
    return word in _NEGATIONS or word.endswith("n't") or (word.isascii() and len(word) < 2 + word.isdigit())


def _stem(word: str) -> str:
    return word.rpartition("'")[0] or word if word.endswith(_ENDINGS) else word
