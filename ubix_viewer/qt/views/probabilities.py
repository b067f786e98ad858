"""Bars of the volume's stage probabilities without and with exclusion. They also serve as the stage legend."""

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPaintEvent

from ubix_engine import Prediction
from ubix_engine.staging.messages import format_probability
from ubix_viewer.painting import theme
from ubix_viewer.qt.views.figure import TITLE_HEIGHT
from ubix_viewer.qt.widgets import VolumeView
from ubix_viewer.session import ViewerSession

_MIDDLE = Qt.AlignmentFlag.AlignVCenter
_LINE_HEIGHT, _MAX_ROW_HEIGHT, _NUMBER_WIDTH, _MIN_WIDTH = 16, 64, 40, 172


class ProbabilityBars(VolumeView):
    """For each stage, its name above one bar for MIL and one for UBIX."""

    def __init__(self, session: ViewerSession) -> None:
        super().__init__("Volume probabilities", session.cursor.step_up)
        self._scan_state = session.scan_state
        self.setMinimumWidth(_MIN_WIDTH)
        self.setToolTip("Stage probabilities of the whole scan. MIL uses every B-scan; UBIX omits the excluded ones.")
        self._scan_state.changed.connect(self._update_contents)

    def _update_contents(self) -> None:
        analysis = self._scan_state.analysis
        pairs = zip(analysis.stages, analysis.ubix.probabilities, strict=True) if analysis and analysis.ubix else ()
        self.setAccessibleDescription(
            ", ".join(f"{name} {format_probability(probability)}" for name, probability in pairs)
        )
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        if not (analysis := self._scan_state.analysis):
            return
        colours, column_width = theme.get_stage_colours(len(analysis.stages)), self.width() / 2
        row_height = min((self.height() - TITLE_HEIGHT) / len(colours), _MAX_ROW_HEIGHT)
        # For an ungradable scan, the MIL probabilities would be mistaken for a result.
        predictions = {"MIL": analysis.mil if analysis.ubix else None, "UBIX": analysis.ubix}
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            for column, title in enumerate(predictions):
                _draw_text(painter, QRectF(column * column_width, 0, column_width, TITLE_HEIGHT), title, "muted", 12)
            for stage, (name, colour) in enumerate(zip(analysis.stages, colours, strict=True)):
                top = TITLE_HEIGHT + stage * row_height
                _draw_bar(painter, QRectF(0, top + 4, 8, 8), colour)
                _draw_text(painter, QRectF(13, top, self.width() - 13, _LINE_HEIGHT), name, "text", 12)
                for column, prediction in enumerate(predictions.values()):
                    track = QRectF(column * column_width, top + _LINE_HEIGHT + 4, column_width - _NUMBER_WIDTH - 4, 6)
                    _draw_bar(painter, track, QColor(theme.THEME["raised"]))
                    if prediction:
                        _draw_probability(painter, track, prediction, stage, colour)


def _draw_probability(painter: QPainter, track: QRectF, prediction: Prediction, stage: int, colour: QColor) -> None:
    """Fill ``track`` in proportion to the probability of ``stage``. The predicted and competing stages are bold."""
    probability = float(prediction.probabilities[stage])
    is_stated = stage in (prediction.stage, prediction.competing_stage)
    _draw_bar(painter, track.adjusted(0, 0, track.width() * (probability - 1), 0), colour)
    label_area = QRectF(track.right() + 4, track.center().y() - _LINE_HEIGHT / 2, _NUMBER_WIDTH, _LINE_HEIGHT)
    _draw_text(painter, label_area, format_probability(probability), "text" if is_stated else "muted", 11, is_stated)


def _draw_text(painter: QPainter, area: QRectF, text: str, colour: str, size: int, bold: bool = False) -> None:
    painter.setPen(QColor(theme.THEME[colour]))
    painter.setFont(theme.get_font(size, bold))
    painter.drawText(
        area, _MIDDLE, painter.fontMetrics().elidedText(text, Qt.TextElideMode.ElideRight, int(area.width()))
    )


def _draw_bar(painter: QPainter, area: QRectF, colour: QColor) -> None:
    painter.setPen(Qt.PenStyle.NoPen)
    painter.setBrush(colour)
    painter.drawRoundedRect(area, 2, 2)
