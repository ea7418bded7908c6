"""Nothing that a user has typed is lost, and no folder mixes two runs."""

from pathlib import Path

import nbformat
import pandas as pd
import pytest
from nbformat.v4 import new_code_cell, new_notebook

from ldareg_core import load
from ldareg_core.cli import main
from ldareg_core.io.outputs import CHECKSUMS, OutputFolder, replacing_own
from ldareg_core.running.run import Run

ROOT = Path(__file__).parents[1]
pytestmark = pytest.mark.filterwarnings("ignore:.*the new files go to")


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).glob("[!.]*") if path.is_file()}


def test_a_run_replaces_the_last_one_unless_that_holds_work():
    def run(**files):
        (output := OutputFolder(Path("out"))).write(files)
        output.remove_earlier()
        return output.path.as_posix()

    assert run(a=b"1", b=b"1") == run(a=b"2") == "out"
    assert contents("out") == {"a": b"2"}
    Path("out/mine").write_text("notes")
    assert run(a=b"3") == "out"
    assert run(a=b"4", mine=b"4") == "out/run-2"
    Path("out/a").write_text("edited")
    with pytest.warns(match="a was edited"):
        assert run(c=b"5") == "out/run-2"
    assert (contents("out"), contents("out/run-2")) == ({"a": b"edited", "mine": b"notes"}, {"c": b"5"})


def test_a_list_of_checksums_cannot_remove_a_file_elsewhere():
    OutputFolder(Path("out")).write({"ours": b"1", "../mine": b"1"})
    OutputFolder(Path("out")).remove_earlier()
    assert Path("mine").exists()
    Path("out", CHECKSUMS).write_text("damaged")
    assert OutputFolder(Path("out")).path == Path("out")


def test_a_file_that_is_edited_during_the_work_is_kept():
    with pytest.raises(FileExistsError), replacing_own(Path("p.csv")):
        Path("p.csv").write_text("typed meanwhile")
    assert contents(".") == {"p.csv": b"typed meanwhile"}


def test_a_notebook_that_fails_early_costs_no_file():
    Run("toy", {}).table("old", pd.DataFrame({"a": [1]}))
    run = Run("toy", {})
    assert "old.csv" in contents(run.folder)
    run.table("new", pd.DataFrame({"a": [1]}))
    assert set(contents(run.folder)) == {"new.csv", "record.json"}


def test_ldareg_run_keeps_an_edited_table_and_prints_where_the_new_report_is(capsys):
    code = "import os, pathlib; pathlib.Path(os.environ['LDAREG_OUTPUT'], 'sheet.csv').write_text('blank')"
    nbformat.write(new_notebook(cells=[new_code_cell(code)]), "toy.ipynb")
    main(["run", "toy.ipynb"])
    Path("outputs/toy/sheet.csv").write_text("filled in")
    before = contents("outputs/toy")
    main(["run", "toy.ipynb"])
    assert contents("outputs/toy") == before
    assert Path(capsys.readouterr().out.split()[-1]) == Path("outputs/toy/run-2/report.html")


def test_notebook_15_keeps_typed_labels_and_names_and_leaves_no_stale_table(planted):
    def execute(table):
        """As in JupyterLab, up to the topic explorer."""
        cells = nbformat.read(ROOT / "notebooks/15_your_data.ipynb", as_version=4).cells
        parameters, *steps = (cell.source for cell in cells if cell.cell_type == "code")
        exec(f"{parameters}\ntable = {table!r}", namespace := {"In": [parameters]})
        for step in steps:
            if step.startswith("TopicExplorer("):
                return namespace["run"].folder, eval(step, namespace)
            exec(step, namespace)

    texts, labels = planted.sample(30, seed=2)
    pd.DataFrame({"text": texts, "label": [*labels[:8] % 2, *[""] * 22]}).to_csv("some.csv", index=False)
    pd.DataFrame({"text": texts[:8], "label": labels[:8] % 2}).to_csv("all.csv", index=False)

    first, old_explorer = execute("some.csv")
    assert {"predictions.csv", "to_label.csv"} <= set(contents(first))
    folder, explorer = execute("all.csv")
    assert (folder, set(contents(folder))) == (
        first,
        {"model.ldareg", "record.json", "summary.html"},
    )

    explorer.name.value = "Billing"
    old_explorer.name.value = "Of another model"
    assert "not saved" in old_explorer.page.value
    assert "are saved" in explorer.page.value
    second, _ = execute("some.csv")
    assert load(first / "model.ldareg").topics.names[0] == "Billing"

    typed = (second / "to_label.csv").read_bytes().replace(b",,", b",1,", 1)
    (second / "to_label.csv").write_bytes(typed)
    assert execute("some.csv")[0] == first / "run-3"
    assert (second / "to_label.csv").read_bytes() == typed
