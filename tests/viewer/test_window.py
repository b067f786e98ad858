"""What the main window displays for an analysed scan, and its layout."""

import numpy as np
import pytest
from PySide6.QtCore import QPoint
from PySide6.QtWidgets import QWidget

from tests import analysis_factory
from tests.viewer.conftest import BSCAN_COUNT, CENTRAL_INDEX, DRUSE_INDEX, DRUSEN_EYE, HEALTHY_EYE, WET_EYE
from tests.viewer.input_events import (
    click_widget,
    double_click_widget,
    drag_mouse,
    get_bscan_point,
    get_en_face_point,
    get_plot_point,
    press_keys,
    process_pending_events,
    scroll_wheel,
)
from ubix_engine import Spacing
from ubix_engine.anatomy.maps import MapKind
from ubix_engine.scan.geometry import BScanPositions
from ubix_engine.scan.provenance import VendorThickness
from ubix_engine.scan.volume import Patient
from ubix_viewer.painting import theme
from ubix_viewer.painting.en_face_layout import EnFaceLayout
from ubix_viewer.presentation import quantities
from ubix_viewer.qt.dialogs.base import MarkdownDialog


@pytest.fixture
def measurement_panel(result_panel):
    return result_panel.measurement_panel


@pytest.fixture
def figure(page):
    return page.figure_panel.figure


@pytest.fixture
def en_face(page):
    return page.figure_panel.en_face


def test_result_measurements_and_plots_match_the_analysis(
    window, scan_state, result_panel, measurement_panel, figure, load_scan, make_series
):
    load_scan(window, make_series(vendor_thickness=VendorThickness({"centre": 251.0})))
    analysis = scan_state.analysis
    assert result_panel.banner.headline.text() == analysis.headline
    assert result_panel.rationale.paragraphs == [f"{analysis.ground}."]
    thickness_um = analysis.measurements.central_thickness_um
    assert measurement_panel.summary.get_row(quantities.CENTRAL_THICKNESS).cells[1] == f"{thickness_um:.0f} µm"
    assert measurement_panel.vendor.rows[0].cells[1:] == (f"{thickness_um:.0f}", "251")
    assert window.session.cursor.index == DRUSE_INDEX
    assert [solid.isVisible() for _, solid in figure.logit_curves] == [True] * 5
    assert figure.curve.xData == pytest.approx(analysis.uncertainty)


