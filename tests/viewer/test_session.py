"""The session's state objects, without a window."""

from dataclasses import replace
from datetime import date

import pytest

from tests import analysis_factory
from tests.viewer.conftest import CENTRAL_INDEX, DRUSE_INDEX, HEALTHY_EYE, ROE
from ubix_engine import Spacing
from ubix_engine.anatomy.edits import AtrophyEdit, BoundaryEdit
from ubix_engine.anatomy.layers import Boundary
from ubix_viewer.records.gradings import Grader
from ubix_viewer.records.scans import Corrections
from ubix_viewer.services.analysis_pipeline import analyze_scan, open_scan
from ubix_viewer.services.record_service import RecordService
from ubix_viewer.session import ViewerSession
from ubix_viewer.session.display_data import DisplayImages
from ubix_viewer.session.eye_history_state import EyeHistoryState
from ubix_viewer.session.tools import Tool, create_edit


class ManualExecutor:
    """A ``Defer`` that runs its tasks only in :meth:`run_pending`."""

    def __init__(self):
        self.pending = []

    def __call__(self, task, on_result, on_error):
        self.pending.append((task, on_result, on_error))

    def run_pending(self):
        """Run tasks until none is pending, and return their number."""
        task_count = 0
        while self.pending:
            task, on_result, on_error = self.pending.pop(0)
            task_count += 1
            try:
                result = task()
            except ValueError as error:
                on_error(str(error))
            else:
                on_result(result)
        return task_count


@pytest.fixture
def records():
    records = RecordService()
    yield records
    records.close()


@pytest.fixture
def session(records):
    session = ViewerSession(records)
    session.editor.set_scale(analysis_factory.CIRCL_SCALE)
    return session


@pytest.fixture
def scan_state(session):
    return session.scan_state


@pytest.fixture
def editor(session):
    return session.editor


@pytest.fixture
def open_series(records, scan_state, scripted_ensemble):
    """Return a function that opens a series and returns the model's analysis, without passing it to the session."""

    def open_and_analyze(series):
        scan = open_scan(series, records)
        scan_state.open_scan(scan, DisplayImages.from_volume(scan.volume))
        return analyze_scan(scan, scripted_ensemble, records)

    return open_and_analyze


@pytest.fixture
def executor(scan_state):
    scan_state.defer = ManualExecutor()
    return scan_state.defer


def test_late_analysis_of_previous_scan_is_dropped(scan_state, open_series, make_series, executor):
    scan_state.set_analysis(first_analysis := open_series(make_series()))
    open_series(make_series(HEALTHY_EYE, ROE))
    scan_state.set_analysis(first_analysis)
    assert executor.run_pending() == 1
    assert (scan_state.analysis, scan_state.is_analysed) == (None, False)


def test_cursor_moves_to_deciding_bscan_unless_user_moved_it(session, scan_state, open_series, make_series):
    cursor, analysis = session.cursor, open_series(make_series())
    assert cursor.index == CENTRAL_INDEX
    scan_state.set_analysis(analysis)
    assert cursor.index == DRUSE_INDEX
    analysis = open_series(make_series())
    cursor.go_to_bscan(3)
    scan_state.set_analysis(analysis)
    assert cursor.index == 3


def test_drag_computes_only_first_and_last_step(scan_state, editor, open_series, make_series, executor):
    scan_state.set_analysis(open_series(make_series()))
    executor.run_pending()
    for step in range(1, 10):
        editor.update_settings(threshold=step / 10 + 0.05, merge=step > 1)
    assert executor.run_pending() == 2
    assert scan_state.analysis.settings.threshold == pytest.approx(0.95)


def test_updates_continue_after_one_fails(scan_state, editor, open_series, make_series, executor):
    scan_state.set_analysis(open_series(make_series()))
    executor.run_pending()
    editor.add_edit(AtrophyEdit(bscan=999, start=0, stop=10))
    assert executor.run_pending() == 1
    assert (scan_state.has_failed_update, scan_state.get_current_analysis()) == (True, None)
    editor.undo()
    editor.override_exclusion([3], exclude=True)
    executor.run_pending()
    assert not scan_state.has_failed_update
    assert scan_state.analysis.excluded[3]


