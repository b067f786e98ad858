"""The patient page, on a record of phantom visits."""

from datetime import date

import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtWidgets import QLabel

from tests.record.conftest import FORMAT_1_NOTES_PATH, install_record
from tests.viewer.conftest import DOE, ROE, TIMEOUT_MS
from tests.viewer.input_events import click_widget, press_keys
from tests.viewer.visit_factory import CNV, GA, INTERMEDIATE, record_grade, record_treatment, record_visit
from ubix_engine import Urgency
from ubix_engine.scan.volume import Patient
from ubix_viewer.presentation.quantities import ATROPHY_AREA, SUBRETINAL_FLUID
from ubix_viewer.presentation.trends import TrendGroup
from ubix_viewer.qt.dialogs.base import ConfirmationDialog
from ubix_viewer.qt.follow_up.dialogs import JoinDialog
from ubix_viewer.qt.follow_up.patient_page import PatientPage
from ubix_viewer.records.gradings import Exposure
from ubix_viewer.services.follow_up import PatientMismatchError, require_same_patient

DAYS = [date(year, 1, 1) for year in range(2020, 2024)]


@pytest.fixture
def records(window):
    return window.record_service


@pytest.fixture
def open_page(window, qtbot):
    def open_and_wait(history):
        page = PatientPage(window.record_service, history.scan.id, window)
        page.resize(1366, 720)
        page.show()
        qtbot.waitUntil(lambda: bool(page.scans))
        return page

    return open_and_wait


def answer_confirmation(page, accept=True):
    dialog = next(dialog for dialog in page.findChildren(ConfirmationDialog) if dialog.isVisible())
    question = dialog.question.text()
    if accept:
        click_widget(dialog.ok)
    else:
        press_keys(dialog, "Return")
    assert dialog.isHidden()
    return question


