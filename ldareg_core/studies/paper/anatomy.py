"""Takes the paper's prior apart: which of its pieces does more than an L1 penalty by word frequency?"""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from ldareg_core.classifier import LDARegClassifier
from ldareg_core.priors.base import smoothed
from ldareg_core.running.cache import cached
from ldareg_core.running.trials import run_trials
from ldareg_core.studies.methods import METHODS, Method
from ldareg_core.studies.paper.setup import Setup
from ldareg_core.studies.paper.training import FULL_RATIO, Arm, prepare
from ldareg_core.topics.model import Topics

FLAT, FREQUENCY, MEAN_TOPIC = "one rate", "word frequency", "mean topic"
PUBLISHED, FREED, SHUFFLED = "paper", "paper, small α", "paper, small α, shuffled"
_SMALL_ALPHA, _NEVER = 1e-4, 10**9


def ladder(setup: Setup, lambdas: Sequence[float]) -> dict[str, list[Arm]]:
    """Each method adds one piece to the one before it. Under a single topic, all neurons are alike."""
    topics = setup.topics()
    counts = np.asarray(topics.word_counts)
    rows = {FLAT: np.ones_like(counts), FREQUENCY: counts, MEAN_TOPIC: topics.phi.mean(axis=0)}
    methods = {
        Method(
            name, LDARegClassifier(Topics(row[None], topics.vocabulary), prior="paper", em_interval=_NEVER)
        ): 1.0
        for name, row in rows.items()
    }
    paper = METHODS["paper"].model
    methods |= {Method(PUBLISHED, paper): 1.0, Method(FREED, paper): _SMALL_ALPHA}
    methods[Method(SHUFFLED, paper, shuffled=True)] = _SMALL_ALPHA
    return {m.name: [Arm(m, strength, alpha) for strength in lambdas] for m, alpha in methods.items()}


def rates(setup: Setup, arms: Sequence[Arm], seeds: Sequence[int]) -> pd.DataFrame:
    """What the L1 rates of a trained network, −log ΘΦ, depend on. The shares are of their variance."""
    trials = [(setup, arm, seed) for arm, seed in product(arms, seeds)]
    return pd.DataFrame(run_trials(_rates, trials, name="Rates", device=setup.device))


@cached
def _rates(setup: Setup, arm: Arm, seed: int) -> dict[str, Any]:
    classifier, draw = prepare(setup, arm, FULL_RATIO, seed)
    theta, topics = classifier.fit(draw.texts, draw.labels).theta_, setup.topics()
    assert theta is not None
    table = -np.log(theta.astype(float) @ smoothed(topics.phi))  # (neurons, words)
    rarity = -np.log(smoothed(np.asarray(topics.word_counts)[None])[0])
    return {
        "method": arm.method.name,
        "strength": arm.strength,
        "seed": seed,
        "between neurons, %": 100 * table.var(axis=0).mean() / table.var(),
        "by word frequency, %": 100 * np.corrcoef(table.ravel(), np.tile(rarity, len(table)))[0, 1] ** 2,
    }
