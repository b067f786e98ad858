"""Grading in the window: input, persistence, two windows, and a record that cannot be written."""

import pytest
from PySide6.QtWidgets import QMessageBox

from tests.viewer.conftest import HEALTHY_EYE, ROE, TIMEOUT_MS
from tests.viewer.input_events import (
    click_widget,
    press_keys,
    process_pending_events,
    scroll_wheel,
    select_grader,
    type_text,
)
from ubix_engine import Settings
from ubix_viewer.records.database import RecordDatabase, RecordError
from ubix_viewer.records.gradings import GraderFindings


@pytest.fixture
def full_disk(monkeypatch):
    """Make every write to the record fail, until ``undo()`` is called on the returned patch."""

    def raise_disk_full(_):
        raise RecordError("The disk is full.")

    with monkeypatch.context() as patch:
        patch.setattr(RecordDatabase, "begin_write", raise_disk_full)
        yield patch


def test_only_its_digit_or_its_button_sets_a_grade(opened_window, scan_state, grading_panel, result_panel):
    press_keys(opened_window, "2")
    for button in grading_panel.grade_buttons.values():
        scroll_wheel(button, -1)
    press_keys(opened_window, "T")
    type_text(opened_window, "6 <b>drusen 3")
    press_keys(opened_window, "Esc G Down A D")
    assert (scan_state.grading.grade, scan_state.grading.note) == ("Early AMD", "6 <b>drusen 3")
    assert result_panel.disagreement.isVisible()
    click_widget(grading_panel.grade_buttons["Intermediate AMD"])
    assert not result_panel.disagreement.isVisible()
    press_keys(opened_window, "Ctrl+Z")
    assert (scan_state.grading.grade, scan_state.grading.note) == ("Early AMD", "6 <b>drusen 3")
    press_keys(opened_window, "L 5")  # the worklist covers the scan
    assert scan_state.grading.grade == "Early AMD"


@pytest.mark.parametrize("text", ["dry, extend to 8 weeks", "Extend by 2 weeks", "4 weeks, then x-ray"])
def test_note_typed_outside_its_field_arrives_whole_and_changes_nothing_else(opened_window, scan_state, text):
    session = opened_window.session
    display_values, index = session.display.get_values(), session.cursor.index
    type_text(opened_window, text)
    grading = scan_state.grading
    assert (grading.note, grading.grade, grading.settings, grading.key_images) == (text, "", Settings(), ())
    assert (session.display.get_values(), session.cursor.index) == (display_values, index)


@pytest.mark.parametrize("text", ["good, 3 x weekly", "u/s in 4 weeks", "6/12 x 2", "big pocke OD 3", "x2 fluid x 5"])
def test_text_without_the_note_shortcut_changes_no_grading(opened_window, scan_state, text):
    type_text(opened_window, text)
    grading = scan_state.grading
    assert (grading.grade, grading.settings, grading.key_images) == ("", Settings(), ())
    assert opened_window.pages.is_scan_visible()


def test_rapid_shortcuts_are_not_taken_for_text(opened_window, scan_state):
    type_text(opened_window, "jjj3")
    assert scan_state.grading.grade == "Intermediate AMD"


def test_text_begun_on_one_scan_does_not_reach_the_next_scans_note(window, scan_state, load_scan, make_series):
    load_scan(window, make_series())
    type_text(window, "dry")
    window.loader.session.scan_state.open_scan(scan_state.scan, scan_state.images)
    type_text(window, " today")
    assert scan_state.grading.note == ""


def test_grade_buttons_do_not_move_when_a_grade_unmasks_the_scan(qtbot, opened_window, scan_state, grading_panel):
    press_keys(opened_window, "3")
    select_grader(qtbot, opened_window, "Bo", blinded=True)
    qtbot.waitUntil(lambda: bool(scan_state.retina_rows))
    button = grading_panel.grade_buttons["No AMD"]
    process_pending_events()
    position = button.mapTo(opened_window, button.rect().center())
    click_widget(button)
    qtbot.waitUntil(grading_panel.other_grades.isVisible)
    process_pending_events()
    assert button.mapTo(opened_window, button.rect().center()) == position


