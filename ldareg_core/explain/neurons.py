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
from sklearn.cluster import AgglomerativeClustering, SpectralClustering
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.preprocessing import normalize
from sklearn.utils import _safe_indexing  # public, despite its name
from torch import Tensor

from ldareg_core.checks import check_choice
from ldareg_core.explain.gradients import pre_activations
from ldareg_core.nn.devices import plain_torch
from ldareg_core.nn.inputs import Samples
from ldareg_core.priors.paper import distance_from_uniform
from ldareg_core.topics.split import REMAINDER
from ldareg_core.trained import Trained

SIGNIFICANCES = ("gradient × deviation", "gradient")
REMAINDER_NAME = "the remainder"
_MIN_THETA_SHIFT = 0.05
_TEXTS_AT_A_TIME = 256


class Neurons:
    """The first layer of a fitted model: the default's topic neurons, an MLP's units, or an LSTM's gate rows.

    Attributes:
        profiles: neurons × topics. For topic neurons, the share of their squared weights that lies on each
            topic's words. Under the paper's prior, Θ. For another network, its mean weight on those words.
        own_topics: each topic neuron's topic, and -1 for the remainder. None for a trained network.
        caveat: why the profiles are too faint to rank, if they are. Rankings then warn, and come back empty.
    """

    @plain_torch()
    def __init__(self, trained: Trained, encode: Callable[[Any], Samples]) -> None:
        theta, prior = trained.fitted.learned.get("theta"), trained.fitted.variances
        if trained.topics is None or (theta is None and prior is None):
            raise ValueError("This classifier's neurons have no topics. Use prior='correlated' or 'paper'.")
        self._trained, self._encode, self._network = trained, encode, trained.network
        self.topics, self.caveat = trained.topics, ""
        self.own_topics = trained.layers[0].topics if trained.layers else None
        self.is_signed = theta is None and not trained.layers
        if theta is not None:
            columns = max(self.topics.tree.levels, key=len)
            profiles = theta
            if (shift := distance_from_uniform(torch.tensor(theta))) < _MIN_THETA_SHIFT:
                self.caveat = (
                    f"Θ is nearly uniform: {shift:.1%} of its mass has moved. Raise strength or lower alpha."
                )
        elif self.is_signed:
            columns = trained.level
            usage = np.prod(trained.features.usage, axis=0)[: len(self.topics.vocabulary), None]
            profiles = self._word_weights.T @ normalize(
                self.topics.tree.shares(columns) * usage, "l1", axis=0
            )
            if prior is not None and not prior.trusts_corpus:
                self.caveat = "The labels give no clear evidence for the corpus, so the topics may be noise."
        else:
            columns = trained.level
            profiles = normalize(np.square(self._word_weights).T @ self.topics.tree.shares(columns), "l1")
        self.profiles = pd.DataFrame(profiles, columns=columns).rename_axis(index="neuron", columns="topic")

    def summary(self, layer: int = 1) -> pd.DataFrame:
        """A row per neuron of the default model: its `topic`, that topic's `name`, and what it speaks `for`.

        Layer 2 exists with `n_layers=2`, and its `inputs` are the neurons of layer 1 that it reads.
        """
        if not 0 < layer <= len(layers := self._trained.layers):
            raise ValueError(f"This model has {len(layers)} layers of topic neurons, and no layer {layer}.")
        (topics, weight, head), labels = layers[layer - 1], self._trained.labels
        table = pd.DataFrame(
            {
                "topic": pd.Series(topics, dtype="Int64").where(topics != REMAINDER),
                "name": np.array([*self.topics.titles, REMAINDER_NAME], dtype=object)[topics],
                "for": np.where(head[:, 0] > 0, "higher", "lower")
                if labels.form == "numeric"
                else labels.classes[(head @ labels.directions().T).argmax(axis=1)],
            }
        )
        if layer == 2:
            table["inputs"] = [np.flatnonzero(column).tolist() for column in weight.T]
        return table.rename_axis("neuron")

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
        return self._ranking(self.salience.nlargest(n_topics).rename("weight").reset_index())

    @cached_property
    def salience(self) -> pd.Series:
        """Of each topic. A topic neuron counts by the size of its input from a usual text."""
        if self.own_topics is None:
            return self.profiles.abs().sum()
        rates, values = (each[: len(self._word_weights)] for each in self._trained.features.usage)
        squares = rates * values**2 @ np.square(self._word_weights) / (rates @ values**2)
        by_topic = pd.Series(squares).groupby(self.own_topics).sum()
        return by_topic.reindex(self.profiles.columns, fill_value=0) ** 0.5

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
        scores = self.significance(texts, labels, reference, method)[:, : self.n_ranked]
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
        return self._encode(texts).totals() @ self._weights

    def top_words(self, neuron: int, n_words: int = 6) -> pd.Series:
        """The weights of the words that most excite a neuron, and then of those that most inhibit it."""
        weights, features = (
            self._weights[: len(self._trained.features.vocabulary), neuron],
            self._trained.features,
        )
        # A rare word's large weight seldom comes into play.
        scores = weights * np.sqrt(features.usage[0]) * features.usage[1] * ~self._trained.is_filler[:-1]
        order = np.argsort(-scores, kind="stable")
        floor = np.abs(scores).max() / 20
        top = [*order[scores[order] > floor][:n_words], *order[scores[order] < -floor][-n_words:]]
        return pd.Series(weights[top], features.names[top], dtype=float)

    def purity(self) -> pd.Series:
        """The share of each neuron's squared weights that lies on the words of its top topic."""
        shares = self.topics.tree.shares(self.profiles.idxmax(axis=1).to_numpy())
        squares = np.square(self._word_weights)
        totals = np.square(self._weights[: len(self._trained.features.vocabulary)]).sum(axis=0)
        return pd.Series((shares * squares).sum(axis=0) / totals.clip(min=1e-30), self.profiles.index)

    def topic_match(self, texts: Any, n_topics: int = 3, n_texts: int = 20) -> pd.DataFrame:
        """Per neuron, how much more of its top topics there is in the texts that excite it most than in all.

        `other neurons` is the control: the same for the texts that excite the other neurons.
        """
        mixtures = self.topics.transform(texts)[:, self.profiles.columns]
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
        """Groups of neurons with like profiles. The remainder's neurons are in none, which is -1."""
        profiles = self.profiles.to_numpy(dtype=np.float64)[: self.n_ranked]
        if len(profiles) <= n_clusters:
            found = np.arange(len(profiles))
        elif self.is_signed:
            # Spectral clustering has no notion of opposites, and would put them together.
            found = AgglomerativeClustering(n_clusters, linkage="complete").fit_predict(normalize(profiles))
        elif self.own_topics is not None:
            found = AgglomerativeClustering(n_clusters).fit_predict(self._topic_places(profiles))
        else:  # as in the paper
            spectral = SpectralClustering(
                n_clusters, affinity="precomputed", assign_labels="cluster_qr", random_state=0
            )
            found = spectral.fit_predict(cosine_similarity(profiles))
        return pd.Series(found, name="cluster").reindex(self.profiles.index, fill_value=REMAINDER)

    @property
    def n_ranked(self) -> int:
        """The neurons before those of the remainder, which stand for no topic."""
        return len(self.profiles) if self.own_topics is None else int((self.own_topics != REMAINDER).sum())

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
        scores = self.significance(pairs, self._trained.labels.classes[classes], texts, method)
        best = scores[:, : self.n_ranked].argmax(axis=1)
        labels, neurons = np.unique([classes, best], axis=1)
        rng, table = np.random.default_rng(0), []
        for n_clusters in cluster_counts:
            clusters = self.clusters(n_clusters).to_numpy()[: self.n_ranked]
            chance = np.mean([class_entropy(labels, rng.permutation(clusters)[neurons]) for _ in range(20)])
            table.append((n_clusters, class_entropy(labels, clusters[neurons]), chance))
        return pd.DataFrame(table, columns=["clusters", "entropy", "chance"])

    @cached_property
    def _weights(self) -> NDArray:
        return self._network.first.weight.detach().cpu().numpy()

    @property
    def _word_weights(self) -> NDArray:
        return self._weights[: len(self.topics.vocabulary)]

    def _topic_places(self, profiles: NDArray) -> NDArray:
        """Topic neurons hardly overlap, so two are alike if their topics resemble the same others."""
        roots = np.sqrt(self.topics.phi[self.profiles.columns], dtype=np.float32)
        likeness = roots @ roots.T
        np.fill_diagonal(likeness, 0)
        np.fill_diagonal(likeness, likeness.max(axis=1))
        return normalize(profiles @ (likeness - likeness.mean(axis=0)))

    def _ranking(self, table: pd.DataFrame) -> pd.DataFrame:
        table = table.assign(name=np.array(self.topics.titles, dtype=object)[table["topic"]])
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
            activations = self._network.activate(pre_activations(self._network, samples.take(rows)))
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
