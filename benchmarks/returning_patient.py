"""Times opening a recorded cube in the main window, for an eye with 100 visits."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import date, timedelta
from functools import partial
from pathlib import Path

from PySide6.QtCore import QTimer

from benchmarks.common import create_cube
from benchmarks.event_loop import measure_redraw, measure_stall_for, measure_until
from tests import writers
from tests.simulated_visits import simulate_visit
from ubix_engine import list_series
from ubix_engine.arrays import Pixels
from ubix_engine.io.series import DecodedScan, Series
from ubix_viewer.qt.shell.window import MainWindow
from ubix_viewer.records.acuity import parse_acuity
from ubix_viewer.records.treatments import Treatment
from ubix_viewer.services.analysis_pipeline import analyze_series

_VISIT_COUNT = 100
_LAST_VISIT, _INTERVAL = date(2026, 1, 5), timedelta(weeks=5)


def measure_returning_patient(window: MainWindow, directory: Path) -> Iterator[tuple[str, float]]:
    """Yield (description, seconds) for ``window``, writing the two most recent visits to ``directory``."""
    scan_id = _record_visits(window, directory)
    scan_state, page = window.session.scan_state, window.page
    window.loader.close_scan()
    measure_stall_for(0.5)
    QTimer.singleShot(0, partial(window.loader.open_recorded_scan, scan_id))
    open_seconds, open_stall = measure_until(lambda: scan_state.analysis and page.eye_history.history)
    yield f"Open a recorded scan with the history of {_VISIT_COUNT} visits", open_seconds
    register_seconds, register_stall = measure_until(
        lambda: page.previous_visit.visit or page.previous_visit.error_message
    )
    yield "Then register the previous visit, in the background", register_seconds
    yield "Longest stall meanwhile", max(open_stall, register_stall, measure_stall_for(0.3))
    if not (page.previous_visit.visit and page.previous_visit.visit.is_registered):
        raise RuntimeError(f"the previous visit was not registered: {page.previous_visit.error_message}")
    yield (
        "Switch between the current and the previous B-scan",
        measure_redraw(lambda _: window.commands["previous_visit"].trigger(), 20),
    )
    QTimer.singleShot(0, partial(window.session.editor.set_grade, window.session.editor.grades[0]))
    yield "Longest stall on grading, which reloads the history", measure_stall_for(1)


def _record_visits(window: MainWindow, directory: Path) -> str:
    """Record the visits, each with a grade, a note and an injection, and return the last one's scan ID.

    The last two are whole cubes. The others have three B-scans, as the history reads only their stored results.
    """
    records, ensemble = window.record_service, window.loader.model.get_ensemble()
    previous_series = _write_visit(directory, create_cube(), _LAST_VISIT - _INTERVAL)
    volume = previous_series.load()
    series_list = [
        Series(
            replace(previous_series.info, source=str(index), acquired=_LAST_VISIT - index * _INTERVAL),
            3,
            partial(DecodedScan, volume.pixels[index : index + 3]),
        )
        for index in range(_VISIT_COUNT - 1, 1, -1)
    ]
    series_list += [
        previous_series,
        _write_visit(directory, simulate_visit(volume, (200, -150), 2).pixels, _LAST_VISIT),
    ]
    for series in series_list:
        analyzed = analyze_series(series, ensemble, records)
        history = analyzed.opened.history
        records.update_grading(history, analyzed.analysis, grade=analyzed.analysis.stages[-1], note="Dry. Extend.")
        treatment = Treatment(
            history.scan.eye or "OD", history.scan.acquired or _LAST_VISIT, "aflibercept", parse_acuity("6/12"), 5
        )
        records.save_treatment(history.scan.id, treatment)
    records.write_queue.flush()
    return history.scan.id


def _write_visit(directory: Path, pixels: Pixels, day: date) -> Series:
    spacing = writers.create_pixel_measures(0.0026, 0.0117)
    spacing.PixelMeasuresSequence[0].SpacingBetweenSlices = 0.047
    attributes = {"AcquisitionDateTime": f"{day:%Y%m%d}", "PatientID": "returning", "PatientBirthDate": "19500203"}
    path = writers.write_dicom(directory / f"{day}.dcm", pixels, SharedFunctionalGroupsSequence=[spacing], **attributes)
    return list_series(path)[0]
