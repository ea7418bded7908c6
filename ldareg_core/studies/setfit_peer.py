"""SetFit (Tunstall et al. 2022), which tunes an encoder on pairs of labelled texts."""

import tempfile
import time
from typing import Any

import pandas as pd
import torch
from numpy.typing import NDArray

from ldareg_core.running.cache import cached

_ITERATIONS = 10  # pairs for each text: this many of the same label, and as many of another


@cached
def setfit_vectors(
    encoder: str, texts: list[str], labels: list[Any], others: list[str], seed: int, in_half: bool
) -> tuple[NDArray, float]:
    """The tuned encoder's vectors of `texts` and then of `others`, and the seconds that tuning took.

    `in_half` computes in bfloat16, as our own encoder does where the processor can.
    """
    from setfit import SetFitModel, Trainer, TrainingArguments

    model, start = SetFitModel.from_pretrained(encoder, device="cpu"), time.perf_counter()
    with tempfile.TemporaryDirectory() as folder, torch.autocast("cpu", enabled=in_half, cache_enabled=False):
        arguments = TrainingArguments(
            folder, num_iterations=_ITERATIONS, seed=seed, save_strategy="no", report_to="none"
        )
        arguments.show_progress_bar = False
        codes = pd.factorize(pd.Series(labels))[0].tolist()
        Trainer(model, arguments).train_embeddings(texts, codes, args=arguments)
        seconds = time.perf_counter() - start
        return model.model_body.encode([*texts, *others], convert_to_tensor=True).float().numpy(), seconds
