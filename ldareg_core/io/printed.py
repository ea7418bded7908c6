"""Lists and dicts of labels, as Python, NumPy, R, JSON and databases print them into a cell."""

import ast
import json
import re
from collections.abc import Collection
from contextlib import suppress
from typing import Any

from ldareg_core.io.formats import Several, as_text

NONE_APPLY = as_text([])  # told from any other empty list by its identity

_NUMPY = re.compile(r"np\.\w+\(([^()]*)\)|^(?:array|frozenset)\((.*?)(?:,\s*dtype=.*)?\)$", re.DOTALL)
_BRACKETED = re.compile(r"\[(.*)\]|\{(.*)\}|(?:c|list)?\((.*)\)|(?:set\(|character\(0)()\)", re.DOTALL)
_QUOTED = re.compile(r"""(?:\b[ub](?=['"]))?(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")""")
_NUMBERS = re.compile(r"[\d\s,.+-]*")
_HALF_OPEN = re.compile(r"\(.*,.*\]|\[.*,.*\)")
_UNREADABLE = (ValueError, SyntaxError, TypeError, RecursionError, MemoryError)


def unprint(cells: Collection[str]) -> dict[str, str]:
    """For each of a column's distinct cells that is a printed list or dict, the `Several` that it means."""
    plain = {cell: _NUMPY.sub(lambda match: match[1] or match[2] or "", cell.strip()) for cell in cells}
    insides = {
        cell: match[match.lastindex or 0].strip()
        for cell, text in plain.items()
        if (match := _BRACKETED.fullmatch(text))
    }
    # "[deleted]" and the ranges "[0,5]" and "(5,9]" are labels, so items without quotes need company.
    has_ranges = any(map(_HALF_OPEN.fullmatch, plain.values()))
    are_all_lists = len(insides) == sum(map(bool, plain.values())) and any("," in i for i in insides.values())
    has_bare_lists = not has_ranges and any(plain[cell][0] == "[" and "," in i for cell, i in insides.items())
    found = {}
    for cell, inside in insides.items():
        text, rest = plain[cell], _QUOTED.sub("", inside)
        if rest != inside:
            rest = re.sub(r"\b(None|nan|null|NA)\b", "", rest)  # a gap in a list of names
        elif re.fullmatch(r"((True|False|true|false)[\s,]*)+", inside):
            inside = rest = re.sub("(?i)false", "0", re.sub("(?i)true", "1", inside))
        if text.startswith("{") and ":" in rest and rest != inside:
            found[cell] = _from_dict(text)
        elif (
            not rest.strip(", \n")
            and (items := _literal(f"[{','.join(_QUOTED.findall(inside))}]")) is not None
        ):
            found[cell] = as_text(items)
        elif re.search(r"[\[{(]", rest) and (rest != inside or _NUMBERS.fullmatch(re.sub(r"[][]", "", rest))):
            raise unreadable(cell)
        elif _NUMBERS.fullmatch(inside) and not has_ranges and (text[0] != "(" or "," in inside):
            found[cell] = as_text([re.sub(r"\.0*$", "", item) for item in re.findall(r"[^\s,]+", inside)])
        elif "=" in rest or (rest != inside and re.fullmatch(r"[\s,]*\d*\.\d+[\s,.\d]*", rest)):
            raise unreadable(cell)  # names with their scores
        elif are_all_lists or rest != inside or (text[0] == "[" and has_bare_lists):
            found[cell] = as_text([item.strip().strip("'\"") for item in inside.split(",")])
    return found


def check_flat(cell: Several) -> None:
    if any(isinstance(item, Several) or item.startswith('{"') for item in cell.items):
        raise unreadable(cell)


def unreadable(cell: str) -> ValueError:
    return ValueError(
        f"The label {cell[:60]!r} is nested data. Save the labels as a list of names, "
        "or as a dict from each name to 0 or 1."
    )


def _from_dict(text: str) -> str:
    """Each label with 0 or 1, as spaCy has it; or one list under any key, as Label Studio has."""
    if not isinstance(value := _literal(text), dict):
        raise unreadable(text)
    if all(each in (0, 1, None) for each in value.values()):
        if all(each is None for each in value.values()):
            return ""
        return as_text([label for label, applies in value.items() if applies]) or NONE_APPLY
    if len(value) == 1 and isinstance(items := next(iter(value.values())), list):
        return as_text(items)
    raise unreadable(text)


def _literal(text: str) -> Any:
    for parse in (json.loads, ast.literal_eval):
        with suppress(*_UNREADABLE):
            return parse(text)
    return None
