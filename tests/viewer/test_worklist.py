"""The worklist page."""

from datetime import date

import numpy as np
import pytest
from PySide6.QtCore import Qt

from tests import writers
from tests.viewer.conftest import DOE, ROE, TIMEOUT_MS
from tests.viewer.input_events import press_keys
from tests.viewer.visit_factory import CENTRAL_BLINK, CNV, record_grade, record_visit
from tests.viewer.worklist_helpers import (
    populate_worklist,
    read_column,
    wait_for_column,
    wait_for_patient,
    write_clinic,
)
from ubix_engine import Urgency
from ubix_engine.scan.volume import Patient
from ubix_viewer.cli import main as cli
from ubix_viewer.presentation.eye_history import KNOWN_MNV
from ubix_viewer.presentation.findings import get_urgency_label
from ubix_viewer.presentation.grading_labels import HIDDEN
from ubix_viewer.presentation.worklist import ERROR, FLUID_NOT_ASSESSABLE, GRADED, SUPERSEDED
from ubix_viewer.qt.worklist import columns
from ubix_viewer.qt.worklist.navigation import WorklistNavigator
from ubix_viewer.records.gradings import Exposure

URGENT, ROUTINE = get_urgency_label(Urgency.URGENT), get_urgency_label(Urgency.ROUTINE)
DAYS = [date(2024, month, 1) for month in (1, 2, 3)]


@pytest.fixture
def records(window):
    return window.record_service


@pytest.fixture
def clinic_directory(tmp_path, make_series):
    return write_clinic(tmp_path / "clinic", make_series)


@pytest.fixture
def worklist(qtbot, window, clinic_directory):
    worklist = populate_worklist(qtbot, window, clinic_directory)
    wait_for_column(qtbot, worklist.table, columns.PATIENT, ["Baker", "Cole", "Abel", "broken.vol"])
    return worklist


@pytest.fixture
def empty_worklist(window):
    """The worklist with its importer paused, so that phantom visits keep their recorded results."""
    window.workflow.importer.executor.set_paused(True)
    return window.workflow.worklist


def click_title(table, column):
    table.horizontalHeader().sectionClicked.emit(columns.WORKLIST_COLUMNS.index(column))


def test_most_urgent_is_first_and_unreadable_file_is_listed(qtbot, worklist):
    qtbot.waitUntil(lambda: read_column(worklist.table, columns.URGENCY)[::3] == [URGENT, ERROR])
    assert [bool(text) for text in read_column(worklist.table, columns.FINDINGS)] == [True, True, False, False]
    expected_ids = ["", "id-Abel", "id-Baker", "id-Cole"]
    for direction in (1, -1):
        click_title(worklist.table, columns.PATIENT)
        wait_for_column(qtbot, worklist.table, columns.PATIENT_ID, expected_ids[::direction])


def test_patient_has_urgency_of_latest_ungraded_scans(qtbot, records, empty_worklist):
    table, wet = empty_worklist.table, {"fluid": 80, "urgency": Urgency.URGENT}
    record_visit(records, DAYS[0], **wet)
    record_visit(records, DAYS[1], "OS")
    record_visit(records, DAYS[2])
    record_visit(records, DAYS[0], patient=ROE)
    urgent_scan = record_visit(records, DAYS[1], patient=ROE, **wet)
    wait_for_column(qtbot, table, columns.PATIENT, [ROE.name, DOE.name, DOE.name])
    wait_for_column(qtbot, table, columns.URGENCY, [URGENT, ROUTINE, ROUTINE])
    assert (read_column(table, columns.SCAN_COUNT), len(empty_worklist.export_ids)) == (["2", "3", ""], 5)
    record_grade(records, urgent_scan, CNV)
    empty_worklist.filter_bar.earlier_visits_box.setChecked(True)
    wait_for_column(qtbot, table, columns.URGENCY, [ROUTINE, ROUTINE, SUPERSEDED, GRADED, SUPERSEDED])


def test_dry_known_mnv_is_named_and_is_no_disagreement(qtbot, records, empty_worklist):
    record_grade(records, record_visit(records, DAYS[0], fluid=80), CNV)
    record_grade(records, record_visit(records, DAYS[1]), CNV)
    wait_for_column(qtbot, empty_worklist.table, columns.FINDINGS, [KNOWN_MNV])
    wait_for_column(qtbot, empty_worklist.table, columns.GRADE, [CNV])


