import copy
import pickle

import numpy as np
import pytest
import tomotopy
from gensim.corpora import Dictionary
from gensim.models import LdaModel
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import digamma
from sklearn.base import clone
from sklearn.decomposition import LatentDirichletAllocation
from sklearn.feature_extraction.text import CountVectorizer

from ldareg_core import EventSequence, Tokenizer, Topics, fit_topics
from ldareg_core.topics.backends.gaussian import predictive_phi
from ldareg_core.topics.knowledge import basis_terms
from ldareg_core.topics.parallel import run_jobs


def quick(texts, n_topics=4, **options):
    return fit_topics(texts, n_topics, **{"n_iter": 10, "progress": False, "random_state": 0} | options)


@pytest.mark.parametrize(
    ("backend", "n_iter"), [("gibbs", 200), ("tomotopy", 200), ("gensim", 30), ("gaussian", 10), ("etm", 20)]
)
def test_planted_topics_are_recovered(planted, corpus, backend, n_iter):
    # Two spare topics, since any method can merge two of four from an unlucky start.
    found = quick(corpus, 6, backend=backend, n_iter=n_iter, vocabulary=planted.vocabulary)
    mass = found.phi.reshape(6, 4, 100).sum(axis=2)
    assert mass.max(axis=0).min() > 0.95
    assert found.vocabulary == tuple(planted.vocabulary)


def test_gibbs_topics_match_the_planted_probabilities(planted, topics):
    phi = topics.chains[0].align(planted.vocabulary).phi
    assert np.abs(planted.phi[:, None] - phi).sum(axis=2).min(axis=1).max() < 0.15


@pytest.mark.parametrize("backend", ["gibbs", "tomotopy", "gensim", "gaussian", "etm"])
def test_a_seed_gives_the_same_topics_on_any_number_of_cores(corpus, backend):
    serial, parallel = (quick(corpus * 3, [3, 5], backend=backend, n_iter=2, n_jobs=n) for n in (1, 2))
    assert serial == parallel
    assert serial != quick(corpus * 3, [3, 5], backend=backend, n_iter=2, n_jobs=1, random_state=1)


def test_gaussian_topics_are_the_literal_student_t_normalised_over_the_vocabulary():
    rng = np.random.default_rng(0)
    vectors, assigned = rng.normal(size=(30, 3)), rng.integers(1, 5, size=(2, 30)).astype(float)
    tokens = [np.repeat(vectors, counts.astype(int), axis=0) for counts in assigned]
    prior_mean, strength = np.vstack(tokens).mean(axis=0), 0.05 * assigned.sum() / 2
    for points, phi in zip(tokens, predictive_phi(vectors, assigned), strict=True):
        n, offset = len(points), points.mean(axis=0) - prior_mean
        scatter = strength * np.cov(np.vstack(tokens).T, ddof=0) + n * np.cov(points.T, ddof=0)
        scatter += n / (1 + n) * np.outer(offset, offset)
        freedom = (strength + 3 + 1) + n - 3 + 1
        shape = scatter * (n + 2) / ((n + 1) * freedom)
        density = stats.multivariate_t(prior_mean + n / (n + 1) * offset, shape, df=freedom).pdf(vectors)
        assert_allclose(phi, density / density.sum(), rtol=1e-4)


@pytest.mark.parametrize("backend", ["gibbs", "tomotopy", "gensim", "gaussian", "etm"])
def test_a_word_that_the_corpus_lacks_tops_no_topic(planted, corpus, backend):
    found = quick(corpus, backend=backend, n_iter=5, vocabulary=["absent", *planted.vocabulary])
    assert "absent" not in found.top_words(50).to_numpy()


def test_pseudo_counts_add_up_to_the_corpus(corpus):
    found = quick(corpus, thin=False)
    assert_allclose(found.pseudo_counts.sum(axis=0), found.word_counts + 4 * 0.01, rtol=1e-4)
    assert_allclose(found.word_counts, found.count_matrix(corpus).sum(axis=0))


def test_a_stop_word_stays_in_the_vocabulary_without_topping_the_topics(corpus):
    texts = [text + " the" * 10 for text in corpus]
    assert (quick(texts, thin=False).top_words()[1] == "the").all()
    thinned = quick(texts, n_iter=50)
    assert thinned.phi[:, thinned.word_index["the"]].mean() < 0.01


def test_default_chains_shrink_with_the_corpus(corpus):
    assert quick(corpus, None, n_iter=1).chain_sizes == (25, 60)
    assert quick(corpus[:300], None, n_iter=1).chain_sizes == (10, 30)
    assert quick(["a b", "b c", "c d"], None).chain_sizes == (2,)


