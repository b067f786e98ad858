"""Conversions between a scan's pixel indices and positions on the retina.

There are three coordinate systems:

- Indices are fractional (B-scan, column), with pixel centers at integers.
- The scan plane is (along, across) in µm from the scan's center, toward higher columns and higher B-scan indices.
- The fundus is (x, y) in µm from the scan's center, with x to the right and y down, as on the localizer.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ubix_engine.arrays import Floats, Ints, Mask
from ubix_engine.scan.volume import Pattern, ScanInfo, Volume

type Coordinates = float | NDArray[Any]

ASSUMED_FIELD_UM = 6000.0
"""The width and height that are assumed where a spacing is unknown. No reported length or area depends on it."""
MAX_BSCAN_DISTANCE_UM = 500.0
"""A raster with a larger distance between adjacent B-scans has no areas, volumes or ETDRS fields."""
_FUNDUS_IMAGE_SIZE = 512
_EXTRAPOLATION_STEPS = 1e4


@dataclass(frozen=True, eq=False)
class ScanGeometry:
    """The position of every A-scan of one scan.

    Attributes
    ----------
    column_count
        The number of A-scans in a B-scan.
    lateral_um, between_um
        The A-scan spacing and the mean B-scan spacing; derived from :data:`ASSUMED_FIELD_UM` where unknown.
    across_um, along_um
        (B-scan,): the position of each B-scan's midpoint in the scan plane.
    plane_to_fundus
        The 2 x 2 matrix from the scan plane to the fundus.
    is_oriented
        Whether the superior direction is known. If not, the first B-scan is at the top of the fundus.
    is_raster
        Whether there are several parallel B-scans.
    has_known_size
        Whether the scan states both spacings.
    """

    column_count: int
    lateral_um: float
    between_um: float
    across_um: Floats = field(repr=False)
    along_um: Floats = field(repr=False)
    plane_to_fundus: Floats
    is_oriented: bool
    is_raster: bool
    has_known_size: bool

    @classmethod
    def from_volume(cls, volume: Volume) -> Self:
        """Return the geometry of ``volume``."""
        return cls.from_scan(volume, len(volume), volume.pixels.shape[2])

    @classmethod
    def from_scan(cls, scan: ScanInfo, bscan_count: int, column_count: int) -> Self:
        """Return the geometry of a scan with this metadata and size."""
        lateral_um = scan.spacing.lateral or ASSUMED_FIELD_UM / column_count
        between_um = scan.spacing.between or ASSUMED_FIELD_UM / bscan_count
        along_um = scan.get_ascan_offsets(bscan_count) * column_count * lateral_um
        fundus_axes = scan.fundus_axes
        return cls(
            column_count,
            lateral_um,
            between_um,
            across_um=(scan.get_bscan_offsets(bscan_count) - (bscan_count - 1) / 2) * between_um,
            along_um=along_um - (along_um.min() + along_um.max()) / 2,
            plane_to_fundus=np.eye(2) if fundus_axes is None else fundus_axes,
            is_oriented=fundus_axes is not None,
            is_raster=bscan_count > 1 and scan.pattern in (None, Pattern.RASTER, Pattern.DISC),
            has_known_size=bool(scan.spacing.lateral and scan.spacing.between),
        )

    @property
    def shape(self) -> tuple[int, int]:
        """The shape (B-scan, A-scan) of the scan's maps."""
        return len(self.across_um), self.column_count

    @cached_property
    def strip_widths_um(self) -> Floats:
        """(B-scan,): the width of the strip of retina that is nearest to each B-scan."""
        return np.gradient(self.across_um) if len(self.across_um) > 1 else np.array([self.between_um])

    @property
    def max_bscan_distance_um(self) -> float:
        """The widest distance between adjacent B-scans; 0 for a single B-scan."""
        return float(np.diff(self.across_um).max(initial=0))

    @cached_property
    def supports_areas(self) -> bool:
        """Whether areas and volumes can be measured: a dense raster of known size."""
        return self.is_raster and self.has_known_size and self.max_bscan_distance_um <= MAX_BSCAN_DISTANCE_UM

    @property
    def plane_matrix(self) -> Floats:
        """The 3 x 3 matrix from (column, B-scan, 1) to the scan plane. It is exact only for equal B-scan spacing."""
        matrix = np.diag([self.lateral_um, self.between_um, 1])
        matrix[:2, 2] = -self.lateral_um * (self.column_count - 1) / 2, self.across_um[0]
        return matrix

    @cached_property
    def side_directions(self) -> dict[str, tuple[int, int]]:
        """For the sides "left", "right", "first" and "last" of the scan, the nearest fundus axis as (dx, dy)."""
        (along_x, across_x), (along_y, across_y) = self.plane_to_fundus.tolist()
        if abs(along_x) >= abs(along_y):
            right, last = (1 if along_x > 0 else -1, 0), (0, 1 if across_y > 0 else -1)
        else:
            right, last = (0, 1 if along_y > 0 else -1), (1 if across_x > 0 else -1, 0)
        return {"left": (-right[0], -right[1]), "first": (-last[0], -last[1]), "right": right, "last": last}

    @cached_property
    def fundus_bounds_um(self) -> tuple[float, float, float, float]:
        """The scan's bounding box on the fundus: (left, top, width, height), centered on the origin."""
        bscan_count, column_count = self.shape
        x_um, y_um = self.to_fundus(np.arange(bscan_count + 1)[:, None] - 0.5, np.array([-0.5, column_count - 0.5]))
        half_width, half_height = float(np.abs(x_um).max()), float(np.abs(y_um).max())
        return -half_width, -half_height, 2 * half_width, 2 * half_height

    def to_plane(self, bscans: Coordinates, columns: Coordinates) -> tuple[Floats, Floats]:
        """Convert indices to (along, across) in µm. The arguments broadcast against each other."""
        indices, across_um, along_um = self._knots
        offsets_um = (np.asarray(columns) - (self.column_count - 1) / 2) * self.lateral_um
        return offsets_um + np.interp(bscans, indices, along_um), np.asarray(np.interp(bscans, indices, across_um))

    def from_plane(self, along_um: Coordinates, across_um: Coordinates) -> tuple[Floats, Floats]:
        """Convert (along, across) in µm to (B-scan, column), which may lie outside the scan."""
        indices, knots_across_um, knots_along_um = self._knots
        if self.along_um.any():
            along_um = along_um - np.interp(across_um, knots_across_um, knots_along_um)
        columns = np.asarray(along_um) / self.lateral_um + (self.column_count - 1) / 2
        return np.asarray(np.interp(across_um, knots_across_um, indices)), columns

    def to_fundus(self, bscans: Coordinates, columns: Coordinates) -> tuple[Floats, Floats]:
        """Convert indices to the fundus's (x, y) in µm."""
        return apply_matrix(self.plane_to_fundus, *self.to_plane(bscans, columns))

    def from_fundus(self, x_um: Coordinates, y_um: Coordinates) -> tuple[Floats, Floats]:
        """Convert the fundus's (x, y) in µm to (B-scan, column), which may lie outside the scan."""
        return self.from_plane(*apply_matrix(np.linalg.inv(self.plane_to_fundus), x_um, y_um))

    def contains_indices(self, bscans: Floats, columns: Floats) -> Mask:
        """Return whether each fractional (B-scan, column) lies inside the scanned area."""
        return is_inside(self.shape, bscans, columns)

    def compute_distances_um(self, bscan: float, column: float) -> Floats:
        """Return the (B-scan, A-scan) distances from one point. B-scans of a non-raster all pass through it."""
        bscan_count, column_count = self.shape
        along_um = ((np.arange(column_count) - column) * self.lateral_um).astype(np.float32)
        if not self.is_raster:
            return np.tile(np.abs(along_um), (bscan_count, 1))
        origin = self.to_plane(bscan, (column_count - 1) / 2)
        shifts_um, across_um = (
            (positions_um - origin_um).astype(np.float32)[:, None]
            for positions_um, origin_um in zip((self.along_um, self.across_um), origin, strict=True)
        )
        return np.asarray(np.sqrt(across_um**2 + (along_um + shifts_um) ** 2))

    def integrate_map(self, values: Floats | Mask) -> float:
        """Return the area integral of a (B-scan, A-scan) map, in its unit times µm². NaN counts as 0."""
        return float((np.nansum(values, axis=1, dtype=float) * self.strip_widths_um).sum()) * self.lateral_um

    def locate_fundus_pixels(self, pixel_um: float) -> tuple[Floats, Floats]:
        """Return the (B-scan, column) of each pixel of an image over :attr:`fundus_bounds_um`."""
        left, top, width, height = self.fundus_bounds_um
        x_count, y_count = max(round(width / pixel_um), 1), max(round(height / pixel_um), 1)
        x_um, y_um = (np.arange(x_count) + 0.5) * width / x_count, (np.arange(y_count) + 0.5) * height / y_count
        return self.from_fundus(left + x_um, top + y_um[:, None])

    def resample_to_fundus[T: np.generic](self, values: NDArray[T], fill_value: Any) -> NDArray[T]:
        """Return a (B-scan, A-scan, ...) array as an upright image that fills :attr:`fundus_bounds_um`.

        Each pixel takes the nearest A-scan, or ``fill_value`` outside the scan.
        """
        flat_indices, outside = self._fundus_lookup
        image: NDArray[T] = values.reshape(-1, *values.shape[2:]).take(flat_indices, axis=0)
        image[outside] = fill_value
        return image

    @cached_property
    def _fundus_lookup(self) -> tuple[Ints, Mask]:
        bscans, columns = self.locate_fundus_pixels(max(self.fundus_bounds_um[2:]) / _FUNDUS_IMAGE_SIZE)
        nearest = np.rint(bscans).astype(np.intp), np.rint(columns).astype(np.intp)
        return np.asarray(np.ravel_multi_index(nearest, self.shape, "clip")), ~self.contains_indices(bscans, columns)

    @cached_property
    def _knots(self) -> tuple[Floats, Floats, Floats]:
        """The (index, across, along) knots for ``np.interp``, with a distant one at each end to extrapolate."""
        steps, last_index = _EXTRAPOLATION_STEPS, len(self.across_um) - 1
        first_um = self.across_um[0] - steps * self.strip_widths_um[0]
        last_um = self.across_um[-1] + steps * self.strip_widths_um[-1]
        return (
            np.concatenate([[-steps], np.arange(last_index + 1), [last_index + steps]]),
            np.concatenate([[first_um], self.across_um, [last_um]]),
            np.concatenate([self.along_um[:1], self.along_um, self.along_um[-1:]]),
        )


def apply_matrix(matrix: Floats, x: Coordinates, y: Coordinates) -> tuple[Floats, Floats]:
    """Apply a 2 x 2 linear or 3 x 3 affine ``matrix`` to coordinates that broadcast against each other."""
    shift = matrix[:2, 2] if len(matrix) == 3 else (0, 0)
    return matrix[0, 0] * x + (matrix[0, 1] * y + shift[0]), matrix[1, 0] * x + (matrix[1, 1] * y + shift[1])


def is_inside(shape: tuple[int, ...], bscans: Floats, columns: Floats) -> Mask:
    """Return whether each fractional (B-scan, column) is within half a pixel of a map of ``shape``."""
    bscan_count, column_count = shape
    is_in_rows = np.abs(bscans - (bscan_count - 1) / 2) <= bscan_count / 2
    return np.asarray(is_in_rows & (np.abs(columns - (column_count - 1) / 2) <= column_count / 2))
