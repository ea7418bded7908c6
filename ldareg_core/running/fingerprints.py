"""Hashes of code, by which a cached result is known to be out of date."""

import ast
import functools
import sys
import sysconfig
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import joblib
import torch

_SOURCE_ROOT = Path(__file__).parents[2]
_LIBRARY_FOLDERS = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


def fingerprint(value: Any) -> Any:
    """A hash that covers the user's own code in an object: its class's methods, and the globals they use.

    A pickle would hold only the class's name, which stays the same when its cell is edited.
    """
    return joblib.hash(_described(value, set()))


def _described(value: Any, seen: set[int]) -> Any:
    def described(*parts: Any) -> list[Any]:
        return [_described(part, seen | {id(value)}) for part in parts]

    if id(value) in seen:
        return None
    if isinstance(value, ModuleType):
        return value.__name__, _version(value.__name__) or Path(str(value.__file__)).read_bytes()
    if isinstance(value, type | FunctionType) and (version := _version(value.__module__)):
        return value.__module__, value.__qualname__, version
    if isinstance(value, type):
        members = {
            n: m
            for n, m in vars(value).items()
            if isinstance(m, FunctionType) or not n.startswith(("__", "_abc"))
        }
        return described(value.__name__, value.__bases__, members)
    if isinstance(value, FunctionType):
        used = {name: value.__globals__[name] for name in _names(value.__code__) if name in value.__globals__}
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        return described(value.__code__, value.__defaults__, value.__kwdefaults__, cells, used)
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, described(*value.co_consts)
    if isinstance(value, dict):
        return sorted(
            zip(map(repr, value), described(*value.values()), strict=True), key=lambda pair: pair[0]
        )
    if isinstance(value, list | tuple):
        return described(*value)
    if isinstance(value, set | frozenset):
        return sorted(map(repr, value))
    if isinstance(value, torch.Tensor):
        return value.detach().cpu().numpy()
    if isinstance(
        value,
        property | functools.cached_property | functools.partial | MethodType | classmethod | staticmethod,
    ):
        return described(
            *(
                getattr(value, name, None)
                for name in ("fget", "func", "args", "keywords", "__func__", "__self__")
            )
        )
    if hasattr(value, "get_params") and hasattr(value, "fit"):  # an estimator, whose parts may be the user's
        return described(type(value), value.get_params(deep=False))
    if not _version(type(value).__module__) or hasattr(value, "penalty"):
        return described(type(value), getattr(value, "__dict__", None))
    return value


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
