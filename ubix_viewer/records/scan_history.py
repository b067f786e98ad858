"""Everything stored about one scan, and the part of it that may be displayed."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from ubix_engine import Urgency
from ubix_viewer.records.adjudication import GradingComparison
from ubix_viewer.records.gradings import Exposure, Grader, Grading
from ubix_viewer.records.model_runs import ModelRun
from ubix_viewer.records.scans import Scan


@dataclass(frozen=True)
class ScanHistory:
    """An unmasked snapshot of one scan's record. Display a :class:`ScanView` of it, never the history itself.

    Attributes
    ----------
    versions
        Of all graders' gradings, oldest first.
    runs
        Oldest first, except that the run most recently in use is last.
    exposures
        Pairs of a grader's name and an exposure, for this scan and for every scan with equal pixels.
    legacy_scan_id
        For a scan that is not stored yet, the ID of the scan from an earlier release whose gradings it inherits.
    """

    scan: Scan
    versions: tuple[Grading, ...] = ()
    runs: tuple[ModelRun, ...] = ()
    exposures: frozenset[tuple[str, Exposure]] = frozenset()
    legacy_scan_id: str = ""

    @property
    def run(self) -> ModelRun | None:
        """The run in use. It is ``None`` from a correction until the next analysis."""
        is_current = self.runs and self.runs[-1].corrections_hash == self.scan.corrections.analysis_hash
        return self.runs[-1] if is_current else None

    @property
    def gradings(self) -> list[Grading]:
        """Each grader's latest version, in the scan's current orientation."""
        latest_versions = {version.grader: version for version in self.versions}
        return [grading.with_orientation(self.scan.corrections.orientation) for grading in latest_versions.values()]

    @property
    def final_grading(self) -> Grading:
        """See :func:`select_final_grading`."""
        return select_final_grading(self.gradings)

    def get_grading(self, grader: Grader) -> Grading:
        """Return the latest version of ``grader``, or an empty grading."""
        empty_grading = Grading(grader=grader.name, orientation=self.scan.corrections.orientation)
        return next((grading for grading in self.gradings if grading.grader == grader.name), empty_grading)

    def has_exposure(self, grader: Grader, exposure: Exposure) -> bool:
        """Return whether ``grader`` may have had ``exposure``. The unnamed grader may have been anybody."""
        return (grader.name, exposure) in self.exposures or ("", exposure) in self.exposures

    def find_previous_model_result(self, grader: Grader, fingerprint: str) -> str:
        """Return the last headline in the versions of ``grader`` from a model other than ``fingerprint``, or ""."""
        for version in reversed(self.versions):
            if version.grader == grader.name and version.model_fingerprint not in ("", fingerprint):
                return version.model_result
        return ""


@dataclass(frozen=True)
class ScanView:
    """The part of a :class:`ScanHistory` that the current grader may see. :class:`MaskingPolicy` creates it.

    Attributes
    ----------
    grading
        The grader's own latest version; for a command without a grader, the final grading.
    run
        The model's own result. It is ``None`` while ``is_masked``, and until the scan has been analyzed.
    other_gradings
        The other graders' latest versions.
    versions
        All visible versions, oldest first.
    """

    scan: Scan
    grading: Grading
    run: ModelRun | None = None
    other_gradings: tuple[Grading, ...] = ()
    is_masked: bool = False
    versions: tuple[Grading, ...] = ()

    @property
    def final_grading(self) -> Grading:
        """See :func:`select_final_grading`."""
        return select_final_grading((self.grading, *self.other_gradings))

    @property
    def masked_gradings(self) -> tuple[Grading, ...]:
        """Each grader's masked grade and findings, which decide agreement. Adjudicators are omitted."""
        return GradingComparison.from_versions(self.versions).masked_gradings

    @property
    def is_graded(self) -> bool:
        return bool(self.final_grading.grade)

    @property
    def is_graded_neovascular(self) -> bool:
        return self.final_grading.is_neovascular

    @property
    def urgency(self) -> int | None:
        """The model's :class:`Urgency` until the scan is graded; ``None`` without a visible run."""
        if not self.run:
            return None
        return int(Urgency.ROUTINE) if self.is_graded else self.run.urgency

    @property
    def edited_grading(self) -> Grading | None:
        """The grading whose edits apply: ``grading`` if it has any, or else the last one saved with edits."""
        if self.grading.has_edits:
            return self.grading
        edited = (grading for grading in self.other_gradings if grading.has_edits)
        return max(edited, key=lambda grading: grading.saved_at.timestamp() if grading.saved_at else 0, default=None)

    @property
    def edited_result(self) -> str:
        """The headline after the edits of :attr:`edited_grading`; empty if there are none, or it is not computed."""
        return self.run.get_headline(grading) if self.run and (grading := self.edited_grading) else ""

    @property
    def measurements(self) -> dict[str, Any] | None:
        """The measurements after the edits of :attr:`edited_grading`; ``None`` if they are not computed."""
        return self.run.get_measurements(self.edited_grading or self.grading) if self.run else None


def select_final_grading(gradings: Iterable[Grading]) -> Grading:
    """Return the adjudication; else the grading with the most recent grade; else the most recently saved one."""

    def get_priority(grading: Grading) -> tuple[bool, bool, float]:
        time = grading.graded_at or grading.saved_at
        return bool(grading.grade) and grading.is_adjudication, bool(grading.grade), time.timestamp() if time else 0

    return max(gradings, key=get_priority, default=Grading())
