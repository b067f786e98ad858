"""The content of the report on one scan."""

from dataclasses import replace
from datetime import date
from io import BytesIO

import numpy as np
import pytest
from pypdf import PdfReader

from tests import analysis_factory
from tests.report.factories import (
    CNV,
    HEALTHY_STAGES,
    extract_pages,
    find_missing,
    find_present,
    make_eye,
    make_grading,
    make_report,
    make_visit,
    make_wet_eye,
)
from ubix_engine import Settings, Spacing
from ubix_engine.anatomy.edits import FluidEdit
from ubix_engine.anatomy.layers import Fluid
from ubix_engine.scan.provenance import VendorThickness
from ubix_viewer.presentation import quantities
from ubix_viewer.presentation.findings import format_model_findings
from ubix_viewer.records.acuity import parse_acuity
from ubix_viewer.records.gradings import Caliper, Grader, GraderFindings
from ubix_viewer.records.treatments import Treatment
from ubix_viewer.services.eye_history import build_eye_history
from ubix_viewer.services.timeline import build_timelines

WHOLE_BSCAN = ((0, 0), (160, 0), (160, 128), (0, 128))


def format_row(quantity, analysis):
    return f"{quantity.label} {quantity.format_measurement(analysis.measurements)}"


@pytest.mark.parametrize(("paper", "width_points"), [("a4", 595), ("letter", 612)])
def test_page_one_has_identity_conclusion_result_and_measurements(paper, width_points):
    analysis = make_eye(artifact={1: 0.9})
    grading = make_grading(
        "Cannot grade", note="<b>Müller</b> & co", findings=GraderFindings(active=False), saw_model=True
    )
    report = make_report(analysis, grading, paper=paper)
    first_page, *other_pages = extract_pages(pdf := report.render_pdf())
    assert not find_missing(
        first_page,
        *("Müller, Jo", "ID-4711", "1948-02-03", "OS (left)", "2021-03-04", analysis.headline, analysis.ground),
        *("Lesion: inactive", report.data.format_signature(grading), grading.note, "(Cannot grade) differs"),
        *(
            format_row(quantity, analysis)
            for quantity in (*quantities.SUMMARY_QUANTITIES, quantities.MAX_DRUSEN_HEIGHT)
        ),
        *(format_model_findings(analysis), "B-scan 13 / 25", "N T 200 µm", "research use", "Signature"),
        *(analysis.volume.digest, analysis.model.fingerprint, f"Page 1 of {1 + len(other_pages)}", *analysis.reasons),
    )
    assert first_page.index("Cannot grade") < first_page.index("Model's result") < first_page.index(analysis.headline)
    assert not find_missing(other_pages[0], *analysis.stages, "MIL", "B-scan 2 / 25", "Müller, Jo", "OS (left)")
    assert round(PdfReader(BytesIO(pdf)).pages[0].mediabox.width) == width_points


def test_ungraded_result_is_attributed_to_the_model():
    first_page = extract_pages(make_report(analysis := make_wet_eye()))[0]
    assert not find_missing(first_page, "No clinician has graded", analysis.headline, "Urgent")
    assert "conclusion" not in first_page


def test_fluid_is_on_page_one_despite_key_images_vendor_table_warnings_and_note():
    analysis = make_wet_eye(
        artifact={0: 0.9, 1: 0.9}, other=range(3, 6), vendor_thickness=VendorThickness({"centre": 123.4}, (12, 80))
    )
    gradings = [make_grading(grade, f"Grader {grade}") for grade in ("No AMD", "Early AMD")]
    gradings.append(make_grading("Cannot grade", key_images=(2, 4, 6), note="line\n" * 5))
    first_page, *other_pages = extract_pages(make_report(analysis, *gradings, grader=Grader("Ann"), paper="letter"))
    zone_values = [quantity.format_measurement(analysis.measurements) for quantity in quantities.SRF_BY_ZONE]
    assert not find_missing(first_page, "SRF: present.", "Most fluid", "Central 6 mm", *zone_values, "Signature")
    assert not find_missing(" ".join(other_pages), "Scanner", "123", "B-scan 7 / 25")


