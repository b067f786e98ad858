"""Draws one B-scan's pixels and overlays in a view."""

from dataclasses import dataclass

from PySide6.QtCore import QLineF, QPointF, QRectF, QSizeF, Qt
from PySide6.QtGui import QColor, QImage, QPainter, QPen, QTransform

from ubix_engine import Analysis, Volume
from ubix_engine.anatomy.layers import Fluid
from ubix_engine.arrays import Pixels
from ubix_viewer.painting import bscan_overlays, theme
from ubix_viewer.presentation.quantities import EZ_LOSS_AREA
from ubix_viewer.qt.views.heat_map import draw_heat_map
from ubix_viewer.qt.views.stroke import draw_edit, get_caliper_line
from ubix_viewer.qt.views.viewport import BScanViewport
from ubix_viewer.records.gradings import Caliper
from ubix_viewer.session import ViewerSession
from ubix_viewer.session.tools import CORRECTION_TOOLS

_ALIGN = Qt.AlignmentFlag
_MAX_SCALE_BAR_LENGTH = 64  # widget pixels
_LINE_WIDTH = 1.4
_LEGEND_OFFSET, _MIN_WIDTH_FOR_LEGEND = 122, 620  # keeps the legend clear of the scale bars and the caption
_INVERTED_TEXT_COLOUR = "#0f6f9f"


def draw_bscan_pixels(
    viewport: BScanViewport, size: QSizeF, pixels: Pixels, intensity_limits: tuple[float, float], painter: QPainter
) -> None:
    """Draw the part of the (row, A-scan) ``pixels`` that ``viewport`` shows in a widget of ``size``."""
    visible = viewport.get_visible_rect(size).toAlignedRect()
    area = viewport.get_transform(size).mapRect(QRectF(visible))
    cropped = pixels[visible.top() : visible.bottom() + 1, visible.left() : visible.right() + 1]
    image = theme.create_image(cropped, intensity_limits)
    image.convertTo(QImage.Format.Format_RGB32)  # Qt scales RGB32 several times faster than greyscale
    target_size = (area.size() * painter.device().devicePixelRatio()).toSize().boundedTo(image.size())
    if target_size != image.size():  # drawImage would downsample by skipping pixels, which coarsens speckle
        image = image.scaled(target_size, mode=Qt.TransformationMode.SmoothTransformation)
    painter.setRenderHint(QPainter.RenderHint.Antialiasing, False)  # it slows a scaled image, for its edges only
    painter.drawImage(area, image)


