"""What the classifier and the regressor share: the way from texts to a fitted model."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self
from weakref import WeakKeyDictionary, WeakSet

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from ldareg_core.checks import make_rng
from ldareg_core.encoders.tuning import tune
from ldareg_core.examples import Examples, as_list, prose
from ldareg_core.explain.contributions import aim_at, explain
from ldareg_core.explain.neurons import Neurons
from ldareg_core.explain.reasons import reasons
from ldareg_core.nn.devices import plain_torch, resolve_device
from ldareg_core.nn.fitting import Data, Job
from ldareg_core.nn.inputs import Samples
from ldareg_core.nn.likelihoods import Likelihood, Targets
from ldareg_core.nn.networks import Architecture, Linear, Network
from ldareg_core.nn.stopping import Fitted
from ldareg_core.priors import Prior
from ldareg_core.settings import Settings
from ldareg_core.storage import Arrays, StrPath, write_model
from ldareg_core.text.documents import Documents, is_matrix, read_documents
from ldareg_core.text.features import Features, fit_features
from ldareg_core.text.labels import Labels
from ldareg_core.text.tokenizer import Tokenizer, TokenizerLike
from ldareg_core.topics.knowledge import ENCODER
from ldareg_core.topics.model import Topics, check_vocabulary
from ldareg_core.trained import Trained
from ldareg_core.tutoring import Tutor

_COLUMN_ATTRIBUTES = ("n_features_in_", "feature_names_in_")  # scikit-learn sets these for a plain matrix


# For each model, the explorers that show it. They are kept here so that the model can be copied and pickled.
NAME_WATCHERS: WeakKeyDictionary[Any, WeakSet[Any]] = WeakKeyDictionary()


class Plan(NamedTuple):
    """A fit that is ready to run, as `finish(prior.train(job))`."""

    prior: Prior
    job: Job
    finish: Callable[[Fitted], Any]


class LDARegEstimator(Settings):
    """`LDARegClassifier` describes the settings and attributes."""

    _kind: ClassVar[str]  # in a saved file
    trained_: Trained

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
        prior, topics, rng = self.chosen_prior(), self.topics, make_rng(self.random_state)
        labels, described = self._coding(y, sample_weight), self._descriptions()
        read = partial(self._read, topics=topics)
        examples = Examples.read(X, labels.indicator(y), partial(read, reset=True), sample_weight, groups)
        coverage = None if topics is None else topics.coverage(examples.documents)
        if coverage is not None and not coverage.word_share and len(examples.documents):
            raise ValueError(
                "The training texts share no word with the topics' corpus. Is the tokenizer the same?"
            )
        off = [] if topics is None else topics.ids(self.without_topics)
        ignored = topics.words_of(off) if topics is not None and off else []
        has_tutor = examples.documents.is_text and prior.reads(ENCODER, self.network)
        tutor = Tutor.of(topics, self.device, self.vocabulary is None) if has_tutor else None
        if self.keep_encoder and tutor is None:
            raise ValueError(
                "keep_encoder needs texts, the default model, and fit_topics(..., encoder='auto')."
            )
        if tutor is not None and prior.reads("names", self.network):
            described = tutor.with_names(described, labels, examples, ignored)
        examples = examples.with_descriptions(described, labels, read)

        n_outputs = labels.outputs(examples.indicator).shape[1]
        topics, features = self._fit_features(examples.documents, prior, tutor, n_outputs, ignored)
        data = samples, _ = self._encode(examples, features, labels)
        parts, validation, splits = [examples], None, []
        if validation_data is not None:
            parts.append(self._read_validation(validation_data[0], validation_data[1], features, labels))
            validation = self._encode(parts[1], features, labels)
        elif self.early_stopping:
            splits = examples.splits(samples, labels, self.validation_fraction, rng)
        has_names = prior.reads("names", self.network) and list(described) == labels.classes.tolist()
        lesson = None if tutor is None else tutor.lesson(parts, features, has_names)

        n_features = samples.matrix.shape[1]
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
            lesson=lesson,
        )

        def finish(fitted: Fitted) -> "LDARegEstimator":
            tokenizer = Tokenizer() if topics is None else topics.tokenizer
            encoder = None if lesson is None else lesson.encoder.name
            trained = Trained(features, labels, None, tokenizer, topics, fitted, coverage, off, encoder)
            if self.keep_encoder and lesson is not None and fitted.teacher_logits is not None:
                trained = replace(trained, tuned=tune(lesson, data[1], fitted.teacher_logits, job.seed))
            fitted.teacher_logits = fitted.refit = None  # they hold the user's texts
            return self._adopt(self._completed(trained, job))

        return Plan(prior, job, finish)

    def explain(
        self, X: Any, *, label: Any = None, n_topics: int | None = 5, n_words: int | None = 5
    ) -> pd.DataFrame:
        """What each word adds to a label's score: a row per document, term and word.

        The terms are the `n_topics` weightiest topics, the "other topics", and the "residual": filler and
        words that the corpus lacks. Each lists its `n_words` weightiest words, and the others as one row;
        None lists all. A document's rows add up to its score less the empty text's.

        The score is the logit of `label`. By default that is the predicted label or, of two classes,
        `classes_[1]`. A regressor's score is its prediction.
        """
        samples, trained = self.encode(X), self.trained_
        label = trained.labels.classes[1] if label is None and trained.labels.is_binary else label
        return explain(
            trained, samples, aim_at(trained, samples, label, against_rivals=False), n_topics, n_words
        )

    def reasons(self, X: Any, *, label: Any = None) -> list[str]:
        """For each text, a sentence with the prediction and the main words for and against it."""
        samples = self.encode(X)
        aim = aim_at(self.trained_, samples, label)
        return [each.spelled() for each in reasons(self.trained_, samples, aim)]

    def neurons(self) -> Neurons:
        """The first layer's neurons, described by topics as in the paper's §7.6."""
        check_is_fitted(self, "trained_")
        return Neurons(self.trained_, self.encode)

    def rename_topics(self, names: Mapping[int, str]) -> Self:
        """Name topics by id. The names appear in every table, and are saved with the model."""
        check_is_fitted(self, "trained_")
        is_current = self.topics is self.trained_.topics
        self.trained_ = self.trained_.with_topic_names(names)
        if is_current:
            self.topics = self.trained_.topics
        for watcher in list(NAME_WATCHERS.get(self, ())):
            watcher.names_changed()
        return self

    def encode(self, X: Any) -> Samples:
        """The sparse rows that the network reads."""
        check_is_fitted(self, "trained_")
        trained = self.trained_
        X = X if trained.tuned is None else as_list(X)
        documents = self._read(X, trained.topics, trained.tokenizer, trained.features)
        samples = _samples(documents, trained.features)
        if trained.tuned is None:
            return samples
        if not documents.is_text:
            raise ValueError("A model that keeps its encoder reads texts, and not counts or events.")
        return trained.with_encoders_say(samples, prose(X, documents, trained.features.ignored))

    def save(self, path: StrPath) -> None:
        """Write the model, with its topics, to one file that `ldareg_core.load` reads."""
        check_is_fitted(self, "trained_")
        settings = self._settings_to_save()
        settings["prior"] = (
            self.prior if isinstance(self.prior, str) else repr(self.prior)
        )  # code is not saved
        settings["vocabulary"] = None if self.vocabulary is None else self.vocabulary_
        settings["without_topics"] = self.trained_.switched_off
        settings["terms"] = self.terms if isinstance(self.terms, str | None) else list(self.terms)
        columns = {name: getattr(self, name) for name in _COLUMN_ATTRIBUTES if hasattr(self, name)}
        description, arrays = self.trained_.to_state()
        write_model(path, self._kind, description | {"settings": settings, "columns": columns}, arrays)

    @classmethod
    @plain_torch()
    def from_state(cls, description: dict[str, Any], arrays: Arrays, tokenizer: TokenizerLike | None) -> Self:
        trained = Trained.from_state(description, arrays, tokenizer)
        model = cls(trained.topics, **description["settings"])
        if isinstance(model.terms, list):
            model.terms = tuple(model.terms)
        model.without_topics = tuple(model.without_topics)
        for name, value in description["columns"].items():
            if name in _COLUMN_ATTRIBUTES:
                setattr(model, name, np.array(value, dtype=object) if isinstance(value, list) else value)
        return model._adopt(trained)

    @property
    def network_(self) -> Network:
        return self.trained_.network

    @property
    def coef_(self) -> NDArray[np.float32]:
        return self.network_.first.weight.detach().cpu().numpy()[: len(self.vocabulary_)].T

    @property
    def weights_(self) -> pd.DataFrame:
        network, labels = self.trained_.fitted.network, self.trained_.labels
        if not isinstance(network, Linear):
            raise AttributeError("Only the default model has one weight for each word and label.")
        weights = network.first.weight.detach().cpu().numpy() @ labels.directions().T
        table = pd.DataFrame(weights, pd.Index(self.trained_.features.names, name="word"), labels.classes)
        return table.drop(list(self.trained_.features.ignored), errors="ignore")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.string = True
        return tags

    def _move(self, device: str) -> None:
        if trained := getattr(self, "trained_", None):
            trained.fitted.network.to(resolve_device(device))
            self.trained_ = replace(trained, tuned=trained.tuned and replace(trained.tuned, device=device))

    def _descriptions(self) -> dict[Any, str]:
        return {}

    def _coding(self, y: Any, sample_weight: Any) -> Labels:
        raise NotImplementedError

    def _likelihood(self, labels: Labels) -> Likelihood:
        raise NotImplementedError

    def _weights(self, labels: Labels, indicator: NDArray, sample_weight: NDArray) -> NDArray:
        return sample_weight[:, None]

    def _completed(self, trained: Trained, job: Job) -> Trained:
        """With what the held-out texts say about its predictions."""
        raise NotImplementedError

    def _outputs(self, X: Any, warn: bool = False) -> NDArray[np.float64]:
        samples = self.encode(X)
        is_words = warn and not hasattr(self, "n_features_in_")
        if is_words and not (is_known := self.trained_.features.knows(samples.matrix)).all():
            warnings.warn(
                f"{(~is_known).sum():,} of {len(is_known):,} texts have no known word, "
                "so their labels are guesses.",
                stacklevel=3,
            )
        return self.trained_.logits(samples)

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

    def _fit_features(
        self, documents: Documents, prior: Prior, tutor: Tutor | None, n_outputs: int, ignored: list[str]
    ) -> tuple[Topics | None, Features]:
        """The features, and topics whose words are the first of them."""
        topics, max_steps = self.topics, self.max_steps if self.network == "lstm" else None
        words = tutor.words if tutor else () if topics is None else topics.vocabulary
        if self.vocabulary is not None and (chosen := check_vocabulary(self.vocabulary)) != tuple(words):
            topics, words = topics and topics.align(chosen), chosen
        rates = None if topics is None else topics.document_rates
        if rates is not None:  # the encoder's own words are at least as rare as any in the corpus
            rates = np.pad(rates, (0, len(words) - len(rates)), constant_values=rates[rates > 0].min())
        features = fit_features(documents, prior.weighting, max_steps, words, rates, self.vocabulary is None)
        features = replace(features, ignored=ignored)
        if documents.is_text and prior.reads("phrases", self.network):
            features = features.with_phrases(documents, n_outputs)
            features = features.with_phrases(tutor.unlabelled, n_outputs, min_count=2) if tutor else features
        return topics, features

    def _encode(self, examples: Examples, features: Features, labels: Labels) -> Data:
        weights = self._weights(labels, indicator := examples.indicator, examples.weights)
        if not weights.any():
            raise ValueError("Every sample has a weight of zero.")
        values, shares = (
            torch.tensor(labels.outputs(indicator)),
            torch.tensor(weights / weights.mean()).float(),
        )
        return _samples(examples.documents, features), Targets(values, shares, self._likelihood(labels))

    def _read_validation(self, X: Any, y: Any, features: Features, labels: Labels) -> Examples:
        if not self.early_stopping:
            raise ValueError("validation_data is for early stopping, which is switched off.")
        if not len(indicator := labels.indicator(y)):
            raise ValueError("validation_data has no labels.")
        return Examples.read(X, indicator, partial(self._read, topics=self.topics, features=features))

    def _adopt(self, trained: Trained) -> Self:
        self.trained_, fitted = trained, trained.fitted
        self.vocabulary_, self.coverage_ = trained.features.vocabulary, trained.coverage
        self.encoder_ = trained.encoder
        fitted.network.zero_grad()
        self.history_, self.best_epoch_ = pd.DataFrame(fitted.history), fitted.best_epoch
        self.learned_, self.prior_fit_ = fitted.learned, fitted.variances
        self.theta_, self.loadings_ = fitted.learned.get("theta"), fitted.learned.get("loadings")
        return self


def _samples(documents: Documents, features: Features) -> Samples:
    if len(features.phrases) and len(documents) and not documents.is_text:
        warnings.warn(
            "This model also reads phrases, which counts and events do not have. Give it the texts, "
            "or fit it on the same kind of input.",
            stacklevel=5,
        )
    return Samples(features.transform(documents), features.n_steps or 1)