def test_erased_fluid_keeps_the_model_result_and_names_the_grader():
    model_analysis = make_wet_eye()
    settings = Settings(edits=tuple(FluidEdit(index, None, WHOLE_BSCAN) for index in (15, 16, 17)))
    corrected = replace(model_analysis, settings=settings)
    first_page = extract_pages(make_report(corrected, make_grading(grader="Bob", settings=settings)))[0]
    model_text, corrected_text = first_page.split("Corrected by Bob: fluid erased in B-scans 16-18.")
    assert not find_missing(model_text, model_analysis.headline, "SRF: present", "Urgent")
    assert not find_missing(corrected_text, corrected.headline, "SRF: absent", "Subretinal fluid 0 nL")
    assert format_row(quantities.SUBRETINAL_FLUID, model_analysis) in corrected_text
    assert "Measured by the model" not in first_page


def test_drawn_fluid_is_not_attributed_to_the_model():
    outline = ((70, 40), (90, 40), (90, 55), (70, 55))
    settings = Settings(edits=(FluidEdit(12, Fluid.INTRARETINAL, outline),))
    corrected = replace(make_eye(), settings=settings)
    first_page = extract_pages(make_report(corrected, make_grading(settings=settings)))[0]
    model_text, corrected_text = first_page.split("Corrected by Ann: IRF drawn in B-scan 13.")
    assert "IRF: absent" in model_text
    assert not find_missing(corrected_text, "IRF: present", format_row(quantities.INTRARETINAL_FLUID, corrected))
    assert "Measured by the model" not in first_page


def test_blink_over_the_fluid_is_not_assessable():
    analysis = make_eye(HEALTHY_STAGES, lesions={}, artifact=dict.fromkeys(range(15, 19), 0.9))
    first_page = extract_pages(make_report(analysis))[0]
    assert not find_missing(first_page, "SRF: not assessable", "Subretinal fluid not assessable")
    assert not find_present(first_page, "SRF: absent", "Subretinal fluid 0")


def test_blink_over_the_fovea_gives_no_central_thickness():
    first_page = extract_pages(make_report(make_eye(artifact=dict.fromkeys(range(10, 15), 0.9))))[0]
    assert f"Central thickness {quantities.FOVEA_NOT_FOUND}" in first_page


@pytest.mark.parametrize("anonymous", [False, True])
def test_known_mnv_and_history_are_printed_without_a_disagreement(anonymous):
    previous = make_visit(make_wet_eye(acquired=date(2021, 1, 7)), make_grading(CNV, note="Mr Müller's note"))
    dry_eye, grading = make_eye(), make_grading(CNV)
    current = make_visit(dry_eye, grading)
    injection = Treatment("OS", date(2021, 1, 7), "aflibercept", parse_acuity("6/12"))
    eye_history = build_eye_history(current.view.scan, build_timelines([previous.view, current.view], [injection]))
    text = " ".join(extract_pages(make_report(dry_eye, grading, eye_history=eye_history, anonymous=anonymous)))
    assert not find_missing(text, "Known MNV", "8 weeks", "aflibercept", "6/12", dry_eye.headline)
    assert not find_present(text, "differs", "note")
    assert ("2021" not in text) == anonymous
    assert "differs" in extract_pages(make_report(dry_eye, grading))[0]


def test_adjudication_is_the_conclusion_and_other_grades_are_listed():
    ann, bob = make_grading("Early AMD", note="Ann's note"), make_grading("No AMD", "Bob")
    adjudication = make_grading("Intermediate AMD", "Cy", is_adjudication=True)
    first_page, second_page = extract_pages(make_report(None, ann, bob, adjudication, grader=Grader("Ann")))
    assert not find_missing(first_page, "conclusion Intermediate AMD Cy", "Early AMD (Ann", "No AMD (Bob")
    assert ann.note in second_page
    assert make_report(None, ann, bob, grader=Grader("Bob")).data.conclusion == bob


