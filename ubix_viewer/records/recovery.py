"""Recovery of the readable rows of a corrupt record. Rows are read one at a time, by row ID and without indexes."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec

from ubix_engine import UbixError
from ubix_viewer.records import migration_v1, schema
from ubix_viewer.records.connection import open_connection
from ubix_viewer.records.gradings import Exposure, Grader, Grading
from ubix_viewer.records.model_runs import ModelRun
from ubix_viewer.records.scans import Scan
from ubix_viewer.records.serialization import decode_entry
from ubix_viewer.records.treatments import TreatmentVersion

_ENTRY_TYPES = {"scan": Scan, "reading": Grading, "run": ModelRun, "reader": Grader, "treatment": TreatmentVersion}
_MAX_CONSECUTIVE_FAILURES = 20_000


@contextmanager
def recover_record(path: Path) -> Iterator[sqlite3.Connection]:
    """Yield a temporary record with the readable rows of ``path``. It has no thumbnails and no ``graded`` rows."""
    uri_parameters = "mode=ro" if Path(f"{path}-wal").exists() else "immutable=1"
    try:
        with closing(open_connection(path, uri_parameters)) as source, closing(sqlite3.connect("")) as target:
            source.execute("PRAGMA writable_schema = ON")  # lets SQLite read a truncated file
            schema.upgrade_tables(target)
            if (version := source.execute("PRAGMA user_version").fetchone()[0]) in (2, 3):
                _copy_tables(source, target, version)
            else:
                target.execute("CREATE TABLE review (scan TEXT, field TEXT, value TEXT)")
                target.executemany("INSERT INTO review VALUES (?, ?, ?)", _iter_readable_rows(source, "review"))
                migration_v1.migrate_reviews(target)
            yield target
    except sqlite3.Error as error:
        raise UbixError(f"{path} is damaged, and nothing in it can be read: {error}.") from error


def _copy_tables(source: sqlite3.Connection, target: sqlite3.Connection, version: int) -> None:
    for table, entry_type in _ENTRY_TYPES.items():
        if table == "treatment" and version < 3:
            continue
        column_names = [column[1] for column in target.execute(f"PRAGMA table_info({table})")]
        for row in _iter_readable_rows(source, table):
            with suppress(ValueError, TypeError, msgspec.ValidationError):
                decode_entry(row[column_names.index("facts")], entry_type)
                columns, placeholders = ", ".join(column_names[: len(row)]), ", ".join("?" * len(row))
                target.execute(f"INSERT OR IGNORE INTO {table} ({columns}) VALUES ({placeholders})", row)
    with suppress(sqlite3.DatabaseError):
        exposure_rows = (row for row in source.execute("SELECT * FROM seen") if row[2] in Exposure)
        target.executemany("INSERT OR IGNORE INTO seen VALUES (?, ?, ?)", exposure_rows)
    with suppress(sqlite3.DatabaseError):
        target.executemany("INSERT OR IGNORE INTO scan_link VALUES (?, ?)", source.execute("SELECT * FROM scan_link"))
    for record_key, _ in _iter_readable_rows(source, "about"):
        target.execute("UPDATE about SET key = ?", (record_key,))


def _iter_readable_rows(connection: sqlite3.Connection, table: str) -> Iterator[tuple[Any, ...]]:
    query = f"SELECT rowid, * FROM {table} WHERE rowid >= ? ORDER BY rowid LIMIT 1"
    row_id, failure_count = -_MAX_CONSECUTIVE_FAILURES // 2, 0  # merged graders have negative row IDs
    while failure_count < _MAX_CONSECUTIVE_FAILURES:
        try:
            row = connection.execute(query, (row_id,)).fetchone()
        except sqlite3.DatabaseError:
            row_id, failure_count = row_id + 1, failure_count + 1
            continue
        if not row:
            return
        row_id, failure_count = max(row_id, row[0]) + 1, 0
        yield row[1:]
