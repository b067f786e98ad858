"""Unmasked access to stored scans, combined with the changes that are still in the write queue."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from sqlite3 import Connection

from ubix_engine import Volume
from ubix_engine.io import Series
from ubix_engine.io.legacy_digests import LegacyDecoding, iterate_legacy_decodings
from ubix_engine.scan.volume import Patient
from ubix_viewer.records import history_store, migration_v1, patients, scan_store, treatments
from ubix_viewer.records.changes import Change, TreatmentChange
from ubix_viewer.records.database import RecordDatabase, RecordError
from ubix_viewer.records.exposure_log import ExposureLog
from ubix_viewer.records.gradings import Exposure
from ubix_viewer.records.identity import fill_missing_identity, is_same_identity
from ubix_viewer.records.legacy_scans import find_legacy_history
from ubix_viewer.records.scan_history import ScanHistory
from ubix_viewer.records.scan_matching import find_stored_scan, merge_scan_metadata
from ubix_viewer.records.scans import Scan
from ubix_viewer.records.schema import LEGACY_ONLY
from ubix_viewer.records.treatments import Treatment
from ubix_viewer.services.write_queue import WriteQueue, WriteRequest

_MAX_NEW_HISTORIES = 64


class RecordRepository:
    """Reads and writes histories for no particular grader. Only :class:`RecordService` may display what it returns.

    A write returns immediately and is visible to later reads. A read raises :class:`RecordError` if the record is
    unavailable, unless its docstring says otherwise.

    Attributes
    ----------
    exposure_log_error
        The message of the last failure to log an exposure; otherwise empty.
    """

    def __init__(self, database: RecordDatabase) -> None:
        self.database = database
        self.write_queue = WriteQueue(database)
        self.exposure_log_error = ""
        self._exposure_log = ExposureLog(database.exposure_log_path)
        self._exposures_by_digest: defaultdict[str, frozenset[tuple[str, Exposure]]] = defaultdict(frozenset)
        self._new_histories: dict[str, ScanHistory] = {}  # of recently opened scans that were not stored
        self._legacy_claims: dict[str, Patient] = {}

    def queue_write(self, write: Callable[[Connection], object], scan_id: str = "", expendable: bool = False) -> None:
        """Queue ``write`` as one transaction, unless the record is read-only. See :class:`WriteRequest`."""
        if not self.database.read_only:
            self.write_queue.enqueue(WriteRequest(write, scan_id, expendable=expendable))

    def queue_change(self, change: Change) -> ScanHistory:
        """Queue ``change``, and return its history with the change applied."""
        self.write_queue.enqueue(WriteRequest(change.write, change.history.scan.id, change))
        return change.apply_to(change.history)

    def find_history(self, scan: Scan, legacy_decodings: Iterable[LegacyDecoding] = ()) -> ScanHistory:
        """Return the history of a decoded file: the stored one, one inherited from an earlier release, or a new one."""
        unsaved_changes = self.write_queue.unsaved_changes
        with self.database.begin_read() as connection:
            stored = find_stored_scan(connection, scan)
            if stored and (stored.source or self._claim_legacy_scan(stored.id, scan.stated_patient)):
                history = _load_merged_history(connection, stored, scan)
            else:
                history = self._create_history(connection, scan, legacy_decodings)
        if not (stored and stored.source):
            self._new_histories = dict([*self._new_histories.items(), (history.scan.id, history)][-_MAX_NEW_HISTORIES:])
        return self.apply_unsaved_changes(history, unsaved_changes)

    def find_volume_history(self, series: Series, volume: Volume) -> ScanHistory:
        """Like :meth:`find_history`, for the uncorrected ``volume`` that was loaded from ``series``."""
        decodings = iterate_legacy_decodings(series, volume, include_v0_4=self.has_legacy_reviews())
        return self.find_history(Scan.from_volume(volume), decodings)

    def has_legacy_reviews(self) -> bool:
        """Return whether any review of format 1 is stored."""
        with self.database.begin_read() as connection:
            return migration_v1.has_legacy_reviews(connection)

    def refresh_history(self, history: ScanHistory) -> ScanHistory:
        """Reload ``history`` with other processes' changes. If the record is unavailable, keep its content."""
        unsaved_changes = self.write_queue.unsaved_changes
        with suppress(RecordError), self.database.begin_read() as connection:
            if stored := find_stored_scan(connection, history.scan):
                history = _load_merged_history(connection, stored, history.scan)
        return self.apply_unsaved_changes(history, unsaved_changes)

    def load_histories(self, scan_ids: Sequence[str]) -> list[ScanHistory]:
        """Return the history of each stored scan in ``scan_ids``, in that order."""
        unsaved_changes = self.write_queue.unsaved_changes
        with self.database.begin_read() as connection:
            histories = history_store.load_histories(connection, scan_ids)
        return [self.apply_unsaved_changes(history, unsaved_changes) for history in histories]

    def get_history(self, scan_id: str) -> ScanHistory | None:
        """Return the history of a stored scan, or of one that was recently opened and may not be stored yet."""
        return next(iter(self.load_histories([scan_id])), None) or self._new_histories.get(scan_id)

    def apply_unsaved_changes(self, history: ScanHistory, unsaved_changes: Iterable[Change]) -> ScanHistory:
        """Apply ``unsaved_changes`` and this process's exposures to ``history``.

        Get ``unsaved_changes`` before loading ``history``; a change that is saved in between would be in neither.
        """
        for change in unsaved_changes:
            if change.history.scan.id == history.scan.id:
                history = change.apply_to(history)
        return replace(history, exposures=history.exposures | self._exposures_by_digest.get(history.scan.digest, set()))

    def list_patient_scan_ids(self, scan_id: str) -> list[str]:
        """Return the stored scans of the patient of ``scan_id``, oldest first. That scan need not be stored itself."""
        with self.database.begin_read() as connection:
            return self._list_patient_scan_ids(connection, scan_id)

    def list_treatments(self, scan_id: str) -> list[Treatment]:
        """Return the treatments of the patient of ``scan_id``, oldest first."""
        unsaved_changes = self.write_queue.unsaved_changes
        with self.database.begin_read() as connection:
            scan_ids = self._list_patient_scan_ids(connection, scan_id)
            stored_id = scan_ids[0] if scan_ids else scan_id
            versions = treatments.load_treatment_versions(connection, stored_id)
            scans = patients.load_patient_scans(connection, stored_id)
        versions += [
            change.version
            for change in unsaved_changes
            if isinstance(change, TreatmentChange) and change.history.scan.id in (scan_id, *scan_ids)
        ]
        return treatments.select_current_treatments(versions, scans)

    def record_exposures(self, grader_name: str | None, shown: Iterable[tuple[ScanHistory, set[Exposure]]]) -> None:
        """Record exposures of ``grader_name``, in one transaction.

        They go to the exposure log, and so count for all graders, if the name is ``None`` or the record is read-only.
        """
        shown = [(history, exposures) for history, exposures in shown if history.scan.digest]
        if grader_name is None or self.database.read_only:
            try:
                self._exposure_log.append_exposures(
                    (history.scan.digest, exposure) for history, exposures in shown for exposure in exposures
                )
            except RecordError as error:
                self.exposure_log_error = str(error)
            return
        new_exposures = []
        for history, exposures in shown:
            known = history.exposures | self._exposures_by_digest[history.scan.digest]
            if pairs := {(grader_name, exposure) for exposure in exposures} - known:
                self._exposures_by_digest[history.scan.digest] |= pairs
                new_exposures.append((history, pairs))
        if new_exposures:
            scan_id = new_exposures[0][0].scan.id if len(new_exposures) == 1 else ""
            self.queue_write(partial(self._write_exposures, new_exposures=new_exposures), scan_id)

    def with_all_exposures(self, history: ScanHistory) -> ScanHistory:
        """Add this process's exposures and the logged ones to ``history``. An unreadable log counts as exposure."""
        try:
            logged = self._exposure_log.read_exposures(history.scan.digest)
        except RecordError:
            logged = set(Exposure)
        history = self.apply_unsaved_changes(history, ())
        return replace(history, exposures=history.exposures | {("", exposure) for exposure in logged})

    def discard_scans(self, scan_ids: Sequence[str]) -> None:
        """Drop the queued writes and cached histories of scans that are about to be deleted."""
        self.write_queue.discard_scans(set(scan_ids))
        self._exposures_by_digest.clear()  # so that they are stored again if a scan is reopened
        self._new_histories = {key: history for key, history in self._new_histories.items() if key not in scan_ids}

    def _create_history(self, connection: Connection, scan: Scan, decodings: Iterable[LegacyDecoding]) -> ScanHistory:
        scan = replace(scan, id=scan_store.allocate_scan_id(connection, scan.id))
        keys = scan_store.find_patient_keys(connection, scan)
        scan = replace(scan, patient_key=keys.patient if keys else scan.id)
        history = find_legacy_history(connection, scan, decodings)
        if history and self._claim_legacy_scan(history.legacy_scan_id, scan.stated_patient):
            return history
        return ScanHistory(
            scan, exposures=frozenset(history_store.load_exposures(connection, [scan.digest])[scan.digest])
        )

    def _claim_legacy_scan(self, scan_id: str, patient: Patient) -> bool:
        """Assign a legacy scan to one patient only, even while the record cannot store the assignment."""
        owner = self._legacy_claims.get(scan_id, patient)
        if is_owner := is_same_identity(owner, patient):
            self._legacy_claims[scan_id] = fill_missing_identity(owner, patient)
        return is_owner

    def _list_patient_scan_ids(self, connection: Connection, scan_id: str) -> list[str]:
        scans = scan_store.select_scans(connection, f"id = ? AND listed != {LEGACY_ONLY}", scan_id)
        if scans:
            return patients.list_patient_scan_ids(connection, scans[0].patient_key)
        history = self._new_histories.get(scan_id)
        keys = scan_store.find_patient_keys(connection, history.scan) if history else None
        return patients.list_patient_scan_ids(connection, keys.patient) if keys else []

    def _write_exposures(
        self, connection: Connection, new_exposures: Iterable[tuple[ScanHistory, set[tuple[str, Exposure]]]]
    ) -> None:
        for history, pairs in new_exposures:
            new_history = self._new_histories.get(history.scan.id)
            scan = history_store.ensure_scan(connection, new_history) if new_history else history.scan
            history_store.add_exposures(connection, scan.id, pairs)


def _load_merged_history(connection: Connection, stored: Scan, opened: Scan) -> ScanHistory:
    [history] = history_store.load_histories(connection, [stored.id])
    return replace(history, scan=merge_scan_metadata(stored, opened))
