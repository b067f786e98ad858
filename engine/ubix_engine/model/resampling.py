"""Resamples a B-scan to the networks' scale. That is done once, and both networks take their input from it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from PIL import Image

from ubix_engine.arrays import Floats, Pixels
from ubix_engine.scan.padding import remove_white_padding
from ubix_engine.scan.volume import Volume

ROW_UM = 7.8
DEFAULT_COLUMNS = 320
ASSUMED_DEPTH_UM = 2000.0
BLANK_VALUE, MAX_VALUE = -0.5, 1.5  # on the scale where the background is 0 and bright tissue is 1

_TRAINED_WIDTH_RANGE_UM = (4500, 9500)  # of the B-scans that were trained on, each in 320 columns
_TRAINED_COLUMN_UM = 20.0
_MAX_COLUMNS = 1600
_THUMBNAIL_FACTOR = 4
_MIN_CONTRAST = 0.05 * 255  # keeps an empty B-scan's noise from being scaled up to look like tissue
_TISSUE_THRESHOLD = 0.3
_TYPICAL_ROWS = 256
SIZE_STEP = 32  # the segmentation network takes multiples of it
_WINDOW_ROWS, _WINDOW_MARGIN = (96, 384), 16


@dataclass(frozen=True, eq=False)
class ResampledBScan:
    """A B-scan at the networks' scale, with its intensity levels.

    Attributes
    ----------
    pixels
        (row, column): the whole depth, at about :data:`ROW_UM` a row.
    background, contrast
        The background's grey value, and the range from it to bright tissue.
    window
        The rows that contain tissue, with a margin. It may extend past the image's edges.
    """

    pixels: Pixels
    background: float
    contrast: float
    window: range

    @classmethod
    def from_bscan(cls, bscan: Pixels, axial_um: float, column_count: int = DEFAULT_COLUMNS) -> Self:
        """Resample ``bscan``, whose rows are ``axial_um`` apart, to ``column_count`` columns."""
        pixels = resample_bscan(bscan, get_resampled_row_count(axial_um * len(bscan)), column_count)
        thumbnail = create_thumbnail(pixels)
        background, contrast, centre = estimate_tissue_levels(thumbnail)
        if len(pixels) > 1.2 * _TYPICAL_ROWS:  # empty rows would lower the contrast percentile
            first = round(np.clip(centre - _TYPICAL_ROWS / 2, 0, len(pixels) - _TYPICAL_ROWS) / _THUMBNAIL_FACTOR)
            background, contrast, _ = estimate_tissue_levels(
                thumbnail[first : first + _TYPICAL_ROWS // _THUMBNAIL_FACTOR]
            )
        return cls(
            pixels,
            background,
            contrast,
            _find_tissue_window(thumbnail, background + _TISSUE_THRESHOLD * contrast, centre),
        )

    @property
    def levels(self) -> Floats:
        return np.array([self.background, self.contrast], np.float32)

    @property
    def input_rows(self) -> range:
        """The rows that the segmentation network takes. Their count is the same for every B-scan of a volume."""
        row_count = int(np.clip(SIZE_STEP * np.ceil(len(self.pixels) / SIZE_STEP), *_WINDOW_ROWS))
        centred_top = (self.window.start + self.window.stop - row_count) // 2
        top = max(0, min(centred_top, len(self.pixels) - row_count))
        return range(top, top + row_count)

    @cached_property
    def normalized_window(self) -> Floats:
        return self.get_normalized_rows(self.window)

    @cached_property
    def peak_intensities(self) -> Floats:
        """For each pair of columns, the normalised intensity of its brightest block of 4 rows."""
        image = self.normalized_window
        blocks = image[0::4] + image[1::4] + image[2::4] + image[3::4]
        return np.asarray((blocks[:, 0::2] + blocks[:, 1::2]).max(axis=0) / 8)

    def get_rows(self, rows: range) -> Pixels:
        """Return the grey values of ``rows``, with 0 beyond the image."""
        inside = self.pixels[max(rows.start, 0) : max(rows.stop, 0)]
        padded = np.zeros((len(rows), self.pixels.shape[1]), np.uint8)
        padded[max(-rows.start, 0) :][: len(inside)] = inside
        return padded

    def get_normalized_rows(self, rows: range) -> Floats:
        """Return ``rows`` scaled from the background (0) to bright tissue (1), and blank beyond the image."""
        return normalize_rows(self.pixels, rows, self.background, self.contrast)


def get_resampled_row_count(depth_um: float) -> int:
    """Return the number of resampled rows in a B-scan that is ``depth_um`` deep."""
    return max(1, round(round(depth_um, 3) / ROW_UM))


def get_resampled_column_count(volume: Volume) -> int:
    """Return 320 for a scan of a typical or unknown width, and otherwise the count that gives about 20 µm a column."""
    width_um = volume.spacing.lateral and volume.spacing.lateral * volume.pixels.shape[2]
    if width_um is None or _TRAINED_WIDTH_RANGE_UM[0] <= width_um <= _TRAINED_WIDTH_RANGE_UM[1]:
        return DEFAULT_COLUMNS
    return int(np.clip(SIZE_STEP * round(width_um / _TRAINED_COLUMN_UM / SIZE_STEP), 64, _MAX_COLUMNS))


def resample_bscan(bscan: Pixels, rows: float, columns: int) -> Pixels:
    """Resize ``bscan`` with antialiasing, and blacken its white padding. Reducing by blocks first halves the time."""
    size = (columns, max(1, round(rows)))
    return remove_white_padding(
        np.asarray(Image.fromarray(bscan).resize(size, Image.Resampling.BILINEAR, reducing_gap=1.0))
    )


def create_thumbnail(image: Pixels) -> Pixels:
    """Return the means of 4 x 4 blocks of ``image``."""
    return np.asarray(Image.fromarray(image).reduce(_THUMBNAIL_FACTOR))


def estimate_tissue_levels(thumbnail: Pixels) -> tuple[float, float, float]:
    """Return the median grey value, the range from it to the 99.5th percentile, and the tissue's centre row.

    The row is that of the image from which ``thumbnail`` was made.
    """
    median, bright = np.searchsorted(
        np.bincount(thumbnail.ravel()).cumsum(), [0.5 * thumbnail.size, 0.995 * thumbnail.size]
    )
    contrast = max(float(bright - median), _MIN_CONTRAST)
    above = np.clip((thumbnail - np.float32(median)) / contrast - _TISSUE_THRESHOLD, 0, 1 - _TISSUE_THRESHOLD)
    weights = np.square(above).sum(axis=1) + 1e-6
    return (
        float(median),
        contrast,
        float((np.arange(len(thumbnail)) + 0.5) @ weights / weights.sum()) * _THUMBNAIL_FACTOR,
    )


def normalize_rows(image: Pixels, rows: range, background: float, contrast: float) -> Floats:
    """Return ``rows`` of ``image`` as ``(value - background) / contrast``, clipped, and blank beyond the image."""
    inside = image[max(rows.start, 0) : max(rows.stop, 0)]
    band = np.full((len(rows), image.shape[1]), BLANK_VALUE, np.float32)
    scaled = (inside - np.float32(background)) * np.float32(1 / contrast)
    np.clip(scaled, BLANK_VALUE, MAX_VALUE, out=band[max(-rows.start, 0) :][: len(inside)])
    return band


def _find_tissue_window(thumbnail: Pixels, tissue_grey: float, centre: float) -> range:
    """Return the rows that exceed ``tissue_grey``, with a margin. Their count is a multiple of ``SIZE_STEP``."""
    blocks = np.asarray(Image.fromarray(thumbnail).reduce((4, 1)))
    found = np.flatnonzero(blocks.max(axis=1) > tissue_grey) * _THUMBNAIL_FACTOR
    first, last = (found[0], found[-1] + _THUMBNAIL_FACTOR) if len(found) else (centre, centre)
    required_rows = last - first + 2 * _WINDOW_MARGIN
    height = int(np.clip(SIZE_STEP * np.ceil(required_rows / SIZE_STEP), *_WINDOW_ROWS))
    top = round((centre if required_rows > height else (first + last) / 2) - height / 2)
    return range(top, top + height)
