import gzip
import io
import tarfile
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from conftest import needs_archives
from sklearn.metrics import roc_auc_score

from ldareg_core import EventSequence, LDARegClassifier, Topics, load_records
from ldareg_core.evaluation.intervals import macro_auc, resampled_auc
from ldareg_core.io.clinical.records import records_path
from ldareg_core.text import splits
from ldareg_core.views.explorers import NeuronExplorer, PredictionExplorer, TopicExplorer

ANYTHING = {"min_label_patients": 1, "min_code_stays": 1, "min_event_stays": 1, "keep_identifiers": True}
MIMIC_III = {
    "admissions": """subject_id,hadm_id,admittime,dischtime
        7001,1,2100-01-01 09:00:00,2100-01-05 15:00:00
        7001,2,2100-01-20 09:00:00,2100-01-25 15:00:00
        7002,3,2100-01-01 09:00:00,2100-01-05 15:00:00""",
    "diagnoses_icd": "subject_id,hadm_id,icd9_code\n7001,1,0117\n7001,1,V58"
    "\n7001,1,999\n7001,2,117\n7002,3,117",
    "procedures_icd": "subject_id,hadm_id,icd9_code\n7001,1,0117\n7001,2,55",
    "labevents": """subject_id,hadm_id,itemid,charttime,flag
        7001,1,50,2100-01-02 08:00:00,abnormal
        7001,1,50,2100-01-03 08:00:00,
        7001,,50,2100-01-15 15:00:00,abnormal
        7001,2,50,2100-01-26 08:00:00,abnormal""",
    "prescriptions": """subject_id,hadm_id,startdate,drug,formulary_drug_cd
        7001,2,2100-01-20 00:00:00,Insulin,INS1
        7001,2,2100-01-25 00:00:00,INSULIN,INS2
        7001,2,,Insulin,INS1""",
    "d_icd_diagnoses": "icd9_code,long_title\n0117,Tuberculosis\n117,Mycosis\nV58,Aftercare",
    "d_icd_procedures": "icd9_code,long_title\n0117,Brain probe\n55,Nephrotomy",
    "d_labitems": "itemid,label,fluid\n50,Glucose,Urine",
}


def write_mimic(folder, tables=MIMIC_III, upper=False):
    folder.mkdir(exist_ok=True)
    for name, text in tables.items():
        header, *rows = (line.strip() for line in text.split("\n"))
        content = "\n".join([header.upper() if upper else header, *rows]).encode()
        (folder / (f"{name.upper()}.csv.gz" if upper else f"{name}.csv")).write_bytes(
            gzip.compress(content) if upper else content
        )
    return folder


def windows(records, stay):
    """The filled windows of a stay, by their age."""
    for side in (records.train, records.test):
        for sequence in side.events[side.identifiers["stay"] == stay]:
            return {age: bag for age, bag in enumerate(reversed(sequence.bags)) if bag}


@pytest.mark.parametrize("upper", [False, True])
def test_at_discharge_a_stay_sees_its_treatment_and_earlier_codes_but_not_its_own(tmp_path, upper):
    records = load_records(write_mimic(tmp_path / "a [b]", upper=upper), test_fraction=0, **ANYTHING)
    assert windows(records, "1") == {0: {"lab: Glucose in urine": 1}}
    assert windows(records, "2") == {
        0: {"drug: Insulin": 2},
        1: {"lab: Glucose in urine": 1},  # exactly ten days before
        2: {
            "diagnosis: Tuberculosis": 1,
            "diagnosis: Aftercare": 1,
            "diagnosis: ICD-9 999": 1,
            "procedure: Brain probe": 1,
            "lab: Glucose in urine": 1,
        },
    }
    assert list(records.labels["code"]) == ["0117", "117", "999"]
    assert records.train.labels.to_numpy().tolist() == [[1, 0, 1], [0, 1, 0]]
    assert records.train.earlier.to_numpy().tolist() == [[0, 0, 0], [1, 0, 1]]
    dropped = records.cohort["dropped"]
    assert dropped[dropped > 0].droplevel(0).to_dict() == {
        "the patient has 2 or more stays": 1,
        "it has a time and a code": 1,
        "not a status code (V)": 1,
    }


def test_at_admission_a_drug_dated_that_day_is_not_seen(tmp_path):
    records = load_records(write_mimic(tmp_path), at="admission", test_fraction=0, **ANYTHING)
    assert windows(records, "1") is None
    assert not any("Insulin" in event for bag in windows(records, "2").values() for event in bag)
    assert windows(records, "2")[0] == {"lab: Glucose in urine": 1}


