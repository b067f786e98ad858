"""The en face maps, lesions and fovea of one scan, computed lazily from its segmentation."""

from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from ubix_engine.anatomy import rpe_elevation
from ubix_engine.anatomy.connected_components import Components
from ubix_engine.anatomy.coverage import MAX_INTERPOLATED_GAP_UM, Coverage
from ubix_engine.anatomy.etdrs import RADII_UM
from ubix_engine.anatomy.fovea import FoveaDetector, create_center_fovea
from ubix_engine.anatomy.geometry import ScanGeometry
from ubix_engine.anatomy.layers import Anatomy, Boundary, Fluid
from ubix_engine.anatomy.map_set import LESION_BY_MAP_KIND, MIN_KNOWN_FRACTION, Lesion, MapSet
from ubix_engine.anatomy.maps import EnFaceMap, MapKind, interpolate_gaps
from ubix_engine.anatomy.measurements import Fovea, Measurements
from ubix_engine.anatomy.quantification import compute_measurements
from ubix_engine.anatomy.rpe_elevation import RpeElevation
from ubix_engine.arrays import Floats, Mask
from ubix_engine.scan.volume import Pattern, ScanInfo

MIN_ATROPHY_WIDTH_UM = 250.0
"""The minimum width of complete RPE and outer retinal atrophy (Sadda et al., Ophthalmology 125(4), 2018)."""
MIN_EZ_LOSS_WIDTH_UM = 150.0
"""A narrower interruption of the ellipsoid zone cannot be distinguished from a vessel's shadow."""
MIN_FLUID_SECTION_UM2 = 2000.0
"""The cross-section that a fluid pocket needs in at least one B-scan: that of a round cyst of 50 µm."""


class WorkingSpacing(NamedTuple):
    """The spacings in µm, with an assumed value for each that the scan does not state."""

    axial: float
    lateral: float
    between: float


