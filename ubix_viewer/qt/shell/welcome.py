"""The page that is shown before a scan is opened."""

from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtGui import QIcon
from PySide6.QtWidgets import QLayout

import ubix_resources
from ubix_viewer.qt.commands.command import ActionRegistry
from ubix_viewer.qt.widgets import STRETCH, TextLabel, create_action_button, create_button, create_column, create_row
from ubix_viewer.records.gradings import Grader
from ubix_viewer.services.record_service import RecordService

_MAX_GRADER_BUTTONS, _MAX_NAME_LENGTH = 5, 20
_FORMATS = "DICOM, Heidelberg, Topcon, Zeiss, Optovue, NIfTI, or a folder of B-scan images"


def create_welcome_layout(actions: ActionRegistry, record_service: RecordService, graders: list[Grader]) -> QLayout:
    """Return the layout with the open commands of ``actions`` and a button for each of the first ``graders``."""
    logo = TextLabel()
    logo.setPixmap(QIcon(str(ubix_resources.ICON)).pixmap(88, 88))
    labels = (logo, TextLabel("Drop an OCT scan here", "headline"), TextLabel(_FORMATS, "muted"))
    for label in labels:
        label.setAlignment(Qt.AlignmentFlag.AlignCenter)
    buttons = [create_action_button(actions[name]) for name in ("open", "open_directory", "open_worklist", "demo")]
    names = [grader.name for grader in graders[:_MAX_GRADER_BUTTONS]]
    grader_buttons = [
        create_button(name[:_MAX_NAME_LENGTH], clicked=partial(record_service.select_grader, name)) for name in names
    ]
    grader_row = create_row(
        STRETCH,
        TextLabel("Who is grading?", "title"),
        *grader_buttons,
        create_action_button(actions["grader"]),
        STRETCH,
    )
    grader_row.setContentsMargins(0, 36, 0, 0)
    return create_column(STRETCH, *labels, create_row(STRETCH, *buttons, STRETCH), grader_row, STRETCH, spacing=14)
