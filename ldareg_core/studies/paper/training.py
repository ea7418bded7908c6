"""One training run under the paper's protocol: 64/16/20, the epoch chosen on validation data."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.preprocessing import normalize
from torch import Tensor

from ldareg_core.classifier import LDARegClassifier
from ldareg_core.evaluation.linear import Prediction
from ldareg_core.evaluation.scores import score
from ldareg_core.nn.fast.grid import stop_together
from ldareg_core.nn.inputs import Bags, Samples
from ldareg_core.nn.likelihoods import Targets, matched_thresholds
from ldareg_core.nn.networks import Architecture
from ldareg_core.nn.recipes import DEFAULTS, Recipe
from ldareg_core.nn.sparse import SparseLinear
from ldareg_core.nn.stopping import Choice, Fold, stop_early
from ldareg_core.nn.training import Trainer, predict_logits, resolve_device
from ldareg_core.priors.evidence import duplicate_ids
from ldareg_core.priors.paper import LDARegularizer, distance_from_uniform
from ldareg_core.running.cache import cached
from ldareg_core.studies.methods import DEFAULT, predict_test
from ldareg_core.studies.paper.embeddings import EMBEDDINGS, embedding
from ldareg_core.studies.paper.setup import Setup
from ldareg_core.studies.tasks import Draw
from ldareg_core.text.documents import read_documents
from ldareg_core.text.features import Features
from ldareg_core.text.splits import validation_splits
from ldareg_core.text.tokenizer import Tokenizer

FULL_RATIO = 0.8
SEQUENCE_LENGTH = 25
_PRIORS = {"paper": "paper", "paper, shuffled": "paper", "L1": "l1", "L2": "l2"} | dict.fromkeys(
    EMBEDDINGS, "l2"
)
METHODS = (*_PRIORS, DEFAULT, "correlated, one chain")


@dataclass(frozen=True)
class Arm:
    """A method with its hyperparameters. The L1 and L2 rates are those at the full training ratio."""

    method: str
    strength: float = 1e-3
    alpha: float = 1.0


class EmbeddedLinear(SparseLinear):
    """A linear layer over frozen word vectors."""

    table: Tensor

    def __init__(self, table: NDArray, out_features: int) -> None:
        super().__init__(table.shape[1], out_features)
        self.register_buffer("table", torch.from_numpy(table))

    @property
    def reads_rows(self) -> bool:
        return False

    def _product(self, bags: Bags) -> Tensor:
        return bags.times(self.table) @ self.weight


@dataclass
class TimedTrainer(Trainer):
    epoch_seconds: list[float] = field(default_factory=list)

    def run_epoch(self) -> float:
        start = time.perf_counter()
        loss = super().run_epoch()
        self.epoch_seconds.append(time.perf_counter() - start)
        return loss


def trial(setup: Setup, arm: Arm, ratio: float, seed: int) -> dict[str, Any]:
    """`ratio` is the share of the whole data set that is trained and validated on."""
    if arm.method in ("L1", "L2"):
        setup = setup.but(corpus="", corpus_tokens=0, backend=Setup.backend, thin=True, topic_seed=0)
    if arm.method not in EMBEDDINGS:
        setup = setup.but(embedding_size=0, window=0)
    return (_published_trial if arm.method in _PRIORS else _correlated_trial)(setup, arm, ratio, seed)


def prepare(setup: Setup, arm: Arm, ratio: float, seed: int) -> tuple[Fold, Samples]:
    """An untrained network with its validation data, and the test inputs."""
    draw, vocabulary = _draw(setup, ratio, seed), setup.vocabulary()
    coding, prior = draw.task.coding, _PRIORS[arm.method]
    length = len(draw.texts[0].bags) if draw.task.is_events else SEQUENCE_LENGTH
    features = Features(
        vocabulary, "counts", np.ones(0, np.float32), length if setup.network == "lstm" else None
    )

    def encode(texts: NDArray) -> Samples:
        matrix = features.transform(read_documents(texts, Tokenizer()))
        return Samples(normalize(matrix, "l1") if arm.method in EMBEDDINGS else matrix, features.n_steps or 1)

    samples, indicator = encode(draw.texts), coding.indicator(draw.labels)
    targets = Targets(
        torch.tensor(coding.outputs(indicator)), torch.ones(len(indicator), 1), coding.is_softmax
    )
    rng = np.random.default_rng(seed)
    train, held_out = validation_splits(duplicate_ids(samples.totals()), draw.groups, indicator, 0.2, rng)[0]

    shape = Architecture(
        setup.network,
        len(vocabulary),
        targets.values.shape[1],
        setup.hidden_size,
        setup.layers,
        samples.n_steps,
    )
    # Eq. 5 weakens its prior as 1/N; the baselines get the same.
    strength = arm.strength if prior == "paper" else arm.strength * FULL_RATIO / ratio
    recipe = Recipe(
        shape,
        prior,
        batch_size=setup.batch_size,
        alpha=arm.alpha,
        em_interval=setup.em_interval,
        warmup_epochs=setup.warmup_epochs,
        dense=setup.update == "dense",
        deferred=setup.deferred,
        device=resolve_device(setup.device),
        seed=seed,
        strength=strength,
        learning_rate=DEFAULTS[prior]["learning_rate"],
        weight_decay=DEFAULTS[prior]["weight_decay"],
    )
    phi = first = None
    if prior == "paper":
        phi = (setup.topics().shuffled(seed) if "shuffled" in arm.method else setup.topics()).phi
    elif arm.method in EMBEDDINGS:
        table = _standardized(embedding(setup, arm.method), samples)
        first, recipe = EmbeddedLinear(table, shape.n_neurons), replace(recipe, weight_decay=strength)
    trainer = TimedTrainer(**vars(recipe.published(samples.take(train), targets[train], phi, first)))
    return Fold(trainer, samples.take(held_out), targets[held_out]), encode(draw.task.texts[draw.task.test])


def train_and_score(setup: Setup, arm: Arm, ratio: float, seed: int) -> dict[str, Any]:
    fold, test = prepare(setup, arm, ratio, seed)
    assert isinstance(fold.trainer, TimedTrainer)
    choice = stop_early([fold], **_stopping(setup))
    return _scores(setup, fold.trainer, choice, test) | {"epoch_seconds": fold.trainer.epoch_seconds}


@cached
def grid_trials(setup: Setup, ratio: float, runs: Sequence[tuple[Arm, int]]) -> list[dict[str, Any]]:
    """`trial` for each arm of the paper's prior with its seed, trained as one batched model."""
    prepared, rows = [prepare(setup, arm, ratio, seed) for arm, seed in runs], {}
    for length in {fold.trainer.steps_per_epoch for fold, _ in prepared}:  # a seed's split may add a step
        alike = {n: pair for n, pair in enumerate(prepared) if pair[0].trainer.steps_per_epoch == length}
        choices = stop_together([fold for fold, _ in alike.values()], **_stopping(setup))
        for (n, (fold, test)), choice in zip(alike.items(), choices, strict=True):
            rows[n] = _scores(setup, fold.trainer, choice, test)
    return [rows[n] for n in range(len(runs))]


