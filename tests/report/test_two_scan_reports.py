"""The report on both eyes, and the change report."""

from dataclasses import replace
from datetime import date

import numpy as np
import pytest

from tests.report.factories import (
    HEALTHY_STAGES,
    MULLER,
    extract_pages,
    find_missing,
    find_present,
    make_eye,
    make_grading,
    make_report,
    make_visit,
    parse_dicom,
)
from ubix_engine import UbixError
from ubix_engine.anatomy.change import Comparison
from ubix_engine.anatomy.transform import RegistrationBasis, RegistrationFailure, ScanTransform
from ubix_viewer.export.report import BothEyesReport, ChangeReport
from ubix_viewer.presentation.findings import get_review_reasons
from ubix_viewer.presentation.measurement_change import NO_MEASURABLE_CHANGE, REPEATABILITY_NOTE
from ubix_viewer.records.gradings import Grader
from ubix_viewer.services.follow_up import FollowUp


def make_follow_up(is_registered=True, gradings=(), later_settings=None, **later_metadata):
    """Return two visits a year apart, between which atrophy appears."""
    atrophy = {index: {"atrophy": (20, 50)} for index in range(10, 15)}
    earlier = make_eye()
    later = make_eye(**{"lesions": atrophy, "acquired": date(2022, 3, 4)} | later_metadata)
    later = later.with_settings(**later_settings or {})
    identity = ScanTransform(np.eye(3), earlier.survey.geometry, later.survey.geometry, RegistrationBasis.EN_FACE, 1.0)
    registration = identity if is_registered else RegistrationFailure.NO_MATCH
    comparison = Comparison(earlier.survey, later.survey, registration, True)
    return FollowUp(make_visit(earlier, *gradings), make_visit(later, *gradings), comparison)


def join_patient(report, other):
    """Return ``report`` with the patient key of ``other``, as after a join."""
    scan = replace(report.history.scan, patient_key=other.history.scan.patient_key)
    return replace(report, history=replace(report.history, scan=scan))


def test_both_eyes_page_has_the_right_eye_first():
    right = make_report(make_eye(HEALTHY_STAGES, lesions={}, laterality="OD", acquired=date(2021, 1, 1)))
    left = make_report(None, make_grading("Early AMD"))
    report = BothEyesReport(left, right, "letter")
    (page,) = extract_pages(report)
    assert page.index("OD (right)") < page.index("OS (left)")
    headlines = (eye.data.analysis.headline for eye in (right, left))
    assert not find_missing(page, *headlines, "(Early AMD) differs", "different dates", "Drusen volume 0 mm³")
    assert not parse_dicom(report.render_dicom()).get("ImageLaterality")


@pytest.mark.parametrize("primary_eye", ["OD", "OS"])
def test_both_eyes_report_is_filed_under_the_requested_scan_after_a_join(primary_eye):
    fellow_eye = {"OD": "OS", "OS": "OD"}[primary_eye]
    primary = make_report(make_eye(laterality=primary_eye))
    fellow = make_report(
        make_eye(laterality=fellow_eye, patient=replace(MULLER, id="OLD-9"), acquired=date(2020, 1, 1))
    )
    report = BothEyesReport(primary, join_patient(fellow, primary))
    (page,) = extract_pages(report)
    assert report.suggest_file_name() == "UBIX_both_eyes_Müller_Jo_ID-4711_2021-03-04.pdf"
    dataset = parse_dicom(report.render_dicom())
    assert (dataset.PatientID, dataset.StudyDate) == ("ID-4711", "20210304")
    assert "ID ID-4711" in page
    assert page.count("OLD-9") == 1


def test_both_eyes_with_hidden_names_are_matched_by_their_real_identity():
    grader = Grader("Ann", hide_names=True)
    (page,) = extract_pages(
        BothEyesReport(make_report(grader=grader), make_report(make_eye(laterality="OD"), grader=grader))
    )
    assert not find_present(page, "ller", "4711")


@pytest.mark.parametrize(
    ("metadata", "expected_error"),
    [
        ({}, "one scan of the right eye"),
        ({"laterality": None}, "one scan of the right eye"),
        ({"laterality": "OD", "patient": replace(MULLER, id="2")}, "two patients"),
    ],
)
def test_both_eyes_report_needs_one_patients_right_and_left_eye(metadata, expected_error):
    with pytest.raises(UbixError, match=expected_error):
        BothEyesReport(make_report(), make_report(make_eye(**metadata)))


def test_change_report_distinguishes_significant_from_unmeasurable_change():
    follow_up = make_follow_up(scanner="Another")
    (page,) = extract_pages(ChangeReport(follow_up))
    area = f"{follow_up.comparison.shared[1].atrophy.area_mm2:.2f} mm²"
    assert not find_missing(page, "2021-03-04", "2022-03-04", f"Atrophy area 0 mm² {area} +{area}", "GA growth")
    assert not find_missing(page, f"µm {NO_MEASURABLE_CHANGE}", REPEATABILITY_NOTE, "Atrophy, change", "Another")


def test_change_table_and_maps_have_the_same_thicknesses():
    follow_up = make_follow_up(later_settings={"fovea": (8.0, 40.0)})
    earlier_um, later_um = (f"{values.central_thickness_um:.0f}" for values in follow_up.comparison.shared)
    assert earlier_um != f"{follow_up.earlier.analysis.measurements.central_thickness_um:.0f}"
    (page,) = extract_pages(ChangeReport(follow_up))
    expected = f"thickness {earlier_um} µm {later_um} µm", f"earlier {earlier_um}", f"later {later_um}"
    assert not find_missing(page, *expected)


def test_unregistered_scans_have_no_change():
    (page,) = extract_pages(ChangeReport(make_follow_up(is_registered=False)))
    assert "Not registered" in page
    assert not find_present(page, ", change", "+1", "Matching position", NO_MEASURABLE_CHANGE)


def test_change_report_with_many_warnings_fits_one_page():
    gradings = [make_grading(grade, f"Grader {grade}") for grade in ("No AMD", "Early AMD", "Cannot grade")]
    artifact = dict.fromkeys(range(8, 15), 0.9)
    follow_up = make_follow_up(gradings=gradings, artifact=artifact, other=range(6), scanner="B")
    (page,) = extract_pages(ChangeReport(follow_up, "letter"))
    assert not find_missing(page, get_review_reasons(follow_up.later.analysis)[0], "Signature")


def test_anonymous_change_report_has_no_identifier():
    report = ChangeReport(make_follow_up(patient=replace(MULLER, born=None)), anonymous=True)
    assert not find_present(
        f"{extract_pages(report)} {report.suggest_file_name()}", "ller", "4711", "1948", "2021", "2022"
    )
