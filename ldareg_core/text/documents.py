"""Texts, token lists, event sequences and count matrices, read into one compact form."""

import math
import warnings
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import batched, chain
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from ldareg_core.memory import check_memory
from ldareg_core.text.tokenizer import Tokenizer, TokenizerLike, number_tokens

_CHUNK = 2000  # documents read at a time, which bounds the tokenizer's buffers
_MATRIX_CHUNK = 10_000
_BYTES_PER_TOKEN = 50  # at the peak of whatever is done with them


@dataclass(frozen=True, init=False, repr=False)
class EventSequence:
    """One sample as bags of events in time order, such as a patient's codes in successive windows.

    Each bag is a list of event names, or a mapping from name to count. A bag may be empty.
    Samples of one `group`, such as a patient, stay on one side of every validation split.
    """

    bags: tuple[dict[str, float], ...]
    group: Hashable

    def __init__(self, bags: Iterable[Iterable[str] | Mapping[str, float]], group: Hashable = None) -> None:
        bags = list(bags)
        if any(isinstance(bag, str) for bag in bags):
            raise TypeError("Each bag is a list of events or a mapping of counts, as in [['a', 'b'], ['c']].")
        counted = tuple(
            {event: float(count) for event, count in Counter(bag).items() if count} for bag in bags
        )
        if not all(0 < count < np.inf for bag in counted for count in bag.values()):
            raise ValueError("Event counts must be finite and not negative.")
        object.__setattr__(self, "bags", counted)
        object.__setattr__(self, "group", group)

    def __repr__(self) -> str:
        # A record must not reach a report by being printed.
        return f"EventSequence({len(self.bags)} bags, {sum(map(len, self.bags))} events)"


def tokens_of(sample: Any, tokenizer: TokenizerLike) -> list[str]:
    """A text's words, or a sequence's events, each as often as it occurs."""
    if isinstance(sample, EventSequence):
        return [event for bag in sample.bags for event, count in bag.items() for _ in range(math.ceil(count))]
    return list(tokenizer(sample) if isinstance(sample, str) else sample)


def groups_of(samples: Any) -> NDArray[np.int64] | None:
    """A number for each group that `EventSequence`s carry, or None if none does."""
    groups = [getattr(sample, "group", None) for sample in samples]
    if all(group is None for group in groups):
        return None
    numbers: dict[Hashable, int] = {}
    return np.array(
        [numbers.setdefault(object() if g is None else g, len(numbers)) for g in groups], np.int64
    )


@dataclass(frozen=True)
class Documents:
    """Token t is `counts[t]` of `words[ids[t]]`; document d holds tokens `offsets[d]:offsets[d + 1]`.

    In a text every token is its own step. For bags, `ages[t]` counts the steps that follow the token's own.
    """

    words: Sequence[str]
    ids: NDArray[np.int32]
    offsets: NDArray[np.int64]
    counts: NDArray[np.float32] | None = None
    ages: NDArray[np.int32] | None = None
    groups: NDArray[np.int64] | None = None  # per document, where `EventSequence`s carry them

    @classmethod
    def from_matrix(cls, matrix: sparse.csr_array, words: Sequence[str]) -> "Documents":
        matrix = matrix.astype(np.float32, copy=True)
        matrix.eliminate_zeros()
        return cls(words, matrix.indices.astype(np.int32), matrix.indptr.astype(np.int64), matrix.data)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def take(self, rows: NDArray[np.integer]) -> "Documents":
        """These documents only. Of texts, the words that only the others had are forgotten."""
        lengths = np.diff(self.offsets)[rows]
        offsets = np.concatenate([[0], np.cumsum(lengths)])
        tokens = np.repeat(self.offsets[rows] - offsets[:-1], lengths) + np.arange(offsets[-1])
        counts, ages = (None if values is None else values[tokens] for values in (self.counts, self.ages))
        if counts is not None and ages is None:
            return Documents(self.words, self.ids[tokens], offsets, counts)
        ids, used = pd.factorize(self.ids[tokens])
        groups = None if self.groups is None else self.groups[rows]
        return Documents([self.words[i] for i in used], ids.astype(np.int32), offsets, counts, ages, groups)

    def without(self, words: Collection[str]) -> "Documents":
        """As if these words had never been written."""
        if not words:
            return self
        is_kept = np.array([word not in words for word in self.words], bool)[self.ids]
        counts, ages = (None if values is None else values[is_kept] for values in (self.counts, self.ages))
        offsets = np.concatenate([[0], np.cumsum(is_kept)])[self.offsets]
        return Documents(self.words, self.ids[is_kept], offsets, counts, ages, self.groups)

    @property
    def is_text(self) -> bool:
        return self.counts is None

    @property
    def rows(self) -> NDArray[np.int32]:
        """The document of each token."""
        return np.repeat(np.arange(len(self), dtype=np.int32), np.diff(self.offsets))

    @property
    def token_counts(self) -> NDArray[np.float32]:
        return np.ones(len(self.ids), np.float32) if self.counts is None else self.counts

    @property
    def token_ages(self) -> NDArray[np.integer]:
        """How many steps follow each token's own in its document."""
        if self.ages is not None:
            return self.ages
        if not self.is_text:
            raise ValueError(
                "A count matrix has no word order. Give the LSTM texts, tokens or EventSequences."
            )
        return self.offsets[1:][self.rows] - 1 - np.arange(len(self.ids))

    def columns(self, index: Mapping[str, int]) -> NDArray[np.int32]:
        """Each token's position in another vocabulary, or -1 where that lacks the word."""
        return self._word_columns(index)[self.ids]

    def matrix(self, index: Mapping[str, int] | None = None) -> sparse.csr_array:
        """Documents × words counts, over `index` or else over these documents' own words."""
        columns = np.arange(len(self.words), dtype=np.int32) if index is None else self._word_columns(index)
        width, blocks = len(self.words if index is None else index), []
        for first in range(0, max(len(self), 1), _MATRIX_CHUNK):
            bounds = self.offsets[first : first + _MATRIX_CHUNK + 1]
            tokens = slice(bounds[0], bounds[-1])
            rows = np.repeat(np.arange(len(bounds) - 1, dtype=np.int32), np.diff(bounds))
            counts = np.ones(len(rows), np.float32) if self.counts is None else self.counts[tokens]
            blocks.append(count_matrix(rows, columns[self.ids[tokens]], counts, (len(bounds) - 1, width)))
        return blocks[0] if len(blocks) == 1 else sparse.vstack(blocks, format="csr")

    def _word_columns(self, index: Mapping[str, int]) -> NDArray[np.int32]:
        return np.array([index.get(word, -1) for word in self.words], dtype=np.int32)


