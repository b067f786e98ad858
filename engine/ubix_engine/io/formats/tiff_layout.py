"""Assignment of a TIFF file's pages to volumes, by its ImageJ or OME description or else by page size."""

import math
from collections import Counter
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any
from xml.etree.ElementTree import fromstring

import numpy as np

from ubix_engine.errors import DamagedFileError, TruncatedFileError, UnsupportedFormatError
from ubix_engine.io.paths import InputPath, get_file_size, read_range
from ubix_engine.io.series import MIN_STACK_SIZE
from ubix_engine.io.stacking import MAX_SIDE, validate_shape
from ubix_engine.text import join_text

_MM_PER_UNIT = {
    **dict.fromkeys(("micron", "microns", "um", "µm", "μm", "\\u00b5m"), 1e-3),
    "nm": 1e-6,
    "mm": 1.0,
    "cm": 10.0,
    "m": 1e3,
}
_IMAGEJ_COUNT_KEYS = ("images", "frames", "slices", "channels")
_AXIS_NAMES = {"T": "time point", "C": "channel"}
_DAMAGED_MESSAGE = "The TIFF file's directory is damaged."
_UNKNOWN_SPACINGS = (0.0, 0.0, 0.0)


@dataclass(frozen=True)
class TiffStack:
    """The ``pages`` of one volume, indexed from 0, with their ``size`` in (rows, columns).

    If ``has_single_ifd``, the file has one image file directory, and the other pages' pixels follow the first's.
    """

    path: InputPath
    pages: tuple[int, ...]
    size: tuple[int, int]
    label: str = ""
    spacings_mm: tuple[float, ...] = _UNKNOWN_SPACINGS
    has_single_ifd: bool = False


def find_stacks(tiff: Any, path: InputPath, sizes: list[tuple[int, int]]) -> list[TiffStack]:
    """Return the volumes in the open ``tiff``, whose pages have the (rows, columns) in ``sizes``."""
    stacks = _find_declared_stacks(tiff, path, sizes) or _group_pages_by_size(path, sizes)
    if not stacks[0].has_single_ifd and max(max(stack.pages) for stack in stacks) >= len(sizes):
        raise DamagedFileError(_DAMAGED_MESSAGE)
    if stacks[0].has_single_ifd:
        page, page_count = tiff.pages.first, sum(len(stack.pages) for stack in stacks)
        if not page.is_contiguous or page.dataoffsets[0] + page_count * page.nbytes > get_file_size(path):
            raise TruncatedFileError
    return stacks


def read_page_sizes(tiff: Any, path: InputPath) -> list[tuple[int, int]]:
    """Return each page's (rows, columns). tifffile silently stops at a truncated page, so that is checked here."""
    validate_shape(max(1, len(tiff.pages)))
    pages = list(tiff.pages)
    sizes = [(page.imagelength, page.imagewidth) for page in pages]
    numbers = chain(*sizes, *(page.dataoffsets for page in pages), *(page.databytecounts for page in pages))
    if len(pages) < len(tiff.pages) or not all(isinstance(number, int) for number in numbers):
        raise DamagedFileError(_DAMAGED_MESSAGE)
    if not sizes or any(read_range(path, tiff.pages.next_page_offset, tiff.tiff.offsetsize)):
        raise TruncatedFileError
    return sizes


def find_pages_of_size(sizes: list[tuple[int, int]], size: tuple[int, int]) -> tuple[int, ...]:
    """Return the indices at which ``sizes`` equals ``size``."""
    return tuple(page for page, page_size in enumerate(sizes) if page_size == size)


def _group_pages_by_size(path: InputPath, sizes: list[tuple[int, int]]) -> list[TiffStack]:
    """A size with few pages is a localizer or a thumbnail. Every other size is a scan."""
    counts = Counter(sizes)
    scan_sizes = [size for size, count in counts.items() if count >= MIN_STACK_SIZE] or [counts.most_common(1)[0][0]]
    return [TiffStack(path, find_pages_of_size(sizes, size), size) for size in scan_sizes]


