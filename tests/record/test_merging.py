import os
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from tests.permissions import are_owner_only
from tests.record.conftest import (
    ANONYMOUS,
    DOE,
    FORMAT_1_PATH,
    ROE,
    add_analyzed_scan,
    open_history,
    save_grade,
    save_grades,
)
from ubix_engine import UbixError
from ubix_viewer.cli.main import main
from ubix_viewer.export.record_tables import write_record_copy
from ubix_viewer.records.merging import MergeSummary
from ubix_viewer.records.scans import Corrections
from ubix_viewer.records.worklist import WorklistQuery
from ubix_viewer.services.reading_centre import ReadingCentreService


@pytest.fixture
def remote(make_records, tmp_path):
    return make_records("Ben", tmp_path / "remote.sqlite")


def merge_into(records, source_path):
    return ReadingCentreService(records).merge_record(source_path)


@pytest.mark.skipif("UBIX_TEST_SHARE" not in os.environ, reason="UBIX_TEST_SHARE does not name a writable UNC share")
def test_record_is_merged_from_a_network_share(records, remote):
    save_grade(remote, open_history(remote), "Late")
    with TemporaryDirectory(dir=os.environ["UBIX_TEST_SHARE"]) as directory:
        write_record_copy(copy_path := Path(directory, "copy.sqlite"), ReadingCentreService(remote))
        assert merge_into(records, copy_path) == MergeSummary(new_version_count=1, new_scan_count=1)


def test_merge_adds_each_version_once_and_keeps_local_corrections(records, remote, tmp_path):
    records.select_grader("BEN")
    local = records.update_corrections(open_history(records), Corrections(eye="OD"))
    local = save_grades(records, local, Ann="Mild")
    shared = add_analyzed_scan(remote, source="/elsewhere/copy.dcm")
    remote.disclose(shared := remote.update_corrections(shared, Corrections("OS", {"axial": 3.9})))
    save_grade(remote, shared, "Late")
    joined_ids = [
        save_grade(remote, open_history(remote, *file), "None").scan.id for file in ((0, ROE), (1, ANONYMOUS))
    ]
    remote.join_patients(*joined_ids)
    write_record_copy(copy_path := tmp_path / "copy.sqlite", ReadingCentreService(remote))
    assert are_owner_only(copy_path)

    assert merge_into(records, copy_path) == MergeSummary(new_version_count=3, new_scan_count=2, conflict_count=1)
    merged_histories = list(ReadingCentreService(records).iter_histories())
    assert merge_into(records, copy_path) == MergeSummary(known_version_count=3)
    assert merge_into(records, remote.database.path) == MergeSummary(known_version_count=3)
    assert list(ReadingCentreService(records).iter_histories()) == merged_histories
    history = records.refresh_history(local)
    gradings = [(grading.grader, grading.grade, grading.is_blind) for grading in history.gradings]
    assert gradings == [("Ann", "Mild", True), ("BEN", "Late", False)]
    assert (history.scan.source, history.scan.corrections) == (local.scan.source, Corrections("OD", {"axial": 3.9}))
    assert [run.stage for run in history.runs] == ["Mild"]
    assert records.list_patient_scan_ids(joined_ids[1]) == joined_ids
    reverse_summary = merge_into(remote, records.database.path)
    assert reverse_summary == MergeSummary(new_version_count=1, known_version_count=3, conflict_count=1)


def test_merge_keeps_a_de_identified_copy_separate_from_the_original(records, remote):
    copy = add_analyzed_scan(records, patient=ANONYMOUS)
    save_grade(remote, open_history(remote), "Late", note="Doe's")
    assert merge_into(records, remote.database.path).new_scan_count == 1
    assert records.refresh_history(copy).versions == ()


@pytest.mark.parametrize("new_seed", range(3))
def test_a_new_scan_keeps_its_manual_join_but_does_not_join_separate_local_scans(records, remote, new_seed):
    scan_ids = [save_grade(remote, open_history(remote, seed, ANONYMOUS), "Mild").scan.id for seed in range(3)]
    for seed, scan_id in enumerate(scan_ids):
        remote.join_patients(scan_ids[0], scan_id)
        if seed != new_seed:
            open_history(records, seed, ANONYMOUS)
    assert remote.write_queue.flush()
    merge_into(records, remote.database.path)
    assert len(records.list_patient_scan_ids(scan_ids[new_seed])) == 2


def test_merge_does_not_restore_an_erased_patient(format1_record, records, remote, tmp_path):
    doe = save_grade(records, open_history(records, 0), "Mild")
    write_record_copy(backup_path := tmp_path / "backup.sqlite", ReadingCentreService(records))
    for seed, patient in ((0, DOE), (7, DOE), (0, ROE)):
        save_grade(remote, open_history(remote, seed, patient), "Late")
    records.erase_patient(doe.scan.id)

    (format1_path := tmp_path / "old.sqlite").write_bytes(FORMAT_1_PATH.read_bytes())
    for path in (backup_path, format1_path):
        assert merge_into(records, path) == MergeSummary(known_version_count=2, erased_scan_count=1)
    summary = merge_into(records, remote.database.path)
    assert (summary.new_scan_count, summary.erased_scan_count) == (1, 2)
    assert records.search_scans(WorklistQuery("doe", whole_record=True)) == []


def test_the_unnamed_graders_of_two_records_stay_distinct(make_records, tmp_path):
    records = make_records()
    history = save_grade(records, open_history(records, 1), "Mild")
    (source_path := tmp_path / "old.sqlite").write_bytes(FORMAT_1_PATH.read_bytes())
    assert main(["record", "merge", str(source_path), str(source_path)]) == 0
    history = records.refresh_history(history)
    assert (history.get_grading(records.grader).grade, len(history.versions)) == ("Mild", 2)
    assert open_history(records, 0).final_grading.grade == "Drusen"
    assert source_path.read_bytes() == FORMAT_1_PATH.read_bytes()


def test_a_merged_review_of_format_1_goes_to_the_named_scan_and_not_to_its_copy(records, tmp_path):
    original, copy = add_analyzed_scan(records), add_analyzed_scan(records, patient=ANONYMOUS)
    (source_path := tmp_path / "old.sqlite").write_bytes(FORMAT_1_PATH.read_bytes())
    merge_into(records, source_path)
    assert [len(records.refresh_history(history).versions) for history in (original, copy)] == [1, 0]


@pytest.mark.parametrize("content", [None, b"", b"case,grade\n", b"SQLite format 3\0" + b"\xff" * 900])
def test_a_file_that_is_not_a_record_is_rejected_without_changes(records, tmp_path, content):
    history = save_grade(records, open_history(records), "Mild")
    if content is not None:
        (tmp_path / "other").write_bytes(content)
    with pytest.raises(UbixError, match="other"):
        merge_into(records, tmp_path / "other")
    assert (records.refresh_history(history), records.database.quarantined_paths) == (history, [])
