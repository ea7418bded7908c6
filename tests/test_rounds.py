"""Sheets go out, come back changed by a spreadsheet program, and are added."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ldareg_core import load, read_labelled
from ldareg_core.cli import main
from ldareg_core.labelling.rounds import Rounds, lots
from ldareg_core.labelling.sheets import as_cell, sheet_bytes
from ldareg_core.workflow.asking import random_sheet
from ldareg_core.workflow.fitting import NeedsLabels, Target, fit_table

NAMES = np.array(["sport", "économie", "007", "=health"], dtype=object)
FIT = ["fit", "t.csv", "--topics", "topics.ldareg", "--encoder", "none", "--output", "m.ldareg"]


def read(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False, encoding="utf-8-sig")


@pytest.fixture
def truth(planted, topics, tmp_path, monkeypatch):
    """The labels by the spreadsheet's row, for a t.csv with a title, a blank row and a text of two lines."""
    monkeypatch.chdir(tmp_path)
    topics.save("topics.ldareg")
    texts, labels = planted.sample(500, seed=4, purity=0.6)
    texts[1] = texts[1].replace(" ", "\n", 1)
    table = pd.DataFrame({"text": texts, "label": NAMES[labels], "year": 2000 + np.arange(500) % 2})
    truth = table.set_axis(table.index + 4)
    table.loc[40:, "label"] = ""
    Path("t.csv").write_text("My survey,,\n,,\n" + table.to_csv(index=False), encoding="utf-8")
    return truth


def fill(path, truth, n_rows=None):
    sheet = read(path)
    rows = sheet["row"].astype(int)
    assert truth["text"][rows].tolist() == sheet["text"].tolist()
    sheet["label"] = truth["label"][rows].to_numpy()
    sheet.loc[n_rows or len(sheet) :, "label"] = ""
    return sheet


def test_fit_fill_and_refit_over_three_rounds(truth, capsys):
    original = Path("t.csv").read_bytes()
    main(FIT)
    first = fill("m-report/to_label.csv", truth)
    assert first["pick"].value_counts().to_dict() == {"chosen": 80, "random": 20}
    assert set(first.query("pick == 'random'")["guess"]) == {""}
    # As Excel saves it in France, after sorting.
    sorted_sheet = first.sort_values("text").replace({"label": {"007": "7"}})
    sorted_sheet.to_csv(
        "m-report/to_label.csv", sep=";", index=False, encoding="cp1252", lineterminator="\r\n"
    )
    main([*FIT, "--add", "m-report/to_label.csv"])
    printed = capsys.readouterr().out
    assert "140 labelled" in printed
    assert load("m.ldareg").classes_.tolist() == sorted(NAMES)

    second = fill("m-report-2/to_label.csv", truth, 50)
    assert set(second["row"]).isdisjoint(first["row"])
    second.to_csv("m-report-2/to_label.csv", index=False)
    main([*FIT, "--by", "year", *printed.rsplit("fit with ", 1)[1].split()])
    printed, warned = capsys.readouterr()
    n_scored = int(re.search(r"folds, (\d+) texts", printed)[1])
    assert "190 labelled" in printed
    assert "not used" not in warned
    assert 70 <= n_scored < 85  # the table's 40, 30 random rows, and chosen ones that the draw has reached
    assert f"no random sample: {190 - n_scored}." in printed
    assert len(read("m-report-3/labels.csv")) == 150
    assert len(read("m-report-3/predictions.csv")) == 310
    shares, by_year = (pd.read_csv(f"m-report-3/{name}.csv") for name in ("shares", "shares_by"))
    assert list(shares) == ["label", "share", "low", "high"]
    assert ((shares["low"] < 0.25) & (shares["high"] > 0.25)).all()
    assert by_year.groupby("year")["share"].sum().to_dict() == pytest.approx({2000: 1, 2001: 1}, abs=0.01)
    assert Path("t.csv").read_bytes() == original


def test_a_table_without_labels_gets_a_first_sheet(truth, capsys):
    with pytest.raises(SystemExit, match=r"No row has a label.*m-report.to_label\.csv"):
        main([*FIT, "--label", ""])
    sheet = fill("m-report/to_label.csv", truth)
    with pd.ExcelWriter("filled.xlsx") as workbook:
        sheet.replace({"label": {"=health": "health"}}).to_excel(workbook, index=False)
    main([*FIT, "--label", "", "--add", "filled.xlsx"])
    assert "20 folds, 100 texts" in capsys.readouterr().out


