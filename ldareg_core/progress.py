"""The progress bar of every long job."""

import os
import sys
from typing import Any

from tqdm import tqdm

BATCH_VARIABLE = "LDAREG_BATCH"  # set in the kernels of `ldareg run`, whose stderr goes to the terminal


def progress_bar(*arguments: Any, **options: Any) -> tqdm:
    """A tqdm bar. Jupyter shows stderr in red, as if it were an error, so there the bar goes to stdout."""
    is_in_jupyter = type(sys.stdout).__module__.startswith("ipykernel") and BATCH_VARIABLE not in os.environ
    return tqdm(*arguments, file=sys.stdout if is_in_jupyter else sys.stderr, **options)
