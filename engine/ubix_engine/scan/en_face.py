"""En face projections and display ranges. They are for display only, and no model uses them."""

from enum import StrEnum

import numpy as np
from PIL import Image

from ubix_engine.arrays import Floats, Pixels
from ubix_engine.scan.volume import Volume


class Slab(StrEnum):
    WHOLE = "Whole depth"
    OUTER_RETINA = "Outer retina"
    BELOW_RPE = "Below the RPE"


_COARSE_ROWS = 64


def project_full_depth(volume: Volume) -> Pixels:
    """Return a (B-scan, A-scan) image of each A-scan's summed intensity above the noise level."""
    noise = np.full(volume.pixels.shape[1:], np.percentile(volume.pixels[:, ::8, ::16], 75), np.uint8)
    sums = np.array([(np.maximum(bscan, noise) - noise).sum(axis=0, dtype=np.uint32) for bscan in volume.pixels])
    return normalize_en_face(np.where(volume.present[:, None], sums, np.nan))


def normalize_en_face(image: Floats) -> Pixels:
    """Convert the (B-scan, A-scan) ``image`` to uint8 for display. NaN becomes black.

    Gain differences between B-scans are equalized, but only within limits that keep a blink visible.
    """
    is_finite = np.isfinite(image)
    if not is_finite.any():
        return np.zeros(image.shape, np.uint8)
    filled = np.where(is_finite, image, np.median(image[is_finite]))
    gains = np.median(filled, axis=1) + 1
    expected_gains = _smooth_gains(np.where(gains < 0.6 * np.median(gains), np.median(gains), gains))
    equalized = filled * np.clip(expected_gains / gains, 0.7, 1.4)[:, None]
    return np.where(is_finite, _stretch_contrast(equalized[is_finite.any(axis=1)], equalized), np.uint8(0))


def compute_display_range(volume: Volume) -> tuple[int, int]:
    """Return the intensities to display as black and white: (0, 255), unless ``volume`` has low contrast."""
    sample = volume.pixels[volume.present.nonzero()[0][:: len(volume) // 8 + 1], ::3, ::3]
    low, high = np.searchsorted(np.bincount(sample.ravel()).cumsum(), [0.02 * sample.size, 0.9998 * sample.size])
    return (0, 255) if high - low > 210 or high == low else (int(low), min(255, int(high + (high - low) / 10)))


def find_tissue_rows(volume: Volume) -> range:
    """Return the rows that contain retina in any B-scan of ``volume``, with a margin above and below."""
    rows = volume.pixels.shape[1]
    has_tissue = np.zeros(_COARSE_ROWS, bool)
    for index in np.flatnonzero(volume.present):
        coarse = np.asarray(
            Image.fromarray(volume.pixels[index, ::2, ::2]).resize((16, len(has_tissue)), Image.Resampling.BOX)
        )
        signal = coarse - np.median(coarse)
        if signal.max() > 25:
            has_tissue |= (signal > 0.45 * signal.max()).any(axis=1)
    tissue_fractions = np.flatnonzero(has_tissue) / len(has_tissue) if has_tissue.any() else np.array([0, 1])
    return range(
        max(0, int(rows * (tissue_fractions[0] - 0.08))), min(rows, int(rows * (tissue_fractions[-1] + 0.14)) + 1)
    )


def _smooth_gains(values: Floats) -> Floats:
    """Apply a running median to remove outliers, then a running mean to remove steps."""
    medians = np.median(np.lib.stride_tricks.sliding_window_view(np.pad(values, 7, "edge"), 9), axis=1)
    return np.convolve(medians, np.ones(7) / 7, "valid")


def _stretch_contrast(bscans: Floats, image: Floats) -> Pixels:
    """Scale ``image`` by the median range of ``bscans``, so that a blink does not reduce the contrast elsewhere."""
    low, high = np.median(np.percentile(bscans, [2, 98], axis=1), axis=1)
    contrast_range = max(float(high - low), float(np.subtract(*np.percentile(bscans, [85, 15]))), 1e-3)
    return np.asarray(np.clip(135 + 130 * (image - (low + high) / 2) / contrast_range, 0, 255).astype(np.uint8))
