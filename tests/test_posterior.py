"""The default model's solver, against literal dense algebra and scikit-learn."""

from itertools import count

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose
from scipy import optimize, sparse, stats
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss

from ldareg_core import LDARegClassifier, LDARegRegressor, Topics
from ldareg_core.nn import design as designs
from ldareg_core.nn import newton
from ldareg_core.nn.likelihoods import Gaussian, Sigmoids, Softmax, Targets
from ldareg_core.priors import evidence, posterior
from ldareg_core.workflow.fitting import fit_table

N, LIKE = 40, torch.empty(0, dtype=torch.float64)
SCALES = {"words": 2.0, "topics": 0.7, "phrases": 1.5}
LIKELIHOODS = {"softmax": Softmax(), "sigmoids": Sigmoids(), "gaussian": Gaussian()}


@pytest.fixture(params=["dual", "primal"])
def form(request, monkeypatch):
    monkeypatch.setattr(designs, "MAX_DUAL", 10**6 if request.param == "dual" else 0)


def problem(name):
    """With repeated rows, uneven weights, and both common and rare words."""
    rng, rows = np.random.default_rng(0), np.r_[: N - 4, :4]
    blocks = {
        "words": sparse.random_array((N, 30), density=0.08, format="csr", rng=rng)[rows],
        "topics": rng.normal(1, 1, (N, 5))[rows],
        "phrases": sparse.random_array((N, 60), density=0.03, format="csr", rng=rng)[rows],
    }
    values = {
        "softmax": np.eye(3)[rng.integers(3, size=N)],
        "sigmoids": rng.random((N, 3)) < 0.3,
        "gaussian": rng.normal(size=(N, 1)),
    }[name]
    weights = rng.uniform(0.5, 1.5, (N, 3 if name == "sigmoids" else 1))
    targets = Targets(torch.tensor(values).double(), torch.tensor(weights), LIKELIHOODS[name])
    dense = np.hstack([SCALES[key] * sparse.csr_array(block).toarray() for key, block in blocks.items()])
    inputs = torch.tensor(np.c_[dense - dense.mean(axis=0), np.full(N, designs.INTERCEPT_SCALE)])
    return blocks, inputs, targets, targets.base_logits()


def literal_step(inputs, targets, base, weights, counted=1):
    def cost(flat):
        losses = targets.likelihood.losses(base + inputs @ flat.view_as(weights), targets.values)
        return (losses * targets.weights * counted).sum() + flat.square().sum() / 2

    flat = weights.flatten()
    step = torch.linalg.solve(torch.func.jacrev(torch.func.grad(cost))(flat), torch.func.grad(cost)(flat))
    return weights - step.view_as(weights)


@pytest.mark.usefixtures("form")
@pytest.mark.parametrize("name", LIKELIHOODS)
def test_the_mode_and_the_held_out_step_are_those_of_a_dense_hessian(name, monkeypatch):
    monkeypatch.setattr(newton, "_FINE", 1e-8)
    monkeypatch.setattr(designs, "_FREER", 0)
    blocks, inputs, targets, base = problem(name)
    expected = torch.zeros(inputs.shape[1], len(base), dtype=torch.float64)
    for _ in range(8):
        expected = literal_step(inputs, targets, base, expected)

    design = designs.design_for(blocks, SCALES, 0.2, LIKE)
    mode = newton.find_mode(design, targets, base, tolerance=1e-13)
    weights, intercept = design.unscaled(mode.weights)
    assert_allclose(
        sum(blocks[key] @ weights[key] for key in blocks) + intercept, inputs @ expected, atol=1e-5
    )
    assert_allclose(np.vstack([weights[key] / SCALES[key] for key in blocks]), expected[:-1], atol=1e-5)

    splits = [(np.arange(10, N), np.arange(10)), (np.arange(25), np.arange(30, N))]
    literal = [
        inputs[scored] @ literal_step(inputs, targets, base, expected, torch.eye(N)[trained].sum(0)[:, None])
        for trained, scored in splits
    ]
    assert_allclose(
        newton.held_out_modes(design, targets, base, mode, splits)[1], torch.cat(literal), atol=1e-4
    )


