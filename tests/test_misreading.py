"""Calls that look right, and that could give a wrong answer without a word."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import tomotopy
from sklearn.decomposition import LatentDirichletAllocation
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, CountVectorizer

from ldareg_core import DistilledLDA, LDARegClassifier, Tokenizer, Topics, fit_topics, load, load_dataset

SMALL = {"hidden_size": 8, "max_epochs": 20, "random_state": 0}


@pytest.fixture(scope="module")
def reviews():
    return load_dataset("movie-reviews").query("part == 'rotten_tomatoes'").sample(900, random_state=0)


def test_a_column_of_texts_in_any_container_gives_the_same_predictions(planted, topics):
    texts, labels = planted.sample(40, seed=2)
    model = LDARegClassifier(topics, **SMALL).fit([[text] for text in texts], pl.Series(labels))
    for column in ([[text] for text in texts], pl.DataFrame({"text": texts})):
        assert np.array_equal(model.predict_proba(column), model.predict_proba(texts))
    assert model.score(texts, labels) > 0.9


def test_predict_tells_of_texts_with_no_known_word(planted, topics):
    texts, labels = planted.sample(20, seed=2)
    model = LDARegClassifier(topics, network="lstm", **SMALL).fit([f"{text}!" for text in texts], labels)
    with pytest.warns(match="2 of 3 texts have no known word"):
        model.predict(["¡hola!", "w1 hola", ""])


@pytest.mark.parametrize("stop_words", [(), ENGLISH_STOP_WORDS])
def test_counts_in_another_order_are_caught(reviews, stop_words, recwarn):
    texts, labels = reviews["text"], reviews["label"]
    topics = fit_topics(texts[:600], 2, tokenizer=Tokenizer(stop_words=stop_words), n_iter=1, progress=False)
    right = topics.count_matrix(texts[300:])
    wrong = CountVectorizer(vocabulary=sorted(topics.vocabulary), analyzer=topics.tokenizer).transform(
        texts[300:]
    )
    model = LDARegClassifier(topics, **SMALL).fit(right[:300], labels[300:600])
    named = pd.DataFrame(wrong.toarray(), columns=sorted(topics.vocabulary))
    assert np.allclose(model.predict_proba(named), model.predict_proba(right))
    topics.shuffled(0).transform(right)
    topics.transform(np.eye(len(topics.vocabulary)))
    assert not recwarn
    for matrix in (wrong, wrong.toarray()):
        with pytest.raises(ValueError, match=r"follow topics\.vocabulary"):
            model.predict(matrix)
    # With no words such as "the" to go by, the corpus alone cannot rule out a change of subject.
    for call in (
        topics.transform,
        DistilledLDA(topics, max_epochs=1).fit,
        lambda x: model.fit(x, labels[300:]),
    ):
        with (pytest.warns if stop_words else pytest.raises)(
            UserWarning if stop_words else ValueError, match="follow"
        ):
            call(wrong)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_label_columns_are_matched_by_name(planted, topics, frame):
    texts, labels = planted.sample(60, seed=2)
    a, b, c = labels == 0, labels == 1, labels > 1
    model = LDARegClassifier(topics, **SMALL).fit(texts, frame({"a": a, "b": b, "c": c}))
    assert model.score(texts, frame({"c": c, "a": a, "b": b})) == model.score(texts, np.c_[a, b, c]) > 0.8
    with pytest.raises(ValueError, match=r"lack \['a'\], and have \['A'\]"):
        model.score(texts, frame({"c": c, "A": a, "b": b}))


@pytest.mark.parametrize("options", [{}, {"stop_words": "english", "lowercase": False}])
def test_topics_from_scikit_learn_read_texts_as_its_vectorizer_does(tmp_path, options):
    texts = ["ICD_9 code 401.9 isn't the 我爱 ﬁrst", "icd_9 don't İstanbul a x2 the"]
    vectorizer = CountVectorizer(**options).fit(texts)
    model = LatentDirichletAllocation(2, max_iter=1, random_state=0).fit(vectorizer.transform(texts))
    Topics.from_sklearn(model, vectorizer).save(tmp_path / "topics")
    topics = load(tmp_path / "topics")
    assert np.array_equal(topics.count_matrix(texts).toarray(), vectorizer.transform(texts).toarray())
    assert topics.tokenizer(texts[0]) == vectorizer.build_analyzer()(texts[0])
    with pytest.warns(match="never gives .* pass tokenizer="):
        Topics.from_sklearn(model, vectorizer.get_feature_names_out())


def test_only_the_live_topics_of_an_hdp_model_are_imported(corpus):
    model = tomotopy.HDPModel(initial_k=20, seed=0)
    for text in corpus[:100]:
        model.add_doc(text.split())
    model.train(100, workers=1)
    live = [topic for topic in range(model.k) if model.is_live_topic(topic)]
    topics = Topics.from_tomotopy(model)
    assert topics.n_topics == model.live_k < model.k
    assert np.allclose(topics.phi, [model.get_topic_word_dist(topic) for topic in live], atol=1e-6)
    assert topics.alpha.sum() == pytest.approx(model.alpha)