def test_blink_over_the_fovea_is_not_listed_as_dry(qtbot, records, empty_worklist):
    record_visit(records, DAYS[0], fluid=80, excluded=CENTRAL_BLINK)
    wait_for_column(qtbot, empty_worklist.table, columns.FINDINGS, [FLUID_NOT_ASSESSABLE])


def test_removing_a_patient_also_removes_unlisted_earlier_visits(qtbot, records, empty_worklist):
    for patient in (DOE, ROE):
        for day in DAYS:
            record_visit(records, day, patient=patient)
    qtbot.waitUntil(lambda: empty_worklist.scan_count == 6)
    empty_worklist.table.select_row(0)
    empty_worklist.remove_selected()
    qtbot.waitUntil(lambda: empty_worklist.scan_count == 3)
    wait_for_column(qtbot, empty_worklist.table, columns.PATIENT, [ROE.name])


def test_edited_scan_shows_model_result_and_edited_result(qtbot, window, worklist):
    model_result = read_column(worklist.table, columns.MODEL_RESULT)[0]
    press_keys(window, "N")
    wait_for_patient(qtbot, window, "Baker")
    for index in (11, 12, 13):
        window.session.editor.toggle_excluded(index)
    edited_result = window.session.scan_state.get_current_analysis().headline
    assert edited_result != model_result
    press_keys(window, "L")
    qtbot.waitUntil(lambda: read_column(worklist.table, columns.FINDINGS)[0].endswith(f"Ann: {edited_result}"))
    assert read_column(worklist.table, columns.MODEL_RESULT)[0] == model_result


def test_search_and_open_by_keyboard(qtbot, window, worklist):
    press_keys(window, "Ctrl+F C O L E")
    wait_for_column(qtbot, worklist.table, columns.PATIENT, ["Cole"])
    assert (len(worklist.matching_ids), worklist.scan_count) == (1, 4)
    press_keys(window, "Return Return")
    wait_for_patient(qtbot, window, "Cole")


def test_next_ungraded_offers_skipped_scan_last_and_never_an_unreadable_file(qtbot, window, worklist):
    for name, grade in (("Baker", ""), ("Cole", "No AMD"), ("Abel", "No AMD"), ("Baker", CNV)):
        press_keys(window, "Ctrl+N")
        wait_for_patient(qtbot, window, name)
        if grade:
            window.session.editor.set_grade(grade)
    with qtbot.waitSignal(worklist.status_message):
        press_keys(window, "Ctrl+N")
    press_keys(window, "L")
    click_title(worklist.table, columns.PATIENT)
    wait_for_column(qtbot, worklist.table, columns.GRADE, ["", "No AMD", CNV, "≠ No AMD"])


def test_worklist_is_restored_after_restart_without_inference(qtbot, window, worklist, make_window, scripted_ensemble):
    worklist.table.select_row(3)
    worklist.remove_selected()
    window.close()
    run_count, restarted_window = scripted_ensemble.run_count, make_window(grader="Ann")
    wait_for_column(qtbot, restarted_window.workflow.worklist.table, columns.PATIENT, ["Baker", "Cole", "Abel"])
    press_keys(restarted_window, "N")
    wait_for_patient(qtbot, restarted_window, "Baker")
    assert scripted_ensemble.run_count == run_count


def test_rows_and_order_reveal_nothing_to_masked_grader(
    qtbot, window, records, clinic_directory, tmp_path, stub_save_dialog
):
    records.set_blinding(blinded=True, hide_names=False)
    table = populate_worklist(qtbot, window, clinic_directory).table
    click_title(table, columns.URGENCY)
    scan_ids = list(table.scan_ids)
    qtbot.waitUntil(lambda: read_column(table, columns.MODEL_RESULT).count(HIDDEN) == 3)
    assert read_column(table, columns.PATIENT) == ["Abel", "Baker", "Cole", "broken.vol"]
    result_columns = columns.URGENCY, columns.FINDINGS, columns.THICKNESS
    assert {text for column in result_columns for text in read_column(table, column)} == {"", ERROR}
    stub_save_dialog(tmp_path / "list.csv")
    with qtbot.waitSignal(window.workflow.exporter.saved):
        window.commands["csv"].trigger()
    assert "AMD" not in (tmp_path / "list.csv").read_text("utf-8")

    table.scan_selected.emit(scan_ids[1])
    wait_for_patient(qtbot, window, "Baker")
    window.session.editor.set_grade("No AMD")
    assert window.session.scan_state.grading.is_blind
    press_keys(window, "L")
    qtbot.waitUntil(lambda: read_column(table, columns.MODEL_RESULT).count(HIDDEN) == 2, timeout=TIMEOUT_MS)
    assert table.scan_ids == scan_ids


