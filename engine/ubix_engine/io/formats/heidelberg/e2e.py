"""Heidelberg's .e2e archives, which can contain several patients, visits and eyes.

Chunks are joined by their patient, study and series IDs, so that no series gets another's metadata.
"""

from collections import defaultdict
from dataclasses import dataclass
from functools import cache, partial
from statistics import multimode
from typing import Any, NamedTuple

import construct as c
import numpy as np
from numpy.typing import NDArray

from ubix_engine.arrays import Floats, Pixels
from ubix_engine.errors import ChecksumError, DamagedFileError, NoScanError
from ubix_engine.io.error_translation import suppress_read_errors
from ubix_engine.io.formats.heidelberg.conversions import (
    SCANNER_NAME,
    convert_reflectance,
    parse_filetime_date,
    parse_filetime_time,
)
from ubix_engine.io.formats.heidelberg.e2e_chunks import Chunk, Payload, iterate_chunks, read_payload
from ubix_engine.io.geometry import measure_lines
from ubix_engine.io.metadata import UNVERIFIED_FORMAT_NOTE, decode_text_field, parse_laterality
from ubix_engine.io.paths import InputPath, get_disk_paths, read_range
from ubix_engine.io.series import DecodedScan, Series, try_list_series
from ubix_engine.io.stacking import stack_bscans, validate_shape
from ubix_engine.scan.volume import Laterality, Localizer, Patient, Pattern, ScanInfo, Spacing
from ubix_engine.text import format_count, join_text

_SERIES_TYPE, _IMAGE_INFO_TYPE, _PATIENT_TYPE, _ACQUISITION_TYPE, _BSCAN_TYPE, _IMAGE_TYPE = 3, 5, 9, 11, 10004, 2**30
_LATERALITY_OFFSETS = {_SERIES_TYPE: 4, _IMAGE_INFO_TYPE: 2, _ACQUISITION_TYPE: 14}
_PATIENT = c.Struct("given_name" / c.Bytes(31), "family_name" / c.Bytes(51), c.Padding(20), "id" / c.Bytes(25))
_ACQUISITION = c.Struct(c.Padding(15), "structure_code" / c.Int32ul)
_BSCAN = c.Struct(
    c.Padding(12),
    "line_degrees" / c.Float32l[4],
    c.Padding(8),
    "axial_mm" / c.Float32l,
    c.Padding(24),
    "bscan_count" / c.Int32ul,
    c.Padding(4),
    "pattern_code" / c.Int32ul,
    c.Padding(12),
    "filetime" / c.Int64ul,
)
_IMAGE_HEADER = c.Struct(c.Padding(4), "image_type" / c.Int32ul, c.Padding(4), "size" / c.Int32ul[2])
_FUNDUS_IMAGE, _OCT_IMAGE = 0x02010201, 0x02200201
_PATTERN_BY_STRUCTURE_CODE = {3: Pattern.DISC, 6: Pattern.ANTERIOR, 13: Pattern.ANTERIOR}
_CIRCLE_PATTERN_CODE = 2
_MM_PER_DEGREE, _LOCALIZER_DEGREES = 0.29, 30
_EDITED_NOTE = (
    "Some of the file's patient or scan details fail their checksum: they were edited, for example by an anonymizer, "
    "or are damaged. Check the patient, eye and date."
)


class _Image(NamedTuple):
    chunk: Chunk
    image_type: int
    size: tuple[int, int]


