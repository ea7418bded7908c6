"""Learns how far to trust the corpus: each term's prior variance, by empirical Bayes.

Near its start the network is linear, so its prior is a Gaussian process whose kernel is a sum: one part
for the words' own weights and one for each block of Ψ. Regressing the labels on that kernel gives their
marginal likelihood, the evidence, in closed form. No label is spent on validation.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, sparse
from scipy.linalg import blas
from scipy.special import expit

from ldareg_core.text.splits import duplicate_ids
from ldareg_core.threads import idle_cores_for_all

MAX_SAMPLES = 1500  # the cost is cubic, and a few variances need no more
_MIN_VARIANCE = 0.05  # for the words and the noise, as a share of the labels' variance
_DOUBT = 4.0  # prior log odds against the corpus: shuffled topics gain a few nats by chance
_SIGNAL = 100.0  # a neuron's prior variance per unit of signal-to-noise ratio
_MAX_ITERATIONS, _TOLERANCE = 30, 0.02


@dataclass(frozen=True)
class PriorFit:
    shares: dict[str, float]  # of the prior variance, for "words" and each block of Ψ
    scales: dict[str, float]  # what each term's inputs are multiplied by to get that share
    precision: float  # of the Gaussian prior on the scaled parameters
    log_bayes_factor: float  # the labels' evidence for the corpus, in nats

    @property
    def trusts_corpus(self) -> bool:
        return self.log_bayes_factor > _DOUBT


def fit_prior(
    inputs: sparse.csr_array,
    terms: Mapping[str, NDArray],
    targets: NDArray,
    rng: np.random.Generator,
    weights: NDArray | None = None,
) -> PriorFit:
    """Learn the variances from N×J `inputs` and N×C `targets` of zeros and ones."""
    rows = np.arange(len(targets)) if weights is None else _trusted(targets, weights, rng)
    # A repeated text would pass for proof that the labels have no noise.
    rows = rows[np.unique(duplicate_ids(inputs)[rows], return_index=True)[1]]
    chosen = _subsample(rows, targets, rng)
    inputs = inputs[chosen].astype(np.float64)
    labels = targets[chosen] - targets[chosen].mean(0, dtype=np.float64)
    labels /= max(np.sqrt(np.square(labels).mean()), 1e-12)

    kernels = {"words": (inputs @ inputs.T).toarray()}
    for name, block in terms.items():
        projected = inputs @ block
        kernels[name] = projected @ projected.T
    kernels = {name: k - k.mean(0) - k.mean(1, keepdims=True) + k.mean() for name, k in kernels.items()}
    spreads = np.array([max(float(kernel.diagonal().mean()), 0.0) for kernel in kernels.values()])
    inverse_spreads = np.divide(1, spreads, out=np.zeros_like(spreads), where=spreads > 1e-9)
    stacked = np.stack(list(kernels.values())) * inverse_spreads[:, None, None]

    variances, noise, evidence = _maximize_evidence(stacked, labels)
    log_bayes_factor = 0.0
    if terms:
        alone, noise_alone, evidence_alone = _maximize_evidence(stacked[:1], labels)
        log_bayes_factor = evidence - evidence_alone
        trust = expit(log_bayes_factor - _DOUBT)
        variances = trust * variances + (1 - trust) * np.pad(alone, (0, len(terms)))
        noise = trust * noise + (1 - trust) * noise_alone
    shares = variances / variances.sum()
    return PriorFit(
        shares=dict(zip(kernels, shares.tolist(), strict=True)),
        scales=dict(zip(kernels, np.sqrt(shares * inverse_spreads).tolist(), strict=True)),
        precision=float(noise / variances.sum() / _SIGNAL),
        log_bayes_factor=log_bayes_factor,
    )


def _trusted(targets: NDArray, weights: NDArray, rng: np.random.Generator) -> NDArray:
    """The rows left when those that weigh far less than others with their label are sampled down."""
    label = np.unique(targets, axis=0, return_inverse=True)[1].ravel()
    typical = np.bincount(label, weights**2) / np.bincount(label, weights).clip(min=1e-30)
    return np.flatnonzero(4 * weights > typical[label] * rng.spawn(1)[0].random(len(label)))


def _subsample(rows: NDArray, targets: NDArray, rng: np.random.Generator) -> NDArray:
    if len(rows) <= MAX_SAMPLES:
        return rows
    # Favour unusual labels, or a rare class could miss the sample altogether.
    surprise = np.sqrt(np.square(targets[rows] - targets[rows].mean(0)).sum(1)) + 1e-6
    return np.sort(rng.choice(rows, MAX_SAMPLES, replace=False, p=surprise / surprise.sum()))


@idle_cores_for_all()
def _maximize_evidence(kernels: NDArray, labels: NDArray) -> tuple[NDArray, float, float]:
    """MacKay's fixed point for the kernels' variances and the noise. Returns both and the log evidence.

    The noise's floor keeps the covariance well enough conditioned for single precision, at twice the speed.
    Every product goes through SciPy: NumPy has its own BLAS, whose threads would fight with these.
    """
    (n_samples, n_outputs), flat = labels.shape, kernels.astype(np.float32).reshape(len(kernels), -1)
    variances, labels = np.full(len(kernels), 1 / (len(kernels) + 1)), labels.astype(np.float32)
    noise, evidence = float(variances[0]), -np.inf
    for _ in range(_MAX_ITERATIONS):
        covariance = blas.sgemv(1.0, flat.T, variances)
        covariance[:: n_samples + 1] += noise
        # Symmetric, so its transpose is the same matrix in the order that LAPACK wants.
        factor = linalg.cholesky(covariance.reshape(n_samples, -1).T, overwrite_a=True, check_finite=False)
        dual = linalg.cho_solve((factor, False), labels, check_finite=False)  # (N, C)
        previous = evidence
        evidence = -(dual * labels).sum(dtype=float) / 2 - n_outputs * np.log(factor.diagonal()).sum(
            dtype=float
        )
        half_inverse = linalg.lapack.spotri(factor, overwrite_c=True)[0]  # one triangle
        diagonal = half_inverse.diagonal()
        expected = blas.sgemv(2.0, flat.T, half_inverse.T.ravel(), trans=1)
        expected -= (flat[:, :: n_samples + 1] * diagonal).sum(axis=1)
        pulled = blas.sgemm(1.0, flat.reshape(-1, n_samples).T, dual, trans_a=1)
        explained = (pulled.reshape(-1, *dual.shape) * dual).sum(axis=(1, 2), dtype=float) / n_outputs
        variances = variances * np.maximum(explained / np.maximum(expected, 1e-12), 0)
        variances[0] = max(variances[0], _MIN_VARIANCE)
        noise = max(noise * float(np.square(dual).sum() / n_outputs / diagonal.sum()), _MIN_VARIANCE)
        if abs(evidence - previous) < _TOLERANCE * n_outputs**0.5:
            break
    return variances, noise, float(evidence)
