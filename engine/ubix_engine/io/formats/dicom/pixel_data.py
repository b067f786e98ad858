"""The pixel data of one DICOM file."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset, uid
from pydicom.dataelem import RawDataElement
from pydicom.encaps import generate_frames
from pydicom.pixels.processing import apply_color_lut
from pydicom.pixels.utils import pixel_array

from ubix_engine.errors import TruncatedFileError, UnsupportedFormatError
from ubix_engine.io import codecs
from ubix_engine.io.error_translation import translate_parser_errors
from ubix_engine.io.format_detection import VIDEO_MESSAGE
from ubix_engine.io.formats.dicom.attributes import get_integer, get_items, get_text, get_value, read_dataset
from ubix_engine.io.grayscale import require_grayscale
from ubix_engine.io.paths import InputPath, get_file_size, read_range

ZEISS_SCRAMBLED_MESSAGE = (
    "Zeiss has scrambled this DICOM export. Export the scan from FORUM or the instrument as standard DICOM "
    "(Ophthalmic Tomography), or as .img with the research browser."
)
_LAYOUT_KEYWORDS = ("SamplesPerPixel", "BitsAllocated", "BitsStored", "PixelRepresentation")
_MIN_DEFERRED_BYTES = 2**20
_DECODERS = {
    **dict.fromkeys(uid.JPEGTransferSyntaxes, codecs.decode_jpeg),
    **dict.fromkeys(uid.JPEG2000TransferSyntaxes, codecs.decode_jpeg_2000),
    **dict.fromkeys(uid.JPEGLSTransferSyntaxes, codecs.decode_jpeg_ls),
}


class PixelData:
    """A file of ``frame_count`` frames. Its methods decode one frame, and are thread-safe.

    A large uncompressed 8-bit file is read frame by frame, and any other file into memory.
    ``codestreams`` are the compressed frames of a JPEG, JPEG-LS or JPEG 2000 file.
    """

    def __init__(self, path: InputPath, frame_count: int) -> None:
        self._path, (dataset, self._pixel_range) = path, _read_deferring_raw_pixels(path, frame_count)
        self._dataset = dataset
        syntax = get_transfer_syntax(dataset)
        dataset.file_meta.add_new("TransferSyntaxUID", "UI", syntax)
        dataset.add_new("NumberOfFrames", "IS", frame_count)
        self._size, self._decoder = get_frame_size(dataset), _DECODERS.get(syntax)
        self._photometric = get_text(dataset, "PhotometricInterpretation")
        self._is_raw_uint8 = _is_raw_uint8(dataset)
        self.codestreams: list[bytes] = []
        if self._decoder:
            with translate_parser_errors():
                self.codestreams = list(generate_frames(dataset.PixelData, number_of_frames=frame_count))
            del dataset.PixelData
            is_jpeg_2000 = self._decoder is codecs.decode_jpeg_2000
            if is_from_zeiss(dataset) and is_jpeg_2000 and not any(map(codecs.is_jpeg_2000, self.codestreams)):
                raise UnsupportedFormatError(ZEISS_SCRAMBLED_MESSAGE)
        elif syntax in uid.MPEGTransferSyntaxes:
            raise UnsupportedFormatError(VIDEO_MESSAGE)
        elif syntax.is_compressed and syntax != uid.RLELossless:
            raise UnsupportedFormatError(
                f"This DICOM file's compression ({syntax.name}) is not supported. Export it uncompressed."
            )
        elif not syntax.is_compressed:
            pixel_bytes = dataset.PixelData if self._pixel_range is None else self._pixel_range
            if len(pixel_bytes) < frame_count * _get_frame_byte_count(dataset):
                raise TruncatedFileError("The DICOM file is truncated: it contains fewer pixels than it declares.")

    def decode_stored_values(self, index: int) -> NDArray[Any]:
        """Return frame ``index`` as stored. For a palette image, the values are palette indices."""
        if self._is_raw_uint8:  # pydicom would validate and copy each frame, which doubles the reading time.
            count = math.prod(self._size)
            if self._pixel_range is None:
                return np.ndarray(self._size, np.uint8, self._dataset.PixelData, index * count)
            return np.ndarray(self._size, np.uint8, read_range(self._path, self._pixel_range[index * count], count))
        if not self._decoder:
            with translate_parser_errors():
                return pixel_array(self._dataset, index=index)
        if index >= len(self.codestreams):
            raise TruncatedFileError("The DICOM file is truncated: it contains fewer frames than it declares.")
        return self._decoder(self.codestreams[index], self._size)

    def decode_image(self, index: int) -> NDArray[Any]:
        """Return frame ``index`` as it is displayed: (row, column), or (row, column, RGB)."""
        pixels = self.decode_stored_values(index)
        if self._photometric == "PALETTE COLOR":
            with translate_parser_errors():
                colors = apply_color_lut(pixels, self._dataset)[..., :3]
            # Some writers store 8-bit colours in the table's 16-bit entries.
            return np.asarray(colors >> 8 if colors.max() > 255 else colors, np.uint8)
        if self._photometric == "MONOCHROME1":
            bit_count = min(get_integer(self._dataset, "BitsStored"), 8 * pixels.itemsize)
            return np.asarray(np.array(2 ** max(bit_count, 1) - 1).astype(pixels.dtype) - pixels)
        return pixels

    def decode_grayscale(self, index: int) -> NDArray[Any]:
        """Return frame ``index`` as (row, column), or raise ``ReadError`` if it is a colour image."""
        pixels = self.decode_image(index)
        if pixels.ndim < 3:
            return pixels
        require_grayscale(pixels[::8, ::8])
        return pixels[..., 1]


def is_from_zeiss(header: Dataset) -> bool:
    return "zeiss" in get_text(header, "Manufacturer").lower()


def get_frame_size(header: Dataset) -> tuple[int, int]:
    """Return (rows, columns)."""
    return get_integer(header, "Rows"), get_integer(header, "Columns")


def get_transfer_syntax(header: Dataset) -> uid.UID:
    """Return the declared transfer syntax, or the detected one if there is no file meta information."""
    detected_syntax = uid.ImplicitVRLittleEndian if header.original_encoding[0] else uid.ExplicitVRLittleEndian
    syntax = uid.UID(get_text(header.file_meta, "TransferSyntaxUID") or detected_syntax)
    if not syntax.is_transfer_syntax:
        raise UnsupportedFormatError("This DICOM file's transfer syntax is private or damaged. Export it uncompressed.")
    return syntax


def count_frames(path: InputPath, header: Dataset) -> int:
    """Return the declared frame count or, if the file omits it, the number of frames in the pixel data."""
    declared_count = get_integer(header, "NumberOfFrames") or len(get_items(header, "PerFrameFunctionalGroupsSequence"))
    if declared_count:
        return declared_count
    if get_transfer_syntax(header).is_compressed:
        pixel_data = _read_with_pixel_data(path).PixelData
        with translate_parser_errors():
            return sum(1 for _ in generate_frames(pixel_data))
    if get_file_size(path) < 2 * _get_frame_byte_count(header):
        return 1
    return max(1, len(_read_with_pixel_data(path).PixelData) // _get_frame_byte_count(header))


def _is_raw_uint8(header: Dataset) -> bool:
    syntax, layout = get_transfer_syntax(header), [get_integer(header, keyword) for keyword in _LAYOUT_KEYWORDS]
    return not syntax.is_compressed and syntax.is_little_endian and layout == [1, 8, 8, 0]


def _read_deferring_raw_pixels(path: InputPath, frame_count: int) -> tuple[Dataset, range | None]:
    """Return the dataset, and the file offsets of its pixels if they were not read. That halves the peak memory."""
    if frame_count > 1 and isinstance(path, Path):
        dataset = read_dataset(path, defer_size=_MIN_DEFERRED_BYTES)
        element = dataset.get_item("PixelData", keep_deferred=True)
        is_seekable = _is_raw_uint8(dataset) and not get_transfer_syntax(dataset).is_deflated
        if is_seekable and isinstance(element, RawDataElement) and element.value is None:
            return dataset, range(get_file_size(path))[element.value_tell :][: element.length]
    return _read_with_pixel_data(path), None


def _read_with_pixel_data(path: InputPath) -> Dataset:
    dataset = read_dataset(path)
    if not isinstance(get_value(dataset, "PixelData"), bytes):
        raise TruncatedFileError("The DICOM file is truncated: it has no pixel data.")
    return dataset


def _get_frame_byte_count(header: Dataset) -> int:
    sample_count = math.prod(get_frame_size(header)) * (get_integer(header, "SamplesPerPixel") or 1)
    return max(1, sample_count * get_integer(header, "BitsAllocated") // 8)
