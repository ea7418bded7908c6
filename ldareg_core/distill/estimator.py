"""`DistilledLDA`: a fast network in place of a topic model's inference."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from scipy import sparse, special
from sklearn.base import TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from ldareg_core.checks import check_choice, check_integer, check_number, make_rng
from ldareg_core.distill.kernel import infer_unrolled
from ldareg_core.distill.students import DNN, PUBLISHED, Unrolled
from ldareg_core.distill.teaching import SGD_RATES, teach_as_published, teach_unrolled
from ldareg_core.estimators import NetworkEstimator
from ldareg_core.nn.devices import plain_torch, resolve_device
from ldareg_core.nn.inputs import Samples
from ldareg_core.nn.networks import SparseNetwork
from ldareg_core.nn.training import predict_logits
from ldareg_core.storage import Arrays, StrPath, nest, unnest, write_model
from ldareg_core.text.tokenizer import TokenizerLike
from ldareg_core.topics.inference import in_lanes, over_documents
from ldareg_core.topics.model import Topics

_MIN_DOCUMENTS, _MAX_HELD_OUT = 10, 2000


class DistilledLDA(TransformerMixin, NetworkEstimator):
    """Learns to imitate `topics.transform`, on texts, token lists, `EventSequence`s or a count matrix.

    Args:
        topics: the teacher. Of several chains the largest is used; pass `topics.chains[n]` for another.
        network: "unrolled" (this project's), or the paper's "dnn-2l" or "dnn-3l".
        n_layers: of the unrolled network. Each is one pass over a document; more are slower and closer.
        learning_rate: by default 0.05 for Adam on the unrolled network; the paper's SGD rate is tuned.
        max_epochs: 4 for the unrolled network; at most 200 for the paper's.

    Attributes:
        kl_: the mean KL(teacher ‖ student), in nats, on a tenth of the texts that training never saw.
        teacher_, network_, learning_rate_, history_: the chain, the torch module, the rate, and the losses.
    """

    def __init__(
        self,
        topics: Topics,
        *,
        network: str = "unrolled",
        n_layers: int = 3,
        learning_rate: float | None = None,
        max_epochs: int | None = None,
        device: str = "auto",
        random_state: int | None = None,
    ) -> None:
        self.topics = topics
        self.network = network
        self.n_layers = n_layers
        self.learning_rate = learning_rate
        self.max_epochs = max_epochs
        self.device = device
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """`X` should be like the texts to come. It needs no labels, and may be the teacher's own corpus."""
        self._check_settings()
        return self._fit(self.topics.count_matrix(X))

    @plain_torch()
    def _fit(self, counts: sparse.csr_array) -> Self:
        teacher, rng = self.topics.largest_chain, make_rng(self.random_state)
        device = resolve_device(self.device)
        rows = rng.permutation(np.flatnonzero(counts @ teacher.token_weights))
        if len(rows) < _MIN_DOCUMENTS:
            raise ValueError(
                f"Only {len(rows)} texts hold a word of the topics. A student needs {_MIN_DOCUMENTS}."
            )
        held_out, train = (counts[part] for part in np.split(rows, [min(len(rows) // 10, _MAX_HELD_OUT)]))
        seed = int(rng.integers(2**31))

        def build() -> SparseNetwork:
            return self._build(teacher, seed).to(device)

        if self.network in PUBLISHED:
            rates = SGD_RATES if self.learning_rate is None else [self.learning_rate]
            taught = teach_as_published(build, teacher, train, rates, self.max_epochs or 200, seed)
        else:
            taught = teach_unrolled(build(), teacher, train, self.learning_rate, self.max_epochs or 4, seed)
        self._adopt(teacher, *taught)
        self.kl_ = self._kl(held_out)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> NDArray[np.float64]:
        self._check_settings()
        counts = self.topics.count_matrix(X)  # once, since `X` may be a generator
        return self._fit(counts)._mixtures(counts)

    def transform(self, X: Any) -> NDArray[np.float64]:
        """θ(d), in rows that sum to 1. A text with no known word gets the prior."""
        self._check_fitted()
        return self._mixtures(self.teacher_.count_matrix(X))

    def score(self, X: Any, y: Any = None) -> float:
        """Minus the mean KL(teacher ‖ student), so that higher is better."""
        self._check_fitted()
        return -self._kl(self.teacher_.count_matrix(X))

    def _kl(self, counts: sparse.csr_array) -> float:
        return mean_kl(self.teacher_.infer(counts), self._mixtures(counts))

    def get_feature_names_out(self, input_features: Any = None) -> NDArray:
        self._check_fitted()
        return np.array([f"{n}: {title}" for n, title in enumerate(self.teacher_.titles)], dtype=object)

    def save(self, path: StrPath) -> None:
        """Write the student, with its teacher, to one file that `ldareg_core.load` reads."""
        self._check_fitted()
        settings = self._settings_to_save() | self._shape
        topics, topic_arrays = replace(self.teacher_, vectors=None, knowledge={}).to_state()
        learned = {
            name: p.detach().cpu().numpy() for name, p in self.network_.named_parameters() if p.requires_grad
        }
        description = {
            "topics": topics,
            "settings": settings,
            "kl": self.kl_,
            "learning_rate": self.learning_rate_,
        }
        description["history"] = self.history_.to_dict("records")
        write_model(path, "student", description, nest("topics", topic_arrays) | nest("network", learned))

    @classmethod
    @plain_torch()
    def from_state(cls, description: dict[str, Any], arrays: Arrays, tokenizer: TokenizerLike | None) -> Self:
        teacher = Topics.from_state(description["topics"], unnest("topics", arrays), tokenizer)
        student = cls(teacher, **description["settings"])
        network, learned = student._build(teacher, 0), unnest("network", arrays)
        saved = {
            name: torch.from_numpy(learned[name]) for name, p in network.named_parameters() if p.requires_grad
        }
        network.load_state_dict(saved, strict=False)
        student._adopt(teacher, network, description["learning_rate"], description["history"])
        student.kl_ = description["kl"]
        return student

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.string = tags.input_tags.positive_only = True
        return tags

    def _check_settings(self) -> None:
        self._check_topics()
        check_choice("network", self.network, ("unrolled", *PUBLISHED))
        check_integer("n_layers", self.n_layers)
        if self.max_epochs is not None:
            check_integer("max_epochs", self.max_epochs)
        if self.learning_rate is not None:
            check_number("learning_rate", self.learning_rate, positive=True)

    def _check_fitted(self) -> None:
        if not hasattr(self, "network_"):  # scikit-learn's own check would double one document's latency
            raise NotFittedError("This DistilledLDA is not fitted yet. Call fit first.")

    def _build(self, teacher: Topics, seed: int) -> SparseNetwork:
        if self.network in PUBLISHED:
            return DNN(
                self.network, len(teacher.vocabulary), teacher.n_topics, torch.Generator().manual_seed(seed)
            )
        factors = torch.tensor(teacher.factors[:, : teacher.n_topics])
        return Unrolled(factors, torch.tensor(teacher.token_weights), self.n_layers)

    def _adopt(
        self, teacher: Topics, network: SparseNetwork, rate: float, history: list[dict[str, float]]
    ) -> None:
        network.zero_grad()
        self.teacher_, self.network_, self.learning_rate_, self.history_ = (
            teacher,
            network,
            rate,
            pd.DataFrame(history),
        )
        self._shape = {"network": self.network, "n_layers": self.n_layers}
        self._knobs = None
        if isinstance(network, Unrolled):
            self._knobs = in_lanes(network.log_knobs.detach().cpu().exp().numpy(), fill=1.0)

    def _mixtures(self, counts: sparse.csr_array) -> NDArray[np.float64]:
        teacher = self.teacher_
        if self._knobs is None or not self.network_.first.weight.is_cpu:
            mixtures = special.softmax(predict_logits(self.network_, Samples(counts)).numpy(), axis=1)
        else:
            arguments = teacher.token_weights, teacher.factors, self._knobs
            mixtures = over_documents(infer_unrolled, counts, teacher.n_topics, len(self._knobs), *arguments)
        mixtures[counts @ teacher.token_weights == 0] = teacher.prior / teacher.prior.sum()
        return mixtures


def mean_kl(teacher: NDArray, student: NDArray) -> float:
    return float(special.rel_entr(teacher, student).sum(axis=1).mean())
