import re
import shlex
from pathlib import Path

import pandas as pd
import pytest
from conftest import needs_archives

from ldareg_core.cli import main
from ldareg_core.io.datasets import ARCHIVES

ROOT = Path(__file__).parents[1]


def examples(page):
    return re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), flags=re.DOTALL)


def test_the_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {}
    pages = ["docs/api.md", "docs/explaining.md", "docs/encoders.md", "docs/extending.md", "README.md"]
    for code in (code for page in pages for code in examples(page)):
        exec(code, namespace)
    assert set(namespace["clf"].classes_) == {"negative", "positive"}


def test_the_command_line_examples_run(tmp_path, monkeypatch, planted, corpus, capsys):
    monkeypatch.chdir(tmp_path)
    texts, labels = planted.sample(60, seed=2)
    table = pd.DataFrame({"id": range(60), "author": range(60), "text": texts, "label": labels // 2})
    table.assign(label=table["label"][:40]).to_csv("reviews.csv", index=False)
    Path("documents").mkdir()
    for number, text in enumerate(corpus[:60]):
        Path(f"documents/{number}.txt").write_text(text)
    pages = "".join((ROOT / page).read_text(encoding="utf-8") for page in ("README.md", "docs/cli.md"))
    for line in dict.fromkeys(
        re.findall(r"^ldareg ((?:fit|predict) [^#>\n]*[^#>\s])", pages, flags=re.MULTILINE)
    ):
        main(line.split())
    exec(*examples("docs/cli.md"), {})
    assert "id,label,p_0.0,p_1.0,topic_1,topic_2" in capsys.readouterr().out


def test_the_labelling_examples_run(tmp_path, monkeypatch, planted):
    monkeypatch.chdir(tmp_path)
    texts, labels = planted.sample(250, seed=2)
    pd.DataFrame({"text": texts}).to_csv("survey.csv", index=False)
    page = (ROOT / "docs/labelling.md").read_text(encoding="utf-8")
    first, *later = map(shlex.split, re.findall(r"^ldareg (.*)", page, flags=re.MULTILINE))
    with pytest.raises(SystemExit, match="To begin, fill in"):
        main(first)
    for command in later:
        sheet = pd.read_csv(command[-1])
        sheet.assign(label=labels[sheet["row"] - 2]).to_csv(command[-1], index=False)
        main(command)
    assert len(pd.read_csv("model-report-3/predictions.csv")) == 50
    exec(*examples("docs/labelling.md"), {})


@needs_archives
def test_the_clinical_example_runs(monkeypatch):
    monkeypatch.chdir(ARCHIVES["ohsumed"].path().parent)
    exec(*examples("docs/clinical.md"), namespace := {})
    assert namespace["risks"].shape == namespace["records"].test.labels.shape


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))], ids=lambda p: p.name
)
def test_links_lead_somewhere(page):
    for file, section in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)", page.read_text(encoding="utf-8")):
        target = page.parent / (file or page.name)
        assert target.exists()
        if section:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), flags=re.MULTILINE)
            assert section in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
