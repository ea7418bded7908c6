"""Hashes of code, by which a cached result is known to be out of date."""

import ast
import functools
import pickle
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from importlib.util import find_spec
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import joblib
import numpy as np
import pandas as pd
import torch

_SOURCE_ROOT = Path(__file__).parents[2]
_PLAIN = (str, bytes, int, float, complex, type(None), np.generic, np.ndarray, pd.Series, pd.DataFrame)
_LIBRARY_FOLDERS = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


def fingerprint(value: Any) -> Any:
    """A hash that covers the user's own code in an object: its class's methods, and the globals they use.

    A pickle would hold only the class's name, which stays the same when its cell is edited.
    """
    return joblib.hash(_described(value, {}))


def _described(value: Any, seen: dict[int, Any]) -> Any:
    """As nested lists of plain values."""
    if isinstance(value, _PLAIN):
        return value
    if id(value) in seen:
        return seen[id(value)][0]
    seen[id(value)] = len(seen), value  # kept alive, so that no other object takes its id
    return [_described(part, seen) for part in _parts(value)]


def _parts(value: Any) -> Iterable[Any]:
    if isinstance(value, ModuleType):
        return value.__name__, _version(value.__name__) or _own_source(value.__name__)
    if isinstance(value, type | FunctionType) and (version := _version(value.__module__)):
        return value.__module__, value.__qualname__, version, getattr(value, "__wrapped__", None)
    if isinstance(value, type):
        members = vars(value).items()
        own = {n: m for n, m in members if isinstance(m, FunctionType) or not n.startswith(("__", "_abc"))}
        return value.__name__, value.__bases__, own
    if isinstance(value, FunctionType):
        names, cells = _names(value.__code__), [cell.cell_contents for cell in value.__closure__ or ()]
        used = {
            name: value.__globals__.get(name) if name in value.__globals__ else _own_source(name)
            for name in names
        }
        return value.__code__, value.__defaults__, value.__kwdefaults__, cells, used, vars(value)
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, value.co_consts
    if type(value) in (list, tuple):
        return value
    if type(value) is dict:
        return sorted(value.items(), key=lambda pair: repr(pair[0]))
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    if isinstance(value, torch.Tensor):
        return [value.detach().cpu().to_dense().double().numpy()]
    if wrapped := [
        getattr(value, name) for name in ("__wrapped__", "fget", "__func__") if hasattr(value, name)
    ]:
        return *wrapped, getattr(value, "__self__", None)
    if isinstance(value, functools.cached_property):
        return [value.func]
    try:
        reduced = value.__reduce_ex__(4)  # what a pickle would be made from
    except (TypeError, pickle.PicklingError):
        return [type(value)]  # such as a lock or an open file
    return (
        [reduced]
        if isinstance(reduced, str)
        else [list(p) if isinstance(p, Iterator) else p for p in reduced]
    )


def _own_source(module: str) -> bytes | None:
    """Of the user's own file, if that is what a name imports."""
    try:
        origin = getattr(find_spec(module), "origin", None) or ""
    except (ImportError, ValueError):
        return None
    is_own = (
        origin.endswith(".py") and not origin.startswith(_LIBRARY_FOLDERS) and "ldareg_core" not in module
    )
    return Path(origin).read_bytes() if is_own else None


def _names(code: CodeType) -> set[str]:
    return set(code.co_names).union(*(_names(each) for each in code.co_consts if isinstance(each, CodeType)))


def _version(module: str | None) -> str:
    """Of the library that a module is from. Empty for a notebook's cells, and for the user's own files."""
    name = str(module).partition(".")[0]
    if name in sys.stdlib_module_names or name == "ldareg_core":  # ours has fingerprints of its own
        return name
    package = sys.modules.get(name)
    is_installed = name != "__main__" and str(getattr(package, "__file__", "")).startswith(_LIBRARY_FOLDERS)
    return f"{name} {getattr(package, '__version__', '')}" if is_installed else ""


def package_fingerprint() -> Any:
    paths = sorted((_SOURCE_ROOT / "ldareg_core").rglob("*.py"))
    return code_fingerprint(
        *(".".join(path.relative_to(_SOURCE_ROOT).with_suffix("").parts) for path in paths)
    )


@functools.cache
def code_fingerprint(*modules: str, root: Path = _SOURCE_ROOT) -> Any:
    """A hash of modules and of those of the package's that they import. Comments and layout do not count."""
    trees: dict[str, str] = {}
    pending = list(modules)
    while pending:
        name = pending.pop()
        path = root.joinpath(*name.split(".")).with_suffix(".py")
        if name in trees or not path.is_file():
            continue
        trees[name], imported = _parse(path.read_bytes())
        pending += imported
    return joblib.hash(trees)


@functools.cache
def _parse(source: bytes) -> tuple[str, list[str]]:
    """A module's syntax without its docstrings, and what it imports from the package."""
    tree, imported = ast.parse(source), []
    for node in ast.walk(tree):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            node.value.value = None
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("ldareg_core"):
            imported += [str(node.module), *(f"{node.module}.{alias.name}" for alias in node.names)]
    return ast.dump(tree), imported
