"""The UBIX figure: uncertainty, logits, stage and the en face image, aligned on one B-scan axis.

The curves differ in dash pattern as well as in colour, for greyscale printing.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPen, QPolygonF, QTransform

from ubix_engine import Analysis
from ubix_engine.arrays import Floats
from ubix_engine.scan.numbering import find_runs
from ubix_viewer.export.report.bscan_images import draw_image, draw_side_labels
from ubix_viewer.export.report.layout import BACKGROUND_COLOUR, MUTED_COLOUR, RULE_COLOUR, TEXT_COLOUR, Block
from ubix_viewer.export.report.report_data import ReportData
from ubix_viewer.export.report.typography import CAPTION, CENTRE, RIGHT, SMALL
from ubix_viewer.painting import maps, theme
from ubix_viewer.presentation import figure_data, scan_metadata

_DASH_STYLES = (Qt.PenStyle.DotLine, Qt.PenStyle.DashLine, Qt.PenStyle.DashDotLine, Qt.PenStyle.DashDotDotLine)
_THRESHOLD_PEN = QPen(QColor(TEXT_COLOUR), 0.9, Qt.PenStyle.DashLine)
_MIL_LOGIT_PEN = QPen(QColor(RULE_COLOUR), 0.5)
_FIGURE_HEIGHT, _LEGEND_ROW_HEIGHT = 280, 14
_AXIS_WIDTH, _STAGE_PANEL_WIDTH, _PANEL_GAP = 34, 56, 8


class _LegendEntry(NamedTuple):
    """A label with a line (``pen``), a swatch (``colour``) or both. With neither, its symbol is hatching."""

    label: str
    pen: QPen | None = None
    colour: QColor | None = None

    @property
    def symbol_width(self) -> float:
        if self.colour:
            return 34 if self.pen else 12
        return 22

    @property
    def width(self) -> float:
        return self.symbol_width + SMALL.measure_width(self.label) + 12


def build_figure(data: ReportData, width: float) -> list[Block]:
    """Return the figure, followed by the rows of its legend."""
    legend_rows = _wrap_legend(_list_legend_entries(data.analysis), width - _AXIS_WIDTH)
    return [
        Block(_FIGURE_HEIGHT, lambda painter, area: _FigurePainter(painter, area, data).draw()),
        *(Block(_LEGEND_ROW_HEIGHT, partial(_draw_legend_row, entries)) for entries in legend_rows),
    ]


class _FigurePainter:
    def __init__(self, painter: QPainter, area: QRectF, data: ReportData) -> None:
        self._painter, self._data, self._analysis = painter, data, data.analysis
        self._area = area.adjusted(_AXIS_WIDTH, 18, 0, -18)
        self._is_first_at_bottom = data.analysis.survey.geometry.side_directions["first"] == (0, 1)

    def draw(self) -> None:
        area, painter, analysis = self._area, self._painter, self._analysis
        for number in figure_data.get_bscan_ticks(len(analysis.volume)):
            SMALL.draw_text(painter, area.left() - 4, self._get_y(number - 1) - SMALL.height / 2, str(number), RIGHT)
        SMALL.draw_text(painter, area.left() - _AXIS_WIDTH, area.top() - 16, "B-scan")
        image_width = min(area.height(), 0.42 * area.width())
        plot_width = (area.width() - image_width - _STAGE_PANEL_WIDTH - 3 * _PANEL_GAP) / 2
        panels = (
            (analysis.settings.measure.label, plot_width, self._draw_uncertainty),
            ("Stage logits", plot_width, self._draw_logits),
            ("Stage", _STAGE_PANEL_WIDTH, self._draw_stages),
            (figure_data.format_en_face_title(analysis.volume), image_width, self._draw_en_face),
        )
        left = area.left()
        for title, width, draw_panel in panels:
            box = QRectF(left, area.top(), width, area.height())
            CAPTION.draw_text(painter, box.center().x(), box.top() - 17, title, CENTRE)
            draw_panel(box)
            painter.setPen(QPen(QColor(RULE_COLOUR), 0.6))
            painter.setBrush(Qt.BrushStyle.NoBrush)
            painter.drawRect(box)
            left += width + _PANEL_GAP

    def _get_y(self, index: float) -> float:
        """Return the y of the centre of B-scan ``index``."""
        fraction = (index + 0.5) / len(self._analysis.volume)
        return self._area.top() + self._area.height() * (1 - fraction if self._is_first_at_bottom else fraction)

    def _get_band(self, box: QRectF, run: range) -> QRectF:
        """Return the part of ``box`` that the B-scans in ``run`` occupy."""
        start_y, stop_y = self._get_y(run.start - 0.5), self._get_y(run.stop - 0.5)
        return QRectF(QPointF(box.left(), start_y), QPointF(box.right(), stop_y)).normalized()

    def _draw_axes(self, box: QRectF, limits: tuple[float, float]) -> None:
        for run in find_runs(self._analysis.excluded):
            self._painter.fillRect(self._get_band(box, run), QColor(BACKGROUND_COLOUR))
        for value, label in figure_data.get_value_ticks(*limits):
            SMALL.draw_text(self._painter, _get_x(box, limits, value), box.bottom() + 2, label, CENTRE)

    def _draw_curve(self, box: QRectF, limits: tuple[float, float], values: Floats, pen: QPen) -> None:
        self._painter.setPen(pen)
        for run in find_runs(np.isfinite(values)):
            points = [QPointF(_get_x(box, limits, values[index]), self._get_y(index)) for index in run]
            self._painter.drawPolyline(QPolygonF(points))
        self._painter.setPen(Qt.PenStyle.NoPen)
        self._painter.setBrush(pen.color())
        for value, number in figure_data.find_isolated_points(values):
            self._painter.drawEllipse(QPointF(_get_x(box, limits, value), self._get_y(number - 1)), 1.6, 1.6)

    def _draw_uncertainty(self, box: QRectF) -> None:
        limits = figure_data.get_uncertainty_range(self._analysis)
        self._draw_axes(box, limits)
        self._draw_curve(box, limits, figure_data.get_uncertainty_curve(self._analysis), QPen(QColor(TEXT_COLOUR), 1.1))
        x = _get_x(box, limits, self._analysis.exclusion.threshold)
        self._painter.setPen(_THRESHOLD_PEN)
        self._painter.drawLine(QLineF(x, box.top(), x, box.bottom()))

    def _draw_logits(self, box: QRectF) -> None:
        mil_logits, ubix_logits = figure_data.get_logit_curves(self._analysis)
        limits = figure_data.get_logit_range(mil_logits, ubix_logits)
        self._draw_axes(box, limits)
        for stage, pen in enumerate(_create_stage_pens(len(self._analysis.stages))):
            self._draw_curve(box, limits, mil_logits[:, stage], _MIL_LOGIT_PEN)
            self._draw_curve(box, limits, ubix_logits[:, stage], pen)

    def _draw_stages(self, box: QRectF) -> None:
        painter, analysis = self._painter, self._analysis
        mil_box, ubix_box = box.adjusted(0, 0, -box.width() / 2 - 1, 0), box.adjusted(box.width() / 2 + 1, 0, 0, 0)
        mil_stages, ubix_stages = figure_data.get_bscan_stages(analysis).T
        for label, column, stages in (("MIL", mil_box, mil_stages), ("UBIX", ubix_box, ubix_stages)):
            SMALL.draw_text(painter, column.center().x(), box.bottom() + 2, label, CENTRE)
            for stage, colour in enumerate(theme.get_stage_colours(len(analysis.stages), paper=True)):
                for run in find_runs(stages == stage):
                    painter.fillRect(self._get_band(column, run), colour)
            for run in find_runs(analysis.triage.other_disease_mask & (stages >= 0)):
                painter.fillRect(self._get_band(column, run), theme.get_other_disease_colour(paper=True))
        for run in find_runs(analysis.excluded):
            theme.draw_hatching(painter, self._get_band(ubix_box, run), QColor(TEXT_COLOUR), 4, 0.6)

    def _draw_en_face(self, box: QRectF) -> None:
        """Draw one row per B-scan, whatever the raster's direction, so that the rows align with the plots."""
        painter, volume = self._painter, self._data.volume
        if len(volume) == 1:
            return
        image = theme.create_image(self._data.en_face)
        draw_image(painter, box, image.flipped() if self._is_first_at_bottom else image)
        x_scale, y_scale = box.width() / image.width(), self._get_y(1) - self._get_y(0)
        transform = QTransform(x_scale, 0, 0, y_scale, box.left(), self._get_y(-0.5))
        maps.draw_hatched_mask(painter, transform, figure_data.get_exclusion_mask(self._analysis), 5, 0.5)
        SMALL.apply(painter)
        draw_side_labels(painter, box, volume)
        if end_labels := scan_metadata.get_end_labels(volume):
            theme.draw_label(painter, QPointF(box.center().x(), box.top() + 9), end_labels[self._is_first_at_bottom])


