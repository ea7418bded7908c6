"""The one clock, memory gauge and printer of all benchmarks."""

import resource
import statistics
import sys
import time

import pandas as pd


def median_seconds(function, repeats, calls=1):
    """The median over `repeats` of the mean time of `calls` calls, after one call to warm up."""
    function()
    return statistics.median(
        timed(lambda: [function() for _ in range(calls)])[1] / calls for _ in range(repeats)
    )


def timed(function, *arguments, **options):
    """The result, and the seconds that it took."""
    start = _now()
    return function(*arguments, **options), _now() - start


def peak_megabytes():
    """Of this process so far."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def report(rows):
    print(
        pd.DataFrame(rows).to_string(
            index=False, float_format=lambda x: f"{x:,.0f}" if x >= 100 else f"{x:.3g}"
        )
    )
    print(f"Peak memory: {peak_megabytes():,.0f} MB\n")


def _now():
    if (torch := sys.modules.get("torch")) and torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter()
