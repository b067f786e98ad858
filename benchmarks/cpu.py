"""One cube from file to measurements and stage, against the paper's ensemble on the same cores."""

import subprocess
import sys
from pathlib import Path

from benchmarks.baseline import create_paper_ensemble
from benchmarks.common import Table, load_real_cube, measure_seconds, write_cube
from ubix_engine import Ensemble, read_volume


def run_benchmark(directory: Path) -> Table:
    ensemble, path = Ensemble(device="cpu"), write_cube(directory / "cube.dcm")

    def analyze_file(scan: Path) -> object:
        analysis = ensemble.analyze(read_volume(scan))
        return analysis.status, analysis.measurements, analysis.mil

    def run_command(*arguments: object) -> object:
        command_line = [sys.executable, "-m", "ubix_viewer.cli", *map(str, arguments), "--device", "cpu"]
        return subprocess.run(command_line, check=True, capture_output=True)

    times = {"Read, measure and stage": measure_seconds(lambda: analyze_file(path), 9)}
    if (pixels := load_real_cube()) is not None:
        real = write_cube(directory / "real.dcm", pixels)
        times["The same, on a real eye's pixels"] = measure_seconds(lambda: analyze_file(real), 9)
    times["`ubix analyze`, start-up included"] = measure_seconds(lambda: run_command("analyze", path, "--json"))
    times["`ubix report`, start-up included"] = measure_seconds(
        lambda: run_command("report", path, "-o", directory / "report.pdf"), 1
    )
    baseline = measure_seconds(create_paper_ensemble("cpu"), 1)
    unbatched = measure_seconds(create_paper_ensemble("cpu", chunk=1), 1)
    yield "Uncompressed DICOM cube", "Seconds", "Times faster"
    for name, duration in {"Baseline": baseline, "Baseline, one B-scan at a time": unbatched, **times}.items():
        yield name, f"{duration:.2f}", f"{baseline / duration:.0f}"
