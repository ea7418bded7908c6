"""The cohort, labels, features and windows, in SQL. Any source of records provides four views:

stays (patient, stay, admitted, discharged)
codes (patient, stay, kind, version, code): diagnoses and procedures, which are assigned at discharge
events (patient, stay, kind, version, code, time, is_date): all else, at the time when it became known
descriptions (kind, version, code, description): the commonest of each code counts

`version` is the ICD version, or 0. Every value from the user is a bound parameter.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from duckdb import DuckDBPyConnection

from ldareg_core.checks import check_choice, check_integer


@dataclass(frozen=True)
class Rules:
    at: str = "discharge"
    n_windows: int = 9
    window_days: int = 10
    min_stays: int = 2
    icd_version: int | None = None
    n_labels: int = 80
    min_label_patients: int = 3
    min_code_stays: int = 6
    min_event_stays: int = 11
    merge_descriptions: bool = True
    test_fraction: float = 0.2

    def __post_init__(self) -> None:
        check_choice("at", self.at, ("discharge", "admission"))
        for name, value in vars(self).items():
            if name.startswith(("n_", "min_", "window_")):
                check_integer(name, value)
        if self.icd_version not in (None, 9, 10, 11):
            raise ValueError(f"icd_version must be 9, 10 or 11, got {self.icd_version!r}.")
        if not 0 <= self.test_fraction < 1:
            raise ValueError(f"test_fraction must be at least 0 and under 1, got {self.test_fraction!r}.")


class Cohort:
    """Runs the rules in order, and keeps count of what each dropped."""

    def __init__(self, database: DuckDBPyConnection, rules: Rules, rng: np.random.Generator) -> None:
        self._database, self._rules = database, rules
        self.counts: list[dict[str, Any]] = []
        self._choose_stays(rng)
        self._gather_events()
        self.labels = self._choose_labels()
        self.features = self._choose_features()
        self.cells = self._fill_windows()
        self.samples = self._table("FROM samples ORDER BY sample")
        self.positives = self._table(
            "SELECT DISTINCT sample, label FROM samples JOIN labelled USING (person, stay)"
        )
        self.earlier = self._table("""
            SELECT DISTINCT sample, label FROM samples s JOIN labelled l USING (person)
            WHERE l.discharged < s.cutoff AND l.stay != s.stay
        """)

    def _choose_stays(self, rng: np.random.Generator) -> None:
        rules = self._rules
        self._run("""
            CREATE TABLE all_stays AS
            SELECT patient, stay, min(admitted) AS admitted, max(discharged) AS discharged
            FROM stays GROUP BY ALL;
            CREATE TABLE all_codes AS SELECT DISTINCT * FROM codes WHERE code != '';
            CREATE TABLE chosen AS FROM all_stays LEFT JOIN (
                SELECT patient, stay, if(min(version) = max(version), min(version), -1) AS version
                FROM all_codes WHERE kind = 'diagnosis' GROUP BY ALL
            ) USING (patient, stay);
        """)
        self._keep_stays("all stays", "chosen", "true")
        self._keep_stays(
            f"the patient has {rules.min_stays} or more stays",
            "chosen",
            "patient IN (SELECT patient FROM all_stays GROUP BY ALL HAVING count(*) >= $least)",
            least=rules.min_stays,
        )
        self._keep_stays(
            "it has its times and a diagnosis", "chosen", "version + epoch(discharged - admitted) IS NOT NULL"
        )
        version = rules.icd_version or self._value(
            "SELECT max(version) FROM (SELECT version FROM chosen WHERE version >= 0 GROUP BY ALL "
            "ORDER BY count(*) DESC, version DESC LIMIT 1)"
        )
        # One disease has a code in each version, so with both the labels would tell the year.
        rule = f"its diagnoses are in ICD-{version}" if version else "its diagnoses name no ICD version"
        self._keep_stays(rule, "chosen", "version = $version", version=version)
        self._version = version

        people = self._table("SELECT DISTINCT patient FROM chosen ORDER BY patient")
        people["person"] = rng.permutation(len(people))  # an anonymous number
        people["is_test"] = people["person"] < round(rules.test_fraction * len(people))
        self._database.register("people", people)
        cutoff = "discharged" if rules.at == "discharge" else "admitted"
        self._run(f"""
            CREATE TABLE samples AS
            SELECT row_number() OVER (ORDER BY person, admitted, stay) AS sample,
                person, is_test, patient, stay, {cutoff} AS cutoff
            FROM chosen JOIN people USING (patient)
        """)

    def _gather_events(self) -> None:
        self._run("""
            CREATE TABLE timed AS
            SELECT person, is_test, stay, kind, version, code, true AS is_code, discharged AS time
            FROM all_codes JOIN people USING (patient) LEFT JOIN all_stays USING (patient, stay)
            UNION ALL
            SELECT person, is_test, stay, kind, version, code, false, CASE
                -- A bare date counts at the end of its day, unless its own stay ended earlier that day.
                WHEN is_date THEN if(discharged::DATE = time::DATE, discharged, end_of_day(time))
                ELSE time END
            FROM events JOIN people USING (patient) LEFT JOIN all_stays USING (patient, stay);

            CREATE TABLE dictionary AS
            SELECT kind, version, code, first(description ORDER BY n DESC, description) AS description
            FROM (
                SELECT kind, version, code, count(*) AS n,
                    regexp_replace(trim(description), '\\s+', ' ', 'g') AS description
                FROM descriptions WHERE trim(description) != '' GROUP BY ALL
            ) GROUP BY ALL;
        """)
        self._count("events", "of these patients", self._value("SELECT count(*) FROM timed"))
        self._run("DELETE FROM timed WHERE time IS NULL OR code IS NULL")
        self._count("events", "it has a time and a code", self._value("SELECT count(*) FROM timed"))

    def _choose_labels(self) -> pd.DataFrame:
        rules = self._rules
        table = self._table("""
            SELECT code, description, count(*) AS stays, count(DISTINCT person) AS patients
            FROM all_codes JOIN samples USING (patient, stay) LEFT JOIN dictionary USING (kind, version, code)
            WHERE kind = 'diagnosis' AND NOT is_test GROUP BY ALL ORDER BY stays DESC, patients DESC, code
        """)
        self._count("labels", "diagnoses of the training stays", len(table))
        if status := {9: "V", 10: "Z"}.get(self._version):
            table = table[~table["code"].str.startswith(status)]
            self._count("labels", f"not a status code ({status})", len(table))
        table = table[table["patients"] >= rules.min_label_patients]
        self._count("labels", f"in {rules.min_label_patients} or more training patients", len(table))
        table = table[: rules.n_labels].reset_index(drop=True)
        self._count("labels", f"among the {rules.n_labels} most frequent", len(table))
        table.insert(0, "name", _with_code(table.assign(version=self._version)))
        self._database.register("labels", table[["code"]].assign(label=table.index, version=self._version))
        self._run("""
            CREATE TABLE labelled AS
            SELECT person, stay, label, discharged
            FROM all_codes JOIN labels USING (version, code) JOIN all_stays USING (patient, stay)
                JOIN people USING (patient)
            WHERE kind = 'diagnosis'
        """)
        return table

    def _choose_features(self) -> pd.DataFrame:
        rules = self._rules
        codes = self._table("""
            SELECT kind, version, code, description
            FROM (SELECT DISTINCT kind, version, code FROM timed)
                LEFT JOIN dictionary USING (kind, version, code)
            ORDER BY ALL
        """)
        titles = _with_code(codes)
        if rules.merge_descriptions:
            titles = codes["description"].fillna(titles)
        codes["name"] = codes["kind"] + ": " + titles
        codes["merged"] = pd.factorize(codes["name"].str.casefold())[0]
        self._database.register("known_codes", codes[["kind", "version", "code", "merged"]])
        # An event outside any stay counts as a stay of one day.
        spread = self._table("""
            SELECT merged, count(DISTINCT (person, coalesce(stay, time::DATE::VARCHAR))) AS stays
            FROM timed JOIN known_codes USING (kind, version, code) WHERE NOT is_test GROUP BY ALL
        """)
        table = (
            codes.drop_duplicates("merged")
            .merge(spread)
            .sort_values(["stays", "name"], ascending=[False, True])
        )
        self._count("features", "of the training patients", len(table))
        is_code = table["kind"].isin(["diagnosis", "procedure"])
        table = table[table["stays"] >= np.where(is_code, rules.min_code_stays, rules.min_event_stays)]
        rule = f"in {rules.min_code_stays} or more stays for a code, {rules.min_event_stays} for the rest"
        self._count("features", rule, len(table))
        table = table.reset_index(drop=True)
        self._database.register("features", table[["merged"]].assign(feature=table.index))
        return table[["name", "kind", "description", "stays"]].fillna({"description": ""})

    def _fill_windows(self) -> dict[str, Any]:
        rules = self._rules
        self._run(
            """
            CREATE TABLE cells AS
            SELECT sample::INT AS sample, (epoch_us(cutoff - time) // $span)::INT AS age,
                feature::INT AS feature, count(*)::INT AS n
            FROM timed t JOIN known_codes USING (kind, version, code) JOIN features USING (merged)
                JOIN samples s USING (person)
            WHERE (time < cutoff OR (time = cutoff AND $at_discharge AND NOT is_code))
                AND (t.stay IS DISTINCT FROM s.stay OR ($at_discharge AND NOT is_code)) AND age < $n_windows
            GROUP BY ALL
            """,
            span=rules.window_days * 86_400 * 10**6,
            n_windows=rules.n_windows,
            at_discharge=rules.at == "discharge",
        )
        self._keep_stays("its windows hold a feature", "samples", "sample IN (SELECT sample FROM cells)")
        return self._database.sql("FROM cells ORDER BY sample, age, feature").fetchnumpy()

    def _keep_stays(self, rule: str, table: str, condition: str, **values: Any) -> None:
        self._run(f"DELETE FROM {table} WHERE ({condition}) IS NOT true", **values)
        left, patients = (
            self._value(f"SELECT count({what}) FROM {table}") for what in ("*", "DISTINCT patient")
        )
        self._count("stays", rule, left, patients)

    def _count(self, unit: str, rule: str, left: int, patients: int | None = None) -> None:
        before = next((row["left"] for row in reversed(self.counts) if row["unit"] == unit), left)
        self.counts.append(
            {"unit": unit, "rule": rule, "dropped": before - left, "left": left, "patients": patients}
        )
        if not left:
            raise ValueError(f"No {unit} are left after the rule “{rule}”. Relax it, or check the records.")

    def _run(self, sql: str, **values: Any) -> None:
        self._database.execute(sql, values or None)

    def _table(self, sql: str) -> pd.DataFrame:
        return self._database.sql(sql).df()

    def _value(self, sql: str) -> Any:
        return self._database.sql(sql).fetchall()[0][0]


def _with_code(table: pd.DataFrame) -> pd.Series:
    """A code that the dictionary lacks goes by its code alone."""
    codes = [
        f"ICD-{version} {code}" if version else code
        for version, code in zip(table["version"], table["code"], strict=True)
    ]
    names = [
        code if pd.isna(text) else f"{text} ({code})"
        for text, code in zip(table["description"], codes, strict=True)
    ]
    return pd.Series(names, index=table.index)
