"""*Learning from LDA*, §5: the words that excite each neuron of a student, and how they merge by layer."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from scipy import sparse

from ldareg_core.checks import check_integer
from ldareg_core.distill.estimator import DistilledLDA
from ldareg_core.distill.students import DNN
from ldareg_core.nn.devices import plain_torch
from ldareg_core.nn.inputs import Bags
from ldareg_core.topics.quality import npmi


class Discovery:
    """Gives one word at a time to a "dnn-2l" or "dnn-3l" student. Layers count from 1 to the output."""

    @plain_torch()
    def __init__(self, student: DistilledLDA, n_words: int = 10) -> None:
        check_integer("n_words", n_words)
        network = getattr(student, "network_", None)
        if not isinstance(network, DNN):
            raise ValueError(
                "Topic discovery needs hidden neurons: fit DistilledLDA(topics, network='dnn-3l')."
            )
        self.teacher = student.teacher_
        one_hot = sparse.eye_array(len(self.teacher.vocabulary), format="csr")
        with torch.no_grad():
            *hidden, logits = network.layers(Bags.from_matrix(one_hot, network.first.weight))
            layers = enumerate([*hidden, logits.log_softmax(1)], start=1)
            self.activations = {n: values.T.cpu().numpy() for n, values in layers}  # neurons × words
            self._weights = {
                n: layer.state_dict()["weight"].cpu().numpy()
                for n, layer in enumerate(network.later, start=2)
            }
        self._top = {
            n: np.argsort(-values, axis=1, kind="stable")[:, :n_words]
            for n, values in self.activations.items()
        }

    def words(self, layer: int, neuron: int) -> list[str]:
        return [self.teacher.vocabulary[column] for column in self._top[layer][neuron]]

    def top_words(self, layer: int) -> pd.DataFrame:
        rows = [self.words(layer, neuron) for neuron in range(len(self._top[layer]))]
        return pd.DataFrame(rows, columns=range(1, len(rows[0]) + 1)).rename_axis("neuron")

    def sources(self, layer: int, neuron: int, n_sources: int) -> list[tuple[int, float]]:
        """The neurons one layer down that drive this one most on its own top words, with their weights."""
        if layer == 1:
            return []
        below, weights = self.activations[layer - 1], self._weights[layer][neuron]
        drive = weights.clip(min=0) * (below[:, self._top[layer][neuron]].mean(axis=1) - below.mean(axis=1))
        return [(int(n), float(weights[n])) for n in np.argsort(-drive)[:n_sources] if drive[n] > 0]

    def neuron_for(self, layer: int, words: str) -> int | None:
        """The neuron for which all the known ones of these words rank highest."""
        if not (columns := [self.teacher.word_index[word] for word in self.teacher.look_up(words)[0]]):
            return None
        values = self.activations[layer]
        ranks = np.sum([np.log1p((values > values[:, [column]]).sum(axis=1)) for column in columns], axis=0)
        return int(np.lexsort((-values[:, columns].sum(axis=1), ranks))[0])

    def coherence(self, texts: Any) -> dict[int, NDArray]:
        """Each neuron's NPMI, by layer."""
        counts = self.teacher.count_matrix(texts)
        return {layer: npmi(top, counts) for layer, top in self._top.items()}
