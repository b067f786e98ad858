"""Topcon's .fda and .fds files: a sequence of named chunks. Either suffix can have compressed or raw B-scans."""

import math
from dataclasses import dataclass
from typing import Any

import construct as c
import numpy as np
from numpy.typing import NDArray

from ubix_engine.arrays import Pixels
from ubix_engine.errors import DamagedFileError, NoScanError, TruncatedFileError
from ubix_engine.io.codecs import decode_jpeg, decode_jpeg_2000, is_jpeg_2000
from ubix_engine.io.error_translation import suppress_read_errors
from ubix_engine.io.geometry import LineGeometry, create_horizontal_lines, measure_lines
from ubix_engine.io.metadata import create_valid_date, create_valid_time, decode_text_field, parse_laterality
from ubix_engine.io.paths import InputPath, get_disk_paths, get_file_size, read_range
from ubix_engine.io.series import DecodeCallback, DecodedScan, Series
from ubix_engine.io.stacking import stack_bscans, validate_shape
from ubix_engine.scan.volume import Localizer, Patient, Pattern, ScanInfo, Spacing
from ubix_engine.text import join_text

_FILE_HEADER_BYTES = 15
_MAX_CHUNK_COUNT = 4096
_SIZE = ("column_count" / c.Int32ul, "row_count" / c.Int32ul)
_COMPRESSED_VOLUME = c.Struct("mode" / c.Int8ul, c.Padding(8), *_SIZE, "bscan_count" / c.Int32ul, c.Padding(4))
_RAW_VOLUME = c.Struct("mode" / c.Int8ul, *_SIZE, c.Padding(4), "bscan_count" / c.Int32ul, c.Padding(5))
_FDA_FUNDUS = c.Struct(*_SIZE, "bit_count" / c.Int32ul, c.Padding(8), "byte_count" / c.Int32ul)
_FDS_FUNDUS = c.Struct(*_SIZE, "bit_count" / c.Int32ul, c.Padding(5), "byte_count" / c.Int32ul)
_PATIENT = c.Struct(
    "id" / c.Bytes(32),
    "given_name" / c.Bytes(32),
    "family_name" / c.Bytes(32),
    c.Padding(9),
    "birth_date" / c.Int16ul[3],
)
_CAPTURE = c.Struct("eye_code" / c.Int8ul, c.Padding(105), "date" / c.Int16ul[3], "time" / c.Int16ul[3])
_SCAN_PARAMETERS = c.Struct(
    c.Padding(3),
    "fixation_code" / c.Int8ul,
    c.Padding(8),
    "width_mm" / c.Float64l,
    "height_mm" / c.Float64l,
    "axial_um" / c.Float64l,
)
_HARDWARE = c.Struct("model" / c.Bytes(16))
_BOX = c.Struct("left" / c.Int32ul, "top" / c.Int32ul, "right" / c.Int32ul, "bottom" / c.Int32ul)
_SCAN_BOXES = c.Struct("photograph" / _BOX, "infrared" / _BOX)
# In order of preference: the chunk's name, its layout, and which of the scan boxes lies on its image.
_LOCALIZER_CHUNKS = (
    ("@IMG_FUNDUS", _FDA_FUNDUS, "photograph"),
    ("@IMG_OBS", _FDS_FUNDUS, "photograph"),
    ("@IMG_TRC_02", _FDS_FUNDUS, "infrared"),
)
_COMPRESSED_CHUNK, _RAW_CHUNKS = "@IMG_JPEG", ("@IMG_SCAN_03", "@IMG_MOT_COMP_03")
_LINE_MODE, _RASTER_MODE, _VERTICAL_RASTER_MODE = 0, 2, 6
_DISC_FIXATION, _EXTERNAL_FIXATION = 1, 15
_VERTICAL_RASTER_NOTE = (
    "The direction of Topcon's vertical rasters is unverified, so the ETDRS quadrants are not named."
)
_EXTERNAL_FIXATION_NOTE = (
    "The scan was acquired with external fixation, so the file does not say which region it shows."
)


@dataclass(frozen=True)
class _TopconFile:
    """``chunks`` gives the byte range of each chunk, by name."""

    path: InputPath
    chunks: dict[str, range]

    def parse_chunk(self, name: str, layout: Any) -> Any:
        """Return ``None`` if the chunk is absent, or shorter than ``layout``."""
        chunk, size = self.chunks.get(name, range(0)), layout.sizeof()
        return layout.parse(read_range(self.path, chunk.start, size)) if len(chunk) >= size else None


