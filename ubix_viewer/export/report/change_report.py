"""The one-page report on the change in an eye between two visits."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from PySide6.QtCore import QSizeF

from ubix_engine.anatomy.maps import MapKind
from ubix_viewer.export.report import en_face, side_by_side
from ubix_viewer.export.report.document import ReportDocument
from ubix_viewer.export.report.layout import Block, build_row, build_rule, split_width, stack_blocks
from ubix_viewer.export.report.metadata import ReportMetadata
from ubix_viewer.export.report.page_elements import build_bullets
from ubix_viewer.export.report.report_data import ReportData
from ubix_viewer.export.report.result_blocks import get_measurement_title
from ubix_viewer.export.report.tables import build_table
from ubix_viewer.export.report.typography import BODY, BOLD, CAPTION, SMALL
from ubix_viewer.painting.change_map import CHANGE_COLORMAP, render_change_map
from ubix_viewer.presentation import change, change_cautions, measurements, scan_metadata
from ubix_viewer.presentation.bscan_labels import SelectedBScan
from ubix_viewer.records.database import RecordError
from ubix_viewer.services.eye_history import EyeHistory, load_eye_history
from ubix_viewer.services.follow_up import FollowUp
from ubix_viewer.services.record_service import RecordService


@dataclass(frozen=True, eq=False)
class ChangeReport(ReportDocument):
    """Filed under the later visit. ``eye_histories`` are those of the earlier and the later scan, for "Known MNV"."""

    follow_up: FollowUp
    paper: str = "a4"
    anonymous: bool = False
    eye_histories: tuple[EyeHistory | None, EyeHistory | None] = (None, None)

    title = "OCT report on the change between two visits"
    file_prefix = "UBIX change"

    @cached_property
    def scans(self) -> list[ReportData]:
        """The earlier and the later scan."""
        visits = zip(self.follow_up.visits, self.eye_histories, strict=True)
        return [ReportData(visit.analysis, visit.view, self.anonymous, eye_history) for visit, eye_history in visits]

    def build_metadata(self) -> ReportMetadata:
        return ReportMetadata.from_scans(self.scans, self.scans[1], change_cautions.list_cautions(self.follow_up))

    def build_sections(self, page: QSizeF) -> Iterable[Iterable[Block]]:
        scans, width, eye_labels = self.scans, page.width(), self.metadata.eye_labels
        titles = ["Earlier", "Later"]
        if len(eye_labels) > 1:
            titles = [
                f"{title}: {scan_metadata.format_eye(data.volume)}" for title, data in zip(titles, scans, strict=True)
            ]
        header = [
            *side_by_side.build_header(self.title, self.metadata, eye_labels[0] if len(eye_labels) == 1 else "", width),
            *side_by_side.build_scan_columns(scans, titles, width),
        ]
        role = "Matching position" if self.follow_up.comparison.transform else ""
        bscans = [
            SelectedBScan(index, "Excluded" if data.analysis.excluded[index] else role)
            for data, index in zip(scans, change.find_foveal_bscans(self.follow_up), strict=True)
        ]
        figures = [self._build_change_table(width), build_rule(5), self._build_maps(width)]
        return [side_by_side.fit_on_one_page(header, scans, figures, bscans, page)]

    def _build_change_table(self, width: float) -> Block:
        follow_up = self.follow_up
        table_width, text_width = split_width(width, 68, 32)
        titles = (get_measurement_title(*self.scans), *change.get_column_headings(follow_up), "Change")
        table = build_table(titles, change.build_change_rows(follow_up), (92, 92, 142), bold_first=True)
        registration_style = BODY if follow_up.comparison.transform else BOLD
        text = [
            *BODY.build_paragraph(change.describe_interval(follow_up), text_width),
            *registration_style.build_paragraph(change.describe_registration(follow_up), text_width),
            *BOLD.build_paragraph(change.describe_atrophy_growth(follow_up), text_width),
            *build_bullets(change_cautions.list_cautions(follow_up), text_width, BOLD),
        ]
        note = SMALL.build_paragraph(change.get_table_note(follow_up), width)
        return stack_blocks(build_row((table_width, table), (text_width, text)), Block(2), *note)

    def _build_maps(self, width: float) -> Block:
        """Return each visit's thickness, its change, and the change in the first lesion that either visit has."""
        size = split_width(width, 1, 1, 1, 1)[0]
        present_kinds = {kind for data in self.scans for kind in measurements.select_lesion_maps(data.analysis)}
        lesion_kinds = [kind for kind in measurements.LESION_MAPS if kind in present_kinds]
        change_maps = (self._build_change_map(kind, size) for kind in (MapKind.THICKNESS, *lesion_kinds[:1]))
        return build_row(*((size, column) for column in (*self._build_thickness_maps(size), *change_maps)))

    def _build_thickness_maps(self, size: float) -> list[list[Block]]:
        """Return both thickness maps with the table's values: over the overlap if registered, else each scan's own."""
        follow_up, titles = self.follow_up, ("Thickness, earlier", "Thickness, later")
        if not (shared_maps := follow_up.comparison.get_shared_maps(MapKind.THICKNESS)):
            scans = zip(self.scans, titles, strict=True)
            return [en_face.build_scan_map(data, MapKind.THICKNESS, size, title) for data, title in scans]
        columns = []
        for visit, shared_map, title in zip(follow_up.visits, shared_maps, titles, strict=True):
            fovea, labels = change.build_visit_grid_labels(follow_up, visit)
            columns.append(en_face.build_titled_map(self.scans[1], shared_map, title, fovea, size, labels))
        return columns

    def _build_change_map(self, kind: MapKind, size: float) -> list[Block]:
        comparison = self.follow_up.comparison
        if not (comparison.shared and (change_map := comparison.compute_change_map(kind))):
            return []
        labels = change.build_grid_labels(self.follow_up) if kind is MapKind.THICKNESS else []
        return [
            CAPTION.build_line(f"{measurements.get_map_title(kind)}, change"),
            en_face.build_map(self.scans[1], render_change_map(change_map), comparison.shared[1].fovea, size, labels),
            en_face.build_colour_bar(CHANGE_COLORMAP, *change.get_colorbar_labels(change_map)),
        ]


def create_change_report(
    follow_up: FollowUp, records: RecordService, paper: str = "a4", anonymous: bool = False
) -> ChangeReport:
    """Return the report on ``follow_up``. Raises MaskedError if either visit is masked from the current grader."""
    for visit in follow_up.visits:
        records.require_unmasked(visit.history)
    with suppress(RecordError):
        earlier_history, later_history = (load_eye_history(records, visit.view.scan) for visit in follow_up.visits)
        return ChangeReport(follow_up, paper, anonymous, (earlier_history, later_history))
    return ChangeReport(follow_up, paper, anonymous)
