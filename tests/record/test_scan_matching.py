from dataclasses import replace
from datetime import date

import pytest

from tests.record.conftest import (
    ANONYMOUS,
    DOE,
    ROE,
    add_analyzed_scan,
    flush_and_refresh,
    open_history,
    save_grade,
    save_grades,
)
from ubix_engine import UbixError
from ubix_engine.scan.volume import Patient
from ubix_viewer.cli.main import main
from ubix_viewer.records.scans import Corrections
from ubix_viewer.records.worklist import WorklistQuery


def open_copy(records, source="/export/copy.nii"):
    return open_history(records, patient=ANONYMOUS, source=source)


@pytest.mark.parametrize(
    ("patient", "is_same_scan"),
    [
        (ROE, False),
        (replace(DOE, name="Roe, Jo"), False),
        (replace(DOE, id="770"), False),
        (replace(DOE, born=date(1950, 3, 2)), False),
        (ANONYMOUS, False),
        (Patient(born=DOE.born), False),
        (Patient("Anonymous", "0000"), False),
        (Patient("JO DOE", " 77"), True),
        (replace(DOE, name=None), True),
    ],
)
def test_equal_pixels_share_a_note_only_under_the_same_identity(records, patient, is_same_scan):
    save_grade(records, open_history(records), "Mild", note="Doe's")
    history = flush_and_refresh(records, open_history(records, patient=patient))
    assert history.final_grading.note == ("Doe's" if is_same_scan else "")
    assert open_history(records).final_grading.note == "Doe's"


@pytest.mark.parametrize(
    ("metadata", "is_same_scan"),
    [({"laterality": "OS"}, False), ({"acquired": date(2022, 1, 1)}, False), ({"acquired": None}, True)],
)
def test_equal_pixels_under_another_eye_or_date_are_another_scan(records, metadata, is_same_scan):
    original = {"laterality": "OD", "acquired": date(2021, 1, 1)}
    save_grade(records, open_history(records, **original), "Mild")
    history = flush_and_refresh(records, open_history(records, **original | metadata))
    assert history.final_grading.grade == ("Mild" if is_same_scan else "")
    assert open_history(records, **original).final_grading.grade == "Mild"


def test_a_copy_that_was_opened_first_stays_separate_from_the_original(records):
    save_grade(records, open_copy(records), "Late")
    save_grade(records, open_history(records), "Mild", note="Doe's")
    copy = open_copy(records)
    assert (copy.scan.patient, copy.final_grading.grade, copy.final_grading.note) == (ANONYMOUS, "Late", "")


def test_anonymous_files_with_equal_pixels_are_one_scan(records):
    save_grade(records, open_copy(records, "/a/scan.nii"), "Mild")
    assert open_copy(records, "/b/converted.mha").final_grading.grade == "Mild"


@pytest.mark.parametrize("method", ["entered", "joined"])
def test_a_copy_of_a_manually_identified_scan_gets_neither_identity_nor_note(records, method):
    original = save_grade(records, open_copy(records, "/a/scan.nii"), "Mild", note="Doe's")
    if method == "entered":
        records.update_corrections(original, Corrections(patient=DOE))
    else:
        records.join_patients(open_history(records, 1).scan.id, original.scan.id)
    assert records.write_queue.flush()
    copy = save_grade(records, open_copy(records), "Late")
    assert (copy.scan.patient, copy.final_grading.note, len(copy.versions)) == (ANONYMOUS, "", 1)
    assert records.list_patient_scan_ids(copy.scan.id) == [copy.scan.id]
    assert open_copy(records, "/a/scan.nii").final_grading.note == "Doe's"
    assert open_copy(records).final_grading.grade == "Late"


def test_a_manually_identified_file_is_recognized_after_it_has_moved(records):
    flush_and_refresh(records, records.update_corrections(open_copy(records, "/a/scan.nii"), Corrections(patient=DOE)))
    assert open_copy(records, "/b/scan.nii").scan.patient == DOE


def test_a_file_keeps_its_gradings_when_a_newer_reader_finds_its_identity(records):
    save_grade(records, open_copy(records, "/a/scan.xml"), "Mild")
    assert open_history(records, source="/a/scan.xml", laterality="OD").final_grading.grade == "Mild"


@pytest.mark.parametrize("step", [1, -1])
def test_a_linked_copy_opens_as_the_original_with_the_gradings_of_both(records, step):
    original = save_grade(records, open_history(records), "Mild", note="Doe's")
    copy = save_grades(records, open_copy(records), Ben="Late")
    assert [scan.id for scan in records.find_linkable_scans(copy)] == [original.scan.id]
    assert main(["record", "link", *(copy.scan.code, original.scan.code)[::step]]) == 0
    linked = flush_and_refresh(records, open_copy(records))
    assert (linked.scan, [grading.grade for grading in linked.gradings]) == (original.scan, ["Mild", "Late"])
    assert records.search_scans(WorklistQuery(whole_record=True)) == [original.scan.id]
    assert open_copy(records, "/export/another.nii").versions == ()


@pytest.mark.parametrize(("seed", "patient"), [(0, ROE), (1, ANONYMOUS)])
def test_another_patient_or_other_pixels_cannot_be_linked(records, seed, patient):
    original, other = add_analyzed_scan(records), add_analyzed_scan(records, seed, patient)
    assert records.find_linkable_scans(other) == []
    with pytest.raises(UbixError):
        records.link_copy(other.scan.id, original.scan.id)
