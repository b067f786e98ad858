"""Runs jobs on a Dask cluster. Each Dask worker uses child processes, so that a bad scan does not kill it."""

import logging
import multiprocessing
import threading
from collections.abc import Callable
from typing import Any

from ubix_engine import UbixError
from ubix_viewer.cli.cohort.jobs import AnalysisJob, JobResult, run_job_in_pool
from ubix_viewer.cli.cohort.worker_pool import WorkerPool

CONNECT_TIMEOUT_S = 10
_JOBS_PER_THREAD, _MIN_CONCURRENCY = 2, 8  # keeps a job queued for every worker, including one that joins later
_IDLE_TIMEOUT_S = 20


class ClusterClient:
    """A thread-safe connection to the scheduler at `address`. `thread_count` is the cluster's, when connecting."""

    def __init__(self, address: str) -> None:
        try:
            import distributed
        except ImportError as error:
            raise UbixError("--scheduler needs an installation from source with ubix-viewer[cluster].") from error
        for name in ("distributed", "distributed.client"):  # run_job reports a lost connection in one line
            logging.getLogger(name).setLevel(logging.CRITICAL)
        self.address = address
        connect: Callable[..., Any] = distributed.Client
        try:
            self._client = connect(address, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
            self.thread_count: int = sum(self._client.nthreads().values())
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise UbixError(f"No Dask scheduler responds at {address}: {error}") from error

    @property
    def concurrency(self) -> int:
        """The number of jobs to keep submitted."""
        return max(_MIN_CONCURRENCY, _JOBS_PER_THREAD * self.thread_count)

    def run_job(self, job: AnalysisJob) -> JobResult:
        """Submit `job` and wait for its result."""
        from distributed import KilledWorker

        try:
            result: JobResult = self._client.submit(_run_job_on_dask_worker, job, pure=False).result()
        except UbixError:
            raise
        except KilledWorker:
            return JobResult.from_error(job.series, "Every worker that took this scan was killed.")
        except ImportError as error:
            raise UbixError(f"The scheduler and its workers need UBIX Viewer installed: {error}.") from error
        except Exception as error:  # Dask's errors have no common base class
            raise UbixError(
                f"The cluster at {self.address} disconnected or failed ({type(error).__name__})."
            ) from error
        return result

    def close(self) -> None:
        self._client.close(timeout=CONNECT_TIMEOUT_S)


class _ExpiringPool:
    """The child processes of one Dask worker. They hold the model, and are killed after an idle timeout."""

    def __init__(self) -> None:
        self._pool = WorkerPool()
        self._idle_timer: threading.Timer | None = None
        self._lock = threading.Lock()

    def run_job(self, job: AnalysisJob) -> JobResult:
        try:
            return run_job_in_pool(self._pool, job)
        finally:
            with self._lock:
                if self._idle_timer:
                    self._idle_timer.cancel()
                self._idle_timer = threading.Timer(_IDLE_TIMEOUT_S, self._pool.kill_idle_workers)
                self._idle_timer.daemon = True
                self._idle_timer.start()


_dask_worker_pool = _ExpiringPool()


def _run_job_on_dask_worker(job: AnalysisJob) -> JobResult:
    # Dask marks its workers as daemons, which multiprocessing forbids to have children. Ours exit with their parent.
    multiprocessing.current_process().daemon = False
    return _dask_worker_pool.run_job(job)
