"""One training step with EM at every step: ours against the form with an I×J×K responsibility tensor.

python benchmarks/step.py [--device cuda]
"""

import argparse
import itertools

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from timing import median_seconds
from torch import nn

from ldareg_core.nn.inputs import Samples
from ldareg_core.nn.networks import Architecture
from ldareg_core.nn.objective import Targets
from ldareg_core.nn.recipes import Recipe

N_FEATURES, HIDDEN, N_TOPICS, BATCH, N_SAMPLES = 5900, 128, 200, 128, 6400
STRENGTH, ALPHA = 1e-3, 1.0
SHAPES = {"mlp": (1, 8), "lstm": (25, 1)}  # steps, and words per step


def make_data(kind, rng):
    n_steps, n_words = SHAPES[kind]
    zipf = 1 / np.arange(10, N_FEATURES + 10)
    rows = np.repeat(np.arange(N_SAMPLES * n_steps), n_words)
    columns = rng.choice(N_FEATURES, len(rows), p=zipf / zipf.sum())
    matrix = sparse.csr_array(
        (np.ones(len(rows), np.float32), (rows, columns)), shape=(rows[-1] + 1, N_FEATURES)
    )
    labels = torch.tensor(rng.integers(2, size=(N_SAMPLES, 1))).float()
    return Samples(matrix, n_steps), Targets(labels, torch.ones(N_SAMPLES, 1), softmax=False)


def our_step(kind, samples, targets, phi, device, **options):
    architecture = Architecture(kind, N_FEATURES, 1, HIDDEN, n_steps=samples.n_steps)
    recipe = Recipe(architecture, "paper", STRENGTH, 1e-3, 1e-4, alpha=ALPHA, device=device, **options)
    trainer = recipe.published(samples, targets, phi)
    like = trainer.network.head.weight
    batches, targets = itertools.cycle(samples.batches(BATCH, like)), targets.to(like)

    def step():
        rows, bags = next(batches)
        trainer.step(bags, targets[rows])

    return step


def literal_step(kind, samples, targets, phi, device):
    """Stock dense layers on one-hot input, and Eq. 7 as a tensor."""
    body = nn.LSTM(N_FEATURES, HIDDEN, batch_first=True) if kind == "lstm" else nn.Linear(N_FEATURES, HIDDEN)
    model = nn.ModuleList([body, head := nn.Linear(HIDDEN, 1)]).to(device)
    weight, optimizer = next(body.parameters()), torch.optim.Adam(model.parameters(), fused=True)
    phi = torch.tensor(phi.T, dtype=torch.float32, device=device).contiguous()  # (J, K)
    theta = torch.full((len(weight), N_TOPICS), 1 / N_TOPICS, device=device)
    inputs = torch.tensor(samples.take(np.arange(BATCH)).matrix.toarray(), device=device)
    labels = targets.values[:BATCH].to(device)

    def step():
        hidden = (
            body(inputs.unflatten(0, (BATCH, -1)))[0][:, -1] if kind == "lstm" else body(inputs).sigmoid()
        )
        penalty = -STRENGTH / N_SAMPLES * (weight.abs() * (theta @ phi.T).log()).sum()
        optimizer.zero_grad()
        (nn.functional.binary_cross_entropy_with_logits(head(hidden), labels) + penalty).backward()
        optimizer.step()
        joint = theta[:, None, :] * phi  # (I, J, K)
        responsibilities = joint / joint.sum(2, keepdim=True)
        counts = (responsibilities * (STRENGTH * weight.detach().abs())[..., None]).sum(1) + ALPHA / N_TOPICS
        theta.copy_(counts / counts.sum(1, keepdim=True))

    return step


def main(device):
    rng = np.random.default_rng(0)
    phi = rng.dirichlet(np.full(N_FEATURES, 0.1), N_TOPICS) + 1e-7
    rows = []
    for kind in SHAPES:
        problem = kind, *make_data(kind, rng), phi, device
        literal = median_seconds(literal_step(*problem), repeats=5)
        rows.append((kind, "I×J×K responsibilities", 1000 * literal, 1.0))
        for name, options in [
            ("dense, EM at every step", {"dense": True}),
            ("sparse, EM at every step", {}),
            ("sparse, I_EM = 50", {"em_interval": 50}),
        ]:
            seconds = median_seconds(our_step(*problem, **options), repeats=3, calls=50)
            rows.append((kind, name, 1000 * seconds, literal / seconds))
    print(
        pd.DataFrame(rows, columns=["network", "form", "ms per step", "speed-up"])
        .round(1)
        .to_string(index=False)
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    main(parser.parse_args().device)
