"""Optovue's raw export: an .OCT file of float32 A-scans, deepest sample first, and a .txt file with its size."""

import re
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ubix_engine.errors import DamagedFileError, TruncatedFileError, UnsupportedFormatError
from ubix_engine.io.metadata import UNVERIFIED_FORMAT_NOTE, parse_laterality, parse_pattern_name
from ubix_engine.io.normalization import StoredArray, create_normalized_series
from ubix_engine.io.paths import InputPath, find_sibling, get_disk_paths, get_file_size, read_head, read_range
from ubix_engine.io.series import Series
from ubix_engine.io.stacking import stack_bscans, validate_shape
from ubix_engine.scan.volume import ScanInfo

_MAX_DESCRIPTION_BYTES = 2**16
_SHAPE_KEYS = ("XY Scan Usage", "OCT Window Height", "XY Scan Length")  # B-scans, rows, A-scans
_SURPLUS_FRAMES_NOTE = "The file contains further frames after this scan, which were skipped."


def list_file(path: InputPath) -> list[Series]:
    """List the first scan in the .OCT file at ``path``."""
    if not (description_path := find_sibling(path, ".txt")):
        raise UnsupportedFormatError(
            "An Optovue .OCT file needs the .txt file of the same name, which is not in its directory. "
            "Another vendor's .oct file is not supported: export the scan as DICOM or as greyscale images."
        )
    description = read_head(description_path, _MAX_DESCRIPTION_BYTES).decode("cp1252", errors="replace")
    bscan_count, row_count, column_count = (_get_dimension(description, key) for key in _SHAPE_KEYS)
    shape = (bscan_count, row_count, column_count)
    validate_shape(*shape)
    surplus_byte_count = get_file_size(path) - 4 * bscan_count * row_count * column_count
    if surplus_byte_count < 0:
        raise TruncatedFileError
    info = ScanInfo(
        files=get_disk_paths([path, description_path]),
        format="Optovue .OCT",
        laterality=parse_laterality(_get_value(description, "Eye Scanned")),
        scanner="Optovue",
        pattern=parse_pattern_name(path.stem),
        notes=(UNVERIFIED_FORMAT_NOTE, *([_SURPLUS_FRAMES_NOTE] if surplus_byte_count else [])),
    )
    decode = partial(stack_bscans, shape, partial(_decode_bscan, path, row_count, column_count))
    return [create_normalized_series(info, StoredArray(shape, decode, has_frames=True))]


def _decode_bscan(path: InputPath, row_count: int, column_count: int, index: int) -> NDArray[Any]:
    byte_count = 4 * row_count * column_count
    values = np.frombuffer(read_range(path, index * byte_count, byte_count), "<f4")
    return values.reshape(column_count, row_count).T[::-1]


def _get_value(description: str, key: str) -> str:
    """Return the first value of ``key``. Later ones describe other scans of the same capture."""
    match = re.search(rf"{key}[ \t]*=[ \t]*(\w+)", description, re.IGNORECASE | re.ASCII)
    return match[1] if match else ""


def _get_dimension(description: str, key: str) -> int:
    if not re.fullmatch(r"\d{1,9}", value := _get_value(description, key)):
        raise DamagedFileError(f'The .txt file of this Optovue scan has no "{key}".')
    return int(value)
