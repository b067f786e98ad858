"""The trend charts of one eye on the patient page."""

from datetime import date

from PySide6.QtCore import QRectF, Signal
from PySide6.QtGui import QMouseEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from ubix_viewer.painting.trend import draw_trend_figure, get_time_axis
from ubix_viewer.painting.trend_style import SCREEN_STYLE
from ubix_viewer.presentation.trends import TrendFigure

_MIN_CHART_HEIGHT = 60
_AXIS_AND_INJECTIONS_HEIGHT = 54


class TrendView(QWidget):
    """``date_clicked`` carries the date of the plotted visit nearest to a click."""

    date_clicked = Signal(date)

    def __init__(self, name: str) -> None:
        super().__init__()
        self.figure: TrendFigure | None = None
        self.selected_date: date | None = None
        self.setAccessibleName(name)

    def set_figure(self, figure: TrendFigure | None) -> None:
        self.figure = figure
        charts = figure.charts if figure else ()
        self.setMinimumSize(320, _AXIS_AND_INJECTIONS_HEIGHT + _MIN_CHART_HEIGHT * len(charts))
        self.setAccessibleDescription(
            "; ".join(
                f"{series.label or chart.title}: {series.points[-1].text} {series.points[-1].change_text}".strip()
                for chart in charts
                for series in chart.series
                if series.points
            )
        )
        self.update()

    def select_date(self, selected_date: date | None) -> None:
        self.selected_date = selected_date
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        if self.figure:
            with QPainter(self) as painter:
                draw_trend_figure(painter, QRectF(self.rect()), self.figure, SCREEN_STYLE, self.selected_date)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if self.figure:
            axis = get_time_axis(QRectF(self.rect()), self.figure, SCREEN_STYLE)
            if dates := list(filter(axis.contains, self.figure.visit_dates)):
                self.date_clicked.emit(min(dates, key=lambda day: abs(axis.get_x(day) - event.position().x())))