@pytest.mark.usefixtures("form")
@pytest.mark.parametrize("kind", ["two classes", "four classes", "number"])
def test_without_calibration_the_model_is_scikit_learns_on_the_scaled_inputs(planted, topics, kind):
    (texts, labels), (new, _) = planted.sample(200, seed=2, purity=0.4), planted.sample(50, seed=3)
    y = {"two classes": labels < 2, "four classes": labels, "number": labels * 10.0}[kind]
    weights = np.tile([0.5, 1.5], 100)
    model = (LDARegRegressor if kind == "number" else LDARegClassifier)(topics, early_stopping=False)
    fit, n_words = model.fit(texts, y, weights).prior_fit_, len(model.vocabulary_)
    rates = np.bincount(np.unique(y, return_inverse=True)[1], weights) / 200
    curvature = 1 if kind == "number" else np.mean(rates * (1 - rates))
    variance = posterior._SIGNAL * fit.signal_to_noise / curvature

    def inputs(texts):
        rows = model.encode(texts).matrix.toarray().astype(float)
        blocks = {"words": rows[:, :n_words], "phrases": rows[:, n_words:]}
        blocks |= {name: rows[:, : len(block)] @ block for name, block in topics.basis.items()}
        return np.hstack([fit.scales[name] * block for name, block in blocks.items()])

    if kind == "number":
        expected = Ridge(1 / variance).fit(inputs(texts), y, weights).predict(inputs(new))
        assert_allclose(model.predict(new), expected, atol=0.1)
    else:
        expected = LogisticRegression(alpha=1 / variance, tol=1e-8, max_iter=1000).fit(
            inputs(texts), y, weights
        )
        assert_allclose(model.predict_proba(new), expected.predict_proba(inputs(new)), atol=0.01)


def test_the_held_out_step_stands_in_for_a_refit(planted, topics):
    texts, labels = planted.sample(300, seed=2, purity=0.4)
    blocks = evidence.input_blocks(topics.count_matrix(texts), topics.basis)
    design = designs.design_for(blocks, dict.fromkeys(blocks, 0.4), 0.2, torch.empty(0))
    targets, base = Targets(torch.eye(4)[labels], torch.ones(300, 1), Softmax()), torch.zeros(4)
    mode, split = newton.find_mode(design, targets, base), (np.arange(60, 300), np.arange(60))
    without = Targets(targets.values, (torch.arange(300) >= 60).float()[:, None], Softmax())
    refitted = targets[:60].loss(newton.find_mode(design, without, base).lifts[:60, 0])
    assert targets[:60].loss(mode.lifts[:60, 0]) < refitted / 2
    stepped = targets[:60].loss(newton.held_out_modes(design, targets, base, mode, [split])[1])
    assert float(stepped) == pytest.approx(float(refitted), rel=0.05)


def test_the_variances_reach_the_literal_evidences_maximum(monkeypatch):
    monkeypatch.setattr(evidence, "_TOLERANCE", 0)
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(2, 3, 50, 10)) / 10**0.5  # groups, kernels, samples, features
    kernels = inputs @ inputs.mT
    labels = (inputs @ rng.normal(size=(3, 10, 2))).sum(axis=1) / 2 + rng.normal(size=(2, 50, 2)) / 2

    def log_evidence(variances):
        covariances = np.tensordot(variances[:3], kernels, (0, 1)) + variances[3] * np.eye(50)
        return sum(
            stats.multivariate_normal(cov=c).logpdf(y.T).sum()
            for c, y in zip(covariances, labels, strict=True)
        )

    def cost(logs):
        leaning = evidence._PULL / 2 * (logs + evidence._USUAL_VARIANCE / np.exp(logs)).sum()
        return leaning - log_evidence(np.exp(logs))

    best = np.exp(optimize.minimize(cost, np.zeros(4)).x)
    variances, noise, value = evidence._maximize_evidence(kernels.astype("f4"), labels.astype("f4"))
    assert_allclose([*variances, noise], best, rtol=1e-3)
    assert value - 100 * np.log(2 * np.pi) == pytest.approx(log_evidence(best), abs=0.01)


