"""`fit_table`: a table of partly labelled texts → a validated model, and what to do next."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ldareg_core.checks import check_integer
from ldareg_core.classifier import LDARegClassifier
from ldareg_core.encoders.choice import AUTO
from ldareg_core.encoders.encoder import open_encoder
from ldareg_core.io.formats import normalize
from ldareg_core.regressor import LDARegRegressor
from ldareg_core.text.documents import read_documents
from ldareg_core.text.labels import Labels
from ldareg_core.text.measurements import Measurements
from ldareg_core.text.sample import Sample
from ldareg_core.text.tokenizer import Tokenizer
from ldareg_core.topics.fit import fit_topics
from ldareg_core.topics.knowledge import ENCODER
from ldareg_core.topics.model import Topics
from ldareg_core.workflow.folds import BASELINE, MIN_LABELS, NO_CORPUS
from ldareg_core.workflow.numeric import cross_validate_numbers
from ldareg_core.workflow.predicting import NO_KNOWN_WORD, predict_table
from ldareg_core.workflow.review import far_values, likely_mislabels, worth_labelling
from ldareg_core.workflow.validation import cross_validate

_MANY_LABELS = 5000  # from here on, three folds say as much as five


@dataclass(frozen=True)
class Target:
    measure: str  # "precision" or "recall"
    value: float
    label: str | None = None  # by default the rarer of two classes, or every label where rows have several


@dataclass(frozen=True, repr=False)
class Outcome:
    classifier: Any  # an `LDARegClassifier`, or for measurements an `LDARegRegressor`
    table: pd.DataFrame  # as read, with each `row`'s number from 1
    validation: Any  # a `Validation` or a `NumericValidation`, or None
    thresholds: pd.DataFrame
    predictions: pd.DataFrame  # for the rows without a label
    to_label: pd.DataFrame
    mislabels: pd.DataFrame
    is_own_corpus: bool
    lacks_encoder: bool = False  # the default one, which could not be had

    def sections(self) -> list[str | pd.DataFrame]:
        """The summary, as sentences and tables."""
        table, classifier, validation = self.table, self.classifier, self.validation
        n_blank, n_empty = table["label"].isna().sum(), (table["text"].str.strip() == "").sum()
        parts: list[str | pd.DataFrame] = [
            f"{len(table):,} rows: {len(table) - n_blank:,} labelled, {n_blank:,} with no label, "
            f"{n_empty:,} with no text. {self._reading()}",
            "The table's own texts are the corpus, so scores on new texts may be a little lower."
            if self.is_own_corpus
            else repr(classifier.coverage_),
            *self._encoder(),
        ]
        if n_unknown := (self.predictions["note"] == NO_KNOWN_WORD).sum():
            parts.append(f"{n_unknown:,} unlabelled texts have no known word, so they get no prediction.")
        counts = table["label"].explode().value_counts()
        if not self.is_numeric and len(lone := counts.index[counts == 1]):
            parts.append(f"These labels have one example each: {', '.join(map(repr, lone[:10]))}.")
        parts += self._switched_off()
        if unseen := [label for label in getattr(classifier, "codebook", None) or () if label not in counts]:
            listed = ", ".join(map(repr, unseen[:10])) + ", …" * (len(unseen) > 10)
            parts.append(f"Only the codebook says what these labels are like: {listed}.")
        if validation is None:
            return [*parts, f"Not cross-validated. That takes {MIN_LABELS} labels and two usable folds."]
        n_unscored = len(table) - n_blank - len(validation.rows)
        parts += [
            f"Cross-validated: {validation.n_folds} folds, {len(validation.rows):,} texts, 95% intervals."
            + f" The other {n_unscored:,} could not be held out from their groups or classes."
            * bool(n_unscored),
            validation.scores().dropna(axis=1),
            validation.details(),
            validation.verdict("corpus and the encoder" if classifier.encoder_ else "corpus"),
        ]
        if validation.has_intervals:
            parts.append(
                "Against TF-IDF: {:+.2f} ({:+.2f} to {:+.2f}).".format(*validation.lead_over(BASELINE))
            )
        if len(self.thresholds):
            parts += [
                "Saved thresholds. They were chosen on these same predictions, so leave a margin:",
                self.thresholds,
            ]
        return parts

    @property
    def is_numeric(self) -> bool:
        return isinstance(self.classifier, LDARegRegressor)

    def _encoder(self) -> list[str]:
        if (name := self.classifier.encoder_) is None:
            lack = "The default sentence encoder could not be fetched, so the model does without. With it, "
            return [lack + "scores on short texts are usually several points higher."] * self.lacks_encoder
        need = "needs it" if self.classifier.keep_encoder else "does not need it"
        return [
            f"The model has learned from the sentence encoder {name}, and {need} to predict."
            + f" The model {NO_CORPUS} has no encoder either." * bool(self.validation)
        ]

    def _switched_off(self) -> list[str]:
        trained = self.classifier.trained_
        if not trained.switched_off:
            return []
        titles = "; ".join(f"{topic}: {trained.topics.titles[topic]}" for topic in trained.switched_off)
        words = trained.features.ignored
        return [
            f"Topics switched off: {titles}. The model ignores their {len(words):,} words, such as "
            f"{', '.join(words[:8])}. TF-IDF still reads them.",
            *([self.validation.cost()] if self.validation else []),
        ]

    def _reading(self) -> str:
        if self.is_numeric:
            span = f"from {self.table['label'].min():g} to {self.table['label'].max():g}"
            return f"The labels are read as measurements, {span}; --no-numeric makes them classes."
        coding = self.classifier.trained_.labels
        if coding.is_softmax and pd.notna(pd.to_numeric(coding.classes, errors="coerce")).all():
            return f"{len(coding.classes):,} labels, read as classes; --numeric makes them measurements."
        return f"{len(coding.classes):,} labels."

    def __repr__(self) -> str:
        texts = (
            p if isinstance(p, str) else f"\n{p.reset_index().round(3).to_string(index=False)}\n"
            for p in self.sections()
        )
        return "\n".join(texts).replace("\n\n\n", "\n\n").strip()


def fit_table(
    table: pd.DataFrame,
    corpus: Iterable[str] | Topics | None = None,
    *,
    encoder: str | None = "auto",
    target: Target | None = None,
    numeric: bool | None = None,
    n_folds: int | None = None,
    topic_options: dict[str, Any] | None = None,
    random_state: int = 0,
    **settings: Any,
) -> Outcome:
    """Fit topics and a model, and cross-validate it. Whatever can be refused is refused first.

    Args:
        table: from `read_labelled`.
        corpus: texts, such as `read_corpus` yields, or topics. By default the table's own texts.
        encoder: a sentence encoder's name or folder, or None. See `Topics.with_encoder`.
        target: save the threshold that reaches this precision or recall.
        numeric: whether the labels are measurements. By default as `read_labelled` found; in a table of your
            own, if they are floats with fractions.
        n_folds: 5, or 3 from 5,000 labels on; 0 for no cross-validation.
        topic_options, settings: for `fit_topics`, and for `LDARegClassifier`, such as `codebook`.
    """
    has_fractions = table["label"].dtype.kind == "f" and (table["label"] % 1).any()
    is_numeric = table.attrs.get("numeric", has_fractions) if numeric is None else numeric
    table = table.reset_index(drop=True)
    table.insert(0, "row", table.index + 1)
    labelled, unlabelled = table[table["label"].notna()], table[table["label"].isna()]
    codebook = settings.get("codebook") or {}
    if labelled.empty and not codebook:
        raise ValueError("No row has a label. Label some, or describe the labels in a --codebook.")
    texts, labels = (labelled[name].to_numpy(dtype=object) for name in ("text", "label"))
    if is_numeric and (target or codebook or settings.get("class_weight")):
        raise ValueError(
            "--precision, --recall, --codebook and --balanced are for classes. "
            "Leave them out, or pass --no-numeric."
        )
    labels = labels.astype(float) if is_numeric else labels
    coding = Measurements.fit(labels) if is_numeric else Labels.fit(labels, list(codebook))
    groups = _groups(labelled) if len(labelled) else None
    n_folds = (5 if len(labels) < _MANY_LABELS else 3) if n_folds is None else n_folds
    if n_folds:
        check_integer("folds", n_folds, minimum=2)
    aimed_at = [] if target is None else _aimed_at(target, coding, labels, n_folds)
    classifier: Any = (LDARegRegressor if is_numeric else LDARegClassifier)(
        random_state=random_state, **settings
    )
    classifier.check_settings(has_topics=True)

    encoder, candidates, sample = _checked_encoder(encoder, classifier), unlabelled, Sample()
    if isinstance(corpus, Topics):
        topics = corpus
    else:
        tokenizer = (topic_options or {}).get("tokenizer") or Tokenizer()
        documents = read_documents(table["text"] if corpus is None else sample.watching(corpus), tokenizer)
        if (
            len(documents.ids)
            and len(texts)
            and set(documents.words).isdisjoint(read_documents(texts, tokenizer).words)
        ):
            raise ValueError(
                "The corpus shares no word with the labelled texts. Is it the right file and column?"
            )
        classifier.check_size(min(len(documents.words), 30_000), len(texts), len(coding.classes))
        topics = fit_topics(documents, random_state=random_state, **topic_options or {})
        if candidates.empty:
            candidates = pd.DataFrame({"text": sample.texts}, dtype=object).query("text not in @texts")
    topics = _with_encoder(
        topics, encoder, [*Sample.of(unlabelled["text"]).texts, *sample.texts], texts, classifier.device
    )
    classifier.keep_encoder &= topics.encoder is not None
    classifier.set_params(topics=topics).fit(texts, labels, groups=groups)
    validate: Any = cross_validate_numbers if is_numeric else cross_validate
    validation = validate(classifier, texts, labels, groups, n_folds, random_state)

    found = {}
    for label in aimed_at:
        assert target is not None
        if validation and (choice := validation.threshold(label, target.measure, target.value)):
            classifier.set_threshold(label, choice[0])
            found[label] = choice
        else:
            warnings.warn(
                f"No threshold gives {label!r} a {target.measure} of {target.value:g}, so none is saved.",
                stacklevel=2,
            )
    thresholds = pd.DataFrame.from_dict(
        found, "index", columns=["threshold", "precision", "recall"]
    ).rename_axis("label")
    predicted = predict_table(classifier, unlabelled["text"].tolist())
    return Outcome(
        classifier,
        table,
        validation,
        thresholds,
        pd.concat([unlabelled.drop(columns="label").reset_index(drop=True), predicted], axis=1),
        worth_labelling(classifier, candidates),
        (far_values if is_numeric else likely_mislabels)(validation, labelled)
        if validation
        else labelled[:0],
        corpus is None,
        encoder is not None and topics.encoder is None,
    )


def _checked_encoder(name: str | None, classifier: Any) -> str | None:
    """Only the default model learns from one. A named one is opened now, and not after the topics' fit."""
    if not (name is not None and classifier.chosen_prior().reads(ENCODER, classifier.network)):
        if name not in (None, AUTO) or classifier.keep_encoder:
            raise ValueError(
                "--encoder and --keep-encoder need an encoder, and the default prior and network."
            )
        return None
    if name != AUTO:
        open_encoder(name, classifier.device)
    return name


