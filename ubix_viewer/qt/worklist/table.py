"""A table of recorded scans. It loads only the visible rows, so an exposure is recorded only for those."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from PySide6.QtCore import QItemSelection, QItemSelectionModel, QRect, QSize, Qt, Signal
from PySide6.QtGui import QColor, QKeyEvent, QPainter, QPaintEvent, QPixmap, QResizeEvent
from PySide6.QtWidgets import QHeaderView, QTableView

from ubix_viewer.painting import theme
from ubix_viewer.presentation.worklist import ListedScan
from ubix_viewer.qt.task_runner import Post, TaskRunner
from ubix_viewer.qt.views.background_cache import create_pixmap
from ubix_viewer.qt.worklist import columns
from ubix_viewer.qt.worklist.cell_painting import BADGE_COLOURS, draw_badge_cell, draw_headline_cell, draw_text_cell
from ubix_viewer.qt.worklist.columns import TableColumn
from ubix_viewer.qt.worklist.table_model import Cell, ScanTableModel
from ubix_viewer.records.scan_history import ScanView
from ubix_viewer.services.record_service import RecordService

_ROW_HEIGHT = 28
_MAX_CACHED_VIEWS = 500

type _ColumnSpans = tuple[tuple[int, int], ...]  # the left edge and the width of each column


class _RowContent(NamedTuple):
    """Everything on which a row's pixmap depends, except the size of the table."""

    cells: tuple[Cell, ...]
    column_spans: _ColumnSpans
    is_selected: bool
    has_separator: bool


