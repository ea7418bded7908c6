import pickle
import random

import numpy as np
import pandas as pd
import pytest
import torch
from conftest import needs_cuda
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import parametrize_with_checks

from ldareg_core import EventSequence, LDARegClassifier, Topics, examples, fit_topics
from ldareg_core.nn import stopping
from ldareg_core.text.splits import validation_folds, validation_splits

NAMES = np.array(["007", "NA", "sport", "Économie"], dtype=object)


def make(topics, **settings):
    return LDARegClassifier(topics, **{"hidden_size": 16, "max_epochs": 30, "random_state": 0} | settings)


@pytest.fixture(scope="module")
def train(planted):
    return planted.sample(60, seed=2)


@pytest.fixture(scope="module")
def test(planted):
    return planted.sample(600, seed=3)


@pytest.mark.parametrize("prior", ["correlated", "paper", "l1", "l2"])
@pytest.mark.parametrize("network", ["mlp", "lstm"])
@pytest.mark.parametrize("n_layers", [1, 2])
def test_every_prior_and_network_learns(planted, topics, test, prior, network, n_layers):
    published = {} if prior == "correlated" else {"learning_rate": 0.03, "batch_size": 64}
    model = make(topics, prior=prior, network=network, n_layers=n_layers, max_epochs=15, **published)
    assert model.fit(*planted.sample(500, seed=4)).score(*test) > 0.75


def test_it_returns_the_users_own_labels(topics, train, test):
    for names in (NAMES, np.array([-1, 1, 5, 7]), np.array([True, False, True, False])):
        model = make(topics).fit(train[0], pd.Series(names[train[1]], index=range(60, 0, -1)))
        assert model.classes_.tolist() == sorted(set(names.tolist()))
        assert np.mean(model.predict(test[0]) == names[test[1]]) > 0.9
        assert_allclose(model.predict_proba(test[0]).sum(axis=1), 1)


def test_multilabel_targets_in_every_form(topics, train, test):
    indicator = np.column_stack([train[1] < 2, train[1] % 2 == 0]).astype(int)
    expected = make(topics).fit(train[0], indicator)
    assert np.mean(expected.predict(test[0]) == np.column_stack([test[1] < 2, test[1] % 2 == 0])) > 0.85
    collections = [{name for name, has in zip("ab", row, strict=True) if has} for row in indicator]
    for y in (
        indicator.tolist(),
        sparse.csr_array(indicator),
        pd.DataFrame(indicator, columns=["a", "b"]),
        collections,
    ):
        model = make(topics).fit(train[0], y)
        assert np.array_equal(model.predict_proba(test[0]), expected.predict_proba(test[0]))
    assert set(model.predict(test[0])) == {(), ("a",), ("b",), ("a", "b")}
    assert model.score(train[0], collections) == expected.score(train[0], indicator)


def test_a_rare_label_is_predicted_about_as_often_as_it_occurs(planted, topics):
    def labelled(seed):
        texts, topic = planted.sample(1000, seed)
        return texts, np.column_stack(
            [topic == 1, (topic == 0) & (np.random.default_rng(seed).random(1000) < 0.2)]
        )

    model, (texts, truth) = make(topics).fit(*labelled(6)), labelled(7)
    assert (model.predict_proba(texts)[:, 1] > 0.5).mean() < 0.01
    predicted = model.predict(texts)[:, 1] == 1
    assert 0.02 < predicted.mean() < 0.1
    assert truth[predicted, 1].mean() > 2 * truth[:, 1].mean()


def test_the_corpus_pays_and_a_useless_one_does_no_harm(topics, train, test):
    real, shuffled = (make(each, max_epochs=None).fit(*train) for each in (topics, topics.shuffled(0)))
    alone = make(topics, terms=(), max_epochs=None).fit(*train).score(*test)
    assert 1 - real.score(*test) < (1 - alone) / 4
    assert shuffled.score(*test) == pytest.approx(alone, abs=0.02)
    assert shuffled.prior_fit_.shares["words"] > 0.9 > real.prior_fit_.shares["words"]


