"""Anyone's records, a row per event → the views `stays`, `codes`, `events` and `descriptions`."""

from itertools import islice

import pandas as pd
from duckdb import DuckDBPyConnection

from ldareg_core.data.tables import Reading, read_table
from ldareg_core.storage import StrPath

_REQUIRED, _OPTIONAL = ("description", "patient", "time", "code"), ("kind", "visit", "version")
_ROWS_AT_A_TIME = 200_000


def register_long_table(
    database: DuckDBPyConnection, source: StrPath, encoding: str, day_first: bool | None
) -> None:
    names = [*_REQUIRED, *_OPTIONAL]
    database.execute(f"CREATE TABLE typed ({', '.join(f'{name} VARCHAR' for name in names)})")
    rows = read_table(source, _REQUIRED, Reading(encoding), _OPTIONAL)
    while chunk := list(islice(rows, _ROWS_AT_A_TIME)):
        database.register("chunk", pd.DataFrame(chunk, columns=names, dtype=object))
        database.execute("INSERT INTO typed SELECT nullif(trim(COLUMNS(*)), '') FROM chunk")
    spellings = database.sql("SELECT DISTINCT time FROM typed WHERE time IS NOT NULL").df()["time"]
    database.register("times", _parse_times(spellings.astype(str), day_first))
    database.execute(r"""
        CREATE TABLE rows AS
        WITH tidy AS (
            SELECT patient, description, parsed::TIMESTAMP AS time, is_date, code,
                regexp_replace(lower(coalesce(kind, 'diagnosis')), '^(diagnos[ie]s|dx)$', 'diagnosis')
                    .regexp_replace('^procedures$', 'procedure') AS kind,
                coalesce('visit ' || visit, 'day ' || parsed::DATE) AS stay,
                coalesce(try_cast(regexp_extract(version, '\d+') AS INT), 0) AS version
            FROM typed LEFT JOIN times ON time = spelling
        )
        SELECT * REPLACE (if(version > 0, replace(upper(code), '.', ''), upper(code)) AS code) FROM tidy;

        CREATE VIEW stays AS
        SELECT patient, stay,
            if(stay LIKE 'day %', date_trunc('day', min(time)), min(time)) AS admitted,
            max(if(is_date, end_of_day(time), time)) AS discharged
        FROM rows WHERE patient IS NOT NULL GROUP BY patient, stay HAVING bool_or(kind = 'diagnosis');

        -- A procedure outside any stay has no discharge to be timed at.
        CREATE VIEW coded AS
        SELECT rows.*, kind IN ('diagnosis', 'procedure') AND stays.stay IS NOT NULL AS is_code
        FROM rows LEFT JOIN stays USING (patient, stay);

        CREATE VIEW codes AS SELECT patient, stay, kind, version, code FROM coded WHERE is_code;
        CREATE VIEW events AS
        SELECT patient, stay, kind, version, code, time, time AS known, is_date FROM coded WHERE NOT is_code;
        CREATE VIEW descriptions AS SELECT kind, version, code, description FROM rows;
    """)
    if not database.sql("SELECT 1 FROM codes WHERE kind = 'diagnosis' LIMIT 1").fetchall():
        raise ValueError(f"No row of {source} is of kind 'diagnosis', so there is nothing to predict.")


def _parse_times(spellings: pd.Series, day_first: bool | None) -> pd.DataFrame:
    numbers = spellings.str.extract(r"^(\d\d?)[./-](\d\d?)[./-]\d\d").dropna().astype(int)
    if day_first is None and (numbers[0] != numbers[1]).any():
        day_first = bool((numbers[0] > 12).any())
        if day_first == (numbers[1] > 12).any():
            raise ValueError("The dates could be day/month or month/day. Pass day_first=True or False.")
    parsed = pd.to_datetime(spellings, format="ISO8601", errors="coerce", utc=True).dt.as_unit("us")
    for rows, is_day_first in [
        (numbers.index, bool(day_first)),
        (parsed.index[parsed.isna()].difference(numbers.index), False),
    ]:
        parsed[rows] = pd.to_datetime(
            spellings[rows], format="mixed", dayfirst=is_day_first, errors="coerce", utc=True
        )
    if (is_bad := parsed.isna() | spellings.str.fullmatch(r"-?\d{1,7}([.,]\d+)?")).any():
        raise ValueError(f"The time {spellings[is_bad].min()!r} is not a date. Write it as 2024-01-31 14:05.")
    # Exports write a bare date as midnight.
    is_date = ~spellings.str.contains(":") | (parsed == parsed.dt.normalize())
    return pd.DataFrame({"spelling": spellings, "parsed": parsed.dt.tz_localize(None), "is_date": is_date})
