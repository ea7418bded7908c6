"""The default tokenizer: one compiled scan over the characters of many texts."""

import re
import sys
import unicodedata
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ldareg_core.checks import check_choice
from ldareg_core.compiling import compiled
from ldareg_core.text.characters import with_plain_apostrophes, without_invisibles

TokenizerLike = Callable[[str], Iterable[str]]
Encoded = tuple[list[str], NDArray[np.int32], NDArray[np.int64]]

_SCIKIT_LEARN_WORD = re.compile(r"\b\w\w+\b")
_UNSEEN, _GAP, _LETTER, _DIGIT, _MARK, _ALONE, _APOSTROPHE, _POINT = range(8)
_SCRIPTS_WITHOUT_SPACES = ("CJK", "HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR")
# Filled as characters are met: classifying all of Unicode would slow every start.
_KINDS = np.zeros(sys.maxunicode + 1, dtype=np.uint8)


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
        object.__setattr__(self, "stop_words", frozenset(map(self._normalize, self.stop_words)))

    def __call__(self, text: str) -> list[str]:
        words, ids, _ = self.encode([text])
        return [words[i] for i in ids]

    def encode(self, texts: Sequence[str]) -> Encoded:
        """Return the distinct words, each token's index among them, and where each text's tokens start."""
        normalized = [self._normalize(text) for text in texts]
        if self.rules == "scikit-learn":
            words, ids, offsets = number_tokens([_SCIKIT_LEARN_WORD.findall(text) for text in normalized])
        else:
            words, ids, offsets = _scan(normalized)
        if self.stop_words:
            is_kept = np.array([word not in self.stop_words for word in words], dtype=bool)
            words = [word for word, keep in zip(words, is_kept, strict=True) if keep]
            offsets = np.concatenate([[0], np.cumsum(is_kept[ids])])[offsets]
            ids = (np.cumsum(is_kept, dtype=np.int32) - 1)[ids[is_kept[ids]]]
        return words, ids, offsets

    def _normalize(self, text: str) -> str:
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


def _scan(texts: Sequence[str]) -> Encoded:
    joined = "".join(texts)
    characters = np.frombuffer(joined.encode("utf-32-le", "surrogatepass"), dtype=np.uint32)
    for code in np.unique(characters[_KINDS[characters] == _UNSEEN]):
        _KINDS[code] = _kind(chr(code))
    starts, ends, offsets = _find_tokens(characters, _KINDS, np.cumsum([0, *map(len, texts)]))
    ids, firsts = _number_tokens(characters, starts, ends)
    return (
        [joined[a:b] for a, b in zip(starts[firsts].tolist(), ends[firsts].tolist(), strict=True)],
        ids,
        offsets,
    )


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


def _kind(character: str) -> int:
    category = unicodedata.category(character)
    if category[0] == "L":
        return _ALONE if unicodedata.name(character, "").startswith(_SCRIPTS_WITHOUT_SPACES) else _LETTER
    if category in ("Sc", "So") or character in "!?":
        return _ALONE
    by_category = {"N": _DIGIT, "M": _MARK}.get(category[0], _GAP)
    return {"'": _APOSTROPHE, ".": _POINT, ",": _POINT}.get(character, by_category)


@compiled()
def _find_tokens(
    characters: NDArray, kinds: NDArray, bounds: NDArray
) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.int64]]:
    starts = np.empty(len(characters), np.int64)
    ends = np.empty(len(characters), np.int64)
    offsets = np.zeros(len(bounds), np.int64)
    n_tokens = 0
    for text in range(len(bounds) - 1):
        at, stop = bounds[text], bounds[text + 1]
        while at < stop:
            start, first = at, kinds[characters[at]]
            at += 1
            if first == _ALONE:
                while at < stop and kinds[characters[at]] == _MARK:
                    at += 1
            elif first in (_LETTER, _DIGIT):
                while at < stop:
                    kind = kinds[characters[at]]
                    if not _LETTER <= kind <= _MARK:
                        after = kinds[characters[at + 1]] if at + 1 < stop else _GAP
                        in_word = kind == _APOSTROPHE and after == _LETTER
                        in_number = kind == _POINT and after == _DIGIT and kinds[characters[at - 1]] == _DIGIT
                        if not (in_word or in_number):
                            break
                    at += 1
            else:
                continue
            starts[n_tokens], ends[n_tokens] = start, at
            n_tokens += 1
        offsets[text + 1] = n_tokens
    return starts[:n_tokens], ends[:n_tokens], offsets


@compiled()
def _number_tokens(
    characters: NDArray, starts: NDArray, ends: NDArray
) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
    """Give equal tokens one id, so that Python builds one string per word and not per token."""
    size = 2
    while size < 2 * len(starts):
        size *= 2
    table = np.full(size, -1, np.int32)
    ids = np.empty(len(starts), np.int32)
    firsts = np.empty(len(starts), np.int64)
    n_words = 0
    for token in range(len(starts)):
        start, length = starts[token], ends[token] - starts[token]
        digest = np.uint64(14695981039346656037)  # FNV-1a
        for at in range(start, start + length):
            digest = (digest ^ np.uint64(characters[at])) * np.uint64(1099511628211)
        slot = np.int64(digest >> np.uint64(24)) & (size - 1)
        while table[slot] >= 0:
            first = firsts[table[slot]]
            if ends[first] - starts[first] == length:
                same = 0
                while same < length and characters[starts[first] + same] == characters[start + same]:
                    same += 1
                if same == length:
                    break
            slot = (slot + 1) & (size - 1)
        if table[slot] < 0:
            table[slot], firsts[n_words] = n_words, token
            n_words += 1
        ids[token] = table[slot]
    return ids, firsts[:n_words]
