"""Seaborn figures of tidy results. Bands and bars are one standard deviation over seeds."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

_AXES = {
    "auc": "macro AUC",
    "n_labels": "labels",
    "ratio": "training ratio",
    "times_control": "change, in multiples of the control's",
    "em_epochs": "$E + (P - E) / I_{EM}$",
    "value": "",
    "kl": "KL(teacher ‖ student), nats",
    "npmi": "NPMI",
    "rate": "documents a second",
    "n_topics": "topics",
    "strength": "λ",
    "alpha": "α",
    "theta_shift": "distance of Θ from uniform",
    "em_interval": "$I_{EM}$",
    "warmup_epochs": "E",
}
# A method keeps its colour in every notebook.
_FIXED = {"correlated": "#c2185b", "clf.explain": "#c2185b", "paper": "#0b62a4", "TF-IDF": "#222222"}
_FIXED |= {"unrolled": "#c2185b", "DNN-3L": "#0b62a4", "DNN-2L": "#56b4e9", "LDA": "#222222"}
_OTHERS = ["#e69f00", "#009e73", "#56b4e9", "#8c6bb1", "#a6761d", "#999999", "#d55e00", "#66a61e", "#f781bf"]


def curves(
    results: pd.DataFrame,
    x: str,
    y: str = "auc",
    *,
    hue: str = "method",
    log_x: bool = False,
    log_y: bool = False,
    **facets: Any,
) -> Figure:
    """`y` against `x`, a line per value of `hue`. `facets` are seaborn's `col` and `row`."""
    if pd.api.types.is_numeric_dtype(results[hue]):
        results = results.assign(**{hue: results[hue].map("{:g}".format)})
    with sns.axes_style("whitegrid"):
        grid = sns.relplot(
            results.reset_index(drop=True),
            x=x,
            y=y,
            hue=hue,
            style=hue,
            kind="line",
            errorbar="sd",
            err_kws={"alpha": 0.12, "linewidth": 0},
            markers=results[x].nunique() <= 12,
            dashes=True,  # lines often coincide
            palette=_palette(results[hue]),
            height=3.3,
            aspect=1.05 if facets else 1.6,
            facet_kws={"sharey": False, "sharex": False},
            **facets,
        )
    for axes in grid.axes.flat:
        ticks = sorted({float(value) for line in axes.lines for value in line.get_xdata()})
        if log_x:
            axes.set_xscale("log")
            axes.xaxis.set_minor_locator(NullLocator())
        if log_y:
            axes.set_yscale("log")
        if len(ticks) <= 8:
            axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    grid.legend.set_title(_AXES.get(hue, hue))
    return _finish(grid.set_axis_labels(_AXES.get(x, x), _AXES.get(y, y)), facets)


def dots(results: pd.DataFrame, x: str = "auc", *, y: str = "method", **facets: Any) -> Figure:
    """A row per value of `y`, with the mean of `x` and its spread."""
    with sns.axes_style("whitegrid"):
        grid = sns.catplot(
            results.reset_index(drop=True),
            x=x,
            y=y,
            hue=y,
            kind="point",
            errorbar="sd",
            linestyle="none",
            markersize=5,
            err_kws={"linewidth": 1.5},
            palette={value: _FIXED.get(value, "#777777") for value in results[y]},
            legend=False,
            sharex="col_wrap" in facets,  # wrapped panels show one task
            height=(height := 1.2 + 0.26 * results[y].nunique()),
            aspect=(3.6 if facets else 6) / height,
            **facets,
        )
    return _finish(grid.set_axis_labels(_AXES.get(x, x), ""), facets)


