"""Drives each explorer in a real JupyterLab, which the test starts on the loopback address."""

import json
import os
import shutil
import subprocess
import sys
import time

import nbformat
import pandas as pd
import pytest
from nbformat.v4 import new_code_cell, new_notebook
from playwright.sync_api import expect, sync_playwright

from ldareg_core import DistilledLDA, LDARegClassifier

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
NASTY = "<script>window.ran = 1</script> $x$ \\(y\\)"
CELLS = [
    "import json\nfrom ldareg_core import load\nfrom ldareg_core.views.explorers import *\n"
    "clf, (texts, labels) = load('model'), json.load(open('texts.json'))",
    "TopicExplorer(clf, texts)",
    "NeuronExplorer(clf, texts)",
    "PredictionExplorer(clf, texts, labels)",
    "ResultExplorer('results.csv')",
    "DiscoveryExplorer(load('student'))",
]
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on the PATH")


def start_lab(folder):
    """Returns the server's process and the notebook's address."""
    metadata = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    nbformat.write(
        new_notebook(cells=list(map(new_code_cell, CELLS)), metadata=metadata), folder / "lab.ipynb"
    )
    private = {f"JUPYTER_{kind}_DIR": str(folder / kind) for kind in ("CONFIG", "DATA", "RUNTIME")}
    options = [
        "--no-browser",
        "--ip=127.0.0.1",
        "--port=0",
        "--expose-app-in-browser",
        "--LabApp.news_url=",
        "--LabApp.extension_manager=readonly",
    ]
    options += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    options += ["--allow-root"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    server = subprocess.Popen(
        [sys.executable, "-m", "jupyterlab", *options], cwd=folder, env=os.environ | private
    )
    for _ in range(600):
        time.sleep(0.1)
        for path in (folder / "RUNTIME").glob("jpserver-*.json"):
            if text := path.read_text():
                return server, "{url}lab/tree/lab.ipynb?token={token}".format(**json.loads(text))
    server.kill()
    raise TimeoutError("JupyterLab did not start")


def run_all(page, url):
    """Returns the outputs of the explorers."""
    page.goto(url)
    page.get_by_text("| Idle").wait_for(timeout=90_000)
    page.evaluate("jupyterapp.commands.execute('notebook:run-all-cells')")
    outputs = page.locator(".jp-OutputArea-output > .widget-vbox")
    expect(outputs).to_have_count(len(CELLS) - 1, timeout=90_000)
    return outputs.all()


@pytest.fixture(scope="module")
def lab(planted, topics, tmp_path_factory):
    folder, (texts, labels) = tmp_path_factory.mktemp("lab"), planted.sample(80, seed=2)
    LDARegClassifier(topics, hidden_size=24, max_epochs=10, random_state=0).fit(texts, labels).save(
        folder / "model"
    )
    DistilledLDA(topics, network="dnn-3l", max_epochs=3, random_state=0).fit(texts).save(folder / "student")
    (folder / "texts.json").write_text(json.dumps([[f"{text} {NASTY}" for text in texts], labels.tolist()]))
    pd.DataFrame({"method": list("aabb"), "task": list("cdcd"), "auc": [0.6, 0.7, 0.8, 0.9]}).to_csv(
        folder / "results.csv", index=False
    )
    server, url = start_lab(folder)
    try:
        with sync_playwright() as playwright:
            page = playwright.chromium.launch(executable_path=CHROMIUM).new_page(
                viewport={"width": 1300, "height": 5000}
            )
            page.set_default_timeout(30_000)
            expect.set_options(timeout=30_000)
            requests = []
            page.on("request", lambda request: requests.append(request.url))
            yield page, run_all(page, url), requests
    finally:
        server.terminate()
        server.wait(30)


def test_topics_can_be_searched_and_renamed(lab):
    explorer = lab[1][0]
    explorer.get_by_label("Find").fill("w305")
    expect(explorer).to_contain_text("Topics of “w305”")
    explorer.get_by_label("Name").fill(f"Fourth {NASTY}")
    explorer.get_by_label("Name").press("Enter")
    expect(explorer.locator(".widget-html-content")).to_contain_text(f": Fourth {NASTY}")


def test_the_neuron_slider_moves(lab):
    explorer = lab[1][1]
    explorer.locator(".noUi-handle").press("ArrowRight")
    expect(explorer).to_contain_text("The texts that excite neuron 1 most")
    expect(explorer).to_contain_text(NASTY)


def test_typing_gives_a_prediction(lab):
    explorer = lab[1][2]
    explorer.get_by_label("Worst errors").select_option(index=3)
    explorer.locator("textarea").fill(f"w301 w302 w303 {NASTY}")
    expect(explorer.locator(".widget-html-content")).to_contain_text(f"“3”w301 w302 w303 {NASTY}")


def test_results_can_be_filtered(lab):
    explorer = lab[1][3]
    explorer.locator("select[multiple]").first.select_option("b")
    expect(explorer).to_contain_text("of 2 rows")


def test_a_students_layers_can_be_walked(lab):
    explorer = lab[1][4]
    explorer.get_by_label("Layer").select_option("hidden 2")
    expect(explorer).not_to_contain_text("LDA's own top words")
    explorer.get_by_label("Find a word").fill(NASTY)
    explorer.get_by_label("Find a word").press("Enter")
    expect(explorer).to_contain_text(f"“{NASTY}” is not in the vocabulary")


def test_no_text_ran_or_was_typeset_and_nothing_left_the_machine(lab):
    page, _, requests = lab
    assert page.evaluate("window.ran") is None
    assert page.locator("mjx-container").count() == 0
    assert [url for url in requests if not url.startswith(("http://127.0.0.1", "data:", "blob:"))] == []
