"""The dialog that selects one of the series in a file or directory."""

from dataclasses import replace

from PySide6.QtCore import QSize
from PySide6.QtGui import QIcon, QImage, QPixmap
from PySide6.QtWidgets import QListWidget, QListWidgetItem, QWidget

from ubix_engine import ReadError
from ubix_engine.io import Series
from ubix_engine.scan.en_face import compute_display_range
from ubix_engine.scan.volume import Patient
from ubix_viewer.painting import theme
from ubix_viewer.presentation import scan_metadata
from ubix_viewer.presentation.formatting import SEPARATOR
from ubix_viewer.qt.dialogs.base import Dialog
from ubix_viewer.qt.task_runner import Post, TaskRunner
from ubix_viewer.qt.widgets import TextLabel

_THUMBNAIL_SIZE = QSize(132, 88)


class SeriesChooser(Dialog):
    """Lists ``series_list`` with thumbnails. Nothing is selected initially, so Enter cannot open a wrong scan."""

    def __init__(self, series_list: list[Series], parent: QWidget, hide_names: bool = False) -> None:
        self.list = QListWidget()
        self.list.setAccessibleName("Scans")
        self.list.setIconSize(_THUMBNAIL_SIZE)
        self.list.setSpacing(3)
        count_label = TextLabel(f"{len(series_list)} scans were found.", "muted")
        super().__init__("Choose a scan", parent, count_label, self.list, accept_text="Open")
        self._series_list, self._hide_names = series_list, hide_names
        blank = QPixmap(_THUMBNAIL_SIZE)
        blank.fill("black")
        for number, series in enumerate(series_list, 1):
            QListWidgetItem(QIcon(blank), _describe_series(series, f"Scan {number}" if hide_names else None), self.list)
        self.ok.setEnabled(False)
        self.list.itemSelectionChanged.connect(lambda: self.ok.setEnabled(bool(self.list.selectedItems())))
        self.list.itemDoubleClicked.connect(self.accept)
        self.resize(760, 460)
        self._task_runner = TaskRunner(self)
        self._task_runner.start_task(self._draw_thumbnails)
        self.finished.connect(self._cancel_thumbnails)

    @property
    def series(self) -> Series:
        return self._series_list[self.list.currentRow()]

    def _draw_thumbnails(self, post: Post) -> None:
        for index, series in enumerate(self._series_list):
            try:
                volume = series.load()
            except ReadError as error:
                message = scan_metadata.UNREADABLE if self._hide_names else f"{series.info.label}\n{error}".strip()
                post(self._set_error, index, message)
            else:
                thumbnail = theme.create_thumbnail(
                    volume.pixels[len(volume) // 2], compute_display_range(volume), _THUMBNAIL_SIZE
                )
                post(self._set_icon, index, thumbnail)

    def _set_icon(self, index: int, image: QImage) -> None:
        self.list.item(index).setIcon(QIcon(QPixmap(image)))

    def _set_error(self, index: int, text: str) -> None:
        self.list.item(index).setText(text)

    def _cancel_thumbnails(self) -> None:
        self._task_runner.cancel_tasks()


def _describe_series(series: Series, alias: str | None) -> str:
    info = replace(series.info, patient=Patient(alias), label="") if alias else series.info
    lines = (
        f"{info.patient.name or 'Name unknown'}   {scan_metadata.format_eye(info)}",
        SEPARATOR.join(scan_metadata.format_header_fields(info)),
        ", ".join(filter(None, (scan_metadata.format_bscan_count(series.bscan_count), info.pattern, info.label))),
    )
    return "\n".join(lines)
