"""Opening a scan in the main window: dialogs, staged loading, errors and missing metadata."""

import os
import threading
import weakref
from dataclasses import replace
from datetime import date

import numpy as np
import pytest
from psygnal import SignalInstance
from pypdf import PdfReader
from PySide6.QtCore import QMimeData, QObject, QPointF, QSettings, Qt, QTimer, QUrl
from PySide6.QtGui import QDropEvent
from PySide6.QtWidgets import QApplication, QDialog, QFileDialog, QMessageBox

from tests import analysis_factory, writers
from tests.viewer.conftest import CENTRAL_INDEX, HEALTHY_EYE, ROE, TIMEOUT_MS
from tests.viewer.input_events import LEFT, NO_MODIFIERS, click_widget, find_dialog, press_keys, wait_for_analysis
from ubix_engine import Spacing, Status
from ubix_engine.io import Series
from ubix_engine.scan.volume import Patient
from ubix_viewer.qt.dialogs.details import DetailsDialog
from ubix_viewer.qt.dialogs.orientation import OrientationDialog
from ubix_viewer.qt.dialogs.series_chooser import SeriesChooser
from ubix_viewer.qt.file_dialogs import prompt_directory
from ubix_viewer.qt.shell import exception_hook
from ubix_viewer.qt.task_runner import TaskRunner, connect_throttled


def test_open_dialog_to_pdf_with_the_shipped_model(qtbot, make_window, cube, tmp_path, monkeypatch, stub_save_dialog):
    window, path = make_window(), writers.write_heyex_xml(tmp_path / "doe", cube)
    assert not window.commands["export"].isEnabled()
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(path))
    press_keys(window, "Ctrl+Shift+O")
    analysis, banner = wait_for_analysis(qtbot, window), window.page.result_panel.banner
    assert (window.header.name.text(), banner.headline.text()) == ("Doe, Jo", analysis.headline)
    suggested_paths = stub_save_dialog(tmp_path / "report")
    with qtbot.waitSignal(window.workflow.exporter.saved, timeout=TIMEOUT_MS):
        press_keys(window, "Ctrl+E")
    assert "Doe_Jo_77_2021-03-04_OD" in suggested_paths[0]
    assert "Doe, Jo" in PdfReader(tmp_path / "report.pdf").pages[0].extract_text()


def test_dropped_real_scan_is_analysed(qtbot, make_window, data_directory):
    window, mime_data = make_window(), QMimeData()
    mime_data.setUrls([QUrl.fromLocalFile(str(data_directory / "volumes" / "heyex-amd"))])
    window.dropEvent(QDropEvent(QPointF(9, 9), Qt.DropAction.CopyAction, mime_data, LEFT, NO_MODIFIERS))
    analysis = wait_for_analysis(qtbot, window)
    assert analysis.volume.laterality == "OS"
    assert analysis.ubix.stage > 0


def test_file_dialog_leaves_no_directory_in_qt_settings(window, tmp_path, request):
    native_user_settings = QSettings.Format.NativeFormat, QSettings.Scope.UserScope
    QSettings.setPath(*native_user_settings, str(tmp_path))  # like the Windows registry, this location is writable
    request.addfinalizer(lambda: QSettings.setPath(*native_user_settings, os.devnull))
    (patient_directory := tmp_path / "Doe_Jo").mkdir()
    QTimer.singleShot(0, lambda: find_dialog(window, QFileDialog).accept())
    assert prompt_directory(window, "Open", patient_directory) == patient_directory
    settings = QSettings(QSettings.Scope.UserScope, "QtProject")
    assert not any("Doe" in str(settings.value(key)) for key in settings.allKeys())
    assert not any("Doe" in path.read_text() for path in tmp_path.glob("QtProject*"))


def test_slow_file_shows_its_central_bscan_first(qtbot, window, page, scan_state, make_series, monkeypatch):
    series, can_decode = make_series(), threading.Event()
    monkeypatch.setattr(Series, "decode_central_bscan", lambda _: np.full((64, 64), 200, np.uint8))
    window.loader.open_series(replace(series, decode=lambda: can_decode.wait(60) and series.decode()))
    qtbot.waitUntil(lambda: scan_state.preview is not None)
    view = page.bscan.view
    assert view.isVisible()
    assert view.grab().toImage().pixelColor(view.rect().center()).red() == 200
    can_decode.set()
    wait_for_analysis(qtbot, window)
    assert scan_state.preview is None


