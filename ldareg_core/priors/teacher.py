"""A teacher that reads texts through an encoder, and the linear student that is left of it.

The teacher is the default model with more blocks of inputs. Its weights on words are the student's already.
What it says through the encoder is regressed on the words of many texts, labelled or not, and added to them.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse

from ldareg_core.encoders.lesson import Lesson
from ldareg_core.nn.calibration import calibrate, unseen_labels
from ldareg_core.nn.design import NAMES, Blocks, Dual, Names
from ldareg_core.nn.fitting import Job, Split
from ldareg_core.nn.stopping import Fitted
from ldareg_core.priors.posterior import Inputs, Solution, best_solution, with_validation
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
    blocks = {name: block[labelled] for name, block in (inputs.blocks | of_texts).items()}
    teacher = best_solution(job, blocks, strength, names and names.of(labelled), keeps_folds=True)

    # From here on, the weights have columns for the whole model and then for each fold's.
    weights = teacher.weights
    unspoken = _product(of_texts, weights)
    if names is not None:
        unspoken += np.tile(names.scores, len(splits) + 1) * weights[NAMES]
    imitation, intercept = _imitate(inputs.blocks, unspoken, lesson, splits)
    student = {name: weights[name] + imitation[name] for name in inputs.blocks}
    found = _calibrated(job, teacher._replace(weights=student, bias=teacher.bias + intercept), inputs.blocks)
    spoken = _product(inputs.blocks, weights, slice(n_outputs))
    return replace(
        inputs.fitted(job, found), teacher_logits=spoken + (unspoken + teacher.bias)[:, :n_outputs]
    )


def _imitate(
    blocks: Blocks, logits: NDArray, lesson: Lesson, splits: Sequence[Split]
) -> tuple[dict, NDArray]:
    """Ridge regression on the practice texts. A fold's student does not see those that it is scored on."""
    rows = lesson.practice
    blocks, like = {name: block[rows] for name, block in blocks.items()}, torch.empty(0, dtype=torch.float32)
    scales = {
        name: (_STUDENT.get(name, _STUDENT["topics"]) / _spread(each)) ** 0.5 for name, each in blocks.items()
    }
    design = Dual(blocks, scales, 1.0, like)
    dual = design.inverse @ torch.from_numpy(logits[rows]).to(like)
    dual = dual.unflatten(1, (len(splits) + 1, -1))
    texts = np.array(lesson.texts, dtype=object)
    for fold, (_, scored) in enumerate(splits, 1):
        unseen = set(texts[scored])
        out = torch.tensor([text in unseen for text in texts[rows]])
        columns = design.inverse[:, out]
        dual[:, fold] -= columns @ torch.linalg.solve(columns[out], dual[out, fold])
    return design.unscaled(dual)


def _product(blocks: Blocks, weights: Mapping[str, NDArray], columns: slice = slice(None)) -> Any:
    return sum(block @ weights[name][:, columns] for name, block in blocks.items())


def _spread(block: Any) -> float:
    """The variance of the rows, but so that a block that hardly varies is not magnified."""
    squares = block.power(2) if sparse.issparse(block) else np.square(block)
    return max(float(squares.sum() / block.shape[0] - np.square(block.mean(axis=0)).sum()), 1e-2)


def _calibrated(job: Job, student: Solution, blocks: Blocks) -> Solution:
    """The whole model alone, calibrated on what the folds' students say of the labels that they never met."""
    _, targets, splits = with_validation(job)
    n_outputs, base = targets.values.shape[1], student.base
    weights = {name: each[:, :n_outputs] for name, each in student.weights.items()}
    if not splits:
        return student._replace(weights=weights)
    parts = []
    for fold, (_, scored) in enumerate(splits, 1):
        columns = slice(fold * n_outputs, (fold + 1) * n_outputs)
        logits = _product({name: block[scored] for name, block in blocks.items()}, student.weights, columns)
        parts.append(torch.from_numpy(logits + student.bias[columns]) - base)
    lifts = torch.cat(parts).masked_fill(unseen_labels(targets, splits), 0)
    calibration = calibrate(lifts, base, job.held_out())
    logits = calibration.apply(base + lifts, base)
    loss = float(job.held_out().loss(logits))
    return student._replace(
        weights={name: each * calibration.stretch for name, each in weights.items()},
        bias=calibration.apply(torch.from_numpy(student.bias[:n_outputs]), base).float().numpy(),
        history=[*student.history[:-1], student.history[-1] | {"validation_loss": loss}],
        held_out_logits=logits,
        held_out_loss=loss,
    )