def test_each_eye_lists_its_scans_and_treatments_newest_first(records, open_page):
    histories = [
        record_visit(records, day, radius=radius) for day, radius in zip(DAYS, (0, 600, 800, 1000), strict=True)
    ]
    record_grade(records, histories[2], INTERMEDIATE)
    record_treatment(records, histories[0], DAYS[3], acuity="6/12")
    record_treatment(records, histories[0], injection_date := date(2022, 6, 1))
    record_visit(records, None, radius=2000)
    record_visit(records, DAYS[0], "OS", fluid=80)
    record_visit(records, DAYS[1], None)
    record_visit(records, DAYS[1], patient=ROE)
    right, left, unknown = open_page(histories[3]).cards
    assert right.x() < left.x() < unknown.x()
    assert [row.visit_date for row in right.table.rows] == [DAYS[3], injection_date, *DAYS[2::-1], None]
    assert [row.has_disagreement for row in right.table.rows] == [False, False, True, False, False, False]
    assert right.table.rows[0].treatment.interval == "31 weeks"
    assert (len(right.trend_view.figure.get_points(ATROPHY_AREA.key)), right.growth_label.isVisible()) == (4, True)
    assert (len(left.trend_view.figure.get_points(SUBRETINAL_FLUID.key)), left.growth_label.isVisible()) == (1, False)
    assert (len(unknown.table.rows), unknown.trend_view.figure) == (1, None)
    thumbnail = left.table.model().index(0, 0).data(Qt.ItemDataRole.DecorationRole).toImage()
    assert max(thumbnail.pixelColor(thumbnail.width() // 2, y).red() for y in range(thumbnail.height())) > 100
    right.select_group(TrendGroup.EXUDATION)
    assert right.trend_view.figure.get_points(SUBRETINAL_FLUID.key)
    right.set_timeline(right.timeline, day_count=365)
    assert right.trend_view.figure.date_range == (DAYS[2], DAYS[3])


def test_dry_known_mnv_is_no_disagreement_and_only_latest_scan_is_urgent(records, open_page):
    record_visit(records, DAYS[0], fluid=80, urgency=Urgency.URGENT)
    record_grade(records, record_visit(records, DAYS[1], fluid=80), CNV)
    record_grade(records, record_visit(records, DAYS[2]), CNV)
    rows = open_page(record_visit(records, DAYS[3], fluid=80, urgency=Urgency.URGENT)).cards[0].table.rows
    assert not any(row.has_disagreement for row in rows)
    assert [row.urgency for row in rows] == [Urgency.URGENT, *[Urgency.ROUTINE] * 3]


def test_selection_is_opened_or_compared(records, open_page, qtbot):
    histories = [record_visit(records, day) for day in DAYS]
    scan_ids, page = [history.scan.id for history in histories], open_page(histories[3])
    card = page.cards[0]
    with qtbot.waitSignal(page.comparison_requested) as comparison_request:
        click_widget(page.compare_button)
    assert comparison_request.args == [[scan_ids[0], *scan_ids[2:]]]
    click_widget(card.trend_view, QPoint(card.trend_view.width() // 3, 60))
    assert card.trend_view.selected_date == DAYS[1]
    with qtbot.waitSignal(page.scan_selected) as selection:
        click_widget(page.open_button)
    assert selection.args == [scan_ids[1]]
    card.table.select_rows(scan_ids[::2])
    assert (card.get_comparison_ids(), page.open_button.isEnabled()) == (scan_ids[::2], False)


def test_masked_grader_sees_only_graded_scans_and_no_treatment(records, open_page, qtbot):
    graded, ungraded = record_visit(records, DAYS[0], radius=500), record_visit(records, DAYS[1], fluid=80)
    record_grade(records, ungraded, CNV)
    record_treatment(records, ungraded, DAYS[2], acuity="6/12")
    records.select_grader("Bob")
    records.set_blinding(True, hide_names=True)
    record_grade(records, graded, GA)
    page = open_page(ungraded)
    card = page.cards[0]
    assert [row.entry.view.is_masked for row in card.table.rows] == [True, False]
    assert (card.trend_view.figure.visit_dates, card.trend_view.figure.injections) == (DAYS[:1], ())
    assert not page.treatment_button.isEnabled()
    assert not any(text in label.text() for label in page.findChildren(QLabel) for text in ("Doe", "MNV"))
    assert not records.refresh_history(ungraded).has_exposure(records.grader, Exposure.MODEL)
    records.set_blinding(False, hide_names=False)
    qtbot.waitUntil(lambda: page.name_label.text() == DOE.name)
    assert len(card.trend_view.figure.injections) == 1
    records.set_blinding(True, hide_names=False)
    assert (card.table.rows, card.trend_view.figure) == ([], None)  # cleared before the reload


def test_patients_are_joined_after_confirmation_and_separated_again(records, open_page, qtbot):
    own, other = record_visit(records, DAYS[0]), record_visit(records, DAYS[1], patient=ROE)
    record_visit(records, DAYS[2], patient=Patient("<b>Poe</b>", "79", date(1960, 1, 1)))
    page = open_page(own)
    for accept in (False, True):
        click_widget(page.join_button)
        dialog = next(dialog for dialog in page.findChildren(JoinDialog) if dialog.isVisible())
        qtbot.waitUntil(lambda dialog=dialog: len(dialog.scans) == 2)
        assert not dialog.ok.isEnabled()
        dialog.search_field.setText("roe")
        qtbot.waitUntil(lambda dialog=dialog: len(dialog.scans) == 1)
        dialog.scan_list.setCurrentRow(0)
        dialog.accept()
        assert ROE.name in answer_confirmation(page, accept)
        records.write_queue.flush()
        assert len(records.list_patient_scan_ids(own.scan.id)) == 1 + accept
    qtbot.waitUntil(lambda: ROE.name in page.aliases_label.text())
    require_same_patient(records.refresh_history(own).scan, records.refresh_history(other).scan)
    page.cards[0].table.select_rows([other.scan.id])
    click_widget(page.separate_button)
    answer_confirmation(page)
    qtbot.waitUntil(lambda: len(page.scans) == 1)
    with pytest.raises(PatientMismatchError):
        require_same_patient(records.refresh_history(own).scan, records.refresh_history(other).scan)


def test_separated_scan_is_another_patient_despite_equal_header(records):
    histories = record_visit(records, DAYS[0]), record_visit(records, DAYS[1])
    records.separate_scan(histories[1].scan.id)
    records.write_queue.flush()
    with pytest.raises(PatientMismatchError):
        require_same_patient(*(records.refresh_history(history).scan for history in histories))


def test_erasure_closes_the_open_scan_and_lists_what_remains(opened_window, records, qtbot):
    scan_id = opened_window.session.scan_state.history.scan.id
    press_keys(opened_window, "3")
    stranger = record_visit(records, DAYS[0], patient=ROE)
    namesake = record_visit(records, DAYS[1], patient=Patient(DOE.name, DOE.id))
    press_keys(opened_window, "Ctrl+H")
    page = opened_window.findChild(PatientPage)
    qtbot.waitUntil(page.erase_button.isEnabled)
    for accept in (False, True):
        assert records.load_histories([scan_id])
        click_widget(page.erase_button)
        answer_confirmation(page, accept)
    qtbot.waitUntil(lambda: page.erasure_panel is not None, timeout=TIMEOUT_MS)
    records.write_queue.flush()
    assert (opened_window.session.scan_state.scan, records.load_histories([scan_id])) == (None, [])
    assert len(records.load_histories([stranger.scan.id, namesake.scan.id])) == 2
    assert [scan.id for scan in page.erasure_panel.result.remaining_scans] == [namesake.scan.id]


@pytest.mark.usefixtures("scripted_ensemble")
def test_erasure_offers_unattributed_reviews(user_directory, make_window, qtbot):
    """Of three reviews that belong to no patient, one has a note with a part of the erased patient's name."""
    install_record(FORMAT_1_NOTES_PATH, user_directory)
    window = make_window(grader="Ann")
    records = window.record_service
    page = PatientPage(records, record_visit(records, DAYS[0]).scan.id, window)
    page.show()
    qtbot.waitUntil(page.erase_button.isEnabled)
    click_widget(page.erase_button)
    answer_confirmation(page)
    qtbot.waitUntil(lambda: page.erasure_panel is not None, timeout=TIMEOUT_MS)
    panel = page.erasure_panel
    assert [review.may_name_patient for review in panel.result.legacy_reviews] == [True, False, False]
    expected_reviews = panel.result.legacy_reviews[1:]
    click_widget(panel.erase_button)
    answer_confirmation(page)
    qtbot.waitUntil(lambda: panel.review_list.count() == 2, timeout=TIMEOUT_MS)
    assert (set(records.list_legacy_reviews()), panel.erase_button.isEnabled()) == (set(expected_reviews), False)
