"""Exports reports and tables from the window to files, and prints reports."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import batched
from pathlib import Path

from PySide6.QtCore import QLocale, QObject, QSettings, Signal
from PySide6.QtWidgets import QApplication, QProgressDialog, QWidget

from ubix_engine import Analysis
from ubix_engine.scan.volume import Laterality
from ubix_engine.text import format_count
from ubix_viewer.export import report as reports
from ubix_viewer.export.report import ReportDocument, ScanReport
from ubix_viewer.export.report.batch import BatchResult, ExportOptions, write_batch
from ubix_viewer.export.scan_table import write_scan_table
from ubix_viewer.qt.dialogs.export import ExportDialog
from ubix_viewer.qt.dialogs.preview import PreviewDialog
from ubix_viewer.qt.file_dialogs import prompt_directory, prompt_save_file
from ubix_viewer.qt.task_runner import Post, TaskRunner
from ubix_viewer.records.scan_history import ScanHistory
from ubix_viewer.services.ensemble_loader import EnsembleLoader
from ubix_viewer.services.follow_up import FollowUp
from ubix_viewer.services.record_service import RecordService

type ReportFactory = Callable[[], ScanReport]

_NAME_FILTERS = {".pdf": "PDF (*.pdf)", ".dcm": "DICOM (*.dcm)", ".csv": "CSV (*.csv)", ".sqlite": "Record (*.sqlite)"}
_ROW_BATCH_SIZE = 500


class Exporter(QObject):
    """Creates, renders and writes documents on worker threads. ``saved`` and ``failed`` carry a message for the user.

    A report is of the scan that was open when it was requested. ``get_current_scan`` returns that scan's analysis and
    history, or None while there is no analysis. A change of grader cancels the documents that are being created.
    """

    saved = Signal(str)
    failed = Signal(str)

    def __init__(
        self,
        records: RecordService,
        preferences: QSettings,
        window: QWidget,
        get_current_scan: Callable[[], tuple[Analysis, ScanHistory] | None],
        get_ensemble_loader: Callable[[], EnsembleLoader],
    ) -> None:
        super().__init__(window)
        self._records, self._preferences, self._window = records, preferences, window
        self._get_current_scan, self._get_ensemble_loader = get_current_scan, get_ensemble_loader
        self._output_directory = Path.home()  # not persisted, as directories are often named after patients
        self._document_tasks, self._batch_tasks, self._write_tasks = (TaskRunner(self) for _ in range(3))
        self._progress_dialog: QProgressDialog | None = None
        for task_runner in (self._document_tasks, self._batch_tasks, self._write_tasks):
            task_runner.failed.connect(self.failed)
        self._batch_tasks.failed.connect(self._cancel_batch)
        records.grader_changed.connect(self._cancel_pending)

    @property
    def paper(self) -> str:
        """The last paper size that the user chose, or else the locale's."""
        uses_letter = QLocale().territory() in (QLocale.Country.UnitedStates, QLocale.Country.Canada)
        return str(self._preferences.value("paper", "letter" if uses_letter else "a4"))

    def get_report_factory(self) -> ReportFactory | None:
        """Return a function that creates the open scan's report on any thread; None if there can be no report."""
        current_scan, paper = self._get_current_scan(), self.paper
        if not current_scan or self._records.policy.is_masked(current_scan[1]):
            return None
        return lambda: reports.create_scan_report(*current_scan, self._records).with_options(paper, anonymous=False)

    def export_pdf(self) -> None:
        if create_report := self.get_report_factory():
            self._export_document(create_report)

    def export_with_options(self) -> None:
        self._export_current_scan("Export with options", lambda report: report)

    def export_both_eyes(self) -> None:
        """Export the open scan with the stored scan of the patient's other eye that is nearest in date."""
        loader = self._get_ensemble_loader()
        self._export_current_scan(
            "Export both eyes",
            lambda report: reports.load_both_eyes_report(report, loader.get_ensemble(), self._records),
        )

    def export_trend(self) -> None:
        """Export the trend of the open scan's eye."""
        self._export_current_scan("Export trend", lambda report: reports.create_trend_report([report], self._records))

    def export_eye_trend(self, scan_id: str, eye: Laterality | None) -> None:
        """Export, as a PDF, the trend of ``eye`` of the patient of the stored scan ``scan_id``."""
        paper = self.paper
        self._export_document(lambda: replace(reports.load_trend_report(scan_id, eye, self._records), paper=paper))

    def export_change(self, follow_up: FollowUp) -> None:
        self._export_document(partial(reports.create_change_report, follow_up, self._records, self.paper))

    def export_batch(self, scan_ids: Sequence[str]) -> None:
        if scan_ids:
            title = f"Export {format_count(len(scan_ids), 'report')}"
            self._prompt_for_options(title, partial(self._start_batch, list(scan_ids)))

    def export_table(self, scan_ids: Sequence[str]) -> None:
        def write_table(path: Path) -> None:
            id_batches = batched(scan_ids, _ROW_BATCH_SIZE, strict=False)
            write_scan_table(path, (view for id_batch in id_batches for view in self._records.load_views(id_batch)))

        if scan_ids:
            self.save_file("UBIX_worklist.csv", write_table)

    def show_preview(self) -> None:
        """Show the open scan's report in a dialog from which it can be printed."""
        if create_report := self.get_report_factory():
            self._document_tasks.submit_task(partial(_prepare_document, create_report), self._open_preview)

    def save_file(self, suggested_name: str, write: Callable[[Path], str | None]) -> None:
        """Prompt for a path, and call ``write`` on a worker thread. It may return a message for the user."""
        suffix, suggested_path = Path(suggested_name).suffix, self._output_directory / suggested_name
        if not (path := prompt_save_file(self._dialog_parent, "Export", suggested_path, _NAME_FILTERS[suffix])):
            return
        if path.suffix.lower() != suffix:
            path = path.with_name(path.name + suffix)
            if path.exists():  # the dialog confirmed overwriting only for the name that was typed
                self.failed.emit(f"{path.name} already exists. Type its full name to replace it.")
                return
        self._output_directory = path.parent
        self._write_tasks.submit_task(
            partial(write, path), lambda message: self.saved.emit(f"Saved {path}. {message or ''}".strip())
        )

    def wait_until_idle(self) -> None:
        """Cancel pending documents and batches, and block until every file that is being written is complete."""
        self._cancel_pending()
        for task_runner in (self._document_tasks, self._batch_tasks, self._write_tasks):
            task_runner.wait_for_tasks()

    @property
    def _dialog_parent(self) -> QWidget:
        active_window = QApplication.activeWindow()
        return active_window if active_window and not active_window.isModal() else self._window

    def _export_current_scan(self, title: str, create_document: Callable[[ScanReport], ReportDocument]) -> None:
        """Prompt for the options, and export what ``create_document`` derives from the open scan's report."""

        def export(create_report: ReportFactory, options: ExportOptions) -> None:
            self._export_document(
                lambda: create_document(create_report().with_options(options.paper, options.anonymous)), options.suffix
            )

        if report_factory := self.get_report_factory():
            self._prompt_for_options(title, partial(export, report_factory))

    def _export_document(self, create_document: Callable[[], ReportDocument], suffix: str = ".pdf") -> None:
        def save(document: ReportDocument) -> None:
            if document.warning:
                self.failed.emit(document.warning)
            self.save_file(document.suggest_file_name(suffix), document.save)

        self._document_tasks.submit_task(partial(_prepare_document, create_document), save)

    def _prompt_for_options(self, title: str, on_accepted: Callable[[ExportOptions], None]) -> None:
        dialog = ExportDialog(title, self.paper, self._window)

        def accept() -> None:
            self._preferences.setValue("paper", dialog.options.paper)
            on_accepted(dialog.options)

        dialog.accepted.connect(accept)
        dialog.open()

    def _open_preview(self, document: ReportDocument) -> None:
        dialog = PreviewDialog(document, self._window)
        dialog.accepted.connect(partial(self._print_document, document))
        dialog.open()

    def _print_document(self, document: ReportDocument) -> None:
        from PySide6.QtPrintSupport import QPrintDialog, QPrinter

        printer = QPrinter(QPrinter.PrinterMode.HighResolution)
        printer.setPageSize(document.page_size)
        printer.setFullPage(True)
        dialog = QPrintDialog(printer, self._window)
        dialog.setOption(QPrintDialog.PrintDialogOption.PrintPageRange, False)
        if dialog.exec():
            paint = partial(document.paint, printer)
            self._write_tasks.submit_task(paint, lambda _: self.saved.emit("Sent to the printer."))
        dialog.deleteLater()

    def _start_batch(self, scan_ids: list[str], options: ExportOptions) -> None:
        if not (directory := prompt_directory(self._window, "Save the reports in", self._output_directory)):
            return
        self._cancel_batch()
        self._output_directory, loader = directory, self._get_ensemble_loader()
        dialog = self._progress_dialog = QProgressDialog("Writing the reports", "Stop", 0, len(scan_ids), self._window)
        dialog.setWindowTitle("Reports")
        dialog.canceled.connect(self._cancel_batch)
        dialog.show()

        def run_batch(post: Post) -> None:
            progress = partial(post, dialog.setValue)
            result = write_batch(scan_ids, directory, options, loader.get_ensemble(), self._records, progress)
            post(self._finish_batch, result, directory)

        self._batch_tasks.start_task(run_batch)

    def _finish_batch(self, result: BatchResult, directory: Path) -> None:
        self._cancel_batch()
        self.saved.emit(f"Saved {format_count(len(result.written_paths), 'report')} in {directory}.")
        if result.error_message:
            self.failed.emit(result.error_message)

    def _cancel_batch(self) -> None:
        self._batch_tasks.cancel_tasks()
        if self._progress_dialog:
            self._progress_dialog.deleteLater()
            self._progress_dialog = None

    def _cancel_pending(self) -> None:
        self._document_tasks.cancel_tasks()
        self._cancel_batch()


def _prepare_document(create_document: Callable[[], ReportDocument]) -> ReportDocument:
    """Create a document and compute its cached metadata and warning, which would stall the UI thread."""
    document = create_document()
    _ = document.warning
    return document
