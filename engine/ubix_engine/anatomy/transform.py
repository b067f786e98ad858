"""The result of registering two scans. This module does not import SimpleITK."""

from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from typing import Self

import numpy as np

from ubix_engine.anatomy.geometry import Coordinates, ScanGeometry, apply_matrix
from ubix_engine.anatomy.maps import sample_map
from ubix_engine.arrays import Floats, Mask
from ubix_engine.scan.volume import Volume


class RegistrationBasis(StrEnum):
    """The images that were registered."""

    LOCALIZERS = "localizers"
    EN_FACE = "en face images"


class RegistrationFailure(StrEnum):
    """Why two scans have no transform."""

    OTHER_EYE = "other_eye"
    NO_RASTER = "no_raster"
    NO_MATCH = "no_match"
    LITTLE_OVERLAP = "little_overlap"


def fit_plane_to_localizer(volume: Volume) -> Floats | None:
    """Return the 3 x 3 matrix from the scan plane to localizer pixels; ``None`` without exact B-scan lines."""
    localizer = volume.localizer
    if localizer is None or localizer.lines is None or localizer.approximate:
        return None
    bscans = np.flatnonzero(np.isfinite(localizer.lines).all(axis=(1, 2)))
    if len(bscans) < 2:
        return None
    end_columns = np.tile([-0.5, volume.pixels.shape[2] - 0.5], len(bscans))
    along_um, across_um = ScanGeometry.from_volume(volume).to_plane(bscans.repeat(2), end_columns)
    endpoints = np.column_stack([along_um, across_um, np.ones_like(along_um)])
    return np.vstack([np.linalg.lstsq(endpoints, localizer.lines[bscans].reshape(-1, 2))[0].T, (0, 0, 1)])


def fit_localizer_matrix(volume: Volume) -> Floats | None:
    """Return the 3 x 3 matrix from (column, B-scan, 1) to localizer pixels; approximate for unequal B-scan spacing."""
    matrix = fit_plane_to_localizer(volume)
    return None if matrix is None else matrix @ ScanGeometry.from_volume(volume).plane_matrix


@dataclass(frozen=True, eq=False)
class ScanTransform:
    """Maps a position in the source scan to the same retinal position in the target scan.

    Attributes
    ----------
    matrix
        The 3 x 3 matrix from the source's scan plane to the target's, in µm.
    correlation
        The correlation of the two images' fine detail after alignment.
    """

    matrix: Floats
    source: ScanGeometry
    target: ScanGeometry
    basis: RegistrationBasis
    correlation: float

    @property
    def shift(self) -> tuple[float, float]:
        """The source's center in the target's scan plane: (along, across) in µm."""
        return float(self.matrix[0, 2]), float(self.matrix[1, 2])

    @property
    def rotation_deg(self) -> float:
        """The angle of the source's B-scans in the target, from its along axis toward its across axis."""
        return float(np.degrees(np.arctan2(self.matrix[1, 0], self.matrix[0, 0])))

    @property
    def is_mirrored(self) -> bool:
        """Whether the two scan planes have opposite handedness, as with a reversed B-scan order."""
        return bool(np.linalg.det(self.matrix) < 0)

    @property
    def index_matrix(self) -> Floats:
        """The 3 x 3 matrix on (column, B-scan, 1); approximate for unequal B-scan spacing."""
        return np.asarray(np.linalg.inv(self.target.plane_matrix) @ self.matrix @ self.source.plane_matrix)

    def invert(self) -> Self:
        """Return the transform from the target to the source."""
        return replace(self, matrix=np.linalg.inv(self.matrix), source=self.target, target=self.source)

    def map_indices(self, bscans: Coordinates, columns: Coordinates) -> tuple[Floats, Floats]:
        """Return the target's fractional (B-scan, column) for source indices. They may lie outside the target."""
        return self.target.from_plane(*apply_matrix(self.matrix, *self.source.to_plane(bscans, columns)))

    def map_point(self, bscan: float, column: float) -> tuple[float, float]:
        """Return :meth:`map_indices` for one point."""
        target_bscan, target_column = self.map_indices(bscan, column)
        return float(target_bscan), float(target_column)

    def map_all_ascans(self) -> tuple[Floats, Floats]:
        """Return :meth:`map_indices` for every source A-scan, as two arrays of the source's (B-scan, A-scan)."""
        return self._target_indices

    def resample_target_map(self, values: Floats) -> Floats:
        """Return a target map on the source's (B-scan, A-scan); NaN outside the target."""
        return sample_map(values, *self._target_indices)

    def compute_overlap_mask(self) -> Mask:
        """Return the source's (B-scan, A-scan) mask of the area that the target also covers."""
        return self.target.contains_indices(*self._target_indices)

    @cached_property
    def _target_indices(self) -> tuple[Floats, Floats]:
        bscan_count, column_count = self.source.shape
        return self.map_indices(np.arange(bscan_count)[:, None], np.arange(column_count))
