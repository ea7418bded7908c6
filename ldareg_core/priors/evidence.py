"""Learns how far to trust each kind of knowledge: its prior variance, by empirical Bayes.

A linear model with Gaussian priors is a Gaussian process whose kernel is a sum, with one part for each block
of inputs. Regressing the labels on that kernel gives their marginal likelihood, the evidence, in closed form.
No label is spent on validation.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, sparse
from scipy.linalg import blas
from scipy.special import expit

from ldareg_core.nn.design import Blocks, centred_kernel
from ldareg_core.text.splits import duplicate_ids

OWN_BLOCKS = ("words", "phrases")  # those that need no corpus
MAX_SAMPLES = 2000  # a few variances need no more
# The cost is cubic, so the samples are taken in independent groups. Many outputs mean rare labels, whose few
# examples should stay together.
_GROUP, _MANY_OUTPUTS, _LARGE_GROUP = 500, 8, 1000
_MIN_VARIANCE = 0.05  # for the words and the noise, as a share of the labels' variance
_USUAL_VARIANCE, _PULL = 0.2, 2.0  # each variance leans to this, as if so many weights had shown it
_CLEAR_EVIDENCE = 4.0  # nats; shuffled topics gain a few by chance
_SIGNAL = 100.0  # a trained neuron's prior variance per unit of signal-to-noise ratio
_MAX_ITERATIONS, _TOLERANCE = 30, 0.1


@dataclass(frozen=True)
class PriorFit:
    shares: dict[str, float]  # of the prior variance, for "words", "phrases" and each block of Ψ
    scales: dict[str, float]  # what each block's inputs are multiplied by to get that share
    precision: float  # of the Gaussian prior on a network's scaled parameters
    log_bayes_factor: float  # the labels' evidence for the corpus, in nats

    @property
    def trusts_corpus(self) -> bool:
        return self.log_bayes_factor > _CLEAR_EVIDENCE

    @property
    def corpus_share(self) -> float:
        return sum(share for name, share in self.shares.items() if name not in OWN_BLOCKS)

    @property
    def signal_to_noise(self) -> float:
        return 1 / (self.precision * _SIGNAL)

    def discounted(self, factor: float) -> "PriorFit":
        """With the corpus's variances lower by `factor`, against those of the words and phrases."""
        changes = {name: factor ** (0.5 if name in OWN_BLOCKS else -0.5) for name in self.shares}
        total = sum(self.shares[name] * change for name, change in changes.items())
        return replace(
            self,
            shares={name: self.shares[name] * change / total for name, change in changes.items()},
            scales={name: self.scales[name] * (change / total) ** 0.5 for name, change in changes.items()},
            precision=self.precision / total,
        )


def input_blocks(inputs: sparse.csr_array, terms: Mapping[str, NDArray]) -> dict[str, NDArray]:
    """N×J `inputs` as they are, and times each block of Ψ. Words past a block's last row are not in it."""
    return {"words": inputs} | {name: inputs[:, : len(block)] @ block for name, block in terms.items()}


