"""Timers that run the Qt event loop."""

import os
import time
from collections.abc import Callable

import numpy as np
from PySide6.QtCore import QEventLoop, Qt, QTimer
from PySide6.QtWidgets import QApplication

from benchmarks.common import measure_seconds
from ubix_viewer.qt.app import configure_application


def measure_until(condition: Callable[[], object]) -> tuple[float, float]:
    """Run the event loop until ``condition()`` is true. Return the elapsed time and the longest stall, in seconds."""
    loop, timer = QEventLoop(), QTimer(interval=1, timerType=Qt.TimerType.PreciseTimer)
    tick_times = [time.perf_counter()]

    def record_tick() -> None:
        tick_times.append(time.perf_counter())
        if condition():
            loop.quit()

    timer.timeout.connect(record_tick)
    timer.start()
    loop.exec()
    timer.stop()
    return tick_times[-1] - tick_times[0], float(np.diff(tick_times).max())


def measure_stall_for(seconds: float) -> float:
    """Run the event loop for ``seconds``, and return the longest stall in seconds."""
    end_time = time.perf_counter() + seconds
    return measure_until(lambda: time.perf_counter() > end_time)[1]


def measure_redraw(change: Callable[[int], object], repeats: int = 60) -> float:
    """Return the median time in seconds of ``change(step)`` and the repaint that follows it."""
    steps = iter(range(repeats))

    def run_step() -> None:
        change(next(steps))
        for _ in range(3):  # a graphics scene queues its update, which then queues the paint event
            QApplication.processEvents()

    return measure_seconds(run_step, repeats)


def get_application() -> QApplication:
    """Return the existing application, or create one. Without a display, it renders offscreen."""
    if isinstance(existing := QApplication.instance(), QApplication):
        return existing
    if not os.environ.get("DISPLAY"):
        os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
    configure_application(application := QApplication([]))
    return application
