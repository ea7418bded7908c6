from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from conftest import needs_archives
from numpy.testing import assert_allclose
from scipy import sparse, stats
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from ldareg_core import LDARegClassifier
from ldareg_core.evaluation import linear
from ldareg_core.evaluation.baselines import tfidf_features, tfidf_vectorizer
from ldareg_core.nn.inputs import Bags
from ldareg_core.nn.likelihoods import Softmax, Targets
from ldareg_core.studies import verdicts
from ldareg_core.studies.paper import comparison, embeddings, timing, training
from ldareg_core.studies.paper.comparison import evaluate
from ldareg_core.studies.paper.glove import fit_tables
from ldareg_core.studies.paper.setup import Setup
from ldareg_core.studies.paper.training import Arm
from ldareg_core.studies.targets import check_targets
from ldareg_core.studies.tasks import load_task
from ldareg_core.text.splits import duplicate_ids
from ldareg_core.views import tables

SMALL = Setup("demo", 300, corpus="demo", corpus_tokens=20_000, n_topics=5, hidden_size=8, max_epochs=2)


@pytest.mark.parametrize(
    "name",
    [
        "demo",
        *(
            pytest.param(name, marks=needs_archives)
            for name in ("polarity", "20news", "ohsumed", "sms", "sentences")
        ),
    ],
)
def test_no_test_text_reaches_a_draw_or_a_corpus(name):
    task = load_task(name)
    draw = task.draw(300, seed=0)
    held_out = {text.strip() for text in task.texts[task.test]} - {""}
    assert len(task.test) == len(task.texts) // 5
    assert not held_out & {text.strip() for text in [*task.texts[task.pool], *draw.corpus]}
    assert len(draw.rows) == 300
    assert set(draw.rows) < set(task.draw(1000, seed=0).rows)


def test_the_papers_features_come_from_outside_the_test_set():
    task = SMALL.task()
    pool = " ".join(task.texts[task.pool])
    assert all(pool.count(word) >= 3 for word in SMALL.vocabulary())
    assert "the" in set(SMALL.vocabulary()) - set(SMALL.but(stop_words="removed").vocabulary())
    assert SMALL.topics().vocabulary == SMALL.vocabulary()


def test_a_ratio_includes_its_validation_data_and_keeps_the_test_set():
    for ratio, n_labels in [(0.4, 150), (0.8, 300)]:
        classifier, draw = training.prepare(SMALL, training.Arm("L2"), ratio, 0)
        job = classifier.plan(draw.texts, draw.labels).job
        (trained, scored), duplicates = job.splits[0], duplicate_ids(job.data[0].totals())
        assert len(trained) + np.isin(duplicates, duplicates[scored]).sum() == n_labels  # with their copies
        assert len(scored) == pytest.approx(n_labels / 5, abs=6)  # duplicates move together
        assert np.array_equal(draw.task.test, SMALL.task().test)


def test_the_replication_runs_the_public_classifier():
    task = SMALL.task()
    draw = task.draw(None, seed=1)
    settings = {"prior": "paper", "vocabulary": SMALL.vocabulary(), "hidden_size": 8, "max_epochs": 2}
    model = LDARegClassifier(SMALL.topics(), random_state=1, **settings).fit(draw.texts, draw.labels)
    auc = roc_auc_score(task.labels[task.test], model.decision_function(draw.test_texts))
    assert training.trial(SMALL, Arm("paper"), 0.8, seed=1)["auc"] == pytest.approx(auc)


def test_tuning_looks_at_validation_loss_alone(monkeypatch):
    def trial(setup, arm, ratio, seed):
        return {"validation_loss": abs(arm.strength - 2), "auc": arm.strength}

    monkeypatch.setattr(comparison, "trial", trial)
    monkeypatch.setattr(comparison, "_prepare", lambda *_: None)
    monkeypatch.setattr(comparison, "run_trials", lambda run, trials, **_: [run(*each) for each in trials])
    search = SimpleNamespace(lambdas=[1, 2, 3], alphas=[1], l2_rates=[2, 9])
    results = comparison.compare(
        [SMALL], comparison.candidates(["paper", "paper, shuffled", "L2"], search), [0, 1]
    )
    assert results["strength"].tolist() == [2] * 6


