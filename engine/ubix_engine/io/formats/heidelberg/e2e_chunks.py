"""The container format of an .e2e file: checksummed chunks, indexed by a linked list of directories."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import construct as c
import numpy as np
from numpy.typing import NDArray

from ubix_engine.errors import DamagedFileError, TruncatedFileError
from ubix_engine.io.paths import InputPath, get_file_size, read_range

_MULTI_VOLUME_SIGNATURE, _MULTI_VOLUME_HEADER_BYTES = b"E2EMultipleVolumeFile", 64
_FILE_HEADER_BYTES = 36
_DIRECTORY_HEADER = c.Struct(
    "signature" / c.Bytes(12),
    c.Padding(24),
    "entry_count" / c.Int32ul,
    "current_offset" / c.Int32ul,
    "previous_offset" / c.Int32ul,
    c.Padding(4),
)
# A NumPy record type, because a file has tens of thousands of entries.
_DIRECTORY_ENTRY = np.dtype(
    [(name, "<u4") for name in ("entry_offset", "offset", "size", "reserved")]
    + [(name, "<i4") for name in ("patient", "study", "series", "slice")]
    + [("subindex", "<i2"), ("unchecked", "<u2"), ("type", "<u4"), ("checksum", "<u4")]
)
_CHUNK_HEADER = c.Struct(
    c.Padding(12), "payload_checksum" / c.Int32ul, "entry_offset" / c.Int32ul, c.Padding(36), "checksum" / c.Int32ul
)
# Each checksum is a 32-bit sum that starts at one of these constants.
_ENTRY_CHECKSUM_SEED, _HEADER_CHECKSUM_SEED, _PAYLOAD_CHECKSUM_SEED = 0x87654321, 0x8765431C, 0x12435687
_MAX_INLINE_BYTES = 4  # A payload this small may be stored in the directory entry, in place of its offset.


class Chunk(NamedTuple):
    """The payload at ``offset``. ``key`` is the database ID of its (patient, study, series)."""

    offset: int
    size: int
    key: tuple[int, ...]
    bscan_index: int
    type: int
    is_entry_intact: bool


class Payload(NamedTuple):
    data: bytes
    is_intact: bool


def iterate_chunks(path: InputPath, chunk_types: Collection[int]) -> Iterator[Chunk]:
    """Yield the chunks of ``chunk_types``, from the last directory to the first."""
    has_prefix = read_range(path, 0, len(_MULTI_VOLUME_SIGNATURE)) == _MULTI_VOLUME_SIGNATURE
    base_offset, header_size = _MULTI_VOLUME_HEADER_BYTES if has_prefix else 0, _DIRECTORY_HEADER.sizeof()
    offset = _DIRECTORY_HEADER.parse(read_range(path, base_offset + _FILE_HEADER_BYTES, header_size)).current_offset
    file_size, visited_offsets = get_file_size(path), set()
    while offset and offset not in visited_offsets:
        visited_offsets.add(offset)
        directory = _DIRECTORY_HEADER.parse(read_range(path, base_offset + offset, header_size))
        if not directory.signature.startswith(b"MDbDir"):
            raise DamagedFileError("The E2E file's directory is damaged.")
        table = read_range(path, base_offset + offset + header_size, directory.entry_count * _DIRECTORY_ENTRY.itemsize)
        entries = np.frombuffer(table, _DIRECTORY_ENTRY)
        entries = entries[np.isin(entries["type"], list(chunk_types)) & (entries["offset"] > 0)]
        fields = entries[["offset", "size", "patient", "study", "series", "slice", "type"]].tolist()
        for (chunk_offset, size, *key, slice_id, chunk_type), is_intact in zip(
            fields, _verify_entries(entries), strict=True
        ):
            payload_offset = base_offset + chunk_offset + _CHUNK_HEADER.sizeof()
            if payload_offset + size <= file_size:
                yield Chunk(payload_offset, size, tuple(key), slice_id // 2, chunk_type, is_intact)
            elif size > _MAX_INLINE_BYTES:
                raise TruncatedFileError
        offset = directory.previous_offset


def read_payload(path: InputPath, chunk: Chunk) -> Payload:
    """Read ``chunk`` and verify its checksums. Converters leave them at zero, which counts as intact."""
    header_size = _CHUNK_HEADER.sizeof()
    content = read_range(path, chunk.offset - header_size, header_size + chunk.size)
    header, data = _CHUNK_HEADER.parse(content[:header_size]), content[header_size:]
    byte_sum = int(np.frombuffer(data, np.uint8).sum(dtype=np.uint32))
    is_payload_intact = header.payload_checksum in (0, (_PAYLOAD_CHECKSUM_SEED + byte_sum) % 2**32)
    is_header_intact = header.checksum in (0, (_HEADER_CHECKSUM_SEED + header.entry_offset) % 2**32)
    return Payload(data, chunk.is_entry_intact and is_header_intact and is_payload_intact)


def _verify_entries(entries: NDArray[np.void]) -> list[bool]:
    """If most ``entries`` fail their checksum, their writer does not maintain it, and all count as intact."""
    names = [name for name in _DIRECTORY_ENTRY.fields or () if name not in ("unchecked", "checksum")]
    sums = np.sum([entries[name].astype(np.int64) for name in names], axis=0)
    is_intact = (_ENTRY_CHECKSUM_SEED + sums) % 2**32 == entries["checksum"]
    return list((is_intact | (2 * is_intact.sum() <= len(entries))).tolist())