def test_grade_on_another_scale_is_not_a_disagreement():
    grading = replace(
        make_grading("Drusen"),
        scale=analysis_factory.THREE_STAGE_SCALE.name,
        stages=analysis_factory.THREE_STAGE_SCALE.stages,
    )
    first_page = extract_pages(make_report(None, grading))[0]
    assert f"another scale ({analysis_factory.THREE_STAGE_SCALE.name})" in first_page
    assert "differs" not in first_page


def test_key_images_come_first_and_every_caliper_is_printed():
    grading = make_grading(key_images=(4, 2, 20), calipers=(Caliper(7, 10, 30, 30, 30),))
    first_page, *other_pages = extract_pages(make_report(None, grading))
    assert not find_missing(first_page, "B-scan 3 / 25", "B-scan 5 / 25")
    assert not find_missing(" ".join(other_pages), "B-scan 21 / 25", "B-scan 13 / 25", "B-scan 8 / 25", "750 µm")


def test_other_disease_and_partly_excluded_bscans_are_printed():
    analysis = make_eye(HEALTHY_STAGES, other=range(8, 12), lesions={3: {"spoilt": (0, 40)}})
    first_page, *other_pages = extract_pages(make_report(analysis))
    assert analysis.headline in first_page
    assert not find_missing(" ".join(other_pages), *(f"B-scan {number} / 25" for number in (4, 9, 10, 11, 12)))


def test_dissenting_bscan_is_printed():
    logits = np.tile([-4.0, 6, -4], (25, 2, 1))
    logits[5] = -4, -2, 2
    assert "B-scan 6 / 25" in " ".join(extract_pages(make_report(analysis_factory.create_analysis(logits=logits))))


def test_footer_states_the_limits_of_the_scale():
    scale = (analysis := make_eye(five=False)).model.scale
    assert not find_missing(extract_pages(make_report(analysis))[0], scale.limits, scale.name)


def test_rpe_elevations_of_a_healthy_eye_are_not_labelled_drusen():
    analysis = make_eye(HEALTHY_STAGES, lesions={index: {"drusen": [(100, 30, 200)]} for index in (3, 4)})
    first_page = extract_pages(make_report(analysis))[0]
    assert not find_missing(first_page, "Drusen: absent", "RPE elevations 1")
    assert quantities.DRUSEN_VOLUME.label not in first_page


def test_vendor_thicknesses_are_printed_beside_ours():
    analysis = make_eye(vendor_thickness=VendorThickness({"centre": 123.4, "outer_nasal": 321.0}, (12, 83.5)))
    thickness_um = analysis.measurements.thickness_um
    assert not find_missing(
        extract_pages(make_report(analysis))[0],
        f"Centre {thickness_um['centre']:.0f} 123",
        f"Outer nasal {thickness_um['outer_nasal']:.0f} 321",
        f"Inner nasal {thickness_um['inner_nasal']:.0f} –",
        "0.15 mm",
    )


def test_estimated_lateral_spacing_qualifies_every_value_that_depends_on_it():
    analysis = make_eye(spacing=replace(make_eye().volume.spacing, estimated=frozenset({"lateral"})))
    central_um = analysis.measurements.central_thickness_um
    expected = "Drusen volume about", f"Central thickness about {central_um:.0f}", f"~{central_um:.0f}"
    assert not find_missing(extract_pages(make_report(analysis))[0], *expected, "Maximum drusen height 96 µm")


def test_unknown_spacing_gives_no_micrometres():
    first_page = extract_pages(make_report(make_eye(spacing=Spacing())))[0]
    assert f"Central thickness {quantities.NOT_MEASURED}" in first_page
    assert "µm" not in first_page


def test_ungradable_scan_has_no_stage_and_no_measurements():
    analysis = make_eye(artifact=dict.fromkeys(range(20), 0.9), laterality=None)
    pages = extract_pages(make_report(analysis))
    assert not find_missing(pages[0], analysis.headline, "Eye unknown", analysis.reasons[0])
    assert not find_present(" ".join(pages), "%", quantities.CENTRAL_THICKNESS.label)
