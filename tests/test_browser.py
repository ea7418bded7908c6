"""Drives each explorer in a real JupyterLab, which the test starts on the loopback address."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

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
    "sets = [{f'a{n // 2}', f'b{n % 2}'} for n in labels[:-9]] + [None] * 9\n"
    "PredictionExplorer(load('several'), texts, sets)",
    "NeuronExplorer(load('several'), texts)",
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
    several = [{f"a{n // 2}", f"b{n % 2}"} for n in labels]
    LDARegClassifier(topics, random_state=0).fit(texts, several).save(folder / "several")
    texts, labels = planted.sample(80, seed=3, purity=1)
    labels[:10] = (labels[:10] + 1) % 4
    DistilledLDA(topics, network="dnn-3l", max_epochs=3, random_state=0).fit(texts).save(folder / "student")
    (folder / "texts.json").write_text(json.dumps([[f"{text} {NASTY}" for text in texts], labels.tolist()]))
    pd.DataFrame({"method": list("aabb"), "task": list("cdcd"), "auc": [0.6, 0.7, 0.8, 0.9]}).to_csv(
        folder / "results.csv", index=False
    )
    server, url = start_lab(folder)
    try:
        with sync_playwright() as playwright:
            page = playwright.chromium.launch(executable_path=CHROMIUM).new_page(
                viewport={"width": 1300, "height": 8000}
            )
            page.set_default_timeout(30_000)
            expect.set_options(timeout=30_000)
            requests = []
            page.on("request", lambda request: requests.append(request.url))
            yield page, run_all(page, url), requests, folder
    finally:
        server.terminate()
        server.wait(30)


def test_topics_can_be_searched_and_a_new_name_reaches_the_other_explorers(lab):
    explorer, neurons, predictions = lab[1][:3]
    predictions.locator("textarea").fill("w305 w306")
    explorer.get_by_label("Find").fill("w305 w306")
    expect(explorer).to_contain_text("Topics of “w305 w306”")
    explorer.get_by_label("Name").fill(f"第四 {NASTY}")
    explorer.get_by_label("Name").press("Enter")
    for each in (explorer, neurons, predictions):
        expect(each.locator(".widget-html-content")).to_contain_text(f": 第四 {NASTY}")


def test_a_click_in_the_tree_opens_a_topic(lab):
    explorer = lab[1][0]
    explorer.locator("option", has_text="8: ").click()
    expect(explorer.locator(".widget-html-content")).to_contain_text(re.compile("^Topic 8: "))


@pytest.mark.parametrize("cell", [1, 6])
def test_the_neuron_slider_moves(lab, cell):
    explorer = lab[1][cell]
    explorer.locator(".noUi-handle").press("ArrowRight")
    for text in ("Neuron 1 stands for topic", "The texts that excite neuron 1 most", "Key: 0", NASTY):
        expect(explorer).to_contain_text(text)


@pytest.mark.parametrize(("cell", "label"), [(2, "3"), (5, "[ab]1")])
def test_the_errors_are_listed_and_typing_gives_a_plain_explanation(lab, cell, label):
    explorer = lab[1][cell]
    page, errors = explorer.locator(".widget-html-content"), explorer.get_by_label("Worst errors")
    expect(errors.locator("option")).to_have_count(10)
    errors.select_option(index=3)
    expect(page).to_contain_text("The model is wrong on 10 of")
    explorer.locator("textarea").fill(f"w301 w302 w303 {NASTY}")
    expect(page).to_contain_text(re.compile(rf"^{label} \(.*%\), mostly because of w30"))
    expect(page).to_contain_text(f"w301 w302 w303 {NASTY}")
    expect(page.get_by_text("That makes")).to_be_hidden()
    page.get_by_text("The arithmetic").click()
    expect(page.get_by_text("That makes")).to_be_visible()
    explorer.locator("textarea").fill("")
    expect(page).to_have_text("There is no text.")


def test_results_can_be_filtered_and_a_click_clears_the_filter(lab):
    explorer = lab[1][3]
    for option, n_rows in {"b": 2, "(all)": 4}.items():
        explorer.locator("select[multiple]").first.get_by_text(option, exact=True).click()
        expect(explorer).to_contain_text(f"of {n_rows} rows")


def test_a_students_layers_can_be_walked(lab):
    explorer = lab[1][4]
    explorer.get_by_label("Layer").select_option("hidden 2")
    expect(explorer).not_to_contain_text("LDA's own top words")
    explorer.get_by_label("Find").fill(NASTY)
    explorer.get_by_label("Find").press("Enter")
    expect(explorer).to_contain_text(f"“{NASTY}” is not in the vocabulary")


def test_nothing_overflows_a_narrow_window_and_charts_take_the_themes_colour(lab):
    page, explorers, *_ = lab
    page.evaluate("jupyterapp.commands.execute('application:toggle-left-area')")
    page.evaluate("jupyterapp.commands.execute('apputils:change-theme', {theme: 'JupyterLab Dark'})")
    page.set_viewport_size({"width": 560, "height": 8000})
    expect(explorers[3].locator("svg line").first).to_have_css("stroke", re.compile(r"rgba?\(255, 255, 255"))
    for explorer in explorers:
        content = explorer.locator(".widget-html-content").last
        assert content.evaluate("each => each.scrollWidth - each.clientWidth") <= 2


def test_notebook_15_fits_takes_answers_outlives_its_kernel_and_refits(lab, planted):
    (texts, labels), folder = planted.sample(150, seed=7), lab[3]
    names = pd.Series(["zero", "one", "two", "one"]).iloc[labels].tolist()
    table = pd.DataFrame({"text": [f"{text} {NASTY}" for text in texts], "label": names[:30] + ["NA"] * 120})
    table.to_excel(folder / "mine.xlsx", sheet_name="Answers", index=False)
    notebook = nbformat.read(Path(__file__).parents[1] / "notebooks/15_your_data.ipynb", as_version=4)
    notebook.cells[1].source += '\ntable, sheet, missing_label, encoder = "mine.xlsx", "Answers", "NA", ""'
    (folder / "notebooks").mkdir()
    nbformat.write(notebook, folder / "notebooks/mine.ipynb")

    page = lab[0]
    page.set_viewport_size({"width": 1300, "height": 12000})
    page.evaluate(
        "async () => { await jupyterapp.commands.execute('docmanager:open', {path: 'notebooks/mine.ipynb'}) }"
    )
    panel = page.get_by_role("tabpanel", name="mine.ipynb")
    expect(panel).to_contain_text("Your own data")

    def run():
        page.evaluate("async () => { await jupyterapp.shell.currentWidget.sessionContext.ready }")
        page.evaluate("() => { jupyterapp.commands.execute('notebook:run-all-cells') }")

    run()
    expect(panel).to_contain_text("predictions.csv has all 120 rows", timeout=120_000)
    bars = panel.locator(".jp-OutputArea-output", has_text="Fitting topics: 100%")
    expect(bars.first).to_have_attribute("data-mime-type", "application/vnd.jupyter.stdout")  # stderr is red
    explorer = panel.locator(".jp-OutputArea-output > .widget-vbox").first
    for n_labels in range(31, 37):
        row = int(re.search(r"Row (\d+)", explorer.inner_text())[1])
        button = explorer.get_by_role("button", name=f": {names[row - 2]}")
        if n_labels % 2:
            button.click()
        else:
            explorer.get_by_label("For keys").press(button.inner_text()[0])
        expect(explorer).to_contain_text(f"Labels so far: {n_labels}.")
    expect(explorer).to_contain_text(NASTY)
    explorer.get_by_label("For keys").press_sequentially("su1u")
    explorer.get_by_placeholder("Another label").fill("three")
    explorer.get_by_placeholder("Another label").press("Enter")
    expect(explorer.get_by_role("button", name="4: three")).to_be_visible()
    saved = pd.read_csv(folder / "mine.xlsx-answers.csv")
    assert saved["label"].tolist() == [*(names[row - 2] for row in saved["row"][:6]), "three"]

    page.evaluate("async () => { await jupyterapp.shell.currentWidget.sessionContext.restartKernel() }")
    run()
    expect(panel).to_contain_text("predictions.csv has all 113 rows", timeout=120_000)
    expect(explorer).to_contain_text("Labels so far: 37.")

    report = page.context.browser.new_page(viewport={"width": 360, "height": 700})
    report.goto((folder / "outputs/latest/15_your_data/summary.html").as_uri())
    expect(report.locator("body")).to_contain_text("37 labelled texts of mine.xlsx")
    assert report.evaluate("document.documentElement.scrollWidth") <= 360


def test_no_text_ran_or_was_typeset_and_nothing_left_the_machine(lab):
    page, _, requests, _ = lab
    assert page.evaluate("window.ran") is None
    assert page.locator("mjx-container").count() == 0
    assert [url for url in requests if not url.startswith(("http://127.0.0.1", "data:", "blob:"))] == []
