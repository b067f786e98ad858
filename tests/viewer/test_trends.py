"""The trend data, the eye's history and their text, from a record of phantom visits. No window is opened."""

import re
from dataclasses import replace
from datetime import date, timedelta

import numpy as np
import pytest
from PySide6.QtCore import QRectF
from PySide6.QtGui import QImage, QPainter

from tests import analysis_factory
from tests.viewer.conftest import HEALTHY_EYE, ROE, WET_EYE
from tests.viewer.visit_factory import CENTRAL_BLINK, CNV, INTERMEDIATE, record_grade, record_treatment, record_visit
from ubix_engine.anatomy.repeatability import get_limit
from ubix_viewer.painting.trend import compute_ticks, draw_trend_figure, get_time_axis
from ubix_viewer.painting.trend_style import PAPER_STYLE
from ubix_viewer.presentation import eye_history, trend_summary
from ubix_viewer.presentation.eye_history import HistoryCode
from ubix_viewer.presentation.measurement_change import REPEATABILITY_NOTE, ChangeCode, format_change, format_interval
from ubix_viewer.presentation.quantities import ATROPHY_AREA, CENTRAL_THICKNESS, NOT_ASSESSABLE, SUBRETINAL_FLUID
from ubix_viewer.presentation.trends import (
    ACUITY_KEY,
    TrendGroup,
    build_trend_figure,
    find_discontinuities,
    select_default_group,
)
from ubix_viewer.services.eye_history import load_eye_history
from ubix_viewer.services.follow_up import select_comparison_scans
from ubix_viewer.services.record_service import RecordService
from ubix_viewer.services.timeline import load_timelines

START = date(2024, 1, 1)


@pytest.fixture
def records():
    records = RecordService()
    records.select_grader("Ann")
    yield records
    records.close()


def get_week(week):
    return START + timedelta(weeks=week)


def load_right_eye(records, history):
    return load_timelines(records, history.scan.id)[0]


def build_figure(records, history):
    return build_trend_figure(load_right_eye(records, history), TrendGroup)


def get_change_codes(figure, quantity):
    return [point.change_code for point in figure.get_points(quantity.key)]


def test_change_is_significant_only_above_repeatability_limit():
    earlier = analysis_factory.create_analysis(five=True, **WET_EYE).measurements
    volume_nl = earlier.fluid.subretinal_nl
    limit = get_limit(SUBRETINAL_FLUID.key, volume_nl)
    changes = [
        format_change(SUBRETINAL_FLUID, earlier, replace(earlier, fluid=replace(earlier.fluid, subretinal_nl=value)))
        for value in (volume_nl + 0.9 * limit, volume_nl + 100)
    ]
    assert [change.code for change in changes] == [ChangeCode.BELOW_LIMIT, ChangeCode.SIGNIFICANT]
    assert changes[1].text == "+100.0 nL"


def test_excluded_fluid_is_a_gap_in_the_trend_and_not_zero(records):
    record_visit(records, get_week(0), fluid=80)
    record_visit(records, get_week(4), fluid=80, excluded=CENTRAL_BLINK)
    record_visit(records, get_week(8), fluid=80)
    record_visit(records, get_week(12), fluid=80)
    history = record_visit(records, get_week(16))
    figure = build_figure(records, history)
    values = [point.value for point in figure.get_points(SUBRETINAL_FLUID.key)]
    assert values[0] > 0
    assert values[1:] == [None, values[0], values[0], 0]
    not_assessable = [ChangeCode.NOT_ASSESSABLE] * 2
    expected_codes = [None, *not_assessable, ChangeCode.BELOW_LIMIT, ChangeCode.SIGNIFICANT]
    assert get_change_codes(figure, SUBRETINAL_FLUID) == expected_codes
    timeline = load_right_eye(records, history)
    header, *rows = trend_summary.build_visit_table(timeline)
    assert rows[3][header.index("SRF")] == NOT_ASSESSABLE
    assert REPEATABILITY_NOTE in trend_summary.list_trend_notes(timeline)


def test_zero_stored_by_an_older_release_under_a_gap_is_not_assessable(records):
    stored = record_visit(records, START).run.measurements
    legacy = {key: value for key, value in stored.items() if key != "not_assessable"} | {"covered": 0.7}
    figure = build_figure(records, record_visit(records, get_week(4), measurements=legacy))
    assert [point.value for point in figure.get_points(SUBRETINAL_FLUID.key)] == [0, None]


def test_complete_scan_is_preferred_to_blink_of_same_day(records):
    complete = record_visit(records, START, fluid=80)
    record_visit(records, START, fluid=80, excluded=CENTRAL_BLINK)
    assert load_right_eye(records, complete).visits[START].scan.id == complete.scan.id


