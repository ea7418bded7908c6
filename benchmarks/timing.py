"""The one clock of all benchmarks."""

import statistics
import time

import torch


def median_seconds(function, repeats, calls=1):
    """The median over `repeats` of the mean time of `calls` calls, after one call to warm up."""
    function()
    times = []
    for _ in range(repeats):
        start = _now()
        for _ in range(calls):
            function()
        times.append((_now() - start) / calls)
    return statistics.median(times)


def _now():
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter()