def test_answers_that_were_typed_into_the_table_bias_no_score(truth, capsys):
    main(FIT)
    rows = [*range(4, 44), *read("m-report/to_label.csv")["row"].astype(int)]
    truth.assign(label=truth["label"].where(truth.index.isin(rows))).to_csv("t.csv", index=False)
    main(FIT)
    assert 60 <= int(re.findall(r"folds, (\d+) texts", capsys.readouterr().out)[-1]) < 75


def test_a_filled_sheet_that_is_not_added_is_pointed_out(truth, capsys):
    main([*FIT, "--folds", "0"])
    assert "Not cross-validated: --folds 0 switches that off." in capsys.readouterr().out
    fill("m-report/to_label.csv", truth, 7).to_csv("m-report/to_label.csv", index=False)
    main([*FIT, "--folds", "0"])
    assert "has 7 labels that are not used" in capsys.readouterr().err


def test_screening_asks_for_the_likeliest_and_says_when_to_stop(planted, topics):
    texts, labels = planted.sample(600, seed=5, length=12, purity=0.9)
    truth = pd.Series(np.where(labels == 0, "in", "out"))
    table, sheets = pd.DataFrame({"text": texts, "label": truth[:12]}, range(600)), []
    while (
        "Go on"
        in (outcome := fit_table(table, topics, add=sheets, screen="IN", n_folds=0)).notes["screening"][0]
    ):
        sheets.append(outcome.to_label.assign(label=truth[outcome.to_label["row"] - 1].to_numpy()))
    assert (sheets[0]["label"] == "in").mean() > 0.95
    assert len(sheets) in (2, 3)
    assert (outcome.table["label"] == "in").sum() >= 0.95 * 150
    assert "You may stop" in repr(outcome)
    assert "found 100% of them" in repr(fit_table(table, topics, screen="in", target=Target("recall", 1)))


def rounds_of(labels, texts=None):
    texts = texts or [f"text {n}" for n in range(len(labels))]
    return Rounds(pd.DataFrame({"text": texts, "label": pd.Series(labels, dtype=object)}), False)


def test_the_later_label_wins_and_the_conflict_is_reported():
    rounds = rounds_of(["a", "b", None])
    rounds.add(pd.DataFrame({"text": ["text 0", "text 1", "text 2"], "label": [" A", "a", "b"]}))
    rounds.add(pd.DataFrame({"text": ["text 2", "elsewhere"], "label": ["a", "c"]}))
    assert rounds.table["label"].tolist() == ["a", "a", "a", "c"]
    assert rounds.table["pick"].tolist() == ["own", "own", "chosen", "chosen"]
    assert rounds.conflicts[["row", "label", "other label"]].to_numpy().tolist() == [
        [2, "a", "b"],
        [3, "a", "b"],
    ]
    assert "Texts that the table lacks: 1. New labels: 'c'." in rounds.notes[1]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "ascii"])
def test_rows_are_found_after_the_table_is_sorted_and_the_texts_are_mangled(tmp_path, encoding):
    texts = ["=1+1", "café", "007", "same", "same", "1/2", " two\nlines "]
    sheet = random_sheet(rounds_of([None] * 7, texts).table, seed=0)
    sheet["label"] = sheet["row"].map(lambda row: "xy"[row % 2])
    content = sheet_bytes(sheet).decode("utf-8-sig").replace(",007,", ",7,").replace("1/2", "02-Jan")
    (tmp_path / "s.csv").write_bytes(content.encode(encoding, errors="replace"))
    order = [6, 5, 3, 4, 2, 1, 0]
    rounds = rounds_of([None] * 7, [texts[n] for n in order])
    rounds.add(tmp_path / "s.csv")
    assert rounds.table["label"].tolist() == ["yx"[n % 2] for n in order]


@pytest.mark.parametrize("labels", [[("a",), (), ("b",)], [("a", "b"), ("b",), ()], ["a b", "=a", "none"]])
def test_gathered_labels_come_back_as_they_were(labels, tmp_path):
    first, second = rounds_of([None] * 3), rounds_of([None] * 3)
    first.add(first.table[["text"]].assign(label=list(map(as_cell, labels))))
    (tmp_path / "labels.csv").write_bytes(sheet_bytes(first.answers))
    second.add(tmp_path / "labels.csv")
    assert first.table["label"].tolist() == second.table["label"].tolist() == labels