@dataclass(frozen=True)
class _TopconDecoder:
    """``frames`` gives the byte range of each B-scan that the file contains."""

    file: _TopconFile
    shape: tuple[int, int, int]
    frames: list[range]
    is_compressed: bool
    is_horizontal_raster: bool

    def __call__(self, on_progress: DecodeCallback | None = None) -> DecodedScan:
        return stack_bscans(self.shape, self.decode_bscan, self._decode_localizer, on_progress)

    def decode_bscan(self, index: int) -> NDArray[Any] | None:
        if index >= len(self.frames):
            return None
        data, size = read_range(self.file.path, self.frames[index].start, len(self.frames[index])), self.shape[1:]
        return _decompress_image(data, size) if self.is_compressed else np.frombuffer(data, "<u2").reshape(size)

    def _decode_localizer(self) -> Localizer | None:
        """The file gives only the scan's bounding box, so the lines are spread evenly over it."""
        file = self.file
        for name, layout, box_name in _LOCALIZER_CHUNKS:
            with suppress_read_errors():
                header = file.parse_chunk(name, layout)
                if (
                    header
                    and (pixels := _read_fundus(file.path, file.chunks[name].start + layout.sizeof(), header)).any()
                ):
                    boxes = file.parse_chunk("@EFFECTIVE_SCAN_RANGE", _SCAN_BOXES)
                    if not (boxes and self.is_horizontal_raster):
                        return Localizer(pixels)
                    box = boxes[box_name]
                    lines = create_horizontal_lines(
                        box.left, box.right, np.linspace(box.top, box.bottom, self.shape[0])
                    )
                    return Localizer(pixels, lines, approximate=True)
        return None


def list_file(path: InputPath) -> list[Series]:
    """List the one series in the Topcon file at ``path``."""
    file = _TopconFile(path, _index_chunks(path))
    name = next((name for name in (_COMPRESSED_CHUNK, *_RAW_CHUNKS) if name in file.chunks), "")
    is_compressed = name == _COMPRESSED_CHUNK
    header = file.parse_chunk(name, _COMPRESSED_VOLUME if is_compressed else _RAW_VOLUME)
    if not header:
        raise NoScanError("This Topcon file contains no OCT B-scans.")
    shape = (header.bscan_count, header.row_count, header.column_count)
    validate_shape(*shape)
    chunk = file.chunks[name]
    frames = _index_compressed_frames(path, chunk, shape[0]) if is_compressed else _index_raw_frames(chunk, shape)
    decoder = _TopconDecoder(file, shape, frames, is_compressed, header.mode == _RASTER_MODE and shape[0] > 1)
    return [
        Series(_create_info(file, header), shape[0], decoder, incremental_decoder=decoder if is_compressed else None)
    ]


def _create_info(file: _TopconFile, header: Any) -> ScanInfo:
    capture, hardware = file.parse_chunk("@CAPTURE_INFO_02", _CAPTURE), file.parse_chunk("@HW_INFO_03", _HARDWARE)
    parameters = file.parse_chunk("@PARAM_SCAN_04", _SCAN_PARAMETERS)
    spacing = _get_spacing(header, parameters) if parameters else Spacing()
    pattern, notes = Pattern.RASTER if header.mode in (_RASTER_MODE, _VERTICAL_RASTER_MODE) else Pattern.OTHER, []
    if header.bscan_count == 1 and (pattern is Pattern.RASTER or header.mode == _LINE_MODE):
        pattern = Pattern.LINE
    elif header.mode == _VERTICAL_RASTER_MODE:
        notes.append(_VERTICAL_RASTER_NOTE)
    if parameters and parameters.fixation_code == _DISC_FIXATION:
        pattern = Pattern.DISC
    elif parameters and parameters.fixation_code == _EXTERNAL_FIXATION:
        notes.append(_EXTERNAL_FIXATION_NOTE)
    acquired = create_valid_date(*capture.date) if capture else None
    return ScanInfo(
        files=get_disk_paths([file.path]),
        format="Topcon",
        spacing=spacing,
        laterality=parse_laterality({0: "R", 1: "L"}.get(capture.eye_code)) if capture else None,
        patient=_parse_patient(file),
        acquired=acquired,
        acquired_time=create_valid_time(*capture.time) if acquired else None,
        scanner=join_text("Topcon", hardware and decode_text_field(hardware.model)),
        pattern=pattern,
        notes=tuple(notes),
        **_get_geometry(header, spacing).get_info_fields(),
    )


