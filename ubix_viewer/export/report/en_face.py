"""Blocks for en face maps, and for the image that shows a B-scan's position. All are oriented like the localizer."""

from collections.abc import Sequence

from PySide6.QtCore import QPointF, QRectF, QSizeF
from PySide6.QtGui import QColor, QImage, QPainter, QTransform

from ubix_engine.anatomy.maps import EnFaceMap, MapKind
from ubix_engine.anatomy.measurements import Fovea
from ubix_engine.scan.volume import Localizer
from ubix_viewer.export.report.bscan_images import draw_image, get_raster_size
from ubix_viewer.export.report.layout import Block, fit_rect
from ubix_viewer.export.report.report_data import ReportData
from ubix_viewer.export.report.typography import CAPTION, SMALL, TextStyle
from ubix_viewer.painting import maps, theme
from ubix_viewer.painting.en_face_layout import EnFaceLayout, get_field_size
from ubix_viewer.presentation import figure_data, measurements
from ubix_viewer.presentation.measurements import GridLabel

_MAX_UNCROPPED_UM, _CROP_UM = 7500, 6600
_COLOUR_BAR_HEIGHT = 15
_DIMMING = QColor(0, 0, 0, 185)  # under a map, so that every lesion is lighter than the background in greyscale


def build_scan_map(data: ReportData, kind: MapKind, size: float, title: str = "") -> list[Block]:
    """Return the scan's map of ``kind`` in a square of ``size``, with a title and a colour bar."""
    analysis, title = data.analysis, title or measurements.get_map_title(kind)
    if not (analysis.survey.is_raster and analysis.ubix):
        reason = "A map needs a raster of B-scans." if analysis.ubix else "The scan is not gradable."
        return [CAPTION.build_line(title), *SMALL.build_paragraph(reason, size)]
    labels = measurements.get_thickness_labels(analysis.measurements, data.volume) if kind is MapKind.THICKNESS else []
    return build_titled_map(data, analysis.survey.map(kind), title, analysis.survey.fovea, size, labels)


def build_titled_map(
    data: ReportData, en_face_map: EnFaceMap, title: str, fovea: Fovea, size: float, labels: Sequence[GridLabel]
) -> list[Block]:
    """Return ``en_face_map``, which is on the pixels of the scan in ``data``, with a title and a colour bar."""
    legend = measurements.get_map_legend(en_face_map)
    blocks = [CAPTION.build_line(title), build_map(data, maps.colourize_map(en_face_map), fovea, size, labels)]
    if en_face_map.kind.is_binary:
        return blocks
    return [*blocks, build_colour_bar(maps.RAMPS[legend.ramp], legend.low, legend.high)]


def build_map(data: ReportData, overlay: QImage, fovea: Fovea, size: float, labels: Sequence[GridLabel]) -> Block:
    """Return the (B-scan, A-scan) image ``overlay`` on the en face image, under the ETDRS grid if there is one.

    A wide scan with ``labels`` is cropped to the grid, to keep them legible.
    """
    geometry = data.analysis.survey.geometry
    has_grid, field_size = fovea.located and geometry.supports_areas, get_field_size(geometry)
    is_cropped = has_grid and labels and max(field_size.width(), field_size.height()) > _MAX_UNCROPPED_UM

    def draw(painter: QPainter, area: QRectF) -> None:
        viewport = box = fit_rect(field_size, area)
        if is_cropped:
            viewport = fit_rect(QSizeF(1, 1), area)
            box = QRectF(QPointF(), field_size * viewport.width() / _CROP_UM)
            box.translate(viewport.center() - EnFaceLayout(geometry, box).to_point(*fovea.position))
        layout = EnFaceLayout(geometry, box)
        painter.setClipRect(viewport)
        _draw_en_face(painter, layout, data, overlay)
        if has_grid:
            TextStyle(min(10, max(7, int(layout.millimetre.width() / 3))), bold=True).apply(painter)
            maps.draw_etdrs_grid(painter, layout.to_point(*fovea.position), layout.millimetre, labels, 0.6)
        maps.draw_compass(painter, viewport.intersected(box), data.volume, poles=False, font_size=8)

    return Block(size if is_cropped else size * min(1, field_size.height() / field_size.width()), draw)


def build_colour_bar(ramp: Sequence[str], low_label: str, high_label: str) -> Block:
    def draw(painter: QPainter, area: QRectF) -> None:
        SMALL.apply(painter)
        maps.draw_colour_bar(painter, area.adjusted(0, 2, 0, 0), ramp, low_label, high_label)

    return Block(_COLOUR_BAR_HEIGHT, draw)


def build_locator(data: ReportData, index: int, height: float, stretch: float = 0) -> Block:
    """Return the line of B-scan ``index`` on the localizer, or on the en face image if there is none to print."""

    def draw(painter: QPainter, area: QRectF) -> None:
        if data.localizer:
            box = _draw_localizer(painter, area, data, data.localizer, index)
        else:
            geometry = data.analysis.survey.geometry
            layout = EnFaceLayout(geometry, box := fit_rect(get_field_size(geometry), area))
            _draw_en_face(painter, layout, data)
            line = layout.get_bscan_line(index)
            theme.draw_outlined_polyline(painter, [line.p1(), line.p2()], theme.CURSOR, 1.4)
        maps.draw_compass(painter, box, data.volume, font_size=8)

    return Block(height, draw, stretch)


def get_locator_title(data: ReportData) -> str:
    """Return the title of :func:`build_locator`; empty if the scan has neither a localizer nor an en face image."""
    if data.localizer:
        return "Localizer, lines approximate" if data.localizer.approximate else "Localizer"
    return "En face" if data.analysis.survey.is_raster else ""


def _draw_localizer(painter: QPainter, area: QRectF, data: ReportData, localizer: Localizer, index: int) -> QRectF:
    image = theme.create_image(localizer.pixels)
    box = fit_rect(QSizeF(image.size()), area)
    draw_image(painter, box, image)
    painter.setClipRect(box)
    scale = box.width() / image.width()
    transform = QTransform(scale, 0, 0, scale, box.left(), box.top())
    theme.draw_scan_lines(painter, localizer, transform, data.analysis, index, 0.7)
    return box


def _draw_en_face(painter: QPainter, layout: EnFaceLayout, data: ReportData, overlay: QImage | None = None) -> None:
    """Draw the en face image, dimmed under ``overlay`` if there is one, and hatch the excluded regions."""
    image = theme.create_image(data.en_face).convertToFormat(QImage.Format.Format_RGB32)
    if overlay is not None:
        with QPainter(image) as image_painter:
            image_painter.fillRect(image.rect(), _DIMMING)
            image_painter.drawImage(0, 0, overlay)
    # Rendered here, because PDF viewers and printers interpolate differently.
    rendered = QImage(get_raster_size(layout.box), QImage.Format.Format_RGB32)
    rendered.fill("white")
    with QPainter(rendered) as image_painter:
        image_painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
        EnFaceLayout(layout.geometry, QRectF(rendered.rect())).draw_image(image_painter, image)
    painter.drawImage(layout.box, rendered)
    layout.draw_hatched_mask(painter, figure_data.get_exclusion_mask(data.analysis), 5, 0.5)
