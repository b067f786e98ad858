"""What remains on record after a patient has been erased, with the offer to erase unattributed reviews."""

from dataclasses import replace

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QListWidget, QListWidgetItem, QPlainTextEdit, QPushButton

from ubix_viewer.presentation import erasure
from ubix_viewer.qt.dialogs.base import ConfirmationDialog
from ubix_viewer.qt.task_runner import TaskRunner
from ubix_viewer.qt.widgets import STRETCH, Card, TextLabel, create_column, create_row
from ubix_viewer.records.erasure import ErasureResult
from ubix_viewer.services.record_service import RecordService


class ErasurePanel(Card):
    """Lists ``result.legacy_reviews`` with check boxes. Those whose note may name the patient start checked."""

    def __init__(self, records: RecordService, result: ErasureResult) -> None:
        super().__init__()
        self._records, self._task_runner = records, TaskRunner(self)
        self.review_list, self.erase_button = QListWidget(), QPushButton("Erase the checked &reviews…")
        self._summary, self._error_label = QPlainTextEdit(readOnly=True), TextLabel(role="error", wrap=True)
        self._review_heading = TextLabel(erasure.LEGACY_REVIEWS_HEADING, "warning", wrap=True)
        self._summary.setAccessibleName("What remains on record")
        self.review_list.setAccessibleName("Unattributed reviews")
        reviews = self._review_heading, self.review_list, create_row(self.erase_button, STRETCH)
        self.setLayout(create_column(self._error_label, self._summary, *reviews, margin=12))
        self.review_list.itemChanged.connect(self._update_button)
        self.erase_button.clicked.connect(self._prompt_erase_reviews)
        self._task_runner.failed.connect(self._error_label.show_text)
        self._show_result(result)

    def _show_result(self, result: ErasureResult) -> None:
        self.result = result
        self._error_label.show_text("")
        self._summary.setPlainText(erasure.describe_erasure_result(result))
        self.review_list.clear()
        for review in result.legacy_reviews:
            item = QListWidgetItem(erasure.format_legacy_review(review))
            item.setCheckState(Qt.CheckState.Checked if review.may_name_patient else Qt.CheckState.Unchecked)
            self.review_list.addItem(item)
        for widget in (self._review_heading, self.review_list, self.erase_button):
            widget.setVisible(bool(result.legacy_reviews))
        self._update_button()

    def _get_checked_ids(self) -> list[str]:
        return [
            review.scan_id
            for row_index, review in enumerate(self.result.legacy_reviews)
            if self.review_list.item(row_index).checkState() is Qt.CheckState.Checked
        ]

    def _update_button(self) -> None:
        self.erase_button.setEnabled(bool(self._get_checked_ids()))

    def _prompt_erase_reviews(self) -> None:
        scan_ids = self._get_checked_ids()
        remaining_reviews = tuple(review for review in self.result.legacy_reviews if review.scan_id not in scan_ids)

        def erase_reviews() -> None:
            self._task_runner.submit_task(
                lambda: self._records.erase_legacy_reviews(scan_ids),
                lambda _: self._show_result(replace(self.result, legacy_reviews=remaining_reviews)),
            )

        ConfirmationDialog("Erase", erasure.format_erase_reviews_prompt(len(scan_ids)), self, erase_reviews).open()