def test_a_corpus_can_be_counts_tokens_events_or_a_stream(corpus):
    expected = quick(corpus, vectors=False)
    tokens = [text.split() for text in corpus]
    for form in (tokens, iter(corpus), [EventSequence([row]) for row in tokens]):
        assert quick(form, vectors=False) == expected
    assert quick(expected.count_matrix(corpus), vocabulary=expected.vocabulary, vectors=False) == expected


def test_progress_goes_to_standard_error(corpus, capsys):
    quick(corpus, progress=True)
    output = capsys.readouterr()
    assert "100%" in output.err
    assert not output.out


@pytest.mark.parametrize(
    ("texts", "options", "message"),
    [
        ([], {}, "corpus is empty"),
        (["", "..."], {}, "corpus is empty"),
        (["a b"], {"vocabulary": ["z"]}, "shares no word"),
        (["a b", "c"], {"n_topics": 3}, "too small for 3 topics"),
        (["a b", "c"], {"n_topics": 0}, "n_topics"),
        (["a b", "c"], {"min_df": 2}, "lower min_df"),
        (["a b"], {"backend": "gensin"}, "Did you mean 'gensim'"),
    ],
)
def test_a_hopeless_corpus_is_refused(texts, options, message):
    with pytest.raises(ValueError, match=message):
        quick(texts, **options)


def test_the_tokenizer_travels_with_the_topics(corpus):
    found = quick([text.replace(" ", "|").upper() for text in corpus], tokenizer=lambda text: text.split("|"))
    assert found.count_matrix(["W1|W1|w1"]).sum() == 2
    assert "w1" not in quick(corpus, tokenizer=Tokenizer(stop_words=["W1"])).vocabulary


def test_transform_equals_literal_variational_inference(planted, topics):
    chain, texts = topics.chains[1], planted.sample(10, seed=5)[0]
    word_factors = np.exp(
        digamma(chain.pseudo_counts) - digamma(chain.pseudo_counts.sum(axis=1, keepdims=True))
    )
    for counts, theta in zip(
        chain.count_matrix(texts).toarray(), chain.transform(texts, max_iter=20, tol=0), strict=True
    ):
        gamma = np.ones(chain.n_topics)
        for _ in range(20):
            shares = np.exp(digamma(gamma) - digamma(gamma.sum()))[:, None] * word_factors
            gamma = chain.alpha + shares / shares.sum(axis=0) @ (counts * chain.word_weights)
        assert_allclose(theta, gamma / gamma.sum(), atol=1e-4)


def test_transform_joins_chains_and_ignores_batch_order(planted, topics):
    texts = planted.sample(300, seed=5)[0]
    theta = topics.transform(texts)
    assert_allclose(theta.sum(axis=1), 1)
    assert np.array_equal(theta[:, :4], topics.chains[0].transform(texts) / 2)
    assert np.array_equal(theta[::-1], topics.transform(texts[::-1]))


def test_a_text_with_no_known_word_gets_the_prior(topics):
    chain = topics.chains[0]
    assert_allclose(chain.transform(["", "unheard of"]), [chain.alpha / chain.alpha.sum()] * 2)


def test_import_from_gensim(corpus):
    tokens = [text.split() for text in corpus]
    dictionary = Dictionary(tokens)
    bags = [dictionary.doc2bow(row) for row in tokens]
    model = LdaModel(bags, 4, dictionary, passes=10, random_state=0)
    imported = Topics.from_gensim(model)
    word, probability = model.show_topic(2, 1)[0]
    assert imported.phi[2, imported.word_index[word]] == pytest.approx(probability, rel=1e-5)
    gamma = model.inference(bags[:50])[0]
    assert (
        np.median(np.abs(imported.transform(corpus[:50]) - gamma / gamma.sum(axis=1, keepdims=True))) < 1e-3
    )


@pytest.mark.parametrize("options", [{"lowercase": False}, {"ngram_range": (1, 2), "min_df": 3}])
def test_import_from_scikit_learn_reads_texts_as_its_vectorizer_did(corpus, options):
    texts, vectorizer = [text.upper() for text in corpus[:200]], CountVectorizer(**options)
    counts = vectorizer.fit_transform(texts)
    model = LatentDirichletAllocation(2, max_iter=1, random_state=0).fit(counts)
    assert (Topics.from_sklearn(model, vectorizer).count_matrix(texts) != counts).nnz == 0


