"""The button that shows the current grader, and the commands that change the grader or their masking."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QDialog, QWidget

from ubix_viewer.presentation.formatting import SEPARATOR, isolate_bidi
from ubix_viewer.qt.commands.command import Command, Commands
from ubix_viewer.qt.dialogs.base import ConfirmationDialog
from ubix_viewer.qt.dialogs.grader import GraderDialog
from ubix_viewer.qt.widgets import create_button, create_row, escape_mnemonics, set_role
from ubix_viewer.records.gradings import Grader
from ubix_viewer.records.scan_history import ScanView
from ubix_viewer.services.record_service import RecordService

_MAX_NAME_WIDTH = 110
_UNMASK_QUESTION = "Show the model's results and other graders' work? A grade given after seeing them is not masked."
_SHOW_NAMES_QUESTION = "Show patients' names, IDs and file paths?"


class GraderSelector(QWidget):
    """Performs the handover between graders.

    ``get_displayed_view`` returns the scan on screen, if any. The next grader may have seen it before the dialog
    opened, so it is recorded as an exposure for them.

    Attributes
    ----------
    cover_requested
        Emitted with ``True`` before the dialog opens, and with ``False`` once the selected grader is in effect.
    """

    cover_requested = Signal(bool)

    def __init__(self, records: RecordService, get_displayed_view: Callable[[], ScanView | None]) -> None:
        super().__init__()
        self._records, self._get_displayed_view = records, get_displayed_view
        self.button = create_button("Grader", clicked=self.open_dialog)
        self.button.setFixedWidth(_MAX_NAME_WIDTH + 130)  # QMenuBar does not lay out its corner widget again
        self.setLayout(create_row(self.button))
        records.grader_changed.connect(self._update_button)
        self._update_button()

    def create_commands(self) -> Commands:
        records = self._records
        return {
            "grader": Command("Change grader…", "Ctrl+Shift+R", self.open_dialog, button_text="Enter your name…"),
            "blinded": Command(
                "Masked (blinded) grading", "Ctrl+B", self._toggle_masking, is_checked=lambda: records.grader.blinded
            ),
            "hide_names": Command(
                "Hide names and paths", "Ctrl+Shift+B", self._toggle_names, is_checked=lambda: records.grader.hide_names
            ),
        }

    def open_dialog(self, on_accepted: Callable[[], object] | None = None) -> None:
        """Hide every result, ask for the grader, and then call ``on_accepted`` unless the dialog is cancelled."""
        window, displayed_view = self.window(), self._get_displayed_view()
        other_windows = [child for child in window.findChildren(QWidget) if child.isWindow() and child.isVisible()]
        for other_window in other_windows:
            other_window.hide()
        self.cover_requested.emit(True)
        dialog = GraderDialog(self._records, window)

        def finish_handover(code: int) -> None:
            is_accepted = code == QDialog.DialogCode.Accepted
            self._apply_grader(
                dialog.get_grader() if is_accepted else self._records.grader, displayed_view, other_windows
            )
            self.cover_requested.emit(False)
            if is_accepted and on_accepted:
                on_accepted()

        dialog.finished.connect(finish_handover)
        dialog.open()

    def _apply_grader(self, grader: Grader, displayed_view: ScanView | None, hidden_windows: list[QWidget]) -> None:
        previous_grader = self._records.grader
        if grader == previous_grader:
            for window in hidden_windows:
                window.show()
            return
        for window in hidden_windows:
            window.close()
        with self._records.grader_changed.paused():
            self._records.set_grader(grader)
            if displayed_view and grader.name != previous_grader.name:
                self._records.record_handover(displayed_view)

    def _toggle_masking(self) -> None:
        grader = self._records.grader
        self._apply_options(replace(grader, blinded=not grader.blinded), _UNMASK_QUESTION if grader.blinded else "")

    def _toggle_names(self) -> None:
        grader = self._records.grader
        question = _SHOW_NAMES_QUESTION if grader.hide_names else ""
        self._apply_options(replace(grader, hide_names=not grader.hide_names), question)

    def _apply_options(self, grader: Grader, question: str) -> None:
        """Apply ``grader``, after confirming a non-empty ``question``: an exposure cannot be undone."""
        if question:
            ConfirmationDialog("Show", question, self.window(), partial(self._records.set_grader, grader)).open()
        else:
            self._records.set_grader(grader)

    def _update_button(self) -> None:
        grader = self._records.grader
        name = self.fontMetrics().elidedText(grader.name, Qt.TextElideMode.ElideRight, _MAX_NAME_WIDTH)
        label = f"Grader: {isolate_bidi(name)}" if name else "Choose grader…"
        text = f"{label}{SEPARATOR}masked" if grader.blinded else label
        self.button.setText(escape_mnemonics(text))
        self.button.setAccessibleDescription(text)
        set_role(self.button, "masked" if grader.blinded else "tool" if name else "attention")
