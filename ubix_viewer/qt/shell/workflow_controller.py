"""Connects the open scan to the worklist, the reports, follow-up, the reading centre and the PACS."""

from functools import cached_property, partial

from PySide6.QtCore import QObject, QSettings, Signal
from PySide6.QtWidgets import QMainWindow

from ubix_engine import Analysis
from ubix_viewer.qt.commands.command import Command, Commands, restrict_commands
from ubix_viewer.qt.follow_up.controller import FollowUpController
from ubix_viewer.qt.pacs.controller import PacsController
from ubix_viewer.qt.reading_centre.window import ReadingCentreWindow
from ubix_viewer.qt.shell.exporter import Exporter
from ubix_viewer.qt.shell.loader import ScanLoader
from ubix_viewer.qt.worklist.page import WorklistPage
from ubix_viewer.records.scan_history import ScanHistory
from ubix_viewer.services.worklist_import import WorklistImporter

_SHUTDOWN_TIMEOUT_SECONDS = 5


class WorkflowController(QObject):
    """``status_message`` carries text for the status bar, and ``failed`` for the error banner."""

    status_message = Signal(str)
    failed = Signal(str)

    def __init__(self, loader: ScanLoader, preferences: QSettings, window: QMainWindow) -> None:
        super().__init__(window)
        self._loader, self._window = loader, window
        self._records, self._scan_state = loader.session.record_service, loader.session.scan_state
        self.importer = WorklistImporter(self._records, loader.model)
        self.exporter = Exporter(self._records, preferences, window, self._get_current_analysis, lambda: loader.model)
        self.worklist = WorklistPage(self._records, self.importer, self.exporter)
        self.pacs = PacsController(window)
        self.follow_up = FollowUpController(loader, self.exporter, window)
        for source in (self.exporter, self.worklist, self.pacs, self.follow_up):
            source.failed.connect(self.failed)
        for signal in (self.exporter.saved, self.worklist.status_message, self.pacs.status_message):
            signal.connect(self.status_message)
        self.worklist.scan_selected.connect(loader.open_recorded_scan)
        self.pacs.study_retrieved.connect(self.worklist.add_directory)
        loader.progressed.connect(self._pause_import_while_loading)
        self._scan_state.opened.connect(self._select_current_scan)

    @cached_property
    def centre(self) -> ReadingCentreWindow:
        centre = ReadingCentreWindow(self._records, self.exporter, self._window)
        centre.scan_selected.connect(self._loader.open_recorded_scan)
        return centre

    def create_report_commands(self) -> Commands:
        exporter = self.exporter
        commands = {
            "export": Command("Export PDF…", "Ctrl+E", exporter.export_pdf),
            "export_options": Command("Export with options…", "Ctrl+Shift+E", exporter.export_with_options),
            "export_both_eyes": Command("Export both eyes…", "Ctrl+Alt+E", exporter.export_both_eyes),
            "export_trend": Command("Export trend…", "Ctrl+Alt+T", exporter.export_trend),
            "print": Command("Preview and print…", "Ctrl+P", exporter.show_preview),
        }
        return restrict_commands(lambda: self._scan_state.analysis, commands)

    def create_worklist_commands(self) -> Commands:
        worklist = self.worklist
        commands = {
            "next_scan": Command("Next scan", "N", partial(worklist.open_adjacent_scan, 1), requires_pause=True),
            "previous_scan": Command(
                "Previous scan", "Shift+N", partial(worklist.open_adjacent_scan, -1), requires_pause=True
            ),
            "next_ungraded": Command(
                "Next ungraded scan", "Ctrl+N", worklist.open_next_ungraded, button_text="Next ungraded"
            ),
            "reports": Command("Export the worklist's reports…", "", worklist.export_reports),
            "csv": Command("Export the worklist as a table…", "Ctrl+Shift+L", worklist.export_table),
        }
        centre = Command("Reading centre…", "Ctrl+G", self._show_centre)
        return restrict_commands(lambda: worklist.scan_count, commands) | {"centre": centre}

    def create_pacs_commands(self) -> Commands:
        transfer_commands = {
            "find_in_pacs": Command("Find in PACS…", "Ctrl+Shift+F", self._find_in_pacs),
            "send_to_pacs": Command(
                "Send report to PACS",
                "",
                self._send_to_pacs,
                lambda: self._scan_state.analysis and not self.worklist.isVisible(),
            ),
        }
        commands = restrict_commands(lambda: self._records.policy.shows_identity, transfer_commands)
        return commands | {"set_up_pacs": Command("Set up PACS…", "", self.pacs.configure_pacs)}

    def shut_down(self) -> None:
        """Cancel the worklist's analysis and the PACS transfers, and wait for running exports."""
        self.importer.executor.cancel()
        self.pacs.close()
        self.exporter.wait_until_idle()
        self.importer.executor.wait(_SHUTDOWN_TIMEOUT_SECONDS)

    def _get_current_analysis(self) -> tuple[Analysis, ScanHistory] | None:
        analysis = self._scan_state.get_current_analysis()
        return (analysis, self._scan_state.history) if analysis and self._scan_state.history else None

    def _pause_import_while_loading(self) -> None:
        """Give the open scan priority over the worklist's background analysis."""
        self.importer.executor.set_paused(bool(self._loader.activity))

    def _select_current_scan(self) -> None:
        self.worklist.set_current_scan(self._scan_state.history.scan.id if self._scan_state.history else "")

    def _show_centre(self) -> None:
        self.centre.show()
        self.centre.activateWindow()

    def _find_in_pacs(self) -> None:
        self.pacs.find_studies((self._scan_state.volume.patient.id if self._scan_state.volume else None) or "")

    def _send_to_pacs(self) -> None:
        if create_report := self.exporter.get_report_factory():
            self.pacs.send_report(lambda: create_report().render_dicom_objects())
