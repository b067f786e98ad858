"""A B-scan on the canvas, with its segmentation labels."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from ubix_engine.arrays import Floats, Mask, Pixels
from ubix_training.synthesis.canvas import WIDTH
from ubix_training.synthesis.warp import Warp

UNKNOWN_FLUID = 255


class ColumnLabels(NamedTuple):
    """A binary label for each canvas column, and its weight in the loss, which is 0 where the label is unknown."""

    mask: Mask
    weight: Floats

    @classmethod
    def create_negative(cls, weight: Floats | float) -> Self:
        return cls(np.zeros(WIDTH, bool), np.full(WIDTH, weight, np.float32))

    def assign(self, columns: Mask, *, is_positive: bool, weight: float = 1) -> None:
        self.mask[columns], self.weight[columns] = is_positive, weight

    def apply_warp(self, warp: Warp) -> Self:
        return type(self)(warp.warp_column_labels(self.mask), warp.warp_column_labels(self.weight))


@dataclass(frozen=True, eq=False)
class LabelledBScan:
    """The lesion simulators change its arrays in place.

    Attributes
    ----------
    boundaries, confident
        (boundary, column): rows from the top edge, and the mask of those that are labels and not interpolated.
    fluid
        For each pixel: 0, a :class:`ubix_engine.anatomy.layers.Fluid`, or :data:`UNKNOWN_FLUID`.
    """

    image: Floats
    boundaries: Floats
    confident: Mask
    fluid: Pixels
    atrophy: ColumnLabels
    ez_loss: ColumnLabels

    def apply_warp(self, warp: Warp) -> Self:
        """Return a copy whose image and labels are moved alike."""
        return type(self)(
            warp.warp_image(self.image),
            warp.warp_boundaries(self.boundaries),
            warp.warp_column_labels(self.confident),
            warp.warp_pixel_labels(self.fluid).astype(np.uint8, copy=False) if self.fluid.any() else self.fluid,
            self.atrophy.apply_warp(warp),
            self.ez_loss.apply_warp(warp),
        )
