"""Checks an installation without extras: imports, the demo in the window, and the main commands.

Run it with that environment's Python. With ``--native-window`` it uses the display instead of Qt's offscreen platform.
"""

import json
import os
import pkgutil
import subprocess
import sys
from importlib import import_module
from importlib.metadata import distributions
from pathlib import Path
from tempfile import TemporaryDirectory

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QApplication

import ubix_resources
from ubix_viewer.qt.app import configure_application
from ubix_viewer.qt.shell.window import MainWindow

_WINDOW_TIMEOUT_MS = 120_000


def check_packages() -> None:
    """Import every module, so that an undeclared dependency fails."""
    installed = [distribution.name.lower() for distribution in distributions()]
    assert "torch" not in installed
    assert sum(name.startswith("onnxruntime") for name in installed) == 1
    assert ubix_resources.MODEL_CARD.is_file()
    for package in ("ubix_engine", "ubix_viewer"):
        for module in pkgutil.walk_packages(import_module(package).__path__, f"{package}."):
            if not module.name.endswith("__main__"):
                import_module(module.name)


def analyze_demo_in_window() -> str:
    """Open the demo in the main window, and return its headline."""
    configure_application(application := QApplication([]))
    window = MainWindow()
    window.show()
    scan_state = window.session.scan_state
    scan_state.changed.connect(lambda: application.exit() if scan_state.analysis else None)
    window.opener.open_demo()
    QTimer.singleShot(_WINDOW_TIMEOUT_MS, application.exit)
    application.exec()
    analysis = scan_state.analysis
    window.close()
    assert analysis, window.error_banner.text()
    return analysis.headline


def run_ubix(*arguments: str | Path) -> str:
    """Run the ``ubix`` script, or its module where none is installed, and return the standard output."""
    script = Path(sys.executable).with_name("ubix")
    program = [str(script)] if script.exists() else [sys.executable, "-m", "ubix_viewer.cli"]
    return subprocess.run([*program, *arguments], stdout=subprocess.PIPE, encoding="utf-8", check=True).stdout


def check_installation(directory: Path) -> None:
    """Run every check, with the record and the outputs in `directory`."""
    os.environ.update(dict.fromkeys(("XDG_DATA_HOME", "WIN_PD_OVERRIDE_LOCAL_APPDATA"), str(directory)))
    if "--native-window" not in sys.argv:
        os.environ["QT_QPA_PLATFORM"] = "offscreen"
    check_packages()
    headline = analyze_demo_in_window()
    assert json.loads(run_ubix("analyze", "--demo", "--json"))["headline"] == headline
    run_ubix("report", "--demo", "-o", directory / "demo.pdf")
    assert (directory / "demo.pdf").read_bytes().startswith(b"%PDF")
    print(f"The installation works on {sys.platform}, with Qt's {QApplication.platformName()} platform: {headline}")


if __name__ == "__main__":
    with TemporaryDirectory() as temporary_directory:
        check_installation(Path(temporary_directory))
