"""Irrecoverable erasure of a patient from the record, its backup, its quarantined files and the PACS cache."""

import json
import mmap
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from sqlite3 import Connection

from ubix_engine import UbixError
from ubix_engine.atomic_write import replace_atomically
from ubix_engine.scan.volume import Patient
from ubix_engine.text import fold_text
from ubix_viewer.records import history_store, migration_v1, pacs_cache, patients
from ubix_viewer.records.connection import SIDECAR_SUFFIXES
from ubix_viewer.records.database import RecordDatabase
from ubix_viewer.records.identity import (
    compute_person_key,
    get_name_parts,
    get_real_id,
    hash_values,
    have_conflicting_identities,
    is_anonymous,
)
from ubix_viewer.records.recovery import recover_record
from ubix_viewer.records.scan_history import ScanHistory
from ubix_viewer.records.scan_matching import is_unattributed_review
from ubix_viewer.records.scan_store import IN_JSON_ARRAY, select_scans, to_search_text
from ubix_viewer.records.scans import Scan
from ubix_viewer.records.schema import LEGACY_ONLY

_MIN_DISTINCTIVE_ID_LENGTH = 6  # a shorter number in a note can be a thickness or a year


@dataclass(frozen=True)
class LegacyReview:
    """A review of format 1 that belongs to no patient yet.

    ``may_name_patient`` says whether its note contains a part of the erased patient's name, or the ID.
    """

    scan_id: str
    code: str
    grader: str
    graded_at: datetime | None
    may_name_patient: bool = False


@dataclass(frozen=True)
class ErasureResult:
    """The erased ``scans``, and what may still refer to the patient.

    Attributes
    ----------
    remaining_scans
        Scans that were not joined to the patient, but have the same ID, name or pixels.
    quarantined_paths
        Corrupt records from which the patient could not be erased.
    legacy_reviews
        All unattributed reviews, those that may name the patient first.
    """

    scans: tuple[Scan, ...]
    remaining_scans: tuple[Scan, ...] = ()
    quarantined_paths: tuple[Path, ...] = ()
    legacy_reviews: tuple[LegacyReview, ...] = ()


def erase_patient(database: RecordDatabase, scan_id: str) -> ErasureResult:
    """Erase the patient of ``scan_id``, and the unattributed reviews whose note has the full name or the ID."""
    with database.begin_write() as connection:
        scans = patients.load_patient_scans(connection, scan_id)
        identities = {scan.patient for scan in scans if not is_anonymous(scan.patient)}
        named_reviews = [
            history.scan
            for history in _load_unattributed_reviews(connection)
            if any(_is_named_in_note(patient, history) for patient in identities)
        ]
        _delete_scans(database, connection, [*scans, *named_reviews])
        cached_scans = select_scans(connection, "instr(facts, ?)", pacs_cache.get_cache_root().name)
        pacs_cache.erase_cached_studies(scans, cached_scans)
        remaining_scans = _find_related_scans(connection, scans, identities)
        legacy_reviews = list_legacy_reviews(connection, identities)
    quarantined_paths = _purge_files(database, [*scans, *named_reviews])
    return ErasureResult(tuple(scans), remaining_scans, quarantined_paths, legacy_reviews)


def erase_legacy_reviews(database: RecordDatabase, scan_ids: Iterable[str]) -> int:
    """Erase those of ``scan_ids`` that are still unattributed reviews, and return their number."""
    requested_ids = set(scan_ids)
    with database.begin_write() as connection:
        scans = [history.scan for history in _load_unattributed_reviews(connection) if history.scan.id in requested_ids]
        _delete_scans(database, connection, scans)
    _purge_files(database, scans)
    return len(scans)


def list_legacy_reviews(connection: Connection, identities: Iterable[Patient] = ()) -> tuple[LegacyReview, ...]:
    """Return the unattributed reviews, starting with those whose note may name one of ``identities``."""
    terms = {term for patient in identities for term in (*get_name_parts(patient), get_real_id(patient))}
    reviews = (
        LegacyReview(
            history.scan.id,
            history.scan.code,
            history.final_grading.grader_label,
            history.final_grading.graded_at,
            may_name_patient=any(_note_contains(history, term) for term in terms if len(term) > 1),
        )
        for history in _load_unattributed_reviews(connection)
    )
    return tuple(sorted(reviews, key=lambda review: not review.may_name_patient))


def is_any_erased(connection: Connection, scan_ids: Iterable[str]) -> bool:
    """Return whether one of ``scan_ids``, which may come from another record, has a tombstone."""
    tombstones = json.dumps([_compute_tombstone(scan_id) for scan_id in scan_ids])
    return bool(connection.execute(f"SELECT 1 FROM erased WHERE mark {IN_JSON_ARRAY}", (tombstones,)).fetchone())


