"""The explorers' HTML. Users' text passes through `escape`, and nothing is loaded from elsewhere."""

import base64
import html
import io
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.figure import Figure

POSITIVE, NEGATIVE, QUIET = "#2a7ab9", "#d9662b", "#8a9199"
WIDE = {"width": "640px", "max_width": "98%"}  # a control's layout
_EXCERPT = 280


def escape(text: Any) -> str:
    # In an element of its own, a delimiter cannot open a formula.
    return html.escape(str(text)).replace("$", "<span>$</span>").replace("\\", "<span>\\</span>")


def page(content: str) -> str:
    return (
        f'<div class="tex2jax_ignore mathjax_ignore" style="font-size:13px;line-height:1.45">{content}</div>'
    )


def heading(text: str) -> str:
    return f'<div style="font-weight:600;margin:8px 0 4px">{escape(text)}</div>'


def lead(content: str) -> str:
    return f'<div style="font-size:16px;margin:8px 0;overflow-wrap:anywhere">{content}</div>'


def folded(title: str, content: str) -> str:
    summary = f'<summary style="cursor:pointer;opacity:.8">{escape(title)}</summary>'
    return f'<details style="margin:6px 0;max-width:640px">{summary}{content}</details>'


def scrolling(content: str) -> str:
    return f'<div tabindex="0" style="max-height:20em;overflow:auto;overflow-wrap:anywhere">{content}</div>'


def topic(titles: Sequence[str], topic: int) -> str:
    return f"Topic {topic}: {titles[topic]}"


def table(rows: Any) -> str:
    cell = '<{0} style="text-align:left;padding:1px 8px">{1}</{0}>'.format
    lines = ["".join(cell("th", escape(name)) for name in rows.columns)]
    lines += [
        "".join(cell("td", escape(each)) for each in row) for row in rows.astype(object).fillna("").to_numpy()
    ]
    return scrolling("<table>" + "".join(f"<tr>{line}</tr>" for line in lines) + "</table>")


def note(text: str) -> str:
    return f'<div style="opacity:.7;margin:2px 0">{escape(text)}</div>'


def columns(*contents: str) -> str:
    cells = "".join(f'<div style="flex:1 1 300px;min-width:0">{each}</div>' for each in contents if each)
    return f'<div style="display:flex;flex-wrap:wrap;gap:4px 24px">{cells}</div>'


def bars(
    names: Iterable[Any], values: Sequence[float], form: Any = "{:+.2f}", details: Iterable[str] | None = None
) -> str:
    """A labelled bar per value: blue if positive, orange if negative. `form` is a format, or a function."""
    spell = form if callable(form) else form.format
    scale, rows = max(map(abs, values), default=0) or 1, []
    for name, value, detail in zip(names, values, details or [""] * len(values), strict=True):
        colour = POSITIVE if value >= 0 else NEGATIVE
        rows.append(
            '<div style="display:flex;align-items:center;gap:8px;margin:1px 0">'
            f'<div style="flex:0 0 55%;overflow-wrap:anywhere">{escape(name)}{detail and note(detail)}</div>'
            f'<div style="flex:1"><div style="height:10px;width:{abs(value) / scale:.0%};'
            f'background:{colour}"></div></div>'
            f'<div style="flex:0 0 64px;text-align:right">{spell(value)}</div></div>'
        )
    return "".join(rows)


def excerpt(text: Any, limit: int = _EXCERPT) -> str:
    flat = " ".join(text.split()) if isinstance(text, str) else str(text)
    return flat if len(flat) <= limit else flat[: limit - 1] + "…"


def quotes(texts: Iterable[Any]) -> str:
    style = f"border-left:3px solid {QUIET};padding-left:8px;margin:6px 0;overflow-wrap:anywhere"
    parts = []
    for text in texts:
        whole = " ".join(text.split()) if isinstance(text, str) else str(text)
        more = folded("The whole text", scrolling(escape(whole))) * (len(whole) > _EXCERPT)
        parts.append(f'<div style="{style}">{escape(excerpt(whole))}{more}</div>')
    return "".join(parts)


def tint(text: str, strength: float) -> str:
    """`strength` runs from −1 to 1."""
    colour = f"{POSITIVE if strength >= 0 else NEGATIVE}{round(170 * abs(strength)):02x}"
    return f'<span style="background:{colour};border-radius:3px">{escape(text)}</span>'


def new_figure(size: tuple[float, float], **options: Any) -> "Figure":
    from matplotlib.figure import Figure  # slow to import, and a report has no picture

    return Figure(size, **options)


def picture(figure: "Figure", description: str) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=100, pil_kwargs={"compress_level": 1})
    source = "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()
    # A narrow window scrolls it, since a smaller picture could not be read.
    style = f"max-width:100%;min-width:{70 * figure.get_figwidth():.0f}px;display:block"
    image = f'<img src="{source}" alt="{html.escape(description)}" style="{style}">'
    return f'<div style="overflow-x:auto">{image}</div>'
