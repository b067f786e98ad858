"""Thumbnail statistics that identify a scan's depth axis, its top, its polarity and its retinal thickness."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ubix_engine.arrays import Floats, Ints, Mask, Pixels
from ubix_engine.scan.padding import find_white_padding

MIN_RETINA_SIDE = 48  # An image with a shorter side, in pixels, cannot show a retina.
_THUMBNAIL_ROWS, _THUMBNAIL_COLUMNS = 128, 32
_THUMBNAIL_COUNT, _SAMPLED_LINE_COUNT, _BIN_COUNT = 9, 12, 32
_MIN_TISSUE_CONTRAST = 15  # Intensity levels from background to tissue. Less is a blink.
_TISSUE_THRESHOLD = 0.35  # A fraction of that contrast.
_MIN_GRADIENT_RATIO = 1.3
_MIN_SKEW, _MIN_TAIL = 0.15, 0.03


@dataclass(frozen=True)
class OrientationVotes:
    """How many of the ``section_count`` thumbnails with tissue are clearly upright, and clearly upside down."""

    section_count: int
    upright_count: int
    upside_down_count: int

    @property
    def is_upright(self) -> bool:
        return self.upright_count >= max(self.upside_down_count, self.section_count / 3, 1)

    @property
    def is_upside_down(self) -> bool:
        """This needs a large majority: a run of flipped B-scans is an artifact, and no reason to flip the others."""
        return self.upside_down_count >= max(4 * self.upright_count, self.section_count / 2, 1)


def sample_indices(count: int, max_sample_count: int) -> Ints:
    """Return up to ``max_sample_count`` evenly spaced indices below ``count``, avoiding the ends."""
    return np.unique(((np.arange(max_sample_count) + 0.5) * count / max_sample_count).astype(int))


def create_thumbnails(bscans: Pixels) -> Floats:
    """Return float32 (sample, 128, 32) thumbnails of up to nine of ``bscans``. The averaging removes speckle."""
    indices = sample_indices(len(bscans), _THUMBNAIL_COUNT)
    images = (Image.fromarray(np.ascontiguousarray(bscans[index])) for index in indices)
    return np.array(
        [image.resize((_THUMBNAIL_COLUMNS, _THUMBNAIL_ROWS), Image.Resampling.BOX) for image in images], np.float32
    )


def is_inverted(thumbnails: Floats) -> bool:
    """Return whether most ``thumbnails`` show a dark retina on a white background."""
    inversion_votes = []
    for image in thumbnails:
        intensities = image[~find_white_padding(255 - image) & (np.ptp(image, axis=0) > _MIN_TISSUE_CONTRAST)]
        if intensities.size:
            dark, median, bright = np.percentile(intensities, [1, 50, 99])
            # White padding is bright too, but it ends abruptly, while tissue fades into the background.
            darkest_count, _, _, fading_count = np.histogram(intensities, 4, (dark, dark + 0.95 * (median - dark) + 1))[
                0
            ]
            inversion_votes.append(
                fading_count > darkest_count and median > 128 and median - dark > 1.5 * (bright - median)
            )
    return bool(2 * sum(inversion_votes) > len(inversion_votes))


def count_orientation_votes(thumbnails: Floats) -> OrientationVotes:
    """Classify ``thumbnails`` by their asymmetry: the retina has a sharp upper edge, and the choroid fades out."""
    images = _normalize_thumbnails(thumbnails)
    upright_count = upside_down_count = 0
    rows = np.arange(_THUMBNAIL_ROWS)[:, None]
    for image in images:
        skew, (top, bottom, has_tissue) = _measure_edge_skew(image), _find_tissue_extent(image)
        above, below = (rows >= top - 6) & (rows <= top - 2), (rows >= bottom + 2) & (rows <= bottom + 6)
        tail = np.median(((image * below).sum(axis=0) - (image * above).sum(axis=0))[has_tissue]) / 5
        upright_count += bool(skew > _MIN_SKEW and tail > -_MIN_TAIL)
        upside_down_count += bool(skew < -_MIN_SKEW and tail < -_MIN_TAIL)
    return OrientationVotes(len(images), upright_count, upside_down_count)


def estimate_thickness_fraction(thumbnails: Floats) -> float | None:
    """Return the distance from the retinal surface to the deepest bright layer, as a fraction of the image height.

    ``thumbnails`` must be upright. Return ``None`` if none shows tissue.
    """
    thicknesses = []
    for image in _normalize_thumbnails(thumbnails):
        top, _, has_tissue = _find_tissue_extent(image)
        deepest_bright_row = _THUMBNAIL_ROWS - 1 - (image >= 0.85 * image.max(axis=0))[::-1].argmax(axis=0)
        thicknesses.append(np.median((deepest_bright_row - top)[has_tissue]))
    return float(np.median(thicknesses)) / _THUMBNAIL_ROWS if thicknesses else None


def measure_axis_contrast(pixels: Pixels, axis: int) -> float:
    """Return the median lag-1 autocovariance of lines along ``axis``. It is highest for the depth axis."""
    lines = np.moveaxis(pixels, axis, -1)
    if lines.shape[-1] < MIN_RETINA_SIDE:
        return 0.0
    sampled_grid = np.ix_(*(sample_indices(length, _SAMPLED_LINE_COUNT) for length in lines.shape[:2]))
    binned = _bin_lines(lines[sampled_grid])
    binned -= binned.mean(axis=-1, keepdims=True)
    return max(0.0, float(np.median((binned[..., 1:] * binned[..., :-1]).mean(axis=-1))))


def measure_roughness_ratio(bscans: Pixels) -> float:
    """Return the difference between adjacent A-scans across ``bscans``, divided by that within a B-scan."""
    frames = sample_indices(len(bscans) - 1, 2 * _SAMPLED_LINE_COUNT)[:, None]
    columns = sample_indices(bscans.shape[2] - 1, 2 * _SAMPLED_LINE_COUNT)
    reference, next_bscan, next_column = (
        _bin_lines(bscans[frames + across, :, columns + along]) for across, along in ((0, 0), (1, 0), (0, 1))
    )
    across, along = (np.median(np.abs(reference - other).mean(axis=-1)) for other in (next_bscan, next_column))
    return float((across + 0.01) / (along + 0.01))


def is_layered(image: NDArray[Any]) -> bool:
    """Return whether the grey ``image`` is a B-scan, and not a fundus image, by its gradients or its depth profile."""
    square = _resize_image(image, _BIN_COUNT, _BIN_COUNT)
    down, across = (np.abs(np.diff(square, axis=axis)).mean() for axis in (0, 1))
    aspect_ratio = max(1, image.shape[0] / image.shape[1])
    return bool(down > _MIN_GRADIENT_RATIO * aspect_ratio * across) or has_retinal_profile(image)


def has_retinal_profile(image: NDArray[Any]) -> bool:
    """Return whether the columns of ``image`` have the asymmetric profile of a retina, upright or upside down."""
    thumbnail = _resize_image(image, _THUMBNAIL_ROWS, _THUMBNAIL_COLUMNS)
    normalized = _normalize_thumbnails(thumbnail[None] * 200 / (abs(thumbnail).max() + 1e-9))
    return any(abs(_measure_edge_skew(section)) > 3 * _MIN_SKEW for section in normalized)


def _resize_image(image: NDArray[Any], rows: int, columns: int) -> Floats:
    return np.asarray(Image.fromarray(image.astype(np.float32)).resize((columns, rows), Image.Resampling.BOX))


def _measure_edge_skew(image: Floats) -> float:
    """Return 1 if all steep edges in a typical column brighten downwards, and -1 if they all darken."""
    clipped = image.clip(0.05, _TISSUE_THRESHOLD)
    steps = clipped[2:] - clipped[:-2]
    cubes = steps * steps * steps
    return float(np.median((cubes.sum(axis=0) / (np.abs(cubes).sum(axis=0) + 1e-9))[_find_tissue_extent(image)[2]]))


def _bin_lines(lines: Pixels) -> Floats:
    width = max(1, lines.shape[-1] // _BIN_COUNT)
    cropped = lines[..., : lines.shape[-1] // width * width]
    return np.asarray(cropped.reshape(*lines.shape[:-1], -1, width).mean(axis=-1, dtype=np.float32))


def _normalize_thumbnails(thumbnails: Floats) -> list[Floats]:
    """Return the thumbnails that show tissue, scaled from the background (0) to bright tissue (1)."""
    images = []
    for image in thumbnails:
        padding = find_white_padding(image)
        nonblank_rows = np.flatnonzero(np.sort(image * ~padding)[:, -2] >= 2)
        if len(nonblank_rows) < _THUMBNAIL_ROWS / 8:
            continue
        # The black margin of a cropped B-scan would give the choroid a sharp edge, so the edge rows are repeated.
        rows = np.arange(_THUMBNAIL_ROWS).clip(nonblank_rows[0] + 2, nonblank_rows[-1] - 2)
        image, padding = image[rows], padding[rows]
        if padding.mean() < 0.8:
            low, high = np.percentile(image[~padding], [20, 99.5])
            if high - low > _MIN_TISSUE_CONTRAST:
                images.append(np.where(padding, 0, (image - low) / (high - low)).clip(0, 1))
    return images


def _find_tissue_extent(image: Floats) -> tuple[Ints, Ints, Mask]:
    """Return each column's first and last row of tissue, and whether it has any."""
    tissue = image > _TISSUE_THRESHOLD
    return tissue.argmax(axis=0), _THUMBNAIL_ROWS - 1 - tissue[::-1].argmax(axis=0), np.asarray(tissue.any(axis=0))
