"""NumPy's .npy: one array, with no axis metadata. An .npz file is read as a zip archive of them."""

import math
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from ubix_engine.errors import NoScanError, TruncatedFileError, UnsupportedFormatError
from ubix_engine.io.channels import CHANNEL_COUNTS, drop_channel_axis, extract_single_color_bscan, sample_slices
from ubix_engine.io.error_translation import translate_parser_errors
from ubix_engine.io.grayscale import convert_to_uint8
from ubix_engine.io.metadata import UNVERIFIED_FORMAT_NOTE
from ubix_engine.io.normalization import StoredArray, create_normalized_series
from ubix_engine.io.paths import InputPath, get_disk_paths, get_file_size
from ubix_engine.io.series import DecodedScan, Series
from ubix_engine.io.stacking import MULTIPLE_VOLUMES_MESSAGE, validate_shape
from ubix_engine.scan.volume import ScanInfo

_MIN_IMAGE_SIDE = 16  # A narrower array is a table.


def list_file(path: InputPath) -> list[Series]:
    """List the array in the .npy file at ``path``. Pickled objects are never loaded."""
    with path.open("rb") as file, translate_parser_errors():
        read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
        stored_shape, _, dtype = read_header(file)
        data_offset = file.tell()
    sides = [side for side in stored_shape if side != 1]
    if dtype.kind not in "biuf" or len(sides) < 2 or sorted(sides)[-2] < _MIN_IMAGE_SIDE:
        raise NoScanError("This NumPy file contains no array of pixels.")
    if len(sides) > 3 and (len(sides) > 4 or sides[-1] not in CHANNEL_COUNTS):
        raise UnsupportedFormatError(MULTIPLE_VOLUMES_MESSAGE)
    bscan_count, row_count, column_count = [1, *sides[:3]][-3:]
    validate_shape(bscan_count, row_count, column_count)
    if data_offset + math.prod(sides) * dtype.itemsize > get_file_size(path):
        raise TruncatedFileError
    info = ScanInfo(files=get_disk_paths([path]), format="NumPy", notes=(UNVERIFIED_FORMAT_NOTE,))
    stored = StoredArray((bscan_count, row_count, column_count), partial(_decode_volume, path))
    return [create_normalized_series(info, stored, partial(_sample_slices, path))]


def _decode_volume(path: InputPath) -> DecodedScan:
    return DecodedScan(convert_to_uint8(_reduce_to_volume(_load_array(path))))


def _sample_slices(path: InputPath) -> list[NDArray[Any]]:
    """The slices are copies, so the memory map, which locks the file on Windows, is closed on return."""
    return sample_slices(_reduce_to_volume(np.load(path, "r") if isinstance(path, Path) else _load_array(path)))


def _load_array(path: InputPath) -> NDArray[Any]:
    with path.open("rb") as file, translate_parser_errors():
        return np.asarray(np.load(file, allow_pickle=False))


def _reduce_to_volume(array: NDArray[Any]) -> NDArray[Any]:
    """Return three axes, in the stored order, without any colour channels."""
    values = array.squeeze()
    if values.ndim != 3:
        return drop_channel_axis(values) if values.ndim == 4 else values[None]
    return values if (bscan := extract_single_color_bscan(values)) is None else bscan
