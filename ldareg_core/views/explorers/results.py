"""The result explorer: filter and plot a finished run or sweep."""

from pathlib import Path

import ipywidgets as widgets
import numpy as np
import pandas as pd

from ldareg_core.storage import StrPath
from ldareg_core.views.explorers import markup
from ldareg_core.views.explorers.base import Explorer

_MAX_LEVELS = 20
_NOTHING = "(nothing)"


class ResultExplorer(Explorer):
    """Open a results table, its CSV file, or the output folder of `ldareg run`."""

    def __init__(self, source: pd.DataFrame | StrPath) -> None:
        if not isinstance(source, pd.DataFrame):
            path = Path(source)
            source = pd.read_csv(
                path / "results.csv" if path.is_dir() else path, keep_default_na=False, na_values=[""]
            )
        self.results = source
        measures = list(source.select_dtypes("number").columns.drop("seed", errors="ignore"))
        if not measures:
            raise ValueError("The table has no column of numbers to plot.")
        y = "auc" if "auc" in measures else measures[-1]
        settings = [name for name in source if name not in ("run", "seed", y) and _is_setting(source[name])]
        hue = "method" if "method" in settings else _NOTHING
        x = next(
            (name for name in ("ratio", "labels", *settings) if name in settings and name != hue),
            source.columns[0],
        )
        self.y = widgets.Dropdown(options=measures, value=y, description="Plot")
        self.x = widgets.Dropdown(options=list(dict.fromkeys([x, *settings])), description="against")
        self.hue = widgets.Dropdown(options=[_NOTHING, *settings], value=hue, description="by")
        # An empty selection keeps every row.
        self.filters = {
            name: widgets.SelectMultiple(
                options=[(str(v), v) for v in source[name].dropna().unique().tolist()],
                rows=3,
                layout={"width": "170px"},
            )
            for name in settings
        }
        self._assemble([self.y, self.x, self.hue], list(self.filters.values()))
        boxes = [
            widgets.VBox([widgets.HTML(markup.page(markup.note(name))), box])
            for name, box in self.filters.items()
        ]
        self.widget.children[1].children = boxes

    def selection(self) -> pd.DataFrame:
        rows = self.results
        for name, control in self.filters.items():
            rows = rows[rows[name].isin(control.value)] if control.value else rows
        return rows

    def render(self) -> str:
        x, y, hue = self.x.value, self.y.value, self.hue.value
        rows = self.selection().dropna(subset=[x, y])
        if rows.empty:
            return markup.note("No row matches these filters.")
        is_numeric = pd.api.types.is_numeric_dtype(rows[x])
        codes, levels = pd.factorize(rows[x], sort=is_numeric)
        figure = markup.new_figure((9, 3.6))
        axes = figure.add_axes((0.08, 0.2, 0.64, 0.76))
        groups = rows.assign(_place=codes).groupby(
            np.zeros(len(rows)) if hue == _NOTHING else hue, sort=False
        )
        lines, names = [], []
        for n, (name, group) in enumerate(groups):
            cells = group.groupby("_place")[y].agg(["mean", "std"]).fillna(0)
            dodge = 0.2 * (n / max(groups.ngroups - 1, 1) - 0.5) * (groups.ngroups > 1)
            lines.append(
                axes.errorbar(
                    cells.index + dodge,
                    cells["mean"],
                    cells["std"],
                    fmt="osD"[n // 10 % 3] + "-",
                    markersize=4,
                )
            )
            names.append(str(name))
        slant = 20 if sum(len(str(level)) for level in levels) > 60 else 0
        axes.set_xticks(range(len(levels)), map(str, levels), rotation=slant, parse_math=False)
        axes.set_xlabel(str(x), parse_math=False)
        axes.set_ylabel(str(y), parse_math=False)
        axes.grid(alpha=0.3)
        if hue != _NOTHING:
            for text in axes.legend(
                lines, names, loc="upper left", bbox_to_anchor=(1, 1), fontsize=8, frameon=False
            ).get_texts():
                text.set_parse_math(False)
        pooled = [str(name) for name in self.filters if name not in (x, hue) and rows[name].nunique() > 1]
        summary = f"Mean ± standard deviation of {len(rows)} rows" + (
            f", pooled over {', '.join(pooled)}." if pooled else "."
        )
        return markup.picture(figure, f"{y} against {x}") + markup.note(summary)


def _is_setting(column: pd.Series) -> bool:
    """A few round values, as opposed to a measurement."""
    values = column.dropna().unique()
    is_round = column.dtype.kind != "f" or all(value == float(f"{value:.3g}") for value in values)
    return 2 <= len(values) <= _MAX_LEVELS and is_round
