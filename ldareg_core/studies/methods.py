"""The methods that a study can compare: ours by name, and anything of the user's own."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from sklearn.base import clone

from ldareg_core.checks import check_choice
from ldareg_core.classifier import LDARegClassifier
from ldareg_core.evaluation.baselines import fit_and_predict, over_all_classes, predict_test
from ldareg_core.evaluation.draws import Draw, Prediction
from ldareg_core.evaluation.scores import score
from ldareg_core.priors import CorrelatedPrior, PaperPrior, Prior
from ldareg_core.running.fingerprints import fingerprint
from ldareg_core.studies.peers import PEERS, predict_by_peer
from ldareg_core.topics.model import Topics

DEFAULT = "correlated"


@dataclass(frozen=True, eq=False)
class Method:
    """One line of a comparison.

    Args:
        name: in the results.
        model: a `Prior`; an `LDARegClassifier`, which is given the study's topics if it has none; any other
            scikit-learn classifier; or a function from a `Draw` to its test texts' probabilities.
        shuffled: the control, in which each word has another word's topics.
        one_chain: only the largest set of topics is used.
        strengths: the notebook's parameter that lists the prior's strengths to try.
    """

    name: str
    model: Any
    shuffled: bool = False
    one_chain: bool = False
    strengths: str = "lambdas"

    def __post_init__(self) -> None:
        if isinstance(self.model, Prior):
            object.__setattr__(self, "model", LDARegClassifier(prior=self.model))
        if isinstance(self.model, type) or not (hasattr(self.model, "fit") or callable(self.model)):
            raise TypeError(f"A method is a name, a Prior(), an estimator or a function. Got {self.model!r}.")

    @cached_property
    def cache_key(self) -> Any:
        return fingerprint([self.name, self.model, self.shuffled, self.one_chain])

    @property
    def prior(self) -> Prior | None:
        """None unless the model is our classifier."""
        return self.model.chosen_prior() if isinstance(self.model, LDARegClassifier) else None

    @property
    def trains_as_published(self) -> bool:
        """Then it reads the task's words alone (§7.3.1), and has a strength to be tuned."""
        return self.prior is not None and not isinstance(self.prior, CorrelatedPrior)

    @property
    def has_alpha(self) -> bool:
        return isinstance(self.prior, PaperPrior)

    def classifier(
        self, draw: Draw, topics: Callable[[], Topics | None], **settings: Any
    ) -> LDARegClassifier:
        """Unfitted, with the study's `settings` wherever the method has none of its own."""
        plain, own = LDARegClassifier().get_params(), self.model.get_params(deep=False)
        of_prior = self.prior.own_settings() if self.prior else {}
        unset = {
            name: value
            for name, value in settings.items()
            if own[name] == plain[name] and name not in of_prior
        }
        chosen = self.model.topics or topics()
        if chosen is not None and (self.one_chain or self.trains_as_published):
            chosen = chosen.largest_chain
        if chosen is not None and self.shuffled:
            chosen = chosen.shuffled(draw.seed)
        return clone(self.model).set_params(topics=chosen, random_state=draw.seed, **unset)

    def score(self, draw: Draw, topics: Callable[[], Topics | None], **settings: Any) -> dict[str, float]:
        """Train on the draw, and score on its task's test set. `settings` are for our classifier."""
        if self.prior is not None:
            return score_classifier(
                self.classifier(draw, topics, **settings).fit(draw.texts, draw.labels), draw
            )
        predicted = fit_and_predict(self.model, draw) if hasattr(self.model, "fit") else self.model(draw)
        if not isinstance(predicted, Prediction):
            classes = draw.task.coding.classes
            if np.shape(predicted)[1:] != classes.shape:  # then only those that the draw has
                classes = classes[draw.task.coding.indicator(draw.labels).any(axis=0)]
            predicted = over_all_classes(draw, classes, predicted)
        return score(draw.task, predicted)


def score_classifier(classifier: LDARegClassifier, draw: Draw) -> dict[str, float]:
    scores = score(draw.task, predict_test(classifier, draw))
    if (fit := classifier.prior_fit_) is not None:
        scores |= {"log_bayes_factor": fit.log_bayes_factor, "corpus_share": fit.corpus_share}
    return scores


def as_methods(methods: Sequence[Any] | Mapping[str, Any]) -> list[Method]:
    """From names, `Method`s and models. A model goes by its class's name, or by its key in a dict."""
    named = methods.items() if isinstance(methods, Mapping) else [(None, each) for each in methods]
    found = []
    for name, each in named:
        if isinstance(each, str):
            check_choice("method", each, METHODS)
            each = METHODS[each]
        if not isinstance(each, Method):
            last = each.steps[-1][1] if hasattr(each, "steps") else each
            each = Method(getattr(last, "__name__", type(last).__name__), each)
        found.append(method := replace(each, name=name or each.name))
        method.cache_key  # noqa: B018 (now, with the code as it stands here and not as a worker receives it)
    if len({method.name for method in found}) < len(found):
        raise ValueError(
            "Two methods have the same name. Name them, as in {'weak': first, 'strong': second}."
        )
    return found


def _ours(name: str, **settings: Any) -> Method:
    return Method(name, LDARegClassifier(**settings))


METHODS = {
    method.name: method
    for method in [
        _ours(DEFAULT),
        replace(_ours("correlated, shuffled"), shuffled=True),
        replace(_ours("correlated, one chain"), one_chain=True),
        _ours("paper", prior="paper"),
        replace(_ours("paper, shuffled", prior="paper"), shuffled=True),
        replace(_ours("L1", prior="l1"), strengths="l1_rates"),
        replace(_ours("L2", prior="l2"), strengths="l2_rates"),
        # The default, with one part taken away or changed.
        _ours("no corpus", terms=("phrases",)),
        _ours("no phrases", terms=("topics", "vectors")),
        _ours("topics only", terms=("topics", "phrases")),
        replace(_ours("one chain only", terms=("topics", "phrases")), one_chain=True),
        _ours("vectors only", terms=("vectors", "phrases")),
        _ours("no validation", early_stopping=False),
        _ours("LSTM", network="lstm"),
        *(Method(name, partial(predict_by_peer, name)) for name in PEERS),
    ]
}
# Algorithm 1's lazy update, for the studies that do not set their own schedule.
LAZY_EM = {"em_interval": 50, "warmup_epochs": 1}
