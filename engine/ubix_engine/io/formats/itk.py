"""NIfTI, MetaImage, NRRD and the other volume formats that SimpleITK reads."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import SimpleITK
from numpy.typing import NDArray

from ubix_engine.errors import UnsupportedFormatError
from ubix_engine.io.channels import CHANNEL_COUNTS, drop_channel_axis, extract_single_color_bscan, sample_slices
from ubix_engine.io.format_detection import detect_itk_suffix
from ubix_engine.io.formats.itk_files import find_pixel_file, open_image_reader, validate_file_size, verify_pixel_data
from ubix_engine.io.grayscale import convert_to_uint8
from ubix_engine.io.metadata import UNVERIFIED_FORMAT_NOTE
from ubix_engine.io.normalization import StoredArray, create_normalized_series
from ubix_engine.io.paths import InputPath, get_disk_paths, get_file_size
from ubix_engine.io.retina_statistics import sample_indices
from ubix_engine.io.series import DecodedScan, Series
from ubix_engine.io.stacking import MULTIPLE_VOLUMES_MESSAGE, validate_shape
from ubix_engine.scan.orientation import IDENTITY_AXES, Axes
from ubix_engine.scan.volume import ScanInfo

_FORMAT_BY_SUFFIX = {".nii": "NIfTI", ".nii.gz": "NIfTI", ".mha": "MetaImage", ".nrrd": "NRRD"}
_MIN_SPECKLE_BYTES_PER_VOXEL = 0.2  # A label map compresses far better.


@dataclass(frozen=True)
class ItkDecoder:
    """Decodes the array of ``shape`` at ``path``. ``spacing_axes`` is the axis order that its spacing implies."""

    path: InputPath
    shape: tuple[int, int, int]
    spacing_axes: Axes

    def __call__(self) -> DecodedScan:
        values = self.read_values()
        bscan = extract_single_color_bscan(values)
        return DecodedScan(convert_to_uint8(values if bscan is None else bscan))

    def read_values(self) -> NDArray[Any]:
        """Return the stored values, after verifying their checksum."""
        with open_image_reader(self.path) as reader:
            verify_pixel_data(self.path, reader)
            values = SimpleITK.GetArrayFromImage(reader.Execute()).reshape(*self.shape, -1)
        return drop_channel_axis(values)

    def sample_slices(self) -> list[NDArray[Any]]:
        """Return up to three slices. A volume in the usual axis order is not read in full."""
        bscan_count, row_count, column_count = self.shape
        if not max(CHANNEL_COUNTS) < bscan_count <= min(row_count, column_count):
            return sample_slices(self.read_values())
        slices = []
        with open_image_reader(self.path) as reader:
            extra_axes = [0] * (reader.GetDimension() - 3)
            reader.SetExtractSize([column_count, row_count, 1, *extra_axes])
            for index in sample_indices(bscan_count, 3).tolist():
                reader.SetExtractIndex([0, 0, index, *extra_axes])
                slices.append(
                    SimpleITK.GetArrayFromImage(reader.Execute()).reshape(row_count, column_count, -1)[..., 0]
                )
        return slices


def list_file(path: InputPath) -> list[Series]:
    """List the one volume whose header is at ``path``."""
    with open_image_reader(path) as reader:
        size, spacing, direction = reader.GetSize(), reader.GetSpacing(), reader.GetDirection()
        if any(length > 1 for length in size[3:]) or reader.GetNumberOfComponents() not in (1, *CHANNEL_COUNTS):
            raise UnsupportedFormatError(MULTIPLE_VOLUMES_MESSAGE)
        column_count, row_count, bscan_count = (*size, 1, 1)[:3]
        shape, spacings_mm = (bscan_count, row_count, column_count), (*spacing, 0, 0)[2::-1]
        validate_shape(*shape)
        validate_file_size(path, reader)
    pixel_path = find_pixel_file(path) or path
    format_name = _FORMAT_BY_SUFFIX.get(detect_itk_suffix(path) or "", "SimpleITK")
    info = ScanInfo(files=get_disk_paths([path, pixel_path]), format=format_name, notes=(UNVERIFIED_FORMAT_NOTE,))
    decoder = ItkDecoder(path, shape, _order_axes_by_spacing(spacings_mm) if min(shape) > 1 else IDENTITY_AXES)
    stored = StoredArray(
        shape,
        decoder,
        spacings_mm=spacings_mm,
        reversed_axes=_find_reversed_axes(direction, len(size)),
        fallback_axes=decoder.spacing_axes,
    )
    # Sampling would decompress the file, and its compression ratio already shows that it is no label map.
    bytes_per_voxel = get_file_size(pixel_path) / math.prod(shape)
    is_compressed_scan = _MIN_SPECKLE_BYTES_PER_VOXEL < bytes_per_voxel < 1 and min(shape) > max(CHANNEL_COUNTS)
    return [create_normalized_series(info, stored, None if is_compressed_scan else decoder.sample_slices)]


def _find_reversed_axes(direction: tuple[float, ...], dimension_count: int) -> tuple[bool, ...] | None:
    """A tomogram's depth runs posteriorly and its A-scans to the patient's left. Both are positive in ITK."""
    matrix = np.eye(max(3, dimension_count))
    matrix[:dimension_count, :dimension_count] = np.reshape(direction, (dimension_count, dimension_count))
    reversed_axes = tuple(bool(max(column, key=abs) < 0) for column in matrix[:3, :3].T[::-1])
    return reversed_axes if any(reversed_axes) else None


def _order_axes_by_spacing(spacings_mm: tuple[float, ...]) -> Axes:
    """The coarsest axis runs across the B-scans, and the finest is the depth, if they clearly differ."""
    if not all(0.0009 < spacing < 1 for spacing in spacings_mm):
        return IDENTITY_AXES
    coarsest_axis = int(np.argmax(spacings_mm))
    bscan_axis = coarsest_axis if spacings_mm[coarsest_axis] > 2 * sorted(spacings_mm)[1] else 0
    first_axis, second_axis = (axis for axis in range(3) if axis != bscan_axis)
    is_transposed = spacings_mm[first_axis] > max(2 * spacings_mm[second_axis], 0.009)
    return (bscan_axis, second_axis, first_axis) if is_transposed else (bscan_axis, first_axis, second_axis)
