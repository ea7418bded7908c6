"""Accuracy studies: tune each method on validation data, then score it over ratios and seeds."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import pandas as pd

from ldareg_core.nn.devices import resolve_device
from ldareg_core.priors import PaperPrior
from ldareg_core.running.trials import run_trials
from ldareg_core.studies.methods import DEFAULT, Method, as_methods
from ldareg_core.studies.paper.embeddings import EMBEDDINGS, FrozenVectors, embedding
from ldareg_core.studies.paper.setup import Setup
from ldareg_core.studies.paper.training import FULL_RATIO, Arm, grid_trials, trial

CONTROLS = ("paper", "paper, shuffled", "L1", "L2", DEFAULT)
_RUNS_AT_A_TIME = 40
Case = tuple[Setup, Arm]
Trial = tuple[Setup, Arm, float, int]  # with the ratio and the seed


def models(setup: Setup, networks: Sequence[str], layers: Sequence[int]) -> list[Setup]:
    return [setup.but(network=network, layers=depth) for network, depth in product(networks, layers)]


def candidates(methods: Sequence[Any] | Mapping[str, Any], search: Any) -> dict[str, list[Arm]]:
    """Each method's arms, from a notebook's `lambdas`, `alphas`, `l1_rates` and `l2_rates`, or a dict.

    `methods` is as for `run_benchmark`. A prior of your own has its strength tuned over `lambdas`.
    """
    values = search if isinstance(search, Mapping) else vars(search)
    if not isinstance(methods, Mapping):
        methods = [
            Method(m, FrozenVectors(), strengths="l2_rates") if m in EMBEDDINGS else m for m in methods
        ]
    arms = {}
    for method in as_methods(methods):
        strengths = values[method.strengths] if method.trains_as_published else [Arm.strength]
        alphas = (
            values.get("alphas", [getattr(method.prior, "alpha", 1.0)]) if method.has_alpha else [Arm.alpha]
        )
        arms[method.name] = [Arm(method, *pair) for pair in product(strengths, alphas)]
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
    _prepare(setups, [choices[0].method for choices in arms.values()])
    # A shuffled control must differ from its method in Φ alone, so it takes over that one's choice.
    tuned_as = {name: base if (base := name.removesuffix(", shuffled")) in arms else name for name in arms}
    searched = [arms[name] for name in dict.fromkeys(tuned_as.values()) if len(arms[name]) > 1]
    cases = [(setup, arm) for setup in setups for choices in searched for arm in choices]
    tuning = evaluate(cases, seeds[:1], ratios, name="Tuning")
    losses = dict(zip(product(cases, ratios), tuning.get("validation_loss", []), strict=True))

    def best(setup: Setup, name: str, ratio: float) -> Arm:
        arm = min(arms[tuned_as[name]], key=lambda arm: losses.get(((setup, arm), ratio), 0.0))
        return replace(arm, method=arms[name][0].method)

    trials = [
        (setup.but(topic_seed=seed) if refit_topics else setup, best(setup, name, ratio), ratio, seed)
        for setup, name, ratio, seed in product(setups, arms, ratios, seeds)
    ]
    return _run(trials, "Trials", None)


def evaluate(
    cases: Sequence[Case],
    seeds: Sequence[int],
    ratios: Sequence[float] = (FULL_RATIO,),
    name: str = "Trials",
    batched: bool | None = None,
) -> pd.DataFrame:
    """A row per case, ratio and seed. By default, MLPs under the paper's prior are `batched` on a GPU."""
    return _run([(*case, ratio, seed) for case, ratio, seed in product(cases, ratios, seeds)], name, batched)


def _run(trials: Sequence[Trial], name: str, batched: bool | None) -> pd.DataFrame:
    devices = {str(resolve_device(setup.device)) for setup, *_ in trials}
    gpu, grids, rows = min(devices - {"cpu"}, default=None), defaultdict(list), {}
    for setup, arm, ratio, seed in trials:
        can_batch = type(arm.method.prior) is PaperPrior and not arm.method.shuffled
        if (
            can_batch
            and (setup.network, setup.update) == ("mlp", "sparse")
            and (gpu if batched is None else batched)
        ):
            grids[setup, ratio, arm.method.name].append((arm, seed))
    for (setup, ratio, _), runs in grids.items():
        for first in range(0, len(runs), _RUNS_AT_A_TIME):
            part = runs[first : first + _RUNS_AT_A_TIME]
            for (arm, seed), scores in zip(part, grid_trials(setup, ratio, part), strict=True):
                rows[setup, arm, ratio, seed] = scores
    singles = [each for each in trials if each not in rows]
    rows |= zip(singles, run_trials(trial, singles, name=name, device=gpu or "cpu"), strict=True)
    return pd.DataFrame([_settings(*each) | rows[each] for each in trials])


def _settings(setup: Setup, arm: Arm, ratio: float, seed: int) -> dict[str, Any]:
    names = ("dataset", "corpus", "backend", "model", "batch_size", "stop_words")
    return {name: getattr(setup, name) for name in names} | {
        "method": arm.method.name,
        "ratio": ratio,
        "seed": seed,
        "strength": arm.strength if arm.method.trains_as_published else None,
        "alpha": arm.alpha if arm.method.has_alpha else None,
    }


def _prepare(setups: Sequence[Setup], methods: Sequence[Method]) -> None:
    """Learn from the corpora first, side by side: trials that need the same thing would wait in line."""
    sources = dict.fromkeys(setup.but(network="mlp", layers=1) for setup in setups)
    needs = [method.name for method in methods if method.name in ("paper", DEFAULT, *EMBEDDINGS)]
    run_trials(_learn, [(setup, name) for name in needs for setup in sources], name="Corpus models")


def _learn(setup: Setup, method: str) -> None:
    if method in EMBEDDINGS:
        embedding(setup, method)
    elif method == DEFAULT:
        setup.default_topics()
    else:
        setup.topics()
