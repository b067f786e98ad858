"""Plot overlays that are drawn in device pixels, so that the plot's scale does not distort them."""

from typing import Any

import pyqtgraph as pg
from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QGuiApplication, QPainter

from ubix_viewer.painting import theme


class ExclusionBands(pg.UIGraphicsItem):  # type: ignore[misc]
    """Tinted or ``hatched`` bands over ranges of B-scans, in a view box whose y axis is the B-scan number."""

    def __init__(self, hatched: bool) -> None:
        super().__init__()
        self._hatched = hatched
        self.runs: list[range] = []

    def set_runs(self, runs: list[range]) -> None:
        self.runs = runs
        self.update()

    def paint(self, painter: QPainter, *_: Any) -> None:
        view, transform = self.boundingRect(), painter.transform()
        painter.resetTransform()
        for run in self.runs:
            area = transform.mapRect(QRectF(view.left(), run.start + 0.5, view.width(), len(run)))
            painter.fillRect(area, QColor(0, 0, 0, 110) if self._hatched else QColor(255, 255, 255, 24))
            if self._hatched:
                theme.draw_hatching(painter, area, QColor(255, 255, 255, 170), 9, 1)


def create_pen(colour: QColor | str, width: float = 1, style: Qt.PenStyle = Qt.PenStyle.SolidLine) -> Any:
    """Return a pyqtgraph pen whose ``width`` is in logical pixels. pyqtgraph itself uses device pixels."""
    return pg.mkPen(colour, width=width * QGuiApplication.primaryScreen().devicePixelRatio(), style=style)
