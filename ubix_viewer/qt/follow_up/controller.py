"""Opens the Compare window and the patient page from the main window."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject, QTimer, Signal
from PySide6.QtWidgets import QWidget

from ubix_engine import list_series
from ubix_engine.io import Series
from ubix_engine.io.format_detection import detect_format
from ubix_viewer.qt.commands.command import Command, Commands
from ubix_viewer.qt.dialogs.series_chooser import SeriesChooser
from ubix_viewer.qt.file_dialogs import prompt_open_file
from ubix_viewer.qt.follow_up.compare_window import CompareWindow
from ubix_viewer.qt.follow_up.dialogs import VisitDialog
from ubix_viewer.qt.follow_up.patient_page import PatientPage
from ubix_viewer.qt.follow_up.visit_pane import VisitPane
from ubix_viewer.qt.shell.exporter import Exporter
from ubix_viewer.qt.shell.loader import ScanLoader
from ubix_viewer.qt.task_runner import TaskRunner
from ubix_viewer.records.scans import Scan
from ubix_viewer.services.follow_up import select_comparison_scans
from ubix_viewer.session.comparison_state import get_scan


class FollowUpController(QObject):
    """Closes its windows when the grader changes, so that the next grader is not exposed to them."""

    failed = Signal(str)

    def __init__(self, loader: ScanLoader, exporter: Exporter, window: QWidget) -> None:
        super().__init__(window)
        self._loader, self._exporter, self._window = loader, exporter, window
        self._records, self._session = loader.session.record_service, loader.session
        self._grader_name = self._records.grader.name
        self._task_runner = TaskRunner(self)
        self._task_runner.failed.connect(self.failed)
        self._records.grader_changed.connect(self._on_grader_changed, priority=2)
        self._session.scan_state.opened.connect(self._task_runner.cancel_tasks)
        loader.progressed.connect(self._sync_model)

    def build_commands(self) -> Commands:
        return {
            "compare": Command("Compare with earlier visits", "Ctrl+K", self.compare_visits, button_text="Compare"),
            "compare_other": Command("Compare with another scan…", "Ctrl+Shift+K", self.prompt_comparison),
            "patient": Command("Patient page", "Ctrl+H", self.show_patient, button_text="Patient"),
        }

    def show_patient(self) -> None:
        if scan := get_scan(self._session):
            self._close_patient_pages()
            page = PatientPage(self._records, scan.id, self._window)
            page.scan_selected.connect(self._open_scan)
            page.comparison_requested.connect(self.compare_recorded)
            page.trend_report_requested.connect(self._exporter.export_eye_trend)
            page.about_to_erase.connect(self._close_scans)
            self._exporter.failed.connect(page.error_label.show_text)
            self._exporter.saved.connect(page.message_label.show_text)
            self._show_window(page)

    def compare_visits(self) -> None:
        """Compare the open scan with its eye's baseline and previous visit, or else prompt for another scan."""

        def open_comparison(current: Scan, patient_scans: list[Scan]) -> None:
            if len(scans := select_comparison_scans(current, patient_scans)) > 1:
                self.compare_recorded([scan.id for scan in scans])
            else:
                self._prompt_scan(current, patient_scans)

        self._load_patient_scans(open_comparison)

    def prompt_comparison(self) -> None:
        """Prompt for any recorded scan of the patient, or for a file, to compare with the open scan."""
        self._load_patient_scans(self._prompt_scan)

    def compare_with(self, series: Series) -> None:
        """Open ``series`` beside the open scan."""

        def load_scans(window: CompareWindow) -> None:
            window.panes[0].loader.open_series(series)
            self._copy_open_scan(window, window.panes[1])

        if get_scan(self._session):
            self._open_compare_window(2, load_scans)

    def compare_recorded(self, scan_ids: Sequence[str]) -> None:
        """Open two or three recorded scans side by side."""

        def load_scans(window: CompareWindow) -> None:
            current = get_scan(self._session)
            for pane, scan_id in zip(window.panes[::-1], scan_ids[::-1], strict=True):
                if current and current.id == scan_id:
                    self._copy_open_scan(window, pane)
                else:
                    window.open_visit(pane, scan_id)

        self._open_compare_window(len(scan_ids), load_scans)

    def _load_patient_scans(self, on_loaded: Callable[[Scan, list[Scan]], None]) -> None:
        """Call ``on_loaded(open scan, patient's scans)``. If the record is unreadable, files can still be compared."""
        if current := get_scan(self._session):
            self._task_runner.submit_task(
                lambda: self._records.load_scans(self._records.list_patient_scan_ids(current.id)),
                partial(on_loaded, current),
                lambda _message: on_loaded(current, []),
            )

    def _prompt_scan(self, current: Scan, patient_scans: list[Scan]) -> None:
        if not (other_scans := [scan for scan in patient_scans if scan.id != current.id]):
            self._prompt_file()
            return
        dialog = VisitDialog(self._records.policy.redact_scan(current), other_scans, self._window)
        dialog.accepted.connect(lambda: self.compare_recorded([dialog.selected_scan.id, current.id]))
        dialog.file_requested.connect(self._prompt_file)
        dialog.open()

    def _prompt_file(self) -> None:
        if path := prompt_open_file(self._window, "Compare with (for a folder of images, select any of them)"):
            self._task_runner.submit_task(partial(_list_series_at, path), self._on_series_found)

    def _on_series_found(self, series_list: list[Series]) -> None:
        if len(series_list) == 1:
            self.compare_with(series_list[0])
        else:
            dialog = SeriesChooser(series_list, self._window, self._records.grader.hide_names)
            dialog.accepted.connect(lambda: self.compare_with(dialog.series))
            dialog.open()

    def _copy_open_scan(self, window: CompareWindow, pane: VisitPane) -> None:
        if opened_scan := self._session.scan_state.scan:
            pane.loader.open_series(opened_scan.series)
            window.set_initial_bscan(pane, self._session.cursor.index)

    def _open_compare_window(self, pane_count: int, load_scans: Callable[[CompareWindow], None]) -> None:
        """Construct, lay out and show the window in three events, as together they would stall the UI thread."""

        def prepare_window() -> None:
            window.prepare_layout()
            QTimer.singleShot(1, window, show_window)

        def show_window() -> None:
            self._show_window(window)
            load_scans(window)

        window = CompareWindow(self._records, self._loader.model, self._window, pane_count)
        window.export_requested.connect(self._exporter.export_change)
        self._exporter.failed.connect(window.error_label.show_text)
        self._exporter.saved.connect(window.message_label.show_text)
        QTimer.singleShot(1, window, prepare_window)

    def _show_window(self, window: QWidget) -> None:
        window.resize(self._window.size())
        window.show()

    def _open_scan(self, scan_id: str) -> None:
        """The patient page is closed first, as a child window would stay in front of the main window."""
        self._close_patient_pages()
        self._loader.open_recorded_scan(scan_id)

    def _close_patient_pages(self) -> None:
        for page in self._window.findChildren(PatientPage):
            page.close()

    def _close_scans(self, scan_ids: list[str]) -> None:
        """Close ``scan_ids`` everywhere, and any scan that is still loading, as it may be one of them."""
        for window in self._window.findChildren(CompareWindow):
            if any(not (scan := get_scan(pane.session)) or scan.id in scan_ids for pane in window.panes):
                window.close()
        if not (scan := get_scan(self._session)) or scan.id in scan_ids:
            self._loader.close_scan()

    def _sync_model(self) -> None:
        for window in self._window.findChildren(CompareWindow):
            for pane in window.panes:
                if pane.loader.model is not self._loader.model:
                    pane.loader.model = self._loader.model
                    pane.loader.start_analysis()

    def _on_grader_changed(self) -> None:
        if self._grader_name != self._records.grader.name:
            self._grader_name = self._records.grader.name
            self._close_patient_pages()
            for window in self._window.findChildren(CompareWindow):
                window.close()


def _list_series_at(path: Path) -> list[Series]:
    """A file dialog cannot select a directory, so an image file selects its parent directory."""
    return list_series(path.parent if detect_format(path) == "images" else path)
