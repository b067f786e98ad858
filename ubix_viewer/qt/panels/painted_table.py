"""A small read-only table. It is painted directly, because a grid of labels is slow to lay out."""

from collections.abc import Sequence
from typing import NamedTuple

from PySide6.QtCore import QEvent, QRect, Qt
from PySide6.QtGui import QColor, QFontMetrics, QHelpEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import QToolTip, QWidget

from ubix_viewer.painting import theme
from ubix_viewer.qt.widgets import format_tooltip

_ROW_HEIGHT, _HEADER_GAP, _COLUMN_GAP, _FONT_SIZE = 17, 4, 14, 12
_ALIGN = Qt.AlignmentFlag


class TableRow(NamedTuple):
    """A label followed by right-aligned values. ``is_highlighted`` makes the last value bold, or muted if false."""

    cells: Sequence[str]
    tooltip: str = ""
    is_highlighted: bool | None = None


class PaintedTable(QWidget):
    """Each value column is as wide as its content. The labels take the remaining width, and are elided if needed."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.titles: Sequence[str] = ()
        self.rows: Sequence[TableRow] = []
        self.setAccessibleName(name)

    def set_contents(self, titles: Sequence[str], rows: Sequence[TableRow]) -> None:
        """Replace the contents. A table without ``rows`` is hidden."""
        if rows and (titles, rows) == (self.titles, self.rows):
            return
        self.titles, self.rows = titles, rows
        self.setAccessibleDescription("; ".join(" ".join(row.cells) for row in rows))
        self.setFixedHeight(_ROW_HEIGHT * (len(rows) + 1) + _HEADER_GAP)
        self.setVisible(bool(rows))
        self.update()

    def event(self, event: QEvent) -> bool:
        if isinstance(event, QHelpEvent) and event.type() == QEvent.Type.ToolTip:
            index = (event.pos().y() - _HEADER_GAP) // _ROW_HEIGHT - 1
            tooltip = self.rows[index].tooltip if 0 <= index < len(self.rows) else ""
            QToolTip.showText(event.globalPos(), format_tooltip(tooltip), self)
            return True
        return super().event(event)

    def paintEvent(self, event: QPaintEvent) -> None:
        metrics = QFontMetrics(theme.get_font(_FONT_SIZE, bold=True))
        columns = list(zip(self.titles, *(row.cells for row in self.rows), strict=True))
        widths = [max(map(metrics.horizontalAdvance, column)) + _COLUMN_GAP for column in columns[1:]]
        with QPainter(self) as painter:
            painter.fillRect(0, _ROW_HEIGHT + 1, self.width(), 1, QColor(theme.THEME["line"]))
            self._draw_row(painter, 0, TableRow(self.titles), widths, is_header=True)
            for number, row in enumerate(self.rows, 1):
                self._draw_row(painter, number * _ROW_HEIGHT + _HEADER_GAP, row, widths, is_header=False)

    def _draw_row(self, painter: QPainter, top: int, row: TableRow, widths: list[int], is_header: bool) -> None:
        label, *values = row.cells
        right = self.width()
        for offset, (value, width) in enumerate(zip(reversed(values), reversed(widths), strict=True)):
            is_highlighted = bool(row.is_highlighted) and offset == 0
            painter.setFont(theme.get_font(_FONT_SIZE, bold=is_header or is_highlighted))
            painter.setPen(QColor(theme.THEME["muted" if row.is_highlighted is False and offset == 0 else "text"]))
            painter.drawText(QRect(0, top, right, _ROW_HEIGHT), _ALIGN.AlignVCenter | _ALIGN.AlignRight, value)
            label_width = right - painter.fontMetrics().horizontalAdvance(value) - _COLUMN_GAP // 2
            right -= width
        painter.setFont(theme.get_font(_FONT_SIZE, bold=is_header))
        painter.setPen(QColor(theme.THEME["text" if is_header else "muted"]))
        label = painter.fontMetrics().elidedText(label, Qt.TextElideMode.ElideRight, label_width)
        painter.drawText(QRect(0, top, self.width(), _ROW_HEIGHT), _ALIGN.AlignVCenter, label)
