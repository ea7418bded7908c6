"""The labelling explorer, without a browser."""

import numpy as np
import pandas as pd
import pytest
from conftest import SUBJECTS

from ldareg_core import LDARegClassifier
from ldareg_core.labelling.learner import Learner
from ldareg_core.text.labels import Labels
from ldareg_core.views.explorers import LabellingExplorer
from ldareg_core.workflow.fitting import fit_table


@pytest.fixture(scope="module")
def data(planted):
    texts, labels = planted.sample(400, seed=6, purity=0.6)
    return texts, SUBJECTS[labels]


def press(explorer, keys):
    explorer.keys.value += keys


def answer(explorer, truth, n_times):
    for _ in range(n_times):
        label = truth[explorer.session.question.at]
        shown = [b for b in explorer.buttons if b.layout.display != "none" and f": {label}" in b.description]
        if shown:
            press(explorer, shown[0].description[0])
        else:
            explorer.other.value = label
        assert explorer.problem.value == ""


def test_from_no_labels_to_a_fit(data, topics, tmp_path):
    texts, truth = data
    explorer = LabellingExplorer(texts, tmp_path / "a.csv", topics=topics)
    assert not (tmp_path / "a.csv").exists()
    answer(explorer, truth, 6)
    assert len(explorer.session.coach.classes) >= 3  # the first texts are diverse
    answer(explorer, truth, 54)
    assert "<svg" in explorer.page.value
    saved = pd.read_csv(tmp_path / "a.csv")
    assert saved["label"].tolist() == truth[saved["row"] - 1].tolist()
    assert saved["pick"].tolist() == [*["chosen"] * 4, "random"] * 12
    outcome = fit_table(pd.DataFrame({"text": texts, "label": None}), topics, add=tmp_path / "a.csv")
    assert (outcome.predictions["label"] == truth[outcome.predictions["row"] - 1]).mean() > 0.85
    assert "labels of random rows" in repr(outcome)


def test_undo_and_skip_outlive_the_kernel(data, topics, tmp_path):
    texts, path = [f'{text} é "{n}"\n=' for n, text in enumerate(data[0])], tmp_path / "a.csv"
    first = LabellingExplorer(texts, path, topics=topics, labels=["yes", "yes, no"])
    press(first, "12x")
    two, skipped = path.read_bytes(), first.session.question
    press(first, "s1")
    second = LabellingExplorer(texts, path, topics=topics)
    assert second.session.labels == first.session.labels
    assert second.session.question != skipped
    second.undo.click()
    press(second, "U")
    assert (path.read_bytes(), second.session.question, len(second.session.labels)) == (two, skipped, 2)
    press(first, "1")
    assert "changed from elsewhere" in first.problem.value
    assert path.read_bytes() == two


def test_a_random_row_shows_no_guess(data, topics, tmp_path):
    table = pd.DataFrame({"text": data[0], "label": pd.Series(data[1][:20])}, range(400))
    explorer = LabellingExplorer(table, tmp_path / "a.csv", topics=topics)
    assert "%" in explorer.buttons[0].description
    press(explorer, "1111")
    assert "drawn at random" in explorer.text.value
    assert "%" not in explorer.buttons[0].description


@pytest.mark.parametrize("typed", ["a|b", "a|c", "A, b", "c,a", "c, d"])
def test_a_typed_label_that_would_read_as_several_is_refused(data, topics, tmp_path, typed):
    explorer = LabellingExplorer(data[0], tmp_path / "a.csv", topics=topics, labels=["a", "b"])
    explorer.other.value = typed
    assert "at a time" in explorer.problem.value
    explorer.other.value = "law and order"
    assert list(explorer.session.labels.values()) == ["law and order"]


def test_several_labels_are_ticked(data, topics, tmp_path):
    explorer = LabellingExplorer(data[0], tmp_path / "a.csv", topics=topics, labels=["a", "b"], several=True)
    press(explorer, "1  212 ")
    explorer.other.value = "x; y"
    assert "semicolon" in explorer.problem.value
    again = LabellingExplorer(data[0], tmp_path / "a.csv", topics=topics)
    assert list(again.session.labels.values()) == [("a",), (), ("a",)]
    again.other.value = "new"
    press(again, "1 ")
    assert list(again.session.labels.values())[-1] == ("a", "new")


