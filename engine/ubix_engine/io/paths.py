"""Access to input files, on disk or inside a zip archive."""

import io
import os
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from natsort import natsort_keygen, ns

from ubix_engine.errors import TruncatedFileError
from ubix_engine.io.zip_archive import ZipMember

type InputPath = Path | ZipMember

_MAX_NEIGHBOR_COUNT = 10_000
_get_natural_key = natsort_keygen(alg=ns.IGNORECASE)


class BoundedFile(io.BufferedReader):
    """A file whose reads are limited to its size, so that a damaged length field cannot exhaust the memory."""

    name = ""  # pydicom requires a name, which an in-memory file lacks.

    def __init__(self, path: InputPath) -> None:
        self._size = get_file_size(path)
        super().__init__(path.open("rb"))  # type: ignore[arg-type]

    def read(self, size: int | None = -1) -> bytes:
        return super().read(size and min(size, self._size))


def get_file_size(path: InputPath) -> int:
    """Return the uncompressed size in bytes."""
    return path.stat().st_size if isinstance(path, Path) else path.size


def read_head(path: InputPath, max_size: int) -> bytes:
    """Return up to ``max_size`` bytes from the start of ``path``."""
    if isinstance(path, ZipMember):
        return path.read_head(max_size)
    with path.open("rb") as file:
        return file.read(max_size)


def read_range(path: InputPath, offset: int, size: int) -> bytes:
    """Return exactly ``size`` bytes from ``offset``, or raise ``TruncatedFileError``."""
    with path.open("rb") as file:
        if min(offset, size) < 0 or offset + size > file.seek(0, os.SEEK_END):
            raise TruncatedFileError
        file.seek(offset)
        return file.read(size)


def list_neighbor_files(directory: InputPath) -> list[InputPath]:
    """Return the files of ``directory`` in name order, but only the first 10,000 entries of a larger one."""
    entries: Iterator[InputPath] = directory.iterdir()
    return sort_by_name(entry for entry in islice(entries, _MAX_NEIGHBOR_COUNT) if entry.is_file())


def index_siblings(path: InputPath) -> dict[str, InputPath]:
    """Return the entries of the directory of ``path``, keyed by case-folded name."""
    return {sibling.name.casefold(): sibling for sibling in path.parent.iterdir()}


def find_sibling(path: InputPath, *suffixes: str) -> InputPath | None:
    """Return the file named like ``path`` but with one of ``suffixes``, in lower or upper case."""
    candidates = (path.with_suffix(variant) for suffix in suffixes for variant in (suffix, suffix.upper()))
    return next((candidate for candidate in candidates if candidate.is_file()), None)


def get_disk_paths(paths: Iterable[InputPath]) -> tuple[Path, ...]:
    """Return the absolute path of each file, or of the archive that contains it, without duplicates."""
    return tuple(dict.fromkeys((path if isinstance(path, Path) else path.archive).absolute() for path in paths))


def sort_by_name(paths: Iterable[InputPath]) -> list[InputPath]:
    """Sort by file name, ignoring case, with numbers in numeric order."""
    return sorted(paths, key=lambda path: _get_natural_key(path.name))


def is_link(path: InputPath) -> bool:
    """Return whether ``path`` is a symbolic link or a Windows junction."""
    return isinstance(path, Path) and (path.is_symlink() or path.is_junction())
