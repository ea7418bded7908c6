"""What a researcher can add from a notebook cell, with no edit to the package."""

import json
from functools import partial
from pathlib import Path

import nbformat
import numpy as np
import pandas as pd
import pytest
import torch
from nbformat.v4 import new_code_cell, new_notebook
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import GridSearchCV
from sklearn.multioutput import ClassifierChain
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from torch import nn
from torch.testing import assert_close

from ldareg_core import (
    LDARegClassifier,
    PaperPrior,
    Prior,
    Tokenizer,
    TopicEmbedding,
    Topics,
    fit_topics,
    load,
)
from ldareg_core.cli import main
from ldareg_core.evaluation.baselines import tfidf_vectorizer
from ldareg_core.priors import CorrelatedPrior, L1Prior, L2Prior
from ldareg_core.running.fingerprints import fingerprint
from ldareg_core.studies.benchmark import run_benchmark
from ldareg_core.studies.paper.comparison import candidates, compare
from ldareg_core.studies.paper.setup import Setup
from ldareg_core.studies.paper.training import prepare
from ldareg_core.studies.tasks import is_clinical, load_task
from ldareg_core.workflow.fitting import fit_table

SMALL = {"hidden_size": 8, "max_epochs": 8, "batch_size": 16, "learning_rate": 0.03, "random_state": 0}


class WithoutTheFirstWords(Prior):
    strength = 1.0
    n_words = 100

    def start(self):
        self.is_banned = torch.tensor([int(word[1:]) < self.n_words for word in self.vocabulary])
        self.n_steps = torch.zeros(1)

    def penalty(self):
        return self.strength * self.weight[:, self.is_banned].square().sum()

    def step(self):
        self.n_steps += 1

    def learned(self):
        return {"n_steps": self.n_steps}


@pytest.fixture(scope="module")
def data(planted):
    return planted.sample(80, seed=2)


