"""The explorers' charts, in HTML and SVG, so that they follow the page's width, theme and fonts."""

import base64
import html
import io
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ldareg_core.views.explorers.markup import NEGATIVE, POSITIVE, QUIET, escape, note

COLOURS = (POSITIVE, NEGATIVE, "#2e9e6b", "#d6467f", "#9470cf", "#b8930f", "#1fa5b8", QUIET)
_MAX_TICKS, _ROW = 7, 17  # the latter in pixels


def lines(series: Mapping[str, pd.DataFrame], ticks: Sequence[str], x_title: str, y_title: str) -> str:
    """Each series has a `mean` and a `spread`, and is indexed by position among the `ticks`."""
    marks, place = _scale(pd.concat(series.values()))
    parts, key = [], []
    for mark in marks:
        y = f"{1 - place(mark):.1%}"
        parts.append(f'<line x1="0" x2="100%" y1="{y}" y2="{y}" stroke="currentColor" opacity=".15"/>')
        parts.append(f'<text x="-6" y="{y}" dy="4" text-anchor="end">{mark:.4g}</text>')
    for n in range(0, len(ticks), -(-len(ticks) // _MAX_TICKS)):
        x = f"{(n + 0.5) / len(ticks):.1%}"
        parts.append(f'<text x="{x}" y="100%" dy="16" text-anchor="middle">{html.escape(ticks[n])}</text>')
    for n, (name, cells) in enumerate(series.items()):
        colour = COLOURS[n]
        pen = f'stroke="{colour}" stroke-width="2"'
        xs = (cells.index + 0.5 + 0.2 * (n + 0.5) / len(series) - 0.1) / len(ticks)
        ys, reach = 1 - place(cells["mean"]), place(cells["spread"]) - place(0)
        points = list(zip(xs, ys, reach, strict=True))
        for (x, y, error), (next_x, next_y, _) in zip(points, [*points[1:], points[-1]], strict=True):
            parts.append(f'<line x1="{x:.1%}" y1="{y:.1%}" x2="{next_x:.1%}" y2="{next_y:.1%}" {pen}/>')
            parts.append(
                f'<line x1="{x:.1%}" y1="{y - error:.1%}" x2="{x:.1%}" y2="{y + error:.1%}" '
                f'stroke="{colour}"/>'
                + f'<circle cx="{x:.1%}" cy="{y:.1%}" r="3" fill="{colour}"/>'
                * (len(ticks) <= 30)
            )
        sample = f'<svg width="26" height="10"><line x2="22" y1="5" y2="5" {pen}/></svg>'
        key.append(f"<span>{sample}{escape(name)}</span>" * bool(name))
    return (
        f'{note(y_title)}<div style="padding:6px 8px 20px 52px;max-width:760px"><svg width="100%" '
        'height="240" fill="currentColor" role="img" style="overflow:visible;display:block">'
        f"{''.join(parts)}</svg></div>"
        f'<div style="max-width:820px;text-align:center">{note(x_title)}</div>'
        f'<div style="display:flex;flex-wrap:wrap;gap:0 16px">{"".join(key)}</div>'
    )


def learning_curve(scores: pd.Series) -> str:
    """`scores` has one for each number of labels, and is named for what they measure."""
    points = pd.DataFrame({"mean": 100 * scores.to_numpy(float), "spread": 0.0})
    title = f"{scores.name}, in points out of 100"
    return lines({"": points}, [f"{n:,}" for n in scores.index], "Labels", title[0].upper() + title[1:])


def dots(groups: Mapping[str, pd.DataFrame], title: str) -> str:
    """A line for each row of each group: its name, a dot at its `mean`, and a bar for its `spread`."""
    marks, place = _scale(pd.concat(groups.values()))
    parts = [note(f"{title}, from {marks[0]:.4g} on the left to {marks[-1]:.4g} on the right")]
    for group, cells in groups.items():
        parts.append(f'<div style="font-weight:600;margin-top:6px">{escape(group)}</div>' * bool(group))
        for name, mean, spread in cells[["mean", "spread"]].itertuples():
            low, high = place(mean - spread), place(mean + spread)
            parts.append(
                '<div style="display:flex;align-items:center;gap:10px;max-width:820px">'
                f'<div style="flex:0 0 38%;overflow-wrap:anywhere">{escape(name)}</div>'
                '<svg height="14" style="flex:1;min-width:0;overflow:visible">'
                '<line x2="100%" y1="7" y2="7" stroke="currentColor" opacity=".15"/>'
                f'<line x1="{low:.1%}" x2="{high:.1%}" y1="7" y2="7" stroke="{POSITIVE}" stroke-width="2"/>'
                f'<circle cx="{place(mean):.1%}" cy="7" r="4" fill="{POSITIVE}"/></svg>'
                f'<div style="flex:0 0 64px;text-align:right">'
                f"{mean:,.{0 if abs(mean) >= 1000 else 3}f}</div></div>"
            )
    return "".join(parts)


def heat_map(values: NDArray, names: Sequence[str], borders: NDArray, marked: int, meaning: str) -> str:
    """A row for each name. A line is drawn before each column in `borders`, and a box around `marked`."""
    from PIL import Image, ImageColor

    limit, n_columns = np.abs(values).max() or 1, values.shape[1]
    colours = np.where(values[..., None] < 0, ImageColor.getrgb(NEGATIVE), ImageColor.getrgb(POSITIVE))
    pixels = np.dstack([colours, 255 * np.abs(values) / limit]).astype(np.uint8)
    Image.fromarray(pixels).save(buffer := io.BytesIO(), "png")
    source = "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()
    label = f"height:{_ROW}px;line-height:{_ROW}px;overflow:hidden;white-space:nowrap;text-overflow:ellipsis"
    labels = "".join(
        f'<div style="{label}" title="{html.escape(name)}">{escape(name)}</div>' for name in names
    )
    overlays = [f"left:{column / n_columns:.2%};border-left:1px solid {QUIET}" for column in borders]
    overlays.append(f"left:{marked / n_columns:.2%};width:{1 / n_columns:.2%};outline:2px solid currentColor")
    lowest = -limit if values.min() < 0 else 0
    ramp = f"{NEGATIVE}," * bool(lowest) + f"{POSITIVE}00,{POSITIVE}"
    return (
        f'<div style="display:flex;gap:6px">'
        f'<div style="flex:0 0 40%;min-width:0;font-size:12px">{labels}</div>'
        f'<div style="flex:1;position:relative;outline:1px solid {QUIET}"><img src="{source}" alt="Heat map" '
        f'style="display:block;width:100%;height:{_ROW * len(names)}px;image-rendering:pixelated">'
        + "".join(f'<div style="position:absolute;top:0;bottom:0;{each}"></div>' for each in overlays)
        + f'</div></div><div style="margin-top:6px">Key: {lowest:.2g} <span style="display:inline-block;'
        f'width:90px;height:10px;background:linear-gradient(90deg,{ramp})"></span> {limit:.2g}. '
        f"{escape(meaning)}</div>"
    )


def _scale(cells: pd.DataFrame) -> tuple[NDArray, np.poly1d]:
    """Round marks that enclose all bars, and the map from a value to its place between 0 and 1."""
    from matplotlib.ticker import MaxNLocator

    low, high = (cells["mean"] - cells["spread"]).min(), (cells["mean"] + cells["spread"]).max()
    margin = 0 if high > low else abs(low) / 10 or 1
    marks = np.array(MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(low - margin, high + margin))
    return marks, np.poly1d([1, -marks[0]]) / np.ptp(marks)