@dataclass(frozen=True)
class E2eDecoder:
    """Decodes one series. ``lines_degrees`` are relative to the centre of the localizer."""

    path: InputPath
    shape: tuple[int, int, int]
    bscans: dict[int, _Image]
    localizer: _Image | None
    lines_degrees: Floats | None
    verify_checksums: bool = True

    def __call__(self) -> DecodedScan:
        return stack_bscans(self.shape, self._decode_bscan, self._decode_localizer)

    def _decode_bscan(self, index: int) -> Pixels | None:
        return get_intensity_table()[self._read_pixels(self.bscans[index], "<u2")] if index in self.bscans else None

    def _decode_localizer(self) -> Localizer | None:
        if self.localizer:
            with suppress_read_errors():
                pixels = self._read_pixels(self.localizer, "u1")
                if self.lines_degrees is None:
                    return Localizer(pixels)
                lines = (self.lines_degrees / _LOCALIZER_DEGREES + 0.5) * pixels.shape[::-1]
                return Localizer(pixels, lines, approximate=True)
        return None

    def _read_pixels(self, image: _Image, dtype: str) -> NDArray[Any]:
        data, is_intact = read_payload(self.path, image.chunk)
        if self.verify_checksums and not is_intact:
            raise ChecksumError
        pixel_count = image.size[0] * image.size[1]
        if not 0 < pixel_count * np.dtype(dtype).itemsize <= len(data) - _IMAGE_HEADER.sizeof():
            raise DamagedFileError("The E2E file's images contain fewer pixels than they declare.")
        return np.frombuffer(data, dtype, pixel_count, _IMAGE_HEADER.sizeof()).reshape(image.size)


def list_file(path: InputPath) -> list[Series]:
    """List every OCT series in the .e2e file at ``path``."""
    patient_chunks: dict[int, list[Chunk]] = defaultdict(list)
    chunks_by_key: dict[tuple[int, ...], list[Chunk]] = defaultdict(list)
    for chunk in iterate_chunks(path, [_PATIENT_TYPE, _BSCAN_TYPE, _IMAGE_TYPE, *_LATERALITY_OFFSETS]):
        if chunk.type == _PATIENT_TYPE:
            patient_chunks[chunk.key[0]].append(chunk)
        else:
            chunks_by_key[chunk.key].append(chunk)
    series_list = []
    for key in sorted(chunks_by_key):
        series_list += try_list_series(partial(_list_series, path, chunks_by_key[key] + patient_chunks[key[0]]))
    if not series_list:
        raise NoScanError("This E2E file contains no OCT B-scans.")
    return series_list


@cache
def get_intensity_table() -> Pixels:
    """Return the uint8 value of each 16-bit pixel: a float with a 6-bit exponent, biased by 63, and 10-bit mantissa."""
    words = np.arange(2**16)
    return convert_reflectance((1 + (words & 1023) / 1024) * 2.0 ** ((words >> 10) - 63))


def _list_series(path: InputPath, chunks: list[Chunk]) -> list[Series]:
    """Return the one series in ``chunks``, or none if they contain only fundus images."""
    image_chunks = [chunk for chunk in chunks if chunk.type == _IMAGE_TYPE]
    # Anonymization leaves empty chunks behind.
    images = [_read_image_header(path, chunk) for chunk in image_chunks if chunk.size >= _IMAGE_HEADER.sizeof()]
    bscans = {
        image.chunk.bscan_index: image
        for image in images
        if image.image_type == _OCT_IMAGE and image.chunk.bscan_index >= 0
    }
    if not bscans:
        return []
    payloads = {chunk: read_payload(path, chunk) for chunk in chunks if chunk.type != _IMAGE_TYPE}
    headers = {chunk.bscan_index: header for chunk, header in _parse_chunks(payloads, _BSCAN_TYPE, _BSCAN).items()}
    header = headers[min(headers)] if headers else None
    shape = (max(max(bscans) + 1, header.bscan_count if header else 0), *bscans[min(bscans)].size)
    validate_shape(*shape)
    coordinates = [headers[index].line_degrees if index in headers else [np.nan] * 4 for index in range(shape[0])]
    lines_degrees = np.array(coordinates).reshape(-1, 2, 2)
    is_circle = header and header.pattern_code == _CIRCLE_PATTERN_CODE and shape[0] == 1
    geometry = measure_lines(lines_degrees * (np.nan if is_circle else _MM_PER_DEGREE))
    laterality, laterality_notes = _get_laterality(payloads)
    notes = [UNVERIFIED_FORMAT_NOTE, *laterality_notes, *geometry.notes]
    if empty_count := len(image_chunks) - len(images):
        notes.append(f"Skipped {format_count(empty_count, 'empty image')}.")
    if not all(payload.is_intact for payload in payloads.values() if payload.data):
        notes.append(_EDITED_NOTE)
    info = ScanInfo(
        files=get_disk_paths([path]),
        format="Heidelberg .e2e",
        spacing=Spacing.from_mm(
            ("lateral", "between"),
            axial=header and header.axial_mm,
            lateral=(geometry.length or 0) / shape[2],
            between=geometry.between,
        ),
        laterality=laterality,
        patient=_get_patient(payloads),
        acquired=parse_filetime_date(header.filetime) if header else None,
        acquired_time=parse_filetime_time(header.filetime) if header else None,
        scanner=SCANNER_NAME,
        pattern=Pattern.CIRCLE if is_circle else _get_structure_pattern(payloads) or geometry.pattern,
        notes=tuple(notes),
        **geometry.get_info_fields(),
    )
    localizer = next((image for image in images if image.image_type == _FUNDUS_IMAGE), None)
    decoder = E2eDecoder(path, shape, bscans, localizer, None if is_circle else lines_degrees)
    return [Series(info, shape[0], decoder, raw_decoder=decoder)]


