"""The default model for a fixed set of texts, which are read once, so that each new label takes a moment."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ldareg_core.encoders.encoder import open_encoder
from ldareg_core.encoders.lesson import MAX_PRACTICE, Lesson, likeness
from ldareg_core.memory import check_memory
from ldareg_core.nn.calibration import Calibration, calibrate, unseen_labels
from ldareg_core.nn.design import MAX_DUAL, NAMES, Blocks, Design, Names
from ldareg_core.nn.devices import plain_torch
from ldareg_core.nn.likelihoods import Targets, likelihood_for
from ldareg_core.nn.newton import Mode, find_mode, held_out_modes
from ldareg_core.priors.evidence import OWN_BLOCKS, PriorFit, fit_prior
from ldareg_core.priors.posterior import Inputs, Problem, rows_of
from ldareg_core.text.features import fit_features
from ldareg_core.text.labels import Labels
from ldareg_core.text.splits import duplicate_ids
from ldareg_core.topics.model import Topics

_BYTES_PER_TEXT = 30_000
_GROWTH = 1.15  # of the labels, after which the variances and the calibration are learned again
_FOR_VARIANCES = 300  # labels
_NAMES_SAY = 1.0  # in logits, before any label has shown what the names are worth
_N_FOLDS, _MIN_HELD_OUT = 3, 10


class Learner:
    """It reads the encoder's vectors directly, as the default's teacher does.

    Attributes:
        duplicates: an id for each text, which it shares with those that have the same words.
    """

    @plain_torch()
    def __init__(self, texts: Sequence[str], topics: Topics) -> None:
        check_memory(len(texts) * _BYTES_PER_TEXT, f"Choosing among {len(texts):,} texts", "Take a sample.")
        documents = topics.read(texts)
        features = fit_features(documents, "tfidf", None, topics.vocabulary, topics.document_rates)
        matrix = features.with_phrases(documents, 2, min_count=2).transform(documents)
        self.duplicates = duplicate_ids(matrix)
        self._blocks = Inputs(matrix, topics.basis, len(features.vocabulary)).blocks
        self._places = self._blocks.get("vectors", self._blocks["topics"])
        self._encoder = encoder = None if topics.encoder is None else open_encoder(topics.encoder)
        if encoder is not None:
            usual = np.unique(self.duplicates, return_index=True)[1]
            usual = np.random.default_rng(0).permutation(usual)[:MAX_PRACTICE]
            vectors = encoder.encode(texts)
            lesson = Lesson(texts, matrix, vectors, usual, np.empty(0), None, encoder)
            self._blocks |= lesson.text_blocks(self._blocks.get("vectors"))
            self._places = vectors[:, : encoder.width]
        self._blocks = {
            n: np.ascontiguousarray(b) if isinstance(b, np.ndarray) else b for n, b in self._blocks.items()
        }
        self._names: tuple[list[str], Names | None] = [], None
        self._learned: tuple[Any, int] = None, 0  # for which outputs, and from how many labels
        self._variances: PriorFit | None = None
        self._calibration = Calibration()
        self._last = np.empty(0, int), torch.empty(0)  # the rows and weights of the last fit

    @plain_torch()
    def probabilities(
        self, coding: Labels, rows: NDArray, indicator: NDArray, names: Sequence[str] = ()
    ) -> NDArray:
        """For all texts, given the labels of `rows`. `names` describe the classes, in their order."""
        values = torch.tensor(coding.outputs(indicator))
        said = self._read_names(list(names), values.shape[1])
        logits = np.zeros((len(self._places), values.shape[1]), np.float32)
        if said is not None:
            logits += _NAMES_SAY * said.scores
        if len(np.unique(self.duplicates[rows])) > 1:
            targets = Targets(values, torch.ones(len(values), 1), likelihood_for(coding.is_softmax))
            logits = self._fitted(rows, targets, logits, said)
        return coding.probabilities(logits)

    def geometry(self, rows: NDArray, variances: PriorFit | None = None) -> NDArray:
        """Vectors whose products are the prior covariances of these texts' scores, less the single words'."""
        variances = variances or self._variances
        blocks = [
            block[rows] * variances.scales[name]
            for name, block in self._blocks.items()
            if variances and name in variances.scales and name not in OWN_BLOCKS
        ]
        return np.hstack(blocks) if blocks else self._places[rows]

    def _fitted(self, rows: NDArray, targets: Targets, start: NDArray, names: Names | None) -> NDArray:
        blocks, kind = (
            rows_of(self._blocks, rows),
            (targets.values.shape[1], type(targets.likelihood), names is None),
        )
        is_due = kind != self._learned[0] or not 1 / _GROWTH < self._learned[1] / len(rows) < _GROWTH
        if is_due or self._variances is None:
            rng = np.random.default_rng(0)
            some = rng.permutation(len(rows))[:_FOR_VARIANCES]
            self._variances = fit_prior(rows_of(blocks, some), targets.values[some].numpy(), rng)
            self._learned = kind, len(rows)
        problem = Problem(blocks, targets, (), targets[:0], 1.0, targets.values, names and names.of(rows))
        design, base = problem.design(self._variances), problem.base
        offsets = base + torch.from_numpy(start[rows])[:, None]
        near = None if is_due else self._last_mode(rows, design, problem)
        mode = find_mode(design, targets, offsets, start=near)
        self._last = rows, mode.weights
        if is_due:
            self._calibration = Calibration()
        if is_due and len(rows) >= _MIN_HELD_OUT:
            folds = self.duplicates[rows] % _N_FOLDS == np.arange(_N_FOLDS)[:, None]
            splits = [(np.flatnonzero(~fold), np.flatnonzero(fold)) for fold in folds]
            order = np.concatenate([scored for _, scored in splits])
            lifts = held_out_modes(design, targets, offsets, mode, splits)[1] + torch.from_numpy(
                start[rows[order]]
            )
            self._calibration = calibrate(
                lifts.masked_fill(unseen_labels(targets, splits), 0), base, targets[order]
            )
        lifts = _lifts(design, mode.weights, self._blocks, names) + torch.from_numpy(start)
        return self._calibration.apply(base + lifts, base).numpy()

    def _last_mode(self, rows: NDArray, design: Design, problem: Problem) -> Mode | None:
        """A start for the search. The dual form has a weight for each label, and a new one gets zero."""
        earlier, weights = self._last
        if len(rows) > MAX_DUAL or not np.array_equal(rows[: len(earlier)], earlier):
            return None
        zeros = weights.new_zeros(len(rows) - len(earlier), *weights.shape[1:])
        weights = torch.cat([weights[: len(earlier)], zeros, weights[len(earlier) :]])
        return Mode(weights, _lifts(design, weights, problem.blocks, problem.names)[:, None], [])

    def _read_names(self, names: list[str], n_outputs: int) -> Names | None:
        if self._encoder is None or len(set(names)) < 2 or not all(names):
            return None
        read, found = self._names
        if names != read or found is None or found.scores.shape[1] != n_outputs:
            scores, alike = likeness(
                self._encoder.encode(names)[:, : self._encoder.width], self._places, slice(None)
            )
            self._names = names, Names(scores[:, -n_outputs:], alike)
        return self._names[1]


def _lifts(design: Design, mode: Tensor, blocks: Blocks, names: Names | None) -> Tensor:
    weights, intercept = design.unscaled(mode)
    lifts = torch.from_numpy(blocks["words"] @ weights["words"] + intercept)
    for name, block in blocks.items():
        if isinstance(block, np.ndarray):  # NumPy's threads would fight with torch's
            lifts.addmm_(torch.from_numpy(block), torch.from_numpy(weights[name]))
        elif name != "words":
            lifts += torch.from_numpy(block @ weights[name])
    return lifts if names is None else lifts + torch.from_numpy(names.scores * weights[NAMES])
