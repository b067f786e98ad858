"""The interactive plots of the UBIX paper's Figure 5: uncertainty, logits and stages on one B-scan axis."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QPointF, QRectF, Qt, QTimer, Signal
from PySide6.QtGui import QColor, QMouseEvent, QPainter
from PySide6.QtWidgets import QGraphicsItem

from ubix_engine import Analysis
from ubix_engine.arrays import Ints
from ubix_engine.scan.numbering import find_runs
from ubix_viewer.painting import theme
from ubix_viewer.presentation import figure_data
from ubix_viewer.presentation.grading_labels import HIDDEN
from ubix_viewer.qt.views.overlays import ExclusionBands, create_pen
from ubix_viewer.qt.widgets import WheelStepFilter
from ubix_viewer.session import ViewerSession

TITLE_HEIGHT, AXIS_HEIGHT = 22, 18
"""The margins above and below the plots, in pixels. Adjacent views use the same, to align with them."""
_REDRAW_DELAY_MS = 45


class _BScanViewBox(pg.ViewBox):  # type: ignore[misc]
    """A view box whose y axis is the B-scan number. A click or a drag calls ``select_bscan`` with the index."""

    def __init__(self, select_bscan: Callable[[int], None]) -> None:
        super().__init__(enableMouse=False, enableMenu=False, defaultPadding=0)
        self._select_bscan = select_bscan
        self.disableAutoRange()

    def mouseClickEvent(self, event: Any) -> None:
        event.accept()
        self._select_bscan(round(self.mapSceneToView(event.scenePos()).y()) - 1)

    def mouseDragEvent(self, event: Any, axis: int | None = None) -> None:
        self.mouseClickEvent(event)


class BScanPlots(pg.GraphicsLayoutWidget):  # type: ignore[misc]
    """Three plots that share the B-scan axis. Dragging the dashed line changes the exclusion threshold."""

    double_clicked = Signal()

    def __init__(self, session: ViewerSession) -> None:
        super().__init__()
        self._session, self._scan_state = session, session.scan_state
        self._is_dragging = False
        self._plotted_key: tuple[object, ...] = ()
        self._titles = ["Uncertainty", "Stage logits", "Stage"]
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setAccessibleName("Results for each B-scan")
        self.setMinimumSize(260, 120)
        self.ci.setContentsMargins(0, TITLE_HEIGHT, 0, 0)
        self.ci.setSpacing(8)
        self.plots = self.uncertainty, self.logits, self.banners = [self._add_plot(n) for n in range(3)]
        for index, stretch in enumerate((9, 10)):
            self.ci.layout.setColumnStretchFactor(index, stretch)
            self.ci.layout.setColumnPreferredWidth(index, 0)
        self.ci.layout.setColumnFixedWidth(2, 64)
        self.banners.setXRange(0, 2)
        self.banners.getAxis("bottom").setTicks([[(0.5, "MIL"), (1.5, "UBIX")]])
        self.banners.getAxis("bottom").setStyle(tickLength=0, hideOverlappingLabels=False)
        self.banners.getAxis("bottom").setPen(None)
        self.banners.getAxis("bottom").setTickPen(QColor(0, 0, 0, 0))

        self.banner_image = _add_item(self.banners, pg.ImageItem())
        self.bands = [_add_item(plot, ExclusionBands(hatched=plot is self.banners)) for plot in self.plots]
        self.bands[2].setZValue(-1)  # visible only where the banner is transparent
        _add_item(self.banners, pg.InfiniteLine(1, pen=create_pen(theme.THEME["panel"], width=3)))
        self.curve = _add_curve(self.uncertainty)
        self.dots = [_add_item(plot, pg.ScatterPlotItem(pen=None, size=7)) for plot in self.plots[:2]]
        for dots in self.dots:
            dots.setZValue(10)
        self.logit_curves: list[tuple[pg.PlotCurveItem, pg.PlotCurveItem]] = []
        dashed, hover = (
            create_pen(theme.THEME["warning"], width=width, style=Qt.PenStyle.DashLine) for width in (1.5, 3)
        )
        self.threshold = _add_item(self.uncertainty, pg.InfiniteLine(movable=True, pen=dashed, hoverPen=hover))
        self.threshold.setCursor(Qt.CursorShape.SizeHorCursor)
        self.threshold.sigDragged.connect(self._on_threshold_dragged)
        self.threshold.sigPositionChangeFinished.connect(self._on_threshold_released)
        self.cursors = [
            _add_item(plot, pg.InfiniteLine(angle=0, pen=create_pen(theme.CURSOR, width=1.5))) for plot in self.plots
        ]

        WheelStepFilter(self.viewport(), session.cursor.step_up)
        self._scan_state.opened.connect(self._show_scan)
        self.redraw_timer = QTimer(self, singleShot=True, interval=_REDRAW_DELAY_MS)
        self.redraw_timer.timeout.connect(self._show_analysis)
        self._scan_state.changed.connect(self._schedule_redraw)
        session.display.changed.connect(self._schedule_redraw)
        session.cursor.moved.connect(self._show_cursor)
        self._show_scan()

    def _add_plot(self, index: int) -> pg.PlotItem:
        plot = self.addPlot(0, index, viewBox=_BScanViewBox(self._session.cursor.go_to_bscan), enableMenu=False)
        plot.ctrlMenu.setParent(self, plot.ctrlMenu.windowFlags())  # pyqtgraph creates it without an owner
        plot.hideButtons()
        plot.layout.setContentsMargins(0, 0, 0, 0)
        plot.showAxis("left", index == 0)
        for side in ("left", "bottom"):
            axis = plot.getAxis(side)
            axis.setTickFont(theme.get_font(11))
            axis.setPen(theme.THEME["line"])
            axis.setStyle(maxTickLevel=0, tickLength=3, tickTextOffset=1 if side == "bottom" else 3)
            axis.enableAutoSIPrefix(False)
        plot.getAxis("bottom").setHeight(AXIS_HEIGHT)
        plot.getAxis("left").setWidth(28)
        return plot

    def drawForeground(self, painter: QPainter, exposed: QRectF) -> None:
        """Draw the titles. A ``PlotItem`` title would set the plot's minimum width, and shift the columns."""
        painter.setFont(theme.get_font(12))
        if self._scan_state.volume and exposed.top() < TITLE_HEIGHT:
            painter.setPen(QColor(theme.THEME["muted"]))
            for plot, title in zip(self.plots, self._titles, strict=True):
                area = plot.vb.sceneBoundingRect()
                text = painter.fontMetrics().elidedText(title, Qt.TextElideMode.ElideRight, int(area.width()) + 8)
                painter.drawText(
                    QRectF(area.left() - 8, 0, area.width() + 16, TITLE_HEIGHT), Qt.AlignmentFlag.AlignCenter, text
                )

        if self._scan_state.is_masked:
            plots = self.uncertainty.vb.sceneBoundingRect().united(self.logits.vb.sceneBoundingRect())
            theme.draw_label(painter, plots.center() - QPointF(0, plots.height() / 4), HIDDEN, theme.THEME["muted"])

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self.double_clicked.emit()

    def _show_scan(self) -> None:
        volume = self._scan_state.volume
        self.ci.setVisible(volume is not None)
        if volume:
            for plot in self.plots:
                plot.invertY(not self._session.cursor.is_first_at_bottom)
                plot.setYRange(0.5, len(volume) + 0.5)
            numbers = figure_data.get_bscan_ticks(len(volume))
            if numbers[:3] == [1, 2, 4]:  # the first two labels would overlap
                numbers.remove(1)
            self.uncertainty.getAxis("left").setTicks([[(number, str(number)) for number in numbers]])
            self._show_cursor()
        self.viewport().update()

    def _schedule_redraw(self) -> None:
        """Clear the plots immediately, but delay drawing them, so that it does not add to the other views' repaint."""
        analysis = self._scan_state.analysis
        if (analysis, self._session.display.member, self._scan_state.is_masked) == self._plotted_key:
            return
        if not analysis:
            self._show_analysis()
        elif not self.redraw_timer.isActive():
            self.redraw_timer.start()

    def _show_analysis(self) -> None:
        analysis = self._scan_state.analysis
        self._plotted_key = (analysis, self._session.display.member, self._scan_state.is_masked)
        for bands in self.bands:
            bands.set_runs(find_runs(analysis.excluded) if analysis else [])
        curves = [curve for pair in self.logit_curves for curve in pair]
        for item in (self.curve, self.threshold, self.banner_image, *self.dots, *curves):
            item.setVisible(analysis is not None)
        for plot in self.plots[:2]:
            plot.getAxis("bottom").setTicks([[]])
        self._titles[0] = analysis.settings.measure.label if analysis else "Uncertainty"
        if result := self._scan_state.result:
            self._plot_uncertainty(result.analysis)
            self._plot_logits(result.analysis)
            self._plot_banners(result.analysis, result.bscan_stages)
        self.viewport().update()

    def _plot_uncertainty(self, analysis: Analysis) -> None:
        curve = figure_data.get_uncertainty_curve(analysis)
        self.curve.setData(curve, np.arange(1, len(curve) + 1), connect="finite", pen=create_pen(theme.THEME["text"]))
        self.dots[0].setData(pos=figure_data.find_isolated_points(curve), brush=theme.THEME["text"])
        limits = figure_data.get_uncertainty_range(analysis)
        _set_range(self.uncertainty, limits)
        self.threshold.setBounds(limits)
        if not self._is_dragging:
            self.threshold.setValue(analysis.exclusion.threshold)

    def _plot_logits(self, analysis: Analysis) -> None:
        numbers = np.arange(1, len(analysis.volume) + 1)
        before, after = figure_data.get_logit_curves(analysis, self._session.display.member)
        colours = theme.get_stage_colours(len(analysis.stages))
        while len(self.logit_curves) < len(colours):
            self.logit_curves.append((_add_curve(self.logits), _add_curve(self.logits)))
        for unused in (curve for pair in self.logit_curves[len(colours) :] for curve in pair):
            unused.hide()
        spots = []
        for stage, (colour, (dotted, solid)) in enumerate(zip(colours, self.logit_curves, strict=False)):
            dotted.setData(
                before[:, stage], numbers, connect="finite", pen=create_pen(colour, style=Qt.PenStyle.DotLine)
            )
            solid.setData(after[:, stage], numbers, connect="finite", pen=create_pen(colour))
            spots += [{"pos": point, "brush": colour} for point in figure_data.find_isolated_points(after[:, stage])]
        self.dots[1].setData(spots)
        _set_range(self.logits, figure_data.get_logit_range(before, after))

    def _plot_banners(self, analysis: Analysis, stages: Ints) -> None:
        palette = [*theme.get_stage_colours(len(analysis.stages)), theme.get_other_disease_colour(), QColor(0, 0, 0, 0)]
        stages = np.where(analysis.triage.other_disease_mask[:, None] & (stages >= 0), len(analysis.stages), stages)
        colours = np.array([colour.getRgb() for colour in palette], np.uint8)[stages]
        self.banner_image.setImage(colours, levels=None, autoLevels=False)
        self.banner_image.setRect(QRectF(0, 0.5, 2, len(analysis.volume)))

    def _show_cursor(self) -> None:
        for cursor in self.cursors:
            cursor.setValue(self._session.cursor.index + 1)

    def _on_threshold_dragged(self) -> None:
        merge, self._is_dragging = self._is_dragging, True
        self._session.editor.update_settings(threshold=float(self.threshold.value()), merge=merge)

    def _on_threshold_released(self) -> None:
        self._is_dragging = False


def _add_item(plot: pg.PlotItem, item: Any) -> Any:
    plot.vb.addItem(item, ignoreBounds=True)
    return item


def _add_curve(plot: pg.PlotItem) -> pg.PlotCurveItem:
    """The curve is cached as a pixmap, so that moving the cursor does not redraw it."""
    curve = _add_item(plot, pg.PlotCurveItem())
    curve.setCacheMode(QGraphicsItem.CacheMode.DeviceCoordinateCache)
    return curve


def _set_range(plot: pg.PlotItem, limits: tuple[float, float]) -> None:
    plot.setXRange(*limits)
    plot.getAxis("bottom").setTicks([figure_data.get_value_ticks(*limits)])
