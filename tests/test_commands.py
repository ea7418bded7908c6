import io
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import precision_score, recall_score

from ldareg_core import LDARegClassifier, fit_topics, load, memory, storage
from ldareg_core.cli import main
from ldareg_core.workflow import predicting
from ldareg_core.workflow.fitting import Target, fit_table
from ldareg_core.workflow.folds import Refitter
from ldareg_core.workflow.holding_out import OURS

SMALL = ["--hidden-size", "8", "--folds", "2"]
NAMES = np.array(["-1", "+1", "007", "=<b>x"])


def read(source):
    return pd.read_csv(
        io.StringIO(source) if isinstance(source, str) else source, dtype=str, keep_default_na=False
    )


@pytest.fixture(scope="module")
def folder(tmp_path_factory, planted):
    """One spreadsheet with 120 labels, the first of them wrong, and a model of it."""
    folder = tmp_path_factory.mktemp("fit")
    texts, labels = planted.sample(700, seed=4, length=20, purity=0.9)
    table = pd.DataFrame(
        {
            "key": [f"{n:04}" for n in range(700)],
            "text": texts,
            "label": NAMES[labels],
            "truth": NAMES[labels],
        }
    )
    table.loc[120:, "label"], table.loc[0, "label"] = "", NAMES[(labels[0] + 1) % 4]
    table.loc[[1, 200], "text"], table.loc[201, "text"] = "", "=HYPERLINK(1) <script>"
    table.to_csv(folder / "t.csv", index=False)
    command = ["fit", "t.csv", "--id", "key", "--output", "m.ldareg", "--n-topics", "6", *SMALL]
    done = subprocess.run(
        [sys.executable, "-m", "ldareg_core.cli", *command], cwd=folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    (folder / "out.txt").write_text(done.stdout)
    (folder / "err.txt").write_text(done.stderr)
    return folder


def test_fit_prints_its_scores_and_keeps_progress_apart(folder):
    printed = (folder / "out.txt").read_text()
    for part in (
        "120 labelled, 580 with no label, 2 with no text",
        "TF-IDF",
        "precision",
        "AUC points (95% interval",
    ):
        assert part in printed
    assert "Cross-validating" in (folder / "err.txt").read_text()
    assert "Cross-validating" not in printed
    assert "nan" not in load(folder / "m.ldareg").vocabulary_


def test_one_spreadsheet_gives_predictions_texts_to_label_and_mislabels(folder):
    table, report = read(folder / "t.csv"), folder / "m-report"
    predictions, to_label = read(report / "predictions.csv"), read(report / "to_label.csv")
    assert predictions["id"].tolist() == table["key"][120:].tolist()
    assert set(predictions["label"]) == {"-1", "+1", "007", "'=<b>x", ""}
    assert predictions.query("label == ''")["note"].tolist() == ["no text", "no known word"]
    assert np.mean(predictions["label"].str.lstrip("'").to_numpy() == table["truth"][120:].to_numpy()) > 0.95
    assert predictions["text"][81].startswith("'=HYPERLINK")
    assert read(report / "mislabels.csv")["id"][0] == "0000"
    confidence = predictions.set_index("id").filter(like="p_").astype(float).max(axis=1)
    assert confidence[to_label.query("pick == 'chosen'")["id"]].mean() < confidence.quantile(0.2)
    assert "0200" not in set(to_label["id"])  # the empty text
    page = (report / "report.html").read_text(encoding="utf-8")
    assert "The topics behind each label" in page
    assert "<b>" not in page


def test_predict_gives_a_row_per_row_whatever_the_batches(folder, capsys, monkeypatch):
    command = ["predict", str(folder / "m.ldareg"), str(folder / "t.csv"), "--id", "key", "--top-topics", "2"]
    main(command)
    whole = capsys.readouterr()
    table = read(whole.out)
    assert list(table) == [
        "id",
        "label",
        "p_+1",
        "p_-1",
        "p_007",
        "p_=<b>x",
        "topic_1",
        "topic_2",
        "reason",
        "note",
    ]
    assert table["id"].tolist() == read(folder / "t.csv")["key"].tolist()
    assert table["topic_1"][2]
    assert not table["topic_1"][1]
    assert "2 rows have no text" in whole.err
    monkeypatch.setattr(predicting, "_ROWS_AT_A_TIME", 77)
    main([*command, "--output", str(folder / "p.csv")])
    pd.testing.assert_frame_equal(
        pd.read_csv(folder / "p.csv"), pd.read_csv(io.StringIO(whole.out)), atol=1e-5
    )


@pytest.mark.parametrize(
    ("name", "content", "n_rows"),
    [
        ("a.txt", "w1 w2\n\nw3, w4\n", 3),
        ("a.csv", "text\n", 0),
        ("b.txt", "id\ttext\n1\tw1\n", 1),
        ("c.txt", "text,id\nw1,1\n", 1),
        ("c.txt", "TY  - JOUR\nTI  - w1\nAB  - w2\nER  - \n", 1),
        ("c.txt", "w1, w2\nw3, w4\n", 2),
        ("c.txt", "", 0),
        ("b.csv", 'text\nw1\n""\nNA\n', 3),
    ],
)
def test_predict_takes_lines_and_single_columns(folder, capsys, name, content, n_rows):
    (folder / name).write_text(content)
    main(["predict", str(folder / "m.ldareg"), str(folder / name), "--top-topics", "1"])
    assert len(read(capsys.readouterr().out)) == n_rows


def test_a_text_with_no_known_word_gets_a_note_and_no_label(folder, capsys):
    (folder / "spanish.txt").write_text("¡hola mundo!\nhola w1\n\n")
    main(["predict", str(folder / "m.ldareg"), str(folder / "spanish.txt")])
    printed = capsys.readouterr()
    assert read(printed.out)[["label", "note"]].to_numpy().tolist() == [
        ["", "no known word"],
        ["-1", ""],
        ["", "no text"],
    ]
    assert "1 rows have no known word" in printed.err


@pytest.mark.parametrize(
    "change",
    [
        lambda path: path.write_text("code,meaning\n1,billing\n"),
        lambda path: path.write_bytes(b"PK\x03\x04\xff a document"),
        lambda path: path.write_text(path.read_text().replace("\n", ",checked\n")),
        lambda path: path.write_text(path.read_text().replace("\n007,", "\n-1,", 1)),
        lambda path: path.chmod(0o444),
        lambda path: next(path.parent.glob(".*")).unlink(),
    ],
)
def test_predict_replaces_only_its_own_unchanged_output(folder, tmp_path, change):
    command = [
        "predict",
        str(folder / "m.ldareg"),
        str(folder / "t.csv"),
        "--output",
        str(tmp_path / "p.csv"),
    ]
    main([*command, "--id", "key"])
    main(command)
    assert "id" not in read(tmp_path / "p.csv")
    change(tmp_path / "p.csv")
    before = (tmp_path / "p.csv").read_bytes()
    with pytest.raises(SystemExit, match="left alone"):
        main([*command, "--id", "key"])
    assert (tmp_path / "p.csv").read_bytes() == before


def test_predict_takes_a_folder_of_documents_and_names_each(folder, tmp_path, capsys):
    for name in "ab":
        (tmp_path / f"{name}.txt").write_text("w1\nw2")
    main(["predict", str(folder / "m.ldareg"), str(tmp_path)])
    assert read(capsys.readouterr().out)["id"].tolist() == ["a.txt", "b.txt"]


@pytest.mark.parametrize("groups", [lambda labels: labels, lambda labels: np.arange(60) % 3])
def test_a_few_groups_give_a_model_and_no_interval(planted, topics, groups):
    texts, labels = planted.sample(60, seed=2)
    table = pd.DataFrame({"text": texts, "label": labels % 3, "group": groups(labels % 3)})
    assert "3 groups are too few" in repr(fit_table(table, topics, hidden_size=4, max_epochs=2))


@pytest.mark.parametrize("problem", [KeyboardInterrupt, OSError])
def test_a_failure_leaves_the_earlier_output_whole(folder, tmp_path, monkeypatch, problem):
    def fail(_):
        raise problem

    (tmp_path / "m").write_bytes((folder / "m.ldareg").read_bytes())
    main(
        [
            "predict",
            str(tmp_path / "m"),
            str(folder / "t.csv"),
            "--id",
            "key",
            "--output",
            str(tmp_path / "p.csv"),
        ]
    )
    before = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
    monkeypatch.setattr(storage.os, "fsync", fail)
    for command in (
        ["predict", tmp_path / "m", folder / "t.csv", "--output", tmp_path / "p.csv"],
        [
            "fit",
            folder / "t.csv",
            "--topics",
            tmp_path / "m",
            "--output",
            tmp_path / "m",
            *SMALL,
            "--folds",
            "0",
        ],
    ):
        with pytest.raises(SystemExit):
            main(list(map(str, command)))
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_second_fit_takes_saved_topics_and_leaves_the_first_report(folder, topics, capsys):
    topics.save(folder / "topics")
    (edited := folder / "again-report").mkdir()
    main(
        [
            "fit",
            str(folder / "t.csv"),
            "--corpus",
            str(folder / "topics"),
            "--output",
            str(folder / "again"),
            *SMALL,
            "--folds",
            "0",
        ]
    )
    assert load(folder / "again").topics == topics
    assert not any(edited.iterdir())
    assert (folder / "again-report-2/report.html").is_file()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit one.csv --output x", "only one class"),
        ("fit t.csv --corpus empty.txt --output x", "corpus is empty"),
        ("fit t.csv --corpus other.txt --output x", "shares no word"),
        ("fit t.csv --corpus nowhere --output x", "no file or folder"),
        ("fit t.csv --output t.csv", "not a model"),
        ("fit t.csv --output t.csv/x", "Cannot write"),
        ("fit t.csv --output x --precision 0.9", "--positive"),
        ("fit t.csv --output x --precision 90 --positive 007", "at most at 1"),
        ("fit t.csv --output x --hidden-size 0", "hidden_size"),
        (
            "fit t.csv --output x --topics m.ldareg --prior l2 --hidden-size 99999999",
            "GB are free.*hidden_size",
        ),
        ("fit t.csv --output notes.ldareg", "not a model"),
        ("fit t.csv --output saved-topics", "left alone"),
        ("predict m.ldareg tabs.txt", "no column 'text'. Its first row is: 'id', 'answer'"),
        ("predict cut.ldareg t.csv", "truncated"),
        ("predict m.ldareg t.csv --output t.csv", "left alone"),
        ("predict m.ldareg t.csv --output one.csv", "left alone"),
        ("predict m.ldareg t.csv --text body", "no column 'body'"),
    ],
)
def test_a_mistake_prints_one_line(folder, topics, monkeypatch, capsys, command, message):
    monkeypatch.chdir(folder)
    Path("one.csv").write_text("text,label\na,x\nb, X\n")
    Path("notes.ldareg").write_text("mine")
    Path("tabs.txt").write_text("id\tanswer\n1\tw1 w2\n2\tw3\n")
    topics.save("saved-topics")
    Path("empty.txt").write_text("\n")
    Path("other.txt").write_text("unrelated words\nonly these\n")
    Path("cut.ldareg").write_bytes(Path("m.ldareg").read_bytes()[:-9])
    with pytest.raises(SystemExit, match=message) as caught:
        main(command.split())
    assert "\n" not in caught.value.code
    assert not capsys.readouterr().out
    assert not Path("x").exists()


