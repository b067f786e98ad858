"""RPE elevation, and its separation into drusen and pigment epithelial detachments (PEDs).

Elevation is the RPE's height above an ideal RPE: Bruch's membrane, shifted up by the eye's modal distance between the
two (Morelle et al., Scientific Reports 13, 2023). Measurements and staging both use the lesions defined here.
"""

from dataclasses import dataclass

import numpy as np

from ubix_engine.anatomy.connected_components import Components
from ubix_engine.anatomy.geometry import ScanGeometry
from ubix_engine.arrays import Floats, Ints, Mask

OUTLINE_HEIGHT_UM = 8.0
"""The height of a lesion's outline. Lower elevation is within the noise of two segmented boundaries."""
MIN_APEX_HEIGHT_UM = 20.0
"""An elevation with a lower apex is not a lesion."""
MIN_PED_WIDTH_UM = 350.0
"""A lesion at least this wide is a PED, as in AREDS."""
_MAX_VALLEY_HEIGHT_UM = 40.0
_MAX_VALLEY_RATIO = 0.75
_SPLIT_LEVELS_UM = np.geomspace(_MAX_VALLEY_HEIGHT_UM, OUTLINE_HEIGHT_UM, 8).tolist()
_MAX_NORMAL_DISTANCE_UM = 40
_UNCONNECTED_DISTANCE_UM = 1e6


@dataclass(frozen=True)
class RpeElevation:
    """One druse or PED.

    Attributes
    ----------
    bscan, column
        The indices of its apex.
    width_um
        As defined by :func:`compute_widths_um`.
    fovea_distance_um
        The distance from the fovea to its apex.
    """

    bscan: int
    column: int
    height_um: float
    width_um: float
    is_ped: bool
    fovea_distance_um: float


def compute_elevation_um(
    rpe_rows: Floats, membrane_rows: Floats, row_um: float, baseline_mask: Mask | None = None
) -> Floats:
    """Return the (B-scan, A-scan) height of the RPE above the ideal RPE: at least 0, and NaN where unknown.

    The ideal RPE is estimated within ``baseline_mask``, by default over the whole scan.
    """
    distance_um = (membrane_rows - rpe_rows) * row_um
    baseline_um = _estimate_normal_distance_um(distance_um if baseline_mask is None else distance_um[baseline_mask])
    return np.maximum(distance_um - baseline_um, 0)


def compute_lesion_height_um(elevation_um: Floats, connect_bscans: bool) -> Floats:
    """Return ``elevation_um`` inside drusen and PEDs, 0 outside them, and NaN where unknown."""
    components = Components.from_mask(elevation_um >= OUTLINE_HEIGHT_UM, connect_bscans)
    return elevation_um * components.create_mask(components.compute_maxima(elevation_um) >= MIN_APEX_HEIGHT_UM)


def separate_lesions(lesion_height_um: Floats, geometry: ScanGeometry) -> Components:
    """Label each druse and PED in the result of :func:`compute_lesion_height_um`.

    Two apexes are separate lesions if the valley between them is below 40 µm and below about 75% of the lower apex.
    This is a watershed by descending thresholds: a component that contains no apex yet gets one if it is prominent
    enough, and one that contains a single apex joins that lesion. Pixels in the valleys join the nearest lesion.
    """
    labels = np.zeros(lesion_height_um.shape, np.int32)
    is_lesion = lesion_height_um > 0
    if not is_lesion.any():
        return Components(labels, 0)
    from scipy import ndimage  # The import is slow, and a healthy eye does not need it.

    (window,) = ndimage.find_objects(is_lesion.view(np.uint8))
    heights_um, window_labels = np.ascontiguousarray(lesion_height_um[window]), labels[window]
    apexes: Ints = np.empty(0, np.intp)
    for level_um in _SPLIT_LEVELS_UM:
        components = Components.from_mask(heights_um >= level_um, geometry.is_raster)
        maxima = components.locate_maxima(heights_um)
        apex_counts = np.bincount(components.labels.take(apexes), minlength=components.count + 1)
        is_prominent = heights_um.take(maxima) >= max(MIN_APEX_HEIGHT_UM, level_um / _MAX_VALLEY_RATIO)
        apexes = np.concatenate([apexes, maxima[is_prominent & (apex_counts[1:] == 0)]])
        lesion_by_component = np.zeros(components.count + 1, np.int32)
        lesion_by_component[components.labels.take(apexes)] = np.arange(1, len(apexes) + 1)
        lesion_by_component[apex_counts > 1] = 0
        np.maximum(window_labels, lesion_by_component.take(components.labels), out=window_labels)
    if (is_valley := is_lesion[window] & (window_labels == 0)).any():
        sampling = geometry.between_um if geometry.is_raster else _UNCONNECTED_DISTANCE_UM, geometry.lateral_um
        rows, columns = ndimage.distance_transform_edt(window_labels == 0, sampling, False, return_indices=True)
        window_labels[is_valley] = window_labels[rows[is_valley], columns[is_valley]]
    return Components(labels, len(apexes))


def compute_widths_um(lesions: Components, heights_um: Floats, geometry: ScanGeometry) -> Floats:
    """Return (lesion,): the longest chord along a B-scan at a height of 20 µm, or at half the apex if that is lower.

    A width at the outline would include the shallow elevation between confluent drusen.
    """
    levels_um = np.minimum(lesions.compute_maxima(heights_um) / 2, MIN_APEX_HEIGHT_UM)
    is_above_level = heights_um >= np.concatenate([[np.inf], levels_um]).astype(np.float32).take(lesions.labels)
    return Components(lesions.labels * is_above_level, lesions.count).max_chord_lengths * geometry.lateral_um


def _estimate_normal_distance_um(distance_um: Floats) -> float:
    """Return the mode of the distances that a flat RPE can have. Drusen would bias a mean or a median."""
    flat_um = distance_um[(distance_um >= 0) & (distance_um < _MAX_NORMAL_DISTANCE_UM)]
    if not flat_um.size:
        return _MAX_NORMAL_DISTANCE_UM / 2
    histogram = np.bincount(flat_um.astype(np.intp), minlength=_MAX_NORMAL_DISTANCE_UM)
    mode_um = np.convolve(histogram, [1, 2, 3, 2, 1], "same").argmax() + 0.5
    return float(flat_um[np.abs(flat_um - mode_um) <= 4].mean())
