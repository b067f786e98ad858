"""The base class of all reports: renders pages to a PDF, a DICOM object, images or a printer."""

import re
import sys
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from PySide6.QtCore import QBuffer, QCoreApplication, QLoggingCategory, QMarginsF, QPointF, QRectF, QSizeF
from PySide6.QtGui import QImage, QPagedPaintDevice, QPageSize, QPainter, QPdfWriter
from PySide6.QtWidgets import QApplication

from ubix_engine import UbixError, __version__
from ubix_viewer.export import output_files
from ubix_viewer.export.report.layout import Block, draw_blocks, get_total_height, paginate
from ubix_viewer.export.report.metadata import ReportMetadata
from ubix_viewer.export.report.page_elements import build_footer, get_font_warning
from ubix_viewer.export.report.report_data import compute_digest

if TYPE_CHECKING:
    from ubix_viewer.export.dicom.common import InstanceContext

_PAGE_SIZES = {"a4": QPageSize.PageSizeId.A4, "letter": QPageSize.PageSizeId.Letter}
_UNITS_PER_INCH, _MARGIN = 96, 40
_MAX_FILE_NAME_BYTES = 160
_CHARACTER_MAP = re.compile(rb"beginbfrange.*?endbfrange", re.DOTALL)
_TAB_DESTINATION = re.compile(rb"<0009>(?=[^[\n]*\])")  # U+0009 in an array of destinations, not glyph number 9


def start_headless_qt() -> None:
    """Create the Qt application that text layout needs, without a display, unless one exists.

    Qt allows one application per process. This one is a QApplication, so that the process can still create widgets.
    """
    if not QCoreApplication.instance():
        QLoggingCategory.setFilterRules("qt.text.font.db.warning=false")  # otherwise logs every font fallback
        # On Windows the offscreen platform finds no fonts, and the default platform needs no display.
        QApplication(["ubix"] if sys.platform == "win32" else ["ubix", "-platform", "offscreen"])


