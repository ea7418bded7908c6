"""`LDARegClassifier`: the scikit-learn face of the topics, priors and networks."""

import warnings
from collections.abc import Collection, Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from ldareg_core.checks import check_choice, check_integer, check_number, make_rng
from ldareg_core.explain.contributions import explain
from ldareg_core.explain.neurons import Neurons
from ldareg_core.memory import check_memory
from ldareg_core.nn.fitting import Data, Fitted, Schedule, fit_correlated, fit_published
from ldareg_core.nn.inputs import Samples
from ldareg_core.nn.likelihoods import Targets, matched_thresholds
from ldareg_core.nn.networks import NETWORKS, Architecture
from ldareg_core.nn.recipes import DEFAULTS, Recipe
from ldareg_core.nn.training import plain_torch, resolve_device
from ldareg_core.priors.evidence import duplicate_ids
from ldareg_core.storage import Arrays, StrPath, write_model
from ldareg_core.text.documents import Documents, is_matrix, read_documents
from ldareg_core.text.features import WEIGHTINGS, Features, fit_features
from ldareg_core.text.labels import Labels
from ldareg_core.text.splits import validation_splits
from ldareg_core.text.tokenizer import Tokenizer, TokenizerLike
from ldareg_core.topics.knowledge import TERMS, basis_terms
from ldareg_core.topics.model import Topics
from ldareg_core.trained import Trained

_MIN_SAMPLES_TO_HOLD_OUT = 10
_COLUMN_ATTRIBUTES = ("n_features_in_", "feature_names_in_")  # scikit-learn sets these for a plain matrix