class ScanTable(QTableView):
    """A double click or Enter emits ``scan_selected`` with a scan ID. ``empty_text`` is shown if there are no rows."""

    scan_selected = Signal(str)

    def __init__(self, records: RecordService, table_columns: Sequence[TableColumn], name: str) -> None:
        super().__init__(showGrid=False, wordWrap=False)
        self._records, self._table_model, self.task_runner = records, ScanTableModel(table_columns), TaskRunner(self)
        self.scan_ids: list[str] = []
        self.empty_text = ""
        self._requested_ids: set[str] = set()
        self._is_loading = False
        self._row_pixmaps: dict[_RowContent, QPixmap] = {}
        self.setAccessibleName(name)
        self.setTabKeyNavigation(False)
        self.setModel(self._table_model)
        self.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        self.verticalHeader().hide()
        self.verticalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
        self.verticalHeader().setDefaultSectionSize(_ROW_HEIGHT)
        self.horizontalHeader().setDefaultAlignment(Qt.AlignmentFlag.AlignLeft)
        self.horizontalHeader().setHighlightSections(False)
        self.doubleClicked.connect(lambda index: self.scan_selected.emit(self.scan_ids[index.row()]))
        self.task_runner.failed.connect(self._on_load_failed)
        records.grader_changed.connect(self.clear_cache)

    @property
    def rows(self) -> Sequence[ListedScan]:
        return self._table_model.rows

    @property
    def selected_ids(self) -> list[str]:
        spans = self._get_selected_spans()
        return list(dict.fromkeys(scan_id for top, bottom in spans for scan_id in self.scan_ids[top : bottom + 1]))

    def set_rows(self, rows: Sequence[ListedScan]) -> None:
        """Replace the rows and reload the visible ones. The selected scans and the scroll position are kept."""
        if (scan_ids := [row.scan_id for row in rows]) != self.scan_ids:
            selected_ids, scroll_position = set(self.selected_ids), self.verticalScrollBar().value()
            self._table_model.beginResetModel()
            self._table_model.rows, self.scan_ids = rows, scan_ids
            self._table_model.endResetModel()
            if selected_ids:
                self._select_rows([index for index, scan_id in enumerate(scan_ids) if scan_id in selected_ids])
            self.updateGeometries()
            self.verticalScrollBar().setValue(scroll_position)
        self._table_model.rows = rows
        self._requested_ids.clear()
        self.viewport().update()

    def select_row(self, row_index: int) -> None:
        self._select_rows([row_index])
        self.scrollTo(self._table_model.index(row_index, 0))

    def clear_cache(self) -> None:
        """Discard the loaded views, as they were masked for the previous grader."""
        self.task_runner.cancel_tasks()
        self._table_model.views, self._requested_ids, self._is_loading = {}, set(), False
        self.viewport().update()

    def paintEvent(self, event: QPaintEvent) -> None:
        """Replaces Qt's painting, which calls the model thousands of times and waits for the GIL each time."""
        with QPainter(self.viewport()) as painter:
            if not self.rows:
                painter.setPen(QColor(theme.THEME["muted"]))
                painter.drawText(self.viewport().rect(), Qt.AlignmentFlag.AlignCenter, self.empty_text)
                return
            self._draw_visible_rows(painter)
        if not self._is_loading:
            self._load_visible_views()

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._row_pixmaps.clear()
        table_columns = self._table_model.columns
        free_width = max(0, self.viewport().width() - sum(column.width for column in table_columns))
        stretch_width = sum(column.width for column in table_columns if column.stretch)
        for index, column in enumerate(table_columns):
            self.setColumnWidth(index, column.width + column.stretch * free_width * column.width // stretch_width)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter) and self.currentIndex().isValid():
            self.scan_selected.emit(self.scan_ids[self.currentIndex().row()])
        else:
            super().keyPressEvent(event)

    def keyboardSearch(self, search: str) -> None:
        """Disable Qt's search, which would scan every row although most are not loaded."""

    def _draw_visible_rows(self, painter: QPainter) -> None:
        """Reuse the previous paint's pixmaps, because each call of Qt can wait for the GIL."""
        cached_pixmaps, self._row_pixmaps = self._row_pixmaps, {}
        selected_spans, column_indices = self._get_selected_spans(), range(len(self._table_model.columns))
        column_spans = tuple((self.columnViewportPosition(index), self.columnWidth(index)) for index in column_indices)
        for row_index in self._get_visible_range():
            is_selected = any(top <= row_index <= bottom for top, bottom in selected_spans)
            content = self._get_row_content(row_index, is_selected, column_spans)
            self._row_pixmaps[content] = pixmap = cached_pixmaps.get(content) or self._draw_row(content)
            painter.drawPixmap(0, self.rowViewportPosition(row_index), pixmap)

    def _get_row_content(self, row_index: int, is_selected: bool, column_spans: _ColumnSpans) -> _RowContent:
        has_separator = bool(row_index) and self.rows[row_index].is_first_of_patient
        return _RowContent(tuple(self._table_model.list_cells(row_index)), column_spans, is_selected, has_separator)

    def _draw_row(self, content: _RowContent) -> QPixmap:
        width, fill_colour = self.viewport().width(), QColor(theme.THEME["accent" if content.is_selected else "panel"])
        pixmap = create_pixmap(QSize(width, _ROW_HEIGHT), self.devicePixelRatio(), fill_colour)
        with QPainter(pixmap) as painter:
            painter.setFont(self.font())
            if content.has_separator:
                painter.fillRect(0, 0, width, 1, QColor(theme.THEME["raised"]))
            for index, (text, colour) in enumerate(content.cells):
                column, (left, column_width) = self._table_model.columns[index], content.column_spans[index]
                area = QRect(left, 0, column_width, _ROW_HEIGHT)
                if column is columns.URGENCY and text in BADGE_COLOURS:
                    draw_badge_cell(painter, area, text)
                elif text:
                    draw_cell = draw_headline_cell if column is columns.MODEL_RESULT else draw_text_cell
                    draw_cell(painter, area, text, "text" if content.is_selected else colour)
        return pixmap

    def _get_selected_spans(self) -> list[tuple[int, int]]:
        """Return the first and the last row index of each selected range, in ascending order."""
        selection = self.selectionModel().selection()
        return sorted((selection.at(index).top(), selection.at(index).bottom()) for index in range(selection.size()))

    def _get_visible_range(self) -> range:
        first_index, last_index = self.rowAt(0), self.rowAt(self.viewport().height() - 1)
        return range(max(first_index, 0), last_index + 1 if last_index >= 0 else len(self.rows))

    def _select_rows(self, row_indices: list[int]) -> None:
        """Select the ascending ``row_indices``, with one selection range for each consecutive run."""
        model, selection, flags = self._table_model, QItemSelection(), QItemSelectionModel.SelectionFlag
        for _, run in groupby(enumerate(row_indices), key=lambda pair: pair[1] - pair[0]):
            run_indices = [row_index for _, row_index in run]
            selection.select(model.index(run_indices[0], 0), model.index(run_indices[-1], len(model.columns) - 1))
        self.selectionModel().select(selection, flags.ClearAndSelect)
        if row_indices:
            self.selectionModel().setCurrentIndex(model.index(row_indices[0], 0), flags.NoUpdate)

    def _load_visible_views(self) -> None:
        def load_views(post: Post) -> None:
            views, known_mnv_ids = (
                self._records.load_views(missing_ids),
                self._records.find_known_mnv_scan_ids(missing_ids),
            )
            post(self._on_views_loaded, views, known_mnv_ids, visible_ids)

        visible_ids = [self.scan_ids[row_index] for row_index in self._get_visible_range()]
        if missing_ids := [scan_id for scan_id in visible_ids if scan_id not in self._requested_ids]:
            self._requested_ids.update(missing_ids)
            self._is_loading = True
            self.task_runner.start_task(load_views)

    def _on_load_failed(self) -> None:
        self._is_loading = False

    def _on_views_loaded(self, loaded_views: list[ScanView], known_mnv_ids: set[str], visible_ids: list[str]) -> None:
        views_by_id = {view.scan.id: view for view in loaded_views}
        self._table_model.known_mnv_ids = self._table_model.known_mnv_ids.difference(views_by_id) | known_mnv_ids
        views = self._table_model.views | views_by_id
        if len(views) > _MAX_CACHED_VIEWS:
            views = {scan_id: views[scan_id] for scan_id in visible_ids if scan_id in views}
            self._requested_ids &= set(visible_ids)
        self._table_model.views, self._is_loading = views, False
        self.viewport().update()
