"""A summary of one model's result on one scan, small enough to list for thousands of scans."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, Self

from ubix_engine import Analysis, Settings, Volume, __version__
from ubix_engine.scan.numbering import format_ranges
from ubix_engine.scan.volume import Spacing
from ubix_viewer.records.gradings import CANNOT_GRADE, OTHER_DISEASE, Grading, get_current_time, get_scale_fields
from ubix_viewer.records.identity import hash_values
from ubix_viewer.records.scans import Scan
from ubix_viewer.records.serialization import stored_as


@dataclass(frozen=True, kw_only=True)
class ModelRun:
    """One model's own, immutable result. Another model, release or correction produces another run.

    Attributes
    ----------
    input_hash, corrections_hash
        See :func:`compute_input_hash` and :attr:`Corrections.analysis_hash`.
    stage, stage_index, probability
        Empty or ``None`` if the model gave no stage.
    excluded
        B-scan numbers from 1, such as "9-12, 39".
    urgency
        The value of an :class:`ubix_engine.Urgency`.
    spacing
        The spacing after corrections; ``None`` in format 2.
    measurements
        As in ``ubix analyze --json``. A run of an earlier release lacks the keys that were added since.
    remeasured, restaged
        By grading ID: the measurements and the headline under the settings of each grading that was saved with other
        networks or corrections.
    """

    id: str
    created_at: datetime = field(metadata=stored_as("at"))
    model_fingerprint: str = field(metadata=stored_as("model"))
    anatomy_fingerprint: str = field(default="", metadata=stored_as("anatomy"))
    software_version: str = field(default=__version__, metadata=stored_as("software"))
    input_hash: str = field(default="", metadata=stored_as("inputs"))
    corrections_hash: str = field(default="", metadata=stored_as("corrected"))
    scale: str
    stages: tuple[str, ...]
    status: str
    headline: str
    rationale: str = field(default="", metadata=stored_as("ground"))
    other_disease_leads: bool = False
    stage: str = ""
    stage_index: int | None = field(default=None, metadata=stored_as("rank"))
    probability: float | None = None
    stage_without_exclusion: str = ""
    excluded: str = ""
    reasons: tuple[str, ...] = ()
    urgency: int = 0
    findings: tuple[str, ...] = ()
    spacing: Spacing | None = None
    measurements: dict[str, Any] | None = None
    remeasured: dict[str, dict[str, Any]] = field(default_factory=dict)
    restaged: dict[str, str] = field(default_factory=dict)

    @property
    def grade(self) -> str:
        """The result expressed as one of a grader's choices."""
        if self.other_disease_leads:
            return OTHER_DISEASE
        return self.stage or CANNOT_GRADE

    @classmethod
    def from_analysis(cls, analysis: Analysis) -> Self:
        """Summarize ``analysis``. :meth:`with_storage_keys` assigns the ID."""
        result = analysis.ubix
        return cls(
            id="",
            created_at=get_current_time(),
            model_fingerprint=analysis.model.fingerprint,
            anatomy_fingerprint=analysis.anatomy_fingerprint,
            scale=analysis.model.scale.name,
            stages=analysis.stages,
            status=analysis.status.value,
            headline=analysis.headline,
            rationale=analysis.ground,
            other_disease_leads=analysis.triage.is_other_disease_primary,
            stage=result.name if result else "",
            stage_index=result.stage if result else None,
            probability=round(result.probability, 4) if result else None,
            stage_without_exclusion=analysis.mil.name if result else "",
            excluded=format_ranges(analysis.excluded),
            reasons=tuple(analysis.reasons),
            urgency=int(analysis.urgency),
            findings=tuple(finding.value for finding in analysis.findings),
            spacing=analysis.volume.spacing,
            measurements=analysis.measurements.to_json(),
        )

    def get_measurements(self, grading: Grading) -> dict[str, Any] | None:
        """Return the measurements after the edits of ``grading``, or ``None`` if they were not applied to this run."""
        if self._is_basis_of(grading):
            return grading.measurements
        return self.remeasured.get(grading.id) if grading.has_edits else self.measurements

    def get_headline(self, grading: Grading) -> str:
        """Return the headline after the edits of ``grading``, or "" if they were not applied to this run."""
        if self._is_basis_of(grading):
            return grading.model_result
        return self.restaged.get(grading.id, "") if grading.has_edits else self.headline

    def with_remeasured_gradings(self, gradings: Iterable[Grading], analysis: Analysis) -> Self:
        """Apply to ``analysis`` the edits of each grading that lacks measurements. That changes the run's ID."""
        analyses = {
            grading.id: replace(analysis, settings=grading.settings.restrict_to_model(analysis.model))
            for grading in gradings
            if not self.get_measurements(grading)
        }
        if not analyses:
            return self
        return replace(
            self,
            id=hash_values(self.id, sorted(analyses)),
            remeasured={grading_id: edited.measurements.to_json() for grading_id, edited in analyses.items()},
            restaged={grading_id: edited.headline for grading_id, edited in analyses.items()},
        )

    def with_storage_keys(self, scan: Scan, volume: Volume, input_hash: str) -> Self:
        """Return a copy whose ID is a hash of everything that the result depends on."""
        layout = (
            volume.laterality,
            volume.pattern,
            volume.first_at_bottom,
            volume.geometry_key,
            volume.orientation_doubt,
        )
        corrections_hash = scan.corrections.analysis_hash
        run_id = hash_values(input_hash, corrections_hash, *layout)
        return replace(self, id=run_id, input_hash=input_hash, corrections_hash=corrections_hash)

    def _is_basis_of(self, grading: Grading) -> bool:
        """Return whether ``grading`` stores measurements made with this run's networks and corrections."""
        return (
            bool(grading.measurements)
            and grading.model_fingerprint == self.model_fingerprint
            and grading.anatomy_fingerprint == self.anatomy_fingerprint
            and grading.corrections_hash == self.corrections_hash
        )


def compute_input_hash(scan: Scan, volume: Volume, fingerprint: str) -> str:
    """Hash everything that the networks' outputs depend on. Two files of one scan can state different spacings."""
    spacing = volume.spacing
    geometry = (spacing.axial, spacing.lateral, spacing.between, sorted(spacing.estimated), sorted(volume.missing))
    return hash_values(scan.digest, *scan.corrections.orientation, *geometry, fingerprint, __version__)


def get_result_fields(analysis: Analysis, scan: Scan, grade: str | None) -> dict[str, Any]:
    """Return the :class:`Grading` fields that describe ``analysis``, and the scale of ``grade`` if there is one."""
    result_fields = {
        "model_fingerprint": analysis.model.fingerprint,
        "anatomy_fingerprint": analysis.anatomy_fingerprint,
        "corrections_hash": scan.corrections.analysis_hash,
        "model_result": analysis.headline,
        "measurements": None if analysis.settings == Settings() else analysis.measurements.to_json(),
    }
    return result_fields if grade is None else result_fields | get_scale_fields(analysis.model.scale, grade)
