"""Shows the registered B-scan of the previous visit in place of the current one."""

from PySide6.QtCore import QPointF, Qt
from PySide6.QtGui import QColor, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QWidget

from ubix_viewer.painting import theme
from ubix_viewer.presentation.eye_history import format_registered_caption
from ubix_viewer.qt.commands.command import Command, Commands
from ubix_viewer.qt.views.bscan import BScanView
from ubix_viewer.qt.widgets import create_column
from ubix_viewer.session import ViewerSession
from ubix_viewer.session.eye_history_state import PreviousVisitState
from ubix_viewer.session.tools import Tool


class PreviousBScanOverlay(QWidget):
    """Covers ``view`` while ``state.is_shown``. Stepping, zoom and pan pass through; selecting a tool hides it."""

    def __init__(self, session: ViewerSession, state: PreviousVisitState, view: BScanView) -> None:
        super().__init__()
        self._session, self._state, self._view = session, state, view
        self.setAccessibleName("Previous visit")
        self.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        view.setLayout(create_column(self))
        self.hide()
        state.changed.connect(self._update_visibility)
        session.display.changed.connect(self._hide_for_tool)
        session.display.was_reset.connect(self._hide_visit)

    def create_commands(self) -> Commands:
        state = self._state
        command = Command(
            "Previous visit's B-scan",
            "Q",
            self._toggle_visit,
            lambda: state.is_available,
            lambda: state.is_shown,
            button_text="Previous visit",
        )
        return {"previous_visit": command}

    def get_caption(self) -> str:
        if visit := self._state.visit:
            return format_registered_caption(visit)
        return f"Previous visit: {self._state.error_message or 'loading…'}"

    def paintEvent(self, event: QPaintEvent) -> None:
        visit, images, index = self._state.visit, self._session.scan_state.images, self._view.index
        pixels = visit.get_bscan(index) if visit and index is not None else None
        colour = QColor(theme.THEME["warning"])
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), Qt.GlobalColor.black)
            painter.setFont(theme.get_font(13, bold=True))
            if pixels is not None and images:
                painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
                intensity_limits = self._session.display.get_intensity_limits(images.intensity_limits)
                self._view.draw_substitute_pixels(painter, pixels, intensity_limits)
                theme.draw_label(painter, QPointF(self.width() / 2, 18), self.get_caption(), colour)
            else:
                painter.setPen(colour)
                flags = Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap
                painter.drawText(self.rect().adjusted(40, 0, -40, 0), flags, self.get_caption())
            painter.setPen(QPen(colour, 4))
            painter.drawRect(self.rect())

    def _toggle_visit(self) -> None:
        self._session.display.update_settings(tool=Tool.PAN)
        self._state.set_shown(not self._state.is_shown)

    def _update_visibility(self) -> None:
        self.setVisible(self._state.is_shown)
        self.setAccessibleDescription(self.get_caption())
        self.update()

    def _hide_for_tool(self) -> None:
        if self._session.display.tool is not Tool.PAN:
            self._hide_visit()

    def _hide_visit(self) -> None:
        self._state.set_shown(False)
