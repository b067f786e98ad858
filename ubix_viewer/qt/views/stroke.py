"""A mouse drag on a B-scan with the caliper or a correction tool."""

from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPen, QPolygonF, QTransform

from ubix_engine import Volume
from ubix_engine.anatomy.edits import AtrophyEdit, BoundaryEdit, Edit, FluidEdit, Points
from ubix_viewer.painting import bscan_overlays, theme
from ubix_viewer.records.gradings import Caliper
from ubix_viewer.session import ViewerSession
from ubix_viewer.session.tools import Tool, create_edit

_GRAB_RADIUS = 8  # widget pixels around a caliper's end
_MIN_DRAG_DISTANCE = 4  # widget pixels; a shorter drag is a click
_FILL_ALPHA = 70


def get_caliper_line(caliper: Caliper) -> QLineF:
    return QLineF(caliper.x0, caliper.y0, caliper.x1, caliper.y1)


def draw_edit(painter: QPainter, transform: QTransform, edit: Edit) -> None:
    """Draw ``edit`` as the grader drew it, without the model's output. ``transform`` maps B-scan pixels."""
    painter.save()
    match edit:
        case BoundaryEdit():
            painter.setPen(QPen(QColor(bscan_overlays.BOUNDARY_COLOURS[edit.boundary]), 2))
            painter.drawPolyline(transform.map(_create_polygon(edit.points)))
        case FluidEdit(fluid=None):
            painter.setPen(QPen(QColor(theme.CURSOR), 1.5, Qt.PenStyle.DashLine))
            painter.drawPolygon(transform.map(_create_polygon(edit.outline)))
        case FluidEdit(fluid=fluid) if fluid:
            painter.setPen(QPen(QColor(bscan_overlays.FLUID_COLOURS[fluid]), 1.5))
            painter.setBrush(_create_fill_colour(bscan_overlays.FLUID_COLOURS[fluid]))
            painter.drawPolygon(transform.map(_create_polygon(edit.outline)))
        case AtrophyEdit():
            span = transform.mapRect(QRectF(edit.start, 0, edit.stop - edit.start, 1))
            colour = _create_fill_colour(bscan_overlays.ATROPHY_COLOUR if edit.present else theme.CURSOR)
            painter.fillRect(QRectF(span.left(), 0, span.width(), painter.window().height()), colour)
    painter.restore()


class Stroke:
    """Collects the points of one drag on B-scan ``index``. ``transform`` maps B-scan pixels to the widget.

    ``edited_caliper`` is the caliper whose end is dragged, if the drag began on one.
    """

    def __init__(
        self, session: ViewerSession, volume: Volume, index: int, transform: QTransform, press_position: QPointF
    ) -> None:
        self._editor, self._tool = session.editor, session.display.tool
        self._volume, self.index = volume, index
        self._press_position, self._is_drag = press_position, False
        self._points = [self._map_to_bscan(transform, press_position)]
        self.edited_caliper: Caliper | None = None
        calipers = session.scan_state.grading.calipers if self._tool is Tool.CALIPER else ()
        for caliper in calipers:
            line = get_caliper_line(caliper)
            for moving_end, fixed_end in ((line.p1(), line.p2()), (line.p2(), line.p1())):
                is_grabbed = QLineF(transform.map(moving_end), press_position).length() <= _GRAB_RADIUS
                if is_grabbed and caliper.bscan == index:
                    self.edited_caliper, self._points = caliper, [fixed_end, moving_end]

    def add_point(self, transform: QTransform, position: QPointF) -> None:
        self._is_drag |= QLineF(self._press_position, position).length() > _MIN_DRAG_DISTANCE
        self._points.append(self._map_to_bscan(transform, position))

    def commit_stroke(self) -> None:
        """Save the caliper or the edit, unless the drag was only a click."""
        if not self._is_drag:
            return
        points = self._get_rounded_points()
        if self._tool is Tool.CALIPER:
            self._editor.add_caliper(Caliper(self.index, *points[0], *points[-1]), self.edited_caliper)
        else:
            self._editor.add_edit(create_edit(self._tool, self.index, points))

    def draw_stroke(self, painter: QPainter, transform: QTransform) -> None:
        if self._tool is Tool.CALIPER:
            bscan_overlays.draw_caliper(painter, transform, self._volume, QLineF(self._points[0], self._points[-1]))
        else:
            draw_edit(painter, transform, create_edit(self._tool, self.index, self._get_rounded_points()))

    def _get_rounded_points(self) -> Points:
        return tuple((round(point.x(), 1), round(point.y(), 1)) for point in self._points)

    def _map_to_bscan(self, transform: QTransform, position: QPointF) -> QPointF:
        point = transform.inverted()[0].map(position)
        _, row_count, column_count = self._volume.pixels.shape
        return QPointF(min(max(point.x(), 0), column_count), min(max(point.y(), 0), row_count))


def _create_polygon(points: Points) -> QPolygonF:
    return QPolygonF([QPointF(column, row) for column, row in points])


def _create_fill_colour(name: str) -> QColor:
    colour = QColor(name)
    colour.setAlpha(_FILL_ALPHA)
    return colour