def count_matrix(
    rows: NDArray, columns: NDArray, counts: NDArray, shape: tuple[int, int]
) -> sparse.csr_array:
    """Sum counts by cell, leaving out those in column -1."""
    known = columns >= 0
    # By way of CSC, the indices come out sorted in linear time.
    return sparse.csc_array((counts[known], (rows[known], columns[known])), shape=shape).tocsr()


def is_matrix(data: Any) -> bool:
    """Whether `data` is a table of numbers, as opposed to texts, tokens or events."""
    if sparse.issparse(data):
        return True
    if isinstance(data, Sequence):
        first = next(
            (row for row in data if isinstance(row, str | list | tuple | np.ndarray) and len(row)), None
        )
        if first is not None and len(first) == 1 and _is_missing(first[0]):
            return False  # a column of texts that starts with a missing one
        return first is not None and isinstance(first[0], int | float | np.number)
    if not hasattr(data, "__array__"):
        return False
    if getattr(data, "is_sparse", False) is True:
        raise TypeError("Pass sparse counts as a SciPy matrix, such as topics.count_matrix(texts).")
    array = np.asarray(data)
    if array.ndim == 1 and pd.isna(array).all():
        return False  # pandas holds a column of missing texts as floats
    return array.dtype.kind in "biufc" or (
        array.ndim == 2 and not any(isinstance(x, str) for x in array.flat)
    )


def text_column(data: Any) -> Any:
    """The only column of a table, or anything else as it is."""
    if len(getattr(data, "shape", ())) != 2:
        return data
    if data.shape[1] != 1:
        raise ValueError(
            f"Got a table with {data.shape[1]} columns. Pass only the column that holds the text."
        )
    return np.asarray(data, dtype=object)[:, 0]


def read_documents(
    data: Any, tokenizer: TokenizerLike, vocabulary: Sequence[str] | None = None, known: Collection[str] = ()
) -> Documents:
    """Read texts, token lists or `EventSequence`s in one pass, or a count matrix over `vocabulary`.

    `known` holds all the words that a model has, where those go beyond `vocabulary`.
    """
    if isinstance(data, Documents):
        return data
    if isinstance(data, str | bytes | PathLike | EventSequence | Mapping):
        raise TypeError(
            f"Expected a collection of documents, got one {type(data).__name__}. Wrap it in a list."
        )
    if is_matrix(data):
        return _from_matrix(data, vocabulary)

    index: dict[str, int] = {}
    ids, lengths, counts, ages = [np.empty(0, np.int32)], [np.zeros(1, np.int64)], [], []
    n_missing, n_tokens, sequences = 0, 0, []
    for items in batched(text_column(data), _CHUNK):
        chunk = _without_cells(list(items), tokenizer, known or vocabulary)
        missing = list(map(_is_missing, chunk))
        n_missing += sum(missing)
        part = _read_chunk(
            ["" if gone else item for item, gone in zip(chunk, missing, strict=True)], tokenizer
        )
        ids.append(np.array([index.setdefault(word, len(index)) for word in part.words], np.int32)[part.ids])
        lengths.append(np.diff(part.offsets))
        n_tokens += len(part.ids)
        check_memory(
            n_tokens * _BYTES_PER_TOKEN, "The text read so far", "Use fewer documents (--max-documents)."
        )
        if not part.is_text:
            counts.append(part.token_counts)
            ages.append(part.token_ages)
            sequences += chunk
    if counts and len(counts) != len(ids) - 1:
        raise TypeError("Texts and EventSequences cannot be mixed.")
    if n_missing:
        warnings.warn(f"{n_missing} missing texts were read as empty.", stacklevel=3)
    bags = (np.concatenate(counts), np.concatenate(ages), groups_of(sequences)) if counts else ()
    return Documents(list(index), np.concatenate(ids), np.cumsum(np.concatenate(lengths)), *bags)


