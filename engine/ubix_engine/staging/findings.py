"""The findings of each B-scan, which are reported beside the stage."""

from enum import StrEnum

import numpy as np

from ubix_engine.arrays import Floats, Mask
from ubix_engine.staging.fusion import LesionClass
from ubix_engine.staging.volume_staging import VolumeStaging

MIN_VOLUME_BSCANS = 10


class Finding(StrEnum):
    """A sign that a B-scan can show."""

    DRUSEN = "drusen"
    ATROPHY = "atrophy"
    INTRARETINAL_FLUID = "intraretinal_fluid"
    SUBRETINAL_FLUID = "subretinal_fluid"
    OTHER_DISEASE = "other_disease"


def detect_findings(staging: VolumeStaging) -> dict[Finding, Mask]:
    """Return, for each finding, the (B-scan,) mask of the kept B-scans that show it."""
    maps, classes = staging.maps, staging.fused_scores.stages
    drusen = (maps.druse_height_um > 0) & (classes > 0)
    atrophy = np.asarray(maps.atrophy_mask.any(axis=1))
    if staging.model.divided:
        drusen |= (classes == LesionClass.DRUSEN) & (staging.scores.stages > 0) & ~atrophy
        atrophy |= staging.fused_scores.probabilities[:, LesionClass.ATROPHY] >= 0.5
    intraretinal, subretinal = maps.bscan_has_fluid.T
    other_disease = find_other_disease_bscans(staging)
    if other_disease.any() and not is_neovascular(staging):
        other_disease |= intraretinal
    masks = (drusen, atrophy, intraretinal, subretinal, other_disease)
    return {finding: staging.exclusion.kept & mask for finding, mask in zip(Finding, masks, strict=True)}


def find_other_disease_bscans(staging: VolumeStaging) -> Mask:
    """Return the B-scans whose score for a disease other than AMD exceeds its threshold."""
    return exceeds_optional_threshold(
        staging.class_scores.other_disease, staging.model.calibration.other_disease_threshold
    )


def is_neovascular(staging: VolumeStaging) -> bool:
    """Return whether the grading scale declares the stated stage neovascular."""
    return bool(staging.pooled and staging.pooled.stage in (staging.model.scale.neovascular or ()))


def exceeds_optional_threshold(scores: Floats, threshold: float | None) -> Mask:
    """Return `scores > threshold`; all false if `threshold` is None."""
    return scores > (np.inf if threshold is None else threshold)


def has_min_support(positive_mask: Mask, kept_mask: Mask, min_fraction: float = 0) -> bool:
    """Return whether `positive_mask` covers `min_fraction` of `kept_mask`, and 2 B-scans (1 if there are under 10)."""
    min_count = 2 if len(kept_mask) >= MIN_VOLUME_BSCANS else 1
    return bool(positive_mask.sum() >= max(min_fraction * int(kept_mask.sum()), min_count))
