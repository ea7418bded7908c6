"""The one training loop: EM-SGD, an epoch at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ldareg_core.nn.inputs import Bags, Samples
from ldareg_core.nn.likelihoods import Targets
from ldareg_core.nn.networks import SparseNetwork
from ldareg_core.nn.updates import Update
from ldareg_core.priors.correlated import CorrelatedLinear
from ldareg_core.priors.paper import L1Penalty, LDARegularizer, distance_from_uniform
from ldareg_core.threads import follow_load, sharing_cores

_ROWS_PER_PREDICTION = 4096
_Network = TypeVar("_Network", bound=SparseNetwork)


def resolve_device(device: str | torch.device) -> torch.device:
    if device == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        resolved = torch.device(device)
    except RuntimeError:
        raise ValueError(f"Unknown device {device!r}. Use 'auto', 'cpu', 'cuda' or 'cuda:1'.") from None
    if resolved.type == "cuda" and not torch.cuda.is_available():
        raise ValueError(f"device={device!r} needs a GPU, and torch finds none. Use device='auto'.")
    return resolved


@dataclass
class Trainer(Generic[_Network]):
    network: _Network
    update: Update
    prior: L1Penalty | None  # Gaussian priors are the optimiser's weight decay
    samples: Samples
    targets: Targets
    batch_size: int
    rng: np.random.Generator

    @property
    def steps_per_epoch(self) -> int:
        return -(-len(self.samples) // self.batch_size)

    def movement(self) -> dict[str, float]:
        """For the history: how far Θ is from uniform, or the root mean square of A."""
        if isinstance(self.prior, LDARegularizer):
            return {"movement": distance_from_uniform(self.prior.theta)}
        first = self.network.first
        if isinstance(first, CorrelatedLinear) and first.loadings.numel():
            return {"movement": float((first.basis_scale * first.loadings.detach()).square().mean().sqrt())}
        return {}

    def plan_epoch(self) -> tuple[NDArray, Targets, int]:
        """The order of the samples, their targets in that order, and the size of a batch."""
        order = self.rng.permutation(len(self.samples))
        # Even batches: a last one of a few samples would jolt the weights just before they are scored.
        return order, self.targets[order], -(-len(order) // self.steps_per_epoch)

    @sharing_cores()
    @torch.enable_grad()
    def run_epoch(self) -> float:
        """Train on every sample once. Returns the mean loss, without the penalty."""
        order, targets, size = self.plan_epoch()
        like = self.network.first.weight
        batches, targets = self.samples.batches(size, like, order), targets.to(like)
        with _without_denormals():
            logits = [self._step(bags, targets[rows]) for rows, bags in batches]
            self.update.settle(self.prior)
        loss = float(targets.loss(torch.cat(logits)))  # the epoch's only wait for a GPU
        if not np.isfinite(loss):
            raise FloatingPointError("The loss is no longer finite. Lower learning_rate or scale the inputs.")
        return loss

    def _step(self, bags: Bags, targets: Targets) -> Tensor:
        follow_load()
        bags = self.update.read(bags, self.prior)
        logits = self.network(bags)
        seen = logits.detach()
        self.update.step(bags, logits, targets.gradient(seen), self.prior)
        if self.prior is not None:
            if self.prior.is_due:
                self.update.settle(self.prior)
            self.prior.step()
        return seen


@contextmanager
def _without_denormals() -> Iterator[None]:
    """Adam's moments decay into denormal numbers, which many processors handle very slowly."""
    was_flushing = float(torch.tensor(1e-30) * 1e-10) == 0
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(was_flushing)


@contextmanager
def plain_torch() -> Iterator[None]:
    """A caller's autocast would change the results, and its inference mode would forbid gradients."""
    with (
        sharing_cores(),
        torch.inference_mode(False),
        torch.autocast("cpu", enabled=False),
        torch.autocast("cuda", enabled=False),
    ):
        yield


@plain_torch()
@torch.no_grad()
def predict_logits(network: SparseNetwork, samples: Samples) -> Tensor:
    """In float64 on the CPU."""
    parts = [torch.empty(0, network.n_outputs, dtype=torch.float64)]
    for _, bags in samples.batches(max(_ROWS_PER_PREDICTION // samples.n_steps, 1), network.first.weight):
        follow_load()
        parts.append(network.precise_logits(bags))
    return torch.cat(parts)
