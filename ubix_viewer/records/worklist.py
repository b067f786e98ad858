"""The worklist: adding scans to it, and searching it. Each function runs in the caller's transaction."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from sqlite3 import Connection
from typing import NamedTuple

from ubix_engine import __version__
from ubix_viewer.records import history_store, scan_store
from ubix_viewer.records.masking import MaskingPolicy
from ubix_viewer.records.model_runs import ModelRun
from ubix_viewer.records.scan_history import ScanHistory
from ubix_viewer.records.scan_matching import find_stored_scan, merge_scan_metadata
from ubix_viewer.records.scans import CODE_LENGTH, Scan, compute_location_id, parse_case_code
from ubix_viewer.records.schema import LEGACY_ONLY

_IS_GRADED_BY_GRADER = "id IN (SELECT scan FROM graded WHERE reader = :grader)"
_HAS_CODE = "substr(id, 1, length(:code)) = :code"
# scan.acquired is "DATE TIME", or starts with a space if the date is unknown. "~" sorts after every time of day.
_IS_SUPERSEDED = f"""acquired >= '0' AND EXISTS (
    SELECT 1 FROM scan AS later WHERE later.patient = scan.patient AND later.eye = scan.eye
    AND later.acquired > substr(scan.acquired, 1, 10) || '~'
    AND later.digest != '' AND later.listed != {LEGACY_ONLY})"""


class SortOrder(StrEnum):
    """The order of patients: most urgent, highest stage or newest first; by name; or as they were added."""

    URGENCY = "urgency"
    STAGE = "stage"
    PATIENT = "patient"
    DATE = "date"
    ADDED = "added"


@dataclass(frozen=True)
class WorklistQuery:
    """A filter and an order for the worklist.

    Attributes
    ----------
    text
        A case code, or words that must each occur in the name, ID, birth date, scan date, eye or file name.
    ungraded
        Whether to omit the scans that the grader has graded.
    whole_record
        Whether to include the scans that have been removed from the worklist.
    """

    text: str = ""
    order: SortOrder = SortOrder.URGENCY
    reverse: bool = False
    ungraded: bool = False
    whole_record: bool = False


class WorklistEntry(NamedTuple):
    """A scan in the worklist. It ``is_superseded`` if the same eye has a decoded scan with a later date."""

    scan_id: str
    patient_key: str
    is_superseded: bool


def list_entries(connection: Connection, policy: MaskingPolicy, query: WorklistQuery) -> list[WorklistEntry]:
    """Return the matching scans, grouped by patient.

    Each patient's scans are newest first; with :attr:`SortOrder.URGENCY`, most urgent first.
    Neither the matches nor their order depend on anything that ``policy`` hides.
    """
    words = {f"word{index}": word for index, word in enumerate(scan_store.to_search_text(query.text).split())}
    code = parse_case_code(query.text)
    conditions = [f"listed != {LEGACY_ONLY}" if query.whole_record else "listed = 1"]
    if words and not policy.shows_identity:
        conditions.append(_HAS_CODE)
    elif words:
        has_words = " AND ".join(f"instr(words, :{name})" for name in words)
        conditions.append(f"({has_words} OR {_HAS_CODE})" if len(code) >= CODE_LENGTH else has_words)
    if query.ungraded:
        conditions.append(f"NOT {_IS_GRADED_BY_GRADER}")
    aggregate, sort_key, is_descending = _get_sort_key(policy, query.order)
    order_within_patient = f"{sort_key} DESC, " if query.order is SortOrder.URGENCY else ""
    # OFFSET stops SQLite from inlining the subquery, which would evaluate is_superseded twice.
    rows = connection.execute(
        f"""WITH matches AS (
            SELECT rowid AS position, id, patient, name, acquired, urgency, rank, {_IS_SUPERSEDED} AS is_superseded
            FROM scan WHERE {" AND ".join(conditions)} LIMIT -1 OFFSET 0)
        SELECT id, patient, is_superseded FROM matches WINDOW same_patient AS (PARTITION BY patient)
        ORDER BY {aggregate}({sort_key}) OVER same_patient {"DESC" if is_descending != query.reverse else "ASC"},
            min(position) OVER same_patient, {order_within_patient}acquired DESC, position""",
        {"grader": policy.grader.name, "code": code, **words},
    )
    return [WorklistEntry(scan_id, patient_key, bool(is_superseded)) for scan_id, patient_key, is_superseded in rows]


def add_unread_scans(connection: Connection, found: Iterable[Scan]) -> None:
    """List the placeholders ``found``. If a file is unchanged since a scan was decoded from it, list that scan."""
    for placeholder in found:
        decoded = [
            scan
            for scan in scan_store.select_scans(connection, f"place = ? AND listed != {LEGACY_ONLY}", placeholder.id)
            if scan.digest and scan.file_stamp == placeholder.file_stamp and scan.matches_header(placeholder)
        ]
        scan = replace(decoded[-1], error="") if decoded else placeholder
        scan_store.upsert_scan(connection, scan)
        set_listed(connection, [scan.id], True)


def register_opened_scan(connection: Connection, history: ScanHistory, found: Scan) -> None:
    """Store and list the scan ``found`` in a file. It replaces whatever the worklist had at that location."""
    scan = merge_scan_metadata(history_store.ensure_scan(connection, history), found)
    scan_store.upsert_scan(connection, scan)
    location_id = compute_location_id(found.source, found.series)
    for (position,) in connection.execute("SELECT rowid FROM scan WHERE id = ?", (location_id,)).fetchall():
        scan_store.delete_replaced_scan(connection, location_id, scan.id)
        connection.execute("UPDATE scan SET rowid = min(rowid, ?) WHERE id = ?", (position, scan.id))
    connection.execute("UPDATE scan SET listed = 0 WHERE place = ? AND listed = 1", (location_id,))
    set_listed(connection, [scan.id], not scan.synthetic)


def add_result(connection: Connection, history: ScanHistory, run: ModelRun, outputs: bytes, thumbnail: bytes) -> None:
    """Store ``run`` and the JPEG ``thumbnail``, unless the scan was erased during the analysis."""
    if scan := find_stored_scan(connection, history.scan):
        in_use = run.corrections_hash == scan.corrections.analysis_hash
        history_store.add_run(connection, scan.id, run, outputs, in_use)
        connection.execute("INSERT OR REPLACE INTO thumbnail VALUES (?, ?)", (scan.id, thumbnail))


def mark_failed(connection: Connection, scan_id: str, error: str) -> None:
    """Store the message ``error`` with a scan that cannot be read or analyzed."""
    for scan in scan_store.select_scans(connection, "id = ?", scan_id):
        scan_store.upsert_scan(connection, replace(scan, error=error))


def set_listed(connection: Connection, scan_ids: Sequence[str], listed: bool) -> None:
    """Add scans to the worklist or remove them. A removed placeholder is deleted, unless it carries treatments."""
    parameters = (listed, json.dumps(list(scan_ids)))
    connection.execute(f"UPDATE scan SET listed = ? WHERE id {scan_store.IN_JSON_ARRAY}", parameters)
    if not listed:
        connection.execute(
            "DELETE FROM scan WHERE digest = '' AND listed = 0 AND origin NOT IN (SELECT origin FROM treatment)"
        )


def has_listed_scans(connection: Connection) -> bool:
    """Return whether the worklist is not empty."""
    return bool(connection.execute("SELECT 1 FROM scan WHERE listed = 1").fetchone())


def list_unanalyzed_scan_ids(connection: Connection, model_fingerprint: str, anatomy_fingerprint: str) -> list[str]:
    """Return the listed scans that have no run from these networks and this release, in worklist order."""
    rows = connection.execute(
        """SELECT scan.id FROM scan LEFT JOIN run ON run.scan = scan.id AND run.id = scan.run
        WHERE listed = 1 AND json_extract(scan.facts, '$.error') = ''
            AND json_extract(run.facts, '$.model', '$.anatomy', '$.software') IS NOT json_array(?, ?, ?)
        ORDER BY scan.rowid""",
        (model_fingerprint, anatomy_fingerprint, __version__),
    )
    return [scan_id for (scan_id,) in rows]


def load_thumbnail(connection: Connection, scan_id: str) -> bytes | None:
    """Return the JPEG thumbnail of ``scan_id``, or ``None``."""
    row = connection.execute("SELECT jpeg FROM thumbnail WHERE scan = ?", (scan_id,)).fetchone()
    return row[0] if row else None


def _get_sort_key(policy: MaskingPolicy, order: SortOrder) -> tuple[str, str, bool]:
    """Return the SQL aggregate over a patient's scans, the expression for one scan, and whether it is descending."""
    is_hidden = f"is_superseded OR NOT {_IS_GRADED_BY_GRADER}" if policy.grader.blinded else "is_superseded"
    urgency = "iif(id IN (SELECT scan FROM graded), min(urgency, 0), urgency)"  # as in ScanView.urgency
    return {
        SortOrder.URGENCY: ("max", f"iif({is_hidden}, -1, ({urgency} + 1) * 1000 + rank)", True),
        SortOrder.STAGE: ("max", f"iif({is_hidden}, -1, rank)", True),
        SortOrder.PATIENT: ("min", "name" if policy.shows_identity else "id", False),
        SortOrder.DATE: ("max", "acquired", True),
        SortOrder.ADDED: ("min", "position", False),
    }[order]
