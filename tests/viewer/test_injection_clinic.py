"""The eye's history in the main window: treatments, change since the last visit, known MNV and the previous B-scan."""

import csv
from datetime import date

import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QFileDialog

from tests.simulated_visits import simulate_visit
from tests.viewer.conftest import DOE, DRUSEN_EYE, HEALTHY_EYE, ROE, TIMEOUT_MS, WET_EYE
from tests.viewer.input_events import activate_window, find_dialog, press_keys, type_text, wait_for_analysis
from ubix_engine.io.series import DecodedScan, Series
from ubix_engine.scan.volume import ScanInfo
from ubix_viewer.presentation import quantities
from ubix_viewer.presentation.eye_history import KNOWN_MNV, HistoryCode
from ubix_viewer.qt.dialogs.base import ConfirmationDialog
from ubix_viewer.qt.dialogs.treatment_import import TreatmentImportDialog
from ubix_viewer.qt.dialogs.treatments import TreatmentDialog
from ubix_viewer.records.acuity import Acuity
from ubix_viewer.records.gradings import Grader
from ubix_viewer.records.treatments import Treatment
from ubix_viewer.services import registered_visit

FIRST_VISIT, SECOND_VISIT = date(2026, 1, 5), date(2026, 3, 2)
DRY_EYE = DRUSEN_EYE | {"artifact": {}}


@pytest.fixture
def records(window):
    return window.record_service


@pytest.fixture
def list_treatments(records, scan_state):
    return lambda: records.list_treatments(scan_state.history.scan.id)


@pytest.fixture
def open_treatment_dialog(qtbot, window):
    def open_dialog():
        activate_window(qtbot, window)
        press_keys(window, "Ctrl+J")
        dialog = find_dialog(window, TreatmentDialog)
        activate_window(qtbot, dialog)
        return dialog

    return open_dialog


@pytest.fixture
def first_series(make_series):
    return make_series(WET_EYE, acquired=FIRST_VISIT)


@pytest.fixture
def second_series(window, records, scan_state, load_scan, make_series, first_series):
    """Record a wet, treated first visit and a fellow eye, then open and return the dry second visit."""
    load_scan(window, make_series(HEALTHY_EYE, laterality="OS", acquired=FIRST_VISIT))
    load_scan(window, first_series)
    window.session.editor.set_grade("Advanced AMD: CNV")
    window.session.editor.set_note("<b>Loading</b> dose")
    records.save_treatment(scan_state.history.scan.id, Treatment("OD", FIRST_VISIT, "Faricimab", Acuity("6/12", 70)))
    assert records.write_queue.flush()
    load_scan(window, series := make_series(DRY_EYE, acquired=SECOND_VISIT))
    return series


def test_treatment_is_entered_from_the_keyboard(
    qtbot, window, load_scan, first_series, open_treatment_dialog, list_treatments
):
    load_scan(window, first_series)
    dialog = open_treatment_dialog()
    for text, key in (("6/12", Qt.Key.Key_Tab), ("far", Qt.Key.Key_Tab), ("8", Qt.Key.Key_Return)):
        type_text(dialog, text)
        QTest.keyClick(dialog.focusWidget(), key)
    assert list_treatments() == [Treatment("OD", FIRST_VISIT, "Faricimab", Acuity("6/12", 70), 8)]
    qtbot.waitUntil(window.page.history_bar.values[HistoryCode.SAME_DAY_TREATMENT].isVisible)


@pytest.mark.parametrize(
    ("field_name", "text"), [("acuity", "0.3"), ("acuity", "good"), ("day", "03/02/2026"), ("day", "2999-01-01")]
)
def test_invalid_treatment_keeps_the_dialog_open(
    opened_window, open_treatment_dialog, list_treatments, field_name, text
):
    dialog = open_treatment_dialog()
    dialog.drug.setEditText("Faricimab")
    {"acuity": dialog.acuity, "day": dialog.day}[field_name].setText(text)
    dialog.ok.click()
    assert (dialog.isVisible(), dialog.error_label.isVisible(), list_treatments()) == (True, True, [])


def test_treatment_is_edited_and_deleted(qtbot, second_series, open_treatment_dialog, list_treatments):
    dialog = open_treatment_dialog()
    dialog.table.setCurrentItem(dialog.table.topLevelItem(0))
    dialog.drug.setEditText("Ranibizumab")
    dialog.ok.click()
    assert list_treatments() == [Treatment("OD", FIRST_VISIT, "Ranibizumab", Acuity("6/12", 70))]
    dialog = open_treatment_dialog()
    dialog.day.setText(str(FIRST_VISIT))
    dialog.delete_button.click()
    find_dialog(dialog, ConfirmationDialog).ok.click()
    assert (list_treatments(), dialog.table.topLevelItemCount()) == ([], 0)


