"""A progress bar with a Stop button, for one background PACS request."""

from collections.abc import Callable

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QProgressBar, QToolButton, QWidget

from ubix_viewer.qt.task_runner import Post, TaskRunner
from ubix_viewer.qt.widgets import ElidedLabel, create_row


class TaskProgress(QWidget):
    """Visible only while its task runs. ``finished`` is emitted after success, failure or a stop."""

    finished = Signal()
    failed = Signal(str)

    def __init__(self) -> None:
        super().__init__()
        self.running = False
        self.text = ElidedLabel(role="muted")
        self.bar = QProgressBar(textVisible=False)
        self.bar.setFixedWidth(120)
        self.stop_button = QToolButton()
        self.stop_button.setText("Stop")
        self.stop_button.setStyleSheet("padding: 1px 8px")  # no taller than the status bar
        self.stop_button.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.stop_button.clicked.connect(self.stop)
        self.setLayout(create_row(self.text, self.bar, self.stop_button, stretch_index=0))
        self.hide()
        self._task_runner = TaskRunner(self)
        self._task_runner.failed.connect(self._on_failed)

    def start(self, text: str, task: Callable[[Post], object]) -> None:
        """Run `task` on a worker thread. It passes its ``post`` argument as ``on_poll``, which raises after a stop."""

        def run_then_finish(post: Post) -> None:
            task(post)
            post(self._finish)

        self.running = True
        self.show_progress(text)
        self.show()
        self._task_runner.start_task(run_then_finish)

    def show_progress(self, text: str, done_count: int = 0, total_count: int = 0) -> None:
        """Show `text`, and `done_count` of `total_count`. The bar is indeterminate while `done_count` is 0."""
        self.text.setText(text)
        self.bar.setRange(0, total_count if done_count else 0)
        self.bar.setValue(done_count)

    def stop(self) -> None:
        """Cancel the task, and hide the widget."""
        self._task_runner.cancel_tasks()
        self._finish()

    def wait(self, timeout_s: float | None = None) -> None:
        """Block until the task's thread ends, for at most `timeout_s`."""
        self._task_runner.wait_for_tasks(timeout_s)

    def _finish(self) -> None:
        self.running = False
        self.hide()
        self.finished.emit()

    def _on_failed(self, message: str) -> None:
        self.failed.emit(message)
        self._finish()
