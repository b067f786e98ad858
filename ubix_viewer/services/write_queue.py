"""Ordered background writes to the record. A write that fails is kept and retried."""

import threading
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from sqlite3 import Connection

from psygnal import Signal

from ubix_engine import UbixError
from ubix_viewer.records.changes import Change, GradingChange
from ubix_viewer.records.database import InvalidEntryError, RecordDatabase
from ubix_viewer.services.error_log import log_error
from ubix_viewer.services.executor import Executor, TaskContext

# The interval of retries, of checks for other processes' writes, and of writes of coalesced changes.
POLL_INTERVAL_SECONDS = 1.0


@dataclass(frozen=True, eq=False)
class WriteRequest:
    """One transaction.

    Attributes
    ----------
    change
        The grader's work that ``write`` saves, if any.
    expendable
        Whether the data can be recomputed, like a model run. Such a request is dropped if the record is unavailable.
    """

    write: Callable[[Connection], object]
    scan_id: str = ""
    change: Change | None = None
    expendable: bool = False


class WriteQueue:
    """Runs write requests on an executor, and polls the record for writes by other processes.

    Attributes
    ----------
    changed
        Emitted on the executor's thread when the record or ``error`` has changed.
    error
        The message of the last failed attempt; empty if it succeeded.
    """

    changed = Signal()

    def __init__(self, database: RecordDatabase) -> None:
        self.database = database
        self.error = ""
        self._executor = Executor("record writer")
        self._pending: list[WriteRequest] = []
        self._in_progress: list[WriteRequest] = []
        self._rejected: list[WriteRequest] = []  # a retry cannot save these, and they must not block the others
        self._attempt_count = 0
        self._is_polling = self._is_closed = False
        self._revision: int | None = None
        self._condition = threading.Condition()

    @property
    def unsaved_changes(self) -> list[Change]:
        """The graders' changes that are not on disk, oldest first."""
        with self._condition:
            return [request.change for request in (*self._rejected, *self._pending) if request.change]

    def start(self) -> None:
        """Start polling the record. The first request also does."""
        with self._condition:
            if not self._is_polling:
                self._is_polling = True
                self._submit(self._poll, POLL_INTERVAL_SECONDS)

    def enqueue(self, request: WriteRequest) -> None:
        """Queue ``request`` and return. Typing and dragging are coalesced until the next poll; the rest starts now."""
        change = request.change
        is_deferred = isinstance(change, GradingChange) and not change.is_assessment
        with self._condition:
            last = self._pending[-1].change if self._pending and self._pending[-1] not in self._in_progress else None
            if (
                isinstance(change, GradingChange)
                and isinstance(last, GradingChange)
                and (both := change.coalesce_with(last))
            ):
                self._pending[-1] = replace(request, write=both.write, change=both)
            else:
                self._pending.append(request)
            if not is_deferred:
                self._submit(self._write_pending)
        self.start()

    def flush(self, timeout: float | None = None) -> bool:
        """Attempt the pending writes, wait at most ``timeout`` seconds, and return whether everything is saved."""
        with self._condition:
            if self._pending:
                required_count = self._attempt_count + 1 + bool(self._in_progress)
                self._submit(self._write_pending)
                self._condition.wait_for(
                    lambda: not self._pending or self._attempt_count >= required_count or self._is_closed, timeout
                )
            return not (self._pending or self._rejected)

    def discard_scans(self, scan_ids: Collection[str]) -> None:
        """Wait for the current attempt, then drop all requests for ``scan_ids``."""
        with self._condition:
            self._condition.wait_for(lambda: not self._in_progress)
            self._pending = [request for request in self._pending if request.scan_id not in scan_ids]
            self._rejected = [request for request in self._rejected if request.scan_id not in scan_ids]

    def close(self) -> None:
        """Make a last attempt, and stop the executor."""
        self.flush()
        with self._condition:
            self._is_closed = True
            self._executor.cancel()
            self._condition.notify_all()
        self._executor.wait()

    def _submit(self, task: Callable[[TaskContext], None], delay: float = 0) -> None:
        with self._condition:
            if not self._is_closed:
                self._executor.submit(task, key=task, delay=delay)

    def _poll(self, context: TaskContext) -> None:
        try:
            self._write_pending(context)
        finally:
            self._submit(self._poll, POLL_INTERVAL_SECONDS)

    def _write_pending(self, _: TaskContext) -> None:
        with self._condition:
            self._in_progress = list(self._pending)
        previous_state = (self._revision, self.error)
        finished, error = self._write_requests(self._in_progress)
        with self._condition:
            self._pending = [request for request in self._pending if request not in finished]
            if self._in_progress:
                self.error = error or (self.error if self._rejected else "")
                self._attempt_count += 1
            self._in_progress = []
            self._condition.notify_all()
        with suppress(UbixError):
            self._revision = self.database.read_revision()
        if (self._revision, self.error) != previous_state:
            self.changed.emit()

    def _write_requests(self, requests: list[WriteRequest]) -> tuple[set[WriteRequest], str]:
        """Return the requests that need no retry, and the last error message."""
        finished: set[WriteRequest] = set()
        message, recovery_message = "", self.database.recovery_message
        for request in requests:
            try:
                with self.database.begin_write() as connection:
                    request.write(connection)
            except InvalidEntryError as error:
                message = str(error)
                self._reject(request)
            except UbixError as error:
                was_quarantined = self.database.recovery_message != recovery_message  # then the retry will succeed
                return finished | {other for other in requests if other.expendable and not was_quarantined}, str(error)
            except Exception as error:
                message = log_error(error)
                self._reject(request)
            finished.add(request)
        return finished, message

    def _reject(self, request: WriteRequest) -> None:
        """Keep a grader's change among the unsaved changes."""
        if request.change:
            with self._condition:
                self._rejected.append(request)