def _get_spacing(header: Any, parameters: Any) -> Spacing:
    along_mm, across_mm = parameters.width_mm, parameters.height_mm
    if header.mode == _VERTICAL_RASTER_MODE:
        along_mm, across_mm = across_mm, along_mm
    is_raster = header.mode in (_RASTER_MODE, _VERTICAL_RASTER_MODE) and header.bscan_count > 1
    return Spacing.from_mm(
        axial=parameters.axial_um / 1000,
        lateral=along_mm / header.column_count,
        between=across_mm / header.bscan_count if is_raster else None,
    )


def _get_geometry(header: Any, spacing: Spacing) -> LineGeometry:
    """In a horizontal raster the first B-scan is the most superior, as a real file's own thumbnail shows."""
    if header.mode != _RASTER_MODE or header.bscan_count == 1:
        return LineGeometry()
    width, step = header.column_count * (spacing.lateral or 1000) / 1000, (spacing.between or 1000) / 1000
    return measure_lines(create_horizontal_lines(0, width, step * np.arange(header.bscan_count)))


def _parse_patient(file: _TopconFile) -> Patient:
    if not (record := file.parse_chunk("@PATIENT_INFO_02", _PATIENT)):
        return Patient()
    name = join_text(decode_text_field(record.family_name), decode_text_field(record.given_name), separator=", ")
    return Patient(name, join_text(decode_text_field(record.id)), create_valid_date(*record.birth_date))


def _index_chunks(path: InputPath) -> dict[str, range]:
    chunks: dict[str, range] = {}
    offset, file_size = _FILE_HEADER_BYTES, get_file_size(path)
    for _ in range(_MAX_CHUNK_COUNT):
        if offset == file_size or not (name_length := read_range(path, offset, 1)[0]):
            return chunks
        chunk_header = read_range(path, offset + 1, name_length + 4)
        start = offset + 1 + len(chunk_header)
        offset = start + c.Int32ul.parse(chunk_header[-4:])
        chunks.setdefault(decode_text_field(chunk_header[:-4]), range(start, offset))
    raise DamagedFileError("The Topcon file's list of chunks is damaged.")


def _index_compressed_frames(path: InputPath, chunk: range, bscan_count: int) -> list[range]:
    frames: list[range] = []
    offset = chunk.start + _COMPRESSED_VOLUME.sizeof()
    while len(frames) < bscan_count and offset + 4 <= chunk.stop:
        start = offset + 4
        offset = start + c.Int32ul.parse(read_range(path, offset, 4))
        frames.append(range(start, offset))
    return frames


def _index_raw_frames(chunk: range, shape: tuple[int, int, int]) -> list[range]:
    start, frame_size = chunk.start + _RAW_VOLUME.sizeof(), 2 * shape[1] * shape[2]
    if start + shape[0] * frame_size > chunk.stop:
        raise TruncatedFileError("The Topcon file is truncated: it contains fewer pixels than it declares.")
    return [range(offset, offset + frame_size) for offset in range(start, start + shape[0] * frame_size, frame_size)]


def _decompress_image(data: bytes, size: tuple[int, ...]) -> NDArray[Any]:
    return (decode_jpeg_2000 if is_jpeg_2000(data) else decode_jpeg)(data, size)


def _read_fundus(path: InputPath, offset: int, header: Any) -> Pixels:
    """Read a chunk's first image, which is compressed in an .fda and raw in an .fds. Both store colour as BGR."""
    size = (header.row_count, header.column_count)
    validate_shape(*size)
    data, shape = read_range(path, offset, header.byte_count), (*size, 3) if header.bit_count == 24 else size
    if is_jpeg_2000(data) or data.startswith(b"\xff\xd8\xff\xe0") or len(data) < math.prod(shape):
        pixels = _decompress_image(data, size)
    else:
        pixels = np.frombuffer(data, np.uint8, math.prod(shape)).reshape(shape)
    return np.ascontiguousarray(pixels[..., ::-1] if pixels.ndim == 3 else pixels, np.uint8)
