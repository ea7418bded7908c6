import numpy as np
import oracle
import pytest
import torch
from conftest import needs_cuda
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

from ldareg_core import LDARegularizer
from ldareg_core.nn.fast.products import log, mix, sum_over_words


@st.composite
def problems(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32 - 1)))
    n_neurons, n_features, n_topics = (
        draw(st.integers(1, 4)),
        draw(st.integers(2, 8)),
        draw(st.integers(1, 5)),
    )
    weights = rng.normal(size=(n_neurons, n_features))
    weights[:, 1:] *= rng.random((n_neurons, n_features - 1)) > 0.2
    phi = rng.dirichlet(np.full(n_features, 0.7), n_topics)
    strength, alpha = draw(st.sampled_from([1e-3, 1.0, 30.0])), draw(st.sampled_from([0.0, 1e-4, 1.0, 10.0]))
    return weights, phi, strength, alpha


def small(n_features=6, **options):
    layer = nn.Linear(n_features, 3)
    phi = np.random.default_rng(0).dirichlet(np.ones(n_features), 4)
    return layer, LDARegularizer(layer.weight, phi, 5.0, 0.1, n_samples=10, **options)


@given(problems(), st.sampled_from([0, 1]))
def test_gradient_and_theta_follow_the_papers_equations(problem, feature_axis):
    weights, phi, strength, alpha = problem
    by_neuron = (lambda matrix: matrix) if feature_axis else (lambda matrix: matrix.T)
    weight = nn.Parameter(torch.tensor(by_neuron(weights)))
    reg = LDARegularizer(weight, phi, strength, alpha, n_samples=7, n_outputs=3, feature_axis=feature_axis)
    theta = np.full((len(weights), len(phi)), 1 / len(phi))
    for _ in range(3):
        expected = oracle.penalty_gradient(weights, theta, phi, strength) / (7 * 3)
        for differentiate in (lambda: reg.penalty().backward(), reg.add_gradient):
            weight.grad = None
            differentiate()
            assert_allclose(by_neuron(weight.grad), expected, rtol=1e-9, atol=1e-14)
        reg.step()
        theta = oracle.updated_theta(weights, theta, phi, strength, alpha)
        assert_allclose(reg.theta, theta, rtol=1e-8)


@given(problems())
def test_an_em_step_never_worsens_its_objective(problem):
    weights, phi, strength, alpha = problem
    reg = LDARegularizer(torch.tensor(weights), phi, strength, alpha, n_samples=1)
    values = []
    for _ in range(10):
        values.append(oracle.em_objective(weights, reg.theta.numpy(), phi, strength, alpha))
        reg.step()
    assert np.diff(values).max() <= 1e-10 * abs(values[0])


@pytest.mark.parametrize(
    ("interval", "warmup_steps", "expected"), [(1, 0, range(10)), (4, 0, [0, 4, 8]), (4, 3, [0, 1, 2, 4, 8])]
)
def test_theta_moves_on_the_steps_of_algorithm_1(interval, warmup_steps, expected):
    _, reg = small(interval=interval, warmup_steps=warmup_steps)
    moved = []
    for step in range(10):
        before = reg.theta.clone()
        reg.step()
        moved += [] if torch.equal(before, reg.theta) else [step]
    assert moved == list(expected)


def test_the_lazy_update_takes_the_sign_afresh():
    layer, reg = small(interval=100)
    reg.step()
    [before] = torch.autograd.grad(reg.penalty(), layer.weight)
    layer.weight.data.neg_()
    reg.step()
    assert torch.equal(torch.autograd.grad(reg.penalty(), layer.weight)[0], -before)


@pytest.mark.parametrize(
    ("build", "name", "feature_axis", "n_neurons"),
    [
        (lambda: nn.Linear(6, 3), "weight", 1, 3),
        (lambda: nn.Embedding(6, 3), "weight", 0, 3),
        (lambda: nn.EmbeddingBag(6, 3), "weight", 0, 3),
        (lambda: nn.LSTM(6, 3), "weight_ih_l0", 1, 12),
    ],
)
def test_it_trains_a_users_own_layer_without_changing_its_state(build, name, feature_axis, n_neurons):
    module = build()
    keys, weight = list(module.state_dict()), getattr(module, name)
    reg = LDARegularizer(weight, np.eye(2, 6) + 0.1, 1.0, n_samples=1, feature_axis=feature_axis)
    optimizer, size = torch.optim.SGD(module.parameters(), lr=1e-3), weight.abs().sum().item()
    reg.penalty().backward()
    optimizer.step()
    reg.step()
    assert weight.abs().sum() < size
    assert reg.theta.shape == (n_neurons, 2)
    assert list(module.state_dict()) == keys


@pytest.mark.parametrize(
    ("target", "dtype"),
    [
        (torch.float64, torch.float64),
        (torch.bfloat16, torch.float32),
        pytest.param("cuda", torch.float32, marks=needs_cuda),
    ],
)
def test_it_follows_the_weight_across_devices_and_dtypes(target, dtype):
    layer, reg = small()
    reg.step()
    expected = reg.penalty().item()
    layer.to(target)
    assert reg.penalty().item() == pytest.approx(expected, rel=0.01)
    reg.penalty().backward()
    reg.step()
    assert (reg.theta.dtype, reg.theta.device) == (dtype, layer.weight.device)