def test_layers_are_drawn_before_the_analysis_finishes(qtbot, window, page, scan_state, make_series, scripted_ensemble):
    scripted_ensemble.gate.clear()
    window.loader.open_series(make_series())
    qtbot.waitUntil(lambda: scan_state.get_provisional_boundaries(CENTRAL_INDEX) is not None, timeout=TIMEOUT_MS)
    assert (scan_state.analysis, scan_state.get_provisional_boundaries(0)) == (None, None)
    image_with_layers = page.bscan.view.grab().toImage()
    window.session.display.update_settings(layers=False)
    assert page.bscan.view.grab().toImage() != image_with_layers
    scripted_ensemble.gate.set()
    wait_for_analysis(qtbot, window)
    assert scan_state.get_provisional_boundaries(CENTRAL_INDEX) is None


def test_late_result_of_previous_scan_is_dropped(qtbot, window, scan_state, make_series, scripted_ensemble):
    scripted_ensemble.gate.clear()
    window.loader.open_series(make_series())
    qtbot.waitUntil(lambda: scripted_ensemble.run_count == 1, timeout=TIMEOUT_MS)
    published_analyses = set()
    scan_state.changed.connect(lambda: published_analyses.add(scan_state.analysis))
    window.loader.open_series(make_series(HEALTHY_EYE, ROE))
    assert window.header.name.text() == ""
    scripted_ensemble.gate.set()
    analysis = wait_for_analysis(qtbot, window)
    assert (analysis.volume.patient, published_analyses) == (ROE, {None, analysis})


def test_task_that_outlives_its_owner_releases_references_on_the_ui_thread(qtbot):
    owner, gate, releasing_threads = QObject(), threading.Event(), []
    weakref.finalize(owner, lambda: releasing_threads.append(threading.current_thread()))
    TaskRunner(owner).submit_task(lambda captured=owner: gate.wait(), lambda _: None)
    del owner
    gate.set()
    qtbot.waitUntil(lambda: bool(releasing_threads), timeout=TIMEOUT_MS)
    assert releasing_threads == [threading.main_thread()]


def test_throttled_slot_is_called_for_the_first_emission_and_once_for_the_rest(qtbot):
    owner, signal, calls = QObject(), SignalInstance(), []
    connect_throttled(signal, lambda: calls.append(threading.current_thread()), owner)
    emitter = threading.Thread(target=lambda: [signal.emit() for _ in range(100)])
    emitter.start()
    emitter.join()
    qtbot.waitUntil(lambda: len(calls) > 1 and not owner.findChild(QTimer).isActive(), timeout=TIMEOUT_MS)
    assert calls == [threading.main_thread()] * 2


def test_cancelled_analysis_can_be_restarted(qtbot, window, scan_state, result_panel, make_series, scripted_ensemble):
    scripted_ensemble.gate.clear()
    window.loader.open_series(make_series())
    qtbot.waitUntil(lambda: scripted_ensemble.run_count == 1, timeout=TIMEOUT_MS)
    click_widget(result_panel.banner.button)
    scripted_ensemble.gate.set()
    window.loader.task_runner.wait_for_tasks()
    QApplication.processEvents()
    assert (scan_state.is_analysed, scan_state.get_provisional_boundaries(CENTRAL_INDEX)) == (False, None)
    click_widget(result_panel.banner.button)
    assert wait_for_analysis(qtbot, window).ubix


def test_invalid_model_or_file_shows_an_error_and_no_stale_result(qtbot, opened_window, scan_state, tmp_path):
    with qtbot.waitSignal(opened_window.model_selector.failed):
        opened_window.model_selector.load_model(tmp_path)
    assert scan_state.analysis
    (path := tmp_path / "empty.vol").touch()
    with qtbot.waitSignal(opened_window.loader.failed) as failure:
        opened_window.open_path(path)
    assert [opened_window.error_banner.text()] == failure.args
    assert (scan_state.analysis, opened_window.commands["export"].isEnabled()) == (None, False)


