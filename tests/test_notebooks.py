import json
import re
import subprocess
import sys
from pathlib import Path

import nbformat
import numpy as np
import pandas as pd
import pytest
from conftest import SUBJECTS, needs_archives
from nbformat.v4 import new_code_cell, new_notebook

from ldareg_core import load_dataset, load_records
from ldareg_core.cli import main
from ldareg_core.running import trials
from ldareg_core.running.parameters import annotated_types, check_names, read_parameters, typed_parameters

ROOT = Path(__file__).parents[1]
NOTEBOOKS = sorted(path.stem for path in (ROOT / "notebooks").glob("[0-9]*.ipynb"))
LESSONS = sorted(f"tutorials/{path.stem}" for path in (ROOT / "notebooks/tutorials").glob("*.ipynb"))


FEWER = {"seeds": [0], "networks": ["mlp"], "other_corpora": ["wikipedia"], "label_counts": [500]}


@pytest.fixture(scope="module")
def own_table(tmp_path_factory):
    path = tmp_path_factory.mktemp("own") / "mine.csv"
    table = load_dataset("movie-reviews").query("part == 'rotten_tomatoes'").sample(120, random_state=0)
    table.assign(label=table["label"][:80]).to_csv(path, sep=";")
    return str(path)


@pytest.fixture
def no_workers(monkeypatch):
    """A kernel then runs its trials itself. Starting workers takes longer than most smoke profiles do."""
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")


def cells(name):
    return nbformat.read(ROOT / f"notebooks/{name}.ipynb", as_version=4).cells


@pytest.mark.parametrize("name", [name for name in NOTEBOOKS if name != "11_clinical"])
def test_it_runs_with_the_smoke_profile(name, tmp_path, no_workers):
    main(
        [
            "run",
            f"{ROOT}/notebooks/{name}.ipynb",
            "-f",
            f"{ROOT}/params/{name}.smoke.yaml",
            "--output",
            str(tmp_path),
        ]
    )
    assert "data:image/png" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "seed" in pd.read_csv(tmp_path / "results.csv")
    assert list(json.loads((tmp_path / "record.json").read_text())["data"]) == ["movie-reviews"]
    if name not in ("00_quickstart", "10_explorers", "15_your_data"):
        assert set(pd.read_csv(tmp_path / "verdicts.csv")["verdict"]) <= {
            "holds",
            "equal",
            "does not hold",
            "inconclusive",
        }


@needs_archives
@pytest.mark.parametrize("name", ["03_training_ratios", "10_explorers", "11_clinical"])
def test_it_runs_on_patient_records_and_reports_no_record(name, tmp_path, no_workers):
    profiles = [f"{ROOT}/params/{name}.{kind}.yaml" for kind in ("smoke", "clinical")]
    options = [word for path in profiles if Path(path).exists() for word in ("-f", path)]
    options += ["-p", "max_epochs", "2"] * (name != "10_explorers")
    main(["run", f"{ROOT}/notebooks/{name}.ipynb", *options, "--output", str(tmp_path)])
    assert pd.read_csv(tmp_path / "results.csv")["auc"].between(0, 1).all()
    records = load_records("mimic-iv-demo", keep_identifiers=True)
    identifiers = {
        *records.train.identifiers.to_numpy().ravel(),
        *records.test.identifiers.to_numpy().ravel(),
    }
    for path in [*tmp_path.glob("*.[hijc]*")]:
        text = path.read_text(encoding="utf-8")
        assert not identifiers & set(re.findall(r"\b\d{8}\b", text))
        assert not re.search(r"(lab|drug): [^<]{3,40}</span> · ", text)  # as the explorer spells a window


