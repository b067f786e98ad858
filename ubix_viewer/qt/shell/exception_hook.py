"""The handler of uncaught exceptions."""

import sys
from types import TracebackType

from psygnal import EmitLoopError
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication, QMessageBox

from ubix_viewer.services.error_log import log_error


def install_exception_hook() -> None:
    sys.excepthook = handle_exception


def handle_exception(error_type: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
    """Log ``error`` without patient identity and show one message box. A ``KeyboardInterrupt`` closes the windows."""
    if issubclass(error_type, KeyboardInterrupt):
        QApplication.closeAllWindows()
        return
    while isinstance(error, EmitLoopError) and error.__cause__:
        error = error.__cause__
    text = log_error(error)
    if not any(isinstance(widget, QMessageBox) and widget.isVisible() for widget in QApplication.topLevelWidgets()):
        box = QMessageBox(QMessageBox.Icon.Critical, "Unexpected error", text, parent=QApplication.activeWindow())
        box.setTextFormat(Qt.TextFormat.PlainText)
        box.exec()
