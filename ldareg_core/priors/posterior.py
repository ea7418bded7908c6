"""The default model, solved for and not trained: a linear model, at the mode of its posterior."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import gen_batches
from torch import Tensor

from ldareg_core.nn.calibration import Calibration, calibrate, unseen_labels
from ldareg_core.nn.design import Blocks, Design, Named, Names, design_for
from ldareg_core.nn.fitting import Job, Split
from ldareg_core.nn.likelihoods import Gaussian, Softmax, Targets
from ldareg_core.nn.newton import Mode, find_mode, held_out_modes
from ldareg_core.nn.sparse import SparseLinear
from ldareg_core.nn.stopping import Fitted, Omission
from ldareg_core.priors.evidence import OWN_BLOCKS, PriorFit, fit_prior, input_blocks

_SIGNAL = 0.6  # the logits' prior variance, per unit of the regression's signal-to-noise ratio and curvature
_RATE_TRUST = 0.7  # of the classes' log frequencies, which a few labels estimate badly
_WEAKEST = 1e-3  # strength; with no prior at all, the weights would grow without end
# From this many labels on, held-out ones can tell whether the evidence has overrated the corpus.
_MANY_LABELS, _CORPUS_DISCOUNTS = 2000, (4.0, 16.0, 64.0)
_TIE = 1.0075  # in loss. A tie goes against the corpus, since the model has more labels than a fold.

_CELLS_AT_A_TIME = 20_000_000
Weights = tuple[dict[str, NDArray], NDArray]  # for each block, and the bias


class Solution(NamedTuple):
    variances: PriorFit
    weights: dict[str, NDArray]  # for each block
    bias: NDArray
    base: Tensor  # the logits of the base rates
    history: list[dict[str, float]]
    # The same model from the labels that each of these splits leaves in; their columns follow each other.
    without: Callable[[Sequence[Omission]], Weights]
    held_out_logits: Tensor | None = None
    held_out_loss: float = np.inf


class Inputs:
    """A matrix of features as blocks: its words, its phrases, and its words times each block of Ψ."""

    def __init__(self, matrix: sparse.csr_array, terms: Mapping[str, NDArray], n_words: int) -> None:
        # A feature that no text has keeps an own weight of zero.
        self._columns = np.union1d(matrix.indices, [0])
        self._terms, self._n_features, self._n_words = terms, matrix.shape[1], n_words
        self.blocks = self.blocks_of(matrix)

    def blocks_of(self, matrix: sparse.csr_array) -> dict[str, Any]:
        words, phrases = np.split(self._columns, [np.searchsorted(self._columns, self._n_words)])
        blocks = input_blocks(matrix, self._terms) | {"words": matrix[:, words]}
        return blocks | ({"phrases": matrix[:, phrases]} if self._n_features > self._n_words else {})

    def fitted(self, job: Job, found: Solution) -> Fitted:
        """The blocks' weights, folded into one layer."""
        first = SparseLinear(self._n_features, len(found.bias))
        weight = np.zeros(first.weight.shape, np.float32)
        weight[self._columns] = np.vstack([found.weights[name] for name in OWN_BLOCKS if name in self.blocks])
        for name, block in self._terms.items():
            weight[: len(block)] += block @ found.weights[name]
        first.load_state_dict({"weight": torch.from_numpy(weight), "bias": torch.from_numpy(found.bias)})
        network = replace(job.architecture, kind="linear").build(first.to(job.device))
        learned = {"loadings": np.vstack([weight[:0], *(found.weights[name] for name in self._terms)]).T}
        fitted = Fitted(network, found.history, len(found.history), learned, found.variances)
        return replace(fitted, held_out_logits=found.held_out_logits, refit=partial(self._refit, found))

    def _refit(
        self, found: Solution, omissions: Sequence[Omission], others: sparse.csr_array
    ) -> list[tuple[NDArray, NDArray]]:
        theirs, n_outputs, parts = self.blocks_of(others), len(found.bias), []
        size = max(len(self._columns), 4 * self.blocks["words"].shape[0]) * n_outputs
        for batch in gen_batches(len(omissions), max(_CELLS_AT_A_TIME // size, 1)):
            weights, bias = found.without(omissions[batch])
            of_others = product(theirs, weights) + bias
            for n, (_, scored, _) in enumerate(omissions[batch]):
                own, columns = rows_of(self.blocks, scored), slice(n * n_outputs, (n + 1) * n_outputs)
                parts.append((product(own, weights, columns) + bias[columns], of_others[:, columns]))
        return parts


def rows_of(blocks: Blocks, rows: Any) -> dict[str, Any]:
    return {name: block[rows] for name, block in blocks.items()}


def product(blocks: Blocks, weights: Mapping[str, NDArray], columns: slice = slice(None)) -> Any:
    return sum(block @ weights[name][:, columns] for name, block in blocks.items())


def solve(job: Job, terms: Mapping[str, NDArray], strength: float) -> Fitted:
    inputs = Inputs(with_validation(job)[0], terms, len(job.vocabulary))
    return inputs.fitted(job, best_solution(job, inputs.blocks, strength))


def best_solution(
    job: Job, blocks: Blocks, strength: float, names: Names | None = None, keeps_folds: bool = False
) -> Solution:
    """Learn the variances, find the mode under them, and calibrate it on labels that it has not seen.

    With `keeps_folds`, the weights' columns go on with those that each split's training rows would give.
    """
    _, targets, splits = with_validation(job)
    rng, weights = np.random.default_rng(job.seed), targets.weights.mean(1).numpy()
    variances = fit_prior(blocks, targets.values.numpy(), rng, weights)
    like = torch.empty(0, dtype=torch.float32, device=job.device)
    problem = Problem(
        blocks, targets, splits, job.held_out(), max(strength, _WEAKEST), like, names, keeps_folds
    )
    best = problem.solution(variances)
    lowest, has_corpus = best.held_out_loss, set(blocks) - set(OWN_BLOCKS)
    for discount in _CORPUS_DISCOUNTS if has_corpus and splits and len(targets) >= _MANY_LABELS else ():
        if not (other := problem.solution(variances.discounted(discount))).held_out_loss < lowest * _TIE:
            break
        best, lowest = other, min(lowest, other.held_out_loss)
    return best


@dataclass
class Problem:
    blocks: Blocks
    targets: Targets
    splits: Sequence[Split]
    held_out: Targets  # the splits' scored rows
    strength: float
    like: Tensor
    names: Names | None = None
    keeps_folds: bool = False

    def __post_init__(self) -> None:
        likelihood = self.targets.likelihood
        self._is_softmax = isinstance(likelihood, Softmax)
        self.base = self.targets.base_logits().float()
        self._rates = likelihood.mean(self.base)
        self._curvature = float(likelihood.variance(self._rates).mean())
        self.base *= _RATE_TRUST if self._is_softmax else 1

    def scales(self, variances: PriorFit) -> dict[str, float]:
        """Each block's prior standard deviation, in logits. The loss's curvature stands for 1 / noise."""
        signal = _SIGNAL * variances.signal_to_noise / (self._curvature * self.strength)
        return {name: scale * signal**0.5 for name, scale in variances.scales.items()}

    def design(self, variances: PriorFit) -> Design:
        design = design_for(self.blocks, self.scales(variances), self._curvature, self.like)
        return design if self.names is None else Named(design, self.names, self._is_softmax, self.like)

    def solution(self, variances: PriorFit) -> Solution:
        design = self.design(variances)
        mode, whole, lifts = self._mode(design, self.targets, self.base)
        history = [{"epoch": step, "train_loss": loss} for step, loss in enumerate(whole.losses, 1)]
        candidates: list[Any] = [] if lifts is None else [(mode, lifts, None)]
        if lifts is not None and len(self.base) > 2:
            # The mode heeds only the texts near each boundary, and a regression heeds all. With many
            # classes, their mean often predicts better than either.
            regression, _, its_lifts = self._mode(design, self._as_regression(), 0 * self.base)
            axis = None if self._is_softmax else 0
            ratio = lifts.norm(dim=axis) / its_lifts.norm(dim=axis).clamp(min=1e-12)
            candidates.append(
                ((mode + regression * ratio.to(mode)) / 2, (lifts + its_lifts * ratio) / 2, ratio)
            )

        lowest, logits, calibration, ratio = np.inf, None, Calibration(), None
        if self.splits:
            is_unseen = unseen_labels(self.targets, self.splits)
            for its_mode, lifts, its_ratio in candidates:
                its_calibration = calibrate(
                    lifts := lifts.masked_fill(is_unseen, 0), self.base, self.held_out
                )
                its_logits = its_calibration.apply(self.base + lifts, self.base)
                if (loss := float(self.held_out.loss(its_logits))) < lowest:
                    lowest, logits, mode, calibration, ratio = (
                        loss,
                        its_logits,
                        its_mode,
                        its_calibration,
                        its_ratio,
                    )
            history[-1]["validation_loss"] = lowest
        without = partial(self._without, design, whole, calibration, ratio)
        return Solution(
            variances, *self._weights(design, calibration, mode), self.base, history, without, logits, lowest
        )

    def _weights(self, design: Design, calibration: Calibration, mode: Tensor) -> Weights:
        weights, intercept = design.unscaled(mode * calibration.stretch)
        return weights, np.resize(self.base.numpy(), len(intercept)) + intercept + calibration.shift

    def _without(
        self,
        design: Design,
        whole: Mode,
        calibration: Calibration,
        ratio: Tensor | None,
        omissions: Sequence[Omission],
    ) -> Weights:
        """Solved to the end: the one step of `held_out_modes` would leave a trace of the omitted labels."""
        trusts, base = np.ones((len(self.targets), len(omissions)), np.float32), self.base.to(self.like)
        for n, omission in enumerate(omissions):
            trusts[omission.omitted, n] = 0
        mode = find_mode(design, self.targets.to(self.like), base, trusts, start=whole).weights
        if ratio is not None:
            regression = find_mode(design, self._as_regression().to(self.like), 0 * base, trusts).weights
            mode = (mode + regression * ratio.to(mode)) / 2
        return self._weights(design, calibration, mode)

    def _mode(self, design: Design, targets: Targets, base: Tensor) -> tuple[Tensor, Mode, Any]:
        """With the mode as it was found, and the held-out rows' logits less `base`."""
        targets, base = targets.to(self.like), base.to(self.like)
        mode = find_mode(design, targets, base)
        if not self.splits:
            return mode.weights, mode, None
        of_folds, lifts = held_out_modes(design, targets, base, mode, self.splits)
        return (
            torch.cat([mode.weights, of_folds], 1) if self.keeps_folds else mode.weights,
            mode,
            lifts,
        )

    def _as_regression(self) -> Targets:
        """The loss's quadratic approximation at the base rates."""
        lifts = (self.targets.values - self._rates) / self._curvature
        return Targets(lifts, self.targets.weights * self._curvature, Gaussian())


def with_validation(job: Job) -> tuple[sparse.csr_array, Targets, Sequence[Split]]:
    """The user's validation data joins the rest with a weight of zero, as the scored rows of one split."""
    samples, targets = job.data
    if job.validation is None:
        return samples.matrix, targets, job.splits
    others, held_out = job.validation
    joined = Targets.join([targets, replace(held_out, weights=0 * held_out.weights)])
    split = np.arange(len(targets)), np.arange(len(targets), len(joined))
    return sparse.vstack([samples.matrix, others.matrix], format="csr"), joined, [split]
