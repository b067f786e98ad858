"""The toolbar above the B-scan."""

from PySide6.QtWidgets import QWidget

from ubix_viewer.qt.commands.command import ActionRegistry
from ubix_viewer.qt.widgets import create_action_button, create_menu_button, create_row
from ubix_viewer.session.tools import CORRECTION_TOOLS

_BUTTONS = ("previous_visit", "layers", "caliper", "key_image", "exclude")
_MENUS = {
    "Correct": (
        *(f"tool_{tool.name.lower()}" for tool in CORRECTION_TOOLS),
        "include_artifact_region",
        "remove_edits",
        "place_fovea",
        "reset_fovea",
    ),
    "View": ("pin", "heat_map", "true_scale", "whole_depth", "invert", "overlays", "cine"),
}


class BScanToolbar(QWidget):
    """Has a button or a menu item for each of its commands that is registered in ``actions``."""

    def __init__(self, actions: ActionRegistry) -> None:
        super().__init__()
        buttons = [create_action_button(actions[name], "tool") for name in _BUTTONS if name in actions]
        for title, names in _MENUS.items():
            if menu_actions := [actions[name] for name in names if name in actions]:
                buttons.append(create_menu_button(title, menu_actions))
        self.setLayout(create_row(*buttons, spacing=3))
