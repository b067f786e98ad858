import pytest

from tests.record.conftest import (
    ANONYMOUS,
    add_analyzed_scan,
    flush_and_refresh,
    make_series,
    open_history,
    save_grade,
    save_grades,
)
from ubix_engine.scan.volume import Patient
from ubix_viewer.records.database import RecordDatabase
from ubix_viewer.records.gradings import (
    Grader,
    GraderFindings,
)
from ubix_viewer.records.masking import MaskedError
from ubix_viewer.records.worklist import SortOrder, WorklistQuery
from ubix_viewer.services.analysis_pipeline import open_scan
from ubix_viewer.services.executor import Executor
from ubix_viewer.services.record_service import open_records


def is_graded_blind(records, history):
    return save_grade(records, history, "Mild").get_grading(records.grader).is_blind


def test_a_grade_is_blind_only_if_the_result_was_never_displayed_to_the_grader(records, make_records):
    in_window, in_list, _ = (add_analyzed_scan(records, seed) for seed in range(3))
    records.disclose(in_window)
    records.load_views([in_list.scan.id])
    assert records.write_queue.flush()
    later = make_records("Ann", blinded=True)
    assert [is_graded_blind(later, open_history(later, seed)) for seed in range(3)] == [False, False, True]
    later.disclose(history := open_history(later, 2))
    history = save_grade(later, flush_and_refresh(later, later.update_grading(history, note="afterwards")), "Late")
    assert [version.is_blind for version in history.versions] == [True, True, False]


def test_an_exposure_counts_on_a_copy_with_equal_pixels(records, make_records):
    records.disclose(add_analyzed_scan(records))
    assert records.write_queue.flush()
    later = make_records("Ann", blinded=True)
    assert not is_graded_blind(later, open_history(later, patient=ANONYMOUS))


def test_an_exposure_of_the_unnamed_grader_counts_for_every_grader(make_records):
    records = make_records()
    records.disclose(history := add_analyzed_scan(records))
    records.set_grader(Grader("Ann", blinded=True))
    assert not records.would_be_blind(history)
    assert not is_graded_blind(records, history)


def test_a_command_without_a_grader_exposes_the_scan_to_all_and_creates_no_record(make_records, user_directory):
    with open_records() as command:
        command.disclose(open_history(command, 0))
    assert not RecordDatabase().exists
    assert [b"Doe" in path.read_bytes() for path in user_directory.iterdir()] == [False]
    records = make_records("Ann", blinded=True)
    assert [is_graded_blind(records, open_history(records, seed)) for seed in range(2)] == [False, True]


def test_a_command_reports_an_exposure_that_it_could_not_record(records, monkeypatch):
    history = add_analyzed_scan(records)
    records.database.exposure_log_path.mkdir()
    monkeypatch.setattr("ubix_viewer.records.connection.BUSY_TIMEOUT_SECONDS", 0.01)
    for grader_name in (None, "Ann"):
        with records.database.begin_write(), open_records(grader_name) as command:
            command.disclose(history)
        assert command.exposure_error


@pytest.mark.parametrize("was_masked", [False, True])
def test_the_scan_on_screen_at_a_handover_is_exposed_unless_it_was_masked(records, was_masked):
    records.set_blinding(was_masked, hide_names=True)
    view = records.disclose(history := add_analyzed_scan(records))
    records.set_grader(Grader("Ben", blinded=True))
    records.record_handover(view)
    assert is_graded_blind(records, history) == was_masked
    assert records.search_scans(WorklistQuery()) == [history.scan.id]


def test_masking_options_are_stored_for_each_grader(records, make_records):
    history = save_grade(records, add_analyzed_scan(records), "Mild", note="Jo Doe's son")
    assert make_records("Ben", blinded=True, hide_names=True).write_queue.flush()
    ben = make_records("BEN")
    assert ben.list_graders() == [Grader("Ben", True, True), Grader("Ann")]
    view = ben.disclose(history)
    assert (view.is_masked, view.run, view.other_gradings, view.versions) == (True, None, (), ())
    assert (view.scan.patient, view.scan.source) == (Patient(history.scan.code), "")
    volume = open_scan(make_series(), ben).volume
    assert (volume.patient, volume.source) == (Patient(history.scan.code), history.scan.code)
    with pytest.raises(MaskedError):
        ben.require_unmasked(history)
    view = ben.disclose(save_grade(ben, history, "Late"))
    assert (view.run.stage, [(other.grade, other.note) for other in view.other_gradings]) == ("Mild", [("Mild", "")])


def test_a_blinded_grader_sees_only_what_both_have_assessed(records):
    findings = GraderFindings(atrophy=True, active=True)
    history = records.update_grading(add_analyzed_scan(records), findings=findings)
    records.set_grader(Grader("Ben", blinded=True))
    history = save_grade(records, history, "Mild", findings=GraderFindings(atrophy=False))
    assert records.disclose(history).other_gradings == ()
    history = save_grades(records, history, Ann="Late")
    records.select_grader("Ben")
    assert [other.findings for other in records.disclose(history).other_gradings] == [GraderFindings(atrophy=True)]


def test_neither_order_nor_search_reveals_hidden_values(records):
    scan_ids = [
        add_analyzed_scan(records, seed, Patient(f"Doe{seed}"), stage_index=seed, urgency=seed).scan.id
        for seed in range(3)
    ]
    queries = [WorklistQuery(), WorklistQuery(order=SortOrder.STAGE)]
    assert [records.search_scans(query) for query in queries] == [scan_ids[::-1]] * 2
    records.set_blinding(True, True)
    assert [records.search_scans(query) for query in queries] == [scan_ids] * 2
    assert records.search_scans(WorklistQuery("doe")) == []
    assert records.search_scans(WorklistQuery(f"Case {scan_ids[1][:8].upper()}")) == [scan_ids[1]]


@pytest.mark.parametrize("is_requester_masked", [False, True])
def test_a_load_that_outlasts_a_handover_has_the_masking_and_exposure_of_its_requester(records, is_requester_masked):
    history, executor, views = add_analyzed_scan(records), Executor("test"), []
    records.set_grader(requester := Grader("Ann", blinded=is_requester_masked))
    executor.set_paused(True)
    executor.submit(lambda _: records.load_views([history.scan.id]), on_result=views.extend)
    records.set_grader(Grader("Bob", blinded=not is_requester_masked))
    executor.set_paused(False)
    assert executor.wait()
    assert [view.is_masked for view in views] == [is_requester_masked]
    assert records.would_be_blind(history)
    records.set_grader(requester)
    assert records.would_be_blind(history) == is_requester_masked
