"""Converts the network's per-B-scan outputs to one volume's ordered boundaries and masks on the scan's pixels."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from ubix_engine.anatomy.geometry import ScanGeometry
from ubix_engine.anatomy.layers import Anatomy, Boundary, Fluid
from ubix_engine.anatomy.maps import interpolate_gaps
from ubix_engine.anatomy.segmentation import MIN_CONFIDENCE, BScanSegmentation
from ubix_engine.arrays import Floats, Ints, Mask, Pixels
from ubix_engine.model.flattening import fit_membrane_parabola
from ubix_engine.model.resampling import get_resampled_row_count
from ubix_engine.scan.volume import Volume

ILM, EZ, RPE, BM = Boundary
# The network's rows are about 8 µm high, and its columns about 40 µm wide.
_MAX_SPECKLE_ROWS, _FLAT_RPE_ROWS = 5.0, 3.5
_MAX_MEMBRANE_CORRECTION_ROWS = 1.5
_MAX_GAP_COLUMNS = 10
_MAX_LESION_COLUMNS = 100
_MAX_DESPECKLE_SPACING_UM = 65.0


def postprocess_segmentations(segmentations: Sequence[BScanSegmentation], volume: Volume, depth_um: float) -> Anatomy:
    """Return the anatomy of ``volume`` from one segmentation per B-scan, made at a scan depth of ``depth_um``."""
    _, row_count, column_count = volume.pixels.shape
    rows = np.stack([segmentation.rows for segmentation in segmentations])
    confidence = np.stack([segmentation.confidence for segmentation in segmentations])
    is_readable = ~np.stack([segmentation.artifact_mask for segmentation in segmentations]) & volume.present[:, None]
    atrophy = np.stack([segmentation.atrophy for segmentation in segmentations]) & is_readable
    ez_loss = _stack_ez_loss(segmentations)

    is_present = np.repeat(is_readable[:, None], len(Boundary), axis=1)
    if ez_loss is not None:
        is_present[:, EZ] &= ~ez_loss
    # The repairs draw straight lines, so the eye's curvature is removed first.
    curvature = fit_membrane_parabola(rows[:, BM], confidence[:, BM] * is_readable)[0][:, None].astype(np.float32)
    levelled_rows = np.where(is_present, rows - curvature, np.nan)
    rows = _repair_boundaries(levelled_rows, confidence, ScanGeometry.from_volume(volume)) + curvature
    rows = np.where(is_present, rows, np.nan)
    row_scale = row_count / get_resampled_row_count(depth_um)
    boundaries = np.clip(_upsample_columns(_enforce_order(rows), column_count) * np.float32(row_scale), 0, row_count)
    columns = get_nearest_columns(atrophy.shape[1], column_count)
    if ez_loss is not None:
        atrophy &= ez_loss
        ez_loss = (ez_loss & is_readable)[:, columns]

    fluid_by_bscan = {}
    for index in np.flatnonzero(volume.present).tolist():
        labels = _create_fluid_labels(segmentations[index], boundaries[index], row_scale, row_count)
        if labels is not None:
            fluid_by_bscan[index] = labels
    row_um = depth_um / row_count
    return Anatomy(
        boundaries, confidence[..., columns], atrophy[:, columns], fluid_by_bscan, row_count, row_um, ez_loss
    )


def get_nearest_columns(source_count: int, target_count: int) -> Ints:
    """Return, for each of ``target_count`` columns, the nearest of ``source_count`` over the same width."""
    return ((np.arange(target_count) + 0.5) * source_count / target_count).astype(np.intp)


def _stack_ez_loss(segmentations: Sequence[BScanSegmentation]) -> Mask | None:
    masks = [segmentation.ez_loss for segmentation in segmentations if segmentation.ez_loss is not None]
    return np.stack(masks) if len(masks) == len(segmentations) else None


def _repair_boundaries(raw_rows: Floats, confidence: Floats, geometry: ScanGeometry) -> Floats:
    """Return the confident (B-scan, boundary, column) rows, with their gaps filled where that is safe."""
    rows = np.where(confidence >= MIN_CONFIDENCE, raw_rows, np.nan)
    if geometry.is_raster and geometry.strip_widths_um.max() <= _MAX_DESPECKLE_SPACING_UM:
        _flatten_isolated_elevations(rows)
    rows = _interpolate_along_bscans(rows)
    # A long gap in the RPE under a visible retina is usually a PED, which would otherwise have no volume.
    is_interior = np.isfinite(interpolate_gaps(rows[:, RPE].T, _MAX_LESION_COLUMNS).T)
    np.copyto(rows[:, RPE], raw_rows[:, RPE], where=np.isnan(rows[:, RPE]) & is_interior & np.isfinite(rows[:, ILM]))
    _straighten_membrane(rows)
    return rows


def _flatten_isolated_elevations(rows: Floats) -> None:
    """Remove a low RPE elevation that neither adjacent B-scan shows. A dense raster crosses every druse twice."""
    heights = rows[:, BM] - rows[:, RPE]
    neighbor_heights = np.maximum(heights[:-2], heights[2:])
    excess = heights[1:-1] - neighbor_heights
    is_isolated = (excess > 1) & (excess < _MAX_SPECKLE_ROWS) & (neighbor_heights < _FLAT_RPE_ROWS)
    np.copyto(rows[1:-1, RPE], rows[1:-1, BM] - neighbor_heights - 1, where=is_isolated)


def _interpolate_along_bscans(rows: Floats) -> Floats:
    """Interpolate short gaps in every boundary, and long gaps in Bruch's membrane under a lesion that hides it."""
    filled = interpolate_gaps(rows.reshape(-1, rows.shape[2]).T, _MAX_GAP_COLUMNS).T.reshape(rows.shape)
    has_retina = np.isfinite(filled[:, ILM]) | np.isfinite(filled[:, RPE])
    filled[:, BM] = np.where(has_retina, interpolate_gaps(filled[:, BM].T, _MAX_LESION_COLUMNS).T, filled[:, BM])
    return filled


