"""The parts of a report's page. They are for reading, on paper or on a phone, and have no controls."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from ldareg_core.views.explorers.markup import NEGATIVE, POSITIVE, escape

STYLE = """
h1, p, li, dd { overflow-wrap: anywhere; }
h1 { font-size: 1.6rem; line-height: 1.25; }
li { margin: 0.4rem 0; }
ul { padding-left: 1.2rem; }
dt { font-weight: 600; margin-top: 0.5rem; }
dd { margin: 0; }
.wide { overflow-x: auto; }
.wide .number { text-align: right !important; white-space: nowrap; }
.wide .text { min-width: 9em; overflow-wrap: anywhere; }
.matrix td, .matrix th { padding: 0.25rem 0.35rem; }
.matrix .turned { writing-mode: vertical-rl; rotate: 180deg; max-height: 9em; overflow-wrap: anywhere; }
@media (max-width: 30rem) { .wide table { font-size: 12px; } .wide th, .wide td { padding: 0.25rem 0.3rem; } }
"""
_LONG = 20  # characters


def sentence(text: str) -> str:
    """An option is not broken at its hyphens."""
    return re.sub(r"(?<= )--[a-z-]{2,20}\b", r'<code style="white-space:nowrap">\g<0></code>', escape(text))


def bullets(sentences: Iterable[str]) -> str:
    return "<ul>" + "".join(f"<li>{sentence(each)}</li>" for each in sentences) + "</ul>"


def definitions(terms: Mapping[str, str]) -> str:
    return (
        "<dl>"
        + "".join(f"<dt>{escape(term)}</dt><dd>{escape(text)}</dd>" for term, text in terms.items())
        + "</dl>"
    )


def table(rows: pd.DataFrame) -> str:
    kinds = [
        "number percent" if str(name).endswith("%") else "number" * pd.api.types.is_numeric_dtype(column)
        for name, column in rows.items()
    ]
    lines = [
        "".join(f'<th class="{kind}">{escape(name)}</th>' for kind, name in zip(kinds, rows, strict=True))
    ]
    lines += ["".join(map(_cell, row, kinds)) for row in rows.astype(object).to_numpy()]
    return _wide(lines)


def matrix(counts: pd.DataFrame) -> str:
    """Each row is shaded by its own shares: blue on the diagonal, and orange elsewhere."""
    heads = "".join(
        f'<th style="vertical-align:bottom"><div class="turned">{escape(name)}</div></th>' for name in counts
    )
    lines = [f'<th style="vertical-align:bottom">label ↓, given →</th>{heads}']
    for n, (name, row) in enumerate(counts.iterrows()):
        shades = (
            f"{POSITIVE if n == m else NEGATIVE}{round(150 * count / max(row.sum(), 1)):02x}"
            for m, count in enumerate(row)
        )
        cells = (
            f'<td class="number" style="background:{shade}">{count or "·"}</td>'
            for shade, count in zip(shades, row, strict=True)
        )
        lines.append(f'<th style="overflow-wrap:anywhere;min-width:7em">{escape(name)}</th>{"".join(cells)}')
    return _wide(lines, "matrix")


def shares(rows: pd.DataFrame) -> str:
    """`label`, `share`, `low` and `high`, the commonest first, each with a bar for its interval."""
    rows, top = rows.sort_values("share", ascending=False, kind="stable"), rows["high"].max()
    numbers = in_percent(rows)
    lines = [
        "<th>label</th>"
        + "".join(f'<th class="number">{name}</th>' for name in numbers.columns[1:])
        + "<th></th>"
    ]
    for (_, share, low, high), (label, *values) in zip(rows.to_numpy(), numbers.to_numpy(), strict=True):
        bar = (
            '<svg height="12" style="width:min(24vw,16em);overflow:visible" aria-hidden="true">'
            f'<line x1="{low / top:.1%}" x2="{high / top:.1%}" y1="6" y2="6" '
            f'stroke="{POSITIVE}" stroke-width="2"/>'
            f'<circle cx="{share / top:.1%}" cy="6" r="3.5" fill="{POSITIVE}"/></svg>'
        )
        lines.append(
            _cell(label, "")
            + "".join(f'<td class="number">{value:.1f}</td>' for value in values)
            + f"<td>{bar}</td>"
        )
    return _wide(lines)


def in_percent(rows: pd.DataFrame) -> pd.DataFrame:
    names = ["share", "low", "high"]
    return rows.assign(**(100 * rows[names]).round(1)).rename(columns={name: f"{name}, %" for name in names})


def _cell(value: Any, kind: str) -> str:
    text = "" if pd.isna(value) else str(value)
    if text and isinstance(value, float):
        text = f"{value:,.3f}" if kind == "number" and abs(value) < 100 else f"{value:,.1f}"
    return f'<td class="{kind or "text" * (len(text) > _LONG)}">{escape(text)}</td>'


def _wide(lines: Iterable[str], kind: str = "") -> str:
    """A table that is wider than the screen scrolls, and the page does not."""
    rows = "".join(f"<tr>{line}</tr>" for line in lines)
    return f'<div class="wide {kind}" tabindex="0"><table>{rows}</table></div>'
