"""Draws a :class:`TrendFigure` on screen or on paper: a row of injections above charts that share a time axis."""

import math
from dataclasses import dataclass
from datetime import date
from itertools import pairwise

from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPen

from ubix_engine.text import format_count
from ubix_viewer.painting import theme
from ubix_viewer.painting.trend_style import TrendStyle
from ubix_viewer.presentation.measurement_change import ChangeCode
from ubix_viewer.presentation.trends import ACUITY_KEY, TrendChart, TrendFigure, TrendSeries, format_trend_date

_LEFT, _CENTRE, _RIGHT = (
    flag | Qt.AlignmentFlag.AlignVCenter
    for flag in (Qt.AlignmentFlag.AlignLeft, Qt.AlignmentFlag.AlignHCenter, Qt.AlignmentFlag.AlignRight)
)
_CONTINUOUS_CODES = (None, ChangeCode.SIGNIFICANT, ChangeCode.BELOW_LIMIT)


@dataclass(frozen=True)
class TimeAxis:
    """Maps ``date_range`` linearly to the painter's x coordinates from ``left`` to ``right``."""

    date_range: tuple[date, date]
    left: float
    right: float

    def get_x(self, day: date) -> float:
        start, end = self.date_range
        fraction = (day - start).days / (end - start).days if end > start else 0.5
        return self.left + fraction * (self.right - self.left)

    def contains(self, day: date) -> bool:
        return self.date_range[0] <= day <= self.date_range[1]


def get_time_axis(area: QRectF, figure: TrendFigure, style: TrendStyle) -> TimeAxis:
    return TimeAxis(figure.date_range, area.left() + 4.2 * style.font_size, area.right() - style.font_size)


def draw_trend_figure(
    painter: QPainter, area: QRectF, figure: TrendFigure, style: TrendStyle, selected_date: date | None = None
) -> None:
    """Draw ``figure`` in ``area``. Each chart's heading gives the values of ``selected_date``, or else the latest.

    Visits and injections outside ``figure.date_range`` are omitted.
    """
    painter.save()
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    _TrendPainter(painter, area, figure, style, selected_date).draw_figure()
    painter.restore()


def compute_ticks(low: float, high: float, min_span: float) -> list[float]:
    """Return 2 to 4 round, non-negative values that enclose ``low`` and ``high`` and span at least ``min_span``."""
    low = max(low - max(min_span - (high - low), 0) / 2, 0)
    high = max(high, low + min_span)
    min_step = (high - low) / 2
    magnitude = 10 ** math.floor(math.log10(min_step))
    step = next(magnitude * factor for factor in (1, 2, 2.5, 5, 10) if magnitude * factor >= min_step)
    return [round(step * index, 6) for index in range(math.floor(low / step), math.ceil(high / step) + 1)]


