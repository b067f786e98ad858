"""The text that the window, the commands and the reports share."""

import re
from dataclasses import replace
from pathlib import Path

import pytest

from tests.phantoms import Phantom
from tests.report.factories import CNV, HEALTHY_STAGES, make_eye, make_grading, make_wet_eye
from ubix_engine import Settings
from ubix_engine.anatomy.edits import AtrophyEdit, BoundaryEdit, FluidEdit
from ubix_engine.anatomy.layers import Boundary
from ubix_engine.anatomy.measurements import Drusen, Fovea, Measurements
from ubix_engine.staging.flags import Flag
from ubix_viewer.export.scan_table import get_measurement_cells
from ubix_viewer.presentation import bscan_labels, findings, grading_labels, measurements, quantities
from ubix_viewer.presentation.findings import FindingState
from ubix_viewer.presentation.formatting import isolate_bidi, prevent_line_breaks
from ubix_viewer.records.gradings import GraderFindings, list_grade_choices
from ubix_viewer.records.model_runs import ModelRun


@pytest.mark.parametrize(
    ("volume_mm3", "fields", "expected"),
    [
        (None, {}, quantities.NOT_MEASURED),
        (None, {"not_assessable": ("drusen.volume_mm3",)}, quantities.NOT_ASSESSABLE),
        (0.0, {"estimated": ("axial",)}, "0 mm³"),
        (0.0002, {}, "under 0.001 mm³"),
        (0.1234, {}, "0.123 mm³"),
        (0.1234, {"estimated": ("between",)}, "about 0.123 mm³"),
    ],
)
def test_format_measurement(volume_mm3, fields, expected):
    values = Measurements(Fovea(0, 0, True), drusen=Drusen(volume_mm3=volume_mm3), **fields)
    assert quantities.DRUSEN_VOLUME.format_measurement(values) == expected


def test_every_displayed_quantity_has_a_csv_column_with_its_value():
    lesions = {index: {"fluid": 2, "drusen": [(30, 96, 200), (100, 120, 1200)]} for index in range(10, 15)}
    analysis = make_wet_eye(lesions=lesions)
    cells = get_measurement_cells(analysis.measurements.to_json())
    for quantity in (*measurements.select_quantities(analysis), *quantities.IRF_BY_ZONE, *quantities.SRF_BY_ZONE):
        column = "thickness_centre_um" if quantity is quantities.CENTRAL_THICKNESS else quantity.key.replace(".", "_")
        assert cells[column] == quantity.get_value(analysis.measurements)
    assert cells["ped_max_height_um"] > 0


def test_measurements_stored_without_newer_keys_have_empty_cells():
    stored = make_eye().measurements.to_json()
    del stored["ped"], stored["ez_loss"], stored["not_assessable"]
    cells = get_measurement_cells(stored)
    assert (cells["ped_volume_nl"], cells["ez_loss_area_mm2"], cells["drusen_count"]) == (None, None, 1)


@pytest.mark.parametrize("first_at_bottom", [True, False])
def test_thickness_labels_are_at_their_fields(first_at_bottom):
    phantom = Phantom(bscan_count=25, slope=(4, 20))
    values = phantom.create_maps(first_at_bottom=first_at_bottom).measurements
    volume = make_eye(laterality="OD", first_at_bottom=first_at_bottom).volume
    texts = {(right, down): text for right, down, text in measurements.get_thickness_labels(values, volume)}
    assert texts[0, -2.25] == f"{values.thickness_um['outer_superior']:.0f}"
    assert texts[1, 0] == f"{values.thickness_um['inner_nasal']:.0f}"


def test_finding_is_absent_only_where_the_retina_was_imaged():
    assert findings.format_fluid_findings(make_wet_eye()) == "IRF: absent. SRF: present."
    states = findings.get_finding_states(make_wet_eye(artifact=dict.fromkeys(range(6, 10), 0.9)))
    assert (states["IRF"], states["SRF"]) == (FindingState.NOT_ASSESSABLE, FindingState.PRESENT)
    assert not findings.get_finding_states(make_eye(artifact=dict.fromkeys(range(20), 0.9)))


