"""The segmentation of one volume on the scan's own pixels: four boundaries, atrophy, ellipsoid zone loss and fluid."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from typing import Self

import numpy as np

from ubix_engine.arrays import Floats, Mask, Pixels


class Boundary(IntEnum):
    """The retinal boundaries, from the vitreous down."""

    ILM = 0
    EZ = 1
    RPE = 2
    BM = 3


class Fluid(IntEnum):
    """The label of a fluid pixel."""

    INTRARETINAL = 1
    SUBRETINAL = 2


@dataclass(frozen=True, eq=False)
class Anatomy:
    """The post-processed output of the segmentation network.

    Attributes
    ----------
    boundaries
        (B-scan, :class:`Boundary`, A-scan): rows from the B-scan's top edge, NaN where unknown or absent. The RPE's
        line is the middle of its band.
    confidence
        The same shape, from 0 to 1.
    atrophy
        (B-scan, A-scan): hypertransmission under lost RPE and ellipsoid zone, of any width.
    fluid_by_bscan
        For each B-scan index with fluid, its (row, A-scan) labels: 0 or a :class:`Fluid`.
    row_count
        The number of rows in a B-scan.
    row_um
        The row height that the networks used: the axial spacing, or an estimate that must not be reported.
    ez_loss
        (B-scan, A-scan): where the ellipsoid zone is absent; ``None`` if the network has no such output.
    """

    boundaries: Floats = field(repr=False)
    confidence: Floats = field(repr=False)
    atrophy: Mask = field(repr=False)
    fluid_by_bscan: Mapping[int, Pixels] = field(repr=False)
    row_count: int
    row_um: float
    ez_loss: Mask | None = field(default=None, repr=False)

    @classmethod
    def create_unknown(cls, shape: tuple[int, ...], row_um: float) -> Self:
        """Return an empty segmentation for a volume of ``shape`` (B-scan, row, A-scan)."""
        bscan_count, row_count, column_count = shape
        boundaries = np.full((bscan_count, len(Boundary), column_count), np.nan, np.float32)
        return cls(boundaries, np.zeros_like(boundaries), np.zeros(shape[::2], bool), {}, row_count, row_um)

    @cached_property
    def fluid(self) -> Pixels:
        """(B-scan, row, A-scan): 0 or a :class:`Fluid`."""
        bscan_count, column_count = self.atrophy.shape
        labels = np.zeros((bscan_count, self.row_count, column_count), np.uint8)
        for index, bscan_labels in self.fluid_by_bscan.items():
            labels[index] = bscan_labels
        return labels
