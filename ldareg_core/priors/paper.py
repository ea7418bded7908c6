"""LDA-Reg as published (Yang et al. 2021): Eq. 2 to 10, and Algorithm 1's schedule for them.

Each of I neurons is read as a document over the J words, in which |W_ij| says how often word j occurs. The
neuron has a mixture θ of the K topics in Φ, and pays little for the words that its topics make likely.
"""

import torch
from torch import Tensor

from ldareg_core.checks import check_integer, check_number
from ldareg_core.nn.fast.deferred import FastForm
from ldareg_core.nn.fast.products import log, mix, sum_over_words
from ldareg_core.priors.base import Prior


class PaperPrior(Prior):
    """An L1 penalty whose rates come from each neuron's topics, which are learned by EM between the steps.

    Attributes:
        strength: λ.
        alpha: the paper's α. The Dirichlet prior of a neuron's θ has the parameter 1 + α/K.
        em_interval, warmup_epochs: I_EM and E. EM runs at every step of the first E epochs, then every I_EM
            steps.
        theta, probabilities, rates: Θ (I×K), P (I×J) and each weight's L1 rate, during training.
    """

    alpha: float | Tensor = 1.0
    em_interval = 1
    warmup_epochs = 0

    def start(self) -> None:
        self.theta = self.phi.new_full((len(self.weight), len(self.phi)), 1 / len(self.phi))
        self.n_steps = 0
        self.update_rates()

    def update_rates(self) -> None:
        """Eq. 2: P = ΘΦ is each word's probability under each neuron's topics."""
        self.probabilities = mix(self.theta, self.phi, like=self.weight).clamp_(min=1e-30)
        self.rates = log(self.probabilities).mul_(-self.strength / (self.n_samples * self.n_outputs))

    def penalty(self) -> Tensor:
        """Eq. 3 to 5: −λ Σ |W| log P, divided by N·C since the loss is a mean. Its gradient is Eq. 6."""
        return (self.weight.abs() * self.rates).sum()

    def update_theta(self) -> None:
        """The E-step shares each |W_ij| out among the topics, as θ_ik φ_kj / P_ij (Eq. 7). The M-step adds up
        each topic's shares and normalises them (Eq. 10, which solves Eq. 8 and 9).

        θ_ik does not depend on j, so the sum is a matrix product, and the I×J×K shares are never formed.
        """
        ratios = (self.weight / self.probabilities).abs_()
        counts = self.theta * sum_over_words(ratios, self.phi) * self.strength + self.alpha / len(self.phi)
        counts.clamp_(min=torch.finfo(counts.dtype).tiny)  # α = 0 and a neuron of zeros give 0/0
        self.theta = counts / counts.sum(1, keepdim=True)

    @property
    def is_em_due(self) -> bool:
        """Algorithm 1's lazy update."""
        return (
            self.n_steps < self.warmup_epochs * self.steps_per_epoch or self.n_steps % self.em_interval == 0
        )

    def step(self) -> None:
        if self.is_em_due:
            self.update_theta()
            self.update_rates()
        self.n_steps += 1

    def learned(self) -> dict[str, Tensor]:
        return {"theta": self.theta}

    def progress(self) -> dict[str, float]:
        return {"movement": distance_from_uniform(self.theta)}

    def check(self, has_topics: bool) -> None:
        super().check(has_topics)
        check_number("alpha", self.alpha)
        check_integer("em_interval", self.em_interval)
        check_integer("warmup_epochs", self.warmup_epochs, minimum=0)
        if not has_topics:
            raise ValueError("The paper's prior needs topics. Pass fit_topics(corpus), or use prior='l2'.")

    def fast_form(self) -> FastForm:
        return FastForm(l1=self.rates, reads_weights=self.is_em_due)


def distance_from_uniform(theta: Tensor) -> float:
    """The mean total variation: the share of a neuron's mass that has moved since the start."""
    return float((theta - 1 / theta.shape[1]).abs().sum(1).mean() / 2)
