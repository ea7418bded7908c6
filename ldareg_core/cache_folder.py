"""Where work that can be done again is kept between runs."""

import atexit
import os
import shutil
import tempfile
import warnings
from pathlib import Path

import platformdirs

from ldareg_core.storage import can_write_in


def cache_folder() -> Path:
    """`LDAREG_CACHE`, or the user's cache folder. If that is read-only, one that goes with this process."""
    if not os.environ.get("LDAREG_CACHE"):
        usual = platformdirs.user_cache_path("ldareg") / "results"
        if can_write_in(usual):
            return usual
        warnings.warn(
            f"Cannot write in {usual}. To keep results between runs, set LDAREG_CACHE.", stacklevel=2
        )
        os.environ["LDAREG_CACHE"] = tempfile.mkdtemp(prefix="ldareg")  # so that workers share it
        atexit.register(shutil.rmtree, os.environ["LDAREG_CACHE"], ignore_errors=True)
    return Path(os.environ["LDAREG_CACHE"]).expanduser()