def test_with_many_labels_the_keys_go_to_the_likeliest(data, topics, tmp_path):
    labels = [f"{label} {n % 3}" for n, label in enumerate(data[1][:120])]
    table = pd.DataFrame({"text": data[0], "label": pd.Series(labels)}, range(400))
    explorer = LabellingExplorer(table, tmp_path / "a.csv", topics=topics)
    coach, at = explorer.session.coach, explorer.session.question.at
    assert explorer.buttons[0].description.startswith(f"1: {coach.classes[coach.probabilities[at].argmax()]}")
    explorer.other.value = " SPORT  2"
    assert (explorer.session.labels[at], len(coach.classes)) == ("sport 2", 12)
    press(explorer, "sss")
    assert explorer.session.question.pick == "random"
    assert explorer.buttons[0].description == f"1: {pd.Series([*labels, 'sport 2']).value_counts().index[0]}"


def test_screening_starts_from_a_name_and_stops(data, corpus, topics, encoder, tmp_path):
    texts, truth = data[0][:120], np.where(data[1] == "sport", "sport", "music")
    topics = topics.with_encoder(corpus[:50], encoder)
    explorer = LabellingExplorer(
        texts, tmp_path / "a.csv", topics=topics, labels=["music", "sport"], screen="sport"
    )
    answer(explorer, truth, 10)
    assert list(explorer.session.labels.values()).count("sport") >= 8
    while "You may stop" not in explorer.page.value:
        answer(explorer, truth, 1)
    assert explorer.session.question is not None
    assert list(explorer.session.labels.values()).count("sport") >= 0.95 * (truth[:120] == "sport").sum()


def test_the_last_text_ends_it(topics, tmp_path):
    explorer = LabellingExplorer(
        ["w1", "w1", "", "unknown"], tmp_path / "a.csv", topics=topics, labels=["a", "b"]
    )
    press(explorer, "1212")
    assert "Every text has been labelled" in explorer.text.value
    assert len(explorer.session.labels) == 3


def test_another_file_is_left_alone(data, topics, tmp_path):
    (tmp_path / "t.csv").write_text("text,label\nmine,a\n")
    with pytest.raises(FileExistsError, match="left alone"):
        LabellingExplorer(data[0], tmp_path / "t.csv", topics=topics)
    with pytest.raises(ValueError, match="measurements"):
        LabellingExplorer(pd.DataFrame({"text": ["a"], "label": [0.5]}), tmp_path / "a.csv")


def test_what_cannot_be_meant_is_refused(data, topics, tmp_path):
    table = pd.DataFrame({"text": data[0], "label": pd.Series([True, False], dtype=object)}, range(400))
    explorer = LabellingExplorer(table, tmp_path / "a.csv", topics=topics)
    explorer.other.value = "no"
    assert "not like them" in explorer.problem.value
    press(explorer, "2")
    with pytest.raises(ValueError, match="another table"):
        LabellingExplorer(["w1", "w2"], tmp_path / "a.csv", topics=topics)
    with pytest.raises(ValueError, match="none of the labels"):
        LabellingExplorer(table, tmp_path / "a.csv", topics=topics, screen="tru")


def test_the_quick_learner_agrees_with_the_default_model(data, topics):
    (texts, truth), rows = data, np.arange(100)
    coding = Labels.fit(truth)
    learner, indicator = Learner(texts, topics), coding.indicator(truth[rows])
    for count in range(90, 101):
        quick = learner.probabilities(coding, rows[:count], indicator[:count])
    from_nothing = learner.probabilities(coding, rows[::-1].copy(), indicator[::-1].copy())
    assert np.abs(quick - from_nothing).max() < 0.01
    full = LDARegClassifier(topics, random_state=0).fit(texts[:100], truth[:100]).predict_proba(texts)
    assert (quick.argmax(axis=1) == full.argmax(axis=1)).mean() > 0.95
    assert np.abs(quick - full).mean() < 0.05
