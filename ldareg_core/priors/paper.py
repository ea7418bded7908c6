"""The paper's prior with its lazy EM (Eq. 2–10, Algorithm 1), and the L1 penalty that it resembles."""

from collections.abc import Mapping, Sequence
from copy import copy
from typing import Any

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from ldareg_core.checks import check_integer, check_number, check_phi
from ldareg_core.nn.fast.products import matmul


class L1Penalty:
    """Σ rate · |W|, with one rate for all weights."""

    def __init__(self, weight: Tensor, strength: float) -> None:
        self.weight, self.strength = weight, strength

    @property
    def is_due(self) -> bool:
        """Whether the next `step` reads the weights."""
        return False

    def rates(self) -> Tensor:
        return self.weight.new_full((1, self.weight.shape[1]), self.strength)

    def penalty(self) -> Tensor:
        """The term to add to the mean loss."""
        return (self.weight.abs() * self.rates()).sum()

    @torch.no_grad()
    def add_gradient(self) -> None:
        """After `loss.backward()`, do what `penalty().backward()` does, in fewer passes over the weights."""
        gradient = self.weight.grad
        gradient = torch.zeros_like(self.weight) if gradient is None else gradient.to_dense()
        self.weight.grad = gradient.addcmul_(self.weight.sign(), self.rates())

    def step(self) -> None:
        """Call after the optimiser's step. A fixed rate has nothing to learn."""


