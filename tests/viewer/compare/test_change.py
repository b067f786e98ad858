"""The change that the Compare window reports in its table and maps."""

from datetime import date

import numpy as np
from PySide6.QtWidgets import QFrame

from tests.viewer.compare.conftest import (
    BSCAN_SHIFT,
    get_bscan_indices,
    get_caution_codes,
    get_fluid_change,
    get_months,
)
from tests.viewer.conftest import TIMEOUT_MS
from tests.viewer.input_events import click_widget, press_keys
from tests.viewer.visit_factory import record_treatment
from ubix_engine import ReadError
from ubix_engine.anatomy.maps import MapKind
from ubix_viewer.presentation import change, visit_labels
from ubix_viewer.presentation.change_cautions import CautionCode
from ubix_viewer.presentation.measurement_change import NO_MEASURABLE_CHANGE_SHORT, ChangeCode
from ubix_viewer.presentation.quantities import CENTRAL_THICKNESS
from ubix_viewer.qt.follow_up.map_view import MapRole
from ubix_viewer.session import comparison_result


def test_baseline_previous_and_latest_are_linked_and_selected_in_place(window, four_visits, wait_for_comparison, qtbot):
    record_treatment(window.record_service, window.session.scan_state.history, date(2024, 3, 1))
    press_keys(window, "Ctrl+K")
    compare_window = wait_for_comparison()
    comparison, (baseline_pane, previous_pane, _) = compare_window.comparison, compare_window.panes
    qtbot.waitUntil(lambda: get_bscan_indices(compare_window) == [7, 9, 10] and len(previous_pane.choices) == 2)
    assert get_months(compare_window) == [1, 3, 4]
    roles = [pane.role_label.text() for pane in compare_window.panes]
    assert previous_pane.findChild(QFrame, "banner").property("role") == "urgent"
    assert roles == [visit_labels.BASELINE, visit_labels.PREVIOUS, visit_labels.LATEST]
    assert len(comparison.get_eye_history(comparison.later).prior_injections) == 1
    assert get_fluid_change(comparison).code is ChangeCode.BELOW_LIMIT
    click_widget(compare_window.maps_panel.earlier_buttons.button(0))
    assert get_fluid_change(comparison).code is ChangeCode.SIGNIFICANT

    baseline_pane.session.cursor.go_to_bscan(12)
    assert get_bscan_indices(compare_window) == [12, 14, 15]
    click_widget(previous_pane.view)
    previous_pane.session.cursor.set_column(None)
    press_keys(compare_window, "[")
    qtbot.waitUntil(lambda: get_months(compare_window) == [1, 2, 4], timeout=TIMEOUT_MS)
    qtbot.waitUntil(lambda: get_bscan_indices(compare_window) == [12, 13, 15], timeout=TIMEOUT_MS)


def test_missing_baseline_file_leaves_other_visits_comparable(window, four_visits, wait_for_comparison, qtbot):
    del four_visits[next(iter(four_visits))]
    press_keys(window, "Ctrl+K")
    compare_window = wait_for_comparison()
    assert (get_months(compare_window), compare_window.error_label.isVisible()) == ([None, 3, 4], True)
    baseline_pane = compare_window.panes[0]
    qtbot.waitUntil(lambda: len(baseline_pane.choices) == 2)
    baseline_pane.step_visit(1)
    qtbot.waitUntil(lambda: get_months(compare_window) == [2, 3, 4], timeout=TIMEOUT_MS)


def test_excluding_the_fluid_makes_its_change_not_assessable(open_comparison, make_visits, qtbot):
    compare_window = open_comparison(*make_visits(scanner="Two"), index=12)
    comparison = compare_window.comparison
    fluid_nl = comparison.later.scan_state.analysis.measurements.fluid.subretinal_nl
    model_headline = comparison.later.scan_state.analysis.headline
    assert get_fluid_change(comparison).text == f"+{fluid_nl} nL"
    assert get_caution_codes(comparison) == [CautionCode.SCANNER_CHANGED]
    press_keys(compare_window, "X Up X Down Down X")
    qtbot.waitUntil(lambda: np.isnan(comparison.get_shared_maps(MapKind.THICKNESS).change.values[11:14]).all())
    assert get_fluid_change(comparison).code is ChangeCode.NOT_ASSESSABLE
    pane, edited = compare_window.get_pane(comparison.later), comparison.later.scan_state.analysis
    assert pane.result_label.text().endswith(model_headline)
    assert edited.headline in pane.findings_label.text()
    assert compare_window.maps_panel.change_table.rows == change.build_change_rows(comparison.follow_up)


def test_maps_and_table_give_the_same_central_thickness(open_comparison, make_visits, qtbot):
    compare_window = open_comparison(*make_visits())
    comparison, panel = compare_window.comparison, compare_window.maps_panel
    comparison.earlier.editor.update_settings(fovea=(4.0, 30.0))  # far from the later scan's own grid centre
    qtbot.waitUntil(lambda: comparison.follow_up.comparison.shared[0].fovea.placed)
    row = next(row for row in panel.change_table.rows if row.name == CENTRAL_THICKNESS.label)
    grids = {role: view.get_grid() for role, view in panel.views.items()}
    centre_texts = {role: labels[0].text for role, (_, labels) in grids.items()}
    assert [f"{centre_texts[role]} µm" for role in (MapRole.EARLIER, MapRole.LATER)] == [row.earlier, row.later]
    assert centre_texts[MapRole.CHANGE] == NO_MEASURABLE_CHANGE_SHORT
    assert {fovea.bscan for fovea, _ in grids.values()} == {4 + BSCAN_SHIFT}


def test_comparison_updates_again_after_a_failed_update(open_comparison, make_visits, qtbot, monkeypatch):
    compare_window = open_comparison(*make_visits(), index=3)
    comparison = compare_window.comparison

    def raise_error(*_):
        raise ReadError("Simulated failure.")

    with monkeypatch.context() as patch:
        patch.setattr(comparison_result, "compare", raise_error)
        press_keys(compare_window, "X")
        qtbot.waitUntil(lambda: compare_window.error_label.isVisible() and comparison.follow_up is None)
    press_keys(compare_window, "X")
    qtbot.waitUntil(lambda: comparison.follow_up is not None, timeout=TIMEOUT_MS)
    assert get_fluid_change(comparison).is_significant
