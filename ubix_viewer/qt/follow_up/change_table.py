"""The table of two visits' measurements and their change."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QGridLayout, QScrollArea, QWidget

from ubix_engine.anatomy.transform import RegistrationFailure
from ubix_viewer.presentation import change
from ubix_viewer.presentation.quantities import SUMMARY_QUANTITIES
from ubix_viewer.qt.follow_up.visit_pane import get_pane_title
from ubix_viewer.qt.widgets import STRETCH, TextLabel, create_column, set_role
from ubix_viewer.services.follow_up import FollowUp
from ubix_viewer.session.comparison_state import ComparisonState

_COLUMN_COUNT = len(change.ChangeRow._fields)


class ChangeTable(QScrollArea):
    """``rows`` are the rows on display; empty while there is no comparison, or while it is masked."""

    def __init__(self, comparison: ComparisonState) -> None:
        super().__init__(widgetResizable=True)
        self._comparison = comparison
        self.rows: list[change.ChangeRow] = []
        self.growth_label = TextLabel(role="title", wrap=True)
        self._registration_label = TextLabel(wrap=True)
        self._masked_label = TextLabel(role="muted", wrap=True)
        self._table, self._grid = QWidget(), QGridLayout()
        self._cells: list[list[TextLabel]] = []
        self.setAccessibleName("Measurements and their change")
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setMinimumWidth(560)
        self._grid.setContentsMargins(0, 0, 8, 0)
        self._grid.setVerticalSpacing(2)
        self._grid.setHorizontalSpacing(16)
        self._table.setLayout(self._grid)
        page = QWidget()
        labels = self.growth_label, self._registration_label, self._masked_label
        page.setLayout(create_column(self._table, *labels, STRETCH, spacing=3))
        self.setWidget(page)
        comparison.changed.connect(self._refresh)

    def _refresh(self) -> None:
        comparison, follow_up = self._comparison, self._comparison.follow_up
        self.rows = change.build_change_rows(follow_up) if follow_up else []
        self._table.setVisible(follow_up is not None)
        self.growth_label.show_text(change.describe_atrophy_growth(follow_up) if follow_up else "")
        self._masked_label.show_text(change.CHANGE_MASKED if comparison.is_masked else "")
        is_unregistered = isinstance(comparison.registration, RegistrationFailure)
        self._registration_label.show_text(self._describe_registration(), "warning" if is_unregistered else "small")
        if follow_up:
            self._show_rows(follow_up)

    def _describe_registration(self) -> str:
        comparison = self._comparison
        earlier, later = comparison.earlier.scan_state.volume, comparison.later.scan_state.volume
        if comparison.identity_error or not (earlier and later):
            return ""
        if isinstance(failure := comparison.registration, RegistrationFailure):
            return f"{change.describe_registration_failure(failure)} {change.describe_scroll_sync(earlier, later)}"
        if follow_up := comparison.follow_up:
            return change.describe_registration(follow_up)
        return "Registered." if comparison.transform else "Not registered yet."

    def _show_rows(self, follow_up: FollowUp) -> None:
        comparison = self._comparison
        titles = (get_pane_title(comparison, session) for session in (comparison.earlier, comparison.later))
        # The right eye is at the left, as in the panes.
        column_order = (0, 1, 2, 3) if comparison.display_order[-1] is comparison.later else (0, 2, 1, 3)
        self._cells = self._cells or [self._add_row(index) for index in range(len(self.rows) + 1)]
        for cells, texts in zip(self._cells, [("", *titles, "Change"), *self.rows], strict=True):
            for cell, column_index in zip(cells, column_order, strict=True):
                cell.setText(texts[column_index])
        for cells, quantity in zip(self._cells[1:], SUMMARY_QUANTITIES, strict=True):
            set_role(cells[-1], "title" if change.format_shared_change(follow_up, quantity).is_significant else "muted")

    def _add_row(self, row_index: int) -> list[TextLabel]:
        cells = [TextLabel(role="" if row_index else "muted") for _ in range(_COLUMN_COUNT)]
        for column_index, cell in enumerate(cells):
            alignment = Qt.AlignmentFlag.AlignRight if column_index else Qt.AlignmentFlag.AlignLeft
            self._grid.addWidget(cell, row_index, column_index, alignment)
        return cells
