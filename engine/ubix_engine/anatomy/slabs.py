"""En face images of slabs that follow the segmented boundaries."""

import numpy as np

from ubix_engine.anatomy.layers import Anatomy, Boundary
from ubix_engine.arrays import Floats, Pixels
from ubix_engine.scan.en_face import Slab, normalize_en_face
from ubix_engine.scan.volume import Volume

_SLAB_RANGES_UM = {Slab.OUTER_RETINA: (Boundary.RPE, -100, -25), Slab.BELOW_RPE: (Boundary.BM, 65, 400)}
_DEPTH_SAMPLE_COUNT = 16


def compute_slabs(volume: Volume, anatomy: Anatomy) -> dict[Slab, Pixels]:
    """Return (B-scan, A-scan) display images, which are black where a slab's boundary is unknown."""
    return {
        slab: normalize_en_face(compute_slab_mean(volume, anatomy, *slab_range))
        for slab, slab_range in _SLAB_RANGES_UM.items()
    }


def compute_slab_mean(volume: Volume, anatomy: Anatomy, boundary: Boundary, top_um: float, bottom_um: float) -> Floats:
    """Return the (B-scan, A-scan) mean intensity from ``top_um`` to ``bottom_um`` below ``boundary``.

    Bruch's membrane replaces an unknown ``boundary``. The result is NaN where both are unknown.
    """
    surface = anatomy.boundaries[:, boundary]
    surface = np.where(np.isnan(surface), anatomy.boundaries[:, Boundary.BM], surface)
    row_offsets = np.linspace(top_um, bottom_um, _DEPTH_SAMPLE_COUNT, dtype=np.float32)[:, None] / anatomy.row_um
    means = np.empty(surface.shape, np.float32)
    for index, surface_rows in enumerate(np.nan_to_num(surface)):
        rows = np.clip(surface_rows + row_offsets, 0, anatomy.row_count - 1).astype(np.intp)
        means[index] = np.take_along_axis(volume.pixels[index], rows, axis=0).mean(axis=0)
    return np.where(np.isnan(surface), surface, means)
