"""Whether a label column holds measurements, such as ratings or ages, or numbers that only name classes."""

import re
import unicodedata
import warnings
from collections import Counter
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
_BLANKS = ("", "-", "--", "–", "—", "?", ".", *MISSING)
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d{1,2})?")
_GROUPED = {mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+(?![\d{mark}]).*") for mark in ",. "}
_CODE, _LIST = re.compile(r"0\d+(\.\d*)?"), re.compile(r"\d+(, ?(0|[1-9]\d*))+")
_MAX_TEXTS, _MIN_PAIRED, _SURE = 3000, 10, 4.0


def read_measurements(
    cells: Sequence[str], texts: Sequence[str], column: str, missing: str | None, insist: bool
) -> NDArray[np.float64] | None:
    """A number per cell, NaN for a blank. None if the column holds classes, unless one `insist`s."""
    blanks, blank_numbers = {*_BLANKS, normalize(missing or "")}, _parse([missing or ""]).values()
    counts = {cell: n for cell, n in Counter(cells).items() if normalize(cell) not in blanks}
    parsed = _parse(list(counts))
    numbers = {cell: number for cell, number in parsed.items() if number not in blank_numbers}
    others, values = (
        [cell for cell in counts if cell not in parsed],
        np.array([numbers.get(c, np.nan) for c in cells]),
    )
    if not insist:
        levels, n_numbers = np.unique(list(numbers.values())), np.isfinite(values).sum()
        # Among many different numbers, even a common word such as "unsure" is no class.
        n_strays = n_numbers * (2 if len(levels) > FEW_INTEGERS else 0.1)
        if len(levels) < 3 or sum(counts[cell] for cell in others) > n_strays or len(others) > len(levels):
            return None
        do_repeat = len(levels) <= max(0.8 * n_numbers, 10)
        are_few_integers = do_repeat and len(levels) <= FEW_INTEGERS and not (levels % 1).any()
        if are_few_integers or _are_codes(numbers) or _are_lists(counts):
            return None
        if do_repeat and _name_classes(values, texts):
            warnings.warn(
                f"The numbers in {column!r} are read as names of classes, since texts with neighbouring "
                "numbers are not alike. If they are measurements, pass --numeric.",
                stacklevel=3,
            )
            return None
    if others:
        raise ValueError(
            f"The column {column!r} is read as measurements, but {others[0][:40]!r} is not a number like the "
            "others. Correct it, or pass --missing-label if it means blank, or --no-numeric for classes."
        )
    return values


def _parse(cells: list[str]) -> dict[str, float]:
    """The cells that are numbers, under the decimal mark that most of them use."""
    plain = [unicodedata.normalize("NFKC", cell).replace("−", "-") for cell in cells]
    plain = [re.sub(r"^([-+]?)[$€£¥] ?| ?[%$€£¥]$", r"\1", each.strip()) for each in plain]
    n_commas = sum("," in each and not _GROUPED[","].fullmatch(each) for each in plain)
    n_points = sum("." in each and "," not in each for each in plain)
    grouping, numbers = "." if n_commas > n_points / 2 else ",", {}
    for cell, each in zip(cells, plain, strict=True):
        for mark in (" ", grouping):
            each = each.replace(mark, "") if _GROUPED[mark].fullmatch(each) else each
        if grouping not in each and _NUMBER.fullmatch(each):
            numbers[cell] = float(each.replace(",", "."))
    return numbers


def _are_codes(numbers: dict[str, float]) -> bool:
    """Such as 007, or 1.10 beside 1.1."""
    fractions = {cell.strip(): number for cell, number in numbers.items() if number % 1}
    are_numbered = any(re.fullmatch(r"\d+\.[1-4]0", cell) and cell[:-1] in fractions for cell in fractions)
    return are_numbered or any(_CODE.fullmatch(cell.strip()) for cell in numbers)


def _are_lists(counts: dict[str, int]) -> bool:
    """Whether "8,20" gives two labels. Most rows then have one, and both parts come from the same range."""
    lists = {cell: list(map(int, cell.split(","))) for cell in counts if _LIST.fullmatch(cell.strip())}
    if not lists or any(_GROUPED[","].fullmatch(cell) for cell in lists):
        return False
    if any(len(parts) > 2 or " " in cell.strip() for cell, parts in lists.items()):
        return True
    seconds = {second for _, second in lists.values()}
    largest = max([first for first, _ in lists.values()] + [int(c) for c in counts if c.strip().isdecimal()])
    are_few = 2 * sum(counts[cell] for cell in lists) < sum(counts.values())
    return are_few and seconds != {5} and max(seconds) <= 1.5 * largest


def _name_classes(values: NDArray, texts: Sequence[str]) -> bool:
    """Whether texts are clearly more like those with their own number than like those with the next ones."""
    rows = list({texts[row]: row for row in np.flatnonzero(np.isfinite(values)).tolist()}.values())
    rows = rows[:: -(-len(rows) // _MAX_TEXTS)]
    documents = read_documents([texts[row] for row in rows], Tokenizer())
    _, levels, sizes = np.unique(values[rows], return_inverse=True, return_counts=True)
    if not documents.words or sizes[sizes > 1].sum() < _MIN_PAIRED or (sizes > 1).mean() < 1 / 3:
        return False
    matrix = fit_features(documents, "tfidf", None).transform(documents)
    # With an empty level at each end, so that every other has two neighbours.
    own, sizes, each = levels + 1, np.pad(sizes, 1), np.arange(len(rows))
    members = sparse.csr_array((np.ones(len(rows)), (own, each)), (len(sizes), len(rows)))
    likeness = (matrix @ (members @ matrix).T).toarray()  # texts × levels, summed over the level's texts
    same = (likeness[each, own] - matrix.power(2).sum(axis=1)) / np.maximum(sizes[own] - 1, 1)
    near = (likeness[each, own - 1] + likeness[each, own + 1]) / (sizes[own - 1] + sizes[own + 1]).clip(1)
    # Each level counts once, or one that holds half the texts would decide.
    gains = (members @ (same - near))[sizes > 1] / sizes[sizes > 1]
    return bool(gains.mean() > max(_SURE * gains.std() / len(gains) ** 0.5, near.mean() / 4))
