"""Reading of files inside a zip archive, in memory and without extracting them to disk."""

import io
import os
import threading
from collections import defaultdict
from collections.abc import Buffer, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import BinaryIO, Literal
from zipfile import ZIP_BZIP2, ZIP_DEFLATED, ZIP_LZMA, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

from ubix_engine.errors import ChecksumError, ReadError, SizeLimitError, UnsupportedFormatError
from ubix_engine.io.error_translation import translate_parser_errors

MAX_ARCHIVE_BYTES = 2**32
_MAX_COMPRESSION_RATIO = 200  # Speckle compresses a few times at best.
_RATIO_EXEMPT_BYTES = 2**26
_MIN_CACHED_BYTES = 2**22
_ENCRYPTED_FLAG = 1
_ROOT = PurePosixPath()
_decompression_lock = threading.Lock()


@dataclass(frozen=True)
class ZipMember:
    """A file or directory in a zip archive, with the part of the ``Path`` interface that the readers use."""

    archive: Path
    member_path: PurePosixPath = _ROOT

    @property
    def name(self) -> str:
        return self.member_path.name

    @property
    def stem(self) -> str:
        return self.member_path.stem

    @property
    def suffix(self) -> str:
        return self.member_path.suffix

    @property
    def parent(self) -> ZipMember:
        return ZipMember(self.archive, self.member_path.parent)

    @property
    def size(self) -> int:
        """The uncompressed size in bytes."""
        return _get_entry(self).file_size

    def with_suffix(self, suffix: str) -> ZipMember:
        return ZipMember(self.archive, self.member_path.with_suffix(suffix))

    def is_file(self) -> bool:
        return self.member_path in _get_archive_index(self.archive).files

    def is_dir(self) -> bool:
        return self.member_path in _get_archive_index(self.archive).directories

    def iterdir(self) -> Iterator[ZipMember]:
        return (
            ZipMember(self.archive, path) for path in _get_archive_index(self.archive).directories[self.member_path]
        )

    def open(self, mode: Literal["rb"]) -> BinaryIO:
        """Decompress the member. The last large one is cached, as readers open a volume once per B-scan."""
        if self.size < _MIN_CACHED_BYTES:
            return io.BytesIO(_decompress_member(self))
        with _decompression_lock:
            return io.BytesIO(_decompress_member_cached(self))

    def read_head(self, max_size: int) -> bytes:
        """Decompress up to ``max_size`` bytes. The checksum is verified if that reaches the end of the member."""
        with translate_parser_errors(), _get_archive_index(self.archive).zip_file.open(_get_entry(self)) as file:
            try:
                return file.read(max_size)
            except BadZipFile as error:
                raise ChecksumError from error


@contextmanager
def clear_archive_cache_on_exit() -> Iterator[None]:
    """Free the archive indexes and the decompressed member that the block cached."""
    try:
        yield
    finally:
        _decompress_member_cached.cache_clear()
        _get_archive_index.cache_clear()


class _ReopeningFile(io.RawIOBase):
    """A file that is open only during each read, so that a cached archive is never locked on Windows."""

    def __init__(self, path: Path) -> None:
        self._path, self._size, self._offset = path, path.stat().st_size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        offset += {os.SEEK_SET: 0, os.SEEK_CUR: self._offset, os.SEEK_END: self._size}[whence]
        if offset < 0:
            raise OSError(f"offset must not be negative; got {offset}")
        self._offset = offset
        return offset

    def readinto(self, buffer: Buffer) -> int:
        with self._path.open("rb") as file:
            file.seek(min(self._offset, self._size))
            byte_count = file.readinto(buffer)
        self._offset += byte_count
        return byte_count


@dataclass(frozen=True)
class _ArchiveIndex:
    zip_file: ZipFile
    files: dict[PurePosixPath, ZipInfo]
    directories: dict[PurePosixPath, set[PurePosixPath]]


@lru_cache(maxsize=4)
def _get_archive_index(archive: Path) -> _ArchiveIndex:
    with translate_parser_errors():
        zip_file = ZipFile(_ReopeningFile(archive))
    entries = [entry for entry in zip_file.infolist() if entry.filename and not entry.is_dir()]
    if any(entry.flag_bits & _ENCRYPTED_FLAG for entry in entries):
        raise UnsupportedFormatError(
            "This zip archive is encrypted. Extract it with its password, and open the result."
        )
    if any(entry.compress_type not in (ZIP_STORED, ZIP_DEFLATED, ZIP_BZIP2, ZIP_LZMA) for entry in entries):
        raise UnsupportedFormatError(
            "This zip archive's compression is not supported. Extract it, and open the result."
        )
    if sum(entry.file_size for entry in entries) > MAX_ARCHIVE_BYTES:
        raise SizeLimitError(
            f"The zip archive is too large: the limit is {MAX_ARCHIVE_BYTES // 2**30} GB uncompressed."
        )
    files = {PurePosixPath(entry.filename.replace("\\", "/").lstrip("/")): entry for entry in entries}
    directories = defaultdict(set, {_ROOT: set[PurePosixPath]()})
    for path in files:
        for child in (path, *path.parents)[:-1]:
            directories[child.parent].add(child)
    return _ArchiveIndex(zip_file, files, dict(directories))


def _get_entry(member: ZipMember) -> ZipInfo:
    if not member.is_file():
        raise ReadError("The zip archive no longer contains this scan.")
    return _get_archive_index(member.archive).files[member.member_path]


def _decompress_member(member: ZipMember) -> bytes:
    entry = _get_entry(member)
    if entry.file_size > _RATIO_EXEMPT_BYTES + _MAX_COMPRESSION_RATIO * entry.compress_size:
        raise SizeLimitError(f"A file in the zip archive is too large: it expands over {_MAX_COMPRESSION_RATIO} times.")
    return member.read_head(entry.file_size)


_decompress_member_cached = lru_cache(maxsize=1)(_decompress_member)
