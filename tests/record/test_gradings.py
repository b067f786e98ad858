import sqlite3
from datetime import date

import pytest

from tests.record.conftest import (
    ANONYMOUS,
    DOE,
    flush_and_refresh,
    make_series,
    open_history,
    save_grade,
)
from ubix_engine import Settings
from ubix_engine.anatomy.edits import BoundaryEdit, FluidEdit
from ubix_engine.anatomy.layers import Boundary
from ubix_engine.model.bundle import CIRCL, THREE_STAGES, GradingScale
from ubix_viewer.records.gradings import (
    Caliper,
    GraderFindings,
    get_scale_fields,
    list_grade_choices,
)
from ubix_viewer.records.scans import Corrections
from ubix_viewer.services.analysis_pipeline import open_scan


def test_every_field_is_loaded_by_another_service(records, make_records):
    edits = (BoundaryEdit(1, Boundary.RPE, ((0, 1.5), (9, 2))), FluidEdit(2, None, ((1, 1),)))
    values = {
        "findings": GraderFindings(intraretinal_fluid=True, atrophy=False, active=True),
        "note": "six <b>drusen\t한국어 \udcff",
        "settings": Settings("entropy", "soft", 0.4, {3: True}, (2, 14.5), edits),
        "calipers": (Caliper(2, 1.5, 2, 30, 4),),
        "key_images": (4, 1),
    }
    save_grade(records, open_history(records), "Mild", **values)
    other = make_records(" ann ")
    grading = open_history(other).get_grading(other.grader)
    assert {name: getattr(grading, name) for name in values} == values
    assert (grading.grader, grading.grade, grading.scale, grading.is_blind) == ("Ann", "Mild", "Test", True)


def test_versions_are_immutable_and_separate_for_each_grader(records):
    history = save_grade(records, open_history(records), "Mild", note="Ann's")
    records.select_grader("Ben")
    history = save_grade(records, save_grade(records, history, "Late"), "None")
    versions = [(version.grader, version.grade, version.note) for version in history.versions]
    assert versions == [("Ann", "Mild", "Ann's"), ("Ben", "Late", ""), ("Ben", "None", "")]
    with pytest.raises(sqlite3.IntegrityError), records.database.begin_write() as connection:
        connection.execute("UPDATE reading SET facts = '{}'")


def test_two_windows_of_one_grader_keep_each_others_fields(records, make_records):
    other = make_records("Ann")
    history, other_history = open_history(records), open_history(other)
    flush_and_refresh(records, records.update_grading(history, note="typed here"))
    save_grade(other, other_history, "Late")
    grading = records.refresh_history(history).get_grading(records.grader)
    assert (grading.note, grading.grade) == ("typed here", "Late")


def test_keystrokes_are_coalesced_but_grades_are_not(make_records, monkeypatch):
    monkeypatch.setattr("ubix_viewer.services.write_queue.POLL_INTERVAL_SECONDS", 60)
    records = make_records("Ann")
    history = flush_and_refresh(records, open_history(records))
    for length in range(1, 6):
        history = records.update_grading(history, note="fluid"[:length])
    history = save_grade(records, records.update_grading(history, grade="Mild"), "Late")
    versions = [(version.note, version.grade) for version in history.versions]
    assert versions == [("fluid", ""), ("fluid", "Mild"), ("fluid", "Late")]


def test_corrections_fill_only_missing_metadata(records):
    history = open_history(records, patient=ANONYMOUS, laterality="OS")
    corrections = Corrections("OD", patient=DOE, acquired=date(2020, 1, 2))
    flush_and_refresh(records, records.update_corrections(history, corrections))
    volume = open_scan(make_series(patient=ANONYMOUS, laterality="OS"), records).volume
    assert (volume.laterality, volume.patient, volume.acquired) == ("OS", DOE, date(2020, 1, 2))


def test_reorientation_hides_invalid_annotations_until_it_is_undone(records):
    calipers = (Caliper(1, 0, 0, 5, 5),)
    settings = Settings(overrides={1: True})
    history = records.update_grading(open_history(records), settings=settings, calipers=calipers, key_images=(1,))
    flipped, transposed, restored = (
        records.update_corrections(history, corrections).get_grading(records.grader)
        for corrections in (Corrections(upside_down=True), Corrections(axes=(1, 0, 2)), Corrections())
    )
    assert (flipped.settings, flipped.calipers, flipped.key_images) == (settings, (), (1,))
    assert (transposed.settings, transposed.key_images) == (Settings(), ())
    assert restored.calipers == calipers


def test_atrophy_is_an_extra_grade_only_if_the_scale_declares_no_atrophic_stage():
    assert list_grade_choices(THREE_STAGES)[3:] == ("Geographic atrophy", "Other disease", "Cannot grade")
    assert list_grade_choices(GradingScale("", ("Early", "Dry"), atrophic=(1,)))[2:] == (
        "Other disease",
        "Cannot grade",
    )


@pytest.mark.parametrize(
    ("scale", "grade", "expected"),
    [
        (GradingScale("", ("Non-neovascular AMD", "Wet"), neovascular=(1,)), "Wet", True),
        (GradingScale("", ("Non-neovascular AMD", "Wet"), neovascular=(1,)), "Non-neovascular AMD", False),
        (GradingScale("", ("None", "Neovascular AMD")), "Neovascular AMD", False),
        (CIRCL, "Advanced AMD: CNV", True),
    ],
)
def test_the_scale_and_not_the_spelling_decides_whether_a_grade_is_neovascular(records, scale, grade, expected):
    history = save_grade(records, open_history(records), grade, **get_scale_fields(scale, grade))
    assert records.disclose(history).is_graded_neovascular == expected
