"""The default tokenizer."""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ldareg_core.checks import check_choice
from ldareg_core.text.characters import with_plain_apostrophes, without_invisibles
from ldareg_core.text.scanning import Tokens, scan

TokenizerLike = Callable[[str], Iterable[str]]
Encoded = tuple[list[str], NDArray[np.int32], NDArray[np.int64]]

_SCIKIT_LEARN_WORD = re.compile(r"\b\w\w+\b")


@dataclass(frozen=True)
class Tokenizer:
    """Splits text into words in any script.

    Negations ("not", "doesn't"), one-letter words and numbers ("401.9") stay whole. Emoji, currency
    signs, "!" and "?" are tokens, and so is each character of a script written without spaces.
    Invisible characters, such as soft hyphens, do not count, and all apostrophes are alike.

    `rules` is for models that were made with other rules, and must keep them: "1" for files of format 1,
    which took each invisible character and odd apostrophe as it stood, and "scikit-learn" for that library's.
    """

    lowercase: bool = True
    stop_words: Collection[str] = frozenset()
    rules: str = "2"

    def __post_init__(self) -> None:
        check_choice("rules", self.rules, ("1", "2", "scikit-learn"))
        if isinstance(self.stop_words, str):
            raise TypeError(f"stop_words takes a collection of words, not the string {self.stop_words!r}.")
        object.__setattr__(self, "stop_words", frozenset(map(self.normalize, self.stop_words)))

    def __call__(self, text: str) -> list[str]:
        words, ids, _ = self.encode([text])
        return [words[i] for i in ids]

    def encode(self, texts: Sequence[str]) -> Encoded:
        """Return the distinct words, each token's index among them, and where each text's tokens start."""
        normalized = [self.normalize(text) for text in texts]
        if self.rules == "scikit-learn":
            words, ids, offsets = number_tokens([_SCIKIT_LEARN_WORD.findall(text) for text in normalized])
        else:
            words, ids, offsets = _number_words(scan(normalized))
        if self.stop_words:
            is_kept = np.array([word not in self.stop_words for word in words], dtype=bool)
            words = [word for word, keep in zip(words, is_kept, strict=True) if keep]
            offsets = np.concatenate([[0], np.cumsum(is_kept[ids])])[offsets]
            ids = (np.cumsum(is_kept, dtype=np.int32) - 1)[ids[is_kept[ids]]]
        return words, ids, offsets

    def normalize(self, text: str) -> str:
        if self.rules == "2":
            text = unicodedata.normalize("NFKC", with_plain_apostrophes(without_invisibles(text)))
            return (
                text.lower().replace("i\u0307", "i") if self.lowercase else text
            )  # İ keeps its dot as a mark
        if self.rules == "1":
            text = unicodedata.normalize("NFKC", text).replace("’", "'")
        return text.lower() if self.lowercase else text


def number_tokens(token_lists: Sequence[Sequence[str]]) -> Encoded:
    index: dict[str, int] = {}
    ids = np.array([index.setdefault(token, len(index)) for each in token_lists for token in each], np.int32)
    return list(map(str, index)), ids, np.cumsum([0, *map(len, token_lists)])


def _number_words(tokens: Tokens) -> Encoded:
    """Python builds one string for each word, and not for each token."""
    ids, distinct = pd.factorize(tokens.fingerprints)
    examples = np.empty(len(distinct), np.int64)
    examples[ids] = np.arange(len(ids))
    spans = zip(tokens.starts[examples].tolist(), tokens.ends[examples].tolist(), strict=True)
    return [tokens.joined[start:end] for start, end in spans], ids.astype(np.int32), tokens.offsets


def describe_tokenizer(tokenizer: TokenizerLike) -> dict[str, Any] | None:
    """The settings to save, or None for a user's own function: code is never saved."""
    if type(tokenizer) is not Tokenizer:
        return None
    return {
        "lowercase": tokenizer.lowercase,
        "stop_words": sorted(tokenizer.stop_words),
        "rules": tokenizer.rules,
    }


def restore_tokenizer(settings: dict[str, Any] | None, given: TokenizerLike | None) -> TokenizerLike:
    if settings is None:
        if given is None:
            raise ValueError(
                "This file was made with a custom tokenizer. Pass it again: load(path, tokenizer=...)."
            )
        return given
    saved = Tokenizer(**settings)
    if given is not None and (type(given) is not Tokenizer or replace(given, rules=saved.rules) != saved):
        raise ValueError("This file carries its own tokenizer. Leave out tokenizer=.")
    return saved
