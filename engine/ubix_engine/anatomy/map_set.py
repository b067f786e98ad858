"""The final maps of one scan, from which its measurements are computed."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property

import numpy as np

from ubix_engine.anatomy.connected_components import Components
from ubix_engine.anatomy.coverage import Coverage
from ubix_engine.anatomy.etdrs import EtdrsGrid, SideDirections
from ubix_engine.anatomy.geometry import ScanGeometry
from ubix_engine.anatomy.maps import COLOR_LIMITS_UM, EnFaceMap, MapKind
from ubix_engine.anatomy.measurements import Fovea
from ubix_engine.anatomy.rpe_elevation import RpeElevation, compute_widths_um
from ubix_engine.arrays import Floats, Mask
from ubix_engine.scan.volume import Laterality, Pattern, ScanInfo

MIN_KNOWN_FRACTION = 0.5
"""The fraction of the scanned area that must be known for any lesion measurement."""


class Lesion(StrEnum):
    """A lesion type. The values are the names or prefixes of its measurements."""

    DRUSEN = "drusen"
    PED = "ped"
    ATROPHY = "atrophy"
    EZ_LOSS = "ez_loss"
    INTRARETINAL_FLUID = "intraretinal"
    SUBRETINAL_FLUID = "subretinal"

    @property
    def is_fluid(self) -> bool:
        """Whether this is intraretinal or subretinal fluid."""
        return self in (Lesion.INTRARETINAL_FLUID, Lesion.SUBRETINAL_FLUID)


LESION_BY_MAP_KIND = {MapKind[lesion.name]: lesion for lesion in Lesion if lesion is not Lesion.DRUSEN}


@dataclass(frozen=True, eq=False)
class MapSet:
    """(B-scan, A-scan) maps with narrow gaps interpolated and sub-threshold lesions removed; NaN where unknown.

    Attributes
    ----------
    laterality
        The scan's, or in a comparison that of either scan.
    row_um
        The axial spacing of the heights, which is an estimate if the scan has none.
    lesion_maps
        Heights in µm, or 0 and 1. A lesion type that the network cannot detect has no entry.
    elevation_labels
        The individual drusen and PEDs.
    observed_mask
        The A-scans that are included and show retina.
    overlap_mask, reference_maps, side_directions
        Only in a comparison: the area that the other scan also covers, its lesions on this scan's pixels, and the
        naming of the shared grid's quadrants.
    """

    scan: ScanInfo
    laterality: Laterality | None
    geometry: ScanGeometry
    row_um: float
    fovea: Fovea
    thickness_um: Floats
    elevation_um: Floats
    lesion_maps: Mapping[Lesion, Floats]
    elevation_labels: Components
    observed_mask: Mask
    overlap_mask: Mask | None = None
    reference_maps: Mapping[Lesion, Floats] = field(default_factory=dict)
    side_directions: SideDirections | None = None

    @cached_property
    def grid(self) -> EtdrsGrid | None:
        """The ETDRS grid; ``None`` without a located fovea in a dense macular raster of known size."""
        if not (self.geometry.supports_areas and self.fovea.located) or self.scan.pattern is Pattern.DISC:
            return None
        return EtdrsGrid(self.geometry, self.fovea.position, self.side_directions or self.geometry.side_directions)

    @cached_property
    def fovea_distance_um(self) -> Floats:
        """(B-scan, A-scan)."""
        return self.geometry.compute_distances_um(*self.fovea.position)

    @cached_property
    def coverage(self) -> Coverage:
        """The gaps in the observed retina."""
        return Coverage(self.geometry, self.observed_mask, self.fovea_distance_um)

    @cached_property
    def elevations(self) -> tuple[RpeElevation, ...]:
        """Every druse and PED."""
        if not self.elevation_labels.count:
            return ()
        ped_um = self.lesion_maps[Lesion.PED]
        heights_um = np.fmax(self.lesion_maps[Lesion.DRUSEN], ped_um)
        lesions = Components(self.elevation_labels.labels * (heights_um > 0), self.elevation_labels.count)
        widths_um = compute_widths_um(lesions, heights_um, self.geometry)
        return tuple(
            RpeElevation(
                bscan=apex // self.geometry.column_count,
                column=apex % self.geometry.column_count,
                height_um=heights_um.item(apex),
                width_um=width_um,
                is_ped=ped_um.item(apex) > 0,
                fovea_distance_um=self.fovea_distance_um.item(apex),
            )
            for apex, width_um in zip(
                lesions.locate_maxima(heights_um).tolist(), widths_um[widths_um > 0].tolist(), strict=True
            )
        )

    def compute_known_fraction(self, values: Floats) -> float:
        """Return the fraction of the scanned area, or of the overlap, in which ``values`` is known."""
        area_mask = np.ones(values.shape, bool) if self.overlap_mask is None else self.overlap_mask
        return self.geometry.integrate_map(np.isfinite(values)) / max(self.geometry.integrate_map(area_mask), 1)

    def is_quantifiable(self, lesion: Lesion, radius_um: float = np.inf) -> bool:
        """Return whether the observed retina supports a total of ``lesion`` within ``radius_um`` of the fovea."""
        lesion_map, zone_mask = self.lesion_maps[lesion], self.fovea_distance_um <= radius_um
        if radius_um == np.inf and self.compute_known_fraction(lesion_map) < MIN_KNOWN_FRACTION:
            return False
        return self.coverage.is_quantifiable(lesion_map, zone_mask, lesion.is_fluid, self.reference_maps.get(lesion))

    def create_map(self, kind: MapKind) -> EnFaceMap:
        """Return a map for display, in pixels if the axial spacing is unknown."""
        if kind in LESION_BY_MAP_KIND:
            values = self.lesion_maps.get(LESION_BY_MAP_KIND[kind], np.full_like(self.thickness_um, np.nan))
        else:
            values = self.thickness_um if kind is MapKind.THICKNESS else self.elevation_um
        if kind.is_binary:
            return EnFaceMap(kind, values, "", (0.0, 1.0))
        low, high = COLOR_LIMITS_UM[kind]
        if self.scan.spacing.axial is None:
            return EnFaceMap(kind, values / self.row_um, "px", (round(low / self.row_um), round(high / self.row_um)))
        return EnFaceMap(kind, values, "µm", (low, high), not self.scan.spacing.is_exact("axial"))
