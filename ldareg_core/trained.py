"""Everything that a classifier or regressor has learned, and how it is laid out in a file."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from scipy import sparse

from ldareg_core.encoders.tuning import SAY, Tuned
from ldareg_core.membership import Membership, filler_words
from ldareg_core.nn.devices import plain_torch
from ldareg_core.nn.inputs import Samples
from ldareg_core.nn.networks import Architecture, Factored, Linear, Network
from ldareg_core.nn.sparse import SparseLinear
from ldareg_core.nn.stopping import Fitted
from ldareg_core.nn.training import predict_logits
from ldareg_core.predictor import Predictor, saved_coding
from ldareg_core.priors.evidence import PriorFit
from ldareg_core.storage import Arrays, nest, unnest
from ldareg_core.text.tokenizer import Tokenizer, TokenizerLike, describe_tokenizer
from ldareg_core.topics.model import Topics
from ldareg_core.topics.quality import Coverage
from ldareg_core.topics.split import Layer, gather_by_parent, split_by_topic


@dataclass(frozen=True)
class Trained(Predictor):
    topics: Topics | None  # whose tokenizer is the model's
    fitted: Fitted
    coverage: Coverage | None
    switched_off: Sequence[int] = ()  # topics
    encoder: str | None = None  # that it has learned from
    tuned: Tuned | None = None  # that encoder, if it is kept

    def outputs(self, matrix: sparse.csr_array) -> NDArray[np.float64]:
        return self.logits(Samples(matrix, self.features.n_steps or 1))

    def logits(self, samples: Samples) -> NDArray[np.float64]:
        logits = predict_logits(self.fitted.network, samples).numpy()
        return logits if samples.extra is None else logits + samples.extra

    def with_encoders_say(self, samples: Samples, texts: Sequence[str]) -> Samples:
        assert self.tuned is not None
        change = SAY * (self.tuned.logits(texts) - self.logits(samples))
        return replace(samples, extra=change * self.features.knows(samples.matrix)[:, None])

    @cached_property
    def is_filler(self) -> NDArray[np.bool_]:
        return filler_words(self.features, self.topics)

    @property
    def level(self) -> NDArray[np.int64]:
        """The topics in which this model speaks. Each has room for two neurons, on average."""
        assert self.topics is not None
        return self.topics.tree.level_for(self.fitted.network.architecture.hidden_size // 2)

    @cached_property
    def membership(self) -> Membership | None:
        """For explanations: the topics of `level`, and the finer ones that have been given a name."""
        if self.topics is None:
            return None
        depths, names = self.topics.tree.depths, self.topics.names
        finer = [topic for topic, name in enumerate(names) if name and depths[topic] > depths[self.level[0]]]
        return Membership(self.features, self.topics, self.level, self.switched_off, finer)

    @cached_property
    def layers(self) -> list[Layer]:
        """A linear model's topic neurons, and perhaps those of the level above. None for other networks."""
        network, features = self.fitted.network, self.features
        if self.topics is None or not isinstance(network, Linear):
            return []
        weight = network.first.weight.detach().cpu().numpy().copy()
        weight[[features.index[word] for word in features.ignored if word in features.index]] = 0
        membership = Membership(features, self.topics, self.level, self.switched_off)
        rates, values = (np.pad(each, (0, len(features.phrases))) for each in features.usage)
        shares, size = membership.of(np.arange(len(weight))), network.architecture.hidden_size
        first = split_by_topic(weight, shares, membership.topics, rates, values, size)
        if network.architecture.n_layers == 1:
            return [first]
        return [first, gather_by_parent(first, self.topics.tree.parents)]

    @property
    def network(self) -> Network:
        """With its hidden layers. Multiplied out, they are `fitted.network`, which predicts sooner."""
        bias = self.fitted.network.first.bias
        return self._factored.to(bias.device) if self.layers else self.fitted.network

    @cached_property
    @plain_torch()
    def _factored(self) -> Network:
        weights = [*(layer.weight for layer in self.layers), self.layers[-1].head]
        return Factored(weights, self.fitted.network.first.bias)

    def with_topic_names(self, names: Mapping[int, str]) -> "Trained":
        if self.topics is None:
            raise ValueError("This classifier has no topics.")
        renamed = replace(self, topics=self.topics.rename(names))
        vars(renamed).update(vars(self) | vars(renamed))  # keeps the layers
        vars(renamed).pop("membership", None)
        return renamed

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def to_state(self) -> tuple[dict[str, Any], Arrays]:
        features, fitted, coverage = self.features, self.fitted, self.coverage
        topics, topic_arrays = (None, {}) if self.topics is None else self.topics.without_encoder().to_state()
        classes = self.labels.classes
        description = {
            "topics": topics,
            "tokenizer": describe_tokenizer(self.tokenizer),
            "features": {
                "vocabulary": features.vocabulary,
                "weighting": features.weighting,
                "n_steps": features.n_steps,
                "ignored": features.ignored,
            },
            "switched_off": self.switched_off,
            "encoder": self.encoder,
            "tuned": self.tuned and self.tuned.checksum,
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
        arrays |= nest("tuned", self.tuned.arrays) if self.tuned else {}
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
        encoder, checksum = description["encoder"], description["tuned"]
        return cls(
            *saved_coding(description, arrays),
            tokenizer,
            topics,
            fitted,
            coverage and Coverage(**coverage),
            description["switched_off"],
            encoder,
            checksum and Tuned(encoder, checksum, unnest("tuned", arrays)),
        )
