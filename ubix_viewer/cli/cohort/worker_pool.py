"""Worker processes that isolate native crashes. This module imports nothing slow, so that workers start early."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from functools import partial
from importlib import import_module

_STDOUT, _STDERR = 1, 2


class WorkerCrashedError(Exception):
    """The worker process crashed or was killed."""


class WorkerProcess:
    """One process. A crash breaks a whole ``ProcessPoolExecutor``, so each process has an executor of its own."""

    def __init__(self) -> None:
        self._executor = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _initialize_worker)
        self._executor.submit(_import_engine)

    def call[**P, T](self, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Run the picklable `function` in the process. An exception there is raised here as a ``UbixError``."""
        try:
            return self._executor.submit(_call_in_worker, partial(function, *args, **kwargs)).result()
        except BrokenProcessPool as error:
            raise WorkerCrashedError from error

    def kill(self) -> None:
        """Kill the process. A call that is waiting for it fails."""
        self._executor.kill_workers()


class WorkerPool:
    """A thread-safe pool that starts `initial_size` processes, and another whenever all are leased."""

    def __init__(self, initial_size: int = 0) -> None:
        self._idle = [WorkerProcess() for _ in range(initial_size)]
        self._leased: set[WorkerProcess] = set()
        self._is_closed = False
        self._lock = threading.Lock()

    @contextmanager
    def lease_worker(self) -> Iterator[WorkerProcess]:
        """Yield a worker for exclusive use. It is reused afterwards, unless the block raises."""
        with self._lock:
            if self._is_closed:
                raise CancelledError
            self._leased.add(worker := self._idle.pop() if self._idle else WorkerProcess())
        is_reusable = False
        try:
            yield worker
            is_reusable = True
        finally:
            with self._lock:
                if not self._is_closed:
                    self._leased.remove(worker)
                    if is_reusable:
                        self._idle.append(worker)
                    else:
                        worker.kill()

    def kill_idle_workers(self) -> None:
        with self._lock:
            while self._idle:
                self._idle.pop().kill()

    def close(self) -> None:
        """Kill every worker, including the leased ones."""
        with self._lock:
            self._is_closed = True
            while self._leased:
                self._leased.pop().kill()
        self.kill_idle_workers()


def _initialize_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl-C, and kills its workers
    os.dup2(_STDERR, _STDOUT)  # a native library's output must not corrupt the parent's JSON
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(0)


def _import_engine() -> None:
    import_module("ubix_viewer.cli.cohort.jobs")


def _call_in_worker[T](function: Callable[[], T]) -> T:
    from ubix_engine import UbixError
    from ubix_viewer.services.error_log import describe_error

    try:
        return function()
    except Exception as error:  # logged here, where its traceback is
        raise UbixError(describe_error(error)) from None
