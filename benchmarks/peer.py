"""Segmentation speed against eyesegpy, which needs its own environment: see ``docs/benchmarks.md``."""

import os
import subprocess
from pathlib import Path

from benchmarks.common import SHAPE, Table, measure_seconds, write_cube
from ubix_engine import Ensemble, read_volume
from ubix_training.evaluation.anatomy import segment_volume

_PEER_TIMING_SCRIPT = """
import pathlib, timeit, numpy, eyeseg
from eyeseg.models.feature_refinement_net import model
network = model(input_shape=(512, 512, 1), num_classes=3)
network.load_weights(pathlib.Path(eyeseg.__file__).parent / "models/weights/2c41ukad/model-best.h5")
bscan = numpy.random.default_rng(0).standard_normal((1, 512, 512, 1))
print(sorted(timeit.repeat(lambda: network.predict(bscan, verbose=0), number=1, repeat=5))[2])
"""


def run_benchmark(directory: Path) -> Table:
    """Yield the table's header and rows. Staging is left out, since a segmentation tool does none."""
    network, path = Ensemble(device="cpu").segmentation_network, write_cube(directory / "cube.dcm")
    own_seconds = measure_seconds(lambda: segment_volume(network, read_volume(path)).measurements, 9)
    timings = {"UBIX Viewer: read, segment and measure": own_seconds}
    if python := os.environ.get("EYESEGPY_PYTHON"):
        process = subprocess.run([python, "-c", _PEER_TIMING_SCRIPT], capture_output=True, check=True)
        bscan_seconds = float(process.stdout.split()[-1])
        timings[f"eyesegpy's network alone: one B-scan, times {SHAPE[0]}"] = SHAPE[0] * bscan_seconds
    yield "The cube", "Seconds", "Times faster"
    for name, seconds in timings.items():
        yield name, f"{seconds:.2f}", f"{max(timings.values()) / seconds:.0f}"