def test_table_is_imported_after_stating_its_date_order(
    qtbot, opened_window, records, list_treatments, monkeypatch, stub_save_dialog, tmp_path
):
    path = tmp_path / "clinic.csv"
    path.write_text("patient_id,eye,date,drug,acuity\n77,OD,03/02/2026,Faricimab,6/9\n")
    monkeypatch.setattr(QFileDialog, "getOpenFileName", lambda *_: (str(path), ""))
    assert records.write_queue.flush()
    opened_window.commands["import_treatments"].trigger()
    dialog = find_dialog(opened_window, TreatmentImportDialog)
    qtbot.waitUntil(dialog.ok.isEnabled)
    assert [error.row_number for error in dialog.import_result.row_errors] == [2]
    dialog.date_order.setCurrentIndex(1)
    dialog.ok.click()
    qtbot.waitUntil(dialog.ok.isEnabled)
    assert [treatment.day for treatment in list_treatments()] == [date(2026, 2, 3)]
    dialog.reject()
    stub_save_dialog(output_path := tmp_path / "exported.csv")
    opened_window.commands["export_treatments"].trigger()
    qtbot.waitUntil(output_path.exists)
    rows = list(csv.DictReader(output_path.read_text("utf-8-sig").splitlines()))
    assert [(row["patient_id"], row["date"]) for row in rows] == [("77", "2026-02-03")]


def test_history_is_shown_beside_the_measurements(second_series, page, result_panel):
    values = page.history_bar.values
    visible_codes = {code for code, label in values.items() if label.isVisible()}
    assert visible_codes == set(HistoryCode) - {HistoryCode.SAME_DAY_TREATMENT}
    assert "8 weeks" in values[HistoryCode.INJECTION].text()
    assert "<b>Loading</b> dose" in values[HistoryCode.NOTE].text()
    summary = result_panel.measurement_panel.summary
    fluid_row = summary.get_row(quantities.SUBRETINAL_FLUID)
    assert (fluid_row.is_highlighted, fluid_row.cells[-1][0]) == (True, "−")
    assert not summary.get_row(quantities.CENTRAL_THICKNESS).is_highlighted
    assert page.figure_panel.figure.isVisible()


def test_dry_eye_with_prior_mnv_grade_shows_both_results(qtbot, window, second_series, result_panel):
    banner, analysis = result_panel.banner, wait_for_analysis(qtbot, window)
    assert banner.headline.text().startswith(KNOWN_MNV)
    assert analysis.headline in banner.model_result.text()
    press_keys(window, "5")
    assert not result_panel.disagreement.isVisible()
    press_keys(window, "1")
    assert result_panel.disagreement.isVisible()


def test_history_does_not_outlive_its_patient(window, second_series, page, load_scan, make_series):
    series = make_series(patient=ROE, acquired=SECOND_VISIT)
    window.loader.open_series(series)
    assert not any(label.text() for label in page.history_bar.values.values())
    load_scan(window, series)
    assert (page.history_bar.isVisible(), window.commands["previous_visit"].isEnabled()) == (False, False)


def test_history_is_hidden_from_a_masked_grader(window, records, second_series, page, load_scan):
    records.set_grader(Grader("Bo", blinded=True))
    load_scan(window, second_series)
    assert (page.eye_history.history, page.history_bar.isVisible()) == (None, False)
    assert not any(window.commands[name].isEnabled() for name in ("previous_visit", "treatment", "export_treatments"))


def test_missing_previous_file_is_reported_and_retried(qtbot, window, second_series, first_series, page, monkeypatch):
    previous_visit = page.previous_visit
    qtbot.waitUntil(lambda: bool(previous_visit.error_message), timeout=TIMEOUT_MS)
    assert not window.error_banner.isVisible()
    monkeypatch.setattr(registered_visit, "locate_series", lambda *_: first_series)
    press_keys(window, "Q")
    qtbot.waitUntil(lambda: previous_visit.visit is not None, timeout=TIMEOUT_MS)
    assert page.previous_bscan.isVisible()
    assert previous_visit.visit.volume.acquired == FIRST_VISIT
    press_keys(window, "D")
    assert not page.previous_bscan.isVisible()


def test_one_key_toggles_the_registered_previous_bscan(qtbot, window, page, load_scan, demo, monkeypatch):
    def create_series(volume, acquired):
        info = ScanInfo(**volume.get_fields() | {"patient": DOE, "acquired": acquired, "synthetic": False})
        return Series(info, len(volume), lambda: DecodedScan(volume.pixels, localizer=volume.localizer))

    earlier_series = create_series(demo, FIRST_VISIT)
    monkeypatch.setattr(registered_visit, "locate_series", lambda *_: earlier_series)
    load_scan(window, earlier_series)
    load_scan(window, create_series(simulate_visit(demo, (120, -250), 0), SECOND_VISIT))
    qtbot.waitUntil(lambda: page.previous_visit.visit is not None, timeout=TIMEOUT_MS)
    assert page.previous_visit.visit.is_registered
    current_image = page.bscan.view.grab().toImage()
    press_keys(window, "Q")
    assert page.bscan.view.grab().toImage() != current_image
    press_keys(window, "Q")
    assert page.bscan.view.grab().toImage() == current_image
