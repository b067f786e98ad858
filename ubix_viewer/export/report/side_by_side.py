"""Blocks for a page that shows two scans side by side."""

from collections.abc import Sequence

from PySide6.QtCore import QSizeF

from ubix_viewer.export.report import bscan_images, result_blocks
from ubix_viewer.export.report.layout import (
    TEXT_COLOUR,
    Block,
    build_breakable_row,
    build_row,
    build_rule,
    get_total_height,
    split_width,
    stack_blocks,
)
from ubix_viewer.export.report.metadata import ReportMetadata
from ubix_viewer.export.report.page_elements import append_signature, build_fields, build_letterhead
from ubix_viewer.export.report.report_data import ReportData
from ubix_viewer.export.report.typography import BODY, BOLD, HEADING, SMALL
from ubix_viewer.presentation import scan_metadata
from ubix_viewer.presentation.bscan_labels import SelectedBScan
from ubix_viewer.presentation.formatting import SEPARATOR, isolate_bidi

_MIN_BSCAN_HEIGHT, _MAX_BSCAN_HEIGHT = 70, 200


def build_header(title: str, metadata: ReportMetadata, eye_label: str, width: float) -> list[Block]:
    """Return the letterhead, with the ID and birth date that the report is filed under."""
    fields = build_fields({"ID": metadata.identity.id, "Born": metadata.identity.born}, (1, 3), width)
    return [*build_letterhead(title, metadata, eye_label, width), *fields, build_rule(6, TEXT_COLOUR)]


def build_scan_columns(scans: Sequence[ReportData], titles: Sequence[str], width: float) -> list[Block]:
    """Return a column for each of ``scans``: its date and scanner, the clinician's conclusion and the model's result.

    If the scans have different names, IDs or birth dates, as after a join, each column states its own.
    """
    column_width = split_width(width, 1, 1)[0]
    same_identity = len({(data.identity.footer_names, data.identity.born) for data in scans}) == 1

    def build_scan_column(data: ReportData, title: str) -> list[Block]:
        names = () if same_identity else map(isolate_bidi, data.identity.footer_names)
        scanner = isolate_bidi(data.volume.scanner or "Scanner unknown")
        return [
            HEADING.build_line(title),
            *BODY.build_paragraph(SEPARATOR.join([*names, f"Scanned {data.scan_time}"]), column_width),
            *SMALL.build_paragraph(f"{scanner}{SEPARATOR}{scan_metadata.format_scan_size(data.volume)}", column_width),
            *BOLD.build_paragraph(data.known_mnv, column_width),
        ]

    blocks = build_breakable_row(
        *((column_width, build_scan_column(data, title)) for data, title in zip(scans, titles, strict=True))
    )
    if any(data.conclusion.grade for data in scans):
        conclusions = (result_blocks.build_conclusion(data, column_width, HEADING) for data in scans)
        blocks += [Block(6), build_row(*((column_width, column) for column in conclusions))]
    results = (
        [*result_blocks.build_model_result(data, column_width), *result_blocks.build_corrections(data, column_width)]
        for data in scans
    )
    return [*blocks, Block(6), build_row(*((column_width, column) for column in results))]


def fit_on_one_page(
    header: Sequence[Block],
    scans: Sequence[ReportData],
    figures: Sequence[Block],
    bscans: Sequence[SelectedBScan],
    page: QSizeF,
) -> list[Block]:
    """Return ``header``, each scan's warnings, ``figures``, a B-scan of each scan, and the signature.

    If these exceed ``page``, the warnings are shortened; if they still do, the B-scans are omitted.
    """
    column_width, elsewhere = split_width(page.width(), 1, 1)[0], "in this scan's own report"
    bscan_blocks = [build_rule(5), _build_bscans(scans, bscans, column_width)]
    for overflow_location, last_blocks in (("", bscan_blocks), (elsewhere, bscan_blocks), (elsewhere, [])):
        warnings = build_breakable_row(
            *((column_width, result_blocks.build_warnings(data, column_width, overflow_location)) for data in scans)
        )
        blocks = append_signature([*header, Block(4), *warnings, build_rule(6), *figures, *last_blocks], page)
        if get_total_height(blocks) <= page.height():
            break
    return blocks


def _build_bscans(scans: Sequence[ReportData], bscans: Sequence[SelectedBScan], column_width: float) -> Block:
    stretch, captions, images = _MAX_BSCAN_HEIGHT - _MIN_BSCAN_HEIGHT, [], []
    for data, selected in zip(scans, bscans, strict=True):
        captions.append((column_width, bscan_images.build_title(data, selected, column_width)))
        images.append((column_width, [bscan_images.build_bscan(data, selected.bscan, _MIN_BSCAN_HEIGHT, stretch)]))
    return stack_blocks(build_row(*captions), build_row(*images), Block(4), bscan_images.build_overlay_legend())
