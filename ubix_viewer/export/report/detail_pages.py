"""The pages after the first: the UBIX figure, probabilities, lesion maps, gradings and further B-scans."""

from collections.abc import Iterator, Sequence
from itertools import batched

from ubix_engine.staging.messages import format_probability
from ubix_engine.staging.pooling import Prediction
from ubix_viewer.export.report import bscan_images, en_face, measurement_blocks, result_blocks
from ubix_viewer.export.report.layout import Block, build_row, split_width, stack_blocks
from ubix_viewer.export.report.measurement_blocks import MeasurementSection
from ubix_viewer.export.report.page_elements import build_bullets, build_heading
from ubix_viewer.export.report.report_data import ReportData
from ubix_viewer.export.report.summary_page import SummaryPage
from ubix_viewer.export.report.tables import build_table
from ubix_viewer.export.report.typography import BODY, BOLD, CAPTION, SMALL
from ubix_viewer.export.report.ubix_figure import build_figure
from ubix_viewer.presentation import bscan_selection, grading_labels, measurements, scan_metadata
from ubix_viewer.presentation.bscan_labels import SelectedBScan

_GALLERY_ASPECT = 0.55
_PROBABILITY_CELL_WIDTH = 78


def build_detail_pages(data: ReportData, summary: SummaryPage, width: float) -> Iterator[Block]:
    """Yield the blocks of everything that ``summary`` does not include."""
    analysis = data.analysis
    if not summary.has_all_reasons:
        yield from _add_heading("Reasons for review", build_bullets(result_blocks.list_review_reasons(data), width))
    figure_title = "Uncertainty and stage by B-scan"
    if data.is_corrected:
        figure_title += ", after the corrections"
    yield from _add_heading(figure_title, build_figure(data, width))
    yield from _build_method(data, width)
    yield from _add_heading(
        "Further measurements and maps", _build_further_measurements(data, summary.measurements, width)
    )
    yield from _add_heading("Gradings", _build_gradings(data, summary, width))
    additional = bscan_selection.select_additional_bscans(analysis, data.view.grading)
    unprinted = [selected for selected in additional if selected.bscan not in summary.printed_bscans]
    galleries = (
        ("Further B-scans", unprinted, 2, True),
        ("Other disease suspected", bscan_selection.select_other_disease_bscans(analysis), 3, False),
        ("Exclusions", bscan_selection.select_excluded_bscans(analysis), 4, False),
    )
    for title, bscans, column_count, show_layers in galleries:
        yield from _add_heading(title, _build_gallery(data, bscans, column_count, width, show_layers))


def _add_heading(title: str, blocks: Sequence[Block]) -> list[Block]:
    return [build_heading(title, blocks[0]), *blocks[1:]] if blocks else []


def _build_method(data: ReportData, width: float) -> list[Block]:
    table_width, text_width = split_width(width, 56, 44)
    text_blocks = [
        CAPTION.build_line("Exclusion"),
        *BODY.build_paragraph(f"{data.analysis.summary}.", text_width),
        Block(5),
        CAPTION.build_line("Spacing"),
        *BODY.build_paragraph(scan_metadata.format_spacing(data.volume), text_width),
    ]
    return [
        Block(8),
        build_row((table_width, _build_probabilities(data, table_width)), (text_width, text_blocks)),
        Block(5),
        *SMALL.build_paragraph(" ".join([f"Source: {data.source_name}.", *data.notes]), width),
    ]


def _build_probabilities(data: ReportData, width: float) -> list[Block]:
    """Return the model's own probabilities with and without exclusion, and those after any corrections."""
    model_analysis = data.model_analysis
    predictions: dict[str, Prediction] = {}
    if model_analysis.ubix:
        predictions |= {"With exclusion": model_analysis.ubix, "Without (MIL)": model_analysis.mil}
    if data.is_corrected and data.analysis.ubix:
        predictions["Corrected"] = data.analysis.ubix
    if not predictions:
        return BODY.build_paragraph("The scan is not gradable, so the model gives no probabilities.", width)
    label_width = width - len(predictions) * _PROBABILITY_CELL_WIDTH
    rows = [
        (
            BODY.elide(stage, label_width),
            *(format_probability(prediction.probabilities[index]) for prediction in predictions.values()),
        )
        for index, stage in enumerate(model_analysis.stages)
    ]
    return build_table(("Probability", *predictions), rows, [_PROBABILITY_CELL_WIDTH] * len(predictions))


def _build_further_measurements(data: ReportData, printed: MeasurementSection, width: float) -> list[Block]:
    """Return the tables and lesion maps that page one lacks, in rows of two tables or four maps."""
    if not data.analysis.ubix:
        return []
    cell_width, cells = split_width(width, 1, 1)[0], []
    selected = measurements.select_quantities(data.analysis)
    if remaining := [quantity for quantity in selected if quantity not in printed.quantities]:
        cells.append(measurement_blocks.build_quantity_table(data, remaining))
    if not printed.has_vendor_table and (vendor_table := measurement_blocks.build_vendor_table(data, cell_width)):
        cells.append(vendor_table)
    map_size = split_width(cell_width, 1, 1)[0]
    kinds = [kind for kind in measurements.select_lesion_maps(data.analysis) if kind not in printed.maps]
    for cell_kinds in batched(kinds, 2, strict=False):
        cells.append([build_row(*((map_size, en_face.build_scan_map(data, kind, map_size)) for kind in cell_kinds))])
    return [
        stack_blocks(build_row(*((cell_width, cell) for cell in row_cells)), Block(6))
        for row_cells in batched(cells, 2, strict=False)
    ]


def _build_gradings(data: ReportData, summary: SummaryPage, width: float) -> list[Block]:
    blocks: list[Block] = []
    for grading in data.other_gradings if summary.has_note else (data.conclusion, *data.other_gradings):
        blocks += BOLD.build_paragraph(grading_labels.format_grade(grading, include_date=not data.anonymous), width)
        for text in (grading_labels.format_grader_findings(grading.findings), grading.caution, data.get_note(grading)):
            blocks += BODY.build_paragraph(text, width)
        blocks.append(Block(6))
    return blocks


def _build_gallery(
    data: ReportData, bscans: Sequence[SelectedBScan], column_count: int, width: float, show_layers: bool
) -> list[Block]:
    """Return a block for each row of ``column_count`` B-scans with their captions."""
    cell_width, rows = split_width(width, *[1] * column_count)[0], []
    for row_bscans in batched(bscans, column_count, strict=False):
        captions, images = [], []
        for selected in row_bscans:
            captions.append((cell_width, bscan_images.build_caption(data, selected, cell_width, brief=not show_layers)))
            image = bscan_images.build_bscan(data, selected.bscan, _GALLERY_ASPECT * cell_width, 0, show_layers)
            images.append((cell_width, [image]))
        rows.append(stack_blocks(build_row(*captions), build_row(*images), Block(8)))
    return rows
