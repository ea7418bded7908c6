import subprocess
import sys
from copy import deepcopy
from dataclasses import replace

import numpy as np
import oracle
import pytest
import torch
from conftest import needs_cuda
from scipy import optimize, sparse
from torch import nn
from torch.testing import assert_close

from ldareg_core import Topics
from ldareg_core.nn import stopping
from ldareg_core.nn.calibration import calibrate
from ldareg_core.nn.fast.deferred import DeferredAdam
from ldareg_core.nn.fast.recurrence import Recurrence
from ldareg_core.nn.fast.shallow import ShallowAdam
from ldareg_core.nn.fitting import Job
from ldareg_core.nn.inputs import Bags, Samples
from ldareg_core.nn.likelihoods import Sigmoids, Softmax, Targets
from ldareg_core.nn.networks import Architecture, fused_recurrence
from ldareg_core.nn.training import predict_logits
from ldareg_core.nn.updates import TorchUpdate
from ldareg_core.priors import PRIORS, PaperPrior
from ldareg_core.priors.evidence import PriorFit
from ldareg_core.priors.grid import train_together

N_SAMPLES, N_FEATURES, HIDDEN, N_OUTPUTS = 12, 9, 4, 2
PHI = np.random.default_rng(0).dirichlet(np.ones(N_FEATURES), 3)
SHAPES = [("mlp", 1), ("mlp", 2), ("lstm", 1), ("lstm", 2)]


@pytest.fixture(autouse=True)
def double_precision():
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)


def make_job(kind="mlp", n_layers=1, **options):
    rng = np.random.default_rng(1)
    n_steps = 3 if kind == "lstm" else 1
    counts = rng.poisson(0.3, (N_SAMPLES * n_steps, N_FEATURES))
    counts[:, -1] = counts[0] = 0  # a feature that no batch touches, and an empty bag
    samples = Samples(sparse.csr_array(counts, dtype=np.float32), n_steps)
    values = torch.tensor(rng.random((N_SAMPLES, N_OUTPUTS)) < 0.5).double()
    architecture = Architecture(kind, N_FEATURES, N_OUTPUTS, HIDDEN, n_layers, n_steps)
    data, topics = (samples, Targets(values, torch.ones(N_SAMPLES, 1), Sigmoids())), as_topics(PHI)
    return Job(architecture, data, 0.01, 1e-3, topics.vocabulary, topics, **{"batch_size": 4} | options)


def as_topics(phi):
    return Topics(phi, [f"w{j}" for j in range(phi.shape[1])])


def start(job, name, n_terms=3, **settings):
    prior = PRIORS[name](**{key: value for key, value in settings.items() if hasattr(PRIORS[name], key)})
    if name != "correlated":
        return prior.trainer(job, job.data)
    terms = {"topics": np.random.default_rng(0).normal(size=(len(job.vocabulary), n_terms)) / n_terms**0.5}
    return prior.linear_trainer(job, terms, PriorFit({}, {"words": 0.8, "topics": 0.5}, 1.0, 0.0), job.data)


def make_trainer(kind="mlp", n_layers=1, prior="paper", em_interval=1, warmup_epochs=0, **options):
    schedule = {"em_interval": em_interval, "warmup_epochs": warmup_epochs}
    return start(make_job(kind, n_layers, **options), prior, strength=0.05, alpha=0.01, **schedule)


class Stock(nn.Module):
    """The same network from PyTorch's own dense layers."""

    def __init__(self, network):
        super().__init__()
        shape, ours = network.architecture, network.state_dict()
        self.head, self.n_steps = nn.Linear(HIDDEN, N_OUTPUTS), shape.n_steps
        if shape.kind == "lstm":
            self.body = nn.LSTM(N_FEATURES, HIDDEN, shape.n_layers, batch_first=True)
        else:
            second = [nn.Linear(HIDDEN, HIDDEN), nn.Sigmoid()] * (shape.n_layers - 1)
            self.body = nn.Sequential(nn.Linear(N_FEATURES, HIDDEN), nn.Sigmoid(), *second)
        first = ["first.weight", "recurrent.weight", "first.bias", "recurrent.bias"]
        order = ["head.weight", "head.bias", *first, *(name for name in ours if name.startswith("second."))]
        values = [ours[name].T if name == "first.weight" else ours[name] for name in order if name in ours]
        self.double().load_state_dict(dict(zip(self.state_dict(), values, strict=True)))

    def forward(self, rows):
        if isinstance(self.body, nn.LSTM):
            return self.head(self.body(rows.unflatten(0, (-1, self.n_steps)))[0][:, -1])
        return self.head(self.body(rows))


