"""What `fit_table` returns, and how it sums itself up."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd

from ldareg_core.io.label_cells import likely_typos
from ldareg_core.regressor import LDARegRegressor
from ldareg_core.workflow.holding_out import NO_CORPUS
from ldareg_core.workflow.predicting import NO_KNOWN_WORD

type Section = str | pd.DataFrame


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * int(number != 1)}"


def listed(labels: Any, limit: int = 10) -> str:
    labels = pd.Index(labels).tolist()  # as Python's own types
    return ", ".join(map(repr, labels[:limit])) + ", …" * (len(labels) > limit)


@dataclass(frozen=True, repr=False)
class Outcome:
    """A fitted model, with what is known of it. A table that does not apply has no rows.

    Attributes:
        classifier: an `LDARegClassifier`, or for measurements an `LDARegRegressor`.
        table: as read, with the labels of the sheets that were added.
        validation: a `Validation` or a `NumericValidation`. If it is None, `notes` says why.
        errors: a few typical ones, explained.
        predictions: for the rows without a label.
        shares, shares_by: each label's share of all texts, and the same for each value of the column `by`.
        to_label: the next sheet. `labels` is one sheet of all that were added.
        mislabels, conflicts: labels that are probably wrong, and rows that were given different ones.
        notes: sentences on the "sheets", "corpus", "scores", "thresholds", "shares" and "screening", and a
            "caution" if the table's labels seem to be no random sample.
    """

    classifier: Any
    table: pd.DataFrame
    validation: Any
    errors: pd.DataFrame
    thresholds: pd.DataFrame
    predictions: pd.DataFrame
    shares: pd.DataFrame
    shares_by: pd.DataFrame
    to_label: pd.DataFrame
    labels: pd.DataFrame
    mislabels: pd.DataFrame
    conflicts: pd.DataFrame
    notes: dict[str, list[str]]
    time: datetime = field(default_factory=lambda: datetime.now().astimezone())

    @property
    def is_numeric(self) -> bool:
        return isinstance(self.classifier, LDARegRegressor)

    def on_data(self) -> list[str]:
        table, classifier = self.table, self.classifier
        n_blank, n_empty = table["label"].isna().sum(), (table["text"].str.strip() == "").sum()
        parts = [
            f"{counted(len(table), 'row')}: {len(table) - n_blank:,} labelled, {n_blank:,} with no label, "
            f"{n_empty:,} with no text. {self._reading()}",
            *self.notes["sheets"],
            *self.notes["corpus"],
            *self._encoder(),
        ]
        if n_unknown := (self.predictions["note"] == NO_KNOWN_WORD).sum():
            parts.append(f"No prediction for {counted(n_unknown, 'unlabelled text')} with no known word.")
        counts = table["label"].explode().value_counts().to_dict()
        if unseen := [label for label in getattr(classifier, "codebook", None) or () if label not in counts]:
            parts.append(f"Only the codebook says what these labels are like: {listed(unseen)}.")
        return parts + self._switched_off()

    def on_labels(self) -> list[str]:
        """What to check."""
        parts, counts = [], self.table["label"].explode().value_counts().to_dict()
        typos = {} if self.is_numeric else likely_typos(counts)
        for typo, meant in list(typos.items())[:10]:
            has_it = self.table["label"].explode().eq(typo).groupby(level=0).any()
            rows = self.table["row"][has_it].dropna().tolist()
            place = f" in row{'s' * (len(rows) > 1)} {listed(rows, 5)}" * bool(rows)
            parts.append(f"Is {typo!r}{place} a typo for {meant!r}? It counts as a label of its own.")
        if not self.is_numeric and (
            lone := [label for label, n in counts.items() if n == 1 and label not in typos]
        ):
            parts.append(f"These labels have one example each: {listed(lone)}.")
        if len(self.conflicts):
            parts.append(
                f"Conflicting labels, of which the later is used: {len(self.conflicts):,}. See conflicts.csv."
            )
        if len(self.mislabels):
            parts.append(f"Labels that are probably wrong: {len(self.mislabels):,}. See mislabels.csv.")
        return parts

    def on_scores(self) -> list[Section]:
        if (validation := self.validation) is None:
            return [*self.notes["scores"]]
        parts: list[Section] = [
            f"Cross-validated: {validation.n_folds} folds, {len(validation.rows):,} texts, 95% intervals."
        ]
        if not self.is_numeric and not validation.is_scored.all():
            rare = np.asarray(validation.coding.classes)[~validation.is_scored]
            parts.append(
                f"AUC and macro F1 leave out {counted(len(rare), 'label')} with too few texts to "
                f"score: {listed(rare, 5)}."
            )
        source = "corpus and the encoder" if self.classifier.encoder_ else "corpus"
        return [
            *parts,
            *self.notes["scores"],
            validation.scores().dropna(axis=1),
            validation.details(),
            validation.verdict(source),
        ]

    def sections(self) -> list[Section]:
        """The summary, as sentences and tables."""
        parts: list[Section] = [*self.on_data(), *self.on_labels(), *self.on_scores()]
        parts += [*(self.validation.plainly() if self.validation else ()), *self.notes["caution"]]
        parts += [*self.notes["thresholds"], self.thresholds, *self.notes["shares"]]
        parts += [self.shares.set_index("label"), *self.notes["screening"]]
        return [part for part in parts if len(part)]

    def _encoder(self) -> list[str]:
        if (name := self.classifier.encoder_) is None:
            return []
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
        return f"{len(coding.classes):,} different labels."

    def __repr__(self) -> str:
        texts = (
            p if isinstance(p, str) else f"\n{p.reset_index().round(3).to_string(index=False, na_rep='')}\n"
            for p in self.sections()
        )
        return "\n".join(texts).replace("\n\n\n", "\n\n").strip()
