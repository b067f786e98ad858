"""Simulated repeat scans: changes to a volume that leave the eye's anatomy as it is."""

from collections.abc import Callable
from dataclasses import replace
from enum import StrEnum
from functools import partial
from typing import NamedTuple

import numpy as np

from ubix_engine import Volume
from ubix_engine.anatomy.geometry import MAX_BSCAN_DISTANCE_UM, ScanGeometry
from ubix_engine.arrays import Floats

_MIN_DEPTH_FOR_WARP_UM = 1500.0


class PerturbationKind(StrEnum):
    """What differs in the repeat scan."""

    TILT = "10° tilt"
    CURVATURE = "500 µm bowl"
    GAMMA = "gamma 0.6 to 1.4"
    SPECKLE = "speckle"
    SHIFT = "shift and faint noise"
    SUBSAMPLING = "every second B-scan"


class Perturbation(NamedTuple):
    """``apply`` takes a volume with a full spacing, and returns ``None`` if the perturbation does not fit it."""

    kind: PerturbationKind
    apply: Callable[[Volume], Volume | None]


def tilt_volume(volume: Volume, angle_deg: float) -> Volume | None:
    """Shift the A-scans axially so that the retina is tilted by ``angle_deg``."""
    half_width_um = (volume.spacing.lateral or 0) * volume.pixels.shape[2] / 2
    return _shift_ascans(
        volume, np.linspace(-1, 1, volume.pixels.shape[2]) * half_width_um * np.tan(np.radians(angle_deg))
    )


def curve_volume(volume: Volume, sag_um: float) -> Volume | None:
    """Shift the A-scans axially so that each B-scan's center is ``sag_um`` deeper than its ends, as in myopia."""
    return _shift_ascans(volume, sag_um * (0.5 - np.linspace(-1, 1, volume.pixels.shape[2]) ** 2))


def apply_gamma(volume: Volume, gamma: float) -> Volume:
    """Raise the normalized intensities to the power ``gamma``."""
    lookup_table = np.rint(255 * (np.arange(256) / 255) ** gamma).astype(np.uint8)
    return replace(volume, pixels=lookup_table[volume.pixels])


def add_noise(volume: Volume, seed: int, relative_sigma: float = 0, absolute_sigma: float = 0) -> Volume:
    """Add Gaussian noise whose sigma is ``absolute_sigma`` plus ``relative_sigma`` times the intensity."""
    random, pixels = np.random.default_rng(seed), np.empty_like(volume.pixels)
    for index, bscan in enumerate(volume.pixels):
        noise = random.standard_normal(bscan.shape, np.float32) * (absolute_sigma + np.float32(relative_sigma) * bscan)
        pixels[index] = np.rint(bscan + noise).clip(0, 255)
    return replace(volume, pixels=pixels)


def shift_volume(volume: Volume, row_shift: int, column_shift: int, seed: int) -> Volume:
    """Shift every B-scan by whole pixels, with black in the uncovered columns, and add faint noise."""
    margin, column_count = abs(column_shift), volume.pixels.shape[2]
    padded = np.pad(np.roll(volume.pixels, row_shift, axis=1), ((0, 0), (0, 0), (margin, margin)))
    shifted = replace(volume, pixels=padded[..., margin - column_shift :][..., :column_count])
    return add_noise(shifted, seed, absolute_sigma=3)


def subsample_bscans(volume: Volume, first_index: int) -> Volume | None:
    """Keep every second B-scan, starting at ``first_index``; ``None`` if the result is too sparse to measure."""
    kept = slice(first_index, None, 2)
    steps_um = np.diff(ScanGeometry.from_volume(volume).across_um[kept])
    if not steps_um.size or steps_um.max() > MAX_BSCAN_DISTANCE_UM:
        return None
    return Volume(
        np.ascontiguousarray(volume.pixels[kept]),
        spacing=replace(volume.spacing, between=float(steps_um.mean())),
        positions=volume.positions and replace(volume.positions, lines=volume.positions.lines[kept]),
        laterality=volume.laterality,
        first_at_bottom=volume.first_at_bottom,
    )


def _shift_ascans(volume: Volume, offsets_um: Floats) -> Volume | None:
    """Shift each A-scan cyclically, after centering the retina so that it does not wrap around."""
    axial_um, row_count = volume.spacing.axial or 0, volume.pixels.shape[1]
    if axial_um * row_count < _MIN_DEPTH_FOR_WARP_UM:
        return None
    retina_row = int(volume.pixels[..., ::8].mean(axis=(0, 2)).argmax())
    row_shifts = np.rint(offsets_um / axial_um).astype(int) + row_count // 2 - retina_row
    source_rows = (np.arange(row_count)[:, None] - row_shifts) % row_count
    return replace(volume, pixels=np.ascontiguousarray(volume.pixels[:, source_rows, np.arange(len(row_shifts))]))


PERTURBATIONS = (
    *(Perturbation(PerturbationKind.TILT, partial(tilt_volume, angle_deg=angle)) for angle in (10, -10)),
    Perturbation(PerturbationKind.CURVATURE, partial(curve_volume, sag_um=500)),
    *(Perturbation(PerturbationKind.GAMMA, partial(apply_gamma, gamma=gamma)) for gamma in (0.6, 0.8, 1.2, 1.4)),
    Perturbation(PerturbationKind.SPECKLE, partial(add_noise, seed=0, relative_sigma=0.12)),
    *(
        Perturbation(PerturbationKind.SHIFT, partial(shift_volume, row_shift=rows, column_shift=columns, seed=seed))
        for seed, (rows, columns) in enumerate(((7, 5), (-10, -14), (3, 22)))
    ),
    *(Perturbation(PerturbationKind.SUBSAMPLING, partial(subsample_bscans, first_index=index)) for index in (0, 1)),
)
