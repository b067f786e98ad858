"""The dialog that lists the versions of a scan's gradings that the current grader may see."""

from PySide6.QtWidgets import QPlainTextEdit, QTreeWidget, QTreeWidgetItem, QWidget

from ubix_viewer.presentation import grading_history, grading_labels
from ubix_viewer.qt.dialogs.base import Dialog
from ubix_viewer.qt.widgets import TextLabel
from ubix_viewer.session import ViewerSession

_COLUMN_WIDTHS = {"Saved": 150, "Grader": 140, "Grade": 170, "Changed": 200}


class GradingHistoryDialog(Dialog):
    """Lists the versions newest first, and describes the selected one in full."""

    def __init__(self, session: ViewerSession, parent: QWidget) -> None:
        view, self._is_masked = session.scan_state.view, session.scan_state.is_masked
        versions = list(view.versions) if view else []
        self.versions = versions[::-1]
        self.list = QTreeWidget()
        self.list.setRootIsDecorated(False)
        self.list.setAccessibleName("Versions")
        self.list.setHeaderLabels(list(_COLUMN_WIDTHS))
        for index, width in enumerate(_COLUMN_WIDTHS.values()):
            self.list.setColumnWidth(index, width)
        changes = reversed(grading_history.describe_version_changes(versions))
        for version, change in zip(self.versions, changes, strict=True):
            timestamp = f"{version.saved_at:%Y-%m-%d %H:%M:%S}" if version.saved_at else "Time unknown"
            grader_name = grading_labels.format_grader_name(version.grader)
            QTreeWidgetItem(self.list, [timestamp, grader_name, version.grade, change])
        self.details = QPlainTextEdit(readOnly=True, tabChangesFocus=True)
        self.details.setAccessibleName("Selected version")
        self.details.setFixedHeight(170)
        hint = TextLabel(self._get_hint(session.record_service.grader.hide_names), "muted")
        super().__init__("Grading history", parent, self.list, self.details, hint)
        self.list.currentItemChanged.connect(self._show_version)
        if newest := self.list.topLevelItem(0):
            self.list.setCurrentItem(newest)
        self.resize(820, 560)

    def _get_hint(self, hide_names: bool) -> str:
        if self._is_masked:
            return "Other graders' versions appear after you grade."
        if not self.versions:
            return "This scan has no gradings."
        return "Other graders' notes are withheld while names are hidden." if hide_names else "Versions never change."

    def _show_version(self, item: QTreeWidgetItem) -> None:
        version = self.versions[self.list.indexOfTopLevelItem(item)]
        lines = grading_history.describe_version(version, include_model_result=not self._is_masked)
        self.details.setPlainText("\n".join(lines))
