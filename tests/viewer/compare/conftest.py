"""Opens the Compare window with the scripted ensemble. A later visit is the earlier visit's pixels, shifted."""

from dataclasses import replace
from datetime import date

import numpy as np
import pytest

from tests import analysis_factory
from tests.viewer.conftest import DOE, HEALTHY_EYE, TIMEOUT_MS, WET_EYE
from ubix_engine import ReadError, Volume
from ubix_engine.io.series import DecodedScan, Series
from ubix_viewer.presentation import change
from ubix_viewer.presentation.change_cautions import find_cautions
from ubix_viewer.presentation.quantities import SUBRETINAL_FLUID
from ubix_viewer.qt.follow_up.compare_window import CompareWindow
from ubix_viewer.session.comparison_state import get_scan

BSCAN_SHIFT, COLUMN_SHIFT = 2, 8
EARLIER_DATE, LATER_DATE = date(2024, 1, 1), date(2025, 1, 1)


@pytest.fixture
def shift_series(scripted_ensemble):
    def shift(series, script, shifts, **metadata):
        pixels = np.roll(series.load().pixels, shifts, (0, 2))
        scripted_ensemble.outputs[Volume(pixels).digest] = analysis_factory.create_analysis(five=True, **script).outputs
        info = replace(series.info, source=f"/scans/{shifts}.dcm", **metadata)
        return Series(info, len(pixels), lambda: DecodedScan(pixels))

    return shift


@pytest.fixture
def make_visits(make_series, shift_series):
    """Makes a healthy visit, and a later one with fluid that is shifted by ``BSCAN_SHIFT`` and ``COLUMN_SHIFT``."""

    def make(**later_metadata):
        earlier = make_series(HEALTHY_EYE, acquired=EARLIER_DATE, scanner="One")
        metadata = {"acquired": LATER_DATE, "patient": DOE} | later_metadata
        return earlier, shift_series(earlier, WET_EYE, (BSCAN_SHIFT, COLUMN_SHIFT), **metadata)

    return make


@pytest.fixture
def record_series(window, load_scan, monkeypatch):
    """Opens each series in turn, and returns a dict by scan ID that stands in for the files."""
    series_by_id = {}

    def locate_series(scan_id, _records):
        if scan_id not in series_by_id:
            raise ReadError("The file is missing.")
        return series_by_id[scan_id]

    def record(*series_list):
        for series in series_list:
            series_by_id[get_scan(load_scan(window, series).session).id] = series
        window.record_service.write_queue.flush()
        return series_by_id

    for module in ("qt.shell.loader", "services.registered_visit"):
        monkeypatch.setattr(f"ubix_viewer.{module}.locate_series", locate_series)
    return record


@pytest.fixture
def wait_for_comparison(window, qtbot):
    def wait():
        qtbot.waitUntil(lambda: any(child.isVisible() for child in window.findChildren(CompareWindow)))
        compare_window = window.findChildren(CompareWindow)[-1]
        comparison = compare_window.comparison
        qtbot.waitUntil(lambda: not any(pane.loader.activity for pane in compare_window.panes), timeout=TIMEOUT_MS)
        qtbot.waitUntil(lambda: bool(comparison.registration or comparison.identity_error), timeout=TIMEOUT_MS)
        compare_window.activateWindow()
        qtbot.waitUntil(compare_window.isActiveWindow)
        return compare_window

    return wait


@pytest.fixture
def open_comparison(window, load_scan, wait_for_comparison):
    def open_beside(other_series, current_series, index=10):
        load_scan(window, current_series).session.cursor.go_to_bscan(index)
        window.workflow.follow_up.compare_with(other_series)
        return wait_for_comparison()

    return open_beside


@pytest.fixture
def four_visits(window, make_series, shift_series, record_series):
    """Records visits in January to April, each one B-scan further on, and leaves the last open at B-scan 10."""
    baseline = make_series(HEALTHY_EYE, acquired=EARLIER_DATE)
    later_visits = [
        shift_series(baseline, WET_EYE, (index, 2 * index), acquired=date(2024, index + 1, 1)) for index in (1, 2, 3)
    ]
    series_by_id = record_series(baseline, *later_visits)
    window.session.cursor.go_to_bscan(10)
    return series_by_id


def get_bscan_indices(compare_window):
    return [session.cursor.index for session in compare_window.comparison.sessions]


def get_months(compare_window):
    """Return the month of each pane's scan, from left to right."""
    panes = sorted(compare_window.panes, key=lambda pane: pane.x())
    return [(scan := get_scan(pane.session)) and scan.acquired.month for pane in panes]


def get_caution_codes(comparison):
    return [code for code, _ in find_cautions(comparison.follow_up)]


def get_fluid_change(comparison):
    return comparison.follow_up and change.format_shared_change(comparison.follow_up, SUBRETINAL_FLUID)