class LDARegClassifier(ClassifierMixin, BaseEstimator):
    """A neural text classifier whose first layer is regularized by topics from an unlabelled corpus.

    It takes texts, token lists, `EventSequence`s or a count matrix over `topics.vocabulary`, with binary,
    multi-class or multi-label targets. A setting left at None follows the prior.

    Args:
        topics: from `fit_topics`. Only "l1", "l2" and `terms=()` can do without.
        prior: "correlated" (W = R + AΨᵀ, this project's), "paper" (LDA-Reg as published), "l1" or "l2".
        network: "mlp" or "lstm", with `n_layers` (1 or 2) of `hidden_size` units.
        max_steps: the LSTM's length. A longer text puts neighbouring words into one step.
        weighting: "tfidf" (the correlated prior's), "counts" (the others') or "binary".
        strength: λ for "paper" (1e-3); the rate for "l1" (2e-6) and "l2" (1e-3); for "correlated", a
            multiple of the learned strength (1).
        terms: the blocks of Ψ. With none, the correlated prior is L2 with a learned strength.
        alpha, em_interval, warmup_epochs: the paper's α, I_EM and E.
        update: "sparse", or "dense" for the timing study. The results are equal.
        weight_decay: on all parameters but the first layer's weights.
        early_stopping: choose the epoch on `validation_fraction` of the labels, waiting `patience` epochs.
            The correlated prior also calibrates its probabilities there, then refits on all labels.
        class_weight: None, "balanced", or a dict from label to weight.

    Attributes:
        classes_, vocabulary_: the columns of the probabilities, and the first layer's features.
        network_: the torch module. `coef_` is its first layer, W, neurons × features.
        history_, best_epoch_: the losses and the movement of Θ or A by epoch; the epoch that was kept.
        coverage_: how much of the training texts' vocabulary the corpus has.
        theta_: Θ, for the paper's prior.
        loadings_, prior_fit_: A and the learned variances, for the correlated prior.
        thresholds_: the probability above which `predict` gives each label: for multi-label targets, or
            after `set_threshold`.
    """

    trained_: Trained

    def __init__(
        self,
        topics: Topics | None = None,
        *,
        prior: str = "correlated",
        network: str = "mlp",
        n_layers: int = 1,
        hidden_size: int = 128,
        max_steps: int = 25,
        weighting: str | None = None,
        strength: float | None = None,
        terms: Collection[str] = TERMS,
        alpha: float = 1.0,
        em_interval: int = 1,
        warmup_epochs: int = 0,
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
        self.check_settings()
        rng = make_rng(self.random_state)
        labels = Labels.fit(y)
        indicator = labels.indicator(y)
        tokenizer = Tokenizer() if self.topics is None else self.topics.tokenizer
        documents = self._read(X, self.topics, reset=True)
        for name, values in {"labels": indicator, "groups": groups}.items():
            if values is not None and len(values) != len(documents):
                raise ValueError(
                    f"Inconsistent numbers of samples: {len(documents)} texts, {len(values)} {name}."
                )
        sample_weight = _checked_weights(sample_weight, len(indicator))
        kept = np.flatnonzero(sample_weight)
        documents, indicator, sample_weight = documents.take(kept), indicator[kept], sample_weight[kept]

        coverage = None if self.topics is None else self.topics.coverage(documents)
        if coverage is not None and not coverage.word_share:
            raise ValueError(
                "The training texts share no word with the topics' corpus. Is the tokenizer the same?"
            )
        features = self._fit_features(documents)
        data = self._encode(documents, features, labels, indicator, sample_weight)
        validation, splits = None, []
        if validation_data is not None:
            validation = self._encode_validation(*validation_data, features, labels)
        elif self.early_stopping and len(kept) >= _MIN_SAMPLES_TO_HOLD_OUT:
            groups = documents.groups if groups is None else np.asarray(groups, dtype=object)[kept]
            duplicates = duplicate_ids(data[0].totals())
            splits = validation_splits(duplicates, groups, indicator, self.validation_fraction, rng)
            if not splits:
                raise ValueError(
                    "Groups and duplicates tie the samples together, so none can be held out. "
                    "Pass validation_data=, or set early_stopping=False."
                )
        fitted = self._train(data, Schedule(self.max_epochs, self.patience, splits, validation), rng)

        thresholds = matched_thresholds(indicator, fitted.held_out_logits) if labels.is_multilabel else None
        return self._adopt(Trained(self.topics, features, labels, fitted, coverage, thresholds, tokenizer))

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
        settings = self.get_params(deep=False)
        del settings["topics"], settings["device"]
        settings["terms"] = [self.terms] if isinstance(self.terms, str) else list(self.terms)
        if isinstance(self.class_weight, Mapping):
            # JSON would turn the keys into strings.
            settings["class_weight"] = list(self.class_weight.items())
        if not isinstance(self.random_state, Integral):
            settings["random_state"] = None
        columns = {name: getattr(self, name) for name in _COLUMN_ATTRIBUTES if hasattr(self, name)}
        description, arrays = self.trained_.to_state()
        write_model(path, "classifier", description | {"settings": settings, "columns": columns}, arrays)

    @classmethod
    def from_state(
        cls, description: dict[str, Any], arrays: Arrays, tokenizer: TokenizerLike | None, device: str
    ) -> Self:
        trained = Trained.from_state(description, arrays, tokenizer, resolve_device(device))
        classifier = cls(trained.topics, device=device, **description["settings"])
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

    def check_settings(self) -> None:
        """Raise what `fit` would, before any work is done."""
        resolve_device(self.device)
        check_choice("prior", self.prior, DEFAULTS)
        check_choice("network", self.network, NETWORKS)
        check_choice("update", self.update, ("sparse", "dense"))
        check_choice("weighting", self.weighting or "counts", WEIGHTINGS)
        if self.topics is None and (self.prior == "paper" or (self.prior == "correlated" and self.terms)):
            raise ValueError(
                f"prior={self.prior!r} needs topics. Pass fit_topics(corpus), or use prior='l2'."
            )
        if self.topics is not None and not isinstance(self.topics, Topics):
            raise TypeError(
                "topics must be a Topics. Use fit_topics, Topics(phi, vocabulary) or Topics.from_*."
            )
        if self.n_layers not in (1, 2):
            raise ValueError(f"n_layers must be 1 or 2, got {self.n_layers!r}.")
        for name in ("hidden_size", "max_steps", "em_interval", "batch_size"):
            check_integer(name, getattr(self, name))
        for name in ("max_epochs", "patience"):
            if getattr(self, name) is not None:
                check_integer(name, getattr(self, name))
        check_integer("warmup_epochs", self.warmup_epochs, minimum=0)
        for name, value in (self._rates() | {"alpha": self.alpha}).items():
            check_number(name, value, positive=name == "learning_rate")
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
        projections = 600 * (3 * n_features + 2 * n_samples) * (self.prior == "correlated")
        check_memory(
            4 * (10 * n_weights + projections + 10 * n_samples * n_outputs),
            f"A network over {n_features:,} words, {n_samples:,} texts and {n_outputs} outputs",
            "Lower hidden_size (--hidden-size), or use fewer texts or labels.",
        )

    def _rates(self) -> dict[str, Any]:
        given = {name: getattr(self, name) for name in DEFAULTS[self.prior]}
        return DEFAULTS[self.prior] | {name: value for name, value in given.items() if value is not None}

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

    def _fit_features(self, documents: Documents) -> Features:
        weighting = self.weighting or ("tfidf" if self.prior == "correlated" else "counts")
        max_steps = self.max_steps if self.network == "lstm" else None
        if self.topics is None:
            return fit_features(documents, weighting, max_steps)
        return fit_features(
            documents, weighting, max_steps, self.topics.vocabulary, self.topics.document_rates
        )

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
        return _samples(documents, features), Targets(values, shares, labels.is_softmax)

    def _encode_validation(self, X: Any, y: Any, features: Features, labels: Labels) -> Data:
        if not self.early_stopping:
            raise ValueError("validation_data is for early stopping, which is switched off.")
        documents, indicator = self._read(X, self.topics, features=features), labels.indicator(y)
        if not 0 < len(documents) == len(indicator):
            raise ValueError(f"validation_data has {len(documents)} texts and {len(indicator)} labels.")
        return self._encode(documents, features, labels, indicator, np.ones(len(indicator)))

    def _train(self, data: Data, schedule: Schedule, rng: np.random.Generator) -> Fitted:
        samples, targets = data
        n_features, is_correlated = samples.matrix.shape[1], self.prior == "correlated"
        architecture = Architecture(
            self.network,
            n_features,
            targets.values.shape[1],
            self.hidden_size,
            self.n_layers,
            samples.n_steps,
            is_correlated,
        )
        recipe = Recipe(
            architecture,
            self.prior,
            batch_size=self.batch_size,
            alpha=self.alpha,
            em_interval=self.em_interval,
            warmup_epochs=self.warmup_epochs,
            dense=self.update == "dense",
            device=resolve_device(self.device),
            seed=int(rng.integers(2**31)),
            **self._rates(),
        )
        self.check_size(n_features, len(samples), architecture.n_outputs)
        if is_correlated:
            terms = {} if self.topics is None else basis_terms(self.topics, self.terms, n_features)
            return fit_correlated(recipe, data, schedule, terms)
        if self.topics is None or self.prior != "paper":
            return fit_published(recipe, data, schedule, None)
        # The words that only the training texts have come last, and have no topics.
        own_words = (0, n_features - len(self.topics.vocabulary))
        return fit_published(
            recipe, data, schedule, np.pad(self.topics.largest_chain.phi, ((0, 0), own_words))
        )

    def _adopt(self, trained: Trained) -> Self:
        self.trained_, fitted = trained, trained.fitted
        self.classes_, self.vocabulary_ = trained.labels.classes, trained.features.vocabulary
        self.coverage_, self.thresholds_ = trained.coverage, trained.thresholds
        self.network_ = fitted.network
        self.network_.zero_grad()
        self.history_, self.best_epoch_ = pd.DataFrame(fitted.history), fitted.best_epoch
        self.theta_, self.loadings_ = fitted.arrays.get("theta"), fitted.arrays.get("loadings")
        self.prior_fit_ = fitted.prior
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