def test_drugs_go_by_their_names_where_they_have_no_code(tmp_path):
    tables = MIMIC_III | {"prescriptions": MIMIC_III["prescriptions"].replace("formulary_drug_cd", "gsn")}
    records = load_records(write_mimic(tmp_path, tables), test_fraction=0, **ANYTHING)
    assert list(windows(records, "2")[0].values()) == [2]


def test_windows_and_merging_are_parameters(tmp_path):
    options = {"n_windows": 1, "window_days": 3, "merge_descriptions": False, "test_fraction": 0}
    assert windows(load_records(write_mimic(tmp_path), **options, **ANYTHING), "2") == {
        0: {"drug: INSULIN (INS2)": 1}
    }


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"labevents": None}, "missing: labevents.csv"),
        ({"d_labitems": "itemid,name\n1,a"}, "missing: label in d_labitems.csv, fluid in d_labitems.csv"),
        ({"admissions": "subject_id,hadm_id,admittime,dischtime\n1,1,soon,later"}, 'column "admittime"'),
    ],
)
def test_a_faulty_folder_gets_one_line(tmp_path, change, message):
    tables = {name: text for name, text in (MIMIC_III | change).items() if text}
    with pytest.raises((ValueError, FileNotFoundError), match=message) as caught:
        load_records(write_mimic(tmp_path, tables))
    assert "\n" not in str(caught.value)
    assert "soon" not in str(caught.value)


def test_a_truncated_download_is_not_read_as_a_shorter_table(tmp_path):
    rows = "".join(f"\n7001,1,{n},2100-01-02 08:00:00,abnormal" for n in range(400_000))
    path = (
        write_mimic(tmp_path, MIMIC_III | {"labevents": MIMIC_III["labevents"] + rows}, upper=True)
        / "LABEVENTS.csv.gz"
    )
    path.write_bytes(path.read_bytes()[:-5000])
    with pytest.raises(ValueError, match="Cannot read"):
        load_records(tmp_path, **ANYTHING)


@pytest.fixture(scope="module")
def long_table():
    rng, rows = np.random.default_rng(0), []
    for patient in range(40):
        for day in (0, 20, 40):
            time, illness = pd.Timestamp("2020-01-13") + pd.Timedelta(days=day + patient), rng.integers(4)
            rows += [
                (f"P{9000 + patient}", time, f"0{illness}", f"Illness {illness}", "diagnosis"),
                (f"P{9000 + patient}", time, f"own{patient}", "", "diagnosis"),
                (f"P{9000 + patient}", time, f"d{illness}", f"Drug {illness}", "drug"),
                (f"P{9000 + patient}", time, f"x{patient}", f"Rare drug {patient}", "drug"),
            ]
    return pd.DataFrame(rows, columns=["patient", "time", "code", "description", "kind"])


@pytest.fixture(scope="module")
def records(long_table, tmp_path_factory):
    long_table.to_csv(path := tmp_path_factory.mktemp("records") / "long.csv", index=False)
    return load_records(path, **ANYTHING)


def test_features_and_labels_come_from_training_patients_alone(records):
    train, test = (
        {int(p[2:]) for p in side.identifiers["patient"]} for side in (records.train, records.test)
    )
    assert (len(train), len(test), train & test) == (32, 8, set())
    assert {int(name.split()[-1]) for name in records.features["name"] if "Rare" in name} == train
    assert {int(code[3:]) for code in records.labels["code"] if code.startswith("OWN")} == train
    assert not set(records.train.patients) & set(records.test.patients)


def test_ties_between_labels_break_by_code_whatever_the_order_of_rows(long_table, records, tmp_path):
    long_table.sample(frac=1, random_state=0).to_csv(tmp_path / "shuffled.csv", index=False)
    cut = load_records(tmp_path / "shuffled.csv", n_labels=6, **ANYTHING)
    assert list(cut.labels["code"][4:]) == sorted(records.labels["code"][4:])[:2]
    assert list(cut.train.events) == list(records.train.events)
    assert len(load_records(tmp_path / "shuffled.csv").labels) == 4  # the others have one patient each


@pytest.mark.parametrize(
    "spelling",
    [
        "%d/%m/%Y",
        "%m/%d/%Y",
        "%d.%m.%Y 00:00",
        "%d %b %Y",
        "%Y/%m/%d",
        "%Y-%m-%dT00:00:00+01:00",
        "%Y%m%d",
        "%d %m %Y",
    ],
)
def test_a_long_table_reads_alike_as_users_save_it(long_table, records, tmp_path, spelling):
    messy = long_table.assign(
        time=long_table["time"].dt.strftime(spelling), kind=long_table["kind"].str.title()
    )
    text = messy.rename(columns=lambda name: f" {name.upper()}").to_csv(index=False, sep=";")
    (tmp_path / "export.csv").write_text(f"Ward export\n\n{text};;;;\n", encoding="utf-8-sig")
    again = load_records(tmp_path / "export.csv", **ANYTHING)
    assert list(again.test.events) == list(records.test.events)
    assert again.test.labels.equals(records.test.labels)


