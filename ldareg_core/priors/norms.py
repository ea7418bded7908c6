"""The baselines: penalties that treat every weight alike, and use no corpus."""

from torch import Tensor

from ldareg_core.nn.fast.deferred import FastForm
from ldareg_core.priors.base import Prior


class L1Prior(Prior):
    strength = 2e-6

    def penalty(self) -> Tensor:
        return self.strength * self.weight.abs().sum()

    def fast_form(self) -> FastForm:
        return FastForm(l1=self.strength)


class L2Prior(Prior):
    def penalty(self) -> Tensor:
        return self.strength / 2 * self.weight.square().sum()

    def fast_form(self) -> FastForm:
        return FastForm(l2=self.strength)
