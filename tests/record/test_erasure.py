import random
from dataclasses import replace
from datetime import date
from functools import partial

import pytest

from tests import writers
from tests.record.conftest import (
    ANONYMOUS,
    DOE,
    FORMAT_1_NOTES_PATH,
    ROE,
    add_analyzed_scan,
    install_record,
    make_pixels,
    make_series,
    open_history,
    save_grade,
)
from ubix_engine import UbixError, walk
from ubix_engine.scan.volume import Patient
from ubix_viewer.cli.main import main
from ubix_viewer.records import history_store, scan_store, worklist
from ubix_viewer.records.database import RecordError
from ubix_viewer.records.gradings import (
    Grading,
)
from ubix_viewer.records.pacs_cache import get_pacs_cache_directory
from ubix_viewer.records.scans import Scan
from ubix_viewer.records.treatments import Treatment
from ubix_viewer.records.worklist import WorklistQuery
from ubix_viewer.services.reading_centre import ReadingCentreService


def find_traces(directory, *traces):
    content = b"".join(path.read_bytes() for path in directory.iterdir() if path.is_file())
    return [trace for trace in traces if trace.encode() in content]


def add_to_worklist(records, directory):
    scans = [Scan.from_series(series) for series in walk(directory)]
    records.queue_write(partial(worklist.add_unread_scans, found=scans))
    assert records.write_queue.flush()
    return scans


def write_scan(path, seed, patient):
    path.parent.mkdir(parents=True, exist_ok=True)
    identity = {"PatientName": patient.name, "PatientID": patient.id, "PatientBirthDate": f"{patient.born:%Y%m%d}"}
    return writers.write_dicom(path, make_pixels(seed), SeriesInstanceUID=f"1.2.{seed}", **identity)


def test_erasure_leaves_no_trace_in_any_file_and_keeps_other_patients(format1_record, records, user_directory):
    roe = save_grade(records, add_analyzed_scan(records, 5, ROE), "Late", note="Al's own")
    for seed in (0, 6):
        doe = save_grade(records, add_analyzed_scan(records, seed), "Mild", note="lives alone")
    records.save_treatment(doe.scan.id, Treatment("OD", date(2024, 1, 8), "aflibercept"))
    assert records.write_queue.flush()
    traces = ["Doe", "doe", "lives alone", "six <b>drusen", "aflibercept", make_series(0).load().digest]
    assert find_traces(user_directory, *traces) == traces
    records.update_grading(doe, note="typed last")
    assert len(records.erase_patient(doe.scan.id).scans) == 2
    assert records.write_queue.flush()
    assert find_traces(user_directory, *traces, "typed last") == []
    assert records.search_scans(WorklistQuery(whole_record=True)) == [roe.scan.id]
    assert records.refresh_history(roe).final_grading.note == "Al's own"
    assert open_history(records, 0).versions == ()


def test_erasure_leaves_no_trace_after_rows_have_moved_between_pages(records, user_directory):
    rng = random.Random(0)
    scans = [
        Scan(
            id=f"{rng.getrandbits(64):016x}",
            patient_key="",
            digest=str(index),
            source="/a",
            stated_patient=Patient(f"n{rng.randrange(16**8):08x}z" + "y" * rng.randrange(40)),
        )
        for index in range(400)
    ]
    with records.database.begin_write() as connection:
        for scan in scans:
            scan_store.upsert_scan(connection, scan)
            history_store.append_grading(connection, scan.id, Grading(note=scan.patient.name * rng.randrange(1, 9)))
        for scan in rng.sample(scans, 200):
            scan_store.upsert_scan(connection, replace(scan, label="x" * rng.randrange(900)))
    for scan in scans[:100:10]:
        records.erase_patient(scan.id)
        assert find_traces(user_directory, scan.patient.name[:10]) == []
    assert find_traces(user_directory, scans[1].patient.name)


class TestUnopenedReviews:
    """The notes of seeds 20 to 22 are "Mrs Doe, seen with her son", "Roe declines treatment" and "no name here"."""

    @pytest.fixture
    def records(self, user_directory, make_records):
        install_record(FORMAT_1_NOTES_PATH, user_directory)
        return make_records("Ann")

    def test_a_review_with_the_full_name_is_erased(self, records, user_directory):
        result = records.erase_patient(add_analyzed_scan(records, patient=Patient("Doe, Mrs")).scan.id)
        assert [review.may_name_patient for review in result.legacy_reviews] == [False, False]
        assert find_traces(user_directory, "Doe", "Roe") == ["Roe"]

    def test_a_review_of_a_listed_file_is_erased(self, records, user_directory, tmp_path):
        [placeholder] = add_to_worklist(records, write_scan(tmp_path / "scan.dcm", 22, DOE).parent)
        assert len(records.erase_patient(placeholder.id).legacy_reviews) == 2
        assert find_traces(user_directory, "no name here", "Roe") == ["Roe"]

    def test_other_reviews_are_listed_and_can_be_erased(self, records, user_directory, capsys):
        assert main(["record", "erase", add_analyzed_scan(records).scan.code, "--yes"]) == 0
        output = capsys.readouterr().out
        assert [review.code in output for review in records.list_legacy_reviews()] == [True] * 3
        suspected = records.erase_patient(add_analyzed_scan(records).scan.id).legacy_reviews[0]
        assert (suspected.grader, suspected.may_name_patient) == ("Ann", True)
        assert main(["record", "erase", suspected.code, "--yes"]) == 0
        assert find_traces(user_directory, "Doe", "Roe") == ["Roe"]
        claimed = add_analyzed_scan(records, 22, ANONYMOUS)
        assert main(["record", "erase-unattributed"]) == 1
        assert main(["record", "erase-unattributed", "--yes"]) == 0
        assert find_traces(user_directory, "Roe") == []
        assert records.refresh_history(claimed).final_grading.note == "no name here"


