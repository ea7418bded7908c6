"""Everything that a classifier or regressor has learned, and how it is laid out in a file."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from scipy import sparse

from ldareg_core.nn.inputs import Bags, Samples
from ldareg_core.nn.networks import Architecture
from ldareg_core.nn.sparse import SparseLinear
from ldareg_core.nn.stopping import Fitted
from ldareg_core.nn.training import predict_logits
from ldareg_core.predictor import Predictor, saved_coding
from ldareg_core.priors.evidence import OWN_BLOCKS, PriorFit
from ldareg_core.storage import Arrays, nest, unnest
from ldareg_core.text.tokenizer import Tokenizer, TokenizerLike, describe_tokenizer
from ldareg_core.topics.knowledge import basis_terms, padded, regress_on_topics
from ldareg_core.topics.model import Topics
from ldareg_core.topics.quality import Coverage


@dataclass(frozen=True)
class Trained(Predictor):
    topics: Topics | None  # whose tokenizer is the model's
    fitted: Fitted
    coverage: Coverage | None

    def outputs(self, matrix: sparse.csr_array) -> NDArray[np.float64]:
        return self.logits(Samples(matrix, self.features.n_steps or 1))

    def logits(self, samples: Samples) -> NDArray[np.float64]:
        return predict_logits(self.fitted.network, samples).numpy()

    @torch.no_grad()
    def pre_activations(self, samples: Samples) -> torch.Tensor:
        first = self.fitted.network.first
        return first(Bags.from_matrix(samples.matrix, first.weight))

    @cached_property
    def terms(self) -> dict[str, tuple[NDArray, NDArray]]:
        """Each block of Ψ, J×D, with its block of A, I×D. Only the correlated prior has any.

        A last row of zeros stands for all phrases.
        Topics and vectors overlap, and training credits the overlap to either. Here it goes to the topics,
        which can be read, so "vectors" is what they add beyond them. AΨᵀ is unchanged.
        """
        if self.topics is None or self.fitted.variances is None:
            return {}
        names = [name for name in self.fitted.variances.shares if name not in OWN_BLOCKS]
        blocks = padded(basis_terms(self.topics, names), len(self.features.vocabulary) + 1)
        ends = np.cumsum([block.shape[1] for block in blocks.values()], dtype=int)
        loadings = np.split(self.fitted.learned["loadings"], ends, axis=1)
        terms = {name: (block, part) for (name, block), part in zip(blocks.items(), loadings, strict=False)}
        if {"topics", "vectors"} <= set(terms):
            (topics, of_topics), (vectors, of_vectors) = terms["topics"], terms["vectors"]
            overlap = regress_on_topics(vectors, topics, self.topics)
            terms["topics"] = topics, of_topics + of_vectors @ overlap.T
            terms["vectors"] = vectors - topics @ overlap, of_vectors
        return terms

    @cached_property
    def residual(self) -> NDArray:
        """Rᵀ, with a row per word and then per phrase."""
        weights = self.fitted.network.first.weight.detach().cpu().numpy().copy()
        for basis, loadings in self.terms.values():
            weights[: len(basis) - 1] -= basis[:-1] @ loadings.T
        return weights

    def with_topic_names(self, names: Mapping[int, str]) -> "Trained":
        if self.topics is None:
            raise ValueError("This classifier has no topics.")
        renamed = replace(self, topics=self.topics.rename(names))
        vars(renamed).update(vars(self) | vars(renamed))  # keeps the terms and the residual
        return renamed

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def to_state(self) -> tuple[dict[str, Any], Arrays]:
        features, fitted, coverage = self.features, self.fitted, self.coverage
        topics, topic_arrays = (None, {}) if self.topics is None else self.topics.to_state()
        classes = self.labels.classes
        description = {
            "topics": topics,
            "tokenizer": describe_tokenizer(self.tokenizer),
            "features": {
                "vocabulary": features.vocabulary,
                "weighting": features.weighting,
                "n_steps": features.n_steps,
            },
            "labels": vars(self.labels) | {"classes": classes.tolist(), "dtype": classes.dtype.str},
            "architecture": asdict(fitted.network.architecture),
            "history": fitted.history,
            "best_epoch": fitted.best_epoch,
            "prior_fit": fitted.variances and asdict(fitted.variances),
            "coverage": coverage and vars(coverage) | {"missing": coverage.missing.to_dict()},
            "thresholds": None
            if self.thresholds is None
            else [None if np.isnan(t) else t for t in self.thresholds],
        }
        weights = {name: tensor.cpu().numpy() for name, tensor in fitted.network.state_dict().items()}
        arrays = nest("topics", topic_arrays) | nest("network", weights) | nest("prior", fitted.learned)
        return description, arrays | {"idf": features.idf, "phrases": features.phrases}

    @classmethod
    def from_state(
        cls,
        description: dict[str, Any],
        arrays: Arrays,
        tokenizer: TokenizerLike | None,
    ) -> "Trained":
        topics, coverage, prior = (description[name] for name in ("topics", "coverage", "prior_fit"))
        architecture = Architecture(**description["architecture"])
        network = architecture.build(SparseLinear(architecture.n_features, architecture.n_neurons))
        network.load_state_dict({name: torch.from_numpy(a) for name, a in unnest("network", arrays).items()})
        learned, variances = unnest("prior", arrays), prior and PriorFit(**prior)
        fitted = Fitted(network, description["history"], description["best_epoch"], learned, variances)
        if coverage:
            coverage["missing"] = pd.Series(coverage["missing"], name="count", dtype=float).rename_axis(
                "word"
            )
        topics = topics and Topics.from_state(topics, unnest("topics", arrays), tokenizer)
        tokenizer = Tokenizer(**description["tokenizer"]) if topics is None else topics.tokenizer
        return cls(
            *saved_coding(description, arrays), tokenizer, topics, fitted, coverage and Coverage(**coverage)
        )