def _find_declared_stacks(tiff: Any, path: InputPath, sizes: list[tuple[int, int]]) -> list[TiffStack]:
    """Return the volumes that the file's description declares, if it has one."""
    if tiff.is_imagej:
        return _find_imagej_stacks(tiff, path, sizes)
    if not (tiff.is_ome or tiff.is_shaped):
        return []
    stacks = []
    ome_spacings_mm = _parse_ome_spacings(tiff.ome_metadata) if tiff.is_ome else []
    for series_index, series in enumerate(tiff.series):
        pages = [page.index for page in series.pages if page is not None]
        axes = [(axis, length) for axis, length in zip(series.axes, series.shape, strict=True) if axis not in "YXS"]
        page_count = math.prod(length for _, length in axes)
        has_single_ifd = len(pages) == 1 and series.is_truncated
        if has_single_ifd:
            pages = list(range(min(page_count, MAX_SIDE + 1)))
        if len(pages) != page_count:
            raise UnsupportedFormatError("The TIFF file contains only part of its stack. Save it as one file.")
        spacings_mm = ome_spacings_mm[series_index] if series_index < len(ome_spacings_mm) else _UNKNOWN_SPACINGS
        stacks += _split_hyperstack(
            TiffStack(path, tuple(pages), sizes[pages[0]], "", spacings_mm, has_single_ifd), axes
        )
    # tifffile treats each separately appended page as a series.
    return [stack for stack in stacks if len(stack.pages) > 1] or (stacks if len(sizes) == 1 else [])


def _find_imagej_stacks(tiff: Any, path: InputPath, sizes: list[tuple[int, int]]) -> list[TiffStack]:
    metadata = tiff.imagej_metadata or {}
    page_count, *lengths = (int(_parse_positive_number(metadata.get(key))) or 1 for key in _IMAGEJ_COUNT_KEYS)
    validate_shape(page_count)
    if 1 < len(sizes) < page_count:
        raise TruncatedFileError
    if len(sizes) > page_count or len(set(sizes)) > 1:  # Another program edited the file, but kept its description.
        return []
    default_unit = metadata.get("unit", "")
    x_spacing, y_spacing = (1 / (_parse_positive_number(value) or math.inf) for value in tiff.pages.first.resolution)
    spacings_mm = tuple(
        _parse_positive_number(spacing) * _MM_PER_UNIT.get(str(metadata.get(unit_key, default_unit)).lower(), 0)
        for spacing, unit_key in ((metadata.get("spacing"), "zunit"), (y_spacing, "yunit"), (x_spacing, "unit"))
    )
    hyperstack = TiffStack(path, tuple(range(page_count)), sizes[0], "", spacings_mm, len(sizes) == 1 < page_count)
    axes = list(zip("TZC", lengths, strict=True)) if math.prod(lengths) == page_count else [("Z", page_count)]
    return _split_hyperstack(hyperstack, axes)


def _split_hyperstack(hyperstack: TiffStack, axes: list[tuple[str, int]]) -> list[TiffStack]:
    """Return one stack per time point and channel. Without a Z axis, the longest axis indexes the B-scans."""
    axes = [(axis, length) for axis, length in axes if length > 1]
    if len(axes) < 2:
        return [hyperstack]
    bscan_axis = max(range(len(axes)), key=lambda position: (axes[position][0] == "Z", axes[position][1]))
    pages = np.moveaxis(np.reshape(hyperstack.pages, [length for _, length in axes]), bscan_axis, -1)
    names = [_AXIS_NAMES.get(axis, "volume") for position, (axis, _) in enumerate(axes) if position != bscan_axis]
    volumes = []
    for index in np.ndindex(pages.shape[:-1]):
        label = join_text(*(f"{name} {number + 1}" for name, number in zip(names, index, strict=True)), separator=", ")
        volumes.append(replace(hyperstack, pages=tuple(pages[index].tolist()), label=label or ""))
    return volumes


def _parse_ome_spacings(description: str) -> list[tuple[float, ...]]:
    """Return each image's (z, y, x) spacing in millimetres. OME's default unit is the micrometre."""
    return [
        tuple(
            _parse_positive_number(pixels.get(f"PhysicalSize{axis}"))
            * _MM_PER_UNIT.get(pixels.get(f"PhysicalSize{axis}Unit", "um"), 0)
            for axis in "ZYX"
        )
        for pixels in fromstring(description).iterfind(".//{*}Pixels")
    ]


def _parse_positive_number(value: Any) -> float:
    """Return ``value`` as a float, or 0 unless it is a positive number."""
    try:
        return float(value) if 0 < float(value) < 1e9 else 0.0
    except TypeError, ValueError:
        return 0.0
