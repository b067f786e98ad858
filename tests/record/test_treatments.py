from dataclasses import replace
from datetime import date
from functools import partial

import pytest

from tests.record.conftest import (
    ANONYMOUS,
    DOE,
    ROE,
    add_analyzed_scan,
    make_series,
    open_history,
    save_grade,
)
from ubix_engine import UbixError
from ubix_viewer.export.record_tables import write_treatments_table
from ubix_viewer.records import worklist
from ubix_viewer.records.acuity import Acuity
from ubix_viewer.records.masking import MaskedError
from ubix_viewer.records.scans import Corrections, Scan
from ubix_viewer.records.treatments import Treatment
from ubix_viewer.services.reading_centre import ReadingCentreService

INJECTION = Treatment("OD", date(2024, 1, 8), "aflibercept", Acuity("6/12", 70), 4)
FELLOW_ACUITY = Treatment("OS", date(2023, 12, 1), acuity=Acuity("CF", None))


def list_saved_treatments(records, history):
    assert records.write_queue.flush()
    return records.list_treatments(history.scan.id)


def test_treatments_belong_to_the_patient_and_are_visible_before_they_are_saved(records, make_records):
    first, second, roe = (add_analyzed_scan(records, *file).scan.id for file in ((0, DOE), (1, DOE), (2, ROE)))
    with records.database.begin_write():  # blocks the write queue
        records.save_treatment(first, INJECTION)
        records.save_treatment(first, FELLOW_ACUITY)
        assert records.list_treatments(second) == [FELLOW_ACUITY, INJECTION]
    assert records.write_queue.flush()
    other = make_records("Ben")
    assert (other.list_treatments(second, "OD"), other.list_treatments(roe)) == ([INJECTION], [])


def test_saving_replaces_the_treatment_with_an_equal_key_and_deleting_removes_it(records):
    history = open_history(records)
    records.save_treatment(history.scan.id, INJECTION)
    records.save_treatment(history.scan.id, revised := replace(INJECTION, drug="Aflibercept", interval_weeks=8))
    assert list_saved_treatments(records, history) == [revised]
    records.delete_treatment(history.scan.id, revised)
    assert list_saved_treatments(records, history) == []


@pytest.mark.parametrize(
    "treatment",
    [Treatment("OD", INJECTION.day), replace(INJECTION, day=date.max), replace(INJECTION, interval_weeks=400)],
)
def test_an_empty_or_implausible_treatment_is_rejected(records, treatment):
    with pytest.raises(UbixError):
        records.save_treatment(open_history(records).scan.id, treatment)


def test_treatments_are_hidden_from_a_blinded_grader_even_after_grading(records, tmp_path):
    history = save_grade(records, open_history(records), "Late")
    records.save_treatment(history.scan.id, INJECTION)
    records.set_blinding(True, False)
    assert list_saved_treatments(records, history) == []
    with pytest.raises(MaskedError):
        records.save_treatment(history.scan.id, INJECTION)
    with pytest.raises(MaskedError):
        write_treatments_table(tmp_path / "treatments.csv", records)


def test_treatments_follow_a_join_and_return_to_their_patient_on_separation(records):
    first, second, roe = open_history(records, 0), open_history(records, 1), open_history(records, 2, ROE)
    records.save_treatment(first.scan.id, INJECTION)
    records.save_treatment(roe.scan.id, FELLOW_ACUITY)
    records.join_patients(first.scan.id, roe.scan.id)
    assert list_saved_treatments(records, roe) == [FELLOW_ACUITY, INJECTION]
    records.separate_scan(roe.scan.id)
    records.separate_scan(first.scan.id)
    treatments = [list_saved_treatments(records, history) for history in (first, second, roe)]
    assert treatments == [[], [INJECTION], [FELLOW_ACUITY]]


def test_treatments_survive_a_corrected_identity(records):
    history = records.update_corrections(open_history(records, patient=ANONYMOUS), Corrections(patient=ROE))
    records.save_treatment(history.scan.id, INJECTION)
    records.update_corrections(history, Corrections(patient=replace(ROE, born=date(1941, 6, 5))))
    assert list_saved_treatments(records, history) == [INJECTION]


def test_treatments_survive_when_the_only_listed_file_is_removed_and_then_opened(records):
    patient = replace(DOE, born=None)
    placeholder = Scan.from_series(make_series(patient=patient))
    records.queue_write(partial(worklist.add_unread_scans, found=[placeholder]))
    assert records.write_queue.flush()
    records.save_treatment(placeholder.id, INJECTION)
    records.remove_from_worklist([placeholder.id])
    assert list_saved_treatments(records, open_history(records, patient=patient)) == [INJECTION]


def test_treatments_and_their_deletion_are_merged_once_without_any_grading(records, make_records, tmp_path):
    remote, centre = make_records("Ben", tmp_path / "remote.sqlite"), ReadingCentreService(records)
    local_history, remote_history = open_history(records, 0), open_history(remote, 1)
    remote.save_treatment(remote_history.scan.id, INJECTION)
    assert remote.write_queue.flush()
    assert [centre.merge_record(remote.database.path).new_treatment_count for _ in range(2)] == [1, 0]
    assert list_saved_treatments(records, local_history) == [INJECTION]
    remote.delete_treatment(remote_history.scan.id, INJECTION)
    assert remote.write_queue.flush()
    centre.merge_record(remote.database.path)
    assert list_saved_treatments(records, local_history) == []
