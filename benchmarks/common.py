"""The benchmark cube, and timing helpers."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image

from tests import writers
from ubix_engine import read_volume
from ubix_engine.arrays import Pixels
from ubix_engine.io.demo import create_demo_series

type Table = Iterator[tuple[str, ...]]
SHAPE = (128, 885, 512)
# VmHWM is reset in the new process; getrusage would report the parent's peak.
_PEAK = "def peak(): return int(open('/proc/self/status').read().split('VmHWM:')[1].split()[0]) / 1024\n"


@cache
def create_cube() -> Pixels:
    """Return the demo resized to `SHAPE`, with speckle in every pixel, since compression and decoding depend on it."""
    source, rng = create_demo_series().load().pixels, np.random.default_rng(0)
    pixels = np.empty(SHAPE, np.uint8)
    for target, index in zip(pixels, np.linspace(0, len(source) - 1, SHAPE[0]).astype(int), strict=True):
        resized = np.asarray(Image.fromarray(source[index]).resize(SHAPE[:0:-1]))
        target[:] = np.clip(resized + 6 * rng.standard_normal(SHAPE[1:], np.float32), 0, 255)
    return pixels


def write_cube(path: Path, pixels: Pixels | None = None) -> Path:
    """Write `pixels` as uncompressed DICOM at a Topcon cube's spacing, from which the baseline's input is resampled."""
    spacing = [writers.create_pixel_measures(0.0026, 0.0117)]
    return writers.write_dicom(
        path, create_cube() if pixels is None else pixels, SharedFunctionalGroupsSequence=spacing
    )


def load_real_cube() -> Pixels | None:
    """Return a real eye with drusen resized to `SHAPE`, or None if the real scans are absent."""
    eye = Path(os.environ.get("UBIX_DATA", "../shared/data"), "volumes", "heyex-amd")
    if not eye.exists():
        return None
    source = read_volume(eye).pixels
    chosen = np.linspace(0, len(source) - 1, SHAPE[0]).round().astype(int)
    return np.array([Image.fromarray(source[index]).resize(SHAPE[:0:-1]) for index in chosen])


def measure_seconds(work: Callable[[], object], repeats: int = 5) -> float:
    """Return the median duration of `repeats` calls."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def run_in_subprocess(code: str, *arguments: object) -> list[float]:
    """Run `code` with `arguments`, and return the numbers on its last output line.

    On Linux, `code` can call ``peak()`` for its peak resident memory in MB.
    """
    done = subprocess.run([sys.executable, "-c", _PEAK + code, *map(str, arguments)], capture_output=True, check=True)
    return [float(word) for word in done.stdout.splitlines()[-1].split()]
