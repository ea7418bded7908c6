"""`load`: opens whatever the workbench has saved."""

from typing import Any

from ldareg_core.storage import StrPath, read_model
from ldareg_core.text.tokenizer import TokenizerLike
from ldareg_core.topics.model import Topics


def load(path: StrPath, *, tokenizer: TokenizerLike | None = None, device: str = "auto") -> Any:
    """Open saved `Topics`, a classifier, a regressor or a `DistilledLDA`. Nothing in the file is executed.

    A custom tokenizer is code, so it was not saved: pass it again.
    """
    kind, description, arrays = read_model(path)
    if kind == "topics":
        return _restore(path, Topics, description, arrays, tokenizer)
    if kind == "classifier":
        from ldareg_core.classifier import LDARegClassifier  # topics alone should not wait for torch

        return _restore(path, LDARegClassifier, description, arrays, tokenizer).set_params(device=device)
    if kind == "regressor":
        from ldareg_core.regressor import LDARegRegressor

        return _restore(path, LDARegRegressor, description, arrays, tokenizer).set_params(device=device)
    if kind == "student":
        from ldareg_core.distill.estimator import DistilledLDA

        return _restore(path, DistilledLDA, description, arrays, tokenizer).set_params(device=device)
    raise ValueError(f"{path} holds a {kind!r}, which this release cannot open. Upgrade LDA-Reg Workbench.")


def _restore(path: StrPath, kind: Any, *state: Any) -> Any:
    """On the CPU, so that an error here is the file's and not a device's."""
    try:
        return kind.from_state(*state)
    except (KeyError, TypeError, RuntimeError) as error:
        raise ValueError(f"{path} is damaged: its description does not match its arrays.") from error
