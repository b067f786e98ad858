"""SQLite connections that are durable on every platform and on every SQLite version."""

import re
import sqlite3
from pathlib import Path

BUSY_TIMEOUT_SECONDS = 5
SIDECAR_SUFFIXES = ("-wal", "-shm", "-journal")

# wal_autocheckpoint: before SQLite 3.51.3, a checkpoint that overlaps another connection's commit can corrupt the
# file (the WAL-reset bug). Without automatic checkpoints, only the last connection to close runs one, and it holds an
# exclusive lock on the file while it does.
# fullfsync: on macOS, fsync() does not flush the drive's cache. Other systems ignore the setting.
_PRAGMAS = """
    PRAGMA wal_autocheckpoint = 0; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON; PRAGMA foreign_keys = ON"""


def open_connection(path: Path, uri_parameters: str = "mode=rw") -> sqlite3.Connection:
    """Open an existing database in autocommit mode. The caller closes the connection."""
    uri = f"{to_sqlite_uri(path.absolute().as_uri())}?{uri_parameters}"
    connection = sqlite3.connect(uri, timeout=BUSY_TIMEOUT_SECONDS, isolation_level=None, uri=True)
    connection.executescript(_PRAGMAS)  # none of these reads the file, so none fails on a corrupt one
    return connection


def to_sqlite_uri(file_uri: str) -> str:
    """Move a UNC path's host from the authority of ``file_uri``, where SQLite rejects it, into the path."""
    return re.sub(r"^file://(?!/)", "file:////", file_uri)
