import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from ldareg_core import LDARegClassifier, load
from ldareg_core.explain.neurons import class_entropy, distinctness
from ldareg_core.studies import faithfulness


def fit(planted, topics, labels=lambda y: y, **settings):
    texts, y = planted.sample(120, seed=2)
    model = LDARegClassifier(topics, **{"hidden_size": 16, "max_epochs": 40, "random_state": 0} | settings)
    return model.fit([f"{text} own" for text in texts], labels(y))


@pytest.fixture(scope="module")
def model(planted, topics):
    return fit(planted, topics)


@pytest.fixture(scope="module")
def texts(planted):
    return [*planted.sample(8, seed=3, length=30)[0], "", "unknown", "own w1 w1"]


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"n_layers": 2},
        {"network": "lstm"},
        {"network": "lstm", "n_layers": 2},
        {"prior": "paper"},
        {"terms": ()},
        {"terms": ["vectors"]},
    ],
)
@pytest.mark.parametrize("limits", [{}, {"n_topics": 1, "n_words": 1}, {"n_topics": None, "n_words": None}])
def test_contributions_add_up_to_the_logit_less_the_empty_texts(planted, topics, texts, settings, limits):
    model = fit(planted, topics, max_epochs=8, **settings)
    table = model.explain(texts, **limits)
    lifts, predicted = model.decision_function(texts) - model.decision_function([""]), model.predict(texts)
    assert_allclose(
        table.groupby("document")["contribution"].sum(), lifts[range(len(texts)), predicted], atol=2e-4
    )
    assert table.groupby("document")["label"].first().tolist() == predicted.tolist()


def test_two_classes_explain_the_decision_function_unless_told_otherwise(planted, topics, texts):
    model = fit(planted, topics, lambda y: np.where(y < 2, "no", "yes"))
    lifts = model.decision_function(texts) - model.decision_function([""])
    for label, sign in [(None, 1), ("no", -1)]:
        assert_allclose(
            model.explain(texts, label=label).groupby("document")["contribution"].sum(),
            sign * lifts,
            atol=2e-4,
        )


def test_each_words_parts_add_up_to_captums_integrated_gradient(model, texts):
    table = model.explain(texts[:3], n_topics=None, n_words=None)
    for row, expected in enumerate(
        faithfulness.captum_attributions(model, texts[:3], model.predict(texts[:3]))
    ):
        ours = table[table["document"] == row].groupby("word")["contribution"].sum()
        assert_allclose(ours[expected.index], expected, atol=1e-4)


def test_a_word_is_shared_among_the_topics_by_its_counts_in_them(model):
    table = model.explain(["w305", "own"], n_topics=None).set_index(["document", "term"])["contribution"]
    counts = model.topics.chains[1].pseudo_counts[:, model.topics.word_index["w305"]]
    assert_allclose(table[0, "topic"] / table[0].sum(), np.sort(counts / counts.sum())[::-1], atol=1e-5)
    assert table[1, "topic"].abs().max() == 0 != table[1, "residual"].sum()  # the corpus lacks this one


