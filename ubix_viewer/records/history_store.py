"""Storage of a scan's gradings, model runs and exposures. Each function runs in the caller's transaction."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from sqlite3 import Connection

from ubix_viewer.records.gradings import Exposure, Grading
from ubix_viewer.records.model_runs import ModelRun
from ubix_viewer.records.scan_history import ScanHistory
from ubix_viewer.records.scan_matching import find_stored_scan, merge_scan_metadata
from ubix_viewer.records.scan_store import (
    IN_JSON_ARRAY,
    PATIENT_OF_SCAN,
    allocate_scan_id,
    join_patients,
    select_scans,
    upsert_scan,
)
from ubix_viewer.records.scans import Corrections, Scan
from ubix_viewer.records.schema import LEGACY_ONLY
from ubix_viewer.records.serialization import decode_entry, encode_entry


def load_histories(connection: Connection, scan_ids: Sequence[str]) -> list[ScanHistory]:
    """Return the history of each stored scan in ``scan_ids``, in that order."""
    ids_json = json.dumps(list(scan_ids))
    scans = {scan.id: scan for scan in select_scans(connection, f"id {IN_JSON_ARRAY}", ids_json)}
    versions, runs = defaultdict(list), defaultdict(list)
    grading_query = f"SELECT scan, facts FROM reading WHERE scan {IN_JSON_ARRAY} ORDER BY at, id"
    for scan_id, text in connection.execute(grading_query, (ids_json,)):
        versions[scan_id].append(decode_entry(text, Grading))
    run_query = f"""SELECT scan.id, run.facts FROM scan JOIN run ON run.scan = scan.id
        WHERE scan.id {IN_JSON_ARRAY} ORDER BY run.id IS scan.run, run.rowid"""
    for scan_id, text in connection.execute(run_query, (ids_json,)):
        runs[scan_id].append(decode_entry(text, ModelRun))
    exposures = load_exposures(connection, [scan.digest for scan in scans.values() if scan.digest])
    return [
        ScanHistory(scan, tuple(versions[scan.id]), tuple(runs[scan.id]), frozenset(exposures[scan.digest]))
        for scan in map(scans.get, scan_ids)
        if scan
    ]


def load_exposures(connection: Connection, digests: Sequence[str]) -> defaultdict[str, set[tuple[str, Exposure]]]:
    """Return, for each pixel digest, the pairs of a grader's name and an exposure on any scan with those pixels."""
    exposures = defaultdict(set)
    query = f"SELECT digest, reader, what FROM scan JOIN seen ON seen.scan = scan.id WHERE digest {IN_JSON_ARRAY}"
    for digest, grader_name, exposure in connection.execute(query, (json.dumps(digests),)):
        exposures[digest].add((grader_name, Exposure(exposure)))
    return exposures


def list_scan_ids_with_gradings(connection: Connection, min_graders: int = 1) -> list[str]:
    """Return the scans with work by ``min_graders`` or more, except legacy scans that another scan has inherited."""
    rows = connection.execute(
        f"""SELECT id FROM scan WHERE id IN (
            SELECT scan FROM reading GROUP BY scan
            HAVING count(DISTINCT iif(json_valid(facts), json_extract(facts, '$.reader'), id)) >= ?)
        AND (listed != {LEGACY_ONLY} OR NOT EXISTS (
            SELECT 1 FROM scan AS successor WHERE successor.patient = scan.patient AND successor.listed != {LEGACY_ONLY}
        )) ORDER BY rowid""",
        (min_graders,),
    )
    return [scan_id for (scan_id,) in rows]