def test_result_banner_is_red_for_neovascular_amd_with_fluid(window, result_panel, load_scan, make_series):
    banner = result_panel.banner
    red_values = []
    for script in (HEALTHY_EYE, WET_EYE):
        load_scan(window, make_series(script))
        red_values.append(banner.grab().toImage().pixelColor(4, banner.height() // 2).red())
    assert red_values[0] < 60 < 150 < red_values[1]


def test_competing_stages_are_both_named(window, scan_state, result_panel, load_scan, make_series):
    logits = np.full((BSCAN_COUNT, 2, 4), -8.0)
    logits[:, :, analysis_factory.NONE] = 8
    logits[11:14] = -8, 8, -8, 7.5
    load_scan(window, make_series({"logits": logits, "lesions": DRUSEN_EYE["lesions"]}))
    analysis, headline = scan_state.analysis, result_panel.banner.headline
    prediction = analysis.ubix
    assert all(analysis.stages[stage] in headline.text() for stage in (prediction.stage, prediction.competing_stage))
    assert headline.height() >= headline.heightForWidth(headline.width())


def test_fluid_is_listed_by_zone(window, measurement_panel, load_scan, make_series):
    load_scan(window, make_series(WET_EYE))
    assert len(measurement_panel.fluid_zones.rows) == len(quantities.FLUID_ZONES_MM)


def test_ped_has_a_value_an_overlay_and_a_map(window, page, scan_state, measurement_panel, load_scan, make_series):
    load_scan(
        window, make_series(HEALTHY_EYE | {"lesions": {index: {"drusen": [(50, 150, 1200)]} for index in (7, 8, 9)}})
    )
    assert {quantities.PED_VOLUME, quantities.PED_HEIGHT} <= {
        *measurement_panel.summary.quantities,
        *measurement_panel.details.quantities,
    }
    window.session.cursor.go_to_bscan(8)
    bscan_view, map_view = page.bscan.view, page.map_panel.view
    points = get_bscan_point(bscan_view, 50, 62), get_en_face_point(map_view, scan_state.volume, 44, 8)

    def get_pixels(**display_values):
        window.session.display.update_settings(grid=False, **display_values)
        return [view.grab().toImage().pixel(point) for view, point in zip((bscan_view, map_view), points, strict=True)]

    with_ped, without_ped = get_pixels(map=MapKind.PED), get_pixels(map=MapKind.ATROPHY, layers=False)
    assert all(pixel != other for pixel, other in zip(with_ped, without_ped, strict=True))


def test_blink_on_the_fovea_gives_no_zero_and_no_grid(window, scan_state, measurement_panel, load_scan, make_series):
    load_scan(window, make_series(WET_EYE | {"artifact": dict.fromkeys(range(10, 15), 0.9)}))
    summary = measurement_panel.summary
    assert summary.get_row(quantities.SUBRETINAL_FLUID).cells[1] == quantities.NOT_ASSESSABLE
    assert summary.get_row(quantities.CENTRAL_THICKNESS).cells[1] == quantities.FOVEA_NOT_FOUND
    assert (scan_state.fovea_position, window.commands["fovea"].isEnabled()) == (None, False)


def test_four_warnings_leave_the_summary_in_view(
    qtbot, window, result_panel, measurement_panel, load_scan, make_series
):
    load_scan(window, make_series(WET_EYE | {"artifact": dict.fromkeys(range(3, 10), 0.9), "other": (15, 16)}))
    window.session.editor.update_settings(threshold=0.6, overrides={20: True})
    window.session.editor.set_grade("No AMD")
    qtbot.waitUntil(lambda: len(result_panel.warnings.paragraphs) >= 4)
    process_pending_events()
    summary = measurement_panel.summary
    assert window.height() <= 728
    assert summary.visibleRegion().boundingRect() == summary.rect()
    assert not result_panel.warnings.visibleRegion().isEmpty()


def test_other_disease_is_marked_and_opened(window, figure, load_scan, make_series):
    load_scan(window, make_series(HEALTHY_EYE | {"other": (4, 5, 6)}))
    assert window.session.cursor.index in (4, 5, 6)
    is_marked = (figure.banner_image.image[:, 1] == theme.get_other_disease_colour().getRgb()).all(axis=1)
    assert np.flatnonzero(is_marked).tolist() == [4, 5, 6]


def test_only_the_artifact_region_is_hatched(window, scan_state, en_face, load_scan, make_series):
    load_scan(window, make_series(HEALTHY_EYE | {"lesions": {5: {"spoilt": (0, 40)}}}))
    window.session.cursor.go_to_bscan(20)
    hatched_image = en_face.grab().toImage()
    press_keys(window, "Space")
    plain_image = en_face.grab().toImage()
    points = [get_en_face_point(en_face, scan_state.volume, *indices) for indices in ((20, 5), (100, 5), (20, 8))]
    assert [hatched_image.pixel(point) != plain_image.pixel(point) for point in points] == [True, False, False]


def test_interpolated_gap_is_hatched_on_lesion_maps_only(window, page, load_scan, make_series, monkeypatch):
    hatched_masks = []
    monkeypatch.setattr(EnFaceLayout, "draw_hatched_mask", lambda _, painter, mask, **__: hatched_masks.append(mask))
    load_scan(window, make_series(HEALTHY_EYE | {"artifact": {5: 0.9}}, spacing=Spacing(7.8, 37.5, 60)))
    for kind, expected in ((MapKind.ATROPHY, True), (MapKind.THICKNESS, False)):
        window.session.display.update_settings(map=kind)
        page.map_panel.view.grab()
        assert hatched_masks[-1][5].any() == expected


def test_vertical_raster_is_drawn_as_on_the_localizer(window, page, scan_state, en_face, load_scan, make_series):
    lines = np.array([[[x_mm, 6], [x_mm, 0]] for x_mm in np.linspace(0, 6, BSCAN_COUNT)])
    load_scan(window, make_series(positions=BScanPositions(lines), first_at_bottom=None))
    cursor = window.session.cursor
    for view in (en_face, page.map_panel.view):
        box = view.get_image_rect(scan_state.volume).toRect()
        click_widget(view, box.topLeft() + QPoint(2, 2))
        assert (cursor.index, cursor.column) == (0, pytest.approx(analysis_factory.COLUMN_COUNT, abs=4))
        click_widget(view, box.bottomRight() - QPoint(2, 2))
        assert (cursor.index, cursor.column) == (BSCAN_COUNT - 1, pytest.approx(0, abs=4))


def test_all_views_share_one_cursor(opened_window, page, scan_state, figure, en_face):
    volume, cursor = scan_state.volume, opened_window.session.cursor

    def get_bscan_number():
        assert {line.value() for line in figure.cursors} == {cursor.index + 1}
        return cursor.index + 1

    for number, plot in enumerate(figure.plots, 3):
        click_widget(figure.viewport(), get_plot_point(figure, plot, 0.9, number))
        assert get_bscan_number() == number
    for index in (0, 8, BSCAN_COUNT - 1):  # the en face image is aligned with the plots
        plot_point = figure.mapTo(page, get_plot_point(figure, figure.banners, 1, index + 1))
        assert abs(en_face.mapTo(page, get_en_face_point(en_face, volume, 0, index)).y() - plot_point.y()) <= 2
    drag_mouse(en_face, get_en_face_point(en_face, volume, 80, 2), get_en_face_point(en_face, volume, 80, 8))
    assert (get_bscan_number(), cursor.column) == (9, pytest.approx(80.5, abs=1))
    press_keys(opened_window, "Up")  # the first B-scan is the most inferior
    assert get_bscan_number() == 10
    for view, notches in ((figure.viewport(), -2), (page.bscan.view, -0.5), (page.bscan.view, -0.5)):
        scroll_wheel(view, notches)
    assert get_bscan_number() == 7
    expected_numbers = {"End": 25, "Right": 25, "E": 2, "Shift+E": 24, "Home": 1, "O": 13, "S": DRUSE_INDEX + 1}
    for key, expected in expected_numbers.items():
        press_keys(opened_window, key)
        assert get_bscan_number() == expected
    click_widget(page.localizer, page.localizer.get_transform(volume.localizer).map(QPoint(45, 10)))
    assert get_bscan_number() == BSCAN_COUNT
    key_bscans = page.key_bscans
    assert [entry.middle for entry in key_bscans.list_model.entries[:2]] == [DRUSE_INDEX, CENTRAL_INDEX]
    click_widget(key_bscans.viewport(), key_bscans.visualRect(key_bscans.list_model.index(1)).center())
    assert get_bscan_number() == CENTRAL_INDEX + 1


def test_key_bscan_thumbnails_grow_with_the_window(qtbot, opened_window, page):
    key_bscans = page.key_bscans
    small_size = key_bscans.iconSize()
    opened_window.resize(1366, 1800)
    qtbot.waitUntil(lambda: key_bscans.iconSize().width() > 3 * small_size.width())


def test_long_name_is_complete_and_elided_details_have_a_tooltip(window, load_scan, make_series):
    patient = Patient("van der Westhuizen-Oosterhout, Wilhelmina Maria", "0048213377")
    header = load_scan(window, make_series(patient=patient, scanner="<b>Spectralis " * 9)).header
    header.grab()
    assert (header.name.toolTip(), header.name.width()) == ("", header.name.sizeHint().width())
    assert "&lt;b&gt;Spectralis" in header.details.toolTip()


def test_bscan_is_the_largest_view_and_every_view_enlarges(opened_window, page, figure, en_face):
    assert opened_window.minimumSizeHint().width() <= 1270
    assert opened_window.minimumSizeHint().height() <= 640
    bscan_view = page.bscan.view
    assert bscan_view.width() > 750
    for view in (bscan_view, page.localizer, en_face, page.map_panel.view, figure):
        size = view.size()
        assert size.width() * size.height() <= bscan_view.width() * bscan_view.height()
        double_click_widget(figure.viewport() if view is figure else view, QPoint(5, 5))
        process_pending_events()
        assert view.height() > 1.5 * size.height()
        assert bscan_view.isVisible() == (view is bscan_view)
        assert page.grading_panel.isVisible()
        press_keys(opened_window, "Esc")
        process_pending_events()
        assert view.size() == size


def test_first_window_fits_the_screen_and_the_layout_persists(qtbot, opened_window, page, make_window):
    qtbot.addWidget(widget := QWidget())
    opened_window.preferences.restore_layout(widget, {})
    assert opened_window.screen().availableGeometry().contains(widget.geometry())
    page.rows.setSizes([450, 200])
    state = page.rows.saveState()
    opened_window.close()
    assert make_window().page.rows.saveState() == state


def test_every_control_has_a_name_and_is_reached_by_tab(opened_window, scan_state, grading_panel):
    class_names = ("QToolButton", "QComboBox", "QPlainTextEdit", "QListView", "QScrollArea")
    controls = {
        widget
        for widget in opened_window.centralWidget().findChildren(QWidget)
        if widget.isVisible() and widget.isEnabled() and any(map(widget.inherits, class_names))
    }
    focused_widgets = set()
    for _ in range(80):
        press_keys(opened_window, "Tab")
        focused_widgets.add(opened_window.focusWidget())
    assert controls <= focused_widgets
    assert all(widget.accessibleName() for widget in focused_widgets)
    grading_panel.grade_buttons["Early AMD"].setFocus()
    press_keys(opened_window, "Space")
    assert (scan_state.grading.grade, opened_window.session.display.overlays) == ("Early AMD", True)


def test_shortcuts_are_unique_and_listed_in_help(opened_window):
    commands = opened_window.commands.commands
    keys = [key.toString() for name in commands for key in opened_window.commands[name].shortcuts()]
    assert all(keys)
    assert len(set(keys)) == len(keys)
    press_keys(opened_window, "F1")
    help_text = opened_window.findChild(MarkdownDialog).text.toPlainText()
    listed = (command for name, command in commands.items() if command.keys and not name.startswith("grade_"))
    assert all(command.text.rstrip("…") in help_text for command in listed)
