"""Colours, fonts, image conversion and drawing primitives that the window and the reports share."""

from collections.abc import Sequence
from functools import cache
from string import Template

import numpy as np
from PySide6.QtCore import QLineF, QPointF, QRect, QRectF, QSize, Qt
from PySide6.QtGui import QColor, QFont, QFontDatabase, QImage, QPainter, QPen, QTransform

import ubix_resources
from ubix_engine import Analysis
from ubix_engine.arrays import Pixels
from ubix_engine.scan.volume import Localizer

THEME = {
    "window": "#0e1116",
    "panel": "#171c23",
    "raised": "#252d38",
    "line": "#37414f",
    "text": "#e8edf3",
    "muted": "#9aa7b6",
    "accent": "#2672b8",
    "focus": "#5fe3d0",
    "warning": "#f2b84b",
    "soon": "#f08a3c",
    "urgent": "#d92d3a",
}
CURSOR = "#5fe3d0"
# Okabe and Ito's palette, which is distinguishable with colour blindness. "No AMD" is deliberately not green.
_SCREEN_STAGES = ("#56b4e9", "#ece7c8", "#f0cf2e", "#cc79a7", "#ee5a2a")
# On paper each stage is also darker than the one before, for black-and-white printing.
_PAPER_STAGES = ("#dcecf7", "#e3c65c", "#e69f00", "#a8527f", "#7a2400")
_SCREEN_OTHER_DISEASE, _PAPER_OTHER_DISEASE = "#7a63f0", "#1a1147"


def interpolate_colours(names: Sequence[str], count: int) -> Pixels:
    """Return ``count`` RGBA colours, evenly spaced from the first of ``names`` to the last, as a (count, 4) array."""
    palette = np.array([QColor(name).getRgb() for name in names])
    positions = np.linspace(0, len(palette) - 1, count)
    channels = [np.interp(positions, range(len(palette)), channel) for channel in palette.T]
    return np.stack(channels, axis=1).round().astype(np.uint8)


def get_stage_colours(count: int, paper: bool = False) -> list[QColor]:
    """Return a colour for each of ``count`` stages, for the screen or for ``paper``."""
    return [QColor(*rgba) for rgba in interpolate_colours(_PAPER_STAGES if paper else _SCREEN_STAGES, count).tolist()]


def get_other_disease_colour(paper: bool = False) -> QColor:
    return QColor(_PAPER_OTHER_DISEASE if paper else _SCREEN_OTHER_DISEASE)


def build_style_sheet() -> str:
    """Return the application's Qt style sheet, with the ``THEME`` colours substituted."""
    template = Template(ubix_resources.STYLE.read_text("utf-8"))
    return template.substitute(THEME, resource_directory=ubix_resources.DIRECTORY.as_posix())


def get_font(pixel_size: int, bold: bool = False) -> QFont:
    """Return the bundled font. Ligatures are off, as they corrupt text that is copied from a PDF."""
    _load_fonts()
    font = QFont("Inter")
    font.setPixelSize(pixel_size)
    font.setWeight(QFont.Weight.DemiBold if bold else QFont.Weight.Normal)
    for feature in ("calt", "liga"):
        font.setFeature(QFont.Tag(feature), 0)
    return font


def draw_hatching(painter: QPainter, area: QRectF, colour: QColor, gap: float = 7, width: float = 1.2) -> None:
    """Draw a frame around ``area`` and diagonal lines ``gap`` apart inside it, which marks an excluded region."""
    painter.save()
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    painter.setPen(QPen(colour, width))
    painter.setBrush(Qt.BrushStyle.NoBrush)
    painter.drawRect(area)
    painter.setClipRect(area, Qt.ClipOperation.IntersectClip)
    painter.drawLines(get_hatch_lines(area, gap))
    painter.restore()


def get_hatch_lines(area: QRectF, gap: float) -> list[QLineF]:
    """Return diagonal lines, ``gap`` apart, that cover ``area`` and extend beyond it."""
    starts = np.arange(area.left() - area.height(), area.right(), gap).tolist()
    return [QLineF(x, area.bottom(), x + area.height(), area.top()) for x in starts]


