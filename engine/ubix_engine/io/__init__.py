"""Reading of OCT scans. ``discovery`` finds them, ``format_detection`` selects a reader, and ``formats`` has those."""

from ubix_engine.io.discovery import choose_series, list_series, read_volume, walk
from ubix_engine.io.orientation import OrientationChoice, list_orientation_choices
from ubix_engine.io.series import Series

__all__ = [
    "OrientationChoice",
    "Series",
    "choose_series",
    "list_orientation_choices",
    "list_series",
    "read_volume",
    "walk",
]
