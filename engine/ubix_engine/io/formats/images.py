"""Scans that are stored as one image file per B-scan."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ubix_engine.arrays import Floats
from ubix_engine.errors import DamagedFileError, ReadError, UnsupportedFormatError
from ubix_engine.io.error_translation import suppress_read_errors
from ubix_engine.io.filename_grouping import extract_number_sequences, group_numbered_files
from ubix_engine.io.format_detection import VIDEO_MESSAGE
from ubix_engine.io.formats.image_files import (
    get_oriented_size,
    open_image,
    read_color_image,
    read_image,
    read_image_size,
)
from ubix_engine.io.geometry import find_grid_indices
from ubix_engine.io.grayscale import convert_to_uint8
from ubix_engine.io.normalization import StoredArray, create_normalized_series
from ubix_engine.io.paths import InputPath, get_disk_paths
from ubix_engine.io.retina_statistics import sample_indices
from ubix_engine.io.series import MIN_STACK_SIZE, DecodedScan, Series
from ubix_engine.io.stacking import stack_bscans, validate_shape
from ubix_engine.scan.volume import Localizer, ScanInfo
from ubix_engine.text import format_count

type ImageSize = tuple[int, int]

UNEVENLY_NUMBERED_NOTE = "The files are not evenly numbered, so their order may not be the scan's."


class LocalizerFile(NamedTuple):
    """The image file of a localizer, with the other fields of its ``Localizer``."""

    path: InputPath
    lines: Floats | None = None
    approximate: bool = False


@dataclass(frozen=True)
class ImageSequenceDecoder:
    """Decodes a volume of ``shape`` (B-scan, depth, A-scan) from the files in ``paths``, keyed by B-scan index.

    ``source_paths`` are all the image files from which these were selected by name.
    """

    shape: tuple[int, int, int]
    paths: dict[int, InputPath]
    localizer: LocalizerFile | None = None
    source_paths: tuple[InputPath, ...] = ()
    verify_checksums: bool = True

    def __call__(self) -> DecodedScan:
        if not self.paths:
            raise ReadError("The B-scan images that the XML file names are not in its directory.")
        return stack_bscans(self.shape, self._decode_bscan, self._decode_localizer)

    def decode_color_frame(self, index: int) -> NDArray[Any]:
        return read_color_image(self.paths[index])

    def sample_images(self) -> list[NDArray[Any]]:
        """Return up to three of the images, in grey."""
        return [read_image(self.paths[index], allow_color=True) for index in sample_indices(len(self.paths), 3)]

    def _decode_bscan(self, index: int) -> NDArray[Any] | None:
        if index not in self.paths:
            return None
        pixels = read_image(self.paths[index], verify_checksums=self.verify_checksums)
        if pixels.shape != self.shape[1:]:
            raise DamagedFileError(f"The images are not of the declared size, {self.shape[2]} x {self.shape[1]}.")
        return pixels

    def _decode_localizer(self) -> Localizer | None:
        if self.localizer:
            path, lines, approximate = self.localizer
            with suppress_read_errors():
                return Localizer(convert_to_uint8(read_image(path, allow_color=True)), lines, approximate)
        return None


def list_file(path: InputPath) -> list[Series]:
    """List the image at ``path`` as a scan of one B-scan."""
    with open_image(path) as image:
        if image.format in ("PNG", "WEBP") and getattr(image, "is_animated", False):
            raise UnsupportedFormatError(VIDEO_MESSAGE)
        size = get_oriented_size(image)
    return [_create_series([path], size, ScanInfo(format="Image"))]


def list_files(paths: Sequence[InputPath]) -> list[Series]:
    """List one series for each sequence of numbered names in ``paths``, so that two eyes are never stacked."""
    sizes = {path: read_image_size(path) for path in paths}
    if not any(sizes.values()):
        raise DamagedFileError(
            "None of the images in this directory can be read: they are empty, truncated or damaged."
        )
    groups = group_numbered_files(paths, _measure_dissimilarity)
    ungrouped_count, source_paths, series_list = len(paths) - sum(map(len, groups)), tuple(paths), []
    for group in groups:
        stacks = group_by_size(group, sizes)
        skipped_count = ungrouped_count + len(set(group).difference(*stacks.values()))
        for size, files in stacks.items():
            notes = create_skipped_image_notes(skipped_count) + _create_order_notes(files)
            info = ScanInfo(format="Image folder", label=f"{files[0].name} to {files[-1].name}", notes=notes)
            series_list.append(_create_series(files, size, info, source_paths))
    return series_list


def group_by_size(paths: list[InputPath], sizes: dict[InputPath, ImageSize | None]) -> dict[ImageSize, list[InputPath]]:
    """Return the files of each size that is a scan, and not a localizer. An unreadable file belongs to every size."""
    counts = Counter(filter(None, map(sizes.get, paths)))
    scan_sizes = [size for size, count in counts.items() if count >= min(MIN_STACK_SIZE, max(counts.values()))]
    return {size: [path for path in paths if sizes[path] in (size, None)] for size in scan_sizes}


def create_skipped_image_notes(skipped_count: int) -> tuple[str, ...]:
    return (f"Skipped {format_count(skipped_count, 'image')} of another name or size.",) if skipped_count else ()


def _create_series(
    files: list[InputPath], size: ImageSize, info: ScanInfo, source_paths: tuple[InputPath, ...] = ()
) -> Series:
    shape = (len(files), *size)
    validate_shape(*shape)
    decoder = ImageSequenceDecoder(shape, dict(enumerate(files)), source_paths=source_paths)
    stored = StoredArray(shape, decoder, has_frames=True, decode_color_frame=decoder.decode_color_frame)
    info = replace(info, files=get_disk_paths(files), burned_in_annotation=None)
    return create_normalized_series(info, stored, decoder.sample_images)


def _create_order_notes(files: list[InputPath]) -> tuple[str, ...]:
    """A directory declares no B-scan count, so a gap in the numbering is reported but not filled."""
    for numbers in extract_number_sequences(files):
        if indices := find_grid_indices(numbers):
            gaps = ", ".join(str(index + 1) for index in np.flatnonzero(np.diff(indices) > 1))
            return (f"The file numbering skips after B-scan {gaps}: images may be missing.",) if gaps else ()
    return (UNEVENLY_NUMBERED_NOTE,) if len(files) > 1 else ()


def _measure_dissimilarity(pairs: list[tuple[InputPath, InputPath]]) -> float:
    """Return the median, over a sample of ``pairs``, of the mean absolute difference between their thumbnails."""
    differences = []
    for index in sample_indices(len(pairs), 7) if pairs else ():
        with suppress_read_errors():
            images = (Image.fromarray(read_image(path).astype(np.float32)) for path in pairs[index])
            first, second = (np.asarray(image.resize((32, 32), Image.Resampling.BOX)) for image in images)
            differences.append(np.abs(first - second).mean())
    return float(np.median(differences)) if differences else np.inf
