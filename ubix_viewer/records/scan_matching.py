"""Matching a file to a stored scan.

Equal pixels are necessary but not sufficient. A de-identified copy of an identified scan is a separate scan, which
shares only the networks' outputs, until the user links the two.
"""

from dataclasses import replace
from pathlib import Path
from sqlite3 import Connection

from ubix_viewer.records.identity import (
    fill_missing_identity,
    have_conflicting_identities,
    is_anonymous,
    is_same_identity,
)
from ubix_viewer.records.scan_store import select_scans
from ubix_viewer.records.scans import Scan, compute_location_id


def find_stored_scan(connection: Connection, scan: Scan, ignore_location: bool = False) -> Scan | None:
    """Return the stored scan that the file of ``scan`` holds, or ``None`` if there is none or it is ambiguous.

    With ``ignore_location``, as in a merge, an anonymous file at any path matches a manually identified scan.
    """
    if not scan.digest:
        return next(iter(select_scans(connection, "id = ?", scan.id)), None)
    candidates = [
        stored
        for stored in select_scans(connection, "digest = ?", scan.digest)
        if not stored.has_conflicting_visit(scan) and _matches_identity(connection, stored, scan, ignore_location)
    ]
    if is_unattributed_review(scan):  # its note may name the patient, so a de-identified copy is the last choice
        candidates = [stored for stored in candidates if not is_anonymous(stored.patient)] or candidates
    for attribute in ("source", "id", "stated_id"):
        narrowed = [stored for stored in candidates if getattr(stored, attribute) == getattr(scan, attribute)]
        candidates = narrowed or candidates
    return candidates[0] if len(candidates) == 1 else None


def merge_scan_metadata(stored: Scan, opened: Scan) -> Scan:
    """Update ``stored`` with the metadata of the ``opened`` file, unless that file is a de-identified copy."""
    if is_anonymous(opened.stated_patient) and not is_anonymous(stored.stated_patient):
        return stored
    return replace(
        opened,
        id=stored.id,
        patient_key=stored.patient_key,
        stated_patient=fill_missing_identity(opened.stated_patient, stored.stated_patient),
        corrections=stored.corrections,
    )


def is_unattributed_review(scan: Scan) -> bool:
    """Return whether ``scan`` is a review of format 1 that no file has claimed."""
    return not scan.source and not scan.bscan_count and is_anonymous(scan.patient)


def add_link(connection: Connection, scan_id: str, source: str) -> None:
    """Make the anonymous file at ``source`` match the scan ``scan_id``, for as long as their pixels are equal."""
    connection.execute("INSERT OR IGNORE INTO scan_link VALUES (?, ?)", (scan_id, compute_location_id(source, None)))


def _matches_identity(connection: Connection, stored: Scan, opened: Scan, ignore_location: bool) -> bool:
    if is_unattributed_review(stored) or is_unattributed_review(opened):
        return True
    is_stored_anonymous, is_opened_anonymous = is_anonymous(stored.stated_patient), is_anonymous(opened.stated_patient)
    if not is_opened_anonymous:
        if is_stored_anonymous:  # a newer file reader can find an identity in the same file
            return stored.source == opened.source and not have_conflicting_identities(stored.patient, opened.patient)
        return is_same_identity(stored.patient, opened.stated_patient)
    if _is_linked(connection, stored, opened):
        return True
    if not is_same_identity(stored.stated_patient, opened.stated_patient):
        return False
    return ignore_location or _is_same_file(stored, opened) or not _is_patient_identified(connection, stored)


def _is_linked(connection: Connection, stored: Scan, opened: Scan) -> bool:
    query = "SELECT 1 FROM scan_link WHERE scan = ? AND location = ?"
    return bool(connection.execute(query, (stored.id, compute_location_id(opened.source, None))).fetchone())


def _is_same_file(stored: Scan, opened: Scan) -> bool:
    """Return whether the paths are equal, or the file has moved to another directory."""
    stored_path, opened_path = Path(stored.source), Path(opened.source)
    return stored_path == opened_path or (stored_path.name == opened_path.name and not stored_path.exists())


def _is_patient_identified(connection: Connection, scan: Scan) -> bool:
    """Return whether a user has entered an identity for ``scan``, or has joined it to an identified scan."""
    return not all(is_anonymous(other.patient) for other in select_scans(connection, "patient = ?", scan.patient_key))
