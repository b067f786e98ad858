"""Image quality checks that are fitted on clean B-scans only, and therefore also detect untaught artifacts."""

from collections.abc import Sequence

import numpy as np

from ubix_engine.anatomy.segmentation import BScanSegmentation
from ubix_engine.arrays import Floats, Mask
from ubix_engine.model.calibration import Calibration
from ubix_engine.model.scores import Scores
from ubix_engine.model.uncertainty import Measure


def find_lesion_bscans(scores: Scores, lesion_classes: Sequence[int]) -> Mask:
    """Return the B-scans in which disease can explain a low segmentation confidence."""
    return np.asarray(np.isin(scores.stages, lesion_classes) | (scores.other_disease > 0.5))


def score_confidence(mean_confidence: Floats, scores: Scores, calibration: Calibration) -> Floats:
    """Map each B-scan's mean segmentation confidence to the artifact score's scale, threshold onto threshold."""
    thresholds = calibration.confidence_thresholds
    if not thresholds or calibration.doubtful_artifact_threshold is None:
        return np.zeros(len(mean_confidence))
    artifact_scores = (1, calibration.ubix[Measure.ARTIFACT].threshold, calibration.doubtful_artifact_threshold, 0)
    no_lesion, lesion = (
        np.interp(mean_confidence, (0, excluded, doubtful, min(1, 2 * doubtful - excluded)), artifact_scores)
        for excluded, doubtful in (thresholds.no_lesion, thresholds.lesion)
    )
    return np.where(find_lesion_bscans(scores, thresholds.lesion_classes), lesion, no_lesion)


def score_discontinuity(segmentations: Sequence[BScanSegmentation], calibration: Calibration) -> Floats:
    """Map each B-scan's A-scan discontinuity to the artifact score's scale; 0 below half of its threshold."""
    if (threshold := calibration.discontinuity_threshold) is None:
        return np.zeros(len(segmentations))
    return np.interp(
        [segmentation.discontinuity for segmentation in segmentations],
        (threshold / 2, threshold, 2 * threshold),
        (0, calibration.ubix[Measure.ARTIFACT].threshold, 1),
    )