def _read_image_header(path: InputPath, chunk: Chunk) -> _Image:
    header = _IMAGE_HEADER.parse(read_range(path, chunk.offset, _IMAGE_HEADER.sizeof()))
    return _Image(chunk, header.image_type, tuple(header.size))


def _parse_chunks(payloads: dict[Chunk, Payload], chunk_type: int, layout: Any) -> dict[Chunk, Any]:
    """Parse the intact chunks of ``chunk_type``. If none is intact, an anonymizer edited them all, and all are used."""
    candidates = [chunk for chunk in payloads if chunk.type == chunk_type and chunk.size >= layout.sizeof()]
    intact_chunks = [chunk for chunk in candidates if payloads[chunk].is_intact]
    return {chunk: layout.parse(payloads[chunk].data) for chunk in intact_chunks or candidates}


def _get_patient(payloads: dict[Chunk, Payload]) -> Patient:
    for record in reversed(_parse_chunks(payloads, _PATIENT_TYPE, _PATIENT).values()):
        name = join_text(decode_text_field(record.family_name), decode_text_field(record.given_name), separator=", ")
        return Patient(name, join_text(decode_text_field(record.id)))
    return Patient()


def _get_structure_pattern(payloads: dict[Chunk, Payload]) -> Pattern | None:
    records = _parse_chunks(payloads, _ACQUISITION_TYPE, _ACQUISITION).values()
    return next(filter(None, (_PATTERN_BY_STRUCTURE_CODE.get(record.structure_code) for record in records)), None)


def _get_laterality(payloads: dict[Chunk, Payload]) -> tuple[Laterality | None, tuple[str, ...]]:
    """Return the eye, and a note if the chunks disagree.

    When the operator corrects the eye, HEYEX updates the series and image chunks but not the acquisition chunk.
    """
    letters: dict[int, list[str]] = {chunk_type: [] for chunk_type in _LATERALITY_OFFSETS}
    for chunk, payload in payloads.items():
        if chunk.type in letters and (letter := payload.data[_LATERALITY_OFFSETS[chunk.type] :][:1]).isalpha():
            letters[chunk.type].append(letter.decode().upper())
    series_letters = set(letters[_SERIES_TYPE])
    image_letters = set(multimode(letters[_IMAGE_INFO_TYPE]))  # Each image has a chunk, so the majority decides.
    all_letters = series_letters.union(image_letters, letters[_ACQUISITION_TYPE])
    if len(all_letters) <= 1:
        return parse_laterality(*all_letters), ()
    if series_letters == image_letters and (laterality := parse_laterality(*series_letters)):
        return laterality, (
            f"The file's records conflict on the eye. It appears to have been corrected to {laterality} in HEYEX "
            "after the scan, so that is used: check it against the localizer.",
        )
    return None, ("The file's records conflict on the eye, so it is unknown.",)
