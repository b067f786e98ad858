"""The sentence that a clinician reads for each flag."""

from dataclasses import dataclass
from typing import assert_never

import numpy as np

from ubix_engine.arrays import Mask
from ubix_engine.model.uncertainty import Measure
from ubix_engine.scan.numbering import format_bscan_ranges
from ubix_engine.staging.exclusion import Exclusion
from ubix_engine.staging.findings import Finding
from ubix_engine.staging.flags import AtrophyAmbiguity, DrusenAmbiguity, Flag, GapDetail, RaisedFlag
from ubix_engine.staging.pooling import Prediction
from ubix_engine.staging.volume_staging import VolumeStaging

_ATROPHY = "Central atrophy (GA) cannot be distinguished from non-central atrophy (intermediate AMD)"
_DRUSEN = "Early AMD cannot be distinguished from intermediate AMD"
_AMBIGUITIES: dict[object, str] = {
    AtrophyAmbiguity.NO_FOVEA: f"{_ATROPHY}: no foveal pit was found.",
    AtrophyAmbiguity.DISTANCE_UNKNOWN: f"{_ATROPHY}: its distance from the fovea cannot be measured.",
    AtrophyAmbiguity.NOT_SEGMENTED: f"{_ATROPHY}: its border could not be segmented.",
    DrusenAmbiguity.NOT_SEGMENTED: f"{_DRUSEN}: no druse could be measured.",
    DrusenAmbiguity.AXIAL_SPACING_UNKNOWN: f"{_DRUSEN}: the axial spacing is unknown.",
    DrusenAmbiguity.NOT_A_RASTER: f"{_DRUSEN}: a line scan can miss the apex of a druse.",
}


@dataclass(frozen=True)
class Concern:
    """A raised flag and its sentence."""

    flag: Flag
    sentence: str


def describe_flag(raised: RaisedFlag, staging: VolumeStaging) -> str:
    """Return the sentence for a flag that triage raised on `staging`."""
    exclusion, volume = staging.exclusion, staging.exclusion.volume
    prediction = staging.pooled or staging.mil
    bscans = format_bscan_ranges(raised.bscans)
    match raised.flag:
        case Flag.NOT_A_RASTER:
            return f"The scan pattern is {volume.pattern}; only macular rasters and line scans are staged."
        case Flag.TOO_SMALL:
            return f"B-scans of {volume.pixels.shape[1]} x {volume.pixels.shape[2]} pixels are too small to stage."
        case Flag.ORIENTATION:
            return volume.orientation_doubt or ""
        case Flag.TOO_FEW_KEPT:
            return f"{_describe_too_few_kept(exclusion)}: {_describe_losses(exclusion, raised.bscans)}."
        case Flag.STAGE_CHANGED:
            return _describe_stage_change(staging, prediction, raised.bscans)
        case Flag.OTHER_DISEASE:
            return f"A disease other than AMD is suspected in {bscans}."
        case Flag.UNEXPLAINED:
            finding = "Atrophy" if raised.detail is Finding.ATROPHY else "Fluid"
            return f"{finding} is seen in {bscans}, which {prediction.name} does not explain."
        case Flag.UNDIVIDED:
            return _AMBIGUITIES[raised.detail]
        case Flag.UNDECLARED_SCALE:
            return (
                "This model's grading scale does not state which stages are neovascular, so its stage sets no urgency."
            )
        case Flag.FOVEA_NOT_FOUND:
            return "The fovea was not found: it is outside the scan or was not imaged. There are no ETDRS values."
        case Flag.GAP:
            assert isinstance(raised.detail, GapDetail)
            return f"{_describe_gap(raised.detail)}: {_describe_losses(exclusion, raised.bscans)}."
        case Flag.CENTRE_LOST:
            region = "central millimetre" if volume.spacing.between else "centre of the scan"
            return f"The {region} is not fully imaged: {_describe_losses(exclusion, raised.bscans)}."
        case Flag.MANY_LOST:
            losses = _describe_losses(exclusion, raised.bscans)
            return f"{raised.bscans.sum()} of {len(volume)} B-scans are not used: {losses}."
        case Flag.DOUBTFUL_QUALITY:
            return f"Image quality is borderline in {bscans}, included in the result."
        case Flag.HIGH_ENTROPY:
            return f"The stage is uncertain in {bscans}."
        case Flag.ISOLATED:
            if raised.bscans.any():
                return f"The stage is based on {bscans} alone."
            return f"No single B-scan shows {prediction.name}."
        case Flag.OUTWEIGHED:
            names = " or ".join(prediction.stages[stage] for stage in np.unique(staging.scores.stages[raised.bscans]))
            verb = "suggests" if raised.bscans.sum() == 1 else "suggest"
            return f"{bscans} {verb} {names}, a higher stage than the result."
        case Flag.LOW_PROBABILITY:
            return _describe_low_probability(prediction)
        case Flag.FEW_BSCANS:
            count = "one B-scan" if len(volume) == 1 else f"{len(volume)} B-scans"
            return f"The scan has only {count}, so the rest of the macula is not assessed."
        case _:
            assert_never(raised.flag)


def _describe_too_few_kept(exclusion: Exclusion) -> str:
    if exclusion.kept.any() or exclusion.settings.overrides:
        return f"Only {exclusion.kept.sum()} of {len(exclusion.volume)} B-scans are usable"
    if exclusion.settings.measure is not Measure.ARTIFACT:
        return "The stage is uncertain in every B-scan"
    return "No B-scan is a usable, upright OCT image of the retina"


def _describe_stage_change(staging: VolumeStaging, prediction: Prediction, bscans: Mask) -> str:
    groups = (("", bscans & staging.exclusion.excluded), ("part of ", bscans & staging.exclusion.kept))
    excluded = " and ".join(prefix + format_bscan_ranges(mask) for prefix, mask in groups if mask.any())
    cause = f"Excluding {excluded}" if excluded else "Soft weighting"
    change = "lowered" if prediction.stage < staging.mil.stage else "raised"
    return f"{cause} {change} the stage from {staging.mil.name} to {prediction.name}."


def _describe_gap(gap: GapDetail) -> str:
    subject = f"A gap of {gap.extent_um / 1000:.1f} mm" if gap.extent_um else "A gap"
    location = "beside diseased retina" if gap.adjoins_disease else "in the macula"
    return f"{subject} {location} is not assessable for fluid or other lesions"


def _describe_low_probability(prediction: Prediction) -> str:
    sentence = f"The probability of {prediction.name} is only {prediction.probability:.0%}"
    if (stage := prediction.competing_stage) is None:
        return f"{sentence}."
    return f"{sentence}; {prediction.stages[stage]} has {prediction.probabilities[stage]:.0%}."


def _describe_losses(exclusion: Exclusion, bscans: Mask) -> str:
    """Return text such as "B-scans 4-5 excluded and B-scan 9 missing"."""
    masks_by_cause = {
        "excluded": exclusion.excluded,
        "partly excluded": exclusion.partly_excluded,
        "not fully segmented": exclusion.kept & ~exclusion.partly_excluded,
        "missing": ~exclusion.volume.present,
    }
    return " and ".join(
        f"{format_bscan_ranges(bscans & mask)} {cause}"
        for cause, mask in masks_by_cause.items()
        if (bscans & mask).any()
    )
