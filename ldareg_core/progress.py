"""Progress bars, and whether somebody is watching the notebook."""

import os
import sys
from typing import Any

from tqdm import tqdm

OUTPUT_VARIABLE = "LDAREG_OUTPUT"  # `ldareg run` sets it for its kernels, whose stderr goes to the terminal


def is_live() -> bool:
    """False under `ldareg run`."""
    return OUTPUT_VARIABLE not in os.environ


def progress_bar(*arguments: Any, **options: Any) -> tqdm:
    """A tqdm bar. Jupyter shows stderr in red, as if it were an error, so there the bar goes to stdout."""
    is_in_jupyter = type(sys.stdout).__module__.startswith("ipykernel") and is_live()
    return tqdm(*arguments, file=sys.stdout if is_in_jupyter else sys.stderr, **options)
