"""A sentence encoder as teacher, label names and codebooks. The encoder is a tiny one in a local folder."""

import json
import pickle
import re
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from conftest import SUBJECTS, USERS_ENVIRONMENT, needs_cuda
from numpy.testing import assert_allclose
from scipy import optimize, sparse, special
from sklearn.metrics import log_loss

from ldareg_core import LDARegClassifier, LDARegRegressor, fit_topics, load, read_codebook
from ldareg_core.cli import main
from ldareg_core.encoders import choice
from ldareg_core.encoders.encoder import Encoder, open_encoder
from ldareg_core.nn import newton
from ldareg_core.nn.design import Dual, Named, Names, Primal
from ldareg_core.nn.likelihoods import Sigmoids, Softmax, Targets
from ldareg_core.predictor import load_linear
from ldareg_core.priors import teacher
from ldareg_core.text import sample
from ldareg_core.workflow.fitting import fit_table


@pytest.fixture(scope="module")
def small(planted):
    """Too little text to learn from which words go together."""
    return planted.sample(150, seed=5, length=3)[0]


@pytest.fixture(scope="module")
def plain(small):
    return fit_topics(small, progress=False, random_state=0)


@pytest.fixture(scope="module")
def taught(plain, small, encoder):
    return plain.with_encoder(small, encoder)


@pytest.fixture(scope="module")
def test(planted):
    return planted.sample(400, seed=3, length=4, purity=1)


@pytest.fixture
def encoded(monkeypatch):
    """Every piece of text that reaches an encoder's network."""
    seen, forward = [], Encoder.forward
    monkeypatch.setattr(Encoder, "forward", lambda self, pieces: seen.extend(pieces) or forward(self, pieces))
    return seen


def few(planted, n=24):
    return planted.sample(n, seed=2, length=3, purity=1)


def fit(topics, texts, labels, **settings):
    return LDARegClassifier(topics, random_state=0, **settings).fit(texts, labels)


@pytest.mark.parametrize("target", [lambda y: y, lambda y: y < 2, lambda y: np.c_[y < 2, y % 2].astype(int)])
def test_the_student_gains_from_the_encoder_and_predicts_without_it(
    planted, plain, taught, test, encoded, tmp_path, target
):
    texts, labels = few(planted)
    without, student = (fit(topics, texts, target(labels)) for topics in (plain, taught))
    encoded.clear()
    errors = [1 - each.score(test[0], target(test[1])) for each in (student, without)]
    assert errors[0] < errors[1] / 2
    student.save(tmp_path / "model")
    loaded, quick = load(tmp_path / "model"), load_linear(tmp_path / "model")
    assert (loaded.encoder_, loaded.topics.encoder) == (taught.encoder, None)
    assert_allclose(
        quick.outputs(quick.read(test[0])).squeeze(), student.decision_function(test[0]), atol=1e-4
    )
    lifts = np.diff(loaded.trained_.logits(loaded.encode(["", test[0][0]]))[:, -1])
    assert loaded.explain(test[0][:1], label=loaded.classes_[-1])["contribution"].sum() == pytest.approx(
        lifts[0], abs=1e-4
    )
    assert not encoded


def test_numbers_gain_too(planted, plain, taught, test):
    texts, labels = few(planted, 40)
    without, student = (LDARegRegressor(each).fit(texts, labels * 1.5) for each in (plain, taught))
    assert student.score(test[0], test[1] * 1.5) > without.score(test[0], test[1] * 1.5) + 0.05


