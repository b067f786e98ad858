"""En face maps of shape (B-scan, A-scan), with NaN where unknown: their kinds, interpolation and sampling."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from ubix_engine.anatomy.geometry import is_inside
from ubix_engine.arrays import Floats, Ints, Mask


class MapKind(StrEnum):
    """The quantity that a map shows."""

    THICKNESS = "Thickness"
    ELEVATION = "RPE elevation"
    PED = "PED"
    ATROPHY = "Atrophy"
    EZ_LOSS = "Ellipsoid zone loss"
    INTRARETINAL_FLUID = "Intraretinal fluid"
    SUBRETINAL_FLUID = "Subretinal fluid"

    @property
    def is_binary(self) -> bool:
        """Whether the values are 0 and 1 instead of heights."""
        return self not in COLOR_LIMITS_UM


COLOR_LIMITS_UM = {
    MapKind.THICKNESS: (150.0, 500.0),
    MapKind.ELEVATION: (0.0, 120.0),
    MapKind.PED: (0.0, 300.0),
    MapKind.INTRARETINAL_FLUID: (0.0, 200.0),
    MapKind.SUBRETINAL_FLUID: (0.0, 200.0),
}


@dataclass(frozen=True, eq=False)
class EnFaceMap:
    """A map for display.

    Attributes
    ----------
    values
        (B-scan, A-scan): heights, or 0 and 1 for a binary kind; NaN where unknown.
    unit
        "µm"; "px" if the axial spacing is unknown; empty for a binary kind.
    limits
        The range of the color bar in ``unit``. It is fixed for each kind, so that visits are comparable.
    estimated
        Whether the axial spacing is an estimate.
    """

    kind: MapKind
    values: Floats
    unit: str
    limits: tuple[float, float]
    estimated: bool = False


def find_known_neighbors(is_unknown: Mask) -> tuple[Ints, Ints]:
    """Return the nearest known index at or before, and at or after, each element along axis 0.

    Where there is none, the indices are -1 and ``len(is_unknown)``.
    """
    indices = np.arange(len(is_unknown), dtype=np.int32)[:, None]
    previous = np.maximum.accumulate(np.where(is_unknown, -1, indices))
    return previous, np.minimum.accumulate(np.where(is_unknown, len(is_unknown), indices)[::-1])[::-1]


def interpolate_gaps(values: Floats, max_width: float, widths: Floats | None = None) -> Floats:
    """Linearly interpolate each interior run of NaN along axis 0 that is at most ``max_width`` wide.

    ``widths`` has the width of each row of the 2D array ``values``; the default is 1. ``values`` is not modified.
    """
    is_unknown = np.isnan(values)
    gap_columns = np.flatnonzero(is_unknown.any(axis=0) & ~is_unknown.all(axis=0))
    if not gap_columns.size:
        return values
    is_unknown = is_unknown[:, gap_columns]
    previous, following = find_known_neighbors(is_unknown)
    is_interior = is_unknown & (previous >= 0) & (following < len(values))
    rows, column_indices = np.nonzero(is_interior)
    previous, following = previous[is_interior], following[is_interior]
    widths = np.ones(len(values)) if widths is None else widths
    ends = np.cumsum(widths)
    is_narrow = ends[following - 1] - ends[previous] <= max_width
    rows, previous, following = rows[is_narrow], previous[is_narrow], following[is_narrow]
    columns, centers = gap_columns[column_indices[is_narrow]], ends - widths / 2
    weights = (centers[rows] - centers[previous]) / (centers[following] - centers[previous])
    interpolated = values.copy()
    interpolated[rows, columns] = (1 - weights) * values[previous, columns] + weights * values[following, columns]
    return interpolated


def sample_map(values: Floats, bscans: Floats, columns: Floats) -> Floats:
    """Sample a map at fractional indices: linearly across B-scans, and at the nearest column.

    The result is NaN outside the map, and more than half a B-scan from a known value.
    """
    bscan_count, column_count = values.shape
    inside = is_inside(values.shape, bscans, columns)
    nearest_columns = np.clip(np.rint(columns), 0, column_count - 1).astype(np.intp)
    bscans = np.clip(bscans, 0, bscan_count - 1)
    previous = bscans.astype(np.intp)
    lower, upper = values[previous, nearest_columns], values[np.minimum(previous + 1, bscan_count - 1), nearest_columns]
    weights = bscans - previous
    linear = lower + weights * (upper - lower)
    samples = np.where(np.isnan(linear), np.where(weights <= 0.5, lower, upper), linear)
    return np.asarray(np.where(inside, samples, np.nan))
