"""Reports changes that could not be saved, and asks for confirmation before closing would discard them."""

from pathlib import PurePath

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QMessageBox, QWidget

from ubix_viewer.presentation.formatting import isolate_bidi
from ubix_viewer.qt.task_runner import connect_queued
from ubix_viewer.qt.widgets import TextLabel
from ubix_viewer.records.scans import Scan
from ubix_viewer.services.record_service import RecordService
from ubix_viewer.session import ViewerSession

_FLUSH_TIMEOUT_SECONDS = 1
_MAX_LISTED_SCANS = 8


class UnsavedBanner(TextLabel):
    """It also reports a record that is unreadable, or that was quarantined as corrupt."""

    def __init__(self, session: ViewerSession, window: QWidget) -> None:
        super().__init__(role="error", wrap=True)
        self.setParent(window)
        self._records, self._scan_state, self._window = session.record_service, session.scan_state, window
        self._discard_confirmed = False
        connect_queued(self._records.write_queue.changed, self._update_text, self)
        self._scan_state.changed.connect(self._update_text)
        self._update_text()

    def confirm_close(self) -> bool:
        """Return whether the window can close. If not, ask the user, and close it again if they discard the changes."""
        if (
            self._discard_confirmed
            or self._records.write_queue.flush(_FLUSH_TIMEOUT_SECONDS)
            or not self._records.list_unsaved_scans()
        ):
            return True
        reason = self._records.write_queue.error or "The record is busy."
        text = "\n\n".join(
            ("Your work on these scans is not saved:", _format_unsaved_scans(self._records, "\n"), reason)
        )
        box = QMessageBox(QMessageBox.Icon.Warning, "Unsaved work", text, parent=self._window)
        box.setTextFormat(Qt.TextFormat.PlainText)
        box.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        box.setDefaultButton(box.addButton("Retry", QMessageBox.ButtonRole.RejectRole))
        discard_button = box.addButton("Discard and close", QMessageBox.ButtonRole.DestructiveRole)
        discard_button.clicked.connect(self._discard_and_close)
        box.open()
        return False

    def _discard_and_close(self) -> None:
        self._discard_confirmed = True
        self._window.close()

    def _update_text(self) -> None:
        record_service, scan = self._records, self._scan_state.scan
        messages = [record_service.database.recovery_message, scan.record_error if scan else ""]
        if record_service.write_queue.error and record_service.list_unsaved_scans():
            messages += [
                f"Not saved yet: {_format_unsaved_scans(record_service, '; ')}.",
                record_service.write_queue.error,
                "Saving is retried automatically.",
            ]
        self.show_text(" ".join(dict.fromkeys(filter(None, messages))))


def _format_unsaved_scans(record_service: RecordService, separator: str) -> str:
    scans = record_service.list_unsaved_scans()
    names = [_format_scan_name(scan) for scan in scans[:_MAX_LISTED_SCANS]]
    if len(scans) > _MAX_LISTED_SCANS:
        names.append(f"and {len(scans) - _MAX_LISTED_SCANS} more")
    return separator.join(names)


def _format_scan_name(scan: Scan) -> str:
    patient_label = scan.patient.name or scan.patient.id or PurePath(scan.source).name
    return ", ".join(str(part) for part in (isolate_bidi(patient_label), scan.eye, scan.acquired) if part)
