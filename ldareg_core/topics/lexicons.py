"""A user's own knowledge about words, in the form that it comes in → a block of Ψ."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ldareg_core.memory import check_memory
from ldareg_core.text.tokenizer import TokenizerLike
from ldareg_core.topics.knowledge import standardize_rows

MAX_NEW_WORDS = 10_000
_MIN_VECTOR_SIZE = 10  # with fewer numbers per word, they are scores whose size matters


def by_word(name: str, source: Any, vocabulary: Sequence[str], tokenizer: TokenizerLike) -> dict[str, Any]:
    """What `source` says of each word, with the words spelled as the tokenizer gives them."""
    if hasattr(source, "index_to_key"):  # gensim's KeyedVectors
        pairs: Any = zip(source.index_to_key, source.vectors, strict=True)
    elif isinstance(source, pd.Series) and not source.index.is_unique:  # a row for each word and group
        pairs = source.groupby(level=0).agg("mean" if pd.api.types.is_numeric_dtype(source) else list).items()
    elif isinstance(source, pd.DataFrame):
        if (
            isinstance(source.index[0], str)
            and len(set(map(pd.api.types.is_numeric_dtype, source.dtypes))) > 1
        ):
            raise ValueError(f"{name} mixes numbers with names of groups. Pass them as two sources.")
        pairs = zip(source.index, source.to_numpy(), strict=True)
    elif isinstance(source, Mapping | pd.Series):
        pairs = source.items()
    elif isinstance(source, set | frozenset):
        pairs = ((word, 1.0) for word in sorted(source))
    elif np.ndim(source) in (1, 2) and len(source) == len(vocabulary):
        return dict(zip(vocabulary, source, strict=True))
    else:
        raise ValueError(
            f"{name} must map words to what is known of them, or have a row for each of the vocabulary's "
            f"{len(vocabulary):,} words. To name an array's words, pass dict(zip(words, array))."
        )
    known, found, sample = set(vocabulary), {}, vocabulary[:100]
    # Codes such as I10 never went through the tokenizer, and stay as they are.
    are_codes = sum(list(tokenizer(word)) != [word] for word in sample) > len(sample) / 10
    for word, value in pairs:
        if not isinstance(word, str):
            raise TypeError(
                f"The words of {name} must be strings, got {word!r}. In a table, they are the index."
            )
        if word in known or are_codes:
            found[word] = value
        elif len(tokens := list(tokenizer(word))) == 1:
            found.setdefault(tokens[0], value)
    if known.isdisjoint(found):
        raise ValueError(f"{name} shares no word with the topics' vocabulary.")
    return found


def as_block(name: str, entries: Mapping[str, Any], vocabulary: Sequence[str]) -> NDArray[np.float32]:
    """A row per word of `vocabulary`, of zeros where nothing is known."""
    rows = [row for row, word in enumerate(vocabulary) if word in entries]
    values = [entries[vocabulary[row]] for row in rows]
    values = [[value] if isinstance(value, str | Real | np.bool_) else value for value in values]
    if any(
        isinstance(item, str) for value in values if getattr(value, "dtype", "O") == "O" for item in value
    ):
        known = _memberships(name, values, len(vocabulary))
    elif len(set(map(len, values))) > 1:
        raise ValueError(f"The vectors of {name} differ in length.")
    else:
        known = np.nan_to_num(np.array(values, dtype=np.float32), posinf=np.inf, neginf=-np.inf)
    if not (np.isfinite(known).all() and known.any()):
        raise ValueError(f"The numbers of {name} must be finite, and not all zero.")
    is_vectors = (
        known.shape[1] >= _MIN_VECTOR_SIZE
        and np.count_nonzero(known) > 0.9 * known.any(axis=1).sum() * known.shape[1]
    )
    block = np.zeros((len(vocabulary), known.shape[1]), np.float32)
    block[rows] = standardize_rows(known) if is_vectors else known / np.sqrt(np.square(known).sum(1).mean())
    return block


def _memberships(name: str, values: Sequence[Any], n_words: int) -> NDArray[np.float32]:
    """A column for each group. In a table of levels, a blank cell is no group."""
    groups = [{str(item) for item in value if not pd.isna(item)} for value in values]
    columns = {group: column for column, group in enumerate(sorted(set().union(*groups)))}
    check_memory(16 * n_words * len(columns), f"{name}, with {len(columns):,} groups,", "Use broader groups.")
    known = np.zeros((len(values), len(columns)), np.float32)
    for row, each in enumerate(groups):
        known[row, [columns[group] for group in each]] = 1
    return known
