"""Verdicts on claims, from paired intervals over seeds."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

HOLDS, FAILS, UNCLEAR = "holds", "does not hold", "inconclusive"


def interval(values: pd.Series) -> tuple[float, float, float]:
    """The mean and its 95% t interval, over one value per seed. A single seed bounds nothing."""
    mean = float(values.mean())
    half = stats.t.ppf(0.975, len(values) - 1) * values.sem() if len(values) > 1 else np.inf
    return mean, mean - half, mean + half


def by_seed(results: pd.DataFrame, column: str, **where: Any) -> pd.Series:
    """A column's mean for each seed, over the rows that match `where`."""
    for name, value in where.items():
        results = results[results[name] == value]
    return results.groupby("seed")[column].mean()


def gain(results: pd.DataFrame, method: str, other: str) -> pd.Series:
    """Per seed, the AUC points by which `method` leads `other`."""
    return 100 * (by_seed(results, "auc", method=method) - by_seed(results, "auc", method=other)).dropna()


def verdict(claim: str, values: pd.Series, unit: str, **bounds: float) -> dict[str, Any]:
    """`judge` the mean of one value per seed."""
    return judge(claim, interval(values), unit, **bounds)


def judge(
    claim: str,
    estimate: tuple[float, float, float],
    unit: str,
    *,
    above: float = -np.inf,
    below: float = np.inf,
    negligible: float = 0.0,
) -> dict[str, Any]:
    """Whether an estimate, given with its interval, lies between `above` and `below`.

    The claim holds if the whole interval does, and fails if the interval cannot clear `above` by more than
    `negligible` or lies wholly past `below`.
    """
    mean, low, high = estimate
    outcome = UNCLEAR
    if high < above + negligible or low > below:
        outcome = FAILS
    elif above < low and high < below:
        outcome = HOLDS
    return {"claim": claim, "verdict": outcome, "mean": mean, "low": low, "high": high, "unit": unit}


def beats(claim: str, results: pd.DataFrame, method: str, other: str) -> dict[str, Any]:
    """A lead of under a tenth of an AUC point counts as none."""
    return verdict(claim, gain(results, method, other), "AUC points", above=0, negligible=0.1)


def verdict_table(verdicts: list[dict[str, Any]]) -> pd.DataFrame:
    return pd.DataFrame(verdicts).set_index("claim").round(2)
