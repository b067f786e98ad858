"""Conversion of the B-scan coordinates in a file to positions, a scan pattern and volume indices."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ubix_engine.arrays import Floats, Ints
from ubix_engine.scan.geometry import MIN_PARALLEL_COSINE, BScanPositions
from ubix_engine.scan.volume import Pattern

_MAX_COORDINATE = 1e6
_UNORDERED_NOTE = "The B-scan positions in the file repeat or are out of order, so their spacing is unknown."


@dataclass(frozen=True)
class LineGeometry:
    """What a scan's line coordinates determine. ``length`` and ``between`` are in the unit of the coordinates."""

    pattern: Pattern | None = None
    length: float | None = None
    positions: BScanPositions | None = None
    notes: tuple[str, ...] = ()

    @property
    def between(self) -> float | None:
        return self.positions.mean_step if self.positions else None

    def get_info_fields(self) -> dict[str, Any]:
        """Return the ``ScanInfo`` fields that describe the positions."""
        first_at_bottom = self.positions.first_at_bottom if self.positions else None
        return {"positions": self.positions, "first_at_bottom": first_at_bottom}


def measure_lines(lines: Floats, is_oriented: bool = True) -> LineGeometry:
    """Classify ``lines``, which are as in ``BScanPositions`` but may be NaN. A raster's unknown lines are filled in."""
    known_indices = np.flatnonzero((np.abs(lines) < _MAX_COORDINATE).all(axis=(1, 2)))
    vectors = lines[known_indices, 1] - lines[known_indices, 0]
    lengths = np.hypot(*vectors.T)
    if not len(known_indices) or lengths.min() == 0:
        return LineGeometry()
    length, directions = float(np.median(lengths)), vectors / lengths[:, None]
    positions = BScanPositions(lines, is_oriented) if len(known_indices) == len(lines) else None
    if len(known_indices) == 1:
        return LineGeometry(Pattern.LINE if positions else None, length, positions)
    if np.abs(directions @ directions[0]).min() < MIN_PARALLEL_COSINE:
        return LineGeometry(Pattern.RADIAL, length, positions)
    positions = positions or BScanPositions(
        interpolate_lines(lines[known_indices], known_indices, len(lines)), is_oriented
    )
    if positions.raster_axes is None:
        return LineGeometry(Pattern.RASTER, length, notes=(_UNORDERED_NOTE,))
    return LineGeometry(Pattern.RASTER, length, positions)


def interpolate_lines(known_lines: Floats, known_indices: Ints, bscan_count: int) -> Floats:
    """Return all ``bscan_count`` lines from those at the ascending ``known_indices``.

    Gaps are interpolated linearly, and the ends are extrapolated at the mean step.
    """
    indices, first_index, last_index = np.arange(bscan_count), known_indices[0], known_indices[-1]
    coordinates = [np.interp(indices, known_indices, values) for values in known_lines.reshape(-1, 4).T]
    mean_step = (known_lines[-1] - known_lines[0]) / max(last_index - first_index, 1)
    overshoot = indices - indices.clip(first_index, last_index)
    return np.asarray(np.transpose(coordinates).reshape(-1, 2, 2) + overshoot[:, None, None] * mean_step)


def create_horizontal_lines(left: float, right: float, y_coordinates: Floats) -> Floats:
    """Return a line from ``left`` to ``right`` at each of ``y_coordinates``, shaped (B-scan, start or end, x or y)."""
    return np.array([[[left, y], [right, y]] for y in y_coordinates], np.float64)


def find_grid_indices(positions: Sequence[float], ascending: bool = False) -> list[int] | None:
    """Return the index of each of ``positions`` on an even grid, which may have gaps, or ``None`` if none fits.

    Index 0 is the lowest position if ``ascending``, and otherwise the extreme on the side of ``positions[0]``.
    """
    values = np.array(positions, np.float64) * (1 if ascending or positions[-1] >= positions[0] else -1)
    gaps = np.diff(np.sort(values)) if (np.abs(values) < 1e30).all() else np.zeros(1)
    if len(values) < 2 or not 0 < gaps.max() < 1e6 * gaps.min():
        return None
    steps = gaps / np.sort(gaps)[(len(gaps) - 1) // 2]
    whole_steps = np.round(steps)
    if np.abs(steps - whole_steps).max() > 0.3 or whole_steps.min() < 1 or whole_steps.sum() >= 2.5 * len(values):
        return None
    return [int(index) for index in np.concatenate([[0], whole_steps.cumsum()])[values.argsort().argsort()]]