@pytest.mark.parametrize("is_listed", [True, False])
def test_erasure_keeps_the_fetched_files_of_a_person_with_the_same_id_and_birth_date(records, is_listed):
    namesake, directory = replace(DOE, name="Roe, Al"), get_pacs_cache_directory(DOE)
    listed, unlisted, kept = (
        write_scan(directory / f"study-{seed}" / "scan.dcm", seed, patient)
        for seed, patient in enumerate((DOE, DOE, namesake))
    )
    [scan] = add_to_worklist(records, listed.parent)
    remaining_scans = add_to_worklist(records, kept.parent) if is_listed else []
    result = records.erase_patient(scan.id)
    assert [path.exists() for path in (listed, unlisted, kept)] == [False, False, True]
    assert [scan.id for scan in result.remaining_scans] == [scan.id for scan in remaining_scans]


def test_erasure_deletes_only_the_patients_files_from_a_shared_study(records):
    study_directory = get_pacs_cache_directory(DOE) / "study"
    paths = [write_scan(study_directory / f"{seed}.dcm", seed, patient) for seed, patient in enumerate((DOE, ROE))]
    scans = add_to_worklist(records, study_directory)
    records.erase_patient(next(scan.id for scan in scans if scan.patient.id == DOE.id))
    assert [path.exists() for path in paths] == [False, True]


def test_erasure_reaches_a_quarantined_record_and_keeps_its_other_patients(records, make_records, user_directory):
    for seed, patient in enumerate((DOE, DOE, ROE)):
        save_grade(records, open_history(records, seed, patient), "Mild", note=f"about {patient.name}")
    records.close()
    quarantined_path = records.database.path.rename(user_directory / "reviews-damaged-1.sqlite")
    (unreadable_path := user_directory / "reviews-damaged-2.sqlite").write_bytes(b"\xff" * 900 + b"doe, jo")
    records = make_records("Ann")
    assert records.erase_patient(add_analyzed_scan(records, 9).scan.id).quarantined_paths == (unreadable_path,)
    assert b"Doe" not in quarantined_path.read_bytes()
    assert ReadingCentreService(records).merge_record(quarantined_path).new_version_count == 1
    assert open_history(records, 2, ROE).final_grading.note == "about Roe, Al"


def test_erasure_reports_an_open_connection_and_completes_when_it_closes(records, user_directory, monkeypatch):
    history = save_grade(records, open_history(records), "Mild", note="lives alone")
    monkeypatch.setattr("ubix_viewer.records.connection.BUSY_TIMEOUT_SECONDS", 0.05)
    with records.database.begin_read(), pytest.raises(RecordError, match="Another program"):
        records.erase_patient(history.scan.id)
    records.close()
    assert find_traces(user_directory, "Doe", "lives alone") == []


def test_a_corrupt_backup_of_format_1_aborts_the_erasure_without_changes(format1_record, records):
    history = add_analyzed_scan(records)
    records.database.format1_backup_path.write_bytes(b"not a database" * 100)
    with pytest.raises(UbixError, match="reviews-format-1"):
        records.erase_patient(history.scan.id)
    assert (records.refresh_history(history), records.database.quarantined_paths) == (history, [])


def test_erase_command_requires_consent_and_lists_related_scans(records, capsys):
    files = [(0, DOE), (1, ROE), (2, Patient(id="77")), (0, ANONYMOUS)]
    doe, roe, same_id, copy = (add_analyzed_scan(records, *file).scan for file in files)
    assert main(["record", "find", "doe"]) == 0
    assert capsys.readouterr().out == f"{doe.code}  Doe, Jo  77  born 1950-02-03  {doe.source}\n"
    assert main(["record", "erase", doe.code]) == 1
    assert records.load_scans([doe.id]) == [doe]
    assert main(["record", "erase", doe.code, "--yes"]) == 0
    output = capsys.readouterr().out
    assert [scan.code in output for scan in (roe, same_id, copy)] == [False, True, True]
    assert records.load_scans([doe.id, roe.id, same_id.id, copy.id]) == [roe, same_id, copy]
