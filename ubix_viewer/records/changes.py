"""A grader's changes to the record. Each is displayed immediately and written later; writing it is idempotent."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from sqlite3 import Connection
from typing import Any, Self

from ubix_viewer.records import graders, history_store, scan_store, treatments
from ubix_viewer.records.adjudication import GradingComparison
from ubix_viewer.records.gradings import FINDING_NAMES, Exposure, Grader, get_current_time
from ubix_viewer.records.scan_history import ScanHistory
from ubix_viewer.records.scans import Corrections
from ubix_viewer.records.treatments import TreatmentVersion

_MIN_TIME_STEP = timedelta(milliseconds=1)


@dataclass(frozen=True, eq=False)
class GradingChange:
    """New ``values`` for some fields of a grader's :class:`Grading`, made while ``history`` was displayed.

    The other fields keep the values of the latest stored version, so two windows do not overwrite each other's work.
    """

    history: ScanHistory
    grader: Grader
    values: dict[str, Any]
    id: str = field(default_factory=scan_store.generate_key)
    created_at: datetime = field(default_factory=get_current_time)

    @property
    def is_assessment(self) -> bool:
        """Whether the change sets the grade or a finding, which adjudication needs as a separate version."""
        return "grade" in self.values or "findings" in self.values

    def coalesce_with(self, earlier: GradingChange) -> Self | None:
        """Combine two consecutive changes, such as keystrokes in a note, or return ``None`` if that is not allowed."""
        same_grading = (earlier.history.scan, earlier.grader.name) == (self.history.scan, self.grader.name)
        if not same_grading or self.is_assessment or earlier.is_assessment:
            return None
        return replace(self, history=earlier.history, values=earlier.values | self.values)

    def apply_to(self, history: ScanHistory) -> ScanHistory:
        """Append the new version to ``history``, with the grader's exposures at the time of the change."""
        if any(version.id == self.id for version in history.versions):
            return history
        exposures = {
            exposure
            for exposure in Exposure
            if history.has_exposure(self.grader, exposure) or self.history.has_exposure(self.grader, exposure)
        }
        version = replace(
            history.get_grading(self.grader).with_orientation(self.history.scan.corrections.orientation),
            **self.values,
            id=self.id,
            saved_at=order_after(self.created_at, (version.saved_at for version in history.versions)),
            saw_findings=tuple(name for name in FINDING_NAMES if name in exposures),
            is_legacy=False,
        )
        if "grade" in self.values:
            can_adjudicate = GradingComparison.from_versions(history.versions).can_adjudicate(self.grader.name)
            version = replace(
                version,
                neovascular=self.values.get("neovascular"),
                graded_at=self.created_at if version.grade else None,
                saw_model=Exposure.MODEL in exposures,
                saw_grade=Exposure.GRADE in exposures,
                is_adjudication=bool(version.grade) and can_adjudicate,
                caution="",
            )
        return replace(history, versions=(*history.versions, version))

    def write(self, connection: Connection) -> None:
        """Store the change in the transaction of ``connection``."""
        scan = history_store.ensure_scan(connection, self.history)
        graders.register_grader(connection, self.grader)
        [history] = history_store.load_histories(connection, [scan.id])
        history_store.append_grading(connection, scan.id, self.apply_to(history).versions[-1])


@dataclass(frozen=True, eq=False)
class CorrectionChange:
    """New ``corrections`` for a scan. Only the fields that differ from those in ``history`` are changed."""

    history: ScanHistory
    corrections: Corrections

    def apply_to(self, history: ScanHistory) -> ScanHistory:
        """Return ``history`` with the changed corrections."""
        previous_values = vars(self.history.scan.corrections)
        changed = {name: value for name, value in vars(self.corrections).items() if value != previous_values[name]}
        return replace(history, scan=replace(history.scan, corrections=replace(history.scan.corrections, **changed)))

    def write(self, connection: Connection) -> None:
        """Store the change in the transaction of ``connection``."""
        stored = ScanHistory(history_store.ensure_scan(connection, self.history))
        scan_store.upsert_scan(connection, self.apply_to(stored).scan)


@dataclass(frozen=True, eq=False)
class TreatmentChange:
    """A saved or deleted treatment of the patient whose scan has ``history``."""

    history: ScanHistory
    version: TreatmentVersion

    def apply_to(self, history: ScanHistory) -> ScanHistory:
        """Return ``history`` unchanged, because treatments belong to the patient."""
        return history

    def write(self, connection: Connection) -> None:
        """Store the change in the transaction of ``connection``."""
        scan = history_store.ensure_scan(connection, self.history)
        stored_times = (version.saved_at for version in treatments.load_treatment_versions(connection, scan.id))
        version = replace(self.version, saved_at=order_after(self.version.saved_at, stored_times))
        treatments.append_treatment_version(connection, scan.id, version)


type Change = GradingChange | CorrectionChange | TreatmentChange


def order_after(time: datetime, earlier_times: Iterable[datetime | None]) -> datetime:
    """Return ``time``, advanced beyond all ``earlier_times`` if the clock has been set back."""
    return max([time, *(earlier + _MIN_TIME_STEP for earlier in earlier_times if earlier)])
