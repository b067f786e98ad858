"""The result for one volume: the public interface to its exclusion, measurements, staging and triage."""

from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from ubix_engine.anatomy.edits import apply_edits
from ubix_engine.anatomy.layers import Anatomy
from ubix_engine.anatomy.measurements import Measurements
from ubix_engine.anatomy.retinal_maps import RetinalMaps
from ubix_engine.arrays import Floats, Mask
from ubix_engine.model.bundle import Manifest
from ubix_engine.model.flattening import get_band_top
from ubix_engine.model.preprocessing import get_band_extent
from ubix_engine.model.resampling import get_resampled_row_count
from ubix_engine.model.scores import Scores
from ubix_engine.scan.volume import Volume
from ubix_engine.staging import messages, rationale
from ubix_engine.staging.exclusion import Exclusion
from ubix_engine.staging.findings import Finding
from ubix_engine.staging.flag_messages import Concern, describe_flag
from ubix_engine.staging.outputs import NetworkOutputs
from ubix_engine.staging.pooling import Prediction, VolumePooling
from ubix_engine.staging.settings import Settings
from ubix_engine.staging.triage import Status, Triage, Urgency
from ubix_engine.staging.volume_staging import VolumeStaging


@dataclass(frozen=True, eq=False)
class Analysis:
    """A lazy, pure function of the network outputs and the settings.

    It is composed of `exclusion`, `survey`, `staging` and `triage`, each computed from those before it. The other
    members forward to them, or word their results. `device` and `seconds` describe the run of the networks.
    """

    volume: Volume
    outputs: NetworkOutputs = field(repr=False)
    unedited_anatomy: Anatomy = field(repr=False)
    model: Manifest = field(repr=False)
    settings: Settings = field(default_factory=Settings)
    pooling: VolumePooling = field(default_factory=VolumePooling, repr=False)
    _: KW_ONLY
    device: str = "cpu"
    seconds: float = 0.0
    anatomy_fingerprint: str = ""

    def __post_init__(self) -> None:
        self.settings.validate_for_model(self.model)
        for index in self.settings.overrides:
            if index not in range(len(self.volume)):
                raise ValueError(f"overrides has the B-scan index {index}; expected 0 to {len(self.volume) - 1}")

    def with_settings(self, **changes: Any) -> Self:
        """Return the analysis of the same outputs, with `changes` applied to its :class:`Settings`."""
        return replace(self, settings=replace(self.settings, **changes))

    @cached_property
    def exclusion(self) -> Exclusion:
        """The B-scans and columns that are excluded."""
        return Exclusion(self.volume, self.outputs, self.model, self.settings)

    @cached_property
    def anatomy(self) -> Anatomy:
        """The segmentation, with the grader's edits."""
        return apply_edits(self.unedited_anatomy, self.settings.edits)

    @cached_property
    def survey(self) -> RetinalMaps:
        """The en face maps and lesions of the usable retina."""
        return RetinalMaps(self.anatomy, self.volume, self.exclusion.usable_mask, self.settings.fovea)

    @cached_property
    def staging(self) -> VolumeStaging:
        """The scores and predictions."""
        return VolumeStaging(self.exclusion, self.survey, self.pooling)

    @cached_property
    def triage(self) -> Triage:
        """The status, flags, findings and urgency, as codes."""
        return Triage(self.staging)

    @property
    def stages(self) -> tuple[str, ...]:
        """The stage names, healthiest first."""
        return self.model.scale.stages

    @property
    def excluded(self) -> Mask:
        """(B-scan,): whether each B-scan is excluded."""
        return self.exclusion.excluded

    @property
    def uncertainty(self) -> Floats:
        """(B-scan,): the value of the selected measure."""
        return self.exclusion.uncertainty

    @property
    def scores(self) -> Scores:
        """The stage and the probabilities of each B-scan."""
        return self.staging.scores

    @property
    def mil(self) -> Prediction:
        """The prediction without exclusion."""
        return self.staging.mil

    @property
    def ubix(self) -> Prediction | None:
        """The result; None if the scan is not gradable."""
        return self.triage.prediction

    @property
    def measurements(self) -> Measurements:
        """The measurements; every value is None if the scan is not gradable."""
        return self.survey.measurements if self.ubix else Measurements(self.survey.fovea)

    @property
    def status(self) -> Status:
        """Whether the scan has a stage, and whether that needs review."""
        return self.triage.status

    @property
    def urgency(self) -> Urgency:
        """How soon a clinician should review the scan."""
        return self.triage.urgency

    @property
    def findings(self) -> tuple[Finding, ...]:
        """The findings of the eye."""
        return self.triage.findings

    def findings_in(self, index: int) -> tuple[Finding, ...]:
        """Return the findings of the B-scan at `index`."""
        return tuple(finding for finding, mask in self.triage.finding_masks.items() if mask[index])

    @property
    def deciding(self) -> int | None:
        """The index of the kept B-scan with the most evidence for the headline."""
        return self.triage.deciding_index

    @property
    def dissenting(self) -> int | None:
        """The index of a B-scan that suggests a higher stage than the result, or None."""
        return self.triage.dissenting_index

    @cached_property
    def concerns(self) -> tuple[Concern, ...]:
        """Each raised flag with its sentence."""
        return tuple(Concern(raised.flag, describe_flag(raised, self.staging)) for raised in self.triage.flags)

    @property
    def reasons(self) -> list[str]:
        """The sentences of `concerns`."""
        return [concern.sentence for concern in self.concerns]

    @property
    def headline(self) -> str:
        """The result in a few words, such as "Intermediate AMD, 97%"."""
        return rationale.format_headline(self.triage)

    @property
    def ground(self) -> str:
        """The reason for the headline, such as "Intermediate AMD: a large druse, 96 µm high, in B-scan 23"."""
        return rationale.describe_stage(self.triage, self.ubix) if self.ubix else self.reasons[0]

    @property
    def summary(self) -> str:
        """The excluded B-scans, and the stage without exclusion."""
        return messages.summarize_exclusion(self.exclusion, self.mil if self.ubix else None)

    @property
    def method(self) -> str:
        """The UBIX mode, measure and threshold, in words."""
        return messages.describe_method(self.exclusion)

    @property
    def departures(self) -> list[str]:
        """A sentence for each setting that differs from the default."""
        return messages.list_departures(self.exclusion)

    @property
    def notes(self) -> list[str]:
        """A sentence for each assumption made in reading or scoring the scan."""
        return messages.list_notes(self.exclusion)

    def describe_exclusion(self, index: int, brief: bool = False) -> str | None:
        """Return why the B-scan at `index` is not kept, or None if it is."""
        return messages.describe_exclusion(self.exclusion, index, brief)

    def get_input_rows(self, index: int) -> tuple[Floats, float]:
        """Return the (A-scan,) first rows and the height of the ensemble's input, in rows of the B-scan at `index`."""
        preprocessing = self.model.preprocessing
        _, row_count, column_count = self.volume.pixels.shape
        if not preprocessing.is_flat:
            top, height = get_band_extent(self.volume.pixels[index], self.unedited_anatomy.row_um, preprocessing)
            return np.full(column_count, top), height
        membrane = self.outputs.segmentations[index].get_smoothed_membrane(column_count)
        row_scale = row_count / get_resampled_row_count(self.outputs.depth_um)
        return get_band_top(membrane, preprocessing) * row_scale, preprocessing.rows * row_scale
