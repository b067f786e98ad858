"""The zoom and pan state of a B-scan view."""

import math

import numpy as np
from PySide6.QtCore import QPointF, QRectF, QSizeF
from PySide6.QtGui import QTransform

_ZOOM_LIMITS = (0.25, 24)
_FIT_PERCENTILE = 90  # the percentage of B-scans whose retina fits the view


class BScanViewport:
    """Uses one scale for the whole volume, and scrolls only when the retina would leave the view.

    ``shape`` is the B-scan's (rows, columns), and ``retina_rows`` has the row range of the retina in each B-scan.

    Attributes
    ----------
    aspect
        A pixel's displayed width divided by its height.
    max_fit_scale
        An upper limit on the scale at a zoom of 1, in the unit of :meth:`get_fit_scale`.
    """

    def __init__(self, shape: tuple[int, ...], aspect: float, retina_rows: list[range]) -> None:
        self._row_count, self._column_count = shape
        self.aspect, self.max_fit_scale = aspect, math.inf
        self._height = float(np.percentile([len(rows) for rows in retina_rows], _FIT_PERCENTILE))
        middle = float(np.median([(rows.start + rows.stop) / 2 for rows in retina_rows]))
        self._centre = QPointF(self._column_count / 2, middle)
        self._zoom, self.moved_by_user = 1.0, False

    def get_transform(self, size: QSizeF) -> QTransform:
        """Return the transform from B-scan pixels to the pixels of a view of ``size``."""
        x_scale, y_scale = self._get_scales(size)
        centre = self._get_clamped_centre(size)
        return QTransform(
            x_scale, 0, 0, y_scale, size.width() / 2 - x_scale * centre.x(), size.height() / 2 - y_scale * centre.y()
        )

    def get_visible_rect(self, size: QSizeF) -> QRectF:
        """Return the visible part of the B-scan, in its pixels."""
        view_rect = self.get_transform(size).inverted()[0].mapRect(QRectF(QPointF(), size))
        return view_rect.intersected(QRectF(0, 0, self._column_count, self._row_count))

    def keep_in_view(self, retina: range, size: QSizeF) -> None:
        """Scroll by the minimum that shows the rows ``retina``, unless the user has zoomed or panned."""
        if not self.moved_by_user:
            slack = max(size.height() / self._get_scales(size)[1] - len(retina), 0) / 2
            middle = (retina.start + retina.stop) / 2
            self._centre.setY(min(max(self._centre.y(), middle - slack), middle + slack))

    def pan_by(self, offset: QPointF, size: QSizeF) -> None:
        x_scale, y_scale = self._get_scales(size)
        self._centre = self._get_clamped_centre(size) - QPointF(offset.x() / x_scale, offset.y() / y_scale)
        self.moved_by_user = True

    def zoom_by(self, factor: float, anchor: QPointF, size: QSizeF) -> None:
        """Zoom by ``factor``, keeping the point under ``anchor`` fixed."""
        point = self.get_transform(size).inverted()[0].map(anchor)
        self._zoom = min(max(self._zoom * factor, _ZOOM_LIMITS[0]), _ZOOM_LIMITS[1])
        self.pan_by(anchor - self.get_transform(size).map(point), size)

    def get_fit_scale(self, size: QSizeF) -> float:
        """Return the displayed height of one row at which the retina fills a view of ``size``."""
        return min(size.height() / self._height, size.width() / (self._column_count * self.aspect))

    def _get_scales(self, size: QSizeF) -> tuple[float, float]:
        y_scale = self._zoom * min(self.get_fit_scale(size), self.max_fit_scale)
        return y_scale * self.aspect, y_scale

    def _get_clamped_centre(self, size: QSizeF) -> QPointF:
        x_scale, y_scale = self._get_scales(size)
        return QPointF(
            _clamp_centre(self._centre.x(), size.width() / x_scale, self._column_count),
            _clamp_centre(self._centre.y(), size.height() / y_scale, self._row_count),
        )


def _clamp_centre(centre: float, visible_length: float, image_length: int) -> float:
    """Clamp ``centre`` so that the view extends beyond an edge only if the whole image is visible."""
    half = min(visible_length, image_length) / 2
    return min(max(centre, half), image_length - half)