@pytest.mark.parametrize("at_once", [0, 10_000])
def test_the_peers_shortcut_gives_scikit_learns_own_solution(monkeypatch, at_once):
    monkeypatch.setattr(linear, "_FEW_TARGETS", at_once)
    rng = np.random.default_rng(0)
    train, test = (sparse.random_array((n, 200), density=0.1, format="csr", rng=rng) for n in (40, 10))
    y = rng.integers(3, size=40)
    targets = Targets(torch.eye(3)[y].double(), torch.ones(40, 1), Softmax())
    path = linear._path(train, test, targets, linear.C_GRID)
    for c, logits in zip(linear.C_GRID, path, strict=True):
        expected = LogisticRegression(alpha=1 / c, tol=1e-10, max_iter=1000).fit(train, y).predict_proba(test)
        assert_allclose(logits.softmax(1), expected, atol=5e-3)


@pytest.mark.parametrize("options", [{}, {"stop_words": "english"}, {"ngram_range": (1, 2)}])
def test_counting_once_gives_the_features_of_a_vectorizer_fitted_on_the_fold(options):
    texts = np.array(["the cat sat", "a cat, a cat!", "dogs sat", "the new cat sat down", ""], dtype=object)
    vectorizer = tfidf_vectorizer(**options).fit(texts[:3])
    for found, rows in zip(
        tfidf_features(texts, **options)([0, 1, 2], [3, 4]), (texts[:3], texts[3:]), strict=True
    ):
        assert_allclose(found.toarray(), vectorizer.transform(rows).toarray(), atol=1e-6)


def test_glove_fits_the_log_counts():
    factors = np.random.default_rng(0).normal(size=(20, 2))
    logs = 7 + factors @ factors.T / 2
    word, context = fit_tables(sparse.csr_array(np.exp(logs)), size=4, epochs=2000, seed=0)
    assert_allclose(word[:, :4] @ context[:, :4].T + word[:, 4:] + context[:, 4], logs, atol=0.1)


