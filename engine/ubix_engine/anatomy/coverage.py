"""Gaps in the observed retina, and whether a lesion can be quantified in spite of them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ubix_engine.anatomy.connected_components import Components
from ubix_engine.anatomy.etdrs import RADII_UM
from ubix_engine.anatomy.geometry import ScanGeometry
from ubix_engine.anatomy.maps import find_known_neighbors
from ubix_engine.arrays import Floats, Ints, Mask

MAX_INTERPOLATED_GAP_UM = 260.0
"""The widest gap that maps interpolate: one B-scan of a 25-line raster, or two of a 49-line raster."""
_NEGLIGIBLE_GAP_UM = 55.0  # About the smallest cyst that counts, and one B-scan of a 128-line cube.
_MIN_GAP_LENGTH_UM = 500.0  # Vessel shadows and the empty margins of aligned B-scans are shorter.
_MACULA_RADIUS_UM = 2500.0  # Beyond it, a dark end of a B-scan is vignetting.
_MAX_CENTRAL_GAP_FRACTION = 0.07
_MAX_INTERPOLATED_FRACTION = 0.25
_MAX_REFERENCE_FRACTION = 0.1


@dataclass(frozen=True, eq=False)
class Coverage:
    """The unobserved retina of one scan. A gap's width is measured across the B-scans.

    Attributes
    ----------
    observed_mask
        (B-scan, A-scan): the A-scans that are included and show retina.
    fovea_distance_um
        (B-scan, A-scan).
    """

    geometry: ScanGeometry
    observed_mask: Mask
    fovea_distance_um: Floats

    @cached_property
    def wide_gap_mask(self) -> Mask:
        """(B-scan, A-scan): the gaps in the macula that are too wide to interpolate, and can hide any lesion."""
        return self.gap_mask & (self._gap_width_um > MAX_INTERPOLATED_GAP_UM)

    @cached_property
    def gap_mask(self) -> Mask:
        """(B-scan, A-scan): the gaps in the macula that can hide fluid, which includes narrow ones."""
        is_bscan_lost = ~self.observed_mask.any(axis=1, keepdims=True)
        is_macular = self.fovea_distance_um <= np.where(is_bscan_lost, RADII_UM[-1], _MACULA_RADIUS_UM)
        return np.asarray(is_macular & (self._gap_width_um > _NEGLIGIBLE_GAP_UM))

    def is_quantifiable(self, lesion_map: Floats, zone_mask: Mask, is_fluid: bool, reference: Floats | None) -> bool:
        """Return whether the integral of ``lesion_map`` over ``zone_mask`` can be reported.

        A zero needs a zone without gaps. A positive value needs a central 3 mm without wide gaps, and little lesion
        next to the other gaps. ``reference`` is the same lesion at another visit, on this scan's pixels; if it lies
        in a gap, this scan does not assess it. All arrays are (B-scan, A-scan).
        """
        integrate_map = self.geometry.integrate_map
        if not self._gap_width_um.any():
            return True
        if reference is not None:
            unobserved = integrate_map(reference * (zone_mask & (self._gap_width_um > 0)))
            if unobserved > _MAX_REFERENCE_FRACTION * integrate_map(reference * zone_mask):
                return False
        if not (zone_mask & (lesion_map > 0)).any():
            return not (zone_mask & (self.gap_mask if is_fluid else self.wide_gap_mask)).any()
        central_mask = zone_mask & (self.fovea_distance_um <= RADII_UM[1])
        if integrate_map(central_mask & self.wide_gap_mask) > _MAX_CENTRAL_GAP_FRACTION * integrate_map(central_mask):
            return False
        is_gap = zone_mask & (self._gap_width_um > _NEGLIGIBLE_GAP_UM)
        estimated = integrate_map(self._average_gap_borders(lesion_map, is_gap))
        return estimated <= _MAX_INTERPOLATED_FRACTION * (estimated + integrate_map(lesion_map * (zone_mask & ~is_gap)))

    def _average_gap_borders(self, lesion_map: Floats, is_gap: Mask) -> Floats:
        """Return a map with the mean of the nearest observed B-scans on both sides inside ``is_gap``, and 0 outside."""
        bscans, columns = np.nonzero(is_gap)
        estimate = np.zeros_like(lesion_map)
        for neighbors in self._gap_neighbors:
            border_bscans = neighbors[bscans, columns].clip(0, len(lesion_map) - 1)
            estimate[bscans, columns] += np.nan_to_num(lesion_map[border_bscans, columns]) / 2
        return estimate

    @cached_property
    def _is_gap(self) -> Mask:
        """(B-scan, A-scan): the unobserved runs along a B-scan that are long enough to count."""
        min_length = min(_MIN_GAP_LENGTH_UM / self.geometry.lateral_um, self.geometry.column_count)
        is_unobserved = ~self.observed_mask
        is_unobserved &= is_unobserved.sum(axis=1, keepdims=True) >= min_length
        runs = Components.from_mask(is_unobserved, connect_bscans=False)
        return runs.create_mask(runs.max_chord_lengths >= min_length)

    @cached_property
    def _gap_neighbors(self) -> tuple[Ints, Ints]:
        return find_known_neighbors(self._is_gap)

    @cached_property
    def _gap_width_um(self) -> Floats:
        """(B-scan, A-scan): 0 outside gaps. In a scan that is not a raster, every gap is infinitely wide."""
        if not self.geometry.is_raster or not self._is_gap.any():
            return np.where(self._is_gap, np.float32(np.inf), np.float32(0))
        previous, following = self._gap_neighbors
        edges_um = np.concatenate([[0], np.cumsum(self.geometry.strip_widths_um)])
        return np.asarray(np.where(self._is_gap, edges_um[following] - edges_um[previous + 1], 0))