def ensure_scan(connection: Connection, history: ScanHistory, ignore_location: bool = False) -> Scan:
    """Return the stored scan of ``history``. If there is none, store it with the gradings that it inherits."""
    scan = history.scan
    if stored := find_stored_scan(connection, scan, ignore_location):
        if stored.source or not scan.source:
            return stored
        scan = merge_scan_metadata(stored, scan)  # the file claims a review of format 1
        upsert_scan(connection, scan)
        connection.execute("UPDATE scan SET listed = 0 WHERE id = ?", (scan.id,))
        return scan
    if (scan_id := allocate_scan_id(connection, scan.id)) != scan.id:
        scan = replace(scan, id=scan_id, corrections=Corrections())  # the corrections belong to the ID's owner
    upsert_scan(connection, scan)
    for legacy_scan in select_scans(connection, "id = ?", history.legacy_scan_id):
        _inherit_history(connection, scan, legacy_scan, history)
    return scan


def append_grading(connection: Connection, scan_id: str, version: Grading) -> bool:
    """Store ``version``, and return whether it was new."""
    timestamp = version.saved_at.timestamp() if version.saved_at else 0
    values = (scan_id, version.id, timestamp, encode_entry(version))
    is_new = bool(connection.execute("INSERT OR IGNORE INTO reading VALUES (?, ?, ?, ?)", values).rowcount)
    connection.execute("DELETE FROM graded WHERE scan = ?", (scan_id,))
    [history] = load_histories(connection, [scan_id])
    graded_rows = [(grading.grader, scan_id) for grading in history.gradings if grading.grade]
    connection.executemany("INSERT INTO graded VALUES (?, ?)", graded_rows)
    return is_new


def add_run(connection: Connection, scan_id: str, run: ModelRun, outputs: bytes, in_use: bool = True) -> None:
    """Store ``run`` if it is new. ``outputs`` is empty if a run with the same input hash already holds them."""
    connection.execute("INSERT OR IGNORE INTO run VALUES (?, ?, ?, ?)", (scan_id, run.id, encode_entry(run), outputs))
    if in_use:
        values = (run.id, run.urgency, -1 if run.stage_index is None else run.stage_index, scan_id)
        connection.execute("UPDATE scan SET run = ?, urgency = ?, rank = ? WHERE id = ?", values)


def load_network_outputs(connection: Connection, digest: str, input_hash: str) -> bytes | None:
    """Return the serialized outputs cached for ``input_hash`` by any scan with the pixel ``digest``, or ``None``."""
    query = """SELECT outputs FROM scan JOIN run ON run.scan = scan.id
        WHERE digest = ? AND json_extract(run.facts, '$.inputs') = ? AND length(outputs)"""
    row = connection.execute(query, (digest, input_hash)).fetchone()
    return row[0] if row else None


def add_exposures(connection: Connection, scan_id: str, exposures: Iterable[tuple[str, Exposure]]) -> None:
    """Store pairs of a grader's name and an exposure, unless the scan has been erased."""
    connection.executemany(
        "INSERT OR IGNORE INTO seen SELECT id, ?, ? FROM scan WHERE id = ?",
        [(grader_name, exposure.value, scan_id) for grader_name, exposure in exposures],
    )


def _inherit_history(connection: Connection, scan: Scan, legacy_scan: Scan, history: ScanHistory) -> None:
    """Copy the gradings and exposures in ``history`` to ``scan``, and assign ``legacy_scan`` to its patient."""
    if not legacy_scan.source:
        upsert_scan(connection, replace(legacy_scan, stated_patient=scan.stated_patient))
        connection.execute(f"UPDATE scan SET patient = {PATIENT_OF_SCAN} WHERE id = ?", (scan.id, legacy_scan.id))
    elif legacy_scan.source == scan.source:
        connection.execute(f"UPDATE scan SET listed = {LEGACY_ONLY} WHERE id = ?", (legacy_scan.id,))
        join_patients(connection, legacy_scan.id, scan.id)
    [legacy_history] = load_histories(connection, [legacy_scan.id])
    inherited_ids = {version.id for version in legacy_history.versions}
    for version in history.versions:
        if version.id in inherited_ids:
            append_grading(connection, scan.id, version)
    add_exposures(connection, scan.id, history.exposures)
