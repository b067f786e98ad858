"""Reading of one PNG, JPEG, TIFF, BMP, WebP or JPEG 2000 file with Pillow."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps

from ubix_engine.errors import ChecksumError, SizeLimitError
from ubix_engine.io.checksums import verify_deflate_stream
from ubix_engine.io.error_translation import ignore_parser_warnings, suppress_read_errors, translate_parser_errors
from ubix_engine.io.grayscale import require_grayscale
from ubix_engine.io.paths import InputPath, read_head
from ubix_engine.io.stacking import MAX_SIDE, validate_shape

logging.getLogger("PIL").addHandler(logging.NullHandler())
_PILLOW_FORMATS = ("BMP", "JPEG", "JPEG2000", "PNG", "PPM", "TIFF", "WEBP")
_PNG_SIGNATURE = b"\x89PNG"
_DEFLATE_COMPRESSIONS = ("tiff_deflate", "tiff_adobe_deflate")
_MAX_IMAGE_BYTES = 8 * MAX_SIDE**2
_TRANSPOSING_EXIF_ORIENTATIONS = (5, 6, 7, 8)
# Damaged metadata is skipped; damage that affects the pixels raises an error. The size is validated here.
_TOLERATED_DEFECTS = (
    "(Possibly c|C)orrupt EXIF",
    "Metadata Warning",
    "Tag (data larger|offset too large)",
    "Overlapping tag data",
    "Truncated File Read",
    "Image appears to be a malformed MPO",
    "Invalid APNG",
    r"Image size \(\d+ pixels\) exceeds limit",
)


@contextmanager
def open_image(path: InputPath) -> Iterator[Image.Image]:
    """Open ``path`` without decoding it. Pillow parses lazily, so any of its errors in the block is damage."""
    ignore_parser_warnings("PIL", _TOLERATED_DEFECTS)
    with path.open("rb") as file, translate_parser_errors():
        try:
            with Image.open(file, formats=_PILLOW_FORMATS) as image:
                yield image
        except Image.DecompressionBombError as error:
            raise SizeLimitError("The image is too large to be a B-scan.") from error


def read_image(
    path: InputPath, page: int = 0, allow_color: bool = False, verify_checksums: bool = True
) -> NDArray[Any]:
    """Return ``page`` as (row, column) at the file's bit depth. A colour image is refused unless ``allow_color``."""
    if verify_checksums and read_head(path, len(_PNG_SIGNATURE)) == _PNG_SIGNATURE:
        _verify_png_checksums(path)
    with _open_page(path, page, verify_checksums) as image:
        if _is_grayscale(image):
            return np.asarray(image)
        thumbnail = np.asarray(image.resize((48, 48), Image.Resampling.NEAREST).convert("RGB"))
        pixels = np.asarray(image.convert("L"))
    if not allow_color:
        require_grayscale(thumbnail)
    return pixels


def read_color_image(path: InputPath, page: int = 0) -> NDArray[Any]:
    """Return ``page`` as (row, column, RGB), or as (row, column) if it is stored in grey."""
    with _open_page(path, page) as image:
        return np.asarray(image if _is_grayscale(image) else image.convert("RGB"))


def read_image_size(path: InputPath) -> tuple[int, int] | None:
    """Return the (rows, columns) that ``read_image`` gives, or ``None`` if the header cannot be read."""
    with suppress_read_errors(), open_image(path) as image:
        return get_oriented_size(image)
    return None


def get_oriented_size(image: Image.Image) -> tuple[int, int]:
    """Return (rows, columns) after the EXIF rotation, which Pillow's size omits for JPEG only."""
    exif_orientation = image.getexif().get(ExifTags.Base.Orientation) if image.format == "JPEG" else None
    return image.size if exif_orientation in _TRANSPOSING_EXIF_ORIENTATIONS else image.size[::-1]


@contextmanager
def _open_page(path: InputPath, page: int, verify_checksums: bool = False) -> Iterator[Image.Image]:
    with open_image(path) as image:
        image.seek(page)
        validate_shape(*image.size)
        if verify_checksums and image.info.get("compression") in _DEFLATE_COMPRESSIONS:
            _verify_tiff_checksums(path, image.getexif())
        ImageOps.exif_transpose(image, in_place=True)
        image.info.pop("transparency", None)
        yield image


def _verify_png_checksums(path: InputPath) -> None:
    """Pillow skips the CRC of the pixel chunks while it decodes."""
    with open_image(path) as image:
        try:
            image.verify()
        except SyntaxError as error:
            raise ChecksumError from error


def _verify_tiff_checksums(path: InputPath, tags: Image.Exif) -> None:
    """libtiff stops at the last pixel of a Deflate strip, which can be before the checksum."""
    offsets = tags.get(ExifTags.Base.StripOffsets) or tags.get(ExifTags.Base.TileOffsets, ())
    with path.open("rb") as file:
        for offset in dict.fromkeys(np.ravel(offsets).tolist()):
            file.seek(offset)
            verify_deflate_stream(file, _MAX_IMAGE_BYTES)


def _is_grayscale(image: Image.Image) -> bool:
    return image.mode.startswith(("I", "F", "L")) and image.mode not in ("LA", "LAB")
