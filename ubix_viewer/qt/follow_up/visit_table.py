"""The table of one eye's scans and treatments on the patient page, newest first."""

from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any

from PySide6.QtCore import QAbstractTableModel, QItemSelectionModel, QModelIndex, QPersistentModelIndex, QSize, Qt
from PySide6.QtGui import QColor, QPixmap
from PySide6.QtWidgets import QHeaderView, QTableView

from ubix_viewer.painting.theme import THEME
from ubix_viewer.presentation import findings
from ubix_viewer.presentation.visit_rows import VisitColumn, VisitRow, format_visit_cell, format_visit_tooltip
from ubix_viewer.qt.widgets import format_tooltip
from ubix_viewer.records.database import RecordError

type _ModelIndex = QModelIndex | QPersistentModelIndex
type ThumbnailLoader = Callable[[str], bytes | None]

_Role = Qt.ItemDataRole
_COLUMNS = list(VisitColumn)
_THUMBNAIL_SIZE = QSize(60, 38)
_COLUMN_WIDTHS = {VisitColumn.DATE: 172, VisitColumn.TREATMENT: 150, VisitColumn.GRADE: 140}
_URGENCY_COLOURS = {"review": THEME["warning"], "soon": THEME["soon"], "urgent": "#ff6b74"}


class _VisitTableModel(QAbstractTableModel):
    """Formats a row, and reads its thumbnail, only when it is shown, so that a long history opens without delay."""

    def __init__(self, load_thumbnail: ThumbnailLoader) -> None:
        super().__init__()
        self.rows: list[VisitRow] = []
        self._load_thumbnail = load_thumbnail
        self._thumbnails: dict[str, QPixmap] = {}

    def rowCount(self, parent: _ModelIndex | None = None) -> int:
        return len(self.rows)

    def columnCount(self, parent: _ModelIndex | None = None) -> int:
        return len(_COLUMNS)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = _Role.DisplayRole) -> Any:
        is_title = role == _Role.DisplayRole and orientation == Qt.Orientation.Horizontal
        return _COLUMNS[section].value if is_title else None

    def data(self, index: _ModelIndex, role: int = _Role.DisplayRole) -> Any:
        row, column = self.rows[index.row()], _COLUMNS[index.column()]
        if role == _Role.DisplayRole:
            return format_visit_cell(row, column)
        if role == _Role.ToolTipRole:
            return format_tooltip(*format_visit_tooltip(row, column).splitlines())
        if role == _Role.ForegroundRole:
            return QColor(_get_text_colour(row, column))
        if role == _Role.DecorationRole and column is VisitColumn.DATE:
            return self._get_thumbnail(row.entry.scan.id if row.entry else "")
        return None

    def _get_thumbnail(self, scan_id: str) -> QPixmap:
        """Return a transparent image if there is none, which keeps the dates aligned."""
        if scan_id in self._thumbnails:
            return self._thumbnails[scan_id]
        pixmap = QPixmap()
        with suppress(RecordError):  # The page reports an unreadable record.
            if scan_id and pixmap.loadFromData(self._load_thumbnail(scan_id) or b""):
                self._thumbnails[scan_id] = pixmap.scaled(
                    _THUMBNAIL_SIZE, mode=Qt.TransformationMode.SmoothTransformation
                )
                return self._thumbnails[scan_id]
        pixmap = QPixmap(_THUMBNAIL_SIZE)
        pixmap.fill(Qt.GlobalColor.transparent)
        return pixmap


class VisitTable(QTableView):
    def __init__(self, name: str, load_thumbnail: ThumbnailLoader) -> None:
        super().__init__(showGrid=False, wordWrap=False)
        self._table_model = _VisitTableModel(load_thumbnail)
        self.setModel(self._table_model)
        self.setAccessibleName(name)
        self.setTabKeyNavigation(False)
        self.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        self.setVerticalScrollMode(QTableView.ScrollMode.ScrollPerPixel)
        row_height = _THUMBNAIL_SIZE.height() + 4
        self.setMinimumHeight(3 * row_height)
        self.verticalHeader().hide()
        self.verticalHeader().setDefaultSectionSize(row_height)
        header = self.horizontalHeader()
        header.setHighlightSections(False)
        header.setDefaultAlignment(Qt.AlignmentFlag.AlignLeft)
        header.setSectionResizeMode(_COLUMNS.index(VisitColumn.MODEL), QHeaderView.ResizeMode.Stretch)
        for column, width in _COLUMN_WIDTHS.items():
            header.resizeSection(_COLUMNS.index(column), width)

    @property
    def rows(self) -> list[VisitRow]:
        return self._table_model.rows

    @property
    def selected_rows(self) -> list[VisitRow]:
        """Oldest first."""
        row_indices = sorted({index.row() for index in self.selectionModel().selectedRows()}, reverse=True)
        return [self.rows[row_index] for row_index in row_indices]

    def set_rows(self, rows: list[VisitRow]) -> None:
        """Replace the rows, and keep the selection and the scroll position."""
        selected_keys, scroll_position = [row.key for row in self.selected_rows], self.verticalScrollBar().value()
        self._table_model.beginResetModel()
        self._table_model.rows = rows
        self._table_model.endResetModel()
        self.select_rows(selected_keys)
        self.updateGeometries()
        self.verticalScrollBar().setValue(scroll_position)

    def select_rows(self, keys: Collection[str]) -> None:
        """Select exactly the rows whose :attr:`VisitRow.key` is in ``keys``."""
        flags = QItemSelectionModel.SelectionFlag.Select | QItemSelectionModel.SelectionFlag.Rows
        self.clearSelection()
        for row_index, row in enumerate(self.rows):
            if row.key in keys:
                self.selectionModel().setCurrentIndex(self._table_model.index(row_index, 0), flags)


def _get_text_colour(row: VisitRow, column: VisitColumn) -> str:
    view = row.entry.view if row.entry else None
    if column is VisitColumn.MODEL:
        if not (view and view.run):
            return THEME["muted"]
        return _URGENCY_COLOURS.get(findings.get_urgency_role(row.urgency), THEME["text"])
    has_warning = {VisitColumn.DATE: row.discontinuity_causes, VisitColumn.GRADE: row.has_disagreement}.get(column)
    return THEME["warning" if has_warning else "text"]
