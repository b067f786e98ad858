"""Flicker: the earlier and the later visit alternate in one view, which makes their differences conspicuous."""

from PySide6.QtCore import QObject, QPointF, QRectF, Qt, QTimer, Signal
from PySide6.QtGui import QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from ubix_viewer.painting import theme
from ubix_viewer.qt.commands.command import Command, Commands
from ubix_viewer.qt.views.bscan import BScanView
from ubix_viewer.qt.widgets import create_column
from ubix_viewer.session import ViewerSession
from ubix_viewer.session.comparison_state import ComparisonState
from ubix_viewer.session.tools import Tool

_INTERVAL_MS = 450


class FlickerTimer(QTimer):
    """Stops when the registration is lost or a tool is selected. ``switched`` is emitted on each switch and on stop."""

    switched = Signal()

    def __init__(self, comparison: ComparisonState, parent: QObject) -> None:
        super().__init__(parent, interval=_INTERVAL_MS)
        self._comparison, self._shows_earlier = comparison, False
        self.timeout.connect(self._switch_visit)
        comparison.changed.connect(self._stop_if_unavailable)
        comparison.display.changed.connect(self._stop_if_unavailable)
        comparison.display.was_reset.connect(self._stop_flicker)

    @property
    def shown_session(self) -> ViewerSession | None:
        """The session on display, or ``None`` while the timer is stopped."""
        if not self.isActive():
            return None
        return self._comparison.earlier if self._shows_earlier else self._comparison.later

    def create_commands(self) -> Commands:
        comparison = self._comparison
        command = Command(
            "Flicker the two visits", "T", self._toggle_flicker, lambda: comparison.transform, self.isActive, "Flicker"
        )
        return {"flicker": command}

    def draw_label(self, painter: QPainter, area: QRectF) -> None:
        """Name the visit on display at the top of ``area``."""
        if (session := self.shown_session) and (volume := session.scan_state.volume):
            text = f"{'Earlier' if self._shows_earlier else 'Later'}, {volume.acquired or 'date unknown'}"
            colour = theme.THEME["warning" if self._shows_earlier else "text"]
            painter.setFont(theme.get_font(13, bold=True))
            theme.draw_label(painter, QPointF(area.center().x(), area.top() + 16), text, colour)

    def _toggle_flicker(self) -> None:
        if self.isActive():
            self._stop_flicker()
        else:
            self._comparison.display.update_settings(tool=Tool.PAN)
            self._shows_earlier = False
            self.start()
            self._switch_visit()

    def _switch_visit(self) -> None:
        self._shows_earlier = not self._shows_earlier
        self.switched.emit()

    def _stop_if_unavailable(self) -> None:
        if not self._comparison.transform or self._comparison.display.tool is not Tool.PAN:
            self._stop_flicker()

    def _stop_flicker(self) -> None:
        if self.isActive():
            self.stop()
            self.switched.emit()


class FlickerOverlay(QWidget):
    """Covers ``view`` during the flicker if ``session`` is the later scan, and is otherwise transparent."""

    def __init__(
        self, comparison: ComparisonState, session: ViewerSession, flicker: FlickerTimer, view: BScanView
    ) -> None:
        super().__init__()
        self._comparison, self._session, self._flicker, self._view = comparison, session, flicker, view
        self.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        view.setLayout(create_column(self))
        flicker.switched.connect(self.update)

    def paintEvent(self, event: QPaintEvent) -> None:
        comparison, session, volume = self._comparison, self._flicker.shown_session, self._session.scan_state.volume
        if not (session and self._session is comparison.later and volume and (images := session.scan_state.images)):
            return
        pixels = comparison.reslice_earlier() if session is comparison.earlier else volume.pixels[session.cursor.index]
        if pixels is not None:
            with QPainter(self) as painter:
                painter.fillRect(self.rect(), Qt.GlobalColor.black)
                painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
                intensity_limits = comparison.display.get_intensity_limits(images.intensity_limits)
                self._view.draw_substitute_pixels(painter, pixels, intensity_limits)
                self._flicker.draw_label(painter, self.rect().toRectF())
