"""The dialog that selects the grader and their masking options."""

from dataclasses import replace

from PySide6.QtWidgets import QCheckBox, QComboBox, QWidget

from ubix_viewer.qt.dialogs.base import Dialog, create_form
from ubix_viewer.qt.widgets import TextLabel
from ubix_viewer.records.graders import resolve_grader
from ubix_viewer.records.gradings import Grader
from ubix_viewer.services.record_service import RecordService

_HINT = "Grades and notes are stored under this name, separately for each grader. It is a label, not a login."


class GraderDialog(Dialog):
    """It changes nothing itself. Apply :meth:`get_grader` in one step, so that no result shows in between."""

    def __init__(self, records: RecordService, parent: QWidget) -> None:
        self._current_grader = records.grader
        self._known_graders = [grader for grader in (records.grader, *records.list_graders()) if grader.name]
        self.name = QComboBox(editable=True, insertPolicy=QComboBox.InsertPolicy.NoInsert)
        self.name.setCompleter(None)  # type: ignore[arg-type]  # it would complete "Ann" to "Anna"
        self.name.addItems(list(dict.fromkeys(grader.name for grader in self._known_graders)))
        self.name.setEditText(records.grader.name)
        self.blinded = QCheckBox("Masked (blinded): hide the model and other graders until I have graded")
        self.hide_names = QCheckBox("Hide patients' names, IDs and file paths")
        self._clicked_boxes: set[QCheckBox] = set()
        for box in (self.blinded, self.hide_names):
            box.setAccessibleName(box.text())
            box.clicked.connect(lambda _=False, box=box: self._clicked_boxes.add(box))
        self._load_grader_options(records.grader.name)
        content = (create_form({"Grader": self.name}), self.blinded, self.hide_names, TextLabel(_HINT, "muted", True))
        super().__init__("Who is grading?", parent, *content, accept_text="Continue")
        if line_edit := self.name.lineEdit():
            line_edit.setMaxLength(200)
            line_edit.selectAll()
        self.name.setFocus()
        self.name.editTextChanged.connect(self._load_grader_options)

    def get_grader(self) -> Grader:
        grader = resolve_grader(self.name.currentText(), self._known_graders)
        return replace(grader, blinded=self.blinded.isChecked(), hide_names=self.hide_names.isChecked())

    def _load_grader_options(self, name: str) -> None:
        """Show a known grader's own options, or else the current grader's. A box that the user clicked is kept."""
        grader = resolve_grader(name, self._known_graders)
        if grader not in self._known_graders:
            grader = self._current_grader
        for box, is_checked in ((self.blinded, grader.blinded), (self.hide_names, grader.hide_names)):
            if box not in self._clicked_boxes:
                box.setChecked(is_checked)
