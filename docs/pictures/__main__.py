"""Captures the manual's screenshots. They show only the synthetic demo, and shifted copies of it as earlier visits."""

import argparse
import os
import subprocess
from collections.abc import Callable
from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PySide6.QtCore import QEventLoop, QTimer
from PySide6.QtWidgets import QApplication, QWidget

from tests.simulated_visits import simulate_visit
from ubix_engine import Analysis, Volume
from ubix_engine.anatomy.edits import AtrophyEdit
from ubix_engine.io.demo import create_demo_series
from ubix_engine.io.series import DecodedScan, Series
from ubix_engine.scan.volume import ScanInfo
from ubix_viewer.qt.app import configure_application
from ubix_viewer.qt.follow_up.compare_window import CompareWindow
from ubix_viewer.qt.follow_up.patient_page import PatientPage
from ubix_viewer.qt.shell.window import MainWindow
from ubix_viewer.records.acuity import parse_acuity
from ubix_viewer.records.gradings import Caliper, Grader
from ubix_viewer.records.treatments import Treatment

OUTPUT_DIRECTORY = Path(__file__).parent
_TIMEOUT_MS, _POLL_INTERVAL_MS, _REDRAW_DELAY_MS = 300_000, 100, 1500
_LAST_VISIT, _INTERVAL_WEEKS = date(2026, 6, 1), 8


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m docs.pictures", description=__doc__)
    parser.add_argument("--model", type=Path, metavar="DIR", help="a model bundle (default: the shipped one)")
    bundle_directory = parser.parse_args().model
    with TemporaryDirectory() as directory:
        os.environ["XDG_DATA_HOME"] = directory
        os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
        configure_application(QApplication([]))
        window = MainWindow(bundle_directory, grader="AB")
        window.resize(1440, 820)
        window.show()
        visits = create_visits()
        analysis = capture_main_window(window, visits)
        capture_report(window, Path(directory) / "report.pdf")
        capture_comparison(window, visits)
        capture_patient_page(window)
        capture_masked_grading(window, visits[-1], analysis)
        window.close()


def create_visits() -> list[Series]:
    """Return three visits of the demo eye, oldest first."""
    demo = create_demo_series().load()
    patient = replace(demo.patient, id="DEMO", born=date(1950, 1, 1))
    volumes = (simulate_visit(demo, (-150, 100), -1, seed=1), simulate_visit(demo, (120, -250), 0, seed=2), demo)

    def create_series(volume: Volume, day: date) -> Series:
        info = ScanInfo(**volume.get_fields() | {"acquired": day, "patient": patient})
        return Series(info, len(volume), lambda: DecodedScan(volume.pixels, localizer=volume.localizer))

    days = (_LAST_VISIT - timedelta(weeks=_INTERVAL_WEEKS * count) for count in (2, 1, 0))
    return [create_series(volume, day) for volume, day in zip(volumes, days, strict=True)]


def capture_main_window(window: MainWindow, visits: list[Series]) -> Analysis:
    """Record ``visits`` with treatments and notes, and return the analysis of the last, which stays open."""
    scan_state = window.session.scan_state
    for series, acuity in zip(visits, ("6/9", "6/9", "6/12"), strict=True):
        window.loader.open_series(series)
        analysis = wait_until(lambda: scan_state.analysis)
        scan = wait_until(lambda: scan_state.history).scan
        drug = "" if series is visits[-1] else "Pegcetacoplan"
        treatment = Treatment(
            "OD", scan.acquired or _LAST_VISIT, drug, parse_acuity(acuity), _INTERVAL_WEEKS if drug else None
        )
        window.record_service.save_treatment(scan.id, treatment)
        if drug:
            window.session.editor.set_note("Atrophy spares the fovea. No fluid.")
        window.record_service.write_queue.flush()
    window.session.cursor.go_to_fovea()
    save_screenshot(window, "window")
    return analysis


def capture_report(window: MainWindow, pdf_path: Path) -> None:
    window.session.editor.set_grade("Intermediate AMD")
    create_report = wait_until(window.workflow.exporter.get_report_factory)
    create_report().save(pdf_path)
    subprocess.run(["pdftoppm", "-r", "70", "-png", "-singlefile", pdf_path, OUTPUT_DIRECTORY / "report"], check=True)


def capture_comparison(window: MainWindow, visits: list[Series]) -> None:
    compare_window = CompareWindow(window.record_service, window.loader.model, window, len(visits))
    compare_window.resize(window.size())
    compare_window.show()
    for pane, series in zip(compare_window.panes, visits, strict=True):
        pane.loader.open_series(series)
    wait_until(lambda: compare_window.comparison.follow_up)
    run_event_loop(_REDRAW_DELAY_MS)
    save_screenshot(compare_window, "compare")
    compare_window.close()


def capture_patient_page(window: MainWindow) -> None:
    window.workflow.follow_up.show_patient()
    patient_page = wait_until(lambda: window.findChild(PatientPage))
    save_screenshot(patient_page, "patient")
    patient_page.close()


def capture_masked_grading(window: MainWindow, series: Series, analysis: Analysis) -> None:
    """Annotate ``series`` as a masked grader would. ``analysis`` only supplies plausible coordinates."""
    session, fovea = window.session, analysis.measurements.fovea
    window.loader.close_scan()
    window.record_service.set_grader(Grader("CD", blinded=True, hide_names=True))
    window.loader.open_series(series)
    wait_until(lambda: session.scan_state.retina_rows)
    session.cursor.go_to_bscan(fovea.bscan)
    ilm_row, *_, bm_row = analysis.anatomy.boundaries[fovea.bscan, :, round(fovea.column)].tolist()
    session.editor.add_caliper(Caliper(fovea.bscan, fovea.column, ilm_row, fovea.column, bm_row))
    session.editor.place_fovea(*fovea.position)
    atrophy_index = int(analysis.anatomy.atrophy.sum(axis=1).argmax())
    if (columns := np.flatnonzero(analysis.anatomy.atrophy[atrophy_index])).size:
        session.editor.add_edit(AtrophyEdit(atrophy_index, int(columns[0]), int(columns[-1])))
    for name in ("subretinal_fluid", "subretinal_fluid", "atrophy"):  # twice for absent, once for present
        session.editor.cycle_finding(name)
    save_screenshot(window, "blinded")


def run_event_loop(milliseconds: int) -> None:
    loop = QEventLoop()
    QTimer.singleShot(milliseconds, loop.quit)
    loop.exec()


def wait_until[T](get_value: Callable[[], T | None]) -> T:
    """Run the event loop until ``get_value()`` is truthy, and return that value."""
    for _ in range(_TIMEOUT_MS // _POLL_INTERVAL_MS):
        if value := get_value():
            return value
        run_event_loop(_POLL_INTERVAL_MS)
    raise TimeoutError(f"the condition was not met within {_TIMEOUT_MS} ms")


def save_screenshot(window: QWidget, name: str) -> None:
    run_event_loop(_REDRAW_DELAY_MS)
    window.grab().save(str(OUTPUT_DIRECTORY / f"{name}.png"))


if __name__ == "__main__":
    main()
