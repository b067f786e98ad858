"""Opens the dialogs that correct the open scan's metadata and orientation, and that link it to a recorded scan."""

from functools import partial

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QDialog, QWidget

from ubix_viewer.qt.commands.command import Command, Commands
from ubix_viewer.qt.dialogs.details import DetailsDialog
from ubix_viewer.qt.dialogs.exclusion import MethodDialog, RangeDialog
from ubix_viewer.qt.dialogs.grading_history import GradingHistoryDialog
from ubix_viewer.qt.dialogs.link_copy import LinkCopyDialog
from ubix_viewer.qt.dialogs.orientation import OrientationDialog
from ubix_viewer.qt.dialogs.treatments import TreatmentDialog
from ubix_viewer.qt.shell.loader import ScanLoader
from ubix_viewer.qt.task_runner import TaskRunner
from ubix_viewer.records.scans import Scan

_SCAN_DIALOG_TYPES = (
    DetailsDialog,
    GradingHistoryDialog,
    LinkCopyDialog,
    MethodDialog,
    OrientationDialog,
    RangeDialog,
    TreatmentDialog,
)


class ScanDialogController(QObject):
    """A dialog about one scan is rejected when that scan closes, so that its input cannot apply to the next."""

    status_message = Signal(str)
    failed = Signal(str)

    def __init__(self, loader: ScanLoader, window: QWidget) -> None:
        super().__init__(window)
        self._loader, self._window = loader, window
        self._scan_state, self._records = loader.session.scan_state, loader.session.record_service
        self._task_runner = TaskRunner(self)
        self._task_runner.failed.connect(self.failed)
        self._scan_state.opened.connect(self._on_scan_opened)

    def create_commands(self) -> Commands:
        return {
            "details": Command(
                "Patient, date, eye and spacing…", "Ctrl+I", self._open_details_dialog, button_text="Details…"
            ),
            "orientation": Command("Orientation…", "Ctrl+T", self._open_orientation_dialog),
            "link_copy": Command(
                "Link to a recorded scan…", "", self._find_originals, lambda: self._records.policy.shows_identity
            ),
        }

    def _on_scan_opened(self) -> None:
        self._task_runner.cancel_tasks()
        for dialog in self._window.findChildren(QDialog):
            if isinstance(dialog, _SCAN_DIALOG_TYPES) and dialog.isVisible():
                dialog.reject()
        if self._scan_state.volume and self._scan_state.volume.orientation_doubt:
            self._open_orientation_dialog()

    def _open_details_dialog(self) -> None:
        if (scan := self._scan_state.scan) and (history := self._scan_state.history):
            hide_names = not self._records.policy.shows_identity
            self._open_correction_dialog(DetailsDialog(scan, history.scan.corrections, hide_names, self._window))

    def _open_orientation_dialog(self) -> None:
        if (scan := self._scan_state.scan) and (history := self._scan_state.history):
            self._open_correction_dialog(OrientationDialog(scan.raw_volume, history.scan.corrections, self._window))

    def _open_correction_dialog(self, dialog: DetailsDialog | OrientationDialog) -> None:
        dialog.accepted.connect(lambda: self._scan_state.apply_corrections(dialog.get_corrections()))
        dialog.open()

    def _find_originals(self) -> None:
        if history := self._scan_state.history:
            self._task_runner.submit_task(partial(self._records.find_linkable_scans, history), self._open_link_dialog)

    def _open_link_dialog(self, candidates: list[Scan]) -> None:
        if not candidates:
            self.status_message.emit("No other recorded scan has these pixels and a compatible identity.")
            return
        dialog = LinkCopyDialog(candidates, self._window)
        dialog.accepted.connect(lambda: self._link_copy(dialog.selected_scan))
        dialog.open()

    def _link_copy(self, original: Scan) -> None:
        if (scan := self._scan_state.scan) and (history := self._scan_state.history):
            self._loader.open_series(
                scan.series, prepare=partial(self._records.link_copy, history.scan.id, original.id)
            )
