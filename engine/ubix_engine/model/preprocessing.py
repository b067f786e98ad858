"""The description of an ensemble's input, and the two kinds of input that need no segmentation."""

import math
from dataclasses import dataclass
from typing import Annotated

import msgspec
import numpy as np
from PIL import Image

from ubix_engine.arrays import Floats, Pixels
from ubix_engine.model.resampling import (
    DEFAULT_COLUMNS,
    ROW_UM,
    create_thumbnail,
    estimate_tissue_levels,
    normalize_rows,
    resample_bscan,
)
from ubix_engine.scan.volume import Volume

type _Length = Annotated[float, msgspec.Meta(ge=1)]
type _Side = Annotated[int, msgspec.Meta(ge=1)]


@dataclass(frozen=True)
class WholeBscan:
    """The paper's input: the whole B-scan at a fixed spacing, scaled to the volume's intensity range."""

    column_um: _Length = 13.9
    assumed_width_um: _Length = 6000.0
    mirrored: bool = False


@dataclass(frozen=True)
class Preprocessing:
    """The input that an ensemble was trained on: a band of ``rows`` by ``columns``, unless ``whole`` is set.

    With a ``membrane_row``, the band is flattened with Bruch's membrane on that row, and its artifact columns are
    blanked. Without one, it is a straight crop around the retina's centre.
    """

    row_um: _Length = 7.8
    rows: _Side = 160
    columns: _Side = 320
    assumed_depth_um: _Length = 2000.0
    whole: WholeBscan | None = None
    membrane_row: _Side | None = None

    def __post_init__(self) -> None:
        if self.is_flat and (self.row_um, self.columns) != (ROW_UM, DEFAULT_COLUMNS):
            raise ValueError(f"a band with a membrane_row has {DEFAULT_COLUMNS} columns, and rows of {ROW_UM} µm")

    @property
    def is_flat(self) -> bool:
        return self.membrane_row is not None and not self.whole


def prepare_network_input(volume: Volume, bscan: Pixels, depth_um: float, settings: Preprocessing) -> Floats:
    """Return the straight band or whole image (row, column) of ``bscan``, whose rows span ``depth_um``.

    ``bscan`` is one of ``volume``'s B-scans, or an altered copy of any size.
    """
    if not settings.whole:
        return extract_straight_band(bscan, depth_um / len(bscan), settings)
    low, high = volume.intensity_range
    pil_image = Image.fromarray(bscan.astype(np.float32))
    image = np.asarray(pil_image.resize(get_input_shape(volume, settings)[::-1], Image.Resampling.BILINEAR))
    return np.asarray((image[:, :: -1 if settings.whole.mirrored else 1] - low) / np.float32(max(high - low, 1)))


def get_input_shape(volume: Volume, settings: Preprocessing) -> tuple[int, int]:
    """Return the rows and columns of the ensemble's input for a B-scan of ``volume``."""
    if not settings.whole:
        return settings.rows, settings.columns
    lateral = volume.spacing.lateral
    width_um = lateral * volume.pixels.shape[2] if lateral else settings.whole.assumed_width_um
    sides = (_get_depth_um(volume, settings) / settings.row_um, width_um / settings.whole.column_um)
    rows, columns = (math.ceil(round(side, 3)) for side in sides)
    return rows, columns


def extract_straight_band(bscan: Pixels, axial_um: float | None, settings: Preprocessing) -> Floats:
    """Return the (rows, columns) band around the retina, scaled from the median (0) to the bright tissue (1).

    The result depends on this B-scan alone. With ``axial_um`` unknown, the B-scan spans the assumed depth.
    """
    image = _resample_for_band(bscan, axial_um, settings)
    background, contrast, centre = estimate_tissue_levels(create_thumbnail(image))
    top = round(centre - settings.rows / 2)
    return normalize_rows(image, range(top, top + settings.rows), background, contrast)


def get_band_extent(bscan: Pixels, axial_um: float | None, settings: Preprocessing) -> tuple[float, float]:
    """Return the first row and the height of a straight band, in the rows of ``bscan``."""
    if settings.whole:
        return 0, len(bscan)
    image = _resample_for_band(bscan, axial_um, settings)
    scale = len(bscan) / len(image)
    return (estimate_tissue_levels(create_thumbnail(image))[2] - settings.rows / 2) * scale, settings.rows * scale


def _get_depth_um(volume: Volume, settings: Preprocessing) -> float:
    return volume.spacing.axial * volume.pixels.shape[1] if volume.spacing.axial else settings.assumed_depth_um


def _resample_for_band(bscan: Pixels, axial_um: float | None, settings: Preprocessing) -> Pixels:
    depth_um = settings.assumed_depth_um if axial_um is None else axial_um * len(bscan)
    return resample_bscan(bscan, depth_um / settings.row_um, settings.columns)