@dataclass(frozen=True)
class BScanOverlayRenderer:
    """Draws the overlays of B-scan ``index``. ``transform`` maps its pixels, and ``area`` is its visible rectangle."""

    painter: QPainter
    session: ViewerSession
    volume: Volume
    index: int
    transform: QTransform
    area: QRectF

    def draw_overlays(self, caption: str, dragged_caliper: Caliper | None, show_pointer: bool) -> None:
        """Draw everything but ``dragged_caliper``. Without overlays, only the notices remain."""
        painter, display = self.painter, self.session.display
        painter.setFont(theme.get_font(12))
        if display.overlays:
            self._draw_segmentation()
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(QPen(QColor(_INVERTED_TEXT_COLOUR if display.inverted else theme.THEME["text"]), 1.5))
        text_area = self.area.adjusted(10, 8, -10, -8)
        if self.index in self.volume.missing:
            painter.drawText(text_area, _ALIGN.AlignCenter, "This B-scan is missing from the file")
        if self.volume.synthetic:
            painter.drawText(text_area.adjusted(20, 0, 0, 0), _ALIGN.AlignLeft | _ALIGN.AlignTop, "Synthetic")
        if not display.overlays:
            return
        if caption:
            half_width = painter.fontMetrics().horizontalAdvance(caption) / 2
            colour = theme.CURSOR if display.tool in CORRECTION_TOOLS else "white"
            theme.draw_label(painter, text_area.bottomRight() - QPointF(half_width, 8), caption, colour)
        bscan_overlays.draw_side_labels(painter, text_area, self.volume)
        corner = text_area.bottomLeft()
        bscan_overlays.draw_scale_bars(painter, self.transform, self.volume, corner, _MAX_SCALE_BAR_LENGTH)
        for caliper in self.session.scan_state.grading.calipers:
            if caliper.bscan == self.index and caliper != dragged_caliper:
                bscan_overlays.draw_caliper(painter, self.transform, self.volume, get_caliper_line(caliper))
        if show_pointer and (column := self.session.cursor.column) is not None:
            self._draw_vertical_line(column, self.area.top(), self.area.bottom(), theme.CURSOR)

    def _draw_segmentation(self) -> None:
        scan_state, painter = self.session.scan_state, self.painter
        if analysis := scan_state.analysis:
            self._draw_analysis(analysis)
            return
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        boundaries = scan_state.get_provisional_boundaries(self.index)
        if boundaries is not None and self.session.display.layers:
            bscan_overlays.draw_boundary_rows(painter, self.transform, boundaries, _LINE_WIDTH)
        if scan_state.is_masked:
            for edit in scan_state.grading.settings.edits:
                if edit.bscan == self.index:
                    draw_edit(painter, self.transform, edit)
            if position := scan_state.fovea_position:
                self._draw_fovea(*position)

    def _draw_analysis(self, analysis: Analysis) -> None:
        painter, transform, index, display = self.painter, self.transform, self.index, self.session.display
        if display.heat_map:
            draw_heat_map(painter, transform, analysis, index)
        if analysis.excluded[index]:  # its segmentation is not used, so it is not drawn
            painter.setPen(QPen(QColor(theme.THEME["warning"]), 2, Qt.PenStyle.DashLine))
            painter.drawRect(self.area.adjusted(1, 1, -1, -1))
            return
        bscan_overlays.draw_artifact_columns(painter, transform, self.area, analysis.exclusion.excluded_columns[index])
        if analysis.ubix and (display.layers or display.tool in CORRECTION_TOOLS):
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            bscan_overlays.draw_lesions(painter, transform, analysis, index)
            bscan_overlays.draw_boundaries(painter, transform, analysis.anatomy, index, _LINE_WIDTH)
            if self.area.width() >= _MIN_WIDTH_FOR_LEGEND:
                bscan_overlays.draw_boundary_legend(painter, self.area.bottomLeft() + QPointF(_LEGEND_OFFSET, -16))
                self._draw_lesion_legend(analysis)
            if (fovea := analysis.measurements.fovea).found:
                self._draw_fovea(*fovea.position)

    def _draw_lesion_legend(self, analysis: Analysis) -> None:
        """Name the lesions on this B-scan in their colours, in a row at the top right."""
        retinal_maps, index = analysis.survey, self.index
        has_irf, has_srf = retinal_maps.bscan_has_fluid[index]
        entries = (
            ("IRF", bscan_overlays.FLUID_COLOURS[Fluid.INTRARETINAL], has_irf),
            ("SRF", bscan_overlays.FLUID_COLOURS[Fluid.SUBRETINAL], has_srf),
            ("PED", bscan_overlays.PED_COLOUR, retinal_maps.ped_mask[index].any()),
            ("Atrophy", bscan_overlays.ATROPHY_COLOUR, retinal_maps.atrophy_mask[index].any()),
            (EZ_LOSS_AREA.label, bscan_overlays.EZ_LOSS_COLOUR, retinal_maps.ez_loss_mask[index].any()),
        )
        right = self.area.right() - 30
        for label, colour, is_present in reversed(entries):
            if is_present:
                width = self.painter.fontMetrics().horizontalAdvance(label) + 10
                theme.draw_label(self.painter, QPointF(right - width / 2, self.area.top() + 15), label, colour)
                right -= width

    def _draw_fovea(self, bscan: float, column: float) -> None:
        if round(bscan) == self.index:
            x = self._draw_vertical_line(column + 0.5, self.area.top() + 23, self.area.top() + 35, "white")
            theme.draw_label(self.painter, QPointF(x, self.area.top() + 14), "Fovea")

    def _draw_vertical_line(self, column: float, top: float, bottom: float, colour: str) -> float:
        """Draw a line at the B-scan's ``column``, and return its x in the widget."""
        x = self.transform.map(QPointF(column, 0)).x()
        self.painter.setPen(QPen(QColor(colour), 1))
        self.painter.drawLine(QLineF(x, top, x, bottom))
        return x
