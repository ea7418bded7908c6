"""The tree of topics, the neurons that follow it, and explanations in its terms."""

import re

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose
from sklearn.metrics.pairwise import cosine_similarity

from ldareg_core import LDARegClassifier, LDARegRegressor, Topics, fit_topics, load
from ldareg_core.cli import main
from ldareg_core.explain.neurons import distinctness
from ldareg_core.nn.training import predict_logits
from ldareg_core.priors import AnchoredPrior
from ldareg_core.text.filler import find_filler

TARGETS = {
    "two classes": lambda y: y < 2,
    "four": lambda y: y,
    "labels": lambda y: np.c_[y < 2, y == 3],
    "numbers": lambda y: y * 1.5,
}


@pytest.fixture(scope="module")
def nested(planted):
    """Two themes over the four planted topics, over eight halves of them. The middle level is ids 2 to 5."""
    fine = np.kron(np.eye(8), np.ones(50)) + 1e-4
    phi = np.vstack([fine.reshape(2, 4, -1).sum(1), fine.reshape(4, 2, -1).sum(1), fine])
    return Topics(phi, planted.vocabulary, chain_sizes=[2, 4, 8])


def fit(planted, topics, target="four", **settings):
    texts, labels = planted.sample(160, seed=2)
    kind = LDARegRegressor if target == "numbers" else LDARegClassifier
    return kind(topics, **{"hidden_size": 12, "random_state": 0} | settings).fit(
        texts, TARGETS[target](labels)
    )


def test_each_topic_is_in_the_tree_once_under_the_topic_that_holds_it(nested):
    assert nested.tree.parents.tolist() == [-1, -1, 0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5]
    assert nested.outline().index.tolist() == [0, 2, 6, 7, 3, 8, 9, 1, 4, 10, 11, 5, 12, 13]
    assert_allclose(nested.outline().groupby("level")["size"].sum(), 1)
    assert nested.themes.tolist() == [0, 1, 0, 0, 1, 1, 0, 0, 0, 0, 1, 1, 1, 1]


def test_no_theme_is_childless_whatever_the_chains_order():
    phi = [[9, 1, 0], [8, 2, 0], [6, 3, 1], [0, 0, 1], [1, 0, 0]]
    assert Topics(phi, list("abc"), chain_sizes=[3, 2]).tree.parents.tolist() == [4, 4, 3, -1, -1]


def test_keywords_tell_what_a_topic_is_about():
    words = ["i'm", "was", "!", "did", "not", "ever", "10", "x", "film", "zombie", "gore", "401.9", "sale"]
    phi = [[9] * 8 + [8, 3, 2, 1, 0], [1] * 8 + [30, 0, 0, 0, 9]]
    assert set(Topics(phi, words).keywords[0].split(", ")) == {"zombie", "gore", "film", "401.9"}


def test_another_language_has_filler_too():
    words = ["der", "und", "fußball", "die", *(f"wort{n}" for n in range(96))]
    assert np.flatnonzero(find_filler(words, np.r_[9, 8, 7, 6, np.ones(96)])).tolist() == [0, 1, 3]


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("settings", [{}, {"n_layers": 2}, {"hidden_size": 1}, {"without_topics": [3]}])
def test_the_hidden_layers_compute_the_models_outputs(planted, nested, target, settings):
    model = fit(planted, nested, target, **settings)
    samples = model.encode(planted.sample(20, seed=3)[0])
    assert_allclose(predict_logits(model.network_, samples), model.trained_.logits(samples), atol=1e-4)
    assert len(model.coef_) == len(model.neurons().profiles) == len(model.neurons().summary())


