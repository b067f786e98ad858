"""Which scans the Compare window compares, and what it hides from a masked grader."""

from datetime import date

import numpy as np
from pypdf import PdfReader
from PySide6.QtCore import QEvent, QPoint
from PySide6.QtWidgets import QApplication, QFileDialog

from tests import writers
from tests.viewer.compare.conftest import (
    EARLIER_DATE,
    LATER_DATE,
    get_bscan_indices,
    get_caution_codes,
    get_fluid_change,
)
from tests.viewer.conftest import DOE, ROE, TIMEOUT_MS
from tests.viewer.input_events import get_visible_text, press_keys
from tests.viewer.visit_factory import record_treatment
from ubix_engine.anatomy.maps import MapKind
from ubix_engine.anatomy.transform import RegistrationFailure
from ubix_viewer.presentation import change
from ubix_viewer.presentation.change_cautions import CautionCode
from ubix_viewer.presentation.measurement_change import ChangeCode
from ubix_viewer.qt.follow_up.dialogs import VisitDialog
from ubix_viewer.qt.follow_up.map_view import MapRole
from ubix_viewer.records.gradings import Exposure
from ubix_viewer.session.comparison_state import get_scan


def test_dialog_preselects_previous_visit_and_report_has_one_page(
    window, make_series, make_visits, record_series, wait_for_comparison, stub_save_dialog, tmp_path, qtbot
):
    older, fellow = make_series(acquired=date(2020, 1, 1)), make_series(acquired=date(2024, 6, 1), laterality="OS")
    record_series(older, fellow, *make_visits())
    press_keys(window, "Ctrl+Shift+K")
    qtbot.waitUntil(lambda: window.findChild(VisitDialog) is not None)
    dialog = window.findChild(VisitDialog)
    assert [(scan.eye, scan.acquired.year) for scan in dialog.scans] == [("OD", 2024), ("OD", 2020), ("OS", 2024)]
    assert dialog.selected_scan.acquired == EARLIER_DATE
    dialog.accept()
    compare_window = wait_for_comparison()
    stub_save_dialog(tmp_path / "change.pdf")
    with qtbot.waitSignal(window.workflow.exporter.saved, timeout=TIMEOUT_MS):
        press_keys(compare_window, "Ctrl+E")
    assert len(PdfReader(tmp_path / "change.pdf").pages) == 1


def test_file_is_requested_if_no_other_visit_is_recorded(opened_window, wait_for_comparison, tmp_path, monkeypatch):
    path = writers.write_dicom(tmp_path / "other.dcm", np.full((3, 128, 160), 9, np.uint8), PatientID="5")
    monkeypatch.setattr(QFileDialog, "getOpenFileName", lambda *_: (str(path), ""))
    press_keys(opened_window, "Ctrl+K")
    assert get_scan(wait_for_comparison().panes[0].session).patient.id == "5"


def test_two_patients_are_not_compared_until_joined(window, open_comparison, make_visits, qtbot):
    compare_window = open_comparison(*make_visits(patient=ROE))
    comparison = compare_window.comparison
    assert compare_window.identity_error_label.isVisible()
    assert all(patient.name in get_visible_text(compare_window) for patient in (DOE, ROE))
    assert (comparison.follow_up, comparison.transform, compare_window.commands["export"].isEnabled()) == (
        None,
        None,
        False,
    )
    earlier_index = comparison.earlier.cursor.index
    press_keys(compare_window, "Home")
    assert get_bscan_indices(compare_window) == [earlier_index, 0]
    window.record_service.join_patients(*(get_scan(session).id for session in comparison.sessions))
    qtbot.waitUntil(lambda: comparison.follow_up is not None, timeout=TIMEOUT_MS)
    assert not compare_window.identity_error_label.isVisible()


def test_right_eye_is_at_the_left_and_two_eyes_have_no_change(open_comparison, make_series):
    compare_window = open_comparison(
        make_series(laterality="OS", acquired=EARLIER_DATE), make_series(acquired=LATER_DATE)
    )
    comparison, map_views = compare_window.comparison, compare_window.maps_panel.views
    assert compare_window.panes[1].x() < compare_window.panes[0].x()
    right_x, left_x = (map_views[role].mapTo(compare_window, QPoint()).x() for role in (MapRole.LATER, MapRole.EARLIER))
    assert right_x < left_x < compare_window.maps_panel.change_table.mapTo(compare_window, QPoint()).x()
    assert (comparison.registration, get_bscan_indices(compare_window)) == (RegistrationFailure.OTHER_EYE, [10, 10])
    assert (map_views[MapRole.CHANGE].get_map(), get_fluid_change(comparison).code) == (None, ChangeCode.NOT_MEASURED)
    assert change.get_column_headings(comparison.follow_up) == ("OS", "OD")


def test_undated_scans_can_be_swapped(open_comparison, make_visits, qtbot):
    compare_window = open_comparison(*make_visits(acquired=None))
    comparison = compare_window.comparison
    assert CautionCode.UNDATED in get_caution_codes(comparison)
    compare_window.commands["swap"].trigger()
    qtbot.waitUntil(lambda: comparison.follow_up is not None, timeout=TIMEOUT_MS)
    assert comparison.follow_up.comparison.to_json()["change"]["fluid"]["subretinal_nl"] < 0
    assert get_bscan_indices(compare_window) == [10, 8]


def test_masked_grader_gets_registration_but_no_result_until_both_are_graded(
    window, open_comparison, make_visits, qtbot
):
    records = window.record_service
    records.set_blinding(True, hide_names=True)
    compare_window = open_comparison(*make_visits())
    comparison, panel = compare_window.comparison, compare_window.maps_panel
    assert get_bscan_indices(compare_window) == [8, 10]
    assert not any(view.get_map() for view in panel.views.values())
    for session in comparison.sessions:
        assert (comparison.compute_follow_up(), comparison.get_shared_maps(MapKind.THICKNESS)) == (None, None)
        assert not any(text in get_visible_text(compare_window) for text in ("CNV", "SRF: present", "nL", "Doe", "77"))
        assert not session.scan_state.history.has_exposure(records.grader, Exposure.MODEL)
        session.editor.set_grade("No AMD")
    qtbot.waitUntil(lambda: bool(panel.change_table.rows))


def test_masking_applies_to_open_comparison_which_closes_at_handover(window, open_comparison, make_visits, qtbot):
    records, compare_window = window.record_service, open_comparison(*make_visits())
    history = compare_window.comparison.earlier.scan_state.history
    record_treatment(records, history, EARLIER_DATE)
    qtbot.waitUntil(lambda: "aflibercept" in get_visible_text(compare_window))
    records.set_blinding(True, hide_names=False)
    assert not any(text in get_visible_text(compare_window) for text in ("CNV", "nL", "aflibercept", "injection"))
    assert not compare_window.commands["export"].isEnabled()
    records.select_grader("Bob")
    assert compare_window.isHidden()
    QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    records.set_blinding(True, hide_names=True)
    records.write_queue.flush()
    assert not records.refresh_history(history).has_exposure(records.grader, Exposure.MODEL)
