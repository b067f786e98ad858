"""Crops a B-scan to its retina, and finds burnt-in text."""

import numpy as np

from ubix_engine import Volume
from ubix_engine.anatomy.layers import Anatomy, Boundary
from ubix_engine.arrays import Mask

_VITREOUS_MARGIN_UM, _CHOROID_MARGIN_UM = 70, 260
_MASK_VITREOUS_MARGIN_UM, _MASK_CHOROID_MARGIN_UM = 20, 120
_MIN_TEXT_GREY, _MIN_TEXT_BSCAN_COUNT = 230, 3
_TEXT_DILATION_PIXELS = 25  # merges the characters of a line, so that the mask has no legible outline
_MIN_SEGMENTED_FRACTION = 0.5  # with fewer segmented A-scans, the rest of the retina could lie in any row


def get_retina_rows(anatomy: Anatomy, index: int) -> range | None:
    """Return the rows of B-scan ``index`` from the vitreous to the choroid; None if too little is segmented."""
    ilm_rows, bm_rows = anatomy.boundaries[index, [Boundary.ILM, Boundary.BM]]
    if min(np.isfinite(ilm_rows).mean(), np.isfinite(bm_rows).mean()) < _MIN_SEGMENTED_FRACTION:
        return None
    first_row = np.nanmin(ilm_rows) - _VITREOUS_MARGIN_UM / anatomy.row_um
    last_row = np.nanmax(bm_rows) + _CHOROID_MARGIN_UM / anatomy.row_um
    return range(max(0, int(first_row)), min(anatomy.row_count, int(last_row) + 1))


def get_retina_mask(anatomy: Anatomy, index: int) -> Mask:
    """Return the (row, A-scan) pixels of B-scan ``index`` from just above the ILM to just below Bruch's membrane.

    Each boundary is interpolated over its gaps. A-scans beyond its first and last known point are not in the mask.
    """
    columns = np.arange(anatomy.boundaries.shape[2])
    ilm_rows, bm_rows = (
        np.interp(columns, columns[known], rows[known], np.nan, np.nan) if (known := np.isfinite(rows)).any() else rows
        for rows in anatomy.boundaries[index, [Boundary.ILM, Boundary.BM]]
    )
    row_indices = np.arange(anatomy.row_count)[:, None]
    is_below_vitreous = row_indices >= ilm_rows - _MASK_VITREOUS_MARGIN_UM / anatomy.row_um
    return np.asarray(is_below_vitreous & (row_indices <= bm_rows + _MASK_CHOROID_MARGIN_UM / anatomy.row_um))


def find_text_mask(volume: Volume) -> Mask:
    """Return the (row, A-scan) regions around pixels that are nearly white in every B-scan, as burnt-in text is.

    The segmentation can take text that touches the retina for a part of it. Under 3 B-scans, the mask is empty.
    """
    from scipy import ndimage  # slow to import

    if volume.present.sum() < _MIN_TEXT_BSCAN_COUNT:
        return np.zeros(volume.pixels.shape[1:], bool)
    darkest = volume.pixels.min(axis=0, where=volume.present[:, None, None], initial=255)
    return np.asarray(ndimage.maximum_filter(darkest >= _MIN_TEXT_GREY, _TEXT_DILATION_PIXELS))