def test_with_two_classes_a_neuron_is_the_weights_times_its_topics_shares(planted, nested):
    model = fit(planted, nested, "two classes")
    summary, weights = model.neurons().summary(), model.weights_[True][:400].to_numpy()
    assert sorted(summary["topic"][:4]) == [2, 3, 4, 5]
    assert summary["name"][4:].tolist() == ["the remainder"]
    for neuron, topic in summary["topic"][:4].items():
        share, sign = nested.phi[topic] / nested.phi[2:6].sum(axis=0), 1 if topic < 4 else -1
        assert_allclose(model.coef_[neuron], sign * share * weights, atol=1e-5)
        assert summary["for"][neuron] == (topic < 4)
    assert distinctness(model.coef_[:4])["cosine"] < 0.01 < 0.95 < model.neurons().purity()[:4].min()


def test_a_second_layer_neuron_reads_only_its_themes_children(planted, nested):
    neurons = fit(planted, nested, n_layers=2).neurons()
    first, second = neurons.summary(), neurons.summary(2).dropna()
    assert set(second["topic"]) == {0, 1}
    for theme, inputs in zip(second["topic"], second["inputs"], strict=True):
        assert set(first["topic"][inputs]) == {2 + 2 * theme, 3 + 2 * theme}
    with pytest.raises(ValueError, match="no layer 2"):
        fit(planted, nested).neurons().summary(2)


def test_a_saved_model_has_the_same_neurons(planted, nested, tmp_path):
    (model := fit(planted, nested, n_layers=2, without_topics=7)).save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert loaded.without_topics == (7,)
    assert np.array_equal(loaded.coef_, model.coef_)
    pd.testing.assert_frame_equal(loaded.neurons().summary(2), model.neurons().summary(2))


def test_a_name_shows_on_whichever_level_it_is_given_and_never_on_another_topic(planted, nested):
    model = fit(planted, nested)

    def first(text):
        return model.explain([text], n_topics=1).iloc[0][["topic", "name"]].tolist()

    model.rename_topics({0: "Comedy", 3: "Romance", 11: "Zombies"})
    assert first("w110 w160") == [3, "Romance"]
    assert first("w10 w60") == [2, f"Comedy › {nested.keywords[2]}"]
    assert first("w260 w270") == [11, "Zombies"]
    assert first("w210 w220") == [4, nested.keywords[4]]
    total = model.explain(["w260 w10"], label=2)["contribution"].sum()
    assert total == pytest.approx(np.diff(model.decision_function(["", "w260 w10"])[:, 2])[0], abs=1e-4)


def test_opposite_neurons_of_a_trained_network_share_no_cluster(planted, topics):
    neurons = fit(planted, topics, "two classes", network="lstm", hidden_size=8, max_epochs=20).neurons()
    cosines, clusters = cosine_similarity(neurons.profiles), neurons.clusters(5).to_numpy()
    assert cosines.min() < -0.9 < 0 < cosines[clusters[:, None] == clusters].min()


def test_topic_neurons_cluster_by_topic(planted, nested):
    neurons = fit(planted, nested).neurons()
    table = neurons.summary().assign(cluster=neurons.clusters(2))
    assert table.dropna().groupby("topic")["cluster"].nunique().max() == 1
    assert set(table["cluster"][table["topic"].isna()]) == {-1}


@pytest.fixture(scope="module")
def signed(planted):
    """Texts of which the label True nearly always ends in a signature."""
    texts, labels = planted.sample(300, seed=5, purity=0.4)
    labels, ends = labels < 2, np.array([" of with", " regards dept fax of"])
    return [text + end for text, end in zip(texts, ends[labels * 1], strict=True)], labels


def test_a_topic_that_is_switched_off_has_no_say(signed, corpus):
    texts, labels = signed
    topics = fit_topics([*corpus, *["regards dept fax"] * 200], 5, progress=False, random_state=0)
    shortcut = int(topics.phi[:, topics.word_index["fax"]].argmax())
    model = LDARegClassifier(topics.rename({shortcut: "Signatures"}), random_state=0).fit(texts, labels)
    assert model.neurons().summary()["name"][0] == "Signatures"
    model.set_params(without_topics=["Signatures"]).fit(texts, labels)
    assert set(topics.words_of(shortcut)) == {"regards", "dept", "fax"}
    assert_allclose(*model.decision_function(["w1 w305", "w1 dept w305 regards fax"]), atol=1e-6)
    assert shortcut not in model.neurons().own_topics
    assert shortcut not in model.explain(texts[:5], n_topics=None)["topic"].dropna().tolist()
    with pytest.raises(ValueError, match="no topic 'Signature'"):
        model.set_params(without_topics="Signature").fit(texts, labels)


