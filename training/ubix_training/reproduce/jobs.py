"""Runs independent jobs in parallel, and caches each result so that an interrupted experiment resumes."""

import sys
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import msgspec
import torch

from ubix_engine.atomic_write import replace_atomically

type JobResult = dict[str, Any]


def run_jobs(jobs: Mapping[str, Callable[[], JobResult]], directory: Path, workers: int) -> dict[str, JobResult]:
    """Run the ``jobs`` that have no result in ``directory`` on ``workers`` processes, and return all results by name.

    A job's name is its cache key, so it must change with its inputs. Each result gains ``seconds`` of CPU time.
    """
    directory.mkdir(parents=True, exist_ok=True)
    paths = {name: directory / f"{name}.json" for name in jobs}
    pending = [(job, paths[name]) for name, job in jobs.items() if not paths[name].exists()]
    if workers == 1:
        for job, path in pending:
            _run_job(job, path)
    else:
        pool = ProcessPoolExecutor(workers, get_context("spawn"), torch.set_num_threads, (1,))
        try:
            for future in [pool.submit(_run_job, job, path) for job, path in pending]:
                future.result()
        finally:
            pool.shutdown(cancel_futures=True)
    return {name: msgspec.json.decode(path.read_bytes()) for name, path in paths.items()}


def _run_job(job: Callable[[], JobResult], path: Path) -> None:
    torch.set_flush_denormal(True)  # weights that decay towards zero would slow a CPU many times over
    start = time.process_time()
    result = job() | {"seconds": time.process_time() - start}
    with replace_atomically(path) as temporary_path:
        temporary_path.write_bytes(msgspec.json.encode(result))
    print(f"Finished {path.stem}", file=sys.stderr)
