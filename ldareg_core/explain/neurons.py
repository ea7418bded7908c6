"""§7.6: what the first layer's neurons stand for, in topics."""

import warnings
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from scipy import stats
from sklearn.cluster import SpectralClustering
from sklearn.preprocessing import normalize
from sklearn.utils import _safe_indexing  # public, despite its name
from torch import Tensor

from ldareg_core.checks import check_choice
from ldareg_core.nn.devices import plain_torch
from ldareg_core.nn.inputs import Samples
from ldareg_core.priors.paper import distance_from_uniform
from ldareg_core.trained import Trained

SIGNIFICANCES = ("gradient × deviation", "gradient")
_MIN_THETA_SHIFT = 0.05
_TEXTS_AT_A_TIME = 256


class Neurons:
    """The first layer of a fitted classifier: the default's outputs, an MLP's units, or an LSTM's gate rows.

    `profiles` is neurons × topics: Θ under the paper's prior; under the correlated one the signed loadings,
    with near-duplicate topics grouped as in `explain`. If they are too faint to rank, `caveat` says so, and
    the rankings warn and come back empty.
    """

    @plain_torch()
    def __init__(self, trained: Trained, encode: Callable[[Any], Samples]) -> None:
        self._trained, self._encode, self._network = trained, encode, trained.fitted.network
        theta, prior = trained.fitted.learned.get("theta"), trained.fitted.variances
        if trained.topics is None or (theta is None and "topics" not in trained.terms):
            raise ValueError("This classifier's neurons have no topics. Use prior='correlated' or 'paper'.")
        self.topics, self.is_signed, self.caveat = trained.topics, theta is None, ""
        if theta is None:
            self.profiles = self._by_column(trained.terms["topics"][1])
            if prior is not None and not prior.trusts_corpus:
                self.caveat = (
                    "The labels give no clear evidence for the corpus, so the loadings may be noise."
                )
        else:
            sizes = list(self.topics.chain_sizes)
            first = sum(sizes[: sizes.index(max(sizes))])
            self.profiles = pd.DataFrame(theta, columns=range(first, first + theta.shape[1]))
            if (shift := distance_from_uniform(torch.tensor(theta))) < _MIN_THETA_SHIFT:
                self.caveat = (
                    f"Θ is nearly uniform: {shift:.1%} of its mass has moved. Raise strength or lower alpha."
                )
        self.profiles = self.profiles.rename_axis(index="neuron", columns="topic")

    def top_topics(self, n_topics: int = 5) -> pd.DataFrame:
        """Tables 1 and 2: each neuron's highest topics."""
        top = np.argsort(-self.profiles.to_numpy(), axis=1, kind="stable")[:, :n_topics]
        neuron, rank = np.indices(top.shape).reshape(2, -1)
        table = pd.DataFrame(
            {"neuron": neuron, "rank": rank + 1, "topic": self.profiles.columns[top.ravel()]}
        )
        return self._ranking(table.assign(weight=self.profiles.to_numpy()[neuron, top.ravel()]))

    def salient_topics(self, n_topics: int = 5) -> pd.DataFrame:
        """The topics with the largest sum of absolute weights over all neurons."""
        return self._ranking(self.profiles.abs().sum().nlargest(n_topics).rename("weight").reset_index())

    def representative(
        self,
        texts: Any,
        n_neurons: int = 3,
        *,
        labels: Any = None,
        reference: Any = None,
        method: str = SIGNIFICANCES[0],
    ) -> pd.DataFrame:
        """Table 3: each text's most significant neurons, each with its top topic."""
        scores = self.significance(texts, labels, reference, method)
        top = np.argsort(-scores, axis=1, kind="stable")[:, :n_neurons]
        document, neuron = np.arange(len(top)).repeat(top.shape[1]), top.ravel()
        table = pd.DataFrame(
            {"document": document, "neuron": neuron, "significance": scores[document, neuron]}
        )
        profiles = self.profiles.to_numpy()[neuron]
        if self.is_signed:  # a neuron that the text inhibits speaks for its most negative topic
            usual = 0 if reference is None else self.excitation(reference).mean(axis=0)
            profiles = profiles * np.sign(self.excitation(texts) - usual)[document, neuron, None]
        return self._ranking(table.assign(topic=self.profiles.columns[profiles.argmax(axis=1)]))

    @plain_torch()
    def significance(
        self, texts: Any, labels: Any = None, reference: Any = None, method: str = SIGNIFICANCES[0]
    ) -> NDArray:
        """Texts × neurons, for one label per text: by default the likeliest.

        "gradient" is the paper's: the size of the loss's gradient. With one output it ranks the neurons alike
        for every text. The default multiplies it by how far the activation is from its mean over `reference`
        (by default, from the empty text's), and keeps its sign.
        """
        check_choice("method", method, SIGNIFICANCES)
        samples, mean = self._encode(texts), self._mean_activation(reference)
        classes, scores = self._classes(samples, labels), []
        for rows, activations in self._activations(samples):
            with torch.enable_grad():
                fit = self._log_probability(activations.requires_grad_(), classes[rows])
                [gradient] = torch.autograd.grad(fit.sum(), activations)
            product = gradient.abs() if method == "gradient" else gradient * (activations.detach() - mean)
            scores.append(product.sum(1).cpu().numpy())
        return np.vstack(scores)

    @plain_torch()
    @torch.no_grad()
    def silencing_drop(self, texts: Any, neurons: NDArray, reference: Any = None) -> NDArray:
        """The fall in the likeliest label's log probability when a text's `neurons` are set to their mean."""
        samples, mean = self._encode(texts), self._mean_activation(reference)
        classes, drops = self._classes(samples, None), []
        for rows, activations in self._activations(samples):
            is_silent = torch.tensor(
                np.eye(len(self.profiles), dtype=bool)[neurons[rows]].any(axis=1)[:, None]
            )
            silenced = torch.where(is_silent.to(mean.device), mean, activations)
            drops.append(
                self._log_probability(activations, classes[rows])
                - self._log_probability(silenced, classes[rows])
            )
        return torch.cat(drops).numpy()

    def excitation(self, texts: Any) -> NDArray:
        """Texts × neurons: the input that each neuron gets from the whole text, its bias aside."""
        return self._encode(texts).totals() @ self._network.first.weight.detach().cpu().numpy()

    def topic_match(self, texts: Any, n_topics: int = 3, n_texts: int = 20) -> pd.DataFrame:
        """Per neuron, how much more of its top topics there is in the texts that excite it most than in all.

        `other neurons` is the control: the same for the texts that excite the other neurons.
        """
        mixtures = self._by_column(self.topics.transform(texts))[self.profiles.columns].to_numpy()
        top = np.argsort(-self.profiles.to_numpy(), axis=1)[:, :n_topics]
        shares = mixtures[:, top].sum(axis=2)  # (texts, neurons)
        exciting = np.argsort(-self.excitation(texts), axis=0)[:n_texts].T
        lifts = shares[exciting].mean(axis=1) / shares.mean(axis=0)  # (whose texts, whose topics)
        others = (lifts.sum(axis=0) - lifts.diagonal()) / (len(lifts) - 1 or np.nan)
        return pd.DataFrame(
            {"own texts": lifts.diagonal(), "other neurons": others}, index=self.profiles.index
        )

    @plain_torch()
    def clusters(self, n_clusters: int = 5) -> pd.Series:
        """Spectral clustering on the cosine similarity of the profiles."""
        # Signed loadings can have negative cosines, which an affinity may not.
        affinity = (1 + self._cosines) / 2 if self.is_signed else self._cosines
        if len(affinity) <= n_clusters:
            return pd.Series(range(len(affinity)), index=self.profiles.index, name="cluster")
        model = SpectralClustering(
            n_clusters, affinity="precomputed", assign_labels="cluster_qr", random_state=0
        )
        return pd.Series(model.fit_predict(affinity.clip(min=0)), index=self.profiles.index, name="cluster")

    def class_entropy(
        self,
        texts: Any,
        y: Any,
        cluster_counts: Sequence[int] = (2, 5, 10, 20),
        method: str = SIGNIFICANCES[0],
    ) -> pd.DataFrame:
        """Fig. 8: how scattered over clusters the neurons of one label are, beside shuffled clusters."""
        if self._trained.labels.form == "numeric":
            raise ValueError("A regressor has no classes.")
        rows, classes = np.nonzero(self._trained.labels.indicator(y))
        pairs = _safe_indexing(texts, rows)  # a text once for each of its labels
        best = self.significance(pairs, self._trained.labels.classes[classes], texts, method).argmax(axis=1)
        labels, neurons = np.unique([classes, best], axis=1)
        rng, table = np.random.default_rng(0), []
        for n_clusters in cluster_counts:
            clusters = self.clusters(n_clusters).to_numpy()
            chance = np.mean([class_entropy(labels, rng.permutation(clusters)[neurons]) for _ in range(20)])
            table.append((n_clusters, class_entropy(labels, clusters[neurons]), chance))
        return pd.DataFrame(table, columns=["clusters", "entropy", "chance"])

    @cached_property
    def _cosines(self) -> NDArray:
        unit = normalize(self.profiles.to_numpy(dtype=np.float64))
        return unit @ unit.T

    def _by_column(self, by_topic: NDArray) -> pd.DataFrame:
        table = pd.DataFrame(by_topic)
        return table.T.groupby(self.topics.themes).sum().T if self.is_signed else table

    def _ranking(self, table: pd.DataFrame) -> pd.DataFrame:
        table = table.assign(name=np.array(self.topics.theme_titles, dtype=object)[table["topic"]])
        if self.caveat:
            warnings.warn(self.caveat, stacklevel=3)
        return table.iloc[:0] if self.caveat else table

    def _classes(self, samples: Samples, labels: Any) -> NDArray:
        if labels is None:
            return self._trained.labels.probabilities(self._trained.logits(samples)).argmax(axis=1)
        if len(labels) != len(samples):
            raise ValueError(f"There are {len(samples)} texts, but {len(labels)} labels.")
        return np.array([self._trained.labels.position(label) for label in labels])

    def _activations(self, samples: Samples) -> Any:
        """Yields rows, and their activations as (texts, steps, I)."""
        for first in range(0, len(samples), _TEXTS_AT_A_TIME):
            rows = np.arange(first, min(first + _TEXTS_AT_A_TIME, len(samples)))
            activations = self._network.activate(self._trained.pre_activations(samples.take(rows)))
            yield rows, activations.unflatten(0, (len(rows), -1))

    def _mean_activation(self, reference: Any) -> Tensor:
        samples = self._encode([[]] if reference is None else reference)
        return torch.stack([part.sum(0) for _, part in self._activations(samples)]).sum(0) / len(samples)

    def _log_probability(self, activations: Tensor, classes: NDArray) -> Tensor:
        logits = self._network.head(self._network.propagate(activations.flatten(0, 1)))
        logits = logits.cpu().double()  # Apple's GPUs have no float64
        directions = torch.tensor(self._trained.labels.directions()[classes]).to(logits)
        if self._trained.labels.is_softmax:
            return (logits.log_softmax(1) * directions).sum(1)
        chosen = (logits * directions).sum(1)
        return chosen if self._trained.labels.form == "numeric" else torch.nn.functional.logsigmoid(chosen)


def class_entropy(labels: NDArray, clusters: NDArray) -> float:
    """In bits, given the label and the cluster of each labelled neuron."""
    counts = pd.crosstab(labels, clusters).to_numpy()
    return float(np.average(stats.entropy(counts, base=2, axis=1), weights=counts.sum(axis=1)))


def distinctness(profiles: Any) -> dict[str, float]:
    """The mean absolute cosine between rows, and their effective rank (Roy and Vetterli 2007)."""
    unit = normalize(np.asarray(profiles, dtype=np.float64))
    cosines = np.abs(unit @ unit.T)[np.triu_indices(len(unit), k=1)]
    return {
        "cosine": float(cosines.mean()) if len(cosines) else np.nan,
        "effective rank": float(np.exp(stats.entropy(np.linalg.svdvals(unit)))),
    }
