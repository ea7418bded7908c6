"""Verdicts on claims, from paired intervals over seeds."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

HOLDS, EQUAL, FAILS, UNCLEAR = "holds", "equal", "does not hold", "inconclusive"
AUC_MARGIN = 0.5  # points. Another draw of Sentence Polarity's test set would move an AUC by more.
NPMI_MARGIN = 0.03  # a sixth of what LDA's topics gain over random words on 20 Newsgroups
_MOST_SEEDS = 10_000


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
    """`judge` the mean of one value per seed.

    An open verdict says how many seeds would settle it, if the mean and the spread stayed as they are.
    """
    found = judge(claim, interval(values), unit, **bounds) | {"seeds": len(values)}
    if found["verdict"] != UNCLEAR or len(values) < 2:
        return found
    counts, mean = np.arange(len(values), _MOST_SEEDS), found["mean"]
    halves = stats.t.ppf(0.975, counts - 1) * values.std() / np.sqrt(counts)
    settling = (
        n
        for n, half in zip(counts, halves, strict=True)
        if judge(claim, (mean, mean - half, mean + half), unit, **bounds)["verdict"] != UNCLEAR
    )
    return found | {"seeds needed": next(settling, np.inf)}


def judge(
    claim: str,
    estimate: tuple[float, float, float],
    unit: str,
    *,
    above: float = -np.inf,
    below: float = np.inf,
    margin: float = 0.0,
) -> dict[str, Any]:
    """Whether an estimate, given with its interval, lies between `above` and `below`.

    If the whole interval lies within `margin` of `above`, the two are equal: that is an equivalence test.
    Otherwise the claim holds if the whole interval bears it out, and fails if it allows no such lead.
    """
    mean, low, high = estimate
    outcome = UNCLEAR
    if above - margin < low and high < above + margin:
        outcome = EQUAL
    elif high < above + margin or low > below:
        outcome = FAILS
    elif above < low and high < below:
        outcome = HOLDS
    return {"claim": claim, "verdict": outcome, "mean": mean, "low": low, "high": high, "unit": unit}


def beats(claim: str, results: pd.DataFrame, method: str, other: str) -> dict[str, Any]:
    return verdict(claim, gain(results, method, other), "AUC points", above=0, margin=AUC_MARGIN)


def verdict_table(verdicts: list[dict[str, Any]]) -> pd.DataFrame:
    return pd.DataFrame(verdicts).set_index("claim").round(2)
