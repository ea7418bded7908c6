"""The ways to fit one chain of topics. Each keeps to one core, so that their number changes no result."""

from collections.abc import Callable
from typing import Any

from ldareg_core.topics.backends.chain import Chain
from ldareg_core.topics.backends.gaussian import fit_gaussian
from ldareg_core.topics.backends.gibbs import fit_gibbs
from ldareg_core.topics.backends.libraries import fit_gensim, fit_tomotopy


def fit_etm(*arguments: Any) -> Chain:
    from ldareg_core.topics.backends import etm  # only this back end needs torch

    return etm.fit_etm(*arguments)


# Each back end's function, and its default number of sweeps, passes or epochs.
BACKENDS: dict[str, tuple[Callable[..., Chain], int]] = {
    "gibbs": (fit_gibbs, 200),
    "tomotopy": (fit_tomotopy, 200),
    "gensim": (fit_gensim, 5),
    "gaussian": (fit_gaussian, 20),
    "etm": (fit_etm, 40),
}
