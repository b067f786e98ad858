"""Computes measurements from maps. A value that depends on an unknown spacing or on a gap is ``None``."""

from dataclasses import dataclass, field

import numpy as np

from ubix_engine.anatomy import etdrs
from ubix_engine.anatomy.map_set import MIN_KNOWN_FRACTION, Lesion, MapSet
from ubix_engine.anatomy.maps import sample_map
from ubix_engine.anatomy.measurements import (
    ETDRS_FIELDS,
    SCAN_FIELDS,
    Atrophy,
    Drusen,
    EzLoss,
    FluidVolumes,
    Measurements,
    Ped,
)
from ubix_engine.arrays import Floats

_UM2_PER_MM2, _UM3_PER_MM3, _UM3_PER_NL = 1e6, 1e9, 1e6
_FLUID_ZONE_DIAMETERS_MM = (1, 3, 6)


def compute_measurements(map_set: MapSet) -> Measurements:
    """Return all measurements of ``map_set``."""
    return _Quantifier(map_set).compute_measurements()


@dataclass
class _Quantifier:
    """Computes the values, and collects the names of those that a gap makes unavailable."""

    maps: MapSet
    not_assessable: list[str] = field(default_factory=list)

    def compute_measurements(self) -> Measurements:
        maps, fovea = self.maps, self.maps.fovea
        by_scan_field, by_etdrs_field, macular_volume_mm3 = self._measure_thickness()
        foveal_thickness_um = None
        if maps.scan.spacing.axial and fovea.found:
            foveal_thickness_um = _round_value(sample_map(maps.thickness_um, *np.array([fovea.position]).T)[0], 1)
        scan_area_mm2 = maps.geometry.integrate_map(self._scanned_area) / _UM2_PER_MM2
        return Measurements(
            fovea=fovea,
            thickness_um=by_etdrs_field,
            thickness_by_place_um=by_scan_field,
            foveal_thickness_um=foveal_thickness_um,
            macular_volume_mm3=macular_volume_mm3,
            drusen=self._measure_drusen(),
            ped=self._measure_ped(),
            atrophy=self._measure_atrophy(),
            ez_loss=EzLoss(self._measure_area_mm2(Lesion.EZ_LOSS) if Lesion.EZ_LOSS in maps.lesion_maps else None),
            fluid=self._measure_fluid(),
            covered=round(maps.compute_known_fraction(maps.thickness_um), 3),
            scan_area_mm2=round(scan_area_mm2, 2) if maps.geometry.supports_areas else None,
            max_bscan_distance_um=round(maps.geometry.max_bscan_distance_um, 1)
            if maps.geometry.supports_areas
            else None,
            estimated=tuple(sorted(maps.scan.spacing.estimated)),
            not_assessable=tuple(self.not_assessable),
        )

    def _measure_thickness(self) -> tuple[dict[str, float | None], dict[str, float | None], float | None]:
        """Return the means by scan field and by ETDRS field, and the macular volume."""
        maps, grid = self.maps, self.maps.grid
        if grid is None or maps.scan.spacing.axial is None:
            if self._has_volumes and maps.coverage.wide_gap_mask.any():
                self.not_assessable += ["thickness_um.centre", "macular_volume_mm3"]
            return dict.fromkeys(SCAN_FIELDS), dict.fromkeys(ETDRS_FIELDS), None
        means_um, names = grid.compute_field_means(maps.thickness_um), grid.get_field_names(maps.laterality)
        rounded_um = {name: _round_value(means_um[name], 1) for name in SCAN_FIELDS}
        by_etdrs_field = dict.fromkeys(ETDRS_FIELDS) | {name: rounded_um[key] for key, name in names.items()}
        volumes_mm3 = [mean / 1000 * etdrs.AREAS_MM2[name] for name, mean in means_um.items() if mean is not None]
        if len(volumes_mm3) == len(SCAN_FIELDS):
            return rounded_um, by_etdrs_field, _round_value(sum(volumes_mm3), 3)
        scanned = grid.compute_field_means(self._scanned_area)
        self.not_assessable += [
            f"thickness_um.{name}" for key, name in names.items() if scanned[key] and means_um[key] is None
        ]
        if all(scanned.values()):
            self.not_assessable.append("macular_volume_mm3")
        return rounded_um, by_etdrs_field, None

    def _measure_drusen(self) -> Drusen:
        names = ("drusen.count", "drusen.largest_height_um", "drusen.largest_width_um")
        count, height_um, width_um = self._measure_sizes(Lesion.DRUSEN, names)
        volume_mm3, volume_3mm_mm3, volume_5mm_mm3 = (
            self._measure_volume(Lesion.DRUSEN, f"drusen.volume{zone}_mm3", _UM3_PER_MM3, 4, radius_um)
            for zone, radius_um in (("", np.inf), ("_3mm", 1500), ("_5mm", 2500))
        )
        return Drusen(count, volume_mm3, height_um, width_um, volume_3mm_mm3, volume_5mm_mm3)

    def _measure_ped(self) -> Ped:
        _, height_um, width_um = self._measure_sizes(Lesion.PED, ("ped.max_height_um", "ped.max_width_um"))
        return Ped(self._measure_volume(Lesion.PED, "ped.volume_nl", _UM3_PER_NL, 1), height_um, width_um)

    def _measure_sizes(self, lesion: Lesion, names: tuple[str, ...]) -> tuple[int | None, float | None, float | None]:
        """Return the count, the maximum height and the maximum width of the drusen or the PEDs."""
        if not self.maps.is_quantifiable(lesion):
            self.not_assessable += names
            return None, None, None
        spacing = self.maps.scan.spacing
        elevations = [elevation for elevation in self.maps.elevations if elevation.is_ped == (lesion is Lesion.PED)]
        height_um = _round_value(max((elevation.height_um for elevation in elevations), default=0), 1)
        width_um = _round_value(max((elevation.width_um for elevation in elevations), default=0), 0)
        return len(elevations), height_um if spacing.axial else None, width_um if spacing.lateral else None

    def _measure_fluid(self) -> FluidVolumes:
        zones = {"": np.inf} | {f"_{diameter_mm}mm": 500.0 * diameter_mm for diameter_mm in _FLUID_ZONE_DIAMETERS_MM}
        volumes_nl = {}
        for lesion in (Lesion.INTRARETINAL_FLUID, Lesion.SUBRETINAL_FLUID):
            for zone, radius_um in zones.items():
                key = f"{lesion}{zone}_nl"
                volumes_nl[key] = self._measure_volume(lesion, f"fluid.{key}", _UM3_PER_NL, 1, radius_um)
        return FluidVolumes(**volumes_nl)

    def _measure_atrophy(self) -> Atrophy:
        maps, central_radius_um = self.maps, etdrs.RADII_UM[0]
        atrophy, distance_um = maps.lesion_maps[Lesion.ATROPHY], maps.fovea_distance_um
        area_mm2 = self._measure_area_mm2(Lesion.ATROPHY)
        if not maps.fovea.located or maps.compute_known_fraction(atrophy) < MIN_KNOWN_FRACTION:
            return Atrophy(area_mm2)
        nearest_um = float(distance_um.min(where=atrophy > 0, initial=np.inf))
        has_distances = maps.grid or (len(atrophy) == 1 and maps.scan.spacing.lateral and maps.fovea.found)
        if nearest_um < np.inf and not has_distances:
            return Atrophy(area_mm2)
        nearest_gap_um = float(distance_um.min(where=maps.coverage.wide_gap_mask, initial=np.inf))
        reported_um = _round_value(nearest_um, 0) if nearest_um < nearest_gap_um else None
        if nearest_um <= central_radius_um:
            return Atrophy(area_mm2, True, reported_um)
        center = atrophy[distance_um <= max(central_radius_um, float(distance_um.min()))]
        return Atrophy(area_mm2, False if np.isfinite(center).mean() >= etdrs.MIN_COVERAGE else None, reported_um)

    def _measure_area_mm2(self, lesion: Lesion) -> float | None:
        if not self.maps.geometry.supports_areas:
            return None
        if not self.maps.is_quantifiable(lesion):
            self.not_assessable.append(f"{lesion}.area_mm2")
            return None
        return _round_value(self.maps.geometry.integrate_map(self.maps.lesion_maps[lesion]) / _UM2_PER_MM2, 3)

    def _measure_volume(
        self, lesion: Lesion, name: str, unit_um3: float, decimals: int, radius_um: float = np.inf
    ) -> float | None:
        """Return the volume within ``radius_um`` of the fovea, in units of ``unit_um3``."""
        maps, heights_um = self.maps, self.maps.lesion_maps[lesion]
        if not self._has_volumes:
            return None
        if radius_um < np.inf and not (maps.grid and maps.grid.is_zone_covered(heights_um, radius_um)):
            is_scanned = maps.grid is None or maps.grid.is_zone_covered(self._scanned_area, radius_um)
            if is_scanned and maps.coverage.gap_mask.any():
                self.not_assessable.append(name)
            return None
        if not maps.is_quantifiable(lesion, radius_um):
            self.not_assessable.append(name)
            return None
        volume_um3 = maps.geometry.integrate_map(heights_um * (maps.fovea_distance_um <= radius_um))
        volume = round(volume_um3 / unit_um3, decimals)
        return max(volume, 10.0**-decimals) if volume_um3 else 0.0  # A detected lesion must not be reported as 0.

    @property
    def _has_volumes(self) -> bool:
        return self.maps.geometry.supports_areas and self.maps.scan.spacing.axial is not None

    @property
    def _scanned_area(self) -> Floats:
        """A map that is 1 in the scanned area, or the overlap, and NaN elsewhere."""
        overlap_mask = self.maps.overlap_mask
        return np.ones(self.maps.geometry.shape) if overlap_mask is None else np.where(overlap_mask, 1.0, np.nan)


def _round_value(value: float | None, decimals: int) -> float | None:
    return None if value is None or np.isnan(value) else round(float(value), decimals)
