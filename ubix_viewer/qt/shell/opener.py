"""Finds the series at a path from the command line, a drop or a file dialog, and opens one."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtCore import QMimeData, QObject, Signal
from PySide6.QtWidgets import QWidget

from ubix_engine import ManyScansError, list_series
from ubix_engine.io import Series
from ubix_engine.io.demo import create_demo_series
from ubix_viewer.qt.commands.command import Command, Commands
from ubix_viewer.qt.dialogs.series_chooser import SeriesChooser
from ubix_viewer.qt.file_dialogs import prompt_directory, prompt_open_file
from ubix_viewer.qt.shell.loader import ScanLoader
from ubix_viewer.qt.task_runner import Post

_MAX_CHOOSER_SERIES = 12


class ScanOpener(QObject):
    """``worklist_directory_found`` is emitted for a directory with too many series to choose from."""

    worklist_directory_found = Signal(Path)
    failed = Signal(str)

    def __init__(self, loader: ScanLoader, window: QWidget) -> None:
        super().__init__(window)
        self._loader, self._window = loader, window

    def create_commands(self) -> Commands:
        return {
            "open": Command("Open file…", "Ctrl+O", self._prompt_for_file),
            "open_directory": Command(
                "Open scan folder…",
                "Ctrl+Shift+O",
                partial(self._prompt_for_directory, "Open a scan's folder", self.open_path),
            ),
            "open_worklist": Command(
                "Add a folder to the worklist…",
                "Ctrl+L",
                partial(self._prompt_for_directory, "Add a folder of scans", self.worklist_directory_found.emit),
                button_text="Add to worklist…",
            ),
            "demo": Command("Open the synthetic demo", "Ctrl+Shift+D", self.open_demo, button_text="Try the demo"),
        }

    def open_path(self, path: Path) -> None:
        self._loader.begin_loading()
        self._loader.task_runner.start_task(partial(self._find_series, path))

    def open_demo(self) -> None:
        self._loader.open_series(create_demo_series())

    def open_dropped(self, mime_data: QMimeData) -> None:
        if len(paths := get_local_paths(mime_data)) == 1:
            self.open_path(paths[0])
        else:
            self.failed.emit("Drop one file or one folder. For a set of B-scan images, drop their folder.")

    def _prompt_for_file(self) -> None:
        if path := prompt_open_file(self._window, "Open a scan"):
            self.open_path(path)

    def _prompt_for_directory(self, title: str, callback: Callable[[Path], None]) -> None:
        if directory := prompt_directory(self._window, title):
            callback(directory)

    def _find_series(self, path: Path, post: Post) -> None:
        try:
            series_list = list_series(path)
        except ManyScansError:
            post(self._send_to_worklist, path)
            return
        if len(series_list) > _MAX_CHOOSER_SERIES and path.is_dir():
            post(self._send_to_worklist, path)
        elif len(series_list) == 1:
            post(self._loader.open_series, series_list[0])
        else:
            post(self._open_series_chooser, series_list)

    def _send_to_worklist(self, directory: Path) -> None:
        self._loader.cancel_loading()
        self.worklist_directory_found.emit(directory)

    def _open_series_chooser(self, series_list: list[Series]) -> None:
        self._loader.cancel_loading()
        dialog = SeriesChooser(series_list, self._window, self._loader.session.record_service.grader.hide_names)
        dialog.accepted.connect(lambda: self._loader.open_series(dialog.series))
        dialog.open()


def get_local_paths(mime_data: QMimeData) -> list[Path]:
    """Return the paths of the local file URLs in ``mime_data``."""
    return [Path(url.toLocalFile()) for url in mime_data.urls() if url.isLocalFile()]
