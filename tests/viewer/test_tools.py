"""The mouse and keyboard tools: exclusion, display, calipers and corrections."""

import numpy as np
import pytest
from PySide6.QtCore import QPoint, QPointF, QRectF, Qt

from tests import analysis_factory
from tests.viewer.conftest import CENTRAL_INDEX, DRUSE_INDEX, HEALTHY_EYE
from tests.viewer.input_events import (
    RIGHT,
    click_widget,
    drag_mouse,
    find_dialog,
    get_bscan_point,
    get_en_face_point,
    get_plot_point,
    press_keys,
    scroll_wheel,
    wait_for_analysis,
)
from ubix_engine import Measure, Settings
from ubix_engine.anatomy.edits import AtrophyEdit
from ubix_engine.anatomy.layers import Boundary
from ubix_engine.anatomy.maps import MapKind
from ubix_viewer.presentation.quantities import CENTRAL_THICKNESS
from ubix_viewer.qt.dialogs.exclusion import MethodDialog, RangeDialog


@pytest.fixture
def view(page):
    return page.bscan.view


@pytest.fixture
def figure(page):
    return page.figure_panel.figure


def test_overrides_need_no_network_run(qtbot, opened_window, figure, result_panel, scripted_ensemble):
    press_keys(opened_window, "Home E X")
    analysis = wait_for_analysis(qtbot, opened_window)
    assert not analysis.excluded[1]
    assert analysis.departures[0] in result_panel.warnings.paragraphs
    opened_window.commands["range"].trigger()
    dialog = find_dialog(opened_window, RangeDialog)
    dialog.first.setValue(DRUSE_INDEX)
    dialog.last.setValue(DRUSE_INDEX + 1)
    dialog.ok.click()
    assert wait_for_analysis(qtbot, opened_window).ubix.stage == 0
    assert figure.bands[2].runs == [range(DRUSE_INDEX - 1, DRUSE_INDEX + 1), range(23, 24)]
    opened_window.commands["reset_settings"].trigger()
    assert (wait_for_analysis(qtbot, opened_window).departures, scripted_ensemble.run_count) == ([], 1)


def test_threshold_drag_is_one_undo_step(qtbot, opened_window, scan_state, figure):
    start, end = (get_plot_point(figure, figure.uncertainty, x, 8) for x in (figure.threshold.value(), 0.97))
    drag_mouse(figure.viewport(), start, end)
    assert wait_for_analysis(qtbot, opened_window).settings.threshold == pytest.approx(0.97, abs=0.03)
    opened_window.commands["undo"].trigger()
    assert scan_state.grading.settings == Settings()


def test_method_dialog_sets_measure_mode_and_member(qtbot, opened_window):
    opened_window.commands["method"].trigger()
    dialog = find_dialog(opened_window, MethodDialog)
    dialog.measure.setCurrentText(Measure.ORDINAL_ENTROPY.label)
    dialog.mode.setCurrentText("Soft")
    dialog.member.setCurrentIndex(1)
    dialog.ok.click()
    assert wait_for_analysis(qtbot, opened_window).settings == Settings(Measure.ORDINAL_ENTROPY, "soft")
    assert opened_window.session.display.member == 0


def test_failed_update_is_reported_and_later_updates_run(qtbot, opened_window, scan_state):
    opened_window.session.editor.add_edit(AtrophyEdit(bscan=999, start=0, stop=10))
    qtbot.waitUntil(lambda: scan_state.has_failed_update and opened_window.error_banner.isVisible())
    press_keys(opened_window, "Ctrl+Z Home X")
    assert wait_for_analysis(qtbot, opened_window).excluded[0]


def test_bscan_is_fitted_to_the_retina_and_does_not_move(opened_window, scan_state, view):
    transform, boundaries = view.get_transform(), scan_state.analysis.anatomy.boundaries
    ilm_y, bm_y = (transform.map(QPointF(0, row)).y() for row in boundaries[DRUSE_INDEX, [0, 3], 0].tolist())
    assert 0 < ilm_y < bm_y < view.height()
    assert transform.mapRect(QRectF(0, 0, analysis_factory.COLUMN_COUNT, 1)).width() == pytest.approx(
        view.width(), rel=0.05
    )
    press_keys(opened_window, "Down Down")
    assert view.get_transform() == transform


def test_display_commands_change_the_screen_but_not_the_analysis(qtbot, opened_window, page, scan_state, view):
    display, cursor, analysis = opened_window.session.display, opened_window.session.cursor, scan_state.analysis
    pixels, screenshots = analysis.volume.pixels.copy(), [page.grab().toImage()]
    for key in ("Y", "I", "A", "R", "F", "M", "B", "W", "+", "P", "Space"):
        press_keys(opened_window, key)
        screenshots.append(page.grab().toImage())
        assert screenshots[-1] != screenshots[-2], key
    press_keys(opened_window, "Down H")
    assert (page.pinned.view.index, display.map) == (DRUSE_INDEX, MapKind.ELEVATION)
    transform = view.get_transform()
    assert transform.m11() / transform.m22() == pytest.approx(analysis_factory.COLUMN_UM / analysis_factory.ROW_UM)
    drag_mouse(view, QPoint(50, 50), QPoint(210, 50), button=RIGHT)
    assert display.window > 1
    scale = view.get_transform().m11()
    scroll_wheel(view, 2, Qt.KeyboardModifier.ControlModifier)
    assert view.get_transform().m11() == pytest.approx(scale * 1.25**2)
    press_keys(opened_window, "End C")
    qtbot.waitUntil(lambda: cursor.index < 20)
    press_keys(opened_window, "Esc")
    assert (opened_window.commands["cine"].isChecked(), display.window, display.inverted) == (False, 1, False)
    assert scan_state.analysis is analysis
    assert np.array_equal(analysis.volume.pixels, pixels)


