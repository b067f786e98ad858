"""The position of each B-scan on the fundus, and the raster geometry that follows from the positions."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ubix_engine.arrays import Floats

MIN_PARALLEL_COSINE = float(np.cos(np.radians(4)))
_MIN_HORIZONTAL_COSINE = float(np.cos(np.radians(20)))
# Files round their coordinates, at worst to whole localizer pixels. Smaller deviations from an even raster are ignored.
_ROUNDING_STEP_FRACTION, _ROUNDING_EXTENT_FRACTION = 0.1, 0.003


@dataclass(frozen=True, eq=False)
class BScanPositions:
    """The start and end of each B-scan on the fundus.

    Only the shape and direction of ``lines`` are used in measurements. The scale comes from the volume's ``Spacing``.

    Attributes
    ----------
    lines
        Finite coordinates of shape (B-scan, start or end, x or y), in millimetres, or in localizer pixels if the
        lateral spacing is unknown. As on the localizer, x increases to the right and y towards inferior.
    is_oriented
        False if only the relative positions are known, so that x and y are not anatomical directions.
    """

    lines: Floats
    is_oriented: bool = True

    def __post_init__(self) -> None:
        if self.lines.shape[1:] != (2, 2) or not self.lines.size or not np.isfinite(self.lines).all():
            raise ValueError(f"lines must be finite and of shape (B-scan, 2, 2); got shape {self.lines.shape}")

    @cached_property
    def raster_axes(self) -> Floats | None:
        """A 2 x 2 matrix whose columns are the unit vectors of increasing A-scan index and increasing B-scan index.

        ``None`` unless there are two or more parallel lines, in order of position.
        """
        vectors = self.lines[:, 1] - self.lines[:, 0]
        lengths = np.hypot(*vectors.T)
        if len(vectors) < 2 or lengths.min() == 0:
            return None
        directions = vectors / lengths[:, None]
        if (directions @ directions[0]).min() < MIN_PARALLEL_COSINE:
            return None
        x, y = directions.mean(axis=0) / np.hypot(*directions.mean(axis=0))
        distances = self._midpoints @ (-y, x)
        if distances[-1] == 0 or (np.diff(_normalize_offsets(distances)) <= 0).any():
            return None
        sign = np.sign(distances[-1])
        return np.array([[x, -y * sign], [y, x * sign]]) + 0.0  # Adding zero removes negative zeros.

    @cached_property
    def bscan_offsets(self) -> Floats:
        """Each B-scan's distance from the first, in units of the mean spacing. It equals the index if that is even."""
        if self.raster_axes is None:
            return np.arange(len(self.lines), dtype=np.float64)
        return _normalize_offsets(self._midpoints @ self.raster_axes[:, 1])

    @cached_property
    def ascan_offsets(self) -> Floats:
        """Each B-scan's shift along its own direction relative to the first, as a fraction of the line length."""
        if self.raster_axes is None:
            return np.zeros(len(self.lines))
        offsets = self._midpoints @ self.raster_axes[:, 0] / self.line_length
        return offsets if np.abs(offsets).max() > _ROUNDING_EXTENT_FRACTION else np.zeros(len(offsets))

    @cached_property
    def line_length(self) -> float:
        """The median length of the lines, in their own unit."""
        return float(np.median(np.hypot(*(self.lines[:, 1] - self.lines[:, 0]).T)))

    @property
    def mean_step(self) -> float | None:
        """The mean distance between adjacent lines of a raster, in their own unit."""
        if self.raster_axes is None:
            return None
        return float(self._midpoints[-1] @ self.raster_axes[:, 1]) / (len(self.lines) - 1)

    @property
    def is_evenly_spaced(self) -> bool:
        return np.array_equal(self.bscan_offsets, np.arange(len(self.lines)))

    @property
    def first_at_bottom(self) -> bool | None:
        """Whether the first B-scan is the most inferior; ``None`` unless the raster is horizontal, left to right."""
        axes = self.raster_axes
        if axes is None or not self.is_oriented or axes[0, 0] <= _MIN_HORIZONTAL_COSINE:
            return None
        return bool(axes[1, 1] < 0)

    @cached_property
    def _midpoints(self) -> Floats:
        """Relative to the midpoint of the first line."""
        return np.asarray((self.lines - self.lines[0]).mean(axis=1))


def _normalize_offsets(distances: Floats) -> Floats:
    """Scale ``distances`` to run from 0 to the last index, and return the indices if only rounding separates them."""
    indices = np.arange(len(distances), dtype=np.float64)
    offsets = distances / distances[-1] * indices[-1]
    tolerance = max(_ROUNDING_STEP_FRACTION, _ROUNDING_EXTENT_FRACTION * indices[-1])
    return indices if np.abs(offsets - indices).max() <= tolerance else offsets