def test_no_change_is_given_across_model_versions_or_scan_areas(records):
    record_visit(records, get_week(0), fluid=80)
    record_visit(records, get_week(4), fluid=40, anatomy_fingerprint="newer")
    history = record_visit(records, get_week(8), anatomy_fingerprint="newer", field=4000, scanner="Cirrus")
    figure = build_figure(records, history)
    assert get_change_codes(figure, SUBRETINAL_FLUID) == [None, ChangeCode.MODEL_DIFFERS, ChangeCode.SCAN_AREA_DIFFERS]
    assert get_change_codes(figure, CENTRAL_THICKNESS)[1:] == [ChangeCode.MODEL_DIFFERS, ChangeCode.BELOW_LIMIT]
    expected_causes = {get_week(4): ["model"], get_week(8): ["scanner", "scan area"]}
    assert find_discontinuities(load_right_eye(records, history)) == expected_causes


def test_atrophy_growth_starts_at_onset_and_uses_one_model(records):
    days = [date(year, 1, 1) for year in range(2019, 2024)]
    record_visit(records, days[0], radius=2000, model_fingerprint="older")
    for day, radius in zip(days[1:], (0, 600, 800, 1000), strict=True):
        history = record_visit(records, day, radius=radius)
    timeline = load_right_eye(records, history)
    areas = [point.value for point in build_figure(records, history).get_points(ATROPHY_AREA.key)]
    assert areas == pytest.approx(np.pi * np.array([2, 0, 0.6, 0.8, 1]) ** 2, rel=0.05)
    assert [day for day, _ in trend_summary.list_growth_visits(timeline)] == days[2:]
    rates = [float(number) for number in re.findall(r"\d+\.\d+", trend_summary.describe_atrophy_growth(timeline))]
    assert rates == pytest.approx([np.pi * (1 - 0.36) / 2, 0.2 * np.sqrt(np.pi)], rel=0.07)
    assert select_default_group(timeline) is TrendGroup.ATROPHY


def test_stable_atrophy_has_no_growth_rate(records):
    record_visit(records, get_week(0), radius=800)
    timeline = load_right_eye(records, record_visit(records, get_week(52), radius=802))
    assert trend_summary.describe_atrophy_growth(timeline) == "GA growth: no measurable change"


def test_injection_intervals_and_acuity_belong_to_one_eye(records):
    right, left = record_visit(records, START), record_visit(records, START, "OS")
    record_treatment(records, right, get_week(0), acuity="6/12")
    record_treatment(records, right, get_week(4) + timedelta(2), acuity="CF")
    record_treatment(records, right, get_week(7), drug="", acuity="75")
    record_treatment(records, right, get_week(10), drug="faricimab")
    record_treatment(records, left, get_week(2), acuity="20/20")
    figure = build_figure(records, right)
    assert [mark.interval_weeks for mark in figure.injections] == [None, 4, 6]
    assert [point.value for point in figure.get_points(ACUITY_KEY)] == [70, None, 75]
    assert figure.date_range == (START, get_week(10))
    rows = trend_summary.build_visit_table(load_right_eye(records, right), relative_dates=True)
    assert [row[0] for row in rows[1:]] == ["Week 10", "Week 7", "Week 4", "Week 0"]


def test_history_includes_nothing_after_the_scan(records):
    first, second, third = (record_visit(records, get_week(week), fluid=80) for week in (0, 8, 16))
    fellow = record_visit(records, get_week(8), "OS")
    record_visit(records, get_week(16), "OS")
    record_visit(records, get_week(4), patient=ROE)
    record_grade(records, first, INTERMEDIATE, note="watch")
    record_grade(records, third, CNV, note="later note")
    for week, acuity in ((0, "6/24"), (8, "6/12"), (16, "6/6")):
        record_treatment(records, first, get_week(week), acuity=acuity, interval_weeks=8)
    history = load_eye_history(records, second.scan)
    assert (history.previous.scan.id, history.fellow_eye.scan.id) == (first.scan.id, fellow.scan.id)
    assert [injection.day for injection in history.prior_injections] == [START]
    assert (history.last_note.text, history.known_mnv) == ("watch", None)
    lines = {line.code: line.text for line in eye_history.list_history_lines(history, include_dates=False)}
    assert set(lines) == set(HistoryCode)
    assert lines[HistoryCode.INJECTION].startswith("8 weeks")
    assert "+15 letters" in lines[HistoryCode.ACUITY]
    assert not any("2024" in text for text in lines.values())


