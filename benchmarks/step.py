"""One training step, as the mean over whole epochs, against plain PyTorch loops in the same run.

python benchmarks/step.py [SHAPE ...] [--device cuda] [--threads N]
"""

import argparse
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from timing import report, timed
from torch import nn

from ldareg_core import Topics
from ldareg_core.nn.fitting import Job
from ldareg_core.nn.inputs import Samples
from ldareg_core.nn.likelihoods import Sigmoids, Targets
from ldareg_core.nn.networks import Architecture
from ldareg_core.priors import PaperPrior

HIDDEN, BATCH, N_STEPS = 128, 128, 50
STRENGTH, ALPHA = 1e-3, 1.0


class Loop(NamedTuple):
    run: Callable
    n_steps: int


class Shape(NamedTuple):
    n_features: int
    n_topics: int
    n_outputs: int
    n_events: int  # in a row of the MLP
    length: int  # the LSTM's steps


SHAPES = {
    "reference": Shape(5900, 200, 1, 8, 25),
    "clinical": Shape(4351, 50, 80, 100, 9),
    "wide": Shape(50_000, 200, 1, 8, 25),
}


class Problem:
    def __init__(self, shape, kind, device):
        rng, n_samples = np.random.default_rng(0), BATCH * N_STEPS
        length = shape.length if kind == "lstm" else 1
        zipf = 1 / np.arange(10, shape.n_features + 10)
        rows = np.repeat(np.arange(n_samples * length), max(shape.n_events // length, 1))
        cells = rows, rng.choice(shape.n_features, len(rows), p=zipf / zipf.sum())
        matrix = sparse.csr_array((np.ones(len(rows), np.float32), cells), (rows[-1] + 1, shape.n_features))
        labels = torch.tensor(rng.integers(2, size=(n_samples, shape.n_outputs))).float()
        self.shape, self.kind, self.device = shape, kind, device
        self.samples, self.targets = (
            Samples(matrix, length),
            Targets(labels, torch.ones(n_samples, 1), Sigmoids()),
        )
        architecture = Architecture(kind, shape.n_features, shape.n_outputs, HIDDEN, n_steps=length)
        self.phi = rng.dirichlet(np.full(shape.n_features, 0.1), shape.n_topics) + 1e-7
        topics, data = Topics(self.phi, list(map(str, range(shape.n_features)))), (self.samples, self.targets)
        self.job = Job(architecture, data, 1e-3, 1e-4, topics.vocabulary, topics, device=device)

    def trainer(self, interval, strength=STRENGTH, seed=0):
        prior = PaperPrior(strength=strength, alpha=ALPHA, em_interval=interval)
        return prior.trainer(replace(self.job, seed=seed), self.job.data)

    def ours(self, interval):
        return Loop(self.trainer(interval).run_epoch, N_STEPS)

    def stock(self, *, one_hot=False, literal_em=False):
        """Stock layers and fused Adam, on batches that are ready on the device."""
        n_features, is_lstm = self.shape.n_features, self.kind == "lstm"
        bag = nn.EmbeddingBag(n_features, HIDDEN, mode="sum", include_last_offset=True)
        first = (nn.Identity() if is_lstm else nn.Linear(n_features, HIDDEN)) if one_hot else bag
        lstm = nn.LSTM(n_features if one_hot else HIDDEN, HIDDEN, batch_first=True) if is_lstm else None
        model = nn.ModuleList([first, lstm, head := nn.Linear(HIDDEN, self.shape.n_outputs)]).to(self.device)
        weight, optimizer = next(model.parameters()), torch.optim.Adam(model.parameters(), fused=True)
        batches = [
            (bags.to_dense(n_features) if one_hot else bags, self.targets.values[rows].to(weight))
            for rows, bags in self.samples.take(np.arange(BATCH * (2 if one_hot else N_STEPS))).batches(
                BATCH, weight
            )
        ]
        phi = torch.tensor(self.phi.T).to(weight).contiguous()  # (J, K)
        theta = phi.new_full((len(weight), phi.shape[1]), 1 / phi.shape[1])

        def run():
            for inputs, labels in batches:
                hidden = first(inputs) if one_hot else first(inputs.indices, inputs.offsets, inputs.values)
                hidden = lstm(hidden.unflatten(0, (BATCH, -1)))[0][:, -1] if is_lstm else hidden.sigmoid()
                loss = nn.functional.binary_cross_entropy_with_logits(head(hidden), labels)
                if literal_em:
                    loss -= STRENGTH / len(self.samples) * (weight.abs() * (theta @ phi.T).log()).sum()
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
                if literal_em:
                    joint = theta[:, None, :] * phi  # (I, J, K), Eq. 7
                    shares = (
                        joint / joint.sum(2, keepdim=True) * (STRENGTH * weight.detach().abs())[..., None]
                    )
                    counts = shares.sum(1) + ALPHA / phi.shape[1]
                    theta.copy_(counts / counts.sum(1, keepdim=True))

        return Loop(run, len(batches))


def compare(ours, theirs, n_rounds):
    """The two take turns, so that a change in the machine's load meets both. The first round warms up."""
    rounds = [[timed(run)[1] / n_steps for run, n_steps in (ours, theirs)] for _ in range(n_rounds + 1)]
    ms, its_ms = 1000 * np.array(rounds[1:]).T
    return {"ms": np.median(ms), "its ms": np.median(its_ms), "ratio": np.median(its_ms / ms)}


def measure(name, device):
    mlp, lstm = (Problem(SHAPES[name], kind, device) for kind in ("mlp", "lstm"))

    def row(work, ours, other, theirs, n_rounds):
        return {"shape": name, "step": work, "baseline": other} | compare(ours, theirs, n_rounds)

    yield row("MLP, I_EM = 50", mlp.ours(50), "EmbeddingBag, no prior", mlp.stock(), 25)
    yield row("LSTM, I_EM = 50", lstm.ours(50), "EmbeddingBag + nn.LSTM, no prior", lstm.stock(), 5)
    yield row("LSTM, I_EM = 50", lstm.ours(50), "nn.LSTM on one-hot input", lstm.stock(one_hot=True), 3)
    if name != "wide":  # there one I×J×K tensor takes 5 GB
        yield row("MLP, EM at every step", mlp.ours(1), "I×J×K", mlp.stock(one_hot=True, literal_em=True), 3)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", default=list(SHAPES))
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    report([row for name in arguments.shapes for row in measure(name, arguments.device)])
