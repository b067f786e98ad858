"""Heidelberg's raw export, .vol: a file header, the localizer, then a header and float32 pixels for each B-scan."""

import math
from datetime import date
from functools import partial

import construct as c
import numpy as np

from ubix_engine.arrays import Floats, Pixels
from ubix_engine.errors import TruncatedFileError
from ubix_engine.io.formats.heidelberg.conversions import (
    SCANNER_NAME,
    convert_reflectance,
    parse_filetime_date,
    parse_filetime_time,
)
from ubix_engine.io.geometry import measure_lines
from ubix_engine.io.metadata import add_days, decode_text_field, parse_laterality
from ubix_engine.io.paths import InputPath, get_disk_paths, get_file_size, read_range
from ubix_engine.io.series import Series
from ubix_engine.io.stacking import stack_bscans, validate_shape
from ubix_engine.scan.volume import Localizer, Patient, Pattern, ScanInfo, Spacing
from ubix_engine.text import join_text

_FILE_HEADER_BYTES = 2048
_FILE_HEADER = c.Struct(
    c.Padding(12),
    "column_count" / c.Int32ul,
    "bscan_count" / c.Int32ul,
    "row_count" / c.Int32ul,
    "lateral_mm" / c.Float64l,
    "between_mm" / c.Float64l,
    "axial_mm" / c.Float64l,
    "localizer_column_count" / c.Int32ul,
    "localizer_row_count" / c.Int32ul,
    "localizer_spacing_mm" / c.Float64l[2],
    c.Padding(12),
    "laterality" / c.Bytes(4),
    "filetime" / c.Int64ul,
    "pattern_code" / c.Int32sl,
    c.Padding(40),
    "patient_id" / c.Bytes(21),
    c.Padding(3),
    "birth_days" / c.Float64l,
)
# The file header also gives this header's size, but some writers leave a default there.
_BSCAN_HEADER = c.Struct(
    c.Padding(12), "header_size" / c.Int32ul, "line_mm" / c.Float64l[4], c.Padding(8), "quality" / c.Float32l
)
_PATTERN_BY_CODE = {2: Pattern.CIRCLE, 5: Pattern.RADIAL}
_BIRTH_DATE_EPOCH = date(1899, 12, 30)


def list_file(path: InputPath) -> list[Series]:
    """List the one series in the .vol file at ``path``."""
    header = _FILE_HEADER.parse(read_range(path, 0, _FILE_HEADER_BYTES))
    shape = (header.bscan_count, header.row_count, header.column_count)
    validate_shape(*shape)
    localizer_size = (header.localizer_row_count, header.localizer_column_count)
    first_offset = _FILE_HEADER_BYTES + math.prod(localizer_size)
    header_size = _BSCAN_HEADER.parse(read_range(path, first_offset, _BSCAN_HEADER.sizeof())).header_size
    stride = header_size + 4 * header.row_count * header.column_count
    offsets = range(first_offset, first_offset + header.bscan_count * stride, stride)
    if offsets.stop > get_file_size(path):
        raise TruncatedFileError
    bscan_headers = [_BSCAN_HEADER.parse(read_range(path, offset, _BSCAN_HEADER.sizeof())) for offset in offsets]
    quality = tuple(round(bscan.quality, 1) if 0 < bscan.quality < 1000 else None for bscan in bscan_headers)
    lines_mm = np.array([bscan.line_mm for bscan in bscan_headers]).reshape(-1, 2, 2)
    declared_pattern = _PATTERN_BY_CODE.get(header.pattern_code)
    lines_mm[~(np.abs(lines_mm) < 1e6) | (declared_pattern is Pattern.CIRCLE)] = np.nan
    geometry = measure_lines(lines_mm)
    between_mm = geometry.between if geometry.pattern else header.between_mm * (header.bscan_count > 1)
    info = ScanInfo(
        files=get_disk_paths([path]),
        format="Heidelberg .vol",
        spacing=Spacing.from_mm(axial=header.axial_mm, lateral=header.lateral_mm, between=between_mm),
        laterality=parse_laterality(decode_text_field(header.laterality)),
        patient=Patient(
            id=join_text(decode_text_field(header.patient_id)), born=add_days(_BIRTH_DATE_EPOCH, header.birth_days)
        ),
        acquired=parse_filetime_date(header.filetime),
        acquired_time=parse_filetime_time(header.filetime),
        quality=quality if any(quality) else (),
        scanner=SCANNER_NAME,
        pattern=declared_pattern or geometry.pattern,
        notes=geometry.notes,
        **geometry.get_info_fields(),
    )
    has_lines = geometry.length and np.min(header.localizer_spacing_mm) > 1e-4
    localizer_lines = lines_mm / header.localizer_spacing_mm if has_lines else None
    decode_bscan = partial(_decode_bscan, path, [offset + header_size for offset in offsets], shape[1:])
    decode_localizer = partial(_decode_localizer, path, localizer_size, localizer_lines)
    return [Series(info, header.bscan_count, partial(stack_bscans, shape, decode_bscan, decode_localizer))]


def _decode_bscan(path: InputPath, offsets: list[int], size: tuple[int, int], index: int) -> Pixels:
    data = read_range(path, offsets[index], 4 * math.prod(size))
    return convert_reflectance(np.frombuffer(data, "<f4").reshape(size))


def _decode_localizer(path: InputPath, size: tuple[int, int], lines: Floats | None) -> Localizer | None:
    data = read_range(path, _FILE_HEADER_BYTES, math.prod(size))
    return Localizer(np.frombuffer(data, np.uint8).reshape(size), lines) if data else None
