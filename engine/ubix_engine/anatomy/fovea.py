"""Fovea localization: detect the pit, or decide whether a scan without one is centered on the macula."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ubix_engine.anatomy.etdrs import RADII_UM
from ubix_engine.anatomy.geometry import ScanGeometry
from ubix_engine.anatomy.measurements import Fovea
from ubix_engine.arrays import Floats, Mask

_CELL_UM = 100.0
_RIM_DISTANCES_CELLS = (5, 8, 11)
_DIRECTIONS = ((0.0, 1.0), (1.0, 0.0), (0.7, 0.7), (0.7, -0.7))
_MIN_PIT_DEPTH_UM = 30.0
_MIN_SURFACE_DEPTH_UM = 15.0
_FIXATION_SIGMA_UM = 1500.0
_CENTER_RADIUS_UM = 1000.0
_MIN_KNOWN_FRACTION = 0.92
_MAX_FOVEOLA_RATIO = 0.6  # Of the rim's thickness. The retina over an extrafoveal druse is thinned less.
_MIN_EDEMA_THICKNESS_UM = 380.0
_MIN_DOME_HEIGHT_UM = 15.0
_DOME_RADIUS_UM = 2200.0
_RIM_WIDTH_UM = 300.0
_MIN_MACULAR_FIELD_UM, _MIN_MACULAR_ASPECT_RATIO = 2800.0, 0.65


def create_center_fovea(geometry: ScanGeometry, located: bool) -> Fovea:
    """Return a fovea without a pit, at the center of the scan."""
    bscan, column = geometry.from_plane(0.0, 0.0)
    return Fovea(0, 0, found=False, located=located).move_to(float(bscan), float(column))


@dataclass(frozen=True, eq=False)
class FoveaDetector:
    """Locates the fovea from (B-scan, A-scan) maps, which are NaN where unknown.

    Attributes
    ----------
    thickness_um
        From the ILM to Bruch's membrane.
    elevation_um
        The RPE's elevation.
    atrophy_mask, fluid_mask
        The A-scans with atrophy, and with fluid of either kind.
    """

    geometry: ScanGeometry
    thickness_um: Floats
    elevation_um: Floats
    atrophy_mask: Mask
    fluid_mask: Mask

    def locate_fovea(self) -> Fovea:
        """Return the foveal pit; without one the scan's center, ``located`` only if the scan is centered."""
        depth_um, surface_depth_um = map(self._compute_depth_um, (self._neuroretina_um, self._thickness_cells_um))
        is_pit = self._find_pits(depth_um, surface_depth_um)
        if not is_pit.any():
            return create_center_fovea(self.geometry, located=self._is_centered_without_pit())
        prior = np.exp(-0.5 * (self._eccentricity_um / _FIXATION_SIGMA_UM) ** 2)
        scores = np.where(is_pit, (depth_um + np.maximum(surface_depth_um, 0)) * prior, -1)
        row, cell = divmod(int(scores.argmax()), scores.shape[1])
        (_, across_um), (_, along_um) = self._kernels
        bscan, _ = self.geometry.from_plane(0.0, _refine_minimum(self._neuroretina_um[:, cell], row, across_um))
        column_offset = _refine_minimum(self._neuroretina_um[row], cell, along_um) / self.geometry.lateral_um
        return Fovea(0, 0, found=True).move_to(float(bscan), (self.geometry.column_count - 1) / 2 + column_offset)

    def _find_pits(self, depth_um: Floats, surface_depth_um: Floats) -> Mask:
        """Return the cells that are local minima with a rim, and that a lesion does not explain.

        The retina is also thin over a druse and in atrophy. Such a minimum counts only near a scan center that has no
        gap, since a gap there may contain the fovea.
        """
        neuroretina_um = self._neuroretina_um
        is_pit = depth_um >= _MIN_PIT_DEPTH_UM
        for direction in self._directions[:2]:
            is_pit &= neuroretina_um <= np.minimum(*_get_opposite_maxima(neuroretina_um, direction, (1,)))
        if not is_pit.any():
            return is_pit
        has_surface_dip = surface_depth_um >= _MIN_SURFACE_DEPTH_UM
        is_atrophic = self._smooth_map(self.atrophy_mask.astype(np.float32)) > 0.25
        is_foveola_thin = neuroretina_um <= _MAX_FOVEOLA_RATIO * (neuroretina_um + depth_um)
        is_central = (self._eccentricity_um <= _CENTER_RADIUS_UM) & self._is_known_within(_FIXATION_SIGMA_UM)
        is_central_pit = is_central & (has_surface_dip | is_foveola_thin | self._is_macular_field)
        return np.asarray(is_pit & ((has_surface_dip & ~is_atrophic) | is_central_pit))

    def _is_centered_without_pit(self) -> bool:
        """Require two of: a macular field size, disease that can efface the pit, and a thickness peak at the center."""
        along_um, across_um = self._field_size_um
        if along_um < _MIN_MACULAR_ASPECT_RATIO * across_um:  # No protocol has this shape, so the scan is cropped.
            return False
        if self._is_edema_centered_outside():
            return False
        center_um = self._compute_mean_thickness_um(0, 0)
        is_edematous = center_um >= _MIN_EDEMA_THICKNESS_UM
        if not self._is_known_within(_CENTER_RADIUS_UM / 2 if is_edematous else _FIXATION_SIGMA_UM):
            return False
        center = create_center_fovea(self.geometry, located=True).position
        is_central = self.geometry.compute_distances_um(*center) <= _CENTER_RADIUS_UM
        has_lesion = bool(((self.fluid_mask | self.atrophy_mask) & is_central).any())
        return self._is_macular_field + (is_edematous or has_lesion) + self._is_dome(center_um) >= 2

    def _is_edema_centered_outside(self) -> bool:
        """Return whether edema is thickest at the rim of the central 6 mm, so that its center was not scanned."""
        thickness_um = np.where(self._eccentricity_um <= RADII_UM[-1], np.nan_to_num(self._thickness_cells_um), 0)
        (_, across_um), (_, along_um) = self._kernels
        row, cell = divmod(int(thickness_um.argmax()), thickness_um.shape[1])
        rim_distances_um = [RADII_UM[-1] - self._eccentricity_um[row, cell], along_um[-1] - abs(along_um[cell])]
        if len(across_um) > 1:
            rim_distances_um.append(across_um[-1] - abs(across_um[row]))
        min_peak_um = np.fmax(_MIN_EDEMA_THICKNESS_UM, self._compute_mean_thickness_um(0, 0) + _MIN_DOME_HEIGHT_UM)
        return bool(thickness_um[row, cell] >= min_peak_um and min(rim_distances_um) <= _RIM_WIDTH_UM)

    def _is_known_within(self, radius_um: float) -> bool:
        """Return whether there is no gap that could hide the pit within ``radius_um`` of the scan's center."""
        return bool(np.isfinite(self._known_weights[self._eccentricity_um <= radius_um]).mean() >= _MIN_KNOWN_FRACTION)

    def _is_dome(self, center_um: float) -> bool:
        (_, across_um), (_, along_um) = self._kernels
        across_reach_um, along_reach_um = (min(_DOME_RADIUS_UM, float(cells[-1])) for cells in (across_um, along_um))
        for across, along in ((0, along_reach_um), (across_reach_um, 0))[: len(self._directions)]:
            sides_um = np.array([self._compute_mean_thickness_um(sign * across, sign * along) for sign in (-1, 1)])
            if not (center_um >= sides_um.mean() + _MIN_DOME_HEIGHT_UM and center_um >= sides_um.max()):
                return False
        return True

    def _compute_mean_thickness_um(self, across_um: float, along_um: float) -> float:
        """Return the mean within 0.25 mm of a point of the scan plane; NaN if none of it is known."""
        (_, cells_across_um), (_, cells_along_um) = self._kernels
        is_near = np.hypot(cells_across_um[:, None] - across_um, cells_along_um - along_um) <= _CENTER_RADIUS_UM / 4
        values_um = self._thickness_cells_um[is_near & np.isfinite(self._thickness_cells_um)]
        return float(values_um.mean()) if values_um.size else np.nan

    def _compute_depth_um(self, cells_um: Floats) -> Floats:
        """Return the height of the lowest known side of each cell's rim above that cell."""
        rims = [_get_opposite_maxima(cells_um, direction, _RIM_DISTANCES_CELLS) for direction in self._directions]
        return np.asarray(np.fmin.reduce([side for sides in rims for side in sides]) - cells_um)

    def _smooth_map(self, values: Floats) -> Floats:
        """Resample a map to square cells. ``einsum`` avoids BLAS, whose threads would then spin for 0.1 s."""
        (across_weights, _), (along_weights, _) = self._kernels
        return np.asarray(np.einsum("ij,kj->ik", np.einsum("ij,jk->ik", across_weights, values), along_weights))

    def _smooth_known_values(self, values: Floats) -> Floats:
        return self._smooth_map(np.where(np.isfinite(self.thickness_um), values, 0)) / self._known_weights

    @cached_property
    def _known_weights(self) -> Floats:
        weights = self._smooth_map(np.isfinite(self.thickness_um).astype(np.float32))
        return np.where(weights > 0.5, weights, np.nan)

    @cached_property
    def _thickness_cells_um(self) -> Floats:
        return self._smooth_known_values(self.thickness_um)

    @cached_property
    def _neuroretina_um(self) -> Floats:
        """The thickness down to the RPE, so that a subfoveal druse does not fill the pit."""
        return self._smooth_known_values(self.thickness_um - np.nan_to_num(self.elevation_um))

    @property
    def _is_macular_field(self) -> bool:
        """Whether the scan has the size and shape of a macular protocol, which is centered on fixation."""
        short_um, long_um = sorted(self._field_size_um)
        is_large = short_um >= max(_MIN_MACULAR_FIELD_UM, _MIN_MACULAR_ASPECT_RATIO * long_um)
        return self.geometry.has_known_size and self.geometry.is_raster and is_large

    @property
    def _field_size_um(self) -> tuple[float, float]:
        """The extent along and across the B-scans."""
        geometry = self.geometry
        across_um = float(geometry.strip_widths_um.sum()) if geometry.is_raster else 0.0
        return geometry.column_count * geometry.lateral_um, across_um

    @cached_property
    def _eccentricity_um(self) -> Floats:
        (_, across_um), (_, along_um) = self._kernels
        return np.hypot(across_um[:, None], along_um)

    @property
    def _directions(self) -> tuple[tuple[float, float], ...]:
        return _DIRECTIONS if len(self._eccentricity_um) > 1 else _DIRECTIONS[:1]

    @cached_property
    def _kernels(self) -> tuple[tuple[Floats, Floats], tuple[Floats, Floats]]:
        geometry = self.geometry
        along_um = (np.arange(geometry.column_count) - (geometry.column_count - 1) / 2) * geometry.lateral_um
        return (
            _create_kernel(geometry.across_um, geometry.strip_widths_um),
            _create_kernel(along_um, np.full_like(along_um, geometry.lateral_um, float)),
        )


