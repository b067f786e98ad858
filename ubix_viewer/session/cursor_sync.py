"""Keeps the cursors of several open scans on the same retinal location."""

from collections.abc import Mapping, Sequence

from ubix_engine import Volume
from ubix_engine.anatomy.transform import ScanTransform
from ubix_viewer.session import ViewerSession


class CursorSync:
    """Moves the other sessions' cursors when one moves.

    If two scans are rotated relative to each other, one B-scan crosses several of the other's. A follower then shows
    the B-scan under the pointer, or without a pointer the one that crosses the centre of the leader's B-scan.

    Attributes
    ----------
    leader
        The session whose cursor the user moved last.
    out_of_range
        The sessions whose scans do not cover the leader's location. Their cursors stay at the nearest edge.
    """

    def __init__(self, sessions: Sequence[ViewerSession]) -> None:
        self.leader = sessions[-1]
        self.out_of_range: set[ViewerSession] = set()
        self._reference = sessions[-1]
        self._transforms: Mapping[ViewerSession, ScanTransform | None] = {}
        self._is_syncing = False
        # The B-scan to which each follower returns when the pointer leaves the leader's view.
        self._return_indices: dict[ViewerSession, int] = {}
        for session in sessions:
            session.cursor.moved.connect(lambda session=session: self._on_cursor_moved(session))
            session.cursor.column_changed.connect(lambda session=session: self._on_pointer_moved(session))

    def set_transforms(
        self, reference: ViewerSession, transforms: Mapping[ViewerSession, ScanTransform | None]
    ) -> None:
        """Link the sessions in ``transforms``, each by its transform to ``reference``, and unlink all others.

        The value for ``reference`` is ignored. A session with ``None`` is linked by its distance from the scan centre.
        """
        if (reference, transforms) != (self._reference, self._transforms):
            self._reference, self._transforms, self.out_of_range = reference, transforms, set()
            self._return_indices.clear()
            if transforms and self.leader not in transforms:
                self._on_cursor_moved(reference, is_user_action=False)
            else:
                self._on_cursor_moved(self.leader)

    def map_position(self, source: ViewerSession, target: ViewerSession, column: float) -> tuple[float, float] | None:
        """Map ``column`` of the current B-scan of ``source`` to the fractional (B-scan, column) of ``target``.

        Columns are measured from the image's left edge. Returns ``None`` unless the two scans are registered.
        """
        to_reference, from_reference = self._transforms.get(source), self._transforms.get(target)
        position = float(source.cursor.index), column - 0.5
        if source is not self._reference:
            if not to_reference:
                return None
            position = to_reference.map_point(*position)
        if target is not self._reference:
            if not from_reference:
                return None
            position = from_reference.invert().map_point(*position)
        return position[0], position[1] + 0.5

    def _list_followers(self, source: ViewerSession) -> list[ViewerSession]:
        is_linked = source in self._transforms and not self._is_syncing
        return [session for session in self._transforms if session is not source] if is_linked else []

    def _on_cursor_moved(self, source: ViewerSession, is_user_action: bool = True) -> None:
        for target in self._list_followers(source):
            source_volume, target_volume = source.scan_state.volume, target.scan_state.volume
            if not (source_volume and target_volume):
                continue
            if is_user_action:
                self.leader = source
            if position := self.map_position(source, target, source_volume.pixels.shape[2] / 2):
                index = round(position[0])
            else:
                index = round(map_unregistered_bscan(source_volume, source.cursor.index, target_volume))
            self._move_follower(source, target, index)

    def _on_pointer_moved(self, source: ViewerSession) -> None:
        for target in self._list_followers(source):
            if self.map_position(source, target, 0):
                self._move_follower(source, target, self._return_indices.get(target, target.cursor.index))

    def _move_follower(self, source: ViewerSession, target: ViewerSession, index: int) -> None:
        """Move ``target`` to the location under the pointer of ``source``, or without one to B-scan ``index``."""
        column = source.cursor.column
        position = None if column is None else self.map_position(source, target, column)
        if position:
            self._return_indices[target], index = index, round(position[0])
        else:
            self._return_indices.pop(target, None)
        is_in_range = 0 <= index < len(target.scan_state.volume or ())
        self.out_of_range -= {source, target}
        if not is_in_range:
            self.out_of_range.add(target)
        self._is_syncing = True
        try:
            target.cursor.go_to_bscan(index)
            target.cursor.set_column(position[1] if position and is_in_range else None)
        finally:
            self._is_syncing = False


def map_unregistered_bscan(source: Volume, index: int, target: Volume) -> float:
    """Return the fractional B-scan index of ``target`` with the same offset from the scan centre as ``index``.

    The offset is physical if both spacings are known, and otherwise relative. It is mirrored only if both files state
    their direction.
    """
    offset = index - (len(source) - 1) / 2
    if {source.first_at_bottom, target.first_at_bottom} == {True, False}:
        offset = -offset
    if source.spacing.between and target.spacing.between:
        offset *= source.spacing.between / target.spacing.between
    else:
        offset *= (len(target) - 1) / max(1, len(source) - 1)
    return (len(target) - 1) / 2 + offset
