import pickle
from dataclasses import replace

import numpy as np
import pytest
import torch
from conftest import needs_archives, needs_cuda
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from torch.testing import assert_close

from ldareg_core import DistilledLDA, Topics, load
from ldareg_core.distill.estimator import mean_kl
from ldareg_core.distill.students import Unrolled
from ldareg_core.explain.discovery import Discovery
from ldareg_core.nn.inputs import Bags, Samples
from ldareg_core.nn.training import predict_logits
from ldareg_core.studies.distillation.libraries import LIBRARIES
from ldareg_core.studies.distillation.selection import length_of, select
from ldareg_core.views.explorers import DiscoveryExplorer

NETWORKS = ["unrolled", "dnn-2l", "dnn-3l"]


@pytest.fixture(scope="module")
def texts(planted):
    return planted.sample(500, seed=5, length=25, purity=0.6)[0]


@pytest.fixture(scope="module")
def students(topics, texts):
    settings = {"device": "cpu", "random_state": 0}
    return {
        name: DistilledLDA(
            topics, network=name, max_epochs=None if name == "unrolled" else 30, **settings
        ).fit(texts[:400])
        for name in NETWORKS
    }


def test_the_default_is_far_closer_than_the_papers_network_and_knows_it(students, texts):
    kl = {name: -student.score(texts[400:]) for name, student in students.items()}
    theta = students["unrolled"].teacher_.transform(texts)
    assert 4 * kl["unrolled"] < kl["dnn-3l"] < mean_kl(theta, theta.mean(axis=0)) / 2
    assert students["unrolled"].kl_ == pytest.approx(kl["unrolled"], abs=0.01)


def test_the_papers_networks_have_the_papers_shapes(students):
    shapes = {
        name: [p.shape[0] for p in students[name].network_.parameters() if p.ndim == 1]
        for name in NETWORKS[1:]
    }
    assert shapes == {"dnn-2l": [12, 6], "dnn-3l": [18, 12, 6]}


def test_the_compiled_student_equals_its_torch_module(students, texts, monkeypatch):
    monkeypatch.setattr("ldareg_core.topics.inference._cpu_count", lambda: 3)
    student = students["unrolled"]
    counts = student.teacher_.count_matrix(texts * 20)  # enough for several threads
    assert_allclose(
        student.transform(counts), predict_logits(student.network_, Samples(counts)).softmax(1), atol=1e-5
    )


def test_the_unrolled_network_and_its_gradient_equal_a_dense_form():
    generator = torch.Generator().manual_seed(0)
    factors, counts = (
        torch.rand(7, 3, generator=generator).softmax(1),
        torch.poisson(torch.ones(5, 7), generator),
    )
    network = Unrolled(factors, torch.full((7,), 0.5), 3).double()
    x, table = counts.double() / 2, factors.double()
    now = x @ table
    before = even = now.mean(1, keepdim=True)
    for a, b, c, d, m, floor in network.log_knobs.exp():
        weights = (now + a) ** 2 / (now + a + b + c * even) * (1 + m * (now + d) / (before + d)) + floor
        before, now = now, weights * ((x / (weights @ table.T)) @ table)
    ours = network(Bags.from_matrix(counts, table))
    assert_close(ours, weights.log())
    assert_close(
        *(torch.autograd.grad(each.square().sum(), network.log_knobs) for each in (ours, weights.log()))
    )


@pytest.mark.parametrize("name", NETWORKS)
def test_every_form_of_input_in_any_order_gives_the_same_rows(students, texts, name):
    student, batch = students[name], [*texts[:20], "", "unknown words"]
    expected, counts = student.transform(batch), student.teacher_.count_matrix(batch)
    assert_allclose(expected.sum(axis=1), 1)
    assert_allclose(expected[-2:], student.teacher_.transform(batch[-2:]))
    for form in (
        counts,
        sparse.csc_matrix(counts, dtype=int),
        counts.toarray(),
        [text.split() for text in batch],
    ):
        assert_allclose(student.transform(form), expected, atol=1e-6)
    assert_allclose(student.transform(batch[::-1])[::-1], expected, atol=1e-6)
    assert_allclose(student.transform(batch[3:4]), expected[3:4], atol=1e-6)
    assert student.transform([]).shape == (0, 6)
    assert_array_equal(counts.toarray(), student.teacher_.count_matrix(batch).toarray())


@pytest.mark.parametrize("name", NETWORKS)
def test_it_survives_saving_and_pickling(students, texts, tmp_path, name):
    student = students[name]
    student.save(tmp_path / "student")
    for again in (load(tmp_path / "student", device="cpu"), pickle.loads(pickle.dumps(student))):
        assert_array_equal(again.transform(texts), student.transform(texts))
        assert (again.kl_, again.network) == (student.kl_, name)


