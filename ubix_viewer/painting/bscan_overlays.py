"""Overlays on a B-scan: boundaries, lesions, excluded regions, calipers and scale bars.

In every function, ``transform`` maps B-scan pixels to the painter's coordinates, and ``line_scale`` multiplies the
line widths.
"""

import math

import numpy as np
from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPen, QPolygonF, QTransform

from ubix_engine import Analysis, Volume
from ubix_engine.anatomy.layers import Anatomy, Boundary, Fluid
from ubix_engine.anatomy.retinal_maps import RetinalMaps
from ubix_engine.arrays import Floats, Mask, Pixels
from ubix_engine.scan.numbering import find_runs
from ubix_viewer.painting import theme
from ubix_viewer.presentation import scan_metadata

BOUNDARY_COLOURS = {Boundary.ILM: "#ff6b6b", Boundary.EZ: "#7ee08a", Boundary.RPE: "#ffd43b", Boundary.BM: "#4dabf7"}
FLUID_COLOURS = {Fluid.INTRARETINAL: "#22d3ee", Fluid.SUBRETINAL: "#4c6fff"}
PED_COLOUR = "#ff922b"
ATROPHY_COLOUR = "#f08fc8"
EZ_LOSS_COLOUR = "#c0eb75"
_FILL_ALPHA = 90
_ATROPHY_OFFSET_UM = 90
_EZ_LOSS_OFFSET_UM = 45
_MAX_POINT_COUNT = 256
_SCALE_BAR_LENGTHS_UM = (1000, 500, 200, 100, 50, 20, 10)


def draw_boundaries(
    painter: QPainter, transform: QTransform, anatomy: Anatomy, index: int, line_scale: float = 1
) -> None:
    """Draw the four boundaries of B-scan ``index``."""
    draw_boundary_rows(painter, transform, anatomy.boundaries[index], line_scale)


def draw_boundary_rows(painter: QPainter, transform: QTransform, boundaries: Floats, line_scale: float = 1) -> None:
    """Draw ``boundaries``, which is (``Boundary``, A-scan) in rows, with a gap wherever it is NaN."""
    for boundary, colour in BOUNDARY_COLOURS.items():
        painter.setPen(QPen(QColor(colour), line_scale))
        for run in find_runs(np.isfinite(boundaries[boundary])):
            painter.drawPolyline(transform.map(QPolygonF(_get_points(boundaries[boundary], run))))


def draw_boundary_legend(painter: QPainter, start: QPointF) -> None:
    """Draw the boundaries' names in their colours, in a row that begins at ``start``."""
    x = 0.0
    for boundary, colour in BOUNDARY_COLOURS.items():
        width = painter.fontMetrics().horizontalAdvance(f" {boundary.name}  ")
        theme.draw_label(painter, start + QPointF(x + width / 2, 0), boundary.name, colour)
        x += width


def draw_lesions(
    painter: QPainter,
    transform: QTransform,
    analysis: Analysis,
    index: int,
    line_scale: float = 1,
    *,
    measured_fluid_only: bool = False,
) -> None:
    """Draw the fluid, PED, EZ loss and atrophy of B-scan ``index``.

    ``measured_fluid_only`` omits fluid that is below the minimum size, and so is in no measurement or finding.
    """
    if (labels := analysis.anatomy.fluid_by_bscan.get(index)) is not None:
        if measured_fluid_only:
            heights_um = analysis.survey.fluid_height_um
            labels = labels * np.any([(labels == kind) & (heights_um[kind][index] > 0) for kind in Fluid], axis=0)
        draw_fluid(painter, transform, labels)
    draw_ped(painter, transform, analysis.survey, index)
    draw_ez_loss(painter, transform, analysis.survey, index, line_scale)
    draw_atrophy(painter, transform, analysis.anatomy, index, line_scale)


