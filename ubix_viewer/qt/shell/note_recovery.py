"""Handles a note that is typed while the note field does not have the focus."""

from dataclasses import dataclass

from PySide6.QtCore import QObject, Signal
from PySide6.QtGui import QTextCursor
from PySide6.QtWidgets import QPlainTextEdit

from ubix_viewer.qt.commands.command import Command, Commands
from ubix_viewer.qt.key_filters import TypingFilter, count_distinct_letters
from ubix_viewer.session import ViewerSession
from ubix_viewer.session.display import DisplayValues

_MIN_NOTE_LETTER_COUNT = 3
_KEY_BLOCKED = "That key followed other typing and was ignored. Press T to write a note."


@dataclass(frozen=True)
class _Checkpoint:
    """The state before the first key of a burst."""

    undo_count: int
    bscan_index: int
    display_values: DisplayValues


class NoteRecovery(QObject):
    """Reverts the shortcuts that typed text triggered. The note's shortcut moves the text into the note field."""

    status_message = Signal(str)

    def __init__(self, session: ViewerSession, typing_filter: TypingFilter, note_field: QPlainTextEdit) -> None:
        super().__init__(typing_filter)
        self._session, self._typing_filter, self._note_field = session, typing_filter, note_field
        self._checkpoint: _Checkpoint | None = None
        typing_filter.burst_started.connect(self._save_checkpoint)
        typing_filter.prose_detected.connect(self._revert_grading)
        typing_filter.key_blocked.connect(lambda: self.status_message.emit(_KEY_BLOCKED))
        session.scan_state.opened.connect(self._discard_checkpoint)

    def create_commands(self) -> Commands:
        return {"note": Command("Write a note", "T", self._focus_note)}

    def _save_checkpoint(self) -> None:
        session = self._session
        self._checkpoint = _Checkpoint(session.editor.undo_count, session.cursor.index, session.display.get_values())

    def _discard_checkpoint(self) -> None:
        self._checkpoint = None

    def _revert_grading(self) -> None:
        while self._checkpoint and self._session.editor.undo_count > self._checkpoint.undo_count:
            self._session.editor.undo()

    def _focus_note(self) -> None:
        text = self._typing_filter.text
        if count_distinct_letters(text) >= _MIN_NOTE_LETTER_COUNT:
            if not self._checkpoint:  # the text began on another scan, possibly of another patient
                self.status_message.emit(_KEY_BLOCKED)
                return
            self._revert_grading()
            self._session.cursor.go_to_bscan(self._checkpoint.bscan_index)
            self._session.display.update_settings(**self._checkpoint.display_values)
            self._note_field.moveCursor(QTextCursor.MoveOperation.End)
            self._note_field.insertPlainText(f"\n{text}" if self._note_field.toPlainText() else text)
            self.status_message.emit("Your typing continues in the note. Esc leaves it.")
        self._typing_filter.end_burst()
        self._note_field.setFocus()
