"""One trial under the paper's protocol: `LDARegClassifier` on a share of the data, then the test set."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ldareg_core.classifier import LDARegClassifier
from ldareg_core.evaluation.draws import Draw
from ldareg_core.priors import L1Prior, L2Prior, PaperPrior
from ldareg_core.priors.grid import train_together
from ldareg_core.running.cache import cached
from ldareg_core.studies.methods import Method, as_methods, score_classifier
from ldareg_core.studies.paper.embeddings import FrozenVectors, embedding
from ldareg_core.studies.paper.setup import Setup

FULL_RATIO = 0.8


@dataclass(frozen=True)
class Arm:
    """A method, or its name, with its hyperparameters. The L1 and L2 rates are those at the full ratio."""

    method: Any = field(compare=False)
    strength: float = 1e-3
    alpha: float = 1.0
    cache_key: Any = field(init=False, repr=False)

    def __post_init__(self) -> None:
        if not isinstance(self.method, Method):
            object.__setattr__(self, "method", *as_methods([self.method]))
        object.__setattr__(self, "cache_key", (self.method.cache_key, self.strength, self.alpha))


class _ByAutograd(PaperPrior):
    """As any subclass, it trains under torch's own Adam."""


def trial(setup: Setup, arm: Arm, ratio: float, seed: int) -> dict[str, Any]:
    """`ratio` is the share of the whole data set that is trained and validated on."""
    # A trial's key holds only the settings that it depends on, so that its result serves every other.
    if not _needs_corpus(arm.method):
        setup = setup.but(corpus="", corpus_tokens=0, backend=Setup.backend, thin=True, topic_seed=0)
    if not isinstance(arm.method.prior, FrozenVectors):
        setup = setup.but(embedding_size=0, window=0, embedding_epochs=0)
    return _trial(setup, arm, ratio, seed)


def prepare(setup: Setup, arm: Arm, ratio: float, seed: int) -> tuple[LDARegClassifier, Draw]:
    """An unfitted classifier, and the texts to fit it on."""
    draw, method, prior = _draw(setup, ratio, seed), arm.method, arm.method.prior
    settings = {"network": setup.network, "n_layers": setup.layers}
    settings |= {name: getattr(setup, name) for name in ("hidden_size", "max_epochs", "device")}
    if not method.trains_as_published:  # the default runs as a user gets it
        return method.classifier(
            draw, setup.topics if method.one_chain else setup.default_topics, **settings
        ), draw

    names = ("batch_size", "patience", "em_interval", "warmup_epochs", "update")
    settings |= {name: getattr(setup, name) for name in names} | {"vocabulary": setup.vocabulary()}
    has_topics = _needs_corpus(method) and not isinstance(prior, FrozenVectors)
    classifier = method.classifier(draw, setup.topics if has_topics else lambda: None, **settings)
    # Eq. 5 weakens its prior as 1/N; the baselines get the same.
    classifier.strength = arm.strength * (FULL_RATIO / ratio if isinstance(prior, L1Prior | L2Prior) else 1)
    if method.has_alpha:
        classifier.alpha = arm.alpha
    if isinstance(prior, FrozenVectors):
        classifier.set_params(
            prior=FrozenVectors(table=embedding(setup, method.name)), weight_decay=classifier.strength
        )
    elif type(prior) is PaperPrior and not setup.deferred:
        classifier.prior = _ByAutograd(**vars(prior))
    return classifier, draw


def scores(classifier: LDARegClassifier, draw: Draw) -> dict[str, Any]:
    """The test scores, and how training stood at the epoch that was kept."""
    kept = classifier.history_.iloc[classifier.best_epoch_ - 1]
    row = score_classifier(classifier, draw) | {"validation_loss": kept.get("validation_loss")}
    row["best_epoch"] = classifier.best_epoch_
    return row | ({} if classifier.theta_ is None else {"theta_shift": kept.get("movement")})


@cached
def _trial(setup: Setup, arm: Arm, ratio: float, seed: int) -> dict[str, Any]:
    if arm.method.prior is None:
        draw = _draw(setup, ratio, seed)
        corpus = setup.documents() if draw.task.is_events else list(map(" ".join, setup.documents()))
        return arm.method.score(replace(draw, corpus=corpus), setup.default_topics)
    classifier, draw = prepare(setup, arm, ratio, seed)
    return scores(classifier.fit(draw.texts, draw.labels), draw)


@cached
def grid_trials(setup: Setup, ratio: float, runs: Sequence[tuple[Arm, int]]) -> list[dict[str, Any]]:
    """`trial` for each arm of the paper's prior with its seed, trained as one batched model."""
    prepared = [prepare(setup, arm, ratio, seed) for arm, seed in runs]
    plans = [classifier.plan(draw.texts, draw.labels) for classifier, draw in prepared]
    fitted = train_together([(plan.prior, plan.job) for plan in plans])
    return [
        scores(plan.finish(each), draw) for plan, each, (_, draw) in zip(plans, fitted, prepared, strict=True)
    ]


def _needs_corpus(method: Method) -> bool:
    return type(method.prior) not in (L1Prior, L2Prior)


def _draw(setup: Setup, ratio: float, seed: int) -> Draw:
    if not 0 < ratio <= FULL_RATIO:
        raise ValueError(f"A training ratio lies above 0 and at most at {FULL_RATIO}, got {ratio}.")
    task = setup.task()
    return task.draw(round(len(task.pool) * ratio / FULL_RATIO), seed)
