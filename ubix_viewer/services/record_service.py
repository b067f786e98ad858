"""The record as the current grader may see and change it. Every window, command and export goes through this module."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from ubix_engine import UbixError
from ubix_engine.scan.volume import Laterality
from ubix_viewer.records import erasure, graders, patients, scan_store, worklist
from ubix_viewer.records.changes import TreatmentChange
from ubix_viewer.records.database import RecordDatabase
from ubix_viewer.records.erasure import ErasureResult, LegacyReview
from ubix_viewer.records.masking import MaskedError
from ubix_viewer.records.scan_history import ScanHistory, ScanView
from ubix_viewer.records.scans import Scan
from ubix_viewer.records.treatments import Treatment, TreatmentVersion
from ubix_viewer.records.worklist import WorklistEntry, WorklistQuery
from ubix_viewer.services.grading_service import GradingService
from ubix_viewer.services.patient_erasure import claim_legacy_reviews


class RecordService(GradingService):
    """Extends the operations on one scan to the worklist, patients and treatments. A process has one instance."""

    # The worklist

    def has_worklist(self) -> bool:
        """Return whether any scan is listed."""
        with self.database.begin_read() as connection:
            return worklist.has_listed_scans(connection)

    def list_worklist_entries(self, query: WorklistQuery) -> list[WorklistEntry]:
        """See :func:`worklist.list_entries`. Call :meth:`load_views` only for the entries that are displayed."""
        with self.database.begin_read() as connection:
            return worklist.list_entries(connection, self.policy, query)

    def search_scans(self, query: WorklistQuery) -> list[str]:
        """Return the scan IDs of :meth:`list_worklist_entries`."""
        return [entry.scan_id for entry in self.list_worklist_entries(query)]

    def load_thumbnail(self, scan_id: str) -> bytes | None:
        """Return the central B-scan as a small JPEG, or ``None`` if the scan has not been analyzed."""
        with self.database.begin_read() as connection:
            return worklist.load_thumbnail(connection, scan_id)

    def remove_from_worklist(self, scan_ids: Sequence[str]) -> None:
        """Remove the scans from the worklist only. They and their gradings stay in the record."""
        self.queue_write(partial(worklist.set_listed, scan_ids=scan_ids, listed=False))

    # Patients, each identified by the ID of one of their scans

    def list_patient_scan_ids(self, scan_id: str) -> list[str]:
        """See :meth:`RecordRepository.list_patient_scan_ids`."""
        return self.repository.list_patient_scan_ids(scan_id)

    def load_patient_views(self, scan_id: str) -> list[ScanView]:
        """Load and disclose the patient's stored scans, of both eyes, oldest first."""
        return self.load_views(self.list_patient_scan_ids(scan_id))

    def find_known_mnv_scan_ids(self, scan_ids: Sequence[str]) -> set[str]:
        """Return those of ``scan_ids`` whose eye has a visible neovascular grade on that date or earlier."""
        known_ids, scans = set(), [history.scan for history in self.load_histories(scan_ids)]
        for scan in {scan.patient_key: scan for scan in scans}.values():
            histories = self.load_histories(self.list_patient_scan_ids(scan.id))
            neovascular = [history for history in histories if self.policy.apply(history).is_graded_neovascular]
            for view in self.disclose_all(neovascular):
                known_ids |= {history.scan.id for history in histories if view.scan.is_same_eye_up_to(history.scan)}
        return known_ids.intersection(scan_ids)

    def find_patient_scans(self, code: str) -> list[Scan]:
        """Return all scans of the patient who has a scan with the case ``code``, starting with that scan."""
        with self.database.begin_read() as connection:
            scan_id = patients.find_scan_by_code(connection, code).id
            scans = patients.load_patient_scans(connection, scan_id)
        return [self.policy.redact_scan(scan) for scan in sorted(scans, key=lambda scan: scan.id != scan_id)]

    def join_patients(self, scan_id: str, other_id: str) -> None:
        """See :func:`scan_store.join_patients`."""
        self.queue_write(partial(scan_store.join_patients, scan_id=scan_id, other_id=other_id), scan_id)

    def separate_scan(self, scan_id: str) -> None:
        """See :func:`patients.separate_scan`."""
        self.queue_write(partial(patients.separate_scan, scan_id=scan_id), scan_id)

    def find_linkable_scans(self, history: ScanHistory) -> list[Scan]:
        """See :func:`patients.find_linkable_scans`. There are none while names are hidden."""
        with self.database.begin_read() as connection:
            return patients.find_linkable_scans(connection, history.scan) if self.policy.shows_identity else []

    def link_copy(self, copy_id: str, original_id: str) -> None:
        """See :func:`patients.link_copy`. This blocks until the link is saved; reopen the copy afterwards."""
        self.write_queue.flush()
        with self.database.begin_write() as connection:
            patients.link_copy(connection, copy_id, original_id)

    def erase_patient(self, scan_id: str) -> ErasureResult:
        """Erase the patient irrecoverably, and block until done. Close their scans first, or a change restores them."""
        self.write_queue.flush()
        claim_legacy_reviews(self.repository, scan_id)
        self.repository.discard_scans(self.list_patient_scan_ids(scan_id))
        result = erasure.erase_patient(self.database, scan_id)
        return replace(
            result,
            scans=tuple(map(self.policy.redact_scan, result.scans)),
            remaining_scans=tuple(map(self.policy.redact_scan, result.remaining_scans)),
        )

    def list_legacy_reviews(self) -> tuple[LegacyReview, ...]:
        """Return the reviews of format 1 that belong to no patient."""
        with self.database.begin_read() as connection:
            return erasure.list_legacy_reviews(connection)

    def erase_legacy_reviews(self, scan_ids: Iterable[str]) -> int:
        """See :func:`erasure.erase_legacy_reviews`. This blocks until done."""
        self.write_queue.flush()
        return erasure.erase_legacy_reviews(self.database, scan_ids)

    # Treatments

    def list_treatments(self, scan_id: str, eye: Laterality | None = None) -> list[Treatment]:
        """Return the patient's treatments of ``eye`` or of both eyes, oldest first; none for a blinded grader."""
        treatments = self.repository.list_treatments(scan_id) if self.policy.shows_treatments else []
        return [treatment for treatment in treatments if eye in (None, treatment.eye)]

    def save_treatment(self, scan_id: str, treatment: Treatment) -> None:
        """Add ``treatment``, or replace the one with an equal key. Raise :class:`UbixError` if it is invalid."""
        treatment.validate()
        self._queue_treatment(scan_id, treatment, is_deleted=False)

    def delete_treatment(self, scan_id: str, treatment: Treatment) -> None:
        """Delete the patient's treatment with the key of ``treatment``."""
        self._queue_treatment(scan_id, treatment, is_deleted=True)

    def require_treatment_access(self) -> None:
        """Raise :class:`MaskedError` if treatments are hidden from the grader."""
        if not self.policy.shows_treatments:
            raise MaskedError("Treatments and acuity are hidden from a blinded grader.")

    def _queue_treatment(self, scan_id: str, treatment: Treatment, is_deleted: bool) -> None:
        self.require_treatment_access()
        if not (history := self.repository.get_history(scan_id)):
            raise UbixError("The scan is no longer on record.")
        version_id = scan_store.generate_key()
        version = TreatmentVersion(id=version_id, treatment=treatment, grader=self.grader.name, is_deleted=is_deleted)
        self.repository.queue_change(TreatmentChange(history, version))


@contextmanager
def open_records(grader_name: str | None = None, writable: bool = False) -> Iterator[RecordService]:
    """Open the record for a command, as the stored grader ``grader_name`` or, if it is ``None``, unattributed.

    The record is read-only unless it is ``writable`` or a grader's exposures must be stored. After the block, check
    :attr:`RecordService.exposure_error`.
    """
    database = RecordDatabase(read_only=not writable and grader_name is None)
    records = RecordService(database, is_unattributed=grader_name is None)
    try:
        if grader_name is not None:
            with database.begin_read() as connection:  # without the record, the grader's masking options are unknown
                known_graders = graders.list_graders(connection)
            records.grader = graders.resolve_grader(grader_name, known_graders)
            if records.grader not in known_graders:
                names = ", ".join(grader.name for grader in known_graders if grader.name) or "none"
                raise UbixError(f"There is no grader '{grader_name}' on record. The graders are: {names}.")
        yield records
    finally:
        records.close()