def _with_encoder(
    topics: Topics, name: str | None, others: list[str], labelled: NDArray, device: str
) -> Topics:
    """A student must not have practised on a text that it is scored on, so no labelled one is sampled."""
    if name is None:
        return topics.without_encoder()
    seen, name = set(labelled), topics.encoder if name == AUTO and topics.encoder else name
    practice = Sample.first_of(text for text in [*others, *(topics.sample or ())] if text not in seen)
    return topics.with_encoder(practice, name, device)


def _groups(rows: pd.DataFrame) -> NDArray[np.int64] | None:
    """A row with a blank group is a group of its own."""
    if "group" not in rows:
        return None
    keys = [
        normalize(str(group)) or row for group, row in zip(rows["group"].fillna(""), rows["row"], strict=True)
    ]
    groups, names = pd.factorize(np.array(keys, dtype=object))
    if len(names) < 3:
        raise ValueError(f"--group has only {len(names)} values, and holding groups out takes at least 3.")
    return groups


def _aimed_at(target: Target, coding: Labels, labels: NDArray, n_folds: int) -> list[Any]:
    if not 0 < target.value <= 1:
        raise ValueError(f"--{target.measure} lies above 0 and at most at 1, got {target.value:g}.")
    if not n_folds or len(labels) < MIN_LABELS:
        raise ValueError(f"--{target.measure} needs cross-validation, and so at least {MIN_LABELS} labels.")
    classes = coding.classes.tolist()
    if target.label is None and not coding.is_softmax:
        counts = coding.indicator(labels).sum(axis=0)
        return classes if coding.is_multilabel else [classes[int(counts[1] <= counts[0])]]
    if not (named := [label for label in classes if normalize(str(label)) == normalize(target.label or "")]):
        raise ValueError(
            f"Name the label for --{target.measure} with --positive: {', '.join(map(str, classes[:20]))}."
        )
    return named
