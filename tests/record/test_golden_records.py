"""Records written by released versions open whole. Never regenerate the files with later code.

Commit 421079a (0.5.0) wrote ``format-2.sqlite``, and commit 03affb7 (0.4.0) wrote ``format-1-notes.sqlite``, each
through the class that its window used. All scans are synthetic.
"""

import json
from contextlib import closing
from datetime import UTC, date, datetime

import pytest

from tests.record.conftest import (
    ANONYMOUS,
    FORMAT_1_NOTES_PATH,
    FORMAT_2_PATH,
    ROE,
    flush_and_refresh,
    install_record,
    make_series,
    open_history,
)
from ubix_engine import Settings
from ubix_engine.anatomy.measurements import Measurements
from ubix_engine.scan.volume import Patient
from ubix_viewer.cli.main import main
from ubix_viewer.export.record_tables import write_gradings_table
from ubix_viewer.records.connection import open_connection
from ubix_viewer.records.gradings import Grader
from ubix_viewer.records.scans import Corrections, Scan
from ubix_viewer.records.schema import FORMAT_VERSION
from ubix_viewer.records.serialization import encode_entry
from ubix_viewer.records.worklist import SortOrder, WorklistQuery
from ubix_viewer.services.reading_centre import ReadingCentreService


def assert_contains(actual, expected):
    """Assert that each key of the JSON value ``expected``, at any depth, has the same value in ``actual``."""
    if isinstance(expected, dict):
        for name, value in expected.items():
            assert name in actual
            assert_contains(actual[name], value)
    elif isinstance(expected, list):
        for actual_item, expected_item in zip(actual, expected, strict=True):
            assert_contains(actual_item, expected_item)
    else:
        assert actual == expected


@pytest.fixture(params=["read-only", "migrated"])
def records(request, user_directory, make_records):
    path = install_record(FORMAT_2_PATH, user_directory)
    records = make_records(read_only=request.param == "read-only")
    if records.database.read_only:
        yield records
        assert path.read_bytes() == FORMAT_2_PATH.read_bytes()
    else:
        records.select_grader("Ann")
        assert records.write_queue.flush()
        assert records.database.read_format_version() == FORMAT_VERSION
        yield records


def test_every_stored_value_of_format_2_is_loaded(records):
    with closing(open_connection(FORMAT_2_PATH, "immutable=1")) as golden:
        scan_rows = golden.execute("SELECT id, facts, patient FROM scan").fetchall()
        grading_rows = golden.execute("SELECT scan, id, facts FROM reading").fetchall()
        run_rows = golden.execute("SELECT scan, id, facts FROM run").fetchall()
        exposure_rows = golden.execute("SELECT scan, reader, what FROM seen").fetchall()
    assert (len(scan_rows), len(grading_rows), len(run_rows)) == (13, 13, 5)
    loaded, exposures = {}, set()
    for history in records.load_histories([row[0] for row in scan_rows]):
        loaded[history.scan.id] = history.scan
        loaded |= {(history.scan.id, entry.id): entry for entry in (*history.versions, *history.runs)}
        exposures |= {(history.scan.id, *exposure) for exposure in history.exposures}
    for scan_id, text, patient_key in scan_rows:
        assert_contains(json.loads(encode_entry(loaded[scan_id])), json.loads(text) | {"patient_key": patient_key})
    for scan_id, entry_id, text in (*grading_rows, *run_rows):
        assert_contains(json.loads(encode_entry(loaded[scan_id, entry_id])), json.loads(text))
    assert exposures == set(exposure_rows)
    assert Grader("Ben", blinded=True, hide_names=True) in records.list_graders()


def test_files_find_their_scans_and_joins_of_format_2(records):
    corrected = open_history(records, 10, ANONYMOUS, source="/scans/anonymous.nii")
    assert (corrected.scan.patient, corrected.final_grading.note) == (ROE, "entered by hand")
    patient_scans = records.load_scans(records.list_patient_scan_ids(corrected.scan.id))
    assert [scan.patient.id for scan in patient_scans] == ["A-78", "78", "78"]
    assert open_history(records, 0).final_grading.grade == "Drusen"
    assert len(records.list_patient_scan_ids(open_history(records, 13).scan.id)) == 1


def test_a_copy_that_format_2_merged_with_its_original_no_longer_shares_the_note(records):
    copy = flush_and_refresh(records, open_history(records, 14, ANONYMOUS, source="/scans/copy.nii"))
    original = open_history(records, 14, Patient("Pöe, Mü", "79", date(1939, 7, 8)))
    assert (copy.scan.patient, copy.versions) == (ANONYMOUS, ())
    assert (original.final_grading.note, original.scan.id != copy.scan.id) == ("Mü Pöe lives alone", True)


def test_visits_of_format_2_have_the_new_derived_values(records):
    entries = records.list_worklist_entries(WorklistQuery("doe 2024", SortOrder.DATE))
    assert [entry.is_superseded for entry in entries] == [False, False, True]
    changed_to_match, adjudicated, first = records.load_views([entry.scan_id for entry in entries])
    assert [view.is_graded_neovascular for view in (first, adjudicated, changed_to_match)] == [True, True, False]
    disputes = dict(ReadingCentreService(records).list_disputes())
    assert disputes == {adjudicated.scan.id: ("intraretinal_fluid",), changed_to_match.scan.id: ("grade",)}
    measurements = Measurements.from_json(first.measurements)
    assert measurements.fluid.intraretinal_nl > first.run.measurements["fluid"]["intraretinal_nl"] == 0
    assert (measurements.ped.volume_nl, measurements.ez_loss.area_mm2, measurements.fluid.subretinal_3mm_nl) == (
        None,
    ) * 3


def test_a_copy_of_format_2_can_be_exported_and_merged(records, make_records, tmp_path):
    assert write_gradings_table(tmp_path / "gradings.csv", ReadingCentreService(records)) == 13
    assert main(["record", "copy", "-o", str(tmp_path / "copy.sqlite")]) == 0
    centre = ReadingCentreService(make_records(path=tmp_path / "other.sqlite"))
    assert centre.merge_record(tmp_path / "copy.sqlite").new_version_count == 13


def test_every_stored_value_of_format_1_is_loaded(user_directory, make_records):
    install_record(FORMAT_1_NOTES_PATH, user_directory)
    records = make_records("Ann")
    shipped, custom = (records.find_history(Scan.from_volume(make_series(seed).load())) for seed in (20, 21))
    [grading] = shipped.gradings
    assert (grading.grader, grading.note, grading.model_result) == ("Ann", "Mrs Doe, seen with her son", "Drusen, 91%")
    assert (grading.is_blind, grading.is_neovascular) == (True, True)
    assert grading.graded_at == datetime(2026, 11, 2, 8, 15, tzinfo=UTC)
    assert grading.settings == Settings("entropy", "soft", 0.25, {0: True, 4: False})
    spacing_um = {"axial": 3.9, "lateral": 11.5, "between": 120}
    assert shipped.scan.corrections == Corrections("OD", spacing_um, (1, 0, 2), upside_down=True)
    [grading] = custom.gradings
    assert (grading.grade, grading.stages, grading.is_blind) == ("Stage B", (), False)
