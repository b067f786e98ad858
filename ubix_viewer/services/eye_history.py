"""The history of one eye as of one scan: previous visit, treatments, last note, fellow eye and known MNV."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property

from ubix_viewer.records.scans import Scan
from ubix_viewer.records.treatments import Treatment
from ubix_viewer.services.record_service import RecordService
from ubix_viewer.services.timeline import Timeline, TimelineEntry, load_timelines


@dataclass(frozen=True)
class VisitNote:
    """A grader's note on the scan of ``scan_date``."""

    scan_date: date | None
    grader: str
    text: str


@dataclass(frozen=True)
class EyeHistory:
    """The history of the eye of ``scan``. It includes nothing that is dated after that scan.

    Attributes
    ----------
    timeline, fellow_timeline
        The complete timelines of this eye and of the other one.
    """

    scan: Scan
    timeline: Timeline
    fellow_timeline: Timeline

    @cached_property
    def previous(self) -> TimelineEntry | None:
        """The last visit before the date of ``scan``."""
        return next(reversed(self.timeline.list_visits_before(self.scan.acquired)), None)

    @cached_property
    def fellow_eye(self) -> TimelineEntry | None:
        """The last visit of the other eye, up to and including the date of ``scan``."""
        visits = reversed(self.fellow_timeline.visits.items())
        return next((entry for visit_date, entry in visits if not self._is_after_scan(visit_date)), None)

    @cached_property
    def prior_injections(self) -> list[Treatment]:
        """The injections before the date of ``scan``. An injection on that date follows the scan."""
        scan_date = self.scan.acquired
        return [injection for injection in self.timeline.injections if scan_date and injection.day < scan_date]

    @cached_property
    def same_day_treatments(self) -> list[Treatment]:
        return [treatment for treatment in self.timeline.treatments if treatment.day == self.scan.acquired]

    @cached_property
    def acuity_records(self) -> list[Treatment]:
        """One treatment with an acuity for each date up to that of ``scan``, oldest first."""
        treatments = self.timeline.treatments
        return list(
            {each.day: each for each in treatments if each.acuity and not self._is_after_scan(each.day)}.values()
        )

    @cached_property
    def last_note(self) -> VisitNote | None:
        """The most recent note on an earlier scan of this eye. The current grader's takes precedence on one scan."""
        scan_date = self.scan.acquired
        for entry in reversed(self.timeline.entries):
            if scan_date and entry.scan_date and entry.scan_date < scan_date:
                for grading in (entry.view.grading, *entry.view.other_gradings):
                    if note := grading.note.strip():
                        return VisitNote(entry.scan_date, grading.grader, note)
        return None

    @cached_property
    def known_mnv(self) -> TimelineEntry | None:
        """The first scan of this eye that a person graded neovascular, unless it is dated after ``scan``."""
        return self.timeline.find_neovascular_grade(self.scan.acquired)

    @cached_property
    def has_prior_mnv_grade(self) -> bool:
        """Whether :attr:`known_mnv` is established by a scan other than ``scan``."""
        return self.known_mnv is not None and self.known_mnv.scan.id != self.scan.id

    @cached_property
    def fellow_known_mnv(self) -> TimelineEntry | None:
        return self.fellow_timeline.find_neovascular_grade(self.scan.acquired)

    def _is_after_scan(self, other_date: date) -> bool:
        return bool(self.scan.acquired and other_date > self.scan.acquired)


def load_eye_history(records: RecordService, scan: Scan) -> EyeHistory | None:
    """Load the history of the eye of ``scan`` from the record, and record the grader's exposure to it.

    Returns ``None`` if the eye is unknown, or while ``scan`` is masked for the current grader.
    """
    if scan.eye is None or _is_masked(records, scan):
        return None
    return build_eye_history(scan, load_timelines(records, scan.id))


def build_eye_history(scan: Scan, timelines: Sequence[Timeline]) -> EyeHistory | None:
    """Select the history of ``scan`` from its patient's ``timelines``; ``None`` if its eye is unknown."""
    right, left, _ = timelines
    if scan.eye is None:
        return None
    return EyeHistory(scan, right, left) if scan.eye == "OD" else EyeHistory(scan, left, right)


def _is_masked(records: RecordService, scan: Scan) -> bool:
    """A scan that is not on record has no grade, so it is masked for every masked grader."""
    histories = records.load_histories([scan.id])
    return records.policy.is_masked(histories[0]) if histories else records.grader.blinded
