"""TIFF stacks: plain pages, ImageJ and OME, with their voxel sizes, channels and time points."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import tifffile
from numpy.typing import NDArray

from ubix_engine.errors import TruncatedFileError, UnsupportedFormatError
from ubix_engine.io.channels import drop_channel_axis, extract_single_color_bscan
from ubix_engine.io.error_translation import translate_parser_errors
from ubix_engine.io.formats import images
from ubix_engine.io.formats.image_files import read_color_image, read_image
from ubix_engine.io.formats.tiff_layout import TiffStack, find_stacks, read_page_sizes
from ubix_engine.io.grayscale import convert_to_uint8
from ubix_engine.io.metadata import UNVERIFIED_FORMAT_NOTE
from ubix_engine.io.normalization import StoredArray, create_normalized_series
from ubix_engine.io.paths import InputPath, get_disk_paths, get_file_size, read_range
from ubix_engine.io.retina_statistics import sample_indices
from ubix_engine.io.series import DecodedScan, Series
from ubix_engine.io.stacking import stack_bscans, validate_shape
from ubix_engine.scan.volume import ScanInfo

logging.getLogger("tifffile").disabled = True  # Its messages include the file name, which can identify a patient.


@dataclass(frozen=True)
class TiffDecoder:
    """Decodes ``stack``. ``page_sizes`` are the (rows, columns) of every page in its file.

    If ``is_planar``, the B-scans are the colour planes of one page, which is how tifffile saves three or four.
    """

    stack: TiffStack
    page_sizes: list[tuple[int, int]]
    is_planar: bool = False

    def __call__(self) -> DecodedScan:
        if self.is_planar:
            return self._decode_planes()
        with _open_tiff(self.stack.path) as tiff:
            with translate_parser_errors():
                pages = list(tiff.pages)
            return stack_bscans((len(self.stack.pages), *self.stack.size), partial(self._read_page, pages))

    def decode_color_frame(self, index: int) -> NDArray[Any]:
        return read_color_image(self.stack.path, self.stack.pages[index])

    def sample_pages(self) -> list[NDArray[Any]]:
        """Return up to three pages, in grey."""
        indices = sample_indices(len(self.stack.pages), 3).tolist()
        with _open_tiff(self.stack.path) as tiff:
            return [self._read_page(tiff.pages, index, allow_color=True) for index in indices]

    def _decode_planes(self) -> DecodedScan:
        with _open_tiff(self.stack.path) as tiff, translate_parser_errors():
            planes = tiff.pages.first.asarray()
        bscan = extract_single_color_bscan(planes)
        return DecodedScan(convert_to_uint8(planes if bscan is None else bscan))

    def _read_page(self, pages: Any, index: int, allow_color: bool = False) -> NDArray[Any]:
        """Pillow converts any page to grey, but must seek through all earlier pages, so it is the last resort."""
        path, page_index = self.stack.path, self.stack.pages[index]
        with translate_parser_errors():
            page = pages[0 if self.stack.has_single_ifd else page_index]
            if page.dtype is None or not page.dataoffsets:
                raise UnsupportedFormatError("The TIFF file's pixel type is not supported.")
            if self.stack.has_single_ifd:
                data = read_range(path, page.dataoffsets[0] + page_index * page.nbytes, page.nbytes)
                pixels = np.frombuffer(data, page.dtype.newbyteorder(page.parent.byteorder)).reshape(page.shape)
                return drop_channel_axis(pixels[None])[0] if pixels.ndim == 3 else pixels
            if sum(page.databytecounts) > get_file_size(path):
                raise TruncatedFileError
            is_grayscale = page.photometric == tifffile.PHOTOMETRIC.MINISBLACK and page.samplesperpixel == 1
            is_lossless = page.bitspersample >= 8 and page.compression != tifffile.COMPRESSION.JPEG
            if is_grayscale and is_lossless and page.keyframe.tags.valueof("Orientation", 1) == 1:
                return np.asarray(page.asarray(maxworkers=1))
        return read_image(path, page_index, allow_color)


def list_file(path: InputPath) -> list[Series]:
    """List each stack, time point and channel of the TIFF file at ``path``."""
    with _open_tiff(path) as tiff, translate_parser_errors():
        page_sizes = read_page_sizes(tiff, path)
        stacks = find_stacks(tiff, path, page_sizes)
        is_planar = len(page_sizes) == 1 and tiff.is_shaped and tiff.pages.first.axes == "SYX"
        first_page_shape = tiff.pages.first.shape
    if is_planar:
        validate_shape(*first_page_shape)
        decoder = TiffDecoder(TiffStack(path, (0,), page_sizes[0]), page_sizes, is_planar=True)
        return [create_normalized_series(_create_info(path, "Multi-page TIFF"), StoredArray(first_page_shape, decoder))]
    if len(page_sizes) == len(stacks[0].pages) == 1 and not any(stacks[0].spacings_mm):
        return images.list_file(path)
    notes = images.create_skipped_image_notes(max(0, len(page_sizes) - sum(len(stack.pages) for stack in stacks)))
    return [_create_series(TiffDecoder(stack, page_sizes)).add_notes(*notes) for stack in stacks]


def _create_series(decoder: TiffDecoder) -> Series:
    stack = decoder.stack
    shape = (len(stack.pages), *stack.size)
    validate_shape(*shape)
    stored = StoredArray(
        shape,
        decoder,
        has_frames=shape[0] == 1,
        spacings_mm=stack.spacings_mm,
        decode_color_frame=None if stack.has_single_ifd else decoder.decode_color_frame,
    )
    info = _create_info(stack.path, "Multi-page TIFF" if shape[0] > 1 else "Image", stack.label)
    return create_normalized_series(info, stored, decoder.sample_pages)


def _create_info(path: InputPath, format_name: str, label: str = "") -> ScanInfo:
    files, notes = get_disk_paths([path]), (UNVERIFIED_FORMAT_NOTE,)
    return ScanInfo(label=label, files=files, format=format_name, burned_in_annotation=None, notes=notes)


@contextmanager
def _open_tiff(path: InputPath) -> Iterator[Any]:
    """The other files that an OME-TIFF refers to are never opened."""
    with path.open("rb") as file:
        with translate_parser_errors():
            tiff = tifffile.TiffFile(file, _multifile=False)
        with tiff:
            tiff.filehandle.set_lock(True)
            yield tiff