def test_undo_hint_accounts_for_the_focused_note(opened_window, scan_state, grading_panel):
    status_bar = opened_window.statusBar()
    press_keys(opened_window, "T")
    click_widget(grading_panel.grade_buttons["No AMD"])
    assert "Esc" in status_bar.currentMessage()
    press_keys(opened_window, "Esc Ctrl+Z")
    assert scan_state.grading.grade == ""
    press_keys(opened_window, "L")
    assert status_bar.currentMessage() == ""


def test_grading_persists_and_next_patient_starts_empty(window, grading_panel, make_window, load_scan, make_series):
    load_scan(window, series := make_series())
    press_keys(window, "Ctrl+2 Ctrl+4 Ctrl+4 5")
    grading_panel.note.setPlainText("first")
    load_scan(window, make_series(HEALTHY_EYE, ROE))
    assert grading_panel.note.toPlainText() == ""
    assert not window.commands["undo"].isEnabled()
    window.close()
    second_window = load_scan(make_window(), series)
    grading = second_window.session.scan_state.grading
    assert (grading.grader, grading.grade, grading.scale, grading.note) == (
        "Ann",
        "Advanced AMD: CNV",
        "CIRCL",
        "first",
    )
    assert grading.findings == GraderFindings(subretinal_fluid=True, atrophy=False)


def test_two_windows_show_each_others_changes(qtbot, window, scan_state, make_window, load_scan, make_series):
    windows = load_scan(window, series := make_series()), load_scan(make_window(grader="Ann"), series)
    note, other_note = (each_window.page.grading_panel.note for each_window in windows)
    note.setPlainText("from the first")
    windows[1].session.editor.set_grade("Early AMD")
    for each_window in windows:
        each_window.record_service.write_queue.flush()
    qtbot.waitUntil(lambda: other_note.toPlainText() == "from the first", timeout=TIMEOUT_MS)
    other_note.setPlainText("from the second")
    qtbot.waitUntil(lambda: note.toPlainText() == "from the second", timeout=TIMEOUT_MS)
    assert scan_state.grading.grade == "Early AMD"


def test_unsaved_changes_are_listed_and_saved_later(qtbot, window, scan_state, load_scan, make_series, full_disk):
    load_scan(window, series := make_series())
    press_keys(window, "3")
    qtbot.waitUntil(window.unsaved_banner.isVisible)
    load_scan(window, make_series(HEALTHY_EYE, ROE))
    assert "Doe, Jo" in window.unsaved_banner.text()
    assert not window.close()
    message_box = window.findChild(QMessageBox)
    assert "Doe, Jo" in message_box.text()
    message_box.defaultButton().click()
    assert window.isVisible()
    full_disk.undo()
    assert window.record_service.write_queue.flush()
    qtbot.waitUntil(window.unsaved_banner.isHidden)
    load_scan(window, series)
    assert scan_state.grading.grade == "Intermediate AMD"


def test_unsaved_changes_can_be_discarded(qtbot, opened_window, full_disk):
    press_keys(opened_window, "3")
    assert not opened_window.close()
    message_box = opened_window.findChild(QMessageBox)
    (discard_button,) = (button for button in message_box.buttons() if button is not message_box.defaultButton())
    discard_button.click()
    qtbot.waitUntil(opened_window.isHidden)


def test_corrupt_record_is_reported_and_blocks_no_result(make_window, load_scan, make_series, user_directory):
    user_directory.mkdir()
    (user_directory / "reviews.sqlite").write_bytes(b"not a database" * 200)
    window = load_scan(make_window(), make_series())
    assert window.session.scan_state.analysis is not None
    assert window.record_service.database.recovery_message in window.unsaved_banner.text() != ""