def dense(samples):
    return torch.tensor(samples.matrix.toarray(), dtype=torch.float64)


@pytest.mark.parametrize(("kind", "n_layers"), SHAPES)
@pytest.mark.parametrize(
    ("prior", "interval", "warmup_epochs"), [("paper", 1, 0), ("paper", 4, 2), ("l1", 1, 0), ("l2", 1, 0)]
)
def test_training_equals_stock_pytorch_with_the_literal_equations(
    kind, n_layers, prior, interval, warmup_epochs
):
    trainer = make_trainer(kind, n_layers, prior, em_interval=interval, warmup_epochs=warmup_epochs)
    stock = Stock(trainer.network)
    weight = next(stock.body.parameters())
    others = [parameter for parameter in stock.parameters() if parameter is not weight]
    optimizer = torch.optim.Adam([{"params": [weight]}, {"params": others, "weight_decay": 1e-3}], lr=0.01)
    theta, rng, step = np.full((len(weight), len(PHI)), 1 / len(PHI)), np.random.default_rng(0), 0
    for epoch in range(10):
        trainer.run_epoch()
        for rows in rng.permutation(N_SAMPLES).reshape(3, 4):
            optimizer.zero_grad()
            nn.BCEWithLogitsLoss()(
                stock(dense(trainer.samples.take(rows))), trainer.targets.values[rows].double()
            ).backward()
            current = weight.detach().numpy()
            gradients = {
                "paper": oracle.penalty_gradient(current, theta, PHI, 0.05) / (N_SAMPLES * N_OUTPUTS),
                "l1": 0.05 * np.sign(current),
                "l2": 0.05 * current,
            }
            weight.grad += torch.tensor(gradients[prior])
            optimizer.step()
            if epoch < warmup_epochs or step % interval == 0:
                theta = oracle.updated_theta(weight.detach().numpy(), theta, PHI, 0.05, 0.01)
            step += 1
    assert_close(trainer.network.first.weight.T, weight)
    assert_close(predict_logits(trainer.network, trainer.samples), stock(dense(trainer.samples)))
    if prior == "paper":
        assert_close(trainer.prior.theta, torch.tensor(theta))
        assert np.ptp(theta) > 0.05


def trained_logits(**options):
    trainer = make_trainer(**options)
    for _ in range(40):
        trainer.run_epoch()
    return predict_logits(trainer.network, trainer.samples)


@pytest.mark.parametrize(("kind", "n_layers"), SHAPES)
@pytest.mark.parametrize("prior", ["paper", "correlated"])
def test_sparse_equals_dense_over_many_steps(kind, n_layers, prior):
    options = {"kind": kind, "n_layers": n_layers, "prior": prior}
    assert_close(trained_logits(**options), trained_logits(dense=True, **options))


class Squares(Sigmoids):
    """A likelihood that no kernel knows."""

    def mean(self, logits):
        return logits.clone()

    def losses(self, logits, values):
        return (logits - values).square() / 2


@pytest.mark.parametrize("likelihood", [Sigmoids(), Softmax(), Squares()])
@pytest.mark.parametrize(
    ("hidden", "n_outputs", "update"), [(1, 2, ShallowAdam), (37, 3, ShallowAdam), (130, 130, DeferredAdam)]
)
def test_sparse_equals_dense_for_any_size_and_likelihood(likelihood, hidden, n_outputs, update):
    rng, trained = np.random.default_rng(0), []
    counts = np.tril(rng.normal(size=(11, N_FEATURES)), -1)  # bags of every length, in uneven batches
    values, weights = torch.tensor(rng.dirichlet(np.ones(n_outputs), 11)), torch.tensor(rng.random((11, 1)))
    data = Samples(sparse.csr_array(counts)), Targets(values, weights, likelihood)
    job = replace(make_job(), architecture=Architecture("mlp", N_FEATURES, n_outputs, hidden), data=data)
    for is_dense, expected in [(False, update), (True, TorchUpdate)]:
        trainer = start(replace(job, dense=is_dense), "paper", strength=0.05, em_interval=4)
        assert type(trainer.update) is expected
        trained.append(([trainer.run_epoch() for _ in range(5)], trainer.network.state_dict()))
    assert_close(*trained)