def intervals(table: pd.DataFrame, col: str, measure: str = "auc") -> Figure:
    """A row per method, with its `measure` and a bar from `low` to `high`."""
    parts = table.groupby(col, sort=False)
    size = 2 + 3 * parts.ngroups, 1.2 + 0.28 * table["method"].nunique()
    with sns.axes_style("whitegrid"):
        figure, panels = plt.subplots(
            1, parts.ngroups, figsize=size, sharex=True, sharey=True, layout="constrained", squeeze=False
        )
    for axes, (name, rows) in zip(panels.flat, parts, strict=True):
        colours = [_FIXED.get(method, "#777777") for method in rows["method"]]
        axes.hlines(rows["method"], rows["low"], rows["high"], colours)
        axes.scatter(rows[measure], rows["method"], c=colours)
        axes.set(title=f"{col} {name}", xlabel=_AXES.get(measure, measure))
    panels[0, 0].invert_yaxis()
    return figure


def speed_against_kl(results: pd.DataFrame) -> Figure:
    """A named point per method: to the lower right is better."""
    parts = results.groupby("dataset", sort=False)
    with sns.axes_style("whitegrid"):
        figure, panels = plt.subplots(
            1,
            parts.ngroups,
            figsize=(5 * parts.ngroups, 3.6),
            sharey=True,
            layout="constrained",
            squeeze=False,
        )
    for axes, (dataset, rows) in zip(panels.flat, parts, strict=True):
        places = rows.assign(rate=np.log(rows["rate"])).groupby("method")[["rate", "kl"]].median()
        places /= (places.max() - places.min()).clip(lower=1e-9)
        for method, runs in rows.groupby("method", sort=False):
            across, up = (places - places.loc[method]).to_numpy().T
            is_below = ((abs(across) < 0.2) & (up > 0) & (up < 0.15)).any()  # a neighbour is just above it
            colour, centre = (
                _FIXED.get(method, "#777777"),
                (runs["rate"].median(), runs["kl"].min() if is_below else runs["kl"].max()),
            )
            axes.scatter(runs["rate"], runs["kl"], color=colour, s=18)
            axes.annotate(
                method,
                centre,
                (0, -14 if is_below else 7),
                textcoords="offset points",
                ha="center",
                color=colour,
                size=9,
            )
        axes.set(title=dataset, xscale="log", xlabel=_AXES["rate"])
        axes.margins(0.12)
    panels[0, 0].set_ylabel(_AXES["kl"])
    return figure


def heat_maps(results: pd.DataFrame, rows: str, columns: str, value: str = "auc") -> Figure:
    """For each model, the mean of `value` in each cell, written with its spread."""
    models = results.groupby("model", sort=False)
    size = (2 + 1.1 * results[columns].nunique()) * models.ngroups, 1.2 + 0.55 * results[rows].nunique()
    figure, panels = plt.subplots(1, models.ngroups, figsize=size, layout="constrained", squeeze=False)
    for axes, (model, part) in zip(panels.flat, models, strict=True):
        cells = part.groupby([rows, columns])[value]
        means, spreads = cells.mean().unstack(), cells.std().fillna(0).unstack()
        notes = means.map("{:.3f}".format) + "\n± " + spreads.map("{:.3f}".format)
        bar = {"label": _AXES.get(value, value)}
        sns.heatmap(means, annot=notes, fmt="", cmap="crest", annot_kws={"size": 8}, cbar_kws=bar, ax=axes)
        axes.set(title=model, xlabel=_AXES.get(columns, columns), ylabel=_AXES.get(rows, rows))
        axes.tick_params(axis="y", rotation=0)
    return figure


def _palette(values: pd.Series) -> dict[str, str]:
    others = [value for value in values.unique() if value not in _FIXED]
    return _FIXED | {value: _OTHERS[n % len(_OTHERS)] for n, value in enumerate(others)}


def _finish(grid: sns.FacetGrid, facets: dict[str, Any]) -> Figure:
    names = [
        f"{{{axis}_name}}" + " labels" * (facets[axis] == "labels")
        for axis in ("col", "row")
        if axis in facets
    ]
    if names:
        grid.set_titles(", ".join(names))
    return grid.tight_layout().figure
