"""Refuses a job that cannot fit in memory, before it starts."""

from contextlib import suppress
from pathlib import Path

import psutil

_ALWAYS_FITS = 2**27
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def check_memory(n_bytes: float, job: str, advice: str) -> None:
    if n_bytes > _ALWAYS_FITS and n_bytes > (free := available_bytes()):
        raise MemoryError(
            f"{job} needs about {n_bytes / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB are free. {advice}"
        )


def available_bytes() -> int:
    free = psutil.virtual_memory().available
    with suppress(OSError, ValueError):  # psutil sees the host, not the container
        free = min(free, int(_CONTAINER_LIMIT.read_text()) - psutil.Process().memory_info().rss)
    return free
