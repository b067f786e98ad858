"""The change in one eye between two visits, over the retina that both scans show."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from math import sqrt
from statistics import linear_regression
from typing import Any, Protocol

import numpy as np

from ubix_engine.anatomy.map_set import MapSet
from ubix_engine.anatomy.maps import EnFaceMap, MapKind
from ubix_engine.anatomy.measurements import Measurements
from ubix_engine.anatomy.overlap import restrict_to_overlap
from ubix_engine.anatomy.quantification import compute_measurements
from ubix_engine.anatomy.repeatability import list_significant_changes
from ubix_engine.anatomy.retinal_maps import RetinalMaps
from ubix_engine.anatomy.transform import RegistrationFailure, ScanTransform
from ubix_engine.scan.volume import Volume

type DatedAreas = Sequence[tuple[date | None, float | None]]

DAYS_PER_YEAR = 365.25
MIN_GROWTH_INTERVAL_DAYS = 90
"""Over a shorter interval, an error of one B-scan at a lesion's edge exceeds a typical year's growth."""
_CHANGE_COLOR_LIMIT_UM = 100.0


class MeasuredScan(Protocol):
    """The part of an ``Analysis`` that a comparison needs."""

    @property
    def volume(self) -> Volume: ...

    @property
    def survey(self) -> RetinalMaps: ...

    @property
    def measurements(self) -> Measurements: ...


def compare(
    earlier: MeasuredScan, later: MeasuredScan, registration_result: ScanTransform | RegistrationFailure | None = None
) -> Comparison:
    """Compare two visits, registering them unless ``registration_result`` is given. Identity is not checked."""
    from ubix_engine.anatomy.registration import register_scans  # SimpleITK is slow to import.

    registration = registration_result or register_scans(earlier.volume, earlier.survey, later.volume, later.survey)
    is_measurable = bool(earlier.measurements.covered and later.measurements.covered)
    return Comparison(earlier.survey, later.survey, registration, is_measurable)


def compute_area_growth(areas_mm2: DatedAreas) -> float | None:
    """Return the least-squares slope in mm²/year; ``None`` unless the dated areas span the minimum interval."""
    points = [(day.toordinal(), area) for day, area in areas_mm2 if day and area is not None]
    days, areas = [day for day, _ in points], [area for _, area in points]
    if not points or max(days) - min(days) < MIN_GROWTH_INTERVAL_DAYS:
        return None
    return _round_value(linear_regression(days, areas).slope * DAYS_PER_YEAR, 3)


def compute_atrophy_growth(areas_mm2: DatedAreas) -> float | None:
    """Return the square-root transformed growth in mm/year, which depends little on the lesion's size."""
    return compute_area_growth([(day, None if area is None else sqrt(area)) for day, area in areas_mm2])


