"""The linked cursors, viewports and flicker of the Compare window."""

from dataclasses import replace

import numpy as np
import pytest
from PySide6.QtCore import QPoint, QPointF

from tests.viewer.compare.conftest import (
    COLUMN_SHIFT,
    get_bscan_indices,
)
from tests.viewer.conftest import TIMEOUT_MS
from tests.viewer.input_events import click_widget, drag_mouse, get_bscan_point, press_keys
from ubix_engine import Spacing, Volume
from ubix_viewer.services.registered_visit import load_registered_visit
from ubix_viewer.session.cursor_sync import map_unregistered_bscan


@pytest.mark.parametrize("is_later_open", [True, False])
def test_open_bscan_is_kept_and_other_scan_shows_same_location(open_comparison, make_visits, is_later_open):
    compare_window = open_comparison(*make_visits()[:: 1 if is_later_open else -1])
    comparison = compare_window.comparison
    assert get_bscan_indices(compare_window) == ([8, 10] if is_later_open else [10, 12])
    assert compare_window.get_pane(comparison.earlier).x() < compare_window.get_pane(comparison.later).x()
    press_keys(compare_window, "End")
    assert get_bscan_indices(compare_window) == ([22, 24] if is_later_open else [24, 24])
    assert comparison.cursor_sync.out_of_range == (set() if is_later_open else {comparison.later})
    comparison.earlier.cursor.go_to_bscan(5)
    comparison.earlier.cursor.set_column(50)
    later_cursor = comparison.later.cursor
    assert (later_cursor.index, later_cursor.column) == (7, pytest.approx(50 + COLUMN_SHIFT, abs=0.5))


def test_registered_previous_visit_matches_current_bscan(window, make_visits, record_series, scripted_ensemble):
    earlier_id, _ = record_series(*make_visits())
    current = window.session.scan_state.analysis
    visit = load_registered_visit(earlier_id, current, scripted_ensemble, window.record_service)
    assert np.array_equal(visit.get_bscan(10)[:, COLUMN_SHIFT:], current.volume.pixels[10, :, COLUMN_SHIFT:])


def test_follower_of_rotated_scan_tracks_pointer_and_returns(open_comparison, make_visits):
    comparison = open_comparison(*make_visits()).comparison
    earlier, later = comparison.sessions
    rotation = np.array([[0.995, -0.1, 0], [0.1, 0.995, 0], [0, 0, 1]])
    comparison.cursor_sync.set_transforms(later, {earlier: replace(comparison.transform, matrix=rotation), later: None})
    for _ in range(3):
        for leader, follower, column in ((later, earlier, 1), (earlier, later, 159)):
            leader.cursor.set_column(column)
            assert follower.cursor.index == 11
            leader.cursor.set_column(None)
    assert (earlier.cursor.index, later.cursor.index) == (10, 10)


def test_tools_act_on_the_active_pane(open_comparison, make_visits):
    compare_window = open_comparison(*make_visits())
    view = compare_window.get_pane(compare_window.comparison.earlier).view
    click_widget(view)
    press_keys(compare_window, "K D")
    drag_mouse(view, get_bscan_point(view, 60, 30), get_bscan_point(view, 60, 68))
    gradings = [session.scan_state.grading for session in compare_window.comparison.sessions]
    assert [(grading.key_images, len(grading.calipers)) for grading in gradings] == [((8,), 1), ((), 0)]


def test_zoom_and_pan_centre_both_views_on_same_location(open_comparison, make_visits):
    compare_window = open_comparison(*make_visits())
    views = [pane.view for pane in compare_window.panes]
    press_keys(compare_window, "+ + + +")
    drag_mouse(views[1], views[1].rect().center(), views[1].rect().center() + QPoint(90, 0))
    earlier_x, later_x = (view.get_transform().inverted()[0].map(QPointF(view.rect().center())).x() for view in views)
    assert later_x < 75
    assert later_x - earlier_x == pytest.approx(COLUMN_SHIFT, abs=1)


def test_both_views_have_the_same_physical_scale(open_comparison, make_series):
    panes = open_comparison(make_series(spacing=Spacing(3.9, 12, 250)), make_series()).panes
    scales = [pane.view.get_transform().m11() / pane.session.scan_state.volume.spacing.lateral for pane in panes]
    assert scales[0] == pytest.approx(scales[1])


def test_flicker_alternates_registered_bscans_until_a_tool_is_selected(open_comparison, make_visits):
    compare_window = open_comparison(*make_visits())
    comparison, flicker = compare_window.comparison, compare_window.flicker
    flicker.setInterval(TIMEOUT_MS)
    press_keys(compare_window, "T")
    assert flicker.shown_session is comparison.earlier
    assert not comparison.reslice_earlier()[:, :COLUMN_SHIFT].any()
    first_image = compare_window.grab().toImage()
    flicker.timeout.emit()
    assert flicker.shown_session is comparison.later
    assert compare_window.grab().toImage() != first_image
    press_keys(compare_window, "D")
    assert flicker.shown_session is None


@pytest.mark.parametrize(
    ("source_at_bottom", "target_at_bottom", "expected_index"), [(True, None, 0), (None, True, 0), (True, False, 8)]
)
def test_unregistered_index_is_mirrored_only_if_both_directions_are_known(
    source_at_bottom, target_at_bottom, expected_index
):
    source = Volume(np.zeros((5, 1, 1), np.uint8), spacing=Spacing(between=200), first_at_bottom=source_at_bottom)
    target = Volume(np.zeros((9, 1, 1), np.uint8), spacing=Spacing(between=100), first_at_bottom=target_at_bottom)
    assert map_unregistered_bscan(source, 0, target) == expected_index


def test_initial_focus_is_on_the_bscan(open_comparison, make_visits):
    compare_window = open_comparison(*make_visits())
    press_keys(compare_window, "Space")
    assert not compare_window.comparison.display.overlays
