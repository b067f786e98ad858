"""Masked grading in the window: what is hidden, the handover between graders, and hidden names."""

from dataclasses import replace
from datetime import date

import pytest
from PySide6.QtCore import QSettings
from PySide6.QtWidgets import QAbstractButton, QWidget

from tests.viewer.conftest import CENTRAL_INDEX, DOE, DRUSE_INDEX, TIMEOUT_MS, WET_EYE
from tests.viewer.input_events import (
    activate_window,
    click_widget,
    drag_mouse,
    find_dialog,
    get_bscan_point,
    get_visible_text,
    press_keys,
    select_grader,
    wait_for_analysis,
)
from ubix_engine import ReadError
from ubix_engine.anatomy.edits import AtrophyEdit, FluidEdit
from ubix_engine.io.series import Series
from ubix_engine.scan.volume import Patient
from ubix_viewer.qt.dialogs.base import ConfirmationDialog
from ubix_viewer.qt.dialogs.grader import GraderDialog
from ubix_viewer.qt.dialogs.grading_history import GradingHistoryDialog
from ubix_viewer.qt.dialogs.link_copy import LinkCopyDialog
from ubix_viewer.records.gradings import Grader

MASKED_GRADER = Grader("Bo", blinded=True)


@pytest.fixture
def records(window):
    return window.record_service


def test_masked_grader_sees_nothing_until_grading(qtbot, window, records, page, scan_state, load_scan, make_series):
    load_scan(window, series := make_series())
    press_keys(window, "3 X")
    page.grading_panel.note.setPlainText("Ann's note")
    window.loader.close_scan()
    select_grader(qtbot, window, "Bo & Co", blinded=True)
    load_scan(window, series)
    assert (scan_state.is_masked, window.session.cursor.index) == (True, CENTRAL_INDEX)
    visible_text = get_visible_text(page.result_panel) + get_visible_text(page.bscan)
    assert not any(word in visible_text for word in ("AMD", "µm", "artifact"))
    assert (page.grading_panel.note.toPlainText(), page.grading_panel.other_grades.text()) == ("", "")
    assert (page.key_bscans.list_model.entries, page.bscan.view.get_caption()) == ([], "")
    assert not any(window.commands[name].isEnabled() for name in ("export", "exclude", "treatment"))
    assert GradingHistoryDialog(window.session, window).versions == []

    press_keys(window, "1")
    assert not wait_for_analysis(qtbot, window).excluded[DRUSE_INDEX]
    assert scan_state.grading.is_blind
    assert "Ann" in page.grading_panel.other_grades.text()
    press_keys(window, "2")
    versions = GradingHistoryDialog(window.session, window).versions
    assert [(version.grade, version.is_blind) for version in versions[:2]] == [("Early AMD", False), ("No AMD", True)]

    select_grader(qtbot, window, "ann")
    assert (records.grader, scan_state.grading.note) == (Grader("Ann"), "Ann's note")


def test_handover_dialog_covers_the_result_and_other_windows(qtbot, opened_window, page, scan_state):
    press_keys(opened_window, "3 Ctrl+H")
    (patient_page,) = (child for child in opened_window.findChildren(QWidget) if child.isWindow() and child.isVisible())
    click_widget(opened_window.grader_selector.button)
    assert (page.isVisible(), patient_page.isVisible(), opened_window.statusBar().currentMessage()) == (
        False,
        False,
        "",
    )
    assert "AMD" not in get_visible_text(opened_window)
    find_dialog(opened_window, GraderDialog).reject()
    assert (page.isVisible(), patient_page.isVisible(), scan_state.grading.grade) == (True, True, "Intermediate AMD")


def test_result_displayed_before_a_handover_counts_as_seen(qtbot, opened_window, scan_state, grading_panel):
    select_grader(qtbot, opened_window, "Bo", blinded=True)
    assert scan_state.is_masked
    assert grading_panel.caution.isVisible()
    press_keys(opened_window, "1")
    assert (scan_state.grading.grade, scan_state.grading.is_blind) == ("No AMD", False)


def test_scan_behind_the_worklist_is_no_exposure_for_the_next_grader(qtbot, opened_window, records, scan_state):
    history = scan_state.history
    press_keys(opened_window, "L")
    select_grader(qtbot, opened_window, "Bo", blinded=True)
    assert scan_state.scan is None
    assert records.would_be_blind(history)


def test_masked_grader_outlines_and_places_fovea(qtbot, window, records, page, scan_state, load_scan, make_series):
    records.set_grader(MASKED_GRADER)
    load_scan(window, make_series(WET_EYE | {"artifact": {3: 0.9}}))
    view = page.bscan.view
    window.session.cursor.go_to_bscan(3)  # drawing must not reveal that the model excluded this B-scan
    press_keys(window, "Alt+8")
    drag_mouse(view, get_bscan_point(view, 30, 70), get_bscan_point(view, 60, 70))
    window.session.cursor.go_to_bscan(8)
    press_keys(window, "Alt+5")
    interior = get_bscan_point(view, 110, 50)
    plain_pixel = view.grab().toImage().pixel(interior)
    drag_mouse(view, *(get_bscan_point(view, *point) for point in ((100, 45), (120, 45), (120, 55), (100, 55))))
    assert view.grab().toImage().pixel(interior) != plain_pixel
    window.session.cursor.set_column(70.5)
    press_keys(window, "Shift+O Home O")
    assert [type(edit) for edit in scan_state.grading.settings.edits] == [AtrophyEdit, FluidEdit]
    assert (scan_state.fovea_position, window.session.cursor.index) == ((8, 70), 8)
    assert (scan_state.analysis, window.commands["tool_no_fluid"].isEnabled()) == (None, False)
    press_keys(window, "5")
    measurements = wait_for_analysis(qtbot, window).measurements
    assert scan_state.grading.is_blind
    assert measurements.fovea.placed
    assert measurements.fluid.intraretinal_nl > 0