@dataclass(frozen=True, eq=False)
class Comparison:
    """Two visits of one eye. Its values and maps all come from the same pair of restricted map sets.

    Attributes
    ----------
    registration
        The transform from the earlier scan to the later one, or the reason that there is none.
    is_measurable
        Whether both scans are gradable, and so have measurements.
    """

    earlier: RetinalMaps
    later: RetinalMaps
    registration: ScanTransform | RegistrationFailure
    is_measurable: bool

    @property
    def transform(self) -> ScanTransform | None:
        """The transform, if the scans are registered."""
        return self.registration if isinstance(self.registration, ScanTransform) else None

    @cached_property
    def shared(self) -> tuple[Measurements, Measurements] | None:
        """The earlier and later measurements over the overlap, on one grid; ``None`` if there is no change to give."""
        if self._map_sets is None:
            return None
        estimated = tuple(sorted(self.earlier.scan.spacing.estimated | self.later.scan.spacing.estimated))
        earlier, later = (replace(compute_measurements(maps), estimated=estimated) for maps in self._map_sets)
        return earlier, later

    @cached_property
    def significant(self) -> tuple[str, ...]:
        """The dotted names of the measurements whose change exceeds their repeatability limit."""
        return list_significant_changes(*self.shared) if self.shared else ()

    @property
    def days(self) -> int | None:
        """The interval between the acquisitions, if both dates are known."""
        earlier_date, later_date = self.earlier.scan.acquired, self.later.scan.acquired
        return (later_date - earlier_date).days if earlier_date and later_date else None

    @property
    def atrophy_growth_mm_per_year(self) -> float | None:
        """The square-root transformed growth of the atrophic area."""
        return compute_atrophy_growth(self._atrophy_areas_mm2)

    @property
    def atrophy_growth_mm2_per_year(self) -> float | None:
        """The growth of the atrophic area."""
        return compute_area_growth(self._atrophy_areas_mm2)

    @property
    def shift_um(self) -> tuple[float | None, float | None]:
        """The shift along and across the later scan's B-scans; ``None`` without a transform or that spacing."""
        if self.transform is None:
            return None, None
        spacing, (along_um, across_um) = self.later.scan.spacing, self.transform.shift
        return (
            _round_value(along_um, 1) if spacing.lateral else None,
            _round_value(across_um, 1) if spacing.between else None,
        )

    @property
    def rotation_deg(self) -> float | None:
        """The rotation; ``None`` without a transform, or if an unknown spacing leaves the pixel aspect unknown."""
        return _round_value(self.transform.rotation_deg, 2) if self.transform and None not in self.shift_um else None

    def get_shared_maps(self, kind: MapKind, on_earlier: bool = False) -> tuple[EnFaceMap, EnFaceMap] | None:
        """Return the earlier and later maps behind :attr:`shared`, both on the later scan's (B-scan, A-scan).

        With ``on_earlier``, both are on the earlier scan's instead.
        """
        if self._map_sets is None or self.transform is None:
            return None
        earlier, later = (maps.create_map(kind) for maps in self._map_sets)
        if on_earlier:
            return earlier, replace(later, values=self.transform.resample_target_map(later.values))
        return replace(earlier, values=self.transform.invert().resample_target_map(earlier.values)), later

    def compute_change_map(self, kind: MapKind, on_earlier: bool = False) -> EnFaceMap | None:
        """Return the difference of :meth:`get_shared_maps`, later minus earlier; NaN unless both are known.

        A binary map is 1 where the lesion is new and -1 where it is gone. A height map needs both axial spacings.
        """
        shared_maps = self.get_shared_maps(kind, on_earlier)
        if shared_maps is None or any(shared_map.unit == "px" for shared_map in shared_maps):
            return None
        earlier, later = shared_maps
        if kind.is_binary:
            return EnFaceMap(kind, np.rint(later.values - earlier.values), "", (-1.0, 1.0))
        limits = -_CHANGE_COLOR_LIMIT_UM, _CHANGE_COLOR_LIMIT_UM
        return EnFaceMap(kind, later.values - earlier.values, later.unit, limits, earlier.estimated or later.estimated)

    def to_json(self) -> dict[str, Any]:
        """Return the comparison's part of ``ubix compare --json``."""
        earlier, later = (measurements.to_json() for measurements in self.shared) if self.shared else (None, None)
        return {
            "registered": self.transform is not None,
            "registered_on": self.transform.basis if self.transform else None,
            "not_registered": None if self.transform else self.registration,
            "shift_um": dict(zip(("lateral", "between"), self.shift_um, strict=True)),
            "rotation_deg": self.rotation_deg,
            "days": self.days,
            "atrophy_growth_mm_a_year": self.atrophy_growth_mm_per_year,
            "atrophy_growth_mm2_a_year": self.atrophy_growth_mm2_per_year,
            "change": _subtract_json(earlier, later),
            "significant": list(self.significant),
            "shared": {"earlier": earlier, "later": later} if self.shared else None,
        }

    @cached_property
    def _map_sets(self) -> tuple[MapSet, MapSet] | None:
        if self.transform is None or not self.is_measurable:
            return None
        return restrict_to_overlap(self.earlier, self.later, self.transform)

    @property
    def _atrophy_areas_mm2(self) -> DatedAreas:
        dates = self.earlier.scan.acquired, self.later.scan.acquired
        return [(day, visit.atrophy.area_mm2) for day, visit in zip(dates, self.shared or (), strict=False)]


def _subtract_json(earlier: Any, later: Any) -> Any:
    """Subtract numbers recursively; ``None`` if either is. Booleans take the later value, and lists the union."""
    if earlier is None or later is None:
        return None
    if isinstance(later, dict):
        return {key: _subtract_json(earlier[key], value) for key, value in later.items()}
    if isinstance(later, list):
        return list(dict.fromkeys(earlier + later))
    return later if isinstance(later, bool) else round(later - earlier, 4)


def _round_value(value: float, decimals: int) -> float:
    return round(value, decimals) + 0.0  # Adding 0.0 converts -0.0 to 0.0.
