"""What a first layer's weights are expected to be like. To try an idea of your own, subclass `Prior`."""

from ldareg_core.priors.anchored import AnchoredPrior
from ldareg_core.priors.base import Prior
from ldareg_core.priors.correlated import CorrelatedPrior
from ldareg_core.priors.norms import L1Prior, L2Prior
from ldareg_core.priors.paper import PaperPrior

__all__ = ["PRIORS", "AnchoredPrior", "CorrelatedPrior", "L1Prior", "L2Prior", "PaperPrior", "Prior"]
PRIORS = {"correlated": CorrelatedPrior, "paper": PaperPrior, "l1": L1Prior, "l2": L2Prior}
