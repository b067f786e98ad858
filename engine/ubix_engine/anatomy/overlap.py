"""Restricts two registered scans to the retina that both show, and gives them one ETDRS grid."""

from dataclasses import replace

import numpy as np

from ubix_engine.anatomy.map_set import Lesion, MapSet
from ubix_engine.anatomy.retinal_maps import RetinalMaps
from ubix_engine.anatomy.transform import ScanTransform
from ubix_engine.arrays import Floats

_MIN_BASELINE_OVERLAP = 0.75


def restrict_to_overlap(
    earlier_maps: RetinalMaps, later_maps: RetinalMaps, transform: ScanTransform
) -> tuple[MapSet, MapSet]:
    """Return both map sets, each unknown where the other is. ``transform`` maps the earlier scan to the later.

    Each stays on its own pixels, because resampling would smooth the lesions of only one visit.
    """
    inverse = transform.invert()
    earlier, later = _share_baseline(earlier_maps, transform), _share_baseline(later_maps, inverse)
    earlier, later = _share_grid(earlier, later, transform)
    earlier, later = _attach_reference(earlier, later, transform), _attach_reference(later, earlier, inverse)
    return _mask_unknown(earlier, later, transform), _mask_unknown(later, earlier, inverse)


def _share_baseline(maps: RetinalMaps, transform: ScanTransform) -> MapSet:
    """Estimate the ideal RPE of a much larger scan within the overlap, since the RPE is thicker near the fovea."""
    overlap_mask = transform.compute_overlap_mask()
    return (maps if overlap_mask.mean() >= _MIN_BASELINE_OVERLAP else maps.with_baseline_mask(overlap_mask)).map_set


def _share_grid(earlier: MapSet, later: MapSet, transform: ScanTransform) -> tuple[MapSet, MapSet]:
    """Use the more reliable fovea (the earlier on a tie), and the later scan's orientation if it has one."""
    earlier_rank, later_rank = ((maps.fovea.placed, maps.fovea.found, maps.fovea.located) for maps in (earlier, later))
    if later_rank > earlier_rank:
        earlier = replace(earlier, fovea=later.fovea.move_to(*transform.invert().map_point(*later.fovea.position)))
    else:
        later = replace(later, fovea=earlier.fovea.move_to(*transform.map_point(*earlier.fovea.position)))

    rotation, later_geometry = transform.matrix[:2, :2], later.geometry
    if earlier.geometry.is_oriented and not later_geometry.is_oriented:
        axes = earlier.geometry.plane_to_fundus @ np.linalg.inv(rotation) * np.sqrt(abs(np.linalg.det(rotation)))
        later_geometry = replace(later_geometry, plane_to_fundus=axes, is_oriented=True)
    earlier_geometry = replace(
        earlier.geometry,
        plane_to_fundus=later_geometry.plane_to_fundus @ rotation,
        is_oriented=later_geometry.is_oriented,
    )
    laterality = later.laterality or earlier.laterality
    return (
        replace(
            earlier, laterality=laterality, geometry=earlier_geometry, side_directions=later_geometry.side_directions
        ),
        replace(later, laterality=laterality, geometry=later_geometry),
    )


def _attach_reference(maps: MapSet, other: MapSet, transform: ScanTransform) -> MapSet:
    reference_maps = {lesion: transform.resample_target_map(values) for lesion, values in other.lesion_maps.items()}
    return replace(maps, overlap_mask=transform.compute_overlap_mask(), reference_maps=reference_maps)


def _mask_unknown(maps: MapSet, other: MapSet, transform: ScanTransform) -> MapSet:
    """A lesion that a gap in ``other`` hides is kept, since ``other`` reports no value for it."""

    def mask_map(values: Floats, other_values: Floats) -> Floats:
        return np.where(np.isnan(other_values), np.nan, values)

    def mask_lesion_map(lesion: Lesion, values: Floats) -> Floats:
        if lesion in other.lesion_maps and other.is_quantifiable(lesion):
            return mask_map(values, maps.reference_maps[lesion])
        return np.where(transform.compute_overlap_mask(), values, np.nan)

    return replace(
        maps,
        thickness_um=mask_map(maps.thickness_um, transform.resample_target_map(other.thickness_um)),
        elevation_um=mask_map(maps.elevation_um, transform.resample_target_map(other.elevation_um)),
        lesion_maps={lesion: mask_lesion_map(lesion, values) for lesion, values in maps.lesion_maps.items()},
    )
