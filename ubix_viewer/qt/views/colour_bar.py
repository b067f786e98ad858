"""The colour bar under a map."""

from collections.abc import Callable, Sequence

from psygnal import SignalInstance
from PySide6.QtGui import QColor, QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from ubix_viewer.painting import maps, theme

type ColourScale = tuple[Sequence[str], str, str]
"""A colour ramp, and the labels at its low and high ends."""
_MIN_BAR_WIDTH = 190


class ColourBar(QWidget):
    """Draws ``scale()`` after each signal in ``changes``. The bar is no wider than a square ``map_view``."""

    def __init__(self, map_view: QWidget, scale: Callable[[], ColourScale | None], *changes: SignalInstance) -> None:
        super().__init__()
        self._map_view, self._get_scale = map_view, scale
        self.setFixedHeight(16)
        self.setFont(theme.get_font(11))
        self.setAccessibleName("Colour bar")
        for signal in changes:
            signal.connect(self._request_repaint)

    def _request_repaint(self) -> None:
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        if scale := self._get_scale():
            margin = max(self.width() - max(self._map_view.height(), _MIN_BAR_WIDTH), 0) / 2
            with QPainter(self) as painter:
                painter.setPen(QColor(theme.THEME["muted"]))
                maps.draw_colour_bar(painter, self.rect().toRectF().adjusted(margin, 0, -margin, 0), *scale)
