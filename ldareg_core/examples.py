"""The labelled samples of one fit, with a codebook's descriptions as further ones."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ldareg_core.nn.fitting import Split
from ldareg_core.nn.inputs import Samples
from ldareg_core.text.documents import Documents, is_matrix, text_column
from ldareg_core.text.labels import Labels
from ldareg_core.text.splits import duplicate_ids, validation_splits

_MIN_SAMPLES_TO_HOLD_OUT = 10


@dataclass(frozen=True)
class Examples:
    documents: Documents
    indicator: NDArray
    weights: NDArray
    groups: Any
    originals: list[Any]  # the samples as they were given, unless they are counts
    n_described: int = 0  # the last rows, which are descriptions and have no group

    @classmethod
    def read(
        cls,
        X: Any,
        indicator: NDArray,
        read: Callable[[Any], Documents],
        weights: Any = None,
        groups: Any = None,
    ) -> "Examples":
        """Those with a weight of zero are left out."""
        documents, is_list = read(X := as_list(X)), isinstance(X, list)
        for name, values in {"labels": indicator, "groups": groups}.items():
            if values is not None and len(values) != len(documents):
                raise ValueError(
                    f"Inconsistent numbers of samples: {len(documents)} texts, {len(values)} {name}."
                )
        weights = _checked_weights(weights, len(indicator))
        documents = documents.take(kept := np.flatnonzero(weights))
        groups = documents.groups if groups is None else np.asarray(groups, dtype=object)[kept]
        return cls(
            documents, indicator[kept], weights[kept], groups, [X[row] for row in kept] if is_list else []
        )

    @property
    def described(self) -> NDArray:
        return np.arange(len(self.weights) - self.n_described, len(self.weights))

    def with_descriptions(
        self, described: Mapping[Any, str], labels: Labels, read: Callable[[Any], Documents]
    ) -> "Examples":
        if not described:
            return self
        if not self.documents.is_text:
            raise ValueError("A codebook goes with texts, and not with counts or events.")
        added: list[Any] = list(described.values())
        if any(np.iterable(each) and not isinstance(each, str) for each in self.originals):
            added = token_lists(read(added))
        own = np.eye(len(labels.classes), dtype=np.float32)[list(map(labels.position, described))]
        weights = np.r_[self.weights, np.full(len(own), self.weights.mean() if len(self.weights) else 1)]
        originals = self.originals + added
        return Examples(
            read(originals), np.vstack([self.indicator, own]), weights, self.groups, originals, len(own)
        )

    def splits(self, samples: Samples, labels: Labels, fraction: float, rng: Any) -> list[Split]:
        """Descriptions are always trained on, and never scored."""
        if len(given := np.arange(len(samples) - self.n_described)) < _MIN_SAMPLES_TO_HOLD_OUT:
            return []
        duplicates, strata = duplicate_ids(samples.totals())[given], labels.strata(self.indicator[given])
        if not (splits := validation_splits(duplicates, self.groups, strata, fraction, rng)):
            raise ValueError(
                "Groups and duplicates tie the samples together, so none can be held out. "
                "Pass validation_data=, or set early_stopping=False."
            )
        return [(np.r_[trained, self.described], scored) for trained, scored in splits]


def as_list(samples: Any) -> Any:
    """So that they can be read twice. Whatever is no collection of samples is left as it is."""
    is_other = not np.iterable(samples) or isinstance(samples, str | bytes | Mapping) or is_matrix(samples)
    return samples if is_other else list(text_column(samples))


def descriptions(codebook: Mapping[Any, str]) -> dict[Any, str]:
    """Each label's name, if it is made of words, followed by what the codebook says of it."""
    if not isinstance(codebook, Mapping) or not all(isinstance(each, str) for each in codebook.values()):
        raise TypeError("A codebook is a dict from each label to its description.")
    texts = {
        label: ": ".join(filter(None, [spelled_out(label), said.strip()])) for label, said in codebook.items()
    }
    if lacking := [label for label, text in texts.items() if not text]:
        raise ValueError(f"The codebook needs a description of the label {lacking[0]!r}.")
    return texts


def spelled_out(label: object) -> str:
    """A name such as `card_arrival` or `CardArrival` as words; nothing if it has none, like 0 or True."""
    words = re.sub(r"[_./|]+|(?<=[a-z])(?=[A-Z])", " ", label) if isinstance(label, str) else ""
    return " ".join(words.split()) if any(map(str.isalpha, words)) else ""


def token_lists(documents: Documents) -> list[list[str]]:
    tokens, ends = [documents.words[each] for each in documents.ids.tolist()], documents.offsets.tolist()
    return [tokens[ends[row] : ends[row + 1]] for row in range(len(documents))]


def prose(originals: Sequence[Any], documents: Documents, ignored: Sequence[str] = ()) -> list[str]:
    """What an encoder reads. Tokens, and what is left of texts without the `ignored` words, are joined."""
    if not ignored and all(isinstance(each, str) for each in originals):
        return list(map(str, originals))
    kept = documents.without(set(ignored))
    is_whole = np.diff(kept.offsets) == np.diff(documents.offsets)
    return [
        str(each) if isinstance(each, str) and whole else " ".join(tokens)
        for each, whole, tokens in zip(originals, is_whole, token_lists(kept), strict=True)
    ]


def _checked_weights(sample_weight: Any, n_samples: int) -> NDArray[np.float64]:
    weights = np.ones(n_samples) if sample_weight is None else np.asarray(sample_weight, dtype=np.float64)
    if weights.shape != (n_samples,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but there are {n_samples} samples.")
    if not (np.isfinite(weights).all() and (weights >= 0).all() and (weights.any() or not n_samples)):
        raise ValueError("Sample weights must be finite, not negative, and not all zero.")
    return weights
