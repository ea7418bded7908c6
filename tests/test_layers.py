import numpy as np
import pytest
import torch
from scipy import sparse
from torch import nn
from torch.testing import assert_close

from ldareg_core import TopicLinear, Topics


def trained(topics, texts, labels):
    torch.manual_seed(0)
    layer = TopicLinear(topics, 16)
    inputs = layer.encode(texts)
    layer.fit_prior(inputs, labels)
    model = nn.Sequential(layer, nn.ReLU(), nn.Linear(16, 4))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    for _ in range(100):
        optimizer.zero_grad()
        (nn.functional.cross_entropy(model(inputs), torch.tensor(labels)) + layer.penalty()).backward()
        optimizer.step()
    return model


def test_it_pays_in_a_users_own_model_and_distrusts_shuffled_topics(planted, topics):
    train, (texts, labels) = planted.sample(60, seed=2), planted.sample(500, seed=3)
    real, shuffled = (trained(each, *train) for each in (topics, topics.shuffled(0)))
    accuracy = [
        np.mean(model(model[0].encode(texts)).argmax(1).numpy() == labels) for model in (real, shuffled)
    ]
    assert 1 - accuracy[0] < (1 - accuracy[1]) / 4
    assert shuffled[0].basis_scale.max() < real[0].basis_scale.max() / 4


def test_every_input_form_the_fold_and_a_reloaded_state_agree(planted, topics):
    texts, labels = planted.sample(30, seed=2)
    layer = trained(topics, texts, labels)[0]
    inputs = layer.encode([*texts, ""])
    expected = layer(inputs.to_dense())
    reloaded = TopicLinear(topics, 16)
    reloaded.load_state_dict(layer.state_dict())
    assert_close(layer(inputs), expected)
    assert_close(layer(sparse.csr_array(inputs.to_dense().numpy())), expected)
    assert_close(layer(inputs.to_dense()[None]), expected[None])
    assert_close(layer.fold()(inputs.to_dense()), expected)
    assert_close((reloaded(inputs), reloaded.penalty()), (expected, layer.penalty()))
    assert_close(layer.double()(inputs).float(), expected)


def test_it_works_with_bare_topics_and_names_a_wrong_width():
    layer = TopicLinear(Topics([[1, 2, 0], [0, 1, 3]], ["a", "b", "c"]), 2)
    assert layer(layer.encode(["a b"])).shape == (1, 2)
    with pytest.raises(ValueError, match="3 words, got 4"):
        layer(torch.ones(1, 4))
