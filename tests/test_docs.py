import re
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


@needs_archives
def test_the_clinical_example_runs(monkeypatch):
    monkeypatch.chdir(ARCHIVES["ohsumed"].path().parent)
    exec(*examples("docs/clinical.md"), namespace := {})
    assert namespace["risks"].shape == namespace["records"].test.labels.shape


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))], ids=lambda p: p.name
)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
