"""Renders a change map, for the screen and for paper."""

from PySide6.QtGui import QImage

from ubix_engine.anatomy.maps import EnFaceMap
from ubix_viewer.painting import maps

# Blue is a decrease and red an increase. The red end is darker, so that the two differ in greyscale.
CHANGE_COLORMAP = ("#2f7fd0", "#8fc1ec", "#f2f2f2", "#ee8a5e", "#8f0f1d")


def render_change_map(change_map: EnFaceMap) -> QImage:
    """Return a (B-scan, A-scan) colour image, transparent where either visit has no value."""
    return maps.colourize_values(change_map.values, change_map.limits, CHANGE_COLORMAP)
