"""The embedded topic model (Dieng, Ruiz and Blei 2020): φ_k = softmax(ρᵀα_k), with an amortised encoder."""

from collections.abc import Callable

import numpy as np
import torch
from scipy import sparse
from sklearn.preprocessing import normalize
from torch import Tensor

from ldareg_core.nn.devices import plain_torch
from ldareg_core.nn.inputs import Bags, Samples
from ldareg_core.topics.backends.chain import Chain
from ldareg_core.topics.knowledge import standardize_rows
from ldareg_core.topics.vectors import document_vectors

_DIMENSIONS, _HIDDEN, _BATCH, _RATE = 128, 256, 256, 0.01
_MIN_STEPS_PER_EPOCH = 20  # a small corpus gets smaller batches


def fit_etm(
    counts: sparse.csr_array, n_topics: int, n_iter: int, seed: int, report: Callable[[float], None]
) -> Chain:
    n_threads = torch.get_num_threads()
    torch.set_num_threads(1)  # or the order of sums would depend on the number of cores
    try:
        with plain_torch():
            return _fit(counts, n_topics, n_iter, seed, report)
    finally:
        torch.set_num_threads(n_threads)


def _fit(
    counts: sparse.csr_array, n_topics: int, n_iter: int, seed: int, report: Callable[[float], None]
) -> Chain:
    """Maximises the ELBO. The word vectors ρ start from the corpus's own, and are trained further."""
    counts = counts.astype(np.float32)
    generator, rng = torch.Generator().manual_seed(seed), np.random.default_rng(seed)

    def noise(*shape: int) -> Tensor:
        return torch.randn(shape, generator=generator, dtype=torch.float32)

    start = torch.from_numpy(standardize_rows(document_vectors(counts, _DIMENSIONS, seed)))
    # Each topic starts about a random document, which breaks the symmetry far sooner than noise does.
    exemplars = normalize(counts[rng.choice(counts.shape[0], n_topics, replace=False)] @ start.numpy())
    words, topics = 2 * start, 2 * torch.from_numpy(exemplars)  # ρᵀ, J×D; α, K×D
    first, second = noise(start.shape[1], _HIDDEN), noise(_HIDDEN, 2 * n_topics) / _HIDDEN
    first_bias, second_bias = torch.zeros_like(first[0]), torch.zeros_like(second[0])
    parameters = [p.requires_grad_() for p in (words, topics, first, second, first_bias, second_bias)]
    optimizer = torch.optim.Adam(parameters, lr=_RATE, fused=True)

    def negative_elbo(bags: Bags, kl_weight: float) -> Tensor:
        summary = torch.nn.functional.normalize(bags.times(start))
        mean, log_variance = ((summary @ first + first_bias).relu() @ second + second_bias).chunk(2, dim=1)
        theta = (mean + (log_variance / 2).exp() * noise(*mean.shape)).softmax(1)  # (batch, K)
        rows = torch.repeat_interleave(bags.offsets.diff())
        probabilities = (theta @ (topics @ words.T).softmax(1))[rows, bags.indices]
        kl = (mean.square() + log_variance.exp() - 1 - log_variance).sum() / 2
        return (kl_weight * kl - bags.values @ (probabilities + 1e-12).log()) / len(mean)

    batch_size = int(np.clip(counts.shape[0] // _MIN_STEPS_PER_EPOCH, 1, _BATCH))
    for epoch in range(1, n_iter + 1):
        for _, bags in Samples(counts).take(rng.permutation(counts.shape[0])).batches(batch_size, start):
            optimizer.zero_grad()
            # The KL term comes in over the first half; at full weight from the start, most topics go unused.
            negative_elbo(bags, min(2 * epoch / n_iter, 1.0)).backward()
            optimizer.step()
        report(epoch / n_iter)
    phi = (topics @ words.T).detach().double().softmax(1).numpy()
    return Chain(phi, np.full(n_topics, 1 / n_topics), is_counts=False)
