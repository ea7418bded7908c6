"""The one training loop: the paper's Algorithm 1, EM-SGD, an epoch at a time."""

import time
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ldareg_core.nn.devices import plain_torch, without_denormals
from ldareg_core.nn.inputs import Samples
from ldareg_core.nn.likelihoods import Targets
from ldareg_core.nn.networks import SparseNetwork
from ldareg_core.nn.updates import Update
from ldareg_core.threads import follow_load

if TYPE_CHECKING:
    from ldareg_core.priors.base import Prior

_ROWS_PER_PREDICTION = 4096


@dataclass
class Trainer:
    network: Any  # a `SparseNetwork`
    update: Update
    prior: "Prior | None"
    samples: Samples
    targets: Targets
    batch_size: int
    rng: np.random.Generator
    epoch_seconds: list[float] = field(default_factory=list)

    @plain_torch()
    def run_epoch(self) -> float:
        """Train on every sample once. Returns the mean loss, without the penalty."""
        started, like, all_logits = time.perf_counter(), self.network.first.weight, []
        order, targets, size = self.plan_epoch()
        targets = targets.to(like)
        with torch.enable_grad(), without_denormals():
            for rows, bags in self.samples.batches(size, like, order):
                follow_load()
                # The SGD step: down the gradient of the loss and the penalty together (Eq. 6).
                logits = self.update.forward(self.network, bags)
                all_logits.append(logits.detach())
                self.update.step(logits, targets[rows].gradient(all_logits[-1]))
                # The prior's own step. For the paper's prior that is EM, whenever it is due.
                if self.prior is not None:
                    with torch.no_grad():
                        self.prior.step()
            self.update.settle()
        loss = float(targets.loss(torch.cat(all_logits)))  # the epoch's only wait for a GPU
        if not np.isfinite(loss):
            raise FloatingPointError(
                "The loss is no longer finite. Lower learning_rate or strength, or scale the inputs."
            )
        self.epoch_seconds.append(time.perf_counter() - started)
        return loss

    def plan_epoch(self) -> tuple[NDArray, Targets, int]:
        """The order of the samples, their targets in that order, and the size of a batch."""
        order = self.rng.permutation(len(self.samples))
        # Even batches: a last one of a few samples would jolt the weights just before they are scored.
        return order, self.targets[order], -(-len(order) // self.steps_per_epoch)

    @property
    def steps_per_epoch(self) -> int:
        return -(-len(self.samples) // self.batch_size)

    @torch.no_grad()
    def progress(self) -> dict[str, float]:
        return {} if self.prior is None else {name: float(x) for name, x in self.prior.progress().items()}

    def learned(self) -> dict[str, NDArray]:
        tensors = {} if self.prior is None else self.prior.learned()
        return {
            name: torch.as_tensor(tensor).detach().cpu().numpy().copy() for name, tensor in tensors.items()
        }


@plain_torch()
@torch.no_grad()
def predict_logits(network: SparseNetwork, samples: Samples) -> Tensor:
    """In float64 on the CPU."""
    parts = [torch.empty(0, network.n_outputs, dtype=torch.float64)]
    for _, bags in samples.batches(max(_ROWS_PER_PREDICTION // samples.n_steps, 1), network.first.weight):
        follow_load()
        parts.append(network.precise_logits(bags))
    return torch.cat(parts)
