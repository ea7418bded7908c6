"""Validation folds that keep groups and duplicates together."""

from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from ldareg_core.text.documents import read_documents
from ldareg_core.text.tokenizer import Tokenizer

_ENOUGH_HELD_OUT = 500
_MAX_FOLDS = 5


def duplicate_ids(matrix: sparse.csr_array) -> NDArray[np.int64]:
    """One id per row, shared by equal rows. Each empty row keeps its own."""
    seen: dict[tuple[bytes, bytes] | int, int] = {}
    bounds = matrix.indptr.tolist()
    keys = (
        (matrix.indices[a:b].tobytes(), matrix.data[a:b].tobytes()) if b > a else row
        for row, (a, b) in enumerate(pairwise(bounds))
    )
    return np.array([seen.setdefault(key, len(seen)) for key in keys], dtype=np.int64)


def duplicates_of(texts: Any) -> NDArray[np.int64]:
    """One id per text, shared by those with the same words."""
    return duplicate_ids(read_documents(texts, Tokenizer()).matrix())


def one_copy(duplicates: NDArray[np.integer]) -> NDArray[np.bool_]:
    """Marks one row of each id. It is not always the first, since a table may be sorted by its labels."""
    order, is_marked = np.random.default_rng(0).permutation(len(duplicates)), np.zeros(len(duplicates), bool)
    is_marked[order[np.unique(duplicates[order], return_index=True)[1]]] = True
    return is_marked


def validation_splits(
    duplicates: NDArray[np.integer],
    groups: Any,
    indicator: NDArray,
    fraction: float,
    rng: np.random.Generator,
    every_fold: bool = False,
) -> list[tuple[NDArray, NDArray]]:
    """Rows to train on and rows to score. No scored row has a duplicate or its group in training.

    Unless `every_fold` is wanted for a report, they serve to tune a model, and score one copy of each text.
    A stock answer that is held out would otherwise count as hundreds of mistakes.
    """
    units, is_scored = duplicates, np.ones(len(duplicates), dtype=bool)
    if groups is not None:
        codes = pd.factorize(np.asarray(groups, dtype=object))[0]
        if (codes < 0).any():
            raise ValueError(
                f"{(codes < 0).sum()} groups are missing. Give each such sample a group of its own."
            )
        n_samples = len(codes)
        links = sparse.csr_array(
            (np.ones(n_samples), (duplicates, n_samples + codes)), shape=(2 * n_samples,) * 2
        )
        units = connected_components(links, directed=False)[1][duplicates]
        if np.bincount(units).max() > fraction * n_samples:
            # Stock phrases chain many groups into one. Split by group, and do not score what groups share.
            units, is_scored = codes, np.diff(links.indptr)[duplicates] == 1
    if every_fold:
        masks = _deal(units, indicator, fraction, rng)
    else:
        is_scored &= one_copy(duplicates)
        masks = validation_folds(units, indicator, fraction, rng, is_scored)
    return [
        (np.flatnonzero(~mask), np.flatnonzero(mask & is_scored))
        for mask in masks
        if is_scored[mask].any() and not mask.all()
    ]


def validation_folds(
    units: NDArray[np.integer],
    indicator: NDArray,
    fraction: float,
    rng: np.random.Generator,
    is_scored: NDArray | bool = True,
) -> list[NDArray[np.bool_]]:
    """Disjoint masks, each over about `fraction` of the samples, stratified by each sample's rarest label.

    Few labels get several folds, to hold out enough of them in all; many labels get one.
    """
    masks = _deal(units, indicator, fraction, rng)
    usable = [mask for mask in masks if 0 < mask.mean() <= max(0.5, 1.25 * fraction) and not mask.all()]
    # First the folds that leave every label something to be learned from, and that are of the right size.
    usable.sort(key=lambda mask: (-indicator[~mask].any(axis=0).sum(), abs(mask.mean() - fraction) // 0.05))
    n_scored = np.cumsum([(mask & is_scored).sum() for mask in usable])
    return usable[: 1 + np.searchsorted(n_scored, _ENOUGH_HELD_OUT)][:_MAX_FOLDS]


def _deal(
    units: NDArray[np.integer], indicator: NDArray, fraction: float, rng: np.random.Generator
) -> list[NDArray[np.bool_]]:
    _, firsts, unit_of, sizes = np.unique(units, return_index=True, return_inverse=True, return_counts=True)
    rarest = np.where(indicator[firsts], indicator.sum(axis=0), np.inf).argmin(axis=1)
    # Dealing units in order of label and size balances both across the folds.
    rank = np.argsort(np.lexsort((rng.random(len(firsts)), sizes, rarest)))
    fold_of = ((rank * fraction + rng.random()) % 1 // fraction)[unit_of]
    return [fold_of == fold for fold in range(int(1 / fraction + 1e-9))]