def test_eye_once_graded_neovascular_is_known_mnv_when_dry(records):
    wet, dry = record_visit(records, get_week(0), fluid=80), record_visit(records, get_week(4))
    fellow = record_visit(records, get_week(4), "OS")
    assert load_eye_history(records, dry.scan).known_mnv is None  # The model's stage alone does not count.
    record_grade(records, wet, CNV)
    history = load_eye_history(records, dry.scan)
    assert history.has_prior_mnv_grade
    assert not load_eye_history(records, wet.scan).has_prior_mnv_grade
    assert load_eye_history(records, fellow.scan).known_mnv is None
    blink = {"artifact": dict.fromkeys(range(9, 16), 0.9)}
    scripts = HEALTHY_EYE, WET_EYE, WET_EYE | blink
    texts = [
        eye_history.format_known_mnv(history, analysis_factory.create_analysis(five=True, **each)) for each in scripts
    ]
    assert texts == ["Known MNV, no fluid seen", "Known MNV, fluid present", "Known MNV, fluid not assessable"]


def test_change_since_last_visit_needs_the_same_model(records):
    analysis = analysis_factory.create_analysis(five=True, **WET_EYE)
    model = {"model_fingerprint": analysis.model.fingerprint, "anatomy_fingerprint": analysis.anatomy_fingerprint}
    codes = []
    for week, run_fields in ((0, {}), (8, model)):
        record_visit(records, get_week(week), measurements=analysis.measurements.to_json(), **run_fields)
        history = load_eye_history(records, record_visit(records, get_week(week + 4)).scan)
        codes.append(eye_history.format_changes(history, analysis)[SUBRETINAL_FLUID].code)
        assert eye_history.describe_change_basis(history, analysis)
    assert codes == [ChangeCode.MODEL_DIFFERS, ChangeCode.BELOW_LIMIT]


def test_masked_grader_gets_no_history_or_treatment(records):
    earlier, current = record_visit(records, get_week(0), fluid=80), record_visit(records, get_week(4))
    record_grade(records, earlier, CNV, note="wet")
    record_treatment(records, earlier, START, acuity="6/12")
    records.select_grader("Bob")
    records.set_blinding(True, hide_names=False)
    assert load_eye_history(records, current.scan) is None
    record_grade(records, current, INTERMEDIATE)
    history = load_eye_history(records, current.scan)
    assert (history.known_mnv, history.last_note, history.previous.measurements) == (None, None, None)
    assert history.timeline.treatments == ()


def test_comparison_uses_baseline_previous_and_current(records):
    scans = [record_visit(records, get_week(week)).scan for week in (0, 4, 8, 12)]
    undated, fellow = record_visit(records, None).scan, record_visit(records, get_week(10), "OS").scan
    patient_scans = [undated, *scans[:3], fellow, scans[3]]
    selections = [[scans.index(scan) for scan in select_comparison_scans(each, patient_scans)] for each in scans]
    assert selections == [[0, 1], [0, 1], [0, 1, 2], [0, 2, 3]]
    assert select_comparison_scans(fellow, patient_scans) == [fellow]


def test_no_line_is_drawn_across_a_gap(records):
    record_visit(records, get_week(0), fluid=80)
    record_visit(records, get_week(4), fluid=80)
    record_visit(records, get_week(8), fluid=80, excluded=CENTRAL_BLINK)
    figure = build_figure(records, record_visit(records, get_week(12), fluid=80))
    figure, image = replace(figure, charts=figure.charts[:1]), QImage(400, 120, QImage.Format.Format_Grayscale8)
    image.fill(255)
    with QPainter(image) as painter:
        draw_trend_figure(painter, QRectF(image.rect()), figure, PAPER_STYLE)
    axis = get_time_axis(QRectF(image.rect()), figure, PAPER_STYLE)
    columns = [round(axis.get_x(get_week(week))) for week in (2, 6, 10)]
    assert [min(image.pixelColor(x, y).red() for y in range(14, 105)) < 150 for x in columns] == [True, False, False]


@pytest.mark.parametrize(
    ("day_count", "expected"), [(3, "3 days"), (7, "1 week"), (164, "23 weeks"), (1100, "3.0 years")]
)
def test_interval_is_formatted_in_weeks(day_count, expected):
    assert format_interval(day_count) == expected


@pytest.mark.parametrize(("low", "high", "min_span"), [(0, 0, 0.04), (238, 238, 80), (20, 700, 80), (0, 3.36, 1)])
def test_ticks_enclose_values_and_span_the_minimum(low, high, min_span):
    ticks = compute_ticks(low, high, min_span)
    assert 0 <= ticks[0] <= low <= high <= ticks[-1]
    assert ticks[-1] - ticks[0] >= min_span
    assert 2 <= len(ticks) <= 4
