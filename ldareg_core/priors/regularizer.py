"""`LDARegularizer`: the paper's prior on a weight matrix of your own model."""

import gc
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from ldareg_core.checks import check_integer, check_phi
from ldareg_core.priors.base import smoothed
from ldareg_core.priors.paper import PaperPrior


class LDARegularizer(PaperPrior):
    """LDA-Reg for one weight matrix in your own training loop, which it follows across devices and dtypes.

        (loss + reg.penalty()).backward(); optimizer.step(); reg.step()

    Args:
        weight: W, the input weights. Leave it out of the optimiser's weight decay.
        phi: Φ, with a row per topic and a column for each of the weight's features, in their order. A column
            of zeros marks a feature that the corpus lacks: it is smoothed, and listed in `missing_features`.
        strength: λ.
        alpha: the paper's α; the Dirichlet parameter is 1 + α/K.
        n_samples: N, the number of training samples.
        n_outputs: C, the terms that the loss averages per sample; 1 for softmax cross-entropy.
        interval: I_EM, the steps between EM updates.
        warmup_steps: the first steps, all of which have an EM update.
        feature_axis: 1 for `nn.Linear` and `nn.LSTM`; 0 for `nn.Embedding` and `nn.EmbeddingBag`.
    """

    def __init__(
        self,
        weight: Tensor,
        phi: ArrayLike | Tensor,
        strength: float = 1e-3,
        alpha: float = 1.0,
        *,
        n_samples: int,
        n_outputs: int = 1,
        interval: int = 1,
        warmup_steps: int = 0,
        feature_axis: int = 1,
    ) -> None:
        for name, value in {"n_samples": n_samples, "n_outputs": n_outputs, "interval": interval}.items():
            check_integer(name, value)
        check_integer("warmup_steps", warmup_steps, minimum=0)
        super().__init__(strength=strength, alpha=alpha, em_interval=interval, warmup_epochs=warmup_steps)
        super().check(has_topics=True)
        exact = check_phi(phi.detach().cpu().double() if isinstance(phi, Tensor) else phi)
        _check_weight(weight, feature_axis, exact.shape[1])
        self._weight, self.feature_axis, self._exact_phi = (
            weight,
            feature_axis,
            torch.from_numpy(smoothed(exact)),
        )
        self.n_samples, self.n_outputs, self.steps_per_epoch = n_samples, n_outputs, 1
        self.missing_features = np.flatnonzero(~exact.any(axis=0)).tolist()
        with self._exactly():
            self.phi = self._beside_weight(self._exact_phi)
            self.start()

    @property
    def weight(self) -> Tensor:
        return self._weight if self.feature_axis else self._weight.T

    def penalty(self) -> Tensor:
        """The term to add to the mean loss."""
        self._follow_weight()
        return super().penalty()

    def step(self) -> None:
        """Call after the optimiser's step: one EM update of Θ, if Algorithm 1 has one due."""
        self._follow_weight()
        with self._exactly():
            super().step()

    def add_gradient(self, scaler: Any = None) -> None:
        """Add the penalty's gradient after `loss.backward()`. It also makes a sparse gradient dense.

        Under a `GradScaler`, pass that as `scaler`; or False if this weight's gradient is not scaled now.
        """
        if scaler is None and self._has_scaler:
            raise ValueError(
                "A GradScaler is in use, and would shrink this gradient. "
                "Call add_gradient(scaler), or add_gradient(False) if the gradients are not scaled."
            )
        if self._weight.grad is not None:
            self._weight.grad = self._weight.grad.to_dense()
        with torch.enable_grad():
            (scaler.scale(self.penalty()) if scaler else self.penalty()).backward()

    def state_dict(self) -> dict[str, Any]:
        """What training has changed. Load it into a regularizer built with the same arguments."""
        return {"theta": self.theta.clone(), "n_steps": self.n_steps}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        if state["theta"].shape != self.theta.shape:
            raise ValueError(f"The saved Θ is {tuple(state['theta'].shape)}, not {tuple(self.theta.shape)}.")
        self.n_steps = int(state["n_steps"])
        self._take(state["theta"])

    def check(self, has_topics: bool) -> None:
        raise TypeError("An LDARegularizer belongs to one weight matrix. Give the classifier a PaperPrior.")

    @cached_property
    def _has_scaler(self) -> bool:
        """Nothing leads from a weight to its scaler, so the first call looks for one."""
        return any(
            issubclass(type(each), torch.amp.GradScaler) and each.is_enabled() for each in gc.get_objects()
        )

    def _follow_weight(self) -> None:
        if (self.phi.device, self.phi.dtype) != (self._weight.device, self._dtype):
            self._take(self.theta)

    def _take(self, theta: Tensor) -> None:
        with self._exactly():
            self.phi, self.theta = self._beside_weight(self._exact_phi), self._beside_weight(theta).clone()
            self.update_rates()

    @property
    def _dtype(self) -> torch.dtype:
        return torch.promote_types(self._weight.dtype, torch.float32)  # half cannot hold a word's probability

    def _beside_weight(self, tensor: Tensor) -> Tensor:
        return tensor.cpu().to(self._dtype).to(self._weight.device)  # Apple's GPUs have no float64

    @contextmanager
    def _exactly(self) -> Iterator[None]:
        """In full precision, and such that what a validation loop computes here still serves in training."""
        with (
            torch.inference_mode(False),
            torch.no_grad(),
            torch.autocast(self._weight.device.type, enabled=False),
        ):
            yield


def _check_weight(weight: Tensor, feature_axis: int, n_features: int) -> None:
    if not isinstance(weight, Tensor) or weight.ndim != 2:
        raise TypeError("Pass a weight matrix, such as linear.weight or lstm.weight_ih_l0.")
    if feature_axis not in (0, 1):
        raise ValueError(f"feature_axis must be 0 or 1, got {feature_axis!r}.")
    if weight.shape[feature_axis] != n_features:
        other = 1 - feature_axis
        hint = f" Did you mean feature_axis={other}?" if weight.shape[other] == n_features else ""
        raise ValueError(
            f"phi has {n_features} columns, but the weight has {weight.shape[feature_axis]} features "
            f"on axis {feature_axis}.{hint}"
        )
