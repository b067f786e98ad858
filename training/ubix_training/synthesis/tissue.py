"""The image operations from which the lesion simulators are built. Rows are canvas coordinates, one per column."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from ubix_engine.anatomy.layers import Boundary
from ubix_engine.arrays import Floats
from ubix_training.synthesis.canvas import ROW_INDICES, estimate_levels, interpolate_rows, sample_noise
from ubix_training.synthesis.labelled_bscan import LabelledBScan

ROW_CENTRES = ROW_INDICES + 0.5


class TissueIntensities(NamedTuple):
    """The typical canvas intensities of one B-scan."""

    background: float
    nuclear: float  # the outer nuclear layer, the darkest of the retina
    rpe: float

    def interpolate(self, fraction: float) -> float:
        """Return the intensity that lies ``fraction`` of the way from the outer nuclear layer to the RPE."""
        return self.nuclear + fraction * (self.rpe - self.nuclear)


def stretch_ascans(bscan: LabelledBScan, old: Sequence[Floats], new: Sequence[Floats]) -> None:
    """Stretch each A-scan so that the ``old`` rows move to the ``new``. The first is the ILM, and the last is fixed."""
    changed = np.flatnonzero(np.abs(np.subtract(old, new)).max(axis=0) > 0.02)
    if not len(changed):
        return
    part = slice(changed[0], changed[-1] + 1)
    targets, offsets = np.array(new, np.float32)[:, part], np.subtract(old, new, dtype=np.float32)[:, part]
    rows = ROW_INDICES + offsets[0]
    for step, top, bottom in zip(np.diff(offsets, axis=0), targets, targets[1:], strict=False):
        rows += step * np.clip((ROW_CENTRES - top) / np.maximum(bottom - top, 0.01), 0, 1)
    bscan.image[:, part] = interpolate_rows(bscan.image[:, part], rows)
    bscan.boundaries[Boundary.ILM] = new[0]


def get_layer_coverage(top: Floats, bottom: Floats) -> Floats:
    """Return the fraction of each pixel that lies between the rows ``top`` and ``bottom``."""
    return np.asarray(
        np.clip(np.minimum(ROW_INDICES + 1, np.float32(bottom)) - np.maximum(ROW_INDICES, np.float32(top)), 0, 1)
    )


def blend_intensity(bscan: LabelledBScan, intensity: Floats | float, fraction: Floats) -> None:
    """Move each pixel of ``bscan`` its ``fraction`` of the way to ``intensity``."""
    bscan.image[:] += fraction * (intensity - bscan.image)


def measure_intensities(bscan: LabelledBScan) -> TissueIntensities:
    lines = bscan.boundaries[:, ::4]
    nuclear, rpe = np.median(
        interpolate_rows(bscan.image[:, ::4], np.stack([lines[Boundary.EZ] - 8, lines[Boundary.RPE] - 0.5])), axis=1
    )
    background = min(estimate_levels(bscan.image)[0], float(nuclear))
    return TissueIntensities(background, float(nuclear), max(float(rpe), float(nuclear) + 0.05))


def sample_speckle(intensities: TissueIntensities, rng: Generator) -> Floats:
    return (
        rng.uniform(0.02, 0.07)
        * (intensities.rpe - intensities.background)
        * sample_noise(rng, 1, rng.choice([1, 1.6]))
    )


def smooth_profile(values: Floats, sigma: float) -> Floats:
    """Blur ``values`` with a Gaussian of ``sigma`` columns."""
    radius = int(3 * sigma) + 1
    kernel = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
    return np.convolve(np.pad(values, radius, "edge"), kernel / kernel.sum(), "valid").astype(np.float32)