def test_heat_map_covers_the_evidence_of_the_stages_class(opened_window, scan_state, view):
    class_scores = scan_state.analysis.staging.class_scores
    class_scores.evidence[DRUSE_INDEX, analysis_factory.DRUSEN, :, 3] = 8
    plain_image = view.grab().toImage()
    press_keys(opened_window, "H")
    heat_image = view.grab().toImage()
    points = [get_bscan_point(view, column, 50) for column in (56, 130)]
    assert [heat_image.pixel(point) != plain_image.pixel(point) for point in points] == [True, False]


def test_calipers_and_key_images_persist(window, scan_state, view, load_scan, make_series):
    load_scan(window, series := make_series())
    press_keys(window, "D K")
    for column in (20, 60):
        drag_mouse(view, get_bscan_point(view, column, 30), get_bscan_point(view, column, 68))
    click_widget(view)  # too short for a caliper
    drag_mouse(view, get_bscan_point(view, 20, 68), get_bscan_point(view, 20, 90))  # moves the first caliper's end
    load_scan(window, series)
    ends = [(caliper.bscan, caliper.x0, caliper.y0, caliper.y1) for caliper in scan_state.grading.calipers]
    assert np.array(ends) == pytest.approx(np.array([(DRUSE_INDEX, 60, 30, 68), (DRUSE_INDEX, 20, 30, 90)]), abs=1)
    assert scan_state.grading.key_images == (DRUSE_INDEX,)
    press_keys(window, "Del")
    assert len(scan_state.grading.calipers) == 1
    press_keys(window, "Ctrl+Z")
    assert len(scan_state.grading.calipers) == 2


def test_boundary_edit_changes_thickness_and_persists(qtbot, window, scan_state, page, view, load_scan, make_series):
    load_scan(window, series := make_series())
    original_um = scan_state.analysis.measurements.central_thickness_um
    press_keys(window, "O Alt+4")
    drag_mouse(view, get_bscan_point(view, 50, 85), get_bscan_point(view, 110, 85))
    analysis = wait_for_analysis(qtbot, window)
    assert analysis.anatomy.boundaries[CENTRAL_INDEX, Boundary.BM, 80] == pytest.approx(85, abs=1)
    assert (edited_um := analysis.measurements.central_thickness_um) > original_um + 10
    load_scan(window, series)
    summary = page.result_panel.measurement_panel.summary
    assert summary.get_row(CENTRAL_THICKNESS).cells[1] == CENTRAL_THICKNESS.format_value(edited_um)
    assert scan_state.grading.measurements["thickness_um"]["centre"] == edited_um
    press_keys(window, "O Shift+Del")
    assert wait_for_analysis(qtbot, window).measurements.central_thickness_um == original_um


def test_lesions_are_drawn_and_erased(qtbot, window, view, load_scan, make_series):
    load_scan(window, make_series(HEALTHY_EYE))
    press_keys(window, "Alt+5")
    drag_mouse(view, *(get_bscan_point(view, *point) for point in ((100, 45), (120, 45), (120, 55), (100, 55))))
    press_keys(window, "Alt+8")
    drag_mouse(view, get_bscan_point(view, 60, 70), get_bscan_point(view, 30, 75))
    measurements = wait_for_analysis(qtbot, window).measurements
    assert measurements.fluid.intraretinal_nl > 0
    assert measurements.atrophy.area_mm2 > 0
    press_keys(window, "Alt+9")
    drag_mouse(view, get_bscan_point(view, 20, 70), get_bscan_point(view, 70, 70))
    assert wait_for_analysis(qtbot, window).measurements.atrophy.area_mm2 == 0


def test_models_own_result_stays_visible_after_an_edit(qtbot, window, scan_state, result_panel, load_scan, make_series):
    load_scan(window, make_series())
    model_headline, banner = scan_state.analysis.headline, result_panel.banner
    assert not banner.model_result.isVisible()
    window.session.editor.override_exclusion([DRUSE_INDEX - 1, DRUSE_INDEX], exclude=True)
    assert banner.headline.text() == model_headline
    assert wait_for_analysis(qtbot, window).headline == banner.headline.text() != model_headline
    assert model_headline in banner.model_result.text()


def test_fovea_moves_on_drag_but_not_on_click(qtbot, opened_window, page, scan_state):
    map_view, volume = page.map_panel.view, scan_state.volume
    centre = get_en_face_point(map_view, volume, *scan_state.fovea_position[::-1])
    click_widget(map_view, centre)
    assert scan_state.grading.settings.fovea is None
    drag_mouse(map_view, centre, get_en_face_point(map_view, volume, 100, 8))
    fovea = wait_for_analysis(qtbot, opened_window).measurements.fovea
    assert (fovea.bscan, fovea.column, fovea.placed) == (8, pytest.approx(100, abs=1), True)
    press_keys(opened_window, "Alt+O")
    assert wait_for_analysis(qtbot, opened_window).measurements.fovea.bscan == CENTRAL_INDEX


def test_artifact_region_can_be_included(qtbot, window, scan_state, load_scan, make_series):
    load_scan(window, make_series(HEALTHY_EYE | {"lesions": {5: {"spoilt": (0, 40)}}}))
    window.session.cursor.go_to_bscan(5)
    assert not scan_state.analysis.exclusion.usable_mask.all()
    press_keys(window, "Alt+X")
    assert wait_for_analysis(qtbot, window).exclusion.usable_mask.all()
