"""The main loop of ``ubix analyze``: submits a job per scan, and writes the results in input order."""

import argparse
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from pathlib import Path

from ubix_engine import UbixError
from ubix_engine.model.onnx_session import Device
from ubix_engine.scan.orientation import Orientation
from ubix_viewer.cli import options
from ubix_viewer.cli.cohort.checkpoint import Checkpoint
from ubix_viewer.cli.cohort.csv_writer import CohortTable
from ubix_viewer.cli.cohort.discovery import find_scans
from ubix_viewer.cli.cohort.isolated_search import search_path_in_pool
from ubix_viewer.cli.cohort.job_runner import JobRunner
from ubix_viewer.cli.cohort.jobs import AnalysisJob, JobOptions, JobResult, resolve_model, run_job_in_pool
from ubix_viewer.cli.cohort.worker_pool import WorkerCrashedError, WorkerPool
from ubix_viewer.export import output_files
from ubix_viewer.records.scan_history import ScanHistory
from ubix_viewer.services.record_service import RecordService

_QUEUED_JOBS_PER_WORKER = 8  # so that one slow scan does not leave the other workers idle


def analyze_paths(arguments: argparse.Namespace, pool: WorkerPool) -> bool:
    """Analyze the scans that `arguments` name in `pool`, and return whether all could be read."""
    table = CohortTable(arguments.csv) if arguments.csv else None
    if table:
        table.validate_sources(arguments.path)
    has_orientation = arguments.axes or arguments.upside_down
    orientation = Orientation(arguments.axes or Orientation().axes, arguments.upside_down) if has_orientation else None
    search = partial(search_path_in_pool, pool, recursive=arguments.recursive)

    with ExitStack() as stack:
        scans = stack.enter_context(closing(find_scans(arguments.path, search, arguments.demo, arguments.layers)))
        first_scans = list(islice(scans, 2))
        is_cohort = len(first_scans) > 1
        records = stack.enter_context(options.open_record_service())
        job_options = _build_job_options(arguments, pool, records, orientation)
        jobs: Iterable[AnalysisJob] = (AnalysisJob(job_options, *scan) for scan in chain(first_scans, scans))
        if table and table.may_overwrite_source:
            jobs = list(jobs)
            output_files.validate_output_path(table.path, (file for job in jobs for file in job.series.info.files))
        checkpoint = stack.enter_context(Checkpoint(table.path)) if table and is_cohort else None
        concurrency, execute = _select_backend(arguments, pool, stack)
        runner = JobRunner(execute, records, checkpoint, orientation)
        results = _map_in_order(runner.run_job, jobs, concurrency, stack)
        succeeded = _write_results(results, records, table, arguments.json, is_cohort and sys.stderr.isatty())
        if table:
            table.commit()
        return succeeded


def _build_job_options(
    arguments: argparse.Namespace, pool: WorkerPool, records: RecordService, orientation: Orientation | None
) -> JobOptions:
    model = arguments.model and arguments.model.absolute()
    local_device: Device = "cpu" if arguments.scheduler else arguments.device
    try:
        with pool.lease_worker() as worker:
            fingerprint, settings = worker.call(resolve_model, model, local_device, arguments.measure, arguments.mode)
    except WorkerCrashedError as error:
        raise UbixError("A worker process crashed while starting or loading the model.") from error
    is_record_usable = records.database.exists and not (arguments.scheduler or orientation)
    return JobOptions(
        model,
        arguments.device,
        fingerprint,
        settings,
        Path.cwd(),
        arguments.json,
        arguments.layers,
        record_path=records.database.path if is_record_usable else None,
        include_legacy_decodings=records.database.exists and records.has_legacy_reviews(),
    )


def _select_backend(
    arguments: argparse.Namespace, pool: WorkerPool, stack: ExitStack
) -> tuple[int, Callable[[AnalysisJob], JobResult]]:
    """Return the number of concurrent jobs, and the function that executes one."""
    if not arguments.scheduler:
        return arguments.jobs or 1, partial(run_job_in_pool, pool)
    from ubix_viewer.cli.cohort.cluster import ClusterClient

    cluster = stack.enter_context(closing(ClusterClient(arguments.scheduler)))
    if not cluster.thread_count:
        options.print_warning("waiting for the cluster's first worker.")
    return arguments.jobs or cluster.concurrency, cluster.run_job


def _map_in_order[T](
    function: Callable[[AnalysisJob], T], jobs: Iterable[AnalysisJob], concurrency: int, stack: ExitStack
) -> Iterator[T]:
    """Like ``Executor.map`` with a buffer, but yields a finished result without first filling that buffer."""
    executor = ThreadPoolExecutor(concurrency)
    stack.callback(executor.shutdown, wait=False, cancel_futures=True)
    futures: deque[Future[T]] = deque()
    for job in jobs:
        futures.append(executor.submit(function, job))
        while futures and (futures[0].done() or len(futures) >= concurrency * _QUEUED_JOBS_PER_WORKER):
            yield futures.popleft().result()
    while futures:
        yield futures.popleft().result()


def _write_results(
    results: Iterable[tuple[JobResult, ScanHistory]],
    records: RecordService,
    table: CohortTable | None,
    as_json: bool,
    show_progress: bool,
) -> bool:
    """Print each result and add it to `table`, after recording the exposure. Return whether none was an error."""
    succeeded, printed_warnings = True, set[str]()
    if show_progress:
        from tqdm import tqdm

        results = tqdm(results, unit=" scans", mininterval=0, miniters=1)
    for result, history in results:
        view = records.disclose(history) if result.run else records.policy.apply(history)
        if table:
            table.add_row(replace(view, scan=result.scan, run=result.run))
        if show_progress:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)  # erases the progress line
        for warning in set(result.warnings) - printed_warnings:
            options.print_warning(warning)
            printed_warnings.add(warning)
        stream = sys.stderr if result.scan.error and not as_json else sys.stdout
        print(result.json if as_json else result.text, file=stream, flush=True)
        succeeded = succeeded and not result.scan.error
    return succeeded