class ReportDocument(ABC):
    """An immutable report, which can be rendered on any thread. ``paper`` is "a4" or "letter"."""

    title: ClassVar[str]
    file_prefix: ClassVar[str]
    paper: str

    @abstractmethod
    def build_metadata(self) -> ReportMetadata: ...

    @abstractmethod
    def build_sections(self, page: QSizeF) -> Iterable[Iterable[Block]]:
        """Return the content for pages whose body has the size ``page``. Each section starts a new page."""

    @cached_property
    def metadata(self) -> ReportMetadata:
        return self.build_metadata()

    @property
    def page_size(self) -> QPageSize:
        return QPageSize(_PAGE_SIZES[self.paper])

    @property
    def fingerprint(self) -> str:
        """A digest of the content, which depends on neither the paper size nor the date of printing."""
        return compute_digest(self.title, self.metadata.fingerprint)

    @cached_property
    def warning(self) -> str:
        """A message for the user if some text has no font; otherwise empty."""
        return get_font_warning(self.metadata)

    def suggest_file_name(self, suffix: str = ".pdf") -> str:
        """Return a name such as "UBIX_Doe_Jo_4711_2027-01-04_OS.pdf", made of letters, digits, "-" and "_"."""
        text = " ".join([self.file_prefix, *self.metadata.identity.file_name_parts, self.metadata.laterality or ""])
        sanitized = "".join(char if char == "-" or unicodedata.category(char)[0] in "LMN" else " " for char in text)
        return "_".join(sanitized.split()).encode()[:_MAX_FILE_NAME_BYTES].decode(errors="ignore") + suffix

    def save(self, path: Path) -> None:
        """Write a PDF to ``path``, or a DICOM Encapsulated PDF if its suffix is ".dcm"."""
        content = self.render_dicom() if path.suffix.lower() == ".dcm" else self.render_pdf()
        output_files.write_output(path, content, self.metadata.source_paths)

    def render_dicom(self) -> bytes:
        """Return the report as a DICOM Encapsulated PDF."""
        from ubix_viewer.export.dicom.encapsulated_pdf import encapsulate_pdf  # pydicom is slow to import

        context = self._create_dicom_context(self.fingerprint)
        return encapsulate_pdf(self.render_pdf(), self._full_title, context, self.metadata.may_identify_patient)

    def render_dicom_objects(self) -> list[bytes]:
        """Return every DICOM file to send to a PACS for this report, starting with the Encapsulated PDF."""
        return [self.render_dicom()]

    def render_pdf(self) -> bytes:
        buffer = QBuffer()
        buffer.open(QBuffer.OpenModeFlag.WriteOnly)
        writer = QPdfWriter(buffer)
        writer.setTitle(self._full_title)
        writer.setCreator(f"UBIX Viewer {__version__}")
        writer.setPageSize(self.page_size)
        writer.setPageMargins(QMarginsF())
        self.paint(writer)
        # Qt's ToUnicode maps give the space glyph the code of a tab, which breaks searching and copying.
        return _CHARACTER_MAP.sub(lambda match: _TAB_DESTINATION.sub(b"<0020>", match[0]), bytes(buffer.data().data()))

    def paint(self, device: QPagedPaintDevice) -> None:
        """Draw all pages on ``device``, which is a PDF writer or a printer."""
        pages = self._layout_pages(device.pageLayout().fullRect(device.pageLayout().Unit.Inch).size())
        with QPainter(device) as painter:
            if not painter.isActive():
                raise UbixError("The printer did not accept the report.")
            painter.scale(device.logicalDpiX() / _UNITS_PER_INCH, device.logicalDpiY() / _UNITS_PER_INCH)
            for page_index, draw_page in enumerate(pages):
                if page_index:
                    device.newPage()
                draw_page(painter)

    def render_page_images(self, width: int) -> Iterator[QImage]:
        """Yield each page as an image that is ``width`` pixels wide."""
        size_inches = self.page_size.size(QPageSize.Unit.Inch)
        dpi = width / size_inches.width()
        for draw_page in self._layout_pages(size_inches):
            image = QImage((size_inches * dpi).toSize(), QImage.Format.Format_RGB32)
            image.fill("white")
            with QPainter(image) as painter:
                painter.scale(dpi / _UNITS_PER_INCH, dpi / _UNITS_PER_INCH)
                draw_page(painter)
            yield image

    def _layout_pages(self, size_inches: QSizeF) -> list[Callable[[QPainter], None]]:
        """Return a function that draws each page."""
        area = QRectF(QPointF(), size_inches * _UNITS_PER_INCH).adjusted(_MARGIN, _MARGIN, -_MARGIN, -_MARGIN)
        footer_height = get_total_height(build_footer(self.metadata, area.width(), 1, 1))
        body = area.adjusted(0, 0, 0, -footer_height)
        footer_area = QRectF(area.left(), body.bottom(), area.width(), footer_height)
        pages = [page for section in self.build_sections(body.size()) for page in paginate(section, body.height())]

        def draw_page(index: int, painter: QPainter) -> None:
            painter.setRenderHints(QPainter.RenderHint.Antialiasing | QPainter.RenderHint.SmoothPixmapTransform)
            draw_blocks(painter, body, pages[index])
            draw_blocks(painter, footer_area, build_footer(self.metadata, area.width(), index + 1, len(pages)))

        return [partial(draw_page, index) for index in range(len(pages))]

    def _create_dicom_context(self, fingerprint: str) -> InstanceContext:
        from ubix_viewer.export.dicom.common import InstanceContext

        metadata = self.metadata
        if metadata.volume is None:
            raise UbixError("This report can be saved only as a PDF, as it has no scan to take a DICOM study from.")
        volume = metadata.volume
        if volume.laterality != metadata.laterality:
            volume = replace(volume, laterality=metadata.laterality)
        return InstanceContext(volume, metadata.identity.is_withheld, fingerprint)

    @property
    def _full_title(self) -> str:
        return f"{self.title} (synthetic scan)" if self.metadata.is_synthetic else self.title
