"""A disk cache keyed by a function's arguments and by all the code that it can reach."""

import functools
import hashlib
import inspect
import pickle
import platform
from collections.abc import Callable
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import joblib
from filelock import FileLock

from ldareg_core import __version__
from ldareg_core.cache_folder import cache_folder
from ldareg_core.io.clinical.records import records_path
from ldareg_core.io.datasets import DATASETS, dataset_path
from ldareg_core.running.fingerprints import code_fingerprint, fingerprint, package_fingerprint
from ldareg_core.storage import write_atomically

LIBRARIES = ("duckdb", "gensim", "numba", "numpy", "scikit-learn", "scipy", "tomotopy", "torch")


def cached[**P, R](function: Callable[P, R], *, ignore: tuple[str, ...] = ()) -> Callable[P, R]:
    """Compute once for each value of the arguments, even where several processes ask at the same time."""
    signature = inspect.signature(function)
    # Now, while the files still hold the code that was imported.
    code = code_fingerprint(function.__module__)
    if not function.__module__.startswith("ldareg_core."):
        code = fingerprint(function), package_fingerprint()

    @functools.wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> R:
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        values = {name: _key_of(value) for name, value in bound.arguments.items() if name not in ignore}
        key = joblib.hash([values, code, library_versions()])
        path = cache_folder() / function.__name__ / f"{key}.pickle"
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):
            if path.is_file():
                return pickle.loads(path.read_bytes())
            result = function(*args, **kwargs)
            write_atomically(path, pickle.dumps(result))
            return result

    return wrapper


def _key_of(value: Any) -> Any:
    if (
        isinstance(value, list | tuple) and value and isinstance(value[0], tuple)
    ):  # such as pairs of arm and seed
        return [[_key_of(part) for part in each] for each in value]
    return getattr(value, "cache_key", value)


def dataset_hash(name: str) -> str:
    """Of a named data set, or of the file or folder at a path."""
    path = dataset_path(name) if name in DATASETS else records_path(name)
    if not path.is_dir():
        return file_hash(path)
    # Reading all of MIMIC or PubMed would take minutes.
    files = sorted((str(each.relative_to(path)), each.stat()) for each in path.rglob("*") if each.is_file())
    return joblib.hash([(name, status.st_size, status.st_mtime_ns) for name, status in files])


def file_hash(path: Path) -> str:
    status = path.stat()
    return _sha256(path.resolve(), status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@functools.cache
def _sha256(path: Path, *version: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@functools.cache
def library_versions() -> dict[str, str]:
    return {name: metadata.version(name) for name in LIBRARIES if name != "gensim" or find_spec(name)}


def versions() -> dict[str, Any]:
    """For a run's record."""
    own = {"python": platform.python_version(), "ldareg": __version__, "ldareg_source": package_fingerprint()}
    return own | library_versions()
