"""Accuracy studies: tune each method on validation data, then score it over ratios and seeds."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

import pandas as pd

from ldareg_core.checks import check_choice
from ldareg_core.nn.training import resolve_device
from ldareg_core.running.trials import run_trials
from ldareg_core.studies.methods import DEFAULT
from ldareg_core.studies.paper.embeddings import EMBEDDINGS, embedding
from ldareg_core.studies.paper.setup import Setup
from ldareg_core.studies.paper.training import FULL_RATIO, METHODS, Arm, grid_trials, trial

CONTROLS = ("paper", "paper, shuffled", "L1", "L2", DEFAULT)
_RUNS_AT_A_TIME = 40
Case = tuple[Setup, Arm]


def models(setup: Setup, networks: Sequence[str], layers: Sequence[int]) -> list[Setup]:
    return [setup.but(network=network, layers=depth) for network, depth in product(networks, layers)]


def candidates(methods: Sequence[str], search: Any) -> dict[str, list[Arm]]:
    """Each method's arms, from a notebook's `lambdas`, `alphas`, `l1_rates` and `l2_rates`."""
    arms = {}
    for method in methods:
        check_choice("method", method, METHODS)
        if method.startswith("paper"):
            arms[method] = [Arm(method, *values) for values in product(search.lambdas, search.alphas)]
        elif method.startswith(DEFAULT):
            arms[method] = [Arm(method)]
        else:
            arms[method] = [
                Arm(method, rate) for rate in (search.l1_rates if method == "L1" else search.l2_rates)
            ]
    return arms


def compare(
    setups: Sequence[Setup],
    arms: Mapping[str, Sequence[Arm]],
    seeds: Sequence[int],
    ratios: Sequence[float] = (FULL_RATIO,),
    refit_topics: bool = False,
) -> pd.DataFrame:
    """Each method at its best arm, chosen for each ratio by validation loss on the first seed.

    All seeds share one topic model, unless `refit_topics` gives each its own.
    """
    _prepare(setups, list(arms))
    # The shuffled control must differ from the paper's prior in Φ alone, so it takes over that one's choice.
    searched = {
        method: choices
        for method, choices in arms.items()
        if method != "paper, shuffled" and len(choices) > 1
    }
    cases = [(setup, arm) for setup in setups for choices in searched.values() for arm in choices]
    tuning = evaluate(cases, seeds[:1], ratios, name="Tuning")
    losses = dict(zip(product(cases, ratios), tuning.get("validation_loss", []), strict=True))

    def best(setup: Setup, method: str, ratio: float) -> Arm:
        choices = arms["paper" if method == "paper, shuffled" else method]
        arm = min(choices, key=lambda arm: losses.get(((setup, arm), ratio), 0.0))
        return Arm(method, arm.strength, arm.alpha)

    trials = [
        (setup.but(topic_seed=seed) if refit_topics else setup, best(setup, method, ratio), ratio, seed)
        for setup, method, ratio, seed in product(setups, arms, ratios, seeds)
    ]
    return pd.DataFrame(run_trials(_row, trials, name="Trials"))


def evaluate(
    cases: Sequence[Case],
    seeds: Sequence[int],
    ratios: Sequence[float] = (FULL_RATIO,),
    name: str = "Trials",
    batched: bool | None = None,
) -> pd.DataFrame:
    """A row per case, ratio and seed. By default, MLPs under the paper's prior are `batched` on a GPU."""
    trials = [(setup, arm, ratio, seed) for setup, arm in cases for ratio, seed in product(ratios, seeds)]
    grids = defaultdict(list)
    for setup, arm, ratio, seed in trials:
        wanted = resolve_device(setup.device).type == "cuda" if batched is None else batched
        if wanted and (arm.method, setup.network, setup.update) == ("paper", "mlp", "sparse"):
            grids[setup, ratio].append((arm, seed))
    rows = {}
    for (setup, ratio), runs in grids.items():
        for first in range(0, len(runs), _RUNS_AT_A_TIME):
            part = runs[first : first + _RUNS_AT_A_TIME]
            for (arm, seed), scores in zip(part, grid_trials(setup, ratio, part), strict=True):
                rows[setup, arm, ratio, seed] = _settings(setup, arm, ratio, seed) | scores
    singles = [each for each in trials if each not in rows]
    rows |= zip(singles, run_trials(_row, singles, name=name), strict=True)
    return pd.DataFrame([rows[each] for each in trials])


def _row(setup: Setup, arm: Arm, ratio: float, seed: int) -> dict[str, Any]:
    return _settings(setup, arm, ratio, seed) | trial(setup, arm, ratio, seed)


def _settings(setup: Setup, arm: Arm, ratio: float, seed: int) -> dict[str, Any]:
    names = ("dataset", "corpus", "backend", "model", "batch_size", "stop_words")
    is_tuned, has_theta = not arm.method.startswith(DEFAULT), arm.method.startswith("paper")
    row = {name: getattr(setup, name) for name in names} | {
        "method": arm.method,
        "ratio": ratio,
        "seed": seed,
    }
    return row | {"strength": arm.strength if is_tuned else None, "alpha": arm.alpha if has_theta else None}


def _prepare(setups: Sequence[Setup], methods: Sequence[str]) -> None:
    """Learn from the corpora first, side by side: trials that need the same thing would wait in line."""
    sources = dict.fromkeys(setup.but(network="mlp", layers=1) for setup in setups)
    run_trials(
        _learn,
        [(s, m) for m in methods for s in sources if m in ("paper", DEFAULT, *EMBEDDINGS)],
        name="Corpus models",
    )


def _learn(setup: Setup, method: str) -> None:
    if method in EMBEDDINGS:
        embedding(setup, method)
    elif method == DEFAULT:
        setup.default_topics()
    else:
        setup.topics()
