"""Every estimator, layer and explanation on a second device, against the CPU. `test_devices.py` runs this."""

import os

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from torch import nn

from ldareg_core import (
    DistilledLDA,
    LDARegClassifier,
    LDARegularizer,
    Prior,
    TopicEmbedding,
    TopicLinear,
    load,
)
from ldareg_core.explain.discovery import Discovery
from ldareg_core.nn import training
from ldareg_core.priors import CorrelatedPrior
from ldareg_core.priors.grid import train_together
from ldareg_core.running import trials
from ldareg_core.studies.paper import comparison
from ldareg_core.studies.paper.setup import Setup
from ldareg_core.views.explorers import NeuronExplorer, PredictionExplorer

DEVICE = os.environ["LDAREG_TEST_DEVICE"]
if DEVICE == "simulated":
    import simulated_device
simulated = pytest.mark.skipif(DEVICE != "simulated", reason="reads the simulated device's notes")
SMALL = {"hidden_size": 4, "max_epochs": 2, "max_steps": 3, "batch_size": 16, "random_state": 0}


class Learning(Prior):
    """With all that a user's prior may have: Φ, a tensor made on the CPU, a parameter, and a step."""

    def start(self):
        self.rates, self.log_scale = (
            torch.tensor(np.linspace(1, 2, len(self.vocabulary))),
            nn.Parameter(torch.zeros(1)),
        )

    def penalty(self):
        return (
            self.strength * (self.log_scale.exp() * self.weight.abs() * self.rates * self.phi.mean(0)).sum()
        )

    def step(self):
        self.rates *= 0.99

    def learned(self):
        return {"log_scale": self.log_scale}


@pytest.fixture(scope="module")
def data(planted):
    return planted.sample(32, seed=2)


def is_there(model):
    return {parameter.device.type for parameter in model.network_.parameters()} == {DEVICE}


@pytest.mark.parametrize("prior", ["correlated", "paper", "l1", "l2", Learning()], ids=str)
@pytest.mark.parametrize(("network", "n_layers"), [("mlp", 1), ("lstm", 2)])
def test_a_classifier_trains_explains_and_is_saved(topics, data, tmp_path, prior, network, n_layers):
    texts, labels = data
    labels = labels if network == "mlp" else np.c_[labels < 2, labels == 3]
    there, here = (
        LDARegClassifier(topics, prior=prior, network=network, n_layers=n_layers, device=device, **SMALL).fit(
            texts, labels
        )
        for device in (DEVICE, "cpu")
    )
    assert is_there(there)
    assert_allclose(there.predict_proba(texts), here.predict_proba(texts), atol=2e-3)
    assert_allclose(*(model.explain(texts[:2])["contribution"].sum() for model in (there, here)), atol=1e-2)
    there.save(tmp_path / "model")
    loaded = load(tmp_path / "model", device=DEVICE)
    assert is_there(loaded)
    assert is_there(here.set_params(device=DEVICE))
    assert not is_there(there.set_params(device="cpu"))
    assert_allclose(loaded.predict_proba(texts), there.predict_proba(texts), atol=1e-3)


@pytest.mark.filterwarnings("ignore:Θ is nearly")
@pytest.mark.parametrize("settings", [{}, {"prior": "paper", "network": "lstm", "update": "dense"}])
def test_neurons_and_explorers(topics, data, settings):
    texts, model = data[0][:6], LDARegClassifier(topics, device="cpu", **SMALL, **settings).fit(*data)

    def results(neurons):
        dropped = neurons.silencing_drop(texts, np.zeros((6, 1), int), texts)
        return np.c_[neurons.significance(texts, reference=texts), dropped, neurons.excitation(texts)]

    expected = results(model.neurons())
    assert_allclose(results(model.set_params(device=DEVICE).neurons()), expected, atol=1e-3)
    assert "neuron" in NeuronExplorer(model, texts).page.value
    assert "The chance of each label" in PredictionExplorer(model, texts).page.value


@pytest.mark.parametrize("network", ["unrolled", "dnn-3l"])
def test_a_student(topics, data, tmp_path, monkeypatch, network):
    monkeypatch.setattr("ldareg_core.distill.teaching._N_LESSONS", 128)
    options = {"network": network, "max_epochs": 1, "learning_rate": 0.05, "random_state": 0}
    there, here = (DistilledLDA(topics, device=device, **options).fit(data[0]) for device in (DEVICE, "cpu"))
    there.save(tmp_path / "student")
    expected = here.transform(data[0])
    for student in (there, load(tmp_path / "student", device=DEVICE), here.set_params(device=DEVICE)):
        assert is_there(student)
        assert_allclose(student.transform(data[0]), expected, atol=2e-3)
    if network == "dnn-3l":
        assert Discovery(there).top_words(1).shape == (18, 10)


@pytest.mark.parametrize("kind", [TopicLinear, TopicEmbedding])
def test_a_layer_in_a_users_own_loop(topics, data, kind):
    outputs = []
    for device in (DEVICE, "cpu"):
        torch.manual_seed(0)
        inputs = (layer := kind(topics, 3)).encode(data[0]).to_dense().to(device)
        layer.to(device).fit_prior(inputs, torch.tensor(data[1]).to(device))
        ((layer(inputs) - 1).square().mean() + layer.penalty()).backward()
        torch.optim.SGD(layer.parameters(), lr=1).step()
        outputs.append(layer.fold()(inputs).detach().cpu())
    assert_allclose(*outputs, atol=1e-3)


