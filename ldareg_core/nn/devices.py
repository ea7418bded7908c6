"""Where torch computes, and under which of its settings."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import torch

from ldareg_core.threads import sharing_cores


def resolve_device(device: str | torch.device) -> torch.device:
    """Where a network will be. "auto" is CUDA if there is one, and otherwise the CPU."""
    if device == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        resolved = torch.device(device)
    except RuntimeError:
        raise ValueError(f"Unknown device {device!r}. Use 'auto', 'cpu', 'cuda' or 'cuda:1'.") from None
    if resolved.type in ("cuda", "mps", "xpu") and not getattr(torch, resolved.type).is_available():
        raise ValueError(f"device={device!r} needs a GPU, and torch finds none. Use device='auto'.")
    return resolved


@contextmanager
def plain_torch() -> Iterator[None]:
    """Sets aside the caller's autocast, inference mode and default device, which would upset our work."""
    with (
        sharing_cores(),
        torch.inference_mode(False),
        torch.autocast("cpu", enabled=False),
        torch.autocast("cuda", enabled=False),
        # Only if it is needed, since it slows every call of torch.
        nullcontext() if torch.get_default_device().type == "cpu" else torch.device("cpu"),
    ):
        yield


@contextmanager
def without_denormals() -> Iterator[None]:
    """Adam's moments decay into denormal numbers, which many processors handle very slowly."""
    was_flushing = float(torch.tensor(1e-30) * 1e-10) == 0
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(was_flushing)
