"""The grader's findings, grade and note, which are saved as they are entered, and the other graders' grades."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QSignalBlocker, QTimer
from PySide6.QtWidgets import QGridLayout, QPlainTextEdit, QSizePolicy, QToolButton

from ubix_viewer.presentation import grading_labels
from ubix_viewer.qt.task_runner import connect_queued
from ubix_viewer.qt.widgets import (
    STRETCH,
    Card,
    ElidedLabel,
    TextLabel,
    create_button,
    create_column,
    create_row,
    escape_mnemonics,
    set_role,
)
from ubix_viewer.session import ViewerSession

GRADE_KEY_COUNT = 9
_MAX_OTHER_GRADES = 3
_FINDING_STYLES = {
    True: ("✓ ", "present", "selected"),
    False: ("✗ ", "absent", "absent"),
    None: ("", "not assessed", "unassessed"),
}
"""For each state of a finding: the button's prefix, its description and its style sheet role."""
_ALREADY_EXPOSED = "You may have seen this scan's result, so your grade will not count as masked."


class GradingPanel(Card):
    """Grades are buttons, as the wheel or typing would change a combo box. ``header_layout`` takes one more button."""

    def __init__(self, session: ViewerSession) -> None:
        super().__init__()
        self._records, self._scan_state, self._editor = session.record_service, session.scan_state, session.editor
        self.save_status, self.other_grades = ElidedLabel(role="small"), TextLabel("", "small", wrap=True)
        self.caution = TextLabel("", "small_warning", wrap=True)
        self.grade_buttons: dict[str, QToolButton] = {}
        self._grade_grid = QGridLayout()
        self._grade_grid.setSpacing(3)
        self.finding_buttons = {
            name: _create_grid_button(label, partial(self._editor.cycle_finding, name))
            for name, label in grading_labels.FINDING_LABELS.items()
        }
        finding_row = create_row(spacing=3)
        for button in self.finding_buttons.values():
            finding_row.addWidget(button, stretch=len(button.text()) + 6)
        self.note = QPlainTextEdit(placeholderText="Note (T)", tabChangesFocus=True)
        self.note.setAccessibleName("Note")
        self.note.textChanged.connect(self._on_note_edited)
        self._displayed_note = ""
        self.header_layout = create_row(TextLabel("Your grading", "title"), self.save_status, STRETCH)
        # The panel grows upwards, so optional labels are above the buttons: no button moves under the pointer.
        rows = (self.header_layout, self.other_grades, self.caution, finding_row, self._grade_grid, self.note)
        self.setLayout(layout := create_column(*rows, spacing=5))
        layout.setContentsMargins(9, 6, 9, 7)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Maximum)
        self._scan_state.opened.connect(self._on_scan_opened)
        self._scan_state.changed.connect(self._update_contents)
        self._editor.scale_changed.connect(self._rebuild_grade_buttons)
        connect_queued(self._records.write_queue.changed, self._update_save_status, self)
        self._on_scan_opened()
        self._update_contents()

    def set_note_height(self, height: int) -> None:
        if height != self.note.height():
            self.note.setFixedHeight(height)
            QTimer.singleShot(0, self, self.updateGeometry)  # during a resize, the parent's layout is already active

    def focus_grade_button(self) -> None:
        """Focus the button of the current grade, or else the first one."""
        first_button = next(iter(self.grade_buttons.values()), None)
        if button := self.grade_buttons.get(self._scan_state.grading.grade, first_button):
            button.setFocus()

    def _rebuild_grade_buttons(self) -> None:
        for button in self.grade_buttons.values():
            self._grade_grid.removeWidget(button)
            button.deleteLater()
        self.grade_buttons = {
            grade: _create_grid_button(grade, partial(self._editor.set_grade, grade)) for grade in self._editor.grades
        }
        previous_button = list(self.finding_buttons.values())[-1]
        for index, (grade, button) in enumerate(self.grade_buttons.items()):
            prefix = f"{index + 1}  " if index < GRADE_KEY_COUNT else ""
            button.setText(prefix + escape_mnemonics(grade))
            self._grade_grid.addWidget(button, *divmod(index, 2))
            self.setTabOrder(previous_button, button)
            previous_button = button
        self._update_contents()

    def _on_scan_opened(self) -> None:
        """Clear the note's focus, so that text meant for the previous patient cannot reach this one."""
        self.setEnabled(self._scan_state.scan is not None)
        self.note.clearFocus()
        self._show_note()

    def _on_note_edited(self) -> None:
        self._displayed_note = self.note.toPlainText()
        self._editor.set_note(self._displayed_note)

    def _show_note(self) -> None:
        self._displayed_note = self._scan_state.grading.note
        with QSignalBlocker(self.note):
            self.note.setPlainText(self._displayed_note)

    def _update_contents(self) -> None:
        grading, view = self._scan_state.grading, self._scan_state.view
        for grade, button in self.grade_buttons.items():
            set_role(button, "selected" if grade == grading.grade else "cell")
            button.setAccessibleDescription("Your grade" if grade == grading.grade else "")
        for name, is_present in vars(grading.findings).items():
            button, label = self.finding_buttons[name], grading_labels.FINDING_LABELS[name]
            prefix, description, role = _FINDING_STYLES[is_present]
            button.setText(prefix + label)
            button.setToolTip(f"{label}: {description}")
            button.setAccessibleDescription(description)
            set_role(button, role)
        self.caution.show_text(" ".join(self._list_cautions()))
        others = [other for other in view.other_gradings if other.grade][-_MAX_OTHER_GRADES:] if view else []
        self.other_grades.show_text("\n".join(map(grading_labels.format_grader_and_grade, others)))
        if grading.note != self._displayed_note:  # another window has changed it
            self._show_note()
        self._update_save_status()

    def _list_cautions(self) -> list[str]:
        grading, history = self._scan_state.grading, self._scan_state.history
        cautions = [grading.caution] if grading.caution else []
        if grading.grade and grading.grade not in self.grade_buttons:
            cautions.insert(0, f"Your grade: {grading.grade} ({grading.scale or 'another scale'}).")
        if history and self._scan_state.is_masked and not self._records.would_be_blind(history):
            cautions.append(_ALREADY_EXPOSED)
        return cautions

    def _update_save_status(self) -> None:
        history, grading, write_queue = self._scan_state.history, self._scan_state.grading, self._records.write_queue
        if history and any(change.history.scan.id == history.scan.id for change in write_queue.unsaved_changes):
            self.save_status.show_text(*(("Not saved", "warning") if write_queue.error else ("Saving", "small")))
            return
        qualifiers = {"masked": grading.is_blind, "adjudicated": grading.is_adjudication}
        suffix = ", ".join(qualifier for qualifier, applies in qualifiers.items() if applies)
        self.save_status.show_text((f"Saved ({suffix})" if suffix else "Saved") if grading.id else "", "small")


def _create_grid_button(name: str, on_clicked: Callable[[], object]) -> QToolButton:
    button = create_button(name, "cell", on_clicked)
    button.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
    return button