@pytest.mark.parametrize("name", embeddings.EMBEDDINGS)
def test_each_embedding_puts_a_topics_words_together(planted, topics, monkeypatch, name):
    corpus = planted.sample(1500, seed=1, length=40, purity=0.9)[0]
    monkeypatch.setattr(Setup, "vocabulary", lambda _: planted.vocabulary)
    monkeypatch.setattr(Setup, "documents", lambda _: [text.split() for text in corpus])
    monkeypatch.setattr(Setup, "topics", lambda _: topics.chains[0].align(planted.vocabulary))
    vectors = embeddings.embedding(Setup("demo", corpus="demo", corpus_tokens=1, embedding_size=8), name)
    assert vectors.shape == (400, 16 if name.endswith("Concat") else 8)
    centroids = vectors.reshape(4, 100, -1).mean(axis=1)
    nearest = np.linalg.norm(vectors[:, None] - centroids, axis=2).argmin(axis=1)
    assert np.mean(nearest == np.arange(400) // 100) > 0.9


def test_an_embedding_learns_from_the_end_of_a_long_document(monkeypatch):
    opening = [f"w{n % 2000}" for n in range(10_000)]
    monkeypatch.setattr(Setup, "vocabulary", lambda _: ("last", *opening[:2000]))
    monkeypatch.setattr(Setup, "documents", lambda _: [opening + ["last", "w1"] * 20])
    setup = Setup("demo", corpus="demo", corpus_tokens=2, embedding_size=8)
    once, twice = (embeddings.embedding(setup.but(embedding_epochs=n), "skip-gram")[0] for n in (1, 2))
    assert not np.allclose(once, twice)


@pytest.mark.parametrize("n_rows", [3, 40])
def test_frozen_vectors_are_averaged_before_the_first_layer(n_rows):
    rng = np.random.default_rng(0)
    table, counts = rng.normal(size=(12, 5)), rng.poisson(0.7, (n_rows, 12)).astype(float)
    counts[1] = 0
    layer = embeddings._EmbeddedLinear(table, 4)
    layer.weight.data = torch.tensor(rng.normal(size=(5, 4)), dtype=torch.float32)
    found = layer(Bags.from_matrix(counts, layer.weight))
    found.sum().backward()
    means = counts @ table / counts.sum(axis=1, keepdims=True).clip(min=1)
    assert_allclose(found.detach(), means @ layer.weight.detach().numpy(), atol=1e-5)
    assert_allclose(layer.weight.grad, means.T @ np.ones((n_rows, 4)), atol=1e-5)


def test_the_interval_is_the_paired_t_interval():
    first, second = np.random.default_rng(0).random((2, 5))
    results = pd.DataFrame(
        {"method": ["a"] * 5 + ["b"] * 5, "seed": [*range(5)] * 2, "auc": [*first, *second]}
    )
    _, low, high = verdicts.interval(verdicts.gain(results.sample(frac=1, random_state=0), "a", "b"))
    assert (low / 100, high / 100) == pytest.approx(stats.ttest_rel(first, second).confidence_interval())


@pytest.mark.parametrize(
    ("values", "bounds", "expected"),
    [
        ([1.0, 1.1, 0.9], {"above": 0}, "holds"),
        ([-1.0, -1.1, -0.9], {"above": 0}, "does not hold"),
        ([1.0, -1.0, 0.5], {"above": 0}, "inconclusive"),
        ([0.01, 0.011, 0.012], {"above": 0, "margin": 0.1}, "equal"),
        ([-0.01, 0.011, 0.0], {"above": 0, "margin": 0.1}, "equal"),
        ([-0.2, 0.0, -0.1], {"above": 0, "margin": 0.2}, "does not hold"),
        ([0.1, 0.11, 0.12], {"above": 0, "margin": 0.1}, "holds"),
        ([0.01, -0.01, 0.0], {"above": -0.1, "below": 0.1}, "holds"),
        ([2.0, 2.1, 1.9], {"below": 1.2}, "does not hold"),
        ([5.0], {"above": 0}, "inconclusive"),
    ],
)
def test_verdicts(values, bounds, expected):
    assert verdicts.verdict("claim", pd.Series(values), "units", **bounds)["verdict"] == expected


def test_an_open_verdict_says_how_many_seeds_would_settle_it():
    found = verdicts.verdict("claim", pd.Series([0.0, 1.0, 2.0]), "units", above=0)
    # With a mean and a standard deviation of 1, t(5) / √6 is 1.05, and t(6) / √7 is 0.92.
    assert (found["verdict"], found["seeds"], found["seeds needed"]) == ("inconclusive", 3, 7)
    assert "About 7 seeds" in tables.read_verdicts(verdicts.verdict_table([found])).data


def test_equation_12_fits_times_made_by_equation_11():
    def equation_11(interval, eager, epochs=60, lazy_ratio=0.5, eager_ratio=6.0):
        return eager * (1 + eager_ratio) + (epochs - eager) * (
            1 + (1 - 1 / interval) * lazy_ratio + eager_ratio / interval
        )

    runs = pd.DataFrame(
        [(i, e) for i in (1, 5, 50) for e in (1, 20)], columns=["em_interval", "warmup_epochs"]
    )
    runs = runs.assign(model="m", seed=0, seconds=equation_11(runs["em_interval"], runs["warmup_epochs"]))
    assert_allclose(timing.fit_equation_12(runs, 60)["fitted"], runs["seconds"])


def test_a_missed_target_is_reported_as_missed():
    rows = [("t", "250", "correlated", 0.85, 0.4), ("t", "250", "TF-IDF", 0.8, 0.5)]
    results = pd.DataFrame(rows, columns=["task", "labels", "method", "auc", "log_loss"])
    table = check_targets(results, results.iloc[:0])
    assert table["measured"].tolist() == [25, 5, 20]
    assert table["met"].tolist() == [False, True, True]


def test_a_batched_grid_gives_the_rows_of_single_trials():
    setup = Setup(
        "demo",
        300,
        corpus="demo",
        corpus_tokens=20_000,
        n_topics=5,
        hidden_size=8,
        max_epochs=3,
        device="cpu",
    )
    cases = [(setup, Arm("paper", strength)) for strength in (1e-3, 1.0)] + [(setup, Arm("L2"))]
    batched, single = (evaluate(cases, [0, 1], batched=choice) for choice in (True, False))
    pd.testing.assert_frame_equal(batched, single, atol=1e-3)