def test_the_regularizer_starts_on_the_device_or_follows_its_weight_there(topics, monkeypatch):
    # So that a moved parameter stays the same object, as it does on a real GPU.
    monkeypatch.setattr(torch.__future__, "_swap_module_params_on_conversion", True)
    thetas = []
    for first, second in [("cpu", "cpu"), (DEVICE, DEVICE), ("cpu", DEVICE)]:
        torch.manual_seed(0)
        layer = nn.Linear(len(topics.vocabulary), 2).to(first)
        reg = LDARegularizer(layer.weight, topics.phi, 1.0, n_samples=1)
        reg.step()
        layer.to(second)
        reg.add_gradient()
        reg.load_state_dict(reg.state_dict())
        reg.step()
        thetas.append(reg.theta.cpu())
    assert_allclose(thetas[1:], thetas[:1] * 2, atol=1e-4)


def test_a_batched_grid(topics, data):
    models = [LDARegClassifier(topics, prior="paper", strength=s, device=DEVICE, **SMALL) for s in (1e-3, 1)]
    plans = [model.plan(*data) for model in models]
    for plan, fitted in zip(plans, train_together([plan[:2] for plan in plans]), strict=True):
        together = plan.finish(fitted).predict_proba(data[0])
        assert_allclose(together, plan.finish(plan.prior.train(plan.job)).predict_proba(data[0]), atol=1e-3)


def test_the_device_may_be_torchs_default(topics, data, tmp_path):
    expected = LDARegClassifier(topics, device="cpu", **SMALL).fit(*data).predict_proba(data[0])
    torch.set_default_device(DEVICE)
    try:
        for device in ("cpu", DEVICE):
            LDARegClassifier(topics, device=device, **SMALL).fit(*data).save(tmp_path / "model")
            model = load(tmp_path / "model", device=device)
            assert_allclose(model.predict_proba(data[0]), expected, atol=2e-3)
            model.explain(data[0][:1]), model.neurons().significance(data[0][:1])
        DistilledLDA(topics, network="dnn-2l", max_epochs=1, device="cpu").fit(data[0]).transform(data[0])
        assert TopicEmbedding(topics, 2).weight.device.type == DEVICE
    finally:
        torch.set_default_device(None)


def test_a_study_keeps_to_one_process_batches_its_final_seeds_and_has_its_own_cache(monkeypatch):
    batches, processes, run, batch = [], [], trials.in_processes, comparison.grid_trials
    monkeypatch.setattr(comparison, "_prepare", lambda *_: None)
    monkeypatch.setattr(comparison, "grid_trials", lambda *a: batches.append(len(a[2])) or batch(*a))
    monkeypatch.setattr(trials, "in_processes", lambda *a: processes.append(a[2]) or run(*a))
    setup = Setup(
        "demo", 60, corpus="demo", corpus_tokens=3000, n_topics=2, hidden_size=2, max_epochs=1, device=DEVICE
    )
    arms = comparison.candidates(["paper", "L2"], {"lambdas": [0.1, 1], "l2_rates": [0.1]})
    assert len(comparison.compare([setup], arms, seeds=[0, 1, 2])) == 6
    assert (batches, set(processes)) == ([2, 3], {1})

    auto = setup.but(device="auto")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    on_cpu = auto.cache_key
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert on_cpu != auto.cache_key


@simulated
@pytest.mark.parametrize("prior", ["correlated", "paper", "l1", "l2", Learning()], ids=str)
@pytest.mark.parametrize("network", ["mlp", "lstm"])
def test_no_step_waits_for_the_device(topics, data, monkeypatch, prior, network):
    def waits_in_an_epoch(batch_size):
        def spy(trainer):
            simulated_device.waits.clear()
            loss = run_epoch(trainer)
            seen.append(list(simulated_device.waits))
            return loss

        seen = []
        monkeypatch.setattr(training.Trainer, "run_epoch", spy)
        settings = SMALL | {"batch_size": batch_size, "early_stopping": False, "device": DEVICE}
        is_solved = (prior, network) == ("correlated", "mlp")  # but under a subclass, it is trained
        LDARegClassifier(
            topics,
            prior=type("Trained", (CorrelatedPrior,), {})() if is_solved else prior,
            network=network,
            **settings,
        ).fit(*data)
        return seen[-1]

    run_epoch = training.Trainer.run_epoch
    simulated_device.operations.clear()
    assert waits_in_an_epoch(32) == waits_in_an_epoch(8)
    assert ("fused LSTM cell" in simulated_device.operations) == (network == "lstm")


@simulated
def test_the_simulation_catches_what_a_gpu_would():
    there = torch.ones(2, device=DEVICE)
    with pytest.raises(RuntimeError, match="mixes"):
        there + torch.ones(2)
    with pytest.raises(TypeError, match="float64"):
        there.double()
    simulated_device.waits.clear()
    assert float((there * 2).sum()) == 4
    assert len(simulated_device.waits) == 1