@pytest.mark.parametrize("name", [name for name in NOTEBOOKS if name[:2] not in ("00", "11", "15")])
def test_a_study_runs_on_ones_own_table_and_corpus(name, own_table, tmp_path, monkeypatch):
    monkeypatch.setenv("LDAREG_OUTPUT", str(tmp_path))
    monkeypatch.setattr(trials, "in_processes", lambda run, arguments, _: (run(*each) for each in arguments))
    values = read_parameters(ROOT / f"params/{name}.smoke.yaml") | {"dataset": own_table, "corpus": own_table}
    parameters, *steps = (cell.source for cell in cells(name) if cell.cell_type == "code")
    exec(parameters, namespace := {"In": [parameters]})
    check_names(values, annotated_types(namespace))
    namespace |= {key: value for key, value in (values | FEWER).items() if key in namespace}
    for step in steps:  # in this process, which spares a kernel's start
        exec(step, namespace)
    assert list(json.loads((tmp_path / "record.json").read_text())["data"]) == [own_table]
    assert len(pd.read_csv(tmp_path / "results.csv")) > 0


def test_the_spreadsheet_study_runs_every_method_with_an_encoder(planted, encoder, tmp_path, monkeypatch):
    monkeypatch.setenv("LDAREG_OUTPUT", str(tmp_path))
    monkeypatch.setattr(trials, "in_processes", lambda run, arguments, _: (run(*each) for each in arguments))
    texts, labels = planted.sample(200, seed=2, length=4)
    for name, column in {"classes": SUBJECTS[labels], "numbers": labels + np.arange(200) / 500}.items():
        pd.DataFrame({"text": texts, "label": column}).to_csv(tmp_path / f"{name}.csv")
    parameters, *steps = (cell.source for cell in cells("16_spreadsheets") if cell.cell_type == "code")
    exec(parameters, namespace := {"In": [parameters]})
    namespace |= {"tables": [f"{tmp_path}/classes.csv"], "other_tables": [f"{tmp_path}/numbers.csv"]}
    namespace |= {"large_corpora": [], "encoder": encoder, "few": 20, "many": 30, "more": [], "seeds": [0]}
    monkeypatch.setitem(sys.modules, "setfit", None)
    for step in steps:
        exec(step, namespace)
    scores = pd.read_csv(tmp_path / "headline.csv", index_col="task")
    assert (scores["default"] > scores["no encoder"]).all()
    assert scores["encoder kept"]["classes"] > scores["no encoder"]["classes"]
    assert len(pd.read_csv(tmp_path / "ablation.csv")) == 10


def test_plain_papermill_runs_a_profile_too(tmp_path):
    name = "02_data_and_corpora"
    arguments = [ROOT / f"notebooks/{name}.ipynb", "out.ipynb", "-f", ROOT / f"params/{name}.smoke.yaml"]
    subprocess.run([sys.executable, "-m", "papermill", *arguments], cwd=tmp_path, check=True)
    assert (tmp_path / "outputs/latest" / name / "verdicts.csv").is_file()


@pytest.mark.parametrize("path", sorted((ROOT / "params").glob("*.yaml")), ids=lambda path: path.stem)
def test_each_profile_fits_its_notebook(path):
    [cell] = [
        cell for cell in cells(path.name.split(".")[0]) if "parameters" in cell.metadata.get("tags", [])
    ]
    namespace, values = {"In": [cell.source]}, read_parameters(path)
    exec(cell.source, namespace)
    check_names(values, annotated_types(namespace))
    if path.name.endswith(".quick.yaml"):
        assert typed_parameters(namespace | values).model_dump() == typed_parameters(namespace).model_dump()
    else:
        assert set(values) <= set(typed_parameters(namespace | values).model_dump())


@pytest.mark.parametrize("name", LESSONS)
def test_a_lesson_runs_and_its_solutions_are_right(name, tmp_path, no_workers):
    lesson = cells(name)
    solutions = re.findall(r"```python\n(.*?)```", lesson[-1].source, flags=re.DOTALL)
    assert solutions
    nbformat.write(new_notebook(cells=[*lesson, *map(new_code_cell, solutions)]), tmp_path / "lesson.ipynb")
    main(["run", str(tmp_path / "lesson.ipynb"), "--output", str(tmp_path)])
    assert "<summary>Solution" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_the_index_links_every_notebook_and_nothing_else():
    links = re.findall(r"\((\S+)\.ipynb\)", cells("index")[0].source)
    assert set(links) == {*NOTEBOOKS, *LESSONS}


@pytest.mark.parametrize("name", NOTEBOOKS + LESSONS)
def test_sources_hold_no_outputs(name):
    assert not any(cell.get("outputs") for cell in cells(name))
