"""Page layout from blocks that are stacked vertically. Lengths are in 1/96 inch."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import zip_longest

from PySide6.QtCore import QPointF, QRectF, QSizeF
from PySide6.QtGui import QColor, QPainter, QPen

TEXT_COLOUR, MUTED_COLOUR = "#000000", "#555555"
RULE_COLOUR, BACKGROUND_COLOUR = "#b5b5b5", "#efefef"
GUTTER = 14
_MAX_UNBROKEN_HEIGHT = 300


@dataclass(frozen=True)
class Block:
    """A full-width element of ``height``, which can grow by up to ``stretch`` if its page has free height."""

    height: float
    draw: Callable[[QPainter, QRectF], None] = lambda painter, area: None
    stretch: float = 0


type LayoutColumn = tuple[float, Sequence[Block]]
"""A column's width, and its blocks from top to bottom."""


def get_total_height(blocks: Iterable[Block]) -> float:
    return sum(block.height for block in blocks)


def split_width(width: float, *proportions: float) -> list[float]:
    """Return column widths in ``proportions`` that, with the gutters between them, add up to ``width``."""
    return [(width - GUTTER * (len(proportions) - 1)) * proportion / sum(proportions) for proportion in proportions]


def build_rule(gap: float = 7, colour: str = RULE_COLOUR) -> Block:
    """Return a horizontal line with ``gap`` above and below it."""

    def draw(painter: QPainter, area: QRectF) -> None:
        painter.setPen(QPen(QColor(colour), 0.6))
        painter.drawLine(QPointF(area.left(), area.center().y()), QPointF(area.right(), area.center().y()))

    return Block(2 * gap, draw)


def build_row(*columns: LayoutColumn) -> Block:
    """Return ``columns`` side by side, as one block that is never split across pages."""

    def draw(painter: QPainter, area: QRectF) -> None:
        left = area.left()
        for width, blocks in columns:
            draw_blocks(painter, QRectF(left, area.top(), width, area.height()), blocks)
            left += width + GUTTER

    height = max(get_total_height(blocks) for _, blocks in columns)
    max_height = max(sum(block.height + block.stretch for block in blocks) for _, blocks in columns)
    return Block(height, draw, max_height - height)


def build_breakable_row(*columns: LayoutColumn) -> list[Block]:
    """Return ``columns`` side by side. If they are tall, each line is a block, so that pages can break between them."""
    if (row := build_row(*columns)).height <= _MAX_UNBROKEN_HEIGHT:
        return [row]
    widths = [width for width, _ in columns]
    lines = zip_longest(*(blocks for _, blocks in columns), fillvalue=Block(0))
    return [build_row(*((width, [cell]) for width, cell in zip(widths, line, strict=True))) for line in lines]


def stack_blocks(*blocks: Block) -> Block:
    """Return ``blocks`` as one block that is never split across pages."""
    stretch = sum(block.stretch for block in blocks)
    return Block(get_total_height(blocks), lambda painter, area: draw_blocks(painter, area, blocks), stretch)


def add_background(block: Block) -> Block:
    """Return ``block`` on a light grey background."""

    def draw(painter: QPainter, area: QRectF) -> None:
        painter.fillRect(area.adjusted(-3, 0, 3, 0), QColor(BACKGROUND_COLOUR))
        block.draw(painter, area)

    return Block(block.height, draw)


def fit_rect(size: QSizeF, area: QRectF) -> QRectF:
    """Return the largest rectangle with the aspect ratio of ``size`` in ``area``, top-aligned and centred."""
    scale = min(area.width() / size.width(), area.height() / size.height())
    return QRectF(QPointF(area.center().x() - scale * size.width() / 2, area.top()), size * scale)


def draw_blocks(painter: QPainter, area: QRectF, blocks: Sequence[Block]) -> None:
    """Draw ``blocks`` from the top of ``area``, and distribute the free height in proportion to their ``stretch``."""
    free_height = max(0.0, area.height() - get_total_height(blocks))
    total_stretch = sum(block.stretch for block in blocks)
    top, stretch_fraction = area.top(), min(1.0, free_height / total_stretch) if total_stretch else 0
    for block in blocks:
        height = block.height + stretch_fraction * block.stretch
        painter.save()
        block.draw(painter, QRectF(area.left(), top, area.width(), height))
        painter.restore()
        top += height


def paginate(blocks: Iterable[Block], height: float) -> list[list[Block]]:
    """Split ``blocks`` into pages of at most ``height``."""
    pages: list[list[Block]] = []
    used_height = 0.0
    for block in blocks:
        if not pages or used_height + block.height > height:
            pages.append([])
            used_height = 0
        pages[-1].append(block)
        used_height += block.height
    return pages
