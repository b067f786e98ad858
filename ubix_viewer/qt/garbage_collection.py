"""Runs Python's cycle collector on the UI thread only, and keeps its pauses short."""

import gc
import sys

from PySide6.QtCore import QObject, QTimer

_INTERVAL_MS = 250
_YOUNG_COLLECTIONS_PER_FULL = 120


class UiGarbageCollector(QTimer):
    """Replaces automatic collection, which runs on any thread: destroying a Qt object off the UI thread crashes.

    The objects that imports create are frozen, because traversing them makes a full collection take over 100 ms.
    """

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent, interval=_INTERVAL_MS)
        self._module_count = 0
        gc.disable()
        self._collect_garbage()
        self.timeout.connect(self._collect_garbage)
        self.start()

    def _collect_garbage(self) -> None:
        if len(sys.modules) > self._module_count:
            self._module_count = len(sys.modules)
            gc.freeze()
        else:
            gc.collect(2 if gc.get_count()[2] >= _YOUNG_COLLECTIONS_PER_FULL else 1)
