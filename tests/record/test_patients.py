from dataclasses import replace
from datetime import date

import pytest

from tests.record.conftest import (
    ANONYMOUS,
    DOE,
    ROE,
    add_analyzed_scan,
    open_history,
    save_grade,
)
from ubix_engine import UbixError
from ubix_engine.model.bundle import CIRCL
from ubix_engine.scan.volume import Patient
from ubix_viewer.records.gradings import (
    Grader,
)
from ubix_viewer.records.scans import Corrections
from ubix_viewer.records.treatments import Treatment


def list_patient_scans(records, history):
    assert records.write_queue.flush()
    return records.list_patient_scan_ids(history.scan.id)


@pytest.mark.parametrize(
    ("first", "second", "is_joined"),
    [
        (DOE, DOE, True),
        (DOE, Patient("JO DOE", "77 ", DOE.born), True),
        (DOE, replace(DOE, born=date(1950, 3, 2)), False),
        (DOE, replace(DOE, name="Roe, Al"), False),
        (replace(DOE, born=None), replace(DOE, born=None), False),
        (replace(DOE, id="Anonymous"), replace(DOE, id="Anonymous"), False),
        (ANONYMOUS, ANONYMOUS, False),
    ],
)
def test_scans_are_joined_only_by_an_equal_id_and_birth_date(records, first, second, is_joined):
    history, other = open_history(records, 0, first), open_history(records, 1, second)
    assert (other.scan.id in list_patient_scans(records, history)) == is_joined


def test_an_entered_identity_joins_the_scan_in_date_order_until_it_is_removed(records):
    late, early = (open_history(records, year, acquired=date(year, 1, 1)) for year in (2022, 2020))
    corrections = Corrections(patient=DOE, acquired=date(2021, 1, 1))
    entered = records.update_corrections(open_history(records, 3, ANONYMOUS), corrections)
    assert list_patient_scans(records, late) == [early.scan.id, entered.scan.id, late.scan.id]
    records.update_corrections(entered, Corrections())
    assert list_patient_scans(records, late) == [early.scan.id, late.scan.id]


def test_joined_scans_keep_their_own_identity_and_can_be_separated(records):
    first, second, roe = open_history(records, 0), open_history(records, 1), open_history(records, 2, ROE)
    records.join_patients(first.scan.id, roe.scan.id)
    assert [scan.patient for scan in records.load_scans(list_patient_scans(records, second))] == [DOE, DOE, ROE]
    records.separate_scan(roe.scan.id)
    assert list_patient_scans(records, roe) == [roe.scan.id]
    assert list_patient_scans(records, first) == [first.scan.id, second.scan.id]
    records.separate_scan(second.scan.id)
    assert list_patient_scans(records, open_history(records, 1)) == [second.scan.id]


def test_a_scan_that_is_not_stored_finds_its_patients_scans_and_treatments(records, make_records):
    earlier = add_analyzed_scan(records)
    records.save_treatment(earlier.scan.id, treatment := Treatment("OD", date(2024, 1, 8), "aflibercept"))
    assert records.write_queue.flush()
    read_only = make_records(read_only=True)
    scan = open_history(read_only, 1).scan
    assert scan.patient_key == earlier.scan.patient_key
    assert [view.scan.id for view in read_only.load_patient_views(scan.id)] == [earlier.scan.id]
    assert read_only.list_treatments(scan.id) == [treatment]


def test_mnv_is_known_for_the_graded_eye_from_the_graded_visit_on(records):
    visits = [("OD", 2020), ("OD", 2021), ("OD", 2022), ("OS", 2022)]
    histories = [
        add_analyzed_scan(records, seed, laterality=eye, acquired=date(year, 1, 1))
        for seed, (eye, year) in enumerate(visits)
    ]
    scan_ids = [history.scan.id for history in histories]
    save_grade(records, histories[1], CIRCL.stages[4], stages=CIRCL.stages)
    assert records.find_known_mnv_scan_ids(scan_ids) == set(scan_ids[1:3])
    records.set_grader(Grader("Ben", blinded=True))
    assert records.find_known_mnv_scan_ids(scan_ids) == set()


def test_a_case_code_finds_all_scans_of_the_patient(records):
    first, second = (add_analyzed_scan(records, seed).scan for seed in range(2))
    assert records.find_patient_scans(second.code) == records.find_patient_scans(second.id[:8]) == [second, first]
    with pytest.raises(UbixError):
        records.find_patient_scans(second.id[:2])