def test_absence_is_qualified_if_the_scan_does_not_cover_the_macula():
    assert findings.format_model_findings(make_eye([0], lesions={})).endswith(findings.IMAGED_REGION_ONLY)
    assert findings.IMAGED_REGION_ONLY not in findings.format_model_findings(make_eye())


@pytest.mark.parametrize(
    ("options", "agreeing_grade"),
    [
        ({}, "No AMD"),
        ({"other": range(8, 12)}, "Other disease"),
        ({"artifact": dict.fromkeys(range(20), 0.9)}, "Cannot grade"),
    ],
)
def test_exactly_one_grade_agrees_with_the_model(options, agreeing_grade):
    analysis = make_eye(HEALTHY_STAGES, lesions={}, **options)
    run, grades = ModelRun.from_analysis(analysis), ("", *list_grade_choices(analysis.model.scale))
    agreeing = [grade for grade in grades if not grading_labels.differs_from_model(make_grading(grade), run)]
    assert agreeing == ["", agreeing_grade]


@pytest.mark.parametrize(
    ("grade", "known_mnv", "expected"), [(CNV, True, False), (CNV, False, True), ("No AMD", True, True)]
)
def test_neovascular_grade_of_a_known_mnv_eye_is_no_disagreement(grade, known_mnv, expected):
    run = ModelRun.from_analysis(make_eye())
    assert grading_labels.differs_from_model(make_grading(grade), run, known_mnv) is expected


def test_grader_findings_omit_what_was_not_assessed():
    text = grading_labels.format_grader_findings(GraderFindings(True, False, True, None, True))
    assert text == "IRF: present. SRF: absent. PED: present. Lesion: active."


def test_signature_states_the_exposure():
    grading = make_grading("No AMD")
    assert grading_labels.format_signature(grading, include_date=False) == "Ann, masked"
    assert "masked" not in grading_labels.format_signature(replace(grading, saw_grade=True))


def test_describe_edits_groups_bscans_by_change():
    edits = (
        *(FluidEdit(index, None, ()) for index in (4, 2, 3, 3)),
        BoundaryEdit(0, Boundary.BM, ()),
        AtrophyEdit(7, 0, 9),
    )
    description = grading_labels.describe_edits(Settings(overrides={8: True, 1: False}, fovea=(11.2, 80), edits=edits))
    assert description.split("; ") == [
        *("fluid erased in B-scans 3-5", "BM redrawn in B-scan 1", "atrophy marked in B-scan 8"),
        *("B-scan 9 excluded", "B-scan 2 restored", "fovea placed in B-scan 12"),
    ]


def test_right_to_left_text_cannot_close_its_isolate():
    assert isolate_bidi("Jo") == "Jo"
    assert isolate_bidi("\u2069علي") == "\u2068علي\u2069"


def test_prevent_line_breaks_joins_bscan_numbers_and_lengths():
    text = prevent_line_breaks("96 µm high, in B-scans 8-14")
    assert text.replace("\u2060", "").split(" ") == ["96\xa0µm", "high,", "in", "B-scans\xa08-14"]
    assert text.count("-\u2060") == 2


def test_stage_of_an_excluded_bscan_is_conditional():
    assert bscan_labels.format_bscan_result(make_eye(artifact={1: 0.9}), 1).startswith("Would count as No AMD")


def test_other_disease_is_stated_once_and_the_stage_keeps_its_bscan():
    analysis = make_eye(other=range(2, 9))
    other_disease, stage = bscan_labels.get_decisive_bscans(analysis)
    assert other_disease.bscan in range(2, 9)
    assert stage.bscan in (11, 12, 13)
    assert "Other disease" not in findings.format_model_findings(analysis)
    assert len(findings.get_review_reasons(analysis)) == len(analysis.reasons) - 1


def test_guide_documents_exactly_the_flags():
    guide = (Path(__file__).parents[2] / "docs" / "guide.md").read_text("utf-8")
    table = guide.partition("| Flag | Raised when |")[2].partition("\n\n")[0]
    assert sorted(re.findall(r"^\| `(\w+)`", table, re.MULTILINE)) == sorted(Flag)
