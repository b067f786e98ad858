"""A pixmap cache for the part of a view that is slow to draw and rarely changes."""

from collections.abc import Callable

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QColor, QPainter, QPixmap
from PySide6.QtWidgets import QWidget


def create_pixmap(size: QSize, pixel_ratio: float, fill_colour: QColor | Qt.GlobalColor) -> QPixmap:
    """Return a filled pixmap of the logical ``size``, with ``pixel_ratio`` device pixels for each logical one."""
    pixmap = QPixmap(size * pixel_ratio)
    pixmap.setDevicePixelRatio(pixel_ratio)
    pixmap.fill(fill_colour)
    return pixmap


class BackgroundCache:
    """Keeps the background of ``view``, drawn on ``fill_colour``, between repaints."""

    def __init__(self, view: QWidget, fill_colour: Qt.GlobalColor = Qt.GlobalColor.transparent) -> None:
        self._view, self._fill_colour = view, fill_colour
        self._pixmap = QPixmap()
        self._cache_key: tuple[object, ...] = ()

    def get_pixmap(self, draw: Callable[[QPainter], None], *dependencies: object) -> QPixmap:
        """Return the background. ``draw`` is called only if the view's size or one of ``dependencies`` has changed."""
        size, ratio = self._view.size(), self._view.devicePixelRatio()
        if (size, ratio, *dependencies) != self._cache_key:
            self._cache_key, self._pixmap = (size, ratio, *dependencies), create_pixmap(size, ratio, self._fill_colour)
            with QPainter(self._pixmap) as painter:
                painter.setRenderHints(QPainter.RenderHint.SmoothPixmapTransform | QPainter.RenderHint.Antialiasing)
                draw(painter)
        return self._pixmap
