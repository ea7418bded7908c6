"""The user's labels ↔ a matrix of zeros and ones."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse, special

from ldareg_core.text.documents import column_names

_COLLECTIONS = (list, tuple, set, frozenset, np.ndarray)


@dataclass(frozen=True)
class Labels:
    classes: NDArray
    form: str  # "single" label per sample, or several as an "indicator" matrix or as "collections"

    @classmethod
    def fit(cls, y: Any, also: Any = ()) -> "Labels":
        """`also` are classes that need not occur in `y`."""
        form, values = _read(y)
        if form == "indicator":
            columns = np.asarray(y.columns if isinstance(y, pd.DataFrame) else _columns(y, values.shape[1]))
            if lacking := [label for label in also if label not in columns.tolist()]:
                raise ValueError(f"The table of labels has no column for the codebook's {lacking[0]!r}.")
            return cls(columns, form)
        if form == "collections":
            values = np.array([label for labels in values for label in labels], dtype=object)
        if len(also):
            values = np.array([*values.tolist(), *also], dtype=object)
        classes = np.unique(_single_labels(values))
        if len(classes) < 2:
            found = f"only one class, {classes.tolist()[0]!r}" if len(classes) else "no class"
            raise ValueError(f"The labels hold {found}. A classifier needs at least two.")
        return cls(classes, form)

    @property
    def is_multilabel(self) -> bool:
        return self.form in ("indicator", "collections")

    @property
    def is_binary(self) -> bool:
        return self.form == "single" and len(self.classes) == 2

    @property
    def is_softmax(self) -> bool:
        return self.form == "single" and len(self.classes) > 2

    def indicator(self, y: Any) -> NDArray[np.float32]:
        """Samples × classes."""
        form, values = _read(y, is_collections=self.form == "collections")
        if form != self.form or (form == "indicator" and values.shape[1] != len(self.classes)):
            raise ValueError("These labels are not laid out as the training labels were.")
        if form == "indicator":
            return values[:, self._column_order(y)].astype(np.float32)
        groups = values if form == "collections" else values[:, None].tolist()
        flat = [label for labels in groups for label in labels]
        columns = pd.Index(self.classes).get_indexer(pd.Index(flat))
        if (columns < 0).any():
            raise ValueError(f"The label {flat[columns.argmin()]!r} is not among the training labels.")
        matrix = np.zeros((len(groups), len(self.classes)), np.float32)
        matrix[np.repeat(np.arange(len(groups)), [len(labels) for labels in groups]), columns] = 1
        return matrix

    def _column_order(self, y: Any) -> list[int]:
        """By name where both tables have names, or else by position."""
        positions, classes = list(range(len(self.classes))), self.classes.tolist()
        names = _columns(y, len(classes))
        if set(names) == set(classes) and len(set(names)) == len(names):
            return [names.index(label) for label in classes]
        if positions in (names, classes) or names == classes:
            return positions
        lacking, extra = (
            [a for a in one if a not in other] for one, other in [(classes, names), (names, classes)]
        )
        raise ValueError(
            f"The label columns differ from those of training: they lack {lacking}, and have {extra}."
        )

    def strata(self, indicator: NDArray) -> NDArray:
        """What the folds balance."""
        return indicator

    def outputs(self, indicator: NDArray) -> NDArray:
        """The columns that a network predicts: two classes need only one."""
        return indicator[:, 1:] if self.is_binary else indicator

    def position(self, label: Any) -> int:
        if label not in (classes := self.classes.tolist()):
            raise ValueError(f"The label {label!r} is not among the training labels.")
        return classes.index(label)

    def directions(self) -> NDArray:
        """Classes × outputs: each row picks its class's logit from a network's outputs."""
        return np.array([[-1.0], [1.0]]) if self.is_binary else np.eye(len(self.classes))

    def probabilities(self, logits: NDArray) -> NDArray:
        """From a network's outputs to a column per class."""
        if self.is_softmax:
            return special.softmax(logits, axis=1)
        return special.expit(np.hstack([-logits, logits]) if self.is_binary else logits)

    def weights(self, indicator: NDArray, class_weight: Any, sample_weight: NDArray) -> NDArray:
        """The loss's weights: a column per label where there are several per sample, or else one column."""
        weights = sample_weight[:, None]
        if class_weight is None:
            return weights
        absent = np.ones(len(self.classes))
        if isinstance(class_weight, Mapping):
            if unknown := set(class_weight) - set(self.classes.tolist()):
                raise ValueError(f"class_weight names {unknown.pop()!r}, which is not among the labels.")
            present = np.array([class_weight.get(label, 1.0) for label in self.classes.tolist()], dtype=float)
            if not (np.isfinite(present).all() and (present >= 0).all()):
                raise ValueError("class_weight must be finite and not negative.")
        elif class_weight == "balanced":
            rates = np.average(indicator, axis=0, weights=sample_weight)
            present, absent = 0.5 / np.where(rates > 0, rates, 1), 0.5 / np.where(rates < 1, 1 - rates, 1)
        else:
            raise ValueError(f"class_weight must be None, 'balanced' or a dict, got {class_weight!r}.")
        if self.is_multilabel:
            return weights * np.where(indicator, present, absent)
        return weights * (indicator @ present)[:, None]

    def choose(self, probabilities: NDArray, thresholds: NDArray | None) -> NDArray[np.bool_]:
        """Samples × classes. With one label per sample, `thresholds` is NaN for all classes but one."""
        if self.is_multilabel:
            return probabilities > thresholds
        if thresholds is not None:
            probabilities = np.where(
                np.isnan(thresholds), probabilities, np.where(probabilities > thresholds, 2, -1)
            )
        return probabilities.argmax(axis=1)[:, None] == np.arange(len(self.classes))

    def decode(self, chosen: NDArray[np.bool_]) -> Any:
        """A choice in the form that the training labels had."""
        if self.form == "single":
            return self.classes[chosen.argmax(axis=1)]
        if self.form == "indicator":
            return chosen.astype(int)
        return np.fromiter(
            (tuple(self.classes[row].tolist()) for row in chosen), dtype=object, count=len(chosen)
        )


