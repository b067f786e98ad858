"""Geometric augmentation that moves whole A-scans, so that the labels can be moved with them."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from ubix_engine.arrays import Floats, Ints
from ubix_training.synthesis.canvas import HEIGHT, LATERAL_POSITIONS, ROW_INDICES, WIDTH, estimate_levels, shift_columns


@dataclass(frozen=True, eq=False)
class Warp:
    """Each output column is the input's at the fractional index ``columns``, moved down by ``row_shifts``.

    Uncovered pixels get the intensity ``fill``.
    """

    columns: Floats
    row_shifts: Floats
    fill: float

    @classmethod
    def sample(cls, image: Floats, rng: Generator, healthy: bool, max_crop: float = 0.28, shape_sd: float = 16) -> Self:
        """Draw a warp that crops at most ``max_crop`` of the width, or any part of a ``healthy`` B-scan.

        ``shape_sd`` is the standard deviation of the tilt and of the curvature, in rows at the edge.
        """
        background, contrast, centre = estimate_levels(image)
        columns, reflected = _sample_columns(rng, healthy, max_crop)
        row_shifts = _sample_row_shifts(rng, centre, shape_sd)
        if reflected:
            row_shifts = row_shifts + np.interp(
                columns, np.arange(WIDTH), _compute_levelling_shifts(image, background, contrast)
            )
        return cls(columns, row_shifts, background * int(rng.integers(2)))

    def warp_image(self, image: Floats) -> Floats:
        return shift_columns(self._interpolate_columns(image), self.row_shifts, self.fill)

    def warp_boundaries(self, rows: Floats) -> Floats:
        return self._interpolate_columns(rows) + self.row_shifts

    def warp_column_labels(self, labels: NDArray[Any]) -> NDArray[Any]:
        return np.asarray(labels.take(np.rint(self.columns).astype(np.intp), axis=-1))

    def warp_pixel_labels(self, labels: Ints) -> Ints:
        rows = np.clip(np.arange(HEIGHT)[:, None] - np.rint(self.row_shifts).astype(np.intp), 0, HEIGHT - 1)
        return np.take_along_axis(self.warp_column_labels(labels), rows, axis=0)

    def _interpolate_columns(self, values: Floats) -> Floats:
        left = np.minimum(self.columns.astype(np.intp), WIDTH - 2)
        one, other = values.take(left, axis=-1), values.take(left + 1, axis=-1)
        return np.asarray(one + (self.columns - left).astype(np.float32) * (other - one))


def _sample_columns(rng: Generator, healthy: bool, max_crop: float) -> tuple[Floats, bool]:
    """Return the input column of each output column, and whether the sides are reflections.

    Public B-scans nearly all cross the fovea and most of a volume's do not, so off-centre crops simulate those.
    """
    is_off_centre = healthy and rng.random() < 0.45
    # Every class is sometimes padded by reflection, so that a reflection does not reveal the label.
    reflected = is_off_centre or rng.random() < 0.35
    first, last = 0.0, 1.0
    if is_off_centre:
        first, last = rng.uniform(0, 0.08), rng.uniform(0.33, 0.44)
    elif rng.random() < 0.5:
        crop_fraction = rng.uniform(max_crop - 0.28, max_crop)
        first = rng.uniform(0, crop_fraction)
        last = first + 1 - crop_fraction
    extra = 0.0
    if reflected:  # a large padding simulates a wide scan
        extra = rng.uniform(0.15, 0.7) if is_off_centre else rng.uniform(0, 0.4 if rng.random() < 0.6 else 1.2)
    width, before = last - first, rng.uniform(0, extra)
    along = np.linspace(-before, width + extra - before, WIDTH)
    columns = first + np.abs((along + width) % (2 * width) - width)
    columns = 1 - columns if rng.random() < 0.5 else columns
    return np.clip(columns[:: rng.choice([-1, 1])], 0, 1) * (WIDTH - 1), reflected


def _compute_levelling_shifts(image: Floats, background: float, contrast: float) -> Floats:
    """Return the row shifts that remove tilt and curvature, which a reflection would turn into a druse-like kink."""
    bright = np.square(np.clip((image[:, ::8] - background) / contrast - 0.3, 0, 0.7)) + 1e-6
    centres = (bright * ROW_INDICES).sum(axis=0) / bright.sum(axis=0)
    curve = np.polyval(np.polyfit(LATERAL_POSITIONS[::8], centres, 2, w=np.sqrt(bright.sum(axis=0))), LATERAL_POSITIONS)
    return np.asarray(curve.mean() - curve)


def _sample_row_shifts(rng: Generator, centre: float, shape_sd: float) -> Floats:
    """Return each column's shift for a random tilt, curvature, slow eye movement and axial position."""
    if rng.random() < 0.2:
        return np.zeros(WIDTH)
    row_shifts = rng.normal(0, shape_sd) * LATERAL_POSITIONS + rng.normal(0, shape_sd) * (LATERAL_POSITIONS**2 - 1 / 3)
    if rng.random() < 0.3:
        row_shifts += rng.uniform(0, 4) * np.sin(rng.uniform(2, 6) * LATERAL_POSITIONS + rng.uniform(0, 7))
    if rng.random() < 0.15:
        row_shifts += rng.normal(0, rng.uniform(0.1, 0.6), WIDTH)
    return np.asarray(row_shifts + (rng.uniform(0.25, 0.7) * HEIGHT - centre) * rng.random())
