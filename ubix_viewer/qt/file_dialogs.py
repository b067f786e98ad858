"""File dialogs that persist no history, because directories are often named after patients.

A native dialog adds to the desktop's lists of recent files (``ComDlg32`` in the Windows registry), so Qt's own dialog
is used. Qt saves the visited directories in the ``QtProject`` settings when a dialog closes, and they are removed here.
"""

from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path

from PySide6.QtCore import QSettings
from PySide6.QtWidgets import QFileDialog, QWidget

_OPTIONS = QFileDialog.Option.DontUseNativeDialog | QFileDialog.Option.DontUseCustomDirectoryIcons


def prompt_open_file(parent: QWidget, title: str, directory: Path | None = None, name_filter: str = "") -> Path | None:
    """Return the selected existing file, or ``None`` if the dialog is cancelled."""
    with _discard_history():
        path, _ = QFileDialog.getOpenFileName(parent, title, str(directory or ""), name_filter, "", _OPTIONS)
    return Path(path) if path else None


def prompt_save_file(parent: QWidget, title: str, suggested_path: Path, name_filter: str = "") -> Path | None:
    """Return the selected output path, or ``None`` if the dialog is cancelled."""
    with _discard_history():
        path, _ = QFileDialog.getSaveFileName(parent, title, str(suggested_path), name_filter, "", _OPTIONS)
    return Path(path) if path else None


def prompt_directory(parent: QWidget, title: str, directory: Path | None = None) -> Path | None:
    """Return the selected existing directory, or ``None`` if the dialog is cancelled."""
    options = _OPTIONS | QFileDialog.Option.ShowDirsOnly
    with _discard_history():
        path = QFileDialog.getExistingDirectory(parent, title, str(directory or ""), options)
    return Path(path) if path else None


def clear_file_dialog_history() -> None:
    """Remove Qt's saved file dialog state, including any that an earlier release left."""
    settings = QSettings(QSettings.Scope.UserScope, "QtProject")
    settings.remove("FileDialog")
    settings.sync()


@contextmanager
def _discard_history() -> Generator[None]:
    try:
        yield
    finally:
        clear_file_dialog_history()