def test_one_topic_must_be_left(planted, nested):
    with pytest.raises(ValueError, match="every topic"):
        fit(planted, nested, without_topics=[0, 4, 5])


def test_fit_says_what_switching_off_costs_and_predict_ignores_the_words(planted, nested, tmp_path, capsys):
    texts, labels = planted.sample(120, seed=2)
    pd.DataFrame({"text": texts, "label": labels < 1}).to_csv(table := tmp_path / "t.csv", index=False)
    nested.save(tmp_path / "topics")
    options = ["--topics", tmp_path / "topics", "--without-topic", 0, "--output", tmp_path / "m"]
    main([*map(str, ["fit", table, *options])])
    said = capsys.readouterr().out
    assert "ignores their 200 words" in said and "with all topics" in said
    assert float(re.search(r"changes the score by (\S+) AUC points \(95%", said)[1]) < -2
    table.write_text("text\nw305\nw305 w1 w2\n")
    main(["predict", str(tmp_path / "m"), str(table)])
    assert len(set(capsys.readouterr().out.splitlines()[1:])) == 1


def test_a_reason_is_a_telling_word_and_filler_is_one_only_where_it_decides(planted, topics):
    texts, labels = planted.sample(200, seed=2)
    rng = np.random.default_rng(0)
    padded = [f"{text} {' '.join(rng.choice(['of', 'with', 'the'], 3))}" for text in texts]
    model = LDARegClassifier(topics, random_state=0).fit(padded, np.where(labels < 2, "yes", "no"))
    [reason] = model.reasons(["of w5 with w105 w15 the w305"])
    assert re.match(r"yes \(.+%\), mostly because of “w", reason) and reason.endswith(". Against: “w305”.")
    assert not re.search("“(of|with|the)”", reason)
    assert model.reasons(["w5"], label="no")[0].endswith("is not predicted. Against: “w5”.")
    assert not {"of", "with", "the"} & set(model.explain(padded)["word"])
    asked = [f"{'who' if row % 2 else 'when'} {text}" for row, text in enumerate(texts)]
    assert "because of “who”" in model.fit(asked, np.arange(200) % 2).reasons(asked[1:2])[0]
    assert model.reasons([""]) == ["The model knows no word of this text, so it makes no prediction."]


def test_a_word_for_a_rival_is_a_reason_against(planted, nested):
    model = fit(planted, nested)
    assert re.search(r"^0 \(.*Against: “w105”", model.reasons(["w5 w6 w7 w105"])[0])


@pytest.mark.parametrize("origin", ["held", "neurons"])
def test_an_anchored_start_gives_the_papers_prior_a_topic_for_each_neuron(planted, nested, origin):
    prior = AnchoredPrior(origin=origin, hold_epochs=3)
    model = fit(planted, nested, prior=prior, max_epochs=4, early_stopping=False, hidden_size=20)
    movement = model.history_["movement"]
    assert movement[0] == movement[2] != movement[3]
    held = model.set_params(max_epochs=1).fit(*planted.sample(160, seed=2))
    assert len(set(held.theta_.argmax(axis=1))) == 8
    assert held.theta_.max(axis=1).min() > 0.99
    assert (held.score(*planted.sample(100, seed=3)) > 0.9) == (origin == "neurons")


def test_the_anchored_priors_fast_form_is_its_penalty(planted, nested):
    slow = type("Slow", (AnchoredPrior,), {})
    fast, literal = (
        fit(planted, nested, prior=kind(hold_epochs=2), max_epochs=4) for kind in (AnchoredPrior, slow)
    )
    torch.testing.assert_close(fast.network_.first.weight, literal.network_.first.weight, atol=1e-5, rtol=0)
