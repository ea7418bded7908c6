"""The file format: safetensors arrays, with a JSON description in the header. Never pickle."""

import json
import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray

FORMAT_VERSION = 1
StrPath = str | PathLike[str]
Arrays = dict[str, NDArray]


def write_atomically(path: StrPath, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)


@contextmanager
def replacing(path: StrPath) -> Iterator[BinaryIO]:
    """Whatever happens, `path` holds either its old content or all that was written."""
    target = Path(path).expanduser().resolve()
    if target.exists() and not target.is_file():
        raise ValueError(f"{path} is a folder or a device. Name a file.")
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("xb") as file:
            if target.is_file():
                partial.chmod(target.stat().st_mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def write_model(path: StrPath, kind: str, description: Mapping[str, Any], arrays: Arrays) -> None:
    header = {
        "format_version": str(FORMAT_VERSION),
        "kind": kind,
        "description": json.dumps(description, default=_plain),
    }
    contiguous = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    write_atomically(path, safetensors.numpy.save(contiguous, metadata=header))


def read_model(path: StrPath) -> tuple[str, dict[str, Any], Arrays]:
    """The kind of object in a file, its description and its arrays."""
    path = Path(path).expanduser()
    if not path.is_file():
        raise FileNotFoundError(f"There is no model file at {path}.")
    try:
        with safetensors.safe_open(path, framework="numpy") as file:
            header = file.metadata() or {}
            version, kind = int(header["format_version"]), header["kind"]
            if version <= FORMAT_VERSION:
                names = file.keys()
                return (
                    kind,
                    json.loads(header["description"]),
                    {name: file.get_tensor(name) for name in names},
                )
    except (safetensors.SafetensorError, KeyError, ValueError) as error:
        raise ValueError(f"{path} is truncated, damaged or not an LDA-Reg Workbench file.") from error
    raise ValueError(
        f"{path} has format version {version}, newer than the {FORMAT_VERSION} that this release reads. "
        "Upgrade LDA-Reg Workbench."
    )


def is_model_file(path: StrPath) -> bool:
    """Whether a file starts as ours do, even if it is damaged further on."""
    if not (path := Path(path).expanduser()).is_file():
        return False
    with path.open("rb") as file:
        return file.read(23)[8:] == b'{"__metadata__"'


def nest(prefix: str, arrays: Arrays) -> Arrays:
    return {f"{prefix}/{name}": array for name, array in arrays.items()}


def unnest(prefix: str, arrays: Arrays) -> Arrays:
    return {name.removeprefix(f"{prefix}/"): a for name, a in arrays.items() if name.startswith(f"{prefix}/")}


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise TypeError(f"Cannot save {value!r}: labels and settings must be strings, numbers or booleans.")