def test_import_from_scikit_learn(corpus):
    vectorizer = CountVectorizer()
    counts = vectorizer.fit_transform(corpus)
    model = LatentDirichletAllocation(4, max_iter=3, random_state=0).fit(counts)
    for words in (vectorizer, vectorizer.vocabulary_, vectorizer.get_feature_names_out()):
        assert_allclose(
            Topics.from_sklearn(model, words).transform(corpus), model.transform(counts), atol=1e-3
        )


def test_import_from_tomotopy_follows_its_reordered_vocabulary(corpus):
    model = tomotopy.LDAModel(k=4, rm_top=5, seed=0)
    for text in corpus:
        model.add_doc(text.split())
    model.train(10, workers=1)
    imported = Topics.from_tomotopy(model)
    for word, probability in model.get_topic_words(1, top_n=5):
        column = imported.word_index[word]
        assert imported.phi[1, column] == pytest.approx(probability, rel=1e-4)
        assert imported.document_counts[column] == sum(word in text.split() for text in corpus)


def test_align_moves_everything_by_word(topics):
    aligned = topics.align(["new", "w7", "w300"])
    columns = [topics.word_index["w7"], topics.word_index["w300"]]
    assert_allclose(aligned.pseudo_counts[:, 1:], topics.pseudo_counts[:, columns])
    assert np.array_equal(aligned.vectors[1:], topics.vectors[columns])
    assert aligned.in_corpus.tolist() == [False, True, True]
    assert not any(block[0].any() for block in basis_terms(aligned).values())


def test_npmi_and_diversity_by_hand():
    two = Topics([[5, 4, 1, 0], [5, 0, 1, 4]], ["a", "b", "c", "d"])
    npmi = two.coherence(["a b", "a b", "a", "d"], n_words=2)
    assert npmi.tolist() == pytest.approx([np.log(0.5 / (0.75 * 0.5)) / -np.log(0.5), -1])
    assert two.diversity(n_words=2) == 3 / 4
    assert two.top_words(2).to_numpy().tolist() == [["a", "b"], ["a", "d"]]


def test_shuffling_destroys_coherence_and_keeps_frequencies(topics, corpus):
    shuffled = topics.shuffled(0)
    assert shuffled.coherence(corpus).mean() < 0 < topics.coherence(corpus).mean()
    assert np.array_equal(shuffled.document_counts, topics.document_counts)
    assert not np.array_equal(shuffled.vectors, topics.vectors)


def test_word_vectors_put_a_topics_words_together(planted, topics):
    vectors = basis_terms(topics.align(planted.vocabulary))["vectors"]
    similarity = vectors @ vectors.T
    np.fill_diagonal(similarity, -1)
    assert np.array_equal(similarity.argmax(axis=1) // 100, np.arange(400) // 100)


def test_coverage_counts_words_and_tokens(topics):
    coverage = topics.coverage(["w1 w1 w1 new", "w2 new other"])
    assert (coverage.n_words, coverage.word_share, coverage.token_share) == (4, 2 / 4, 4 / 7)
    assert coverage.missing.to_dict() == {"new": 2, "other": 1}


def test_topics_are_an_immutable_value(topics):
    assert clone(topics) is topics
    assert copy.deepcopy(topics) is topics
    for each in (topics, pickle.loads(pickle.dumps(topics))):
        assert each == topics
        with pytest.raises(ValueError, match="read-only"):
            each.phi[0, 0] = 1
    renamed = topics.rename({5: "Sport"})
    assert renamed.top_words().loc[5, "name"] == renamed.chains[1].names[1] == "Sport"
    assert not any(topics.names)


@pytest.mark.parametrize(
    ("phi", "vocabulary", "message"),
    [
        ([[np.nan, 1]], ["a", "b"], "NaN"),
        ([[1, 1, 1]], ["a", "b"], "3 columns for 2 words"),
        ([[1, 1], [0, 0]], ["a", "b"], "Topic 1"),
        ([[1, 1]], ["a", "a"], "repeats 'a'"),
    ],
)
def test_a_bad_phi_is_refused(phi, vocabulary, message):
    with pytest.raises(ValueError, match=message):
        Topics(phi, vocabulary)


def test_an_interruption_ends_the_threads_that_are_still_sampling():
    def interrupt(report):
        raise KeyboardInterrupt

    def endless(report):
        while True:
            report(0.5)

    with pytest.raises(KeyboardInterrupt):
        run_jobs([interrupt, endless], [2, 1], n_jobs=2, progress=False, in_threads=True)