class _TrendPainter:
    def __init__(
        self, painter: QPainter, area: QRectF, figure: TrendFigure, style: TrendStyle, selected_date: date | None
    ) -> None:
        self._painter, self._area, self._figure, self._style = painter, area, figure, style
        self._selected_date = selected_date
        self._axis = get_time_axis(area, figure, style)
        self._unit = style.font_size / 12  # all sizes below are in pixels at a font size of 12
        self._line_height = 17 * self._unit
        self._injections = [mark for mark in figure.injections if self._axis.contains(mark.injection_date)]

    def draw_figure(self) -> None:
        area, charts = self._area, self._figure.charts
        top = area.top() + (self._draw_injections() if self._injections else 0)
        chart_height = (area.bottom() - self._line_height - top) / len(charts)
        for index, chart in enumerate(charts):
            self._draw_chart(chart, QRectF(area.left(), top + index * chart_height, area.width(), chart_height))
        self._draw_dates()

    def _draw_injections(self) -> float:
        """Draw a marker for each injection, with the interval between markers, and return the height used."""
        area, style, unit = self._area, self._style, self._unit
        heading = QRectF(area.left(), area.top(), area.width(), self._line_height)
        title_width = self._draw_text(heading, "Injections, intervals in weeks", _LEFT, style.muted_colour, bold=True)
        marks = self._figure.injections
        summary = f"{format_count(len(marks), 'injection')}, last: {marks[-1].drug}"
        self._draw_text(heading.adjusted(title_width + 12 * unit, 0, 0, 0), summary, _RIGHT, style.injection_colour)
        y = heading.bottom() + self._line_height / 2
        self._painter.setPen(Qt.PenStyle.NoPen)
        self._painter.setBrush(QColor(style.injection_colour))
        positions = [self._axis.get_x(mark.injection_date) for mark in self._injections]
        for x in positions:
            corners = (x - 4 * unit, y - 4 * unit), (x + 4 * unit, y - 4 * unit), (x, y + 5 * unit)
            self._painter.drawPolygon([QPointF(*corner) for corner in corners])
        for (left, right), mark in zip(pairwise(positions), self._injections[1:], strict=True):
            gap = QRectF(left + 4 * unit, heading.bottom(), right - left - 8 * unit, self._line_height)
            if self._measure_text(text := str(mark.interval_weeks)) <= gap.width():
                self._draw_text(gap, text, _CENTRE, style.text_colour)
        return 2 * self._line_height + 2 * unit

    def _draw_chart(self, chart: TrendChart, box: QRectF) -> None:
        unit, axis = self._unit, self._axis
        self._draw_heading(chart, QRectF(box.left(), box.top(), box.width(), self._line_height))
        plot = QRectF(
            QPointF(axis.left - 8 * unit, box.top() + self._line_height + 6 * unit),
            QPointF(axis.right + 8 * unit, box.bottom() - 7 * unit),
        )
        points = [point for series in chart.series for point in series.points if axis.contains(point.visit_date)]
        self._draw_date_marks(plot)
        if not points:
            self._draw_text(plot, "No values", _CENTRE, self._style.muted_colour)
            return
        values = [point.value for point in points if point.value is not None] or [0]
        ticks = compute_ticks(0 if chart.starts_at_zero else min(values), max(values), chart.min_span)
        # The labels of inner ticks are dropped where they would overlap.
        has_room = plot.height() >= (len(ticks) - 1) * 13 * unit
        for tick in ticks if has_room else (ticks[0], ticks[-1]):
            y = _get_y(plot, ticks, tick)
            self._painter.setPen(QPen(QColor(self._style.grid_colour), 0.8 * unit))
            self._painter.drawLine(QLineF(plot.left(), y, plot.right(), y))
            label_box = QRectF(box.left(), y - 8 * unit, plot.left() - box.left() - 4 * unit, 16 * unit)
            self._draw_text(label_box, f"{tick:g}", _RIGHT, self._style.muted_colour)
        for index, series in enumerate(chart.series):
            self._draw_series(series, index, plot, ticks)

    def _draw_heading(self, chart: TrendChart, heading: QRectF) -> None:
        """Draw the title, and right-aligned, each series' legend marker, value and change."""
        unit = self._unit
        title_width = self._draw_text(heading, chart.title, _LEFT, self._style.muted_colour, bold=True)
        heading.setLeft(heading.left() + title_width + 10 * unit)
        for index, series in reversed(list(enumerate(chart.series))):
            points = [point for point in series.points if self._selected_date in (None, point.visit_date)]
            if not points:
                continue
            colour = self._style.get_series_colour(series.key)
            if change_text := points[-1].change_text:
                is_significant = points[-1].change_code is ChangeCode.SIGNIFICANT
                change_colour = self._style.text_colour if is_significant else self._style.muted_colour
                width = self._draw_text(heading, change_text, _RIGHT, change_colour)
                heading.setRight(heading.right() - width - 7 * unit)
            width = self._draw_text(heading, f"{series.label} {points[-1].text}".strip(), _RIGHT, colour, bold=True)
            if series.label:
                self._draw_marker(QPointF(heading.right() - width - 7 * unit, heading.center().y()), index, colour)
            heading.setRight(heading.right() - width - 22 * unit)

    def _draw_date_marks(self, plot: QRectF) -> None:
        """Draw the vertical marks of the selected date, the injections and the discontinuities."""
        painter, style, unit, axis = self._painter, self._style, self._unit, self._axis
        if self._selected_date and axis.contains(self._selected_date):
            x = axis.get_x(self._selected_date)
            band = QRectF(x - 7 * unit, plot.top() - 5 * unit, 14 * unit, plot.height() + 10 * unit)
            painter.fillRect(band, QColor(style.selection_colour))
        injection_colour = QColor(style.injection_colour)
        injection_colour.setAlphaF(0.22)
        marks = (
            ([mark.injection_date for mark in self._injections], QPen(injection_colour, unit)),
            (self._figure.discontinuities, QPen(QColor(style.warning_colour), 1.2 * unit, Qt.PenStyle.DashLine)),
        )
        for dates, pen in marks:
            painter.setPen(pen)
            for x in map(axis.get_x, filter(axis.contains, dates)):
                painter.drawLine(QLineF(x, plot.top(), x, plot.bottom()))

    def _draw_series(self, series: TrendSeries, series_index: int, plot: QRectF, ticks: list[float]) -> None:
        """Join only consecutive comparable values, so that a gap or a model change never appears as a slope."""
        painter, unit, colour = self._painter, self._unit, self._style.get_series_colour(series.key)
        points = [point for point in series.points if self._axis.contains(point.visit_date)]
        positions = {
            point.visit_date: QPointF(self._axis.get_x(point.visit_date), _get_y(plot, ticks, point.value))
            for point in points
            if point.value is not None
        }
        painter.setPen(QPen(QColor(colour), 1.5 * unit))
        for earlier, later in pairwise(points):
            if earlier.value is not None and later.value is not None and later.change_code in _CONTINUOUS_CODES:
                painter.drawLine(positions[earlier.visit_date], positions[later.visit_date])
        for point in points:
            x = self._axis.get_x(point.visit_date)
            if point.value is not None:
                self._draw_marker(positions[point.visit_date], series_index, colour, point.is_approximate)
            elif series.key == ACUITY_KEY:
                label_box = QRectF(x - 20 * unit, plot.bottom() - 14 * unit, 40 * unit, 14 * unit)
                self._draw_text(label_box, point.text, _CENTRE, colour)
            else:
                band = QRectF(x - 4 * unit, plot.top(), 8 * unit, plot.height())
                theme.draw_hatching(painter, band, QColor(self._style.muted_colour), 5 * unit, 0.7 * unit)

    def _draw_marker(self, centre: QPointF, series_index: int, colour: str, is_hollow: bool = False) -> None:
        """Draw a circle for a chart's first series, and a diamond for its second, so that they differ in greyscale."""
        self._painter.setPen(QPen(QColor(colour), 1.2 * self._unit))
        self._painter.setBrush(QColor(self._style.background_colour if is_hollow else colour))
        if series_index == 0:
            self._painter.drawEllipse(centre, 2.4 * self._unit, 2.4 * self._unit)
        else:
            offsets = (-1, 0), (0, -1), (1, 0), (0, 1)
            self._painter.drawPolygon([centre + QPointF(*offset) * 3.2 * self._unit for offset in offsets])

    def _draw_dates(self) -> None:
        """Label the ends of the time axis, and each visit between them whose label fits."""
        figure, area = self._figure, self._area
        start, end = figure.date_range
        occupied: list[QRectF] = []
        for day in (end, start, *filter(self._axis.contains, figure.visit_dates)):
            text = format_trend_date(day, start, figure.relative_dates)
            width = self._measure_text(text) + 1
            left = min(self._axis.get_x(day) - width / 2, area.right() - width)
            box = QRectF(left, area.bottom() - self._line_height, width, self._line_height)
            if not any(box.adjusted(-12 * self._unit, 0, 12 * self._unit, 0).intersects(each) for each in occupied):
                occupied.append(box)
                self._draw_text(box, text, _CENTRE, self._style.muted_colour)

    def _measure_text(self, text: str, bold: bool = False) -> float:
        self._painter.setFont(theme.get_font(self._style.font_size, bold))
        return self._painter.fontMetrics().horizontalAdvance(text)

    def _draw_text(self, box: QRectF, text: str, alignment: Qt.AlignmentFlag, colour: str, bold: bool = False) -> float:
        """Draw ``text``, elided to the width of ``box``, and return its width."""
        if (width := self._measure_text(text, bold)) > box.width():
            text = self._painter.fontMetrics().elidedText(text, Qt.TextElideMode.ElideRight, int(box.width()))
        self._painter.setPen(QColor(colour))
        self._painter.drawText(box, alignment, text)
        return min(width, box.width())


def _get_y(plot: QRectF, ticks: list[float], value: float) -> float:
    return plot.bottom() - plot.height() * (value - ticks[0]) / (ticks[-1] - ticks[0])