def test_with_many_labels_a_misleading_corpus_is_discounted(planted, topics, monkeypatch):
    """The labels follow single words, but the evidence is made to overrate the corpus."""
    signs = dict(zip(planted.vocabulary, np.random.default_rng(0).normal(size=400), strict=True))
    texts = planted.sample(2500, seed=2)[0]
    labels = np.array([sum(map(signs.get, text.split())) > 0 for text in texts])
    monkeypatch.setattr(posterior, "fit_prior", lambda *given: evidence.fit_prior(*given).discounted(1e-3))

    def fit():
        return LDARegClassifier(topics, random_state=0).fit(texts[:2000], labels[:2000])

    discounted = fit()
    monkeypatch.setattr(posterior, "_CORPUS_DISCOUNTS", ())
    trusting = fit()
    assert discounted.prior_fit_.corpus_share < trusting.prior_fit_.corpus_share / 3
    assert discounted.score(texts[2000:], labels[2000:]) > trusting.score(texts[2000:], labels[2000:])


def test_the_first_layer_is_the_words_own_weights_plus_the_loadings(planted, topics):
    texts, labels = planted.sample(40, seed=2)
    model = LDARegClassifier(topics, random_state=0).fit(texts, labels)
    own = (
        model.weights_.loc[model.vocabulary_].to_numpy().T
        - model.loadings_ @ np.hstack(list(topics.basis.values())).T
    )
    is_seen = np.isin(model.vocabulary_, " ".join(texts).split())
    assert_allclose(own[:, ~is_seen], 0, atol=1e-5)
    assert np.abs(own[:, is_seen]).max(axis=0).min() > 1e-5
    folded = model.encode(texts).matrix @ model.weights_.to_numpy()
    assert_allclose(folded + model.decision_function([""]), model.decision_function(texts), atol=1e-5)


def test_rare_labels_get_probabilities_that_add_up_to_their_rate(planted, topics):
    def labelled(n, seed):
        texts, topic = planted.sample(n, seed, purity=0.5)
        is_kept = np.random.default_rng(seed).random((n, 12)) < 0.25
        return texts, np.tile(np.eye(4)[topic], 3) * is_kept

    texts, truth = labelled(2000, 3)
    probabilities = LDARegClassifier(topics, random_state=0).fit(*labelled(300, 2)).predict_proba(texts)
    assert probabilities.mean() == pytest.approx(truth.mean(), rel=0.2)


@pytest.mark.usefixtures("form")
@pytest.mark.parametrize("strength", [0, 1e6])
@pytest.mark.parametrize("texts", [["a", "b"] * 30, ["a"] * 60, ["a b", "", "", "b"] * 15])
def test_texts_that_repeat_or_say_nothing_give_finite_probabilities(texts, strength):
    model = LDARegClassifier(Topics([[1, 2], [2, 1]], ["a", "b"]), strength=strength, early_stopping=False)
    probabilities = model.fit(texts, [0, 1] * 30).predict_proba(["a", "b"])[:, 1]
    assert np.isfinite(probabilities).all()
    assert probabilities[0] <= probabilities[1] + 1e-3


@pytest.mark.parametrize("factor", [-1, 2])
def test_a_step_that_saves_little_by_going_astray_does_not_end_the_search(monkeypatch, factor):
    blocks, _, targets, base = problem("gaussian")
    design, steps, n_calls = designs.design_for(blocks, SCALES, 0.2, LIKE), newton._newton_steps, count()
    expected = newton.find_mode(design, targets, base).lifts

    def first_astray(*arguments):
        scale = 1 if next(n_calls) else factor
        return [scale * each for each in steps(*arguments)]

    monkeypatch.setattr(newton, "_newton_steps", first_astray)
    assert_allclose(newton.find_mode(design, targets, base).lifts, expected, atol=0.05)


def test_classes_of_one_example_make_neither_the_model_nor_its_score_look_good(planted, topics):
    texts, labels = planted.sample(300, seed=2)[0], ["common"] * 82 + [f"once {n}" for n in range(18)]
    outcome = fit_table(pd.DataFrame({"text": texts[:100], "label": labels}), topics)
    assert outcome.classifier.predict_proba(texts[100:])[:, 0].mean() < 0.92
    assert outcome.validation.scores()["AUC"].between(0.3, 0.7).all()


