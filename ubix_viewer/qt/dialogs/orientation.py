"""The dialog that selects a volume's orientation from previews of its central B-scan."""

from dataclasses import replace

from PySide6.QtCore import QSize
from PySide6.QtGui import QIcon, QPixmap
from PySide6.QtWidgets import QListView, QListWidget, QListWidgetItem, QWidget

from ubix_engine import Volume
from ubix_engine.io import OrientationChoice, list_orientation_choices
from ubix_viewer.painting import theme
from ubix_viewer.presentation import scan_metadata
from ubix_viewer.qt.dialogs.base import Dialog
from ubix_viewer.qt.task_runner import TaskRunner
from ubix_viewer.qt.widgets import TextLabel
from ubix_viewer.records.scans import Corrections

_PREVIEW_SIZE = QSize(200, 128)
_QUESTION = "Choose the image that shows a B-scan with the vitreous at the top."


class OrientationDialog(Dialog):
    """Nothing is selected initially, so that Enter cannot confirm an orientation by accident."""

    def __init__(self, raw_volume: Volume, corrections: Corrections, parent: QWidget) -> None:
        self._corrections = corrections
        self._choices: list[OrientationChoice] = []
        self.list = QListWidget()
        self.list.setAccessibleName("Orientations")
        self.list.setViewMode(QListView.ViewMode.IconMode)
        self.list.setMovement(QListView.Movement.Static)
        self.list.setResizeMode(QListView.ResizeMode.Adjust)
        self.list.setIconSize(_PREVIEW_SIZE)
        self.list.setSpacing(4)
        self.question = TextLabel(raw_volume.orientation_doubt or _QUESTION, wrap=True)
        super().__init__("Orientation", parent, self.question, self.list, accept_text="Apply")
        self.ok.setEnabled(False)
        self.list.itemSelectionChanged.connect(lambda: self.ok.setEnabled(bool(self.list.selectedItems())))
        self.list.itemDoubleClicked.connect(self.accept)
        self.resize(910, 610)
        self._task_runner = TaskRunner(self)
        self._task_runner.start_task(lambda post: post(self._show_choices, list_orientation_choices(raw_volume)))
        self.finished.connect(self._cancel_previews)

    def get_corrections(self) -> Corrections:
        """Return the corrections with the selected orientation. Entered spacings are dropped if the axes change."""
        choice, corrections = self._choices[self.list.currentRow()], self._corrections
        return replace(
            corrections,
            axes=choice.axes,
            upside_down=choice.upside_down,
            orientation_confirmed=True,
            spacing_um=corrections.spacing_um if choice.axes == corrections.axes else {},
        )

    def _show_choices(self, choices: list[OrientationChoice]) -> None:
        self._choices = choices
        for choice in choices:
            caption = scan_metadata.format_bscan_count(choice.bscan_count)
            if (choice.axes, choice.upside_down) == self._corrections.orientation:
                caption += " (current)"
            thumbnail = theme.create_thumbnail(choice.preview, (0, 255), _PREVIEW_SIZE)
            QListWidgetItem(QIcon(QPixmap(thumbnail)), caption, self.list)

    def _cancel_previews(self) -> None:
        self._task_runner.cancel_tasks()
