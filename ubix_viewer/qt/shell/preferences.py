"""Persistent window settings. They contain no patient data."""

from dataclasses import replace

from PySide6.QtCore import QByteArray, QMargins, QSettings, QSize
from PySide6.QtWidgets import QSplitter, QWidget

from ubix_viewer.records.database import get_data_directory
from ubix_viewer.records.graders import resolve_grader
from ubix_viewer.services.record_service import RecordService

_FRAME_MARGINS = QMargins(4, 36, 4, 4)  # an estimate: the real frame is unknown until the window is shown
_PREFERRED_SIZE = QSize(1760, 1000)


class Preferences(QSettings):
    def __init__(self) -> None:
        super().__init__(str(get_data_directory(create=True) / "preferences.ini"), QSettings.Format.IniFormat)

    def restore_layout(self, window: QWidget, splitters: dict[str, QSplitter]) -> None:
        """Restore the geometry of ``window`` and ``splitters``. By default it fills a small screen, centred on a large
        one.
        """
        if not window.restoreGeometry(self._get_bytes("geometry")):
            available_area = window.screen().availableGeometry().marginsRemoved(_FRAME_MARGINS)
            window.resize(available_area.size().boundedTo(_PREFERRED_SIZE.expandedTo(available_area.size() * 0.85)))
            geometry = window.rect()
            geometry.moveCenter(available_area.center())
            window.setGeometry(geometry)
        for name, splitter in splitters.items():
            splitter.restoreState(self._get_bytes(name))

    def save_layout(self, window: QWidget, splitters: dict[str, QSplitter]) -> None:
        self.setValue("geometry", window.saveGeometry())
        for name, splitter in splitters.items():
            self.setValue(name, splitter.saveState())
        self.sync()

    def restore_grader(self, record_service: RecordService, name: str | None) -> None:
        """Select the grader ``name``, or else the last one. A new grader inherits the last grader's masking options."""
        known_graders = record_service.list_graders()
        grader = resolve_grader(str(self.value("grader", "")) if name is None else name, known_graders)
        if known_graders and grader not in known_graders:
            grader = replace(known_graders[0], name=grader.name)
        if self.value("blinded", False, bool):  # the key of preferences that predate per-grader options
            grader = replace(grader, blinded=True)
        if known_graders or grader != record_service.grader:
            record_service.set_grader(grader)
        self.remove("blinded")
        self.save_grader(record_service)

    def save_grader(self, record_service: RecordService) -> None:
        self.setValue("grader", record_service.grader.name)

    def _get_bytes(self, name: str) -> QByteArray:
        return value if isinstance(value := self.value(name), QByteArray) else QByteArray()
