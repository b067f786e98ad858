"""The Duke (Bioptigen) data sets: a MATLAB file whose variable ``images`` is (depth, A-scan, B-scan)."""

import math
from functools import partial

import numpy as np
from scipy.io import loadmat, whosmat

from ubix_engine.errors import NoScanError, TruncatedFileError, UnsupportedFormatError
from ubix_engine.io.error_translation import translate_parser_errors
from ubix_engine.io.grayscale import convert_to_uint8
from ubix_engine.io.metadata import UNVERIFIED_FORMAT_NOTE
from ubix_engine.io.normalization import StoredArray, create_normalized_series
from ubix_engine.io.paths import InputPath, get_disk_paths, get_file_size, read_range
from ubix_engine.io.series import DecodedScan, Series
from ubix_engine.io.stacking import MAX_DEFLATE_RATIO, validate_shape
from ubix_engine.scan.volume import ScanInfo, Spacing

_DUKE_SHAPE = (512, 1000, 100)
# The field is 6.7 x 6.7 mm. Sources disagree on the axial spacing.
_DUKE_SPACING = Spacing(lateral=6.7, between=67.0, estimated=frozenset({"lateral", "between"}))


def list_file(path: InputPath) -> list[Series]:
    """List the variable ``images`` of the .mat file at ``path``."""
    if read_range(path, 0, 10) == b"MATLAB 7.3":
        raise UnsupportedFormatError("This MATLAB file is in the 7.3 format. Save it again with the -v7 option.")
    with path.open("rb") as file, translate_parser_errors():
        shapes = {name: shape for name, shape, _ in whosmat(file)}
    if len(shapes.get("images", ())) != 3:
        raise NoScanError("This MATLAB file has no three-dimensional variable named 'images'.")
    row_count, column_count, bscan_count = shape = shapes["images"]
    validate_shape(*shape)
    if math.prod(shape) > MAX_DEFLATE_RATIO * get_file_size(path):
        raise TruncatedFileError
    is_duke_scan = shape == _DUKE_SHAPE
    spacing = _DUKE_SPACING if is_duke_scan else Spacing()
    info = ScanInfo(files=get_disk_paths([path]), format="MATLAB", spacing=spacing, notes=(UNVERIFIED_FORMAT_NOTE,))
    stored = StoredArray((bscan_count, row_count, column_count), partial(_decode_volume, path), has_frames=is_duke_scan)
    return [create_normalized_series(info, stored)]


def _decode_volume(path: InputPath) -> DecodedScan:
    with path.open("rb") as file, translate_parser_errors():
        bscans = np.moveaxis(loadmat(file, variable_names=["images"])["images"], -1, 0)
    pixels = convert_to_uint8(bscans)
    return DecodedScan(pixels, frozenset(index for index, bscan in enumerate(bscans) if np.isnan(bscan).all()))
