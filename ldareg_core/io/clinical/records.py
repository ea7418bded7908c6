"""`load_records`: patient records as event sequences with diagnoses to predict (§7.1)."""

import re
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ldareg_core.checks import check_choice, make_rng
from ldareg_core.io.archives import Archive
from ldareg_core.io.clinical.cohort import Cohort, Rules
from ldareg_core.io.clinical.long_table import register_long_table
from ldareg_core.io.clinical.mimic import mimic_tables, register_mimic
from ldareg_core.io.files import open_files
from ldareg_core.io.tables import Reading
from ldareg_core.storage import StrPath
from ldareg_core.text.documents import EventSequence

DEMOS = {
    name: Archive(f"{folder}.tar.gz", None, origin=f"a tar of https://physionet.org/content/{page}/")
    for name, folder, page in [
        ("mimic-iii-demo", "mimic-iii-clinical-database-demo-1.4", "mimiciii-demo/1.4"),
        ("mimic-iv-demo", "mimic-iv-clinical-database-demo-2.2", "mimic-iv-demo/2.2"),
    ]
}
# With no extensions, DuckDB has no way to the network. Past the limit it spills beside its database.
_ENGINE: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "memory_limit": "2GB",
    "preserve_insertion_order": False,
}


@dataclass(frozen=True, repr=False)
class Stays:
    """One side of the split, with a row per stay."""

    events: NDArray  # of `EventSequence`s, each with its patient's anonymous number as its `group`
    labels: pd.DataFrame  # 0 or 1 for each diagnosis
    earlier: pd.DataFrame  # the same for all of the patient's earlier stays together
    identifiers: pd.DataFrame | None  # the source's own patient and stay, if they were asked for

    @property
    def patients(self) -> NDArray[np.int64]:
        return np.array([sequence.group for sequence in self.events], dtype=np.int64)

    def __repr__(self) -> str:
        return f"{len(self.events):,} stays of {len(set(self.patients)):,} patients"


@dataclass(frozen=True, repr=False)
class Records:
    train: Stays
    test: Stays
    features: pd.DataFrame  # name, kind, description, and the training stays that have it
    labels: pd.DataFrame  # name, code, description, and the training stays and patients that have it
    cohort: pd.DataFrame  # what each rule dropped

    def __repr__(self) -> str:
        sizes = f"{len(self.features):,} features, {len(self.labels)} labels"
        return f"Records(train: {self.train}; test: {self.test}; {sizes})"


def load_records(
    source: StrPath,
    *,
    keep_identifiers: bool = False,
    encoding: str = "utf-8",
    day_first: bool | None = None,
    random_state: int | None = 0,
    **rules: Any,
) -> Records:
    """Build the paper's task: predict a stay's diagnoses from event counts in the windows before it.

    Args:
        source: a MIMIC-III or MIMIC-IV folder or archive; "mimic-iii-demo" or "mimic-iv-demo"; or a table
            with the columns patient, time, code and description, and optionally kind, visit and version.
        at: "discharge", as in the paper, sees the stay's own labs and drugs. "admission" is true prediction.
        n_windows, window_days: 9 windows of 10 days.
        min_stays: per patient, 2.
        icd_version: only stays coded in it are samples. By default the commoner version.
        n_labels, min_label_patients: the 80 most frequent diagnoses of those in 3 or more patients.
        min_code_stays, min_event_stays: a code needs 6 stays to be a feature; a lab, drug or the like 11.
        merge_descriptions: codes of one kind with the same description are one feature.
        test_fraction, random_state: a fifth of the patients are held out, and choose no feature or label.
        encoding, day_first: for a table. `day_first` is needed only where the dates leave it open.
    """
    for name in rules:
        check_choice("option", name, vars(Rules()))
    chosen = Rules(**rules)
    with (
        tempfile.TemporaryDirectory() as scratch,
        duckdb.connect(str(Path(scratch, "records.duckdb")), config=_ENGINE) as database,
        open_files(records_path(source)) as files,
    ):
        try:
            database.execute("SET enable_progress_bar = false")
            database.execute("CREATE MACRO end_of_day(t) AS t::DATE + INTERVAL 86399999 MILLISECONDS")
            if tables := mimic_tables(files):
                register_mimic(database, tables, Path(scratch))
            else:
                register_long_table(
                    database, records_path(source), Reading(encoding, is_private=True), day_first, chosen
                )
            cohort = Cohort(database, chosen, make_rng(random_state))
        except duckdb.Error as error:
            raise ValueError(f"Cannot read the records in {source}: {_without_values(error)}") from None
    counts = pd.DataFrame(cohort.counts).astype({"patients": "Int64"})
    counts = pd.concat(part for _, part in counts.groupby("unit", sort=False)).set_index(["unit", "rule"])
    events, names, is_test = (
        _sequences(cohort, chosen.n_windows),
        cohort.labels["name"],
        cohort.samples["is_test"],
    )

    def indicator(pairs: pd.DataFrame) -> pd.DataFrame:
        matrix = np.zeros((len(events), len(names)), np.int8)
        matrix[np.searchsorted(cohort.samples["sample"], pairs["sample"]), pairs["label"]] = 1
        return pd.DataFrame(matrix, columns=names.to_numpy(dtype=object))

    def side(rows: pd.Series) -> Stays:
        labels, earlier, identifiers = (
            table[rows].reset_index(drop=True)
            for table in (
                indicator(cohort.positives),
                indicator(cohort.earlier),
                cohort.samples[["patient", "stay"]],
            )
        )
        return Stays(events[rows], labels, earlier, identifiers if keep_identifiers else None)

    return Records(side(~is_test), side(is_test), cohort.features, cohort.labels, counts)


def records_path(source: StrPath) -> Path:
    return DEMOS[source].path() if isinstance(source, str) and source in DEMOS else Path(source).expanduser()


def _without_values(error: duckdb.Error) -> str:
    """DuckDB's message quotes the record, and an error can end up in a shared notebook."""
    first = str(error).splitlines()[0]
    places = re.findall(r'(?<=converting )column "\w+"|file = .*', str(error))
    return "; ".join(
        [first if isinstance(error, duckdb.BinderException) else first.partition('"')[0], *places]
    )


def _sequences(cohort: Cohort, n_windows: int) -> NDArray:
    cells, samples = cohort.cells, cohort.samples
    names = cohort.features["name"].to_numpy(dtype=object)[cells["feature"]]
    bags = np.searchsorted(samples["sample"], cells["sample"]) * n_windows + cells["age"]
    bounds = np.searchsorted(bags, np.arange(len(samples) * n_windows + 1)).tolist()
    sequences = np.empty(len(samples), dtype=object)
    for row, person in enumerate(samples["person"].tolist()):
        oldest_first = [
            slice(*bounds[bag : bag + 2]) for bag in reversed(range(row * n_windows, (row + 1) * n_windows))
        ]
        windows = [dict(zip(names[part], cells["n"][part].tolist(), strict=True)) for part in oldest_first]
        sequences[row] = EventSequence(windows, group=person)
    return sequences
