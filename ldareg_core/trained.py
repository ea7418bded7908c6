"""Everything that a classifier has learned, and how it is laid out in a file."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from ldareg_core.data.features import Features
from ldareg_core.data.labels import Labels
from ldareg_core.data.tokenizer import TokenizerLike
from ldareg_core.nn.evidence import PriorFit
from ldareg_core.nn.fitting import Fitted
from ldareg_core.nn.networks import Architecture
from ldareg_core.nn.sparse import SparseLinear
from ldareg_core.storage import Arrays, nest, unnest
from ldareg_core.topics.model import Topics
from ldareg_core.topics.quality import Coverage


@dataclass(frozen=True)
class Trained:
    topics: Topics | None
    features: Features
    labels: Labels
    fitted: Fitted
    coverage: Coverage | None
    thresholds: NDArray[np.float64] | None

    def to_state(self) -> tuple[dict[str, Any], Arrays]:
        features, fitted, coverage = self.features, self.fitted, self.coverage
        topics, topic_arrays = (None, {}) if self.topics is None else self.topics.to_state()
        classes = self.labels.classes
        description = {
            "topics": topics,
            "features": {
                "vocabulary": features.vocabulary,
                "weighting": features.weighting,
                "n_steps": features.n_steps,
            },
            "labels": {"classes": classes.tolist(), "dtype": classes.dtype.str, "form": self.labels.form},
            "architecture": asdict(fitted.network.architecture),
            "history": fitted.history,
            "best_epoch": fitted.best_epoch,
            "prior_fit": fitted.prior and asdict(fitted.prior),
            "coverage": coverage and vars(coverage) | {"missing": coverage.missing.to_dict()},
            "thresholds": self.thresholds,
        }
        weights = {name: tensor.cpu().numpy() for name, tensor in fitted.network.state_dict().items()}
        arrays = nest("topics", topic_arrays) | nest("network", weights) | nest("prior", fitted.arrays)
        return description, arrays | {"idf": features.idf}

    @classmethod
    def from_state(
        cls,
        description: dict[str, Any],
        arrays: Arrays,
        tokenizer: TokenizerLike | None,
        device: torch.device,
    ) -> "Trained":
        topics, labels, coverage, prior, thresholds = (
            description[name] for name in ("topics", "labels", "coverage", "prior_fit", "thresholds")
        )
        architecture = Architecture(**description["architecture"])
        network = architecture.build(SparseLinear(architecture.n_features, architecture.n_neurons))
        network.load_state_dict({name: torch.from_numpy(a) for name, a in unnest("network", arrays).items()})
        fitted = Fitted(network.to(device), description["history"], description["best_epoch"])
        fitted.prior, fitted.arrays = prior and PriorFit(**prior), unnest("prior", arrays)
        if coverage:
            coverage["missing"] = pd.Series(coverage["missing"], name="count", dtype=float).rename_axis(
                "word"
            )
        return cls(
            topics and Topics.from_state(topics, unnest("topics", arrays), tokenizer),
            Features(idf=arrays["idf"], **description["features"]),
            Labels(np.array(labels["classes"], dtype=labels["dtype"]), labels["form"]),
            fitted,
            coverage and Coverage(**coverage),
            thresholds and np.array(thresholds),
        )
