"""How each prior is trained: the paper's way for its own prior and baselines, ours for the correlated one."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from ldareg_core.nn.inputs import Samples
from ldareg_core.nn.likelihoods import Targets
from ldareg_core.nn.networks import Architecture, Network
from ldareg_core.nn.sparse import SparseLinear
from ldareg_core.nn.training import Trainer
from ldareg_core.nn.updates import Group, TorchUpdate, choose_update
from ldareg_core.priors.correlated import CorrelatedLinear
from ldareg_core.priors.evidence import PriorFit
from ldareg_core.priors.paper import L1Penalty, LDARegularizer

_PUBLISHED = {"learning_rate": 1e-3, "weight_decay": 1e-4}
DEFAULTS = {
    "correlated": {"strength": 1.0, "learning_rate": 0.03, "weight_decay": 0.0},
    "paper": {"strength": 1e-3, **_PUBLISHED},
    "l1": {"strength": 2e-6, **_PUBLISHED},
    "l2": {"strength": 1e-3, **_PUBLISHED},
}
# Later layers that grew freely would undo the prior on the first.
_LATER_LAYERS_PACE = 1 / 300
# In longer epochs than this the rate falls in proportion, or Adam's noise would outgrow the posterior's.
_CALM_STEPS = 50


@dataclass(frozen=True)
class Recipe:
    architecture: Architecture
    prior: str
    strength: float
    learning_rate: float
    weight_decay: float  # on every parameter but the first layer's weights
    batch_size: int = 128
    alpha: float = 1.0
    em_interval: int = 1
    warmup_epochs: int = 0
    dense: bool = False
    deferred: bool = True  # False keeps to torch's own Adam, as the dense update has to
    device: torch.device | str = "cpu"
    seed: int = 0

    def published(
        self,
        samples: Samples,
        targets: Targets,
        phi: NDArray | None = None,
        first: SparseLinear | None = None,
    ) -> Trainer:
        """§7.4: PyTorch's initialisation, and Adam with coupled weight decay."""
        if first is None:
            first = SparseLinear(samples.matrix.shape[1], self.architecture.n_neurons, dense=self.dense)
        network = self.architecture.build(first)
        network.start_as_published(torch.Generator().manual_seed(self.seed))
        first_decay = self.strength if self.prior == "l2" else 0.0
        trainer = self._trainer(
            network, samples, targets, first_decay, self.learning_rate, self.learning_rate
        )
        if self.prior == "l1":
            trainer.prior = L1Penalty(first.weight, self.strength)
        elif self.prior == "paper":
            assert phi is not None
            trainer.prior = LDARegularizer(
                first.weight,
                phi,
                self.strength,
                self.alpha,
                n_samples=len(samples),
                n_outputs=targets.n_terms,
                interval=self.em_interval,
                warmup_steps=self.warmup_epochs * trainer.steps_per_epoch,
                feature_axis=0,
            )
        return trainer

    def correlated(
        self, samples: Samples, targets: Targets, terms: Mapping[str, NDArray], prior: PriorFit
    ) -> Trainer:
        first = CorrelatedLinear(
            terms, samples.matrix.shape[1], self.architecture.n_neurons, dense=self.dense
        )
        first.set_prior(prior, samples)
        network = self.architecture.build(first)
        network.start_linear(torch.Generator().manual_seed(self.seed), targets.base_logits())
        first_decay = self.strength * prior.precision / (len(samples) * targets.n_terms)
        rate = self.learning_rate * min(1, _CALM_STEPS * self.batch_size / len(samples))
        trainer = self._trainer(network, samples, targets, first_decay, rate, rate * _LATER_LAYERS_PACE)
        trainer.samples = first.with_projection(samples)
        return trainer

    def _trainer(
        self,
        network: Network,
        samples: Samples,
        targets: Targets,
        first_decay: float,
        first_rate: float,
        later_rate: float,
    ) -> Trainer:
        parameters = dict(network.to(self.device).named_parameters())
        first = [parameters.pop(name) for name in ("first.weight", "first.loadings") if name in parameters]
        groups = [
            Group(first, first_rate, first_decay),
            Group(list(parameters.values()), later_rate, self.weight_decay),
        ]
        update = choose_update(network.first, groups) if self.deferred else TorchUpdate(groups)
        rng = np.random.default_rng(self.seed)
        return Trainer(network, update, None, samples, targets, self.batch_size, rng)
