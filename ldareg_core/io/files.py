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
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path, PurePath
from typing import IO, Any, cast

from ldareg_core.storage import StrPath

_DECOMPRESSORS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_ARCHIVE = re.compile(r"\.(tar(\.(gz|bz2|xz))?|tgz|zip)$", re.IGNORECASE)
_KEPT = 2**26  # bytes
_DAMAGE = (EOFError, gzip.BadGzipFile, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile, zlib.error)
# Hidden files, what macOS and Office leave behind, a data set's papers, and PubMed's and PMC's lists.
_CLUTTER = re.compile(
    r"(^|/)(\.[^./]|__MACOSX|~\$|(readme|licen[cs]e)(\.\w+)?$)|(\.md5|[._]file_?list\.\w+)$", re.IGNORECASE
)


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

    @property
    def is_archive(self) -> bool:
        return bool(_ARCHIVE.search(self.name))

    @contextmanager
    def binary(self) -> Iterator[IO[bytes]]:
        decompress = _DECOMPRESSORS.get(PurePath(self.name.lower()).suffix, lambda stream: stream)
        with _naming_damage(self.name), self.open_raw() as raw, decompress(raw) as stream:
            yield stream

    def read_bytes(self) -> bytes:
        with self.binary() as stream:
            return stream.read()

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
    file = File(str(path), partial(path.open, "rb"))
    if path.is_dir():
        found = sorted(each for each in path.rglob("*") if each.is_file())
        yield _files(
            str(path), [(each.relative_to(path).as_posix(), partial(each.open, "rb")) for each in found]
        )
    elif not path.is_file():
        raise ValueError(f"{path} is a pipe or device, which cannot be read twice. Save it as a file.")
    elif file.is_archive:
        with open_archive(file) as members:
            yield members
    else:
        yield [file]


@contextmanager
def open_archive(file: File) -> Iterator[list[File]]:
    with _naming_damage(file.name), file.open_raw() as raw:
        if file.name.lower().endswith(".zip"):
            with zipfile.ZipFile(raw) as zipped:
                names = sorted(name for name in zipped.namelist() if name[-1] != "/")
                yield _files(file.name, [(name, partial(zipped.open, name)) for name in names])
        else:
            with tarfile.open(fileobj=raw) as tar:
                # In the archive's own order, since a compressed stream is slow to go back in.
                members = [member for member in tar if member.isfile()]
                last_read = lru_cache(maxsize=1)(
                    lambda member: cast(IO[bytes], tar.extractfile(member)).read()
                )

                def open_member(member: tarfile.TarInfo) -> Any:
                    """A table is opened several times, which must not go back in that stream."""
                    return tar.extractfile(member) if member.size > _KEPT else io.BytesIO(last_read(member))

                yield _files(file.name, [(each.name, partial(open_member, each)) for each in members])


def _files(parent: str, members: Sequence[tuple[str, Callable[[], Any]]]) -> list[File]:
    return [File(f"{parent}/{name}", opener) for name, opener in members if not _CLUTTER.search(name)]


@contextmanager
def _naming_damage(name: str) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise ValueError(f"{name} is damaged or incomplete.") from error
