"""Commands that annotate a B-scan or correct its segmentation."""

from collections.abc import Callable

from ubix_viewer.qt.commands.command import Command, Commands
from ubix_viewer.session import ViewerSession
from ubix_viewer.session.tools import CORRECTION_TOOLS, ERASER_TOOLS, Tool


def create_annotation_commands(session: ViewerSession) -> Commands:
    """Return the commands for undo, calipers, key images and the exclusion of the current B-scan."""
    scan_state, cursor, editor = session.scan_state, session.cursor, session.editor

    def get_exclusion_label() -> str:
        return "Restore" if scan_state.analysis and scan_state.analysis.excluded[cursor.index] else "Exclude"

    return {
        "undo": Command("Undo", "Ctrl+Z", editor.undo, lambda: editor.can_undo),
        "redo": Command("Redo", "Ctrl+Shift+Z Ctrl+Y", editor.redo, lambda: editor.can_redo),
        "caliper": _create_tool_command(session, Tool.CALIPER, "D", lambda: scan_state.scan),
        "remove_caliper": Command(
            "Remove this B-scan's last caliper",
            "Del Backspace",
            lambda: editor.remove_caliper(cursor.index),
            lambda: any(caliper.bscan == cursor.index for caliper in scan_state.grading.calipers),
            requires_pause=True,
        ),
        "key_image": Command(
            "Include this B-scan in the report",
            "K",
            lambda: editor.toggle_key_image(cursor.index),
            lambda: scan_state.scan,
            lambda: cursor.index in scan_state.grading.key_images,
            button_text="Key image",
            requires_pause=True,
        ),
        "exclude": Command(
            "Exclude or restore this B-scan",
            "X",
            lambda: editor.toggle_excluded(cursor.index),
            lambda: scan_state.analysis,
            button_text=get_exclusion_label,
            requires_pause=True,
        ),
    }


def create_correction_commands(session: ViewerSession) -> Commands:
    """Return the drawing tools and the fovea commands. A masked grader has all but the erasers."""
    scan_state, cursor, editor = session.scan_state, session.cursor, session.editor

    def create_correction_tool_command(tool: Tool, keys: str) -> Command:
        return _create_tool_command(
            session, tool, keys, lambda: scan_state.analysis if tool in ERASER_TOOLS else editor.can_annotate
        )

    def place_fovea() -> None:
        """Without a pointer on the scan, keep the fovea's A-scan, or use the central one."""
        if cursor.column is not None:
            editor.place_fovea(cursor.index, cursor.column - 0.5)
        elif position := scan_state.fovea_position:
            editor.place_fovea(cursor.index, position[1])
        elif volume := scan_state.volume:
            editor.place_fovea(cursor.index, (volume.pixels.shape[2] - 1) / 2)

    tool_commands = {
        f"tool_{tool.name.lower()}": create_correction_tool_command(tool, f"Alt+{number}")
        for number, tool in enumerate(CORRECTION_TOOLS, 1)
    }
    return tool_commands | {
        "include_artifact_region": Command(
            "Include this B-scan's hatched region",
            "Alt+X",
            lambda: editor.include_artifact_region(cursor.index),
            lambda: scan_state.analysis and scan_state.analysis.exclusion.partly_excluded[cursor.index],
        ),
        "remove_edits": Command(
            "Remove this B-scan's corrections",
            "Shift+Del",
            lambda: editor.remove_edits(cursor.index),
            lambda: any(edit.bscan == cursor.index for edit in scan_state.grading.settings.edits),
        ),
        "place_fovea": Command(
            "Place the fovea at the pointer", "Shift+O", place_fovea, lambda: editor.can_annotate, requires_pause=True
        ),
        "reset_fovea": Command(
            "Remove the manual fovea",
            "Alt+O",
            lambda: editor.update_settings(fovea=None),
            lambda: scan_state.grading.settings.fovea,
        ),
    }


def _create_tool_command(session: ViewerSession, tool: Tool, keys: str, is_enabled: Callable[[], object]) -> Command:
    def is_selected() -> bool:
        return session.display.tool is tool

    def toggle_tool() -> None:
        session.display.update_settings(tool=Tool.PAN if is_selected() else tool, overlays=True)

    return Command(tool, keys, toggle_tool, is_enabled, is_selected)
