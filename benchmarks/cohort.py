"""The overhead of ``ubix analyze`` per scan of a cohort, beyond reading and analysis."""

import os
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import distributed

from benchmarks.common import Table, create_cube
from tests import writers
from ubix_engine import Ensemble, read_volume
from ubix_engine.json_result import serialize_analysis
from ubix_viewer.cli.main import main

_SMALL_COHORT_SIZE = 4


def run_benchmark(directory: Path) -> Table:
    """Take the time per scan as the slope between a small and a large cohort, which excludes start-up."""
    local_cluster: Callable[..., Any] = distributed.LocalCluster
    options = {"n_workers": 1, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    inputs = {
        "One B-scan": (writers.write_dicom(directory / "one.dcm", create_cube()[64:65]), 204),
        "The cube": (writers.write_dicom(directory / "cube.dcm", create_cube()), 16),
    }
    yield "Scan", "Method", "Start, s", "Each scan, ms", "Over the Python loop, ms"
    with local_cluster(**options) as cluster:
        methods = {
            "`--csv`": [],
            "`--csv --jobs 2`": ["--jobs", "2"],
            "`--csv --scheduler`, one local worker": ["--scheduler", cluster.scheduler_address],
        }
        for name, (path, large_cohort_size) in inputs.items():
            baseline = _time_python_loop(path, large_cohort_size)
            yield name, "A Python loop", "", f"{1000 * baseline:.1f}", ""
            for method, extra_arguments in methods.items():
                short, long = (
                    _time_command(path, count, directory / "table.csv", extra_arguments)
                    for count in (_SMALL_COHORT_SIZE, large_cohort_size)
                )
                per_scan = (long - short) / (large_cohort_size - _SMALL_COHORT_SIZE)
                yield (
                    name,
                    method,
                    f"{short - _SMALL_COHORT_SIZE * per_scan:.2f}",
                    f"{1000 * per_scan:.1f}",
                    f"{1000 * (per_scan - baseline):+.1f}",
                )


def _time_python_loop(path: Path, count: int) -> float:
    ensemble = Ensemble(device="cpu")
    serialize_analysis(ensemble.analyze(read_volume(path)))
    start = time.perf_counter()
    for _ in range(count):
        serialize_analysis(ensemble.analyze(read_volume(path)))
    return (time.perf_counter() - start) / count


def _time_command(path: Path, count: int, table: Path, extra_arguments: list[str]) -> float:
    start = time.perf_counter()
    with Path(os.devnull).open("w", encoding="utf-8") as null_output, redirect_stdout(null_output):
        status = main(["analyze", *[str(path)] * count, "--device", "cpu", "--csv", str(table), *extra_arguments])
    assert status == 0
    return time.perf_counter() - start
