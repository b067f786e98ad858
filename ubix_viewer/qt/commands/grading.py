"""Commands that grade a scan, and that change how B-scans are excluded."""

from functools import partial

from PySide6.QtWidgets import QWidget

from ubix_viewer.presentation.grading_labels import FINDING_LABELS
from ubix_viewer.qt.commands.command import Command, Commands, restrict_commands
from ubix_viewer.qt.dialogs.exclusion import MethodDialog, RangeDialog
from ubix_viewer.qt.dialogs.grading_history import GradingHistoryDialog
from ubix_viewer.qt.panels.grading_panel import GRADE_KEY_COUNT, GradingPanel
from ubix_viewer.session import ViewerSession


def create_grade_commands(session: ViewerSession) -> Commands:
    """Return one command per digit key, in the order of the grade buttons."""
    scan_state, editor = session.scan_state, session.editor

    def create_grade_command(index: int) -> Command:
        return Command(
            f"Grade {index + 1}",
            str(index + 1),
            lambda: editor.set_grade(editor.grades[index]),
            lambda: scan_state.scan and index < len(editor.grades),
            requires_pause=True,
        )

    return {f"grade_{index + 1}": create_grade_command(index) for index in range(GRADE_KEY_COUNT)}


def create_grading_commands(session: ViewerSession, panel: GradingPanel) -> Commands:
    """Return the commands for the findings, for withdrawing the grade, and for the grading history."""
    scan_state, editor = session.scan_state, session.editor
    finding_commands = {
        name: Command(
            f"{label}: present, absent or not assessed", f"Ctrl+{number}", partial(editor.cycle_finding, name)
        )
        for number, (name, label) in enumerate(FINDING_LABELS.items(), 1)
    }
    commands = {
        "grade": Command("Go to the grade buttons", "G", panel.focus_grade_button, requires_pause=True),
        "ungrade": Command(
            "Withdraw your grade",
            "0",
            partial(editor.set_grade, ""),
            lambda: scan_state.grading.grade,
            requires_pause=True,
        ),
        **finding_commands,
        "history": Command(
            "Grading history…",
            "V",
            lambda: GradingHistoryDialog(session, panel).open(),
            button_text="Versions",
            requires_pause=True,
        ),
    }
    return restrict_commands(lambda: scan_state.scan, commands)


def create_exclusion_commands(session: ViewerSession, parent: QWidget) -> Commands:
    """Return the commands that open the exclusion dialogs over ``parent``, and that discard the grader's changes."""
    scan_state = session.scan_state

    def open_dialog(dialog_type: type[RangeDialog | MethodDialog]) -> None:
        if scan_state.analysis:
            dialog_type(session, scan_state.analysis, parent).open()

    commands = {
        "range": Command(
            "Exclude or restore a range…", "Shift+X", partial(open_dialog, RangeDialog), requires_pause=True
        ),
        "method": Command("Exclusion method…", "Ctrl+U", partial(open_dialog, MethodDialog)),
    }
    revert = Command(
        "Discard your corrections", "Ctrl+R", session.editor.reset_settings, lambda: scan_state.grading.has_edits
    )
    return restrict_commands(lambda: scan_state.analysis, commands) | {"reset_settings": revert}
