"""Patient records at the size of full MIMIC-III, on generated tables; and the literature matcher.

python benchmarks/records.py [--scale 0.1] [--folder DIR]   (the tables are kept in DIR, and used again)
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import duckdb
import pandas as pd
from timing import peak_megabytes, report, timed

from ldareg_core import load_dataset, load_records, match_literature
from ldareg_core.io.clinical.records import records_path
from ldareg_core.io.files import open_files

STAYS, PATIENTS = 58_976, 46_520
# Rows, codes, and the columns that follow the stay's. The widths are those of the real tables.
EVENTS = {
    "DIAGNOSES_ICD": (651_047, 2600, "1 AS SEQ_NUM, code AS ICD9_CODE"),
    "PROCEDURES_ICD": (240_095, 700, "1 AS SEQ_NUM, code AS ICD9_CODE"),
    "LABEVENTS": (
        27_854_055,
        400,
        "code AS ITEMID, time AS CHARTTIME, n % 997 AS VALUE, n % 997 AS VALUENUM, 'mEq/L' AS VALUEUOM, "
        "if(hash(n, 3) % 100 < 37, 'abnormal', NULL) AS FLAG",
    ),
    "PRESCRIPTIONS": (
        4_156_450,
        1400,
        "time::DATE::TIMESTAMP AS STARTDATE, 'Drug ' || code AS DRUG, code AS FORMULARY_DRUG_CD, "
        "repeat('x', 100) AS OTHER_COLUMNS",
    ),
}


def generate(folder, scale):
    """Random records. About 7,500 patients have several stays, some weeks apart."""
    n_stays, n_patients = int(STAYS * scale), int(PATIENTS * scale)
    database = duckdb.connect()

    def write(name, query):
        database.sql(query).write_csv(str(folder / f"{name}.csv.gz"), compression="gzip")

    database.execute(f"""
        CREATE TABLE stays AS
        SELECT if(n < {n_patients}, n, hash(n) % {n_patients // 5}) AS SUBJECT_ID, n AS HADM_ID,
            TIMESTAMP '2100-01-01' + to_days((hash(n, 1) % 700)::INT) AS ADMITTIME,
            ADMITTIME + INTERVAL 10 DAYS AS DISCHTIME
        FROM range({n_stays}) t(n)
    """)
    for name, (n_rows, n_codes, columns) in EVENTS.items():
        write(
            name,
            f"""SELECT n AS ROW_ID, SUBJECT_ID, HADM_ID, {columns} FROM (
                SELECT *,
                    lpad(floor({n_codes} * (hash(n, 2) / 2.0 ** 64) ** 3)::INT::VARCHAR, 5, '0') AS code,
                    ADMITTIME + to_minutes((hash(n, 4) % 14000)::INT) AS time
                FROM range({int(n_rows * scale)}) t(n) JOIN stays ON HADM_ID = n % {n_stays})""",
        )
    codes = "FROM (SELECT lpad(range::VARCHAR, 5, '0') AS code FROM range(3000))"
    write("D_ICD_DIAGNOSES", f"SELECT code AS ICD9_CODE, 'Disease ' || code AS LONG_TITLE {codes}")
    write("D_ICD_PROCEDURES", f"SELECT code AS ICD9_CODE, 'Procedure ' || code AS LONG_TITLE {codes}")
    write("D_LABITEMS", f"SELECT code AS ITEMID, 'Test ' || code AS LABEL, 'Blood' AS FLUID {codes}")
    write("ADMISSIONS", "FROM stays")


def prepare_and_train(folder):
    records, seconds = timed(load_records, folder)
    print(records)
    rows = [{"work": "load_records", "seconds": seconds, "peak MB so far": peak_megabytes()}]

    import numpy as np

    from ldareg_core import LDARegClassifier, Topics

    names = records.features["name"]
    topics = Topics(np.random.default_rng(0).dirichlet(np.full(len(names), 0.1), 50), names)
    for network in ("mlp", "lstm"):
        options = {"network": network, "em_interval": 50, "max_epochs": 5, "early_stopping": False}
        model = LDARegClassifier(topics, prior="paper", strength=1.0, device="cpu", **options)
        seconds = timed(model.fit, records.train.events, records.train.labels)[1]
        rows.append({"work": f"{network}, 5 epochs", "seconds": seconds, "peak MB so far": peak_megabytes()})
    report(rows)


def match():
    with open_files(records_path("mimic-iii-demo")) as files:
        [dictionary] = [file for file in files if file.name.endswith("D_ICD_DIAGNOSES.csv")]
        with dictionary.binary() as stream:
            titles = pd.read_csv(stream)["long_title"].drop_duplicates().sample(4000, random_state=0)
    features = pd.DataFrame({"name": titles, "kind": "diagnosis", "description": titles})
    abstracts = load_dataset("ohsumed")["text"].tolist()
    match_literature(abstracts[:10], features[:10])
    seconds = timed(match_literature, abstracts, features)[1]
    print(f"Matching against 4,000 ICD titles: {len(abstracts) / seconds:,.0f} abstracts a second")

    # 60 matches drawn at random for each demo, labelled by a language model.
    labelled, rows = pd.read_csv(Path(__file__).with_name("match_labels.csv")), []
    for demo, sample in labelled.groupby("demo"):
        found = match_literature(abstracts, load_records(demo).features)
        current = sample.merge(found.matches, left_on=["feature", "wording"], right_on=["name", "wording"])
        row = {"demo": demo, "kept": len(found.documents), "with 2+ features": found.n_linking}
        row["diagnoses matched"] = found.coverage.loc["diagnosis", "share"]
        rows.append(row | current["model_label"].value_counts().to_dict())
    report(rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0)
    parser.add_argument("--folder", type=Path)
    parser.add_argument("--generate", action="store_true", help="only write the tables")
    arguments = parser.parse_args()
    if arguments.generate:
        generate(arguments.folder, arguments.scale)
        sys.exit()
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.folder or Path(scratch)
        folder.mkdir(exist_ok=True)
        if not (folder / "ADMISSIONS.csv.gz").exists():  # in another process, whose memory does not count
            options = ["--generate", "--folder", folder, "--scale", str(arguments.scale)]
            subprocess.run([sys.executable, __file__, *options], check=True)
        prepare_and_train(folder)
    match()
