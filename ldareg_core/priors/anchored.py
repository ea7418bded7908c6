"""The paper's prior from a start in which each neuron already has a topic of its own."""

from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ldareg_core.checks import check_choice, check_integer
from ldareg_core.nn.fitting import Data, Job
from ldareg_core.nn.networks import Network
from ldareg_core.nn.training import Trainer
from ldareg_core.priors.paper import PaperPrior
from ldareg_core.priors.posterior import solve
from ldareg_core.topics.split import REMAINDER, split_by_topic

_ANCHOR = 0.99  # of a neuron's first θ. EM could never raise a share of exactly 0.


class AnchoredPrior(PaperPrior):
    """As published, Θ starts uniform. Here each neuron's θ starts on one topic.

    Attributes:
        origin: "held" deals out the largest topics, to neurons with the usual random weights. "neurons"
            starts the weights as the default model's topic neurons, and needs an MLP with one layer.
        hold_epochs: the first epochs, in which Θ is not updated.
    """

    origin = "held"
    hold_epochs = 20
    fast_form = PaperPrior.fast_form  # the penalty is the same

    def start(self) -> None:
        super().start()
        assert self.topics is not None
        sizes = self.topics.largest_chain.tree.sizes
        self._anchor(np.resize(np.argsort(-sizes, kind="stable"), len(self.theta)))

    @property
    def is_em_due(self) -> bool:
        return self.n_steps >= self.hold_epochs * self.steps_per_epoch and super().is_em_due

    def check(self, has_topics: bool) -> None:
        super().check(has_topics)
        check_choice("origin", self.origin, ("held", "neurons"))
        check_integer("hold_epochs", self.hold_epochs, minimum=0)

    def trainer(self, job: Job, data: Data) -> Trainer:
        if self.origin == "held":
            return super().trainer(job, data)
        network = job.architecture.build(self.first_layer(job))
        network.start_as_published(torch.Generator().manual_seed(job.seed))
        topics = _start_as_topic_neurons(network, replace(job, data=data, splits=(), validation=None))
        prior = self.attached(network.to(job.device).first, job, data)
        prior._anchor(topics)
        return job.trainer(network, prior, data, job.learning_rate, job.learning_rate)

    def _anchor(self, topics: NDArray) -> None:
        """Of the first neurons, by position in the finest level."""
        n_topics = self.theta.shape[1]
        own: Tensor = torch.from_numpy(np.eye(n_topics)[topics]).to(self.theta.dtype).to(self.theta.device)
        self.theta[: len(topics)] = _ANCHOR * own + (1 - _ANCHOR) / n_topics
        self.update_rates()


@torch.no_grad()
def _start_as_topic_neurons(network: Network, job: Job) -> NDArray:
    """Set the network to about the default model of the job's data, and return its topic neurons' topics."""
    shape, topics, matrix = job.architecture, job.topics, job.data[0].matrix
    if (shape.kind, shape.n_layers) != ("mlp", 1) or shape.hidden_size <= shape.n_outputs or topics is None:
        raise ValueError("origin='neurons' needs an MLP with one layer, and more neurons than outputs.")
    linear, finest = solve(replace(job, device="cpu"), topics.basis, 1.0).network.first, topics.largest_chain
    shares = np.pad(finest.tree.shares(), ((0, shape.n_features - len(topics.vocabulary)), (0, 0)))
    rates, n_neurons = (matrix != 0).mean(axis=0), shape.hidden_size - shape.n_outputs
    ids, values = np.arange(finest.n_topics), np.ones_like(rates)
    layer = split_by_topic(linear.weight.numpy(), shares, ids, rates, values, n_neurons)
    n_set, head = len(layer.topics), network.head
    network.first.weight[:, :n_set], network.first.bias[:n_set] = torch.from_numpy(layer.weight), 0
    head.weight.zero_()[:, :n_set] = 4 * torch.from_numpy(layer.head.T)  # a sigmoid's slope is 1/4
    head.bias.copy_(linear.bias - head.weight.sum(1) / 2)
    return layer.topics[layer.topics != REMAINDER]