def test_export_and_record_get_the_current_analysis(scan_state, editor, open_series, make_series, executor):
    scan_state.set_analysis(open_series(series := make_series()))
    executor.run_pending()
    editor.override_exclusion([3], exclude=True)
    assert not scan_state.analysis.excluded[3]
    assert scan_state.get_current_analysis().excluded[3]
    editor.override_exclusion([DRUSE_INDEX - 1, DRUSE_INDEX], exclude=True)
    scan_state.close_scan()
    analysis = open_series(series)
    grading = scan_state.grading
    assert grading.model_result == replace(analysis, settings=grading.settings).headline != analysis.headline


def test_grade_before_the_result_gets_its_scale_and_the_result(scan_state, editor, open_series, make_series):
    analysis = open_series(make_series())
    editor.set_grade("Early AMD")
    scan_state.set_analysis(analysis)
    grading = scan_state.grading
    assert (grading.scale, grading.neovascular, grading.model_result) == ("CIRCL", False, analysis.headline)


def test_masked_result_is_no_exposure(records, scan_state, editor, open_series, make_series):
    records.set_grader(Grader("Bo", blinded=True))
    scan_state.set_analysis(open_series(make_series()))
    editor.toggle_excluded(3)
    assert (scan_state.analysis, scan_state.get_current_analysis(), scan_state.grading.id) == (None, None, "")
    assert records.would_be_blind(scan_state.history)
    editor.set_grade("No AMD")
    assert scan_state.grading.is_blind
    assert not records.would_be_blind(scan_state.history)


def test_undo_restores_a_grade_with_its_scale(scan_state, editor, open_series, make_series):
    scan_state.set_analysis(open_series(make_series()))
    other_scale = analysis_factory.THREE_STAGE_SCALE
    scan_state.update_grading(grade="Drusen", scale=other_scale.name, stages=other_scale.stages)
    editor.set_grade("Early AMD")
    editor.undo()
    assert (scan_state.grading.grade, scan_state.grading.stages) == ("Drusen", other_scale.stages)
    editor.redo()
    assert (scan_state.grading.grade, scan_state.grading.scale) == ("Early AMD", "CIRCL")


def test_stale_reload_keeps_newer_changes(scan_state, editor, open_series, make_series, executor):
    open_series(make_series())
    scan_state.reload_history()
    editor.set_note("newer")
    executor.run_pending()
    assert scan_state.grading.note == "newer"


def test_late_history_of_previous_patient_is_dropped(records, scan_state, open_series, make_series):
    open_series(make_series(acquired=date(2026, 1, 5)))
    assert records.write_queue.flush()
    eye_history = EyeHistoryState(scan_state, executor := ManualExecutor())
    published_histories = []
    eye_history.changed.connect(lambda: published_histories.append(eye_history.history))
    open_series(make_series(acquired=date(2026, 3, 2)))
    open_series(make_series(patient=ROE, acquired=date(2026, 3, 2)))
    assert executor.run_pending() == 2
    assert [history.scan.patient for history in published_histories if history] == [ROE]


def test_correction_from_another_window_requests_reopening(records, scan_state, open_series, make_series):
    open_series(make_series(laterality=None))
    outdated_scans = []
    scan_state.outdated.connect(outdated_scans.append)
    records.update_corrections(scan_state.history, Corrections(eye="OS"))
    scan_state.reload_history()
    assert (scan_state.scan, outdated_scans[0].history.scan.eye) == (None, "OS")


def test_edited_measurements_follow_an_entered_spacing(records, scan_state, editor, open_series, make_series):
    series = make_series(spacing=Spacing(None, analysis_factory.COLUMN_UM, 250))
    scan_state.set_analysis(open_series(series))
    editor.override_exclusion([3], exclude=True)
    assert scan_state.grading.measurements["thickness_um"]["centre"] is None
    scan_state.apply_corrections(Corrections(spacing_um={"axial": analysis_factory.ROW_UM}))
    scan_state.set_analysis(open_series(series))
    assert records.write_queue.flush()
    (view,) = records.load_views([scan_state.history.scan.id])
    assert view.measurements["thickness_um"]["centre"] > 100


def test_stroke_with_backtracking_creates_an_edit():
    stroke = ((10, 5), (20, 5), (30, 5), (25, 9), (18, 9))
    assert create_edit(Tool.RPE, 3, stroke) == BoundaryEdit(3, Boundary.RPE, ((10, 5), (18, 9), (25, 9), (30, 5)))
    assert create_edit(Tool.NO_ATROPHY, 3, stroke) == AtrophyEdit(3, 10, 30, present=False)
