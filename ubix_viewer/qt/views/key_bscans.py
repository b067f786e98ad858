"""The list of key B-scans, with thumbnails."""

from typing import Any

from PySide6.QtCore import QAbstractListModel, QModelIndex, QPersistentModelIndex, QSize, Qt
from PySide6.QtGui import QPixmap, QResizeEvent
from PySide6.QtWidgets import QListView, QStyleOptionViewItem

from ubix_viewer.painting import theme
from ubix_viewer.session import ViewerSession
from ubix_viewer.session.key_bscans import KeyBScanRange, list_annotated_bscans
from ubix_viewer.session.scan_state import ScanState

_SMALL, _LARGE = QSize(46, 28), QSize(160, 62)
_LARGE_ROW = _LARGE.height() + 40
_ROLE = Qt.ItemDataRole


class _KeyBScanModel(QAbstractListModel):
    """Caches the thumbnails, as the entries change at every step of a threshold drag."""

    def __init__(self, scan_state: ScanState) -> None:
        super().__init__()
        self._scan_state = scan_state
        self.entries: list[KeyBScanRange] = []
        self._thumbnails: dict[int, QPixmap] = {}
        self._thumbnail_size = _SMALL
        scan_state.opened.connect(self._clear_entries)
        scan_state.changed.connect(self._update_entries)

    def set_thumbnail_size(self, size: QSize) -> None:
        self._thumbnail_size = size
        self._thumbnails.clear()

    def _clear_entries(self) -> None:
        self._thumbnails.clear()
        self._set_entries([])

    def _update_entries(self) -> None:
        model_entries = result.key_bscans if (result := self._scan_state.result) else []
        bscan_count = len(self._scan_state.volume or ())
        annotations = [entry for entry in list_annotated_bscans(self._scan_state.grading) if entry.middle < bscan_count]
        self._set_entries(model_entries + annotations)

    def _set_entries(self, entries: list[KeyBScanRange]) -> None:
        if entries != self.entries:
            self.beginResetModel()
            self.entries = entries
            self.endResetModel()

    def rowCount(self, parent: QModelIndex | QPersistentModelIndex | None = None) -> int:
        return len(self.entries)

    def data(self, model_index: QModelIndex | QPersistentModelIndex, role: int = _ROLE.DisplayRole) -> Any:
        entry = self.entries[model_index.row()]
        if role in (_ROLE.DisplayRole, _ROLE.ToolTipRole):
            return f"{entry.reason}\n{entry.label}"
        return self._get_thumbnail(entry.middle) if role == _ROLE.DecorationRole else None

    def _get_thumbnail(self, index: int) -> QPixmap | None:
        scan_state = self._scan_state
        if index not in self._thumbnails and scan_state.volume and scan_state.images:
            rows = (scan_state.retina_rows[index] if scan_state.retina_rows else None) or scan_state.images.tissue_rows
            retina = scan_state.volume.pixels[index, rows.start : rows.stop]
            self._thumbnails[index] = QPixmap(
                theme.create_thumbnail(retina, scan_state.images.intensity_limits, self._thumbnail_size * 2)
            )
            self._thumbnails[index].setDevicePixelRatio(2)
        return self._thumbnails.get(index)


class KeyBScanList(QListView):
    """Uses large thumbnails with the text below them if all entries fit, and otherwise small ones."""

    def __init__(self, session: ViewerSession) -> None:
        super().__init__()
        self._cursor, self.list_model = session.cursor, _KeyBScanModel(session.scan_state)
        self.setModel(self.list_model)
        self.setAccessibleName("Key B-scans")
        self.setWordWrap(True)
        self.setResizeMode(QListView.ResizeMode.Adjust)
        self.setIconSize(_SMALL)
        self.setSpacing(1)
        self.setFont(theme.get_font(11))
        self.setMinimumSize(110, 34)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.pressed.connect(self._go_to_entry)
        self.selectionModel().selectionChanged.connect(self._go_to_selected)
        self._cursor.moved.connect(self._on_cursor_moved)
        self.list_model.modelReset.connect(self._fit_thumbnails)

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._fit_thumbnails()

    def initViewItemOption(self, option: QStyleOptionViewItem) -> None:
        super().initViewItemOption(option)
        if self.iconSize() == _LARGE:
            option.decorationPosition = QStyleOptionViewItem.Position.Top
            option.decorationAlignment = Qt.AlignmentFlag.AlignLeft

    def _fit_thumbnails(self) -> None:
        size = _LARGE if len(self.list_model.entries) * _LARGE_ROW <= self.height() else _SMALL
        if size != self.iconSize():
            self.list_model.set_thumbnail_size(size)
            self.setIconSize(size)

    def _go_to_entry(self, model_index: QModelIndex) -> None:
        self._cursor.go_to_bscan(self.list_model.entries[model_index.row()].middle)

    def _go_to_selected(self) -> None:
        for model_index in self.selectedIndexes():
            self._go_to_entry(model_index)

    def _on_cursor_moved(self) -> None:
        selected = (self.list_model.entries[model_index.row()] for model_index in self.selectedIndexes())
        if any(self._cursor.index not in entry.bscans for entry in selected):
            self.clearSelection()
