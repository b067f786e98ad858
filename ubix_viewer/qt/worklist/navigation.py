"""Selects the next scan of a worklist whose order can change while a scan is open."""

from collections.abc import Sequence


class WorklistNavigator:
    """Tracks the position of the open scan in the worklist, and which scans have been opened."""

    def __init__(self) -> None:
        self.current_id = ""
        self._selected_id = ""  # An unread file has a provisional ID, which is replaced when it is first read.
        self._last_index = 0
        self._visited_ids: set[str] = set()

    def select_scan(self, scan_id: str, scan_ids: Sequence[str]) -> None:
        """Record that the user selected ``scan_id`` from the list ``scan_ids``."""
        self.current_id = self._selected_id = scan_id
        self._visited_ids.add(scan_id)
        self.find_index(scan_ids)

    def set_current_scan(self, scan_id: str) -> None:
        """Record that ``scan_id`` is open, whether or not it was selected from the list."""
        if self.current_id != self._selected_id:
            self._selected_id = ""
        self.current_id = scan_id
        self._visited_ids.add(scan_id)

    def find_index(self, scan_ids: Sequence[str]) -> int | None:
        """Return the index of the open scan in ``scan_ids``, and remember it in case the scan leaves the list."""
        for scan_id in (self.current_id, self._selected_id):
            if scan_id and scan_id in scan_ids:
                self._last_index = scan_ids.index(scan_id)
                return self._last_index
        return None

    def get_adjacent_id(self, scan_ids: Sequence[str], offset: int) -> str | None:
        """Return the next (``offset`` 1) or previous (-1) scan. After a removed scan, the next has its last index."""
        index = self.find_index(scan_ids)
        target_index = self._last_index + min(offset, 0) if index is None else index + offset
        return scan_ids[target_index] if target_index in range(len(scan_ids)) else None

    def sort_unvisited_first(self, scan_ids: Sequence[str]) -> list[str]:
        """Return ``scan_ids`` without the open scan, and with the scans that were opened before at the end."""
        open_ids = self.current_id, self._selected_id
        other_ids = [scan_id for scan_id in scan_ids if scan_id not in open_ids]
        if self._visited_ids.issuperset(other_ids):
            self._visited_ids.intersection_update(open_ids)
        return sorted(other_ids, key=self._visited_ids.__contains__)
