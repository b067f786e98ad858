"""Display settings, which never affect the model's input."""

from dataclasses import asdict, dataclass
from typing import TypedDict, Unpack, cast

from psygnal import Signal

from ubix_engine.anatomy.maps import MapKind
from ubix_engine.scan.en_face import Slab
from ubix_viewer.session.tools import Tool


class DisplayValues(TypedDict, total=False):
    """Any subset of the fields of :class:`DisplaySettings`."""

    level: float
    window: float
    inverted: bool
    true_scale: bool
    whole_depth: bool
    overlays: bool
    layers: bool
    heat_map: bool
    grid: bool
    tool: Tool
    slab: Slab
    map: MapKind
    member: int | None


@dataclass(eq=False)
class DisplaySettings:
    """The settings that the views of a scan share.

    Attributes
    ----------
    level, window
        Fractions of the scan's intensity range.
    overlays, layers
        Whether to draw any overlay, and whether to draw the boundaries and lesions.
    member
        The index of the ensemble member whose logits are plotted, or ``None`` for the mean.
    """

    level: float = 0.5
    window: float = 1.0
    inverted: bool = False
    true_scale: bool = False
    whole_depth: bool = False
    overlays: bool = True
    layers: bool = True
    heat_map: bool = False
    grid: bool = True
    tool: Tool = Tool.PAN
    slab: Slab = Slab.WHOLE
    map: MapKind = MapKind.THICKNESS
    member: int | None = None

    changed = Signal()
    was_reset = Signal()

    def get_values(self) -> DisplayValues:
        return cast(DisplayValues, asdict(self))

    def update_settings(self, **changes: Unpack[DisplayValues]) -> None:
        """Set the given fields, clamp ``level`` and ``window``, and emit ``changed`` once."""
        vars(self).update(changes)
        self.level, self.window = min(max(self.level, 0.0), 1.0), min(max(self.window, 0.05), 2.0)
        self.changed.emit()

    def adjust_contrast(self, level_change: float = 0, window_change: float = 0) -> None:
        self.update_settings(level=self.level + level_change, window=self.window + window_change)

    def reset_view(self) -> None:
        """Restore the default contrast, scale and tool. The selected map and slab are kept."""
        self.update_settings(
            level=0.5, window=1.0, inverted=False, true_scale=False, whole_depth=False, overlays=True, tool=Tool.PAN
        )
        self.was_reset.emit()

    def get_intensity_limits(self, intensity_limits: tuple[int, int]) -> tuple[float, float]:
        """Return the pixel values to draw as black and as white, given the scan's own ``intensity_limits``."""
        span = intensity_limits[1] - intensity_limits[0]
        low, high = (intensity_limits[0] + span * (self.level + side * self.window / 2) for side in (-1, 1))
        return (high, low) if self.inverted else (low, high)
