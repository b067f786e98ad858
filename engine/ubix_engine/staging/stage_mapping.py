"""Maps the ensemble's four classes to the five CIRCL stages (de Vente et al., 2024, Table 1).

Drusen are classed by height alone (Oncel et al., 2023): on OCT, the widths of small, medium and large drusen overlap
too much to separate them, and the lateral spacing is often unknown. No labelled data validates the cut-offs.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property

import numpy as np

from ubix_engine.anatomy.edits import AtrophyEdit, Edit
from ubix_engine.anatomy.etdrs import RADII_UM
from ubix_engine.anatomy.geometry import ASSUMED_FIELD_UM
from ubix_engine.anatomy.retinal_maps import RetinalMaps
from ubix_engine.arrays import Floats, Mask
from ubix_engine.model.calibration import Calibration
from ubix_engine.model.scores import Scores
from ubix_engine.staging.fusion import (
    LesionClass,
    compute_features,
    compute_step_log_odds,
    discount_fluid,
    fuse_probabilities,
)
from ubix_engine.staging.ordinal import convert_to_logits

MEDIUM_HEIGHT_UM, LARGE_HEIGHT_UM = 31.0, 45.0
MAX_MEDIUM_DRUSEN = 15
CENTRAL_RADIUS_UM = RADII_UM[0]
INEXACT_SPACING_SD = 0.15
"""The relative standard deviation of a spacing that is estimated or assumed."""
_MIN_SEGMENTED_FRACTION = 0.8
_erfc = np.vectorize(math.erfc, otypes=[float])  # Importing scipy.special would slow down every command.
_MEDIUM_WIDTH_UM = 156.0
_OFFSET_QUANTILES = (np.arange(16) + 0.5) / 16


class CirclStage(IntEnum):
    """The stage indices of the CIRCL scale."""

    NO_AMD = 0
    EARLY = 1
    INTERMEDIATE = 2
    GA = 3
    CNV = 4


_CLASS_BY_STAGE = [
    LesionClass.NONE,
    LesionClass.DRUSEN,
    LesionClass.DRUSEN,
    LesionClass.ATROPHY,
    LesionClass.NEOVASCULAR,
]


@dataclass(frozen=True, eq=False)
class StageMapping:
    """The mapping for one scan. Arrays have the shape (B-scan,)."""

    maps: RetinalMaps
    calibration: Calibration
    edits: Sequence[Edit] = ()

    def fuse_scores(self, class_scores: Scores) -> Scores:
        """Return `class_scores` combined with the measurements. Atrophy that a grader drew or erased is certain."""
        log_odds = compute_step_log_odds(class_scores.logits)
        edited = sorted({edit.bscan for edit in self.edits if isinstance(edit, AtrophyEdit)})
        log_odds[1, edited] = np.where(self.has_atrophy[edited, None], np.inf, -np.inf)
        features = discount_fluid(self.features, class_scores.other_disease)
        probabilities = fuse_probabilities(log_odds, features, self.calibration.get_fusion(len(self.has_atrophy)))
        return replace(class_scores, logits=convert_to_logits(probabilities))

    def map_to_stages(self, fused_scores: Scores) -> Scores:
        """Distribute the class probabilities of :meth:`fuse_scores` over the five stages."""
        evidence = fused_scores.evidence[:, _CLASS_BY_STAGE] if fused_scores.evidence.size else fused_scores.evidence
        probabilities = np.exp(fused_scores.logits) @ self._stage_given_class
        return replace(fused_scores, logits=convert_to_logits(probabilities), evidence=evidence)

    @cached_property
    def features(self) -> dict[str, Floats]:
        """See :func:`compute_features`."""
        return compute_features(self.maps)

    @cached_property
    def has_atrophy(self) -> Mask:
        """Whether atrophy is segmented."""
        return np.asarray(self.maps.atrophy_mask.any(axis=1))

    @cached_property
    def crosses_centre(self) -> Mask:
        """Whether the B-scan passes through the central millimetre."""
        return np.asarray(self.maps.fovea_distance_um.min(axis=1) <= CENTRAL_RADIUS_UM)

    @cached_property
    def atrophy_distance_um(self) -> Floats:
        """The distance from the fovea to the nearest segmented atrophy; infinite if there is none."""
        return np.asarray(self.maps.fovea_distance_um.min(axis=1, where=self.maps.atrophy_mask, initial=np.inf))

    @cached_property
    def central_atrophy_probability(self) -> Floats:
        """The probability that the B-scan's atrophy, if it has any, reaches the central millimetre."""
        error = self.calibration.measurement_error
        measured = 1 - self._compute_cutoff_exceedance(
            self.atrophy_distance_um, CENTRAL_RADIUS_UM, error.atrophy_edge_sd_um, "lateral"
        )
        is_measured = self.has_atrophy & self.maps.fovea.located
        return np.where(is_measured, measured, error.central_atrophy_fraction * self.crosses_centre)

    @cached_property
    def large_druse_probability(self) -> Floats:
        """The probability that the B-scan's highest druse or PED is large."""
        return self._compute_height_exceedance(self.maps.druse_height_um, LARGE_HEIGHT_UM)

    @cached_property
    def small_drusen_probability(self) -> Floats:
        """The probability that the B-scan has no druse of medium size.

        Small drusen are no AMD, so this is 0 unless the scan can exclude larger ones: that takes an axial spacing, a
        segmented RPE, and a raster, since a single B-scan can miss the apex. A raster also cuts a druse beside its
        apex, so the probability is averaged over that offset, for a parabolic druse of medium width.
        """
        maps = self.maps
        segmented_count = np.isfinite(maps.elevation_um).sum(axis=1)
        is_segmented = segmented_count > _MIN_SEGMENTED_FRACTION * maps.included_mask.sum(axis=1)
        is_measurable = is_segmented & bool(maps.is_raster and maps.scan.spacing.axial)
        # The assumed B-scan distance is used even if the true one is known, so that the field width changes no stage.
        max_offset = min(1, ASSUMED_FIELD_UM / len(is_segmented) / _MEDIUM_WIDTH_UM)
        section_fractions = 1 - (max_offset * _OFFSET_QUANTILES) ** 2
        apex_heights_um = np.divide.outer(maps.druse_height_um, section_fractions)
        is_medium = self._compute_height_exceedance(apex_heights_um, MEDIUM_HEIGHT_UM).mean(axis=1)
        return np.asarray(is_measurable * (1 - is_medium))

    @cached_property
    def medium_drusen_count(self) -> int:
        """The number of macular drusen that measure medium or larger."""
        return int((self._druse_heights_um >= MEDIUM_HEIGHT_UM).sum())

    @cached_property
    def many_drusen_probability(self) -> float:
        """The probability that more than `MAX_MEDIUM_DRUSEN` drusen are medium or larger (Poisson binomial)."""
        count_probabilities = np.ones(1)
        for probability in self._compute_height_exceedance(self._druse_heights_um, MEDIUM_HEIGHT_UM):
            count_probabilities = np.convolve(count_probabilities, [1 - probability, probability])
        return float(count_probabilities[MAX_MEDIUM_DRUSEN + 1 :].sum())

    @cached_property
    def _druse_heights_um(self) -> Floats:
        return np.array([elevation.height_um for elevation in self.maps.macular_elevations])

    @cached_property
    def _stage_given_class(self) -> Floats:
        """(B-scan, class, stage): P(stage | class)."""
        small, large = self.small_drusen_probability, self.large_druse_probability
        medium = np.maximum(1 - small - large, 0)
        early = medium * (1 - self.many_drusen_probability)
        matrix = np.zeros((len(small), len(LesionClass), len(CirclStage)))
        matrix[:, LesionClass.NONE, CirclStage.NO_AMD] = 1
        matrix[:, LesionClass.DRUSEN, CirclStage.NO_AMD] = small
        matrix[:, LesionClass.DRUSEN, CirclStage.EARLY] = early
        matrix[:, LesionClass.DRUSEN, CirclStage.INTERMEDIATE] = 1 - small - early
        matrix[:, LesionClass.ATROPHY, CirclStage.INTERMEDIATE] = 1 - self.central_atrophy_probability
        matrix[:, LesionClass.ATROPHY, CirclStage.GA] = self.central_atrophy_probability
        matrix[:, LesionClass.NEOVASCULAR, CirclStage.CNV] = 1
        return matrix

    def _compute_height_exceedance(self, heights_um: Floats, cutoff_um: float) -> Floats:
        sd_um = self.calibration.measurement_error.druse_height_sd_um
        return self._compute_cutoff_exceedance(heights_um, cutoff_um, sd_um, "axial")

    def _compute_cutoff_exceedance(self, measured_um: Floats, cutoff_um: float, sd_um: float, axis: str) -> Floats:
        """Return P(true size > `cutoff_um`) under a normal error of `sd_um`, plus that of the spacing along `axis`."""
        if not self.maps.scan.spacing.is_exact(axis):
            sd_um = math.hypot(sd_um, INEXACT_SPACING_SD * cutoff_um)
        return np.asarray(_erfc((cutoff_um - measured_um) / (sd_um * math.sqrt(2))) / 2)
