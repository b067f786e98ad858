"""The interactive B-scan view: zoom, pan, contrast, calipers and corrections."""

import math
from collections.abc import Sequence
from functools import partial

from PySide6.QtCore import QEvent, QPointF, QRectF, QSizeF, Qt, Signal
from PySide6.QtGui import QMouseEvent, QPainter, QPaintEvent, QTransform, QWheelEvent

from ubix_engine import Volume
from ubix_engine.arrays import Pixels
from ubix_viewer.presentation import bscan_labels, scan_metadata
from ubix_viewer.qt.views.background_cache import BackgroundCache
from ubix_viewer.qt.views.bscan_renderer import BScanOverlayRenderer, draw_bscan_pixels
from ubix_viewer.qt.views.stroke import Stroke
from ubix_viewer.qt.views.viewport import BScanViewport
from ubix_viewer.qt.widgets import VolumeView
from ubix_viewer.session import ViewerSession
from ubix_viewer.session.tools import CORRECTION_TOOLS, ERASER_TOOLS, Tool

_CONTRAST_DRAG_PIXELS = 400  # the drag distance that changes the window or the level by the full intensity range


class BScanView(VolumeView):
    """Shows the cursor's B-scan, or the pinned one. The left button uses the tool; the right sets window and level.

    Attributes
    ----------
    viewport_changed
        Emitted with the arguments of :meth:`zoom_and_pan` when the user zooms or pans.
    scale_references
        Other views. This one is drawn at no more than their smallest scale in µm, so that they can be compared.
    """

    viewport_changed = Signal(float, QPointF, QPointF)

    def __init__(self, session: ViewerSession, pinned: bool = False) -> None:
        super().__init__("Pinned B-scan" if pinned else "B-scan", session.cursor.step_up)
        self._session, self._scan_state, self._display = session, session.scan_state, session.display
        self._pinned = pinned
        self.scale_references: Sequence[BScanView] = ()
        self._viewport: BScanViewport | None = None
        self._viewport_key: tuple[object, ...] = ()
        self._stroke: Stroke | None = None
        self._last_position = QPointF()
        self._background = BackgroundCache(self, Qt.GlobalColor.black)
        self.setMinimumSize(200, 100)
        self.setMouseTracking(True)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        for signal in (self._scan_state.opened, self._display.was_reset):
            signal.connect(self._reset_viewport)
        self._scan_state.layers_received.connect(self._on_layers_received)
        self.repaint_on(self._scan_state.changed, self._display.changed)
        self.repaint_on(session.cursor.moved, session.cursor.column_changed)

    @property
    def index(self) -> int | None:
        """The index of the displayed B-scan, or ``None`` if there is none."""
        cursor = self._session.cursor
        return (cursor.pinned if self._pinned else cursor.index) if self._scan_state.volume else None

    def get_transform(self) -> QTransform:
        """Return the transform from B-scan pixels to widget pixels."""
        viewport = self._get_viewport()
        return viewport.get_transform(QSizeF(self.size())) if viewport else QTransform()

    def get_caption(self) -> str:
        """Return the active correction tool's name, or else the model's result for this B-scan."""
        analysis, index, tool = self._scan_state.analysis, self.index, self._display.tool
        if index is None:
            return ""
        if tool in CORRECTION_TOOLS and self._get_active_tool() is tool:
            return f"{tool}. Press Esc to finish."
        if not analysis:
            return ""
        if tool in CORRECTION_TOOLS:
            return "This B-scan is not measured, so it cannot be corrected."
        return bscan_labels.format_bscan_result(analysis, index)

    def zoom_by(self, factor: float, anchor: QPointF | None = None) -> None:
        """Zoom around ``anchor``, by default the widget's centre, and emit ``viewport_changed``."""
        self._apply_user_zoom_and_pan(factor, anchor or QRectF(self.rect()).center(), QPointF())

    def zoom_and_pan(self, factor: float, anchor: QPointF, offset: QPointF) -> None:
        """Zoom by ``factor`` around ``anchor``, then pan by ``offset``. Both are in widget pixels."""
        if viewport := self._get_viewport():
            viewport.zoom_by(factor, anchor, QSizeF(self.size()))
            viewport.pan_by(offset, QSizeF(self.size()))
            self.update()

    def draw_substitute_pixels(self, painter: QPainter, pixels: Pixels, intensity_limits: tuple[float, float]) -> None:
        """Draw ``pixels``, which have the B-scan's shape, with the current zoom and pan."""
        if viewport := self._get_viewport():
            draw_bscan_pixels(viewport, QSizeF(self.size()), pixels, intensity_limits, painter)

    def paintEvent(self, event: QPaintEvent) -> None:
        volume, images, index, size = self._scan_state.volume, self._scan_state.images, self.index, QSizeF(self.size())
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), Qt.GlobalColor.black)
            painter.setRenderHints(QPainter.RenderHint.SmoothPixmapTransform)
            if (viewport := self._get_viewport()) and volume and images and index is not None:
                intensity_limits = self._display.get_intensity_limits(images.intensity_limits)
                transform, stroke = viewport.get_transform(size), self._stroke
                draw_pixels = partial(draw_bscan_pixels, viewport, size, volume.pixels[index], intensity_limits)
                pixmap = self._background.get_pixmap(draw_pixels, images, index, transform, intensity_limits)
                painter.drawPixmap(0, 0, pixmap)
                area = transform.mapRect(viewport.get_visible_rect(size))
                renderer = BScanOverlayRenderer(painter, self._session, volume, index, transform, area)
                dragged_caliper = stroke.edited_caliper if stroke else None
                renderer.draw_overlays(self.get_caption(), dragged_caliper, show_pointer=not self.underMouse())
                if stroke and stroke.index == index:
                    stroke.draw_stroke(painter, transform)
            elif (preview := self._scan_state.preview) is not None:
                aspect = scan_metadata.get_pixel_aspect(Volume(preview[None]))
                viewport = BScanViewport(preview.shape, aspect, [range(len(preview))])
                draw_bscan_pixels(viewport, size, preview, (0, 255), painter)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._last_position, volume, index = event.position(), self._scan_state.volume, self.index
        starts_stroke = event.button() == Qt.MouseButton.LeftButton and self._get_active_tool() is not Tool.PAN
        if starts_stroke and volume and index is not None:
            self._stroke = Stroke(self._session, volume, index, self.get_transform(), event.position())

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        position = event.position()
        offset, self._last_position = position - self._last_position, position
        if self._stroke:
            self._stroke.add_point(self.get_transform(), position)
            self.update()
        elif event.buttons() & Qt.MouseButton.RightButton:
            self._display.adjust_contrast(offset.y() / _CONTRAST_DRAG_PIXELS, offset.x() / _CONTRAST_DRAG_PIXELS)
        elif event.buttons():
            self._apply_user_zoom_and_pan(1, position, offset)
        is_panning = self._get_active_tool() is Tool.PAN
        self.setCursor(Qt.CursorShape.ArrowCursor if is_panning else Qt.CursorShape.CrossCursor)
        self._session.cursor.set_column(self.get_transform().inverted()[0].map(position).x())

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        if stroke := self._stroke:
            self._stroke = None
            stroke.commit_stroke()
            self.update()

    def leaveEvent(self, event: QEvent) -> None:
        self._session.cursor.set_column(None)

    def wheelEvent(self, event: QWheelEvent) -> None:
        """Zoom. :class:`WheelStepFilter` consumes the wheel events without Ctrl."""
        self.zoom_by(1.25 ** (event.angleDelta().y() / 120), event.position())

    def _apply_user_zoom_and_pan(self, factor: float, anchor: QPointF, offset: QPointF) -> None:
        self.zoom_and_pan(factor, anchor, offset)
        self.viewport_changed.emit(factor, anchor, offset)

    def _on_layers_received(self, bscan_indices: list[int]) -> None:
        if self.index in bscan_indices:
            self.update()

    def _reset_viewport(self) -> None:
        self._viewport = self._stroke = None
        self.update()

    def _get_viewport(self) -> BScanViewport | None:
        viewport, volume = self._get_own_viewport(), self._scan_state.volume
        if viewport and volume and (row_um := volume.spacing.axial):
            scales = (reference._get_fit_scale_per_um() for reference in self.scale_references)
            viewport.max_fit_scale = row_um * min(scales, default=math.inf)
        return viewport

    def _get_fit_scale_per_um(self) -> float:
        """Return the widget pixels per axial µm at which the retina fills this view; infinite if unknown."""
        viewport, volume = self._get_own_viewport(), self._scan_state.volume
        if viewport and volume and volume.spacing.axial:
            return viewport.get_fit_scale(QSizeF(self.size())) / volume.spacing.axial
        return math.inf

    def _get_own_viewport(self) -> BScanViewport | None:
        """The viewport is refitted when the segmentation arrives, unless the user has zoomed, panned or is drawing."""
        volume, images, display = self._scan_state.volume, self._scan_state.images, self._display
        if not volume or not images or (index := self.index) is None:
            return None
        retina_rows = [] if display.whole_depth else self._scan_state.retina_rows
        is_user_controlled = self._stroke or (self._viewport and self._viewport.moved_by_user)
        fits_retina = self._viewport_key[-1] if is_user_controlled else bool(retina_rows)
        viewport_key = (display.true_scale, display.whole_depth, fits_retina)
        if not self._viewport or viewport_key != self._viewport_key:
            shape, aspect = volume.pixels.shape[1:], scan_metadata.get_pixel_aspect(volume, display.true_scale)
            default_rows = range(shape[0]) if display.whole_depth else images.tissue_rows
            self._viewport = BScanViewport(shape, aspect, [rows for rows in retina_rows if rows] or [default_rows])
            self._viewport_key = viewport_key
        if retina_rows and (rows := retina_rows[index]) and not self._stroke:
            self._viewport.keep_in_view(rows, QSizeF(self.size()))
        return self._viewport

    def _get_active_tool(self) -> Tool:
        """Return the selected tool, or ``Tool.PAN`` if it is a correction tool that cannot apply to this B-scan."""
        analysis, index, tool = self._scan_state.analysis, self.index, self._display.tool
        if self._scan_state.is_masked:  # refusing a B-scan would reveal that the model excluded it
            can_correct = tool not in ERASER_TOOLS
        else:
            can_correct = bool(analysis and analysis.ubix and index is not None and not analysis.excluded[index])
        return tool if can_correct or tool not in CORRECTION_TOOLS else Tool.PAN
