"""Reslices one visit's volume along a B-scan of another visit, for flicker comparison."""

import numpy as np

from ubix_engine.anatomy.layers import Anatomy, Boundary
from ubix_engine.anatomy.transform import ScanTransform
from ubix_engine.arrays import Pixels
from ubix_engine.scan.volume import Volume


def reslice_bscan(
    volume: Volume, anatomy: Anatomy, reference_anatomy: Anatomy, reference_index: int, transform: ScanTransform
) -> Pixels:
    """Return ``volume`` on the (row, A-scan) pixels of B-scan ``reference_index`` of the reference scan.

    ``transform`` maps the reference scan to ``volume``. Each column is the nearest A-scan, shifted axially so that
    Bruch's membrane coincides in both scans. Pixels outside ``volume`` are black.
    """
    bscan_count, row_count, column_count = volume.pixels.shape
    reference_columns = np.arange(transform.source.column_count)
    positions = transform.map_indices(reference_index, reference_columns)
    is_covered = transform.target.contains_indices(*positions)
    bscans = np.rint(positions[0]).astype(np.intp).clip(0, bscan_count - 1)
    columns = np.rint(positions[1]).astype(np.intp).clip(0, column_count - 1)

    row_scale = reference_anatomy.row_um / anatomy.row_um
    reference_membrane = row_scale * reference_anatomy.boundaries[reference_index, Boundary.BM]
    offsets = anatomy.boundaries[bscans, Boundary.BM, columns] - reference_membrane
    known = np.flatnonzero(np.isfinite(offsets) & is_covered)
    offsets = np.interp(reference_columns, known, offsets[known]) if known.size else np.zeros(len(offsets))
    rows = np.rint(row_scale * np.arange(reference_anatomy.row_count)[:, None] + offsets).astype(np.intp)
    pixels = volume.pixels[bscans, np.clip(rows, 0, row_count - 1), columns]
    return np.where(is_covered & (rows >= 0) & (rows < row_count), pixels, np.uint8(0))
