"""`load`: opens whatever the workbench has saved."""

from typing import Any

from ldareg_core.storage import StrPath, read_model
from ldareg_core.text.tokenizer import TokenizerLike
from ldareg_core.topics.model import Topics


def load(path: StrPath, *, tokenizer: TokenizerLike | None = None, device: str = "auto") -> Any:
    """Open saved `Topics`, a classifier or a `DistilledLDA`. Nothing in the file is executed.

    A custom tokenizer is code, so it was not saved: pass it again.
    """
    kind, description, arrays = read_model(path)
    try:
        if kind == "topics":
            return Topics.from_state(description, arrays, tokenizer)
        if kind == "classifier":
            from ldareg_core.classifier import LDARegClassifier  # topics alone should not wait for torch

            return LDARegClassifier.from_state(description, arrays, tokenizer, device)
        if kind == "student":
            from ldareg_core.distill.estimator import DistilledLDA

            return DistilledLDA.from_state(description, arrays, tokenizer, device)
    except (KeyError, TypeError, RuntimeError) as error:
        raise ValueError(f"{path} is damaged: its description does not match its arrays.") from error
    raise ValueError(f"{path} holds a {kind!r}, which this release cannot open. Upgrade LDA-Reg Workbench.")
