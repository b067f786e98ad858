"""Read-only access to another record, in batches of scans, for a merge."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import batched
from pathlib import Path
from sqlite3 import Connection

from ubix_engine import UbixError
from ubix_viewer.records import graders, history_store, treatments
from ubix_viewer.records.database import CorruptRecordError, RecordDatabase
from ubix_viewer.records.gradings import UNNAMED_GRADER, Grader
from ubix_viewer.records.recovery import recover_record
from ubix_viewer.records.scan_history import ScanHistory
from ubix_viewer.records.schema import LEGACY_ONLY
from ubix_viewer.records.treatments import TreatmentVersion

_SQLITE_SIGNATURE = b"SQLite format 3\0"
_BATCH_SIZE = 50


@dataclass(frozen=True)
class MergeEntry:
    """One scan of the source record.

    Attributes
    ----------
    outputs
        The serialized network outputs, by run ID.
    patient_scan_ids
        The IDs of all scans of its patient.
    graders
        By the grader name in the source's gradings.
    treatment_versions
        Those of the scan's origin, if this is the first entry of that origin.
    is_isolated, is_inherited, is_legacy_only
        The scan's ``apart`` and ``inherited`` columns, and whether it is known only from an earlier release.
    """

    history: ScanHistory
    outputs: dict[str, bytes]
    patient_scan_ids: list[str]
    graders: dict[str, Grader]
    treatment_versions: list[TreatmentVersion]
    is_isolated: bool
    is_inherited: bool
    is_legacy_only: bool


class MergeSource:
    """A record of any format, or a copy of one.

    Attributes
    ----------
    is_own_record
        Whether it is this workstation's quarantined record, of which all decoded scans are read. Of another record,
        only scans with gradings or treatments are read, and the unnamed grader gets a distinct name.
    is_corrupt
        Whether corruption was found. The rows that can be recovered are still read.
    """

    def __init__(self, path: Path, is_own_record: bool) -> None:
        self.path, self.is_own_record, self.is_corrupt = path, is_own_record, False
        self._yielded_ids: set[str] = set()

    def iter_batches(self) -> Iterator[list[MergeEntry]]:
        """Yield each scan once. Raise :class:`UbixError` if the file is not a record."""
        try:
            with self._open_database().begin_read() as connection:
                yield from self._read_batches(connection)
        except CorruptRecordError:
            self.is_corrupt = True
            with recover_record(self.path) as connection:
                yield from self._read_batches(connection)

    def _open_database(self) -> RecordDatabase:
        try:
            with self.path.open("rb") as file:
                signature = file.read(len(_SQLITE_SIGNATURE))
        except OSError as error:
            raise UbixError(f"{self.path} cannot be read: {error.strerror}.") from error
        database = RecordDatabase(self.path, read_only=True)
        if signature != _SQLITE_SIGNATURE or not database.read_format_version():
            raise UbixError(
                f"{self.path} is not a UBIX Viewer record. At the other workstation, create one with: ubix record copy"
            )
        return database

    def _read_batches(self, connection: Connection) -> Iterator[list[MergeEntry]]:
        graders_by_name = {grader.name: grader for grader in graders.list_graders(connection)}
        if self.is_own_record:
            scan_ids = [scan_id for (scan_id,) in connection.execute("SELECT id FROM scan WHERE digest != ''")]
        else:
            scan_ids = history_store.list_scan_ids_with_gradings(connection)
            record_key: str = connection.execute("SELECT key FROM about").fetchone()[0]
            graders_by_name[""] = Grader(f"{UNNAMED_GRADER} {record_key[:4].upper()}")
        scan_ids += treatments.list_treated_scan_ids(connection)
        remaining_ids = [scan_id for scan_id in dict.fromkeys(scan_ids) if scan_id not in self._yielded_ids]
        visited_origins: set[str] = set()
        for batch in batched(remaining_ids, _BATCH_SIZE, strict=False):
            histories = history_store.load_histories(connection, batch)
            yield [_load_entry(connection, history, graders_by_name, visited_origins) for history in histories]
            self._yielded_ids.update(batch)


def _load_entry(
    connection: Connection, history: ScanHistory, graders_by_name: dict[str, Grader], visited_origins: set[str]
) -> MergeEntry:
    scan = history.scan
    origin, is_isolated, is_inherited, listed = connection.execute(
        "SELECT origin, apart, inherited, listed FROM scan WHERE id = ?", (scan.id,)
    ).fetchone()
    is_first_of_origin = origin not in visited_origins
    visited_origins.add(origin)
    return MergeEntry(
        history,
        dict(connection.execute("SELECT id, outputs FROM run WHERE scan = ?", (scan.id,))),
        [scan_id for (scan_id,) in connection.execute("SELECT id FROM scan WHERE patient = ?", (scan.patient_key,))],
        graders_by_name,
        treatments.load_treatment_versions(connection, scan.id, whole_patient=False) if is_first_of_origin else [],
        bool(is_isolated),
        bool(is_inherited),
        listed == LEGACY_ONLY,
    )
