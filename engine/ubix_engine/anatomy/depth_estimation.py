"""Estimates the depth of a scan without an axial spacing from its retinal thickness, for the networks' input only."""

from typing import NamedTuple

import numpy as np

from ubix_engine.anatomy.segmentation import SegmentationNetwork
from ubix_engine.arrays import Floats
from ubix_engine.model.resampling import ASSUMED_DEPTH_UM, ROW_UM, ResampledBScan, get_resampled_column_count
from ubix_engine.scan.volume import Volume

# The 25th percentile of the thickness in a typical macular B-scan. Lesions rarely affect that percentile.
_TYPICAL_QUARTILE_UM = 285.0
# A correction in this range is within the variation between eyes, and is not applied. Disease mostly adds thickness.
_IGNORED_CORRECTIONS = (0.62, 1.22)
_ALTERNATIVE_DEPTHS_UM = (1250.0, 3200.0, 5000.0, 8000.0)
_DEPTH_LIMITS_UM = (600.0, 12_000.0)
_SAMPLE_POSITIONS = (0.15, 0.32, 0.5, 0.68, 0.85)
_GOOD_CONFIDENT_FRACTION, _MIN_CONFIDENT_FRACTION = 0.6, 0.25
_REFINEMENT_COUNT = 2


class _DepthTrial(NamedTuple):
    """The result of segmenting at ``depth_um``. A column is confident if all of its boundaries are."""

    confident_fraction: float
    correction: float
    depth_um: float


def compute_depth_correction(thickness_um: Floats) -> float:
    """Return the factor on the row height that gives the columns in ``thickness_um`` a typical thickness."""
    return _TYPICAL_QUARTILE_UM / max(float(np.percentile(thickness_um, 25)), 1.0)


def estimate_depth_um(volume: Volume, network: SegmentationNetwork) -> float:
    """Return the stated depth of ``volume``, or else one at which a sample of its B-scans has a typical thickness."""
    if volume.spacing.axial:
        return float(volume.spacing.axial * volume.pixels.shape[1])
    assumed = _run_trial(volume, network, ASSUMED_DEPTH_UM)
    if assumed.confident_fraction >= _GOOD_CONFIDENT_FRACTION and _is_ignored_correction(assumed.correction):
        return ASSUMED_DEPTH_UM
    alternatives = [_run_trial(volume, network, depth_um) for depth_um in _ALTERNATIVE_DEPTHS_UM]
    best = max([assumed, *alternatives], key=lambda trial: trial.confident_fraction)
    if best.confident_fraction < _MIN_CONFIDENT_FRACTION:
        return ASSUMED_DEPTH_UM
    for _ in range(_REFINEMENT_COUNT):
        refined = _run_trial(volume, network, float(np.clip(best.depth_um * best.correction, *_DEPTH_LIMITS_UM)))
        best = refined if refined.confident_fraction >= 0.8 * best.confident_fraction else best
    may_be_shallower = (
        assumed.confident_fraction < _MIN_CONFIDENT_FRACTION or assumed.correction < _IGNORED_CORRECTIONS[0]
    )
    correction = best.depth_um / ASSUMED_DEPTH_UM
    if _is_ignored_correction(correction) or (correction < 1 and not may_be_shallower):
        return ASSUMED_DEPTH_UM
    return best.depth_um


def _is_ignored_correction(correction: float) -> bool:
    return _IGNORED_CORRECTIONS[0] <= correction <= _IGNORED_CORRECTIONS[1]


def _run_trial(volume: Volume, network: SegmentationNetwork, depth_um: float) -> _DepthTrial:
    present = np.flatnonzero(volume.present)
    indices = np.unique(present[(np.array(_SAMPLE_POSITIONS) * len(present)).astype(np.intp)]) if len(present) else [0]
    axial_um, column_count = depth_um / volume.pixels.shape[1], get_resampled_column_count(volume)
    bscans = [ResampledBScan.from_bscan(volume.pixels[index], axial_um, column_count) for index in indices]
    segmentations = network.segment_bscans(bscans)
    thickness_um = np.concatenate([segmentation.confident_thickness for segmentation in segmentations]) * ROW_UM
    confident_fraction = len(thickness_um) / sum(segmentation.rows.shape[1] for segmentation in segmentations)
    correction = compute_depth_correction(thickness_um) if confident_fraction else 1.0
    return _DepthTrial(confident_fraction, correction, depth_um)
