"""Which B-scans, and which columns of them, UBIX excludes from the stage and the measurements."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ubix_engine.anatomy.postprocessing import get_nearest_columns
from ubix_engine.arrays import Floats, Mask
from ubix_engine.model.bundle import Manifest
from ubix_engine.model.calibration import UbixParameters
from ubix_engine.scan.volume import Volume
from ubix_engine.staging import ubix
from ubix_engine.staging.outputs import MAX_ARTIFACT_FRACTION, NetworkOutputs
from ubix_engine.staging.settings import Settings


@dataclass(frozen=True, eq=False)
class Exclusion:
    """A pure function of the network outputs and the settings. Arrays have the shape (B-scan,) unless stated."""

    volume: Volume
    outputs: NetworkOutputs = field(repr=False)
    model: Manifest = field(repr=False)
    settings: Settings

    @property
    def parameters(self) -> UbixParameters:
        """The calibration of the selected measure."""
        return self.model.calibration.ubix[self.settings.measure]

    @property
    def threshold(self) -> float:
        """τ: the user's, or else the calibrated one."""
        return self.parameters.threshold if self.settings.threshold is None else self.settings.threshold

    @cached_property
    def uncertainty(self) -> Floats:
        """U, by the selected measure."""
        return self.outputs.scores.compute_uncertainty(self.settings.measure)

    def get_override_mask(self, exclude: bool) -> Mask:
        """Return the B-scans that the user excluded, or with `exclude=False` restored."""
        indices = [index for index, is_excluded in self.settings.overrides.items() if is_excluded == exclude]
        return np.isin(np.arange(len(self.volume)), indices) & self.volume.present

    @cached_property
    def scored(self) -> Mask:
        """The B-scans that are in the file and have finite logits. No other can be kept, even by an override."""
        logits = self.outputs.scores.logits + self.outputs.whole_scores.logits
        return np.asarray(self.volume.present & np.isfinite(logits).all(axis=(1, 2)))

    @cached_property
    def over_threshold(self) -> Mask:
        """The B-scans that UBIX excludes in the absence of overrides."""
        return ubix.exceeds_threshold(self.uncertainty, self.threshold)

    @cached_property
    def excluded(self) -> Mask:
        """The excluded B-scans, after overrides. Soft UBIX does not measure them, but pools them by `weights`."""
        automatic = self.over_threshold & ~self.get_override_mask(exclude=False)
        return (automatic | self.get_override_mask(exclude=True) | ~self.scored) & self.volume.present

    @cached_property
    def kept(self) -> Mask:
        """The B-scans that are neither excluded nor missing."""
        return self.volume.present & ~self.excluded

    @cached_property
    def excluded_columns(self) -> Mask:
        """(B-scan, A-scan): the artifact columns of kept B-scans."""
        artifacts = np.stack([segmentation.artifact_mask for segmentation in self.outputs.segmentations])
        applies = self.kept & ~self.get_override_mask(exclude=False) & (artifacts.mean(axis=1) <= MAX_ARTIFACT_FRACTION)
        artifacts &= applies[:, None] & self.model.preprocessing.is_flat
        return np.asarray(artifacts[:, get_nearest_columns(artifacts.shape[1], self.volume.pixels.shape[2])])

    @cached_property
    def partly_excluded(self) -> Mask:
        """The kept B-scans that have excluded columns."""
        return np.asarray(self.excluded_columns.any(axis=1))

    @cached_property
    def usable_mask(self) -> Mask:
        """(B-scan, A-scan): the retina that is measured."""
        return self.kept[:, None] & ~self.excluded_columns

    @cached_property
    def pooled_mask(self) -> Mask:
        """The B-scans that enter the pooling: under soft UBIX, also those over the threshold."""
        return self.kept if self.settings.mode == "hard" else self.scored & ~self.get_override_mask(exclude=True)

    @cached_property
    def weights(self) -> Floats:
        """The UBIX weight of each B-scan, from 0 to 1."""
        if self.settings.mode == "hard":
            return self.kept.astype(np.float64)
        shifted_uncertainty = self.uncertainty - (self.threshold - self.parameters.threshold)
        weights = np.nan_to_num(ubix.compute_soft_weights(shifted_uncertainty, self.parameters))
        return np.asarray(np.where(self.get_override_mask(exclude=False), 1.0, weights) * self.pooled_mask)
