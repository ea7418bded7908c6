import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors
import safetensors.numpy

from ldareg_core import LDARegClassifier, Tokenizer, Topics, load
from ldareg_core.predictor import load_linear
from ldareg_core.storage import read_model, write_model
from ldareg_core.workflow.predicting import predict_table

TEXTS = ["w1 w2 unknown", "", "w150 w399 own"]
LABELS = {
    "strings": lambda y: np.array(["007", "NA", "é", "-1"])[y],
    "booleans": lambda y: y < 2,
    "table": lambda y: pd.DataFrame({"a": y < 2, "b": y == 3}),
    "sets": lambda y: [{10, 20 + label} for label in y.tolist()],
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.ldareg"


@pytest.mark.parametrize("form", LABELS)
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"network": "lstm", "n_layers": 2},
        {"prior": "paper"},
        {"prior": "l2", "topics": None},
        {"terms": ()},
    ],
)
def test_a_loaded_classifier_predicts_identically(planted, topics, path, form, settings):
    texts, labels = planted.sample(40, seed=2)
    model = LDARegClassifier(topics, hidden_size=8, max_epochs=3, random_state=0).set_params(**settings)
    model.fit([f"{text} own" for text in texts], LABELS[form](labels)).save(path)
    loaded = load(path)
    assert np.array_equal(loaded.predict_proba(TEXTS), model.predict_proba(TEXTS))
    assert loaded.predict(TEXTS).tolist() == model.predict(TEXTS).tolist()
    assert loaded.get_params() == model.get_params()
    assert loaded.classes_.dtype == model.classes_.dtype
    assert loaded.history_.equals(model.history_)
    assert (loaded.prior_fit_, repr(loaded.coverage_)) == (model.prior_fit_, repr(model.coverage_))
    for name in ("theta_", "loadings_", "thresholds_"):
        assert np.array_equal(getattr(loaded, name), getattr(model, name))


def test_a_model_of_a_plain_table_keeps_its_columns_and_class_weights(path):
    table = pd.DataFrame({"p": [-1.0, 1, -2, 2], "q": [0.5, 0, 1, 0]})
    LDARegClassifier(prior="l2", max_epochs=1, class_weight={np.int64(1): 3}).fit(table, [0, 1, 0, 1]).save(
        path
    )
    assert load(path).class_weight == {1: 3}
    with pytest.raises(ValueError, match="feature names"):
        load(path).predict(table[["q", "p"]])


def test_topics_load_whole(topics, path):
    for each in (
        topics.rename({1: "<b>名</b>"}),
        Topics([[1, 2]], ["a", "b"], tokenizer=Tokenizer(False, ["x"])),
    ):
        each.save(path)
        assert load(path) == each


def test_a_custom_tokenizer_must_be_passed_again(path):
    Topics([[1, 2]], ["a-b", "c"], tokenizer=str.split).save(path)
    with pytest.raises(ValueError, match="custom tokenizer"):
        load(path)
    assert load(path, tokenizer=str.split).count_matrix(["a-b"]).sum() == 1


def test_the_file_is_safetensors_with_a_json_header(topics, path):
    topics.save(path)
    with safetensors.safe_open(path, "numpy") as file:
        assert (file.metadata()["format_version"], file.metadata()["kind"]) == ("2", "topics")
        assert tuple(json.loads(file.metadata()["description"])["vocabulary"]) == topics.vocabulary
        assert np.array_equal(file.get_tensor("phi"), topics.phi)


@pytest.mark.parametrize("kept", [0, 5, 100, -1])
def test_a_truncated_file_is_refused(topics, path, kept):
    topics.save(path)
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(ValueError, match="truncated"):
        load(path)


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ({"format_version": "3", "kind": "topics"}, "newer"),
        ({"format": "pt"}, "not an LDA-Reg"),
        ({"format_version": "1", "kind": "classifier", "description": "{}"}, "damaged"),
    ],
)
def test_other_files_are_refused(path, header, message):
    safetensors.numpy.save_file({"x": np.zeros(1)}, path, metadata=header)
    with pytest.raises(ValueError, match=message):
        load(path)


