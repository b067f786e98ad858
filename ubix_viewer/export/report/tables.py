"""Blocks for tables."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from PySide6.QtCore import QRectF
from PySide6.QtGui import QPainter

from ubix_viewer.export.report.layout import Block, add_background
from ubix_viewer.export.report.typography import BODY, BOLD, CAPTION, RIGHT, TextStyle

type _CellPainter = Callable[[Sequence[str], TextStyle, QPainter, QRectF], None]

_CELL_STYLE = TextStyle(10)
_ROW_PADDING = 1.0
_MIN_CELL_GAP = 8


def build_table(
    titles: Sequence[str], rows: Iterable[Sequence[str]], cell_widths: Sequence[float], bold_first: bool = False
) -> list[Block]:
    """Return a block per row: a left-aligned label, then right-aligned cells of ``cell_widths`` at the right edge."""

    def draw_cells(cells: Sequence[str], style: TextStyle, painter: QPainter, area: QRectF) -> None:
        style.draw_text(painter, area.left(), area.top(), cells[0])
        for index, cell in enumerate(cells[1:], 1):
            style.draw_text(painter, area.right() - sum(cell_widths[index:]), area.top(), cell, RIGHT)

    return _build_table_rows(titles, rows, draw_cells, bold_first)


def build_text_table(rows: Sequence[Sequence[str]], width: float) -> list[Block]:
    """Return a block for each of ``rows``, of which the first has the titles. Columns are sized to their content.

    If they exceed ``width``, the widest column is narrowed, and its cells are elided.
    """
    columns = zip(*rows, strict=True)
    widths = [max(CAPTION.measure_width(title), *map(_CELL_STYLE.measure_width, cells), 0) for title, *cells in columns]
    while (excess := sum(widths) + _MIN_CELL_GAP * (len(widths) - 1) - width) > 1:
        widths[widths.index(max(widths))] -= min(excess, max(widths) / 10)
    gap = (width - sum(widths)) / (len(widths) - 1)

    def draw_cells(cells: Sequence[str], style: TextStyle, painter: QPainter, area: QRectF) -> None:
        x, style = area.left(), replace(style, size=_CELL_STYLE.size)
        for cell, cell_width in zip(cells, widths, strict=True):
            style.draw_text(painter, x, area.top(), style.elide(cell, cell_width + 1))
            x += cell_width + gap

    return _build_table_rows(rows[0], rows[1:], draw_cells, bold_first=False)


def _build_table_rows(
    titles: Sequence[str], rows: Iterable[Sequence[str]], draw_cells: _CellPainter, bold_first: bool
) -> list[Block]:
    """Return the title row and the striped body rows."""

    def build_block(cells: Sequence[str], style: TextStyle) -> Block:
        return Block(
            style.height + 2 * _ROW_PADDING,
            lambda painter, area: draw_cells(cells, style, painter, area.translated(0, _ROW_PADDING)),
        )

    body = [build_block(cells, BOLD if bold_first and not index else BODY) for index, cells in enumerate(rows)]
    return [
        build_block(titles, CAPTION),
        *(row if index % 2 else add_background(row) for index, row in enumerate(body)),
    ]
