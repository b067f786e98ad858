"""Commands that move the B-scan cursor."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QObject, QTimer

from ubix_viewer.qt.commands.command import Command, Commands
from ubix_viewer.session import ViewerSession

_CINE_INTERVAL_MS = 80


def create_navigation_commands(session: ViewerSession) -> Commands:
    """Return the commands that step through the B-scans, and those that jump to a result of the analysis."""
    scan_state, cursor = session.scan_state, session.cursor

    def create_step_command(text: str, keys: str, run: Callable[[], None]) -> Command:
        return Command(text, keys, run, lambda: scan_state.scan, auto_repeat=True)

    def create_jump_command(text: str, keys: str, run: Callable[[], None]) -> Command:
        return Command(text, keys, run, lambda: scan_state.analysis)

    def go_to_excluded(forwards: bool) -> None:
        if analysis := scan_state.analysis:
            cursor.go_to_next(analysis.excluded, forwards)

    def go_to_finding(forwards: bool) -> None:
        if analysis := scan_state.analysis:
            retinal_maps = analysis.survey
            has_lesion = retinal_maps.bscan_has_fluid.any(axis=1) | retinal_maps.atrophy_mask.any(axis=1)
            cursor.go_to_next(has_lesion | analysis.triage.other_disease_mask, forwards)

    finding = "B-scan with fluid, atrophy or other disease"
    return {
        "up": create_step_command("Up one B-scan", "Up", partial(cursor.step_up, 1)),
        "down": create_step_command("Down one B-scan", "Down", partial(cursor.step_up, -1)),
        "up_ten": create_step_command("Up ten B-scans", "Shift+Up PgUp", partial(cursor.step_up, 10)),
        "down_ten": create_step_command("Down ten B-scans", "Shift+Down PgDown", partial(cursor.step_up, -10)),
        "next": create_step_command("Next B-scan", "Right", lambda: cursor.go_to_bscan(cursor.index + 1)),
        "previous": create_step_command("Previous B-scan", "Left", lambda: cursor.go_to_bscan(cursor.index - 1)),
        "first": create_step_command("First B-scan", "Home", partial(cursor.go_to_bscan, 0)),
        "last": create_step_command("Last B-scan", "End", lambda: cursor.go_to_bscan(len(scan_state.volume or ()))),
        "deciding": create_jump_command("B-scan that decides the stage", "S", cursor.go_to_deciding),
        "fovea": Command("Foveal B-scan", "O", cursor.go_to_fovea, lambda: scan_state.fovea_position),
        "next_finding": create_jump_command(f"Next {finding}", "J", partial(go_to_finding, True)),
        "previous_finding": create_jump_command(f"Previous {finding}", "Shift+J", partial(go_to_finding, False)),
        "next_excluded": create_jump_command("Next excluded B-scan", "E", partial(go_to_excluded, True)),
        "previous_excluded": create_jump_command("Previous excluded B-scan", "Shift+E", partial(go_to_excluded, False)),
    }


class CinePlayer(QTimer):
    """Plays the B-scans in a loop, until it is stopped or another scan is opened."""

    def __init__(self, session: ViewerSession, parent: QObject) -> None:
        super().__init__(parent, interval=_CINE_INTERVAL_MS)
        self._scan_state, self._cursor = session.scan_state, session.cursor
        self.timeout.connect(self._show_next_bscan)
        self._scan_state.opened.connect(self._stop_playback)
        session.display.was_reset.connect(self._stop_playback)

    def create_commands(self) -> Commands:
        return {"cine": Command("Cine", "C", self._toggle_playback, lambda: self._scan_state.scan, self.isActive)}

    def _toggle_playback(self) -> None:
        if self.isActive():
            self.stop()
        else:
            self.start()

    def _stop_playback(self) -> None:
        self.stop()

    def _show_next_bscan(self) -> None:
        if volume := self._scan_state.volume:
            self._cursor.go_to_bscan((self._cursor.index + 1) % len(volume))
