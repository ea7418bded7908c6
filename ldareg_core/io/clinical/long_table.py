"""Anyone's records, a row per event → the views `stays`, `codes`, `events` and `descriptions`."""

import warnings
from itertools import islice

import pandas as pd
from duckdb import DuckDBPyConnection

from ldareg_core.io.clinical.cohort import Rules
from ldareg_core.io.clinical.times import parse_times
from ldareg_core.io.tables import Reading, read_table
from ldareg_core.storage import StrPath

_REQUIRED = ("description", "patient", "time", "code")
_OPTIONAL = {
    "kind": ("kind", "type", "category", "event_type", "code_type"),
    "visit": ("visit", "visit_id", "stay", "stay_id", "encounter", "encounter_id", "hadm_id"),
    "version": ("version", "icd_version"),
}
_ROWS_AT_A_TIME = 200_000


def register_long_table(
    database: DuckDBPyConnection, source: StrPath, reading: Reading, day_first: bool | None, rules: Rules
) -> None:
    _load(database, source, reading)
    spellings = database.sql("SELECT DISTINCT time FROM typed WHERE time IS NOT NULL").df()["time"]
    database.register("times", parse_times(spellings, day_first))
    database.execute(r"""
        CREATE TABLE tidy AS
        SELECT patient, description, parsed::TIMESTAMP AS time, is_date, upper(code) AS code, visit,
            CASE WHEN regexp_matches(lower(kind), 'proc|pcs|surg|operation') THEN 'procedure'
                WHEN kind IS NULL
                    OR regexp_matches(lower(kind), '^diag$|diagnos[ie]s|dx|condition|problem|icd')
                THEN 'diagnosis' ELSE lower(kind) END AS kind,
            try_cast(regexp_extract(version, '\d+') AS INT) AS version
        FROM typed LEFT JOIN times ON time = spelling;

        -- A row that names no visit belongs to the one whose days cover it, or else to its own day.
        CREATE TABLE placed AS
        WITH spans AS (
            SELECT patient, unnest(generate_series(min(time)::DATE, max(time)::DATE, INTERVAL 1 DAY)) AS day,
                visit
            FROM tidy WHERE visit IS NOT NULL GROUP BY patient, visit
        ), days AS (SELECT patient, day::DATE AS day, min(visit) AS covering FROM spans GROUP BY ALL)
        SELECT tidy.*, coalesce('visit ' || coalesce(visit, covering), 'day ' || time::DATE) AS stay
        FROM tidy LEFT JOIN days ON tidy.patient = days.patient AND time::DATE = day;
    """)
    _settle_versions(database, rules.icd_version)
    database.execute("""
        CREATE VIEW stays AS
        SELECT patient, stay, date_trunc('day', min(time)) AS admitted,
            max(if(is_date, end_of_day(time), time)) FILTER (kind = 'diagnosis') AS discharged
        FROM rows WHERE patient IS NOT NULL GROUP BY patient, stay HAVING bool_or(kind = 'diagnosis');

        -- A procedure outside any stay has no discharge to be timed at.
        CREATE VIEW coded AS
        SELECT rows.*, kind IN ('diagnosis', 'procedure') AND stays.stay IS NOT NULL AS is_code
        FROM rows LEFT JOIN stays USING (patient, stay);

        CREATE VIEW codes AS SELECT patient, stay, kind, version, code FROM coded WHERE is_code;
        CREATE VIEW events AS
        SELECT patient, stay, kind, version, code, time, is_date FROM coded WHERE NOT is_code;
        CREATE VIEW descriptions AS SELECT kind, version, code, description FROM rows;
    """)
    [(n_kinds, n_visits)] = database.sql("SELECT count(kind), count(visit) FROM typed").fetchall()
    if not database.sql("SELECT 1 FROM codes WHERE kind = 'diagnosis' LIMIT 1").fetchall():
        raise ValueError(f"No row of {source} is of kind 'diagnosis', so there is nothing to predict.")
    if not n_kinds:
        warnings.warn("With no column `kind`, every code counts as a diagnosis.", stacklevel=3)
    elif rules.at == "admission" and not n_visits:
        warnings.warn("With no column `visit`, a stay starts on the day of its diagnoses.", stacklevel=3)


def _load(database: DuckDBPyConnection, source: StrPath, reading: Reading) -> None:
    names = [*_REQUIRED, *_OPTIONAL]
    database.execute(f"CREATE TABLE typed ({', '.join(f'{name} VARCHAR' for name in names)})")
    rows = read_table(source, _REQUIRED, reading, list(_OPTIONAL.values()))
    while chunk := list(islice(rows, _ROWS_AT_A_TIME)):
        database.register("chunk", pd.DataFrame(chunk, columns=names, dtype=object))
        database.execute("INSERT INTO typed SELECT nullif(trim(COLUMNS(*)), '') FROM chunk")
    for name in ("patient", "time", *_OPTIONAL):  # not the code: NA is sodium
        database.execute(
            rf"UPDATE typed SET {name} = NULL WHERE upper({name}) IN ('NULL', 'NA', 'NAN', 'NAT', '\N')"
        )


def _settle_versions(database: DuckDBPyConnection, wanted: int | None) -> None:
    """A diagnosis with no version takes it from its shape, if the codes are ICD's, or from its stay."""
    [(is_icd,)] = database.sql(r"""
        SELECT avg(regexp_full_match(code, '(\d{3}|[A-Z]\d\w)\.?\w{0,4}')::INT) > 0.9
            AND avg(regexp_matches(code, '^\d{6}')::INT) < 0.1
        FROM placed WHERE kind = 'diagnosis'
    """).fetchall()
    database.execute(
        r"""
        CREATE TABLE rows AS
        WITH shaped AS (
            SELECT *, if(kind = 'diagnosis', coalesce(version, CASE
                WHEN $is_icd AND regexp_matches(code, '^\d') THEN 9
                WHEN $is_icd AND regexp_matches(code, '^([^EV]|E\d\d(\.|$))') THEN 10 END), NULL) AS own
            FROM placed
        ), by_stay AS (SELECT patient, stay, max(own) AS of_stay FROM shaped GROUP BY ALL
        ), settled AS (
            SELECT *, CASE WHEN kind != 'diagnosis' THEN coalesce(version, 0)
                ELSE coalesce(own, of_stay, (SELECT round(median(own))::INT FROM shaped), $wanted) END AS icd
            FROM shaped LEFT JOIN by_stay USING (patient, stay)
        )
        SELECT patient, stay, kind, icd AS version, if(icd > 0, replace(code, '.', ''), code) AS code,
            description, time, is_date
        FROM settled
        """,
        {"is_icd": bool(is_icd), "wanted": wanted or 0},
    )
