"""Trains a student network on a teacher's mixtures, by the cross-entropy of the second paper's Eq. 1."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse

from ldareg_core.nn.inputs import Samples
from ldareg_core.nn.likelihoods import Softmax, Targets
from ldareg_core.nn.networks import SparseNetwork
from ldareg_core.nn.stopping import Fold, Limits, stop_early
from ldareg_core.nn.training import Trainer
from ldareg_core.nn.updates import Group, TorchUpdate
from ldareg_core.text.features import round_randomly
from ldareg_core.topics.model import Topics

SGD_RATES = (0.03, 0.1, 0.3, 1.0, 3.0)
_BATCH, _PATIENCE = 64, 8
_N_LESSONS, _ADAM_RATE = 6400, 0.05


class Taught(NamedTuple):
    network: SparseNetwork
    learning_rate: float
    history: list[dict[str, float]]


def teach_as_published(
    build: Callable[[], SparseNetwork],
    teacher: Topics,
    counts: sparse.csr_array,
    rates: Sequence[float],
    max_epochs: int,
    seed: int,
) -> Taught:
    """SGD on the real documents. They come shuffled; the first tenth choose the rate and the epoch."""
    cut = max(counts.shape[0] // 10, 1)
    validation, train = _labelled(teacher, counts[:cut]), _labelled(teacher, counts[cut:])
    candidates = []
    for rate in rates:
        network = build()
        update = TorchUpdate([Group(list(network.parameters()), rate)], optimizer=torch.optim.SGD)
        trainer = Trainer(network, update, None, *train, _BATCH, np.random.default_rng(seed))
        with suppress(FloatingPointError):
            fitted = stop_early([Fold(trainer, *validation)], Limits(max_epochs, _PATIENCE))
            loss = fitted.history[fitted.best_epoch - 1]["validation_loss"]
            candidates.append((loss, Taught(network, rate, fitted.history)))
    if not candidates:
        raise FloatingPointError("SGD diverged. Lower learning_rate.")
    return min(candidates, key=lambda candidate: candidate[0])[1]


def teach_unrolled(
    network: SparseNetwork,
    teacher: Topics,
    counts: sparse.csr_array,
    rate: float | None,
    n_epochs: int,
    seed: int,
) -> Taught:
    """Adam at a falling rate. The few parameters cannot overfit, so nothing is held out to stop on."""
    rng, rate = np.random.default_rng(seed), rate or _ADAM_RATE
    update = TorchUpdate([Group([p for p in network.parameters() if p.requires_grad], rate)])
    trainer = Trainer(network, update, None, *_labelled(teacher, vary(counts, _N_LESSONS, rng)), _BATCH, rng)
    history = []
    for epoch in range(n_epochs):
        update.set_pace((1 - epoch / n_epochs) ** 2)
        history.append({"epoch": epoch + 1, "train_loss": trainer.run_epoch()})
    return Taught(network, rate, history)


def vary(counts: sparse.csr_array, size: int, rng: np.random.Generator) -> sparse.csr_array:
    """Documents for the teacher to label: half are real, the others shortened, and some of those mixed."""
    first, second = (counts[rng.integers(counts.shape[0], size=size)] for _ in range(2))
    is_real = rng.random(size) < 0.5
    kept = np.where(is_real, 1, np.exp(rng.uniform(np.log(0.05), 0, size)))
    added = kept * rng.random(size) * (~is_real & (rng.random(size) < 0.3))
    return round_randomly(sparse.diags_array(kept) @ first + sparse.diags_array(added) @ second, rng)


def _labelled(teacher: Topics, counts: sparse.csr_array) -> tuple[Samples, Targets]:
    mixtures = torch.tensor(teacher.infer(counts), dtype=torch.float32)
    return Samples(counts), Targets(mixtures, torch.ones(len(mixtures), 1), Softmax())
