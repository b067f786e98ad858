"""Plot data for the UBIX figure: uncertainty, logits and stage per B-scan."""

import numpy as np

from ubix_engine import Analysis, Volume
from ubix_engine.arrays import Floats, Ints, Mask
from ubix_engine.scan.en_face import Slab
from ubix_engine.scan.numbering import find_runs

# The log probability of a stage that the measurements rule out would otherwise dominate the axis range.
_MIN_LOG_PROBABILITY = -8.0


def get_uncertainty_curve(analysis: Analysis) -> Floats:
    """Return the uncertainty that decides exclusion, per B-scan; NaN for a missing B-scan."""
    return np.where(analysis.volume.present, analysis.uncertainty, np.nan)


def get_uncertainty_range(analysis: Analysis) -> tuple[float, float]:
    """Return axis limits that include the calibrated threshold. They ignore a user's, so dragging it moves no axis."""
    curve, parameters = get_uncertainty_curve(analysis), analysis.exclusion.parameters
    calibrated_values = [parameters.u_min, parameters.u_max, parameters.threshold]
    return _get_padded_range(np.concatenate([curve[np.isfinite(curve)], calibrated_values]))


def get_exclusion_mask(analysis: Analysis) -> Mask:
    """Return the (B-scan, A-scan) mask of the excluded B-scans and of the excluded A-scans of the others."""
    return analysis.exclusion.excluded_columns | analysis.excluded[:, None]


def get_logit_curves(analysis: Analysis, member: int | None = None) -> tuple[Floats, Floats]:
    """Return the (B-scan, stage) logits before and after UBIX, of ``member`` or the mean; NaN where excluded."""
    min_logit = _MIN_LOG_PROBABILITY if analysis.model.divided else -np.inf

    def reduce_members(logits: Floats) -> Floats:
        reduced = logits.mean(axis=1) if member is None else logits[:, member]
        return np.where(np.isfinite(reduced), np.maximum(reduced, min_logit), np.nan)

    return reduce_members(analysis.staging.mil_logits), reduce_members(analysis.staging.ubix_logits)


def get_logit_range(before: Floats, after: Floats) -> tuple[float, float]:
    """Return axis limits that include the logits ``before`` and ``after`` UBIX."""
    return _get_padded_range(np.stack([before, after]))


def get_bscan_stages(analysis: Analysis) -> Ints:
    """Return each B-scan's stage under MIL and UBIX, as (B-scan, 2); -1 if excluded or the scan is not gradable."""
    if not analysis.ubix:
        return np.full((len(analysis.volume), 2), -1)
    mil_stages = np.where(analysis.volume.present, analysis.scores.stages, -1)
    return np.stack([mil_stages, analysis.staging.ubix_stages], axis=1)


def format_en_face_title(volume: Volume, slab: Slab = Slab.WHOLE) -> str:
    if len(volume) == 1:
        return "One B-scan: no en face view"
    title = "En face" if slab is Slab.WHOLE else str(slab)
    return f"{title}, synthetic" if volume.synthetic else title


def get_bscan_ticks(bscan_count: int) -> list[int]:
    """Return at most 14 B-scan numbers, counted from 1, for the shared axis."""
    step = next(step for step in (1, 2, 5, 10, 20, 50, 100, 200, 500, 1000) if bscan_count / step <= 13)
    return sorted({1, *range(step, bscan_count + 1, step)})


def get_value_ticks(low: float, high: float) -> list[tuple[float, str]]:
    """Return up to five (value, label) ticks, far enough from ``low`` and ``high`` for the labels to fit."""
    magnitude = 10 ** np.floor(np.log10((high - low) / 4))
    step = next(magnitude * factor for factor in (1, 2, 5, 10) if (high - low) / (magnitude * factor) <= 4.9)
    margin = 0.035 * (high - low)
    values = np.arange(np.ceil((low + margin) / step), np.floor((high - margin) / step) + 1) * step + 0.0
    return [(float(value), f"{value:.3g}") for value in values]


def find_isolated_points(curve: Floats) -> list[tuple[float, int]]:
    """Return (value, B-scan number) for each point of ``curve`` between two NaNs, which a polyline would not show."""
    return [(float(curve[run.start]), run.stop) for run in find_runs(np.isfinite(curve)) if len(run) == 1]


def _get_padded_range(values: Floats) -> tuple[float, float]:
    low, high = float(np.nanmin(values)), float(np.nanmax(values))
    margin = 0.05 * (high - low) or 0.05
    return low - margin, high + margin
