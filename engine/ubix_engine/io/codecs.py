"""Decoders for compressed frames. They are permissively licensed and release the GIL.

Each checks the codestream's own dimensions against the declared ``size`` (rows, columns) before it allocates.
"""

import re
import struct
from typing import Any

import imagecodecs
import numpy as np
from numpy.typing import NDArray

from ubix_engine.errors import DamagedFileError
from ubix_engine.io.error_translation import translate_parser_errors

END_OF_IMAGE = b"\xff\xd9"
_START_OF_SCAN = b"\xff\xda"
_JPEG_FRAME_HEADER = re.compile(rb"\xff[\xc0-\xc3\xf7]\0..(....)", re.DOTALL)
_JPEG_2000_SIZE_MARKER = b"\xff\x4f\xff\x51"
_JPEG_2000_SIZE = re.compile(_JPEG_2000_SIZE_MARKER + rb".{4}(.{8})", re.DOTALL)
_DAMAGED_MESSAGE = "The compressed pixels are truncated or damaged."


def is_jpeg_2000(data: bytes) -> bool:
    return data.startswith((_JPEG_2000_SIZE_MARKER, b"\0\0\0\x0cjP  "))


def decode_jpeg_2000(data: bytes, size: tuple[int, ...]) -> NDArray[Any]:
    """Decode a JPEG 2000 codestream or JP2 file."""
    header = _JPEG_2000_SIZE.search(data)
    if not header or struct.unpack(">II", header[1])[::-1] != size:
        raise DamagedFileError(_DAMAGED_MESSAGE)
    with translate_parser_errors():
        return np.asarray(imagecodecs.jpeg2k_decode(data))


def decode_jpeg(data: bytes, size: tuple[int, ...]) -> NDArray[Any]:
    """Decode baseline, 12-bit or lossless JPEG."""
    codestream = _extract_codestream(data, size)
    with translate_parser_errors():
        return np.asarray(imagecodecs.jpeg8_decode(codestream))


def decode_jpeg_ls(data: bytes, size: tuple[int, ...]) -> NDArray[Any]:
    """Decode JPEG-LS."""
    codestream = _extract_codestream(data, size)
    with translate_parser_errors():
        return np.asarray(imagecodecs.jpegls_decode(codestream))


def _extract_codestream(data: bytes, size: tuple[int, ...]) -> bytes:
    """Drop the padding after the end-of-image marker, which can have any value.

    A frame without that marker is truncated. The decoder would fill the rest with grey, which resembles a blink.
    """
    header, end_offset = _JPEG_FRAME_HEADER.search(data), data.rfind(END_OF_IMAGE)
    if (
        not header
        or struct.unpack(">HH", header[1]) != size
        or _START_OF_SCAN not in data[header.end() : end_offset + 1]
    ):
        raise DamagedFileError(_DAMAGED_MESSAGE)
    return data[: end_offset + len(END_OF_IMAGE)]
