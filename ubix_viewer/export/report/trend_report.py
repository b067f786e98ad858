"""The one-page report on an eye's visits, treatments and acuity over time."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import date, time
from functools import cached_property

from PySide6.QtCore import QSizeF

from ubix_engine import UbixError, Volume
from ubix_engine.scan.volume import Laterality
from ubix_engine.text import format_count, join_text
from ubix_viewer.export.report.document import ReportDocument
from ubix_viewer.export.report.identity import PrintedIdentity
from ubix_viewer.export.report.layout import TEXT_COLOUR, Block, build_rule, get_total_height
from ubix_viewer.export.report.metadata import ReportMetadata, deduplicate
from ubix_viewer.export.report.page_elements import build_fields, build_letterhead
from ubix_viewer.export.report.report_data import compute_digest
from ubix_viewer.export.report.scan_report import ScanReport
from ubix_viewer.export.report.tables import build_text_table
from ubix_viewer.export.report.typography import BOLD, HEADING, SMALL
from ubix_viewer.painting.trend import draw_trend_figure
from ubix_viewer.painting.trend_style import PAPER_STYLE
from ubix_viewer.presentation import trend_summary, trends
from ubix_viewer.presentation.eye_history import KNOWN_MNV
from ubix_viewer.presentation.formatting import format_list, isolate_bidi
from ubix_viewer.presentation.grading_labels import format_grader_name
from ubix_viewer.presentation.scan_metadata import EYE_LABELS
from ubix_viewer.records.scan_history import ScanView
from ubix_viewer.records.scans import Scan
from ubix_viewer.services.record_service import RecordService
from ubix_viewer.services.timeline import Timeline, build_timelines

_MIN_CHART_HEIGHT, _MAX_CHART_HEIGHT = 66, 135
_TIME_AXIS_HEIGHT = 50
_MAX_LISTED_COUNT = 5


@dataclass(frozen=True, eq=False)
class TrendReport(ReportDocument):
    """The charts and the visit table of ``timeline``, filed under the patient's identity in ``scan``.

    ``volume`` is the scan whose study a DICOM export joins. If it is None, the report can be saved only as a PDF.
    """

    timeline: Timeline
    scan: Scan
    volume: Volume | None = None
    paper: str = "a4"
    anonymous: bool = False

    title = "OCT trend report"
    file_prefix = "UBIX trend"

    def build_metadata(self) -> ReportMetadata:
        identity, entries = self._identity, self.timeline.entries
        runs = [entry.view.run for entry in entries if entry.view.run]
        provenance = deduplicate(f"Model {run.model_fingerprint}" for run in runs)
        cells = [cell for row in self._table_rows for cell in row]
        texts = [identity.name, identity.id, self._format_other_identities(), *self._list_notes(), *cells]
        return ReportMetadata(
            identity=identity,
            eye_labels=[EYE_LABELS[self.timeline.eye]],
            laterality=self.timeline.eye,
            fingerprint=compute_digest(identity, texts, provenance, self._format_known_mnv(), self._figure),
            free_text=" ".join(texts),
            is_synthetic=any(entry.scan.synthetic for entry in entries),
            provenance=provenance,
            may_identify_patient=not identity.is_withheld,
            volume=self.volume,
            source_paths=self.volume.files if self.volume else (),
        )

    def build_sections(self, page: QSizeF) -> Iterable[Iterable[Block]]:
        timeline, figure, width = self.timeline, self._figure, page.width()
        chart_count = len(figure.charts)
        blocks = [
            *build_letterhead(self.title, self.metadata, EYE_LABELS[timeline.eye], width),
            *self._build_fields(width),
            *SMALL.build_paragraph(self._format_other_identities(), width),
            build_rule(6, TEXT_COLOUR),
            *HEADING.build_paragraph(self._format_known_mnv(), width),
            *BOLD.build_paragraph(trend_summary.describe_atrophy_growth(timeline), width),
            Block(4),
            Block(
                _TIME_AXIS_HEIGHT + chart_count * _MIN_CHART_HEIGHT,
                lambda painter, area: draw_trend_figure(painter, area, figure, replace(PAPER_STYLE, font_size=9)),
                stretch=chart_count * (_MAX_CHART_HEIGHT - _MIN_CHART_HEIGHT),
            ),
            *SMALL.build_paragraph(" ".join(self._list_notes()), width),
            build_rule(6),
        ]
        return [[*blocks, *self._build_table(width, page.height() - get_total_height(blocks))]]

    @cached_property
    def _identity(self) -> PrintedIdentity:
        return PrintedIdentity.from_scan(self.scan, self.anonymous)

    @cached_property
    def _figure(self) -> trends.TrendFigure:
        return trends.build_trend_figure(self.timeline, trends.list_trend_groups(self.timeline), self.anonymous)

    @cached_property
    def _table_rows(self) -> list[tuple[str, ...]]:
        return trend_summary.build_visit_table(self.timeline, self.anonymous)

    def _build_fields(self, width: float) -> list[Block]:
        identity, (start_date, end_date) = self._identity, self._figure.date_range
        week_count = round((end_date - start_date).days / 7)
        values = {
            "ID": identity.id,
            "Born": identity.born,
            "Period": format_count(week_count, "week") if self.anonymous else f"{start_date} to {end_date}",
            "Visits with a scan": str(len(self.timeline.visits)),
            "Injections": str(len(self.timeline.injections) or "none on record"),
        }
        return build_fields(values, (20, 15, 28, 19, 18), width)

    def _build_table(self, width: float, max_height: float) -> list[Block]:
        """Return the visit table, newest first, without the oldest rows if they exceed ``max_height``."""
        header, *rows = build_text_table(self._table_rows, width)
        if get_total_height([header, *rows]) <= max_height:
            return [header, *rows]
        row_count = max(int((max_height - header.height - SMALL.height) // rows[0].height), 0)
        omitted = format_count(len(rows) - row_count, "earlier visit")
        return [header, *rows[:row_count], SMALL.build_line(f"Plotted, but not listed: {omitted}.")]

    def _list_notes(self) -> list[str]:
        notes = trend_summary.list_trend_notes(self.timeline, self._figure)
        start_date, _ = self._figure.date_range
        corrections = [
            f"{trends.format_trend_date(visit_date, start_date, self.anonymous)} ({format_grader_name(grading.grader)})"
            for visit_date, entry in reversed(self.timeline.visits.items())
            if (grading := entry.view.edited_grading)
        ]
        if len(corrections) > _MAX_LISTED_COUNT:
            corrections[_MAX_LISTED_COUNT:] = [f"{len(corrections) - _MAX_LISTED_COUNT} more"]
        return [*notes, f"Corrected manually: {format_list(corrections)}."] if corrections else notes

    def _format_known_mnv(self) -> str:
        if not (entry := self.timeline.find_neovascular_grade()):
            return ""
        return KNOWN_MNV if self.anonymous or not entry.scan_date else f"{KNOWN_MNV} (scan of {entry.scan_date})"

    def _format_other_identities(self) -> str:
        """Return a message if joined scans have other names or IDs than the one that the report is filed under."""
        if self._identity.is_withheld:
            return ""
        patients = (entry.scan.patient for entry in self.timeline.entries if entry.scan.patient != self.scan.patient)
        others = deduplicate(isolate_bidi(join_text(other.name, other.id, separator=", ") or "") for other in patients)
        return f"Includes scans on record as: {'; '.join(others[:_MAX_LISTED_COUNT])}." if others else ""


def create_trend_report(reports: Sequence[ScanReport], records: RecordService) -> TrendReport:
    """Return the trend of the eye in ``reports[0]``, from the record and from ``reports``, which need not be on it."""
    anchor = reports[0]
    views = {view.scan.id: view for view in records.load_patient_views(anchor.data.scan.id)}
    views |= {report.data.scan.id: report.data.view for report in reports}
    treatments = records.list_treatments(anchor.data.scan.id)
    timelines = build_timelines(sorted(views.values(), key=_get_acquisition_time), treatments)
    timeline = _select_timeline(timelines, anchor.data.scan.eye)
    return TrendReport(timeline, anchor.data.scan, anchor.data.volume, anchor.paper, anchor.data.anonymous)


def load_trend_report(scan_id: str, eye: Laterality | None, records: RecordService) -> TrendReport:
    """Return the trend of ``eye`` of the patient of the stored scan ``scan_id``. No scan file is read."""
    views = records.load_patient_views(scan_id)
    timeline = _select_timeline(build_timelines(views, records.list_treatments(scan_id)), eye)
    return TrendReport(timeline, next(view.scan for view in views if view.scan.id == scan_id))


def _select_timeline(timelines: Sequence[Timeline], eye: Laterality | None) -> Timeline:
    if eye is None:
        raise UbixError("A trend needs the scan's eye, which is unknown. Enter it in the scan's details.")
    timeline = next(timeline for timeline in timelines if timeline.eye == eye)
    if not (timeline.visits or timeline.treatments):
        raise UbixError("A trend needs a scan date, and this eye has none. Enter it in the scan's details.")
    return timeline


def _get_acquisition_time(view: ScanView) -> tuple[date, time]:
    return view.scan.acquired or date.min, view.scan.acquired_time or time.min
