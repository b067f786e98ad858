"""Time and memory to read the cube in each format, and the time from a compressed file to its result."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from pydicom import uid

from benchmarks.common import Table, create_cube, run_in_subprocess
from tests import writers

_MEASURE_READING = """
import statistics, sys, time, timeit
from ubix_engine import list_series, read_volume
import_seconds = timeit.timeit(lambda: list_series(sys.argv[1]), number=1)
initial_peak = peak()
read_seconds = statistics.median(timeit.repeat(lambda: read_volume(sys.argv[1]), number=1, repeat=3))
added_megabytes = peak() - initial_peak
start_time = time.perf_counter()
has_preview = list_series(sys.argv[1])[0].decode_central_bscan() is not None
print(import_seconds, read_seconds, added_megabytes, time.perf_counter() - start_time if has_preview else -1)
"""
_MEASURE_ANALYSIS = """
import statistics, sys, timeit
from ubix_engine import Ensemble, list_series, read_volume
ensemble = Ensemble()
def analyze_sequentially():
    return ensemble.analyze(read_volume(sys.argv[1])).measurements
def analyze_overlapped():
    volume, partial_outputs = ensemble.load_volume(list_series(sys.argv[1])[0])
    return ensemble.analyze(volume, partial_outputs=partial_outputs).measurements
analyze_sequentially()
functions = (analyze_sequentially, analyze_overlapped)
print(*(statistics.median(timeit.repeat(function, number=1, repeat=3)) for function in functions))
"""


def _write_dicom(path: Path, syntax: str = uid.ExplicitVRLittleEndian) -> Path:
    spacing = [writers.create_pixel_measures(0.0026, 0.0117)]
    return writers.write_dicom(path, create_cube(), syntax, SharedFunctionalGroupsSequence=spacing)


def _write_single_frame_files(directory: Path) -> Path:
    for number, bscan in enumerate(create_cube()):
        writers.write_dicom(directory / str(number), bscan[None], InstanceNumber=number + 1)
    return directory


def _write_itk(path: Path, suffix: str) -> Path:
    return writers.write_itk(path.with_suffix(suffix), create_cube())


def _write_zeiss(path: Path) -> Path:
    return writers.write_zeiss(path.with_suffix(".img"), np.resize(create_cube(), (128, 1024, 512)))


def _write_zipped_export(path: Path) -> Path:
    return writers.write_zip(path.with_suffix(".zip"), writers.write_heyex_xml(path, create_cube()))


def _write_composites(path: Path) -> Path:
    return writers.write_images(path, writers.create_heyex_composites(create_cube(), caption=100), "{}.jpg")


# The bytes per decoded pixel, and a function that writes the cube to a path without a suffix.
_FORMATS: dict[str, tuple[int, Callable[[Path], Path]]] = {
    "DICOM": (1, _write_dicom),
    "DICOM, JPEG": (1, partial(_write_dicom, syntax=uid.JPEGBaseline8Bit)),
    "DICOM, JPEG Lossless": (1, partial(_write_dicom, syntax=uid.JPEGLosslessSV1)),
    "DICOM, JPEG-LS": (1, partial(_write_dicom, syntax=uid.JPEGLSLossless)),
    "DICOM, JPEG 2000 lossy": (1, partial(_write_dicom, syntax=uid.JPEG2000)),
    "DICOM, JPEG 2000 lossless": (1, partial(_write_dicom, syntax=uid.JPEG2000Lossless)),
    "Topcon .fda, JPEG 2000 lossy": (1, lambda path: writers.write_topcon(path, create_cube(), syntax=uid.JPEG2000)),
    "DICOM, 16-bit": (2, lambda path: writers.write_dicom(path, create_cube().astype("u2") * 257)),
    "DICOM, one file per frame": (1, _write_single_frame_files),
    "HEYEX XML": (1, lambda path: writers.write_heyex_xml(path, create_cube())),
    "HEYEX XML in a zip archive": (1, _write_zipped_export),
    "HEYEX composite images, JPEG": (1, _write_composites),
    "Heidelberg .vol": (4, lambda path: writers.write_heyex_vol(path, create_cube())),
    "Heidelberg .e2e": (2, lambda path: writers.write_e2e(path, writers.create_e2e_series((1, 1, 1), create_cube()))),
    "Topcon .fds": (2, lambda path: writers.write_topcon(path, create_cube(), compressed=False)),
    "Zeiss .img, 1024 rows": (1, _write_zeiss),
    "Nidek": (1, lambda path: writers.write_nidek(path, create_cube())),
    "Optovue .OCT": (4, lambda path: writers.write_optovue(path.with_suffix(".OCT"), create_cube())),
    "MATLAB": (8, lambda path: writers.write_matlab(path.with_suffix(".mat"), create_cube())),
    "NIfTI": (1, partial(_write_itk, suffix=".nii")),
    "NIfTI, gzip": (1, partial(_write_itk, suffix=".nii.gz")),
    "NIfTI, transposed": (1, lambda path: writers.write_itk(path.with_suffix(".nii"), create_cube().T.copy())),
    "MetaImage": (1, partial(_write_itk, suffix=".mha")),
    "NRRD": (1, partial(_write_itk, suffix=".nrrd")),
    "NumPy": (1, lambda path: writers.write_npy(path.with_suffix(".npy"), create_cube())),
    "Multi-page TIFF": (1, lambda path: writers.write_tiff(path, create_cube())),
    "PNG files": (1, lambda path: writers.write_images(path, create_cube())),
    "JPEG files": (1, lambda path: writers.write_images(path, create_cube(), "{}.jpg")),
}


def run_benchmark(directory: Path) -> Table:
    """Yield a row per format. File to result is timed for plain DICOM and for the formats with compressed frames."""
    yield (
        *("Format", "Read, seconds", "Central B-scan alone", "File to result", "File to result, overlapped"),
        *("First use adds", "Peak memory / decoded pixels"),
    )
    for name, (bytes_per_pixel, write_cube) in _FORMATS.items():
        with TemporaryDirectory(dir=directory) as format_directory:
            path = write_cube(Path(format_directory, "cube"))
            import_seconds, read_seconds, megabytes, preview_seconds = run_in_subprocess(_MEASURE_READING, path)
            is_analyzed = preview_seconds >= 0 or name == "DICOM"
            result_seconds = run_in_subprocess(_MEASURE_ANALYSIS, path) if is_analyzed else [-1.0, -1.0]
        timings = (read_seconds, preview_seconds, *result_seconds, import_seconds)
        memory_ratio = megabytes * 2**20 / (bytes_per_pixel * create_cube().size)
        yield name, *(f"{seconds:.2f}" if seconds >= 0 else "" for seconds in timings), f"{memory_ratio:.1f}"