def draw_outlined_polyline(painter: QPainter, points: Sequence[QPointF], colour: str, width: float) -> None:
    """Draw a polyline with a black outline, so that it is visible on any image and in greyscale."""
    for pen_colour, pen_width in (("black", width + 2.4), (colour, width)):
        painter.setPen(QPen(QColor(pen_colour), pen_width, c=Qt.PenCapStyle.FlatCap, j=Qt.PenJoinStyle.MiterJoin))
        painter.drawPolyline(points)


def draw_label(painter: QPainter, centre: QPointF, text: str, colour: QColor | str = "white") -> None:
    """Draw ``text`` on a dark background centred on ``centre``, so that it is legible on any image."""
    background = QRectF(painter.fontMetrics().boundingRect(QRect(), Qt.AlignmentFlag.AlignCenter, text))
    background.adjust(-background.height() / 6, 0, background.height() / 6, 0)
    background.moveCenter(centre)
    painter.save()
    painter.setPen(Qt.PenStyle.NoPen)
    painter.setBrush(QColor(0, 0, 0, 150))
    painter.drawRoundedRect(background, 2, 2)
    painter.setPen(QColor(colour))
    painter.drawText(background, Qt.AlignmentFlag.AlignCenter, text)
    painter.restore()


def create_rgba_image(rgba: Pixels) -> QImage:
    """Return a QImage copy of the (row, column, 4) array ``rgba``."""
    rgba = np.ascontiguousarray(rgba)
    row_count, column_count, _ = rgba.shape
    return QImage(rgba.data, column_count, row_count, 4 * column_count, QImage.Format.Format_RGBA8888).copy()


def create_image(pixels: Pixels, grey_limits: tuple[float, float] = (0, 255)) -> QImage:
    """Return a QImage copy of greyscale or RGB ``pixels``, with the two ``grey_limits`` mapped to black and white."""
    black, white = grey_limits
    lookup_table = np.clip((np.arange(256) - black) * 255 / (white - black), 0, 255).astype(np.uint8)
    mapped = pixels.tobytes().translate(lookup_table.tobytes())  # several times faster than NumPy's indexing
    image_format = QImage.Format.Format_RGB888 if pixels.ndim == 3 else QImage.Format.Format_Grayscale8
    return QImage(mapped, pixels.shape[1], pixels.shape[0], pixels[0].nbytes, image_format).copy()


def create_thumbnail(bscan: Pixels, grey_limits: tuple[float, float], size: QSize) -> QImage:
    """Return ``bscan`` scaled to ``size``."""
    subsampled = bscan[:: max(1, len(bscan) // (3 * size.height())), :: max(1, bscan.shape[1] // (2 * size.width()))]
    return create_image(subsampled, grey_limits).scaled(size, mode=Qt.TransformationMode.SmoothTransformation)


def draw_scan_lines(
    painter: QPainter,
    localizer: Localizer,
    transform: QTransform,
    analysis: Analysis | None,
    current_index: int | None,
    width: float = 1,
) -> None:
    """Draw each B-scan's line on the localizer: dashed if it is excluded, and highlighted for ``current_index``.

    ``transform`` maps localizer pixels to the painter's coordinates.
    """
    if localizer.lines is None:
        return
    indices = np.flatnonzero(np.isfinite(localizer.lines).all(axis=(1, 2))).tolist()
    for index in sorted(indices, key=lambda index: index == current_index):
        line = transform.map(QLineF(*localizer.lines[index].ravel().tolist()))
        if index == current_index:
            draw_outlined_polyline(painter, [line.p1(), line.p2()], CURSOR, 2 * width)
            continue
        if analysis and analysis.excluded[index]:
            painter.setPen(QPen(QColor(THEME["warning"]), width, Qt.PenStyle.DashLine))
        else:
            painter.setPen(QPen(QColor(255, 255, 255, 26), width))
        painter.drawLine(line)


@cache
def _load_fonts() -> None:
    for path in sorted(ubix_resources.FONTS.glob("*.otf")):
        QFontDatabase.addApplicationFont(str(path))
