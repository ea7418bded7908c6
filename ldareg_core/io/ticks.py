"""Several label columns hold either a label each, or a tick under the label's name. This tells which."""

import re
from collections import Counter
from collections.abc import Sequence

from ldareg_core.io.formats import normalize

_CHECKS = set("✓✔☑✅√")
_CROSSES = set("x×✗✘❌☒")  # a tick, unless checks stand beside it
# With TRUE and FALSE as Excel translates them.
_YES = re.compile(
    r"1([.,]0+)?|t(rue)?|y(es)?|checked|selected|ja?|oui|s[iíì]|sim|tak|evet|да|是|はい|예"
    r"|wahr|vrai|verdadero|vero|waar|истина"
)
_NO = re.compile(
    r"0([.,]0+)?|f(alse)?|no?|(un|not )(checked|selected)|nein|nee|nej|non|não|nie|hayır|нет|否|いいえ|아니오"
    r"|falsch|faux|falso|onwaar|ложь|[-–☐]"
)
_ADVICE = (
    "Name the one that means yes with --tick, or pass --tick '' if the cells hold the labels themselves."
)


def tick_marks(rows: Sequence[Sequence[str]], tick: str | None) -> set[str] | None:
    """The cells, normalised, that count as a tick. None if the cells hold labels."""
    counts = Counter(normalize(cell) for row in rows for cell in row if cell.strip())
    if tick is not None:
        ticks = {cell for cell in counts if cell.removesuffix(".0") == normalize(tick).removesuffix(".0")}
        if tick and not ticks:
            raise ValueError(f"--tick {tick} is in no label column. They hold {_listed(counts)}.")
        return ticks or None
    marks = _CHECKS if _CHECKS & set(counts) else _CROSSES
    ticks = {cell for cell in counts if cell in marks or _YES.fullmatch(cell)}
    stray = Counter(
        {c: n for c, n in counts.items() if not (c in ticks or c in _CROSSES or _NO.fullmatch(c))}
    )
    if not stray:
        return ticks
    if len(counts) == 1:
        return set(counts)
    # Numbered labels are often 0 or 1 too.
    is_numbered = len(stray) > 2 and all(map(str.isdecimal, stray))
    if stray.total() < (0.2 if is_numbered else 0.5) * counts.total():
        raise ValueError(
            f"The label columns hold ticks, but also {_listed(stray)}. "
            f"If it means blank, pass --missing-label. Or else: {_ADVICE}"
        )
    # Labels leave cells empty, and do not repeat within a row.
    answered = [filled for row in rows if (filled := [normalize(cell) for cell in row if cell.strip()])]
    is_full = counts.total() > 0.8 * len(answered) * len(rows[0])
    n_repeating = sum(len(set(row)) < len(row) for row in answered)
    repeats = n_repeating > 1 and n_repeating > len(answered) / (10 if len(counts) == 2 else 4)
    if (is_full and len(counts) == 2) or (repeats and len(counts) <= 5):
        raise ValueError(f"Are {_listed(counts)} in the label columns ticks or labels? {_ADVICE}")
    return None


def _listed(counts: Counter[str]) -> str:
    return ", ".join(repr(cell[:25]) for cell, _ in counts.most_common(5))
