"""The Qt model of a table of recorded scans."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from PySide6.QtCore import QAbstractTableModel, QModelIndex, QPersistentModelIndex, Qt

from ubix_viewer.presentation import worklist
from ubix_viewer.presentation.worklist import ListedScan
from ubix_viewer.qt.widgets import format_tooltip
from ubix_viewer.qt.worklist import columns
from ubix_viewer.qt.worklist.columns import TableColumn
from ubix_viewer.records.scan_history import ScanView

type _ModelIndex = QModelIndex | QPersistentModelIndex

_Role = Qt.ItemDataRole


class Cell(NamedTuple):
    """``colour`` is a theme key."""

    text: str
    colour: str


class ScanTableModel(QAbstractTableModel):
    """A row is blank until its :class:`ScanView` is in ``views``, which is keyed by scan ID."""

    def __init__(self, table_columns: Sequence[TableColumn]) -> None:
        super().__init__()
        self.columns = table_columns
        self.rows: Sequence[ListedScan] = ()
        self.views: dict[str, ScanView] = {}
        self.known_mnv_ids: set[str] = set()

    def rowCount(self, parent: _ModelIndex | None = None) -> int:
        return len(self.rows)

    def columnCount(self, parent: _ModelIndex | None = None) -> int:
        return len(self.columns)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = _Role.DisplayRole) -> Any:
        is_title = role == _Role.DisplayRole and orientation == Qt.Orientation.Horizontal
        return self.columns[section].title if is_title else None

    def data(self, index: _ModelIndex, role: int = _Role.DisplayRole) -> Any:
        if role not in (_Role.DisplayRole, _Role.ToolTipRole) or not (row := self._get_row(index.row())):
            return None
        format_value = _format_cell_text if role == _Role.DisplayRole else _format_cell_tooltip
        return format_value(*row, self.columns[index.column()])

    def list_cells(self, row_index: int) -> list[Cell]:
        """Return the cell of each column; none if the row is not loaded."""
        if not (row := self._get_row(row_index)):
            return []
        return [Cell(_format_cell_text(*row, column), _get_text_colour(*row, column)) for column in self.columns]

    def _get_row(self, row_index: int) -> tuple[ScanView, ListedScan] | None:
        listed = self.rows[row_index]
        view = self.views.get(listed.scan_id)
        return (view, listed._replace(is_known_mnv=listed.scan_id in self.known_mnv_ids)) if view else None


def _format_cell_text(view: ScanView, listed: ListedScan, column: TableColumn) -> str:
    return " ".join(str(column.format_cell(view, listed) or "").split())


def _format_cell_tooltip(view: ScanView, listed: ListedScan, column: TableColumn) -> str | None:
    lines = [str(column.format_cell(view, listed) or "")]
    if column is columns.PATIENT:
        lines.append(view.scan.source)
    if column is columns.THICKNESS:
        lines.insert(0, "Central subfield thickness")
    if column is columns.GRADE:
        lines.append(worklist.DIFFERS_FROM_MODEL if worklist.differs_from_model(view, listed) else "")
        lines.append(worklist.format_other_grades(view))
    return format_tooltip(*lines) or None


def _get_text_colour(view: ScanView, listed: ListedScan, column: TableColumn) -> str:
    if column is columns.GRADE and worklist.differs_from_model(view, listed):
        return "warning"
    is_placeholder = {
        columns.MODEL_RESULT: not view.run,
        columns.DISPUTED_VALUES: view.is_masked,
        columns.PATIENT: not view.scan.patient.name,
    }.get(column)
    is_secondary = column in (columns.URGENCY, columns.SCAN_COUNT, columns.REMARKS)
    is_repeated_or_old = not listed.is_first_of_patient if column.is_per_patient else listed.is_superseded
    is_muted = is_placeholder or is_secondary or is_repeated_or_old
    return "muted" if is_muted else "text"
