"""Selects the B-scans that a report prints."""

from collections.abc import Iterator

import numpy as np

from ubix_engine import Analysis
from ubix_viewer.presentation import bscan_labels
from ubix_viewer.presentation.bscan_labels import SelectedBScan
from ubix_viewer.presentation.formatting import capitalize_first
from ubix_viewer.records.gradings import Grading


def select_main_bscans(analysis: Analysis, grading: Grading) -> list[SelectedBScan]:
    """Return the B-scans to print, by priority: most fluid, key images, fovea, decisive, largest other lesions."""
    candidates = (
        *_select_most_fluid(analysis),
        *(SelectedBScan(index, "key image") for index in sorted(grading.key_images)),
        *_select_central_bscan(analysis),
        *bscan_labels.get_decisive_bscans(analysis),
        *_select_largest_lesions(analysis),
    )
    roles_by_index: dict[int, list[str]] = {}
    for index, role in candidates:
        roles_by_index.setdefault(index, []).append(role)
    present_indices = set(np.flatnonzero(analysis.volume.present).tolist())
    return [
        SelectedBScan(index, capitalize_first(", ".join([*roles, "excluded"] if analysis.excluded[index] else roles)))
        for index, roles in roles_by_index.items()
        if index in present_indices
    ]


def select_representative_bscan(analysis: Analysis, grading: Grading) -> SelectedBScan:
    """Return one B-scan: the first key image, else the one with the most fluid, else the deciding or foveal one."""
    main = select_main_bscans(analysis, grading) or [SelectedBScan(int(analysis.volume.present.argmax()), "")]
    preferred = (*_select_most_fluid(analysis), *bscan_labels.get_decisive_bscans(analysis))
    index = min(grading.key_images, default=preferred[0].bscan if preferred else None)
    return next((selected for selected in main if selected.bscan == index), main[0])


def select_additional_bscans(analysis: Analysis, grading: Grading) -> list[SelectedBScan]:
    """Return the main B-scans, followed by every other B-scan that has a caliper."""
    main = select_main_bscans(analysis, grading)
    caliper_indices = {caliper.bscan for caliper in grading.calipers} - {selected.bscan for selected in main}
    return [*main, *(SelectedBScan(index, "Caliper") for index in sorted(caliper_indices))]


def select_other_disease_bscans(analysis: Analysis) -> list[SelectedBScan]:
    return [SelectedBScan(index, "") for index in np.flatnonzero(analysis.triage.other_disease_mask).tolist()]


def select_excluded_bscans(analysis: Analysis) -> list[SelectedBScan]:
    """Return the B-scans that are wholly or partly excluded, or restored manually."""
    mask = analysis.excluded | analysis.exclusion.partly_excluded | analysis.exclusion.get_override_mask(False)
    indices = np.flatnonzero(mask).tolist()
    return [SelectedBScan(index, bscan_labels.format_bscan_status(analysis, index)) for index in indices]


def _select_central_bscan(analysis: Analysis) -> list[SelectedBScan]:
    """Return the B-scan through the fovea, or else the middle one; if that is excluded, the nearest kept one."""
    fovea = analysis.measurements.fovea
    if analysis.ubix and not analysis.exclusion.kept[fovea.bscan]:
        kept_indices = np.flatnonzero(analysis.exclusion.kept)
        nearest_index = int(kept_indices[np.abs(kept_indices - fovea.position[0]).argmin()])
        return [SelectedBScan(nearest_index, "nearest to the excluded centre")]
    return [SelectedBScan(fovea.bscan, "through the fovea" if fovea.found else "centre of the scan")]


def _select_most_fluid(analysis: Analysis) -> list[SelectedBScan]:
    indices = np.flatnonzero(analysis.survey.bscan_has_fluid.any(axis=1)).tolist() if analysis.ubix else []
    if not indices:
        return []
    labels = analysis.anatomy.fluid_by_bscan
    return [SelectedBScan(max(indices, key=lambda index: np.count_nonzero(labels.get(index, 0))), "most fluid")]


def _select_largest_lesions(analysis: Analysis) -> Iterator[SelectedBScan]:
    if not analysis.ubix:
        return
    retinal_maps = analysis.survey
    if retinal_maps.atrophy_mask.any():
        yield SelectedBScan(int(retinal_maps.atrophy_mask.sum(axis=1).argmax()), "most atrophy")
    if retinal_maps.ped_mask.any():
        ped_height_um = np.where(retinal_maps.ped_mask, np.nan_to_num(retinal_maps.elevation_um), 0)
        yield SelectedBScan(int(ped_height_um.max(axis=1).argmax()), "highest PED")
