"""The reading centre window."""

import csv

import pytest
from PySide6.QtWidgets import QFileDialog

from tests.viewer.worklist_helpers import (
    populate_worklist,
    read_column,
    wait_for_column,
    wait_for_patient,
    write_clinic,
)
from ubix_engine.model.bundle import CIRCL
from ubix_viewer.presentation.grading_labels import HIDDEN
from ubix_viewer.qt.worklist import columns
from ubix_viewer.records.adjudication import GRADE_FIELD
from ubix_viewer.records.database import RecordDatabase
from ubix_viewer.records.gradings import GraderFindings
from ubix_viewer.records.worklist import WorklistQuery
from ubix_viewer.services.record_service import RecordService

STAGES = CIRCL.stages


def update_gradings(records, grader_name, values_by_patient):
    records.select_grader(grader_name)
    records.write_queue.flush()
    for history in records.load_histories(records.search_scans(WorklistQuery())):
        if values := values_by_patient.get(history.scan.patient.name):
            records.update_grading(history, **values)


def grade_patients(records, grader_name, **stage_indices):
    scale = {"scale": "CIRCL", "stages": STAGES}
    update_gradings(
        records, grader_name, {name: {"grade": STAGES[index], **scale} for name, index in stage_indices.items()}
    )


def read_cells(table):
    column_indices = range(table.columnCount())
    return [[table.item(row_index, index).text() for index in column_indices] for row_index in range(table.rowCount())]


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def records(window):
    return window.record_service


@pytest.fixture
def centre(qtbot, window, records, make_series, tmp_path):
    """Ann and Bob disagree on Cole's grade. The current grader is Cy, who is masked."""
    populate_worklist(qtbot, window, write_clinic(tmp_path / "clinic", make_series))
    grade_patients(records, "Ann", Abel=0, Baker=4, Cole=2)
    grade_patients(records, "Bob", Abel=0, Baker=4, Cole=1)
    records.select_grader("Cy")
    records.set_blinding(blinded=True, hide_names=False)
    window.commands["centre"].trigger()
    wait_for_column(qtbot, window.workflow.centre.disagreement_table, columns.PATIENT, ["Cole"])
    return window.workflow.centre


def test_masked_third_grader_adjudicates_grade(qtbot, window, records, centre, tmp_path, stub_save_dialog):
    table = centre.disagreement_table
    wait_for_column(qtbot, table, columns.DISPUTED_VALUES, [HIDDEN])
    assert (table.rows[0].disputed_fields, centre.agreement_page.agreements) == ((), [])
    table.scan_selected.emit(table.scan_ids[0])
    wait_for_patient(qtbot, window, "Cole")
    window.session.editor.set_grade(STAGES[2])
    records.set_blinding(blinded=False, hide_names=False)
    window.commands["centre"].trigger()
    qtbot.waitUntil(lambda: bool(centre.agreement_page.agreements))
    assert table.scan_ids == []
    stub_save_dialog(tmp_path / "final.csv")
    with qtbot.waitSignal(window.workflow.exporter.saved):
        centre.export_final_grades()
    assert sorted(row["grade"] for row in read_csv(tmp_path / "final.csv")) == sorted(STAGES[::2])


def test_disputed_finding_is_listed_and_adjudicated(qtbot, records, centre):
    table = centre.disagreement_table
    for grader_name, has_fluid in (("Ann", True), ("Bob", False)):
        update_gradings(records, grader_name, {"Baker": {"findings": GraderFindings(subretinal_fluid=has_fluid)}})
    centre.refresh()
    qtbot.waitUntil(lambda: {row.disputed_fields for row in table.rows} == {(GRADE_FIELD,), ("subretinal_fluid",)})
    qtbot.waitUntil(lambda: "Ann (SRF: present) · Bob (SRF: absent)" in read_column(table, columns.DISPUTED_VALUES))
    qtbot.waitUntil(lambda: "subretinal_fluid" in [each.field for each in centre.agreement_page.agreements])
    grade_patients(records, "Di", Baker=4)
    update_gradings(records, "Di", {"Baker": {"findings": GraderFindings(subretinal_fluid=True)}})
    wait_for_column(qtbot, table, columns.PATIENT, ["Cole"])


def test_grade_changed_after_exposure_stays_disputed(qtbot, records, centre):
    records.select_grader("Bob")
    table = centre.disagreement_table
    qtbot.waitUntil(lambda: any(read_column(table, columns.DISPUTED_VALUES)))
    masked_values = read_column(table, columns.DISPUTED_VALUES)
    grade_patients(records, "Bob", Cole=2)
    records.select_grader("Ann")
    wait_for_column(qtbot, table, columns.DISPUTED_VALUES, masked_values)
    assert STAGES[1] in masked_values[0]


def test_agreement_is_listed_for_each_pair(qtbot, records, centre):
    records.select_grader("Ann")
    page = centre.agreement_page
    qtbot.waitUntil(lambda: len(page.agreements) == 4)
    assert read_cells(page.pair_table)[0] == ["Ann", "Bob", "CIRCL", "3", "0", "2 (67%)", "3", "0.94"]
    assert read_cells(page.matrix_table)[2] == ["0", "1", "0", "0", "0"]
    page.pair_table.selectRow(1)
    assert read_cells(page.matrix_table)[2] == ["0", "0", "1", "0", "0"]
    records.select_grader("Cy")
    assert read_cells(page.pair_table) == read_cells(page.matrix_table) == []


def test_record_copy_merges_back_idempotently(qtbot, window, records, centre, tmp_path, stub_save_dialog, monkeypatch):
    records.select_grader("Ann")
    stub_save_dialog(copy_path := tmp_path / "copy.sqlite")
    with qtbot.waitSignal(window.workflow.exporter.saved):
        centre.export_record_copy()
    other_workstation = RecordService(RecordDatabase(copy_path))
    grade_patients(other_workstation, "Di", Abel=1)
    other_workstation.close()
    monkeypatch.setattr(QFileDialog, "getOpenFileName", lambda *_: (str(copy_path), ""))
    for expected_count in (1, 0):
        with qtbot.waitSignal(centre.merged) as merge:
            centre.merge_record()
        assert merge.args[0].new_version_count == expected_count
    qtbot.waitUntil(lambda: len(centre.disagreement_table.scan_ids) == 2)
    stub_save_dialog(tmp_path / "gradings.csv")
    with qtbot.waitSignal(window.workflow.exporter.saved):
        centre.export_gradings()
    assert len(read_csv(tmp_path / "gradings.csv")) == 7

    copy_path.write_text("not a record")
    centre.merge_record()
    qtbot.waitUntil(lambda: centre.message_label.property("role") == "error")
