"""The measurements of one scan. Field names are JSON keys, and a value that cannot be measured is ``None``."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

import msgspec

ETDRS_RINGS = ("inner", "outer")
ETDRS_FIELDS = (
    "centre",
    *(f"{ring}_{side}" for ring in ETDRS_RINGS for side in ("nasal", "superior", "temporal", "inferior")),
)
"""The nine ETDRS fields by anatomical direction."""
SCAN_FIELDS = ("centre", *(f"{ring}_{side}" for ring in ETDRS_RINGS for side in ("left", "first", "right", "last")))
"""The same fields by direction in the scan: toward a B-scan's left or right end, or the first or last B-scan."""


@dataclass(frozen=True)
class Fovea:
    """The center of the ETDRS grid.

    Attributes
    ----------
    bscan, column
        Zero-based indices. They are the scan's center unless ``found`` is true.
    found
        Whether a foveal pit was detected, or a grader placed the fovea.
    placed
        Whether a grader placed it.
    offset
        The fractional part of the B-scan index, from -0.5 to 0.5.
    located
        Whether the position is usable: ``found``, or a centered scan without a pit. It is false if the fovea is
        outside the scan or in a gap, and there is then no grid.
    """

    bscan: int
    column: float
    found: bool
    placed: bool = False
    offset: float = 0.0
    located: bool = True

    @property
    def position(self) -> tuple[float, float]:
        """The fractional (B-scan, column)."""
        return self.bscan + self.offset, self.column

    def move_to(self, bscan: float, column: float) -> Self:
        """Return a copy at the fractional indices (``bscan``, ``column``)."""
        nearest_bscan = round(bscan)
        offset = round(float(bscan - nearest_bscan), 2)
        return replace(self, bscan=nearest_bscan, column=round(float(column), 1), offset=offset)


@dataclass(frozen=True)
class Drusen:
    """RPE elevations narrower than a PED. The 3 mm and 5 mm volumes are in circles of those diameters."""

    count: int | None = None
    volume_mm3: float | None = None
    largest_height_um: float | None = None
    largest_width_um: float | None = None
    volume_3mm_mm3: float | None = None
    volume_5mm_mm3: float | None = None


@dataclass(frozen=True)
class Ped:
    """Pigment epithelial detachments of any type, including subretinal hyperreflective material."""

    volume_nl: float | None = None
    max_height_um: float | None = None
    max_width_um: float | None = None


@dataclass(frozen=True)
class Atrophy:
    """``central`` is whether atrophy reaches the central 1 mm. The distance is to its nearest edge."""

    area_mm2: float | None = None
    central: bool | None = None
    distance_from_fovea_um: float | None = None


@dataclass(frozen=True)
class EzLoss:
    """The area without an ellipsoid zone. It has not been validated against expert annotations."""

    area_mm2: float | None = None


@dataclass(frozen=True)
class FluidVolumes:
    """Volumes in the whole scan, and in circles of 1, 3 and 6 mm diameter around the fovea."""

    intraretinal_nl: float | None = None
    subretinal_nl: float | None = None
    intraretinal_1mm_nl: float | None = None
    intraretinal_3mm_nl: float | None = None
    intraretinal_6mm_nl: float | None = None
    subretinal_1mm_nl: float | None = None
    subretinal_3mm_nl: float | None = None
    subretinal_6mm_nl: float | None = None


@dataclass(frozen=True)
class Measurements:
    """The reported values, rounded to the method's precision.

    Attributes
    ----------
    thickness_um
        The mean distance from the ILM to Bruch's membrane in each of :data:`ETDRS_FIELDS`. The rings need the scan's
        orientation, and the nasal and temporal fields also need the laterality.
    thickness_by_place_um
        The same means by :data:`SCAN_FIELDS`, which need neither.
    foveal_thickness_um
        The thickness at the foveal pit; a single B-scan has it too.
    covered
        The fraction of the scanned area whose thickness is known.
    scan_area_mm2
        The scanned area, over which the totals are taken; in a comparison, the overlap.
    max_bscan_distance_um
        The widest distance between adjacent B-scans, if areas are measured.
    estimated
        The spacings ("axial", "lateral", "between") that are estimates.
    not_assessable
        The dotted names of the values that are ``None`` because retina was excluded or unreadable.
    """

    fovea: Fovea
    thickness_um: dict[str, float | None] = field(default_factory=lambda: dict.fromkeys(ETDRS_FIELDS))
    thickness_by_place_um: dict[str, float | None] = field(default_factory=lambda: dict.fromkeys(SCAN_FIELDS))
    foveal_thickness_um: float | None = None
    macular_volume_mm3: float | None = None
    drusen: Drusen = Drusen()
    ped: Ped = Ped()
    atrophy: Atrophy = Atrophy()
    ez_loss: EzLoss = EzLoss()
    fluid: FluidVolumes = FluidVolumes()
    covered: float = 0.0
    scan_area_mm2: float | None = None
    max_bscan_distance_um: float | None = None
    estimated: tuple[str, ...] = ()
    not_assessable: tuple[str, ...] = ()

    @property
    def central_thickness_um(self) -> float | None:
        """The mean thickness in the central 1 mm."""
        return self.thickness_um["centre"]

    def get_value(self, name: str) -> float | None:
        """Return a numeric value by its dotted JSON path, such as "fluid.subretinal_nl" or "thickness_um.centre"."""
        group_name, _, key = name.partition(".")
        group = getattr(self, group_name)
        value: float | None = group if not key else group[key] if isinstance(group, dict) else getattr(group, key)
        return value

    def to_json(self) -> dict[str, Any]:
        """Return the ``measurements`` object of ``ubix analyze --json``, in which B-scans are numbered from 1."""
        document = asdict(self)
        document["fovea"]["bscan"] += 1
        del document["fovea"]["offset"]
        return document | {"estimated": list(self.estimated), "not_assessable": list(self.not_assessable)}

    @classmethod
    def from_json(cls, document: dict[str, Any]) -> Self:
        """Invert :meth:`to_json`, with the fovea on its nearest B-scan. Keys that an older release lacks are unset."""
        fovea = document["fovea"] | {"bscan": document["fovea"]["bscan"] - 1}
        return msgspec.convert(document | {"fovea": fovea}, cls)
