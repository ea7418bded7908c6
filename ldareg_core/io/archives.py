"""Finds or downloads an archive, and reads its files in memory: nothing is ever extracted to disk."""

import os
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path, PurePosixPath

import platformdirs
import pooch

from ldareg_core.io.files import open_files


def data_folder() -> Path:
    """`LDAREG_DATA` if it is set, or else the folder that downloads go to."""
    return Path(os.environ.get("LDAREG_DATA") or _download_folder()).expanduser()


def _download_folder() -> Path:
    return platformdirs.user_cache_path("ldareg") / "data"


@dataclass(frozen=True)
class Archive:
    filename: str
    url: str | None
    sha256: str | None = None
    origin: str = ""  # where to get a file that has no address

    def path(self) -> Path:
        """The user's own copy as it is, or else a download, checked against its hash."""
        folder = data_folder()
        for candidate in [folder / self.filename, *sorted(folder.glob(f"*/{self.filename}"))]:
            if candidate.is_file():
                return candidate
        advice = (
            f"Get {self.url or self.origin} and save it as {folder / self.filename}, "
            "or set LDAREG_DATA to a folder that holds it."
        )
        if self.url is None:
            raise FileNotFoundError(f"{self.filename} was not found. {advice}")
        try:
            return Path(
                pooch.retrieve(self.url, self.sha256, self.filename, _download_folder(), progressbar=True)
            )
        except OSError as error:
            raise FileNotFoundError(f"{self.filename} could not be downloaded. {advice}") from error

    def files(self, pattern: str, encoding: str) -> list[tuple[PurePosixPath, str]]:
        """The name and text of each regular file that matches `pattern`, sorted by name."""
        with open_files(path := self.path()) as files:
            named = {file.name.removeprefix(f"{path}/"): file for file in files}
            found = {
                name: file.read_bytes().decode(encoding)
                for name, file in named.items()
                if fnmatch(name, pattern)
            }
        if not found:
            raise ValueError(f"{path} holds no file like {pattern}. Is it the right archive?")
        return [(PurePosixPath(name), found[name]) for name in sorted(found)]
