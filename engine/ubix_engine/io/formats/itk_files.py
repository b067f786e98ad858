"""Location, validation and opening of the files of one SimpleITK volume."""

import math
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import SimpleITK

from ubix_engine.errors import ReadError, TruncatedFileError, UnsupportedFormatError
from ubix_engine.io.checksums import GZIP_SIGNATURE, verify_deflate_stream
from ubix_engine.io.error_translation import translate_parser_errors
from ubix_engine.io.format_detection import detect_itk_suffix
from ubix_engine.io.paths import InputPath, find_sibling, get_file_size, read_head
from ubix_engine.io.stacking import MAX_DEFLATE_RATIO

SimpleITK.ProcessObject.SetGlobalWarningDisplay(False)
_IMAGE_IO_BY_SUFFIX = {".mha": "MetaImageIO", ".nrrd": "NrrdImageIO"}
_MAX_TEXT_HEADER_BYTES = 2**16
_MAX_BYTES_PER_VALUE, _MAX_EXTENSION_BYTES = 16, 2**26
_DATA_FILE = re.compile(rb"^(?:ElementDataFile\s*=|data ?file:)[ \t]*([^\r\n]*)", re.MULTILINE)
_ENCODED = re.compile(
    rb"^(?:CompressedData\s*=\s*True|BinaryData\s*=\s*False|encoding:\s*+(?!raw))", re.MULTILINE | re.IGNORECASE
)
_DEFLATED = re.compile(rb"^(?:CompressedData\s*=\s*True|encoding:\s*gz)", re.MULTILINE | re.IGNORECASE)
_END_OF_HEADER = {".mha": re.compile(rb"(?m)^ElementDataFile[^\n]*\n"), ".nrrd": re.compile(rb"\n\r?\n")}


def find_pixel_file(path: InputPath) -> InputPath | None:
    """Return the file with the pixels of the header at ``path``; ``None`` if they are in several files or elsewhere."""
    suffix = detect_itk_suffix(path)
    if path.suffix.lower() == ".hdr" and not suffix:
        pixel_path = find_sibling(path, ".img", ".img.gz")
    else:
        match = _DATA_FILE.search(read_head(path, _MAX_TEXT_HEADER_BYTES)) if suffix in _IMAGE_IO_BY_SUFFIX else None
        name = match[1].decode(errors="replace").strip().removeprefix("./") if match else "LOCAL"
        if name.upper() == "LOCAL":
            return path
        if re.search(r"^LIST\b|[%/\\:]", name):
            return None
        pixel_path = next((sibling for sibling in path.parent.iterdir() if sibling.name == name), None)
    if not pixel_path:
        raise ReadError("The file with this header's pixels is not in its directory.")
    return pixel_path


@contextmanager
def open_image_reader(path: InputPath) -> Iterator[Any]:
    """Yield a ``SimpleITK.ImageFileReader`` that has read the header at ``path``. Its errors count as damage."""
    suffix, pixel_path = detect_itk_suffix(path) or "", find_pixel_file(path)
    with ExitStack() as cleanup, translate_parser_errors():
        if not _can_open_in_place(path, suffix):
            path = _copy_volume(path, pixel_path, suffix, Path(cleanup.enter_context(TemporaryDirectory())))
        reader = SimpleITK.ImageFileReader()
        reader.SetFileName(str(path))
        reader.SetImageIO(_IMAGE_IO_BY_SUFFIX.get(suffix, ""))
        try:
            reader.ReadImageInformation()
            yield reader
        except RuntimeError as error:
            if "Failed to allocate memory" in str(error):  # SimpleITK raises one type for every failure.
                raise MemoryError from error
            raise


