"""Release 0.4.0 wrote ``format-1.sqlite``. It holds reviews of ``make_pixels`` with the seeds 0, 1 and 2."""

import sqlite3
from contextlib import closing
from datetime import UTC, date, datetime

import pytest

from tests.permissions import are_owner_only
from tests.record.conftest import (
    ANONYMOUS,
    DOE,
    FORMAT_1_PATH,
    ROE,
    flush_and_refresh,
    make_series,
    open_history,
    save_grade,
)
from ubix_engine import Settings
from ubix_engine.anatomy.edits import AtrophyEdit
from ubix_engine.io.legacy_digests import LegacyDecoding
from ubix_viewer.records.database import RecordDatabase, RecordError
from ubix_viewer.records.gradings import Caliper, Exposure, Grader
from ubix_viewer.records.scans import Corrections, Scan
from ubix_viewer.records.treatments import Treatment
from ubix_viewer.records.worklist import WorklistQuery
from ubix_viewer.services.reading_centre import ReadingCentreService

NOTE = "=six <b>drusen\n한국어"


def count_reviews(path):
    with closing(sqlite3.connect(path)) as connection:
        return connection.execute("SELECT count(*) FROM review").fetchone()[0]


@pytest.mark.parametrize("read_only", [True, False])
def test_every_review_is_migrated_whole(format1_record, make_records, read_only):
    records = make_records(read_only=read_only)
    first, second, third = (flush_and_refresh(records, open_history(records, seed)) for seed in range(3))
    [grading] = first.versions
    assert (grading.grader, grading.grade, grading.note, grading.is_blind) == ("Ann", "Drusen", NOTE, True)
    assert grading.graded_at == datetime(2027, 1, 4, 20, 30, 30, tzinfo=UTC)
    assert grading.settings == Settings("entropy", "soft", 0.4, {1: False, 3: False})
    assert (grading.model_fingerprint, grading.model_result) == ("65df50a80be5", "Not gradable")
    assert grading.stages == ("No AMD", "Drusen", "Neovascular AMD")
    assert first.has_exposure(Grader("Ann"), Exposure.MODEL)
    assert (second.final_grading.grade, second.final_grading.is_blind) == ("Geographic atrophy", False)
    assert second.scan.corrections == Corrections("OS", {"axial": 3.9}, upside_down=True)
    assert (third.final_grading.grader, third.final_grading.note) == ("Ben", "only a note")
    records.close()
    if read_only:
        assert [path.name for path in format1_record.parent.iterdir()] == [format1_record.name]
        assert format1_record.read_bytes() == FORMAT_1_PATH.read_bytes()
    else:
        assert count_reviews(records.database.format1_backup_path) == 25
        assert are_owner_only(*format1_record.parent.iterdir())


def test_a_review_is_claimed_by_one_patient_and_listed_once_its_file_is_known(format1_record, records, make_records):
    assert records.search_scans(WorklistQuery(whole_record=True)) == []
    assert ReadingCentreService(records).build_consensus_set(min_graders=1).cases == []
    assert open_history(records, patient=DOE).final_grading.note == NOTE
    for patient in (ROE, ANONYMOUS):
        assert flush_and_refresh(records, open_history(records, patient=patient)).versions == ()
        assert open_history(make_records(), patient=patient).versions == ()
    assert len(records.search_scans(WorklistQuery())) == 3


def test_a_file_that_is_decoded_differently_inherits_its_review_once(format1_record, records):
    legacy_digest = make_series(0).load().digest
    decoding = LegacyDecoding(legacy_digest, current_indices=(4, 3, 2, None, 0), is_merged=True)
    history = records.find_history(Scan.from_volume(make_series(9).load()), [decoding])
    grading = history.get_grading(records.grader)
    assert (grading.note, grading.settings.overrides, bool(grading.caution)) == (NOTE, {3: False}, True)
    assert [version.grade for version in save_grade(records, history, "Late").versions] == ["Drusen", "Late"]
    assert [history.final_grading.note for history in ReadingCentreService(records).iter_histories()].count(NOTE) == 1
    assert records.find_history(Scan.from_volume(make_series(8, ROE).load()), [decoding]).versions == ()


def test_a_stored_scan_that_is_decoded_differently_is_replaced_with_remapped_annotations(records):
    metadata = {"patient": ANONYMOUS, "source": "/scans/padded.dcm"}
    settings = Settings(overrides={3: True}, fovea=(3.25, 9), edits=(AtrophyEdit(3, 1, 5), AtrophyEdit(1, 1, 5)))
    annotations = {"settings": settings, "calipers": (Caliper(4, 0, 0, 1, 1),), "key_images": (1, 4)}
    legacy = save_grade(records, open_history(records, 0, **metadata), "Mild", **annotations)
    joined_id = open_history(records, 1, **metadata | {"source": "/scans/other.dcm"}).scan.id
    records.join_patients(joined_id, legacy.scan.id)
    records.save_treatment(legacy.scan.id, treatment := Treatment("OD", date(2024, 1, 8), "aflibercept"))
    assert records.write_queue.flush()

    decoding = LegacyDecoding(legacy.scan.digest, current_indices=(0, None, 1, 2, 3))
    history = records.find_history(Scan.from_volume(make_series(9, **metadata).load()), [decoding])
    history = flush_and_refresh(records, records.update_grading(history, note="new"))
    grading = history.get_grading(records.grader)
    assert grading.settings == Settings(overrides={2: True}, fovea=(2.25, 9), edits=(AtrophyEdit(2, 1, 5),))
    assert (grading.grade, grading.calipers[0].bscan, grading.key_images, len(history.versions)) == ("Mild", 3, (3,), 2)
    assert records.list_patient_scan_ids(joined_id) == [joined_id, history.scan.id]
    assert records.list_treatments(history.scan.id) == [treatment]
    assert len(list(ReadingCentreService(records).iter_histories())) == 1


def test_only_the_invalid_field_of_a_review_is_lost(format1_record, make_records):
    with closing(sqlite3.connect(format1_record)) as connection, connection:
        connection.execute("UPDATE review SET value = '{' WHERE field = 'settings'")
    grading = open_history(make_records(), patient=ANONYMOUS).final_grading
    assert (grading.note, grading.settings) == (NOTE, Settings(overrides={1: False, 3: False}))


def test_a_newer_format_is_rejected_without_changes(format1_record):
    with closing(sqlite3.connect(format1_record)) as connection:
        connection.execute("PRAGMA user_version = 99")
    content = format1_record.read_bytes()
    with pytest.raises(RecordError, match="99"), RecordDatabase().begin_write():
        pass
    assert format1_record.read_bytes() == content
