"""Storage of scan entries and their assignment to patients. Each function runs in the caller's transaction."""

import secrets
from dataclasses import replace
from pathlib import PurePath
from sqlite3 import Connection
from typing import NamedTuple

from ubix_engine.text import fold_text
from ubix_viewer.records.identity import compute_person_key, hash_values, have_conflicting_names
from ubix_viewer.records.scans import Scan, compute_location_id
from ubix_viewer.records.serialization import decode_entry, encode_entry
from ubix_viewer.records.treatments import adopt_orphaned_treatments

IN_JSON_ARRAY = "IN (SELECT value FROM json_each(?))"
PATIENT_OF_SCAN = "(SELECT patient FROM scan WHERE id = ?)"


class PatientKeys(NamedTuple):
    """A scan's patient key after manual joins, and the key that follows from its identity alone."""

    patient: str
    origin: str


def generate_key() -> str:
    """Return a random 16-digit hexadecimal key."""
    return secrets.token_hex(8)


def to_search_text(text: str | None) -> str:
    """Fold ``text``, and replace the surrogates that SQLite cannot store."""
    return fold_text(text).encode(errors="replace").decode()


def select_scans(connection: Connection, condition: str, *parameters: object) -> list[Scan]:
    """Return the scans that satisfy the SQL ``condition``, in the order in which they were added."""
    rows = connection.execute(f"SELECT facts, patient FROM scan WHERE {condition} ORDER BY rowid", parameters)
    return [replace(decode_entry(text, Scan), patient_key=patient_key) for text, patient_key in rows]


def allocate_scan_id(connection: Connection, scan_id: str) -> str:
    """Return ``scan_id``, or an ID derived from it if another scan with equal pixels already has it."""
    while connection.execute("SELECT 1 FROM scan WHERE id = ?", (scan_id,)).fetchone():
        scan_id = hash_values(scan_id)
    return scan_id


def find_patient_keys(connection: Connection, scan: Scan) -> PatientKeys | None:
    """Return the keys of the stored patient with the ID and birth date of ``scan``, unless the names conflict."""
    rows = connection.execute(
        "SELECT facts, patient, origin FROM scan WHERE person = ? AND id != ? AND NOT apart ORDER BY rowid",
        (compute_person_key(scan.patient), scan.id),
    )
    for text, patient_key, origin in rows:
        if not have_conflicting_names(decode_entry(text, Scan).patient, scan.patient):
            return PatientKeys(patient_key, origin)
    return None


def upsert_scan(connection: Connection, scan: Scan) -> None:
    """Insert or update ``scan``. If its ID or birth date is new, it joins the patient who has both."""
    patient, person_key = scan.patient, compute_person_key(scan.patient)
    previous = connection.execute("SELECT person, patient, origin FROM scan WHERE id = ?", (scan.id,)).fetchone()
    if previous and previous[0] == person_key:
        keys = PatientKeys(*previous[1:])
    elif found_keys := find_patient_keys(connection, scan):
        keys = found_keys
    elif previous and not previous[0]:  # gaining an identity does not undo a manual join
        keys = PatientKeys(*previous[1:])
    else:
        keys = PatientKeys(new_key := generate_key(), new_key)
    search_terms = (patient.name, patient.id, patient.born, scan.acquired, scan.eye, PurePath(scan.source).name)
    columns = {
        "id": scan.id,
        "digest": scan.digest,
        "place": compute_location_id(scan.source, scan.series),
        "patient": keys.patient,
        "origin": keys.origin,
        "person": person_key,
        "name": to_search_text(patient.name or patient.id),
        "acquired": f"{scan.acquired or ''} {scan.acquired_time or ''}",
        "eye": scan.eye,
        "words": to_search_text(" ".join(str(term) for term in search_terms if term)),
        "facts": encode_entry(scan),
    }
    updates = ", ".join(f"{name} = excluded.{name}" for name in columns if name != "id")
    connection.execute(
        f"INSERT INTO scan ({', '.join(columns)}) VALUES ({', '.join(f':{name}' for name in columns)}) "
        f"ON CONFLICT (id) DO UPDATE SET {updates}",
        columns,
    )
    if previous:
        adopt_orphaned_treatments(connection, previous[2], scan.id)
        _invalidate_stale_run(connection, scan)


def delete_replaced_scan(connection: Connection, scan_id: str, replacement_id: str) -> None:
    """Delete a placeholder or a linked copy. The scan ``replacement_id`` keeps its patient's treatments."""
    for (origin,) in connection.execute("SELECT origin FROM scan WHERE id = ?", (scan_id,)).fetchall():
        connection.execute("DELETE FROM scan WHERE id = ?", (scan_id,))
        adopt_orphaned_treatments(connection, origin, replacement_id)


def join_patients(connection: Connection, scan_id: str, other_id: str) -> None:
    """Merge the patient of the scan ``other_id`` into the patient of ``scan_id``. Each scan keeps its own identity."""
    connection.execute(
        f"UPDATE scan SET patient = coalesce({PATIENT_OF_SCAN}, patient) WHERE patient = {PATIENT_OF_SCAN}",
        (scan_id, other_id),
    )


def _invalidate_stale_run(connection: Connection, scan: Scan) -> None:
    connection.execute(
        """UPDATE scan SET run = NULL, urgency = -1, rank = -1 WHERE id = ? AND ? != (
            SELECT json_extract(facts, '$.corrected') FROM run WHERE run.scan = scan.id AND run.id = scan.run)""",
        (scan.id, scan.corrections.analysis_hash),
    )
