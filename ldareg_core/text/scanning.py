"""One compiled scan over the characters of many texts, which finds their tokens without making strings."""

import sys
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ldareg_core.compiling import compiled

_UNSEEN, _GAP, _LETTER, _DIGIT, _MARK, _ALONE, _APOSTROPHE, _POINT = range(8)
_SCRIPTS_WITHOUT_SPACES = ("CJK", "HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR")
_OUTSIDE, _IN_WORD, _AFTER_DIGIT, _IN_SIGN = range(4)
_STARTS, _ENDS = 4, 8
_MIXER = np.uint64(0x9E3779B97F4A7C15)


class Tokens(NamedTuple):
    """Token t is `joined[starts[t]:ends[t]]`, and text d holds the tokens `offsets[d]:offsets[d + 1]`.

    A token is known by its 64-bit fingerprint. Among a million words, the chance that two share one is 3e-8.
    """

    joined: str
    starts: NDArray[np.int64]
    ends: NDArray[np.int64]
    fingerprints: NDArray[np.uint64]
    offsets: NDArray[np.int64]


def scan(texts: Sequence[str]) -> Tokens:
    joined = " ".join([*texts, " "])
    characters = np.frombuffer(joined.encode("utf-32-le", "surrogatepass"), dtype=np.uint32)
    if not joined.isascii():
        others = characters[characters > 127]
        for code in np.unique(others[_KINDS[others] == _UNSEEN]):
            _KINDS[code] = _kind(chr(code))
    starts, ends, fingerprints = _find_tokens(characters, _KINDS, _MOVES)
    offsets = starts.searchsorted(np.cumsum([0, *(len(text) + 1 for text in texts)]))
    return Tokens(joined, starts, ends, fingerprints, offsets)


def _kind(character: str) -> int:
    category = unicodedata.category(character)
    if category[0] == "L":
        return _ALONE if unicodedata.name(character, "").startswith(_SCRIPTS_WITHOUT_SPACES) else _LETTER
    if category in ("Sc", "So") or character in "!?":
        return _ALONE
    by_category = {"N": _DIGIT, "M": _MARK}.get(category[0], _GAP)
    return {"'": _APOSTROPHE, ".": _POINT, ",": _POINT}.get(character, by_category)


def _move(state: int, kind: int, after: int) -> int:
    """The rules: the state after a character, and whether a token starts with it or ends before it."""
    in_word, leaves = state in (_IN_WORD, _AFTER_DIGIT), _ENDS * (state != _OUTSIDE)
    if kind in (_LETTER, _DIGIT):
        return (_AFTER_DIGIT if kind == _DIGIT else _IN_WORD) | (0 if in_word else _STARTS | leaves)
    if kind == _ALONE:
        return _IN_SIGN | _STARTS | leaves
    if kind == _MARK:
        return _IN_WORD if in_word else state
    if in_word and (kind, after) == (_APOSTROPHE, _LETTER):
        return _IN_WORD
    return _IN_WORD if (state, kind, after) == (_AFTER_DIGIT, _POINT, _DIGIT) else _OUTSIDE | leaves


# Filled as characters are met: classifying all of Unicode would slow every start.
_KINDS = np.zeros(sys.maxunicode + 1, dtype=np.uint8)
_KINDS[:128] = [_kind(chr(code)) for code in range(128)]
# For a character's kind and the next one's, a byte for each state. A shift is quicker than a second look-up.
_MOVES = np.array(
    [sum(_move(state, kind, after) << 8 * state for state in range(4)) for kind, after in np.ndindex(8, 8)],
    np.uint64,
)


@compiled()
def _find_tokens(characters: NDArray, kinds: NDArray, moves: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """It has no branch, since a processor cannot guess where words end. The last two characters are gaps."""
    starts, ends = np.empty(len(characters), np.int64), np.empty(len(characters), np.int64)
    fingerprints = np.empty(len(characters), np.uint64)
    u = np.uint64  # a signed index would be checked for a minus
    move = n_started = n_ended = fingerprint = u(0)
    for at in range(u(len(characters) - 1)):
        pair = u(8) * kinds[characters[at]] + kinds[characters[at + u(1)]]
        move = moves[pair] >> u(8) * (move & u(3))
        is_start = move // u(_STARTS) & u(1)
        starts[n_started], ends[n_ended], fingerprints[n_ended] = at, at, fingerprint
        n_started, n_ended = n_started + is_start, n_ended + (move // u(_ENDS) & u(1))
        fingerprint = (fingerprint & is_start - u(1) ^ characters[at]) * _MIXER
        fingerprint = fingerprint << u(29) | fingerprint >> u(35)
    return starts[:n_ended], ends[:n_ended], fingerprints[:n_ended]
