"""The worklist page: its filters, its table, and the actions on the listed scans."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt, QTimer, Signal
from PySide6.QtGui import QShowEvent

from ubix_engine import walk
from ubix_engine.io import Series
from ubix_engine.text import format_count
from ubix_viewer.presentation import worklist
from ubix_viewer.presentation.worklist import ListedScan
from ubix_viewer.qt.shell.exporter import Exporter
from ubix_viewer.qt.task_runner import Post, TaskRunner, connect_queued
from ubix_viewer.qt.widgets import Card, ElidedLabel, TextLabel, create_button, create_column, create_row
from ubix_viewer.qt.worklist.columns import WORKLIST_COLUMNS
from ubix_viewer.qt.worklist.filter_bar import WorklistFilterBar
from ubix_viewer.qt.worklist.navigation import WorklistNavigator
from ubix_viewer.qt.worklist.table import ScanTable
from ubix_viewer.records.worklist import SortOrder, WorklistQuery
from ubix_viewer.services.record_service import RecordService
from ubix_viewer.services.worklist_import import WorklistImporter

_REFRESH_INTERVAL_MS = 250
_FLUSH_TIMEOUT_S = 1


class WorklistPage(Card):
    """Lists the scans by patient, and follows changes to the record.

    Attributes
    ----------
    scan_selected
        Carries the ID of a scan to open.
    count_changed
        Carries the new ``scan_count``: the number of scans in the worklist, regardless of the filters.
    matching_ids
        The scans that match the filters, including earlier visits that the table does not list.
    """

    scan_selected = Signal(str)
    count_changed = Signal(int)
    status_message = Signal(str)
    failed = Signal(str)

    def __init__(self, records: RecordService, importer: WorklistImporter, exporter: Exporter) -> None:
        super().__init__()
        self._records, self._importer, self._exporter = records, importer, exporter
        self._query_runner, self._next_scan_runner = TaskRunner(self), TaskRunner(self)
        self._navigator = WorklistNavigator()
        self._refresh_timer = QTimer(self, singleShot=True, interval=_REFRESH_INTERVAL_MS)
        self.scan_count = 0
        self.matching_ids: list[str] = []
        self.filter_bar, self.table = WorklistFilterBar(), ScanTable(records, WORKLIST_COLUMNS, "Worklist")
        self._count_label = ElidedLabel(role="muted")
        self._build_layout()
        self._connect_signals()
        self._on_grader_changed()

    @property
    def export_ids(self) -> list[str]:
        """The selected scans if there are several, and otherwise ``matching_ids``."""
        return selected_ids if len(selected_ids := self.table.selected_ids) > 1 else self.matching_ids

    def add_directory(self, directory: Path) -> None:
        self.filter_bar.search_field.clear()
        self._importer.add_series(self._discover_series(directory))
        self._schedule_refresh()

    def refresh(self) -> None:
        filters = self.filter_bar
        self._query_runner.start_task(partial(self._run_query, filters.query, filters.includes_superseded))

    def focus_search(self) -> None:
        self.filter_bar.search_field.setFocus()
        self.filter_bar.search_field.selectAll()

    def set_current_scan(self, scan_id: str) -> None:
        """Select the row of the scan that the main window has opened."""
        if scan_id and scan_id != self._navigator.current_id:
            self._navigator.set_current_scan(scan_id)
            self._select_current()

    def open_adjacent_scan(self, offset: int) -> None:
        if scan_id := self._navigator.get_adjacent_id(self.table.scan_ids, offset):
            self._open_scan(scan_id)
        else:
            self.status_message.emit(f"This is the {'last' if offset > 0 else 'first'} scan of the worklist.")

    def open_next_ungraded(self) -> None:
        """Open the first scan that the grader has not graded. Unlisted earlier visits and skipped scans come last."""
        query, includes_superseded = replace(self.filter_bar.query, ungraded=True), self.filter_bar.includes_superseded

        def list_ungraded(post: Post) -> None:
            self._records.write_queue.flush(_FLUSH_TIMEOUT_S)
            entries = self._records.list_worklist_entries(query)
            entries.sort(key=lambda entry: entry.is_superseded and not includes_superseded)
            post(self._open_first_readable, [entry.scan_id for entry in entries])

        self._next_scan_runner.start_task(list_ungraded)

    def export_reports(self) -> None:
        self._exporter.export_batch(self.export_ids)

    def export_table(self) -> None:
        self._exporter.export_table(self.export_ids)

    def remove_selected(self) -> None:
        """Remove the selected scans. Removing all rows of a patient also removes their unlisted earlier visits."""
        if scan_ids := worklist.expand_selection(self.table.rows, self.matching_ids, set(self.table.selected_ids)):
            self._records.remove_from_worklist(scan_ids)
            scan_count = format_count(len(scan_ids), "scan")
            self.status_message.emit(f"Removed {scan_count} from the worklist. Their grades stay on record.")

    def showEvent(self, event: QShowEvent) -> None:
        self.table.setFocus()
        self._select_current()

    def _build_layout(self) -> None:
        self._next_button = create_button("Next ungraded", "primary", self.open_next_ungraded)
        self._reports_button = create_button("Reports…", clicked=self.export_reports)
        self._csv_button = create_button("Table…", clicked=self.export_table)
        self._remove_button = create_button("Remove", clicked=self.remove_selected)
        self._remove_button.setToolTip("Remove the selected scans from the worklist. Their grades stay on record.")
        buttons = self._remove_button, self._csv_button, self._reports_button, self._next_button
        header = create_row(
            TextLabel("Worklist", "name"), self._count_label, self.filter_bar, *buttons, stretch_index=1
        )
        self.setLayout(create_column(header, self.table, spacing=8, margin=10, stretch_index=1))
        self.table.horizontalHeader().setSortIndicatorShown(True)
        self._update_buttons()

    def _connect_signals(self) -> None:
        self._refresh_timer.timeout.connect(self.refresh)
        self.filter_bar.changed.connect(self._show_sort_indicator)
        self.filter_bar.changed.connect(self.refresh)
        self.filter_bar.search_field.returnPressed.connect(self._focus_table)
        self.table.scan_selected.connect(self._open_scan)
        self.table.horizontalHeader().sectionClicked.connect(self._sort_by_column)
        self.table.selectionModel().selectionChanged.connect(self._update_buttons)
        for task_runner in (self._query_runner, self._next_scan_runner, self.table.task_runner):
            task_runner.failed.connect(self.failed)
        connect_queued(self._records.write_queue.changed, self._schedule_refresh, self)
        connect_queued(self._importer.executor.progressed, self._schedule_refresh, self)
        connect_queued(self._importer.executor.failed, self.failed.emit, self)
        self._records.grader_changed.connect(self._on_grader_changed)

    def _discover_series(self, directory: Path) -> Iterator[Series]:
        """Runs on the importer's thread."""
        is_empty = True
        for series in walk(directory):
            is_empty = False
            yield series
        if is_empty:
            self.failed.emit("This folder contains no scans.")

    def _on_grader_changed(self) -> None:
        self._next_scan_runner.cancel_tasks()
        self._navigator = WorklistNavigator()
        self._show_rows([], [])  # The order alone can reveal the model's results.
        self.filter_bar.reset_for_grader(self._records.grader)

    def _show_sort_indicator(self) -> None:
        query = self.filter_bar.query
        section = next((index for index, column in enumerate(WORKLIST_COLUMNS) if column.order is query.order), -1)
        is_descending = (query.order is not SortOrder.PATIENT) != query.reverse
        direction = Qt.SortOrder.DescendingOrder if is_descending else Qt.SortOrder.AscendingOrder
        self.table.horizontalHeader().setSortIndicator(section, direction)

    def _sort_by_column(self, section: int) -> None:
        query = self.filter_bar.query
        if order := WORKLIST_COLUMNS[section].order:
            self.filter_bar.set_order(order, order is query.order and not query.reverse)
        else:
            self._show_sort_indicator()  # Qt has moved the indicator to the clicked column.

    def _schedule_refresh(self) -> None:
        if not self._refresh_timer.isActive():
            self._refresh_timer.start()

    def _run_query(self, query: WorklistQuery, includes_superseded: bool, post: Post) -> None:
        entries = self._records.list_worklist_entries(query)
        rows = list(worklist.group_by_patient(entries, includes_superseded))
        post(self._show_rows, rows, [entry.scan_id for entry in entries])
        is_filtered = query.text or query.ungraded or query.whole_record
        listed_count = len(self._records.search_scans(WorklistQuery(order=SortOrder.ADDED)) if is_filtered else entries)
        post(self._show_counts, sum(row.is_first_of_patient for row in rows), listed_count)

    def _show_rows(self, rows: list[ListedScan], matching_ids: list[str]) -> None:
        self.matching_ids = matching_ids
        self.table.set_rows(rows)
        self._navigator.find_index(self.table.scan_ids)
        self._update_buttons()

    def _show_counts(self, patient_count: int, listed_count: int) -> None:
        executor, match_count = self._importer.executor, len(self.matching_ids)
        if listed_count:
            self.table.empty_text = "No scan matches."
        else:
            self.table.empty_text = (
                "Searching for scans" if executor.is_busy else "The worklist is empty. Open a folder."
            )
        self.table.viewport().update()
        pending_count = min(executor.total_count - executor.completed_count, listed_count) if executor.is_busy else 0
        counts = patient_count, match_count, max(listed_count, match_count), pending_count
        self._count_label.setText(worklist.format_counts(*counts))
        if listed_count != self.scan_count:
            self.scan_count = listed_count
            self.count_changed.emit(listed_count)

    def _open_first_readable(self, ungraded_ids: list[str]) -> None:
        candidate_ids = self._navigator.sort_unvisited_first(ungraded_ids)

        def find_readable(post: Post) -> None:
            scans = (scan for scan_id in candidate_ids for scan in self._records.load_scans([scan_id]))
            if readable_scan := next((scan for scan in scans if not scan.error), None):
                post(self._open_scan, readable_scan.id)
            else:
                post(self.status_message.emit, "You have graded every other scan of the worklist.")

        self._next_scan_runner.start_task(find_readable)

    def _open_scan(self, scan_id: str) -> None:
        self._navigator.select_scan(scan_id, self.table.scan_ids)
        self._select_current()
        self.scan_selected.emit(scan_id)

    def _focus_table(self) -> None:
        if self.table.scan_ids:
            self.table.setFocus()
            self.table.select_row(0)

    def _select_current(self) -> None:
        if (row_index := self._navigator.find_index(self.table.scan_ids)) is not None:
            self.table.select_row(row_index)

    def _update_buttons(self) -> None:
        export_count = len(self.export_ids)
        self._reports_button.setText(f"{format_count(export_count, 'report')}…")
        self._remove_button.setEnabled(self.table.selectionModel().hasSelection())
        for button in (self._reports_button, self._csv_button, self._next_button):
            button.setEnabled(bool(export_count))
