"""Reports on synthetic eyes, and helpers that read them back."""

from dataclasses import replace
from datetime import UTC, date, datetime
from io import BytesIO

import numpy as np
import pydicom
from pypdf import PdfReader

from tests import analysis_factory
from ubix_engine.scan.volume import Patient
from ubix_viewer.export.report import ScanReport
from ubix_viewer.export.report.report_data import ReportData
from ubix_viewer.records.gradings import Grader, Grading
from ubix_viewer.records.masking import MaskingPolicy
from ubix_viewer.records.model_runs import ModelRun
from ubix_viewer.records.scan_history import ScanHistory
from ubix_viewer.records.scans import Scan
from ubix_viewer.services.follow_up import Visit

MULLER = Patient("Müller, Jo", "ID-4711", date(1948, 2, 3))
NOON = datetime(2021, 3, 5, 12, tzinfo=UTC)
HEALTHY_STAGES = (0,) * 25
CNV = "Advanced AMD: CNV"


def make_eye(stages=(0,) * 11 + (1,) * 3 + (0,) * 11, **options):
    """Return the analysis of a left eye with a large druse in B-scans 12-14."""
    defaults = {
        "five": True,
        "lesions": {index: {"drusen": [(100, 96, 300)]} for index in (11, 12, 13)},
        "patient": MULLER,
        "source": "/scans/Müller.dcm",
        "laterality": "OS",
        "first_at_bottom": True,
        "acquired": date(2021, 3, 4),
    }
    return analysis_factory.create_analysis(stages, **defaults | options)


def make_wet_eye(**options):
    """Return the analysis of a neovascular eye with subretinal fluid in B-scans 16-18."""
    lesions = {index: {"fluid": 2} for index in (15, 16, 17)}
    return make_eye([0] * 15 + [3] * 3 + [0] * 7, **{"lesions": lesions} | options)


def make_grading(grade="", grader="Ann", **values):
    defaults = {"id": grader, "saved_at": NOON, "graded_at": NOON, "scale": "CIRCL", "neovascular": grade == CNV}
    return Grading(grade=grade, grader=grader, stages=analysis_factory.CIRCL_SCALE.stages, **defaults | values)


def make_visit(analysis, *gradings, grader=None):
    """Return the visit as ``grader`` sees it, or as a command without ``--reader`` does."""
    history = ScanHistory(Scan.from_volume(analysis.volume), gradings)
    view = MaskingPolicy(grader or Grader(), is_unattributed=grader is None).apply(history)
    return Visit(analysis, history, replace(view, run=ModelRun.from_analysis(analysis)))


def make_report(analysis=None, *gradings, grader=None, paper="a4", **data_fields):
    visit = make_visit(analysis or make_eye(), *gradings, grader=grader)
    return ScanReport(ReportData(visit.analysis, visit.view, **data_fields), visit.history, paper)


def extract_pages(document):
    """Return the text of each page of a report or of PDF bytes, with single spaces."""
    return [" ".join(page.extract_text().split()) for page in _read_pdf(document).pages]


def extract_images(document):
    """Return every embedded image as a (row, column, RGB) array."""
    return [np.asarray(image.image.convert("RGB")) for page in _read_pdf(document).pages for image in page.images]


def find_missing(text, *expected):
    return [fragment for fragment in expected if fragment not in text]


def find_present(text, *unexpected):
    return [fragment for fragment in unexpected if fragment in text]


def parse_dicom(content):
    return pydicom.dcmread(BytesIO(content))


def _read_pdf(document):
    return PdfReader(BytesIO(document if isinstance(document, bytes) else document.render_pdf()))
