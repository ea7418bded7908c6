"""`python -m ldareg_core.install_gensim` builds gensim for this Python. It needs a C++ compiler.

gensim 4.4.0 has no wheel for Python 3.14, and the generated C in its source archive is too old to compile.
Its wheels hold the same files from a newer Cython, so we build the archive with those.
"""

import subprocess
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path

_RELEASE = "gensim==4.4.0"
_ANY_WHEEL = ["--only-binary=gensim", "--python-version=3.13", "--platform=manylinux_2_28_x86_64"]


def install(folder: Path) -> None:
    for kind in (["--no-binary=gensim"], _ANY_WHEEL):
        _pip("download", "--no-deps", "--dest", folder, *kind, _RELEASE)
    with tarfile.open(next(folder.glob("*.tar.gz"))) as archive:
        archive.extractall(folder / "source", filter="data")
    [source] = (folder / "source").iterdir()
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(source, [name for name in wheel.namelist() if name.endswith((".c", ".cpp"))])
    _pip("install", source)


def _pip(*arguments: object) -> None:
    subprocess.run([sys.executable, "-m", "pip", "--quiet", *map(str, arguments)], check=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        install(Path(scratch))
