"""Times the measurement of the cube, and its comparison with shifted copies in the engine, command and windows."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import date, timedelta
from functools import partial
from pathlib import Path

from PySide6.QtCore import QTimer

from benchmarks.common import Table, create_cube, measure_seconds, run_in_subprocess
from benchmarks.event_loop import get_application, measure_redraw, measure_until
from tests import writers
from tests.simulated_visits import simulate_visit
from ubix_engine import Ensemble, Volume, list_series
from ubix_engine.anatomy.change import compare
from ubix_engine.anatomy.labels import write_labels
from ubix_engine.anatomy.retinal_maps import RetinalMaps
from ubix_engine.anatomy.slabs import compute_slabs
from ubix_engine.arrays import Pixels
from ubix_engine.io.series import DecodedScan, Series
from ubix_viewer.qt.follow_up.compare_window import CompareWindow
from ubix_viewer.qt.follow_up.patient_page import PatientPage
from ubix_viewer.records.acuity import parse_acuity
from ubix_viewer.records.treatments import Treatment
from ubix_viewer.services.analysis_pipeline import analyze_series
from ubix_viewer.services.ensemble_loader import EnsembleLoader
from ubix_viewer.services.record_service import RecordService
from ubix_viewer.session.comparison_result import ComparisonResult

type Timings = Iterator[tuple[str, float]]

_VISIT_COUNT = 100
_COMMAND = """
import sys, time
start = time.perf_counter()
from ubix_viewer.cli.main import main
main(["compare", *sys.argv[1:], "--device", "cpu"])
print(time.perf_counter() - start)
"""


def run_benchmark(directory: Path) -> Table:
    paths = [_write_visit(directory, create_cube(), 2020)]
    baseline = list_series(paths[0])[0].load()
    for year, shift_um, rotation_deg in ((2021, (400, -250), 3), (2022, (-200, 150), -2)):
        paths.append(_write_visit(directory, simulate_visit(baseline, shift_um, rotation_deg).pixels, year))
    series_list, model = [list_series(path)[0] for path in paths], EnsembleLoader(device="cpu")
    ensemble = model.get_ensemble()
    timings = dict(_time_engine(ensemble, [baseline, series_list[1].load()], directory))
    command_seconds, *_ = run_in_subprocess(_COMMAND, *paths[:2], "--json")
    timings["`ubix compare --json`, start-up and both analyses included"] = command_seconds
    get_application()
    records = RecordService()
    scan_ids = [analyze_series(series, ensemble, records).opened.history.scan.id for series in series_list]
    _record_earlier_visits(records, ensemble, series_list[0], _VISIT_COUNT - len(scan_ids))
    timings |= dict(_time_compare_window(records, model, scan_ids)) | dict(_time_patient_page(records, scan_ids[-1]))
    records.close()
    yield f"The cube; windows at 1920 x 1080, with {_VISIT_COUNT} visits on record", "Milliseconds"
    for name, seconds in timings.items():
        yield name, f"{1000 * seconds:.0f}"


def _write_visit(directory: Path, pixels: Pixels, year: int) -> Path:
    spacing = writers.create_pixel_measures(0.0026, 0.0117)
    spacing.PixelMeasuresSequence[0].SpacingBetweenSlices = 0.047
    attributes = {"AcquisitionDateTime": f"{year}0101", "PatientBirthDate": "19500203"}
    return writers.write_dicom(
        directory / f"{year}.dcm", pixels, SharedFunctionalGroupsSequence=[spacing], **attributes
    )


def _record_earlier_visits(records: RecordService, ensemble: Ensemble, series: Series, visit_count: int) -> None:
    """Record visits of three B-scans, each with an injection, at intervals of five weeks before ``series``."""
    volume = series.load()
    assert volume.laterality
    for index in range(visit_count):
        day = date(2020, 1, 1) - timedelta(weeks=5 * (index + 1))
        info = replace(series.info, source=str(index), acquired=day)
        visit = Series(info, 3, partial(DecodedScan, volume.pixels[index : index + 3]))
        scan_id = analyze_series(visit, ensemble, records).opened.history.scan.id
        records.save_treatment(scan_id, Treatment(volume.laterality, day, "aflibercept", parse_acuity("6/12")))
    records.write_queue.flush()


def _time_engine(ensemble: Ensemble, volumes: list[Volume], directory: Path) -> Timings:
    earlier, later = map(ensemble.analyze, volumes)
    volume, anatomy, usable_mask = earlier.volume, earlier.anatomy, earlier.exclusion.usable_mask
    yield (
        "Measure the segmented retina",
        measure_seconds(lambda: RetinalMaps(anatomy, volume, usable_mask).measurements),
    )
    yield "Compute the slabs", measure_seconds(lambda: compute_slabs(volume, anatomy))
    write_files = partial(write_labels, volume, earlier.survey, directory, "cube")
    yield "Write the label volume and the scan", measure_seconds(write_files, 1)
    yield "Register two visits", measure_seconds(lambda: compare(earlier, later))
    transform = compare(earlier, later).transform
    assert transform, "the shifted copy was not registered"
    yield "Measure and map the change", measure_seconds(lambda: ComparisonResult.compute((earlier, later), transform))


def _time_opening(
    start_time: float, open_window: Callable[[], None], is_ready: Callable[[], object]
) -> tuple[float, float]:
    """Return the seconds from ``start_time`` until ``is_ready()``, and the longest stall."""
    construction_seconds = time.perf_counter() - start_time
    QTimer.singleShot(1, open_window)
    wait_seconds, stall_seconds = measure_until(is_ready)
    return construction_seconds + wait_seconds, max(construction_seconds, stall_seconds)


def _time_compare_window(records: RecordService, model: EnsembleLoader, scan_ids: list[str]) -> Timings:
    start_time = time.perf_counter()
    window = CompareWindow(records, model, pane_count=len(scan_ids))
    comparison = window.comparison
    window.resize(1920, 1080)

    def prepare_window() -> None:
        window.prepare_layout()
        QTimer.singleShot(1, show_window)

    def show_window() -> None:
        window.show()
        for pane, scan_id in zip(window.panes, scan_ids, strict=True):
            window.open_visit(pane, scan_id)

    total_seconds, stall_seconds = _time_opening(start_time, prepare_window, lambda: comparison.follow_up)
    yield "Compare three recorded scans, until the change map", total_seconds
    yield "Longest stall while Compare opens", stall_seconds
    measure_until(lambda: not comparison.is_computing and not any(pane.loader.activity for pane in window.panes))
    yield "Step all three to the next B-scan", measure_redraw(comparison.later.cursor.go_to_bscan)
    yield "Move the pointer in all three", measure_redraw(lambda step: comparison.later.cursor.set_column(8 * step))
    window.commands["flicker"].trigger()
    yield "One switch of the flicker", measure_redraw(lambda _: window.flicker.timeout.emit(), 21)
    window.close()


def _time_patient_page(records: RecordService, scan_id: str) -> Timings:
    start_time = time.perf_counter()
    page = PatientPage(records, scan_id)
    page.resize(1920, 1080)
    total_seconds, stall_seconds = _time_opening(start_time, page.show, lambda: page.isVisible() and page.scans)
    repaint_seconds = measure_seconds(page.repaint, 1)
    yield "Open the patient page", total_seconds + repaint_seconds
    yield "Longest stall while the patient page opens", max(stall_seconds, repaint_seconds)
    page.close()
