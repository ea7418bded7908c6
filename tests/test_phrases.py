from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from ldareg_core import LDARegClassifier, Tokenizer
from ldareg_core.text import phrases
from ldareg_core.text.documents import read_documents
from ldareg_core.text.features import fit_features
from ldareg_core.views.explorers import PredictionExplorer, markup

TEXTS = st.lists(st.lists(st.sampled_from("abcd"), max_size=6).map(" ".join), min_size=1, max_size=5)


@given(TEXTS, TEXTS)
def test_the_rows_are_those_of_a_literal_count(known, new):
    documents = read_documents(known, Tokenizer())
    features = fit_features(documents, "tfidf", None, "abc", adds_words=False).with_phrases(documents, 1)

    def literal(text):
        return {" ".join(pair) for pair in pairwise(["(start)", *text.split()]) if "d" not in pair}

    assert sorted(features.names[3:]) == sorted(set().union(*map(literal, known)))
    expected = [
        [(name in literal(text)) / max(len(text.split()), 1) ** 0.5 for name in features.names[3:]]
        for text in new
    ]
    assert_allclose(
        features.transform(read_documents(new, Tokenizer())).toarray()[:, 3:], expected, atol=1e-6
    )


@pytest.fixture(scope="module")
def negated(planted):
    """ "not" turns the next word round, and every text holds one."""
    rng = np.random.default_rng(0)
    is_good, is_turned = rng.integers(2, size=(2, 300))
    texts = [
        f"{filler} {'not ' * turned}{('bad', 'good')[good]} {'not ' * (1 - turned)}w1"
        for filler, good, turned in zip(planted.sample(300, 0, length=3)[0], is_good, is_turned, strict=True)
    ]
    return texts, is_good != is_turned


def phrases_of(model):
    return model.weights_.index[len(model.vocabulary_) :].tolist()


def test_a_negation_counts_and_is_shown(topics, negated):
    texts, labels = negated
    model = LDARegClassifier(topics, random_state=0).fit(texts[:200], labels[:200])
    alone = LDARegClassifier(topics, terms=("topics", "vectors"), random_state=0).fit(
        texts[:200], labels[:200]
    )
    assert model.score(texts[200:], labels[200:]) > 0.95 > 0.7 > alone.score(texts[200:], labels[200:])
    assert model.weights_[True]["not good"] < 0 < model.weights_[True]["not bad"]
    assert not phrases_of(alone)

    table = model.explain(["not bad w1"], n_words=None)
    assert table.nlargest(1, "contribution")["word"].item() == "not bad"
    assert "because of “not bad”" in model.reasons(["not bad w1"])[0]
    assert table["contribution"].sum() == pytest.approx(
        np.diff(model.decision_function(["", "not bad w1"]))[0], abs=1e-4
    )
    page = PredictionExplorer(model, ["not bad w1"]).page.value
    assert markup.POSITIVE in page.split(">bad</span>")[0].rsplit("<span", 1)[1]


def test_a_texts_first_word_can_count(planted):
    words = [text.split() for text in planted.sample(200, seed=0, length=4)[0]]
    texts = [
        " ".join(["how", *each] if row % 2 else [*each[:2], "how", *each[2:]])
        for row, each in enumerate(words)
    ]
    model = LDARegClassifier(terms=["phrases"], random_state=0).fit(texts, np.arange(200) % 2)
    assert model.weights_[1].idxmax() == "(start) how"


def test_counts_have_no_phrases_and_a_model_that_reads_them_says_so(topics, negated):
    model = LDARegClassifier(topics).fit(*negated)
    with pytest.warns(UserWarning, match="also reads phrases"):
        model.predict(topics.count_matrix(["w1"]))
    assert not phrases_of(model.fit(topics.count_matrix(negated[0]), negated[1]))


def test_only_the_commonest_are_kept(topics, negated, monkeypatch):
    monkeypatch.setattr(phrases, "MAX_PHRASES", 1)
    assert phrases_of(LDARegClassifier(topics).fit(*negated)) == ["not w1"]