def test_a_batch_without_any_words_takes_the_dense_step():
    assert_close(trained_logits(batch_size=1), trained_logits(batch_size=1, dense=True))


@pytest.mark.parametrize("kind", ["mlp", "lstm"])
@pytest.mark.parametrize("prior", ["paper", "correlated"])
def test_the_single_precision_paths_equal_double_at_a_realistic_size(kind, prior):
    rng, n_steps = np.random.default_rng(0), 4 if kind == "lstm" else 1
    samples = Samples(
        sparse.random_array((512 * n_steps, 700), density=0.005, rng=rng, dtype="f4").tocsr(), n_steps
    )
    targets = Targets(torch.eye(3)[rng.integers(3, size=512)], torch.ones(512, 1), Softmax())
    topics, logits = as_topics(rng.dirichlet(np.ones(700), 40)), []
    job = Job(
        Architecture(kind, 700, 3, n_steps=n_steps), (samples, targets), 1e-3, 1e-4, topics.vocabulary, topics
    )
    weights = None
    for dtype in (torch.float64, torch.float32):
        torch.set_default_dtype(dtype)
        trainer = start(job, prior, n_terms=200, strength=0.01, em_interval=3, alpha=0.01)
        if weights:  # the random start depends on the dtype
            trainer.network.load_state_dict(weights)
        weights = deepcopy(trainer.network.state_dict())
        losses = [trainer.run_epoch() for _ in range(3)]
        logits.append(predict_logits(trainer.network, samples))
    assert losses[-1] < losses[0]
    assert_close(*logits, atol=1e-3, rtol=0)


@pytest.mark.parametrize(("likelihood", "n_weights"), [(Sigmoids(), 4), (Softmax(), 1)])
def test_the_closed_form_gradient_is_autograds(likelihood, n_weights):
    generator = torch.Generator().manual_seed(0)
    logits, values, weights = torch.rand(3, 6, 4, generator=generator, dtype=torch.float64)
    targets = Targets(values.softmax(1), weights[:, :n_weights], likelihood)
    [expected] = torch.autograd.grad(targets.loss(logits.requires_grad_()), logits)
    assert_close(targets.gradient(logits.detach()), expected)


def test_training_leaves_denormal_numbers_as_it_found_them():
    make_trainer().run_epoch()
    assert np.float32(1e-30) * np.float32(1e-10) > 0


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])
@pytest.mark.parametrize("n_layers", [1, 2])
def test_a_batched_grid_equals_its_runs_trained_alone(n_layers, device, monkeypatch):
    monkeypatch.setattr(stopping, "_LONGEST_WAIT", 10)
    runs = []
    for seed, strength, alpha, n_samples in [(0, 0.05, 0.01, 12), (1, 0.5, 1.0, 10), (2, 0.005, 0.0, 9)]:
        job = make_job("mlp", n_layers, seed=seed, device=device, max_epochs=25, patience=2)
        data = job.data[0].take(np.arange(n_samples)), job.data[1][:n_samples]
        prior = PaperPrior(strength=strength, alpha=alpha, em_interval=2)
        runs.append((prior, replace(job, data=data, validation=job.data)))
    together = train_together(runs)
    for ours, alone in zip(together, (prior.train(job) for prior, job in runs), strict=True):
        assert ours.best_epoch == alone.best_epoch
        assert_close(ours.network.state_dict(), alone.network.state_dict())
        assert_close(ours.learned, alone.learned)
    assert len({fitted.best_epoch for fitted in together}) > 1


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(("batch", "n_steps", "size"), [(5, 3, 2), (1, 1, 1), (1, 2, 1), (2, 3, 19)])
def test_the_fused_recurrence_equals_the_written_out_one(batch, n_steps, size, dtype):
    generator, shapes = (
        torch.Generator().manual_seed(0),
        [(batch, n_steps, 4 * size), (4 * size, size), (4 * size,)],
    )
    inputs = [torch.randn(shape, generator=generator, dtype=dtype, requires_grad=True) for shape in shapes]
    fused, ours = fused_recurrence(*inputs), Recurrence.apply(*inputs)
    assert_close(fused, ours)
    assert_close(*(torch.autograd.grad(states.square().sum(), inputs) for states in (fused, ours)))


