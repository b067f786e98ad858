"""Queries and manual changes of which scans belong to one patient. Each function runs in the caller's transaction."""

from collections import defaultdict
from dataclasses import replace
from datetime import date
from sqlite3 import Connection
from typing import NamedTuple

from ubix_engine import UbixError
from ubix_engine.scan.volume import Patient
from ubix_viewer.records import history_store, scan_store
from ubix_viewer.records.identity import get_real_id, have_conflicting_identities, is_anonymous
from ubix_viewer.records.scan_matching import add_link
from ubix_viewer.records.scan_store import PATIENT_OF_SCAN, select_scans, to_search_text
from ubix_viewer.records.scans import CODE_LENGTH, Scan, parse_case_code
from ubix_viewer.records.schema import LEGACY_ONLY
from ubix_viewer.records.treatments import adopt_orphaned_treatments


class IdentifiedScan(NamedTuple):
    """A scan that has a patient ID."""

    scan_id: str
    patient_key: str
    born: date | None


def list_patient_scan_ids(connection: Connection, patient_key: str) -> list[str]:
    """Return the IDs of the patient's scans: those without a date, then the others from oldest to newest."""
    query = f"SELECT id FROM scan WHERE patient = ? AND listed != {LEGACY_ONLY} ORDER BY acquired, rowid"
    return [scan_id for (scan_id,) in connection.execute(query, (patient_key,))]


def find_scan_by_code(connection: Connection, code: str) -> Scan:
    """Return the scan with the case ``code``. Raise :class:`UbixError` if there is none, or more than one."""
    prefix = parse_case_code(code)
    scans = select_scans(connection, "id BETWEEN ? AND ?", prefix, f"{prefix}~") if len(prefix) >= CODE_LENGTH else []
    if not scans:
        raise UbixError(f"No scan on record has the code '{code}'.")
    if len(scans) > 1:
        raise UbixError(f"Several scans have the code '{code}'. Use one of: {', '.join(scan.id for scan in scans)}.")
    return scans[0]


def load_patient_scans(connection: Connection, scan_id: str) -> list[Scan]:
    """Return all scans of the patient of ``scan_id``, including legacy scans."""
    return select_scans(connection, f"patient = {PATIENT_OF_SCAN}", scan_id)


def find_namesakes(connection: Connection, patient: Patient) -> list[Scan]:
    """Return the scans with the ID of ``patient`` or, without an ID, the name. They may be another person's."""
    if patient_id := get_real_id(patient):
        scans = select_scans(connection, "instr(words, ?)", to_search_text(patient_id))
        return [scan for scan in scans if get_real_id(scan.patient) == patient_id]
    return [] if is_anonymous(patient) else select_scans(connection, "name = ?", to_search_text(patient.name))


def index_scans_by_patient_id(connection: Connection) -> dict[str, list[IdentifiedScan]]:
    """Return all scans that have a real patient ID, by folded ID, without decoding their entries."""
    rows = connection.execute(
        """SELECT id, patient,
            coalesce(json_extract(facts, '$.stated_patient.id'), json_extract(facts, '$.corrections.patient.id')),
            coalesce(json_extract(facts, '$.stated_patient.born'), json_extract(facts, '$.corrections.patient.born'))
        FROM scan WHERE listed != ? ORDER BY rowid""",
        (LEGACY_ONLY,),
    )
    scans_by_id = defaultdict(list)
    for scan_id, patient_key, patient_id, born in rows:
        if real_id := get_real_id(Patient(id=patient_id)):
            scans_by_id[real_id].append(IdentifiedScan(scan_id, patient_key, born and date.fromisoformat(born)))
    return dict(scans_by_id)


def separate_scan(connection: Connection, scan_id: str) -> None:
    """Undo a manual join for all scans with the origin of ``scan_id``. If there is no such join, isolate the scan."""
    keys = connection.execute("SELECT patient, origin FROM scan WHERE id = ?", (scan_id,)).fetchone()
    joined_query = f"SELECT 1 FROM scan WHERE patient = ? AND origin != ? AND listed != {LEGACY_ONLY}"
    if keys and connection.execute(joined_query, keys).fetchone():
        parameters = (scan_store.generate_key(), *keys)
        connection.execute("UPDATE scan SET patient = ? WHERE patient = ? AND origin = ?", parameters)
    else:
        isolate_scan(connection, scan_id)


def isolate_scan(connection: Connection, scan_id: str) -> None:
    """Make the scan a patient of its own, regardless of its ID. Treatments stay with the other scans."""
    for (origin,) in connection.execute("SELECT origin FROM scan WHERE id = ?", (scan_id,)).fetchall():
        key = scan_store.generate_key()
        connection.execute("UPDATE scan SET patient = ?, origin = ?, apart = 1 WHERE id = ?", (key, key, scan_id))
        adopt_orphaned_treatments(connection, origin, scan_id)


def find_linkable_scans(connection: Connection, scan: Scan) -> list[Scan]:
    """Return the other scans with the pixels of ``scan`` of which it can be a de-identified copy, or the original."""
    others = select_scans(connection, f"digest = ? AND id != ? AND listed != {LEGACY_ONLY}", scan.digest, scan.id)
    return [other for other in others if _are_linkable(scan, other)]


def link_copy(connection: Connection, copy_id: str, original_id: str) -> None:
    """Move a de-identified copy's gradings to the original, so that both files open as that scan.

    The IDs may be given in either order. Raise :class:`UbixError` unless the scans are linkable.
    """
    histories = history_store.load_histories(connection, [copy_id, original_id])
    if len(histories) != 2 or copy_id == original_id or not _are_linkable(histories[0].scan, histories[1].scan):
        raise UbixError("Only a de-identified copy can be linked, to a scan with the same pixels, eye and date.")
    copy, original = sorted(
        histories,
        key=lambda history: (not is_anonymous(history.scan.stated_patient), history.scan.patient != Patient()),
    )
    for version in copy.versions:
        history_store.append_grading(connection, original.scan.id, version)
    history_store.add_exposures(connection, original.scan.id, copy.exposures)
    corrections = original.scan.corrections.fill_missing(copy.scan.corrections, not original.versions)
    scan_store.upsert_scan(connection, replace(original.scan, corrections=corrections))
    for history in histories:
        add_link(connection, original.scan.id, history.scan.source)
    connection.execute("UPDATE OR IGNORE scan_link SET scan = ? WHERE scan = ?", (original.scan.id, copy.scan.id))
    scan_store.delete_replaced_scan(connection, copy.scan.id, original.scan.id)


def _are_linkable(first: Scan, second: Scan) -> bool:
    anonymous_scans = [scan for scan in (first, second) if is_anonymous(scan.stated_patient)]
    # A placeholder name such as "Anonymous" is no conflict; an identity that a user has entered can be.
    identities = (scan.corrections.patient if scan in anonymous_scans else scan.patient for scan in (first, second))
    return (
        bool(first.digest and anonymous_scans)
        and first.digest == second.digest
        and not first.has_conflicting_visit(second)
        and not have_conflicting_identities(*identities)
    )