def test_a_wrong_option_prints_one_line(capsys):
    with pytest.raises(SystemExit):
        main(["fit", "t.csv"])
    assert capsys.readouterr().err.count("\n") == 1


def test_a_corpus_too_large_for_memory_is_refused(corpus, monkeypatch):
    monkeypatch.setattr(memory, "_ALWAYS_FITS", 0)
    monkeypatch.setattr(memory, "available_bytes", lambda: 10**6)
    with pytest.raises(MemoryError, match="--max-documents"):
        fit_topics(corpus)
    with pytest.raises(MemoryError, match="--max-words"):
        fit_topics(corpus[:99])


def test_duplicates_and_groups_stay_in_one_fold(planted, topics, monkeypatch):
    texts, labels = planted.sample(90, seed=2)
    table = pd.DataFrame({"text": [*texts, *map(str.upper, texts[:5])], "label": [*labels, *labels[:5]]})
    table["group"] = [f"{'gG'[n % 2]}{n // 3}" for n in range(95)]
    splits, predict = [], Refitter.predict
    monkeypatch.setattr(
        Refitter, "predict", lambda self, some, *a: splits.extend(some) or predict(self, some, *a)
    )
    outcome = fit_table(table, topics, n_folds=3, hidden_size=4, max_epochs=2)
    assert sorted(outcome.validation.rows % 90) == list(range(90))  # one copy of each
    assert len(splits) >= 6
    for trained, scored in splits:
        for column in (table["text"].str.lower(), table["group"].str.lower()):
            assert not set(column[trained]) & set(column[scored])


