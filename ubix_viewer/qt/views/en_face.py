"""The en face view, drawn in the localizer's orientation with the excluded regions hatched."""

from collections.abc import Sequence
from functools import partial

from PySide6.QtCore import QEvent, QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QImage, QMouseEvent, QPainter, QPaintEvent, QPen

from ubix_engine import Volume
from ubix_engine.anatomy.geometry import ScanGeometry
from ubix_viewer.painting import maps, theme
from ubix_viewer.painting.en_face_layout import EnFaceLayout, get_field_size
from ubix_viewer.presentation import figure_data
from ubix_viewer.presentation.measurements import GridLabel
from ubix_viewer.qt.views.background_cache import BackgroundCache
from ubix_viewer.qt.widgets import VolumeView
from ubix_viewer.session import ViewerSession

_TICK_LENGTH, _POINTER_LENGTH = 9, 10


def get_aspect_ratio(geometry: ScanGeometry) -> float:
    """Return the width of the scanned area on the fundus divided by its height."""
    size = get_field_size(geometry)
    return size.width() / size.height()


class EnFaceView(VolumeView):
    """Keeps the scanned area's aspect ratio. With ``fills_height``, horizontal B-scans align with adjacent plots.

    Subclasses override :meth:`draw_background`, :meth:`get_cache_key` and :meth:`draw_cursor`. Every ``volume``
    parameter is the session's open volume.
    """

    def __init__(self, session: ViewerSession, name: str = "En face image") -> None:
        super().__init__(name, session.cursor.step_up)
        self._scan_state, self._cursor, self._display = session.scan_state, session.cursor, session.display
        self.fills_height = False
        self._background = BackgroundCache(self)
        self.setMinimumSize(100, 100)
        self.setMouseTracking(True)
        self.repaint_on(
            self._scan_state.changed, self._display.changed, self._cursor.moved, self._cursor.column_changed
        )

    def get_layout(self, volume: Volume) -> EnFaceLayout:
        """Return the mapping between (B-scan, A-scan) indices and widget pixels."""
        images = self._scan_state.images
        geometry = images.geometry if images else ScanGeometry.from_volume(volume)
        aspect = get_aspect_ratio(geometry)
        width = min(self.width(), self.height() * aspect)
        is_stretched = self.fills_height and geometry.side_directions["first"][1] != 0
        box = QRectF(0, 0, width, self.height() if is_stretched else width / aspect)
        box.moveCenter(QRectF(self.rect()).center())
        return EnFaceLayout(geometry, box)

    def get_image_rect(self, volume: Volume) -> QRectF:
        return self.get_layout(volume).box

    def get_cache_key(self) -> tuple[object, ...]:
        """Return the values on which :meth:`draw_background` depends."""
        return self._scan_state.images, self._scan_state.result, self._display.overlays, self._display.slab

    def draw_background(self, painter: QPainter, volume: Volume) -> None:
        """Draw everything that does not depend on the cursor."""
        self.draw_slab(painter, volume)
        if self._display.overlays:
            layout = self.get_layout(volume)
            if analysis := self._scan_state.analysis:
                layout.draw_hatched_mask(painter, figure_data.get_exclusion_mask(analysis))
            maps.draw_compass(painter, layout.box, volume)

    def draw_slab(self, painter: QPainter, volume: Volume) -> None:
        """Draw the selected slab, or the full-depth projection while no analysis is visible."""
        if images := self._scan_state.images:
            slabs = result.slabs if (result := self._scan_state.result) else {}
            self.draw_image(painter, volume, theme.create_image(slabs.get(self._display.slab, images.en_face)))

    def draw_image(self, painter: QPainter, volume: Volume, image: QImage) -> None:
        """Draw ``image``, which has one row per B-scan and one column per A-scan."""
        self.get_layout(volume).draw_image(painter, image)

    def draw_grid(self, painter: QPainter, volume: Volume, centre: QPointF, labels: Sequence[GridLabel]) -> None:
        """Draw the ETDRS grid around ``centre``, or only a marker if the scan's size is unknown."""
        layout = self.get_layout(volume)
        if not layout.geometry.has_known_size:
            self.draw_fovea_marker(painter, centre)
            return
        font_size = round(min(max(layout.millimetre.width() / 3.6, 9), 20))
        painter.setFont(theme.get_font(font_size, bold=True))
        maps.draw_etdrs_grid(painter, centre, layout.millimetre, labels)

    def draw_fovea_marker(self, painter: QPainter, centre: QPointF) -> None:
        painter.setPen(QPen(QColor("white"), 1.5))
        painter.drawEllipse(centre, 5, 5)

    def draw_cursor(self, painter: QPainter, volume: Volume) -> None:
        """Draw the lines of the current and the pinned B-scan."""
        layout, cursor = self.get_layout(volume), self._cursor
        for index, style in ((cursor.pinned, Qt.PenStyle.DashLine), (cursor.index, Qt.PenStyle.SolidLine)):
            if index is not None:
                painter.setPen(QPen(QColor(theme.CURSOR), 1.5, style))
                painter.drawLine(layout.get_bscan_line(index))
        self._draw_pointer(painter, layout)

    def draw_cursor_ends(self, painter: QPainter, volume: Volume) -> None:
        """Draw only the two ends of the current B-scan's line, which would otherwise cross a map's labels."""
        layout = self.get_layout(volume)
        line = layout.get_bscan_line(self._cursor.index)
        painter.setPen(QPen(QColor(theme.CURSOR), 2))
        for tick in (QLineF(line.p1(), line.p2()), QLineF(line.p2(), line.p1())):
            tick.setLength(_TICK_LENGTH)
            painter.drawLine(tick)
        self._draw_pointer(painter, layout)

    def paintEvent(self, event: QPaintEvent) -> None:
        if not (volume := self._scan_state.volume):
            return
        with QPainter(self) as painter:
            if len(volume) == 1:
                painter.setPen(QColor(theme.THEME["muted"]))
                flags = Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap
                painter.drawText(self.rect(), flags, "Single B-scan")
                return
            draw = partial(self._draw_clipped_background, volume)
            painter.drawPixmap(0, 0, self._background.get_pixmap(draw, self.fills_height, *self.get_cache_key()))
            if self._display.overlays:
                self.draw_cursor(painter, volume)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.mouseMoveEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if volume := self._scan_state.volume:
            bscan, column = self.get_layout(volume).from_point(event.position())
            if event.buttons():
                self._cursor.go_to_bscan(round(bscan))
            self._cursor.set_column(column + 0.5)

    def leaveEvent(self, event: QEvent) -> None:
        self._cursor.set_column(None)

    def _draw_pointer(self, painter: QPainter, layout: EnFaceLayout) -> None:
        if (column := self._cursor.column) is not None:
            point = layout.to_point(self._cursor.index, column - 0.5)
            normal = layout.get_bscan_line(self._cursor.index).normalVector().unitVector()
            offset = QPointF(normal.dx(), normal.dy()) * _POINTER_LENGTH / 2
            painter.drawLine(QLineF(point - offset, point + offset))

    def _draw_clipped_background(self, volume: Volume, painter: QPainter) -> None:
        painter.setClipRect(self.get_image_rect(volume))
        self.draw_background(painter, volume)