@pytest.mark.parametrize("hide_names", [False, True])
def test_directory_with_two_series_opens_the_chooser(qtbot, window, scan_state, tmp_path, cube, hide_names):
    records = window.record_service
    records.set_grader(replace(records.grader, hide_names=hide_names))
    for pixels, side, name in ((cube[:4], "R", "Doe"), (cube[4:8], "L", "Roe")):
        writers.write_heyex_xml(tmp_path / "both", pixels, side, name)
    window.open_path(tmp_path / "both")
    qtbot.waitUntil(lambda: window.findChild(SeriesChooser) is not None, timeout=TIMEOUT_MS)
    chooser = find_dialog(window, SeriesChooser)
    assert (scan_state.scan, chooser.ok.isEnabled()) == (None, False)
    texts = [chooser.list.item(row).text() for row in range(2)]
    assert any("Doe" in text or "77" in text for text in texts) != hide_names
    chooser.list.setCurrentRow(["OD" in text for text in texts].index(True))
    chooser.ok.click()
    assert wait_for_analysis(qtbot, window).volume.laterality == "OD"


def test_missing_metadata_is_entered_and_persists(qtbot, window, scan_state, load_scan, make_series):
    load_scan(window, series := make_series(patient=Patient(id="9"), laterality=None, spacing=Spacing()))
    assert not window.commands["true_scale"].isEnabled()
    press_keys(window, "Ctrl+I")
    dialog = find_dialog(window, DetailsDialog)
    assert not dialog.id.isEnabled()
    dialog.name.setText(" <b>Poe</b>,  Ed ")
    dialog.eye.setCurrentText("OS (left)")
    for axis, spacing_um in {"axial": analysis_factory.ROW_UM, "lateral": 37.5, "between": 250}.items():
        dialog.spacing[axis].setValue(spacing_um)
    for born, acquired in (("3/2/1950", ""), ("2020-01-01", "2019-01-01")):
        dialog.born.setText(born)
        dialog.acquired.setText(acquired)
        dialog.ok.click()
        assert dialog.error_label.isVisible()
    dialog.born.setText("1950-02-03")
    dialog.ok.click()
    for _ in ("after the correction", "after reopening"):
        analysis, volume = wait_for_analysis(qtbot, window), scan_state.volume
        assert volume.patient == Patient("<b>Poe</b>, Ed", "9", date(1950, 2, 3))
        assert (volume.acquired, volume.laterality) == (date(2019, 1, 1), "OS")
        assert analysis.measurements.central_thickness_um > 100
        load_scan(window, series)


def test_doubtful_orientation_is_confirmed_once(qtbot, window, scan_state, load_scan, make_series):
    load_scan(window, series := make_series(orientation_doubt="Which way is up?"))
    assert scan_state.analysis.status is Status.NOT_GRADABLE
    dialog = find_dialog(window, OrientationDialog)
    qtbot.waitUntil(lambda: dialog.list.count() > 1)
    assert not dialog.ok.isEnabled()
    (current_item,) = dialog.list.findItems("current", Qt.MatchFlag.MatchContains)
    dialog.list.setCurrentItem(current_item)
    dialog.ok.click()
    for _ in ("after the correction", "after reopening"):
        assert wait_for_analysis(qtbot, window).ubix
        assert not any(dialog.isVisible() for dialog in window.findChildren(OrientationDialog))
        load_scan(window, series)


@pytest.mark.parametrize("keys", ["Ctrl+I", "Ctrl+J", "Ctrl+U"])
def test_dialog_is_rejected_when_its_scan_closes(opened_window, load_scan, make_series, keys):
    press_keys(opened_window, keys)
    codes = []
    find_dialog(opened_window, QDialog).finished.connect(codes.append)
    load_scan(opened_window, make_series(patient=ROE))
    assert codes == [QDialog.DialogCode.Rejected]


def test_uncaught_exception_is_shown_and_logged_without_identity(user_directory, monkeypatch):
    messages = []
    monkeypatch.setattr(QMessageBox, "exec", lambda box: messages.append(box.text()))
    with pytest.raises(KeyError) as caught:
        {}["Doe, Jo"]
    exception_hook.handle_exception(caught.type, caught.value, caught.tb)
    log = (user_directory / "errors.log").read_text()
    assert "KeyError" in log
    assert "test_opening.py" in log
    assert "Doe" not in log + messages[0]
