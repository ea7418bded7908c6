"""`Prior`: the interface of all priors, and the paper's way of training a network under one."""

import inspect
from collections.abc import Sequence
from copy import deepcopy
from functools import cached_property, partial
from itertools import chain
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from ldareg_core.checks import check_choice, check_number
from ldareg_core.nn.fitting import Data, Job, keep_best_epoch
from ldareg_core.nn.sparse import SparseLinear
from ldareg_core.nn.stopping import Fitted, Limits
from ldareg_core.nn.training import Trainer

if TYPE_CHECKING:
    from ldareg_core.topics.model import Topics

PAPER_EPOCHS = 600
_NOT_THE_USERS = ("ldareg_core.", "builtins")


class Prior:
    """A penalty on the first layer's weights. Subclass it and write `penalty`; the rest is optional.

        class GroupLasso(Prior):
            strength = 1e-4

            def penalty(self):
                return self.strength * self.weight.norm(dim=0).sum()

        LDARegClassifier(topics, prior=GroupLasso(strength=1e-3))

    A class attribute is a setting, which the constructor takes by name. Each network that is trained gets its
    own copy of the prior, in which the attributes below are set.

    Attributes:
        weight: W, with a row per neuron and a column per word.
        phi: Φ, with a row per topic and the same columns, on the same device. No word's probability is zero.
        vocabulary, topics: the words of those columns, and the classifier's `Topics`.
        n_samples, n_outputs: N, the texts that are trained on, and C, the terms that the loss averages per
            text.
    """

    # The classifier takes these where its own are None.
    strength: Any = 1e-3
    learning_rate = 1e-3
    weight_decay = 1e-4
    weighting = "counts"
    # The classifier's settings for a like model that has no corpus, to compare with.
    without_corpus: ClassVar[dict[str, Any]] = {"prior": "l1"}

    layer: SparseLinear
    vocabulary: Sequence[str]
    topics: "Topics | None"
    n_samples: Any
    n_outputs: int
    steps_per_epoch: int

    def __init__(self, **settings: Any) -> None:
        self.set_params(**settings)

    def start(self) -> None:
        """Before training. Its tensors go to the weights' device; its parameters and modules are trained."""

    def penalty(self) -> Tensor:
        """One number, which is added to each batch's mean loss."""
        raise NotImplementedError(f"{type(self).__name__} needs a method penalty(self).")

    def step(self) -> None:
        """Called after each of the optimiser's steps, without gradients."""

    def learned(self) -> dict[str, Tensor]:
        """What to keep with the model, as its `learned_`. It is taken at the epoch that is kept."""
        return {}

    def progress(self) -> dict[str, float]:
        """What to add to the model's `history_` after each epoch."""
        return {}

    @property
    def weight(self) -> Tensor:
        return self.layer.weight.T

    @cached_property
    def phi(self) -> Tensor:
        if self.topics is None:
            raise ValueError(f"{type(self).__name__} needs topics. Pass fit_topics(corpus).")
        # The words that only the training texts have come last, and have no topics.
        n_own_words = len(self.vocabulary) - len(self.topics.vocabulary)
        phi = np.pad(self.topics.largest_chain.phi, ((0, 0), (0, n_own_words)))
        by_word = np.asfortranarray(smoothed(phi))  # as the weights lie in memory
        return torch.from_numpy(by_word).to(self.weight.dtype).to(self.weight.device)

    def own_settings(self) -> dict[str, Any]:
        """Those that were given, or that a user's class declares, as opposed to the package's defaults."""
        classes = [
            each for each in reversed(type(self).__mro__) if not each.__module__.startswith(_NOT_THE_USERS)
        ]
        declared = {name: value for each in classes for name, value in vars(each).items()}
        return {n: v for n, v in (declared | vars(self)).items() if n[0] != "_" and not hasattr(v, "__get__")}

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """With `set_params`, this lets scikit-learn tune `prior__strength` and the like."""
        return self.own_settings()

    def set_params(self, **settings: Any) -> Self:
        annotated = (name for each in type(self).__mro__ for name in inspect.get_annotations(each))
        known = [name for name in [*dir(self), *annotated] if name[0] != "_"]
        for name, value in settings.items():
            check_choice("setting", name, known)
            setattr(self, name, value)
        return self

    def __sklearn_clone__(self) -> Self:
        return deepcopy(self)

    def __repr__(self) -> str:
        settings = (f"{name}={value!r}" for name, value in vars(self).items() if np.isscalar(value))
        return f"{type(self).__name__}({', '.join(settings)})"

    # The rest is for priors that change how the network is built or trained. A prior whose penalty is only L1
    # and L2 rates can also have a method `fast_form`: see `FastForm`.

    def check(self, has_topics: bool) -> None:
        """Raise if the settings cannot work, before any work is done."""
        check_number("strength", self.strength)
        if isinstance(self, nn.Module):
            raise TypeError(
                "A prior cannot itself be an nn.Module. Make modules and parameters its attributes."
            )

    def is_solved(self, network: str) -> bool:
        """Whether `train` gives a linear model, to be split into topic neurons."""
        return False

    def reads(self, term: str, network: str) -> bool:
        """Whether `train` can use "phrases", the labels' "names", or an "encoder" of whole texts."""
        return False

    def train(self, job: Job) -> Fitted:
        """The paper's protocol: one validation split, and the weights of its best epoch."""
        return keep_best_epoch(job, partial(self.trainer, job), self.limits)

    def limits(self, steps_per_epoch: int) -> Limits:
        return Limits(max_epochs=PAPER_EPOCHS, patience=max(-(-200 // steps_per_epoch), 10))

    def trainer(self, job: Job, data: Data) -> Trainer:
        """§7.4: PyTorch's initialisation, and Adam with weight decay on all but the first layer's weights."""
        network = job.architecture.build(self.first_layer(job))
        network.start_as_published(torch.Generator().manual_seed(job.seed))
        prior = self.attached(network.to(job.device).first, job, data)
        return job.trainer(network, prior, data, job.learning_rate, job.learning_rate)

    def first_layer(self, job: Job) -> SparseLinear:
        return SparseLinear(job.architecture.n_features, job.architecture.n_neurons, dense=job.dense)

    def attached(self, layer: SparseLinear, job: Job, data: Data) -> Self:
        """A started copy of this prior, for one network."""
        prior, targets = deepcopy(self), data[1]
        prior.layer, prior.vocabulary, prior.topics = layer, job.vocabulary, job.topics
        prior.n_samples, prior.n_outputs = len(targets), targets.n_terms
        prior.steps_per_epoch = job.steps_per_epoch(data)
        with torch.no_grad():
            prior.start()
        vars(prior).update({name: _moved(value, layer.weight) for name, value in vars(prior).items()})
        return prior

    def trainable(self) -> list[nn.Parameter]:
        """The parameters that this prior holds: by themselves, in a list, or in a module."""
        held = [
            value if isinstance(value, list) else [value]
            for name, value in vars(self).items()
            if name not in ("layer", "vocabulary")
        ]
        parts = (each.parameters() if isinstance(each, nn.Module) else [each] for each in chain(*held))
        return [part for part in chain(*parts) if isinstance(part, nn.Parameter)]


def smoothed(phi: NDArray) -> NDArray:
    """A word that the corpus lacks becomes as likely as its rarest word, in every topic."""
    means = phi.mean(axis=0)
    phi = np.where(means > 0, phi, means[means > 0].min())
    return phi / phi.sum(axis=1, keepdims=True)


def _moved(value: Any, like: Tensor) -> Any:
    if isinstance(value, list) and value and isinstance(value[0], Tensor | nn.Module):
        return [_moved(each, like) for each in value]
    if isinstance(value, nn.Module):
        return value.to(like.device)
    if not isinstance(value, Tensor):
        return value
    moved = value.to(like.dtype if value.is_floating_point() else value.dtype).to(like.device)
    return nn.Parameter(moved.detach()) if isinstance(value, nn.Parameter) else moved
