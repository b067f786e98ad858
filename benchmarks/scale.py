"""Time and memory as the input grows, through the command line."""

from pathlib import Path

import numpy as np

from benchmarks.common import Table, create_cube, run_in_subprocess, write_cube

_ANALYZE = """
import multiprocessing, resource, sys, time
start = time.perf_counter()
from ubix_viewer.cli.main import main
main(["analyze", *sys.argv[1:], "--device", "cpu"])
duration = time.perf_counter() - start
for worker in multiprocessing.active_children():
    worker.join()
print(duration, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024, peak())
"""


def run_benchmark(directory: Path) -> Table:
    cube_path = write_cube(directory / "usual.dcm")
    for number in range(40):
        (link_path := directory / "many" / str(number) / "cube.dcm").parent.mkdir(parents=True)
        link_path.hardlink_to(cube_path)
    inputs: dict[str, list[object]] = {
        "One B-scan": [write_cube(directory / "one.dcm", create_cube()[:1])],
        "The cube": [cube_path],
        "Ten times the cube, 1280 B-scans": [write_cube(directory / "large.dcm", np.tile(create_cube(), (10, 1, 1)))],
        "40 cubes, `--recursive --csv`": [directory / "many", "--recursive", "--csv", directory / "table.csv"],
    }
    yield "`ubix analyze`", "Seconds", "Peak MB, worker", "Peak MB, parent"
    for name, arguments in inputs.items():
        duration, worker_peak, parent_peak = run_in_subprocess(_ANALYZE, *arguments)
        yield name, f"{duration:.2f}", f"{worker_peak:.0f}", f"{parent_peak:.0f}"
