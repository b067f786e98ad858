"""Overlays on an en face image: colour maps, the colour bar, the ETDRS grid, the compass and hatching."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
from PySide6.QtCore import QPointF, QRect, QRectF, QSizeF, Qt
from PySide6.QtGui import QColor, QImage, QPainter, QPainterPath, QPen, QRegion, QTransform

from ubix_engine import Volume
from ubix_engine.anatomy.geometry import ScanGeometry
from ubix_engine.anatomy.maps import EnFaceMap, MapKind
from ubix_engine.arrays import Floats, Mask
from ubix_engine.scan.numbering import find_runs
from ubix_viewer.painting import theme
from ubix_viewer.painting.bscan_overlays import ATROPHY_COLOUR, EZ_LOSS_COLOUR
from ubix_viewer.presentation import scan_metadata
from ubix_viewer.presentation.measurements import get_map_legend

# Lightness increases monotonically along each ramp, for greyscale printing and colour blindness.
RAMPS = {
    "thickness": ("#14104a", "#23479e", "#13849b", "#36ab5f", "#b3c230", "#ffc66b", "#fff1ec"),
    "elevation": ("#5c1a6e", "#b5367a", "#f1683c", "#fdb42f", "#fcf6b0"),
    "ped": ("#7a2e00", "#c9560c", "#ff922b", "#ffd08a", "#fff6e5"),
    "atrophy": (ATROPHY_COLOUR, ATROPHY_COLOUR),
    "ez_loss": (EZ_LOSS_COLOUR, EZ_LOSS_COLOUR),
    "fluid": ("#4c6fff", "#2f9ff0", "#35d3ee", "#e0fbff"),
}
# A lesion map is transparent up to this fraction of its upper limit; the default is 0.
_MIN_VISIBLE_FRACTION = {MapKind.ELEVATION: 0.08, MapKind.ATROPHY: 0.5, MapKind.EZ_LOSS: 0.5}
_GRID_RADII_MM = (0.5, 1.5, 3)


def colourize_values(values: Floats, limits: tuple[float, float], ramp: Sequence[str]) -> QImage:
    """Return the 2-D ``values`` as an image, with ``limits`` at the ends of ``ramp``, and transparent where NaN."""
    known = np.isfinite(values)
    fractions = np.clip((np.where(known, values, 0) - limits[0]) / (limits[1] - limits[0]), 0, 1)
    rgba = theme.interpolate_colours(ramp, 256)[(fractions * 255).astype(np.uint8)]
    rgba[~known] = 0
    return theme.create_rgba_image(rgba)


def colourize_map(en_face_map: EnFaceMap) -> QImage:
    """Return ``en_face_map`` in the ramp of its kind. A lesion map is transparent where there is no lesion."""
    values, high = en_face_map.values, en_face_map.limits[1]
    if en_face_map.kind is not MapKind.THICKNESS:
        values = np.where(values > _MIN_VISIBLE_FRACTION.get(en_face_map.kind, 0) * high, values, np.nan)
    return colourize_values(values, en_face_map.limits, RAMPS[get_map_legend(en_face_map).ramp])


def draw_colour_bar(painter: QPainter, area: QRectF, ramp: Sequence[str], low: str, high: str) -> None:
    """Draw ``ramp`` between the labels ``low`` and ``high``, which use the painter's pen and font."""
    metrics, middle = painter.fontMetrics(), Qt.AlignmentFlag.AlignVCenter
    painter.drawText(area, Qt.AlignmentFlag.AlignLeft | middle, low)
    painter.drawText(area, Qt.AlignmentFlag.AlignRight | middle, high)
    left, right = (metrics.horizontalAdvance(f"{text} ") for text in (low, high))
    bar = area.adjusted(left, area.height() / 4, -right, -area.height() / 4)
    painter.drawImage(bar, theme.create_rgba_image(theme.interpolate_colours(ramp, 256)[None]))


def draw_etdrs_grid(
    painter: QPainter,
    centre: QPointF,
    millimetre: QSizeF,
    labels: Iterable[tuple[float, float, str]] = (),
    line_scale: float = 1,
) -> None:
    """Draw the ETDRS grid around ``centre``. Each of ``labels`` is (mm to the right, mm down, text)."""
    path = QPainterPath()
    for radius in _GRID_RADII_MM:
        path.addEllipse(QPointF(), radius, radius)
    for x, y in ((1, 1), (1, -1), (-1, 1), (-1, -1)):
        diagonal = QPointF(x, y) / math.sqrt(2)
        path.moveTo(diagonal * _GRID_RADII_MM[0])
        path.lineTo(diagonal * _GRID_RADII_MM[-1])
    transform = QTransform(millimetre.width(), 0, 0, millimetre.height(), centre.x(), centre.y())
    painter.strokePath(transform.map(path), QPen(QColor(0, 0, 0, 90), 2.6 * line_scale))
    painter.strokePath(transform.map(path), QPen(QColor(255, 255, 255, 220), line_scale))
    for right, down, text in labels:
        theme.draw_label(painter, transform.map(QPointF(right, down)), text)


def draw_compass(painter: QPainter, area: QRectF, volume: Volume, poles: bool = True, font_size: int = 10) -> None:
    """Label an upright fundus image in ``area``: T and N in the lower corners, and S and I if ``poles``.

    Only the directions that ``volume`` determines are drawn.
    """
    if not ScanGeometry.from_volume(volume).is_oriented:
        return
    inner = area.adjusted(8, 9, -8, -9)
    positions = {(-1, 0): inner.bottomLeft(), (1, 0): inner.bottomRight()}
    if poles:
        centre_x = inner.center().x()
        positions |= {(0, -1): QPointF(centre_x, inner.top()), (0, 1): QPointF(centre_x, inner.bottom())}
    painter.setFont(theme.get_font(font_size, bold=True))
    for direction, position in positions.items():
        if label := scan_metadata.get_direction_label(*direction, volume.laterality):
            theme.draw_label(painter, position, label)


def draw_hatched_mask(
    painter: QPainter, transform: QTransform, mask: Mask, gap: float = 8, line_scale: float = 1
) -> None:
    """Darken and hatch the (B-scan, A-scan) ``mask``. ``transform`` maps (A-scan, B-scan) to the painter."""
    draw_hatched_path(painter, transform.map(trace_mask(mask)), gap, line_scale)


def trace_mask(mask: Mask) -> QPainterPath:
    """Return the outline of a (B-scan, A-scan) mask, with x in A-scans and y in B-scans."""
    region = QRegion()
    for index in np.flatnonzero(mask.any(axis=1)).tolist():
        for run in find_runs(mask[index]):
            region += QRect(run.start, index, len(run), 1)
    outline = QPainterPath()
    outline.addRegion(region)
    return outline.simplified()


def draw_hatched_path(painter: QPainter, outline: QPainterPath, gap: float, line_scale: float) -> None:
    """Darken and hatch the inside of ``outline``, with ``gap`` between the lines."""
    pen = QPen(QColor(255, 255, 255, 190), line_scale)
    painter.save()
    painter.fillPath(outline, QColor(0, 0, 0, 120))
    painter.strokePath(outline, pen)
    painter.setClipPath(outline, Qt.ClipOperation.IntersectClip)
    painter.setPen(pen)
    painter.drawLines(theme.get_hatch_lines(outline.boundingRect(), gap))
    painter.restore()
