"""The ``ubix-viewer`` command."""

import argparse
import os
import sys
from collections.abc import Sequence
from pathlib import Path

# Import the engine first: on Windows, ONNX Runtime can fail to load after Qt.
from ubix_engine.staging.messages import RESEARCH_USE

# isort: split
import pyqtgraph as pg
from PySide6.QtCore import QSettings
from PySide6.QtGui import QColor, QIcon, QPalette
from PySide6.QtWidgets import QApplication

import ubix_resources
from ubix_viewer.painting import theme
from ubix_viewer.qt.file_dialogs import clear_file_dialog_history
from ubix_viewer.qt.garbage_collection import UiGarbageCollector
from ubix_viewer.qt.shell import exception_hook
from ubix_viewer.qt.shell.window import MainWindow

_PALETTE_ROLES = {
    "window": ("Window",),
    "panel": ("Base", "AlternateBase"),
    "raised": ("Button",),
    "text": ("WindowText", "Text", "ButtonText", "HighlightedText"),
    "muted": ("PlaceholderText",),
    "accent": ("Highlight",),
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run the application with the arguments ``argv``, and return its exit status."""
    parser = argparse.ArgumentParser(prog="ubix-viewer", description="View and grade an OCT scan.", epilog=RESEARCH_USE)
    parser.add_argument("path", nargs="?", type=Path, metavar="PATH", help="a scan, or a directory of scans")
    parser.add_argument("--demo", action="store_true", help="open a synthetic scan")
    parser.add_argument("--model", type=Path, metavar="DIR", help="a model bundle (default: the shipped one)")
    parser.add_argument("--device", choices=["auto", "cpu", "cuda"], default="auto")
    parser.add_argument("--reader", metavar="NAME", help="the grader's name (default: the last one used)")
    arguments = parser.parse_args(argv)
    if sys.platform == "linux" and not any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"))):
        parser.exit(1, "ubix-viewer: no display is available. Use ubix analyze or ubix report instead.\n")

    application = QApplication(sys.argv[:1])
    configure_application(application)
    exception_hook.install_exception_hook()
    window = MainWindow(arguments.model, arguments.device, arguments.reader)
    window.show()
    if arguments.path:
        window.open_path(arguments.path)
    elif arguments.demo:
        window.opener.open_demo()
    return application.exec()


def configure_application(application: QApplication) -> None:
    """Set the name, theme and pyqtgraph options of ``application``, and move garbage collection to the UI thread."""
    application.setApplicationName("ubix-viewer")
    application.setApplicationDisplayName("UBIX Viewer")
    # Qt's file dialog stores visited directories in the native settings. This has no effect on the Windows registry.
    QSettings.setPath(QSettings.Format.NativeFormat, QSettings.Scope.UserScope, os.devnull)
    clear_file_dialog_history()
    application.setWindowIcon(QIcon(str(ubix_resources.ICON)))
    application.setStyle("Fusion")
    application.setFont(theme.get_font(13))
    palette = QPalette(QColor(theme.THEME["raised"]), QColor(theme.THEME["window"]))
    for colour, roles in _PALETTE_ROLES.items():
        for role in roles:
            palette.setColor(QPalette.ColorRole[role], QColor(theme.THEME[colour]))
    palette.setColor(QPalette.ColorGroup.Disabled, QPalette.ColorRole.Text, QColor("#5d6977"))
    application.setPalette(palette)
    application.setStyleSheet(theme.build_style_sheet())
    pg.setConfigOptions(imageAxisOrder="row-major", antialias=True, mouseRateLimit=0)
    pg.setConfigOptions(background=theme.THEME["panel"], foreground=theme.THEME["muted"])

    UiGarbageCollector(application)
    # One repaint reacquires the GIL hundreds of times, and each time waits this long for a busy worker thread.
    sys.setswitchinterval(0.0005)


if __name__ == "__main__":
    sys.exit(main())