def _columns(y: Any, n_columns: int) -> list[Any]:
    return column_names(y) or list(y.columns if isinstance(y, pd.DataFrame) else range(n_columns))


def _read(y: Any, is_collections: bool = False) -> tuple[str, Any]:
    from sklearn.utils.validation import column_or_1d  # not above, since predicting should not wait for it

    if y is None:
        raise ValueError("The classifier requires y to be passed, but the target y is None.")
    if sparse.issparse(y):
        y = y.toarray()
    if hasattr(y, "to_list") and not isinstance(y, pd.Series | pd.Index | pd.Categorical):
        y = y.to_list()  # a polars column, whose lists would come out as arrays or as a table
    if isinstance(y, list | tuple | pd.Series) or (
        getattr(y, "shape", ())[1:] == () and getattr(y, "dtype", 0) == "O"
    ):
        rows = list(y)
        if rows and any(isinstance(row, _COLLECTIONS) for row in rows):
            if not all(isinstance(row, _COLLECTIONS) for row in rows):
                raise ValueError(
                    "Some samples have a collection of labels and others do not. Use [] for none."
                )
            if is_collections or not _is_table(rows):
                return "collections", rows
            y = rows
        elif len({isinstance(row, str) for row in rows}) > 1:
            y = np.array(rows, dtype=object)  # or NumPy would turn a missing label into "nan"
    values = np.asarray(y)
    if values.dtype.kind == "T":  # scikit-learn does not read NumPy's variable-width strings
        values = values.astype(object)
    if values.ndim == 2 and values.shape[1] > 1:
        if not np.isin(values, (0, 1)).all():
            raise ValueError(
                "Unknown label type: a table of labels must hold only 0 and 1, a column per label."
            )
        return "indicator", values
    return "single", column_or_1d(values, warn=True)


def _is_table(rows: list[Any]) -> bool:
    """Whether nested lists spell a column of labels, or a matrix of zeros and ones."""
    if any(isinstance(row, set | frozenset) or len(row) != len(rows[0]) for row in rows) or not len(rows[0]):
        return False
    return all(not isinstance(label, str) and label in (0, 1) for row in rows for label in row)


def _single_labels(values: NDArray) -> NDArray:
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_array

    if n_missing := int(pd.isna(values).sum()):
        raise ValueError(
            f"{n_missing} labels are missing (None or NaN). Drop those rows, or put them in the corpus."
        )
    if values.dtype == object:
        kinds = {isinstance(label, str) for label in values}
        if len(kinds) > 1:
            raise ValueError("The labels mix strings and numbers. Convert them to one type.")
        values = values if kinds == {True} else np.array(values.tolist())
        if kinds == {False} and values.dtype == object:
            kind = type(values[0]).__name__
            raise ValueError(
                f"Unknown label type {kind}. Convert the labels to strings, as with .astype(str)."
            )
    if len(values):
        check_classification_targets(check_array(values, ensure_2d=False, dtype=None, input_name="y"))
    return values