def draw_fluid(painter: QPainter, transform: QTransform, labels: Pixels) -> None:
    """Draw the (row, A-scan) ``Fluid`` values in ``labels`` as a translucent fill with an opaque edge."""
    if not labels.any():
        return
    rows, columns = (np.flatnonzero(labels.any(axis=axis)) for axis in (1, 0))
    cropped = labels[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    padded = np.pad(cropped, 1)
    is_interior = (cropped == padded[:-2, 1:-1]) & (cropped == padded[2:, 1:-1])
    is_interior &= (cropped == padded[1:-1, :-2]) & (cropped == padded[1:-1, 2:])
    palette = np.array([(0, 0, 0, 0), *(QColor(FLUID_COLOURS[kind]).getRgb() for kind in Fluid)], np.uint8)
    rgba = palette[cropped]
    rgba[is_interior & (cropped > 0), 3] = _FILL_ALPHA
    bounds = QRectF(int(columns[0]), int(rows[0]), cropped.shape[1], cropped.shape[0])
    painter.drawImage(transform.mapRect(bounds), theme.create_rgba_image(rgba))


def draw_ped(painter: QPainter, transform: QTransform, retinal_maps: RetinalMaps, index: int) -> None:
    """Draw each PED of B-scan ``index`` as a translucent fill between the RPE and Bruch's membrane."""
    rpe_rows, bm_rows = retinal_maps.anatomy.boundaries[index, [Boundary.RPE, Boundary.BM]]
    colour = QColor(PED_COLOUR)
    colour.setAlpha(_FILL_ALPHA)
    painter.save()
    painter.setPen(Qt.PenStyle.NoPen)
    painter.setBrush(colour)
    for run in find_runs(retinal_maps.ped_mask[index] & np.isfinite(rpe_rows + bm_rows)):
        outline = [*_get_points(rpe_rows, run), *reversed(_get_points(bm_rows, run))]
        painter.drawPolygon(transform.map(QPolygonF(outline)))
    painter.restore()


def draw_ez_loss(
    painter: QPainter, transform: QTransform, retinal_maps: RetinalMaps, index: int, line_scale: float = 1
) -> None:
    """Draw a dotted line above the RPE wherever B-scan ``index`` has no ellipsoid zone."""
    anatomy = retinal_maps.anatomy
    rows = np.fmin(*anatomy.boundaries[index, [Boundary.RPE, Boundary.BM]]) - _EZ_LOSS_OFFSET_UM / anatomy.row_um
    painter.setPen(QPen(QColor(EZ_LOSS_COLOUR), 2 * line_scale, Qt.PenStyle.DotLine))
    for run in find_runs(retinal_maps.ez_loss_mask[index] & np.isfinite(rows)):
        painter.drawPolyline(transform.map(QPolygonF(_get_points(rows, run))))


def draw_atrophy(painter: QPainter, transform: QTransform, anatomy: Anatomy, index: int, line_scale: float = 1) -> None:
    """Draw a bracket in the choroid under each span of atrophy in B-scan ``index``."""
    tick = QPointF(0, 7 * line_scale)
    for run in find_runs(anatomy.atrophy[index]):
        bm_rows = anatomy.boundaries[index, Boundary.BM, run.start : run.stop]
        if np.isfinite(bm_rows).any():
            row = float(np.nanmax(bm_rows)) + _ATROPHY_OFFSET_UM / anatomy.row_um
        else:
            row = 0.75 * anatomy.row_count
        left, right = (transform.map(QPointF(column, row)) for column in (run.start, run.stop))
        theme.draw_outlined_polyline(
            painter, [left - tick, left, right, right - tick], ATROPHY_COLOUR, 2.5 * line_scale
        )


def draw_artifact_columns(
    painter: QPainter, transform: QTransform, area: QRectF, columns: Mask, line_scale: float = 1
) -> None:
    """Hatch the A-scans in ``columns`` over the full height of ``area``, which is in the painter's coordinates."""
    for run in find_runs(columns):
        span = transform.mapRect(QRectF(run.start, 0, len(run), 1))
        region = QRectF(span.left(), area.top(), span.width(), area.height()).intersected(area)
        theme.draw_hatching(painter, region, QColor(255, 255, 255, 90), 18 * line_scale, line_scale)


def draw_caliper(painter: QPainter, transform: QTransform, volume: Volume, line: QLineF, line_scale: float = 1) -> None:
    """Draw ``line``, which is in B-scan pixels, and its length in the painter's font."""
    mapped_line = transform.map(line)
    painter.setPen(QPen(QColor(theme.CURSOR), 1.5 * line_scale))
    painter.setBrush(Qt.BrushStyle.NoBrush)
    painter.drawLine(mapped_line)
    for end in (mapped_line.p1(), mapped_line.p2()):
        painter.drawEllipse(end, 2.5 * line_scale, 2.5 * line_scale)
    text, metrics = scan_metadata.format_distance(volume, line.dx(), line.dy()), painter.fontMetrics()
    if abs(mapped_line.dy()) > abs(mapped_line.dx()):
        label_offset = QPointF(metrics.horizontalAdvance(text) / 2 + metrics.height() / 2, 0)
    else:
        label_offset = QPointF(0, -metrics.height())
    theme.draw_label(painter, mapped_line.center() + label_offset, text, theme.CURSOR)


def draw_scale_bars(
    painter: QPainter, transform: QTransform, volume: Volume, corner: QPointF, max_length: float
) -> None:
    """Draw an axial and a lateral bar of equal length in µm from ``corner``, if both spacings are known.

    ``max_length`` is in the painter's coordinates.
    """
    if not (volume.spacing.axial and volume.spacing.lateral):
        return
    x_scale, y_scale = transform.m11() / volume.spacing.lateral, transform.m22() / volume.spacing.axial
    fitting_lengths = (length for length in _SCALE_BAR_LENGTHS_UM if length * max(x_scale, y_scale) <= max_length)
    length_um = next(fitting_lengths, _SCALE_BAR_LENGTHS_UM[-1])
    painter.drawPolyline([corner - QPointF(0, length_um * y_scale), corner, corner + QPointF(length_um * x_scale, 0)])
    gap = painter.fontMetrics().height() / 2.5
    painter.drawText(corner + QPointF(gap, -gap), scan_metadata.format_length(volume, length_um))


def draw_side_labels(painter: QPainter, area: QRectF, volume: Volume) -> None:
    """Draw the directions of the B-scan's edges, such as T and N, in the upper corners of ``area``, if known."""
    alignments = (Qt.AlignmentFlag.AlignLeft, Qt.AlignmentFlag.AlignRight)
    for label, alignment in zip(scan_metadata.get_side_labels(volume) or (), alignments, strict=False):
        painter.drawText(area, alignment | Qt.AlignmentFlag.AlignTop, label)


def _get_points(rows: Floats, run: range) -> list[QPointF]:
    """Return the points of a boundary over the columns in ``run``, subsampled to ``_MAX_POINT_COUNT`` per B-scan."""
    columns = [*run[:: math.ceil(len(rows) / _MAX_POINT_COUNT)], run[-1]]
    return [QPointF(column + 0.5, row) for column, row in zip(columns, rows[columns].tolist(), strict=True)]
