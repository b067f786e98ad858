"""The current position in the open scan."""

import numpy as np
from psygnal import Signal

from ubix_engine.arrays import Mask
from ubix_viewer.session.scan_state import ScanState


class BScanCursor:
    """Starts at the central B-scan, and moves to the deciding one when it is known, unless the user has moved it.

    Attributes
    ----------
    index, pinned
        The indices of the current and the pinned B-scan. ``moved`` is emitted when either changes.
    column
        The A-scan under the pointer, which every view marks. ``column_changed`` is emitted when it changes.
    """

    index: int
    pinned: int | None
    column: float | None

    moved = Signal()
    column_changed = Signal()

    def __init__(self, scan_state: ScanState) -> None:
        self._scan_state = scan_state
        self._reset_position()
        scan_state.opened.connect(self._reset_position)
        scan_state.changed.connect(self._on_scan_changed)

    @property
    def is_first_at_bottom(self) -> bool:
        """Whether the first B-scan is the most inferior one."""
        images = self._scan_state.images
        return bool(images and images.geometry.side_directions["first"] == (0, 1))

    def go_to_bscan(self, index: int) -> None:
        """Move to ``index``, clamped to the volume."""
        if volume := self._scan_state.volume:
            self.index, self._moved_by_user = min(max(index, 0), len(volume) - 1), True
            self.moved.emit()

    def set_column(self, column: float | None) -> None:
        """Set the A-scan under the pointer. A ``column`` outside the B-scan is stored as ``None``."""
        volume = self._scan_state.volume
        inside = volume is not None and column is not None and 0 <= column <= volume.pixels.shape[2]
        if (column := column if inside else None) != self.column:
            self.column = column
            self.column_changed.emit()

    def step_up(self, steps: int) -> None:
        """Move ``steps`` B-scans towards the top of the plots, which is superior in a horizontal raster."""
        self.go_to_bscan(self.index + (steps if self.is_first_at_bottom else -steps))

    def go_to_next(self, mask: Mask, forwards: bool = True) -> None:
        """Move to the next B-scan that is set in the (B-scan,) ``mask``, wrapping around at the end."""
        if (indices := np.flatnonzero(mask)).size:
            distance = (indices - self.index if forwards else self.index - indices) - 1
            self.go_to_bscan(int(indices[(distance % len(mask)).argmin()]))

    def go_to_deciding(self) -> None:
        if (analysis := self._scan_state.analysis) and analysis.deciding is not None:
            self.go_to_bscan(analysis.deciding)

    def go_to_fovea(self) -> None:
        if position := self._scan_state.fovea_position:
            self.go_to_bscan(round(position[0]))

    def toggle_pin(self) -> None:
        self.pinned = self.index if self.pinned is None and self._scan_state.volume else None
        self.moved.emit()

    def _reset_position(self) -> None:
        self.index = len(self._scan_state.volume or ()) // 2
        self.pinned = self.column = None
        self._moved_by_user = False

    def _on_scan_changed(self) -> None:
        if not self._moved_by_user:
            self.go_to_deciding()