def _get_x(box: QRectF, limits: tuple[float, float], value: float) -> float:
    return float(np.interp(value, limits, (box.left(), box.right())))


def _create_stage_pens(stage_count: int) -> list[QPen]:
    """Return a pen for each stage; the last is solid. Light colours are darkened to be visible on white."""
    styles = [*(_DASH_STYLES[stage % len(_DASH_STYLES)] for stage in range(stage_count - 1)), Qt.PenStyle.SolidLine]
    return [
        QPen(colour.darker(max(100, colour.lightness())), 1.1, style)
        for colour, style in zip(theme.get_stage_colours(stage_count, paper=True), styles, strict=True)
    ]


def _list_legend_entries(analysis: Analysis) -> list[_LegendEntry]:
    stage_count = len(analysis.stages)
    pens, colours = _create_stage_pens(stage_count), theme.get_stage_colours(stage_count, paper=True)
    entries = list(map(_LegendEntry, analysis.stages, pens, colours, strict=True))
    if analysis.triage.other_disease_mask.any():
        entries.append(_LegendEntry("Other disease suspected", colour=theme.get_other_disease_colour(paper=True)))
    entries += [_LegendEntry("Threshold", _THRESHOLD_PEN), _LegendEntry("Logits before UBIX", _MIL_LOGIT_PEN)]
    return [*entries, _LegendEntry("Excluded")]


def _wrap_legend(entries: list[_LegendEntry], width: float) -> Iterator[list[_LegendEntry]]:
    row: list[_LegendEntry] = []
    for entry in entries:
        if row and sum(placed.width for placed in row) + entry.width > width:
            yield row
            row = []
        row.append(entry)
    yield row


def _draw_legend_row(entries: list[_LegendEntry], painter: QPainter, area: QRectF) -> None:
    x, top = area.left() + _AXIS_WIDTH, area.top()
    for entry in entries:
        label_x = x + entry.symbol_width
        if entry.colour:
            painter.fillRect(QRectF(x, top + 2, 9, 9), entry.colour)
        if entry.pen:
            painter.setPen(entry.pen)
            painter.drawLine(QLineF(label_x - 22, top + 6.5, label_x - 4, top + 6.5))
        if not (entry.pen or entry.colour):
            theme.draw_hatching(painter, QRectF(x, top + 2, 18, 9), QColor(MUTED_COLOUR), 4, 0.6)
        SMALL.draw_text(painter, label_x, top, entry.label)
        x += entry.width
