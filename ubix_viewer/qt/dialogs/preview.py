"""The print preview of a report."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QImage, QPixmap
from PySide6.QtWidgets import QScrollArea, QWidget

from ubix_viewer.export.report import ReportDocument
from ubix_viewer.qt.dialogs.base import Dialog
from ubix_viewer.qt.task_runner import Post, TaskRunner
from ubix_viewer.qt.widgets import TextLabel, create_column

_PAGE_WIDTH, _PAGE_MARGIN = 900, 56


class PreviewDialog(Dialog):
    """Shows each page of ``document`` as a worker thread renders it. Accepting the dialog requests printing."""

    def __init__(self, document: ReportDocument, parent: QWidget) -> None:
        self.pages: list[TextLabel] = []
        self.message = TextLabel(document.warning, "warning", wrap=True)
        self._page_layout, container = create_column(spacing=12), QWidget()
        container.setLayout(self._page_layout)
        scroll_area = QScrollArea(widgetResizable=True)
        scroll_area.setAccessibleName("Report pages")
        scroll_area.setWidget(container)
        super().__init__("Preview", parent, self.message, scroll_area, accept_text="Print…")
        self.message.setVisible(bool(document.warning))
        self.resize(_PAGE_WIDTH + _PAGE_MARGIN, parent.height() - _PAGE_MARGIN)
        self._document, self._pixel_ratio = document, parent.devicePixelRatio()
        self._task_runner = TaskRunner(self)
        self._task_runner.failed.connect(self.message.show_text)
        self._task_runner.start_task(self._render_pages)
        self.finished.connect(self._cancel_rendering)

    def _render_pages(self, post: Post) -> None:
        for image in self._document.render_page_images(round(_PAGE_WIDTH * self._pixel_ratio)):
            post(self._add_page, image)

    def _add_page(self, image: QImage) -> None:
        image.setDevicePixelRatio(self._pixel_ratio)
        self.pages.append(page := TextLabel())
        page.setPixmap(QPixmap(image))
        page.setAccessibleName(f"Page {len(self.pages)}")
        self._page_layout.addWidget(page, alignment=Qt.AlignmentFlag.AlignHCenter)

    def _cancel_rendering(self) -> None:
        self._task_runner.cancel_tasks()
