"""The pixels that an earlier release read from a file, and their relation to the current ones."""

from dataclasses import dataclass

from ubix_engine.scan.orientation import IDENTITY_AXES, Axes


@dataclass(frozen=True)
class LegacyDecoding:
    """An earlier release's ``digest`` of a scan, with the mapping from its B-scans to the current ones.

    Attributes
    ----------
    is_reoriented
        Whether the current pixels have another orientation, so that a stored orientation correction no longer applies.
    bscan_axis
        The axis of the old pixels that corresponds to the current B-scan axis; ``None`` if none does.
    current_indices
        The current index of each old B-scan, or ``None`` for one that is not in this scan. Empty if none moved.
    is_merged
        Whether the old pixels included another scan, so that their grade may refer to either.
    """

    digest: str
    is_reoriented: bool = False
    bscan_axis: int | None = 0
    current_indices: tuple[int | None, ...] = ()
    is_merged: bool = False

    def get_current_index(self, index: int, axes: Axes = IDENTITY_AXES) -> int | None:
        """Return the current index of B-scan ``index`` of a grading that was made with the axis correction ``axes``."""
        if axes[0] != self.bscan_axis:
            return None
        if not self.current_indices:
            return index
        return self.current_indices[index] if 0 <= index < len(self.current_indices) else None
