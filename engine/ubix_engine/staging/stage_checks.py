"""Triage checks of the stated stage: whether the findings agree with it, and how well it is supported."""

from collections.abc import Iterator, Mapping

import numpy as np

from ubix_engine.arrays import Mask
from ubix_engine.model.uncertainty import Measure
from ubix_engine.staging.findings import (
    Finding,
    exceeds_optional_threshold,
    find_other_disease_bscans,
    has_min_support,
    is_neovascular,
)
from ubix_engine.staging.flags import AtrophyAmbiguity, DrusenAmbiguity, Flag, RaisedFlag
from ubix_engine.staging.pooling import Prediction
from ubix_engine.staging.stage_mapping import INEXACT_SPACING_SD, LARGE_HEIGHT_UM, CirclStage
from ubix_engine.staging.volume_staging import VolumeStaging

LOW_PROBABILITY = 0.7
HIGH_PROBABILITY = 0.9
HIGH_ENTROPY_FRACTION = 0.25
OTHER_DISEASE_FRACTION = 0.03


def check_stage_change(staging: VolumeStaging, prediction: Prediction) -> Iterator[RaisedFlag]:
    """Yield a flag if exclusion changes the stage, with the B-scans whose own stage accounts for the change."""
    if prediction.stage == staging.mil.stage:
        return
    affected = staging.exclusion.excluded | staging.exclusion.partly_excluded
    direction = np.sign(staging.mil.stage - prediction.stage)
    responsible = affected & (np.sign(staging.mil_scores.stages - prediction.stage) == direction)
    yield RaisedFlag(Flag.STAGE_CHANGED, responsible if responsible.any() else affected)


def check_findings(
    staging: VolumeStaging, prediction: Prediction, finding_masks: Mapping[Finding, Mask]
) -> Iterator[RaisedFlag]:
    """Yield the flags for another disease, and for fluid or atrophy that the stage does not explain."""
    kept, scale = staging.exclusion.kept, staging.model.scale
    suspected = finding_masks[Finding.OTHER_DISEASE]
    fluid = finding_masks[Finding.INTRARETINAL_FLUID] | finding_masks[Finding.SUBRETINAL_FLUID]
    both_networks_agree = (find_other_disease_bscans(staging) & fluid).any() and not is_neovascular(staging)
    if has_other_disease := both_networks_agree or has_min_support(suspected, kept, OTHER_DISEASE_FRACTION):
        yield RaisedFlag(Flag.OTHER_DISEASE, suspected)
    if scale.neovascular is None:
        yield RaisedFlag(Flag.UNDECLARED_SCALE)
    elif not is_neovascular(staging):
        if has_min_support(fluid, kept) and not has_other_disease:
            yield RaisedFlag(Flag.UNEXPLAINED, fluid)
        atrophy = finding_masks[Finding.ATROPHY]
        if has_min_support(atrophy, kept) and not _explains_atrophy(staging, prediction):
            yield RaisedFlag(Flag.UNEXPLAINED, atrophy, Finding.ATROPHY)


def find_ambiguity(
    staging: VolumeStaging, prediction: Prediction, atrophy: Mask
) -> AtrophyAmbiguity | DrusenAmbiguity | None:
    """Return why the scan cannot distinguish the stated stage from an adjacent one, or None.

    `atrophy` is the (B-scan,) mask of that finding.
    """
    if not staging.model.divided or prediction.stage in (CirclStage.NO_AMD, CirclStage.CNV):
        return None
    maps, mapping = staging.maps, staging.mapping
    supporting = staging.find_supporting_bscans(prediction.stage)
    if (atrophy & supporting).any():
        if not maps.fovea.found:
            return AtrophyAmbiguity.NO_FOVEA
        if maps.measurements.atrophy.central is None:
            return AtrophyAmbiguity.DISTANCE_UNKNOWN
        is_unsegmented = (atrophy & mapping.crosses_centre & ~mapping.has_atrophy).any()
        return AtrophyAmbiguity.NOT_SEGMENTED if is_unsegmented and not maps.measurements.atrophy.central else None
    max_height_um = maps.druse_height_um.max(where=supporting if supporting.any() else True, initial=0)
    if not max_height_um:
        return DrusenAmbiguity.NOT_SEGMENTED
    if not maps.scan.spacing.axial and max_height_um < LARGE_HEIGHT_UM * (1 + 2 * INEXACT_SPACING_SD):
        return DrusenAmbiguity.AXIAL_SPACING_UNKNOWN
    return DrusenAmbiguity.NOT_A_RASTER if not maps.is_raster and prediction.stage == CirclStage.EARLY else None


def check_confidence(staging: VolumeStaging, prediction: Prediction) -> Iterator[RaisedFlag]:
    """Yield the flags for a stage that is improbable, rests on one B-scan, or is contradicted by others."""
    kept = staging.exclusion.kept
    entropy = staging.class_scores.compute_uncertainty(Measure.ORDINAL_ENTROPY)
    uncertain = kept & exceeds_optional_threshold(entropy, staging.model.calibration.high_entropy_threshold)
    if has_min_support(uncertain, kept, HIGH_ENTROPY_FRACTION):
        yield RaisedFlag(Flag.HIGH_ENTROPY, uncertain)
    supporting = staging.find_supporting_bscans(prediction.stage)
    if not supporting.any() or (prediction.stage and not has_min_support(supporting, kept)):
        yield RaisedFlag(Flag.ISOLATED, supporting)
    if (outweighed := find_outweighed_bscans(staging, prediction)).any():
        yield RaisedFlag(Flag.OUTWEIGHED, outweighed)
    competes_with_neovascular = prediction.competing_stage in (staging.model.scale.neovascular or ())
    if prediction.probability < LOW_PROBABILITY or competes_with_neovascular:
        yield RaisedFlag(Flag.LOW_PROBABILITY)


def find_outweighed_bscans(staging: VolumeStaging, prediction: Prediction) -> Mask:
    """Return the kept B-scans of a higher stage, if one has `HIGH_PROBABILITY` or two adjacent `LOW_PROBABILITY`."""
    confidence = staging.scores.probabilities.max(axis=1)
    higher = staging.find_supporting_bscans(prediction.stage + 1) & (confidence >= LOW_PROBABILITY)
    return np.asarray(higher & ((higher[1:] & higher[:-1]).any() | (confidence[higher] >= HIGH_PROBABILITY).any()))


def _explains_atrophy(staging: VolumeStaging, prediction: Prediction) -> bool:
    if staging.model.divided and prediction.stage == CirclStage.INTERMEDIATE:
        return not staging.maps.measurements.atrophy.central
    return prediction.stage in (staging.model.scale.atrophic or ())