def _straighten_membrane(rows: Floats) -> None:
    """Move Bruch's membrane under an RPE elevation toward the straight line between the elevation's edges."""
    membrane = rows[:, BM]
    is_elevated = np.pad(membrane - rows[:, RPE] > _FLAT_RPE_ROWS, ((0, 0), (1, 1)))
    is_elevated = is_elevated[:, :-2] | is_elevated[:, 1:-1] | is_elevated[:, 2:]
    straight = interpolate_gaps(np.where(is_elevated, np.nan, membrane).T, _MAX_LESION_COLUMNS).T
    membrane += np.nan_to_num(np.clip(straight - membrane, 0, _MAX_MEMBRANE_CORRECTION_ROWS))


def _enforce_order(rows: Floats) -> Floats:
    """Move each known boundary down to at least the row of those above it."""
    return np.where(np.isnan(rows), rows, np.fmax.accumulate(rows, axis=1))


def _upsample_columns(rows: Floats, column_count: int) -> Floats:
    source_count = rows.shape[-1]
    positions = np.clip((np.arange(column_count) + 0.5) * source_count / column_count - 0.5, 0, source_count - 1)
    left_columns = np.minimum(positions.astype(np.intp), source_count - 2)
    upsampled = np.diff(rows, axis=-1).take(left_columns, axis=-1)
    upsampled *= (positions - left_columns).astype(np.float32)
    upsampled += rows.take(left_columns, axis=-1)
    return np.asarray(upsampled)


def _create_fluid_labels(
    segmentation: BScanSegmentation, boundaries: Floats, row_scale: float, row_count: int
) -> Pixels | None:
    """Return one B-scan's (row, A-scan) labels of the fluid between the ILM and the RPE; ``None`` if there is none."""
    if segmentation.fluid is None:
        return None
    _, logit_row_count, logit_column_count = segmentation.fluid.shape
    fluid_rows = np.flatnonzero(segmentation.fluid.max(axis=(0, 2)) > 0).tolist()
    if not fluid_rows:
        return None
    top = segmentation.fluid_top * row_scale
    start = max(int(np.ceil(top + max(fluid_rows[0] - 1, 0) * row_scale)), 0)
    stop = min(int(top + min(fluid_rows[-1] + 2, logit_row_count) * row_scale), row_count)
    if stop <= start:
        return None
    box = (0, max((start - top) / row_scale, 0), logit_column_count, min((stop - top) / row_scale, logit_row_count))
    row_centers = np.arange(start, stop)[:, None] + 0.5
    is_outside = (row_centers < boundaries[ILM]) | (row_centers > np.fmin(boundaries[RPE], boundaries[BM]))
    is_outside |= np.isnan(boundaries).all(axis=0)
    labels = np.zeros((row_count, boundaries.shape[1]), np.uint8)
    for kind, logits in zip(Fluid, segmentation.fluid, strict=True):
        if logits.max() > 0:
            image = Image.fromarray((logits.astype(np.int16) + 128).astype(np.uint8))
            resized = np.asarray(image.resize((labels.shape[1], stop - start), Image.Resampling.BILINEAR, box))
            labels[start:stop][(resized > 128) & ~is_outside] = kind
    return labels if labels[start:stop].any() else None
