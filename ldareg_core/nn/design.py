"""The inputs of a linear model whose weights have a standard normal prior, in a form that is quick to solve.

The inputs come in named blocks, each with a row per sample. A block is centred, then multiplied by its scale:
the prior standard deviation of its own weights. A last, constant input carries the intercept.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor

from ldareg_core.nn.fast.products import linear
from ldareg_core.nn.inputs import Bags

Blocks = Mapping[str, Any]  # dense or sparse matrices
NAMES = "names"
MAX_DUAL = 1500  # samples; the kernel grows with their square
INTERCEPT_SCALE, _FREER = 3.0, 100  # the first is in logits, and so is wide
_ROUNDINGS = 4  # more would begin to change a model whose prior is very weak
_COMMON = 1 / 16  # of the rows; a column that fills more is multiplied sooner as a dense one


class Design(Protocol):
    """A matrix Z with a row per sample. Z times the weights is the "lifts": the logits less their base.

    Weights and gradients are `size` × problems × outputs.
    """

    size: int
    ties_outputs: bool = False  # or else each output has weights of its own

    def gradient(self, of_lifts: Tensor) -> Tensor:
        """By the weights, given that by the lifts."""

    def guess_step(self, gradient: Tensor, curvature: Tensor) -> tuple[Tensor, Tensor]:
        """Roughly Newton's step if all samples had the same `curvature`, and the step's lifts."""

    def products(self, gradient: Tensor, weights: Tensor, lifts: Tensor) -> Tensor:
        """The terms that add up to the inner product of `gradient` with `weights`, which have these lifts."""

    def unscaled(self, weights: Tensor) -> tuple[dict[str, NDArray], NDArray]:
        """The same models on the blocks as they were given, and the intercepts: problem after problem."""


def design_for(blocks: Blocks, scales: Mapping[str, float], curvature: float, like: Tensor) -> Design:
    """`curvature` is the loss's usual one, and affects only speed. `like` gives the device and the dtype."""
    if next(iter(blocks.values())).shape[0] <= MAX_DUAL:
        return Dual(blocks, scales, curvature, like)
    return Primal(blocks, scales, like)


class Dual(Design):
    """For few samples. The weights are Zᵀα, and only α is held, so Z enters through its kernel K = ZZᵀ."""

    def __init__(self, blocks: Blocks, scales: Mapping[str, float], curvature: float, like: Tensor) -> None:
        self._blocks, self._scales, self._curvature = blocks, scales, curvature
        kernel = torch.from_numpy(centred_kernel(*(scales[name] * each for name, each in blocks.items())))
        # The intercept must be far freer than the samples' mean. Or the weights would stand in for it by way
        # of the centring, which shifts held-out samples as it shifts no new one.
        self._intercept_variance = max(INTERCEPT_SCALE**2, _FREER * float(kernel.trace()) / len(kernel) ** 2)
        hessian = kernel.to(like).add_(self._intercept_variance).mul_(curvature)
        # Repeated texts, or fewer inputs than samples, leave directions in which K is zero but for rounding.
        # Conjugate gradients would let α grow there unseen, so K's diagonal is raised above that rounding.
        hessian.diagonal().add_(1 + _ROUNDINGS * torch.finfo(like.dtype).eps * hessian.trace())
        self.inverse, self.size = torch.cholesky_inverse(torch.linalg.cholesky(hessian)), len(kernel)

    def gradient(self, of_lifts: Tensor) -> Tensor:
        return of_lifts

    def guess_step(self, gradient: Tensor, curvature: Tensor) -> tuple[Tensor, Tensor]:
        """(I + curvature·K)·step = gradient, which also gives K·step."""
        step = linear(gradient.flatten(1).T, self.inverse.T).T.reshape_as(gradient).contiguous()
        return step, (gradient - step).div_(self._curvature)

    def products(self, gradient: Tensor, weights: Tensor, lifts: Tensor) -> Tensor:
        return gradient * lifts

    def unscaled(self, weights: Tensor) -> tuple[dict[str, NDArray], NDArray]:
        dual = weights.flatten(1).cpu().numpy()
        centred = dual - dual.mean(axis=0)
        found = {name: self._scales[name] ** 2 * (each.T @ centred) for name, each in self._blocks.items()}
        return found, _intercept(self._blocks, found, self._intercept_variance * dual.sum(axis=0))


