"""Page one of a scan's report, which is signed and filed."""

from dataclasses import dataclass
from itertools import batched

from PySide6.QtCore import QSizeF

from ubix_viewer.export.report import bscan_images, en_face, measurement_blocks, result_blocks
from ubix_viewer.export.report.layout import (
    GUTTER,
    MUTED_COLOUR,
    TEXT_COLOUR,
    Block,
    LayoutColumn,
    build_breakable_row,
    build_row,
    build_rule,
    get_total_height,
    split_width,
    stack_blocks,
)
from ubix_viewer.export.report.page_elements import append_signature, build_fields, build_signature
from ubix_viewer.export.report.report_data import ReportData
from ubix_viewer.export.report.typography import BODY, HEADING, SMALL, TextStyle
from ubix_viewer.presentation import scan_metadata
from ubix_viewer.presentation.bscan_labels import SelectedBScan
from ubix_viewer.presentation.bscan_selection import select_main_bscans

_MAX_BSCAN_COUNT = 2
_MIN_BSCAN_HEIGHT, _MAX_BSCAN_HEIGHT = 118, 250
_MAX_NOTE_LINES = 5
_HISTORY_LABEL_WIDTH = 56
_HISTORY_STYLE, _HISTORY_LABEL_STYLE = TextStyle(10), TextStyle(10, colour=MUTED_COLOUR)


@dataclass(frozen=True)
class SummaryPage:
    """Page one's blocks, and what they include, so that the detail pages can print the rest."""

    blocks: list[Block]
    printed_bscans: list[int]
    measurements: measurement_blocks.MeasurementSection
    has_note: bool
    has_all_reasons: bool


def build_summary_page(letterhead: list[Block], data: ReportData, page: QSizeF) -> SummaryPage:
    """Return page one. If no B-scan fits, the note, most reasons for review and the minor measurements are deferred."""
    summary = _lay_out_page(letterhead, data, page, compact=False)
    if summary.printed_bscans or not _select_bscans(data):
        return summary
    return _lay_out_page(letterhead, data, page, compact=True)


def _lay_out_page(letterhead: list[Block], data: ReportData, page: QSizeF, compact: bool) -> SummaryPage:
    width = page.width()
    note_lines = BODY.build_paragraph(data.get_note(data.conclusion), width)
    has_note = len(note_lines) <= (1 if compact else _MAX_NOTE_LINES)
    if not has_note:
        note_lines = BODY.build_paragraph("The note is printed in full on the following pages.", width)
    section = measurement_blocks.build_measurement_section(data, width, compact)
    blocks = [
        *letterhead,
        *_build_scan_fields(data, width),
        build_rule(6, TEXT_COLOUR),
        *_build_history(data, width),
        *_build_results(data, width, compact),
        *_build_note(data, note_lines, width),
        build_rule(6),
        *section.blocks,
        build_rule(5),
    ]
    legend = bscan_images.build_overlay_legend()
    free_height = page.height() - get_total_height([*blocks, legend, build_signature(width)])
    printed_bscans = []
    for selected in _select_bscans(data):
        row = _build_bscan_row(data, selected, width)
        if row.height <= free_height:
            free_height -= row.height
            blocks.append(row)
            printed_bscans.append(selected.bscan)
    if printed_bscans and data.analysis.ubix:
        blocks.append(legend)
    return SummaryPage(append_signature(blocks, page), printed_bscans, section, has_note, has_all_reasons=not compact)


def _select_bscans(data: ReportData) -> list[SelectedBScan]:
    main = select_main_bscans(data.analysis, data.view.grading)
    return [selected for selected in main if bscan_images.is_printable(data, selected.bscan)][:_MAX_BSCAN_COUNT]


def _build_scan_fields(data: ReportData, width: float) -> list[Block]:
    values = {
        "ID": data.identity.id,
        "Born": data.identity.born,
        "Scanned": data.scan_time,
        "Scanner": data.volume.scanner or scan_metadata.UNKNOWN,
        "Scan": scan_metadata.format_scan_size(data.volume),
    }
    return build_fields(values, (14, 11, 16, 29, 30), width)


def _build_history(data: ReportData, width: float) -> list[Block]:
    """Return "Known MNV" and the eye's history; no blocks for an eye that has neither."""
    blocks = HEADING.build_paragraph(data.known_mnv, width)
    for lines in batched(data.history_lines, 2, strict=False):
        text_width = split_width(width, *[1] * len(lines))[0] - _HISTORY_LABEL_WIDTH - GUTTER
        columns: list[LayoutColumn] = []
        for line in lines:
            columns.append((_HISTORY_LABEL_WIDTH, [_HISTORY_LABEL_STYLE.build_line(line.label)]))
            columns.append((text_width, _HISTORY_STYLE.build_paragraph(line.text, text_width)))
        blocks += build_breakable_row(*columns)
    return [*blocks, build_rule(5)] if blocks else []


def _build_results(data: ReportData, width: float, compact: bool) -> list[Block]:
    if data.conclusion.grade:
        column_width = split_width(width, 1, 1)[0]
        conclusion = result_blocks.build_conclusion(data, column_width)
        blocks = [
            build_row((column_width, conclusion), (column_width, result_blocks.build_model_result(data, column_width)))
        ]
    else:
        blocks = result_blocks.build_model_result(data, width, is_primary=True)
    if warnings := result_blocks.build_warnings(data, width, "on the following pages" if compact else ""):
        blocks += [Block(4), *warnings]
    return [*blocks, *result_blocks.build_corrections(data, width)]


def _build_note(data: ReportData, note_lines: list[Block], width: float) -> list[Block]:
    if not note_lines:
        return []
    return [Block(4), *SMALL.build_paragraph(f"Note by {data.format_signature(data.conclusion)}", width), *note_lines]


def _build_bscan_row(data: ReportData, selected: SelectedBScan, width: float) -> Block:
    stretch = _MAX_BSCAN_HEIGHT - _MIN_BSCAN_HEIGHT
    bscan = bscan_images.build_bscan(data, selected.bscan, _MIN_BSCAN_HEIGHT, stretch)
    if not (locator_title := en_face.get_locator_title(data)):
        return stack_blocks(*bscan_images.build_caption(data, selected, width), bscan, Block(5))
    bscan_width, locator_width = split_width(width, 79, 21)
    caption = bscan_images.build_caption(data, selected, bscan_width)
    locator = en_face.build_locator(data, selected.bscan, _MIN_BSCAN_HEIGHT, stretch)
    return stack_blocks(
        build_row((bscan_width, caption), (locator_width, [Block(14), SMALL.build_line(locator_title)])),
        build_row((bscan_width, [bscan]), (locator_width, [locator])),
        Block(5),
    )