@pytest.mark.parametrize("network", ["mlp", "lstm"])
def test_a_word_that_no_labelled_text_has_points_the_right_way(planted, train, network):
    model = make(Topics(planted.phi, planted.vocabulary), network=network).fit(*train)
    unseen = sorted(set(planted.vocabulary) - set(" ".join(train[0]).split()))
    assert model.predict(unseen).tolist() == [int(word[1:]) // 100 for word in unseen]


def test_the_lstm_learns_word_order(topics):
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=600)
    texts = [" ".join([f"w{rng.integers(400)}", *["w1", "w200"][:: 1 - 2 * label]]) for label in labels]
    model = make(topics, network="lstm", hidden_size=64, max_epochs=None).fit(texts[:400], labels[:400])
    assert model.score(texts[400:], labels[400:]) > 0.85  # a bag of words is at chance


def test_probabilities_are_calibrated_under_label_noise(planted, topics):
    def noisy(seed):
        texts, labels = planted.sample(800, seed)
        return texts, (labels < 2) ^ (np.random.default_rng(seed).random(800) < 0.25)

    texts, truth = noisy(9)
    probabilities = make(topics).fit(*noisy(8)).predict_proba(texts)
    assert probabilities.max(axis=1).mean() == pytest.approx(
        np.mean(probabilities.argmax(axis=1) == truth), abs=0.05
    )


def test_texts_tokens_and_counts_give_the_same_model(topics, train, test):
    model = make(topics, terms=("topics", "vectors"))  # counts have no phrases
    expected = model.fit(*train).predict_proba(test[0])
    for convert in (topics.count_matrix, lambda texts: [text.split() for text in texts]):
        assert_allclose(
            model.fit(convert(train[0]), train[1]).predict_proba(convert(test[0])), expected, atol=1e-4
        )


def test_the_lstm_takes_bags_of_events_and_refuses_counts(topics, train, test):
    def events(texts):
        return [EventSequence([text.split()[:5], [], text.split()[5:]]) for text in texts]

    model = make(topics, network="lstm").fit(events(train[0]), train[1])
    assert model.network_.architecture.n_steps == 3
    assert model.score(events(test[0]), test[1]) > 0.9
    with pytest.raises(ValueError, match="no word order"):
        model.predict(topics.count_matrix(test[0]))


@pytest.mark.parametrize("prior", ["correlated", "paper"])
def test_words_outside_the_corpus_are_features_and_are_reported(topics, train, prior):
    texts = [f"{text} {'yes' if row % 2 else 'no'}" for row, text in enumerate(train[0])]
    model = make(topics, prior=prior, learning_rate=0.03).fit(texts, np.arange(60) % 2)
    assert model.vocabulary_ == [*topics.vocabulary, "no", "yes"]
    assert model.coverage_.missing.to_dict() == {"no": 30, "yes": 30}
    assert model.predict(["no", "yes"]).tolist() == [0, 1]


def test_the_papers_prior_uses_the_largest_chain(topics, train):
    theta = make(topics, prior="paper", network="lstm", max_epochs=2).fit(*train).theta_
    assert theta.shape == (4 * 16, 6)
    assert_allclose(theta.sum(axis=1), 1, rtol=1e-5)


@pytest.mark.parametrize("network", ["mlp", "lstm"])
def test_no_result_depends_on_the_batch(topics, train, test, network):
    model = make(topics, network=network, max_epochs=3).fit(*train)
    texts = ["", "unknown words", " ".join(test[0]), *test[0][:5]]
    together = model.predict_proba(texts)
    assert_allclose(np.vstack([model.predict_proba([text]) for text in texts]), together, atol=1e-6)
    assert model.predict_proba([]).shape == (0, 4)


def test_chinese_text_yields_features():
    texts = [
        f"{subject}{verdict}"
        for subject in ("电影", "这本书", "服务", "音乐", "天气", "饭")
        for verdict in ("很好", "太差")
    ]
    model = make(fit_topics(texts, progress=False, random_state=0)).fit(texts, ["好", "差"] * 6)
    assert model.predict(["酒店很好", "酒店太差"]).tolist() == ["好", "差"]


def test_a_class_with_one_example_and_a_handful_of_labels_work(topics, train):
    assert make(topics).fit(train[0], [9, *train[1][1:]]).classes_.tolist() == [0, 1, 2, 3, 9]
    assert make(topics).fit(["w1 w2", "w301"], ["a", "b"]).predict(["w1", "w301"]).tolist() == ["a", "b"]


def test_a_two_layer_lstm_is_not_stopped_before_it_starts_to_learn(planted, test, monkeypatch):
    settings = {"prior": "l2", "network": "lstm", "n_layers": 2, "hidden_size": 32, "patience": 2}
    model, data = make(None, max_epochs=100, **settings), planted.sample(400, seed=5, purity=0.5)
    assert model.fit(*data).score(*test) > 0.8
    monkeypatch.setattr(stopping, "_LONGEST_WAIT", 0)
    assert model.fit(*data).score(*test) < 0.5


