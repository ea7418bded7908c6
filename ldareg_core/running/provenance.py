"""What a result depends on: library versions, the package's source and the data files."""

import hashlib
import platform
from pathlib import Path
from typing import Any

from ldareg_core import __version__
from ldareg_core.data.datasets import dataset_path
from ldareg_core.studies.cache import code_fingerprint, library_versions


def versions() -> dict[str, Any]:
    package = Path(__file__).parents[1]
    modules = sorted(
        ".".join(path.relative_to(package.parent).with_suffix("").parts) for path in package.rglob("*.py")
    )
    source = code_fingerprint(*modules)
    return {
        "python": platform.python_version(),
        "ldareg": __version__,
        "ldareg_source": source,
    } | library_versions()


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def dataset_hash(name: str) -> str:
    return file_hash(dataset_path(name))
