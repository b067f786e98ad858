"""Triage checks of what was imaged: whether a scan is gradable, and which retina is missing from it."""

from collections.abc import Iterator

import numpy as np

from ubix_engine.scan.numbering import find_runs
from ubix_engine.scan.volume import Pattern
from ubix_engine.staging.exclusion import Exclusion
from ubix_engine.staging.findings import MIN_VOLUME_BSCANS, exceeds_optional_threshold
from ubix_engine.staging.flags import Flag, GapDetail, RaisedFlag
from ubix_engine.staging.stage_mapping import CENTRAL_RADIUS_UM
from ubix_engine.staging.volume_staging import VolumeStaging

MIN_SIDE_PIXELS = 64
MIN_KEPT_FRACTION = 0.5
MAX_LOST_FRACTION = 0.2
WIDE_GAP_UM = 400.0
MACULA_RADIUS_UM = 2500.0


def check_gradability(exclusion: Exclusion) -> RaisedFlag | None:
    """Return the flag for which the scan gets no stage, or None."""
    volume = exclusion.volume
    if volume.pattern not in (Pattern.RASTER, Pattern.LINE, None):
        return RaisedFlag(Flag.NOT_A_RASTER)
    if min(volume.pixels.shape[1:]) < MIN_SIDE_PIXELS:
        return RaisedFlag(Flag.TOO_SMALL)
    if volume.orientation_doubt:
        return RaisedFlag(Flag.ORIENTATION)
    return RaisedFlag(Flag.TOO_FEW_KEPT, ~exclusion.kept) if exclusion.kept.mean() < MIN_KEPT_FRACTION else None


def check_coverage(staging: VolumeStaging) -> Iterator[RaisedFlag]:
    """Yield the flags for a missing fovea, and for macular retina that was excluded or is missing."""
    maps = staging.maps
    if not maps.fovea.located:
        yield RaisedFlag(Flag.FOVEA_NOT_FOUND)
    yield from _check_gaps(staging)
    radius_um = max(CENTRAL_RADIUS_UM, maps.working_spacing.between / 2 if maps.is_raster else 0)
    central = np.asarray((~staging.exclusion.usable_mask & (maps.fovea_distance_um <= radius_um)).any(axis=1))
    if central.any():
        yield RaisedFlag(Flag.CENTRE_LOST, central)


def check_quality(exclusion: Exclusion) -> Iterator[RaisedFlag]:
    """Yield the flags for many unused B-scans, for kept B-scans of doubtful quality, and for a short scan."""
    if (~exclusion.kept).mean() > MAX_LOST_FRACTION:
        yield RaisedFlag(Flag.MANY_LOST, ~exclusion.kept)
    threshold = exclusion.model.calibration.doubtful_artifact_threshold
    doubtful = exceeds_optional_threshold(exclusion.outputs.scores.artifact, threshold)
    doubtful &= exclusion.kept & ~exclusion.get_override_mask(exclude=False)
    if doubtful.any():
        yield RaisedFlag(Flag.DOUBTFUL_QUALITY, doubtful)
    if len(exclusion.volume) < MIN_VOLUME_BSCANS:
        yield RaisedFlag(Flag.FEW_BSCANS)


def _check_gaps(staging: VolumeStaging) -> Iterator[RaisedFlag]:
    """Yield a flag for each run of wholly or partly unusable B-scans that could hide a lesion."""
    maps, exclusion = staging.maps, staging.exclusion
    distance_um = maps.fovea_distance_um.min(axis=1, where=~exclusion.usable_mask, initial=np.inf)
    blocks_measurement = maps.coverage.gap_mask.any(axis=1)
    diseased = staging.find_supporting_bscans(1) | maps.bscan_has_fluid.any(axis=1)
    is_measured = maps.is_raster and exclusion.volume.spacing.between
    for run in find_runs(~exclusion.kept | (distance_um < MACULA_RADIUS_UM) | blocks_measurement):
        extent_um = (len(run) + 1) * maps.working_spacing.between
        adjoins_disease = bool(diseased[max(run.start - 1, 0) : run.stop + 1].any())
        is_wide = extent_um >= WIDE_GAP_UM and distance_um[run].min() < MACULA_RADIUS_UM
        if adjoins_disease or is_wide or blocks_measurement[run].any():
            bscans = np.isin(np.arange(len(diseased)), run)
            yield RaisedFlag(Flag.GAP, bscans, GapDetail(extent_um if is_measured else None, adjoins_disease))
