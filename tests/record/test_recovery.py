"""A corrupt record blocks no work, and its readable rows can be recovered."""

from datetime import date

import pytest

from tests.record.conftest import (
    FORMAT_1_PATH,
    FORMAT_2_PATH,
    add_analyzed_scan,
    make_series,
    open_history,
    save_grade,
)
from ubix_viewer.records.database import RecordDatabase
from ubix_viewer.records.gradings import Exposure, Grader
from ubix_viewer.records.merging import MergeSummary
from ubix_viewer.records.scans import Corrections
from ubix_viewer.records.treatments import Treatment
from ubix_viewer.services.analysis_pipeline import open_scan
from ubix_viewer.services.reading_centre import ReadingCentreService


def corrupt_second_note(records, replacement):
    """Store three graded scans, and change bytes inside one row, which SQLite does not detect."""
    histories = [save_grade(records, open_history(records, seed), "Mild", note=f"note {seed}") for seed in range(3)]
    records.database.purge_deleted_content()
    records.database.path.write_bytes(records.database.path.read_bytes().replace(b'"note 1"', replacement))
    return histories


def test_a_corrupt_record_is_quarantined_and_replaced_unless_it_is_read_only(user_directory, make_records):
    user_directory.mkdir()
    RecordDatabase().path.write_bytes(content := b"not a database" * 100)
    assert open_scan(make_series(), make_records(read_only=True)).record_error
    assert not RecordDatabase().quarantined_paths
    records = make_records()
    opened = open_scan(make_series(), records)
    [quarantined_path] = records.database.quarantined_paths
    assert quarantined_path.read_bytes() == content
    assert quarantined_path.name in opened.record_error
    assert "ubix record merge" in records.database.recovery_message
    assert save_grade(records, opened.history, "Mild").get_grading(Grader()).grade == "Mild"


@pytest.mark.parametrize(
    ("text_on_corrupt_page", "min_version_count"),
    [(b"note 5 ", 11), (b"Doe, Jo-5", 6), (b"outputs", 12), (None, 11)],
    ids=["grading", "scan", "run", "truncated"],
)
def test_the_readable_rows_of_a_corrupt_file_are_merged(
    records, make_records, tmp_path, text_on_corrupt_page, min_version_count
):
    for seed in range(12):
        save_grade(records, add_analyzed_scan(records, seed), "Mild", note=f"note {seed} " * 300)
    records.close()
    content = bytearray(records.database.path.read_bytes())
    if text_on_corrupt_page:
        page_start = content.rindex(text_on_corrupt_page) // 4096 * 4096
        content[page_start : page_start + 4096] = b"\xff" * 4096
    else:
        del content[-4096:]
    (corrupt_path := tmp_path / "corrupt.sqlite").write_bytes(content)
    target = make_records(path=tmp_path / "target.sqlite")
    summary = ReadingCentreService(target).merge_record(corrupt_path)
    assert min_version_count <= summary.new_version_count <= 12
    assert summary.is_source_corrupt
    assert ReadingCentreService(target).merge_record(corrupt_path).new_version_count == 0
    assert (corrupt_path.read_bytes(), target.database.recovery_message) == (content, "")


def test_a_truncated_record_of_format_2_is_recovered(records, tmp_path):
    (corrupt_path := tmp_path / "corrupt.sqlite").write_bytes(FORMAT_2_PATH.read_bytes()[:-4096])
    summary = ReadingCentreService(records).merge_record(corrupt_path)
    assert summary.is_source_corrupt
    assert summary.new_version_count >= 10


def test_the_own_quarantined_record_is_restored_with_unnamed_work_corrections_and_masking(make_records):
    original = make_records()
    save_grade(original, open_history(original, 0), "Mild")
    original.disclose(history := original.update_corrections(open_history(original, 1), Corrections(eye="OS")))
    original.save_treatment(history.scan.id, treatment := Treatment("OS", date(2024, 1, 8), "aflibercept"))
    original.set_grader(grader := Grader("Ann", blinded=True, hide_names=True))
    save_grade(original, open_history(original, 2), "Late")
    save_grade(original, open_history(original, 3), "Late", note="corrupt me")
    original.close()
    quarantined_path = original.database.path.rename(original.database.path.with_name("reviews-damaged-1.sqlite"))
    quarantined_path.write_bytes(quarantined_path.read_bytes().replace(b"corrupt me", b"\xff" * 10))
    records = make_records()
    assert ReadingCentreService(records).merge_record(quarantined_path).is_source_corrupt
    restored = open_history(records, 1)
    assert (restored.scan.eye, restored.has_exposure(Grader(), Exposure.MODEL)) == ("OS", True)
    assert records.list_treatments(restored.scan.id) == [treatment]
    assert open_history(records, 0).get_grading(Grader()).grade == "Mild"
    assert grader in records.list_graders()


def test_only_the_corrupt_field_of_a_record_of_format_1_is_lost(records, tmp_path):
    (path := tmp_path / "old.sqlite").write_bytes(FORMAT_1_PATH.read_bytes().replace(b"only a note", b"\xff" * 11))
    summary = ReadingCentreService(records).merge_record(path)
    assert summary == MergeSummary(new_version_count=3, new_scan_count=3, is_source_corrupt=True)
    assert open_history(records, 0).final_grading.grade == "Drusen"


@pytest.mark.parametrize("replacement", [b'"note 1\0', b'"note \xff"'])
def test_invalid_json_or_utf8_is_treated_as_corruption(records, replacement):
    histories = corrupt_second_note(records, replacement)
    records.update_grading(histories[1], note="new work")
    assert records.write_queue.flush() or records.write_queue.flush()
    [quarantined_path] = records.database.quarantined_paths
    summary = ReadingCentreService(records).merge_record(quarantined_path)
    assert (summary.new_version_count, summary.is_source_corrupt) == (2, True)
    notes = [records.refresh_history(history).final_grading.note for history in histories]
    assert notes == ["note 0", "new work", "note 2"]


def test_an_invalid_entry_does_not_block_saving_other_scans(records, make_records):
    histories = corrupt_second_note(records, b"12345678")
    for history in histories[1:]:
        records.update_grading(history, grade="Late")
    assert not records.write_queue.flush()
    assert records.write_queue.error
    assert [scan.id for scan in records.list_unsaved_scans()] == [histories[1].scan.id]
    assert open_history(make_records(read_only=True), 2).final_grading.grade == "Late"
