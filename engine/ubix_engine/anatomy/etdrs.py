"""The ETDRS grid: circles of 1, 3 and 6 mm around the fovea, with both rings divided by the diagonals."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from ubix_engine.anatomy.geometry import ScanGeometry
from ubix_engine.anatomy.maps import sample_map
from ubix_engine.anatomy.measurements import ETDRS_RINGS, SCAN_FIELDS
from ubix_engine.arrays import Floats, Ints
from ubix_engine.scan.volume import Laterality

type SideDirections = dict[str, tuple[int, int]]

RADII_UM = (500.0, 1500.0, 3000.0)
MIN_COVERAGE = 0.75
"""The fraction of a field or zone that must be known. A 20° scan does not quite cover the outer ring."""

_SAMPLE_STEP_UM = 50.0
_QUADRANT_DIRECTIONS = ((-1, 0), (0, -1), (1, 0), (0, 1))
_CIRCLE_AREAS_MM2 = np.pi * (np.array(RADII_UM) / 1000) ** 2
AREAS_MM2 = dict(zip(SCAN_FIELDS, [_CIRCLE_AREAS_MM2[0], *np.repeat(np.diff(_CIRCLE_AREAS_MM2) / 4, 4)], strict=True))


@dataclass(frozen=True, eq=False)
class EtdrsGrid:
    """A grid that is upright on the fundus.

    Attributes
    ----------
    center
        The fovea's fractional (B-scan, column).
    side_directions
        The quadrant that each of "left", "right", "first" and "last" names in :data:`SCAN_FIELDS`.
    """

    geometry: ScanGeometry
    center: tuple[float, float]
    side_directions: SideDirections

    def compute_field_means(self, values: Floats) -> dict[str, float | None]:
        """Return the mean of a (B-scan, A-scan) map in each of :data:`SCAN_FIELDS`; ``None`` if too little is known."""
        samples, fields = sample_map(values, *self._sample_indices), _get_sample_points()[2]
        is_known = np.isfinite(samples)
        counts = np.bincount(fields[is_known], minlength=len(SCAN_FIELDS))
        sums = np.bincount(fields[is_known], samples[is_known], len(SCAN_FIELDS))
        is_covered = counts >= MIN_COVERAGE * np.bincount(fields)
        indices = {"centre": 0} | {
            f"{ring}_{side}": 1 + 4 * ring_index + _QUADRANT_DIRECTIONS.index(direction)
            for ring_index, ring in enumerate(ETDRS_RINGS)
            for side, direction in self.side_directions.items()
        }
        return {
            name: float(sums[index] / counts[index]) if is_covered[index] else None for name, index in indices.items()
        }

    def is_zone_covered(self, values: Floats, radius_um: float) -> bool:
        """Return whether enough of a (B-scan, A-scan) map is known within ``radius_um`` of the center."""
        x_um, y_um, _ = _get_sample_points()
        bscans, columns = (indices[x_um**2 + y_um**2 <= radius_um**2] for indices in self._sample_indices)
        return bool(np.isfinite(sample_map(values, bscans, columns)).mean() >= MIN_COVERAGE)

    def get_field_names(self, laterality: Laterality | None) -> dict[str, str]:
        """Map each of :data:`SCAN_FIELDS` whose anatomical direction is known to its ETDRS name."""
        names: dict[tuple[int, int], str] = {}
        if self.geometry.is_oriented:
            names |= {(0, -1): "superior", (0, 1): "inferior"}
            if laterality:
                nasal_x = 1 if laterality == "OD" else -1
                names |= {(nasal_x, 0): "nasal", (-nasal_x, 0): "temporal"}
        return {"centre": "centre"} | {
            f"{ring}_{side}": f"{ring}_{names[direction]}"
            for ring in ETDRS_RINGS
            for side, direction in self.side_directions.items()
            if direction in names
        }

    @cached_property
    def _sample_indices(self) -> tuple[Floats, Floats]:
        x_um, y_um, _ = _get_sample_points()
        center_x_um, center_y_um = self.geometry.to_fundus(*self.center)
        return self.geometry.from_fundus(center_x_um + x_um, center_y_um + y_um)


@cache
def _get_sample_points() -> tuple[Floats, Floats, Ints]:
    """Return evenly spaced (x, y) in µm over the grid, and each point's field: 0, then four quadrants for each ring.

    B-scans are too far apart to resolve the circles. The lattice is offset so that no point lies on a diagonal.
    """
    steps_um = np.arange(-RADII_UM[-1], RADII_UM[-1], _SAMPLE_STEP_UM, dtype=np.float32)
    y_um, x_um = np.meshgrid(steps_um + _SAMPLE_STEP_UM / 2, steps_um, indexing="ij")
    rings = np.searchsorted(RADII_UM, np.hypot(x_um, y_um))
    quadrants = np.where(np.abs(x_um) > np.abs(y_um), np.where(x_um < 0, 0, 2), np.where(y_um < 0, 1, 3))
    inside = rings < len(RADII_UM)
    return x_um[inside], y_um[inside], np.where(rings == 0, 0, 4 * rings - 3 + quadrants)[inside]
