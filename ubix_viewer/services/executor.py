"""Background execution with cancellation and an error path. All threaded work of the viewer runs on an executor."""

import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable
from contextlib import suppress
from contextvars import Context, copy_context
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

from psygnal import Signal

from ubix_engine.errors import CancelledError
from ubix_viewer.services.error_log import describe_error, log_error

type Dispatch = Callable[[Callable[[], object]], object]


def call_directly(callback: Callable[[], object]) -> None:
    """Run ``callback`` on the calling thread. This is the default :data:`Dispatch`."""
    callback()


class TaskContext:
    """The argument of a task, through which it observes cancellation and reports partial results."""

    def __init__(self, wait_while_paused: Callable[[TaskContext], None], dispatch: Dispatch) -> None:
        self.is_cancelled = False
        self._wait_while_paused, self._dispatch = wait_while_paused, dispatch

    def check_cancelled(self, *_: object) -> None:
        """Block while the executor is paused, then raise :class:`CancelledError` if the task is cancelled.

        Arguments are ignored, so that the method can serve as a progress callback.
        """
        self._wait_while_paused(self)
        if self.is_cancelled:
            raise CancelledError

    def post(self, function: Callable[..., object], *arguments: object) -> None:
        """Dispatch ``function(*arguments)``. The call is dropped if the task is cancelled before it is delivered."""
        self.check_cancelled()
        self._dispatch(lambda: self.is_cancelled or function(*arguments))


@dataclass(frozen=True)
class _Submission:
    task: Callable[[TaskContext], Any]
    context: TaskContext
    on_result: Callable[[Any], object] | None
    on_error: Callable[[str], object] | None
    start_time: float
    caller_variables: Context = field(default_factory=copy_context)


class Executor:
    """Runs tasks in submission order on daemon threads, which exist only while there is work.

    Parameters
    ----------
    max_workers
        The maximum number of concurrent tasks, or ``None`` for no limit.
    dispatch
        Delivers every callback and signal, for example to the UI thread.

    Attributes
    ----------
    progressed
        Emitted after each task, and when the executor becomes idle.
    failed
        Emitted with the error message of each task that raises.
    completed_count, total_count
        The numbers of tasks since the executor was last idle.
    """

    progressed = Signal()
    failed = Signal(str)

    def __init__(self, name: str, *, max_workers: int | None = 1, dispatch: Dispatch = call_directly) -> None:
        self.completed_count = self.total_count = 0
        self._name, self._max_workers, self._dispatch = name, max_workers, dispatch
        self._pending: OrderedDict[Hashable, _Submission] = OrderedDict()
        # A context stays alive while its task is pending or running, or has an undelivered callback.
        self._contexts: WeakValueDictionary[Hashable, TaskContext] = WeakValueDictionary()
        self._threads: list[threading.Thread] = []
        self._worker_count = 0
        self._is_paused = False
        self._condition = threading.Condition()

    @property
    def is_busy(self) -> bool:
        return self._worker_count > 0

    def submit[T](
        self,
        task: Callable[[TaskContext], T],
        *,
        on_result: Callable[[T], object] | None = None,
        on_error: Callable[[str], object] | None = None,
        key: Hashable = None,
        first: bool = False,
        delay: float = 0,
    ) -> None:
        """Queue ``task``. Unless it is cancelled, either ``on_result`` or ``on_error`` is dispatched afterwards.

        The task runs with the caller's context variables.

        Parameters
        ----------
        on_error
            Receives a message for the user.
        key
            Cancels the previous task with an equal key, so that a stale result is never delivered.
        first
            Whether to run before the pending tasks.
        delay
            The minimum time before the task starts, in seconds.
        """
        key = object() if key is None else key
        context = TaskContext(self._wait_while_paused, self._dispatch)
        with self._condition:
            if previous_context := self._contexts.get(key):
                previous_context.is_cancelled = True
            if not self.is_busy:
                self.completed_count = self.total_count = 0
            self.total_count += key not in self._pending
            self._contexts[key] = context
            self._pending[key] = _Submission(task, context, on_result, on_error, time.monotonic() + delay)
            if first:
                self._pending.move_to_end(key, last=False)
            if self._max_workers is None or self._worker_count < self._max_workers:
                self._start_worker()
            self._condition.notify_all()

    def cancel(self) -> None:
        """Drop the pending tasks and undelivered callbacks. A running task stops at its next cancellation check."""
        with self._condition:
            for context in self._contexts.values():
                context.is_cancelled = True
            self.total_count -= len(self._pending)
            self._pending.clear()
            self._condition.notify_all()

    def set_paused(self, is_paused: bool) -> None:
        """While paused, no task starts, and running tasks block at their next cancellation check."""
        with self._condition:
            self._is_paused = is_paused
            self._condition.notify_all()

    def wait(self, timeout: float | None = None) -> bool:
        """Join the worker threads for at most ``timeout`` seconds, and return whether all have ended."""
        deadline = None if timeout is None else time.monotonic() + timeout
        while thread := next((thread for thread in self._threads if thread.is_alive()), None):
            thread.join(None if deadline is None else deadline - time.monotonic())
            if thread.is_alive():
                return False
        return True

    def _start_worker(self) -> None:
        thread = threading.Thread(target=self._run_worker, name=self._name, daemon=True)
        thread.start()
        self._threads = [*filter(threading.Thread.is_alive, self._threads), thread]
        self._worker_count += 1

    def _run_worker(self) -> None:
        while submission := self._take_submission():
            _call_logging_errors(partial(self._run_task, submission))
            with self._condition:
                self.completed_count += 1
            _call_logging_errors(partial(self._dispatch, self.progressed.emit))
        _call_logging_errors(partial(self._dispatch, self.progressed.emit))

    def _take_submission(self) -> _Submission | None:
        """Block until a task is due. If none is pending, deregister the calling worker and return ``None``."""
        with self._condition:
            while self._pending:
                now = time.monotonic()
                for key, submission in self._pending.items():
                    if submission.start_time <= now:
                        return self._pending.pop(key)
                self._condition.wait(min(submission.start_time for submission in self._pending.values()) - now)
            self._worker_count -= 1
            return None

    def _run_task(self, submission: _Submission) -> None:
        context = submission.context
        with suppress(CancelledError):
            try:
                context.check_cancelled()
                result = submission.caller_variables.run(submission.task, context)
            except CancelledError:
                raise
            except Exception as error:
                message = describe_error(error)
                if submission.on_error:
                    context.post(submission.on_error, message)
                context.post(self.failed.emit, message)
            else:
                if submission.on_result:
                    context.post(submission.on_result, result)

    def _wait_while_paused(self, context: TaskContext) -> None:
        with self._condition:
            self._condition.wait_for(lambda: not self._is_paused or context.is_cancelled)


def _call_logging_errors(function: Callable[[], object]) -> None:
    """Keep the worker thread alive when a callback raises."""
    try:
        function()
    except Exception as error:
        log_error(error)