def test_it_is_a_transformer_in_a_pipeline(planted, topics):
    train, test = planted.sample(100, seed=2), planted.sample(100, seed=3)
    student = DistilledLDA(topics, random_state=0).set_output(transform="pandas")
    pipeline = clone(make_pipeline(student, LogisticRegression())).fit(*train)
    assert pipeline.score(*test) > 0.85
    assert list(pipeline[-1].feature_names_in_) == list(pipeline[0].get_feature_names_out())


def test_a_callers_torch_modes_and_a_generator_change_nothing(students, topics, texts):
    student = clone(students["unrolled"])
    with torch.inference_mode(), torch.autocast("cpu"):
        assert_allclose(student.fit_transform(iter(texts[:400])), students["unrolled"].transform(texts[:400]))
        assert predict_logits(student.network_, Samples(topics.count_matrix(texts))).isfinite().all()


def test_a_bare_phi_with_zeros_can_teach(planted, texts):
    student = DistilledLDA(Topics(planted.phi, planted.vocabulary), random_state=0).fit(texts)
    assert student.kl_ < 0.01


def test_mistakes_get_clear_errors(topics, students):
    with pytest.raises(NotFittedError):
        DistilledLDA(topics).transform(["w1"])
    with pytest.raises(ValueError, match="Only 0 texts"):
        DistilledLDA(topics).fit(["other words"] * 20)
    with pytest.raises(ValueError, match="Did you mean 'dnn-3l'"):
        DistilledLDA(topics, network="DNN-3L").fit([])
    with pytest.raises(ValueError, match="one column for each"):
        students["unrolled"].transform(sparse.csr_array((2, 3)))
    with pytest.raises(ValueError, match="finite"):
        students["unrolled"].transform(sparse.csr_array(np.full((1, 400), np.nan)))
    with pytest.raises(ValueError, match="hidden neurons"):
        Discovery(students["unrolled"])


@needs_cuda
@pytest.mark.parametrize("name", NETWORKS)
def test_cuda_equals_cpu(students, topics, texts, tmp_path, name):
    students[name].save(tmp_path / "student")
    assert_allclose(
        load(tmp_path / "student", device="cuda").transform(texts), students[name].transform(texts), atol=1e-4
    )
    assert clone(students[name]).set_params(device="cuda").fit(texts[:400]).kl_ < 2 * students[name].kl_


AS_LETTERS = str.maketrans("0123456789", "abcdefghij")  # gensim's tokenizer drops digits


@pytest.mark.parametrize(("library", "limit"), [("gensim", 0.02), ("scikit-learn", 1e-6), ("tomotopy", 0.3)])
def test_the_timed_libraries_run_the_teachers_own_topics(planted, texts, library, limit):
    teacher = Topics(planted.phi + 1e-4, planted.vocabulary, alpha=0.1, topic_totals=np.full(4, 1e5))
    counts = teacher.count_matrix([*texts[:50], "nothing known"])
    assert mean_kl(teacher.transform(counts), LIBRARIES[library](teacher).on_counts(counts)()) < limit
    spelled = replace(teacher, vocabulary=[word.translate(AS_LETTERS) for word in teacher.vocabulary])
    found = LIBRARIES[library](spelled).on_texts([text.translate(AS_LETTERS) for text in texts[:50]])
    assert mean_kl(teacher.transform(counts[:50]), found) < limit


def test_a_neurons_words_are_those_whose_one_hot_input_excites_it_most(students):
    student = students["dnn-3l"]
    first, discovery = student.network_.first, Discovery(student)
    hidden = student.network_.later[0]((first.weight + first.bias).tanh()).tanh()
    assert discovery.words(2, 5) == [student.teacher_.vocabulary[j] for j in hidden[:, 5].topk(10).indices]
    assert discovery.neuron_for(2, discovery.words(2, 5)[0]) in np.flatnonzero(
        hidden.argmax(0) == hidden[:, 5].argmax()
    )


def test_the_explorer_walks_to_a_word_and_keeps_it_text(students):
    explorer = DiscoveryExplorer(students["dnn-3l"])
    explorer.layer.value, explorer.neuron.value = 1, 17
    explorer.layer.value, explorer.word.value = 3, "W250"
    assert explorer.neuron.value == Discovery(students["dnn-3l"]).neuron_for(3, "w250")
    explorer.word.value = "<b>x"
    assert "&lt;b&gt;x” is not in the vocabulary" in explorer.page.value


@needs_archives
def test_reuters_keeps_long_stories_of_one_topic():
    chosen = select("reuters")
    assert all(isinstance(label, str) for label in chosen.train.labels)
    assert min(map(length_of, chosen.test.texts)) == 100
    assert chosen.train.counts.shape == (3400, len(chosen.vocabulary))
