"""`read_labelled`: a user's table of texts, some or all of which have labels."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ldareg_core.io.formats import normalize
from ldareg_core.io.label_cells import read_label_cells
from ldareg_core.io.numbers import read_measurements
from ldareg_core.io.tables import Layout, Reading, read_table
from ldareg_core.storage import StrPath

MAX_ROWS = 5_000_000


def read_labelled(
    source: StrPath,
    text: str | int = "text",
    label: str | int | Sequence[str | int] = "label",
    *,
    group: str | int | None = None,
    id: str | int | None = None,
    by: str | int | None = None,
    label_separator: str | None = None,
    missing_label: str | None = None,
    none_label: str | None = None,
    tick: str | None = None,
    numeric: bool | None = None,
    **reading: Any,
) -> pd.DataFrame:
    """A row per row of the file: `text`, `label`, and `group`, `id` and `by` if asked for, all as typed.

    The last column, `row`, is the number that a spreadsheet shows. Several files add a `file` before it.

    A blank label is None. Where rows have several labels, each label is a tuple. Measurements are floats, NaN
    where blank, and the table's `attrs["numeric"]` is then True.

    Args:
        source: a table, a RIS or MEDLINE export, or a folder with a subfolder of text files for each label.
        text, label, group, id: columns, by name or by position from 1. Several label columns hold either
            a label each, or a tick under the label's name. `label=""` is for a table that has none yet.
        by: a column, such as a year, for each of whose values `fit_table` estimates the labels' shares.
        label_separator: between the labels of one cell; "" for none. By default ";", "|" or "," where the
            parts also occur as labels by themselves.
        missing_label: a label that stands for a blank, such as R's "NA", or "[]" for an empty list.
        none_label: one that says that no label applies, such as "none" or "[]".
        tick: what a tick looks like, if that is not clear; "" if the columns hold a label each.
        numeric: whether the labels are measurements. By default numbers are, except codes such as 007, up to
            20 different integers, and numbers whose texts show them to be the names of classes.
        reading: `encoding`, `separator`, `header`, `sheet`, `quoting` and `all_rows`, as on the command line.
    """
    label_columns = [label] if isinstance(label, str | int) else list(label)
    label_columns = [column for column in label_columns if column != ""]
    extras = {
        name: column for name, column in {"group": group, "id": id, "by": by}.items() if column is not None
    }
    if normalize(str(text)) in (normalize(str(column)) for column in label_columns):
        raise ValueError(f"The column {text!r} cannot be both the text and the label.")
    rows, places, layouts = [], [], list[Layout]()
    for row in read_table(
        source, [text, *extras.values(), *label_columns], Reading(**reading), layouts=layouts
    ):
        rows.append(row)
        places.append((layouts[-1].file, layouts[-1].row or len(rows)))
        if len(rows) > MAX_ROWS:
            raise ValueError(
                f"{source} has over {MAX_ROWS:,} rows, the limit. Give the unlabelled ones as --corpus."
            )
    if not rows:
        raise ValueError(f"{source} has a header and no rows.")
    texts, *columns = zip(*rows, strict=True)
    table = pd.DataFrame({"text": texts} | dict(zip(extras, columns, strict=False)), dtype=object)
    files, numbers = zip(*places, strict=True)
    table = table.assign(**{"file": files} if len(layouts) > 1 else {}, row=numbers)
    table.attrs |= {
        "source": Path(source).name,
        "titles": dict(zip(extras, layouts[0].titles[1:], strict=False)),
        "cells": {"separator": label_separator, "missing": missing_label, "none": none_label},
    }
    if not label_columns:
        table.insert(1, "label", None)
        table.attrs["numeric"] = bool(numeric)
        return table
    cells, names = list(zip(*columns[len(extras) :], strict=True)), layouts[0].titles[-len(label_columns) :]
    is_one_column = len(names) == 1 and not (label_separator or none_label or tick)
    if numeric and not is_one_column:
        raise ValueError("--numeric takes one --label column, with one number in each cell.")
    if is_one_column and numeric is not False:
        values = read_measurements(columns[-1], texts, names[0], missing_label, bool(numeric))
        if values is not None:
            table.insert(1, "label", values)
            table.attrs["numeric"] = True
            return table
    labels = read_label_cells(
        cells, names, separator=label_separator, missing=missing_label, none=none_label, tick=tick
    )
    table.insert(1, "label", pd.Series(np.fromiter(labels, dtype=object, count=len(rows)), dtype=object))
    return table
