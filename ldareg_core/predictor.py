"""All that predicting takes. The default model needs no torch for it, which is slow to import."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ldareg_core.storage import Arrays, StrPath, read_model
from ldareg_core.text.documents import read_documents
from ldareg_core.text.features import Features
from ldareg_core.text.labels import Labels
from ldareg_core.text.measurements import Measurements
from ldareg_core.text.tokenizer import TokenizerLike, restore_tokenizer


@dataclass(frozen=True)
class Predictor:
    features: Features
    labels: Labels
    thresholds: NDArray[np.float64] | None
    tokenizer: TokenizerLike

    def outputs(self, matrix: sparse.csr_array) -> NDArray[np.float64]:
        """The network's, for rows from `features`."""
        raise NotImplementedError

    def read(self, texts: Any) -> sparse.csr_array:
        return self.features.transform(read_documents(texts, self.tokenizer, known=self.features.index))


@dataclass(frozen=True)
class LinearPredictor(Predictor):
    weight: NDArray
    bias: NDArray

    def outputs(self, matrix: sparse.csr_array) -> NDArray[np.float64]:
        return (matrix @ self.weight + self.bias).astype(np.float64)


def load_linear(path: StrPath) -> LinearPredictor | None:
    """A saved default model, without its topics. None if the file holds anything else."""
    _, description, arrays = read_model(path, skip="topics/")
    try:
        if description["architecture"]["kind"] != "linear" or description["columns"] or description["tuned"]:
            return None
        tokenizer = restore_tokenizer(description["tokenizer"], None)
        weights = arrays["network/first.weight"], arrays["network/first.bias"]
        return LinearPredictor(*saved_coding(description, arrays), tokenizer, *weights)
    except (KeyError, TypeError):
        return None


def saved_coding(description: dict[str, Any], arrays: Arrays) -> tuple[Features, Labels, NDArray | None]:
    """The features, the labels and their thresholds."""
    labels, thresholds = dict(description["labels"]), description["thresholds"]
    classes = np.array(labels.pop("classes"), dtype=labels.pop("dtype"))
    return (
        Features(idf=arrays["idf"], phrases=arrays["phrases"], **description["features"]),
        (Measurements if labels["form"] == "numeric" else Labels)(classes, **labels),
        thresholds and np.array(thresholds, dtype=float),
    )