def test_a_chosen_row_joins_the_sample_exactly_if_the_draw_would_have_reached_it():
    rounds = rounds_of([None] * 1000)
    by_lot = rounds.table.iloc[np.argsort(lots(rounds.table["key"], 0))].assign(label="a")
    rounds.add(by_lot[::2].assign(pick="chosen"))
    assert not rounds.random_sample(0).any()
    rounds.add(by_lot[1:200:2].assign(pick="random"))
    is_sampled = rounds.random_sample(0)[by_lot.index]
    assert is_sampled[:200].all()
    assert not is_sampled[200:].any()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a,b\n1,2\n", "text"),
        ("text,label\nx,y\n".encode("utf-16"), "CSV UTF-8"),
        (b"text,label\nz\xe9,a\n", "damaged"),
    ],
)
def test_a_bad_sheet_is_refused(tmp_path, content, message):
    (tmp_path / "s.csv").write_bytes(content)
    with pytest.raises(ValueError, match=message):
        rounds_of(["a", "b"]).add(tmp_path / "s.csv")


def test_choosing_most_rows_does_not_grow_the_sample():
    rounds = rounds_of([None] * 600)
    by_lot = rounds.table.iloc[np.argsort(lots(rounds.table["key"], 0))].assign(label="a")
    rounds.add_all([by_lot[:100].assign(pick="random"), by_lot[100:500].assign(pick="chosen")])
    assert rounds.random_sample(0).sum() == 100


@pytest.mark.parametrize("cells", [["a; b", "None", "a", "b"], ["a; b;", "none;", "a", "b;"]])
def test_none_is_no_label(cells):
    rounds = rounds_of([None] * 4)
    rounds.add(rounds.table[["text"]].assign(label=cells))
    assert rounds.table["label"].tolist() == [("a", "b"), (), ("a",), ("b",)]


def test_another_tables_sheet_is_refused():
    sheet = random_sheet(rounds_of([None] * 3, ["x", "y", "z"]).table, 0).assign(label="a")
    with pytest.raises(ValueError, match="drawn from another table"):
        rounds_of(["a", "b"]).add(sheet)


def test_measurements_from_a_blank_column(truth, capsys):
    with pytest.raises(SystemExit, match=r"Label some\. To begin"):
        main([*FIT, "--label", "", "--numeric"])
    read("m-report/to_label.csv").assign(label=np.arange(100) % 5).to_csv("s.csv", index=False)
    main([*FIT, "--label", "", "--numeric", "--add", "s.csv", "--folds", "0"])
    assert "read as measurements, from 0 to 4" in capsys.readouterr().out


def test_a_target_is_for_the_label_that_is_rarer_among_unchosen_rows(planted, topics):
    texts, labels = planted.sample(600, seed=2)
    table = pd.DataFrame({"text": texts, "label": pd.Series(labels[:60] == 0, dtype=object)}, range(600))
    sheet = table[60:][labels[60:] == 0].assign(label="TRUE")
    outcome = fit_table(table, topics, add=sheet, target=Target("recall", 0.8))
    assert outcome.thresholds.index.tolist() == [True]


def test_measurements_go_round_too(planted, topics):
    texts, labels = planted.sample(300, seed=2)
    values = labels + np.random.default_rng(0).normal(0, 0.2, 300)
    table = pd.DataFrame({"text": texts, "label": pd.Series(values[:40])}, range(300))
    sheet = fit_table(table, topics, n_folds=0).to_label
    cells = [f"{value:.2f}".replace(".", ",") for value in values[sheet["row"] - 1]]
    outcome = fit_table(table, topics, add=sheet.assign(label=cells), n_folds=4)
    assert len(outcome.validation.rows) == 140
    [(name, _, low, high)] = outcome.shares.to_numpy()
    assert name == "mean"
    assert low < values.mean() < high < low + 0.3


def test_one_class_is_too_few_and_leaves_the_users_table_alone(truth):
    table = read_labelled("t.csv")
    table["label"] = table["label"].where(table["label"] == "sport", None)
    before = table.copy()
    with pytest.raises(NeedsLabels, match="only one class") as raised:
        fit_table(table)
    assert len(raised.value.sheet) == 100
    pd.testing.assert_frame_equal(table, before)