def test_weights_groups_and_validation_data_go_with_an_encoder(planted, taught, test):
    (texts, labels), model = few(planted, 40), LDARegClassifier(taught, class_weight="balanced")
    wrong = np.r_[labels[:30], (labels[30:] + 1) % 4]
    model.fit(iter(texts), SUBJECTS[wrong], np.arange(40) < 30, groups=np.arange(40) // 2)
    assert model.score(test[0], SUBJECTS[test[1]]) > 0.85
    model.fit([text.split() for text in texts[:30]], labels[:30], validation_data=(texts[30:], labels[30:]))
    assert model.score(*test) > 0.85


def test_a_word_that_only_the_encoder_knows_counts(planted, taught):
    assert fit(taught, *few(planted)).predict(["goal"]).tolist() == [0]


def test_a_useless_encoder_does_no_harm(planted, topics, corpus, encoder):
    def scrambled(texts):
        return [re.sub(r"\d+", lambda number: str(int(number[0]) * 7 % 400), text) for text in texts]

    own, (texts, labels), (new, truth) = scrambled(corpus), planted.sample(100, 2), planted.sample(500, 3)
    plain = fit_topics(own, 4, progress=False, random_state=0)
    without, with_it = (
        fit(each, scrambled(texts), labels) for each in (plain, plain.with_encoder(own, encoder))
    )
    assert with_it.score(scrambled(new), truth) >= without.score(scrambled(new), truth) - 0.01
    assert with_it.prior_fit_.shares["encoder's texts"] < 0.1


def test_telling_names_help_and_meaningless_ones_change_nothing(planted, taught, test):
    texts, labels = planted.sample(12, seed=4, length=1, purity=1)
    numbered, named = (fit(taught, texts, each) for each in (labels, SUBJECTS[labels]))
    assert log_loss(SUBJECTS[test[1]], named.predict_proba(test[0])) < 0.96 * log_loss(
        test[1], numbered.predict_proba(test[0])
    )
    texts, labels = few(planted)
    unnamed = fit(taught, texts, labels).predict_proba(test[0])
    for names in (list("0123"), list("abcd"), sorted(SUBJECTS)):  # the last are in the wrong order
        assert_allclose(
            fit(taught, texts, np.array(names)[labels]).predict_proba(test[0]), unnamed, atol=1e-6
        )


def test_a_codebook_gives_a_class_with_no_example_and_a_model_with_no_label(planted, taught, test, tmp_path):
    (texts, labels), codebook = few(planted, 40), dict(enumerate(SUBJECTS))
    lacking = fit(taught, np.array(texts)[labels < 3], labels[labels < 3], codebook=codebook)
    assert np.mean(lacking.predict(test[0])[test[1] == 3] == 3) > 0.5
    (first := fit(taught, [], [], codebook=codebook)).save(tmp_path / "model")
    assert first.score(*test) > 0.85
    assert load(tmp_path / "model").codebook == codebook


def test_a_codebook_works_by_its_words_with_no_encoder(topics, test):
    codebook = {n: f"w{n}01 w{n}02 w{n}03".replace("w00", "w") for n in range(4)}
    assert fit(topics, [], [], codebook=codebook).score(*test) > 0.9
    assert fit(topics, [["w1"], ["w105"]], [0, 1], codebook=codebook).score(*test) > 0.9


@pytest.mark.parametrize(
    ("codebook", "labels", "message"),
    [
        (["a"], [0, 1], "is a dict"),
        ({2: " "}, [0, 1], "needs a description of the label 2"),
        ({"a": "b"}, [0, 1], "mix strings and numbers"),
        ({2: "b"}, np.eye(2), "no column for the codebook's 2"),
    ],
)
def test_a_wrong_codebook_is_refused(topics, codebook, labels, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fit(topics, ["w1", "w2"], labels, codebook=codebook)


@pytest.mark.parametrize(
    "content",
    [
        "label,description\nSport,Games\n1,One\n",
        "Our codes\n\nDescription;LABEL;note\nGames;sport ;x\nOne;1.0;\n;;\n",
        "Our codes,\ncode,meaning\nSport,Games\n1,One\n",
        "Sport\tGames\n1\tOne\n",
    ],
)
def test_a_codebook_is_read_as_people_save_it(tmp_path, content):
    (tmp_path / "c.csv").write_text(content)
    assert read_codebook(tmp_path / "c.csv", ["Sport", ("1",), None]) == {"Sport": "Games", "1": "One"}


def test_a_list_of_labels_is_a_codebook(tmp_path):
    (tmp_path / "c.txt").write_text("```\nsport\ntopic\n```\n")
    assert read_codebook(tmp_path / "c.txt") == {"sport": "", "topic": ""}


@pytest.mark.parametrize("likelihood", [Softmax(), Sigmoids()])
@pytest.mark.parametrize("form", ["dual", "primal"])
def test_the_mode_with_names_is_that_of_a_dense_optimiser(form, likelihood):
    rng, like = np.random.default_rng(0), torch.empty(0, dtype=torch.float64)
    x, scores, values = (
        rng.normal(size=(30, 4)),
        rng.normal(size=(30, 3)),
        np.eye(3)[rng.integers(3, size=30)],
    )
    names = Names(scores + values, np.corrcoef(rng.normal(size=(3, 5))))
    is_softmax, blocks = isinstance(likelihood, Softmax), {"x": x}
    inner = Dual(blocks, {"x": 1}, 0.2, like) if form == "dual" else Primal(blocks, {"x": 1}, like)
    design, targets = (
        Named(inner, names, is_softmax, like),
        Targets(torch.tensor(values), torch.ones(30, 1), likelihood),
    )
    mode = newton.find_mode(design, targets.to(like), like.new_zeros(3), tolerance=1e-9)
    weights, intercept = design.unscaled(mode.weights)

    root = (
        np.linalg.cholesky((np.eye(3) + names.likeness) / 2).T if is_softmax and form == "dual" else np.eye(3)
    )
    spread = inner._intercept_variance**0.5 if form == "dual" else 3

    def logits(w):
        return np.c_[x - x.mean(0), np.full(30, spread)] @ w[1:].reshape(5, 3) @ root + w[0] * names.scores

    def cost(w):
        total = special.logsumexp(logits(w), axis=1) if is_softmax else np.logaddexp(0, logits(w))
        return total.sum() - (values * logits(w)).sum() + w @ w / 2

    expected = logits(optimize.minimize(cost, np.zeros(16), tol=1e-9).x)
    assert_allclose(x @ weights["x"] + intercept + names.scores * weights["names"], expected, atol=2e-3)


def test_a_folds_student_is_the_ridge_regression_without_its_scored_texts():
    rng = np.random.default_rng(0)
    x, logits = rng.normal(size=(40, 6)).astype(np.float32), rng.normal(size=(40, 2))
    lesson = type("Lesson", (), {"practice": np.arange(40), "texts": list(map(str, range(40)))})
    weights, _ = teacher._Student({"words": sparse.csr_array(x)}, lesson).imitate(logits, [[], np.arange(10)])
    for column, rows in enumerate([slice(None), slice(10, None)]):
        centred, penalty = x[rows] - x[rows].mean(0), x.var(axis=0).sum() / teacher._STUDENT["words"]
        expected = np.linalg.solve(
            centred.T @ centred + penalty * np.eye(6), centred.T @ logits[rows, column]
        )
        assert_allclose(weights["words"][:, column], expected, atol=2e-3)


def test_a_folds_student_does_not_practise_on_its_scored_texts(planted, encoder, monkeypatch):
    texts, labels = planted.sample(100, seed=2, length=4)
    table = pd.DataFrame({"text": [*texts, texts[0]], "label": [*labels[:40], *[None] * 61]}, dtype=object)
    calls, imitate = [], teacher._Student.imitate
    monkeypatch.setattr(teacher._Student, "imitate", lambda *a: calls.append(a[2]) or imitate(*a))
    outcome = fit_table(table, encoder=encoder, n_folds=2)
    assert np.concatenate(calls[1]).tolist() == outcome.validation.rows.tolist()
    assert set(outcome.classifier.topics.sample).isdisjoint(texts[:40])
    assert "The corpus and the encoder helped" in repr(outcome)


def test_each_text_is_encoded_once_across_runs_and_is_not_stored(encoder, encoded, tmp_path, monkeypatch):
    monkeypatch.setenv("LDAREG_CACHE", str(tmp_path))
    first = open_encoder(encoder).encode(["w1 secret", "w2", "w1 secret"])
    assert_allclose(open_encoder(encoder).copy().encode(["w2", "w3", "w1 secret"])[[2, 0]], first[:2])
    assert sorted(encoded) == ["w1 secret", "w2", "w3"]
    assert b"secret" not in next(tmp_path.rglob("*.sqlite")).read_bytes()
    assert_allclose(
        first[1, :16], open_encoder(encoder).model.encode("w2", normalize_embeddings=True), atol=0.02
    )


def test_a_long_text_is_read_to_its_end(encoder, encoded):
    text = "w1 " * 100 + "w399"
    open_encoder(encoder).encode([text], remember=False)
    assert sorted(" ".join(encoded).split()) == text.split()
    assert max(len(piece.split()) for piece in encoded) <= 32
    with pytest.warns(UserWarning, match="32 evenly spread passages"):
        assert open_encoder(encoder).pieces(text * 20)[-1].endswith("w399")


def test_no_saved_file_holds_a_text_and_saved_topics_say_what_they_lack(planted, taught, small, tmp_path):
    taught.save(tmp_path / "topics")
    fit(taught, *few(planted), keep_encoder=True).save(tmp_path / "model")
    for name in ("topics", "model"):
        assert not any(text.encode() in (tmp_path / name).read_bytes() for text in small)
    with pytest.warns(UserWarning, match="with_encoder"):
        assert "encoder" in fit(load(tmp_path / "topics"), *few(planted)).prior_fit_.shares


def test_a_kept_encoder_learns_from_the_labels_and_is_saved(planted, taught, test, encoder, tmp_path):
    texts, labels = few(planted, 64)
    before = open_encoder(encoder).encode(["w1"], remember=False)
    model, again = (fit(taught, texts, labels, keep_encoder=True) for _ in range(2))
    assert model.score(*test) > 0.95
    assert not np.allclose(model.trained_.tuned._encoder.encode(["w1"], remember=False), before, atol=1e-4)
    assert np.array_equal(open_encoder(encoder).encode(["w1"], remember=False), before)
    model.save(tmp_path / "model")
    assert load_linear(tmp_path / "model") is None
    for other in (again, load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert_allclose(other.predict_proba(test[0]), model.predict_proba(test[0]), atol=1e-6)
    table = model.explain(test[0][:1], label=1)
    assert table["contribution"].sum() == pytest.approx(
        np.diff(model.decision_function(["", test[0][0]])[:, 1])[0], abs=0.05
    )
    assert table["term"].iloc[-1] == "encoder"
    with pytest.raises(ValueError, match="keep_encoder needs"):
        fit(taught.without_encoder(), texts, labels, keep_encoder=True)


def test_tuning_sees_its_own_updates_in_half_precision(planted, taught, monkeypatch):
    outputs, forward = [], Encoder.forward

    def spy(self, pieces):
        if torch.is_grad_enabled():
            outputs.append(forward(self, ["w1"]).detach())
        return forward(self, pieces)

    monkeypatch.setattr("ldareg_core.encoders.encoder.has_fast_half", lambda device: True)
    monkeypatch.setattr(Encoder, "forward", spy)
    tuned = fit(taught, *few(planted, 64), keep_encoder=True).trained_.tuned._encoder
    with torch.no_grad():
        final = forward(tuned, ["w1"])
    assert (final - outputs[-1]).norm() < (final - outputs[0]).norm() / 2


def test_a_kept_encoder_that_has_changed_is_refused(planted, taught):
    model = fit(taught, *few(planted), keep_encoder=True)
    model.trained_.tuned.checksum = "another"
    with pytest.raises(ValueError, match="has changed"):
        model.predict(["w1"])


def test_the_encoder_never_reads_a_switched_off_topics_words(planted, taught, encoded, monkeypatch, tmp_path):
    monkeypatch.setenv("LDAREG_CACHE", str(tmp_path))
    texts, labels = few(planted)
    model = fit(taught, texts, SUBJECTS[labels], without_topics=[0], keep_encoder=True)
    model.predict([" ".join(planted.vocabulary)])
    assert encoded and taught.words_of(0)
    assert set(" ".join(encoded).split()).isdisjoint(taught.words_of(0))


def test_the_code_in_an_encoders_folder_is_not_run(encoder, tmp_path):
    folder = shutil.copytree(encoder, tmp_path / "own")
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')\nclass Own: pass")
    (folder / "modules.json").write_text(json.dumps([{"idx": 0, "name": "0", "path": "", "type": "own.Own"}]))
    with pytest.raises(OSError, match=r"own\.Own"):
        open_encoder(str(folder))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["the goal of sport", "the money of music, 2024"], choice.ENGLISH),
        (["the goal of sport"] * 3 + ["das Tor des Sports"] * 2, choice.MULTILINGUAL),
        (["足球比赛很好"], choice.MULTILINGUAL),
    ],
)
def test_other_languages_get_the_multilingual_encoder(encoder, monkeypatch, texts, expected):
    opened = []
    monkeypatch.setattr(
        choice, "open_encoder", lambda name, device: opened.append(name) or open_encoder(encoder)
    )
    choice.choose_encoder("auto", texts, "cpu")
    assert opened[-1] == expected