def _stopping(setup: Setup) -> dict[str, int]:
    # With a smaller batch an epoch has more steps, so fewer epochs need waiting for.
    patience = math.ceil(setup.patience * min(setup.batch_size / 128, 1) ** 0.5)
    return {"max_epochs": setup.max_epochs, "patience": patience}


def _scores(setup: Setup, trainer: Trainer, choice: Choice, test: Samples) -> dict[str, Any]:
    task = setup.task()
    probabilities = task.coding.probabilities(predict_logits(trainer.network, test).numpy())
    thresholds = matched_thresholds(trainer.targets.values.numpy(), choice.logits)
    row: dict[str, Any] = score(task, Prediction(probabilities, thresholds))
    row |= {
        "validation_loss": choice.history[choice.epoch - 1]["validation_loss"],
        "best_epoch": choice.epoch,
    }
    if isinstance(trainer.prior, LDARegularizer):
        row["theta_shift"] = distance_from_uniform(trainer.prior.theta)
    return row


@cached
def _published_trial(setup: Setup, arm: Arm, ratio: float, seed: int) -> dict[str, Any]:
    row = train_and_score(setup, arm, ratio, seed)
    del row["epoch_seconds"]  # taken beside other trials, so not to be trusted
    return row


@cached
def _correlated_trial(setup: Setup, arm: Arm, ratio: float, seed: int) -> dict[str, Any]:
    draw = _draw(setup, ratio, seed)
    classifier = LDARegClassifier(
        setup.default_topics() if arm.method == DEFAULT else setup.topics(),
        network=setup.network,
        n_layers=setup.layers,
        hidden_size=setup.hidden_size,
        max_epochs=setup.max_epochs,
        device=setup.device,
        random_state=seed,
    ).fit(draw.texts, draw.labels)
    return score(draw.task, predict_test(classifier, draw)) | {"best_epoch": classifier.best_epoch_}


def _draw(setup: Setup, ratio: float, seed: int) -> Draw:
    if not 0 < ratio <= FULL_RATIO:
        raise ValueError(f"A training ratio lies above 0 and at most at {FULL_RATIO}, got {ratio}.")
    task = setup.task()
    return task.draw(round(len(task.pool) * ratio / FULL_RATIO), seed)


def _standardized(table: NDArray, samples: Samples) -> NDArray[np.float32]:
    """Centred and scaled so that the inputs have unit variance: no embedding loses for its scale."""
    inputs = samples.matrix[np.flatnonzero(np.diff(samples.matrix.indptr))[:5000]] @ table
    return ((table - inputs.mean(axis=0)) / np.sqrt(inputs.var(axis=0).mean())).astype(np.float32)
