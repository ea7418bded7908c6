"""MIMIC-III and MIMIC-IV's tables → the views `stays`, `events` and `descriptions` (see `cohort`)."""

import glob
import shutil
from collections.abc import Sequence
from pathlib import Path

from duckdb import DuckDBPyConnection

from ldareg_core.io.files import File

# The columns that are read. Those in capitals differ between MIMIC-III and MIMIC-IV.
_TABLES = {
    "admissions": "subject_id hadm_id admittime dischtime",
    "diagnoses_icd": "subject_id hadm_id CODE",
    "procedures_icd": "subject_id hadm_id CODE",
    "labevents": "subject_id hadm_id itemid flag charttime STORED",
    "prescriptions": "subject_id hadm_id drug START",
    "d_icd_diagnoses": "CODE long_title",
    "d_icd_procedures": "CODE long_title",
    "d_labitems": "itemid label fluid",
}
_III = {"CODE": ["icd9_code"], "STORED": [], "START": ["startdate"]}
_IV = {"CODE": ["icd_code", "icd_version"], "STORED": ["storetime"], "START": ["starttime"]}


def mimic_tables(files: Sequence[File]) -> dict[str, File]:
    """Empty if these are not MIMIC's files. A table may lie beside its own compressed copy."""
    found: dict[str, File] = {}
    for file in files:
        name = file.plain_name
        if name.suffix != ".csv" or name.stem not in _TABLES:
            continue
        if (other := found.setdefault(name.stem, file).plain_name) != name:
            raise ValueError(f"Both {other.parent} and {name.parent} hold {name.name}. Name one folder.")
    if len(found) < 2:
        return {}
    if missing := [f"{name}.csv" for name in _TABLES if name not in found]:
        raise FileNotFoundError(f"These MIMIC tables are missing: {', '.join(missing)}.")
    return found


def register_mimic(database: DuckDBPyConnection, tables: dict[str, File], scratch: Path) -> None:
    columns = {}
    for name, file in tables.items():
        path = Path(file.name)
        if not path.is_file():  # in an archive, which DuckDB cannot read
            path = scratch / path.name
            with file.open_raw() as source, path.open("wb") as copy:
                shutil.copyfileobj(source, copy)
        table = database.read_csv(
            glob.escape(str(path)),
            header=True,
            all_varchar=True,  # "0117" is not 117
            quotechar='"',
            escapechar='"',
            compression="gzip" if path.suffix.lower() == ".gz" else "none",
        )
        table.create_view(name)
        columns[name] = {column.lower() for column in table.columns}

    is_iv = "icd_version" in columns["diagnoses_icd"]
    _check_columns(columns, is_iv)
    code = (
        "icd_version::INT AS version, trim(icd_code) AS code"
        if is_iv
        else "9 AS version, trim(icd9_code) AS code"
    )
    # A result is not known until it is stored. MIMIC-III has no such time, and only the date of a drug.
    lab_time = "greatest(charttime::TIMESTAMP, storetime::TIMESTAMP)" if is_iv else "charttime::TIMESTAMP"
    # Early releases of MIMIC-IV have no code for a drug.
    drug = "coalesce(formulary_drug_cd, drug)" if "formulary_drug_cd" in columns["prescriptions"] else "drug"
    drug_time = "starttime::TIMESTAMP" if is_iv else "startdate::TIMESTAMP"
    drug_is_date = f"{drug_time}::TIME = TIME '00:00'" if is_iv else "true"
    database.execute(f"""
        CREATE VIEW stays AS
        SELECT subject_id AS patient, hadm_id AS stay, admittime::TIMESTAMP AS admitted,
            dischtime::TIMESTAMP AS discharged
        FROM admissions;

        CREATE VIEW codes AS
        SELECT subject_id AS patient, hadm_id AS stay, 'diagnosis' AS kind, {code} FROM diagnoses_icd
        UNION ALL SELECT subject_id, hadm_id, 'procedure', {code} FROM procedures_icd;

        CREATE VIEW events AS
        SELECT subject_id AS patient, hadm_id AS stay, 'lab' AS kind, 0 AS version, itemid AS code,
            {lab_time} AS time, false AS is_date
        FROM labevents WHERE lower(flag) = 'abnormal'
        UNION ALL
        SELECT subject_id, hadm_id, 'drug', 0, {drug}, {drug_time}, {drug_is_date}
        FROM prescriptions;

        CREATE VIEW descriptions AS
        SELECT 'diagnosis' AS kind, {code}, long_title AS description FROM d_icd_diagnoses
        UNION ALL SELECT 'procedure', {code}, long_title FROM d_icd_procedures
        UNION ALL
        SELECT 'lab', 0, itemid, label || coalesce(' in ' || nullif(lower(fluid), 'blood'), '')
        FROM d_labitems
        UNION ALL SELECT 'drug', 0, {drug}, drug FROM prescriptions;
    """)


def _check_columns(columns: dict[str, set[str]], is_iv: bool) -> None:
    lacking = [
        f"{column} in {table}.csv"
        for table, names in _TABLES.items()
        for name in names.split()
        for column in (_IV if is_iv else _III).get(name, [name])
        if column not in columns[table]
    ]
    if lacking:
        raise ValueError(
            f"These MIMIC columns are missing: {', '.join(lacking)}. Use the tables as distributed."
        )
