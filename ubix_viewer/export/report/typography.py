"""Text styles and text blocks. Text is never parsed as markup, and no character is dropped."""

import re
import unicodedata
from dataclasses import dataclass
from functools import cache, partial

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QFont, QFontMetricsF, QPainter, QTextLayout, QTextOption

from ubix_viewer.export.report.layout import MUTED_COLOUR, TEXT_COLOUR, Block
from ubix_viewer.painting import theme

LEFT, CENTRE, RIGHT = 0.0, 0.5, 1.0
_BASELINE = 1.06  # from the top of a line, as a multiple of the font size


@dataclass(frozen=True)
class TextStyle:
    """A font size in layout units, a weight and a colour."""

    size: int = 11
    bold: bool = False
    colour: str = TEXT_COLOUR

    @property
    def font(self) -> QFont:
        font = theme.get_font(self.size, self.bold)
        font.setHintingPreference(QFont.HintingPreference.PreferNoHinting)
        return font

    @property
    def height(self) -> float:
        return self.size * 1.4

    def measure_width(self, text: str) -> float:
        return QFontMetricsF(self.font).horizontalAdvance(make_printable(text))

    def apply(self, painter: QPainter) -> None:
        painter.setFont(self.font)
        painter.setPen(QColor(self.colour))

    def draw_text(self, painter: QPainter, x: float, top: float, text: str, anchor: float = LEFT) -> None:
        """Draw one line of ``text``, with the fraction ``anchor`` of its width to the left of ``x``."""
        self.apply(painter)
        origin = QPointF(x - anchor * self.measure_width(text), top + self.size * _BASELINE)
        painter.drawText(origin, make_printable(text))

    def build_line(self, text: str, anchor: float = LEFT) -> Block:
        def draw(painter: QPainter, area: QRectF) -> None:
            self.draw_text(painter, area.left() + anchor * area.width(), area.top(), text, anchor)

        return Block(self.height, draw)

    def elide(self, text: str, width: float) -> str:
        return QFontMetricsF(self.font).elidedText(make_printable(text), Qt.TextElideMode.ElideRight, width)

    def build_paragraph(self, text: str, width: float, bullet: str = "") -> list[Block]:
        """Wrap ``text`` to ``width``, and return a block per line, so that a page can break between any two."""
        indent = self.size if bullet else 0

        def draw(layout: QTextLayout, line_index: int, painter: QPainter, area: QRectF) -> None:
            self.draw_text(painter, area.left(), area.top(), "" if line_index else bullet)
            line = layout.lineAt(line_index)
            line.draw(painter, QPointF(area.left() + indent, area.top() + self.size * _BASELINE - line.ascent()))

        layouts = [self._wrap_text(part, width - indent) for part in text.splitlines()]
        return [
            Block(self.height, partial(draw, layout, line_index))
            for layout in layouts
            for line_index in range(layout.lineCount())
        ]

    def build_sentences(self, text: str, width: float) -> list[Block]:
        """Like :meth:`build_paragraph`, but break a line only between sentences, unless one exceeds ``width``."""
        lines: list[str] = []
        for sentence in re.split(r"(?<=\.) ", text):
            if lines and self.measure_width(f"{lines[-1]} {sentence}") <= width:
                lines[-1] += f" {sentence}"
            else:
                lines.append(sentence)
        return self.build_paragraph("\n".join(lines), width)

    def _wrap_text(self, text: str, width: float) -> QTextLayout:
        layout = QTextLayout(make_printable(text), self.font)
        option = QTextOption(Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignAbsolute)
        option.setWrapMode(QTextOption.WrapMode.WrapAtWordBoundaryOrAnywhere)
        option.setTextDirection(Qt.LayoutDirection.LayoutDirectionAuto)
        option.setUseDesignMetrics(True)
        layout.setTextOption(option)
        layout.setCacheEnabled(True)
        layout.beginLayout()
        while (line := layout.createLine()).isValid():
            line.setLineWidth(width)
        layout.endLayout()
        return layout


BODY, BOLD, SMALL = TextStyle(), TextStyle(bold=True), TextStyle(9, colour=MUTED_COLOUR)
CAPTION, HEADING, HEADLINE = TextStyle(10, bold=True), TextStyle(14, bold=True), TextStyle(20, bold=True)


def make_printable(text: str) -> str:
    """Replace control characters in ``text`` with spaces, and characters without a font with their code points."""
    return "".join(map(_make_character_printable, text.expandtabs(4)))


def find_unprintable(text: str) -> list[str]:
    """Return the characters of ``text`` that no installed font has."""
    return [character for character in dict.fromkeys(text) if not _has_font(character)]


def _make_character_printable(character: str) -> str:
    if unicodedata.category(character) in ("Cc", "Zl", "Zp"):
        return " "
    return character if _has_font(character) else f"[U+{ord(character):04X}]"


@cache
def _has_font(character: str) -> bool:
    category = unicodedata.category(character)
    if category == "Cs":  # a surrogate, which stands for an undecodable byte in a file name
        return False
    is_invisible = category in ("Cc", "Cf", "Zl", "Zp", "Zs") or "VARIATION SELECTOR" in unicodedata.name(character, "")
    if is_invisible or character.isascii():
        return True
    return all(0 not in run.glyphIndexes() for run in _shape_text(character).glyphRuns())


def _shape_text(text: str) -> QTextLayout:
    layout = QTextLayout(text, BODY.font)
    layout.beginLayout()
    layout.createLine()
    layout.endLayout()
    return layout
