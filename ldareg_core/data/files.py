"""A user's file, folder or archive as a list of streams. Nothing is extracted to disk."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePath
from typing import IO, Any

from ldareg_core.storage import StrPath

_DECOMPRESSORS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_TAR = re.compile(r"\.(tar(\.(gz|bz2|xz))?|tgz)$", re.IGNORECASE)
_DAMAGE = (EOFError, gzip.BadGzipFile, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile, zlib.error)
# Hidden files, what macOS and Office leave behind, and a data set's papers.
_CLUTTER = re.compile(r"(^|/)(\.[^./]|__MACOSX|~\$|(readme|licen[cs]e)(\.\w+)?$)", re.IGNORECASE)


@dataclass(frozen=True)
class File:
    name: str
    open_raw: Callable[[], Any]

    @property
    def plain_name(self) -> PurePath:
        """In lower case, and without the suffix of its compression."""
        name = PurePath(self.name.lower())
        return name.with_suffix("") if name.suffix in _DECOMPRESSORS else name

    @property
    def suffix(self) -> str:
        return self.plain_name.suffix

    @contextmanager
    def binary(self) -> Iterator[IO[bytes]]:
        decompress = _DECOMPRESSORS.get(PurePath(self.name.lower()).suffix, lambda stream: stream)
        with _naming_damage(self.name), self.open_raw() as raw, decompress(raw) as stream:
            yield stream

    @contextmanager
    def text(self, encoding: str) -> Iterator[IO[str]]:
        """Lines end at CR or LF alone, and keep their ends."""
        try:
            codec = codecs.lookup(encoding).name
            "".encode(codec)  # hex and its like are codecs too
        except LookupError:
            raise ValueError(f"--encoding {encoding} is not a known encoding.") from None
        try:
            with self.binary() as stream:
                yield io.TextIOWrapper(stream, "utf-8-sig" if codec == "utf-8" else codec, newline="")
        except UnicodeError:
            raise ValueError(
                f"{self.name} is not {encoding} text. Name its encoding with --encoding or "
                "--corpus-encoding (encoding= in Python), such as cp1252 or utf-16."
            ) from None


@contextmanager
def open_files(source: StrPath) -> Iterator[list[File]]:
    """The file itself, or those in a folder or a zip or tar archive."""
    path = Path(source).expanduser()
    if not path.exists():
        raise FileNotFoundError(f"There is no file or folder {path}.")
    with _naming_damage(str(path)), ExitStack() as stack:
        members: list[tuple[str, Callable[[], Any]]]
        if path.is_dir():
            found = sorted(each for each in path.rglob("*") if each.is_file())
            members = [(each.relative_to(path).as_posix(), partial(each.open, "rb")) for each in found]
        elif path.suffix.lower() == ".zip":
            zipped = stack.enter_context(zipfile.ZipFile(path))
            members = [
                (name, partial(zipped.open, name)) for name in sorted(zipped.namelist()) if name[-1] != "/"
            ]
        elif _TAR.search(path.name):
            tar = stack.enter_context(tarfile.open(path))
            # In the archive's own order, since a compressed stream is slow to go back in.
            members = [(member.name, partial(tar.extractfile, member)) for member in tar if member.isfile()]
        elif path.is_file():
            yield [File(str(path), partial(path.open, "rb"))]
            return
        else:
            raise ValueError(f"{path} is a pipe or device, which cannot be read twice. Save it as a file.")
        yield [File(f"{path}/{name}", opener) for name, opener in members if not _CLUTTER.search(name)]


@contextmanager
def _naming_damage(name: str) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise ValueError(f"{name} is damaged or incomplete.") from error