@pytest.mark.parametrize(
    ("time", "message"),
    [
        ("01/02/2020", "day/month"),
        ("17", "'99' is not a date"),
        ("14:05", "not a date"),
        ("24/01/31", "two digits"),
        ("soon", "not a date"),
    ],
)
def test_unclear_times_are_refused(tmp_path, time, message):
    (tmp_path / "t.csv").write_text(f"patient,time,code,description\n1,{time},a,b\n")
    with pytest.raises(ValueError, match=message):
        load_records(tmp_path / "t.csv")


def visits(tmp_path, rows, **options):
    lines = [f"{patient},{row}" for patient in "pq" for row in ["2024-01-01,I10,early,diagnosis,a", *rows]]
    (tmp_path / "t.csv").write_text("\n".join(["patient,time,code,description,Type,visit_id", *lines]))
    return load_records(tmp_path / "t.csv", test_fraction=0, **ANYTHING, **options)


@pytest.mark.parametrize(
    "row",
    [
        "2024-02-01 09:00,N18,kidney,Secondary diagnosis,b",
        "2024-02-01 09:00,N18,kidney,condition,NULL",
        "2024-02-01T19:30-05:00,N18,kidney,dx,",
        "2024-02-01 09:00,39.95,dialysis,proc,b",
    ],
)
def test_a_visits_own_codes_stay_out_however_they_are_written(tmp_path, row):
    records = visits(tmp_path, ["2024-02-01 12:00,E11,diabetes,diagnosis,b", row])
    assert windows(records, "visit b") == {3: {"diagnosis: early": 1}}
    assert len(records.train.events) == 2


def test_at_admission_nothing_of_the_visit_is_seen(tmp_path):
    rows = ["2024-02-01 12:00,1,x,lab,b", "2024-02-01 08:00,2,x,drug,", "2024-02-03,3,x,drug,"]
    records = visits(tmp_path, [*rows, "2024-02-05,E11,diabetes,diagnosis,b"], at="admission")
    assert windows(records, "visit b") == {3: {"diagnosis: early": 1}}


def test_icd_codes_with_no_version_keep_to_one_era_and_lose_their_status_codes(tmp_path):
    codes = [
        "2024-02-01,E11.9,,dx,b",
        "2024-02-01,Z79.4,,dx,b",
        "2024-03-01,E119,,dx,c",
        "2024-03-09,401.9,,dx,d",
    ]
    assert visits(tmp_path, codes).labels[["code", "stays"]].to_numpy().tolist() == [["E119", 4], ["I10", 2]]


def test_a_table_without_a_header_is_not_quoted(tmp_path):
    (tmp_path / "t.csv").write_text("MRN123,2024-01-01,B20,HIV\n")
    with pytest.raises(ValueError, match="no column") as caught:
        load_records(tmp_path / "t.csv")
    assert "MRN" not in str(caught.value)


@pytest.mark.filterwarnings("ignore:With no column")
def test_four_columns_are_enough_and_a_days_own_codes_stay_out(long_table, tmp_path):
    long_table[long_table["kind"] == "diagnosis"].drop(columns="kind").to_csv(tmp_path / "t.csv", index=False)
    records = load_records(tmp_path / "t.csv", test_fraction=0)
    assert len(records.train.events) == 80  # a first visit has no history
    assert not any(sequence.bags[-1] for sequence in records.train.events)
    assert records.train.identifiers is None


def test_the_early_stopping_split_is_by_patient_without_being_told(records, monkeypatch):
    seen = []
    monkeypatch.setattr(
        "ldareg_core.examples.validation_splits",
        lambda *a: seen.extend(splits.validation_splits(*a)) or seen,
    )
    LDARegClassifier(prior="l2", max_epochs=1).fit(records.train.events, records.train.labels)
    patients = records.train.patients
    assert seen
    assert not any(set(patients[train]) & set(patients[held_out]) for train, held_out in seen)