def test_lazy_with_interval_one_equals_eager():
    eager = trained_logits(em_interval=50, warmup_epochs=40)
    assert torch.equal(trained_logits(em_interval=1), eager)
    assert not torch.equal(trained_logits(em_interval=50), eager)


@needs_cuda
@pytest.mark.parametrize(("kind", "n_layers"), SHAPES)
@pytest.mark.parametrize("prior", ["paper", "correlated", "l1", "l2"])
def test_cuda_equals_cpu(kind, n_layers, prior):
    options = {"kind": kind, "n_layers": n_layers, "prior": prior}
    assert_close(trained_logits(device="cuda", **options), trained_logits(**options), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("kind", ["mlp", "lstm"])
def test_the_sparse_path_builds_no_one_hot_tensor(kind):
    def input_shapes(**options):
        with torch.profiler.profile(record_shapes=True, acc_events=True) as profile:
            make_trainer(kind, prior="l2", batch_size=6, **options).run_epoch()
        return [shape for event in profile.events() for shape in event.input_shapes]

    one_hot = [6 * (3 if kind == "lstm" else 1), N_FEATURES]
    assert one_hot in input_shapes(dense=True)
    assert one_hot not in input_shapes()


def test_a_precomputed_projection_changes_nothing():
    trainer = make_trainer(prior="correlated")
    trainer.run_epoch()
    projected = trainer.network.first.with_projection(plain := replace(trainer.samples, projected=None)).take(
        np.array([5, 2, 7])
    )
    assert_close(
        predict_logits(trainer.network, projected),
        predict_logits(trainer.network, plain)[[5, 2, 7]],
    )


@pytest.mark.parametrize(("kind", "n_layers"), SHAPES)
def test_the_correlated_network_starts_at_the_base_rates(kind, n_layers):
    trainer = make_trainer(kind, n_layers, "correlated")
    expected = trainer.targets.base_logits().expand(N_SAMPLES, -1)
    assert_close(predict_logits(trainer.network, trainer.samples), expected)


def test_bags_read_scipy_and_torch_matrices_alike():
    matrix = torch.tensor([[0.0, 2, 0], [0, 0, 0], [1, 0, 3], [0, 0, 0]])
    for form in (sparse.coo_array(matrix.numpy()), matrix.to_sparse(), matrix):
        assert torch.equal(Bags.from_matrix(form, matrix).times(torch.eye(3)), matrix)


@pytest.mark.parametrize("likelihood", [Sigmoids(), Softmax()])
def test_calibration_finds_the_minimum_that_scipy_finds(likelihood):
    generator = torch.Generator().manual_seed(0)
    lifts, base = torch.randn(300, 3, generator=generator).double(), torch.tensor([-2.0, -1, 0]).double()
    draws = torch.multinomial((base + 2.5 * lifts).softmax(1), 1, generator=generator)[:, 0]
    targets = Targets(
        torch.eye(3)[draws].double(), torch.rand(300, 1, generator=generator).double() * 2, likelihood
    )

    def cost(point):
        loss = targets.loss(base + point[0] * lifts + point[1]).item() * 300 * targets.n_terms
        return loss + (2 * (point[0] - 1) ** 2 + point[1] ** 2) / 2

    assert calibrate(lifts, base, targets) == pytest.approx(optimize.minimize(cost, [1, 0]).x, abs=1e-3)


CORE_AT_WORK = (
    "from ldareg_core import LDARegClassifier, fit_topics; texts = ['a b', 'c d']; "
    "model = LDARegClassifier(fit_topics(texts, progress=False), max_epochs=1).fit(texts, [0, 1]); "
    "model.predict(texts), model.explain(texts)"
)


@pytest.mark.parametrize(
    ("statement", "absent"),
    [
        ("import ldareg_core, ldareg_core.cli", "numpy torch pandas papermill"),
        ("import ldareg_core.nn.fitting", "gensim sklearn pandas tomotopy IPython"),
        ("import ldareg_core.workflow.predicting", "torch sklearn"),
        (CORE_AT_WORK, "IPython ipywidgets papermill gensim tomotopy duckdb seaborn matplotlib transformers"),
    ],
)
def test_imports_stay_light(statement, absent):
    script = f"{statement}; import sys; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert not set(absent.split()) & set(loaded.split())