@pytest.mark.parametrize(("measure", "metric"), [("precision", precision_score), ("recall", recall_score)])
def test_a_saved_threshold_reaches_its_target_on_new_texts(planted, topics, tmp_path, measure, metric):
    (texts, labels), (new, truth) = (planted.sample(n, seed=n, length=4, purity=0.5) for n in (1200, 3000))
    table = pd.DataFrame({"text": texts, "label": np.where(labels == 0, "rare", "usual")})
    outcome = fit_table(table, topics, target=Target(measure, 0.88), n_folds=3, hidden_size=8)
    outcome.classifier.save(tmp_path / "m")
    model = load(tmp_path / "m")
    plain = model.predict_proba(new)[:, 0] > 0.5
    assert metric(truth == 0, model.predict(new) == "rare") > 0.88 > metric(truth == 0, plain)
    assert outcome.thresholds.loc["rare", measure] >= 0.88

    seen = outcome.validation
    assert seen.verdict().startswith("The corpus helped")
    ours = seen.predicted[OURS]
    worse = replace(seen, predicted=seen.predicted | {OURS: ours.take(slice(None, None, -1))})
    assert worse.verdict().startswith("The corpus hurt")
    same = replace(seen, predicted=dict.fromkeys(seen.predicted, ours))
    assert same.verdict().startswith("Cannot tell")


