"""The main window's PACS commands. pynetdicom is imported at first use, off the UI thread."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QMainWindow

from ubix_viewer.qt.task_runner import Post, TaskRunner
from ubix_viewer.services.pacs.config import PacsConfig, PacsError, load_pacs_config

if TYPE_CHECKING:
    from ubix_viewer.qt.pacs.transfers import TransferManager
    from ubix_viewer.services.pacs.retrieve import RetrievedStudy


class PacsController(QObject):
    """Opens the PACS dialogs. A search or a transfer first asks for the settings if none are saved.

    Attributes
    ----------
    study_retrieved
        Emitted with the directory of each retrieved study.
    open_requested
        Emitted with the directory of the study that the user chose.
    """

    study_retrieved = Signal(Path)
    open_requested = Signal(Path)
    status_message = Signal(str)
    failed = Signal(str)

    def __init__(self, window: QMainWindow) -> None:
        super().__init__(window)
        self._window = window
        self._transfers: TransferManager | None = None

    def configure_pacs(self) -> None:
        """Open the settings dialog."""
        self._run_after_imports(self._open_config_dialog)

    def find_studies(self, patient_id: str = "") -> None:
        """Open the search dialog, with `patient_id` filled in."""
        self._run_after_imports(partial(self._run_with_config, partial(self._open_browser, patient_id)))

    def send_report(self, render_report: Callable[[], list[bytes]]) -> None:
        """Send the DICOM objects that `render_report` returns. It is called on a worker thread."""
        self._run_after_imports(
            partial(self._run_with_config, lambda config: self._get_transfers().send_report(config, render_report))
        )

    def close(self) -> None:
        if self._transfers:
            self._transfers.close()

    def _run_after_imports(self, callback: Callable[[], None]) -> None:
        def import_modules(post: Post) -> None:
            import_module("ubix_viewer.presentation.pacs")
            post(callback)

        TaskRunner(self).start_task(import_modules)

    def _run_with_config(self, callback: Callable[[PacsConfig], None]) -> None:
        try:
            config = load_pacs_config()
        except PacsError as error:
            self.failed.emit(str(error))
            return
        if config:
            callback(config)
        else:
            self._open_config_dialog(partial(self._run_with_config, callback))

    def _open_config_dialog(self, callback: Callable[[], None] | None = None) -> None:
        from ubix_viewer.qt.pacs.config_dialog import PacsConfigDialog

        dialog = PacsConfigDialog(self._window)
        if callback:
            dialog.accepted.connect(callback)
        dialog.open()

    def _open_browser(self, patient_id: str, config: PacsConfig) -> None:
        from ubix_viewer.qt.pacs.study_browser import StudyBrowser

        browser = StudyBrowser(config, self._window, patient_id)
        browser.retrieved.connect(partial(self._on_retrieved, config))
        browser.open()

    def _on_retrieved(self, config: PacsConfig, first: RetrievedStudy, other_visits: bool) -> None:
        self.study_retrieved.emit(first.directory)
        self.open_requested.emit(first.directory)
        if other_visits:
            self._get_transfers().retrieve_other_visits(config, first)

    def _get_transfers(self) -> TransferManager:
        from ubix_viewer.qt.pacs.transfers import TransferManager

        if not self._transfers:
            self._transfers = TransferManager(self._window)
            self._transfers.study_retrieved.connect(self.study_retrieved)
            self._transfers.status_message.connect(self.status_message)
        return self._transfers
