"""The colours and text size of the trend charts."""

from collections.abc import Mapping
from dataclasses import dataclass

from ubix_engine.anatomy.layers import Fluid
from ubix_viewer.painting.bscan_overlays import ATROPHY_COLOUR, EZ_LOSS_COLOUR, FLUID_COLOURS, PED_COLOUR
from ubix_viewer.painting.theme import THEME
from ubix_viewer.presentation import quantities


@dataclass(frozen=True)
class TrendStyle:
    """Line widths and margins scale with ``font_size``, which is in the painter's units.

    ``series_colours`` is keyed by :attr:`TrendSeries.key`; other series have ``text_colour``.
    """

    font_size: int
    background_colour: str
    text_colour: str
    muted_colour: str
    grid_colour: str
    selection_colour: str
    warning_colour: str
    injection_colour: str
    series_colours: Mapping[str, str]

    def get_series_colour(self, key: str) -> str:
        return self.series_colours.get(key, self.text_colour)


SCREEN_STYLE = TrendStyle(
    font_size=12,
    background_colour=THEME["panel"],
    text_colour=THEME["text"],
    muted_colour=THEME["muted"],
    grid_colour=THEME["line"],
    selection_colour=THEME["raised"],
    warning_colour=THEME["warning"],
    injection_colour=THEME["focus"],
    series_colours={
        quantities.INTRARETINAL_FLUID.key: FLUID_COLOURS[Fluid.INTRARETINAL],
        quantities.SUBRETINAL_FLUID.key: "#8da2ff",  # lighter than the overlay, for legible text
        quantities.PED_VOLUME.key: PED_COLOUR,
        quantities.ATROPHY_AREA.key: ATROPHY_COLOUR,
        quantities.ATROPHY_DISTANCE.key: ATROPHY_COLOUR,
        quantities.EZ_LOSS_AREA.key: EZ_LOSS_COLOUR,
        quantities.DRUSEN_VOLUME.key: "#ffd43b",
    },
)
# The two series of a chart differ in lightness, for greyscale printing.
PAPER_STYLE = TrendStyle(
    font_size=8,
    background_colour="white",
    text_colour="black",
    muted_colour="#555555",
    grid_colour="#cccccc",
    selection_colour="#eeeeee",
    warning_colour="#8a5a00",
    injection_colour="#00594f",
    series_colours={
        quantities.INTRARETINAL_FLUID.key: "#0e8fa8",
        quantities.SUBRETINAL_FLUID.key: "#15237a",
        quantities.ATROPHY_AREA.key: "#6d1447",
        quantities.EZ_LOSS_AREA.key: "#3f9a4d",
    },
)
