"""Finds the columns of a B-scan that show no retina: shadows, partial blinks and empty margins.

Every array has one value per column of the boundary outputs, which is about 40 µm wide. ``peak_intensities`` is
:attr:`ubix_engine.model.resampling.ResampledBScan.peak_intensities`.
"""

import numpy as np

from ubix_engine.arrays import Floats, Mask

_DARK_INTENSITY = 0.15  # of bright tissue
_DIM_FRACTION = 0.5
_MIN_ARTIFACT_COLUMNS = 13  # about 0.5 mm; a vessel's shadow is narrower


def find_artifact_columns(peak_intensities: Floats, is_unsegmented: Mask) -> Mask:
    """Return the wide runs of columns that are dark, or in which no boundary is confident.

    A haemorrhage shadows only the outer retina and leaves the ILM confident, so it is not an artifact.
    """
    if is_unsegmented.sum() < _MIN_ARTIFACT_COLUMNS // 2:
        return np.zeros_like(is_unsegmented)
    return _keep_wide_runs(is_unsegmented | (peak_intensities < _DARK_INTENSITY))


def find_dim_columns(peak_intensities: Floats) -> Mask:
    """Return the wide runs of columns that have under half of the B-scan's typical signal."""
    return _keep_wide_runs(peak_intensities < _DIM_FRACTION * np.percentile(peak_intensities, 80))


def find_empty_margins(peak_intensities: Floats) -> Mask:
    """Return the empty columns that alignment leaves at the sides, and the next two, in which boundaries bend."""
    is_dark = peak_intensities < _DARK_INTENSITY
    margins = np.zeros_like(is_dark)
    for side in (slice(None), slice(None, None, -1)):
        if is_dark[side][:2].any():
            dark_count = 1 + np.append(is_dark[side][1:], False).argmin()
            margins[side][: dark_count + 2] = True
    return margins


def _keep_wide_runs(mask: Mask) -> Mask:
    """Close small holes in ``mask``, and drop its runs under ``_MIN_ARTIFACT_COLUMNS``."""
    closed = _compute_moving_fraction(mask, 7) > 0.5
    cores = _compute_moving_fraction(closed, _MIN_ARTIFACT_COLUMNS) > 0.99
    return np.asarray(_compute_moving_fraction(cores, _MIN_ARTIFACT_COLUMNS) > 0)


def _compute_moving_fraction(mask: Mask, width: int) -> Floats:
    return np.convolve(mask, np.full(width, 1 / width), "same")
