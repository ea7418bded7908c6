"""Any table of results, read back as tidy rows: which columns are settings, and which is the main measure."""

from pathlib import Path

import numpy as np
import pandas as pd

SPREAD = "± spread"
_MEASURES = {"auc", "accuracy", "r", "times_control", "npmi", "rate", "seconds", "entropy", "cosine"}
_MEASURES |= {"measured", "mean", "share", "left", "train_loss", "sparse_mb", "value"}
_IDS = ("seed", "neuron", "topic")
_MAX_LEVELS = 20


def read_results(path: Path) -> pd.DataFrame:
    """A summary, with a column for each setting and cells like "0.83 ± 0.01", gets a row for each cell."""
    path = path / "results.csv" if path.is_dir() else path
    cells = pd.read_csv(path, header=None, dtype=str, keep_default_na=False)
    is_summary = cells.apply(lambda column: column.str.contains("±")).any(axis=None)
    n_headers = 1
    while n_headers < len(cells) - 1 and (
        cells.iloc[:n_headers, 1:].T.duplicated().any() or (is_summary and not cells.iat[n_headers - 1, 0])
    ):
        n_headers += 1
    if n_headers == 1 and not is_summary:
        return pd.read_csv(path, keep_default_na=False, na_values=[""])
    headers, body = cells[:n_headers].set_index(0), cells[n_headers:].set_index(0)
    names = [name or "column" + f" {n + 1}" * (n_headers > 1) for n, name in enumerate(headers.index)]
    if (body.iloc[0] == "").all():  # pandas gives the rows' title a line of its own
        title, body = body.index[0], body[1:]
    else:
        title, names[-1] = names[-1], "column" + f" {n_headers}" * (n_headers > 1)
    table = pd.DataFrame({title: body.index.repeat(body.shape[1])})
    table[names] = np.tile(headers.T.to_numpy(), (len(body), 1))
    parts = pd.Series(body.to_numpy().ravel()).str.partition("±")
    numbers = (pd.to_numeric(parts[n].str.strip(), errors="coerce") for n in (0, 2))
    measure = path.stem if path.stem in _MEASURES | {"accuracy_or_f1", "kl", "log_loss"} else "value"
    return table.assign(**dict(zip((measure, SPREAD), numbers, strict=True))).dropna(subset=measure)


def measures_of(table: pd.DataFrame) -> list[str]:
    """The columns of numbers, with the main one first."""
    numbers = [name for name in table.select_dtypes("number") if name not in (*_IDS, SPREAD)]
    numbers = [name for name in numbers if table[name].notna().any()]
    known = [name for name in numbers if name in _MEASURES and (name != "seconds" or "rate" not in numbers)]
    measured = [name for name in numbers if not is_setting(table[name])]
    return list(dict.fromkeys([*(known or measured[::-1] or numbers[::-1])[:1], *numbers]))


def is_setting(column: pd.Series) -> bool:
    """A few round values, as opposed to a measurement."""
    values = column.dropna().unique()
    is_round = column.dtype.kind != "f" or all(value == float(f"{value:.3g}") for value in values)
    return 2 <= len(values) <= _MAX_LEVELS and is_round


def levels_of(column: pd.Series) -> tuple[list, bool]:
    """The distinct values, and whether they are amounts. Those are in order, with "all" last."""
    levels = column.dropna().drop_duplicates()
    amounts = pd.to_numeric(levels.astype(str).replace("all", "inf"), errors="coerce")
    is_amounts = bool(amounts.notna().all())
    return levels.iloc[amounts.to_numpy().argsort() if is_amounts else slice(None)].tolist(), is_amounts