def validate_file_size(path: InputPath, reader: Any) -> None:
    """Raise ``TruncatedFileError`` if the pixel file is too small for the header that ``reader`` has read.

    The NRRD library never closes a file that it fails to read, which on Windows stays locked.
    """
    if not (pixel_path := find_pixel_file(path)):
        return
    if reader.HasMetaDataKey("bitpix"):
        may_be_compressed = read_head(pixel_path, len(GZIP_SIGNATURE)) == GZIP_SIGNATURE
    else:
        has_text_header = detect_itk_suffix(path) in _IMAGE_IO_BY_SUFFIX
        may_be_compressed = not has_text_header or bool(_ENCODED.search(read_head(path, _MAX_TEXT_HEADER_BYTES)))
    stored_length = get_file_size(pixel_path) - _get_text_header_length(pixel_path)
    if stored_length * (MAX_DEFLATE_RATIO if may_be_compressed else 1) < _get_min_data_length(reader):
        raise TruncatedFileError


def verify_pixel_data(path: InputPath, reader: Any) -> None:
    """Verify the length and checksum of compressed pixels.

    SimpleITK returns damaged data as it is, and fills what is missing with zeros, which resemble blinks.
    """
    pixel_path, suffix = find_pixel_file(path), detect_itk_suffix(path)
    if not pixel_path:
        return
    offset = _get_text_header_length(pixel_path)
    if suffix in _END_OF_HEADER:
        if not _DEFLATED.search(read_head(path, _MAX_TEXT_HEADER_BYTES)) or (pixel_path == path and not offset):
            return
    elif read_head(pixel_path, len(GZIP_SIGNATURE)) != GZIP_SIGNATURE:
        return
    min_length = _get_min_data_length(reader)
    with pixel_path.open("rb") as file:
        file.seek(offset)
        if verify_deflate_stream(file, _MAX_BYTES_PER_VALUE * min_length + _MAX_EXTENSION_BYTES) < min_length:
            raise TruncatedFileError


def _get_text_header_length(path: InputPath) -> int:
    """Return the length of the MetaImage or NRRD header at the start of ``path``, or 0 if there is none."""
    pattern = _END_OF_HEADER.get(detect_itk_suffix(path) or "")
    end_of_header = pattern.search(read_head(path, _MAX_TEXT_HEADER_BYTES)) if pattern else None
    return end_of_header.end() if end_of_header else 0


def _get_min_data_length(reader: Any) -> int:
    """Return the uncompressed length of the pixels. For NIfTI and Analyze, it includes the header before them."""
    voxel_count: int = math.prod(reader.GetSize())
    if not reader.HasMetaDataKey("bitpix"):
        value_size = SimpleITK.Image(1, 1, reader.GetPixelID()).GetSizeOfPixelComponent()
        return voxel_count * int(reader.GetNumberOfComponents() * value_size)
    data_offset, bit_count = (float(reader.GetMetaData(key)) for key in ("vox_offset", "bitpix"))
    return int(data_offset if 0 < data_offset < 2**40 else 0) + voxel_count * int(bit_count) // 8


def _can_open_in_place(path: InputPath, suffix: str) -> bool:
    """SimpleITK needs a file on disk, with an ASCII path on Windows, and with the usual ``suffix`` for NIfTI.

    Given ``a.nii.gz``, it reads the pixels of ``a.nii`` if that exists.
    """
    is_misnamed = suffix.startswith(".nii") and not path.name.endswith(suffix)
    is_shadowed = suffix == ".nii.gz" and path.with_suffix("").is_file()
    has_unsupported_characters = sys.platform == "win32" and not str(path).isascii()
    return isinstance(path, Path) and not (is_misnamed or is_shadowed or has_unsupported_characters)


def _copy_volume(path: InputPath, pixel_path: InputPath | None, suffix: str, output_directory: Path) -> Path:
    """Copy the header at ``path`` and its pixel file, and return the path of the header's copy."""
    if not pixel_path:
        raise UnsupportedFormatError(
            "This header's pixels are in several files or another directory. Save them as one file."
        )
    names = (
        {path: "scan" + (suffix or path.suffix)}
        if pixel_path == path
        else {path: path.name, pixel_path: pixel_path.name}
    )
    for source_path, name in names.items():
        with source_path.open("rb") as source, (output_directory / name).open("wb") as copy:
            shutil.copyfileobj(source, copy)
    return output_directory / names[path]
