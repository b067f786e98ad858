"""The dialog that imports a clinic's table of treatments and lists the rows that it rejects."""

from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QPlainTextEdit, QWidget

from ubix_viewer.qt.dialogs.base import Dialog, create_form
from ubix_viewer.qt.dialogs.treatments import ACUITY_NOTATIONS
from ubix_viewer.qt.task_runner import TaskRunner
from ubix_viewer.qt.widgets import TextLabel, create_combo_box
from ubix_viewer.records.date_parsing import DateOrder
from ubix_viewer.services.record_service import RecordService
from ubix_viewer.services.treatment_import import TreatmentImport, format_import_summary, import_treatments

_DATE_ORDERS = {"Not stated": None, "Day first (31/01/2026)": DateOrder.DMY, "Month first (01/31/2026)": DateOrder.MDY}
_HINT = "If dates or acuities are ambiguous, state their format and import again. No row is added twice."


class TreatmentImportDialog(Dialog):
    """Imports ``path`` as soon as it is created. The accept button imports it again with the selected formats."""

    def __init__(self, records: RecordService, path: Path, parent: QWidget) -> None:
        self._records, self._path = records, path
        self.import_result: TreatmentImport | None = None
        self.report = QPlainTextEdit(readOnly=True, tabChangesFocus=True)
        self.report.setAccessibleName("Import result")
        self.date_order = create_combo_box("Date order", _DATE_ORDERS)
        self.notation = create_combo_box("Acuity notation", ACUITY_NOTATIONS)
        form = create_form({"Date order": self.date_order, "Acuity notation": self.notation})
        content = (self.report, TextLabel(_HINT, "muted", wrap=True), form)
        super().__init__("Import treatments", parent, *content, accept_text="Import again", reject_text="Close")
        self.resize(680, 440)
        self._task_runner = TaskRunner(parent)  # an import outlives the dialog
        self.finished.connect(self._task_runner.cancel_tasks)
        self._start_import()

    def accept(self) -> None:
        self._start_import()

    def _start_import(self) -> None:
        self.ok.setEnabled(False)
        self.import_result = None
        self.report.setPlainText("Importing…")
        formats = _DATE_ORDERS[self.date_order.currentText()], ACUITY_NOTATIONS[self.notation.currentText()]
        task = partial(import_treatments, self._records, self._path, *formats)
        self._task_runner.submit_task(task, self._show_result, self._show_report)

    def _show_result(self, result: TreatmentImport) -> None:
        self.import_result = result
        row_messages = (f"Row {error.row_number}: {error.message}" for error in result.row_errors)
        self._show_report("\n".join((format_import_summary(result), *row_messages)))

    def _show_report(self, text: str) -> None:
        self.report.setPlainText(text)
        self.ok.setEnabled(True)
