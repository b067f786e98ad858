"""One of the three en face maps of a comparison: the earlier visit's, the change, or the later visit's."""

import operator
from enum import Enum, auto

import numpy as np
from PySide6.QtCore import QEvent, QLineF, QPointF, QRectF, QSizeF, Qt
from PySide6.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent, QPen, QPixmap

from ubix_engine.anatomy.geometry import ScanGeometry
from ubix_engine.anatomy.maps import EnFaceMap, MapKind
from ubix_engine.anatomy.measurements import Fovea
from ubix_viewer.painting import maps, theme
from ubix_viewer.painting.change_map import CHANGE_COLORMAP, render_change_map
from ubix_viewer.painting.en_face_layout import EnFaceLayout, get_field_size
from ubix_viewer.presentation import change, grading_labels, measurements
from ubix_viewer.presentation.measurements import GridLabel
from ubix_viewer.qt.follow_up.flicker import FlickerTimer
from ubix_viewer.qt.follow_up.fundus import draw_registered_fundus, get_slab_pixels
from ubix_viewer.qt.views.background_cache import create_pixmap
from ubix_viewer.qt.views.colour_bar import ColourScale
from ubix_viewer.qt.widgets import VolumeView
from ubix_viewer.session import ViewerSession
from ubix_viewer.session.comparison_state import ComparisonState

_CURSOR_TICK_LENGTH = 9


class MapRole(Enum):
    EARLIER = auto()
    CHANGE = auto()
    LATER = auto()


