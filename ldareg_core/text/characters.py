"""The characters by which two spellings of one word differ, as in text copied from PDFs and the web."""

import re

# Soft hyphens, with the line break that they allowed; zero-width and direction marks; variation selectors.
_INVISIBLE = re.compile(
    "[\u00ad\u034f\u061c\u180e\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufe00-\ufe0f\ufeff](?:(?<=\u00ad)\r?\n)?"
)
_APOSTROPHES = re.compile("[´‘’‛ʼ′＇\x92]")


def without_invisibles(text: str) -> str:
    return text if text.isascii() else _INVISIBLE.sub("", text)


def with_plain_apostrophes(text: str) -> str:
    return (text if text.isascii() else _APOSTROPHES.sub("'", text)).replace("`", "'")
