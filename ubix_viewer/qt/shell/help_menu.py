"""The Help menu."""

from collections.abc import Callable

from PySide6.QtWidgets import QMainWindow

import ubix_resources
from ubix_engine import __version__
from ubix_engine.staging.messages import RESEARCH_USE
from ubix_viewer.qt.commands.command import Command, Commands
from ubix_viewer.qt.dialogs.base import MarkdownDialog
from ubix_viewer.services.diagnostics import collect_diagnostics
from ubix_viewer.services.ensemble_loader import EnsembleLoader

_CREDIT = (
    "UBIX: de Vente, van Ginneken, Hoyng, Klaver and Sánchez, Medical Image Analysis, 2024.\n\n"
    "Training data: Kermany et al., Cell, 2018; Kulyabin et al., Scientific Data, 2024. The model card lists them all."
)
_MOUSE = {
    "Wheel": "Step through B-scans",
    "Ctrl+wheel": "Zoom the B-scan",
    "Double click": "Enlarge or restore a view",
    "Drag on the B-scan": "Pan, or use the selected tool",
    "Right-drag on the B-scan": "Contrast (horizontal) and brightness (vertical)",
    "Click or drag on another view": "Go to that B-scan",
    "Drag the dashed line": "Move the exclusion threshold",
    "Drag the grid's centre": "Move the fovea",
}
_GRADING = {"1 to 9": "Give the grade with that number"}


def create_help_commands(window: QMainWindow, model: Callable[[], EnsembleLoader]) -> Commands:
    """Return the commands that show the shortcuts of ``window``, the model card and the diagnostics of ``model()``."""

    def create_page_opener(title: str, markdown: Callable[[], str]) -> Callable[[], None]:
        return lambda: MarkdownDialog(title, markdown(), window).show()

    return {
        "keys": Command(
            "Keys and mouse", "F1", create_page_opener("Keys and mouse", lambda: _format_shortcuts(window))
        ),
        "card": Command("Model card", "F2", create_page_opener("Model card", lambda: _format_model_card(model()))),
        "about": Command("About", "F3", create_page_opener("About", lambda: _format_about(model()))),
    }


def _format_shortcuts(window: QMainWindow) -> str:
    tables = {"Mouse": _MOUSE, "Grades": _GRADING}
    for heading in window.menuBar().actions():
        actions = [action for action in heading.menu().actions() if action.shortcuts()]  # type: ignore[attr-defined]
        tables[heading.text().replace("&", "")] = {
            " or ".join(key.toString() for key in action.shortcuts()): action.text().rstrip("…") for action in actions
        }
    return "\n".join(
        f"### {title}\n\n| Input | Action |\n|---|---|\n"
        + "".join(f"| `{keys}` | {text} |\n" for keys, text in rows.items())
        for title, rows in tables.items()
    )


def _format_model_card(model: EnsembleLoader) -> str:
    card = ubix_resources.MODEL_CARD.read_text("utf-8")
    notice = "**Another model is in use. This card describes the shipped model.**\n\n"
    return notice + card if model.bundle_directory else card


def _format_about(model: EnsembleLoader) -> str:
    diagnostics = collect_diagnostics(model.loaded) if model.loaded else {}
    lines = "".join(f"{name}: {value}\n" for name, value in diagnostics.items())
    return f"## UBIX Viewer {__version__}\n\n{RESEARCH_USE}\n\n{_CREDIT}\n\n```\n{lines}```"
