"""Handling of colour channels in plain arrays, where they are indistinguishable from another axis by shape."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ubix_engine.io.grayscale import convert_to_uint8, require_grayscale
from ubix_engine.io.retina_statistics import MIN_RETINA_SIDE, sample_indices

CHANNEL_COUNTS = (3, 4)


def drop_channel_axis(values: NDArray[Any]) -> NDArray[Any]:
    """Return the first channel of ``values``, shaped (B-scan, row, column, channel). Colour images are refused."""
    if values.shape[-1] in CHANNEL_COUNTS:
        require_grayscale(convert_to_uint8(np.ascontiguousarray(values[len(values) // 2, ::4, ::4, :3])))
    return values[..., 0]


def extract_single_color_bscan(values: NDArray[Any]) -> NDArray[Any] | None:
    """Return (1, row, column) if the three-dimensional ``values`` are one image with channels, and else ``None``."""
    axis = int(np.argmin(values.shape))
    if values.shape[axis] not in CHANNEL_COUNTS or sorted(values.shape)[1] < MIN_RETINA_SIDE:
        return None
    image = np.moveaxis(values, axis, -1)
    # Distinct B-scans differ in their speckle. A last axis of this length is almost always colour.
    has_equal_channels = np.mean((image[::4, ::4, :3] == image[::4, ::4, :1]).all(axis=-1)) > 0.9
    return drop_channel_axis(image[None]) if has_equal_channels or axis == 2 else None


def sample_slices(values: NDArray[Any]) -> list[NDArray[Any]]:
    """Return copies of up to three slices along the shortest axis of ``values``."""
    slices = np.moveaxis(values, int(np.argmin(values.shape)), 0)
    return [np.array(slices[index]) for index in sample_indices(len(slices), 3)]
