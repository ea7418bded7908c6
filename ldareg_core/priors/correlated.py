"""The default prior, under which words that keep the same company have like weights.

The first layer is W = R + AΨᵀ. Ψ describes each word by its topics and vectors, A holds each neuron's
loadings on those, and R what is particular to a word. R and A have Gaussian priors, whose variances are
learned. The MLP is solved for. An LSTM, or a network under a subclass of this prior, is trained.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ldareg_core.nn.fast.deferred import FastForm
from ldareg_core.nn.fitting import Data, Job, refit_calibrated
from ldareg_core.nn.networks import Network
from ldareg_core.nn.sparse import SparseLinear
from ldareg_core.nn.stopping import Fitted, Limits
from ldareg_core.nn.training import Trainer
from ldareg_core.priors.base import Prior
from ldareg_core.priors.correlated_layer import CorrelatedLinear
from ldareg_core.priors.evidence import PriorFit, fit_prior, input_blocks
from ldareg_core.priors.posterior import solve
from ldareg_core.priors.teacher import teach
from ldareg_core.topics.knowledge import basis_terms, padded

# Later layers that grew freely would undo the prior on the first.
_LATER_LAYERS_PACE = 1 / 300
# In longer epochs than this the rate falls in proportion, or Adam's noise would outgrow the posterior's.
_CALM_STEPS = 50


class CorrelatedPrior(Prior):
    """Learns from the labels how far to trust each kind of knowledge about words, and trains under that.

    Attributes:
        strength: a multiple of the learned strength.
        terms: the names of the knowledge to use, and "phrases"; None for all.
    """

    strength = 1.0
    learning_rate = 0.03
    weight_decay = 0.0
    weighting = "tfidf"
    without_corpus: ClassVar[dict[str, Any]] = {"terms": ("phrases",)}
    terms: Collection[str] | None = None

    layer: CorrelatedLinear
    decay: float

    @property
    def weight(self) -> Tensor:
        return self.layer.folded_weight().T

    def penalty(self) -> Tensor:
        return self.decay / 2 * self.layer.squared_norm()

    def fast_form(self) -> FastForm:
        return FastForm(l2=self.decay)

    def progress(self) -> dict[str, float]:
        """The root mean square of A."""
        loadings = self.layer.basis_scale * self.layer.loadings.detach()
        return {"movement": float(loadings.square().mean().sqrt())} if loadings.numel() else {}

    def check(self, has_topics: bool) -> None:
        super().check(has_topics)
        if not has_topics and (self.terms is None or set(self._named) - {"phrases"}):
            raise ValueError("The default prior needs topics. Pass fit_topics(corpus), or use prior='l2'.")

    def is_solved(self, network: str) -> bool:
        return network == "mlp" and type(self) is CorrelatedPrior

    def reads(self, term: str, network: str) -> bool:
        return self.is_solved(network) and (self.terms is None or term in self._named)

    @property
    def _named(self) -> Collection[str]:
        return [self.terms] if isinstance(self.terms, str) else () if self.terms is None else self.terms

    def train(self, job: Job) -> Fitted:
        """A network learns the variances, chooses its epoch and calibration on folds, then refits."""
        terms = {} if job.topics is None else basis_terms(job.topics, self.terms)
        if self.is_solved(job.architecture.kind):
            return (solve if job.lesson is None else teach)(job, terms, self.strength)
        terms = padded(terms, len(job.vocabulary))
        # A subclass's penalty may move any word's weights.
        is_plain = type(self) is CorrelatedPrior
        job, columns = _on_labelled_words(job) if is_plain else (job, np.arange(len(job.vocabulary)))
        used_terms, (samples, targets) = {name: block[columns] for name, block in terms.items()}, job.data
        rng, weights = np.random.default_rng(job.seed), targets.weights.mean(1).numpy()
        variances = fit_prior(
            input_blocks(samples.totals(), used_terms), targets.values.numpy(), rng, weights
        )
        start = partial(self.linear_trainer, job, used_terms, variances)
        n_folds = 2 if job.architecture.kind == "lstm" else len(job.splits)  # an LSTM costs ten times as much
        fitted = refit_calibrated(job, start, _limits(job.steps_per_epoch(job.data)), n_folds)
        fitted.variances = variances
        fitted.learned["loadings"] = _fold_first_layer(fitted.network, terms, columns)
        return fitted

    def linear_trainer(
        self, job: Job, terms: Mapping[str, NDArray], variances: PriorFit, data: Data
    ) -> Trainer:
        """The network starts as the linear model for which the variances were learned."""
        (samples, targets), shape = data, replace(job.architecture, sum_steps=True)
        layer = CorrelatedLinear(terms, samples.matrix.shape[1], shape.n_neurons, dense=job.dense)
        layer.set_prior(variances, samples)
        network = shape.build(layer)
        network.start_linear(torch.Generator().manual_seed(job.seed), targets.base_logits())
        prior = self.attached(network.to(job.device).first, job, data)
        prior.decay = self.strength * variances.precision / (len(targets) * targets.n_terms)
        rate = job.learning_rate * min(1, _CALM_STEPS * job.batch_size / len(samples))
        data = layer.with_projection(samples), targets
        return job.trainer(network, prior, data, rate, rate * _LATER_LAYERS_PACE)


def _limits(steps_per_epoch: int) -> Limits:
    """Progress goes by steps, and an epoch of few labels has only one or two."""

    def epochs(steps: int, at_least: int) -> int:
        return max(-(-steps // steps_per_epoch), at_least)

    # Before 60 steps, a dip in the loss is noise.
    return Limits(max_epochs=epochs(500, 10), patience=epochs(60, 3), min_epochs=epochs(60, 1))


def _on_labelled_words(job: Job) -> tuple[Job, NDArray]:
    """R stays zero for a word that no labelled text has, so training can leave that word out."""
    parts = [job.data] if job.validation is None else [job.data, job.validation]
    columns = np.unique(np.concatenate([[0], *(samples.matrix.indices for samples, _ in parts)]))
    data, *validation = [(replace(x, matrix=x.matrix[:, columns]), targets) for x, targets in parts]
    return replace(job, data=data, validation=next(iter(validation), None)), columns


@torch.no_grad()
def _fold_first_layer(network: Network, terms: Mapping[str, NDArray], columns: NDArray) -> NDArray:
    """Replace the first layer by W = R + AΨᵀ over all words, and return A."""
    assert isinstance(network.first, CorrelatedLinear)
    residual, loadings, bias = (part.cpu() for part in network.first.unfolded())
    folded = SparseLinear(network.architecture.n_features, len(bias))
    sizes = list(network.first.term_sizes.values())
    for block, rows in zip(terms.values(), loadings.split(sizes or 1), strict=False):
        folded.weight.addmm_(torch.from_numpy(block).to(rows), rows)
    folded.weight[columns] += residual
    folded.bias.copy_(bias)
    network.first = folded.to(network.head.weight.device)
    return loadings.T.numpy()
