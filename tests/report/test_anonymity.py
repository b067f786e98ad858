"""Anonymous and pseudonymous reports contain no identifier, in text or in an image."""

from dataclasses import replace
from io import BytesIO

import numpy as np
import pytest
from pypdf import PdfReader

from tests import writers
from tests.report.factories import (
    extract_images,
    extract_pages,
    find_present,
    make_eye,
    make_grading,
    make_report,
    parse_dicom,
)
from ubix_engine.scan.volume import Localizer
from ubix_viewer.records.gradings import Grader

WITHHOLDING_OPTIONS = [{"anonymous": True}, {"grader": Grader("Ann", hide_names=True)}]


def make_marked_eye(**metadata):
    """Return an eye with grey B-scans, white labels, and a magenta localizer.

    One label overlaps the retina in every B-scan. Others are in the vitreous and choroid of B-scan 13 only.
    """
    analysis = make_eye(artifact={1: 0.9}, **metadata)
    pixels = np.full_like(analysis.volume.pixels, 60)
    pixels[:, 40:60] = 0
    pixels[:, 28:35, 110:150:3] = pixels[12, 18:25, 5:60] = pixels[12, 92:99, 5:60] = 255
    magenta = np.full((64, 64, 3), (255, 0, 255), np.uint8)
    localizer = Localizer(magenta, writers.create_raster_lines(len(pixels)))
    return replace(analysis, volume=replace(analysis.volume, pixels=pixels, localizer=localizer))


def select_bscan_images(images):
    """Return those of ``images`` that are greyscale and wider than any en face image."""
    return [image for image in images if image.shape[1] > 1.3 * len(image) and np.ptp(image, axis=2).max() < 8]


def has_localizer(images):
    return any((np.abs(image - np.array([255, 0, 255])).max(axis=2) < 20).mean() > 0.5 for image in images)


@pytest.mark.parametrize("options", WITHHOLDING_OPTIONS)
def test_no_identifier_is_in_the_text_metadata_or_file_name(options):
    study = {"StudyInstanceUID": "1.2.3", "PatientName": "Müller^Jo", "PatientID": "ID-4711"}
    analysis = make_eye(notes=("Müller-2.tif was skipped.",), study=study)
    gradings = make_grading("No AMD", note="Mr Müller"), make_grading(grader="Bob", note="Müller")
    report = make_report(analysis, *gradings, **options)
    encapsulated, thickness_report = map(parse_dicom, report.render_dicom_objects())
    pdf = encapsulated.EncapsulatedDocument
    text = f"{extract_pages(pdf)} {PdfReader(BytesIO(pdf)).metadata} {report.suggest_file_name()}"
    assert not find_present(f"{text} {encapsulated} {thickness_report}", "ller", "ID-4711", "1948", "scans/")
    assert ("2021" not in text) if report.data.anonymous else (report.data.scan.code in text)
    assert encapsulated.StudyInstanceUID == thickness_report.StudyInstanceUID != "1.2.3"
    assert "OS (left)" in text


def test_identified_report_prints_the_localizer_and_whole_bscans():
    report = make_report(make_marked_eye())
    dataset = parse_dicom(report.render_dicom())
    images = extract_images(dataset.EncapsulatedDocument)
    assert has_localizer(images)
    assert min(image.max() for image in select_bscan_images(images)) > 240
    assert dataset.BurnedInAnnotation == "YES"


@pytest.mark.parametrize("options", WITHHOLDING_OPTIONS)
def test_withheld_report_omits_the_localizer_and_crops_bscans(options):
    report = make_report(make_marked_eye(), **options)
    dataset = parse_dicom(report.render_dicom())
    images = extract_images(dataset.EncapsulatedDocument)
    assert not has_localizer(images)
    assert max(image.max() for image in select_bscan_images(images)) < 128
    assert "cropped" in extract_pages(dataset.EncapsulatedDocument)[0]
    assert dataset.BurnedInAnnotation == "NO"


@pytest.mark.parametrize(("burned_in_annotation", "has_bscans"), [(True, False), (None, True)])
def test_source_that_may_have_burned_in_text_is_not_declared_free_of_it(burned_in_annotation, has_bscans):
    report = make_report(make_marked_eye(burned_in_annotation=burned_in_annotation), anonymous=True)
    dataset = parse_dicom(report.render_dicom())
    assert bool(select_bscan_images(extract_images(dataset.EncapsulatedDocument))) == has_bscans
    assert "omitted" in extract_pages(dataset.EncapsulatedDocument)[0]
    assert dataset.BurnedInAnnotation == "YES"
