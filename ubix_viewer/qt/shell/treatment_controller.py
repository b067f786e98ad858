"""The commands that enter, import and export treatments and acuity."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QWidget

from ubix_engine.text import format_count
from ubix_viewer.export.record_tables import write_treatments_table
from ubix_viewer.qt.commands.command import Command, Commands, restrict_commands
from ubix_viewer.qt.dialogs.treatment_import import TreatmentImportDialog
from ubix_viewer.qt.dialogs.treatments import TreatmentDialog
from ubix_viewer.qt.file_dialogs import prompt_open_file, prompt_save_file
from ubix_viewer.qt.task_runner import TaskRunner
from ubix_viewer.records.database import RecordError
from ubix_viewer.session.scan_state import ScanState

_TABLE_FILTER = "Tables (*.csv *.tsv *.txt);;All files (*)"


class TreatmentController(QObject):
    """All of its commands are disabled for a masked grader, from whom treatments are hidden."""

    status_message = Signal(str)
    failed = Signal(str)

    def __init__(self, scan_state: ScanState, window: QWidget) -> None:
        super().__init__(window)
        self._scan_state, self._records, self._window = scan_state, scan_state.record_service, window
        self._task_runner = TaskRunner(self)
        self._task_runner.failed.connect(self.failed)

    def create_entry_commands(self) -> Commands:
        command = Command("Treatment and acuity…", "Ctrl+J", self._open_entry_dialog, button_text="Treatment…")
        return restrict_commands(lambda: self._records.policy.shows_treatments, {"treatment": command})

    def create_table_commands(self) -> Commands:
        """Importing also needs names to be visible, as its messages quote patient IDs."""
        commands = {
            "import_treatments": Command(
                "Import treatments…", "", self._import_table, lambda: self._records.policy.shows_identity
            ),
            "export_treatments": Command("Export treatments…", "", self._export_table),
        }
        return restrict_commands(lambda: self._records.policy.shows_treatments, commands)

    def _open_entry_dialog(self) -> None:
        if view := self._scan_state.view:
            try:
                TreatmentDialog(self._records, view.scan, self._window).open()
            except RecordError as error:
                self.failed.emit(str(error))

    def _import_table(self) -> None:
        if path := prompt_open_file(self._window, "Import treatments", name_filter=_TABLE_FILTER):
            TreatmentImportDialog(self._records, path, self._window).open()

    def _export_table(self) -> None:
        if path := prompt_save_file(self._window, "Export treatments", Path("treatments.csv"), "CSV (*.csv)"):
            self._task_runner.submit_task(partial(self._write_table, path), self._report_export)

    def _write_table(self, path: Path) -> int:
        self._records.write_queue.flush()
        return write_treatments_table(path, self._records)

    def _report_export(self, row_count: int) -> None:
        self.status_message.emit(f"Exported {format_count(row_count, 'treatment')}.")
