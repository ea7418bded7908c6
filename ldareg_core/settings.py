"""The settings that the classifier and the regressor share, and their checks."""

from collections.abc import Collection, Sequence
from copy import copy
from dataclasses import KW_ONLY, dataclass

import numpy as np

from ldareg_core.checks import check_choice, check_integer, check_number
from ldareg_core.estimators import NetworkEstimator
from ldareg_core.memory import check_memory
from ldareg_core.nn.devices import resolve_device
from ldareg_core.nn.networks import NETWORKS
from ldareg_core.priors import PRIORS, Prior
from ldareg_core.text.features import WEIGHTINGS
from ldareg_core.topics.model import Topics

# The settings that the classifier hands on to its prior, unless they are None.
_PRIOR_SETTINGS = (
    "strength",
    "learning_rate",
    "weight_decay",
    "weighting",
    "terms",
    "alpha",
    "em_interval",
    "warmup_epochs",
)


@dataclass(eq=False, repr=False)
class Settings(NetworkEstimator):
    """`LDARegClassifier` describes them."""

    topics: Topics | None = None
    _: KW_ONLY
    prior: str | Prior = "correlated"
    network: str = "mlp"
    n_layers: int = 1
    hidden_size: int = 128
    max_steps: int = 25
    vocabulary: Sequence[str] | None = None
    weighting: str | None = None
    strength: float | None = None
    terms: Collection[str] | None = None
    without_topics: Collection[int | str] = ()
    keep_encoder: bool = False
    alpha: float | None = None
    em_interval: int | None = None
    warmup_epochs: int | None = None
    update: str = "sparse"
    learning_rate: float | None = None
    weight_decay: float | None = None
    batch_size: int = 128
    max_epochs: int | None = None
    early_stopping: bool = True
    validation_fraction: float = 0.2
    patience: int | None = None
    device: str = "auto"
    random_state: int | None = None

    def check_settings(self, has_topics: bool = False) -> None:
        """Raise what `fit` would, before any work is done. `has_topics` promises that they will be set."""
        resolve_device(self.device)
        check_choice("network", self.network, NETWORKS)
        check_choice("update", self.update, ("sparse", "dense"))
        if self.topics is not None:
            self._check_topics()
            off, tree = self.topics.ids(self.without_topics), self.topics.tree
            if off and set(tree.levels[-1]) <= set(tree.branches(off)):
                raise ValueError("without_topics would switch off every topic. Leave at least one.")
        elif not has_topics and (np.isscalar(self.without_topics) or len(self.without_topics)):
            raise ValueError("without_topics needs topics.")
        prior = self.chosen_prior()
        prior.check(has_topics or self.topics is not None)
        check_choice("weighting", prior.weighting, WEIGHTINGS)
        check_number("learning_rate", prior.learning_rate, positive=True)
        check_number("weight_decay", prior.weight_decay)
        if self.n_layers not in (1, 2):
            raise ValueError(f"n_layers must be 1 or 2, got {self.n_layers!r}.")
        for name in ("hidden_size", "max_steps", "batch_size"):
            check_integer(name, getattr(self, name))
        for name in ("max_epochs", "patience"):
            if getattr(self, name) is not None:
                check_integer(name, getattr(self, name))
        if not 0 < self.validation_fraction < 1:
            raise ValueError(
                f"validation_fraction must lie between 0 and 1, got {self.validation_fraction!r}."
            )

    def check_size(self, n_features: int, n_samples: int, n_outputs: int) -> None:
        """Refuse what would not fit: the folds' weights with their moments, the logits, Ψ and XΨ."""
        is_solved = self.chosen_prior().is_solved(self.network)
        size, is_lstm = n_outputs if is_solved else self.hidden_size, self.network == "lstm"
        n_weights = (
            size * (1 + 3 * is_lstm) * (n_features + size * (self.n_layers - 1 + is_lstm)) + size * n_outputs
        )
        projections = 600 * (3 * n_features + 2 * n_samples) * (self.topics is not None)
        check_memory(
            4 * (10 * n_weights + projections + 15 * n_samples * n_outputs),
            f"A network over {n_features:,} words, {n_samples:,} texts and {n_outputs} outputs",
            "Use fewer texts or labels." + " Or lower hidden_size (--hidden-size)." * (not is_solved),
        )

    def chosen_prior(self) -> Prior:
        """A copy of the prior, with those of its settings that the classifier was given."""
        if isinstance(self.prior, type) and issubclass(self.prior, Prior):
            raise TypeError(f"prior takes an instance: write {self.prior.__name__}().")
        if not isinstance(self.prior, str | Prior):
            raise TypeError(f"prior must be a name, or a subclass of ldareg_core.Prior. Got {self.prior!r}.")
        if isinstance(self.prior, str) and self.prior.endswith(")"):
            raise ValueError(
                f"Only the name of {self.prior} was saved. To fit again, pass it to set_params(prior=...)."
            )
        if isinstance(self.prior, str):
            check_choice("prior", self.prior, PRIORS)
        prior = PRIORS[self.prior]() if isinstance(self.prior, str) else copy(self.prior)
        for name in _PRIOR_SETTINGS:
            if hasattr(prior, name) and getattr(self, name) is not None:
                setattr(prior, name, getattr(self, name))
        return prior