def _is_missing(item: Any) -> bool:
    return not isinstance(item, str) and pd.api.types.is_scalar(item) and pd.isna(item)


def _without_cells(items: list[Any], tokenizer: TokenizerLike, words: Collection[str] | None) -> list[Any]:
    """A table as nested lists, such as [[text], [text]], looks like token lists, each of one long token."""
    if not all(isinstance(item, list | tuple | np.ndarray) and len(item) == len(items[0]) for item in items):
        return items
    known = words if isinstance(words, Mapping) else set(words or ())
    if (
        len(items[0]) == 1
        and not known
        and np.median([len(list(tokenizer(str(item[0])))) for item in items[:50]]) < 4
    ):
        return items  # with no words to go by, only longer ones are surely texts
    if len(items[0]) == 1:
        return [item if isinstance(item[0], str) and item[0] in known else _cell(item) for item in items]
    with_prose = sum(any(isinstance(cell, str) and cell.count(" ") > 2 for cell in item) for item in items)
    # Tokens hold spaces too, where they are the names of events.
    if (known or len(items) > 9) and 2 * with_prose > len(items) and not any(" " in word for word in known):
        raise ValueError(
            f"Got a table with {len(items[0])} columns. Pass only the column that holds the text."
        )
    return items


def _cell(row: Any) -> Any:
    return row[0] if isinstance(row[0], str) or _is_missing(row[0]) else row


def _read_chunk(items: list[Any], tokenizer: TokenizerLike) -> Documents:
    if type(tokenizer) is Tokenizer and all(isinstance(item, str) for item in items):
        return Documents(*tokenizer.encode(items))
    if all(isinstance(item, EventSequence) for item in items):
        bags = [(bag, len(item.bags) - 1 - step) for item in items for step, bag in enumerate(item.bags)]
        tokens = _from_tokens([list(chain.from_iterable(item.bags)) for item in items])
        counts = np.array([count for bag, _ in bags for count in bag.values()], np.float32)
        ages = np.array([age for bag, age in bags for _ in bag], np.int32)
        return Documents(tokens.words, tokens.ids, tokens.offsets, counts, ages)
    for item in items:
        if isinstance(item, bytes | Mapping) or not isinstance(item, Iterable):
            raise TypeError(
                f"Documents are texts or token lists, or else all EventSequences; got {type(item).__name__}."
            )
    return _from_tokens([list(tokenizer(item) if isinstance(item, str) else item) for item in items])


def _from_tokens(token_lists: list[list[str]]) -> Documents:
    if not all(isinstance(token, str) for token in chain.from_iterable(token_lists)):
        raise TypeError("Tokens must be strings. For bags of events in time order, use EventSequence.")
    return Documents(*number_tokens(token_lists))


def _from_matrix(data: Any, vocabulary: Sequence[str] | None) -> Documents:
    vocabulary = column_names(data) or vocabulary  # a DataFrame says itself which word is where
    if vocabulary is None:
        raise ValueError("These are counts, but their words are unknown: a count matrix needs a vocabulary.")
    return Documents.from_matrix(checked_counts(data, len(vocabulary)), vocabulary)


def column_names(table: Any) -> list[str]:
    """Of a pandas, polars or Arrow table whose columns are all named by strings; or else none."""
    names = list(getattr(table, "column_names" if hasattr(type(table), "column_names") else "columns", []))
    return names if all(isinstance(name, str) for name in names) else []


def checked_counts(data: Any, n_words: int) -> sparse.csr_array:
    """As float32 CSR, which may share its memory with `data`."""
    if np.ndim(data) != 2 or np.shape(data)[1] != n_words:
        raise ValueError(
            f"A count matrix needs one column for each of the vocabulary's {n_words} words; "
            f"got shape {np.shape(data)}."
        )
    matrix = data
    if not (isinstance(data, sparse.csr_array) and data.dtype == np.float32):
        matrix = sparse.csr_array(
            data if sparse.issparse(data) else np.asarray(data, np.float32), dtype=np.float32
        )
    if not (matrix.data.min(initial=0) >= 0 and matrix.data.max(initial=0) <= 1e9):
        raise ValueError("Counts must be finite and not negative, and at most a billion.")
    return matrix
