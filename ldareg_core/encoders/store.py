"""Keeps each text's vector on disk, so that it is encoded only once. Of the text, only a hash is kept."""

import hashlib
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager

import numpy as np
from numpy.typing import NDArray

from ldareg_core.cache_folder import cache_folder


class Store:
    """For one encoder, in half precision."""

    def __init__(self, identity: str) -> None:
        folder = cache_folder() / "encoded"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._path = folder / f"{identity}.sqlite"

    def read(self, texts: Iterable[str]) -> dict[str, NDArray[np.float16]]:
        """The vectors of those that it has."""
        with self._open() as database:
            query = "SELECT vector FROM vectors WHERE text = ?"
            rows = {text: database.execute(query, [_hash(text)]).fetchone() for text in texts}
        return {text: np.frombuffer(row[0], np.float16) for text, row in rows.items() if row}

    def write(self, vectors: dict[str, NDArray[np.float16]]) -> None:
        rows = [(_hash(text), vector.tobytes()) for text, vector in vectors.items()]
        with self._open() as database:
            database.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", rows)

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self._path, timeout=60)) as database, database:
                database.execute("CREATE TABLE IF NOT EXISTS vectors (text BLOB PRIMARY KEY, vector BLOB)")
                yield database
        except sqlite3.Error as error:
            raise OSError(f"The cache {self._path} cannot be used ({error}). Deleting it is safe.") from error


def _hash(text: str) -> bytes:
    return hashlib.sha256(text.encode(errors="replace")).digest()
