"""Keeps the numerical libraries off the cores that other programs are using.

Their threads spin while they wait for each other. If one of them has to share its core, each of a fit's many
small operations waits for the scheduler, and the fit takes tens of times as long.
"""

import functools
import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import psutil
import torch
from threadpoolctl import ThreadpoolController

_WINDOW = 0.1  # seconds over which the load is measured; the system counts it in hundredths
_STALE = 1.0  # seconds after which a measurement says nothing about the present
_SLACK = 0.3  # of a core, which other programs may use before it counts as taken
_TORCH = os.path.realpath(torch.__path__[0]) + os.sep

_this_thread = threading.local()
_lending = threading.Lock()  # or an overlapping call would take lent threads for the caller's setting


@contextmanager
def sharing_cores() -> Iterator[None]:
    """Give torch the idle cores, and other libraries one thread. The caller's settings come back after."""
    if getattr(_this_thread, "limit", None):
        yield
        return
    _this_thread.limit = limit = torch.get_num_threads()
    try:
        with _lending:
            one_thread = _threaded_libraries().limit(limits=1)
        with one_thread:
            follow_load()
            yield
    finally:
        _this_thread.limit = None
        _set_torch_threads(limit)


def follow_load() -> None:
    """Call between the steps of a long loop, inside `sharing_cores`. The caller's setting is the limit."""
    if (getattr(_this_thread, "limit", None) or 1) > 1:
        _set_torch_threads(min(_this_thread.limit, _load.idle_cores()))


def _set_torch_threads(n_threads: int) -> None:
    if n_threads != torch.get_num_threads():  # setting it empties torch's cache of kernels
        torch.set_num_threads(n_threads)


class _Load:
    def __init__(self) -> None:
        self._at, self._spare, self._idle_cores = -_STALE, 0.0, 1

    def idle_cores(self) -> int:
        """How many cores other programs have lately left free; 1 until that is known."""
        now = time.monotonic()
        if (elapsed := now - self._at) >= _WINDOW:
            spare = _spare_seconds()
            cores = int((spare - self._spare) / elapsed + _SLACK) if elapsed < _STALE else 1
            self._at, self._spare, self._idle_cores = now, spare, max(cores, 1)
        return self._idle_cores


def _spare_seconds() -> float:
    """The time that this process's cores have so far been idle, or working for it."""
    process, cores = psutil.Process(), psutil.cpu_times(percpu=True)
    allowed = set(process.cpu_affinity() if hasattr(process, "cpu_affinity") else range(len(cores)))
    idle = sum(core.idle + getattr(core, "iowait", 0) for n, core in enumerate(cores) if n in allowed)
    return idle + time.process_time()


def _threaded_libraries() -> ThreadpoolController:
    """Other than torch's. One at a single thread is left alone, since an overlapping call may own it."""
    found = _libraries(len(sys.modules))
    threaded = [each.filepath for each in found.lib_controllers if (each.num_threads or 1) > 1]
    return found.select(filepath=[path for path in threaded if not path.startswith(_TORCH)])


@functools.lru_cache(maxsize=1)
def _libraries(n_modules: int) -> ThreadpoolController:
    """Finding them is slow, and only an import can add one."""
    return ThreadpoolController()


_load = _Load()