def test_a_sample_is_bounded_and_does_not_depend_on_the_order(monkeypatch):
    monkeypatch.setattr(sample, "MAX_CHARACTERS", 200)
    texts = [f"text {n}" for n in range(1000)] * 2 + ["", None]
    assert sample.Sample.of(texts).texts == sample.Sample.of(texts[::-1]).texts
    assert 190 < len("".join(set(sample.Sample.of(texts).texts))) <= 200


@pytest.fixture
def table(planted, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    texts, labels = planted.sample(150, seed=2, length=4, purity=1)
    rows = pd.DataFrame({"text": texts, "label": SUBJECTS[labels]})
    rows.assign(label=rows["label"][:40].replace("music", "")).to_csv("t.csv", index=False)
    rows.assign(label="").to_csv("blank.csv", index=False)
    pd.DataFrame({"label": [name.upper() for name in SUBJECTS], "description": SUBJECTS}).to_excel(
        "c.xlsx", index=False
    )
    return rows


@pytest.mark.parametrize("options", ["t.csv", "t.csv --keep-encoder", "blank.csv"])
def test_fit_and_predict_with_a_codebook(table, encoder, capsys, options):
    main(
        [
            "fit",
            *options.split(),
            "--encoder",
            encoder,
            "--codebook",
            "c.xlsx",
            "--folds",
            "2",
            "--output",
            "m",
        ]
    )
    said = capsys.readouterr().out
    assert f"learned from the sentence encoder {encoder}" in said
    assert re.search("Only the codebook says .*'MUSIC'", said)
    main(["predict", "m", "t.csv", "--top-topics", "1", "--output", "p.csv"])
    assert (pd.read_csv("p.csv")["label"].str.lower() == table["label"]).mean() > 0.8


def test_without_the_default_encoder_fit_goes_on_and_says_so_but_a_named_one_is_an_error(
    table, capsys, tmp_path
):
    main(["fit", "t.csv", "--keep-encoder", "--output", "m"])
    output = capsys.readouterr()
    assert "Going on without a sentence encoder" in output.err
    for text in (output.out, (tmp_path / "m-report/report.html").read_text()):
        assert "The default sentence encoder could not be fetched" in text
    main(["fit", "t.csv", "--encoder", "none", "--output", "m"])
    assert "encoder" not in "".join(capsys.readouterr())
    for options, message in {
        "--encoder no/such": "Cannot open or fetch the encoder no/such",
        "--encoder none --keep-encoder": "need an encoder",
        "--encoder a/b --prior paper": "the default prior",
    }.items():
        with pytest.raises(SystemExit, match=message):
            main(["fit", "t.csv", *options.split(), "--output", "other"])
    assert not (tmp_path / "other").exists()


def test_the_default_encoder_on_real_sentences_if_it_can_be_had(tmp_path):
    rows = [
        "the striker scored twice",
        "a late goal won the match",
        "shares fell sharply",
        "the bank cut rates",
    ]
    pd.DataFrame({"text": rows, "label": ["sport", "", "money", ""]}).to_csv(tmp_path / "t.csv", index=False)
    (tmp_path / "new.txt").write_text("our goalkeeper and coach\nloans and investors\n")
    environment = USERS_ENVIRONMENT | {"LDAREG_CACHE": str(tmp_path / "cache")}
    outputs = [
        subprocess.check_output(
            [sys.executable, "-m", "ldareg_core.cli", *command.split()],
            cwd=tmp_path,
            env=environment,
            text=True,
        )
        for command in ("fit t.csv --output m", "predict m new.txt")
    ]
    if "could not be fetched" in outputs[0]:
        pytest.skip("needs the Hugging Face hub")
    assert choice.ENGLISH in outputs[0]
    assert [line.split(",")[0] for line in outputs[1].splitlines()] == ["label", "sport", "money"]


@needs_cuda
def test_cuda_encodes_and_tunes(planted, plain, small, encoder, test):
    topics = plain.with_encoder(small, encoder, device="cuda")
    model = fit(topics, *few(planted, 64), keep_encoder=True, device="cuda")
    assert model.trained_.tuned._encoder.model.device.type == "cuda"
    assert model.score(*test) > 0.95