@pytest.mark.usefixtures("form")
@pytest.mark.parametrize("offset", [0, 100, 2000, 100_000])
def test_a_plain_table_is_solved_wherever_it_lies_and_however_it_is_split(offset):
    table = np.random.default_rng(0).normal(size=(200, 5)) + offset
    for seed in range(12):
        model = LDARegClassifier(terms=(), weighting="counts", random_state=seed)
        assert model.fit(table, table[:, 0] > offset).score(table, table[:, 0] > offset) > 0.95


@pytest.mark.parametrize("seed", range(4))
def test_a_stock_answer_that_goes_against_its_words_is_learned_and_spoils_no_other(planted, topics, seed):
    (texts, labels), (new, truth) = planted.sample(100, seed=2), planted.sample(200, seed=3)
    plain = LDARegClassifier(topics, random_state=seed).fit(texts, labels < 2)
    stock = "w300 w301 w302"
    model = clone(plain).fit(texts + [stock] * 60, [*(labels < 2), *[True] * 60])
    assert model.predict_proba([stock])[0, 1] > 0.9
    assert (
        log_loss(truth < 2, model.predict_proba(new)) < log_loss(truth < 2, plain.predict_proba(new)) + 0.15
    )


@pytest.mark.parametrize("scale", [2, 8])
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize(("n_samples", "n_distinct"), [(200, 15), (200, 200), (1400, 15), (1400, 1400)])
def test_single_precision_suffices_for_repeated_texts_and_few_words(n_samples, n_distinct, n_classes, scale):
    rng = np.random.default_rng(0)
    words = sparse.random_array((n_distinct, 40), density=0.1, format="csr", dtype="f4", rng=rng)
    words = words[np.arange(n_samples) % n_distinct]
    values = torch.eye(n_classes)[(words @ rng.normal(size=(40, n_classes))).argmax(axis=1)]
    targets = Targets(values, torch.ones(n_samples, 1), Softmax())
    folds = np.array_split(rng.permutation(n_samples), 5)
    splits = [(np.setdiff1d(np.arange(n_samples), fold), fold) for fold in folds]

    def lifts(like):
        design = designs.Dual({"words": words.astype(like.numpy().dtype)}, {"words": scale}, 0.2, like)
        given = design, targets.to(like), targets.base_logits().to(like)
        mode = newton.find_mode(*given)
        weights, intercept = design.unscaled(mode.weights)
        return words @ weights["words"] + intercept, newton.held_out_modes(*given, mode, splits)[1].numpy()

    for single, double in zip(lifts(LIKE.float()), lifts(LIKE), strict=True):
        assert np.linalg.norm(single - double) < 0.03 * np.linalg.norm(double)


@pytest.mark.parametrize("numeric", [False, True])
def test_a_stock_answer_counts_once_in_the_scores_and_among_the_mislabels(planted, topics, numeric):
    texts, labels = planted.sample(100, seed=2, purity=1)
    stock = ["w300 w301 w302", "W300 w301 w302."] * 30
    table = pd.DataFrame({"text": texts + stock, "label": np.r_[labels < 2, [True] * 60] * 1.0})
    outcome = fit_table(table, topics, encoder=None, numeric=numeric, random_sample=True)
    assert len(outcome.validation.rows) == 101
    assert "Repeats of a text, which the scores count once: 59." in outcome.notes["scores"]
    assert outcome.validation.scores().iloc[0, 0] > 0.85
    assert outcome.mislabels["text"].isin(stock).sum() <= 1


def test_a_few_texts_many_times_over_are_learned_but_not_scored(planted, topics):
    texts, labels = planted.sample(12, seed=2)
    outcome = fit_table(pd.DataFrame({"text": texts * 10, "label": [*labels] * 10}), topics, encoder=None)
    assert outcome.classifier.score(texts, labels) == 1
    assert outcome.notes["scores"] == [
        "Not cross-validated: that takes 20 different texts, and there are 12."
    ]
