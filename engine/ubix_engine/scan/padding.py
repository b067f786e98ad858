"""Detection of the white padding that some exports add above and below an aligned B-scan."""

import numpy as np

from ubix_engine.arrays import Floats, Mask, Pixels

_MIN_PADDING_INTENSITY = 245
_FRINGE_ROW_COUNT = 3  # Resizing and JPEG compression leave grey rows next to the padding.


def find_white_padding(image: Pixels | Floats) -> Mask:
    """Return a mask of the white runs that touch the top or bottom of a (row, column) ``image`` with values 0-255."""
    padding = np.zeros(image.shape, bool)
    for row_order in (slice(None), slice(None, None, -1)):
        view = image[row_order]
        if view[0].max() >= _MIN_PADDING_INTENSITY:
            run_lengths = np.logical_and.accumulate((view >= _MIN_PADDING_INTENSITY) & ~padding[row_order]).sum(axis=0)
            padded_row_counts = np.where(run_lengths, run_lengths + _FRINGE_ROW_COUNT, 0)
            padding[row_order] |= np.arange(len(view))[:, None] < padded_row_counts
    return padding


def remove_white_padding(image: Pixels) -> Pixels:
    """Return the (row, column) ``image`` with its white padding set to 0."""
    has_padding = max(image[0].max(), image[-1].max()) >= _MIN_PADDING_INTENSITY
    return image * ~find_white_padding(image) if has_padding else image
