"""The change of one measurement between two visits, classified against its repeatability limit."""

import math
from enum import StrEnum
from typing import NamedTuple

from ubix_engine.anatomy.change import DAYS_PER_YEAR, MIN_GROWTH_INTERVAL_DAYS
from ubix_engine.anatomy.measurements import Measurements
from ubix_engine.anatomy.repeatability import is_sampling_comparable, is_significant_change
from ubix_engine.text import format_count
from ubix_viewer.presentation.quantities import NO_NUMBER, NOT_ASSESSABLE, Quantity, format_signed

NO_MEASURABLE_CHANGE = "no measurable change"
NO_MEASURABLE_CHANGE_SHORT = "≈ 0"
REPEATABILITY_NOTE = (
    "No measurable change: within the repeatability limit. The limits come from simulation, and are a lower bound."
)
# Totals over the scanned field are comparable only if the two fields' areas differ by at most this fraction.
_AREA_TOLERANCE = 0.15
_MAX_DAYS_IN_WEEKS = 2 * DAYS_PER_YEAR


class ChangeCode(StrEnum):
    SIGNIFICANT = "significant"
    BELOW_LIMIT = "below_limit"
    NOT_ASSESSABLE = "not_assessable"
    NOT_MEASURED = "not_measured"
    MODEL_DIFFERS = "model_differs"
    SCAN_AREA_DIFFERS = "scan_area_differs"
    BSCAN_SPACING_DIFFERS = "bscan_spacing_differs"


class FormattedChange(NamedTuple):
    """``short_text`` has no unit, and fits a narrow column. ``is_estimated``: a pixel spacing is an estimate."""

    code: ChangeCode
    text: str
    short_text: str
    is_estimated: bool = False

    @property
    def is_significant(self) -> bool:
        return self.code is ChangeCode.SIGNIFICANT

    @property
    def is_comparable(self) -> bool:
        return self.code in (ChangeCode.SIGNIFICANT, ChangeCode.BELOW_LIMIT)


NOT_MEASURED_CHANGE = FormattedChange(ChangeCode.NOT_MEASURED, NO_NUMBER, NO_NUMBER)


def format_change(quantity: Quantity, earlier: Measurements, later: Measurements) -> FormattedChange:
    """Format ``later`` minus ``earlier``, which one model measured over the same retinal region.

    A significant change is the difference of the two values as they are displayed, after rounding.
    """
    earlier_value, later_value = quantity.get_value(earlier), quantity.get_value(later)
    if not (is_assessable(quantity, earlier) and is_assessable(quantity, later)):
        return FormattedChange(ChangeCode.NOT_ASSESSABLE, NOT_ASSESSABLE, "n/a")
    if earlier_value is None or later_value is None:
        return NOT_MEASURED_CHANGE
    if not is_sampling_comparable(quantity.key, earlier, later):
        return FormattedChange(ChangeCode.BSCAN_SPACING_DIFFERS, "not comparable (B-scan spacing changed)", NO_NUMBER)
    if not is_significant_change(quantity.key, earlier, later):
        return FormattedChange(ChangeCode.BELOW_LIMIT, NO_MEASURABLE_CHANGE, NO_MEASURABLE_CHANGE_SHORT)
    decimals = quantity.decimals
    number = format_signed(round(later_value, decimals) - round(earlier_value, decimals), decimals)
    is_estimated = quantity.is_estimated(earlier) or quantity.is_estimated(later)
    text = f"{'about ' if is_estimated else ''}{number} {quantity.unit}".rstrip()
    return FormattedChange(ChangeCode.SIGNIFICANT, text, number, is_estimated)


def format_unregistered_change(
    quantity: Quantity, earlier: Measurements, later: Measurements, *, is_same_model: bool
) -> FormattedChange:
    """Like :func:`format_change`, for the stored measurements of two whole scans.

    No difference is given between two model versions, or between totals over scanned fields of different areas.
    Drusen volumes in a zone depend on the field too, because the ideal RPE is estimated over all of it.
    """
    change = format_change(quantity, earlier, later)
    if change.is_comparable and not is_same_model:
        return FormattedChange(ChangeCode.MODEL_DIFFERS, "not comparable (model changed)", NO_NUMBER)
    depends_on_field = not quantity.requires_fovea or quantity.key.startswith("drusen.")
    if change.is_comparable and depends_on_field and not has_same_scan_area(earlier, later):
        return FormattedChange(ChangeCode.SCAN_AREA_DIFFERS, "not comparable (scan area changed)", NO_NUMBER)
    return change


def is_assessable(quantity: Quantity, measurements: Measurements) -> bool:
    """Return whether the scan is gradable, and no excluded retina or missing fovea prevents measuring ``quantity``."""
    lacks_fovea = quantity.requires_fovea and not measurements.fovea.located
    return measurements.covered > 0 and not lacks_fovea and quantity.key not in measurements.not_assessable


def has_same_scan_area(earlier: Measurements, later: Measurements) -> bool:
    """Return ``False`` only if both scanned areas are known and differ."""
    if earlier.scan_area_mm2 is None or later.scan_area_mm2 is None:
        return True
    return math.isclose(earlier.scan_area_mm2, later.scan_area_mm2, rel_tol=_AREA_TOLERANCE)


def format_interval(day_count: int) -> str:
    """Format a duration in days under one week, in weeks under two years, and otherwise in years."""
    if day_count < 7:
        return format_count(day_count, "day")
    if day_count < _MAX_DAYS_IN_WEEKS:
        return format_count(round(day_count / 7), "week")
    return f"{day_count / DAYS_PER_YEAR:.1f} years"


def format_atrophy_growth(mm2_per_year: float | None, mm_per_year: float | None, area_change: FormattedChange) -> str:
    """Such as "GA growth: 1.9 mm²/year (square-root transformed: 0.69 mm/year)".

    The rates are given only if ``area_change``, the change in area over the same period, is significant.
    """
    if mm2_per_year is None or mm_per_year is None:
        if area_change.code is ChangeCode.NOT_ASSESSABLE:
            return f"GA growth: {area_change.text}"
        return f"GA growth: needs two comparable visits at least {MIN_GROWTH_INTERVAL_DAYS} days apart"
    if not area_change.is_significant:
        return f"GA growth: {area_change.text}"
    prefix = "about " if area_change.is_estimated else ""
    area_rate = format_signed(mm2_per_year, 1 if abs(mm2_per_year) >= 1 else 2).removeprefix("+")
    root_rate = format_signed(mm_per_year, 2).removeprefix("+")
    return f"GA growth: {prefix}{area_rate} mm²/year (square-root transformed: {root_rate} mm/year)"
