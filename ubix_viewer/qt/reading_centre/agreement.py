"""The agreement of each pair of graders, and the confusion matrix of the selected pair."""

from collections.abc import Sequence

from PySide6.QtCore import Qt
from PySide6.QtGui import QColor
from PySide6.QtWidgets import QCheckBox, QHeaderView, QTableWidget, QTableWidgetItem, QWidget

from ubix_viewer.painting.theme import THEME
from ubix_viewer.presentation import reading_centre
from ubix_viewer.qt.widgets import ElidedLabel, TextLabel, create_column, create_row
from ubix_viewer.records.agreement import Agreement

_TEXT_TITLES = ("Grader", "Compared with", "Scale or finding")
_NUMBER_TITLES = ("Scans", "Not masked", "Agreed", "Both staged", "κw")
_NUMBER_COLUMN_WIDTH = 100


class AgreementPage(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.agreements: Sequence[Agreement] = ()
        self.masked_only_box = QCheckBox("Masked to the model too")
        self.masked_only_box.setToolTip("Count only grades given without seeing the model's result or another grade")
        self.pair_table, self.matrix_table = _create_table("Agreement of each pair"), _create_table("Confusion matrix")
        self._caption_label = ElidedLabel(role="title")
        titles, header = _TEXT_TITLES + _NUMBER_TITLES, self.pair_table.horizontalHeader()
        self.pair_table.setColumnCount(len(titles))
        self.pair_table.setHorizontalHeaderLabels(titles)
        header.setDefaultAlignment(Qt.AlignmentFlag.AlignLeft)
        for column_index in range(len(_TEXT_TITLES), len(titles)):
            header.setSectionResizeMode(column_index, QHeaderView.ResizeMode.Fixed)
            header.resizeSection(column_index, _NUMBER_COLUMN_WIDTH)
        self.pair_table.setShowGrid(False)
        self.pair_table.verticalHeader().hide()
        self.pair_table.setSelectionBehavior(QTableWidget.SelectionBehavior.SelectRows)
        self.pair_table.setSelectionMode(QTableWidget.SelectionMode.SingleSelection)
        self.pair_table.itemSelectionChanged.connect(self._show_matrix)
        self.matrix_table.setSelectionMode(QTableWidget.SelectionMode.NoSelection)
        self.matrix_table.setCornerButtonEnabled(False)
        method_label = TextLabel(reading_centre.KAPPA_METHOD, "muted", wrap=True)
        method_row = create_row(method_label, self.masked_only_box, spacing=16, stretch_index=0)
        self.setLayout(create_column(method_row, self.pair_table, self._caption_label, self.matrix_table, spacing=8))

    def show_agreements(self, agreements: Sequence[Agreement]) -> None:
        selected_index = min(max(self.pair_table.currentRow(), 0), len(agreements) - 1)
        self.agreements = agreements
        self.pair_table.setRowCount(len(agreements))
        for row_index, agreement in enumerate(agreements):
            for column_index, text in enumerate(_format_pair_cells(agreement)):
                self.pair_table.setItem(row_index, column_index, QTableWidgetItem(text))
        self.pair_table.selectRow(selected_index)
        self._show_matrix()

    def _show_matrix(self) -> None:
        selected_index = self.pair_table.currentRow()
        agreement = self.agreements[selected_index] if selected_index in range(len(self.agreements)) else None
        labels = agreement.labels if agreement else ()
        self.matrix_table.setRowCount(len(labels))
        self.matrix_table.setColumnCount(len(labels))
        self.matrix_table.setHorizontalHeaderLabels(labels)
        self.matrix_table.setVerticalHeaderLabels(labels)
        if not agreement:
            self._caption_label.setText(reading_centre.NO_AGREEMENT)
            return
        self._caption_label.setText(reading_centre.format_agreement_title(agreement))
        max_count = max(map(max, agreement.matrix))
        for row_index, counts in enumerate(agreement.matrix):
            for column_index, count in enumerate(counts):
                item = _create_matrix_item(count, count / max_count, is_diagonal=row_index == column_index)
                self.matrix_table.setItem(row_index, column_index, item)


def _format_pair_cells(agreement: Agreement) -> tuple[str, ...]:
    return (
        agreement.first,
        agreement.second,
        reading_centre.format_subject(agreement),
        f"{agreement.count:,}",
        f"{agreement.unmasked_count:,}",
        reading_centre.format_agreed_count(agreement),
        f"{agreement.staged:,}",
        reading_centre.format_kappa(agreement),
    )


def _create_matrix_item(count: int, intensity: float, is_diagonal: bool) -> QTableWidgetItem:
    item = QTableWidgetItem(f"{count:,}")
    item.setTextAlignment(Qt.AlignmentFlag.AlignCenter)
    if count:
        background_colour = QColor(THEME["accent" if is_diagonal else "soon"])
        background_colour.setAlphaF(0.2 + 0.55 * intensity)
        item.setBackground(background_colour)
    else:
        item.setForeground(QColor(THEME["muted"]))
    return item


def _create_table(name: str) -> QTableWidget:
    table = QTableWidget()
    table.setAccessibleName(name)
    table.setWordWrap(False)
    table.setTabKeyNavigation(False)
    table.setEditTriggers(QTableWidget.EditTrigger.NoEditTriggers)
    table.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
    table.horizontalHeader().setHighlightSections(False)
    return table
