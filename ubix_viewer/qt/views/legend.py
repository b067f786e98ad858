"""The legend of the figure's lines and hatching."""

from PySide6.QtCore import QLineF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QWidget

from ubix_viewer.painting import theme
from ubix_viewer.session import ViewerSession

_LINES = {
    "Threshold": (theme.THEME["warning"], Qt.PenStyle.DashLine),
    "Before UBIX": (theme.THEME["text"], Qt.PenStyle.DotLine),
    "After": (theme.THEME["text"], Qt.PenStyle.SolidLine),
}
_EXCLUDED, _OTHER_DISEASE = "Excluded", "Other disease"


class FigureLegend(QWidget):
    def __init__(self, session: ViewerSession) -> None:
        super().__init__()
        self._scan_state = session.scan_state
        self._scan_state.changed.connect(self._request_repaint)
        self.setFixedHeight(16)
        self.setFont(theme.get_font(11))
        self.setAccessibleName("Legend")

    def get_labels(self) -> list[str]:
        if not (analysis := self._scan_state.analysis):
            return []
        has_other_disease = analysis.triage.other_disease_mask.any()
        return [*_LINES, _EXCLUDED, *([_OTHER_DISEASE] if has_other_disease else [])]

    def _request_repaint(self) -> None:
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        x = 4
        with QPainter(self) as painter:
            for name in self.get_labels():
                if line := _LINES.get(name):
                    painter.setPen(QPen(QColor(line[0]), 1.5, line[1]))
                    painter.drawLine(QLineF(x, 8, x + 16, 8))
                elif name == _EXCLUDED:
                    theme.draw_hatching(painter, QRectF(x, 3, 16, 10), QColor(theme.THEME["text"]), 5, 1)
                else:
                    painter.fillRect(QRectF(x, 3, 16, 10), theme.get_other_disease_colour())
                painter.setPen(QColor(theme.THEME["muted"]))
                painter.drawText(x + 21, 12, name)
                x += 34 + self.fontMetrics().horizontalAdvance(name)