@pytest.mark.parametrize("network", ["mlp", "lstm"])
def test_a_model_learns_from_records_and_keeps_none(records, tmp_path, network):
    names = records.features["name"]
    topics = Topics(np.random.default_rng(0).dirichlet(np.ones(len(names)), 3), names)
    labels = records.train.labels.iloc[:, :4]
    model = LDARegClassifier(topics, network=network, hidden_size=16, random_state=0).fit(
        records.train.events, labels
    )
    assert roc_auc_score(records.test.labels.iloc[:, :4], model.predict_proba(records.test.events)) > 0.65
    model.save(tmp_path / "model")
    assert b"P90" not in (tmp_path / "model").read_bytes().split(b"}}")[0]

    secret = [EventSequence([["drug: Drug 1", "a rare event"], ["drug: Drug 2"]])]
    for explorer in (PredictionExplorer, NeuronExplorer, TopicExplorer):
        assert "a rare event" not in str(explorer(model, secret).widget)
    assert "a rare event" in PredictionExplorer(model, secret, show_records=True).page.value


def test_resampled_auc_equals_scikit_learns_and_keeps_patients_whole():
    rng = np.random.default_rng(0)
    truth, scores, weights = (
        rng.random((60, 3)) < 0.4,
        rng.integers(5, size=(60, 3)),
        rng.integers(3, size=(60, 2)),
    )
    expected = [roc_auc_score(truth, scores, sample_weight=column) for column in weights.T]
    assert macro_auc(truth, scores, weights.astype("f4")) == pytest.approx(expected)
    once = resampled_auc(truth, {"a": scores}, np.arange(60))
    repeated = resampled_auc(truth.repeat(9, 0), {"a": scores.repeat(9, 0)}, np.arange(60).repeat(9))
    assert once["a"][0] == pytest.approx(roc_auc_score(truth, scores))
    assert repeated["a"].to_numpy() == pytest.approx(once["a"].to_numpy())


def demo_tables(demo):
    with tarfile.open(records_path(demo)) as tar:
        contents = {m.name.split("/")[-1].lower(): tar.extractfile(m).read() for m in tar if ".csv" in m.name}
    return {
        name.split(".")[0]: pd.read_csv(
            io.BytesIO(content), dtype=str, compression="gzip" if name.endswith("gz") else None
        )
        for name, content in contents.items()
        if name.split(".")[0] in MIMIC_III
    }


@needs_archives
@pytest.mark.parametrize("at", ["discharge", "admission"])
@pytest.mark.parametrize(("demo", "n_stays"), [("mimic-iii-demo", 43), ("mimic-iv-demo", 223)])
def test_the_demos_windows_equal_an_independent_query(demo, n_stays, at):
    records, tables = load_records(demo, at=at, test_fraction=0, **ANYTHING), demo_tables(demo)
    assert records.cohort["left"].iloc[1] == n_stays
    assert (
        len({name.rpartition("(")[2].split()[0] for name in records.labels["name"]} & {"ICD-9", "ICD-10"})
        == 1
    )
    assert not records.labels["code"].str.match("[VZ]").any()
    stays = tables["admissions"].set_index("hadm_id")
    ends = pd.to_datetime(stays["dischtime"])
    for patient, stay in records.train.identifiers.to_numpy()[::6]:
        cutoff = ends[stay] if at == "discharge" else pd.Timestamp(stays.loc[stay, "admittime"])
        own = {
            name: table[table["subject_id"] == patient]
            for name, table in tables.items()
            if "subject_id" in table
        }
        if at == "admission":
            own = {name: table[table["hadm_id"] != stay] for name, table in own.items()}
        labs = own["labevents"].query("flag == 'abnormal'").filter(["charttime", "storetime"])
        drugs = own["prescriptions"]
        starts = pd.to_datetime(drugs.filter(regex="^start").iloc[:, 0])
        night = starts + pd.Timedelta(days=1, milliseconds=-1)
        discharges = drugs["hadm_id"].map(ends)
        times = {
            "lab": labs.apply(pd.to_datetime).max(axis=1),
            "drug": starts.mask(
                starts == starts.dt.normalize(), night.mask(discharges.dt.normalize() == starts, discharges)
            ),
            "diagnosis": own["diagnoses_icd"]
            .query("hadm_id != @stay")
            .drop_duplicates(["hadm_id", tables["diagnoses_icd"].filter(like="code").columns[0]])["hadm_id"]
            .map(ends),
        }
        expected = Counter(
            (kind, (cutoff - time).days // 10)
            for kind, column in times.items()
            for time in column.dropna()
            if (time < cutoff or (time == cutoff and at == "discharge")) and (cutoff - time).days < 90
        )
        found = Counter()
        for age, bag in windows(records, stay).items():
            for event, count in bag.items():
                found[event.split(":")[0], age] += count * (not event.startswith("procedure"))
        assert +found == expected