def test_an_interrupted_save_leaves_the_old_file_and_nothing_else(topics, path, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    topics.save(path)
    monkeypatch.setattr(os, "fsync", interrupt)
    with pytest.raises(KeyboardInterrupt):
        topics.chains[0].save(path)
    assert load(path) == topics
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("kind", ["topics", "classifier", "student"])
def test_a_stored_file_of_format_1_gives_what_it_gave(kind):
    folder, texts = Path(__file__).parent / "format_1", ["a b a c", "x y z z a", ""]
    model = load(folder / f"{kind}.ldareg", device="cpu")
    outputs = model.predict_proba(texts) if kind == "classifier" else model.transform(texts)
    np.testing.assert_allclose(outputs, json.loads((folder / "outputs.json").read_text())[kind], atol=1e-5)


ODD_SPELLINGS = "İstanbul don´t hy\u00adphen"


@pytest.mark.parametrize("name", ["topics", "classifier", "student", "no_topics"])
def test_a_model_keeps_the_tokenization_that_it_was_trained_with(name, path):
    def tokenizer(model):
        return (
            model.trained_.tokenizer
            if hasattr(model, "trained_")
            else getattr(model, "topics", model).tokenizer
        )

    load(Path(__file__).parent / f"format_1/{name}.ldareg", tokenizer=Tokenizer()).save(path)
    assert tokenizer(load(path))(ODD_SPELLINGS) == ["i\u0307stanbul", "don", "t", "hy", "phen"]
    assert Tokenizer()(ODD_SPELLINGS) == ["istanbul", "don't", "hyphen"]


def test_a_stored_classifier_without_topics_gives_what_it_gave():
    folder = Path(__file__).parent / "format_1"
    outputs = load(folder / "no_topics.ldareg").predict_proba([ODD_SPELLINGS, "plain"])
    np.testing.assert_allclose(
        outputs, json.loads((folder / "outputs.json").read_text())["no_topics"], atol=1e-5
    )


def test_a_model_replaces_only_a_model_or_an_empty_file(topics, path):
    path.touch()
    topics.save(path)
    topics.save(path)
    path.chmod(0o444)
    with pytest.raises(PermissionError, match="read-only"):
        topics.chains[0].save(path)
    assert load(path) == topics
    path.unlink()
    for content in (b"text,label", safetensors.numpy.save({"x": np.zeros(1)}, metadata={"format": "pt"})):
        path.write_bytes(content)
        with pytest.raises(FileExistsError, match="not a model"):
            topics.save(path)
        assert path.read_bytes() == content


@pytest.mark.parametrize("form", ["floors", "half", "plain"])
def test_large_tables_are_packed_without_loss(path, form):
    rng = np.random.default_rng(0)
    array = rng.normal(size=(37, 301))
    if form == "floors":
        array = np.maximum(array, rng.uniform(1, 2, (37, 1)))
    else:
        array = array.astype(np.float16 if form == "half" else np.float32).astype(np.float32)
    write_model(path, "topics", {}, {"a:b": array})
    [(name, read)] = read_model(path)[2].items()
    assert (name, read.dtype, read.tobytes()) == ("a:b", array.dtype, array.tobytes())
    assert path.stat().st_size < array.nbytes * {"floors": 0.2, "half": 0.52, "plain": 1.02}[form]


def test_the_command_reads_a_default_model_without_its_topics_and_predicts_the_same(planted, topics, path):
    model = LDARegClassifier(topics).fit(*planted.sample(40, seed=2)).set_threshold(1, 0.01)
    model.save(path)
    pd.testing.assert_frame_equal(
        predict_table(load_linear(path), TEXTS), predict_table(model, TEXTS), atol=1e-5
    )
    assert load_linear(Path(__file__).parent / "format_1/classifier.ldareg") is None
