"""Places a scan's en face data in a rectangle, in the localizer's orientation."""

from dataclasses import dataclass

import numpy as np
from PySide6.QtCore import QLineF, QPointF, QRectF, QSizeF
from PySide6.QtGui import QImage, QPainter, QTransform

from ubix_engine.anatomy.geometry import ScanGeometry
from ubix_engine.arrays import Mask
from ubix_viewer.painting import maps, theme


def get_field_size(geometry: ScanGeometry) -> QSizeF:
    """Return the size in µm of the scanned area's bounding box on the fundus."""
    return QRectF(*geometry.fundus_bounds_um).size()


@dataclass(frozen=True)
class EnFaceLayout:
    """The mapping between (B-scan, A-scan) indices and ``box``, which shows ``geometry.fundus_bounds_um``.

    Indices are fractional, with pixel centres at integers. Vertical, rotated and unequally spaced rasters are drawn
    where their B-scans lie on the fundus.
    """

    geometry: ScanGeometry
    box: QRectF

    @property
    def millimetre(self) -> QSizeF:
        """The size of one millimetre in the painter's coordinates."""
        return QSizeF(1000 * self._fundus_to_box.m11(), 1000 * self._fundus_to_box.m22())

    def to_point(self, bscan: float, column: float) -> QPointF:
        x_um, y_um = self.geometry.to_fundus(bscan, column)
        return self._fundus_to_box.map(QPointF(float(x_um), float(y_um)))

    def from_point(self, point: QPointF) -> tuple[float, float]:
        """Return the (B-scan, A-scan) at ``point``, which can lie outside the scan."""
        point_um = self._fundus_to_box.inverted()[0].map(point)
        bscan, column = self.geometry.from_fundus(point_um.x(), point_um.y())
        return float(bscan), float(column)

    def get_bscan_line(self, index: int) -> QLineF:
        """Return the line of B-scan ``index``, from its left edge to its right edge."""
        return QLineF(self.to_point(index, -0.5), self.to_point(index, self.geometry.shape[1] - 0.5))

    def draw_image(self, painter: QPainter, image: QImage) -> None:
        """Draw ``image``, which has one row per B-scan and one column per A-scan."""
        if self.geometry.along_um.any() or not np.allclose(self.geometry.strip_widths_um, self.geometry.between_um):
            image = image.convertToFormat(QImage.Format.Format_RGBA8888)
            rgba = np.frombuffer(image.constBits(), np.uint8).reshape(image.height(), image.width(), 4)
            painter.drawImage(self.box, theme.create_rgba_image(self.geometry.resample_to_fundus(rgba, 0)))
            return
        # An equally spaced raster is an affine image, which Qt interpolates between the B-scans.
        origin = self.to_point(-0.5, -0.5)
        column_step, bscan_step = self.to_point(-0.5, 0.5) - origin, self.to_point(0.5, -0.5) - origin
        transform = QTransform(column_step.x(), column_step.y(), bscan_step.x(), bscan_step.y(), origin.x(), origin.y())
        painter.save()
        painter.setTransform(transform, combine=True)
        painter.drawImage(0, 0, image)
        painter.restore()

    def draw_hatched_mask(self, painter: QPainter, mask: Mask, gap: float = 8, line_scale: float = 1) -> None:
        """Darken and hatch the (B-scan, A-scan) ``mask``."""
        outline = maps.trace_mask(mask)
        vertices = [(vertex.y, vertex.x) for vertex in map(outline.elementAt, range(outline.elementCount()))]
        bscans, columns = np.reshape(vertices, (-1, 2)).T - 0.5
        for index, (x_um, y_um) in enumerate(np.transpose(self.geometry.to_fundus(bscans, columns)).tolist()):
            outline.setElementPositionAt(index, x_um, y_um)
        maps.draw_hatched_path(painter, self._fundus_to_box.map(outline), gap, line_scale)

    @property
    def _fundus_to_box(self) -> QTransform:
        left, top, width, height = self.geometry.fundus_bounds_um
        x_scale, y_scale = self.box.width() / width, self.box.height() / height
        return QTransform(x_scale, 0, 0, y_scale, self.box.left() - left * x_scale, self.box.top() - top * y_scale)
