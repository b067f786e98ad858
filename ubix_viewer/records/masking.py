"""The masking policy: the only code that decides what a grader may see, and what displaying it exposes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from ubix_engine import UbixError, Volume
from ubix_engine.scan.volume import Patient
from ubix_viewer.records.adjudication import COMPARED_FIELDS, get_field_value
from ubix_viewer.records.gradings import FINDING_NAMES, Exposure, Grader, Grading
from ubix_viewer.records.scan_history import ScanHistory, ScanView
from ubix_viewer.records.scans import Scan


class MaskedError(UbixError):
    """The operation would show information that is hidden from the current grader."""


@dataclass(frozen=True)
class MaskingPolicy:
    """The visibility rules for ``grader``.

    For a blinded grader:

    - The model's result and other graders' work are hidden on a scan until the grader has graded it.
    - Another grader's work stays hidden until that grader has graded the scan too.
    - Another grader's finding stays hidden until the grader has assessed the same finding.
    - Treatments and acuity are always hidden, because they reveal the diagnosis of every visit.

    With names hidden, the case code replaces the identity and the path, and other graders' notes are removed.

    Attributes
    ----------
    is_unattributed
        Whether the user is unknown, as in a command without ``--reader``. Nothing is hidden, and every exposure
        counts for all graders.
    """

    grader: Grader
    is_unattributed: bool = False

    @property
    def shows_treatments(self) -> bool:
        return not self.grader.blinded

    @property
    def shows_identity(self) -> bool:
        return not self.grader.hide_names

    def is_masked(self, history: ScanHistory) -> bool:
        """Return whether the model's result and all other graders' work on the scan are hidden."""
        return self.grader.blinded and not history.get_grading(self.grader).grade

    def apply(self, history: ScanHistory) -> ScanView:
        """Return the visible part of ``history``. The caller records :func:`list_exposures` if it is displayed."""
        is_masked = self.is_masked(history)
        visible = replace(history, versions=tuple(self._iter_visible_versions(history, is_masked)))
        grading = visible.final_grading if self.is_unattributed else visible.get_grading(self.grader)
        return ScanView(
            scan=self.redact_scan(history.scan),
            grading=grading,
            run=None if is_masked else history.run,
            other_gradings=tuple(other for other in visible.gradings if other.grader != grading.grader),
            is_masked=is_masked,
            versions=visible.versions,
        )

    def redact_scan(self, scan: Scan) -> Scan:
        """Return ``scan``, without its identity and path if names are hidden."""
        return scan if self.shows_identity else scan.without_identity()

    def redact_volume(self, volume: Volume, scan: Scan) -> Volume:
        """Return ``volume``, with the case code of ``scan`` for its identity and path if names are hidden."""
        if self.shows_identity:
            return volume
        return replace(
            volume, patient=Patient(scan.code), source=scan.code, series=None, label="", study={}, dicom=None
        )

    def _iter_visible_versions(self, history: ScanHistory, is_masked: bool) -> Iterator[Grading]:
        own_findings = history.get_grading(self.grader).findings
        hidden_findings = dict.fromkeys(name for name in FINDING_NAMES if getattr(own_findings, name) is None)
        graded_by = {version.grader for version in history.versions if version.grade}
        for version in history.versions:
            if version.grader == self.grader.name:
                yield replace(version, model_result="", measurements=None) if is_masked else version
            elif not self.grader.blinded:
                yield self._redact_note(version)
            elif not is_masked and version.grader in graded_by:
                yield self._redact_note(replace(version, findings=replace(version.findings, **hidden_findings)))

    def _redact_note(self, version: Grading) -> Grading:
        return version if self.shows_identity else replace(version, note="")


def list_exposures(view: ScanView, grader_name: str | None) -> set[Exposure]:
    """Return what displaying ``view`` exposes to the grader ``grader_name``, or to any grader if it is ``None``."""
    exposures = {
        Exposure(field_name)
        for version in view.versions
        if version.grader != grader_name
        for field_name in COMPARED_FIELDS
        if get_field_value(version, field_name) is not None
    }
    if view.run or any(version.model_result for version in view.versions):
        exposures.add(Exposure.MODEL)
    return exposures
