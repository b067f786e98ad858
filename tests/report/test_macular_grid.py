"""The DICOM Macular Grid Thickness and Volume Report."""

import shutil
import subprocess

import pytest
from pydicom import uid

from tests import writers
from tests.report.factories import make_eye, make_grading, make_report, parse_dicom
from ubix_engine import Spacing, read_volume

# LOINC codes of PS3.16 TID 2101.
FIELD_CODES = {
    "centre": "57109-1",
    "inner_superior": "57110-9",
    "inner_nasal": "57111-7",
    "inner_inferior": "57112-5",
    "inner_temporal": "57113-3",
    "outer_superior": "57114-1",
    "outer_nasal": "57115-8",
    "outer_inferior": "57116-6",
    "outer_temporal": "57117-4",
}


def index_findings(dataset):
    """Return the content items of the eye's Findings container by concept code."""
    return {item.ConceptNameCodeSequence[0].CodeValue: item for item in dataset.ContentSequence[-1].ContentSequence}


def get_number(item):
    return float(item.MeasuredValueSequence[0].NumericValue) if item.MeasuredValueSequence else None


@pytest.mark.parametrize(("laterality", "side_code"), [("OD", "24028007"), ("OS", "7771000")])
def test_each_field_has_its_code_value_and_eye(laterality, side_code):
    analysis = make_eye(laterality=laterality)
    distinct = {field: 200.0 + index for index, field in enumerate(FIELD_CODES)}
    analysis.measurements.thickness_um.update(distinct)
    dataset = parse_dicom(make_report(analysis).render_thickness_report())
    items = index_findings(dataset)
    assert dataset.SOPClassUID == "1.2.840.10008.5.1.4.1.1.79.1"
    assert {field: get_number(items[code]) for field, code in FIELD_CODES.items()} == distinct
    assert get_number(items["57108-3"]) == analysis.measurements.foveal_thickness_um
    assert get_number(items["57118-2"]) == analysis.measurements.macular_volume_mm3
    assert items["363698007"].ContentSequence[0].ConceptCodeSequence[0].CodeValue == side_code


def test_unmeasured_field_has_no_value():
    items = index_findings(parse_dicom(make_report(make_eye(first_at_bottom=None)).render_thickness_report()))
    assert [field for field, code in FIELD_CODES.items() if get_number(items[code]) is not None] == ["centre"]


@pytest.mark.parametrize(
    "metadata", [{"laterality": None}, {"spacing": Spacing()}, {"artifact": dict.fromkeys(range(20), 0.9)}]
)
def test_no_report_without_an_eye_or_a_thickness(metadata):
    report = make_report(make_eye(**metadata))
    assert report.render_thickness_report() is None
    assert len(report.render_dicom_objects()) == 1


def test_report_is_in_the_study_of_the_pdf_and_changes_only_with_the_thicknesses():
    pdf, original = map(parse_dicom, make_report().render_dicom_objects())
    assert (pdf.StudyInstanceUID, pdf.PatientID) == (original.StudyInstanceUID, original.PatientID)
    assert pdf.SeriesInstanceUID != original.SeriesInstanceUID
    graded = parse_dicom(make_report(None, make_grading("No AMD")).render_thickness_report())
    recentred = parse_dicom(make_report(make_eye().with_settings(fovea=(11.0, 70.0))).render_thickness_report())
    assert original.SOPInstanceUID == graded.SOPInstanceUID != recentred.SOPInstanceUID


@pytest.mark.skipif(not shutil.which("dciodvfy"), reason="dciodvfy (dicom3tools) is not installed")
@pytest.mark.parametrize("source", ["dicom", "anonymous dicom", "unoriented vendor file"])
def test_modules_pass_dciodvfy(tmp_path, tiny_pixels, source):
    """dciodvfy does not define this IOD, which has the modules of Comprehensive SR, and Enhanced General Equipment."""
    metadata = {"first_at_bottom": None}
    if source.endswith("dicom"):
        volume = read_volume(writers.write_dicom(tmp_path / "scan.dcm", tiny_pixels))
        metadata = {"study": volume.study, "dicom": volume.dicom}
    report = make_report(make_eye(**metadata), anonymous=source.startswith("anonymous"))
    dataset = parse_dicom(report.render_thickness_report())
    dataset.SOPClassUID = dataset.file_meta.MediaStorageSOPClassUID = uid.ComprehensiveSRStorage
    dataset.save_as(path := tmp_path / "thickness.dcm")
    output = subprocess.run(["dciodvfy", path], capture_output=True, text=True, check=False).stderr
    assert "ComprehensiveSR" in output
    assert [line for line in output.splitlines() if line.startswith("Error")] == []
    equipment_keywords = "Manufacturer", "ManufacturerModelName", "DeviceSerialNumber", "SoftwareVersions"
    assert all(dataset.get(keyword) for keyword in equipment_keywords)
