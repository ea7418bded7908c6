"""Cross-validation of a classifier beside its baselines, and the thresholds that it supports."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.metrics import precision_recall_curve

from ldareg_core.classifier import LDARegClassifier
from ldareg_core.evaluation.baselines import predict_test, tfidf_variants
from ldareg_core.evaluation.draws import Draw, Task
from ldareg_core.evaluation.intervals import interval_of, resampled_auc
from ldareg_core.evaluation.linear import tuned_linear
from ldareg_core.evaluation.scores import accuracy, macro_f1, per_class
from ldareg_core.nn.fitting import Split
from ldareg_core.text.labels import Labels
from ldareg_core.workflow.comparison import Comparison
from ldareg_core.workflow.folds import OURS, make_folds, predict_folds


@dataclass(frozen=True)
class Validation(Comparison):
    coding: Labels
    probabilities: dict[str, NDArray]  # rows × classes, as are `truth` and the next
    chosen: dict[str, NDArray]
    is_learned: NDArray[np.bool_]  # the classes of which every fold had an example to learn from

    measure: ClassVar[str] = "AUC"

    def scores(self) -> pd.DataFrame:
        rows = {
            name: (
                *interval_of(self._resampled[name]),
                accuracy(self.truth, chosen),
                macro_f1(self.truth, chosen),
            )
            for name, chosen in self.chosen.items()
        }
        right = "all labels right" if self.coding.is_multilabel else "accuracy"
        return pd.DataFrame(rows, index=["AUC", "low", "high", right, "macro F1"]).T.rename_axis("model")

    def per_class(self, name: str = OURS) -> pd.DataFrame:
        return per_class(self.truth, self.chosen[name]).set_axis(pd.Index(self.coding.classes, name="label"))

    def details(self) -> pd.DataFrame:
        return self.per_class()

    def threshold(self, label: Any, measure: str, target: float) -> tuple[float, float, float] | None:
        """The one that meets `target` and does best in the other measure; with its precision and recall."""
        column = self.coding.position(label)
        truth, scores = self.truth[:, column], self.probabilities[OURS][:, column]
        if not truth.any():
            return None
        precision, recall, levels = precision_recall_curve(truth, scores)
        wanted, other = (
            (precision[:-1], recall[:-1]) if measure == "precision" else (recall[:-1], precision[:-1])
        )
        if not (wanted >= target).any():
            return None
        best = np.lexsort((wanted, np.where(wanted >= target, other, -1)))[-1]
        return float(levels[best] + (levels[best - 1] if best else 0)) / 2, precision[best], recall[best]

    def _resample(self) -> pd.DataFrame:
        # Another class's probabilities would differ by fold, and so say which fold holds its texts.
        columns = [1] if self.coding.is_binary else self.is_learned | ~self.is_learned.any()
        outputs = {name: each[:, columns] for name, each in self.probabilities.items()}
        return resampled_auc(self.truth[:, columns], outputs, self.units)


def cross_validate(
    classifier: LDARegClassifier,
    texts: NDArray,
    labels: NDArray,
    groups: NDArray | None,
    n_folds: int,
    seed: int,
) -> Validation | None:
    """None if there are too few labels, or if no fold leaves two classes to learn from."""
    coding = classifier.trained_.labels
    splits, units = make_folds(texts, truth := coding.indicator(labels), groups, n_folds, seed)
    if not splits or not truth[rows := np.concatenate([test for _, test in splits])].std(axis=0).any():
        return None
    task, variants = (
        Task(
            "table", texts, labels, rows, np.arange(len(texts)), [], units, tuple(classifier.codebook or ())
        ),
        tfidf_variants(texts),
    )

    def draw(split: Split) -> Draw:
        return Draw(replace(task, test=split[1]), split[0], [], seed)

    parts = predict_folds(
        classifier,
        (texts, labels, groups),
        splits,
        lambda fitted, split: predict_test(fitted, draw(split)),
        lambda split: tuned_linear(draw(split), variants),
    )
    return Validation(
        rows,
        truth[rows].astype(bool),
        units[rows],
        len(splits),
        coding,
        {name: np.vstack([part.probabilities for part in each]) for name, each in parts.items()},
        {name: np.vstack([coding.choose(*part) for part in each]) for name, each in parts.items()},
        np.all([truth[train].any(axis=0) for train, _ in splits], axis=0),
    )
