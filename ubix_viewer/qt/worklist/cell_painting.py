"""Draws the cells of a table of recorded scans."""

from PySide6.QtCore import QRect, Qt
from PySide6.QtGui import QColor, QPainter

from ubix_engine import Urgency
from ubix_viewer.painting import theme
from ubix_viewer.presentation import findings, worklist

_TEXT_MARGIN = 3
_TWO_LINE_FONT_SIZE, _TWO_LINE_OFFSET = 11, 6
_TEXT_ALIGNMENT = Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter
# The theme keys of each badge's background and text. Other values have no badge.
BADGE_COLOURS = {
    findings.get_urgency_label(Urgency.REVIEW): ("warning", "window"),
    findings.get_urgency_label(Urgency.SOON): ("soon", "window"),
    findings.get_urgency_label(Urgency.URGENT): ("urgent", "text"),
    worklist.ERROR: ("text", "window"),
}


def draw_text_cell(painter: QPainter, area: QRect, text: str, colour: str) -> None:
    """Draw ``text``, elided to fit ``area``, in the theme's ``colour``."""
    area = area.adjusted(_TEXT_MARGIN, 0, -_TEXT_MARGIN, 0)
    painter.setPen(QColor(theme.THEME[colour]))
    elided_text = painter.fontMetrics().elidedText(text, Qt.TextElideMode.ElideRight, area.width())
    painter.drawText(area, _TEXT_ALIGNMENT, elided_text)


def draw_headline_cell(painter: QPainter, area: QRect, headline: str, colour: str) -> None:
    """Draw two competing stages on two lines if they do not fit on one, as eliding would hide the second."""
    first_line, separator, second_line = headline.partition(" or ")
    if not separator or painter.fontMetrics().horizontalAdvance(headline) <= area.width() - 2 * _TEXT_MARGIN:
        draw_text_cell(painter, area, headline, colour)
        return
    painter.save()
    painter.setFont(theme.get_font(_TWO_LINE_FONT_SIZE))
    for direction, line in ((-1, first_line), (1, f"or {second_line}")):
        draw_text_cell(painter, area.translated(0, direction * _TWO_LINE_OFFSET), line, colour)
    painter.restore()


def draw_badge_cell(painter: QPainter, area: QRect, text: str) -> None:
    """Draw ``text``, a key of :data:`BADGE_COLOURS`, on a rounded background."""
    background_colour, text_colour = (QColor(theme.THEME[key]) for key in BADGE_COLOURS[text])
    area = area.adjusted(2, 4, -10, -4)
    painter.save()
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    painter.setPen(Qt.PenStyle.NoPen)
    painter.setBrush(background_colour)
    painter.drawRoundedRect(area, 4, 4)
    painter.setPen(text_colour)
    painter.setFont(theme.get_font(12, bold=True))
    painter.drawText(area, Qt.AlignmentFlag.AlignCenter, text)
    painter.restore()
