"""The Qt adapter of :class:`Executor`: tasks run on worker threads, and their callbacks on the UI thread."""

from collections.abc import Callable
from contextlib import suppress

from psygnal import SignalInstance
from PySide6.QtCore import QObject, Qt, QTimer, Signal

from ubix_viewer.services.executor import Executor, TaskContext

type Post = Callable[..., None]
"""``post(function, *arguments)`` calls ``function`` on the UI thread, or raises ``CancelledError`` in a stale task."""


_RELEASE_INTERVAL_MS = 250
_THROTTLE_INTERVAL_MS = 250
_retained_references: list[tuple[Executor, tuple[object, ...]]] = []


def _retain_until_idle(executor: Executor, *references: object) -> None:
    """Hold ``executor`` and ``references`` on the UI thread until the worker threads have ended.

    A task can outlive its window. The worker thread would then drop the last reference to a Qt wrapper, and PySide
    crashes when it deallocates one outside the UI thread.
    """
    if not _retained_references:
        QTimer.singleShot(_RELEASE_INTERVAL_MS, _release_idle_references)
    _retained_references.append((executor, references))


def _release_idle_references() -> None:
    _retained_references[:] = [entry for entry in _retained_references if not entry[0].wait(0)]
    if _retained_references:
        QTimer.singleShot(_RELEASE_INTERVAL_MS, _release_idle_references)


class _UiDispatcher(QObject):
    """Queues calls from any thread to the UI thread, until its parent is deleted."""

    _dispatched = Signal(object)

    def __init__(self, parent: QObject, slot: Callable[..., object] = lambda callback: callback()) -> None:
        super().__init__(parent)
        self._slot = slot
        self._dispatched.connect(self._call_slot, Qt.ConnectionType.QueuedConnection)

    def dispatch(self, *arguments: object) -> None:
        with suppress(RuntimeError):  # the C++ object has been deleted
            self._dispatched.emit(arguments)

    def _call_slot(self, arguments: tuple[object, ...]) -> None:
        self._slot(*arguments)


class TaskRunner(QObject):
    """Runs tasks concurrently. The callbacks of a cancelled task are dropped, even if they are already queued.

    ``failed`` carries the error message of each task that raises.
    """

    failed = Signal(str)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._executor = Executor("ui-task", max_workers=None, dispatch=_UiDispatcher(self).dispatch)
        self._executor.failed.connect(self._emit_failed)

    def start_task(self, task: Callable[[Post], object]) -> None:
        """Cancel the previous tasks and run ``task(post)``. ``post()`` without arguments only checks cancellation."""

        def run_task(context: TaskContext) -> None:
            task(lambda *call: context.post(*call) if call else context.check_cancelled())

        self.cancel_tasks()
        self._executor.submit(run_task)
        _retain_until_idle(self._executor, self, task)

    def submit_task[T](
        self,
        task: Callable[[], T],
        on_result: Callable[[T], object],
        on_error: Callable[[str], object] | None = None,
    ) -> None:
        """Run ``task`` without cancelling others, then call ``on_result(result)`` or ``on_error(message)``."""
        self._executor.submit(lambda _: task(), on_result=on_result, on_error=on_error)
        _retain_until_idle(self._executor, self, task, on_result, on_error)

    def cancel_tasks(self) -> None:
        self._executor.cancel()

    def wait_for_tasks(self, timeout: float | None = None) -> None:
        """Block until the worker threads have ended, or for at most ``timeout`` seconds."""
        self._executor.wait(timeout)

    def _emit_failed(self, message: str) -> None:
        self.failed.emit(message)


def connect_queued(signal: SignalInstance, slot: Callable[..., object], parent: QObject) -> None:
    """Call ``slot`` on the UI thread when any thread emits ``signal``, until ``parent`` is deleted."""
    signal.connect(_UiDispatcher(parent, slot).dispatch)


class _Throttle(QTimer):
    """Calls ``slot`` at once on a first request, and once more per interval if further requests arrive."""

    def __init__(self, parent: QObject, slot: Callable[[], object]) -> None:
        super().__init__(parent, singleShot=True, interval=_THROTTLE_INTERVAL_MS)
        self._slot, self._is_requested = slot, False
        self.timeout.connect(self._call_if_due)

    def request_call(self) -> None:
        self._is_requested = True
        self._call_if_due()

    def _call_if_due(self) -> None:
        if self._is_requested and not self.isActive():
            self._is_requested = False
            self.start()
            self._slot()


def connect_throttled(signal: SignalInstance, slot: Callable[[], object], parent: QObject) -> None:
    """Like :func:`connect_queued`, but call ``slot`` at most every 250 ms. The last emission is never lost.

    Use it for a ``slot`` that starts a query: an import changes the record hundreds of times a second.
    """
    connect_queued(signal, _Throttle(parent, slot).request_call, parent)