@pytest.mark.parametrize("prior", ["correlated", "paper"])
def test_early_stopping_keeps_the_best_epoch_on_the_users_validation_data(topics, train, test, prior):
    settings = {"prior": prior, "learning_rate": 0.1, "batch_size": 8, "patience": 3}
    model = make(topics, max_epochs=200, **settings).fit(*train, validation_data=test)
    losses = model.history_.set_index("epoch")["validation_loss"]
    assert model.best_epoch_ <= len(losses) < 200
    assert log_loss(test[1], model.predict_proba(test[0])) == pytest.approx(
        losses[model.best_epoch_], abs=1e-5 if prior == "paper" else 1e-3
    )
    if prior == "paper":
        assert model.best_epoch_ == losses.idxmin()
        again = make(topics, max_epochs=model.best_epoch_, early_stopping=False, **settings).fit(*train)
        assert np.array_equal(model.theta_, again.theta_)


@pytest.mark.parametrize("group_size", [2, 10])  # with 10, the duplicates chain the groups together
def test_no_group_or_duplicate_is_both_trained_on_and_scored(topics, train, monkeypatch, group_size):
    seen = []

    def spy(*arguments):
        seen.extend(validation_splits(*arguments))
        return seen

    monkeypatch.setattr(examples, "validation_splits", spy)
    originals = np.array([*range(60), *range(0, 60, 3)])
    texts = train[0] + [train[0][row].upper() + "." for row in originals[60:]]
    groups = np.array([f"patient {row // group_size}" for row in range(80)])
    make(topics, max_epochs=1).fit(texts, train[1][originals], groups=groups)
    assert sum(len(scored) for _, scored in seen) == (60 if group_size == 2 else 40)  # one copy of each
    for trained, scored in seen:
        assert not set(groups[trained]) & set(groups[scored])
        assert not set(originals[trained]) & set(originals[scored])


def test_noisy_rows_of_little_weight_do_not_discredit_the_corpus(planted, topics, train):
    texts, labels = train[0] + planted.sample(600, seed=9)[0], [*train[1], *np.arange(600) % 4]
    weighted = make(topics, max_epochs=1).fit(texts, labels, [1] * 60 + [1e-6] * 600)
    clean = make(topics, max_epochs=1).fit(*train)
    assert weighted.prior_fit_.log_bayes_factor == pytest.approx(clean.prior_fit_.log_bayes_factor, rel=0.05)


def test_score_matches_label_columns_by_name(topics, train):
    table = pd.DataFrame({"a": train[1] < 2, "b": train[1] == 3}).astype("boolean")
    model = make(topics).fit(train[0], table)
    assert model.score(train[0], table[["b", "a"]]) == model.score(train[0], table) > 0.9


def test_validation_labels_are_read_in_the_training_labels_form(topics, train):
    model = make(topics, max_epochs=1).fit(
        train[0], [[0], [1, 2], [2]] * 20, validation_data=(["w1", "w2"], [[0], [1]])
    )
    assert model.classes_.tolist() == [0, 1, 2]


def test_it_trains_where_torch_defaults_to_float64(topics, train, test):
    torch.set_default_dtype(torch.float64)
    try:
        assert make(topics).fit(*train).score(*test) > 0.9
    finally:
        torch.set_default_dtype(torch.float32)


def test_folds_are_stratified():
    indicator = np.eye(3)[np.repeat([0, 1, 2], [80, 15, 5])]
    masks = validation_folds(np.arange(100), indicator, 0.2, np.random.default_rng(0))
    assert [indicator[mask].sum(axis=0).tolist() for mask in masks] == [[16, 3, 1]] * 5


@pytest.mark.parametrize("prior", ["correlated", "l2"])
def test_class_and_sample_weights_move_the_odds(topics, planted, prior):
    texts, labels = planted.sample(400, seed=2, purity=0)[0], np.where(np.arange(400) % 5, "common", "rare")

    def rate(class_weight=None, sample_weight=None):
        model = make(topics, prior=prior, class_weight=class_weight, learning_rate=0.03)
        return model.fit(texts, labels, sample_weight).predict_proba([""])[0, 1]

    assert rate() < 0.35 < rate("balanced")
    assert rate({"rare": 4}) == pytest.approx(rate("balanced"), abs=1e-4)
    assert rate(sample_weight=np.where(labels == "rare", 4, 1)) == pytest.approx(rate("balanced"), abs=1e-4)