@pytest.mark.parametrize("is_multilabel", [False, True])
def test_chinese_with_a_class_of_one_example_does_not_crash(is_multilabel):
    rng, characters = np.random.default_rng(0), {"好": "好棒喜欢美妙", "差": "差烂讨厌糟糕"}
    labels = ["好", "差"] * 20
    texts = ["".join(rng.choice(list(characters[label] + "的电影"), 9)) for label in labels]
    labels = [(label,) for label in labels] + [("好", "怪")] if is_multilabel else [*labels, "怪"]
    outcome = fit_table(pd.DataFrame({"text": [*texts, "奇怪"], "label": labels}), n_folds=2, hidden_size=8)
    assert outcome.validation.per_class()["recall"][["好", "差"]].min() > 0.8
    assert "好" in outcome.classifier.vocabulary_


def test_a_handful_of_labels_gives_a_model_and_says_that_it_is_not_validated():
    outcome = fit_table(
        pd.DataFrame({"text": ["good film", "bad film", "good"], "label": ["x", "y", None]}), hidden_size=4
    )
    assert "Not cross-validated" in repr(outcome)
    assert outcome.predictions["label"].tolist() == ["x"]


def test_a_threshold_on_one_of_many_classes_leaves_the_rest_to_the_likeliest(planted, topics):
    texts, labels = planted.sample(80, seed=2)
    model = LDARegClassifier(topics, hidden_size=8, random_state=0).fit(texts, labels).set_threshold(2, 1.0)
    assert (
        model.predict(texts) == np.array([0, 1, 3])[model.predict_proba(texts)[:, [0, 1, 3]].argmax(1)]
    ).all()
    assert set(model.set_threshold(1, 0.0).predict(texts)) == {1}


def test_init_copies_everything_and_keeps_what_the_user_changed(tmp_path, capsys):
    main(["init", str(tmp_path)])
    root = Path(__file__).parents[1]
    for pattern in ("notebooks/*.ipynb", "notebooks/tutorials/*.ipynb", "params/*"):
        assert {path.name for path in tmp_path.glob(pattern)} == {path.name for path in root.glob(pattern)}
    (changed := tmp_path / "notebooks/index.ipynb").write_text("mine")
    main(["init", str(tmp_path)])
    assert changed.read_text() == "mine"
    assert "Kept your own index.ipynb" in capsys.readouterr().err
