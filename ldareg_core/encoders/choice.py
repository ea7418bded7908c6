"""Which encoder a corpus gets, and whether it can be had."""

import re
import warnings
from collections.abc import Collection, Sequence

import numpy as np

from ldareg_core.encoders.encoder import Encoder, open_encoder

AUTO = "auto"
ENGLISH = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_WORD = re.compile(r"\b[^\W\d_]{2,}\b")
_STRANGE_WORDS, _STRANGE_TEXTS = 0.4, 0.25  # shares: of a text that is not English, and of such a corpus


def choose_encoder(name: str, texts: Sequence[str], device: str) -> Encoder | None:
    """A named one that cannot be had is an error. Without the default, work goes on, with a warning."""
    if name != AUTO:
        return open_encoder(name, device)
    words = [_WORD.findall(text[:2000].lower()) for text in texts[:: len(texts) // 1000 + 1]]
    try:
        # The English encoder's vocabulary tells other languages from English. Other scripts need no look.
        if _is_english(words, {word for each in words for word in each if word.isascii()}):
            english = open_encoder(ENGLISH, device)
            if _is_english(words, set(english.whole_words)):
                return english
        return open_encoder(MULTILINGUAL, device)
    except OSError as error:
        warnings.warn(f"Going on without a sentence encoder. {error}", stacklevel=3)
        return None


def _is_english(texts: list[list[str]], known: Collection[str]) -> bool:
    strange = [
        np.mean([not word.isascii() or word not in known for word in words]) for words in texts if words
    ]
    return bool(sum(share > _STRANGE_WORDS for share in strange) <= _STRANGE_TEXTS * len(strange))
