"""The ensemble's input: a band flattened along Bruch's membrane, so that few rows hold the retina at any tilt."""

from functools import cache

import numpy as np

from ubix_engine.arrays import Floats, Ints, Mask
from ubix_engine.model.preprocessing import Preprocessing
from ubix_engine.model.resampling import BLANK_VALUE, ResampledBScan

_BLUR_RADIUS = 32
_BLUR_KERNEL = np.exp(
    -0.5 * (np.arange(-_BLUR_RADIUS, _BLUR_RADIUS + 1) / 8) ** 2
)  # in columns of the boundary outputs
_BLUR_KERNEL /= _BLUR_KERNEL.sum()
_RIDGE = np.diag([0, 0.02, 0.1])  # keeps the fit horizontal if few columns are confident
_OUTLIER_ROWS = 6.0
_TILE_STEP = 0.75


def fit_membrane_parabola(rows: Floats, confidence: Floats) -> tuple[Floats, Floats]:
    """Return a robust parabola through ``rows`` (..., column), weighted by ``confidence``, and the final weights."""
    powers = _get_parabola_basis(rows.shape[-1])
    weights = prior_weights = np.square(np.square(confidence, dtype=np.float64)) + 1e-3
    for _ in range(3):
        weighted = powers.T * weights[..., None, :]
        parabola = (powers @ np.linalg.solve(weighted @ powers + _RIDGE, weighted @ rows[..., None]))[..., 0]
        weights = prior_weights / (1 + np.square((rows - parabola) / _OUTLIER_ROWS))
    return parabola, weights


def smooth_membrane(rows: Floats, confidence: Floats, column_count: int) -> Floats:
    """Return the row of a smooth fit to Bruch's membrane in each of ``column_count`` columns.

    The fit is :func:`fit_membrane_parabola` plus the blurred residuals near it, so lesions and motion tears stay
    visible in the band.
    """
    parabola, weights = fit_membrane_parabola(rows, confidence)
    residuals = rows - parabola
    smoothed = parabola + _blur_profile(weights * residuals) / (_blur_profile(weights) + 0.05)
    positions = (np.arange(column_count) + 0.5) * (len(rows) / column_count) - 0.5
    return np.asarray(np.interp(positions, np.arange(len(rows)), smoothed))


def get_band_top(membrane: Floats, settings: Preprocessing) -> Floats:
    """Return the band's first row in each column, for a ``membrane`` given in rows."""
    return membrane - (settings.membrane_row or 0)


def flatten_bscan(bscan: ResampledBScan, membrane: Floats, settings: Preprocessing) -> Floats:
    """Return the normalised band (row, column) around ``membrane``, which has a row for each column of ``bscan``."""
    rows = settings.rows
    top = np.clip(get_band_top(membrane, settings), -rows, len(bscan.pixels))
    top_indices = np.floor(top).astype(np.intp)
    first_row, columns = int(top_indices.min()), len(top)
    source = bscan.get_normalized_rows(range(first_row, int(top_indices.max()) + rows + 1))
    band = source.take(_get_flat_indices(rows + 1, columns) + (top_indices - first_row) * columns)
    return np.asarray(band[:-1] + (top - top_indices).astype(np.float32) * (band[1:] - band[:-1]))


def blank_columns(band: Floats, artifact_mask: Mask) -> Floats:
    """Return a copy of ``band`` with the columns of ``artifact_mask`` blank. The mask may have a coarser stride."""
    return np.where(artifact_mask.repeat(band.shape[1] // len(artifact_mask)), np.float32(BLANK_VALUE), band)


def get_tile_columns(width: int, tile_width: int) -> Ints:
    """Return the band's column indices (tile, column) for each input of ``tile_width``.

    A wide band gets an odd number of overlapping tiles, and a narrow one is padded by reflection.
    """
    if width <= tile_width:
        padding = tile_width - width
        return np.pad(np.arange(width), (padding // 2, padding - padding // 2), "symmetric")[None]
    count = 1 + int(np.ceil((width - tile_width) / (_TILE_STEP * tile_width)))
    return np.asarray(np.linspace(0, width - tile_width, count | 1).astype(np.intp)[:, None] + np.arange(tile_width))


def _blur_profile(values: Floats) -> Floats:
    return np.convolve(values, _BLUR_KERNEL)[_BLUR_RADIUS:-_BLUR_RADIUS]


@cache
def _get_parabola_basis(count: int) -> Floats:
    return np.vander(np.linspace(-1, 1, count), 3, increasing=True)


@cache
def _get_flat_indices(rows: int, columns: int) -> Ints:
    return np.arange(rows * columns).reshape(rows, columns)