class ComparisonMapView(VolumeView):
    """Shows the map and the ETDRS values from which the change table is computed.

    The maps of registered scans are all in the later scan's geometry, so that one position is one retinal location.
    During the flicker, the change map is replaced by the two fundus images. The owner calls :meth:`update_background`.
    """

    def __init__(self, comparison: ComparisonState, flicker: FlickerTimer, role: MapRole) -> None:
        super().__init__(f"{role.name.capitalize()} map", lambda steps: self._session.cursor.step_up(steps))
        self._comparison, self._flicker, self._role = comparison, flicker, role
        self._background: QPixmap | None = None
        self._inputs: tuple[object, ...] = ()
        self._layout: EnFaceLayout | None = None
        self.setMinimumSize(100, 100)
        self.setMouseTracking(True)
        for session in comparison.sessions:
            self.repaint_on(session.cursor.moved, session.cursor.column_changed)

    def update_background(self) -> bool:
        """Render the map again if its inputs have changed, and return whether they had."""
        comparison, display = self._comparison, self._comparison.display
        scan_states = comparison.earlier.scan_state, comparison.later.scan_state
        inputs = (
            *(each for scan_state in scan_states for each in (scan_state.images, scan_state.result)),
            *(comparison.get_shared_maps(display.map), comparison.registration, comparison.is_masked),
            *(display.map, display.slab, display.grid, display.overlays),
            self._is_flickering and self._flicker.shown_session,
        )
        if self._inputs and all(map(operator.is_, inputs, self._inputs, strict=True)):
            return False
        self._inputs, self._background = inputs, self._render_background()
        self.update()
        return True

    def get_map(self) -> EnFaceMap | None:
        comparison, kind = self._comparison, self._comparison.display.map
        if shared_maps := comparison.get_shared_maps(kind):
            return dict(zip(MapRole, shared_maps, strict=True))[self._role]
        analysis = self._session.scan_state.analysis
        has_own_map = self._role is not MapRole.CHANGE and analysis and analysis.ubix and analysis.survey.is_raster
        return analysis.survey.map(kind) if analysis and has_own_map else None

    def get_grid(self) -> tuple[Fovea, list[GridLabel]] | None:
        """Return the centre of the ETDRS grid, and its thickness labels."""
        follow_up = self._comparison.follow_up
        if follow_up is None:
            if not (analysis := self._session.scan_state.analysis):
                return None
            values = analysis.measurements
            return values.fovea, measurements.get_thickness_labels(values, analysis.volume)
        visit = follow_up.earlier if self._role is MapRole.EARLIER else follow_up.later
        fovea, labels = change.build_visit_grid_labels(follow_up, visit)
        return fovea, change.build_grid_labels(follow_up) if self._role is MapRole.CHANGE else labels

    def get_colour_scale(self) -> ColourScale | None:
        if self._is_flickering or not (en_face_map := self.get_map()):
            return None
        if self._role is MapRole.CHANGE:
            return CHANGE_COLORMAP, *change.get_colorbar_labels(en_face_map)
        ramp, low, high = measurements.get_map_legend(en_face_map)
        return maps.RAMPS[ramp], low, high

    def paintEvent(self, event: QPaintEvent) -> None:
        if self._background is None or self._background.deviceIndependentSize().toSize() != self.size():
            self._background = self._render_background()
        with QPainter(self) as painter:
            painter.drawPixmap(0, 0, self._background)
            if self._layout and self._comparison.display.overlays:
                self._draw_cursor(painter, self._layout)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.mouseMoveEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self._layout:
            bscan, column = self._layout.from_point(event.position())
            if event.buttons():
                self._session.cursor.go_to_bscan(round(bscan))
            self._session.cursor.set_column(column + 0.5)

    def leaveEvent(self, event: QEvent) -> None:
        self._session.cursor.set_column(None)

    @property
    def _session(self) -> ViewerSession:
        """The session in whose geometry the map is drawn."""
        comparison = self._comparison
        is_own_geometry = self._role is MapRole.EARLIER and not comparison.get_shared_maps(comparison.display.map)
        return comparison.earlier if is_own_geometry else comparison.later

    @property
    def _is_flickering(self) -> bool:
        return self._role is MapRole.CHANGE and self._flicker.isActive()

    def _render_background(self) -> QPixmap:
        pixmap = create_pixmap(self.size(), self.devicePixelRatio(), Qt.GlobalColor.transparent)
        self._layout = self._create_layout()
        if self._layout:
            with QPainter(pixmap) as painter:
                painter.setClipRect(self._layout.box)
                painter.fillRect(self._layout.box, Qt.GlobalColor.black)
                self._draw_content(painter, self._layout)
        return pixmap

    def _create_layout(self) -> EnFaceLayout | None:
        volume = self._session.scan_state.volume
        if not volume or len(volume) == 1:
            return None
        geometry = ScanGeometry.from_volume(volume)
        box = QRectF(
            QPointF(), get_field_size(geometry).scaled(QSizeF(self.size()), Qt.AspectRatioMode.KeepAspectRatio)
        )
        box.moveCenter(QRectF(self.rect()).center())
        return EnFaceLayout(geometry, box)

    def _draw_content(self, painter: QPainter, layout: EnFaceLayout) -> None:
        comparison, display = self._comparison, self._comparison.display
        if self._is_flickering and (session := self._flicker.shown_session):
            draw_registered_fundus(painter, layout, comparison, session)
            self._flicker.draw_label(painter, layout.box)
            return
        en_face_map = self.get_map()
        if self._role is not MapRole.CHANGE:
            owner = comparison.earlier if self._role is MapRole.EARLIER else comparison.later
            if owner is not self._session:
                draw_registered_fundus(painter, layout, comparison, owner, allow_localizer=False)
            elif (pixels := get_slab_pixels(owner)) is not None:
                layout.draw_image(painter, theme.create_image(pixels))
        elif not en_face_map:
            painter.setFont(theme.get_font(12))
            painter.setPen(QColor(theme.THEME["muted"]))
            flags = Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap
            painter.drawText(layout.box.adjusted(8, 8, -8, -8), flags, self._explain_missing_change())
        if en_face_map:
            painter.fillRect(layout.box, QColor(0, 0, 0, 120))
            is_change = self._role is MapRole.CHANGE
            layout.draw_image(painter, render_change_map(en_face_map) if is_change else maps.colourize_map(en_face_map))
            if display.overlays:
                layout.draw_hatched_mask(painter, np.isnan(en_face_map.values), gap=12, line_scale=0.6)
                self._draw_grid(painter, layout, has_labels=en_face_map.kind is MapKind.THICKNESS)

    def _draw_grid(self, painter: QPainter, layout: EnFaceLayout, has_labels: bool) -> None:
        volume, grid = self._session.scan_state.volume, self.get_grid()
        if not (volume and grid):
            return
        maps.draw_compass(painter, layout.box, volume, poles=False)
        fovea, labels = grid
        if self._comparison.display.grid and fovea.located and volume.spacing.lateral and volume.spacing.between:
            painter.setFont(theme.get_font(round(min(max(layout.millimetre.width() / 3.2, 9), 20)), bold=True))
            centre = layout.to_point(*fovea.position)
            maps.draw_etdrs_grid(painter, centre, layout.millimetre, labels if has_labels else [])

    def _draw_cursor(self, painter: QPainter, layout: EnFaceLayout) -> None:
        """Mark only the ends of the current B-scan, as a full line would cross the grid's labels."""
        cursor = self._session.cursor
        line = layout.get_bscan_line(cursor.index)
        painter.setPen(QPen(QColor(theme.CURSOR), 2))
        for tick in (QLineF(line), QLineF(line.p2(), line.p1())):
            tick.setLength(_CURSOR_TICK_LENGTH)
            painter.drawLine(tick)
        if cursor.column is not None:
            painter.drawEllipse(layout.to_point(cursor.index, cursor.column - 0.5), 2, 2)

    def _explain_missing_change(self) -> str:
        comparison = self._comparison
        if comparison.transform is None:
            return "Not registered" if comparison.registration or comparison.identity_error else ""
        if not (follow_up := comparison.follow_up):
            return grading_labels.HIDDEN
        return "The axial spacing is unknown" if follow_up.comparison.is_measurable else "A scan is not gradable"
