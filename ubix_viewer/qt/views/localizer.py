"""The localizer image, with the line of each B-scan."""

from functools import partial

import numpy as np
from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent, QPen, QTransform

from ubix_engine import Volume
from ubix_engine.scan.volume import Localizer
from ubix_viewer.painting import maps, theme
from ubix_viewer.qt.views.background_cache import BackgroundCache
from ubix_viewer.qt.widgets import VolumeView
from ubix_viewer.session import ViewerSession

_ALIGN = Qt.AlignmentFlag


class LocalizerView(VolumeView):
    """A click or a drag selects the nearest B-scan."""

    def __init__(self, session: ViewerSession) -> None:
        super().__init__("Localizer", session.cursor.step_up)
        self._scan_state, self._cursor, self._display = session.scan_state, session.cursor, session.display
        self._background = BackgroundCache(self)
        self.setMinimumSize(110, 110)
        self.repaint_on(
            self._scan_state.changed, self._display.changed, self._cursor.moved, self._cursor.column_changed
        )

    def get_transform(self, localizer: Localizer) -> QTransform:
        """Return the transform from the pixels of ``localizer`` to widget pixels."""
        height, width = localizer.pixels.shape[:2]
        scale = min(self.width() / width, self.height() / height)
        return QTransform(scale, 0, 0, scale, (self.width() - scale * width) / 2, (self.height() - scale * height) / 2)

    def paintEvent(self, event: QPaintEvent) -> None:
        if not (volume := self._scan_state.volume):
            return
        with QPainter(self) as painter:
            if not (localizer := volume.localizer):
                painter.setPen(QColor(theme.THEME["muted"]))
                painter.drawText(
                    self.rect(), _ALIGN.AlignCenter | Qt.TextFlag.TextWordWrap, "No localizer in this file"
                )
                return
            analysis, overlays = self._scan_state.analysis, self._display.overlays
            draw, excluded = partial(self._draw_background, volume, localizer), analysis and analysis.excluded.tobytes()
            painter.drawPixmap(0, 0, self._background.get_pixmap(draw, volume, excluded, overlays))
            if overlays:
                self._draw_cursor(painter, localizer, volume.pixels.shape[2])

    def _get_image_rect(self, localizer: Localizer) -> QRectF:
        height, width = localizer.pixels.shape[:2]
        return self.get_transform(localizer).mapRect(QRectF(0, 0, width, height))

    def _draw_background(self, volume: Volume, localizer: Localizer, painter: QPainter) -> None:
        area = self._get_image_rect(localizer)
        size = (area.size() * self.devicePixelRatio()).toSize()
        painter.drawImage(
            area, theme.create_image(localizer.pixels).scaled(size, mode=Qt.TransformationMode.SmoothTransformation)
        )
        if not self._display.overlays:
            return
        painter.setClipRect(area)
        theme.draw_scan_lines(painter, localizer, self.get_transform(localizer), self._scan_state.analysis, None)
        maps.draw_compass(painter, area, volume)
        if caption := "Synthetic" if volume.synthetic else "Approximate" if localizer.approximate else "":
            half = painter.fontMetrics().horizontalAdvance(caption) / 2
            theme.draw_label(painter, area.topLeft() + QPointF(half + 4, 9), caption)

    def _draw_cursor(self, painter: QPainter, localizer: Localizer, column_count: int) -> None:
        if localizer.lines is None or not np.isfinite(ends := localizer.lines[self._cursor.index]).all():
            return
        line = self.get_transform(localizer).map(QLineF(*ends.ravel().tolist()))
        painter.setClipRect(self._get_image_rect(localizer))
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(QPen(QColor(theme.CURSOR), 2))
        painter.drawLine(line)
        if self._cursor.column is not None:
            painter.drawEllipse(line.pointAt(self._cursor.column / column_count), 4, 4)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        localizer = self._scan_state.volume.localizer if self._scan_state.volume else None
        if localizer and (lines := localizer.lines) is not None:
            point = self.get_transform(localizer).inverted()[0].map(event.position())
            (x, y), (dx, dy) = (np.array([point.x(), point.y()]) - lines[:, 0]).T, (lines[:, 1] - lines[:, 0]).T
            distances = np.abs(x * dy - y * dx) / np.maximum(np.hypot(dx, dy), 1e-6)
            self._cursor.go_to_bscan(int(np.nan_to_num(distances, nan=np.inf).argmin()))

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        self.mousePressEvent(event)
