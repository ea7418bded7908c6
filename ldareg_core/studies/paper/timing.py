"""The timing studies of §7.8 and §7.9. Trials run one at a time, on all cores."""

import platform
import time
from collections.abc import Sequence
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import stats

from ldareg_core.nn.training import Trainer
from ldareg_core.running.cache import cached
from ldareg_core.running.trials import run_trials
from ldareg_core.studies.paper.setup import Setup
from ldareg_core.studies.paper.training import FULL_RATIO, Arm, prepare, scores


def time_training(cases: Sequence[tuple[Setup, Arm]], seeds: Sequence[int], repeat: int = 0) -> pd.DataFrame:
    """A row per case and seed, each trained for all of `max_epochs`. A new `repeat` measures afresh."""
    occasion = platform.node(), torch.get_num_threads(), repeat
    # Seeds vary slowest, so that a drift in the machine's speed falls on every case alike.
    trials = [(setup, arm, seed, occasion) for seed, (setup, arm) in product(seeds, cases)]
    return pd.DataFrame(run_trials(_timed_trial, trials, n_jobs=1))


def by_epoch(runs: pd.DataFrame) -> pd.DataFrame:
    """A row per epoch, with the seconds spent so far."""
    rows = runs.drop(columns="seconds").explode("epoch_seconds")
    groups = rows["epoch_seconds"].astype(float).groupby(level=0)
    return (
        rows.assign(epoch=groups.cumcount() + 1, seconds=groups.cumsum())
        .drop(columns="epoch_seconds")
        .reset_index(drop=True)
    )


def speed_ups(runs: pd.DataFrame) -> pd.DataFrame:
    """Per model and seed: §5.3.4's p, k and S = 1 / (1 − p + p/k), beside the measured speed-up."""
    dense, sparse = (
        runs[runs["update"] == update].set_index(["model", "seed"]) for update in ("dense", "sparse")
    )
    p, k = (
        dense["first_layer_seconds"] / dense["seconds"],
        dense["first_layer_seconds"] / sparse["first_layer_seconds"],
    )
    table = {
        "p": p,
        "k": k,
        "predicted": 1 / (1 - p + p / k),
        "measured": dense["seconds"] / sparse["seconds"],
    }
    return pd.DataFrame(table | {"auc_change": 100 * (sparse["auc"] - dense["auc"])}).reset_index()


def input_memory(runs: pd.DataFrame) -> pd.DataFrame:
    """Table 4: what the training inputs take when held whole, in float32."""
    table = runs.groupby("model", sort=False)[["cells", "filled_cells", "sparse_mb"]].first()
    table["dense_mb"] = 4 * table["cells"] / 2**20
    return table.assign(sparse_percent=100 * table["sparse_mb"] / table["dense_mb"])


def fit_equation_12(runs: pd.DataFrame, n_epochs: int) -> pd.DataFrame:
    """Eq. 12 is linear in E + (P − E)/I_EM. Adds that term, and the line fitted to each seed with its R²."""
    eager = runs["warmup_epochs"].clip(upper=n_epochs)
    runs = runs.assign(em_epochs=eager + (n_epochs - eager) / runs["em_interval"])
    for _, rows in runs.groupby(["model", "seed"]):
        line = stats.linregress(rows["em_epochs"], rows["seconds"])
        runs.loc[rows.index, "fitted"] = line.intercept + line.slope * rows["em_epochs"]
        runs.loc[rows.index, "r_squared"] = line.rvalue**2
    return runs


@cached
def _timed_trial(setup: Setup, arm: Arm, seed: int, occasion: Any) -> dict[str, Any]:
    setup = setup.but(patience=100 * setup.max_epochs)
    classifier, draw = prepare(setup, arm, FULL_RATIO, seed)
    prior, job, _ = classifier.plan(draw.texts, draw.labels)
    [(scratch, *_)] = job.folds(partial(prior.trainer, job), 1)
    _first_layer_seconds(scratch)  # the first call of each kernel is slower
    first_layer_seconds = _first_layer_seconds(scratch) * setup.max_epochs
    seconds = classifier.fit(draw.texts, draw.labels).trained_.fitted.epoch_seconds
    matrix = scratch.samples.matrix
    return {name: getattr(setup, name) for name in ("model", "update", "em_interval", "warmup_epochs")} | {
        "method": arm.method.name,
        "seed": seed,
        "seconds": sum(seconds),
        "first_layer_seconds": first_layer_seconds,
        "cells": int(np.prod(matrix.shape)),
        "filled_cells": matrix.nnz,
        "sparse_mb": (matrix.data.nbytes + matrix.indices.nbytes + matrix.indptr.nbytes) / 2**20,
        **scores(classifier, draw),
        "epoch_seconds": seconds,
    }


def _first_layer_seconds(trainer: Trainer) -> float:
    """One epoch of the first layer's forward and backward passes, alone."""
    first = trainer.network.first
    start = time.perf_counter()
    for _, bags in trainer.samples.batches(trainer.batch_size, first.weight):
        first.zero_grad()
        outputs = first(bags)
        outputs.backward(outputs.detach())
    outputs[0, 0].item()  # waits for a GPU
    return time.perf_counter() - start