@pytest.fixture
def table(planted, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    texts, labels = planted.sample(300, seed=5, length=12)
    pd.DataFrame({"text": texts, "label": [*labels[:150], *[""] * 150]}).to_csv("mine.csv", index=False)
    return "mine.csv"


def test_a_prior_of_ones_own_shapes_the_weights_and_its_model_is_saved(topics, data, tmp_path):
    prior = WithoutTheFirstWords(n_words=200)
    model = clone(LDARegClassifier(topics, prior=prior, **SMALL)).fit(*data)
    sizes = pd.Series(np.abs(model.coef_).mean(axis=0), [int(word[1:]) for word in model.vocabulary_])
    assert sizes[sizes.index < 200].mean() < sizes[sizes.index >= 200].mean() / 5
    assert model.learned_["n_steps"] == 4 * model.best_epoch_
    assert vars(prior) == {"n_words": 200}
    model.save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert loaded.prior == "WithoutTheFirstWords(n_words=200)"
    assert loaded.explain(data[0][:2]).equals(model.explain(data[0][:2]))
    assert np.array_equal(loaded.learned_["n_steps"], model.learned_["n_steps"])


@pytest.mark.parametrize("kind", [PaperPrior, CorrelatedPrior, L1Prior, L2Prior])
def test_a_built_in_priors_penalty_is_its_fast_form_and_a_subclass_can_change_it(topics, data, kind):
    class Same(kind):
        pass

    class Doubled(kind):
        def penalty(self):
            return 2 * super().penalty()

    def weights(prior, strength):
        options = {"alpha": 1e9} if kind is PaperPrior else {}  # so that Θ does not depend on λ
        options["vocabulary"] = sorted(set(" ".join(data[0]).split()))
        options["network"] = "lstm" if kind is CorrelatedPrior else "mlp"  # the default MLP is not trained
        return LDARegClassifier(topics, prior=prior, strength=strength, **options, **SMALL).fit(*data).coef_

    strength = 100 * kind.strength
    assert np.abs(weights(Same(), strength) - weights(kind(), strength)).mean() < 1e-5
    assert np.abs(weights(Doubled(), strength) - weights(kind(), 2 * strength)).mean() < 1e-5
    assert np.abs(weights(Doubled(), strength) - weights(kind(), strength)).mean() > 1e-4


def test_a_prior_of_ones_own_is_cross_validated(topics, data):
    table = pd.DataFrame({"text": data[0], "label": data[1]})
    outcome = fit_table(table, topics, n_folds=2, prior=WithoutTheFirstWords(), hidden_size=4, max_epochs=2)
    assert len(outcome.validation.scores()) == 3


def test_a_subclass_of_the_default_sees_the_whole_of_w_by_word(topics, data):
    class WithoutOneWord(CorrelatedPrior):
        def penalty(self):
            return super().penalty() + self.weight[:, self.vocabulary.index("w7")].square().sum()

    plain, ours = (
        LDARegClassifier(topics, prior=p, **SMALL).fit(*data) for p in ("correlated", WithoutOneWord())
    )
    column = topics.word_index["w7"]
    assert np.abs(ours.coef_[:, column]).mean() < np.abs(plain.coef_[:, column]).mean() / 5


def test_a_priors_modules_are_trained_and_its_settings_tuned(topics, data):
    class Learning(Prior):
        goal: float

        def start(self):
            self.parts = [nn.Linear(1, 1), nn.Parameter(torch.zeros(1))]

        def penalty(self):
            return (self.parts[0].bias - self.goal).square().sum() + (
                self.parts[1] - self.goal
            ).square().sum()

        def learned(self):
            return {"reached": np.array([self.parts[0].bias.item(), self.parts[1].item()])}

    model = LDARegClassifier(
        topics, prior=Learning(goal=9), early_stopping=False, **SMALL | {"max_epochs": 25}
    )
    search = GridSearchCV(model, {"prior__goal": [0.5]}, cv=2).fit(*data)
    assert_allclose(search.best_estimator_.learned_["reached"], 0.5, atol=0.1)
    assert model.prior.goal == 9


def test_explicit_settings_win_over_a_studys_and_an_arm_has_what_it_records(table):
    setup = Setup(table, n_topics=2, em_interval=50, warmup_epochs=2)
    methods = {
        "own": PaperPrior(alpha=50, em_interval=5),
        "eager": LDARegClassifier(prior="paper", em_interval=1),
    }
    arms = candidates(methods, {"lambdas": [0.1], "alphas": [1.0]})
    priors = [prepare(setup, arm, 0.8, 0)[0].chosen_prior() for [arm] in arms.values()]
    assert [(each.alpha, each.em_interval, each.warmup_epochs) for each in priors] == [(1, 5, 2), (1, 1, 2)]


class Constant(Prior):
    def penalty(self):
        return 0.0


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: WithoutTheFirstWords, r"write WithoutTheFirstWords\(\)"),
        (lambda: WithoutTheFirstWords(n_word=3), "Did you mean 'n_words'"),
        (object, "subclass of ldareg_core.Prior"),
        (Prior, "needs a method penalty"),
        (Constant, "computed by torch from self.weight"),
    ],
)
def test_mistakes_in_a_prior_are_named(topics, data, make, message):
    with pytest.raises((TypeError, ValueError, NotImplementedError), match=message):
        LDARegClassifier(topics, prior=make(), **SMALL).fit(*data)


def nearest_mean(draw):
    vectorizer = CountVectorizer().fit(draw.texts)
    means = draw.task.coding.indicator(draw.labels).T @ vectorizer.transform(draw.texts).toarray()
    return vectorizer.transform(draw.test_texts) @ means.T + 1.0


def test_any_method_joins_either_comparison_on_ones_own_table(table):
    ours = ["correlated", "L2", "TF-IDF", WithoutTheFirstWords(n_words=0)]
    methods = [*ours, LinearSVC(), make_pipeline(CountVectorizer(), MultinomialNB()), nearest_mean]
    names = [*ours[:3], "WithoutTheFirstWords", "LinearSVC", "MultinomialNB", "nearest_mean"]
    few = run_benchmark([table], [80], methods, [0], n_jobs=1)
    setup = Setup(table, corpus=table, n_topics=4, min_df=1, hidden_size=16, max_epochs=40)
    tuned = compare([setup], candidates(methods, {"lambdas": [1e-3, 1], "l2_rates": [1e-4]}), [0])
    for results in (few, tuned):
        assert results["method"].tolist() == names
        assert results["auc"].min() > 0.8
    assert tuned["strength"].notna().tolist() == [False, True, False, True, False, False, False]


