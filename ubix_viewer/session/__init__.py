"""The state of the open scan and its views, without any dependency on Qt."""

from ubix_viewer.services.record_service import RecordService
from ubix_viewer.session.cursor import BScanCursor
from ubix_viewer.session.display import DisplaySettings
from ubix_viewer.session.editor import GradingEditor
from ubix_viewer.session.scan_state import ScanState
from ubix_viewer.session.tools import CORRECTION_TOOLS, Tool


class ViewerSession:
    """The state that all views of one scan observe. Sessions shown side by side can share ``display``."""

    def __init__(self, record_service: RecordService, display: DisplaySettings | None = None) -> None:
        self.record_service = record_service
        self.scan_state = ScanState(record_service)
        self.cursor = BScanCursor(self.scan_state)
        self.editor = GradingEditor(self.scan_state)
        self.display = display or DisplaySettings()
        self.scan_state.opened.connect(self._reset_correction_tool)

    def _reset_correction_tool(self) -> None:
        """Deselect a correction tool, so that a drag meant to pan the next scan does not edit it."""
        if self.display.tool in CORRECTION_TOOLS:
            self.display.update_settings(tool=Tool.PAN)
