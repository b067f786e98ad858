"""The record's SQLite file: transactions, migration on the first write, and quarantine of a corrupt file."""

import json
import os
import sqlite3
import threading
import weakref
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import msgspec
import platformdirs

from ubix_engine import UbixError
from ubix_viewer.records import migration_v1, schema
from ubix_viewer.records.connection import SIDECAR_SUFFIXES, open_connection
from ubix_viewer.records.gradings import get_current_time

_CORRUPTION_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_CORRUPTION_MESSAGES = ("Could not decode to UTF-8", "malformed JSON")  # these errors have no specific code


class RecordError(UbixError):
    """The record cannot be read or written. The analysis of a scan does not depend on it."""


class CorruptRecordError(RecordError):
    """The record's file is corrupt."""


class InvalidEntryError(CorruptRecordError):
    """One entry does not match its schema. The rest of the record is usable."""


def get_data_directory(create: bool = False) -> Path:
    """Return the user's data directory.

    With ``create``, try to create it with mode 0700. A failure is reported by the write that follows.
    """
    directory = platformdirs.user_data_path("ubix-viewer", appauthor=False)
    if create:
        with suppress(OSError):
            directory.mkdir(0o700, parents=True, exist_ok=True)
    return directory


class RecordDatabase:
    """The record's file. Each transaction has its own connection, so any thread or process can use it.

    A read never creates or migrates the file. A ``read_only`` database does not quarantine a corrupt file either.

    Attributes
    ----------
    recovery_message
        Instructions for the user after a corrupt file was quarantined; otherwise empty.
    """

    def __init__(self, path: Path | None = None, read_only: bool = False) -> None:
        self.path = (path or get_data_directory() / "reviews.sqlite").absolute()
        self.read_only = read_only
        self.recovery_message = ""
        self._memory_copies: dict[int, sqlite3.Connection] = {}
        self._lock = threading.RLock()

    @property
    def exists(self) -> bool:
        return self.path.exists()

    @property
    def format1_backup_path(self) -> Path:
        return self.path.with_stem(f"{self.path.stem}-format-1")

    @property
    def exposure_log_path(self) -> Path:
        return self.path.with_name(f"{self.path.name}-exposures")

    @property
    def quarantined_paths(self) -> list[Path]:
        return sorted(self.path.parent.glob(f"{self.path.stem}-damaged-*{self.path.suffix}"))

    def owns_path(self, path: Path) -> bool:
        """Return whether ``path`` is, or would be, the record's file or one of its auxiliary files."""
        path, record_path = Path(os.path.realpath(path)), Path(os.path.realpath(self.path))
        return path.parent == record_path.parent and record_path.suffix in path.name.lower()

    def read_format_version(self) -> int:
        """Return the format of the file on disk, or 0 if nothing is stored."""
        with self._translate_errors("read"), closing(self._connect_for_reading()) as connection:
            return self._check_format_version(connection)

    def read_revision(self) -> int:
        """Return a number that changes with every write, by any process."""
        with self.begin_read() as connection:
            return int(connection.execute("SELECT revision FROM about").fetchone()[0])

    @contextmanager
    def begin_read(self) -> Iterator[sqlite3.Connection]:
        """Yield a consistent snapshot in the current format, whatever the format on disk."""
        with self._translate_errors("read"), closing(self._connect_for_reading()) as connection:
            connection.execute("BEGIN")
            version = self._check_format_version(connection)
            if version == 2:
                schema.emulate_format_3(connection)
            connection.execute("PRAGMA query_only = ON")
            if version >= 2:
                yield connection
            else:
                with self._lock:
                    yield self._get_memory_copy(connection, version)

    @contextmanager
    def begin_write(self) -> Iterator[sqlite3.Connection]:
        """Yield a write transaction, which is synchronized to disk when the block ends without an error."""
        if self.read_only:
            raise RecordError(f"The record {self.path} is open read-only.")
        with self._translate_errors("written"):
            self._restrict_permissions()
            if self._is_write_protected:
                raise RecordError(f"The record {self.path} cannot be written: it or its directory is write-protected.")
            with closing(open_connection(self.path)) as connection:
                self._check_format_version(connection)
                connection.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; BEGIN IMMEDIATE")
                if (version := self._check_format_version(connection)) < schema.FORMAT_VERSION:
                    if version == 1:
                        migration_v1.write_backup(self.path, self.format1_backup_path)
                    _migrate_record(connection, version)
                yield connection
                connection.execute("UPDATE about SET revision = revision + 1")
                connection.execute("COMMIT")

    def purge_deleted_content(self) -> None:
        """Rebuild the file and empty its log. ``secure_delete`` alone misses old copies of rows that moved."""
        with self._translate_errors("cleared of erased content"):
            with closing(open_connection(self.path)) as connection:
                connection.execute("VACUUM")
            with closing(open_connection(self.path)) as connection:
                # The exclusive lock excludes the WAL-reset bug; see the connection module.
                try:
                    connection.executescript("PRAGMA locking_mode = EXCLUSIVE; PRAGMA wal_checkpoint(TRUNCATE)")
                except sqlite3.OperationalError as error:
                    if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                        raise
                    message = f"Another program has {self.path} open. The erased content is removed when it closes."
                    raise RecordError(message) from error

    @property
    def _is_write_protected(self) -> bool:
        """In that state SQLite cannot create sidecar files, or leaves read-only ones that block later writes."""
        return not (os.access(self.path, os.W_OK) and os.access(self.path.parent, os.W_OK))

    def _restrict_permissions(self) -> None:
        """Create the file if necessary, and remove the group and world permissions that a restored backup can have."""
        self.path.parent.mkdir(0o700, parents=True, exist_ok=True)
        if not self.path.exists():
            self.path.touch(0o600)
        if (mode := self.path.stat().st_mode) & 0o077:
            with suppress(OSError):  # some file systems have no modes
                self.path.chmod(mode & 0o700)

    def _connect_for_reading(self) -> sqlite3.Connection:
        if not self.path.exists():
            return sqlite3.connect(":memory:", isolation_level=None)
        is_immutable = self._is_write_protected and not Path(f"{self.path}-wal").exists()
        return open_connection(self.path, "mode=ro&immutable=1" if is_immutable else "mode=rw")

    def _check_format_version(self, connection: sqlite3.Connection) -> int:
        version: int = connection.execute("PRAGMA user_version").fetchone()[0]
        if version > schema.FORMAT_VERSION:
            raise RecordError(
                f"The record {self.path} has format {version}, from a newer UBIX Viewer. Upgrade to open it."
            )
        return version

    def _get_memory_copy(self, connection: sqlite3.Connection, version: int) -> sqlite3.Connection:
        """Return a migrated in-memory copy of an empty file or of a record of format 1."""
        if version not in self._memory_copies:
            memory_copy = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
            weakref.finalize(self, memory_copy.close)
            if version:
                connection.backup(memory_copy)
            _migrate_record(memory_copy, version)
            self._memory_copies[version] = memory_copy
        return self._memory_copies[version]

    @contextmanager
    def _translate_errors(self, operation: str) -> Iterator[None]:
        inode = self._get_inode()
        try:
            yield
        except sqlite3.ProgrammingError, sqlite3.IntegrityError:
            raise  # bugs, which the user cannot correct
        except msgspec.ValidationError as error:
            message = f"An entry in the record {self.path} is damaged. Restore the record from a backup."
            raise InvalidEntryError(message) from error
        except (sqlite3.Error, OSError, json.JSONDecodeError) as error:
            if _is_corruption_error(error):
                raise CorruptRecordError(self._quarantine_file(inode)) from error
            cause = error.strerror if isinstance(error, OSError) else error
            raise RecordError(f"The record {self.path} cannot be {operation}: {cause}.") from error

    def _quarantine_file(self, inode: int | None) -> str:
        """Rename the corrupt file, unless another process has replaced ``inode``, and return a message for the user."""
        prefix = f"The record {self.path} is damaged."
        quarantine_path = self.path.with_stem(f"{self.path.stem}-damaged-{get_current_time():%Y%m%d-%H%M%S-%f}")
        with self._lock:
            if self.read_only or inode != self._get_inode():
                return self.recovery_message or f"{prefix} Restore a backup, or open the window to start a new record."
            try:
                for suffix in (*SIDECAR_SUFFIXES, ""):
                    with suppress(FileNotFoundError):
                        Path(f"{self.path}{suffix}").rename(f"{quarantine_path}{suffix}")
            except OSError as error:
                return f"{prefix} It cannot be renamed: {error.strerror}. Restore it from a backup."
            self.recovery_message = (
                f"{prefix} It was renamed {quarantine_path.name}, and a new record is in use. "
                "To recover earlier gradings, run this on that file or on a backup: ubix record merge FILE"
            )
            return self.recovery_message

    def _get_inode(self) -> int | None:
        try:
            return self.path.stat().st_ino
        except OSError:
            return None


def _migrate_record(connection: sqlite3.Connection, version: int) -> None:
    schema.upgrade_tables(connection, version)
    if version == 1:
        migration_v1.migrate_reviews(connection)


def _is_corruption_error(error: Exception) -> bool:
    """Return whether ``error`` indicates a corrupt page, or corrupt text, which SQLite does not validate."""
    if isinstance(error, sqlite3.Error):
        primary_code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        return primary_code in _CORRUPTION_CODES or str(error).startswith(_CORRUPTION_MESSAGES)
    return isinstance(error, json.JSONDecodeError)
