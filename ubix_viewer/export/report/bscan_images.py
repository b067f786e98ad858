"""Blocks for B-scans, framed on the retina, with their captions and legend."""

import math

import numpy as np
from PySide6.QtCore import QLineF, QPointF, QRectF, QSize, QSizeF, Qt
from PySide6.QtGui import QColor, QImage, QPainter, QPen, QTransform

from ubix_engine import Analysis, Volume
from ubix_engine.anatomy.layers import Boundary, Fluid
from ubix_viewer.export.report.layout import Block, fit_rect
from ubix_viewer.export.report.report_data import ReportData
from ubix_viewer.export.report.typography import CAPTION, SMALL, TextStyle
from ubix_viewer.painting import bscan_overlays, theme
from ubix_viewer.presentation import bscan_labels, scan_metadata
from ubix_viewer.presentation.bscan_labels import SelectedBScan
from ubix_viewer.presentation.cropping import get_retina_mask, get_retina_rows

_PIXELS_PER_UNIT = 2.5  # 240 dpi
_MIN_STRETCH_FRACTION = 0.6  # of the usual axial stretch; a B-scan that needs less is narrowed instead
_OVERLAY_STYLE = TextStyle(9, bold=True, colour="#ffffff")
_LINE_SCALE = 0.75
_SOLID, _DOTTED = Qt.PenStyle.SolidLine, Qt.PenStyle.DotLine


def is_printable(data: ReportData, index: int) -> bool:
    """Return whether B-scan ``index`` may be printed. If the identity is withheld, it needs a retina to crop to."""
    if not data.identity.is_withheld:
        return True
    return data.may_print_bscans and _find_retina_rows(data.analysis, index) is not None


def build_bscan(data: ReportData, index: int, height: float, stretch: float = 0, show_layers: bool = True) -> Block:
    """Return B-scan ``index`` with its calipers, and with its boundaries and lesions if ``show_layers``.

    If the identity is withheld, only the retina is drawn, without any text; an unprintable B-scan is omitted.
    """
    if not is_printable(data, index):
        return SMALL.build_line("Image omitted: it may contain text.")
    analysis, volume = data.analysis, data.volume

    def draw(painter: QPainter, area: QRectF) -> None:
        pixels = volume.pixels[index]
        if data.identity.is_withheld:
            pixels = np.where(get_retina_mask(analysis.anatomy, index) & ~data.text_mask, pixels, np.uint8(0))
        rows, box = _fit_rows(analysis, index, area)
        draw_image(painter, box, theme.create_image(pixels[rows.start : rows.stop], data.grey_limits))
        x_scale, y_scale = box.width() / pixels.shape[1], box.height() / len(rows)
        transform = QTransform(x_scale, 0, 0, y_scale, box.left(), box.top() - rows.start * y_scale)
        painter.setClipRect(box)
        if analysis.exclusion.kept[index]:
            if show_layers and analysis.ubix:
                bscan_overlays.draw_lesions(painter, transform, analysis, index, _LINE_SCALE, measured_fluid_only=True)
                bscan_overlays.draw_boundaries(painter, transform, analysis.anatomy, index, _LINE_SCALE)
            excluded_columns = analysis.exclusion.excluded_columns[index]
            bscan_overlays.draw_artifact_columns(painter, transform, box, excluded_columns, _LINE_SCALE)
        _draw_sides_and_scale(painter, transform, box, volume)
        for caliper in data.view.grading.calipers:
            if caliper.bscan == index:
                line = QLineF(caliper.x0, caliper.y0, caliper.x1, caliper.y1)
                bscan_overlays.draw_caliper(painter, transform, volume, line, 0.7)

    return Block(height, draw, stretch)


def build_caption(data: ReportData, selected: SelectedBScan, width: float, brief: bool = False) -> list[Block]:
    """Return the B-scan's number and role, and unless ``brief`` the model's own result on it."""
    if brief:
        title, subtitle = build_title(data, selected._replace(role=""), width), selected.role
    else:
        model_result = bscan_labels.format_bscan_result(data.model_analysis, selected.bscan)
        title, subtitle = build_title(data, selected, width), f"Model: {model_result}" if model_result else ""
    return [*title, *SMALL.build_paragraph(subtitle, width), Block(2)]


def build_title(data: ReportData, selected: SelectedBScan, width: float) -> list[Block]:
    """Return the B-scan's number and role, as "B-scan 25 / 49. Most fluid"."""
    title = f"B-scan {selected.bscan + 1} / {len(data.volume)}"
    if data.volume.synthetic:
        title += ", synthetic"
    return CAPTION.build_paragraph(f"{title}. {selected.role}" if selected.role else title, width)


