"""Whether a label column holds measurements, such as ratings or ages, or numbers that only name classes."""

import re
import warnings
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ldareg_core.io.formats import normalize
from ldareg_core.io.label_cells import MISSING
from ldareg_core.text.documents import read_documents
from ldareg_core.text.features import fit_features
from ldareg_core.text.tokenizer import Tokenizer

FEW_INTEGERS = 20
_CODE = re.compile(r"0\d+(\.\d*)?")
_UNITS = " \u00a0\u202f%$€£¥"
_GROUPED = {mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+(?![\d{mark}]).*") for mark in ",."}
_MAX_TEXTS, _MIN_PAIRED, _SURE = 3000, 10, 4.0


def read_measurements(
    cells: Sequence[str], texts: Sequence[str], column: str, missing: str | None, insist: bool
) -> NDArray[np.float64] | None:
    """A number per cell, NaN for a blank. None if the column holds classes, unless one `insist`s."""
    blanks = {"", *MISSING, normalize(missing or "")}
    distinct = [cell for cell in dict.fromkeys(cells) if normalize(cell) not in blanks]
    numbers = _parse(distinct)
    blank_number = _parse([missing or ""]).get(missing or "")
    distinct = [cell for cell in distinct if blank_number is None or numbers.get(cell) != blank_number]
    numbers = {cell: number for cell, number in numbers.items() if number != blank_number}
    values = np.array([numbers.get(cell, np.nan) for cell in cells])
    others, levels = [cell for cell in distinct if cell not in numbers], np.unique(list(numbers.values()))
    if not insist:
        n_numbers = np.isfinite(values).sum()
        if not numbers or sum(map(cells.count, others[:20])) > n_numbers / 10 or len(others) > 20:
            return None
        if any(_CODE.fullmatch(cell.strip()) for cell in distinct) or _are_lists(distinct):
            return None
        repeat = len(levels) <= max(0.8 * n_numbers, 10)
        if len(levels) < 3 or (repeat and len(levels) <= FEW_INTEGERS and not (levels % 1).any()):
            return None
        if repeat and _name_classes(values, texts):
            warnings.warn(
                f"The numbers in {column!r} are read as names of classes, since texts with neighbouring "
                "numbers are not alike. If they are measurements, pass --numeric.",
                stacklevel=3,
            )
            return None
    if others:
        raise ValueError(
            f"The column {column!r} is read as measurements, but {others[0][:40]!r} is not a number. Correct "
            "it, or pass --missing-label if it means blank, or --no-numeric if the column holds classes."
        )
    return values


def _parse(cells: list[str]) -> dict[str, float]:
    """The cells that are numbers. A comma is a decimal one, unless all commas could group thousands."""
    plain = [re.sub(f"[{_UNITS}]", "", cell).replace("−", "-") for cell in cells]
    has_decimal_comma = any("," in each and not _GROUPED[","].fullmatch(each) for each in plain)
    numbers = {}
    for cell, each in zip(cells, plain, strict=True):
        if _GROUPED[mark := "." if has_decimal_comma else ","].fullmatch(each):
            each = each.replace(mark, "")
        if re.fullmatch(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d{1,2})?", each):
            numbers[cell] = float(each.replace(",", "."))
    return numbers


def _are_lists(cells: list[str]) -> bool:
    """Whether "1,2" gives two labels: then its parts also occur by themselves, and not only as halves."""
    parts = [[part.strip() for part in cell.split(",")] for cell in cells]
    alone, seconds = {each[0] for each in parts if len(each) == 1}, {n for each in parts for n in each[1:]}
    return bool(seconds - {"5"}) and all(set(each) <= alone for each in parts)


def _name_classes(values: NDArray, texts: Sequence[str]) -> bool:
    """Whether a text is clearly more like those with its own number than like those with the next ones."""
    rows = np.array(list({texts[row]: row for row in np.flatnonzero(np.isfinite(values)).tolist()}.values()))
    rows = rows[:: -(-len(rows) // _MAX_TEXTS)]
    documents = read_documents([texts[row] for row in rows], Tokenizer())
    if not documents.words:
        return False
    matrix = fit_features(documents, "tfidf", None).transform(documents)
    _, level, sizes = np.unique(values[rows], return_inverse=True, return_counts=True)
    sums = sparse.csr_array(
        (np.ones(len(rows)), (level + 1, np.arange(len(rows)))), (len(sizes) + 2, len(rows))
    )
    likeness, sizes, own = (matrix @ (sums @ matrix).T).toarray(), np.pad(sizes, 1), level + 1
    texts_at = np.arange(len(rows))
    same = (likeness[texts_at, own] - matrix.power(2).sum(axis=1)) / np.maximum(sizes[own] - 1, 1)
    near = (likeness[texts_at, own - 1] + likeness[texts_at, own + 1]) / (
        sizes[own - 1] + sizes[own + 1]
    ).clip(1)
    gains = (same - near)[sizes[own] > 1]
    if len(gains) < _MIN_PAIRED:
        return False
    return bool(gains.mean() > max(_SURE * gains.std() / len(gains) ** 0.5, near.mean() / 4))
