"""The one-page report on both eyes of a patient."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from PySide6.QtCore import QSizeF

from ubix_engine import Ensemble, UbixError
from ubix_engine.anatomy.maps import MapKind
from ubix_viewer.export.report import en_face, side_by_side
from ubix_viewer.export.report.document import ReportDocument
from ubix_viewer.export.report.layout import Block, build_row, split_width
from ubix_viewer.export.report.metadata import ReportMetadata
from ubix_viewer.export.report.page_elements import build_bullets
from ubix_viewer.export.report.report_data import ReportData
from ubix_viewer.export.report.result_blocks import get_measurement_title
from ubix_viewer.export.report.scan_report import ScanReport, load_scan_report
from ubix_viewer.export.report.tables import build_table
from ubix_viewer.export.report.typography import BOLD, SMALL
from ubix_viewer.presentation import bscan_selection, change_cautions, measurements, scan_metadata
from ubix_viewer.presentation.quantities import SUMMARY_QUANTITIES
from ubix_viewer.records.scans import Scan
from ubix_viewer.services.follow_up import is_confirmed_same_patient, require_same_patient
from ubix_viewer.services.record_service import RecordService
from ubix_viewer.services.scan_locator import locate_series


@dataclass(frozen=True, eq=False)
class BothEyesReport(ReportDocument):
    """The scan that the report was requested for, ``primary``, gives it its ID, file name date and DICOM study.

    Raises UbixError unless the two scans are of one patient's right and left eye.
    """

    primary: ScanReport
    fellow: ScanReport
    paper: str = "a4"

    title = "OCT report on both eyes"
    file_prefix = "UBIX both eyes"

    def __post_init__(self) -> None:
        require_same_patient(self.primary.history.scan, self.fellow.history.scan)
        if {self.primary.data.volume.laterality, self.fellow.data.volume.laterality} != {"OD", "OS"}:
            raise UbixError("A page for both eyes needs one scan of the right eye and one of the left.")

    @property
    def scans(self) -> list[ReportData]:
        """The right eye, which is printed on the left as when facing the patient, and the left eye."""
        return sorted((self.primary.data, self.fellow.data), key=lambda data: data.volume.laterality != "OD")

    def build_metadata(self) -> ReportMetadata:
        return ReportMetadata.from_scans(self.scans, self.primary.data, self._list_cautions())

    def build_sections(self, page: QSizeF) -> Iterable[Iterable[Block]]:
        scans, width = self.scans, page.width()
        header = [
            *side_by_side.build_header(self.title, self.metadata, "Both eyes", width),
            *build_bullets(self._list_cautions(), width, BOLD),
            *side_by_side.build_scan_columns(scans, [scan_metadata.format_eye(data.volume) for data in scans], width),
        ]
        bscans = [bscan_selection.select_representative_bscan(data.analysis, data.view.grading) for data in scans]
        return [side_by_side.fit_on_one_page(header, scans, [self._build_measurements(width)], bscans, page)]

    def _list_cautions(self) -> list[str]:
        cautions = []
        if not is_confirmed_same_patient(self.primary.history.scan, self.fellow.history.scan):
            cautions.append(change_cautions.IDENTITY_UNCONFIRMED)
        if self.primary.data.volume.acquired != self.fellow.data.volume.acquired:
            cautions.append("The two scans have different dates.")
        return cautions

    def _build_measurements(self, width: float) -> Block:
        scans = self.scans
        map_size, table_width, _ = split_width(width, 27, 46, 27)
        rows = [
            (quantity.label, *(quantity.format_measurement(data.analysis.measurements) for data in scans))
            for quantity in SUMMARY_QUANTITIES
        ]
        notes = [f"{data.volume.laterality}: {measurements.format_measurement_notes(data.analysis)}" for data in scans]
        table = [
            *build_table((get_measurement_title(*scans), "OD", "OS"), rows, (96, 96), bold_first=True),
            Block(4),
            *SMALL.build_paragraph("\n".join([measurements.THICKNESS_METHOD, *notes]), table_width),
        ]
        od_map, os_map = (
            en_face.build_scan_map(data, MapKind.THICKNESS, map_size, f"Thickness, {data.volume.laterality}")
            for data in scans
        )
        return build_row((map_size, od_map), (table_width, table), (map_size, os_map))


def load_both_eyes_report(report: ScanReport, ensemble: Ensemble, records: RecordService) -> BothEyesReport:
    """Return ``report`` together with the stored scan of the patient's other eye that is nearest in date."""
    series = locate_series(_find_fellow_eye_scan(report.history.scan, records).id, records)
    fellow = load_scan_report(series, ensemble, records).with_options(report.paper, report.data.anonymous)
    return BothEyesReport(report, fellow, report.paper)


def _find_fellow_eye_scan(scan: Scan, records: RecordService) -> Scan:
    """Return the stored scan of the patient's other eye nearest in date to ``scan``; ties go to the most B-scans."""
    if not scan.eye:
        raise UbixError("This scan's eye is unknown. Enter it in the scan's details.")

    def get_sort_key(other: Scan) -> tuple[float, int]:
        day_count = abs((other.acquired - scan.acquired).days) if other.acquired and scan.acquired else math.inf
        return day_count, -other.bscan_count

    records.write_queue.flush()
    scans = records.load_scans(records.list_patient_scan_ids(scan.id))
    if not (candidates := [other for other in scans if other.eye not in (None, scan.eye) and not other.error]):
        raise UbixError("No scan of this patient's other eye is on record. Open it, or add it to the worklist.")
    return min(candidates, key=get_sort_key)