def test_masked_grader_sees_no_provisional_layers(qtbot, window, records, scan_state, make_series, scripted_ensemble):
    records.set_grader(MASKED_GRADER)
    scripted_ensemble.gate.clear()
    received = []
    scan_state.layers_received.connect(lambda: received.append(scan_state.get_provisional_boundaries(CENTRAL_INDEX)))
    window.loader.open_series(make_series())
    qtbot.waitUntil(lambda: bool(received), timeout=TIMEOUT_MS)
    scripted_ensemble.gate.set()
    assert received == [None]


@pytest.mark.parametrize(("keys", "option"), [("Ctrl+B", "blinded"), ("Ctrl+Shift+B", "hide_names")])
def test_lifting_an_option_requires_confirmation(window, records, keys, option):
    records.set_grader(grader := Grader("Ann", blinded=True, hide_names=True))
    press_keys(window, keys)
    assert records.grader == grader
    assert window.commands[option].isChecked()
    find_dialog(window, ConfirmationDialog).ok.click()
    assert records.grader == replace(grader, **{option: False})


def test_grade_is_not_blind_after_the_result_was_seen(window, scan_state, load_scan, make_series):
    load_scan(window, series := make_series())
    press_keys(window, "Ctrl+B")
    load_scan(window, series)
    assert scan_state.is_masked
    press_keys(window, "3")
    assert not scan_state.grading.is_blind


def test_name_with_a_known_prefix_does_not_take_its_options(qtbot, window, records):
    select_grader(qtbot, window, "Bo", blinded=True)
    assert records.write_queue.flush()
    dialog = GraderDialog(records, window)
    for name, expected in (("Ann", Grader("Ann")), ("Anna", Grader("Anna", blinded=True))):
        dialog.name.setEditText(name)
        assert dialog.get_grader() == expected


def test_shared_workstation_asks_for_the_grader_first(qtbot, opened_window, make_window, tmp_path):
    select_grader(qtbot, opened_window, "Bo", blinded=True)
    select_grader(qtbot, opened_window, "Ann")
    opened_window.close()
    window = make_window()
    welcome, worklist = window.pages.welcome, window.workflow.worklist
    qtbot.waitUntil(lambda: worklist.scan_count == 1)
    window.open_path(tmp_path)
    find_dialog(window, GraderDialog).reject()
    assert welcome.isVisible()
    click_widget(next(button for button in welcome.findChildren(QAbstractButton) if button.text() == "Bo"))
    assert (window.record_service.grader, worklist.isVisible()) == (MASKED_GRADER, True)


def test_new_grader_on_the_command_line_inherits_the_last_options(window, records, make_window):
    records.set_grader(Grader("Ann", blinded=True, hide_names=True))
    window.close()
    assert make_window(grader="Bo").record_service.grader == Grader("Bo", blinded=True, hide_names=True)


def test_legacy_preferences_migrate(scripted_ensemble, make_window, user_directory):
    legacy_settings = QSettings(str(user_directory / "preferences.ini"), QSettings.Format.IniFormat)
    legacy_settings.setValue("grader", "AB")
    legacy_settings.setValue("blinded", True)
    legacy_settings.sync()
    for _ in range(2):
        window = make_window()
        assert window.record_service.grader == Grader("AB", blinded=True)
        window.close()


def test_hidden_names_appear_in_no_label_note_or_error(qtbot, window, records, load_scan, make_series):
    load_scan(window, make_series(acquired=date(2026, 1, 5)))
    window.session.editor.set_note("Mrs Doe sees worse.")
    load_scan(window, series := make_series(notes=("Doe-2.png was skipped.",), acquired=date(2026, 3, 2)))
    window.session.editor.set_note("Mrs Doe sees better.")
    assert "Doe-2.png" in get_visible_text(window).replace("\N{WORD JOINER}", "")
    records.set_grader(Grader("Bo", hide_names=True))
    wait_for_analysis(qtbot, window)
    qtbot.waitUntil(lambda: window.page.eye_history.is_loaded)
    assert not any(version.note for version in GradingHistoryDialog(window.session, window).versions)
    press_keys(window, "Ctrl+I")
    assert not any(word in get_visible_text(window) for word in ("Doe", "ID 77", "1950", "/scans"))

    def raise_read_error():
        raise ReadError("Doe-1.png is missing.")

    window.loader.open_series(Series(series.info, series.bscan_count, raise_read_error))
    qtbot.waitUntil(window.error_banner.isVisible)
    assert "Doe" not in window.error_banner.text()


def test_deidentified_copy_shares_the_grading_only_after_linking(qtbot, window, scan_state, load_scan, make_series):
    load_scan(window, series := make_series())
    window.session.editor.set_note("Mrs Doe sees worse.")
    load_scan(window, replace(series, info=replace(series.info, patient=Patient(), source="/study/copy.nii")))
    assert scan_state.grading.note == ""
    window.commands["link_copy"].trigger()
    qtbot.waitUntil(lambda: window.findChild(LinkCopyDialog) is not None)
    dialog = find_dialog(window, LinkCopyDialog)
    assert not dialog.ok.isEnabled()
    dialog.list.setCurrentRow(0)
    assert dialog.selected_scan.patient == DOE
    dialog.ok.click()
    activate_window(qtbot, window)
    wait_for_analysis(qtbot, window)
    assert scan_state.grading.note == "Mrs Doe sees worse."
