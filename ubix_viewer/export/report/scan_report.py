"""The report on one scan."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

from PySide6.QtCore import QSizeF

from ubix_engine import Analysis, Ensemble
from ubix_engine.io import Series
from ubix_engine.staging.messages import RESEARCH_USE
from ubix_viewer.export.report.detail_pages import build_detail_pages
from ubix_viewer.export.report.document import ReportDocument
from ubix_viewer.export.report.layout import Block
from ubix_viewer.export.report.metadata import ReportMetadata
from ubix_viewer.export.report.page_elements import build_letterhead
from ubix_viewer.export.report.report_data import ReportData, compute_digest
from ubix_viewer.export.report.summary_page import build_summary_page
from ubix_viewer.presentation import grading_labels, measurements, scan_metadata
from ubix_viewer.records.database import RecordError
from ubix_viewer.records.gradings import Grader
from ubix_viewer.records.scan_history import ScanHistory
from ubix_viewer.services.analysis_pipeline import analyze_scan, open_scan
from ubix_viewer.services.disclosure import disclose_visit
from ubix_viewer.services.eye_history import load_eye_history
from ubix_viewer.services.record_service import RecordService

_RECORD_UNREADABLE = "The record could not be read, so grades, notes, corrections and history may be missing."


@dataclass(frozen=True, eq=False)
class ScanReport(ReportDocument):
    """A summary page and detail pages.

    Attributes
    ----------
    history
        Identifies the scan and its patient in the record. Nothing is printed from it.
    record_error
        Why the record could not be read; otherwise empty.
    """

    data: ReportData
    history: ScanHistory
    paper: str = "a4"
    record_error: str = ""

    title = "OCT report on age-related macular degeneration"
    file_prefix = "UBIX"

    def with_options(self, paper: str, anonymous: bool) -> Self:
        return replace(self, data=replace(self.data, anonymous=anonymous), paper=paper)

    def build_metadata(self) -> ReportMetadata:
        return ReportMetadata.from_scans([self.data], self.data)

    def build_sections(self, page: QSizeF) -> Iterable[Iterable[Block]]:
        eye_label = scan_metadata.format_eye(self.data.volume)
        letterhead = build_letterhead(self.title, self.metadata, eye_label, page.width())
        summary = build_summary_page(letterhead, self.data, page)
        return summary.blocks, build_detail_pages(self.data, summary, page.width())

    def render_thickness_report(self) -> bytes | None:
        """Return the ETDRS thicknesses as a DICOM Macular Grid Thickness and Volume Report in the PDF's study.

        Return None if the eye is unknown, or no ETDRS field has a thickness.
        """
        from ubix_viewer.export.dicom.macular_grid import encode_macular_grid_report  # pydicom is slow to import

        data, analysis = self.data, self.data.analysis
        edits = grading_labels.describe_edits(analysis.settings)
        comment_parts = (
            RESEARCH_USE,
            f"{scan_metadata.SYNTHETIC}." if data.volume.synthetic else "",
            measurements.THICKNESS_METHOD,
            measurements.format_fovea(analysis.measurements.fovea),
            *measurements.get_caveats(analysis.measurements, data.volume),
            f"Corrected by {data.corrector}: {edits}." if edits else "",
        )
        comment = " ".join(filter(None, comment_parts))
        # A new grade or note changes the PDF, but not this object.
        fingerprint = compute_digest(data.scan.digest, analysis.model.fingerprint, analysis.measurements, comment)
        return encode_macular_grid_report(analysis, self._create_dicom_context(fingerprint), comment)

    def render_dicom_objects(self) -> list[bytes]:
        return list(filter(None, (self.render_dicom(), self.render_thickness_report())))


def create_scan_report(
    analysis: Analysis, history: ScanHistory, records: RecordService, record_error: str = ""
) -> ScanReport:
    """Return the report on an analyzed scan, as :func:`disclose_visit` permits it.

    ``record_error`` is the error, if any, from looking up ``history``. An unreadable record prevents no report.
    """
    visit, eye_history = disclose_visit(analysis, history, records), None
    try:
        eye_history = load_eye_history(records, visit.view.scan)
    except RecordError as error:
        record_error = record_error or str(error)
    grader = Grader(visit.view.grading.grader)
    model_notice = grading_labels.format_model_change_notice(history, grader, analysis.model.fingerprint)
    notice = _RECORD_UNREADABLE if record_error else model_notice
    data = ReportData(visit.analysis, visit.view, eye_history=eye_history, notice=notice)
    return ScanReport(data, history, record_error=record_error)


def load_scan_report(series: Series, ensemble: Ensemble, records: RecordService) -> ScanReport:
    """Read and analyze ``series``, and return its report. A masked scan is refused before the networks run."""
    opened = open_scan(series, records)
    records.require_unmasked(opened.history)
    return create_scan_report(analyze_scan(opened, ensemble, records), opened.history, records, opened.record_error)
