"""`fit_table`: a table of partly labelled texts → a validated model, and what to do next."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ldareg_core.checks import check_integer
from ldareg_core.classifier import LDARegClassifier
from ldareg_core.encoders.choice import AUTO
from ldareg_core.encoders.encoder import open_encoder
from ldareg_core.io.formats import normalize
from ldareg_core.labelling.rounds import Rounds, Sheet
from ldareg_core.labelling.screening import RECALL, Screening
from ldareg_core.labelling.sheets import CHOSEN
from ldareg_core.regressor import LDARegRegressor
from ldareg_core.text.documents import read_documents
from ldareg_core.text.labels import Labels
from ldareg_core.text.measurements import Measurements
from ldareg_core.text.sample import Sample
from ldareg_core.text.tokenizer import Tokenizer
from ldareg_core.topics.fit import fit_topics
from ldareg_core.topics.knowledge import ENCODER
from ldareg_core.topics.model import Topics
from ldareg_core.workflow.asking import next_sheet, random_sheet, screening_sheet
from ldareg_core.workflow.counting import values_of
from ldareg_core.workflow.errors import typical_errors
from ldareg_core.workflow.folds import MIN_LABELS, Labelled, Refitter
from ldareg_core.workflow.measuring import Measuring, Target, label_named
from ldareg_core.workflow.outcome import Outcome
from ldareg_core.workflow.predicting import predict_table
from ldareg_core.workflow.review import far_values, likely_mislabels

_BOOKKEEPING = ["pick", "order", "source"]
_NO_ENCODER = (
    "The default sentence encoder could not be fetched, so the model does without. With it, scores on short "
    "texts are usually several points higher."
)


class NeedsLabels(ValueError):
    """There is nothing to learn from yet. `sheet` has random rows to begin with."""

    def __init__(self, message: str, sheet: Any = ()) -> None:
        super().__init__(message)
        self.sheet = sheet


def fit_table(
    table: pd.DataFrame,
    corpus: Iterable[str] | Topics | None = None,
    *,
    add: Sheet | Sequence[Sheet] = (),
    earlier: Sequence[Path] = (),
    encoder: str | None = "auto",
    target: Target | None = None,
    screen: Any = None,
    numeric: bool | None = None,
    n_folds: int | None = None,
    random_sample: bool | None = None,
    topic_options: dict[str, Any] | None = None,
    random_state: int = 0,
    **settings: Any,
) -> Outcome:
    """Fit topics and a model, and cross-validate it. Whatever can be refused is refused first.

    Args:
        table: from `read_labelled`. It is not changed.
        corpus: texts, such as `read_corpus` yields, or topics. By default the table's own texts.
        add: filled sheets, as files or tables, the oldest first.
        earlier: sheets that were handed out. Their answers are recognised if they were typed into the table.
        encoder: a sentence encoder's name or folder, or None. See `Topics.with_encoder`.
        target: save the threshold that reaches this precision or recall.
        screen: a label to find all texts of. The sheet then has the likeliest.
        numeric: whether the labels are measurements. By default as `read_labelled` found; in a table of your
            own, if they are floats with fractions.
        n_folds: by default 20, and fewer for many labels or a trained network; 0 for no cross-validation.
        random_sample: whether the table's own labels are a random sample of it. By default that is tested.
        topic_options, settings: for `fit_topics`, and for `LDARegClassifier`, such as `codebook`.
    """
    has_fractions = table["label"].dtype.kind == "f" and (table["label"] % 1).any()
    is_numeric = bool(table.attrs.get("numeric", has_fractions) if numeric is None else numeric)
    codebook = list(settings.get("codebook") or {})
    if is_numeric and (target or screen is not None or codebook or settings.get("class_weight")):
        raise ValueError(
            "--precision, --recall, --screen, --codebook and --balanced are for classes. "
            "Leave them out, or pass --no-numeric."
        )
    rounds = Rounds(table, is_numeric, codebook)
    rounds.add_all(add)
    for path in earlier:
        rounds.recall(path)
    table = rounds.table
    labelled, unlabelled = table[table["label"].notna()], table[table["label"].isna()]
    labels = labelled["label"].to_numpy(dtype=float if is_numeric else object)
    data = Labelled(labelled["text"].to_numpy(dtype=object), labels, _groups(labelled))
    coding = _coding(rounds, labels, codebook, random_state)
    if n_folds:
        check_integer("folds", n_folds, minimum=2)
    if "by" in table:
        values_of(table)
    recall = RECALL
    if screen is not None and target and target.measure == "recall":
        recall, target = target.value, None  # it says when to stop
    aimed_at = [] if target is None else _aimed_at(target, coding, labelled, n_folds)
    wanted = None if screen is None else label_named(screen, "--screen", coding)
    model: Any = (LDARegRegressor if is_numeric else LDARegClassifier)(random_state=random_state, **settings)
    model.check_settings(has_topics=True)

    encoder, sample = _checked_encoder(encoder, model), Sample()
    if isinstance(corpus, Topics):
        topics = corpus
    else:
        texts = table["text"] if corpus is None else sample.watching(corpus)
        topics = _topics(texts, model, data.texts, coding, random_state, topic_options or {})
    others = [*Sample.of(unlabelled["text"]).texts, *sample.texts]
    topics = _with_encoder(topics, encoder, others, data.texts, model.device)
    model.keep_encoder &= topics.encoder is not None
    ours = Refitter.fit(model.set_params(topics=topics), data)

    n_folds = ours.default_folds if n_folds is None else n_folds
    measuring = Measuring(ours, rounds, n_folds, random_sample, random_state)
    thresholds, held = measuring.set_thresholds(target, aimed_at), measuring.held
    predicted = predict_table(model, unlabelled["text"].tolist())
    shown = labelled.drop(columns=_BOOKKEEPING)
    if is_numeric:
        mislabels = far_values(held, shown) if held else shown[:0]
    else:
        mislabels = likely_mislabels(held, shown, coding)
    if screen is not None:
        to_label = screening_sheet(table, predicted, wanted)
        screening = [Screening.of(table, wanted, recall).advice(wanted)]
    else:
        to_label = next_sheet(model, table, list(sample.texts), measuring.is_sample.sum(), random_state)
        screening = []
    on_corpus = "The table's own texts are the corpus, so scores on new texts may be a little lower."
    on_corpus = on_corpus if corpus is None else repr(model.coverage_)
    shares, shares_by = measuring.shares()
    notes = measuring.notes | {
        "sheets": rounds.notes,
        "corpus": [on_corpus, *[_NO_ENCODER] * (encoder is not None and topics.encoder is None)],
        "screening": screening,
    }
    rows = unlabelled.drop(columns=["label", "key", *_BOOKKEEPING]).reset_index(drop=True)
    return Outcome(
        classifier=model,
        table=table,
        validation=measuring.validation,
        errors=typical_errors(ours, measuring.validation, labelled),
        thresholds=thresholds,
        predictions=pd.concat([rows, predicted], axis=1),
        shares=shares,
        shares_by=shares_by,
        to_label=to_label,
        labels=rounds.answers,
        mislabels=mislabels,
        conflicts=rounds.conflicts,
        notes=notes,
    )


def _coding(rounds: Rounds, labels: NDArray, codebook: list[Any], seed: int) -> Labels:
    kinds = {*pd.Series(labels, dtype=object).explode().dropna(), *codebook}
    if len(kinds) < (1 if rounds.is_numeric else 2):
        found = (
            f"The labels hold only one class, {kinds.pop()!r}. Label more"
            if kinds
            else "No row has a label. Label some"
        )
        raise NeedsLabels(
            f"{found}{', or describe the labels in a --codebook' * (not rounds.is_numeric)}.",
            random_sheet(rounds.table, seed),
        )
    return Measurements.fit(labels) if rounds.is_numeric else Labels.fit(labels, codebook)


def _topics(
    texts: Iterable[str], model: Any, labelled: NDArray, coding: Labels, seed: int, options: dict[str, Any]
) -> Topics:
    documents = read_documents(texts, tokenizer := options.get("tokenizer") or Tokenizer())
    if (
        len(documents.ids)
        and len(labelled)
        and set(documents.words).isdisjoint(read_documents(labelled, tokenizer).words)
    ):
        raise ValueError(
            "The corpus shares no word with the labelled texts. Is it the right file and column?"
        )
    model.check_size(min(len(documents.words), 30_000), len(labelled), len(coding.classes))
    return fit_topics(documents, random_state=seed, **options)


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
    if "group" not in rows or rows.empty:
        return None
    keys = [normalize(str(group)) or row for row, group in enumerate(rows["group"].astype(object).fillna(""))]
    groups, names = pd.factorize(np.array(keys, dtype=object))
    if len(names) < 3:
        raise ValueError(f"--group has only {len(names)} values, and holding groups out takes at least 3.")
    return groups


def _aimed_at(target: Target, coding: Labels, labelled: pd.DataFrame, n_folds: int | None) -> list[Any]:
    if n_folds == 0 or len(labelled) < MIN_LABELS:
        raise ValueError(f"--{target.measure} needs cross-validation, and so at least {MIN_LABELS} labels.")
    if target.label is not None or coding.is_softmax:
        return [label_named(target.label, "--positive", coding)]
    if coding.is_multilabel:
        return coding.classes.tolist()
    unchosen, (first, second) = labelled["label"][labelled["pick"] != CHOSEN], coding.classes.tolist()
    return [second if (unchosen == second).sum() <= (unchosen == first).sum() else first]