def test_result_shown_in_worklist_is_an_exposure(qtbot, window, records, worklist):
    qtbot.waitUntil(lambda: all(read_column(worklist.table, columns.URGENCY)))
    records.set_blinding(blinded=True, hide_names=False)
    assert not any(read_column(worklist.table, columns.URGENCY))  # cleared before the reload
    press_keys(window, "Ctrl+N")
    wait_for_patient(qtbot, window, "Abel")
    window.session.editor.set_grade("No AMD")
    assert window.session.scan_state.grading.saw_model


def test_only_visible_rows_are_exposures(qtbot, records, empty_worklist):
    table = empty_worklist.table
    for number in range(40):
        record_visit(records, DAYS[0], patient=Patient(f"<b>{number}</b>", str(number)))
    qtbot.waitUntil(lambda: len(table.scan_ids) == 40 and all(read_column(table, columns.PATIENT)[:10]))
    exposures = [
        history.has_exposure(records.grader, Exposure.MODEL) for history in records.load_histories(table.scan_ids)
    ]
    assert exposures == [bool(text) for text in read_column(table, columns.PATIENT)]
    assert not exposures[-1]
    assert "&lt;b&gt;0" in table.model().index(0, 1).data(Qt.ItemDataRole.ToolTipRole)


def test_hidden_names_are_in_no_cell_or_tooltip(qtbot, records, worklist):
    search_field, model = worklist.filter_bar.search_field, worklist.table.model()
    search_field.setText("Baker")
    records.set_blinding(blinded=False, hide_names=True)
    qtbot.waitUntil(lambda: len(worklist.table.scan_ids) == 4 and all(read_column(worklist.table, columns.PATIENT)))
    indices = [model.index(row_index, index) for row_index in range(4) for index in range(model.columnCount())]
    texts = [
        index.data(role) for index in indices for role in (Qt.ItemDataRole.DisplayRole, Qt.ItemDataRole.ToolTipRole)
    ]
    assert [word for word in ("Baker", "clinic", "broken", ".dcm") if word in f"{texts} {search_field.text()}"] == []


def test_window_and_command_write_the_same_table(qtbot, make_window, tmp_path, stub_save_dialog):
    """Both use the shipped model, as the command analyzes in a worker process."""
    scan_path = writers.write_dicom(tmp_path / "clinic" / "scan.dcm", np.full((2, 128, 160), 9, np.uint8))
    window = make_window(grader="Ann")
    populate_worklist(qtbot, window, scan_path.parent, scan_count=1)
    stub_save_dialog(window_path := tmp_path / "window.csv")
    with qtbot.waitSignal(window.workflow.exporter.saved, timeout=TIMEOUT_MS):
        window.commands["csv"].trigger()
    cli.main(
        ["analyze", str(scan_path.parent), "--device", "cpu", "--csv", str(command_path := tmp_path / "command.csv")]
    )
    assert len(window_path.read_text("utf-8").splitlines()) == 2
    assert window_path.read_text("utf-8") == command_path.read_text("utf-8")


def test_directory_without_scans_is_an_error(qtbot, window, tmp_path):
    with qtbot.waitSignal(window.workflow.worklist.failed):
        window.opener.worklist_directory_found.emit(tmp_path)
    assert window.workflow.worklist.scan_count == 0


def test_navigator_keeps_index_when_open_scan_changes_id_or_is_removed():
    navigator = WorklistNavigator()
    assert navigator.get_adjacent_id(["a", "file", "c"], 1) == "a"
    navigator.select_scan("file", ["a", "file", "c"])
    navigator.set_current_scan("b")
    for scan_ids in (["a", "file", "c"], ["a", "b", "c"], ["a", "c"]):
        assert (navigator.get_adjacent_id(scan_ids, -1), navigator.get_adjacent_id(scan_ids, 1)) == ("a", "c")
    assert navigator.get_adjacent_id(["a", "b"], 1) is None
