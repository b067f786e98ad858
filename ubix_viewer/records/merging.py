"""Copying a record, and merging another record into it. A merge only adds rows, so it is idempotent."""

import sqlite3
from collections import Counter
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from ubix_engine import UbixError
from ubix_engine.atomic_write import replace_atomically
from ubix_viewer.records import erasure, graders, history_store, patients, scan_store, treatments
from ubix_viewer.records.connection import open_connection
from ubix_viewer.records.database import RecordDatabase
from ubix_viewer.records.gradings import Grader
from ubix_viewer.records.merge_source import MergeEntry, MergeSource
from ubix_viewer.records.scan_history import ScanHistory
from ubix_viewer.records.scan_matching import find_stored_scan
from ubix_viewer.records.scans import Scan
from ubix_viewer.records.schema import LEGACY_ONLY


@dataclass(frozen=True)
class MergeSummary:
    """The effect of a merge.

    Attributes
    ----------
    new_version_count, known_version_count
        The numbers of grading versions that were added, and that were already stored.
    conflict_count
        The number of scans whose corrections differ between the records. This record's corrections are kept.
    erased_scan_count
        The number of scans that were skipped because their patient has been erased from this record.
    is_source_corrupt
        Whether only the recoverable rows of the source were merged.
    new_treatment_count
        The number of treatment versions that were added.
    """

    new_version_count: int = 0
    new_scan_count: int = 0
    known_version_count: int = 0
    conflict_count: int = 0
    erased_scan_count: int = 0
    is_source_corrupt: bool = False
    new_treatment_count: int = 0


def copy_record(database: RecordDatabase, output_path: Path) -> None:
    """Write a consistent copy of the record as one file with mode 0600, even while the record is in use."""
    with database.begin_read() as connection, replace_atomically(output_path) as temporary_path:
        temporary_path.touch(0o600)
        try:
            with closing(open_connection(temporary_path)) as copy:
                connection.backup(copy)
                copy.execute("PRAGMA journal_mode = DELETE")  # a write-ahead log does not work on a network share
        except sqlite3.Error as error:
            raise UbixError(f"Could not write {output_path}: {error}.") from error


def merge_record(database: RecordDatabase, source_path: Path) -> MergeSummary:
    """Add the gradings and treatments of the record at ``source_path``, which can have any format and is unchanged."""
    source = MergeSource(source_path, source_path.resolve() in map(Path.resolve, database.quarantined_paths))
    counts: Counter[str] = Counter()
    joiner = _PatientJoiner()
    for entries in source.iter_batches():
        with database.begin_write() as connection:
            for entry in entries:
                is_new = not find_stored_scan(connection, entry.history.scan, ignore_location=True)
                if is_new and erasure.is_any_erased(connection, entry.patient_scan_ids):
                    counts["erased_scan_count"] += 1
                    continue
                scan = _merge_scan(connection, entry, is_new)
                joiner.join_scan(connection, entry.history.scan.patient_key, scan.id, is_new)
                counts.update(_merge_history(connection, scan, entry, source.is_own_record), new_scan_count=is_new)
                for version in entry.treatment_versions:
                    counts["new_treatment_count"] += treatments.append_treatment_version(connection, scan.id, version)
    return MergeSummary(**counts, is_source_corrupt=source.is_corrupt)


class _PatientJoiner:
    """Joins each new scan to the patient that it has in the source. Stored scans that are separate stay separate."""

    def __init__(self) -> None:
        self._first_scan_ids: dict[str, str] = {}
        self._patients_with_stored_scan: set[str] = set()

    def join_scan(self, connection: sqlite3.Connection, source_patient_key: str, scan_id: str, is_new: bool) -> None:
        """Join ``scan_id`` to the first merged scan that has ``source_patient_key`` in the source."""
        first_scan_id = self._first_scan_ids.setdefault(source_patient_key, scan_id)
        if is_new or source_patient_key not in self._patients_with_stored_scan:
            scan_store.join_patients(connection, first_scan_id, scan_id)
        if not is_new:
            self._patients_with_stored_scan.add(source_patient_key)


def _merge_scan(connection: sqlite3.Connection, entry: MergeEntry, is_new: bool) -> Scan:
    scan = history_store.ensure_scan(connection, ScanHistory(entry.history.scan), ignore_location=True)
    if is_new:
        parameters = (LEGACY_ONLY if entry.is_legacy_only else 0, entry.is_inherited, scan.id)
        connection.execute("UPDATE scan SET listed = ?, inherited = ? WHERE id = ?", parameters)
        if entry.is_isolated:
            patients.isolate_scan(connection, scan.id)
    return scan


def _merge_history(connection: sqlite3.Connection, scan: Scan, entry: MergeEntry, is_own_record: bool) -> Counter[str]:
    [local], remote = history_store.load_histories(connection, [scan.id]), entry.history

    def get_local_name(grader_name: str) -> str:
        return graders.register_grader(connection, entry.graders.get(grader_name, Grader(grader_name))).name

    known_ids = {version.id for version in local.versions}
    new_versions = [version for version in remote.versions if version.id not in known_ids]
    for version in new_versions:
        history_store.append_grading(connection, scan.id, replace(version, grader=get_local_name(version.grader)))
    exposures = [(get_local_name(name), exposure) for name, exposure in remote.exposures if name or is_own_record]
    history_store.add_exposures(connection, scan.id, exposures)
    for run in remote.runs:
        history_store.add_run(connection, scan.id, run, entry.outputs[run.id], in_use=not local.runs)
    has_conflict = False
    if new_versions:
        corrections = scan.corrections.fill_missing(remote.scan.corrections, allow_reorientation=not local.versions)
        scan_store.upsert_scan(connection, replace(scan, corrections=corrections))
        has_conflict = corrections != remote.scan.corrections.fill_missing(corrections, allow_reorientation=False)
    return Counter(
        new_version_count=len(new_versions),
        known_version_count=len(remote.versions) - len(new_versions),
        conflict_count=has_conflict,
    )
