"""Zeiss Cirrus and PLEX Elite .img files: 8-bit pixels with no header. The metadata is in the file's name and size."""

import re
from functools import partial

import numpy as np

from ubix_engine.arrays import Pixels
from ubix_engine.errors import NoScanError, TruncatedFileError
from ubix_engine.io.metadata import (
    UNVERIFIED_FORMAT_NOTE,
    create_valid_date,
    create_valid_time,
    parse_laterality,
    parse_pattern_name,
)
from ubix_engine.io.normalization import StoredArray, create_normalized_series
from ubix_engine.io.paths import InputPath, get_disk_paths, get_file_size, read_range
from ubix_engine.io.series import Series
from ubix_engine.io.stacking import stack_bscans, validate_shape
from ubix_engine.scan.volume import Patient, Pattern, ScanInfo, Spacing

_CIRRUS_ROW_COUNT, _PLEX_ROW_COUNT = 1024, 1536
_AXIAL_MM = 2 / _CIRRUS_ROW_COUNT  # PLEX Elite's 1,536 rows span 3 mm, which is the same spacing.
_CUBE_FIELD_MM = (6.0, 6.0)
_MAX_FIELD_MM = 30
# (A-scans, B-scans)
_CUBE_SIZES = ((512, 128), (200, 200), (245, 245), (350, 350), (300, 300), (500, 500))
_LINE_RASTER_SIZES = ((1024, 21), (1024, 5), (4096, 5))
_FILE_NAME = re.compile(
    r"(?:(?P<id>.+)_)?(?P<protocol>[^_]+)_(?P<month>\d\d?)-(?P<day>\d\d?)-(?P<year>\d{4})_"
    r"(?:(?P<hour>\d\d?)-(?P<minute>\d\d?)-(?P<second>\d\d?)|[\d-]+)_(?P<eye>O[DS])_sn\d+(?P<content>.*)",
    re.IGNORECASE,
)
_NUMBER = r"(\d{1,4}(?:[.,]\d)?)"
_DIMENSIONS = re.compile(rf"(?<!\d){_NUMBER} ?(?:mm)? ?[x×] ?{_NUMBER}(?!\d)", re.IGNORECASE)
_LINE_COUNT = re.compile(r"(?<!\d)(\d{1,2})[ _-]?Line", re.IGNORECASE)
_FILE_NAME_NOTE = "The patient, eye, date and field size come from the file's name."


def list_file(path: InputPath) -> list[Series]:
    """List the one series in the .img file at ``path``."""
    if path.stem.lower().endswith("_hidef"):
        raise NoScanError(
            "This .img file contains only the two cross lines of a Zeiss cube. Open the _cube_z.img file."
        )
    match = _FILE_NAME.match(path.name)
    fields = match.groupdict("0") if match else {}
    # The patient ID is excluded where possible, as it can contain any word or number.
    protocol = fields.get("protocol", path.stem)
    shape = _infer_shape(protocol, path.stem, get_file_size(path))
    validate_shape(*shape)
    pattern = parse_pattern_name(re.sub("(?i)cube", " ", f"{protocol} {fields.get('content', '')}"))
    acquired = create_valid_date(*(int(fields.get(name, 0)) for name in ("year", "month", "day")))
    acquired_time = create_valid_time(*(int(fields.get(name, 0)) for name in ("hour", "minute", "second")))
    info = ScanInfo(
        files=get_disk_paths([path]),
        format="Zeiss .img",
        spacing=Spacing() if pattern is Pattern.ANTERIOR else _infer_spacing(protocol, shape, bool(match)),
        laterality=parse_laterality(fields.get("eye")),
        patient=Patient(id=match["id"] if match else None),
        acquired=acquired,
        acquired_time=acquired_time if acquired else None,
        scanner=("Zeiss Cirrus" if shape[1] == _CIRRUS_ROW_COUNT else "Zeiss") if match else None,
        pattern=pattern or (Pattern.RASTER if shape[0] > 1 else Pattern.LINE),
        notes=(UNVERIFIED_FORMAT_NOTE, *([_FILE_NAME_NOTE] if match else [])),
    )
    decode = partial(stack_bscans, shape, partial(_decode_bscan, path, shape))
    return [create_normalized_series(info, StoredArray(shape, decode, has_frames=True))]


def _decode_bscan(path: InputPath, shape: tuple[int, int, int], index: int) -> Pixels:
    """All three axes are stored in reverse."""
    bscan_count, row_count, column_count = shape
    data = read_range(path, (bscan_count - 1 - index) * row_count * column_count, row_count * column_count)
    return np.frombuffer(data, np.uint8)[::-1].reshape(row_count, column_count)


def _find_dimensions(name: str) -> list[tuple[float, float]]:
    """Return each pair such as "512x128", "3x3 mm" or "3mmx3mm"."""
    return [(float(x.replace(",", ".")), float(y.replace(",", "."))) for x, y in _DIMENSIONS.findall(name)]


def _infer_shape(protocol: str, file_stem: str, file_size: int) -> tuple[int, int, int]:
    """Match ``file_size`` against the sample counts in the name or, if it has none, against the standard scans."""
    sizes = [(int(x), int(y)) for x, y in _find_dimensions(file_stem) if x > _MAX_FIELD_MM]
    if line_count := _LINE_COUNT.search(protocol):
        sizes += [(column_count, int(line_count[1])) for column_count in (1024, 4096)]
    elif not sizes:
        # A cube that was cut off at a B-scan boundary can have the size of a line raster.
        sizes = [*_CUBE_SIZES, *(() if re.search("(?i)cube|angio", protocol) else _LINE_RASTER_SIZES)]
    for column_count, bscan_count in sizes:
        for row_count in (_CIRRUS_ROW_COUNT, _PLEX_ROW_COUNT):
            if bscan_count * row_count * column_count == file_size:
                return bscan_count, row_count, column_count
    raise TruncatedFileError(
        f"This .img file is truncated, or is not a Zeiss scan of a known size ({file_size:,} bytes). "
        "If it is complete, add its A-scan and B-scan counts to its name, as in 512x128."
    )


def _infer_spacing(protocol: str, shape: tuple[int, int, int], has_zeiss_name: bool) -> Spacing:
    """Use the field size in ``protocol``. A Cirrus cube is 6 x 6 mm; the size of a line raster is adjustable."""
    bscan_count, row_count, column_count = shape
    field_mm = next((size for size in _find_dimensions(protocol) if max(size) <= _MAX_FIELD_MM), None)
    if not has_zeiss_name and "mm" not in protocol.lower():
        return Spacing()
    if not field_mm and "cube" in protocol.lower() and row_count == _CIRRUS_ROW_COUNT:
        field_mm = _CUBE_FIELD_MM
    width_mm, height_mm = field_mm or (0, 0)
    return Spacing.from_mm(
        ("axial", "lateral", "between"),
        axial=_AXIAL_MM,
        lateral=width_mm / column_count,
        between=height_mm / bscan_count if bscan_count > 1 else None,
    )