def test_it_keeps_full_precision_under_autocast():
    _, reg = small()
    with torch.autocast("cpu"):
        reg.step()
        assert reg.penalty().dtype == reg.theta.dtype == torch.float32


def test_training_goes_on_after_a_look_in_inference_mode():
    layer, reg = small()
    reg.step()
    with torch.inference_mode():
        logged = reg.penalty().item()
    reg.penalty().backward()
    assert (layer.weight.grad * layer.weight).sum().item() == pytest.approx(logged)


def test_state_dict_resumes_in_the_middle_of_an_interval(tmp_path):
    layer, reg = small(interval=3)
    for _ in range(5):
        reg.step()
    torch.save(reg.state_dict(), tmp_path / "state.pt")
    twin, resumed = small(interval=3)
    twin.load_state_dict(layer.state_dict())
    resumed.load_state_dict(torch.load(tmp_path / "state.pt", weights_only=True))
    for _ in range(3):
        reg.step()
        resumed.step()
        assert torch.equal(reg.penalty(), resumed.penalty())


def test_features_that_the_corpus_lacks_are_smoothed_and_reported():
    weight = nn.Parameter(torch.ones(2, 3))
    reg = LDARegularizer(weight, [[0.9, 0.0, 0.1], [0.7, 0.0, 0.3]], n_samples=1)
    reg.add_gradient()
    assert reg.missing_features == [1]
    assert_allclose(weight.grad[:, 1], weight.grad[:, 2], rtol=1e-6)


def test_a_neuron_of_zeros_with_no_dirichlet_term_stays_uniform():
    reg = LDARegularizer(torch.zeros(1, 2), [[0.9, 0.1], [0.2, 0.8]], alpha=0, n_samples=1)
    reg.step()
    assert reg.theta.tolist() == [[0.5, 0.5]]


def test_nothing_larger_than_the_weights_is_allocated():
    class Largest(TorchDispatchMode):
        size = 0

        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            result = function(*args, **(kwargs or {}))
            self.size = max(self.size, result.numel() if isinstance(result, torch.Tensor) else 0)
            return result

    weight = nn.Parameter(torch.ones(30, 50))
    reg = LDARegularizer(weight, np.ones((20, 50)), n_samples=1)
    with Largest() as largest:
        reg.penalty().backward()
        reg.step()
    assert largest.size == weight.numel()


@pytest.mark.parametrize(
    ("phi", "options", "message"),
    [
        (np.ones((2, 3)), {}, "Did you mean feature_axis=0"),
        (np.full((2, 5), np.nan), {}, "NaN"),
        (-np.ones((2, 5)), {}, "negative"),
        (np.ones((2, 5)), {"alpha": -1}, "alpha"),
        (np.ones((2, 5)), {"interval": 0}, "interval"),
    ],
)
def test_bad_arguments_are_named(phi, options, message):
    with pytest.raises(ValueError, match=message):
        LDARegularizer(torch.ones(3, 5), phi, n_samples=1, **options)


def test_a_grad_scaler_does_not_weaken_the_prior():
    layer, reg = small()
    [expected] = torch.autograd.grad(reg.penalty(), layer.weight)
    scaler, optimizer = torch.amp.GradScaler("cpu"), torch.optim.SGD(layer.parameters(), lr=0)
    scaler.scale(0 * layer.weight.sum()).backward()
    with pytest.raises(ValueError, match=r"add_gradient\(scaler\)"):
        reg.add_gradient()
    reg.add_gradient(scaler)
    scaler.unscale_(optimizer)
    assert torch.equal(layer.weight.grad, expected)
    scaler._enabled = False  # the error's traceback keeps it alive for later tests


def test_add_gradient_follows_a_subclasss_own_penalty():
    class Squared(LDARegularizer):
        def penalty(self):
            return self.weight.square().sum()

    Squared(weight := nn.Parameter(torch.ones(1, 2)), [[0.5, 0.5]], n_samples=1).add_gradient()
    assert weight.grad.tolist() == [[2, 2]]


@pytest.mark.parametrize("by_word", [False, True])
@torch.no_grad()
def test_the_fast_products_equal_plain_ones_and_keep_the_weights_layout(by_word):
    theta, phi, weight = (torch.rand(shape) for shape in [(16, 7), (7, 3000), (16, 3000)])
    if by_word:
        phi, weight = phi.T.contiguous().T, weight.T.contiguous().T
    mixed = mix(theta, phi, like=weight)
    assert mixed.stride() == log(mixed).stride() == weight.stride()
    torch.testing.assert_close(log(mixed), mixed.log())
    torch.testing.assert_close(mixed, theta @ phi)
    torch.testing.assert_close(sum_over_words(weight, phi), weight @ phi.T, rtol=1e-4, atol=0)
