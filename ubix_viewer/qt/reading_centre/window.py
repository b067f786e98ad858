"""The reading centre window: disagreements to adjudicate, agreement statistics, exports and merging."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt, QTimer, Signal
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QButtonGroup, QDialog, QStackedWidget, QWidget

from ubix_engine.text import format_count
from ubix_viewer.export import record_tables
from ubix_viewer.presentation import reading_centre
from ubix_viewer.presentation.worklist import ListedScan
from ubix_viewer.qt.file_dialogs import prompt_open_file
from ubix_viewer.qt.reading_centre.agreement import AgreementPage
from ubix_viewer.qt.shell.exporter import Exporter
from ubix_viewer.qt.task_runner import Post, TaskRunner, connect_queued
from ubix_viewer.qt.widgets import STRETCH, Card, TextLabel, create_button, create_column, create_row
from ubix_viewer.qt.worklist.columns import DISAGREEMENT_COLUMNS
from ubix_viewer.qt.worklist.table import ScanTable
from ubix_viewer.records.merging import MergeSummary
from ubix_viewer.services.reading_centre import Dispute, ReadingCentreService
from ubix_viewer.services.record_service import RecordService

_ADJUDICATION_HINT = (
    "To adjudicate, a third grader opens the scan, grades it and assesses each disputed finding. "
    "The first gradings stay on record."
)
_MASKED_NOTICE = "You are masked, so the statistics and the exports cover only the scans that you have graded."
_REFRESH_INTERVAL_MS = 500


class ReadingCentreWindow(QDialog):
    """It is created once, and refreshes while it is visible.

    ``scan_selected`` carries the ID of a scan to open, and ``merged`` the :class:`MergeSummary` of a finished merge.
    """

    scan_selected = Signal(str)
    merged = Signal(object)

    def __init__(self, records: RecordService, exporter: Exporter, parent: QWidget) -> None:
        super().__init__(parent, Qt.WindowType.Window)
        self._records, self._service, self._exporter = records, ReadingCentreService(records), exporter
        self._statistics_runner, self._merge_runner = TaskRunner(self), TaskRunner(self)
        self._refresh_timer = QTimer(self, singleShot=True, interval=_REFRESH_INTERVAL_MS)
        self.disagreement_table = ScanTable(records, DISAGREEMENT_COLUMNS, "Disagreements")
        self.agreement_page, self.tab_buttons = AgreementPage(), QButtonGroup(self)
        self.message_label, self._masked_label = TextLabel(wrap=True), TextLabel(role="warning", wrap=True)
        self._build_layout()
        self._refresh_timer.timeout.connect(self.refresh)
        self.disagreement_table.scan_selected.connect(self._open_scan)
        self.agreement_page.masked_only_box.toggled.connect(self.refresh)
        for source in (self._statistics_runner, self._merge_runner, self.disagreement_table.task_runner, exporter):
            source.failed.connect(self._show_error)
        exporter.saved.connect(self._show_message)
        connect_queued(records.write_queue.changed, self._schedule_refresh, self)
        records.grader_changed.connect(self._on_grader_changed)

    def refresh(self) -> None:
        self._masked_label.show_text(_MASKED_NOTICE if self._records.grader.blinded else "")
        if self.isVisible():
            is_masked_only = self.agreement_page.masked_only_box.isChecked()
            self._statistics_runner.start_task(partial(self._load_statistics, is_masked_only))

    def export_gradings(self) -> None:
        def write_table(path: Path) -> str:
            return f"It has {format_count(record_tables.write_gradings_table(path, self._service), 'row')}."

        self._exporter.save_file("UBIX_gradings.csv", write_table)

    def export_final_grades(self) -> None:
        def write_table(path: Path) -> str:
            consensus_set = record_tables.write_consensus_table(path, self._service)
            scan_count = format_count(len(consensus_set.cases), "scan")
            return f"It has {scan_count}. {reading_centre.format_excluded_counts(consensus_set)}"

        self._exporter.save_file("UBIX_final_grades.csv", write_table)

    def export_record_copy(self) -> None:
        self._exporter.save_file(
            "UBIX_record.sqlite", lambda path: record_tables.write_record_copy(path, self._service)
        )

    def merge_record(self) -> None:
        if path := prompt_open_file(self, "Merge another workstation's record"):
            self._show_message("Merging")
            self._merge_runner.submit_task(partial(self._service.merge_record, path), self._on_merged)

    def showEvent(self, event: QShowEvent) -> None:
        self.message_label.show_text("")
        self.refresh()

    def _build_layout(self) -> None:
        self.setWindowTitle("Reading centre")
        disagreement_page, hint_label = QWidget(), TextLabel(_ADJUDICATION_HINT, "muted", wrap=True)
        disagreement_page.setLayout(create_column(hint_label, self.disagreement_table, spacing=8, stretch_index=1))
        pages = QStackedWidget()
        for title, page in {"Disagreements": disagreement_page, "Agreement": self.agreement_page}.items():
            self.tab_buttons.addButton(tab_button := create_button(title), pages.addWidget(page))
            tab_button.setCheckable(True)
        self.tab_buttons.button(0).setChecked(True)
        self.tab_buttons.idToggled.connect(lambda: pages.setCurrentIndex(self.tab_buttons.checkedId()))
        card = Card()
        card.setLayout(create_column(pages, margin=10))
        header = create_row(
            *self.tab_buttons.buttons(),
            STRETCH,
            create_button("Export all gradings…", clicked=self.export_gradings),
            create_button("Export final grades…", clicked=self.export_final_grades),
            create_button("Copy the record…", clicked=self.export_record_copy),
            create_button("Merge a record…", clicked=self.merge_record),
            spacing=6,
        )
        labels = self._masked_label, self.message_label
        self.setLayout(create_column(header, *labels, card, spacing=8, margin=10, stretch_index=3))
        self.resize(1180, 640)

    def _load_statistics(self, is_masked_only: bool, post: Post) -> None:
        post(self._show_disputes, self._service.list_disputes())
        agreements = self._service.compute_agreements(is_masked_only, include_findings=True)
        post(self.agreement_page.show_agreements, agreements)

    def _show_disputes(self, disputes: list[Dispute]) -> None:
        self.disagreement_table.empty_text = "No disagreement awaits adjudication."
        self.disagreement_table.set_rows([ListedScan(each.scan_id, disputed_fields=each.fields) for each in disputes])
        self.tab_buttons.button(0).setText(f"Disagreements ({len(disputes):,})")

    def _on_grader_changed(self) -> None:
        self._statistics_runner.cancel_tasks()
        self.message_label.show_text("")
        self.disagreement_table.set_rows([])
        self.agreement_page.show_agreements([])
        self.refresh()

    def _schedule_refresh(self) -> None:
        if self.isVisible() and not self._refresh_timer.isActive():
            self._refresh_timer.start()

    def _open_scan(self, scan_id: str) -> None:
        self.hide()
        self.scan_selected.emit(scan_id)

    def _on_merged(self, summary: MergeSummary) -> None:
        self._show_message(reading_centre.format_merge_summary(summary))
        self.merged.emit(summary)
        self.refresh()

    def _show_message(self, message: str) -> None:
        self.message_label.show_text(message, "")

    def _show_error(self, message: str) -> None:
        self.message_label.show_text(message, "error")
