"""Writes results without losing anybody's work.

A file is replaced only if it is empty, or if the workbench wrote it and nobody has changed it since. To know
that, a hidden file beside it keeps the checksum of what was written.
"""

import hashlib
import json
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import BinaryIO

from ldareg_core.storage import is_read_only, replacing, write_atomically

CHECKSUMS = ".ldareg-checksums"
Content = bytes | Callable[[Path], object] | None  # the bytes; a function that saves them; or no such file


def check_replaceable(path: Path) -> None:
    """For one file that the user has named."""
    target = path.resolve()
    if _holds_work(target, _read(_checksums_of(target)).get(target.name)):
        raise FileExistsError(f"{_why_kept(path)}, so it is left alone. Choose another --output.")


@contextmanager
def replacing_own(path: Path) -> Iterator[BinaryIO]:
    with replacing(path) as file:
        yield file
        check_replaceable(path)  # now, since it may have been edited during the work
    target = path.resolve()
    _note(_checksums_of(target), target.name, _checksum(target))


class OutputFolder:
    """Where a run's files go. That is `base`, or its subfolder run-2, run-3, … if it holds somebody's work.

    An earlier run with an edited file thus stays whole, and no folder mixes the files of two runs.
    """

    def __init__(self, base: Path) -> None:
        self._spares = (base / f"run-{number}" for number in count(2))
        self.path = base
        self._earlier = self._times()
        self.make_room(())

    def make_room(self, names: Collection[str]) -> None:
        """Move on until neither these names nor the files that we wrote before hold anybody's work."""
        if work := self._first_work(names):
            while self._first_work(names):
                self.path = next(self._spares)
            self._earlier = self._times()
            warnings.warn(f"{_why_kept(work)}, so the new files go to {self.path}.", stacklevel=1)

    def write(self, files: Mapping[str, Content]) -> None:
        """Write the files in order. Those that are None are removed."""
        self.make_room(files)
        for name, content in files.items():
            path = self.path / name
            if content is None:
                path.unlink(missing_ok=True)
            elif isinstance(content, bytes):
                write_atomically(path, content)
            else:
                content(path)
            _note(self.path / CHECKSUMS, name, None if content is None else _checksum(path))

    def remove_earlier(self) -> None:
        """Remove the files of the folder's earlier run that have not been written again."""
        self.make_room(())
        self.write({name: None for name, time in self._times().items() if self._earlier.get(name) == time})

    def _first_work(self, names: Collection[str]) -> Path | None:
        known = _read(self.path / CHECKSUMS)
        paths = {self.path / name: known.get(name) for name in [*known, *names]}
        return next((path for path, checksum in paths.items() if _holds_work(path, checksum)), None)

    def _times(self) -> dict[str, int]:
        """When each of our files here was written."""
        paths = {name: self.path / name for name in _read(self.path / CHECKSUMS)}
        return {
            name: path.stat().st_mtime_ns
            for name, path in paths.items()
            if path.is_file() and path.resolve().is_relative_to(self.path.resolve())
        }


def _holds_work(path: Path, checksum: str | None) -> bool:
    if not path.is_file():
        return False
    return is_read_only(path) or (path.stat().st_size > 0 and (not checksum or checksum != _checksum(path)))


def _why_kept(path: Path) -> str:
    return f"{path} is read-only" if is_read_only(path) else f"{path} was edited, or not written by ldareg"


def _checksums_of(path: Path) -> Path:
    """Not the folder's own list, which a run clears out, and which commands side by side would fight over."""
    return path.with_name(f".{path.name[:200]}{CHECKSUMS}")


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _read(checksums: Path) -> dict[str, str]:
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads(checksums.read_bytes()))
    return {}


def _note(checksums: Path, name: str, checksum: str | None) -> None:
    noted = {key: value for key, value in (_read(checksums) | {name: checksum}).items() if value}
    write_atomically(checksums, json.dumps(noted, indent=0).encode())
