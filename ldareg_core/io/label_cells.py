"""The cells of a table's label columns → a label per row, a tuple of them, or None."""

import re
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from difflib import SequenceMatcher
from typing import Any

from ldareg_core.io.formats import Several, normalize, tidy
from ldareg_core.io.printed import NONE_APPLY, check_flat, unprint
from ldareg_core.io.ticks import tick_marks

MAX_CLASSES = 2000
SEPARATORS = ";|,"  # that may stand between the labels of one cell
MISSING = ("na", "n/a", "nan", "null", "#n/a", "\\n")

Cells = Sequence[Sequence[str]]


def read_label_cells(
    rows: Cells,
    names: list[str],
    *,
    separator: str | None,
    missing: str | None,
    none: str | None,
    tick: str | None,
) -> list[Any]:
    rows = _with_meanings(rows, {missing: "", none: NONE_APPLY})
    lists = [row[0].items for row in rows if isinstance(row[0], Several) and row[0].items]
    if (
        len(set(map(len, lists))) == 1
        and len(lists[0]) > 1
        and all(set(items) <= {"0", "1"} for items in lists)
    ):
        names = [f"{names[0]} {n + 1}" for n in range(len(lists[0]))]
        rows = [getattr(row[0], "items", ()) or [""] * len(names) for row in rows]
    if tick and len(names) == 1:
        raise ValueError("--tick goes with several --label columns, one for each label.")
    if len(names) > 1 and (ticks := tick_marks(rows, tick)) is not None:
        ticked = (
            [name for name, cell in zip(names, row, strict=True) if normalize(cell) in ticks] for row in rows
        )
        return [
            tuple(labels) if _is_answered(row) else None for labels, row in zip(ticked, rows, strict=True)
        ]

    if separator is None:
        separator = _label_separator({cell for row in rows for cell in row if not isinstance(cell, Several)})

    def split(cell: str) -> Iterable[str]:
        return cell.items if isinstance(cell, Several) else cell.split(separator) if separator else [cell]

    parts = [
        [label for cell in row for part in split(cell) if (label := tidy(part).strip('"'))] for row in rows
    ]
    spelling = _spellings(Counter(label for row in parts for label in row), names[0])
    tuples = [tuple(sorted({spelling[label] for label in row})) for row in parts]
    if all(len(labels) < 2 for labels in tuples) and not any(
        cell is NONE_APPLY for row in rows for cell in row
    ):
        return [labels[0] if labels else None for labels in tuples]
    # An empty list says that no label applies only in a file that leaves other rows blank.
    n_empty = sum(not labels and row[0] is not NONE_APPLY for labels, row in zip(tuples, rows, strict=True))
    if n_empty > 1 and none is None and all(map(_is_answered, rows)):
        raise ValueError(
            f"{n_empty:,} rows have an empty list of labels. "
            "Does [] mean 'none apply' or 'not yet labelled'? "
            "Pass --none-label '[]' for the first, or --missing-label '[]' for the second."
        )
    return [
        labels if labels or any(isinstance(c, Several) for c in row) else None
        for labels, row in zip(tuples, rows, strict=True)
    ]


def _with_meanings(rows: Cells, named: dict[str | None, str]) -> Cells:
    """Printed lists become lists, and the cells that the user has named become what they stand for."""
    meanings = {normalize(name): meaning for name, meaning in named.items() if name is not None}
    lists = unprint(
        {
            cell
            for row in rows
            for cell in row
            if type(cell) is str and not (meanings and normalize(cell) in meanings)
        }
    )

    def read(cell: str) -> str:
        if isinstance(cell := lists.get(cell, cell) if type(cell) is str else cell, Several):
            check_flat(cell)
            if not cell.items:
                return cell if cell is NONE_APPLY else meanings.get("[]", cell)
        return meanings.get(normalize(cell), cell) if meanings else cell

    return [list(map(read, row)) for row in rows]


def _is_answered(row: Sequence[str]) -> bool:
    return any(isinstance(cell, Several) or cell.strip() for cell in row)


def label_key(label: str) -> str:
    """Alike for labels that differ only in case, or as 1 and 1.0."""
    return label.removesuffix(".0") if label.removesuffix(".0").lstrip("-").isdecimal() else normalize(label)


def likely_typos(counts: Mapping[Any, int]) -> dict[str, str]:
    """For each rare label that is nearly, or is the start of, a far commoner one: that one."""
    ranked = sorted((label for label in counts if isinstance(label, str)), key=lambda label: -counts[label])
    found: dict[str, str] = {}
    for rare in ranked if len(ranked) > 2 else ():
        common = (each for each in ranked if counts[each] >= max(5, 10 * counts[rare] - 5))
        if meant := next((each for each in common if _is_slip(normalize(rare), normalize(each))), None):
            found[rare] = meant
    return found


def _is_slip(typed: str, meant: str) -> bool:
    if re.findall(r"\d+", typed) != re.findall(r"\d+", meant) or (length := max(len(typed), len(meant))) < 3:
        return False
    if typed.isalpha() and meant.isalpha() and meant.startswith(typed):
        return True
    # Opposites differ at the start: included and excluded.
    matcher, allowed = SequenceMatcher(None, typed, meant), 1 + (length > 7 and typed[0] == meant[0])
    return (
        matcher.quick_ratio() > 0.6
        and length - sum(block.size for block in matcher.get_matching_blocks()) <= allowed
    )


def _spellings(counts: Counter[str], column: str) -> dict[str, str]:
    """Of the labels with one key, the commonest stands for all."""
    chosen = {
        label_key(label): label
        for label in sorted(counts, key=lambda label: (counts[label], -len(label), label))
    }
    if len(chosen) > min(MAX_CLASSES, max(0.8 * counts.total(), 20)):
        raise ValueError(
            f"The column {column!r} holds {len(chosen):,} different labels among {counts.total():,}. "
            f"Is it the right one? The limit is {MAX_CLASSES:,}, and most should occur more than once."
        )
    if suspects := [chosen[name] for name in MISSING if name in chosen]:
        warnings.warn(
            f"{suspects[0]!r} is read as a label. If it means blank, pass --missing-label.", stacklevel=4
        )
    return {label: chosen[label_key(label)] for label in counts}


def _label_separator(cells: Iterable[str]) -> str:
    labels = {normalize(cell) for cell in cells} - {""}
    for separator in SEPARATORS:
        combined = {
            label: {part.strip() for part in label.split(separator)} - {""}
            for label in labels
            if separator in label
        }
        if example := min((label for label, parts in combined.items() if parts <= labels), default=""):
            advice = "To stop that, pass --label-separator ''."
            warnings.warn(f"Cells such as {example!r} were read as several labels. {advice}", stacklevel=4)
            return separator
        parts = Counter(part for each in combined.values() for part in each)
        if any(part in labels or (n > 1 and separator != ",") for part, n in parts.items()):
            advice = f"Pass --label-separator '{separator}', or '' for one."
            raise ValueError(f"Is {min(combined)!r} one label or several? {advice}")
    return ""