def _create_kernel(positions_um: Floats, widths_um: Floats) -> tuple[Floats, Floats]:
    """Return Gaussian (cell, sample) weights that resample one axis to even cells, and the cells' positions in µm."""
    half_count = int(positions_um[-1] / _CELL_UM)
    cells_um = np.arange(-half_count, half_count + 1) * _CELL_UM
    sigmas_um = np.maximum(0.6 * widths_um, _CELL_UM)
    distances = (np.abs(cells_um[:, None] - positions_um) / sigmas_um).astype(np.float32)
    weights = np.exp(-0.5 * np.minimum(distances, 8) ** 2) * (widths_um / sigmas_um).astype(np.float32)
    return weights / weights.sum(axis=1, keepdims=True), cells_um


def _get_opposite_maxima(cells: Floats, direction: tuple[float, float], distances: tuple[int, ...]) -> list[Floats]:
    """Return each cell's maximum over the cells at ``distances`` along ``direction``, and against it."""
    margin, (row_count, column_count) = max(distances), cells.shape
    padded = np.full((row_count + 2 * margin, column_count + 2 * margin), np.nan, cells.dtype)
    padded[margin:-margin, margin:-margin] = cells
    maxima = []
    for sign in (1, -1):
        starts = [[margin + round(sign * step * distance) for step in direction] for distance in distances]
        maxima.append(np.fmax.reduce([padded[top:, left:][:row_count, :column_count] for top, left in starts]))
    return maxima


def _refine_minimum(profile: Floats, index: int, positions_um: Floats) -> float:
    """Return the position of the vertex of the parabola through ``profile[index]`` and its two neighbors."""
    if len(profile) == 1:
        return float(positions_um[0])
    previous, minimum, following = profile[index - 1 : index + 2]
    shift = (previous - following) / max(2 * (previous + following - 2 * minimum), 1e-3)
    return float(positions_um[index] + np.clip(shift, -0.5, 0.5) * _CELL_UM)
