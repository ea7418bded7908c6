"""A teacher that reads texts through an encoder, and the linear student that is left of it.

The teacher is the default model with more blocks of inputs. Its weights on words are the student's already.
What it says through the encoder is regressed on the words of many texts, labelled or not, and added to them.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from scipy import sparse

from ldareg_core.encoders.lesson import Lesson
from ldareg_core.nn.calibration import calibrate, unseen_labels
from ldareg_core.nn.design import NAMES, Blocks, Dual, Names
from ldareg_core.nn.fitting import Job
from ldareg_core.nn.stopping import Fitted, Omission
from ldareg_core.priors.posterior import (
    Inputs,
    Solution,
    Weights,
    best_solution,
    product,
    rows_of,
    with_validation,
)
from ldareg_core.topics.knowledge import ENCODER

# The student's prior variances, against a noise of 1. A block that is not listed has that of the topics.
_STUDENT = {"words": 0.8, "phrases": 1.2, ENCODER: 0.8, "vectors": 0.3, "topics": 0.15}


def teach(job: Job, terms: Mapping[str, NDArray], strength: float) -> Fitted:
    lesson, (_, targets, splits) = job.lesson, with_validation(job)
    assert lesson is not None
    terms, labelled = {**terms, ENCODER: lesson.word_vectors}, slice(len(targets))
    inputs = Inputs(lesson.matrix, terms, len(job.vocabulary))
    of_texts = lesson.text_blocks(inputs.blocks.get("vectors"))
    names, n_outputs = None, targets.values.shape[1]
    if lesson.names is not None:
        scores, of_names = lesson.likeness()
        names = Names(scores[:, -n_outputs:], of_names)  # two classes have one output
    blocks = rows_of(inputs.blocks | of_texts, labelled)
    teacher = best_solution(job, blocks, strength, names and names.of(labelled), keeps_folds=True)
    student = _Student(inputs.blocks, lesson)

    def unspoken(weights: Mapping[str, NDArray]) -> NDArray:
        logits = product(of_texts, weights)
        return (
            logits
            if names is None
            else logits + np.tile(names.scores, logits.shape[1] // n_outputs) * weights[NAMES]
        )

    def taught(weights: Mapping[str, NDArray], bias: NDArray, unseen: Sequence[Any]) -> Weights:
        imitation, intercept = student.imitate(unspoken(weights), unseen)
        return {name: weights[name] + imitation[name] for name in inputs.blocks}, bias + intercept

    def without(omissions: Sequence[Omission]) -> Weights:
        return taught(*teacher.without(omissions), [each.scored if each.as_new else [] for each in omissions])

    # The weights have columns for the whole model and then for each fold's.
    weights, bias = taught(teacher.weights, teacher.bias, [[], *(scored for _, scored in splits)])
    found = _calibrated(job, teacher._replace(weights=weights, bias=bias, without=without), inputs.blocks)
    whole = {name: each[:, :n_outputs] for name, each in teacher.weights.items()}
    logits = product(inputs.blocks, whole) + unspoken(whole) + teacher.bias[:n_outputs]
    return replace(inputs.fitted(job, found), teacher_logits=logits)


class _Student:
    """Ridge regression on the practice texts. It is factorised once, for whatever it is to imitate."""

    def __init__(self, blocks: Blocks, lesson: Lesson) -> None:
        self._rows, self._texts = lesson.practice, pd.factorize(np.array(lesson.texts, dtype=object))[0]
        blocks = rows_of(blocks, self._rows)
        scales = {
            name: (_STUDENT.get(name, _STUDENT["topics"]) / _spread(each)) ** 0.5
            for name, each in blocks.items()
        }
        self._design = Dual(blocks, scales, 1.0, torch.empty(0, dtype=torch.float32))

    def imitate(self, logits: NDArray, unseen: Sequence[Any]) -> Weights:
        """`logits` has columns for several teachers. Each one's student does not see its `unseen` rows."""
        inverse = self._design.inverse
        dual = (inverse @ torch.from_numpy(logits[self._rows]).to(inverse)).unflatten(1, (len(unseen), -1))
        for n, rows in enumerate(unseen):
            out = torch.from_numpy(np.isin(self._texts[self._rows], self._texts[rows]))
            if out.any():
                columns = inverse[out].T
                dual[:, n] -= columns @ torch.linalg.solve(columns[out], dual[out, n])
        return self._design.unscaled(dual)


def _spread(block: Any) -> float:
    """The variance of the rows, but so that a block that hardly varies is not magnified."""
    squares = block.power(2) if sparse.issparse(block) else np.square(block)
    return max(float(squares.sum() / block.shape[0] - np.square(block.mean(axis=0)).sum()), 1e-2)


def _calibrated(job: Job, student: Solution, blocks: Blocks) -> Solution:
    """The whole model alone, calibrated on what the folds' students say of the labels that they never met."""
    _, targets, splits = with_validation(job)
    n_outputs, base = targets.values.shape[1], student.base
    if not splits:
        return student
    parts = []
    for fold, (_, scored) in enumerate(splits, 1):
        columns = slice(fold * n_outputs, (fold + 1) * n_outputs)
        logits = product(rows_of(blocks, scored), student.weights, columns)
        parts.append(torch.from_numpy(logits + student.bias[columns]) - base)
    lifts = torch.cat(parts).masked_fill(unseen_labels(targets, splits), 0)
    calibration = calibrate(lifts, base, job.held_out())
    logits = calibration.apply(base + lifts, base)
    loss = float(job.held_out().loss(logits))

    def apply(weights: Mapping[str, NDArray], bias: NDArray) -> Weights:
        bias = calibration.apply(torch.from_numpy(bias).view(-1, n_outputs), base).float().numpy().ravel()
        return {name: each[:, : len(bias)] * calibration.stretch for name, each in weights.items()}, bias

    weights, bias = apply(student.weights, student.bias[:n_outputs])
    return student._replace(
        weights=weights,
        bias=bias,
        without=lambda omissions: apply(*student.without(omissions)),
        history=[*student.history[:-1], student.history[-1] | {"validation_loss": loss}],
        held_out_logits=logits,
        held_out_loss=loss,
    )
