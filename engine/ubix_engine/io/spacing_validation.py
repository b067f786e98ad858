"""Rejection of the placeholder spacings that converters write when the real one is unknown."""

import math

from ubix_engine.arrays import Pixels
from ubix_engine.io.retina_statistics import (
    MIN_RETINA_SIDE,
    count_orientation_votes,
    create_thumbnails,
    estimate_thickness_fraction,
)
from ubix_engine.scan.volume import SPACING_LIMITS_UM, Spacing

MAX_EXTENT_MM = 30  # An eye is 24 mm across.
_CONVERTER_DEFAULT_UM = [2.0, 2.0, 4.0]
# Limits of the median retinal thickness, disease included. A round spacing is more likely to be a placeholder.
_BSCAN_THICKNESS_LIMITS_UM = (100, 1400)
_VOLUME_THICKNESS_LIMITS_UM = (160, 900)
_ROUND_SPACING_THICKNESS_LIMITS_UM = (175, 650)
_MIN_WIDTH_UM, _MIN_LATERAL_UM = 2000, 3


def create_declared_spacing(
    axial_mm: float | None, lateral_mm: float | None, between_mm: float | None, estimated: tuple[str, ...] = ()
) -> Spacing:
    """Like ``Spacing.from_mm``, but an impossibly large ``axial_mm`` makes all three unknown."""
    if axial_mm and SPACING_LIMITS_UM["axial"][1] < 1000 * axial_mm and not math.isclose(axial_mm, 1):
        return Spacing()
    return Spacing.from_mm(estimated, axial=axial_mm, lateral=lateral_mm, between=between_mm)


def validate_spacing(spacing: Spacing, bscans: Pixels) -> tuple[Spacing, tuple[str, ...]]:
    """Return ``spacing`` if it is plausible for the upright ``bscans``, and otherwise an unknown one and a note."""
    reason = _find_spacing_error(spacing, bscans)
    return (Spacing(), (f"The file's spacing is not used, since {reason}.",)) if reason else (spacing, ())


def _find_spacing_error(spacing: Spacing, bscans: Pixels) -> str | None:
    bscan_count, row_count, column_count = bscans.shape
    known_spacings = sorted(filter(None, (spacing.axial, spacing.lateral, spacing.between)))
    if known_spacings == _CONVERTER_DEFAULT_UM or (spacing.axial == spacing.lateral == _CONVERTER_DEFAULT_UM[0]):
        return "it is the placeholder that OCT-Converter writes"
    width_um, height_um = (spacing.lateral or 0) * column_count, (spacing.between or 0) * (bscan_count - 1)
    if max(width_um, height_um) > 1000 * MAX_EXTENT_MM:
        return f"the scan would be {max(width_um, height_um) / 1000:.0f} mm across"
    if not known_spacings or min(row_count, column_count) < MIN_RETINA_SIDE:
        return None
    if spacing.lateral and spacing.lateral < _MIN_LATERAL_UM and width_um < _MIN_WIDTH_UM:
        return f"the scan would be only {width_um / 1000:.1f} mm wide"
    if bscan_count > 1 and spacing.axial == spacing.lateral == spacing.between and 8 * bscan_count < column_count:
        return "it is the same in all three directions, which is impossible with so few B-scans"
    return _find_thickness_error(spacing, bscans)


def _find_thickness_error(spacing: Spacing, bscans: Pixels) -> str | None:
    thumbnails = create_thumbnails(bscans)
    if not (spacing.axial and count_orientation_votes(thumbnails).is_upright):
        return None
    min_um, max_um = _VOLUME_THICKNESS_LIMITS_UM
    if len(bscans) == 1:
        min_um, max_um = _BSCAN_THICKNESS_LIMITS_UM
    elif spacing.axial.is_integer() or spacing.axial == spacing.lateral:
        min_um, max_um = _ROUND_SPACING_THICKNESS_LIMITS_UM
    thickness_um = (estimate_thickness_fraction(thumbnails) or 0) * bscans.shape[1] * spacing.axial
    if not thickness_um or min_um <= thickness_um <= max_um:
        return None
    return f"the retina would be about {round(thickness_um, -1):.0f} µm thick"
