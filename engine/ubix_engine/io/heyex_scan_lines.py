"""Detection of the green line that marks the B-scan's position on the localizer of a HEYEX composite image."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ubix_engine.arrays import Floats
from ubix_engine.io.geometry import interpolate_lines, measure_lines
from ubix_engine.scan.volume import Pattern

_MIN_GREEN_EXCESS = 80  # Intensity levels above red and blue.
_RADIAL_COSINE_THRESHOLD = np.cos(np.radians(20))


def detect_scan_lines(localizers: dict[int, NDArray[Any]], bscan_count: int) -> tuple[Pattern | None, Floats | None]:
    """Return the scan pattern and, for a raster or a single line, all ``bscan_count`` lines in localizer pixels.

    ``localizers`` are the (row, column, RGB) localizers of a few B-scans, keyed by B-scan index.
    """
    lines_by_index = {}
    for index, image in localizers.items():
        points = _find_green_points(image)
        if len(points) >= len(image) / 8:
            radii = np.hypot(*(points - points.mean(axis=0)).T)
            if radii.std() < 0.08 * radii.mean():
                return Pattern.CIRCLE, None
            if (line := _fit_line(points)) is not None:
                lines_by_index[index] = line
    if not lines_by_index:
        return None, None
    detected_lines = np.array(list(lines_by_index.values()))
    vectors = detected_lines[:, 1] - detected_lines[:, 0]
    directions = vectors / np.hypot(*vectors.T)[:, None]
    if np.abs(directions @ directions[0]).min() < _RADIAL_COSINE_THRESHOLD:
        return Pattern.RADIAL, None
    if not {0, bscan_count - 1} <= lines_by_index.keys() or measure_lines(detected_lines).pattern is Pattern.RADIAL:
        return None, None
    lines = interpolate_lines(detected_lines, np.array(list(lines_by_index)), bscan_count)
    return Pattern.RASTER if bscan_count > 1 else Pattern.LINE, lines


def _find_green_points(image: NDArray[Any]) -> Floats:
    """Return the (x, y) of the brightest green pixels. The other B-scans' lines are drawn in a darker green."""
    if image.ndim < 3:
        return np.empty((0, 2))
    red, green, blue = np.moveaxis(image[..., :3].astype(np.int32), -1, 0)
    green_excess = green - np.maximum(red, blue)
    strength = green_excess + green
    is_line = (green_excess > _MIN_GREEN_EXCESS) & (green > 175) & (strength > 0.85 * strength.max())
    return np.argwhere(is_line)[:, ::-1] + 0.5


def _fit_line(points: Floats) -> Floats | None:
    """Return (start or end, x or y), running rightwards or downwards, or ``None`` if ``points`` are not collinear."""
    variances, directions = np.linalg.eigh(np.cov(points.T))
    if variances[0] > 0.02 * variances[1]:
        return None
    direction = directions[:, 1] * np.sign(max(directions[:, 1], key=abs))
    center = np.median(points, axis=0)
    projections = (points - center) @ direction
    return np.asarray(center + np.outer([projections.min(), projections.max()], direction))
