"""Parameters from YAML files, the command line and a notebook's own cells, with their types kept."""

import ast
import contextlib
import re
import typing
from collections.abc import Collection, Iterable, Mapping
from itertools import product
from pathlib import Path
from typing import Any

import pydantic
import yaml
from IPython.core.inputtransformer2 import TransformerManager

from ldareg_core.checks import check_choice


class _Loader(yaml.SafeLoader):
    """YAML 1.1 reads 1e-3 as a string."""


_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"^[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$"), list("-+.0123456789")
)


def parse_value(text: str) -> Any:
    """A number, boolean, null or list where the text spells one; otherwise the text as typed."""
    with contextlib.suppress(yaml.YAMLError):
        value = None if text == "None" else yaml.load(text, _Loader)
        if text.startswith(("[", "{")) or text in ("null", "None", "true", "false", "True", "False"):
            return value
        # YAML would also read 007 as 7 and 1:30 as 90.
        if type(value) is float or (type(value) is int and str(value) == text.replace("_", "")):
            return value
    return text


def read_parameters(path: Path) -> dict[str, Any]:
    try:
        values = yaml.load(path.read_text(encoding="utf-8-sig"), _Loader)
    except yaml.YAMLError as error:
        raise ValueError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(values, dict | None):
        raise ValueError(f"{path} must hold lines of the form `name: value`.")
    return values or {}


def expand_grid(grid: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Every combination of the listed values, once."""
    axes = [values if isinstance(values, list) else [values] for values in grid.values()]
    if not axes or not all(axes):
        raise ValueError("A grid needs at least one name, and at least one value for each name.")
    return list({repr(values): dict(zip(grid, values, strict=True)) for values in product(*axes)}.values())


def assigned_names(code: str) -> list[str]:
    """The variables that a cell sets. papermill's own parser misses some, such as `x: int | None`."""
    nodes = ast.walk(ast.parse(TransformerManager().transform_cell(code)))
    return [node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)]


def check_names(names: Iterable[str], known: Collection[str]) -> None:
    for name in names:
        check_choice("parameter", name, known)


def annotated_types(namespace: Mapping[str, Any]) -> dict[str, Any]:
    """From the cells that have run, which IPython keeps as `In`. Python keeps no cell's annotations."""
    statements: list[ast.stmt] = []
    for cell in namespace.get("In", []):
        with contextlib.suppress(SyntaxError):
            statements += ast.parse(cell).body
    hints = {
        ast.unparse(each.target): each.annotation for each in statements if isinstance(each, ast.AnnAssign)
    }
    return {
        name: eval(ast.unparse(hint), dict(namespace)) for name, hint in hints.items() if name in namespace
    }


def typed_parameters(namespace: Mapping[str, Any]) -> Any:
    """A notebook's annotated variables, converted to their annotations.

    papermill passes 1e-3 and false as strings, and lets an unknown name through with a warning.
    """
    types = annotated_types(namespace)
    injected = [cell for cell in namespace.get("In", []) if cell.startswith("# Parameters\n")]
    check_names(assigned_names(injected[-1]) if injected else [], types)
    values = {name: _prepare(namespace[name], annotation) for name, annotation in types.items()}
    fields: dict[str, Any] = {name: (annotation, ...) for name, annotation in types.items()}
    config = pydantic.ConfigDict(frozen=True, coerce_numbers_to_str=True)
    try:
        return pydantic.create_model("Parameters", __config__=config, **fields)(**values)
    except pydantic.ValidationError as error:
        problems = {e["loc"][0]: f"{e['loc'][0]} = {e['input']!r}: {e['msg']}." for e in error.errors()}
        raise ValueError(" ".join(problems.values())) from None


def _prepare(value: Any, annotation: Any) -> Any:
    if isinstance(value, str) and annotation is not str:
        value = parse_value(value)
    return [value] if typing.get_origin(annotation) is list and not isinstance(value, list | tuple) else value