class LDARegularizer(L1Penalty):
    """LDA-Reg for one weight matrix of your own model: an L1 penalty with rates −λ/(N·C) · log ΘΦ.

        (loss + reg.penalty()).backward(); optimizer.step(); reg.step()

    Args:
        weight: W, the input weights. Leave it out of the optimiser's weight decay.
        phi: Φ, K×J, with columns in the order of the weight's features. A column of zeros marks a feature
            that the corpus lacks: it is smoothed, and listed in `missing_features`. `fit_topics` smooths
            such words itself, and marks them in `Topics.in_corpus`.
        strength: λ.
        alpha: the paper's α; the Dirichlet parameter is 1 + α/K.
        n_samples: N, the number of training samples.
        n_outputs: C, the terms that the loss averages per sample; 1 for softmax cross-entropy.
        interval: I_EM, the steps between EM updates.
        warmup_steps: E·B, the first steps, all of which update Θ.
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
        check_number("strength", strength)
        check_number("alpha", alpha)
        for name, value in {"n_samples": n_samples, "n_outputs": n_outputs, "interval": interval}.items():
            check_integer(name, value)
        check_integer("warmup_steps", warmup_steps, minimum=0)
        exact = torch.from_numpy(check_phi(phi.detach().double().cpu() if isinstance(phi, Tensor) else phi))
        _check_weight(weight, feature_axis, exact.shape[1])
        super().__init__(weight, strength)
        self.alpha, self.n_samples, self.n_outputs = alpha, n_samples, n_outputs
        self.interval, self.warmup_steps, self.feature_axis = interval, warmup_steps, feature_axis
        self.n_steps = 0

        means = exact.mean(0)
        self.missing_features = (means == 0).nonzero().flatten().tolist()
        exact[:, self.missing_features] = means[means > 0].min()  # as likely as the rarest word, in any topic
        self._exact_phi = self._phi = exact / exact.sum(1, keepdim=True)
        self._phi_by_word = self._phi.T
        self._theta = exact.new_full((weight.shape[1 - feature_axis], len(exact)), 1 / len(exact))
        self._probabilities: Tensor | None = None

    @classmethod
    def side_by_side(cls, priors: Sequence["LDARegularizer"], weight: Tensor) -> "LDARegularizer":
        """One prior for a J×(R·I) weight that joins theirs. Each neuron keeps its own λ, α and N."""
        joined = copy(priors[0])
        schedules = {(each.interval, each.warmup_steps, each.n_steps, each.feature_axis) for each in priors}
        if (
            len(schedules) > 1
            or joined.feature_axis
            or not all(joined._exact_phi.equal(each._exact_phi) for each in priors)
        ):
            raise ValueError("Priors side by side need the same Φ and schedule, and feature_axis=0.")
        for name in ("strength", "alpha", "n_samples"):
            values = weight.new_tensor([getattr(each, name) for each in priors])
            setattr(joined, name, values.repeat_interleave(len(joined._theta))[:, None])
        joined.weight, joined._probabilities = weight, None
        joined._theta = torch.cat([each._theta for each in priors])
        return joined

    @property
    def theta(self) -> Tensor:
        """Θ, I×K: each neuron's mixture of topics."""
        self._follow_weight()
        return self._theta

    @property
    def is_due(self) -> bool:
        return self.n_steps < self.warmup_steps or self.n_steps % self.interval == 0

    def step(self) -> None:
        """Call after the optimiser's step: one EM update of Θ, if Algorithm 1 has one due."""
        if self.is_due:
            self._update_theta()
        self.n_steps += 1

    @torch.no_grad()
    def _update_theta(self) -> None:
        probabilities = self._follow_weight()
        ratios = torch.div(self.weight, probabilities, out=probabilities).abs_()  # P is spent after this
        # Eq. 7 summed inside Eq. 10, so the I×J×K responsibilities are never formed.
        with torch.autocast(self.weight.device.type, enabled=False):
            sums = matmul(ratios, self._phi.T) if self.feature_axis == 1 else matmul(self._phi, ratios).T
        counts = self._theta * sums * self.strength + self.alpha / len(self._phi)
        counts.clamp_(min=torch.finfo(counts.dtype).tiny)  # α = 0 and a neuron of zeros give 0/0
        self._theta = counts / counts.sum(1, keepdim=True)
        self._probabilities = None

    def state_dict(self) -> dict[str, Any]:
        """What training has changed. Load it into a regularizer built with the same arguments."""
        return {"theta": self.theta.clone(), "n_steps": self.n_steps}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        if state["theta"].shape != self._theta.shape:
            raise ValueError(f"The saved Θ is {tuple(state['theta'].shape)}, not {tuple(self._theta.shape)}.")
        self._theta, self.n_steps, self._probabilities = state["theta"].clone(), int(state["n_steps"]), None

    def rates(self) -> Tensor:
        if self._probabilities is None or self._place != (self.weight.device, self.weight.dtype):
            self._follow_weight()
        return self._cached_rates

    @torch.inference_mode(False)  # what a validation loop caches here must still serve in training
    def _follow_weight(self) -> Tensor:
        """Return P = ΘΦ (Eq. 2) in the weight's layout, renewed if Θ has changed or the weight has moved."""
        self._place: tuple[torch.device, torch.dtype] = self.weight.device, self.weight.dtype
        # Half precision cannot hold a word's probability.
        place = self.weight.device, torch.promote_types(self.weight.dtype, torch.float32)
        if (self._phi.device, self._phi.dtype) != place:
            self._phi, self._probabilities = self._exact_phi.to(*place), None
            self._phi_by_word = self._phi.T.contiguous()
        if self._probabilities is None:
            theta = self._theta = self._theta.to(*place)
            with torch.autocast(self.weight.device.type, enabled=False):
                product = (
                    matmul(theta, self._phi) if self.feature_axis == 1 else matmul(self._phi_by_word, theta.T)
                )
            self._probabilities = product.clamp_(min=1e-30)
            scale: Any = -self.strength / (self.n_samples * self.n_outputs)
            self._cached_rates = product.log().mul_(scale.T if isinstance(scale, Tensor) else scale)
        return self._probabilities


def distance_from_uniform(theta: Tensor) -> float:
    """The mean total variation: the share of a neuron's mass that has moved since the start."""
    return float((theta - 1 / theta.shape[1]).abs().sum(1).mean() / 2)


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