def fit_prior(
    blocks: Blocks, targets: NDArray, rng: np.random.Generator, weights: NDArray | None = None
) -> PriorFit:
    """Learn the variances from the samples' `blocks`, of which "words" is the first, and N×C `targets`."""
    rows = np.arange(len(targets)) if weights is None else _trusted(targets, weights, rng)
    # A repeated text would pass for proof that the labels have no noise.
    rows = rows[np.unique(duplicate_ids(blocks["words"])[rows], return_index=True)[1]]
    rows = _subsample(rows, targets, rng)
    n_groups = -(-len(rows) // (_GROUP if targets.shape[1] < _MANY_OUTPUTS else _LARGE_GROUP))
    groups = np.array_split(rng.permutation(rows), n_groups) if n_groups > 1 else [rows]
    labels = [targets[group] - targets[group].mean(0) for group in groups]
    size = max(np.sqrt(np.square(np.vstack(labels)).mean()), 1e-12)
    labels = [(each / size).astype(np.float32) for each in labels]

    kernels = [
        np.array([centred_kernel(each[group]) for each in blocks.values()], np.float32) for group in groups
    ]
    spreads = sum(each.trace(axis1=1, axis2=2, dtype=float) for each in kernels) / len(rows)
    # These have rows of unit length. A handful of texts that hardly differ in one must not magnify it.
    spreads += np.isin(list(blocks), ("topics", "vectors")) / len(rows)
    inverse_spreads = np.divide(1, spreads, out=np.zeros_like(spreads), where=spreads > 1e-6)
    for each in kernels:
        each *= inverse_spreads[:, None, None].astype(np.float32)

    variances, noise, evidence = _maximize_evidence(kernels, labels)
    is_own, log_bayes_factor = np.isin(list(blocks), OWN_BLOCKS), 0.0
    if not is_own.all():
        alone, noise_alone, evidence_alone = _maximize_evidence([each[is_own] for each in kernels], labels)
        log_bayes_factor = evidence - evidence_alone
        trust = expit(log_bayes_factor)
        variances, noise = trust * variances, trust * noise + (1 - trust) * noise_alone
        variances[is_own] += (1 - trust) * alone
    variances[1:] *= inverse_spreads[1:] > 0  # a block that is alike for all samples can explain nothing
    shares = variances / variances.sum()
    return PriorFit(
        shares=dict(zip(blocks, shares.tolist(), strict=True)),
        scales=dict(zip(blocks, np.sqrt(shares * inverse_spreads).tolist(), strict=True)),
        precision=float(noise / variances.sum() / _SIGNAL),
        log_bayes_factor=log_bayes_factor,
    )


def _trusted(targets: NDArray, weights: NDArray, rng: np.random.Generator) -> NDArray:
    """The rows left when those that weigh far less than others with their label are sampled down."""
    if (weights == weights[0]).all():
        return np.arange(len(weights))
    label = np.unique(targets > 0.5, axis=0, return_inverse=True)[1].ravel()
    typical = np.bincount(label, weights**2) / np.bincount(label, weights).clip(min=1e-30)
    return np.flatnonzero(4 * weights > typical[label] * rng.spawn(1)[0].random(len(label)))


def _subsample(rows: NDArray, targets: NDArray, rng: np.random.Generator) -> NDArray:
    if len(rows) <= MAX_SAMPLES:
        return rows
    # Favour unusual labels, or a rare class could miss the sample altogether.
    surprise = np.sqrt(np.square(targets[rows] - targets[rows].mean(0)).sum(1), dtype=float) + 1e-6
    return np.sort(rng.choice(rows, MAX_SAMPLES, replace=False, p=surprise / surprise.sum()))


def _maximize_evidence(kernels: Sequence[NDArray], labels: Sequence[NDArray]) -> tuple[NDArray, float, float]:
    """The kernels' variances, the noise and the log evidence, by Newton's method on the logarithms."""
    variances, n_outputs = np.full(len(kernels[0]) + 1, 1 / (len(kernels[0]) + 1)), labels[0].shape[1]
    floors = np.r_[_MIN_VARIANCE, np.zeros(len(variances) - 2), _MIN_VARIANCE]
    pull = _PULL / 2
    for _ in range(_MAX_ITERATIONS):
        parts = [_evidence_of_group(*group, variances) for group in zip(kernels, labels, strict=True)]
        evidence, slopes, curvature = (np.sum(each, axis=0) for each in zip(*parts, strict=True))
        slopes += pull * (_USUAL_VARIANCE / variances - 1)
        curvature += np.diag(pull * np.maximum(_USUAL_VARIANCE / variances, 1))
        free = (variances > floors) | (slopes > 0)
        step = np.linalg.solve(curvature[np.ix_(free, free)], slopes[free])
        gain = step @ slopes[free] / 2
        variances[free] = np.maximum(
            variances[free] * np.exp(step / np.abs(step).max(initial=1)), floors[free]
        )
        if gain < _TOLERANCE * n_outputs**0.5:
            break
    return variances[:-1], float(variances[-1]), float(evidence)


def _evidence_of_group(
    kernels: NDArray, labels: NDArray, variances: NDArray
) -> tuple[float, NDArray, NDArray]:
    """The log evidence, with its slopes and rough curvature by the log variances, of which the noise is last.

    The noise's floor keeps the covariance well enough conditioned for single precision, at twice the speed.
    Every product goes through SciPy: NumPy has its own BLAS, whose threads would fight with these.
    """
    (n_samples, n_outputs), flat = labels.shape, kernels.reshape(len(kernels), -1)
    covariance = blas.sgemv(1.0, flat.T, variances[:-1])
    covariance[:: n_samples + 1] += variances[-1]
    # Symmetric, so its transpose is the same matrix in the order that LAPACK wants.
    factor = linalg.cholesky(covariance.reshape(n_samples, -1).T, overwrite_a=True, check_finite=False)
    log_size = np.log(factor.diagonal()).sum(dtype=float)
    half_inverse = linalg.lapack.spotri(factor, overwrite_c=True)[0]  # one triangle
    dual, diagonal = blas.ssymm(1.0, half_inverse, labels), half_inverse.diagonal()  # (N, C) and (N,)
    traces = blas.sgemv(2.0, flat.T, half_inverse.T.ravel(), trans=1)
    traces = np.append(traces - (flat[:, :: n_samples + 1] * diagonal).sum(axis=1), diagonal.sum())
    # What each kernel adds to the labels' fit.
    fits = blas.sgemm(1.0, flat.reshape(-1, n_samples).T, dual, trans_a=1).reshape(-1, *dual.shape)
    fits = np.concatenate([fits, dual[None]]) * variances[:, None, None].astype(np.float32)
    solved = blas.ssymm(1.0, half_inverse, np.hstack(list(fits))).reshape(n_samples, len(fits), n_outputs)
    return (
        -(dual * labels).sum(dtype=float) / 2 - n_outputs * log_size,
        ((fits * dual).sum(axis=(1, 2), dtype=float) - n_outputs * variances * traces) / 2,
        np.einsum("inc,njc->ij", fits, solved, optimize=True).astype(float) / 2,
    )
