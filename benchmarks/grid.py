"""A grid of 40 runs (5 seeds × 8 λ) as one batched model, against 40 runs one after another.

python benchmarks/grid.py [--device cuda]
"""

import argparse
import itertools

from step import N_STEPS, SHAPES, Problem
from timing import median_seconds, report

from ldareg_core.priors.grid import GridTrainer

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    problem = Problem(SHAPES["reference"], "mlp", parser.parse_args().device)
    runs = [problem.trainer(50, 10.0**-power, seed) for seed, power in itertools.product(range(5), range(8))]
    seconds = {
        "EmbeddingBag loop, no prior, × 40": median_seconds(problem.stock().run, 5) / N_STEPS * len(runs),
        "ours, one run, × 40": median_seconds(problem.ours(50).run, 5) / N_STEPS * len(runs),
        "ours, batched": median_seconds(GridTrainer(runs).run_epoch, 1) / N_STEPS,
    }
    eager = next(iter(seconds.values()))
    report(
        [
            {"form": form, "ms per step of all runs": 1000 * each, "ratio": eager / each}
            for form, each in seconds.items()
        ]
    )
