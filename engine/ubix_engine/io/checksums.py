"""Verification of compressed streams, whose checksums SimpleITK does not check."""

import zlib
from typing import BinaryIO

from ubix_engine.errors import ChecksumError, DamagedFileError, TruncatedFileError

GZIP_SIGNATURE = b"\x1f\x8b\x08"
_GZIP_OR_ZLIB_HEADER = 32 + zlib.MAX_WBITS
_BLOCK_BYTES = 2**16  # Deflate expands a block at most 1,032 times, which bounds the memory use.


def verify_deflate_stream(file: BinaryIO, max_length: int) -> int:
    """Decompress the gzip or zlib stream at the current position of ``file``, and return its decompressed length.

    Raise ``DamagedFileError`` if the stream is truncated, fails its checksum, or is longer than ``max_length``.
    """
    decompressor, length = zlib.decompressobj(_GZIP_OR_ZLIB_HEADER), 0
    block = file.read(_BLOCK_BYTES)
    while block:
        try:
            length += len(decompressor.decompress(block))
        except zlib.error as error:
            raise ChecksumError from error
        if length > max_length:
            raise DamagedFileError("The file is damaged: it contains far more data than its header declares.")
        block = decompressor.unused_data + file.read(_BLOCK_BYTES - len(decompressor.unused_data))
        if decompressor.eof:
            if not block.startswith(GZIP_SIGNATURE):  # A gzip file can consist of several members.
                return length
            decompressor = zlib.decompressobj(_GZIP_OR_ZLIB_HEADER)
    raise TruncatedFileError