def test_an_estimators_own_error_is_shown_and_dense_ones_run(table):
    run = partial(run_benchmark, [table], [80], seeds=[0], n_jobs=1)
    assert run([GaussianNB(), LinearSVC()])["auc"].min() > 0.6
    with pytest.raises(RuntimeError, match="'C' parameter"):
        run([make_pipeline(CountVectorizer(), LinearSVC(C=-1))])


def test_the_baseline_reads_chinese_by_character():
    assert tfidf_vectorizer().build_analyzer()("我爱NLP, don't I?") == Tokenizer()("我爱NLP, don't I?")


def test_an_estimator_takes_several_labels_a_text(planted, tmp_path):
    texts, labels = planted.sample(200, seed=5, length=12)
    pd.DataFrame({"text": texts, "label": [["a", f"b{n % 2}"][n // 2 :] for n in labels]}).to_csv(
        tmp_path / "t.csv"
    )
    results = run_benchmark(
        [str(tmp_path / "t.csv")], ["all"], [LinearSVC(), ClassifierChain(LinearSVC())], [0], n_jobs=1
    )
    assert results["macro_f1"].min() > 0.8


def test_no_test_text_of_ones_own_table_reaches_its_corpus_and_an_edit_is_seen(table):
    for corpus in ("", table):
        task = load_task(table, corpus=corpus)
        assert (len(task.test), len(task.external_corpus)) == (30, 270)
        assert not set(task.texts[task.test]) & set(task.external_corpus)
    pd.read_csv(table)[:100].set_axis(["Q1", "Q2"], axis=1).to_csv(table)
    with pytest.raises(ValueError, match=r"no column 'text'.*YAML"):
        load_task(table)
    Path("mine.yaml").write_text(f"source: {table}\ntext: Q1\nlabel: Q2")
    assert len(load_task("mine.yaml").texts) == 100


def test_the_path_of_patient_records_still_means_records(tmp_path):
    (tmp_path / "t.csv").write_text("patient,time,code,description\n1,2020-01-01,401,Hypertension\n")
    (tmp_path / "t.yaml").write_text(f"source: {tmp_path / 't.csv'}\nat: admission")
    assert is_clinical(str(tmp_path / "t.csv"))
    assert is_clinical(str(tmp_path / "t.yaml"))


CELL = """
from ldareg_core import Prior
POWER = 2
def size(weight):
    return weight.abs().pow(POWER).sum()
class Mine(Prior):
    strength = 0.1
    def penalty(self):
        open("calls", "w").close()
        return self.strength * size(self.weight)
"""


@pytest.mark.parametrize(
    ("old", "new"), [("POWER = 2", "POWER = 1"), ("0.1", "0.2"), (".sum()", ".mean()"), ("* size", "/ size")]
)
def test_each_edit_to_a_cell_changes_its_classes_fingerprint(old, new):
    def of(cell):
        exec(cell, namespace := {"__name__": "__main__"})
        return fingerprint(LDARegClassifier(prior=namespace["Mine"]()))

    assert of(CELL) == of("# a comment\n" + CELL) != of(CELL.replace(old, new))


@pytest.mark.parametrize(
    "cell",
    [
        "@functools.cache\ndef f(): return X\nvalue = lambda: f()",
        "class M(torch.nn.Module):\n def forward(self): return X\nvalue = torch.nn.Sequential(M())",
        "@dataclasses.dataclass(slots=True)\nclass K:\n k: int\nvalue = K(X)",
        "value = types.SimpleNamespace(f=numpy.vectorize(lambda: X))",
        "value = collections.defaultdict(lambda: X)",
        "fitted = CountVectorizer().fit(['wX'])\nvalue = lambda: fitted",
        "value = Topics([[1]], ['a'], tokenizer=lambda text: X)",
        "pathlib.Path('own_module.py').write_text('k = X')\ndef value(): import own_module",
    ],
)
def test_a_fingerprint_reaches_code_wherever_it_is_kept(cell, tmp_path, monkeypatch):
    def of(number):
        imports = "import collections, dataclasses, functools, numpy, pathlib, torch, types\n"
        namespace = {"__name__": "__main__", "Topics": Topics, "CountVectorizer": CountVectorizer}
        exec(imports + cell.replace("X", number), namespace)
        return fingerprint(namespace["value"])

    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    assert of("1") == of("1") != of("2")


def test_a_class_from_a_cell_runs_in_workers_and_is_cached_until_it_is_edited(table):
    study = """
import json, os
from ldareg_core.studies.paper.comparison import candidates, compare
from ldareg_core.studies.paper.setup import Setup
setup = Setup("mine.csv", n_topics=2, hidden_size=4, max_epochs=2)
results = compare([setup], candidates([Mine()], {"lambdas": [0.1]}), [0, 1])
with open("log", "a") as log:
    print(json.dumps([os.path.exists("calls"), results["log_loss"].sum()]), file=log)
open("calls", "w").close(), os.remove("calls")
"""
    cells = [CELL, study, CELL, study, CELL.replace("POWER = 2", "POWER = 1"), study]
    nbformat.write(new_notebook(cells=list(map(new_code_cell, cells))), "mine.ipynb")
    main(["run", "mine.ipynb"])
    (trained, first), (retrained, again), (edited, changed) = map(
        json.loads, Path("log").read_text().splitlines()
    )
    assert (trained, retrained, edited) == (True, False, True)
    assert first == again != changed


def knowledge(kind):
    words, noise = [f"W{j}" for j in range(400)], np.random.default_rng(0).normal(size=(400, 12))
    vectors = np.eye(12)[np.arange(400) // 100] * 4 + noise
    return {
        "vectors": dict(zip(words, vectors, strict=True)),
        "table": pd.DataFrame(vectors, words),
        "lexicon": pd.Series(np.where(np.arange(400) < 200, 1, -1), words),
        "list": set(words[:200]),
        "hierarchy": {word: [f"chapter {j // 100}", f"block {j // 20}"] for j, word in enumerate(words)},
    }[kind]


@pytest.mark.parametrize("kind", ["vectors", "table", "lexicon", "list", "hierarchy"])
def test_own_knowledge_pays_also_for_words_that_the_corpus_lacks(planted, topics, tmp_path, kind):
    useless = topics.align(topics.vocabulary[::2]).shuffled(0)
    informed, (texts, labels) = useless.with_knowledge(mine=knowledge(kind)), planted.sample(400, seed=3)
    few, truth = planted.sample(40, seed=2)
    with_it, without, control = (
        LDARegClassifier(each, terms=terms, hidden_size=4, max_epochs=30, random_state=0).fit(few, truth < 2)
        for each, terms in [(informed, None), (informed, ["topics"]), (informed.shuffled(0), ["mine"])]
    )
    errors = [1 - model.score(texts, labels < 2) for model in (with_it, without, control)]
    assert errors[0] < min(errors[1:]) / 2
    assert with_it.prior_fit_.shares["mine"] > 0.4 > control.prior_fit_.shares["mine"]

    with_it.save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert loaded.topics == informed != useless
    parts = loaded.explain(texts[:1]).groupby("term")["contribution"].sum()
    assert parts.sum() == pytest.approx(np.diff(loaded.decision_function(["", texts[0]]))[0], abs=1e-3)


def test_codes_stay_as_they_are_and_a_word_may_have_a_row_for_each_group():
    groups = pd.Series(["heart", "chronic", "heart"], index=["I10", "I10", "I12"])
    topics = Topics([[1, 2]], ["I10", "E11.9"]).with_knowledge(icd=groups)
    assert topics.vocabulary == ("I10", "E11.9", "I12")
    assert (topics.knowledge["icd"] > 0).tolist() == [[True, True], [False, False], [False, True]]


def test_fit_topics_takes_vectors_beside_its_own(planted, corpus):
    options = {"n_iter": 1, "progress": False}
    topics = fit_topics(corpus[:30], 2, vocabulary=planted.vocabulary, vectors=planted.phi.T, **options)
    assert topics.vectors is not None
    assert_allclose(topics.knowledge["pretrained"] > 0, planted.phi.T > 0)
    with pytest.raises(ValueError, match=r"dict\(zip\(words, array\)\)"):
        fit_topics(corpus[:30], 2, vectors=planted.phi.T, **options)


@pytest.mark.parametrize(
    ("sources", "message"),
    [
        ({"vectors": {"a": 1}}, "is taken"),
        ({"x": {"other": 1}}, "shares no word"),
        ({"x": {"a": [1], "b": [1, 2]}}, "differ in length"),
        ({"x": pd.DataFrame({"score": [1], "tag": ["noun"]}, ["a"])}, "two sources"),
        ({"x": {"a": np.inf}}, "finite"),
        ({"x": pd.DataFrame({"word": ["a"], "score": [1]})}, "they are the index"),
    ],
)
def test_mistakes_in_knowledge_are_named(sources, message):
    with pytest.raises((ValueError, TypeError), match=message):
        Topics([[1, 2]], ["a", "b"]).with_knowledge(**sources)


class Reader(nn.Module):
    def __init__(self, kind):
        super().__init__()
        self.kind, self.head = kind, nn.Linear(16, 4)
        self.body = {
            "lstm": lambda: nn.LSTM(16, 16, batch_first=True),
            "cnn": lambda: nn.Conv1d(16, 16, 3, padding=1),
            "transformer": lambda: nn.TransformerEncoderLayer(16, 2, 16, dropout=0, batch_first=True),
        }[kind]()

    def forward(self, vectors):
        states = self.body(vectors.mT).relu().mT if self.kind == "cnn" else self.body(vectors)
        return self.head((states[0] if self.kind == "lstm" else states).mean(1))


@pytest.mark.parametrize("kind", ["lstm", "cnn", "transformer"])
def test_a_topic_embedding_pays_in_front_of_ones_own_network(planted, topics, data, kind):
    torch.manual_seed(0)
    ours, (texts, labels), errors = TopicEmbedding(topics, 16), planted.sample(400, seed=3), []
    ours.fit_prior(ids := ours.encode(data[0]), data[1])
    nn.init.normal_((plain := nn.Embedding(ours.num_embeddings, 16)).weight, std=0.1)
    for embedding, penalty in [(ours, ours.penalty), (plain, lambda: 0)]:
        model = nn.Sequential(embedding, Reader(kind))
        optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
        for _ in range(60):
            optimizer.zero_grad()
            (nn.functional.cross_entropy(model(ids), torch.tensor(data[1])) + penalty()).backward()
            optimizer.step()
        errors.append(np.mean(model(ours.encode(texts)).argmax(1).numpy() != labels))
    assert errors[0] < 0.7 * errors[1]
    for some in (ids, ids[:1]):
        assert_close(ours.fold()(some), ours(some))


def test_a_topic_embedding_takes_ones_own_ids_and_keeps_padding_at_zero(topics):
    with pytest.raises(ValueError, match="must run from 0"):
        topics.align({"w7": 1, "w300": 2})
    torch.manual_seed(0)
    layer = TopicEmbedding(topics.align(["<pad>", "w7", "w300"]), 2, padding_idx=0)
    ids = layer.encode(["w300 unknown w7 w7", "", "w7"], max_length=2)
    assert ids.tolist() == [[2, 1], [0, 0], [1, 0]]
    layer(ids).relu().sum().backward()
    assert layer.weight.grad.any()
    torch.optim.SGD(layer.parameters(), lr=1).step()
    assert type(folded := layer.fold()) is nn.Embedding
    assert (folded.padding_idx, folded.weight.any(dim=1).tolist()) == (0, [False, True, True])
