"""The result explorer: filter and plot a finished run or sweep."""

from pathlib import Path
from typing import Any

import ipywidgets as widgets
import numpy as np
import pandas as pd

from ldareg_core.storage import StrPath
from ldareg_core.views.explorers import charts, markup
from ldareg_core.views.explorers.base import Explorer
from ldareg_core.views.result_tables import SPREAD, is_setting, levels_of, measures_of, read_results

_NOTHING, _ALL = "(nothing)", "(all)"
_USUAL_AXES = ("ratio", "labels", "n_topics", "epoch")
_MAX_ROWS = 200


class ResultExplorer(Explorer):
    """Open a results table, its CSV file, or the output folder of `ldareg run`."""

    def __init__(self, source: pd.DataFrame | StrPath) -> None:
        self.results = table = source if isinstance(source, pd.DataFrame) else read_results(Path(source))
        measures = measures_of(table)
        others = [name for name in table if name not in ("run", "seed", SPREAD, *measures[:1])]
        settings = [name for name in others if is_setting(table[name])]
        # A study's `n_labels` only spells out its `labels`, which may be "all".
        settings = [name for name in settings if name != "n_labels" or "labels" not in settings]
        names = [name for name in others if name not in measures and table[name].nunique() > 1]
        hue = "method" if "method" in settings else _NOTHING
        usual = [name for name in _USUAL_AXES if name in others and table[name].nunique() > 1]
        axes = [name for name in dict.fromkeys([*usual, *names, *settings]) if name != hue]
        if not {*usual, *names} - {hue}:
            axes, hue = [name for name in [hue, *axes] if name in table] or [table.columns[0]], _NOTHING
        self.y = widgets.Dropdown(options=measures, description="Plot")
        self.x = widgets.Dropdown(options=list(dict.fromkeys([*axes, *settings])), description="against")
        self.hue = widgets.Dropdown(options=[_NOTHING, *settings], value=hue, description="by")
        self.filters = {
            name: widgets.SelectMultiple(
                options=[(_spelled(level), level) for level in [_ALL, *levels_of(table[name])[0]]],
                value=[_ALL],
                rows=4,
                layout={"width": "170px"},
            )
            for name in settings
        }
        self._assemble([self.y, self.x, self.hue] * bool(measures), list(self.filters.values()))
        self.widget.children[1].children = [
            widgets.VBox([widgets.HTML(markup.page(markup.note(name))), box])
            for name, box in self.filters.items()
        ]

    def selection(self) -> pd.DataFrame:
        rows = self.results
        for name, control in self.filters.items():
            rows = (
                rows[rows[name].isin(control.value)] if control.value and _ALL not in control.value else rows
            )
        return rows

    def render(self) -> str:
        x, y, hue, selected = self.x.value, self.y.value, self.hue.value, self.selection()
        if y is None or not self.filters.keys() | {x} - set(self.y.options):
            return markup.table(selected[:_MAX_ROWS])
        keys = [x] if hue in (_NOTHING, x) else [x, hue]
        rows = selected[np.isfinite(selected[y].astype(float))].dropna(subset=keys)
        if rows.empty:
            return markup.note("No row matches these filters.")
        points = rows.groupby([rows[key].to_numpy() for key in keys], sort=False)
        pooled = [str(name) for name in self.filters if points[name].nunique().max() > 1]
        summary = f"Mean ± standard deviation of {len(rows):,} rows"
        summary += f", pooled over {', '.join(pooled)}." if pooled else "."
        if n_dropped := len(selected) - len(rows):
            summary += f" Another {n_dropped:,} have no value for this chart."
        return _chart(rows, keys, y) + markup.note(summary)


def _chart(rows: pd.DataFrame, keys: list[Any], y: Any) -> str:
    def cells(part: pd.DataFrame, key: Any) -> pd.DataFrame:
        groups = part.groupby(part[key].to_numpy(), sort=False)
        spread = groups[y].std().fillna(groups[SPREAD].mean() if SPREAD in part else 0).fillna(0)
        return pd.DataFrame({"mean": groups[y].mean(), "spread": spread}).loc[levels_of(part[key])[0]]

    def split(key: Any) -> dict[str, pd.DataFrame]:
        if len(keys) == 1:
            return {"": rows}
        return {_spelled(level): rows[rows[key] == level] for level in levels_of(rows[key])[0]}

    levels, is_amounts = levels_of(rows[keys[0]])
    # Names are read more easily down the side, and so are more series than there are colours.
    if not is_amounts or (len(keys) > 1 and rows[keys[1]].nunique() > len(charts.COLOURS)):
        groups = {
            f"{keys[0]}: {name}" * bool(name): cells(part, keys[-1])[:_MAX_ROWS]
            for name, part in split(keys[0]).items()
        }
        return charts.dots(groups, str(y))
    places = {level: place for place, level in enumerate(levels)}
    series = {name: cells(part, keys[0]).rename(places) for name, part in split(keys[-1]).items()}
    return charts.lines(series, [*map(_spelled, levels)], str(keys[0]), str(y))


def _spelled(level: Any) -> str:
    return f"{level:g}" if isinstance(level, float) else str(level)
