"""The file format: safetensors arrays, with a JSON description in the header. Never pickle."""

import json
import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from ldareg_core.packing import packed, unpacked

FORMAT_VERSION = 2
_MAX_HEADER = 100_000_000  # bytes, as in safetensors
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
    if target.exists() and is_read_only(target):
        raise PermissionError(f"{path} is read-only, so it is left alone.")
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


def is_read_only(path: Path) -> bool:
    """Also for root, whom the system would let write."""
    return not (path.stat().st_mode & 0o222 and os.access(path, os.W_OK))


def can_write_in(folder: Path) -> bool:
    """Whether files can be made in a folder, which need not exist yet."""
    nearest = next(each for each in (folder, *folder.absolute().parents) if os.path.exists(each))  # noqa: PTH110
    return nearest.is_dir() and os.access(nearest, os.W_OK)


def write_model(path: StrPath, kind: str, description: Mapping[str, Any], arrays: Arrays) -> None:
    check_model_path(path)
    header = {
        "format_version": str(FORMAT_VERSION),
        "kind": kind,
        "description": json.dumps(description, default=_plain),
    }
    contiguous = {name: np.ascontiguousarray(array) for name, array in packed(arrays).items()}
    write_atomically(path, safetensors.numpy.save(contiguous, metadata=header))


def read_model(path: StrPath, skip: str | None = None) -> tuple[str, dict[str, Any], Arrays]:
    """The kind of object in a file, its description, and the arrays whose names do not start with `skip`."""
    path = Path(path).expanduser()
    if not path.is_file():
        raise FileNotFoundError(f"There is no model file at {path}.")
    try:
        with safetensors.safe_open(path, framework="numpy") as file:
            header = file.metadata() or {}
            version, kind = int(header["format_version"]), header["kind"]
            if version <= FORMAT_VERSION:
                names = [name for name in file.keys() if not (skip and name.startswith(skip))]  # noqa: SIM118
                arrays = unpacked({name: file.get_tensor(name) for name in names})
                description = json.loads(header["description"])
                if version == 1:
                    _upgrade_from_1(kind, description, arrays)
                return kind, description, arrays
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is truncated, damaged or not an LDA-Reg Workbench file.") from error
    raise ValueError(
        f"{path} has format version {version}, newer than the {FORMAT_VERSION} that this release reads. "
        "Upgrade LDA-Reg Workbench."
    )


def saved_kind(path: StrPath) -> str | None:
    """What a file of ours holds, even if its arrays are damaged. None for any other file."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        if (path := Path(path).expanduser()).is_file():
            with path.open("rb") as file:
                size = int.from_bytes(file.read(8), "little")
                header = json.loads(file.read(size * (size <= _MAX_HEADER)))["__metadata__"]
            return header["kind"] if "format_version" in header else None
    return None


def check_model_path(path: StrPath) -> None:
    """A model takes the place of nothing but another model."""
    if (path := Path(path).expanduser()).is_file():
        if is_read_only(path):
            raise PermissionError(f"{path} is read-only, so it is left alone. Choose another name.")
        if path.stat().st_size and not saved_kind(path):
            raise FileExistsError(
                f"{path} exists and is not a model, so it is left alone. Choose another name."
            )


def nest(prefix: str, arrays: Arrays) -> Arrays:
    return {f"{prefix}/{name}": array for name, array in arrays.items()}


def unnest(prefix: str, arrays: Arrays) -> Arrays:
    return {name.removeprefix(f"{prefix}/"): a for name, a in arrays.items() if name.startswith(f"{prefix}/")}


def _upgrade_from_1(kind: str, description: dict[str, Any], arrays: Arrays) -> None:
    """Format 1 has no phrases, encoder, switched-off topics or own knowledge, nor the tokenizer's rules."""
    if kind == "classifier":
        arrays["phrases"] = np.empty(0, np.int64)
        description |= {"switched_off": [], "encoder": None, "tuned": None}
    if (topics := description if kind == "topics" else description["topics"]) is None:
        description["tokenizer"] = {"rules": "1"}
        return
    topics["knowledge"] = []
    if topics["tokenizer"] is not None:
        topics["tokenizer"]["rules"] = "1"


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise TypeError(f"Cannot save {value!r}: labels and settings must be strings, numbers or booleans.")
