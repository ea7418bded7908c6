"""A bounded sample of a corpus that is read only once."""

import heapq
import zlib
from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import Any

import pandas as pd

from ldareg_core.text.documents import text_column

MAX_TEXTS, MAX_CHARACTERS = 6000, 5_000_000
_MOST_READ = 30_000  # characters of one text, about as many as an encoder reads


class Sample:
    """Distinct texts, chosen by their hashes, so that the corpus's order does not matter."""

    def __init__(self) -> None:
        self._heap: list[tuple[int, str]] = []
        self._seen, self._size, self._floor = set[str](), 0, -1

    @classmethod
    def of(cls, texts: Iterable[Any]) -> "Sample":
        sample = cls()
        for _ in sample.watching(texts):
            pass
        return sample

    @staticmethod
    def first_of(texts: Iterable[str]) -> list[str]:
        """As many distinct ones as a sample holds, where the earlier ones are worth more."""
        distinct = list(dict.fromkeys(texts))[:MAX_TEXTS]
        sizes = accumulate(min(len(text), _MOST_READ) for text in distinct)
        return [text for text, size in zip(distinct, sizes, strict=True) if size <= MAX_CHARACTERS]

    @property
    def texts(self) -> tuple[str, ...]:
        return tuple(text for _, text in sorted(self._heap, reverse=True))

    def watching(self, texts: Iterable[Any]) -> Iterator[Any]:
        """Passes the texts on."""
        if isinstance(texts, str):
            raise TypeError("Expected a collection of documents, got one str. Wrap it in a list.")
        for text in text_column(texts):
            if isinstance(text, str):
                self._offer(str(text))
            elif not (pd.api.types.is_scalar(text) and pd.isna(text)):
                raise TypeError("An encoder reads texts, and not tokens, counts or events.")
            yield text

    def _offer(self, text: str) -> None:
        rank = zlib.crc32(text.encode(errors="replace"))
        if rank <= self._floor or text in self._seen or not text.strip():
            return
        heapq.heappush(self._heap, (rank, text))
        self._seen.add(text)
        self._size += min(len(text), _MOST_READ)
        while len(self._heap) > MAX_TEXTS or self._size > MAX_CHARACTERS:
            self._floor, dropped = heapq.heappop(self._heap)
            self._seen.remove(dropped)
            self._size -= min(len(dropped), _MOST_READ)
