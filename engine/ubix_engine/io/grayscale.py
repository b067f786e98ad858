"""Conversion of any bit depth to 8 bits, and rejection of colour images."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ubix_engine.arrays import Mask, Pixels
from ubix_engine.errors import DamagedFileError, UnsupportedFormatError
from ubix_engine.io.retina_statistics import has_retinal_profile, is_layered
from ubix_engine.threads import WORKER_COUNT

_BLOCK_PIXEL_COUNT = 2**17  # A block of this size fits in a core's cache.


def require_grayscale(rgb: NDArray[Any]) -> None:
    """Raise ``UnsupportedFormatError`` if ``rgb``, a (row, column, channel) image or thumbnail, is in colour.

    Coloured overlays on a grey B-scan are accepted, as is a colour localizer to its left.
    """
    brightness = rgb[..., :3].max(axis=-1)
    is_colored = np.ptp(rgb[..., :3], axis=-1) > 0.12 * brightness.max()
    is_bright = brightness > 0.35 * brightness.max()
    right_third = np.s_[:, rgb.shape[1] * 2 // 3 :]
    if not (
        _is_color_image(is_colored, is_bright) and _is_color_image(is_colored[right_third], is_bright[right_third])
    ):
        return
    intensity = rgb[..., :3].sum(axis=-1, dtype=np.float32)
    if is_layered(intensity) or has_retinal_profile(intensity[right_third]):
        raise UnsupportedFormatError("This is a false-colour B-scan. Export the scan again in grey.")
    raise UnsupportedFormatError(
        "This is a colour image, such as a fundus photograph, and not a grey OCT B-scan. "
        "If it is a false-colour B-scan, export it again in grey."
    )


def _is_color_image(is_colored: Mask, is_bright: Mask) -> bool:
    """On a black background, a false-colour retina covers little of the image but most of its bright part."""
    colored_fraction = is_colored.mean()
    is_bright_part_colored = (is_colored & is_bright).sum() > 0.6 * is_bright.sum()
    return bool(colored_fraction > 0.2 or (colored_fraction > 0.05 and is_bright_part_colored))


def convert_to_uint8(values: NDArray[Any]) -> Pixels:
    """Scale ``values`` linearly so that the range that they occupy fills 0-255. uint8 is returned unchanged."""
    if values.dtype == np.uint8:
        return values
    if values.dtype.kind not in "biuf":
        raise UnsupportedFormatError(
            f"The pixel type {values.dtype.name} is not supported: expected integers or floats."
        )
    pixels = np.empty_like(values, np.uint8)
    # Iterate in memory order, which for MATLAB is not the axis order.
    source, target = values.ravel("K"), pixels.ravel("K")
    low, scale = _find_intensity_mapping(source)

    def convert_block(start: int) -> None:
        block = slice(start, start + _BLOCK_PIXEL_COUNT)
        with np.errstate(all="ignore"):
            scaled = (source[block] - np.float32(low)) * np.float32(scale) + np.float32(0.5)
            scaled[np.isnan(scaled)] = 0
            target[block] = scaled.clip(0, 255, scaled)

    with ThreadPoolExecutor(WORKER_COUNT) as executor:
        list(executor.map(convert_block, range(0, source.size, _BLOCK_PIXEL_COUNT)))
    return pixels


def _find_intensity_mapping(values: NDArray[Any]) -> tuple[float, float]:
    """Return the offset and the scale of the conversion to uint8."""
    with np.errstate(invalid="ignore"):
        sample = values[:: max(1, values.size // 200_000) | 1].astype(np.float64)
    sample = sample[np.isfinite(sample)]
    if not sample.size:
        raise DamagedFileError("The scan has no finite pixel values.")
    low, high = float(np.fmin.reduce(values)), float(np.fmax.reduce(values))
    robust_low, robust_high = np.percentile(sample, [0.1, 99.9])
    if (
        not high - low <= 4 * (robust_high - robust_low) and robust_high > robust_low
    ):  # Outliers must not set the scale.
        low, high = float(robust_low), float(robust_high)
    if low >= 0 and 32 < high <= 255:  # These are 8-bit values in a wider type.
        return 0, 1
    return low, 255 / (high - low) if np.isfinite(high - low) and high > low else 0
