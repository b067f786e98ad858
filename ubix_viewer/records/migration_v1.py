"""Migration of record format 1, written by releases up to 0.4.0.

Format 1 has one row for each field of a review, keyed by the pixel digest, and no patient. Each review becomes an
anonymous scan with one grading. The first file that is opened with those pixels claims it.
"""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Iterable
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec

from ubix_engine import Settings, UbixError
from ubix_engine.atomic_write import replace_atomically
from ubix_engine.model.bundle import THREE_STAGES
from ubix_engine.scan.volume import Patient
from ubix_viewer.records import graders, history_store, scan_store
from ubix_viewer.records.connection import open_connection
from ubix_viewer.records.gradings import Exposure, Grader, Grading
from ubix_viewer.records.identity import hash_values
from ubix_viewer.records.scans import Corrections, Scan, compute_scan_id
from ubix_viewer.records.schema import LEGACY_ONLY

_OVERRIDE_PREFIX = "override:"
_EXTRA_GRADES = ("Geographic atrophy", "Other disease", "Cannot grade")


@dataclass(frozen=True)
class _Review:
    """The stored fields of format 1."""

    grade: str = ""
    note: str = ""
    grader: str = ""
    graded_at: str = ""
    blind: bool = False
    settings: Settings = field(default_factory=Settings)
    corrections: Corrections = field(default_factory=Corrections)
    model: str = ""
    model_answer: str = ""


def compute_legacy_scan_id(digest: str) -> str:
    """Return the ID of the scan that the review with ``digest`` becomes."""
    return compute_scan_id(digest, Patient())


def has_legacy_reviews(connection: sqlite3.Connection) -> bool:
    """Return whether any scan was migrated from format 1."""
    return bool(connection.execute("SELECT 1 FROM scan WHERE inherited").fetchone())


def write_backup(path: Path, backup_path: Path) -> None:
    """Copy the record at ``path``. The caller holds the write lock, so the copy equals what is migrated."""
    for partial_path in backup_path.parent.glob(".ubix-*.part*"):  # left by a killed migration; erasure would miss it
        partial_path.unlink(missing_ok=True)
    with replace_atomically(backup_path) as temporary_path:
        temporary_path.touch(0o600)
        with closing(open_connection(path)) as source, closing(open_connection(temporary_path)) as target:
            source.backup(target)


def erase_from_backup(backup_path: Path, digests: Iterable[str]) -> None:
    """Irrecoverably delete the reviews with ``digests`` from the backup, if it exists."""
    if not backup_path.exists():
        return
    try:
        with closing(open_connection(backup_path)) as connection:
            connection.execute(f"DELETE FROM review WHERE scan {scan_store.IN_JSON_ARRAY}", (json.dumps([*digests]),))
            connection.execute("VACUUM")
    except sqlite3.Error as error:
        message = f"The patient cannot be erased from {backup_path}: {error}. Delete that file, and retry."
        raise UbixError(message) from error


def migrate_reviews(connection: sqlite3.Connection) -> None:
    """Convert and drop the ``review`` table, in the caller's transaction. The current tables must exist."""
    fields_by_digest: dict[str, dict[str, str]] = defaultdict(dict)
    for digest, name, value in connection.execute("SELECT scan, field, value FROM review"):
        fields_by_digest[digest][name] = value
    for digest, stored_fields in fields_by_digest.items():
        review, scan_id = _decode_review(stored_fields), compute_legacy_scan_id(digest)
        scan = Scan(id=scan_id, patient_key=scan_id, digest=digest, corrections=review.corrections)
        scan_store.upsert_scan(connection, scan)
        grader = graders.register_grader(connection, Grader(review.grader))
        grading = _convert_review(review, grader.name, hash_values(digest, sorted(stored_fields.items())))
        history_store.append_grading(connection, scan_id, grading)
        history_store.add_exposures(connection, scan_id, [(grader.name, Exposure.MODEL)])
    connection.execute(f"UPDATE scan SET inherited = 1, listed = {LEGACY_ONLY}")
    connection.execute("DROP TABLE review")


def _decode_review(stored_fields: dict[str, str]) -> _Review:
    """Decode the JSON values in ``stored_fields``. An invalid field is skipped, and remains in the backup."""
    valid_fields: dict[str, Any] = {}
    overrides: dict[int, bool] = {}
    for name, text in stored_fields.items():
        with suppress(ValueError, TypeError, msgspec.ValidationError):
            if name.startswith(_OVERRIDE_PREFIX):
                overrides[int(name.removeprefix(_OVERRIDE_PREFIX))] = bool(json.loads(text))
            else:
                msgspec.convert({name: json.loads(text)}, _Review)
                valid_fields[name] = json.loads(text)
    review = msgspec.convert(valid_fields, _Review)
    return replace(review, settings=replace(review.settings, overrides=overrides))


def _convert_review(review: _Review, grader_name: str, grading_id: str) -> Grading:
    graded_at = None
    with suppress(ValueError):
        graded_at = datetime.fromisoformat(review.graded_at)
    # The scale was not stored. A grade that the shipped model did not offer is from a custom model.
    is_shipped_scale = review.grade in (*THREE_STAGES.stages, *_EXTRA_GRADES)
    return Grading(
        id=grading_id,
        grader=grader_name,
        saved_at=graded_at,
        scale=THREE_STAGES.name if is_shipped_scale else "",
        stages=THREE_STAGES.stages if is_shipped_scale else (),
        grade=review.grade,
        graded_at=graded_at,
        saw_model=not review.blind,
        note=review.note,
        settings=review.settings,
        orientation=review.corrections.orientation,
        model_fingerprint=review.model,
        model_result=review.model_answer,
        is_legacy=True,
    )
