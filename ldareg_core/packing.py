"""Lossless short forms for a file's large tables of floats."""

import numpy as np
from numpy.typing import NDArray

_LARGE = 10_000  # cells


def packed(arrays: dict[str, NDArray]) -> dict[str, NDArray]:
    """A packed array becomes one or more parts, named as in "phi:floors"."""
    return {name + part: each for name, array in arrays.items() for part, each in _parts(array).items()}


def unpacked(parts: dict[str, NDArray]) -> dict[str, NDArray]:
    arrays = {}
    for full_name, part in parts.items():
        name, _, form = full_name.rpartition(":")
        if form == "half":
            arrays[name] = part.astype(np.float32)
        elif form == "floors":
            is_above = np.unpackbits(parts[f"{name}:mask"], count=len(part) * int(parts[f"{name}:width"][0]))
            arrays[name] = part[:, None].repeat(parts[f"{name}:width"][0], axis=1)
            arrays[name].ravel()[is_above.view(bool)] = parts[f"{name}:levels"][parts[f"{name}:above"]]
        elif form not in ("mask", "width", "levels", "above"):
            arrays[full_name] = part
    return arrays


def _parts(array: NDArray) -> dict[str, NDArray]:
    if array.ndim != 2 or array.dtype.kind != "f" or array.size < _LARGE:
        return {"": array}
    # Most words never occur in a given topic, and all those have its least probability.
    floors = array.min(axis=1)
    if (is_above := array != floors[:, None]).mean() < 0.5:
        mask, width = np.packbits(is_above), np.array(array.shape[1:])
        levels, above = np.unique(
            array[is_above], return_inverse=True
        )  # they come from counts, so they repeat
        above = above.astype(np.min_scalar_type(len(levels)))
        return {":floors": floors, ":mask": mask, ":width": width, ":levels": levels, ":above": above}
    with np.errstate(over="ignore"):
        half = array.astype(np.float16)
    return {":half": half} if array.dtype == np.float32 and np.array_equal(half, array) else {"": array}
