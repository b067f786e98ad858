"""The comparison of two visits of one patient, shared by the Compare window, ``ubix compare`` and the report."""

from collections.abc import Sequence
from dataclasses import dataclass

from ubix_engine import Analysis, UbixError
from ubix_engine.anatomy.change import Comparison, compare
from ubix_viewer.records.gradings import Grading
from ubix_viewer.records.identity import compute_person_key, get_real_id, have_conflicting_names
from ubix_viewer.records.scan_history import ScanHistory, ScanView
from ubix_viewer.records.scans import Scan


class PatientMismatchError(UbixError):
    """Two scans cannot be compared, as they belong to different patients."""


@dataclass(frozen=True, eq=False)
class Visit:
    """An analyzed scan. ``analysis`` includes manual corrections.

    Only ``view`` may be shown. ``history`` is unmasked, and serves to check the patient's identity.
    """

    analysis: Analysis
    history: ScanHistory
    view: ScanView

    @property
    def grading(self) -> Grading:
        return self.view.grading

    @property
    def scan(self) -> Scan:
        return self.history.scan


@dataclass(frozen=True, eq=False)
class FollowUp:
    """Two visits and their comparison. It applies no masking: neither scan may be masked when it is shown."""

    earlier: Visit
    later: Visit
    comparison: Comparison

    def __post_init__(self) -> None:
        require_same_patient(self.earlier.scan, self.later.scan)

    @property
    def visits(self) -> tuple[Visit, Visit]:
        return self.earlier, self.later


def compare_visits(first: Visit, second: Visit) -> FollowUp:
    """Register two visits in the order of their dates. If that order is unknown, ``first`` is the earlier."""
    earlier, later = (second, first) if is_earlier(second.scan, first.scan) else (first, second)
    return FollowUp(earlier, later, compare(earlier.analysis, later.analysis))


def select_comparison_scans(current: Scan, patient_scans: Sequence[Scan]) -> list[Scan]:
    """Return the baseline, the previous visit and ``current``, of one eye and without duplicates.

    ``patient_scans`` are oldest first. Of several scans on one date the last is used. If ``current`` is the baseline,
    it is paired with the next visit. The result has only ``current`` if there is no other dated visit of its eye.
    """
    if not (current.eye and current.acquired):
        return [current]
    visits = {
        scan.acquired: scan for scan in patient_scans if scan.eye == current.eye and scan.acquired and not scan.error
    }
    earlier_scans = [scan for visit_date, scan in visits.items() if visit_date < current.acquired]
    if earlier_scans:
        return [*earlier_scans[:1], *earlier_scans[1:][-1:], current]
    return [current, *[scan for visit_date, scan in visits.items() if visit_date > current.acquired][:1]]


def is_earlier(first: Scan, second: Scan) -> bool:
    """Return whether ``first`` is known to have been acquired before ``second``."""
    if not (first.acquired and second.acquired):
        return False
    if first.acquired == second.acquired and first.acquired_time and second.acquired_time:
        return first.acquired_time < second.acquired_time
    return first.acquired < second.acquired


def require_same_patient(first: Scan, second: Scan) -> None:
    """Raise :class:`PatientMismatchError` if the identities conflict and the user has not joined the patients."""
    if first.patient_key != second.patient_key and (conflict := _find_identity_conflict(first, second)):
        raise PatientMismatchError(
            f"These scans are of two patients: {conflict}. If they are of one patient, join them on the patient page."
        )


def is_confirmed_same_patient(first: Scan, second: Scan) -> bool:
    """Return whether two scans without conflicting identities are also positively identified as one patient's."""
    return first.patient_key == second.patient_key or _has_same_person_key(first, second)


def _find_identity_conflict(first: Scan, second: Scan) -> str:
    first_id, second_id = get_real_id(first.patient), get_real_id(second.patient)
    if first_id and second_id and first_id != second_id:
        return "their IDs differ"
    if first.patient.born and second.patient.born and first.patient.born != second.patient.born:
        return "their birth dates differ"
    if have_conflicting_names(first.patient, second.patient):
        return "their names differ"
    are_both_recorded = first.patient_key != first.id and second.patient_key != second.id
    return "they were separated manually" if are_both_recorded and _has_same_person_key(first, second) else ""


def _has_same_person_key(first: Scan, second: Scan) -> bool:
    person_key = compute_person_key(first.patient)
    return person_key is not None and person_key == compute_person_key(second.patient)
