import json
import os
import re
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import nbformat
import pandas as pd
import pytest
from nbformat.v4 import new_code_cell, new_notebook

from ldareg_core.cli import main
from ldareg_core.running.parameters import expand_grid, parse_value, typed_parameters
from ldareg_core.running.scheduling import slot_environments

PARAMETERS = """
rate: float = 0.5
flag: bool = True
seeds: list[int] = [0]
source: str | None = None
"""
BODY = """
import os, pathlib, sys, time
import pandas as pd
from ldareg_core.running.run import Run

run = Run("toy", globals())
p = run.parameters
while p.rate == 3 and pathlib.Path("hold").exists():
    time.sleep(0.05)
assert p.rate >= 0, "a negative rate"
with open("log", "a") as log:
    print(p.rate, file=log)
print("<script>alert(1)</script>")
row = {"double": 2 * p.rate, "flag": p.flag, "code": "007", "python": sys.executable}
run.table("results", pd.DataFrame([row | {"threads": os.environ.get("OMP_NUM_THREADS")}]))
"""


@pytest.fixture(autouse=True)
def toy(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cells = [new_code_cell(PARAMETERS, metadata={"tags": ["parameters"]}), new_code_cell(BODY)]
    nbformat.write(new_notebook(cells=cells), "toy.ipynb")


def sweep(grid, *options):
    Path("grid.yaml").write_text(grid)
    return ["run", "toy.ipynb", "--grid", "grid.yaml", "--output", "out", *options]


def results():
    return pd.read_csv("out/results.csv", dtype={"code": str})


def executions():
    return sorted(map(float, Path("log").read_text().split())) if Path("log").exists() else []


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1e-3", 0.001),
        ("12", 12),
        ("false", False),
        ("[1e-3, 2]", [0.001, 2]),
        ("None", None),
        *((t, t) for t in ("007", "no", "1:30", "a: b", "")),
    ],
)
def test_values_from_the_command_line(text, value):
    assert parse_value(text) == value
    assert type(parse_value(text)) is type(value)


def test_what_plain_papermill_passes_as_strings_gets_its_type():
    cells = [
        "rate: float = 1\nflag: bool = True",
        "a slip (",
        "seeds: list[int]\nrates: list[float]",
        "gone: int",
    ]
    namespace = {"In": cells, "rate": "1e-3", "flag": "false", "seeds": 3, "rates": ["1e-05"]}
    assert dict(typed_parameters(namespace)) == {"rate": 0.001, "flag": False, "seeds": [3], "rates": [1e-5]}
    with pytest.raises(ValueError, match="rate = 'fast'"):
        typed_parameters(namespace | {"rate": "fast"})
    with pytest.raises(ValueError, match="Did you mean 'seeds'"):
        typed_parameters(namespace | {"In": [*cells, "# Parameters\nseed = 1\n"]})


def test_a_grid_is_every_combination_once():
    assert expand_grid({"a": [1, 2, 1], "b": "x"}) == [{"a": 1, "b": "x"}, {"a": 2, "b": "x"}]


def test_jobs_share_the_cores_and_take_turns_over_the_gpus():
    slots = slot_environments(3, 8, ["2", "5"])
    assert [(slot["OMP_NUM_THREADS"], slot["CUDA_VISIBLE_DEVICES"]) for slot in slots] == [
        ("2", "2"),
        ("2", "5"),
        ("2", "2"),
    ]
    assert len(slot_environments(16, 2, [])) == 2


def test_a_run_writes_its_report_tables_and_record_and_a_failure_spares_them(capsys):
    Path("toy.fast.yaml").write_text("rate: 1e-3\nflag: true\n")
    command = ["run", "toy.ipynb", "-f", "toy.fast.yaml"]
    main([*command, "-p", "flag", "false"])
    report = Path(capsys.readouterr().out.strip())
    assert report.match("outputs/toy.fast.*/report.html")
    assert not re.search(r"<script|(src|href)=.https?:", report.read_text())
    row = pd.read_csv(report.with_name("results.csv")).iloc[0]
    assert (row["double"], row["flag"], row["python"]) == (0.002, False, sys.executable)
    record = json.loads(report.with_name("record.json").read_text())
    assert record["parameters"] == {"rate": 0.001, "flag": False, "seeds": [0], "source": None}
    assert {"torch", "ldareg_source"} <= set(record["versions"])

    before = {path: path.read_bytes() for path in report.parent.glob("[!.]*")}
    with pytest.raises(SystemExit, match="a negative rate"):
        main([*command, "-p", "rate", "-1", "--output", str(report.parent)])
    assert all(path.read_bytes() == content for path, content in before.items())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["toy.ipynb", "-p", "rat", "1"], "Did you mean 'rate'"),
        (["absent.ipynb"], "absent.ipynb"),
        (["toy.ipynb", "-f", "bad.yaml"], "not valid YAML"),
        (["bad.yaml"], "not a Jupyter notebook"),
        (["toy.ipynb", "--jobs", "2"], "--grid"),
    ],
)
def test_a_mistake_stops_the_run_at_once_in_one_line(arguments, message):
    Path("bad.yaml").write_text("rate: [1\n")
    with pytest.raises(SystemExit, match=message) as stop:
        main(["run", *arguments])
    assert "\n" not in str(stop.value)
    assert not Path("outputs").exists()


def test_one_failure_does_not_stop_a_sweep_and_a_changed_file_is_run_again():
    Path("data.txt").write_text("one")
    command = sweep("rate: [1e-3, -1, 2]", "--jobs", "2", "-p", "source", "data.txt")
    with pytest.raises(SystemExit, match="1 of 3 runs failed"):
        main(command)
    assert results()[["rate", "double", "code"]].to_numpy().tolist() == [[0.001, 0.002, "007"], [2, 4, "007"]]
    assert results()["threads"].max() <= max(os.cpu_count() // 2, 1)
    main(sweep("rate: [2]", *command[6:]))
    assert executions() == [0.001, 2]
    Path("data.txt").write_text("two")
    main(sweep("rate: [2]", *command[6:]))
    assert executions() == [0.001, 2, 2]


@pytest.mark.skipif(os.name == "nt", reason="sends POSIX signals")
@pytest.mark.parametrize(("name", "status"), [("SIGKILL", -9), ("SIGINT", 130)])
def test_after_kill_9_or_ctrl_c_the_same_command_completes_the_rest(name, status):
    command = sweep("rate: [1, 3]")
    Path("hold").touch()
    # A test run in the background would otherwise hand down an ignored SIGINT.
    heed = partial(signal.signal, signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen([sys.executable, "-m", "ldareg_core.cli", *command], preexec_fn=heed) as process:
        deadline = time.monotonic() + 120
        while not list(Path("out").glob("runs/*/record.json")) and time.monotonic() < deadline:
            time.sleep(0.05)
        process.send_signal(getattr(signal, name))
        try:
            assert process.wait(20) == status
        finally:
            process.kill()
    assert executions() == [1]
    Path("hold").unlink()
    main(command)
    assert executions() == [1, 3]
    assert results()["double"].tolist() == [2, 6]


def test_the_same_sweep_runs_on_a_dask_cluster():
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**options) as cluster:
        with pytest.raises(SystemExit, match="1 of 3 runs failed"):
            main(sweep("rate: [1, -1, 2]", "--scheduler", cluster.scheduler_address))
        main(sweep("rate: [1, 2]", "--scheduler", cluster.scheduler_address))
    assert results()["double"].tolist() == [2, 4]
    assert executions() == [1, 2]
