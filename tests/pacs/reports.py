"""Minimal DICOM reports, and a query that counts those in the PACS."""

from datetime import date
from io import BytesIO

import pydicom

from tests.pacs.conftest import PIXELS
from ubix_engine import Volume
from ubix_viewer.export.dicom.common import InstanceContext
from ubix_viewer.export.dicom.encapsulated_pdf import encapsulate_pdf
from ubix_viewer.services.pacs.association import open_association
from ubix_viewer.services.pacs.query import STUDY_ROOT_FIND, send_find

MINIMAL_PDF = b"%PDF-1.4\n%%EOF\n"


def create_report(volume, fingerprint="stage 1", anonymous=False):
    return encapsulate_pdf(MINIMAL_PDF, "Report", InstanceContext(volume, anonymous, fingerprint), not anonymous)


def parse_report(report):
    return pydicom.dcmread(BytesIO(report))


def count_reports(config, study):
    with open_association(config, [STUDY_ROOT_FIND], None) as association:
        return len(send_find(association, "SERIES", StudyInstanceUID=study, Modality="DOC", SeriesInstanceUID=""))


def create_scanner_volume(patient):
    return Volume(PIXELS, format="Topcon FDA", patient=patient, laterality="OD", acquired=date(2020, 1, 2))