def _load_unattributed_reviews(connection: Connection) -> list[ScanHistory]:
    """An anonymous successor leaves the review anonymous, so it is recognized by the shared patient key."""
    condition = f"""listed = {LEGACY_ONLY}
        AND NOT EXISTS (SELECT 1 FROM scan AS other WHERE other.patient = scan.patient AND other.id != scan.id)"""
    scan_ids = [scan.id for scan in select_scans(connection, condition) if is_unattributed_review(scan)]
    return history_store.load_histories(connection, scan_ids)


def _is_named_in_note(patient: Patient, history: ScanHistory) -> bool:
    name_parts, patient_id = get_name_parts(patient), get_real_id(patient)
    if len(patient_id) >= _MIN_DISTINCTIVE_ID_LENGTH and _note_contains(history, patient_id):
        return True
    return len(name_parts) >= 2 and all(_note_contains(history, part) for part in name_parts)


def _note_contains(history: ScanHistory, word: str) -> bool:
    return any(re.search(rf"(?<!\w){re.escape(word)}(?!\w)", fold_text(version.note)) for version in history.versions)


def _find_related_scans(connection: Connection, scans: Sequence[Scan], identities: set[Patient]) -> tuple[Scan, ...]:
    digests = json.dumps([scan.digest for scan in scans if scan.digest])
    related = [scan for patient in identities for scan in patients.find_namesakes(connection, patient)]
    related += select_scans(connection, f"digest {IN_JSON_ARRAY}", digests)
    return tuple({scan.id: scan for scan in related}.values())


def _delete_scans(database: RecordDatabase, connection: Connection, scans: Sequence[Scan]) -> None:
    _delete_rows(connection, [scan.id for scan in scans])
    tombstones = [(_compute_tombstone(scan_id),) for scan_id in _iter_equivalent_ids(scans)]
    connection.executemany("INSERT OR IGNORE INTO erased VALUES (?)", tombstones)
    migration_v1.erase_from_backup(database.format1_backup_path, [scan.digest for scan in scans])


def _delete_rows(connection: Connection, scan_ids: Sequence[str]) -> None:
    connection.execute(f"DELETE FROM scan WHERE id {IN_JSON_ARRAY}", (json.dumps(scan_ids),))
    connection.execute("DELETE FROM treatment WHERE origin NOT IN (SELECT origin FROM scan)")


def _purge_files(database: RecordDatabase, scans: Sequence[Scan]) -> tuple[Path, ...]:
    """Remove the remaining traces of ``scans``, and return the quarantined files for which that failed."""
    failed_paths = []
    for path in database.quarantined_paths:
        try:
            _erase_from_quarantined_file(path, scans)
        except UbixError, OSError:
            failed_paths.append(path)
    database.purge_deleted_content()
    return tuple(failed_paths)


def _erase_from_quarantined_file(path: Path, scans: Sequence[Scan]) -> None:
    """If the file mentions the patient, replace it with all that can be recovered about other patients."""
    sidecar_paths = [Path(f"{path}{suffix}") for suffix in SIDECAR_SUFFIXES]
    traces = {trace for scan in scans for trace in (scan.digest, to_search_text(scan.patient.name)) if trace}
    if not any(_contains_any(file_path, traces) for file_path in (path, *sidecar_paths)):
        return
    with replace_atomically(path) as temporary_path, recover_record(path) as connection:
        equivalent_ids = set(_iter_equivalent_ids(scans))
        for stored in select_scans(connection, "true"):
            if stored.id in equivalent_ids or _has_patient_of(stored, scans):
                _delete_rows(connection, [scan.id for scan in patients.load_patient_scans(connection, stored.id)])
        for table in ("reading", "run", "seen", "scan_link"):  # a recovered record does not enforce foreign keys
            connection.execute(f"DELETE FROM {table} WHERE scan NOT IN (SELECT id FROM scan)")
        connection.commit()
        temporary_path.touch(0o600)
        connection.execute("VACUUM INTO ?", (str(temporary_path),))
    for sidecar_path in sidecar_paths:
        sidecar_path.unlink(missing_ok=True)


def _has_patient_of(candidate: Scan, scans: Iterable[Scan]) -> bool:
    person_key = compute_person_key(candidate.patient)
    return person_key is not None and any(
        compute_person_key(scan.patient) == person_key
        and not have_conflicting_identities(scan.patient, candidate.patient)
        for scan in scans
    )


def _contains_any(path: Path, texts: Iterable[str]) -> bool:
    if not path.exists() or not path.stat().st_size:
        return False
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return any(content.find(text.encode()) >= 0 for text in texts)


def _iter_equivalent_ids(scans: Iterable[Scan]) -> Iterator[str]:
    """Yield the IDs that ``scans`` can have in another record, which may have met another file or a review first."""
    for scan in scans:
        yield scan.id
        if scan.digest:
            yield from (scan.stated_id, migration_v1.compute_legacy_scan_id(scan.digest))


def _compute_tombstone(scan_id: str) -> str:
    """Return a one-way hash, which reveals nothing to anybody who does not have the scan."""
    return hash_values("erased", scan_id)
