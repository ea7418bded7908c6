"""`LDARegClassifier`: the scikit-learn face of the topics, priors and networks."""

import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from ldareg_core.checks import check_choice, check_integer, check_number, make_rng
from ldareg_core.estimators import NetworkEstimator
from ldareg_core.explain.contributions import explain
from ldareg_core.explain.neurons import Neurons
from ldareg_core.memory import check_memory
from ldareg_core.nn.calibration import matched_thresholds
from ldareg_core.nn.devices import plain_torch, resolve_device
from ldareg_core.nn.fitting import Data, Job, Split
from ldareg_core.nn.inputs import Samples
from ldareg_core.nn.likelihoods import Targets, likelihood_for
from ldareg_core.nn.networks import NETWORKS, Architecture
from ldareg_core.nn.stopping import Fitted
from ldareg_core.priors import PRIORS, Prior
from ldareg_core.storage import Arrays, StrPath, write_model
from ldareg_core.text.documents import Documents, is_matrix, read_documents
from ldareg_core.text.features import WEIGHTINGS, Features, fit_features
from ldareg_core.text.labels import Labels
from ldareg_core.text.splits import duplicate_ids, validation_splits
from ldareg_core.text.tokenizer import Tokenizer, TokenizerLike
from ldareg_core.topics.model import Topics, check_vocabulary
from ldareg_core.trained import Trained

_MIN_SAMPLES_TO_HOLD_OUT = 10
_COLUMN_ATTRIBUTES = ("n_features_in_", "feature_names_in_")  # scikit-learn sets these for a plain matrix


# The settings that the classifier hands on to its prior, unless they are None.
_PRIOR_SETTINGS = (
    "strength",
    "learning_rate",
    "weight_decay",
    "weighting",
    "terms",
    "alpha",
    "em_interval",
    "warmup_epochs",
)


class Plan(NamedTuple):
    """A fit that is ready to run, as `finish(prior.train(job))`."""

    prior: Prior
    job: Job
    finish: Callable[[Fitted], Any]