def test_a_sample_of_weight_zero_is_as_good_as_absent(topics, train, test):
    weighted = make(topics).fit([*train[0], "novel w1"], [*train[1], 3], [1] * 60 + [0])
    assert np.array_equal(weighted.predict_proba(test[0]), make(topics).fit(*train).predict_proba(test[0]))


def test_it_works_inside_scikit_learn(topics, train, test):
    model = make(topics, max_epochs=5)
    assert clone(model).topics is topics
    assert cross_val_score(model, *train, cv=2, scoring="roc_auc_ovr").min() > 0.9
    pipeline = make_pipeline(FunctionTransformer(topics.count_matrix), model)
    search = GridSearchCV(pipeline, {"ldaregclassifier__terms": [(), ("topics",)]}, cv=2).fit(*train)
    assert search.best_params_ == {"ldaregclassifier__terms": ("topics",)}
    fitted = search.best_estimator_[-1]
    assert np.array_equal(
        pickle.loads(pickle.dumps(fitted)).predict_proba(test[0]), fitted.predict_proba(test[0])
    )


@pytest.mark.parametrize("random_state", [0, None])
@pytest.mark.parametrize("prior", ["correlated", "paper"])
def test_global_random_state_is_left_alone(corpus, train, prior, random_state):
    def state():
        return pickle.dumps([random.getstate(), np.random.get_state(), torch.get_rng_state().numpy()])  # noqa: NPY002

    before = state()
    topics = fit_topics(corpus, 2, n_iter=1, progress=False, random_state=random_state)
    make(topics, prior=prior, network="lstm", n_layers=2, max_epochs=1, random_state=random_state).fit(*train)
    assert state() == before


def test_a_seed_repeats_itself(topics, train):
    first, again, other = (make(topics, random_state=seed).fit(*train).coef_ for seed in (0, 0, 1))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


@needs_cuda
def test_auto_uses_cuda(topics, train, test):
    on_gpu, on_cpu = (make(topics, device=device).fit(*train) for device in ("auto", "cpu"))
    assert on_gpu.network_.head.weight.is_cuda
    assert_allclose(on_gpu.predict_proba(test[0]), on_cpu.predict_proba(test[0]), atol=0.01)


@pytest.mark.parametrize(
    ("settings", "arguments", "message"),
    [
        ({"prior": "corelated"}, {}, "Did you mean 'correlated'"),
        ({"topics": None}, {}, "needs topics"),
        ({"strength": -1}, {}, "strength"),
        ({"learning_rate": "1e-3"}, {}, "learning_rate"),
        ({"n_layers": 3}, {}, "1 or 2"),
        ({"device": "gpu"}, {}, "Unknown device"),
        ({"class_weight": {"x": 2}}, {}, "not among the labels"),
        ({}, {"y": ["a"] * 60}, "only one class"),
        ({}, {"y": ["a", "b", float("nan")] * 20}, "20 labels are missing"),
        ({}, {"y": ["a", 1] * 30}, "mix strings and numbers"),
        ({}, {"y": np.linspace(0, 1, 60)}, "Unknown label type"),
        ({}, {"y": [0, 1]}, "60 texts, 2 labels"),
        ({}, {"X": ["другой язык"] * 60}, "share no word"),
        ({}, {"groups": [1] * 60}, "none can be held out"),
        ({}, {"validation_data": (["w1"], [77])}, "77 is not among"),
    ],
)
def test_mistakes_are_named(topics, train, settings, arguments, message):
    with pytest.raises(ValueError, match=message):
        make(topics).set_params(**settings).fit(**{"X": train[0], "y": train[1]} | arguments)


_STOCHASTIC = "A weight scales a sample's loss, while a repeat also changes the minibatches."
EXPECTED_FAILURES = {
    "check_sample_weight_equivalence_on_dense_data": _STOCHASTIC,
    "check_sample_weight_equivalence_on_sparse_data": _STOCHASTIC,
}


@parametrize_with_checks(
    [LDARegClassifier(None, prior="l2", hidden_size=16, learning_rate=0.05, max_epochs=30)],
    expected_failed_checks=lambda _: EXPECTED_FAILURES,
)
def test_scikit_learns_estimator_checks(estimator, check):
    check(estimator)