def test_the_top_topic_is_the_planted_one_with_its_own_words(planted, model):
    texts, labels = planted.sample(20, seed=4, length=20)
    table = model.explain(texts, n_topics=1, n_words=3).query("term == 'topic' and word != '(other words)'")
    blocks = model.topics.align(planted.vocabulary).phi.reshape(-1, 4, 100).sum(axis=2).argmax(axis=1)
    assert np.array_equal(blocks[table["topic"].astype(int)], labels[table["document"]])
    assert np.array_equal(table["word"].str[1:].astype(int) // 100, labels[table["document"]])


def test_an_explanation_does_not_depend_on_its_batch(model, texts, monkeypatch):
    together = model.explain(texts)
    monkeypatch.setattr("ldareg_core.explain.contributions._CELLS_AT_A_TIME", 20)
    apart = model.explain(texts)
    assert_allclose(apart["contribution"], together["contribution"], atol=1e-5)
    assert apart["document"].equals(together["document"])
    assert model.explain([]).empty


def test_names_reach_every_table_and_the_saved_file(planted, topics, texts, tmp_path):
    model = fit(planted, topics)
    model.explain(texts)
    model.rename_topics({n: f"name {n}" for n in range(10)}).save(tmp_path / "model")
    for each in (model, load(tmp_path / "model")):
        neurons = each.neurons()
        for table in (
            each.explain(texts).dropna(),
            neurons.top_topics(),
            neurons.salient_topics(),
            neurons.representative(texts),
        ):
            assert table["name"].tolist() == [f"name {n}" for n in table["topic"]] != []
    assert not any(topics.names)


def test_a_uniform_theta_is_never_ranked(planted, topics):
    neurons = fit(planted, topics, prior="paper").neurons()
    with pytest.warns(UserWarning, match="nearly uniform"):
        assert neurons.top_topics().empty


def test_loadings_on_a_discredited_corpus_are_never_ranked(planted, topics):
    with pytest.warns(UserWarning, match="noise"):
        assert fit(planted, topics.shuffled(1), network="lstm", max_epochs=2).neurons().salient_topics().empty


@pytest.mark.parametrize(("network", "n_neurons"), [("mlp", 16), ("lstm", 64)])
def test_the_papers_tables_follow_theta_with_the_topics_own_ids(planted, topics, texts, network, n_neurons):
    model = fit(planted, topics, prior="paper", network=network, alpha=1e-5, learning_rate=0.03)
    neurons = model.neurons()
    assert neurons.top_topics(1)["topic"].tolist() == (4 + model.theta_.argmax(axis=1)).tolist()
    assert neurons.salient_topics(1)["topic"].item() == 4 + model.theta_.sum(axis=0).argmax()
    assert len(neurons.representative(texts)) == 3 * len(texts)
    assert len(neurons.clusters(3)) == n_neurons
    assert model.history_["movement"].iloc[-1] > model.history_["movement"].iloc[0]


def test_the_papers_significance_is_the_losss_gradient_by_hand(planted, topics, texts):
    model = fit(planted, topics, prior="paper")
    head, error = model.network_.head.weight.detach().numpy(), model.predict_proba(texts) - np.eye(4)[2]
    assert_allclose(
        model.neurons().significance(texts, [2] * len(texts), method="gradient"),
        np.abs(error @ head),
        atol=1e-5,
    )


def test_with_one_output_only_the_default_significance_tells_texts_apart(planted, topics):
    neurons, texts = (
        fit(planted, topics, lambda y: y < 2, prior="paper", learning_rate=0.03).neurons(),
        planted.sample(50, 3)[0],
    )
    assert len(set(neurons.significance(texts, method="gradient").argmax(axis=1))) == 1
    assert len(set(neurons.significance(texts, reference=texts).argmax(axis=1))) > 1


def test_a_neurons_top_topic_is_in_the_texts_that_excite_it(planted, model):
    match = model.neurons().topic_match(planted.sample(200, seed=3)[0], n_topics=1).mean()
    assert match["own texts"] > 2 > match["other neurons"]


def test_a_texts_representative_neurons_name_its_own_topic(planted, model):
    texts, labels = planted.sample(40, seed=4, length=20)
    table = model.neurons().representative(texts, 1, reference=texts)
    blocks = model.topics.align(planted.vocabulary).phi.reshape(-1, 4, 100).sum(axis=2).argmax(axis=1)
    assert np.mean(blocks[table["topic"]] == labels[table["document"]]) > 0.7  # chance is 0.25


def test_class_entropy_and_distinctness_by_hand():
    assert class_entropy(np.array([0, 0, 1, 1, 1, 1]), np.array([0, 1, 2, 2, 2, 2])) == pytest.approx(2 / 6)
    assert distinctness(torch.eye(3)) == pytest.approx({"cosine": 0, "effective rank": 3})
    assert distinctness([[1, 2], [-2, -4]]) == pytest.approx({"cosine": 1, "effective rank": 1})


@pytest.mark.parametrize("labels", [lambda y: y, lambda y: y < 2, lambda y: [{f"label {n}"} for n in y]])
def test_deleting_the_words_behind_the_topics_lowers_the_prediction(planted, topics, labels):
    model = fit(planted, topics, labels)
    texts = [text.split() for text in planted.sample(40, seed=4, length=24, purity=0.3)[0]]
    words, _ = faithfulness.topic_words(model, texts)
    assert faithfulness.deletion_effect(model, texts, words, model.topics)["times_control"] > 2
    rest = [[word for word in text if word not in gone] for text, gone in zip(texts, words, strict=True)]
    before = model.predict_proba(texts)
    assert (model.predict_proba(rest) - before)[range(40), before.argmax(axis=1)].mean() < -0.2