def build_overlay_legend() -> Block:
    """Return the legend of the B-scan overlays. It lists the boundaries from the top, so that it works in greyscale."""
    entries = {
        "Lines from the top:": None,
        **{boundary.name: _create_pen(bscan_overlays.BOUNDARY_COLOURS[boundary], 2) for boundary in Boundary},
        "IRF": _create_pen(bscan_overlays.FLUID_COLOURS[Fluid.INTRARETINAL], 6),
        "SRF": _create_pen(bscan_overlays.FLUID_COLOURS[Fluid.SUBRETINAL], 6),
        "PED": _create_pen(bscan_overlays.PED_COLOUR, 6),
        "Atrophy (bracket)": _create_pen(bscan_overlays.ATROPHY_COLOUR, 2),
        "EZ loss (dotted, unvalidated)": _create_pen(bscan_overlays.EZ_LOSS_COLOUR, 2, _DOTTED),
        "Hatched: excluded": None,
    }

    def draw(painter: QPainter, area: QRectF) -> None:
        x = area.left()
        for label, pen in entries.items():
            if pen is not None:
                painter.setPen(pen)
                painter.drawLine(QLineF(x, area.top() + 6.5, x + 10, area.top() + 6.5))
                x += 13
            SMALL.draw_text(painter, x, area.top(), label)
            x += SMALL.measure_width(label) + 9

    return Block(SMALL.height, draw)


def draw_image(painter: QPainter, box: QRectF, image: QImage) -> None:
    """Draw ``image`` in ``box``, resampled here because PDF viewers and printers interpolate differently."""
    painter.drawImage(box, image.scaled(get_raster_size(box), mode=Qt.TransformationMode.SmoothTransformation))


def get_raster_size(box: QRectF) -> QSize:
    """Return the size in pixels of an image that fills ``box`` at the print resolution."""
    return (box.size() * _PIXELS_PER_UNIT).toSize().expandedTo(QSize(1, 1))


def draw_side_labels(painter: QPainter, box: QRectF, volume: Volume) -> None:
    """Draw the directions of a B-scan's edges, such as T and N, in the upper corners of ``box``, if known."""
    for label, x in zip(scan_metadata.get_side_labels(volume) or (), (box.left() + 8, box.right() - 8), strict=False):
        theme.draw_label(painter, QPointF(x, box.top() + 9), label)


def _create_pen(colour: str, width: float, style: Qt.PenStyle = _SOLID) -> QPen:
    return QPen(QColor(colour), width, style, Qt.PenCapStyle.FlatCap)


def _find_retina_rows(analysis: Analysis, index: int) -> range | None:
    """Return the retina's rows; None for an excluded B-scan, whose segmentation is unreliable."""
    return get_retina_rows(analysis.anatomy, index) if analysis.exclusion.kept[index] else None


def _fit_rows(analysis: Analysis, index: int, area: QRectF) -> tuple[range, QRectF]:
    """Return the rows to print and their rectangle: the whole retina, and as many more rows as fill ``area``."""
    _, row_count, column_count = analysis.volume.pixels.shape
    retina_rows = _find_retina_rows(analysis, index) or range(row_count)
    width_in_rows = column_count * scan_metadata.get_pixel_aspect(analysis.volume)
    available_count = math.floor(width_in_rows * area.height() / area.width())
    if available_count < len(retina_rows):
        height_in_rows = max(available_count, _MIN_STRETCH_FRACTION * len(retina_rows))
        return retina_rows, fit_rect(QSizeF(width_in_rows, height_in_rows), area)
    printed_count = min(available_count, row_count)
    first_row = min(max(0, retina_rows.start - (printed_count - len(retina_rows)) // 2), row_count - printed_count)
    return range(first_row, first_row + printed_count), fit_rect(QSizeF(width_in_rows, printed_count), area)


def _draw_sides_and_scale(painter: QPainter, transform: QTransform, box: QRectF, volume: Volume) -> None:
    """Draw the side labels and scale bars on dark backgrounds, as some scanners pad B-scans with white."""
    _OVERLAY_STYLE.apply(painter)
    draw_side_labels(painter, box, volume)
    if scan_metadata.has_bscan_scale(volume):
        label_width = _OVERLAY_STYLE.measure_width(scan_metadata.format_length(volume, 200))
        painter.fillRect(QRectF(box.left(), box.bottom() - 22, label_width + 18, 22), QColor(0, 0, 0, 130))
        bscan_overlays.draw_scale_bars(painter, transform, volume, box.bottomLeft() + QPointF(6, -6), box.height() / 3)