class RetinalMaps:
    """Maps of shape (B-scan, A-scan) and the lesions in them.

    Only :attr:`measurements` and :meth:`map` are for display. Other lengths use :attr:`working_spacing`.

    Parameters
    ----------
    included_mask
        (B-scan, A-scan): the A-scans to measure. The others are unknown, and are interpolated in narrow gaps.
    fovea
        A grader's (B-scan index, column), which replaces the detection.
    baseline_mask
        (B-scan, A-scan): where the ideal RPE is estimated; by default the whole scan.
    """

    def __init__(
        self,
        anatomy: Anatomy,
        scan: ScanInfo,
        included_mask: Mask,
        fovea: tuple[float, float] | None = None,
        baseline_mask: Mask | None = None,
    ) -> None:
        self.anatomy, self.scan, self.included_mask, self._placed_fovea = anatomy, scan, included_mask, fovea
        self.geometry = geometry = ScanGeometry.from_scan(scan, *included_mask.shape)
        self.is_raster, self._baseline_mask = geometry.is_raster, baseline_mask
        axial_um = scan.spacing.axial or anatomy.row_um
        self.working_spacing = WorkingSpacing(axial_um, geometry.lateral_um, geometry.between_um)

    @cached_property
    def measurements(self) -> Measurements:
        """The values to report."""
        return compute_measurements(self.map_set)

    def map(self, kind: MapKind) -> EnFaceMap:
        """Return the map of ``kind`` for display."""
        return self.map_set.create_map(kind)

    def with_baseline_mask(self, baseline_mask: Mask) -> Self:
        """Return the maps of the same segmentation, with the ideal RPE estimated within ``baseline_mask``."""
        return type(self)(self.anatomy, self.scan, self.included_mask, self._placed_fovea, baseline_mask)

    def is_assessable(self, kind: MapKind) -> bool:
        """Return whether enough retina was observed to state that the lesion in the map of ``kind`` is absent."""
        lesion = LESION_BY_MAP_KIND.get(kind, Lesion.DRUSEN)
        lesion_map = self.map_set.lesion_maps.get(lesion)
        if lesion_map is None or self.map_set.compute_known_fraction(lesion_map) < MIN_KNOWN_FRACTION:
            return False
        return not (self.coverage.gap_mask if lesion.is_fluid else self.coverage.wide_gap_mask).any()

    @cached_property
    def map_set(self) -> MapSet:
        """The input of the quantification."""
        lesion_maps = {
            Lesion.DRUSEN: self.drusen_height_map_um,
            Lesion.PED: self.ped_height_map_um,
            Lesion.ATROPHY: self._atrophy_map,
            Lesion.INTRARETINAL_FLUID: self.fluid_height_um[Fluid.INTRARETINAL],
            Lesion.SUBRETINAL_FLUID: self.fluid_height_um[Fluid.SUBRETINAL],
        }
        if self.anatomy.ez_loss is not None:
            lesion_maps[Lesion.EZ_LOSS] = self._create_area_map(self.anatomy.ez_loss, MIN_EZ_LOSS_WIDTH_UM)
        return MapSet(
            self.scan,
            self.scan.laterality,
            self.geometry,
            self.working_spacing.axial,
            self.fovea,
            self._thickness_map_um,
            self._elevation_map_um,
            lesion_maps,
            self._elevation_labels,
            self._observed_mask,
        )

    @property
    def coverage(self) -> Coverage:
        """The gaps in the observed retina."""
        return self.map_set.coverage

    @cached_property
    def fovea(self) -> Fovea:
        """The grader's position if there is one, and otherwise the detected one."""
        if self._placed_fovea is not None:
            bscan, column = np.clip(self._placed_fovea, 0, np.subtract(self.geometry.shape, 1)).tolist()
            return Fovea(0, 0, found=True, placed=True).move_to(bscan, column)
        if self.scan.pattern in (Pattern.CIRCLE, Pattern.DISC) or (len(self.included_mask) > 1 and not self.is_raster):
            return create_center_fovea(self.geometry, located=False)
        fluid_mask = np.logical_or.reduce([heights_um > 0 for heights_um in self.fluid_height_um.values()])
        atrophy_mask = self.anatomy.atrophy & self.included_mask
        maps = self._thickness_map_um, self._elevation_map_um, atrophy_mask, fluid_mask
        return FoveaDetector(self.geometry, *maps).locate_fovea()

    @cached_property
    def fovea_distance_um(self) -> Floats:
        """The distance from the fovea, or from the scan's center if the fovea is not located."""
        return self.geometry.compute_distances_um(*self.fovea.position)

    @cached_property
    def thickness_um(self) -> Floats:
        """The distance from the ILM to Bruch's membrane; NaN where unknown or excluded."""
        return (self._get_boundary(Boundary.BM) - self._get_boundary(Boundary.ILM)) * self.working_spacing.axial

    @cached_property
    def elevation_um(self) -> Floats:
        """The RPE's height above the ideal RPE; NaN where unknown or excluded."""
        rpe_rows, membrane_rows = self._get_boundary(Boundary.RPE), self._get_boundary(Boundary.BM)
        return rpe_elevation.compute_elevation_um(
            rpe_rows, membrane_rows, self.working_spacing.axial, self._baseline_mask
        )

    @cached_property
    def ped_height_map_um(self) -> Floats:
        """The elevation inside PEDs, and 0 outside them."""
        widths_um = rpe_elevation.compute_widths_um(self._elevation_labels, self._lesion_height_um, self.geometry)
        return self._lesion_height_um * self._elevation_labels.create_mask(widths_um >= rpe_elevation.MIN_PED_WIDTH_UM)

    @cached_property
    def drusen_height_map_um(self) -> Floats:
        """The elevation inside drusen, and 0 outside them."""
        return self._lesion_height_um - self.ped_height_map_um

    @property
    def elevations(self) -> tuple[RpeElevation, ...]:
        """Every druse and PED in the scan."""
        return self.map_set.elevations

    @cached_property
    def macular_elevations(self) -> tuple[RpeElevation, ...]:
        """The :attr:`elevations` with an apex inside the ETDRS grid; all of them if the grid's extent is unknown."""
        if not (self.fovea.located and self.scan.spacing.lateral) or (self.is_raster and not self.scan.spacing.between):
            return self.elevations
        return tuple(elevation for elevation in self.elevations if elevation.fovea_distance_um <= RADII_UM[-1])

    @cached_property
    def druse_height_um(self) -> Floats:
        """(B-scan,): the maximum observed height of the :attr:`macular_elevations`, or 0."""
        lesions = self._elevation_labels
        is_macular = np.zeros(lesions.count, bool)
        is_macular[[lesions.labels[apex.bscan, apex.column] - 1 for apex in self.macular_elevations]] = True
        is_counted = lesions.create_mask(is_macular) & np.isfinite(self.elevation_um)
        return np.asarray(self._lesion_height_um.max(axis=1, where=is_counted, initial=0))

    @cached_property
    def drusen_mask(self) -> Mask:
        """The included A-scans with a druse."""
        return (self.drusen_height_map_um > 0) & self.included_mask

    @cached_property
    def ped_mask(self) -> Mask:
        """The included A-scans with a PED."""
        return (self.ped_height_map_um > 0) & self.included_mask

    @cached_property
    def atrophy_mask(self) -> Mask:
        """The included A-scans of each atrophic area that is wide enough and reaches the ETDRS grid."""
        return (self._atrophy_map > 0) & self.included_mask

    @cached_property
    def ez_loss_mask(self) -> Mask:
        """The included A-scans of each area of ellipsoid zone loss that is wide enough and reaches the ETDRS grid."""
        return (self.map(MapKind.EZ_LOSS).values > 0) & self.included_mask

    @cached_property
    def fluid_height_um(self) -> dict[Fluid, Floats]:
        """The summed height of each fluid in each A-scan, without pockets below :data:`MIN_FLUID_SECTION_UM2`."""
        return {kind: self._create_fluid_map(kind) for kind in Fluid}

    @cached_property
    def bscan_has_fluid(self) -> Mask:
        """(B-scan, 2): whether each B-scan shows intraretinal fluid, and subretinal fluid."""
        return np.stack([((self.fluid_height_um[kind] > 0) & self.included_mask).any(axis=1) for kind in Fluid], axis=1)

    @cached_property
    def _observed_mask(self) -> Mask:
        return np.asarray(self.included_mask & np.isfinite(self.anatomy.boundaries).any(axis=1))

    @cached_property
    def _thickness_map_um(self) -> Floats:
        return self._interpolate_gaps(self.thickness_um)

    @cached_property
    def _elevation_map_um(self) -> Floats:
        return self._interpolate_gaps(self.elevation_um)

    @cached_property
    def _lesion_height_um(self) -> Floats:
        return rpe_elevation.compute_lesion_height_um(self._elevation_map_um, self.is_raster)

    @cached_property
    def _elevation_labels(self) -> Components:
        return rpe_elevation.separate_lesions(self._lesion_height_um, self.geometry)

    @cached_property
    def _atrophy_map(self) -> Floats:
        return self._create_area_map(self.anatomy.atrophy, MIN_ATROPHY_WIDTH_UM)

    def _create_area_map(self, mask: Mask, min_width_um: float) -> Floats:
        """Return 1 in the areas of ``mask`` that are wide enough. One wholly outside the grid is peripapillary."""
        fractions = self._complete_lesion_map(mask)
        areas = Components.from_mask(fractions > 0.5, self.is_raster)
        is_valid = areas.max_chord_lengths * self.geometry.lateral_um >= min_width_um
        if is_valid.any():
            is_valid &= -areas.compute_maxima(-self.fovea_distance_um) <= RADII_UM[-1]
        return np.where(np.isnan(fractions), fractions, areas.create_mask(is_valid))

    def _create_fluid_map(self, kind: Fluid) -> Floats:
        heights_um: Floats = np.zeros(self.geometry.shape, np.float32)
        for index, labels in self.anatomy.fluid_by_bscan.items():
            row_counts = (labels[labels.any(axis=1)] == kind.value).sum(axis=0, dtype=np.uint16)
            heights_um[index] = row_counts * self.working_spacing.axial
        heights_um = self._complete_lesion_map(heights_um)
        pockets = Components.from_mask(heights_um > 0, self.is_raster)
        sections_um2 = pockets.reduce_chords(np.add, heights_um) * self.geometry.lateral_um
        return heights_um * pockets.create_mask(pockets.maximize_over_chords(sections_um2) >= MIN_FLUID_SECTION_UM2)

    def _complete_lesion_map(self, values: Floats | Mask) -> Floats:
        """Set unobserved A-scans to NaN, except included ones with a lesion, and interpolate narrow gaps."""
        is_known = self._observed_mask | (self.included_mask & (values > 0))
        return self._interpolate_gaps(np.where(is_known, values, np.float32(np.nan)))

    def _get_boundary(self, boundary: Boundary) -> Floats:
        return np.where(self.included_mask, self.anatomy.boundaries[:, boundary], np.float32(np.nan))

    def _interpolate_gaps(self, values: Floats) -> Floats:
        if not self.is_raster:
            return values
        return interpolate_gaps(values, MAX_INTERPOLATED_GAP_UM, self.geometry.strip_widths_um)
