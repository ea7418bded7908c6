"""Our default, its controls and its ablations, by name."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from ldareg_core.classifier import LDARegClassifier
from ldareg_core.evaluation.linear import Prediction
from ldareg_core.evaluation.scores import score
from ldareg_core.running.cache import cached
from ldareg_core.studies.corpus_models import trial_topics
from ldareg_core.studies.tasks import Draw
from ldareg_core.text.documents import read_documents
from ldareg_core.topics.model import Topics


@dataclass(frozen=True)
class Variant:
    settings: dict[str, Any] = field(default_factory=dict)
    shuffled: bool = False
    one_chain: bool = False


DEFAULT = "correlated"
_PAPER = {"prior": "paper", "em_interval": 50, "warmup_epochs": 2}
VARIANTS = {
    DEFAULT: Variant(),
    "correlated, shuffled": Variant(shuffled=True),
    "L2 MLP": Variant({"terms": ()}),
    "paper": Variant(_PAPER),
    "paper, shuffled": Variant(_PAPER, shuffled=True),
    "L1": Variant({"prior": "l1"}),
    "topics only": Variant({"terms": ("topics",)}),
    "one chain only": Variant({"terms": ("topics",)}, one_chain=True),
    "vectors only": Variant({"terms": ("vectors",)}),
    "no validation": Variant({"early_stopping": False}),
    "LSTM": Variant({"network": "lstm"}),
}


@cached
def network_trial(draw: Draw, variant: Variant) -> dict[str, float]:
    return score_variant(draw, trial_topics(draw), variant)


def score_variant(draw: Draw, topics: Topics, variant: Variant) -> dict[str, float]:
    topics = topics.largest_chain if variant.one_chain else topics
    topics = topics.shuffled(draw.seed) if variant.shuffled else topics
    if variant.settings.get("prior") in ("paper", "l1"):
        # §7.3.1: the paper's features are the task's words alone.
        topics = topics.largest_chain.align(read_documents(draw.texts, topics.tokenizer).words)
    classifier = LDARegClassifier(topics, random_state=draw.seed, **variant.settings).fit(
        draw.texts, draw.labels
    )
    scores = score(draw.task, predict_test(classifier, draw))
    if (prior := classifier.prior_fit_) is not None:
        scores |= {"log_bayes_factor": prior.log_bayes_factor, "corpus_share": 1 - prior.shares["words"]}
    return scores


def predict_test(classifier: LDARegClassifier, draw: Draw) -> Prediction:
    """Over all the task's classes. One that the draw lacked gets the smoothed rate of no examples."""
    coding, texts = draw.task.coding, draw.task.texts[draw.task.test]
    columns = pd.Index(coding.classes).get_indexer(classifier.classes_)
    probabilities = np.full((len(texts), len(coding.classes)), 0.5 / (len(draw.rows) + 1))
    probabilities[:, columns] = classifier.predict_proba(texts)
    if not coding.is_multilabel:
        return Prediction(probabilities / probabilities.sum(axis=1, keepdims=True))
    thresholds = np.full(len(coding.classes), 0.5)
    thresholds[columns] = classifier.thresholds_
    return Prediction(probabilities, thresholds)
