"""Sparse samples, and the batches that the first layer reads."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor
from torch.nn import functional as F


class Bags(NamedTuple):
    """Sparse rows: bag b holds the features `indices[offsets[b]:offsets[b + 1]]`, with their `values`."""

    indices: Tensor
    offsets: Tensor
    values: Tensor
    projected: Tensor | None = None  # the rows times Ψ, centred and scaled, where that is computed ahead
    product: Tensor | None = None  # the rows times Wᵀ, where the optimiser has computed that

    @classmethod
    def from_matrix(cls, matrix: Any, like: Tensor) -> Self:
        """Read a SciPy or torch sparse matrix onto the device, and into the dtype, of `like`."""
        if isinstance(matrix, Tensor):
            cells = matrix.to_sparse_coo().coalesce()
            rows, indices = cells.indices()
            offsets = torch.searchsorted(rows, torch.arange(len(matrix) + 1, device=rows.device))
            values = cells.values()
        else:
            matrix = sparse.csr_array(matrix)
            indices, offsets, values = map(torch.tensor, (matrix.indices, matrix.indptr, matrix.data))
        return cls(indices.to(like.device, torch.long), offsets.to(like.device, torch.long), values.to(like))

    def times(self, weight: Tensor) -> Tensor:
        """(bags, J) × (J, I), reading only the rows of `weight` that occur."""
        return F.embedding_bag(
            self.indices,
            weight,
            self.offsets,
            mode="sum",
            per_sample_weights=self.values,
            include_last_offset=True,
        )

    def to_dense(self, n_features: int) -> Tensor:
        rows = torch.repeat_interleave(self.offsets.diff(), output_size=len(self.indices))
        dense = self.values.new_zeros(len(self.offsets) - 1, n_features)
        return dense.index_put_((rows, self.indices), self.values, accumulate=True)


@dataclass(frozen=True)
class Samples:
    """Sample n is the `n_steps` rows of `matrix` from `n * n_steps` on."""

    matrix: sparse.csr_array
    n_steps: int = 1
    projected: Tensor | None = None
    extra: NDArray | None = None  # what a kept encoder adds to each sample's outputs

    def __len__(self) -> int:
        return self.matrix.shape[0] // self.n_steps

    def take(self, samples: NDArray[np.integer]) -> "Samples":
        rows = self._rows(samples)
        projected = None if self.projected is None else self.projected[torch.tensor(rows)]
        extra = None if self.extra is None else self.extra[samples]
        return Samples(self.matrix[rows], self.n_steps, projected, extra)

    def _rows(self, samples: NDArray[np.integer]) -> NDArray[np.integer]:
        return (samples[:, None] * self.n_steps + np.arange(self.n_steps)).ravel()

    def totals(self) -> sparse.csr_array:
        """Each sample's steps, summed into one row."""
        totals = sparse.csr_array(
            (self.matrix.data, self.matrix.indices, self.matrix.indptr[:: self.n_steps]),
            shape=(len(self), self.matrix.shape[1]),
            copy=True,
        )
        totals.sum_duplicates()
        return totals

    def batches(self, size: int, like: Tensor, order: NDArray | None = None) -> Iterator[tuple[slice, Bags]]:
        """Move everything to the device once, then yield views: no step waits on a transfer."""
        if not len(self):
            return
        rows = np.arange(self.matrix.shape[0]) if order is None else self._rows(order)
        matrix, height = self.matrix if order is None else self.matrix[rows], size * self.n_steps
        whole = Bags.from_matrix(matrix, like)
        lengths = np.diff(np.append(matrix.indptr[:-1:height], matrix.nnz)).tolist()
        sources = torch.from_numpy(rows).to(like.device).split(height)
        cells = zip(whole.indices.split(lengths), whole.values.split(lengths), sources, strict=True)
        for batch, (indices, values, source) in enumerate(cells):
            top = batch * height
            offsets = whole.offsets[top : top + height + 1] - int(matrix.indptr[top])
            projected = None if self.projected is None else self.projected.index_select(0, source)
            yield (
                slice(batch * size, (top + len(source)) // self.n_steps),
                Bags(indices, offsets, values, projected),
            )