class Primal(Design):
    """For many samples, at a cost that is linear in their number. Z is held as it is."""

    def __init__(self, blocks: Blocks, scales: Mapping[str, float], like: Tensor) -> None:
        self._blocks, self._scales = blocks, scales
        self._names = sorted(blocks, key=lambda name: not sparse.issparse(blocks[name]))
        words, dense = _sparse_and_dense([scales[name] * blocks[name] for name in self._names])
        self._rows, self._columns = Bags.from_matrix(words, like), Bags.from_matrix(words.T, like)
        self._means = torch.from_numpy(words.mean(axis=0)).to(like)
        # Along their principal axes the dense inputs are uncorrelated, as `guess_step` takes all to be.
        self._axes = np.linalg.eigh((dense.T @ dense).astype(np.float64))[1].astype(dense.dtype)
        dense = np.insert(dense @ self._axes, len(self._axes), INTERCEPT_SCALE, axis=1)
        self._dense = torch.from_numpy(dense).to(like)
        spread = torch.from_numpy(words.power(2).sum(axis=0)).to(like) - len(dense) * self._means.square()
        self._squares = torch.cat([spread.clamp(min=0), self._dense.square().sum(0)])[:, None, None]
        self.size = len(self._squares)

    def gradient(self, of_lifts: Tensor) -> Tensor:
        flat = of_lifts.flatten(1)
        parts = [self._columns.times(flat - flat.mean(0)), self._dense.T @ flat]
        return torch.cat(parts).unflatten(1, of_lifts.shape[1:])

    def guess_step(self, gradient: Tensor, curvature: Tensor) -> tuple[Tensor, Tensor]:
        step = gradient / (self._squares * curvature).add_(1)
        of_sparse, of_dense = step.flatten(1).tensor_split([len(self._means)])
        lifts = torch.addmm(self._rows.times(of_sparse), self._dense, of_dense).sub_(self._means @ of_sparse)
        return step, lifts.unflatten(1, step.shape[1:])

    def products(self, gradient: Tensor, weights: Tensor, lifts: Tensor) -> Tensor:
        return gradient * weights

    def unscaled(self, weights: Tensor) -> tuple[dict[str, NDArray], NDArray]:
        of_sparse, of_dense, [last] = np.split(
            weights.flatten(1).cpu().numpy(), [len(self._means), self.size - 1]
        )
        ends = np.cumsum([self._blocks[name].shape[1] for name in self._names])
        parts = np.split(np.vstack([of_sparse, self._axes @ of_dense]), ends[:-1])
        found = {name: self._scales[name] * part for name, part in zip(self._names, parts, strict=True)}
        return found, _intercept(self._blocks, found, INTERCEPT_SCALE * last)


class Names(NamedTuple):
    """What the outputs' names say."""

    scores: NDArray  # samples × outputs
    likeness: NDArray  # of the names: their correlations

    def of(self, samples: Any) -> "Names":
        return self._replace(scores=self.scores[samples])


class Named(Design):
    """Another design, with one more weight, which all outputs share: on each sample's score for each output.

    That weight is the last row, repeated for every output. With `is_mixed`, outputs with like names also get
    like weights. That is worth most with few samples, and only the dual form has it.
    """

    ties_outputs = True

    def __init__(self, design: Design, names: Names, is_mixed: bool, like: Tensor) -> None:
        self._design, self.size = design, design.size + 1
        self._scores = torch.from_numpy(names.scores).to(like)[:, None]
        own = np.eye(names.scores.shape[1])
        mixing = (own + names.likeness) / 2 if is_mixed and isinstance(design, Dual) else own
        self._mixing = torch.from_numpy(mixing).to(like)

    def gradient(self, of_lifts: Tensor) -> Tensor:
        shared = (self._scores * of_lifts).sum((0, 2), keepdim=True).expand(1, *of_lifts.shape[1:])
        return torch.cat([self._design.gradient(of_lifts), shared])

    def guess_step(self, gradient: Tensor, curvature: Tensor) -> tuple[Tensor, Tensor]:
        step, lifts = self._design.guess_step(gradient[:-1], curvature)
        shared = gradient[-1:] / (1 + curvature * self._scores.square().sum())
        return torch.cat([step, shared]), lifts @ self._mixing + self._scores * shared

    def products(self, gradient: Tensor, weights: Tensor, lifts: Tensor) -> Tensor:
        others = self._design.products(gradient[:-1], weights[:-1], lifts - self._scores * weights[-1:])
        return torch.cat([others, gradient[-1:] * weights[-1:] / weights.shape[2]])

    def unscaled(self, weights: Tensor) -> tuple[dict[str, NDArray], NDArray]:
        found, intercept = self._design.unscaled(weights[:-1] @ self._mixing)
        return found | {NAMES: weights[-1:].flatten(1).cpu().numpy()}, intercept


def centred_kernel(*blocks: Any) -> NDArray:
    """The inner products of the samples, over all these blocks, about the mean sample."""
    words, dense = _sparse_and_dense(list(blocks))
    is_common = np.bincount(words.indices, minlength=words.shape[1]) > _COMMON * len(dense)
    rare, common = words[:, ~is_common], words[:, is_common].toarray()
    dense = np.hstack([dense, common - common.mean(axis=0)])
    kernel = (rare @ rare.T).toarray()
    kernel += (torch.from_numpy(dense) @ torch.from_numpy(dense).T).numpy()
    means = kernel.mean(axis=1)
    kernel -= means[:, None]
    kernel -= means - means.mean()
    return kernel


def _sparse_and_dense(blocks: list[Any]) -> tuple[sparse.csr_array, NDArray]:
    """The sparse blocks side by side, and the dense ones. The dense ones and full columns are centred."""
    nothing = np.empty((blocks[0].shape[0], 0), np.float32)
    words = sparse.hstack([sparse.csr_array(nothing), *filter(sparse.issparse, blocks)], format="csr")
    dense = np.hstack([nothing, *(each for each in blocks if not sparse.issparse(each))])
    dense -= dense.mean(axis=0)
    # Only a column that every row fills can lie so far from zero that its mean would drown its spread.
    is_full = np.bincount(words.indices, minlength=words.shape[1]) == len(dense)
    if is_full.any():
        words.data = words.data - np.where(is_full, words.mean(axis=0), 0)[words.indices]
    return words, dense


def _intercept(blocks: Blocks, weights: Mapping[str, NDArray], of_centred: NDArray) -> NDArray:
    return of_centred - sum(blocks[name].mean(axis=0) @ each for name, each in weights.items())
