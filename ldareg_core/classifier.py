"""`LDARegClassifier`: from a text to its label, or labels."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ldareg_core.examples import descriptions
from ldareg_core.nn.calibration import matched_thresholds
from ldareg_core.nn.fitting import Job
from ldareg_core.nn.likelihoods import Likelihood, likelihood_for
from ldareg_core.storage import Arrays
from ldareg_core.supervised import LDARegEstimator
from ldareg_core.text.labels import Labels
from ldareg_core.text.splits import duplicate_ids, one_copy
from ldareg_core.text.tokenizer import TokenizerLike
from ldareg_core.trained import Trained

_BY_LABEL = ("class_weight", "codebook")  # saved as pairs, since JSON would turn their keys into strings


@dataclass(eq=False, repr=False, kw_only=True)
class LDARegClassifier(ClassifierMixin, LDARegEstimator):
    """A text classifier whose first layer is regularized by topics from an unlabelled corpus.

    It takes texts, token lists, `EventSequence`s or a count matrix over `topics.vocabulary`. A text has one
    label, or several. A setting that is left at None is chosen by the prior.

    In the default model each neuron stands for one topic. It is solved for and not trained in epochs, so
    `update`, `patience` and the settings from `learning_rate` to `max_epochs` do not apply.

    Args:
        topics: from `fit_topics`. Only "l1", "l2", `terms=()` and `terms=["phrases"]` can do without.
        prior: what the first layer's weights are expected to be like. "correlated" gives like words like
            weights; "paper" is LDA-Reg as published; "l1" and "l2" use no corpus. Or your own `Prior`.
        network: "mlp" or "lstm", with `n_layers` (1 or 2) of `hidden_size` units. The default has at most
            that many topic neurons, and one more per output for the remainder. Its second layer has themes.
        max_steps: the LSTM's length. A longer text puts neighbouring words into one step.
        vocabulary: the only words to read. By default, those of the topics and of the training texts.
        weighting: what a word's count becomes: "tfidf" (as "correlated" has it), "counts" or "binary".
        strength: how much the prior weighs. It is λ for "paper" (1e-3), the rate for "l1" (2e-6) and "l2"
            (1e-3), and a multiple of the learned strength for "correlated" (1).
        terms: what "correlated" uses beside each word's own weight: "topics", "vectors", "phrases",
            "encoder", the labels' "names", and what you gave to `Topics.with_knowledge`. By default, all.
        without_topics: ids or names of topics to switch off. The model then never reads their words.
        keep_encoder: tune the topics' encoder on the labels, and predict with it too. That is more accurate,
            and hundreds of times slower.
        alpha, em_interval, warmup_epochs: the paper's α (1), I_EM (1) and E (0). See `PaperPrior`.
        update: "sparse", or "dense" for the timing study. The results are equal.
        weight_decay: on all parameters but the first layer's weights.
        early_stopping: hold out `validation_fraction` of the labels to choose the epoch, waiting `patience`
            epochs. "correlated" calibrates its probabilities there, and still learns from all labels.
        class_weight: None, "balanced", or a dict from label to weight.
        codebook: a dict from label to its description. Such a label needs no example: try `fit([], [])`.

    Attributes:
        classes_, vocabulary_: the columns of the probabilities, and the words that the first layer reads.
        network_: the torch module. `coef_` is its first layer, W, with a row per neuron and a column per
            word.
        weights_: the default model multiplied out: a row per word and phrase, and a column per label.
        history_, best_epoch_: the losses and the prior's progress by epoch, and the epoch that was kept.
            For the default, an epoch is one of the solver's steps.
        encoder_: the sentence encoder that it has learned from, or None.
        coverage_: how much of the training texts' vocabulary the corpus has.
        learned_: what the prior has learned, by name. `theta_` is each neuron's mixture of topics under
            "paper", and `loadings_` the weights on the knowledge under "correlated".
        prior_fit_: how far "correlated" trusts each kind of knowledge.
        thresholds_: the probability above which `predict` gives each label: for multi-label targets, or
            after `set_threshold`.
    """

    class_weight: Any = None
    codebook: Mapping[Any, str] | None = None

    _kind: ClassVar[str] = "classifier"

    def decision_function(self, X: Any) -> NDArray[np.float64]:
        """Logits: one per sample for two classes, or else one per class."""
        logits = self._outputs(X)
        return logits[:, 0] if self.trained_.labels.is_binary else logits

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Samples × `classes_`. Rows sum to 1 unless the targets are multi-label."""
        logits = self._outputs(X)
        return self.trained_.labels.probabilities(logits)

    def predict(self, X: Any) -> NDArray:
        """Labels, in the form in which `fit` was given them."""
        logits, labels = self._outputs(X, warn=True), self.trained_.labels
        return labels.decode(labels.choose(labels.probabilities(logits), self.thresholds_))

    def set_threshold(self, label: Any, threshold: float) -> Self:
        """Have `predict` give `label` exactly where its probability is above `threshold`. It is saved too.

        With one label per text, one class has a threshold, and the likeliest other one is given below it.
        """
        check_is_fitted(self, "trained_")
        if not 0 <= threshold <= 1:
            raise ValueError(f"A threshold lies between 0 and 1, got {threshold!r}.")
        labels = self.trained_.labels
        thresholds = (
            np.array(self.thresholds_) if labels.is_multilabel else np.full(len(self.classes_), np.nan)
        )
        thresholds[labels.position(label)] = threshold
        return self._adopt(replace(self.trained_, thresholds=thresholds))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy; for multi-label targets, the share of samples with exactly the right labels."""
        check_is_fitted(self, "trained_")
        labels = self.trained_.labels
        if labels.form != "collections":
            return super().score(X, labels.indicator(y) if labels.is_multilabel else y, sample_weight)
        is_right = [set(predicted) == set(true) for predicted, true in zip(self.predict(X), y, strict=True)]
        return float(np.average(is_right, weights=sample_weight))

    @classmethod
    def from_state(cls, description: dict[str, Any], arrays: Arrays, tokenizer: TokenizerLike | None) -> Self:
        classifier = super().from_state(description, arrays, tokenizer)
        for name in _BY_LABEL:
            if isinstance(pairs := getattr(classifier, name), list):
                setattr(classifier, name, dict(pairs))
        return classifier

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _settings_to_save(self) -> dict[str, Any]:
        settings = super()._settings_to_save()
        return settings | {n: [*settings[n].items()] for n in _BY_LABEL if isinstance(settings[n], Mapping)}

    def _coding(self, y: Any, sample_weight: Any) -> Labels:
        return Labels.fit(y, list(self._descriptions()))

    def _descriptions(self) -> dict[Any, str]:
        return {} if self.codebook is None else descriptions(self.codebook)

    def _likelihood(self, labels: Labels) -> Likelihood:
        return likelihood_for(labels.is_softmax)

    def _weights(self, labels: Labels, indicator: NDArray, sample_weight: NDArray) -> NDArray:
        return labels.weights(indicator, self.class_weight, sample_weight)

    def _completed(self, trained: Trained, job: Job) -> Trained:
        if not trained.labels.is_multilabel:
            return trained
        samples, targets = job.data
        distinct = targets.values.numpy()[one_copy(duplicate_ids(samples.totals()))]  # as were held out
        thresholds = matched_thresholds(distinct, trained.fitted.held_out_logits)
        return replace(trained, thresholds=thresholds)

    def _adopt(self, trained: Trained) -> Self:
        self.classes_, self.thresholds_ = trained.labels.classes, trained.thresholds
        return super()._adopt(trained)