class LDARegClassifier(ClassifierMixin, NetworkEstimator):
    """A neural text classifier whose first layer is regularized by topics from an unlabelled corpus.

    It takes texts, token lists, `EventSequence`s or a count matrix over `topics.vocabulary`. A text has one
    label, or several. A setting that is left at None is chosen by the prior.

    Args:
        topics: from `fit_topics`. Only "l1", "l2" and `terms=()` can do without.
        prior: what the first layer's weights are expected to be like. "correlated" gives like words like
            weights; "paper" is LDA-Reg as published; "l1" and "l2" use no corpus. Or your own `Prior`.
        network: "mlp" or "lstm", with `n_layers` (1 or 2) of `hidden_size` units.
        max_steps: the LSTM's length. A longer text puts neighbouring words into one step.
        vocabulary: the only words to read. By default, those of the topics and of the training texts.
        weighting: what a word's count becomes: "tfidf" (as "correlated" has it), "counts" or "binary".
        strength: how much the prior weighs. It is λ for "paper" (1e-3), the rate for "l1" (2e-6) and "l2"
            (1e-3), and a multiple of the learned strength for "correlated" (1).
        terms: which knowledge ties words together: "topics", "vectors", and the names that you gave to
            `Topics.with_knowledge`. By default, all. With none, "correlated" is L2 with a learned strength.
        alpha, em_interval, warmup_epochs: the paper's α (1), I_EM (1) and E (0). See `PaperPrior`.
        update: "sparse", or "dense" for the timing study. The results are equal.
        weight_decay: on all parameters but the first layer's weights.
        early_stopping: choose the epoch on `validation_fraction` of the labels, waiting `patience` epochs.
            "correlated" also calibrates its probabilities there, then trains again on all labels.
        class_weight: None, "balanced", or a dict from label to weight.

    Attributes:
        classes_, vocabulary_: the columns of the probabilities, and the words that the first layer reads.
        network_: the torch module. `coef_` is its first layer, W, with a row per neuron and a column per
            word.
        history_, best_epoch_: the losses and the prior's progress by epoch, and the epoch that was kept.
        coverage_: how much of the training texts' vocabulary the corpus has.
        learned_: what the prior has learned, by name. `theta_` is each neuron's mixture of topics under
            "paper", and `loadings_` its weights on the knowledge under "correlated".
        prior_fit_: how far "correlated" trusts each kind of knowledge.
        thresholds_: the probability above which `predict` gives each label: for multi-label targets, or
            after `set_threshold`.
    """

    trained_: Trained

    def __init__(
        self,
        topics: Topics | None = None,
        *,
        prior: str | Prior = "correlated",
        network: str = "mlp",
        n_layers: int = 1,
        hidden_size: int = 128,
        max_steps: int = 25,
        vocabulary: Sequence[str] | None = None,
        weighting: str | None = None,
        strength: float | None = None,
        terms: Collection[str] | None = None,
        alpha: float | None = None,
        em_interval: int | None = None,
        warmup_epochs: int | None = None,
        update: str = "sparse",
        learning_rate: float | None = None,
        weight_decay: float | None = None,
        batch_size: int = 128,
        max_epochs: int | None = None,
        early_stopping: bool = True,
        validation_fraction: float = 0.2,
        patience: int | None = None,
        class_weight: Any = None,
        device: str = "auto",
        random_state: int | None = None,
    ) -> None:
        self.topics = topics
        self.prior = prior
        self.network = network
        self.n_layers = n_layers
        self.hidden_size = hidden_size
        self.max_steps = max_steps
        self.vocabulary = vocabulary
        self.weighting = weighting
        self.strength = strength
        self.terms = terms
        self.alpha = alpha
        self.em_interval = em_interval
        self.warmup_epochs = warmup_epochs
        self.update = update
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.batch_size = batch_size
        self.max_epochs = max_epochs
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.patience = patience
        self.class_weight = class_weight
        self.device = device
        self.random_state = random_state

    @plain_torch()
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        validation_data: tuple[Any, Any] | None = None,
    ) -> Self:
        """Train. Samples of one group, and duplicates, stay on one side of the validation split.

        `validation_data=(texts, labels)` replaces that split, and is never trained on.
        """
        prior, job, finish = self.plan(X, y, sample_weight, groups=groups, validation_data=validation_data)
        return finish(prior.train(job))

    @plain_torch()
    def plan(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, validation_data: Any = None
    ) -> Plan:
        """All of `fit` but the training, for those who train several classifiers as one batch."""
        self.check_settings()
        prior, topics, rng, labels = (
            self.chosen_prior(),
            self.topics,
            make_rng(self.random_state),
            Labels.fit(y),
        )
        indicator, documents = labels.indicator(y), self._read(X, topics, reset=True)
        for name, values in {"labels": indicator, "groups": groups}.items():
            if values is not None and len(values) != len(documents):
                raise ValueError(
                    f"Inconsistent numbers of samples: {len(documents)} texts, {len(values)} {name}."
                )
        sample_weight = _checked_weights(sample_weight, len(indicator))
        kept = np.flatnonzero(sample_weight)
        documents, indicator, sample_weight = documents.take(kept), indicator[kept], sample_weight[kept]

        coverage = None if topics is None else topics.coverage(documents)
        if coverage is not None and not coverage.word_share:
            raise ValueError(
                "The training texts share no word with the topics' corpus. Is the tokenizer the same?"
            )
        topics, features = self._fit_features(documents, prior.weighting)
        data = samples, targets = self._encode(documents, features, labels, indicator, sample_weight)
        validation, splits = None, []
        if validation_data is not None:
            validation = self._encode_validation(validation_data[0], validation_data[1], features, labels)
        elif self.early_stopping and len(kept) >= _MIN_SAMPLES_TO_HOLD_OUT:
            groups = documents.groups if groups is None else np.asarray(groups, dtype=object)[kept]
            splits = self._splits(samples, groups, indicator, rng)

        n_features, n_outputs = len(features.vocabulary), targets.values.shape[1]
        self.check_size(n_features, len(samples), n_outputs)
        job = Job(
            Architecture(
                self.network, n_features, n_outputs, self.hidden_size, self.n_layers, samples.n_steps
            ),
            data,
            prior.learning_rate,
            prior.weight_decay,
            features.vocabulary,
            topics,
            splits,
            validation,
            self.max_epochs,
            self.patience,
            self.batch_size,
            dense=self.update == "dense",
            device=resolve_device(self.device),
            seed=int(rng.integers(2**31)),
        )

        def finish(fitted: Fitted) -> "LDARegClassifier":
            thresholds = (
                matched_thresholds(indicator, fitted.held_out_logits) if labels.is_multilabel else None
            )
            tokenizer = Tokenizer() if topics is None else topics.tokenizer
            return self._adopt(Trained(topics, features, labels, fitted, coverage, thresholds, tokenizer))

        return Plan(prior, job, finish)

    def decision_function(self, X: Any) -> NDArray[np.float64]:
        """Logits: one per sample for two classes, or else one per class."""
        samples = self.encode(X)
        logits = self.trained_.logits(samples)
        return logits[:, 0] if self.trained_.labels.is_binary else logits

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Samples × `classes_`. Rows sum to 1 unless the targets are multi-label."""
        samples = self.encode(X)
        logits = self.trained_.logits(samples)
        return self.trained_.labels.probabilities(logits)

    def predict(self, X: Any) -> NDArray:
        """Labels, in the form in which `fit` was given them."""
        samples = self.encode(X)
        if not hasattr(self, "n_features_in_") and (n_unknown := (~self.trained_.knows(samples)).sum()):
            warnings.warn(
                f"{n_unknown:,} of {len(samples):,} texts have no known word, so their labels are guesses.",
                stacklevel=2,
            )
        labels = self.trained_.labels
        probabilities = labels.probabilities(self.trained_.logits(samples))
        return labels.decode(labels.choose(probabilities, self.thresholds_))

    def set_threshold(self, label: Any, threshold: float) -> Self:
        """Have `predict` give `label` exactly where its probability is above `threshold`. It is saved too.

        With one label per text, one class has a threshold, and the likeliest other one is given below it.
        """
        check_is_fitted(self, "network_")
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
        check_is_fitted(self, "network_")
        labels = self.trained_.labels
        if labels.form != "collections":
            return super().score(X, labels.indicator(y) if labels.is_multilabel else y, sample_weight)
        is_right = [set(predicted) == set(true) for predicted, true in zip(self.predict(X), y, strict=True)]
        return float(np.average(is_right, weights=sample_weight))

    def explain(
        self, X: Any, *, label: Any = None, n_topics: int | None = 5, n_words: int | None = 5
    ) -> pd.DataFrame:
        """Signed contributions to a logit: a row per document, term and word.

        The terms are the `n_topics` weightiest topics (near-duplicates grouped), "other topics",
        "absent topics", "vectors" and the "residual", R. Each lists its `n_words` weightiest words, and the
        others as one row; None lists all. A document's rows add up to its logit less the empty text's.

        The logit is `label`'s. By default that is the likeliest label or, of two classes, `classes_[1]`.
        """
        samples = self.encode(X)
        return explain(self.trained_, samples, label, n_topics, n_words)

    def neurons(self) -> Neurons:
        """The first layer's neurons, described by topics as in the paper's §7.6."""
        check_is_fitted(self, "network_")
        return Neurons(self.trained_, self.encode)

    def rename_topics(self, names: Mapping[int, str]) -> Self:
        """Name topics by id. The names appear in every table, and are saved with the model."""
        check_is_fitted(self, "network_")
        is_current = self.topics is self.trained_.topics
        self.trained_ = self.trained_.with_topic_names(names)
        if is_current:
            self.topics = self.trained_.topics
        return self

    def encode(self, X: Any) -> Samples:
        """The sparse rows that the network reads."""
        check_is_fitted(self, "network_")
        trained = self.trained_
        return _samples(self._read(X, trained.topics, trained.tokenizer, trained.features), trained.features)

    def save(self, path: StrPath) -> None:
        """Write the model, with its topics, to one file that `ldareg_core.load` reads."""
        check_is_fitted(self, "network_")
        settings = self._settings_to_save()
        settings["prior"] = (
            self.prior if isinstance(self.prior, str) else repr(self.prior)
        )  # code is not saved
        settings["vocabulary"] = None if self.vocabulary is None else self.vocabulary_
        settings["terms"] = self.terms if isinstance(self.terms, str | None) else list(self.terms)
        if isinstance(self.class_weight, Mapping):
            # JSON would turn the keys into strings.
            settings["class_weight"] = list(self.class_weight.items())
        columns = {name: getattr(self, name) for name in _COLUMN_ATTRIBUTES if hasattr(self, name)}
        description, arrays = self.trained_.to_state()
        write_model(path, "classifier", description | {"settings": settings, "columns": columns}, arrays)

    @classmethod
    @plain_torch()
    def from_state(cls, description: dict[str, Any], arrays: Arrays, tokenizer: TokenizerLike | None) -> Self:
        trained = Trained.from_state(description, arrays, tokenizer)
        classifier = cls(trained.topics, **description["settings"])
        if isinstance(classifier.terms, list):
            classifier.terms = tuple(classifier.terms)
        if isinstance(classifier.class_weight, list):
            classifier.class_weight = dict(classifier.class_weight)
        for name, value in description["columns"].items():
            if name in _COLUMN_ATTRIBUTES:
                setattr(classifier, name, np.array(value, dtype=object) if isinstance(value, list) else value)
        return classifier._adopt(trained)

    @property
    def coef_(self) -> NDArray[np.float32]:
        return self.network_.first.weight.detach().cpu().numpy().T

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.string = tags.classifier_tags.multi_label = True
        return tags

    def check_settings(self, has_topics: bool = False) -> None:
        """Raise what `fit` would, before any work is done. `has_topics` promises that they will be set."""
        resolve_device(self.device)
        check_choice("network", self.network, NETWORKS)
        check_choice("update", self.update, ("sparse", "dense"))
        if self.topics is not None:
            self._check_topics()
        prior = self.chosen_prior()
        prior.check(has_topics or self.topics is not None)
        check_choice("weighting", prior.weighting, WEIGHTINGS)
        check_number("learning_rate", prior.learning_rate, positive=True)
        check_number("weight_decay", prior.weight_decay)
        if self.n_layers not in (1, 2):
            raise ValueError(f"n_layers must be 1 or 2, got {self.n_layers!r}.")
        for name in ("hidden_size", "max_steps", "batch_size"):
            check_integer(name, getattr(self, name))
        for name in ("max_epochs", "patience"):
            if getattr(self, name) is not None:
                check_integer(name, getattr(self, name))
        if not 0 < self.validation_fraction < 1:
            raise ValueError(
                f"validation_fraction must lie between 0 and 1, got {self.validation_fraction!r}."
            )

    def check_size(self, n_features: int, n_samples: int, n_outputs: int) -> None:
        """Refuse what would not fit: the folds' weights with their moments, the logits, Ψ and XΨ."""
        size, is_lstm = self.hidden_size, self.network == "lstm"
        n_weights = (
            size * (1 + 3 * is_lstm) * (n_features + size * (self.n_layers - 1 + is_lstm)) + size * n_outputs
        )
        projections = 600 * (3 * n_features + 2 * n_samples) * (self.topics is not None)
        check_memory(
            4 * (10 * n_weights + projections + 10 * n_samples * n_outputs),
            f"A network over {n_features:,} words, {n_samples:,} texts and {n_outputs} outputs",
            "Lower hidden_size (--hidden-size), or use fewer texts or labels.",
        )

    def chosen_prior(self) -> Prior:
        """A copy of the prior, with those of its settings that the classifier was given."""
        if isinstance(self.prior, type) and issubclass(self.prior, Prior):
            raise TypeError(f"prior takes an instance: write {self.prior.__name__}().")
        if not isinstance(self.prior, str | Prior):
            raise TypeError(f"prior must be a name, or a subclass of ldareg_core.Prior. Got {self.prior!r}.")
        if isinstance(self.prior, str) and self.prior.endswith(")"):
            raise ValueError(
                f"Only the name of {self.prior} was saved. To fit again, pass it to set_params(prior=...)."
            )
        if isinstance(self.prior, str):
            check_choice("prior", self.prior, PRIORS)
        prior = PRIORS[self.prior]() if isinstance(self.prior, str) else copy(self.prior)
        for name in _PRIOR_SETTINGS:
            if hasattr(prior, name) and getattr(self, name) is not None:
                setattr(prior, name, getattr(self, name))
        return prior

    def _splits(self, samples: Samples, groups: Any, indicator: NDArray, rng: Any) -> list[Split]:
        duplicates = duplicate_ids(samples.totals())
        if not (splits := validation_splits(duplicates, groups, indicator, self.validation_fraction, rng)):
            raise ValueError(
                "Groups and duplicates tie the samples together, so none can be held out. "
                "Pass validation_data=, or set early_stopping=False."
            )
        return splits

    def _read(
        self,
        X: Any,
        topics: Topics | None,
        tokenizer: TokenizerLike | None = None,
        features: Features | None = None,
        *,
        reset: bool = False,
    ) -> Documents:
        if reset:
            for stale in _COLUMN_ATTRIBUTES:
                self.__dict__.pop(stale, None)
        if topics is not None:
            return topics.read(X, features)
        has_columns = is_matrix(X) if reset else hasattr(self, "n_features_in_")
        if not has_columns:
            return read_documents(X, tokenizer or Tokenizer(), known=features.index if features else ())
        # With no topics, a matrix is any table of numbers, not only counts.
        matrix = validate_data(self, X, reset=reset, accept_sparse="csr", dtype=np.float32)
        return Documents.from_matrix(sparse.csr_array(matrix), [f"x{j}" for j in range(self.n_features_in_)])

    def _fit_features(self, documents: Documents, weighting: str) -> tuple[Topics | None, Features]:
        """The features, and topics whose words are the first of them."""
        topics, max_steps = self.topics, self.max_steps if self.network == "lstm" else None
        words = () if topics is None else topics.vocabulary
        if self.vocabulary is not None and (chosen := check_vocabulary(self.vocabulary)) != words:
            topics, words = topics and topics.align(chosen), chosen
        rates = None if topics is None else topics.document_rates
        return topics, fit_features(documents, weighting, max_steps, words, rates, self.vocabulary is None)

    def _encode(
        self,
        documents: Documents,
        features: Features,
        labels: Labels,
        indicator: NDArray,
        sample_weight: NDArray,
    ) -> Data:
        weights = labels.weights(indicator, self.class_weight, sample_weight)
        if not weights.any():
            raise ValueError("Every sample has a weight of zero.")
        values, shares = (
            torch.tensor(labels.outputs(indicator)),
            torch.tensor(weights / weights.mean()).float(),
        )
        return _samples(documents, features), Targets(values, shares, likelihood_for(labels.is_softmax))

    def _encode_validation(self, X: Any, y: Any, features: Features, labels: Labels) -> Data:
        if not self.early_stopping:
            raise ValueError("validation_data is for early stopping, which is switched off.")
        documents, indicator = self._read(X, self.topics, features=features), labels.indicator(y)
        if not 0 < len(documents) == len(indicator):
            raise ValueError(f"validation_data has {len(documents)} texts and {len(indicator)} labels.")
        return self._encode(documents, features, labels, indicator, np.ones(len(indicator)))

    def _adopt(self, trained: Trained) -> Self:
        self.trained_, fitted = trained, trained.fitted
        self.classes_, self.vocabulary_ = trained.labels.classes, trained.features.vocabulary
        self.coverage_, self.thresholds_ = trained.coverage, trained.thresholds
        self.network_ = fitted.network
        self.network_.zero_grad()
        self.history_, self.best_epoch_ = pd.DataFrame(fitted.history), fitted.best_epoch
        self.learned_, self.prior_fit_ = fitted.learned, fitted.variances
        self.theta_, self.loadings_ = fitted.learned.get("theta"), fitted.learned.get("loadings")
        return self


def _samples(documents: Documents, features: Features) -> Samples:
    return Samples(features.transform(documents), features.n_steps or 1)


def _checked_weights(sample_weight: Any, n_samples: int) -> NDArray[np.float64]:
    weights = np.ones(n_samples) if sample_weight is None else np.asarray(sample_weight, dtype=np.float64)
    if weights.shape != (n_samples,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but there are {n_samples} samples.")
    if not (np.isfinite(weights).all() and (weights >= 0).all() and weights.any()):
        raise ValueError("Sample weights must be finite, not negative, and not all zero.")
    return weights
