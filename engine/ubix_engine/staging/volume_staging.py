"""The stage of each B-scan and of the volume, with and without exclusion."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ubix_engine.anatomy.retinal_maps import RetinalMaps
from ubix_engine.arrays import Floats, Ints, Mask
from ubix_engine.model.bundle import Manifest
from ubix_engine.model.scores import Scores
from ubix_engine.staging import ubix
from ubix_engine.staging.exclusion import Exclusion
from ubix_engine.staging.ordinal import OrdinalScores, compute_exceedance
from ubix_engine.staging.pooling import Prediction, VolumePooling
from ubix_engine.staging.stage_mapping import CirclStage, StageMapping


@dataclass(frozen=True, eq=False)
class VolumeStaging:
    """The predictions before triage. `maps` measures the retina that `exclusion` keeps."""

    exclusion: Exclusion
    maps: RetinalMaps = field(repr=False)
    pooling: VolumePooling = field(repr=False)

    @property
    def model(self) -> Manifest:
        """The manifest of the model that scored the volume."""
        return self.exclusion.model

    @cached_property
    def mapping(self) -> StageMapping:
        """The mapping from classes to stages. It applies only if `model.divided`."""
        return StageMapping(self.maps, self.model.calibration, self.exclusion.settings.edits)

    @cached_property
    def class_scores(self) -> Scores:
        """The ensemble's scores of the usable retina, before any measurement is combined with them.

        Blanking an artifact also removes context from a lesion beside it. A partly excluded B-scan whose usable part
        shows a segmented lesion therefore takes the logits of the whole B-scan, if those are more severe.
        """
        outputs, exclusion = self.exclusion.outputs, self.exclusion
        scores = outputs.whole_scores.merge_by_mask(exclusion.get_override_mask(exclude=False), outputs.scores)
        if not exclusion.partly_excluded.any():
            return scores
        has_lesion = np.any([*self.mapping.features.values()], axis=0)
        severity_loss = (outputs.whole_scores.probabilities - scores.probabilities) @ np.arange(len(self.model.classes))
        use_whole = exclusion.partly_excluded & has_lesion & (severity_loss > 0)
        return replace(scores, logits=np.where(use_whole[:, None, None], outputs.whole_scores.logits, scores.logits))

    @cached_property
    def fused_scores(self) -> Scores:
        """`class_scores` combined with the measurements, still by class."""
        return self._fuse_scores(self.class_scores, self.mapping)

    @cached_property
    def scores(self) -> Scores:
        """By stage: the usable part of each kept B-scan, and the whole of each excluded one."""
        scores = self.mapping.map_to_stages(self.fused_scores) if self.model.divided else self.fused_scores
        if self.exclusion.kept.all():
            return scores
        return replace(scores.merge_by_mask(self.exclusion.kept, self.mil_scores), artifact=scores.artifact)

    @cached_property
    def mil_scores(self) -> Scores:
        """By stage: every B-scan, without any exclusion."""
        volume, mapping = self.exclusion.volume, self.mapping
        present_mask = np.broadcast_to(volume.present[:, None], self.exclusion.usable_mask.shape)
        if self.model.divided and not np.array_equal(present_mask, self.exclusion.usable_mask):
            fovea = self.maps.fovea.position if self.maps.fovea.located else None
            mapping = replace(mapping, maps=RetinalMaps(self.maps.anatomy, volume, present_mask, fovea))
        scores = self._fuse_scores(self.exclusion.outputs.whole_scores, mapping)
        return mapping.map_to_stages(scores) if self.model.divided else scores

    @cached_property
    def mil_logits(self) -> Floats:
        """(B-scan, member, stage) before UBIX; -inf for a B-scan without scores."""
        return ubix.exclude_logits(self.mil_scores.logits, ~self.exclusion.scored)

    @cached_property
    def ubix_logits(self) -> Floats:
        """(B-scan, member, stage) after UBIX; -inf for a B-scan that is not pooled."""
        return ubix.exclude_logits(self._ubix_scores.logits, ~self.exclusion.pooled_mask)

    @cached_property
    def ubix_stages(self) -> Ints:
        """(B-scan,): the stage after UBIX; -1 for a B-scan that is not pooled."""
        return np.where(self.exclusion.pooled_mask, self._ubix_scores.stages, -1)

    @cached_property
    def mil(self) -> Prediction:
        """The prediction without exclusion."""
        return self.pooling.predict_stage(self.mil_scores, self.exclusion.scored, self.model.scale.stages)

    @cached_property
    def pooled(self) -> Prediction | None:
        """The prediction after UBIX; None if no B-scan is kept."""
        if not self.exclusion.kept.any():
            return None
        return self.pooling.predict_stage(self._ubix_scores, self.exclusion.pooled_mask, self.model.scale.stages)

    def find_supporting_bscans(self, stage: int) -> Mask:
        """Return the kept B-scans of `stage` or a higher one."""
        return self.exclusion.kept & (self.scores.stages >= stage)

    def find_deciding_bscan(self, prediction: Prediction) -> int:
        """Return the index of the kept B-scan with the most evidence for `prediction`; if healthy, the fovea's."""
        stage = prediction.stage
        evidence: Floats
        if not stage:
            evidence = -np.abs(np.arange(len(self.exclusion.kept)) - self.maps.fovea.position[0])
        elif not self.pooling.is_ordinal:
            evidence = self.ubix_logits[:, :, stage].mean(axis=1)
        else:
            evidence = compute_exceedance(self.scores.probabilities)[:, stage]
            if self.model.divided and stage in (CirclStage.EARLY, CirclStage.INTERMEDIATE):
                evidence = evidence + self.maps.druse_height_um * self.find_supporting_bscans(stage)
        return int(np.where(self.exclusion.kept, evidence, -np.inf).argmax())

    @cached_property
    def _ubix_scores(self) -> Scores:
        if self.exclusion.settings.mode == "hard":
            return self.scores
        logit_floor = np.array(self.model.calibration.logit_floor)
        return self.pooling.apply_soft_ubix(self.scores, self.exclusion.weights, logit_floor)

    def _fuse_scores(self, scores: Scores, mapping: StageMapping) -> Scores:
        scores = (OrdinalScores if self.pooling.is_ordinal else Scores).concatenate([scores])
        scores = replace(scores, logits=np.where(self.exclusion.scored[:, None, None], scores.logits, 0))
        return mapping.fuse_scores(scores) if self.model.divided else scores
