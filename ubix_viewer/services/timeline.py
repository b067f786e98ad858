"""The scans and treatments of each eye of a patient, with their stored measurements. No scan file is read."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property

from ubix_engine.anatomy.measurements import Measurements
from ubix_engine.scan.volume import Laterality
from ubix_viewer.records.scan_history import ScanView
from ubix_viewer.records.scans import Scan
from ubix_viewer.records.treatments import Treatment
from ubix_viewer.services.record_service import RecordService

EYES: tuple[Laterality | None, ...] = ("OD", "OS", None)
# Release 0.5.0 stored a total over the retina that it had not excluded. Below this coverage that total is discarded.
_MIN_LEGACY_COVERAGE = 0.95
_LESION_GROUPS = ("fluid", "drusen", "atrophy")

type ModelVersion = tuple[str, str, str]
"""The fingerprints of the staging and segmentation networks, and the software version."""


@dataclass(frozen=True)
class TimelineEntry:
    """One scan. ``measurements`` include graders' edits, and are ``None`` while it is masked or not yet analyzed."""

    view: ScanView
    measurements: Measurements | None
    is_graded_neovascular: bool

    @property
    def scan(self) -> Scan:
        return self.view.scan

    @property
    def scan_date(self) -> date | None:
        return self.view.scan.acquired

    @property
    def model_version(self) -> ModelVersion | None:
        run = self.view.run
        return (run.model_fingerprint, run.anatomy_fingerprint, run.software_version) if run else None


@dataclass(frozen=True)
class Timeline:
    """The scans and treatments of one eye, oldest first. If ``eye`` is ``None``, the scans of unknown laterality."""

    eye: Laterality | None
    entries: tuple[TimelineEntry, ...] = ()
    treatments: tuple[Treatment, ...] = ()

    @cached_property
    def visits(self) -> dict[date, TimelineEntry]:
        """The most completely measured scan of each date, or the last of several equally complete ones.

        Scans of unknown laterality may be of either eye, so they form no series of visits.
        """
        visits: dict[date, TimelineEntry] = {}
        for entry in self.entries if self.eye else ():
            if entry.scan_date:
                visits[entry.scan_date] = max(entry, visits.get(entry.scan_date, entry), key=_get_completeness)
        return dict(sorted(visits.items()))

    @cached_property
    def scan_ids(self) -> frozenset[str]:
        return frozenset(entry.scan.id for entry in self.entries)

    @cached_property
    def injections(self) -> list[Treatment]:
        return [treatment for treatment in self.treatments if treatment.is_injection]

    def iterate_measured_visits(self) -> Iterator[tuple[date, Measurements, TimelineEntry]]:
        for visit_date, entry in self.visits.items():
            if entry.measurements:
                yield visit_date, entry.measurements, entry

    def list_visits_before(self, scan_date: date | None) -> list[TimelineEntry]:
        return [entry for visit_date, entry in self.visits.items() if scan_date and visit_date < scan_date]

    def find_neovascular_grade(self, as_of: date | None = None) -> TimelineEntry | None:
        """Return the first scan that a person graded neovascular, unless it is dated after ``as_of``."""
        for entry in self.entries if self.eye else ():
            if entry.is_graded_neovascular and not (as_of and entry.scan_date and entry.scan_date > as_of):
                return entry
        return None


def load_timelines(records: RecordService, scan_id: str) -> list[Timeline]:
    """Return :func:`build_timelines` for the patient of ``scan_id``, and record the grader's exposure to each scan."""
    return build_timelines(records.load_patient_views(scan_id), records.list_treatments(scan_id))


def build_timelines(views: Sequence[ScanView], treatments: Sequence[Treatment] = ()) -> list[Timeline]:
    """Split one patient's ``views`` and ``treatments``, both oldest first, into one timeline for each of ``EYES``."""
    return [
        Timeline(
            eye,
            tuple(_create_entry(view) for view in views if view.scan.eye == eye),
            tuple(treatment for treatment in treatments if treatment.eye == eye),
        )
        for eye in EYES
    ]


def _create_entry(view: ScanView) -> TimelineEntry:
    if not (serialized := view.measurements):
        return TimelineEntry(view, None, view.is_graded_neovascular)
    measurements = Measurements.from_json(serialized)
    if "not_assessable" not in serialized and measurements.covered < _MIN_LEGACY_COVERAGE:
        names = tuple(f"{group}.{key}" for group in _LESION_GROUPS for key in serialized[group])
        measurements = Measurements.from_json(
            serialized | {group: {} for group in _LESION_GROUPS} | {"not_assessable": names}
        )
    return TimelineEntry(view, measurements, view.is_graded_neovascular)


def _get_completeness(entry: TimelineEntry) -> tuple[bool, bool, int]:
    if not (measurements := entry.measurements):
        return False, False, 0
    return True, measurements.covered > 0, -len(measurements.not_assessable)
