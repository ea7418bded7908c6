"""A teacher that is kept: the encoder, tuned on the labels, under a head that starts as the teacher's."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ldareg_core.encoders.encoder import Encoder, open_encoder
from ldareg_core.encoders.lesson import Lesson
from ldareg_core.nn.devices import plain_torch, without_denormals
from ldareg_core.nn.likelihoods import Targets
from ldareg_core.progress import progress_bar
from ldareg_core.storage import Arrays, nest, unnest
from ldareg_core.threads import follow_load

SAY = 2 / 3  # in the logits. The student has the rest.
_RATE, _HEAD_RATE, _RIDGE = 1e-4, 1e-2, 3.0
_BATCH, _EPOCHS, _MAX_STEPS, _MIN_LABELS = 16, 6, 1000, 20
_SORTED_BATCHES = 4  # at a time, by length, which saves padding and leaves each batch random enough


@dataclass
class Tuned:
    """Of the encoder, only the tuned weights are held. The rest is opened by `name` when it is first used."""

    name: str
    checksum: str  # of the encoder as it was
    arrays: Arrays  # the head's "weight" and "bias", and the encoder's under "encoder/"
    device: str = "auto"
    _last: tuple[list[str], Any] = field(default=([], None), init=False, repr=False)

    def logits(self, texts: Sequence[str]) -> NDArray:
        if not texts:
            return np.empty((0, len(self.arrays["bias"])))
        if (last := self._last)[0] != list(texts):  # texts are often predicted, and then explained
            vectors = self._encoder.encode(texts, remember=False)
            last = self._last = list(texts), vectors @ self.arrays["weight"] + self.arrays["bias"]
        return last[1]

    @cached_property
    @plain_torch()
    def _encoder(self) -> Encoder:
        if (original := open_encoder(self.name, self.device)).checksum != self.checksum:
            raise ValueError(
                f"The encoder {self.name} has changed since this model was fitted. Fit it again."
            )
        encoder, weights = original.copy(), unnest("encoder", self.arrays)
        encoder.model.load_state_dict(
            {name: torch.from_numpy(a) for name, a in weights.items()}, strict=False
        )
        return encoder

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}


@plain_torch()
def tune(lesson: Lesson, targets: Targets, teacher_logits: NDArray, seed: int) -> Tuned:
    """`targets` are those of the lesson's first rows. With too few of them, the encoder stays as it is."""
    encoder, vectors = lesson.encoder.copy(), lesson.vectors[lesson.practice].astype(np.float64)
    centre, logits = vectors.mean(axis=0), teacher_logits[lesson.practice]
    vectors -= centre
    start = np.linalg.solve(vectors.T @ vectors + _RIDGE * np.eye(len(centre)), vectors.T @ logits)
    like = torch.empty(0, dtype=torch.float32, device=encoder.model.device)
    weight, bias, middle = (
        torch.from_numpy(a).float().to(like) for a in (start, logits.mean(axis=0), centre)
    )
    # A word's embedding moves only if a labelled text has it, which would set it apart from its synonyms.
    trained = {name: each for name, each in encoder.model.named_parameters() if "embed" not in name}
    encoder.model.requires_grad_(False)
    groups = {_RATE: list(trained.values()), _HEAD_RATE: [weight, bias]}
    parameters = [each.requires_grad_() for group in groups.values() for each in group]
    optimizer = torch.optim.AdamW([{"params": each, "lr": rate} for rate, each in groups.items()], fused=True)

    n_labels = len(targets) - (0 if lesson.names is None else len(lesson.names))
    n_steps = min(_EPOCHS * len(targets) // _BATCH, _MAX_STEPS) if n_labels >= _MIN_LABELS else 0
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / (n_steps / 10 + 1), 1.1 * (1 - step / (n_steps + 1)))
    )
    batches = _batches([encoder.pieces(text) for text in lesson.texts[: len(targets)]], seed)
    with torch.enable_grad(), without_denormals():
        for _, (rows, pieces) in zip(progress_bar(range(n_steps), "Tuning", delay=1), batches, strict=False):
            follow_load()
            optimizer.zero_grad()
            targets[rows].to(like).loss((encoder.forward(pieces) - middle) @ weight + bias).backward()
            torch.nn.utils.clip_grad_norm_(parameters, 1.0)
            optimizer.step()
            schedule.step()
    head = {"weight": _array(weight), "bias": _array(bias - middle @ weight)}
    arrays = head | nest("encoder", {name: _array(each.half()) for name, each in trained.items()})
    return Tuned(encoder.name, lesson.encoder.checksum, arrays, str(like.device))


def _batches(pieces: list[list[str]], seed: int) -> Iterator[tuple[NDArray, list[str]]]:
    """Rows, and a piece of each one's text, without end."""
    rng, n_batches = np.random.default_rng(seed), -(-len(pieces) // _BATCH)
    while True:
        chosen, batches = [each[rng.integers(len(each))] for each in pieces], []
        for group in np.array_split(rng.permutation(len(pieces)), -(-n_batches // _SORTED_BATCHES)):
            by_length = group[np.argsort([len(chosen[row]) for row in group])]
            batches += np.array_split(by_length, -(-len(group) // _BATCH))
        for batch in rng.permutation(len(batches)):
            yield batches[batch], [chosen[row] for row in batches[batch]]


def _array(tensor: Tensor) -> NDArray:
    return tensor.detach().cpu().numpy()
