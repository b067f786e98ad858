"""The search field, the order and the filters of the worklist."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QCheckBox, QLineEdit, QWidget

from ubix_viewer.qt.widgets import create_combo_box, create_row
from ubix_viewer.records.gradings import Grader
from ubix_viewer.records.worklist import SortOrder, WorklistQuery

_ORDER_LABELS = {
    SortOrder.URGENCY: "Most urgent first",
    SortOrder.STAGE: "By stage",
    SortOrder.PATIENT: "By name",
    SortOrder.DATE: "By date",
    SortOrder.ADDED: "As added",
}
_ORDERS = list(_ORDER_LABELS)


class WorklistFilterBar(QWidget):
    """``changed`` is emitted when :attr:`query` or :attr:`includes_superseded` may have changed."""

    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self._is_reversed = self._is_masked = False
        self.search_field = QLineEdit(clearButtonEnabled=True)
        self.search_field.setAccessibleName("Search the worklist")
        self.search_field.setFixedWidth(200)
        self.order_selector = create_combo_box(
            "Order", _ORDER_LABELS.values(), lambda index: self.set_order(_ORDERS[index])
        )
        self.earlier_visits_box, self.ungraded_box = QCheckBox("Earlier visits"), QCheckBox("Ungraded only")
        self.whole_record_box = QCheckBox("Whole record")
        self.earlier_visits_box.setToolTip("List every scan of a patient, not only the latest of each eye")
        self.whole_record_box.setToolTip("Include the scans that were removed from the worklist")
        check_boxes = self.earlier_visits_box, self.ungraded_box, self.whole_record_box
        self.setLayout(create_row(self.search_field, self.order_selector, *check_boxes))
        for signal in (self.search_field.textChanged, *(check_box.toggled for check_box in check_boxes)):
            signal.connect(self.changed)

    @property
    def query(self) -> WorklistQuery:
        order = _ORDERS[self.order_selector.currentIndex()]
        is_ungraded, is_whole_record = self.ungraded_box.isChecked(), self.whole_record_box.isChecked()
        return WorklistQuery(self.search_field.text(), order, self._is_reversed, is_ungraded, is_whole_record)

    @property
    def includes_superseded(self) -> bool:
        """A search, or the ungraded filter, lists every matching scan."""
        return bool(self.earlier_visits_box.isChecked() or self.ungraded_box.isChecked() or self.search_field.text())

    def reset_for_grader(self, grader: Grader) -> None:
        """A masked grader has to grade every visit, so earlier visits are listed."""
        self._is_masked = grader.blinded
        if grader.hide_names:
            self.search_field.clear()
        self.search_field.setPlaceholderText("Case code" if grader.hide_names else "Name, ID, date or file")
        self.earlier_visits_box.setChecked(grader.blinded)
        self.set_order(SortOrder.URGENCY)

    def set_order(self, order: SortOrder, is_reversed: bool = False) -> None:
        """For a masked grader, an order by the model's result becomes ``ADDED``, which grading does not change."""
        if self._is_masked and order in (SortOrder.URGENCY, SortOrder.STAGE):
            order = SortOrder.ADDED
        self._is_reversed = is_reversed
        self.order_selector.setCurrentIndex(_ORDERS.index(order))
        self.changed.emit()
