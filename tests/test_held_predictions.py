"""The published priors, networks and students at a fixed seed, against what release 0.1.0 gave."""

import json
from pathlib import Path

import numpy as np
import pytest

from ldareg_core import DistilledLDA, LDARegClassifier, Topics

HELD = Path(__file__).with_name("held_predictions.json")
TARGETS = {"binary": lambda y: y < 2, "classes": lambda y: y, "labels": lambda y: np.c_[y < 2, y == 3]}
CASES = {
    f"{prior}, {network} of {n_layers}, {target}": {"prior": prior, "network": network, "n_layers": n_layers}
    for prior in ("paper", "l1", "l2")
    for network, n_layers, target in [("mlp", 1, "binary"), ("mlp", 2, "classes"), ("lstm", 2, "labels")]
}
CASES["lazy, classes"] = {"prior": "paper", "alpha": 1e-4, "em_interval": 3, "warmup_epochs": 1}
CASES["dense, binary"] = {"prior": "paper", "update": "dense", "strength": 0.1}
CASES |= {name: {"network": name} for name in ("unrolled", "dnn-3l")}


def outputs(planted, name):
    vectors = planted.phi.T * 100 + np.random.default_rng(0).normal(size=(400, 4))
    topics = Topics(planted.phi + 1e-4, planted.vocabulary, vectors=vectors)
    (texts, labels), (new, _) = planted.sample(80, seed=2), planted.sample(3, seed=3)
    if ", " not in name:
        return (
            DistilledLDA(topics, max_epochs=1, device="cpu", random_state=0, **CASES[name])
            .fit(texts)
            .transform(new)
        )
    settings = {"hidden_size": 8, "max_epochs": 6, "batch_size": 16, "learning_rate": 0.03} | CASES[name]
    model = LDARegClassifier(topics, device="cpu", random_state=0, **settings)
    return model.fit(texts, TARGETS[name.split(", ")[-1]](labels)).predict_proba(new)


@pytest.mark.parametrize("name", CASES)
def test_it_gives_what_it_gave(planted, name):
    # The paper's two-layer LSTM moves by 4e-4 between releases of torch.
    tolerance = 1e-3 if name.startswith("paper, lstm") else 2e-4
    np.testing.assert_allclose(outputs(planted, name), json.loads(HELD.read_text())[name], atol=tolerance)
