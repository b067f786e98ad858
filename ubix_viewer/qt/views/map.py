"""A thickness or lesion map under the ETDRS grid, whose centre can be dragged."""

import numpy as np
from PySide6.QtCore import QLineF, QPointF, Qt
from PySide6.QtGui import QColor, QMouseEvent, QPainter

from ubix_engine import Analysis, Volume
from ubix_engine.anatomy.maps import MapKind
from ubix_viewer.painting import maps, theme
from ubix_viewer.presentation import figure_data, measurements
from ubix_viewer.presentation.grading_labels import HIDDEN
from ubix_viewer.qt.views.colour_bar import ColourScale
from ubix_viewer.qt.views.en_face import EnFaceView
from ubix_viewer.session import ViewerSession

_GRAB_RADIUS = 12  # widget pixels around the grid's centre
_MIN_DRAG_DISTANCE = 4  # widget pixels; a shorter drag is a click, which only selects the B-scan


class MapView(EnFaceView):
    """Shows the map that ``display.map`` selects. A masked grader sees only the fovea that they have placed."""

    def __init__(self, session: ViewerSession) -> None:
        super().__init__(session, "Map")
        self._editor = session.editor
        self._press_position: QPointF | None = None
        self._drag_position: QPointF | None = None

    def get_colour_scale(self) -> ColourScale | None:
        if not (analysis := self._get_mappable_analysis()):
            return None
        ramp, low, high = measurements.get_map_legend(analysis.survey.map(self._display.map))
        return maps.RAMPS[ramp], low, high

    def get_cache_key(self) -> tuple[object, ...]:
        display, scan_state = self._display, self._scan_state
        masked_key = (scan_state.fovea_position,) if scan_state.is_masked else None
        return *super().get_cache_key(), display.map, display.grid, self._drag_position, masked_key

    def draw_background(self, painter: QPainter, volume: Volume) -> None:
        self.draw_slab(painter, volume)
        painter.fillRect(self.get_image_rect(volume), QColor(0, 0, 0, 120))
        if analysis := self._get_mappable_analysis():
            self._draw_map(painter, analysis)
        elif self._scan_state.is_masked:
            self._draw_notice(painter, volume, HIDDEN)
            if centre := self._drag_position or self._get_grid_centre():
                self.draw_grid(painter, volume, centre, [])
        elif self._scan_state.analysis:
            self._draw_notice(painter, volume, "No map for this scan")

    def draw_cursor(self, painter: QPainter, volume: Volume) -> None:
        self.draw_cursor_ends(painter, volume)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if event.button() == Qt.MouseButton.LeftButton and self._is_on_centre(event.position()):
            self._press_position = event.position()
        super().mousePressEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        position, press_position = event.position(), self._press_position
        if press_position and (self._drag_position or QLineF(press_position, position).length() > _MIN_DRAG_DISTANCE):
            self._drag_position = position
        is_over_handle = press_position or self._is_on_centre(position)
        self.setCursor(Qt.CursorShape.SizeAllCursor if is_over_handle else Qt.CursorShape.ArrowCursor)
        super().mouseMoveEvent(event)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        drag_position, self._drag_position, self._press_position = self._drag_position, None, None
        if drag_position and (volume := self._scan_state.volume):
            self._editor.place_fovea(*self.get_layout(volume).from_point(drag_position))
        self.update()

    def _draw_map(self, painter: QPainter, analysis: Analysis) -> None:
        volume, en_face_map = analysis.volume, analysis.survey.map(self._display.map)
        layout, is_thickness = self.get_layout(volume), en_face_map.kind is MapKind.THICKNESS
        layout.draw_image(painter, maps.colourize_map(en_face_map))
        if not self._display.overlays:
            return
        excluded_mask = figure_data.get_exclusion_mask(analysis)
        if is_thickness:  # a narrow gap is interpolated on this map only
            excluded_mask = excluded_mask & np.isnan(en_face_map.values)
        layout.draw_hatched_mask(painter, excluded_mask, gap=12, line_scale=0.6)
        if centre := self._drag_position or self._get_grid_centre():
            has_labels = is_thickness and not self._drag_position
            labels = measurements.get_thickness_labels(analysis.measurements, volume) if has_labels else []
            self.draw_grid(painter, volume, centre, labels)
        elif not analysis.measurements.fovea.located:
            self._draw_notice(painter, volume, "Fovea not found")
        maps.draw_compass(painter, layout.box, volume, poles=False)  # the grid covers the poles

    def _draw_notice(self, painter: QPainter, volume: Volume, text: str) -> None:
        area = self.get_image_rect(volume)
        painter.setFont(theme.get_font(12))
        theme.draw_label(painter, QPointF(area.center().x(), area.top() + 16), text, theme.THEME["text"])

    def _get_mappable_analysis(self) -> Analysis | None:
        """Only a gradable raster has maps."""
        analysis = self._scan_state.analysis
        return analysis if analysis and analysis.ubix and analysis.survey.is_raster else None

    def _get_grid_centre(self) -> QPointF | None:
        volume, position = self._scan_state.volume, self._scan_state.fovea_position
        has_grid = self._scan_state.is_masked or self._get_mappable_analysis()
        if not (volume and position and has_grid and self._display.grid and self._display.overlays):
            return None
        return self.get_layout(volume).to_point(*position)

    def _is_on_centre(self, position: QPointF) -> bool:
        return (centre := self._get_grid_centre()) is not None and QLineF(centre, position).length() <= _GRAB_RADIUS
