"""HEYEX's composite images: the localizer on the left, the B-scan on the right, and a caption below.

The caption can contain the patient's name, so it is cropped from both.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ubix_engine.arrays import Floats
from ubix_engine.io.geometry import LineGeometry, measure_lines
from ubix_engine.io.heyex_scan_lines import detect_scan_lines
from ubix_engine.io.retina_statistics import MIN_RETINA_SIDE, has_retinal_profile, sample_indices
from ubix_engine.io.series import DecodedScan
from ubix_engine.scan.volume import Localizer

type ColorFrameDecoder = Callable[[int], NDArray[Any] | None]

_MAX_BLANK_RANGE = 6  # The intensity range that JPEG leaves in an empty row.
_MIN_TEXT_CONTRAST = 80
_MIN_STROKE_COUNT = 10
_MIN_EDGE_CONTRAST = 4
_HEYEX_ROWS, _MAX_CAPTION_ROWS = 496, 160
_CAPTION_NOTE = "The caption below the B-scans was cropped."
_LOCALIZER_NOTE = "The left part of each image is used as the localizer."


def split_composite(decoded: DecodedScan, decode_color_frame: ColorFrameDecoder | None) -> DecodedScan:
    """Crop the images in ``decoded`` to the B-scan, and extract the localizer. Other images are returned unchanged.

    ``decode_color_frame`` decodes an image again with its colours, to detect the green scan line.
    """
    pixels = decoded.pixels
    if min(pixels.shape[1:]) < 2 * MIN_RETINA_SIDE:
        return decoded
    present_indices = np.array([index for index in range(len(pixels)) if index not in decoded.missing])
    mean_image = pixels[present_indices[sample_indices(len(present_indices), 3)]].mean(axis=0, dtype=np.float32)
    left = _find_localizer_width(mean_image)
    bottom = _find_localizer_height(mean_image, left) if left else _find_caption_top(mean_image)
    if not left and bottom == len(mean_image):
        return decoded
    bscans = replace(
        decoded,
        pixels=np.ascontiguousarray(pixels[:, : _find_bscan_height(mean_image[:bottom, left:]), left:]),
        info_overrides=decoded.info_overrides | {"burned_in_annotation": True},
        notes=decoded.notes + ((_CAPTION_NOTE,) if bottom < len(mean_image) else ()),
    )
    if not left:
        return bscans
    indices = present_indices[np.unique(np.linspace(0, len(present_indices) - 1, 5).astype(int))].tolist()
    fundus = np.median(pixels[indices, :bottom, :left], axis=0).astype(np.uint8)  # The median removes the scan line.
    color_frames = {index: decode_color_frame(index) for index in indices} if decode_color_frame else {}
    color_localizers = {index: image[:bottom, :left] for index, image in color_frames.items() if image is not None}
    pattern, lines = detect_scan_lines(color_localizers, len(pixels))
    return replace(
        bscans,
        localizer=Localizer(fundus, lines, approximate=True, burned_in_annotation=True),
        info_overrides=bscans.info_overrides | {"pattern": pattern} | _get_geometry(lines).get_info_fields(),
        notes=(*bscans.notes, _LOCALIZER_NOTE),
    )


def _get_geometry(lines: Floats | None) -> LineGeometry:
    """The drawn lines are too coarse to show uneven spacing, and only a horizontal one has a known direction."""
    geometry = LineGeometry() if lines is None else measure_lines(np.linspace(lines[0], lines[-1], len(lines)))
    return geometry if geometry.positions and geometry.positions.first_at_bottom is not None else LineGeometry()


def has_localizer(image: NDArray[Any]) -> bool:
    """Return whether the (row, column) ``image`` has a localizer to the left of a B-scan."""
    return min(image.shape) >= 2 * MIN_RETINA_SIDE and _find_localizer_width(image.astype(np.float32)) > 0


def _find_localizer_width(image: Floats) -> int:
    """Return the column where the localizer meets the B-scan, or 0 if there is no localizer."""
    rows, columns = image.shape
    bands = image[: rows * 2 // 3 // 8 * 8].reshape(-1, 8, columns).mean(axis=1)
    min_width, max_width = max(columns // 6, rows // 2), min(columns * 2 // 3, rows * 11 // 10)
    boundary, contrast = _find_strongest_edge(bands.T, min_width, max_width)
    if contrast < _MIN_EDGE_CONTRAST:
        return 0
    bottom = _find_localizer_height(image, boundary)
    if 0 < boundary - bottom <= 8:  # This is the edge of the B-scan's own blank margin.
        boundary = bottom
    fundus, below = image[:bottom, :boundary], image[bottom:, :boundary]
    is_illuminated = np.percentile(fundus.mean(axis=1), 15) > 15 and np.median(fundus) < 240
    # A shadow in a B-scan also makes a vertical edge, but with retina to its left and no caption below.
    if len(below) > 0.03 * rows:
        return boundary if is_illuminated and _is_uniform(below) else 0
    return boundary if is_illuminated and not has_retinal_profile(fundus) else 0


def _find_localizer_height(image: Floats, width: int) -> int:
    """Without a visible lower edge the localizer is assumed to be square, which excludes any caption."""
    edge, contrast = _find_strongest_edge(image[:, :width], width * 7 // 10, min(width * 13 // 10, len(image)))
    if contrast >= _MIN_EDGE_CONTRAST:
        return edge
    return min(_HEYEX_ROWS if 0 < width - _HEYEX_ROWS < 16 else width, len(image))


def _find_strongest_edge(image: Floats, start: int, stop: int) -> tuple[int, float]:
    """Return the row after the strongest horizontal edge between rows ``start`` and ``stop``, and its contrast."""
    if stop - start < 4:
        return 0, 0.0
    # A running median preserves edges, and removes the lines that are drawn on a localizer.
    window_indices = (np.arange(start, stop)[:, None] + np.arange(-3, 4)).clip(0, len(image) - 1)
    rows = np.sort(image[:, :: max(1, image.shape[1] // 24)][window_indices], axis=1)[:, 3]
    # The difference spans two rows, because resizing blurs an edge.
    steps = np.percentile(np.abs(rows[2:] - rows[:-2]), 50, axis=1)
    edge_index = int(steps.argmax())
    first, second = np.abs(np.diff(rows[edge_index : edge_index + 3], axis=0)).mean(axis=1)
    return start + edge_index + (1 if first >= second else 2), float(steps[edge_index] - 2 * np.median(steps))


def _is_uniform(strip: Floats) -> bool:
    """Return whether most of ``strip`` has one intensity. Even an empty part of a B-scan has speckle."""
    return bool(np.mean(np.abs(strip - np.median(strip)) < 2) > 0.5)


def _find_caption_top(image: Floats) -> int:
    """Return the first row of a uniform strip with text at the bottom of ``image``, or else its row count."""
    rows, top = len(image), len(image) * 2 // 3
    offsets = np.abs(image[top:] - np.median(image[-1]))
    is_foreground, is_background = offsets > _MIN_TEXT_CONTRAST, offsets < 2 * _MAX_BLANK_RANGE
    stroke_counts = np.count_nonzero(np.diff(is_foreground, axis=1), axis=1) // 2
    # Unlike tissue, text has few intensities between its foreground and its background.
    is_text_row = (stroke_counts >= _MIN_STROKE_COUNT) & ((~is_background).sum(axis=1) < 4 * is_foreground.sum(axis=1))
    start = rows - int(np.logical_and.accumulate(is_background[::-1].mean(axis=1) > 0.4).sum())
    blank_rows = top + np.flatnonzero(is_background.mean(axis=1) > 0.995)
    if start <= _HEYEX_ROWS < rows <= _HEYEX_ROWS + _MAX_CAPTION_ROWS:
        start = _HEYEX_ROWS
    else:
        start = int(blank_rows[blank_rows >= start].min(initial=rows))
    return start if is_background[-1].mean() > 0.8 and is_text_row[start - top :].sum() >= 3 else rows


def _find_bscan_height(bscan: Floats) -> int:
    """Next to a localizer of 768 rows, a B-scan of 496 rows has blank filler rows below it."""
    has_filler = len(bscan) > _HEYEX_ROWS + 16 and np.ptp(bscan[_HEYEX_ROWS + 8 :], axis=1).max() <= _MAX_BLANK_RANGE
    return _HEYEX_ROWS if has_filler else len(bscan)
