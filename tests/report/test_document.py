"""Fingerprints, file names, saving, and text in any script."""

from dataclasses import replace
from datetime import date
from pathlib import Path

import pytest
from PySide6.QtGui import QTextLayout

from tests import writers
from tests.report.factories import MULLER, extract_pages, find_missing, make_eye, make_grading, make_report, parse_dicom
from ubix_engine import UbixError
from ubix_engine.scan.volume import Patient
from ubix_viewer.export.report.page_elements import format_footer_identity
from ubix_viewer.records.gradings import Grader, GraderFindings


def test_fingerprint_ignores_paper_version_id_and_override_order():
    grading = make_grading("No AMD")
    resaved = make_report(None, replace(grading, id="again"), paper="letter", grader=Grader("Ann"))
    assert make_report(None, grading).fingerprint == resaved.fingerprint
    ascending, descending = (
        make_eye().with_settings(overrides=dict.fromkeys(order, True)) for order in ((1, 2), (2, 1))
    )
    assert make_report(ascending).fingerprint == make_report(descending).fingerprint
    assert len({parse_dicom(make_report(None, grading).render_dicom()).SOPInstanceUID for _ in range(2)}) == 1


def test_fingerprint_changes_with_the_content():
    grading = make_grading("No AMD")
    grading_changes = {"grade": "Early AMD"}, {"note": "a"}, {"key_images": (1,)}, {"findings": GraderFindings(True)}
    scan_changes = {"laterality": "OD"}, {"acquired": date(2020, 1, 1)}, {"patient": replace(MULLER, id="2")}
    settings_changes = {"overrides": {1: True}}, {"fovea": (3.0, 40.0)}
    reports = [
        make_report(None, grading),
        *(make_report(None, replace(grading, **change)) for change in grading_changes),
        *(make_report(make_eye(**change), grading) for change in (*scan_changes, {"five": False})),
        *(make_report(make_eye().with_settings(**change), grading) for change in settings_changes),
        make_report(None, grading, make_grading("No AMD", "Bob")),
        make_report(None, grading, anonymous=True),
    ]
    assert len({report.fingerprint for report in reports}) == len(reports)


def test_long_text_and_control_characters_are_not_dropped():
    note = "before\tafter\0next\n" + "word " * 3000 + "END"
    analysis = make_eye(patient=Patient("Long " * 300 + "Surname"))
    text = " ".join(extract_pages(make_report(analysis, make_grading("No AMD", note=note))))
    assert text.count("word") == 3000
    assert not find_missing(text, "before after next", "END", "Surname")


def test_character_without_a_font_is_printed_as_its_code_point_with_a_warning():
    report = make_report(make_eye(patient=Patient("A\U0010fffdB"), source="/scans/\udcff.dcm"))
    assert report.warning
    assert not find_missing(" ".join(extract_pages(report)), "A[U+10FFFD]B", "[U+DCFF].dcm", report.warning)
    assert not make_report().warning


def test_footer_fits_a_long_name():
    patient = Patient("van der Westhuizen-Oosterhout, Wilhelmina Maria", "0048213377")
    footer = format_footer_identity(make_report(make_eye(patient=patient)).metadata, 714)
    assert not find_missing(footer, patient.name, patient.id)


def test_arabic_name_does_not_reorder_the_footer():
    footer = format_footer_identity(make_report(make_eye(patient=Patient("محمد علي", "4711"))).metadata, 700)
    layout = QTextLayout(footer)
    layout.beginLayout()
    line = layout.createLine()
    layout.endLayout()
    positions = [line.cursorToX(footer.index(word) + 1)[0] for word in ("محمد", "4711", "OS")]
    assert positions == sorted(positions)


@pytest.mark.parametrize(
    ("patient", "expected_prefix"),
    [
        (MULLER, "UBIX_Müller_Jo_ID-4711_2021-03-04_OS.pdf"),
        (Patient("नमस्ते"), "UBIX_नमस्ते_2021"),
        (Patient(), "UBIX_visit_3_"),
        (Patient("../../a:b\\" + "Ü" * 300), "UBIX_a_b_ÜÜ"),
    ],
)
def test_suggested_file_name_is_one_valid_path_component(patient, expected_prefix):
    name = make_report(make_eye(patient=patient, source="/scans/visit 3.dcm")).suggest_file_name()
    assert name.startswith(expected_prefix)
    assert Path(name).name == name
    assert len(name.encode()) < 255


def test_save_refuses_to_replace_a_scan(tmp_path, tiny_pixels):
    content = (path := writers.write_dicom(tmp_path / "scan.dcm", tiny_pixels)).read_bytes()
    with pytest.raises(UbixError, match="is a scan"):
        make_report().save(path)
    assert path.read_bytes() == content


def test_failed_save_keeps_the_existing_file(tmp_path, monkeypatch):
    def write_to_full_disk(path, content):
        path.write_text("partial")
        raise OSError(28, "No space left on device")

    (path := tmp_path / "old.pdf").write_text("old")
    monkeypatch.setattr(Path, "write_bytes", write_to_full_disk)
    with pytest.raises(UbixError, match=r"old\.pdf: No space left"):
        make_report().save(path)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "old"
