"""One training step, as the mean over whole epochs, against plain PyTorch loops in the same run.

python benchmarks/step.py [SHAPE ...] [--device cuda] [--threads N]
"""

import argparse
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from timing import median_seconds, report
from torch import nn

from ldareg_core import Topics
from ldareg_core.nn.fitting import Job
from ldareg_core.nn.inputs import Samples
from ldareg_core.nn.likelihoods import Sigmoids, Targets
from ldareg_core.nn.networks import Architecture
from ldareg_core.priors import CorrelatedPrior, PaperPrior
from ldareg_core.priors.evidence import PriorFit

HIDDEN, BATCH, N_STEPS = 128, 128, 50
STRENGTH, ALPHA = 1e-3, 1.0
TERMS = {"topics": 275, "vectors": 256}  # the default's Ψ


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
        return median_seconds(self.trainer(interval).run_epoch, 3 if interval == 1 else 5) / N_STEPS

    def default(self):
        rng, size = np.random.default_rng(0), self.shape.n_features
        terms = {name: rng.normal(0, width**-0.5, (size, width)) for name, width in TERMS.items()}
        variances = PriorFit({}, dict.fromkeys(["words", *TERMS], 0.2), 0.01, 0.0)
        job = replace(self.job, learning_rate=0.03)
        return (
            median_seconds(CorrelatedPrior().linear_trainer(job, terms, variances, job.data).run_epoch, 5)
            / N_STEPS
        )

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

        return median_seconds(run, 3 if one_hot else 5) / len(batches)


def measure(name, device):
    mlp, lstm = (Problem(SHAPES[name], kind, device) for kind in ("mlp", "lstm"))
    bag, lazy_lstm = mlp.stock(), lstm.ours(50)
    rows = [
        ("MLP, paper's prior, I_EM = 50", mlp.ours(50), "EmbeddingBag, no prior", bag),
        ("MLP, default prior", mlp.default(), "EmbeddingBag, no prior", bag),
        ("LSTM, I_EM = 50", lazy_lstm, "nn.LSTM on one-hot input", lstm.stock(one_hot=True)),
        ("LSTM, I_EM = 50", lazy_lstm, "EmbeddingBag + nn.LSTM, no prior", lstm.stock()),
    ]
    if name != "wide":  # there one I×J×K tensor takes 5 GB
        rows.append(("MLP, EM at every step", mlp.ours(1), "I×J×K", mlp.stock(one_hot=True, literal_em=True)))
    return [
        {
            "shape": name,
            "step": work,
            "ms": 1000 * ours,
            "baseline": other,
            "its ms": 1000 * theirs,
            "ratio": theirs / ours,
        }
        for work, ours, other, theirs in rows
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", default=list(SHAPES))
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    report([row for name in arguments.shapes for row in measure(name, arguments.device)])
