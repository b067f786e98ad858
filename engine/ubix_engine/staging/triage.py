"""Decides whether a stage is stated, whether it needs review, and how urgently. It returns codes, never text."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import IntEnum, StrEnum
from functools import cached_property

import numpy as np

from ubix_engine.arrays import Mask
from ubix_engine.staging import coverage_checks, stage_checks
from ubix_engine.staging.findings import Finding, detect_findings
from ubix_engine.staging.flags import AtrophyAmbiguity, DrusenAmbiguity, Flag, RaisedFlag
from ubix_engine.staging.pooling import Prediction
from ubix_engine.staging.stage_mapping import CirclStage
from ubix_engine.staging.volume_staging import VolumeStaging


class Status(StrEnum):
    """Whether a scan has a stage, and whether that needs review."""

    OK = "ok"
    REVIEW = "review"
    NOT_GRADABLE = "not_gradable"


class Urgency(IntEnum):
    """How soon a clinician should review the scan."""

    ROUTINE = 0
    REVIEW = 1
    SOON = 2
    URGENT = 3


@dataclass(frozen=True, eq=False)
class Triage:
    """The status, flags, findings and urgency of one staged volume."""

    staging: VolumeStaging

    @cached_property
    def prediction(self) -> Prediction | None:
        """The UBIX prediction; None if the scan is not gradable."""
        return None if self._rejection else self.staging.pooled

    @cached_property
    def flags(self) -> tuple[RaisedFlag, ...]:
        """The reasons for review, or the one reason why the scan is not gradable."""
        if self.prediction:
            return tuple(self._run_checks(self.prediction))
        return (self._rejection,) if self._rejection else ()

    def has_flag(self, flag: Flag) -> bool:
        """Return whether `flag` is raised."""
        return any(raised.flag is flag for raised in self.flags)

    @property
    def status(self) -> Status:
        """`OK` only if the scan has a stage and no flag."""
        if not self.prediction:
            return Status.NOT_GRADABLE
        return Status.REVIEW if self.flags else Status.OK

    @property
    def has_gap(self) -> bool:
        """Whether retina that could hide a lesion was not imaged, so that no finding can be called absent."""
        return self.has_flag(Flag.GAP)

    @cached_property
    def finding_masks(self) -> dict[Finding, Mask]:
        """For each finding, the kept B-scans that show it."""
        return detect_findings(self.staging)

    @cached_property
    def findings(self) -> tuple[Finding, ...]:
        """The findings of the eye. Another disease counts only if it is flagged."""
        return tuple(
            finding
            for finding, mask in self.finding_masks.items()
            if self.prediction and mask.any()
            if finding is not Finding.OTHER_DISEASE or self.has_flag(Flag.OTHER_DISEASE)
        )

    @property
    def other_disease_mask(self) -> Mask:
        """The kept B-scans in which a disease other than AMD is suspected."""
        return self.finding_masks[Finding.OTHER_DISEASE]

    @cached_property
    def is_other_disease_primary(self) -> bool:
        """Whether more B-scans suggest another disease than support the stage, which makes it the headline."""
        if not self.prediction or Finding.OTHER_DISEASE not in self.findings:
            return False
        supporting = self.staging.find_supporting_bscans(max(self.prediction.stage, 1)) & ~self.other_disease_mask
        return bool(self.other_disease_mask.sum() > supporting.sum())

    @cached_property
    def ambiguity(self) -> AtrophyAmbiguity | DrusenAmbiguity | None:
        """The detail of the `undivided` flag, or None."""
        if not self.prediction:
            return None
        return stage_checks.find_ambiguity(self.staging, self.prediction, self.finding_masks[Finding.ATROPHY])

    @property
    def has_noncentral_atrophy(self) -> bool:
        """Whether the eye is intermediate on the CIRCL scale, with atrophy that spares the central millimetre."""
        staging = self.staging
        if not (self.prediction and staging.model.divided and self.prediction.stage == CirclStage.INTERMEDIATE):
            return False
        return bool(staging.mapping.has_atrophy.any() and not staging.maps.measurements.atrophy.central)

    @property
    def urgency(self) -> Urgency:
        """The urgency of the worse of two competing stages. A gap leaves fluid possible, so it counts as fluid."""
        has_fluid = Finding.INTRARETINAL_FLUID in self.findings or Finding.SUBRETINAL_FLUID in self.findings
        named_stages = {self.prediction.stage, self.prediction.competing_stage} if self.prediction else set()
        if named_stages.intersection(self.staging.model.scale.neovascular or ()):
            return Urgency.URGENT if has_fluid or self.has_gap else Urgency.SOON
        if self.status is Status.OK:
            return Urgency.ROUTINE
        return Urgency.SOON if has_fluid else Urgency.REVIEW

    @cached_property
    def deciding_index(self) -> int | None:
        """The index of the kept B-scan with the most evidence for the headline."""
        if not self.is_other_disease_primary:
            return self.staging.find_deciding_bscan(self.prediction) if self.prediction else None
        fluid_areas = np.zeros(len(self.other_disease_mask))
        for index, labels in self.staging.maps.anatomy.fluid_by_bscan.items():
            fluid_areas[index] = np.count_nonzero(labels)
        evidence = self.staging.scores.other_disease + fluid_areas / max(fluid_areas.max(), 1)
        return int(np.where(self.other_disease_mask, evidence, 0).argmax())

    @cached_property
    def dissenting_index(self) -> int | None:
        """The index of a B-scan that the `outweighed` flag names, or that suggests a worse competing stage."""
        scores = self.staging.scores
        for raised in self.flags:
            if raised.flag is Flag.OUTWEIGHED:
                return int(np.where(raised.bscans, scores.stages + scores.probabilities.max(axis=1), 0).argmax())
        prediction = self.prediction
        if prediction and (stage := prediction.competing_stage) and stage > prediction.stage:
            return self.staging.find_deciding_bscan(replace(prediction, stage=stage))
        return None

    @cached_property
    def _rejection(self) -> RaisedFlag | None:
        return coverage_checks.check_gradability(self.staging.exclusion)

    def _run_checks(self, prediction: Prediction) -> Iterator[RaisedFlag]:
        yield from stage_checks.check_stage_change(self.staging, prediction)
        yield from stage_checks.check_findings(self.staging, prediction, self.finding_masks)
        if self.ambiguity:
            yield RaisedFlag(Flag.UNDIVIDED, detail=self.ambiguity)
        yield from coverage_checks.check_coverage(self.staging)
        yield from coverage_checks.check_quality(self.staging.exclusion)
        yield from stage_checks.check_confidence(self.staging, prediction)
